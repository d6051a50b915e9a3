//! Pure operations of one thread. Each reads up to four operands as register pairs, named `a` to `d` here,
//! and writes one or two words.

use std::sync::Arc;

use crate::numeric::video::{VideoMad, VideoOp};
use crate::numeric::{Approximation, ArithmeticOp, Division, FloatMode, IntType, MinMaxOptions};

#[derive(Clone, Debug)]
pub enum ScalarOp {
    Integer(IntegerOp, IntType),
    Bits(BitOp, IntType),
    /// An operation on one word, or on predicates.
    Logic {
        operator: LogicOp,
        is_predicate: bool,
    },
    Float(FloatOp, FloatMode),
    Convert(Conversion),
    /// The word `a` if the predicate `c` is true, and `b` otherwise.
    Select,
    Video(Arc<VideoOp>),
    VideoMad(Arc<VideoMad>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProductPart {
    Low,
    High,
    Wide,
}

#[derive(Clone, Copy, Debug)]
pub enum IntegerOp {
    Add,
    Subtract,
    SaturatingAdd,
    SaturatingSubtract,
    Multiply(ProductPart),
    /// The widening product of a word and 2 to the power of this count, which is from 1 to 31.
    WideShift(u32),
    /// The low word of `a * b + c`.
    MultiplyAdd,
    /// The product of the low 24 bits of `a` and `b`, shifted right, plus `c`.
    MultiplyAdd24 {
        shift: u32,
        is_saturating: bool,
    },
    Divide,
    Remainder,
    Abs,
    Min {
        has_relu: bool,
    },
    Max {
        has_relu: bool,
    },
    /// `c + |a - b|`.
    AddAbsDiff,
    /// The sum of `a`, `b` or its complement, and the carry `c`; or the carry out of that sum.
    AddWithCarry {
        complements: bool,
        is_carry_out: bool,
    },
    /// `c` plus the dot product of the elements of `a`, and the bytes of `b` from bit `shift`.
    DotProduct {
        byte_type: IntType,
        shift: u32,
    },
    /// Whether the ordering of `a` and `b` is in this mask of `numeric::ordering` bits.
    Compare(u32),
}

#[derive(Clone, Copy, Debug)]
pub enum BitOp {
    ShiftLeft,
    /// A left shift of 64 bits by a count from 1 to 31.
    ShortShiftLeft,
    ShiftRight,
    FunnelShift {
        is_left: bool,
        is_wrapping: bool,
    },
    /// `prmt`, with the byte selector for each value of the low two bits of `c`, or else `c` as the selector.
    Permute(Option<[u32; 4]>),
    /// Applies the truth table `d`.
    TruthTable,
    CountOnes,
    CountLeadingZeros,
    Reverse,
    FindHighestBit {
        is_shift_amount: bool,
    },
    FindNthSetBit,
    ExtractField,
    InsertField,
    MakeMask {
        is_wrapping: bool,
    },
    /// Extends the low `b` bits of `a`.
    ExtendField {
        is_wrapping: bool,
    },
    /// The low `c` bits of `a`, followed by the bits of `b`.
    Append,
    /// The lanes whose ordering relative to lane `a` is in this mask of `numeric::ordering` bits.
    LaneMask(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogicOp {
    And,
    Or,
    Xor,
    /// Inverts the bits of `a` that are set in the constant `b`.
    Not,
}

#[derive(Clone, Copy, Debug)]
pub enum FloatOp {
    Arithmetic(ArithmeticOp),
    Abs,
    Negate,
    MinMax(MinMaxOptions),
    /// The sign of `a` with the magnitude of `b`.
    CopySign,
    /// Whether the magnitude of `a` is in `min..end`. Zero is decided by `accepts_zero`.
    Classify {
        min: u64,
        end: u64,
        accepts_zero: bool,
    },
    /// Whether the ordering of `a` and `b` is in this mask of `numeric::ordering` bits.
    Compare(u32),
    RoundToIntegral,
    Approximate(Approximation),
    /// The value to which `ptxas` folds an approximation of a constant, which is more accurate than the GPU's.
    FoldApproximation(Approximation),
    /// Scales `a` so that the reciprocal of the divisor `b` neither overflows nor underflows.
    ScaleForDivision(Division),
}

#[derive(Clone, Copy, Debug)]
pub enum Conversion {
    /// Sign-extends or zero-extends an integer of at most 32 bits to a word.
    Extend(IntType),
    Saturate {
        to: IntType,
        from: IntType,
    },
    /// Saturates the signed words `a` and `b` to this type, and shifts them into the low bits of `c`.
    SaturateAndPack(IntType),
    IntegerToFloat {
        to: FloatMode,
        from: IntType,
    },
    FloatToInteger {
        to: IntType,
        from: FloatMode,
    },
    Float {
        to: FloatMode,
        from: FloatMode,
        is_satfinite: bool,
    },
}

impl From<Conversion> for ScalarOp {
    fn from(conversion: Conversion) -> Self {
        Self::Convert(conversion)
    }
}

impl LogicOp {
    pub fn on_predicates(self) -> ScalarOp {
        ScalarOp::Logic { operator: self, is_predicate: true }
    }
}
