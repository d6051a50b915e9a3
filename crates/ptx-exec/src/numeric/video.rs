//! The video instructions, which operate on one, two or four fields that selectors extract from their operands.

use super::{IntType, bits};

#[derive(Clone, Copy, Debug)]
pub enum FieldOp {
    Add,
    Subtract,
    Average,
    AbsDiff,
    Min,
    Max,
    ShiftLeft { is_wrapping: bool },
    ShiftRight { is_wrapping: bool },
    Compare(u32),
}

impl FieldOp {
    fn apply(self, a: i128, b: i128) -> i128 {
        let get_shift_count = |is_wrapping: bool| if is_wrapping { b & 31 } else { b.clamp(0, 32) };
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Average => (a + b + i128::from(a + b >= 0)) >> 1,
            Self::AbsDiff => (a - b).abs(),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::ShiftLeft { is_wrapping } => a << get_shift_count(is_wrapping),
            Self::ShiftRight { is_wrapping } => a >> get_shift_count(is_wrapping),
            Self::Compare(condition) => (IntType::S64.compare(a as u64, b as u64) & condition != 0).into(),
        }
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft { .. } | Self::ShiftRight { .. })
    }

    /// Saturates and aligns the result of a scalar video instruction as an H200 does, which differs from the
    /// PTX ISA.
    fn finish_scalar(self, value: i128, field: IntType, index: u32, is_saturating: bool) -> i128 {
        let (is_shift, word) = (self.is_shift(), IntType { bits: 32, ..field });
        let value = if is_shift { IntType { bits: 34, signed: true }.to_i128(value as u64) } else { value };
        let value = match field.bits {
            _ if !is_saturating => value,
            _ if is_shift => word.to_i128(word.saturate(value)),
            ..32 => (value as u64).min(field.saturate(i128::MAX)).into(),
            _ if field.signed => field.to_i128(field.saturate(value)),
            _ => value.max(0),
        };
        let value = if matches!(self, Self::Add | Self::Subtract) { (value as i32).into() } else { value };
        // A 16-bit destination field takes the same half of the 32-bit result.
        if field.bits == 16 { value >> (16 * index) } else { value }
    }
}

/// The fields of width `bits` that a selector names. `indices` starts with the lowest result field.
#[derive(Clone, Debug)]
pub struct FieldSelector {
    pub bits: u32,
    pub indices: Vec<u32>,
}

impl FieldSelector {
    /// Parses a selector such as `.b3210`, whose last digit selects the lowest field.
    pub fn parse(selector: &str) -> Option<Self> {
        let (kind, digits) = selector.split_at_checked(2)?;
        let bits = [(".b", 8), (".h", 16)].into_iter().find(|(name, _)| *name == kind)?.1;
        let indices = digits.chars().rev().map(|digit| digit.to_digit(64 / bits)).collect::<Option<_>>()?;
        Some(Self { bits, indices })
    }

    fn read_field(&self, word: u64, field_index: usize, signed: bool) -> i128 {
        IntType { bits: self.bits, signed }.to_i128(word >> (self.bits * self.indices[field_index]))
    }
}

/// A video instruction other than `vmad`.
#[derive(Debug)]
pub struct VideoOp {
    pub operation: FieldOp,
    /// The operation that combines each result with the third operand.
    pub secondary: Option<FieldOp>,
    /// The number of fields in each operand.
    pub count: u32,
    pub signed: [bool; 2],
    pub result: IntType,
    pub is_saturating: bool,
    pub target_fields: FieldSelector,
    pub a_fields: FieldSelector,
    pub b_fields: FieldSelector,
}

impl VideoOp {
    pub fn evaluate(&self, a: u64, b: u64, c: u64) -> u64 {
        let Self { operation, secondary, count, signed, result, is_saturating, .. } = *self;
        let Self { target_fields, a_fields, b_fields, .. } = self;
        // The selectors of the SIMD forms index the concatenation of both operands.
        let [a, b] = if count > 1 { [b << 32 | IntType::U32.truncate(a); 2] } else { [a, b] };
        target_fields.indices.iter().fold(c, |accumulator, index| {
            let field_index = if count > 1 { *index as usize } else { 0 };
            let mut value = operation.apply(
                a_fields.read_field(a, field_index, signed[0]),
                b_fields.read_field(b, field_index, signed[1]),
            );
            if count == 1 {
                let field = IntType { bits: target_fields.bits, ..result };
                value = operation.finish_scalar(value, field, *index, is_saturating);
            } else if is_saturating {
                let field = IntType { bits: target_fields.bits, ..result };
                value = field.to_i128(field.saturate(value));
            }
            match secondary {
                Some(secondary) => {
                    let value = IntType { bits: 64, ..result }.to_i128(value as u64);
                    secondary.apply(value, result.to_i128(accumulator)) as u64
                }
                None => bits::insert_field(
                    IntType::U32,
                    value as u64,
                    accumulator,
                    (index * target_fields.bits).into(),
                    target_fields.bits.into(),
                ),
            }
        })
    }
}

#[derive(Debug)]
pub struct VideoMad {
    pub fields: Vec<FieldSelector>,
    pub signed: [bool; 2],
    /// Whether the product and the addend are negated.
    pub negated: [bool; 2],
    pub increment: i64,
    pub shift: u32,
    pub is_saturating: bool,
}

impl VideoMad {
    pub fn evaluate(&self, a: u64, b: u64, c: u64) -> u64 {
        let Self { ref fields, signed, negated, increment, shift, is_saturating } = *self;
        let result = IntType { bits: 32, signed: signed.contains(&true) || negated.contains(&true) };
        let [a, b] = [(a, 0), (b, 1)]
            .map(|(word, field_index)| fields[field_index].read_field(word, 0, signed[field_index]) as i32)
            .map(i64::from);
        let [product, addend] = [(a.wrapping_mul(b), 0), (i64::from(c as i32), 1)]
            .map(|(term, field_index)| if negated[field_index] { term.wrapping_neg() } else { term });
        let sum = product.wrapping_add(addend + increment);
        let sum = if result.signed { sum >> shift } else { (sum as u64 >> shift) as i64 };
        if is_saturating { result.saturate(sum.into()) } else { sum as u64 }
    }
}
