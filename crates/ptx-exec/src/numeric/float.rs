//! Floating-point instructions with their modifiers.
//!
//! Rounding to nearest uses the host's arithmetic, which vectorizes once the [`FloatMode`] is a constant.

use super::exact::ExactFloat;
use super::integer::to_low_word;
use super::ordering::{EQUAL, GREATER, LESS, UNORDERED};
use super::{FloatFormat, IntType, Rounding};

/// The NaN that an invalid `f64` operation produces when no operand is a NaN.
const INVALID_F64: u64 = 0xfff8 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clamp {
    None,
    /// Clamps to the range from 0 to 1, and maps NaN to 0.
    Unit,
    NonNegative,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MinMaxOptions {
    pub is_max: bool,
    pub propagates_nan: bool,
    /// Whether to compare magnitudes, and give the result the XOR of the operands' signs.
    pub xors_signs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode {
    pub format: FloatFormat,
    pub rounding: Rounding,
    pub flush_to_zero: bool,
    pub clamp: Clamp,
}

macro_rules! compute_on_host {
    ($operation:expr, $a:expr, $b:expr, $c:expr) => {
        match $operation {
            ArithmeticOp::Add => $a + $b,
            ArithmeticOp::Subtract => $a - $b,
            ArithmeticOp::Multiply => $a * $b,
            ArithmeticOp::MultiplyAdd => $a.mul_add($b, $c),
            ArithmeticOp::Divide => $a / $b,
            ArithmeticOp::Sqrt => $a.sqrt(),
        }
    };
}

impl FloatMode {
    pub const F64: Self = Self::new(FloatFormat::F64);
    pub const F32: Self = Self::new(FloatFormat::F32);
    pub const F16: Self = Self::new(FloatFormat::F16);
    pub const BF16: Self = Self::new(FloatFormat::BF16);

    pub const fn new(format: FloatFormat) -> Self {
        Self { format, rounding: Rounding::Nearest, flush_to_zero: false, clamp: Clamp::None }
    }

    #[inline(always)]
    pub fn prepare_operand(self, value: u64) -> u64 {
        let value = self.format.truncate(value);
        if self.flush_to_zero { self.format.flush_subnormal(value) } else { value }
    }

    #[inline(always)]
    pub fn finish_result(self, value: u64) -> u64 {
        let (format, value) = (self.format, self.prepare_operand(value));
        let is_negative = value & format.sign_bit() != 0;
        match self.clamp {
            Clamp::Unit if is_negative || format.is_nan(value) => 0,
            Clamp::Unit => value.min(format.one()),
            Clamp::NonNegative if is_negative => 0,
            _ => value,
        }
    }

    /// Returns the first NaN in the `f64` `operands`, or else `INVALID_F64`, with its quiet bit set.
    #[inline(always)]
    fn propagate_nan(operands: [u64; 3]) -> u64 {
        let select_nan =
            |operand: u64, fallback: u64| if FloatFormat::F64.is_nan(operand) { operand } else { fallback };
        select_nan(operands[0], select_nan(operands[1], select_nan(operands[2], INVALID_F64)))
            | FloatFormat::F64.quiet_bit()
    }

    /// Computes `operation` in this mode. The operands that `operation` does not use must be zero.
    #[inline(always)]
    pub fn compute(self, operation: ArithmeticOp, a: u64, b: u64, c: u64) -> u64 {
        let (format, a, b, c) =
            (self.format, self.prepare_operand(a), self.prepare_operand(b), self.prepare_operand(c));
        // Double rounding is exact if the intermediate format has more than twice the precision, except for a
        // fused multiply-add.
        let is_double_rounding_safe = format.bits() > 16 || operation != ArithmeticOp::MultiplyAdd;
        let mut result = if format == FloatFormat::F64 && self.rounding == Rounding::Nearest {
            compute_on_host!(operation, f64::from_bits(a), f64::from_bits(b), f64::from_bits(c)).to_bits()
        } else if self.rounding == Rounding::Nearest && is_double_rounding_safe {
            format.round_from_f32(compute_on_host!(
                operation,
                format.to_f32(a),
                format.to_f32(b),
                format.to_f32(c)
            ))
        } else {
            self.compute_exactly(operation, [a, b, c])
        };
        if self.flush_to_zero && format.magnitude(result) == format.min_normal() {
            result = self.compute_exactly(operation, [a, b, c]);
        }
        if format == FloatFormat::F64 && format.is_nan(result) {
            result = Self::propagate_nan(match operation {
                ArithmeticOp::Divide | ArithmeticOp::Sqrt => [a, b, 0],
                _ => [b, c, a],
            });
        }
        self.finish_result(result)
    }

    #[inline(never)]
    fn compute_exactly(self, operation: ArithmeticOp, operands: [u64; 3]) -> u64 {
        let [a, b, c] = operands.map(|operand| self.format.to_f64(operand));
        let is_special = match operation {
            ArithmeticOp::Divide => b == 0.0,
            ArithmeticOp::Sqrt => a < 0.0,
            _ => false,
        };
        if is_special || !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.format.round(compute_on_host!(operation, a, b, c), self.rounding);
        }
        let [a, b, c] =
            [a, if operation == ArithmeticOp::Subtract { -b } else { b }, c].map(ExactFloat::from_f64);
        self.round(match operation {
            ArithmeticOp::Add | ArithmeticOp::Subtract => a.add(b, self.rounding),
            ArithmeticOp::Multiply => a.multiply(b),
            ArithmeticOp::MultiplyAdd => a.multiply(b).add(c, self.rounding),
            ArithmeticOp::Divide => a.divide(b),
            ArithmeticOp::Sqrt => a.sqrt(),
        })
    }

    fn round(self, exact: ExactFloat) -> u64 {
        let rounded = exact.round(self.format, self.rounding);
        if self.flush_to_zero && exact.is_tiny(self.format, self.rounding) {
            rounded & self.format.sign_bit()
        } else {
            rounded
        }
    }

    #[inline(always)]
    pub fn compare(self, a: u64, b: u64) -> u32 {
        macro_rules! compare_as {
            ($widen:ident) => {{
                let (a, b) = (
                    self.format.$widen(self.prepare_operand(a)),
                    self.format.$widen(self.prepare_operand(b)),
                );
                let not_less = if a > b {
                    GREATER
                } else if a == b {
                    EQUAL
                } else {
                    UNORDERED
                };
                if a < b { LESS } else { not_less }
            }};
        }
        if self.format == FloatFormat::F64 { compare_as!(to_f64) } else { compare_as!(to_f32) }
    }

    #[inline(always)]
    pub fn compute_min_max(
        self,
        MinMaxOptions { is_max, propagates_nan, xors_signs }: MinMaxOptions,
        a: u64,
        b: u64,
    ) -> u64 {
        let format = self.format;
        let sign = if xors_signs { (a ^ b) & format.sign_bit() } else { 0 };
        let operand_mask = if xors_signs { !format.sign_bit() } else { u64::MAX };
        let (a, b) = (self.prepare_operand(a) & operand_mask, self.prepare_operand(b) & operand_mask);
        let (a_is_nan, b_is_nan) = (format.is_nan(a), format.is_nan(b));
        // Flipping a negative number's magnitude orders the bits as integers, with -0 below +0.
        let to_sort_key =
            |value: u64| if value & format.sign_bit() == 0 { value } else { value ^ format.canonical_nan() };
        let a_is_less = IntType { bits: format.bits(), signed: true }.is_less(to_sort_key(a), to_sort_key(b));
        if (a_is_nan && b_is_nan) || (propagates_nan && (a_is_nan || b_is_nan)) {
            if format == FloatFormat::F64 { b | format.quiet_bit() } else { format.canonical_nan() }
        } else if b_is_nan || (!a_is_nan && a_is_less != is_max) {
            a | sign
        } else {
            b | sign
        }
    }

    /// Implements `neg` and `abs`: clears the bits of `clear_mask` and then flips those of `flip_mask`,
    /// unless `value` is a NaN.
    #[inline(always)]
    pub fn change_sign(self, value: u64, clear_mask: u64, flip_mask: u64) -> u64 {
        match self.format {
            format if !format.is_nan(value) => self.prepare_operand(value) & !clear_mask ^ flip_mask,
            FloatFormat::F64 => value | FloatFormat::F64.quiet_bit(),
            format => format.canonical_nan(),
        }
    }

    #[inline(always)]
    pub fn convert_from_integer(self, ty: IntType, value: u64) -> u64 {
        self.finish_result(match (self.format, self.rounding) {
            (FloatFormat::F64, Rounding::Nearest) => ty.to_f64(value).to_bits(),
            (FloatFormat::F32, Rounding::Nearest) if ty == IntType::U32 => {
                (value as u32 as f32).to_bits().into()
            }
            (FloatFormat::F32, Rounding::Nearest) if ty.bits <= 32 => {
                (ty.extend_to_word(value) as i32 as f32).to_bits().into()
            }
            _ => ExactFloat::from_integer(ty.to_i128(value)).round(self.format, self.rounding),
        })
    }

    /// Converts `value` to the integer type `ty` with saturation, and extends a narrower result to a word.
    #[inline(always)]
    pub fn convert_to_integer(self, ty: IntType, value: u64) -> u64 {
        let integral = self.rounding.round_to_integral(self.format.to_f64(self.prepare_operand(value)));
        let [min, max] = [ty.saturate(i128::MIN), ty.saturate(i128::MAX)];
        let result = match (ty.bits, ty.signed) {
            _ if integral.is_nan() && (self.format == FloatFormat::F64 || ty.bits == 64) => {
                1 << (ty.bits - 1)
            }
            _ if integral.is_nan() => 0,
            (64, true) => integral as i64 as u64,
            (64, false) => integral as u64,
            _ => to_low_word(integral.clamp(ty.to_f64(min), ty.to_f64(max))).into(),
        };
        if ty.bits == 64 { result } else { ty.extend_to_word(result).into() }
    }

    #[inline(always)]
    pub fn round_to_integral(self, value: u64) -> u64 {
        let integral = self.rounding.round_to_integral(self.format.to_f64(self.prepare_operand(value)));
        let propagates_nan = self.format == FloatFormat::F64 && integral.is_nan();
        self.finish_result(if propagates_nan {
            Self::propagate_nan([value, 0, 0])
        } else {
            self.format.round(integral, Rounding::Nearest)
        })
    }

    /// Converts `value` from `from.format` to this mode's format. `from.flush_to_zero` applies to the
    /// operand.
    #[inline(always)]
    pub fn convert(self, from: Self, value: u64) -> u64 {
        let (source, target, value) = (from.format, self.format, from.prepare_operand(value));
        let has_f64 = source == FloatFormat::F64 || target == FloatFormat::F64;
        let has_fast_rounding = matches!(target, FloatFormat::F32 | FloatFormat::F16 | FloatFormat::BF16);
        self.finish_result(if has_f64 && source.is_nan(value) {
            let value = if from.flush_to_zero { source.canonical_nan() } else { value };
            let payload = (source.magnitude(value) << (63 - source.fraction_bits)
                >> (63 - target.fraction_bits))
                & (target.min_normal() - 1);
            value >> (source.bits() - 1) << (target.bits() - 1)
                | target.infinity()
                | target.quiet_bit()
                | payload
        } else if self.rounding == Rounding::NearestAway && source.is_nan(value) {
            value >> (source.fraction_bits - target.fraction_bits)
        } else if (source, target) == (FloatFormat::BF16, FloatFormat::F32) && !self.flush_to_zero {
            value << 16
        } else if !has_f64 && has_fast_rounding && self.rounding == Rounding::Nearest {
            target.round_from_f32(source.to_f32(value))
        } else if self.flush_to_zero && source.to_f64(value).is_finite() {
            self.round(ExactFloat::from_f64(source.to_f64(value)))
        } else {
            target.round(source.to_f64(value), self.rounding)
        })
    }

    /// Converts like `convert`, and replaces an infinite result with the largest finite value of the same
    /// sign.
    pub fn convert_saturating(self, from: Self, value: u64) -> u64 {
        let (format, result) = (self.format, self.convert(from, value));
        if from.format.is_nan(value) {
            // The sequence that `ptxas` emits for `.rna` decrements a NaN, as it does an infinity.
            return result - u64::from(self.rounding == Rounding::NearestAway);
        }
        result & format.sign_bit() | format.magnitude(result).min(format.infinity() - 1)
    }
}
