//! Floating-point encodings, and conversions between them.

use super::exact::ExactFloat;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    /// Rounds to nearest, with ties away from zero.
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    #[inline(always)]
    pub fn round_to_integral(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::NearestAway => value.round(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
}

impl FloatFormat {
    pub const F64: Self = Self { exponent_bits: 11, fraction_bits: 52 };
    pub const F32: Self = Self { exponent_bits: 8, fraction_bits: 23 };
    pub const TF32: Self = Self { exponent_bits: 8, fraction_bits: 10 };
    pub const F16: Self = Self { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7 };
    /// This format has no infinity, and only one NaN of each sign.
    pub const E4M3: Self = Self { exponent_bits: 4, fraction_bits: 3 };
    pub const E5M2: Self = Self { exponent_bits: 5, fraction_bits: 2 };

    #[inline(always)]
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    #[inline(always)]
    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    #[inline(always)]
    pub fn truncate(self, value: u64) -> u64 {
        value & (self.sign_bit() | self.canonical_nan())
    }

    #[inline(always)]
    pub fn magnitude(self, value: u64) -> u64 {
        value & (self.sign_bit() - 1)
    }

    #[inline(always)]
    pub fn canonical_nan(self) -> u64 {
        self.sign_bit() - 1
    }

    #[inline(always)]
    pub fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    #[inline(always)]
    pub fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline(always)]
    pub fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits
    }

    #[inline(always)]
    pub fn min_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    /// Returns the smallest magnitude that does not encode a finite value.
    #[inline(always)]
    pub fn infinity(self) -> u64 {
        if self == Self::E4M3 { self.canonical_nan() } else { self.sign_bit() - self.min_normal() }
    }

    #[inline(always)]
    pub fn is_nan(self, value: u64) -> bool {
        match self {
            Self::F64 => f64::from_bits(value).is_nan(),
            Self::F32 => f32::from_bits(value as u32).is_nan(),
            Self::E4M3 => self.magnitude(value) == self.canonical_nan(),
            _ => self.magnitude(value) as u32 > self.infinity() as u32,
        }
    }

    #[inline(always)]
    pub fn flush_subnormal(self, value: u64) -> u64 {
        if self.magnitude(value) < self.min_normal() { value & self.sign_bit() } else { value }
    }

    /// Converts exactly from any format except `F64`. A NaN keeps its payload.
    #[inline(always)]
    pub fn to_f32(self, value: u64) -> f32 {
        let aligned = (self.magnitude(value) as u32) << (23 - self.fraction_bits);
        let magnitude = if self.exponent_bits == 8 {
            aligned
        } else if self.magnitude(value) as u32 >= self.infinity() as u32 {
            aligned | f32::INFINITY.to_bits()
        } else {
            // The multiplication also normalizes a subnormal.
            (f32::from_bits(aligned) * f32::from_bits(((254 - self.bias()) as u32) << 23)).to_bits()
        };
        f32::from_bits(magnitude | (value as u32) << (32 - self.bits()) & 1 << 31)
    }

    #[inline(always)]
    pub fn to_f64(self, value: u64) -> f64 {
        if self == Self::F64 { f64::from_bits(value) } else { self.to_f32(value).into() }
    }

    /// Rounds to nearest without a branch, for `F32`, `F16` and `BF16`. Any NaN becomes the canonical one.
    #[inline(always)]
    pub fn round_from_f32(self, value: f32) -> u64 {
        let (magnitude, dropped_bits) = (value.abs().to_bits(), 23 - self.fraction_bits);
        let rounded = if self == Self::F32 {
            magnitude
        } else {
            let rebias = ((127 - self.bias()) as u32) << 23;
            let rounding_bias = (1 << (dropped_bits - 1)) - 1 + (magnitude >> dropped_bits & 1);
            let normal = (magnitude.wrapping_sub(rebias).wrapping_add(rounding_bias) >> dropped_bits)
                .min(self.infinity() as u32);
            // Adding `magic_bias` leaves the rounded bits of a subnormal in the low bits of the sum.
            let magic_bias = f32::from_bits(rebias + ((dropped_bits + 1) << 23));
            let subnormal = (value.abs() + magic_bias).to_bits().wrapping_sub(magic_bias.to_bits());
            if self.exponent_bits < 8 && magnitude < rebias + (1 << 23) { subnormal } else { normal }
        };
        let signed = rounded | value.to_bits() >> (32 - self.bits()) & self.sign_bit() as u32;
        (if value.is_nan() { self.canonical_nan() as u32 } else { signed }).into()
    }

    /// Rounds `value` to this format. For every format except `F64`, a NaN becomes the canonical NaN.
    #[inline(always)]
    pub fn round(self, value: f64, rounding: Rounding) -> u64 {
        match self {
            Self::F64 => value.to_bits(),
            Self::F32 if rounding == Rounding::Nearest => self.round_from_f32(value as f32),
            _ if value.is_nan() => self.canonical_nan(),
            _ if value.is_infinite() => self.infinity() | if value < 0.0 { self.sign_bit() } else { 0 },
            _ => ExactFloat::from_f64(value).round(self, rounding),
        }
    }
}
