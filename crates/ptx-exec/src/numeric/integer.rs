//! Integer types and their operations. The bits of an operand above its type's width are unspecified.

use super::ordering::{EQUAL, GREATER, LESS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntType {
    pub bits: u32,
    pub signed: bool,
}

impl IntType {
    pub const S8: Self = Self { bits: 8, signed: true };
    pub const U8: Self = Self { bits: 8, signed: false };
    pub const S16: Self = Self { bits: 16, signed: true };
    pub const U16: Self = Self { bits: 16, signed: false };
    pub const S32: Self = Self { bits: 32, signed: true };
    pub const U32: Self = Self { bits: 32, signed: false };
    pub const S64: Self = Self { bits: 64, signed: true };
    pub const U64: Self = Self { bits: 64, signed: false };

    #[inline(always)]
    pub fn truncate(self, value: u64) -> u64 {
        value & u64::MAX >> (64 - self.bits)
    }

    #[inline(always)]
    pub fn extend(self, value: u64) -> u64 {
        let unused_bits = 64 - self.bits;
        if self.signed { ((value << unused_bits) as i64 >> unused_bits) as u64 } else { self.truncate(value) }
    }

    /// Extends `value` to 32 bits, for a type of at most 32 bits. Vectorized code is twice as fast on 32-bit
    /// lanes.
    #[inline(always)]
    pub fn extend_to_word(self, value: u64) -> u32 {
        let (value, unused_bits) = (value as u32, 32 - self.bits.min(32));
        if self.signed {
            ((value << unused_bits) as i32 >> unused_bits) as u32
        } else {
            value << unused_bits >> unused_bits
        }
    }

    #[inline(always)]
    pub fn to_i128(self, value: u64) -> i128 {
        if self.signed { (self.extend(value) as i64).into() } else { self.truncate(value).into() }
    }

    #[inline(always)]
    pub fn to_f64(self, value: u64) -> f64 {
        match (self.bits, self.signed) {
            (64, true) => value as i64 as f64,
            (64, false) => value as f64,
            (32, false) => (value as u32).into(),
            _ => (self.extend_to_word(value) as i32).into(),
        }
    }

    /// Clamps `value` to the range of this type, and extends the result to 64 bits.
    #[inline(always)]
    pub fn saturate(self, value: i128) -> u64 {
        let end = 1 << (self.bits - u32::from(self.signed));
        value.clamp(if self.signed { -end } else { 0 }, end - 1) as u64
    }

    #[inline(always)]
    pub fn is_less(self, a: u64, b: u64) -> bool {
        match (self.bits, self.signed) {
            (64, true) => (a as i64) < b as i64,
            (64, false) => a < b,
            (_, true) => (self.extend_to_word(a) as i32) < self.extend_to_word(b) as i32,
            (_, false) => self.extend_to_word(a) < self.extend_to_word(b),
        }
    }

    #[inline(always)]
    pub fn compare(self, a: u64, b: u64) -> u32 {
        let unequal = if self.is_less(a, b) { LESS } else { GREATER };
        if self.truncate(a ^ b) == 0 { EQUAL } else { unequal }
    }

    #[inline(always)]
    pub fn min(self, a: u64, b: u64) -> u64 {
        if self.is_less(a, b) { self.truncate(a) } else { self.truncate(b) }
    }

    #[inline(always)]
    pub fn max(self, a: u64, b: u64) -> u64 {
        if self.is_less(a, b) { self.truncate(b) } else { self.truncate(a) }
    }

    #[inline(always)]
    pub fn multiply_wide(self, a: u64, b: u64) -> u64 {
        self.extend(a).wrapping_mul(self.extend(b))
    }

    #[inline(always)]
    pub fn multiply_high(self, a: u64, b: u64) -> u64 {
        if self.bits == 64 {
            return (self.to_i128(a).wrapping_mul(self.to_i128(b)) >> 64) as u64;
        }
        self.truncate(self.multiply_wide(a, b) >> self.bits)
    }

    /// Returns the quotient and the remainder. Division by zero gives all ones for both.
    #[inline(always)]
    pub fn divide(self, a: u64, b: u64) -> [u64; 2] {
        let (a, b) = (self.extend(a), self.extend(b));
        let [quotient, remainder] = match (b, self.signed) {
            (0, _) => [u64::MAX; 2],
            // `f64` division is exact for 32-bit operands and, unlike integer division, vectorizes.
            _ if self.bits <= 32 => {
                let quotient = to_low_word((self.to_f64(a) / self.to_f64(b)).trunc());
                [quotient.into(), (a as u32).wrapping_sub(quotient.wrapping_mul(b as u32)).into()]
            }
            (_, true) => [(a as i64).wrapping_div(b as i64) as u64, (a as i64).wrapping_rem(b as i64) as u64],
            (_, false) => [a / b, a % b],
        };
        [self.truncate(quotient), self.truncate(remainder)]
    }

    #[inline(always)]
    pub fn shift_left(self, value: u64, count: u32) -> u64 {
        if self.bits == 64 { value.unbounded_shl(count) } else { (value as u32).unbounded_shl(count).into() }
    }

    #[inline(always)]
    pub fn shift_right(self, value: u64, count: u32) -> u64 {
        match (self.bits, self.signed) {
            (64, true) => (value as i64 >> count.min(63)) as u64,
            (64, false) => value.unbounded_shr(count),
            (_, true) => ((self.extend_to_word(value) as i32 >> count.min(31)) as u32).into(),
            (_, false) => self.extend_to_word(value).unbounded_shr(count).into(),
        }
    }
}

/// Returns the low 32 bits, in two's complement, of an integral value below 2^51. A cast would saturate,
/// which prevents vectorization.
#[inline(always)]
pub fn to_low_word(integral: f64) -> u32 {
    (integral + (3_u64 << 51) as f64).to_bits() as u32
}

/// An operator whose operands may be combined in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommutativeOp {
    Add,
    And,
    Or,
    Xor,
    Min(IntType),
    Max(IntType),
}

impl CommutativeOp {
    pub fn identity(self) -> u64 {
        match self {
            Self::Add | Self::Or | Self::Xor => 0,
            Self::And => u64::MAX,
            Self::Min(ty) => ty.saturate(i128::MAX),
            Self::Max(ty) => ty.saturate(i128::MIN),
        }
    }

    #[inline(always)]
    pub fn apply(self, a: u64, b: u64) -> u64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Min(ty) => ty.min(a, b),
            Self::Max(ty) => ty.max(a, b),
        }
    }
}
