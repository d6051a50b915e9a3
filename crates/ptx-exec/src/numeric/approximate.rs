//! Bit-exact implementations of the `.approx` instructions.
//!
//! The GPU's special function unit (SFU) divides each function's domain into segments, evaluates a quadratic
//! in fixed point, and truncates the sum. The scheme is that of Oberman and Siu, "A High-Performance
//! Area-Efficient Multifunction Interpolator" (2005); the details and the tables come from measuring an H200.

use super::tables::{EXP2, LOG2, RECIPROCAL, RECIPROCAL_ROOT, ROOT, SINE, TANH};
use super::{ArithmeticOp, FloatFormat, FloatMode, Rounding};

/// The number of bits of a position within a segment.
const POSITION_BITS: u32 = 17;
/// The number of fraction bits in the fixed-point sum.
const SUM_FRACTION_BITS: i32 = 40;
const FRACTION_MASK: u32 = (1 << 23) - 1;
const TWO_TO_24: f32 = 16_777_216.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approximation {
    Reciprocal,
    Sqrt,
    ReciprocalSqrt,
    Sine,
    Cosine,
    Log2,
    Exp2,
    Tanh,
}

pub struct Table {
    pub bias: i64,
    /// The coefficients of each segment (piece): the constant term in units of 2^14, the linear term and the
    /// quadratic term.
    pub pieces: &'static [[i32; 3]],
}

impl Table {
    #[inline(always)]
    fn evaluate(&self, position: u32) -> i64 {
        let [constant, linear, quadratic] = self.pieces[(position >> POSITION_BITS) as usize].map(i64::from);
        let x = position % (1 << POSITION_BITS);
        // The squaring circuit omits each partial product below 2^19.
        let get_partial_product =
            |bit: u32| (x >> bit & 1) * (((x % (1 << bit)) >> (18 - bit)) + (1 << (2 * bit - 19)));
        let square: u32 = (10..POSITION_BITS).map(get_partial_product).sum();
        (constant << 14) + self.bias + linear * i64::from(x) + quadratic * i64::from(square)
    }
}

/// Returns `sum * 2^(exponent - SUM_FRACTION_BITS)`. The power of two must be in the range of `f64`.
#[inline(always)]
fn scale_sum(sum: i64, exponent: i32) -> f64 {
    sum as f64 * f64::from_bits(((1023 + exponent - SUM_FRACTION_BITS) as u64) << 52)
}

/// Rounds `value` toward zero to `f32`, and flushes a subnormal result.
#[inline(always)]
fn truncate_to_f32(value: f64) -> f32 {
    let kept_bits = if value.abs() < f32::MIN_POSITIVE.into() { 1 << 63 } else { u64::MAX << 29 };
    f64::from_bits(value.to_bits() & kept_bits) as f32
}

/// Returns the exponent of the normal number `x`, and the top 23 bits of its fraction.
#[inline(always)]
fn split_float(x: f64) -> (i32, u32) {
    ((x.to_bits() >> 52 & 0x7ff) as i32 - 1023, (x.to_bits() >> 29) as u32 & FRACTION_MASK)
}

impl Approximation {
    /// Returns the SFU's result before truncation to the output format. `x` must already be flushed.
    #[inline(always)]
    fn interpolate(self, x: f64) -> f64 {
        let (exponent, fraction) = split_float(x);
        let (is_normal, two_binade_position) = (x.is_normal(), fraction | (exponent as u32 & 1) << 23);
        match self {
            Self::Reciprocal if !is_normal || fraction == 0 => x.recip(),
            Self::Reciprocal => {
                scale_sum(RECIPROCAL.evaluate(fraction << 1), 0) / f64::from_bits(x.to_bits() >> 52 << 52)
            }
            Self::Sqrt if !is_normal || x < 0.0 => x.sqrt(),
            Self::Sqrt => scale_sum(ROOT.evaluate(two_binade_position), exponent >> 1),
            Self::ReciprocalSqrt if !is_normal || x < 0.0 || two_binade_position == 0 => x.sqrt().recip(),
            Self::ReciprocalSqrt => {
                scale_sum(RECIPROCAL_ROOT.evaluate(two_binade_position), -(exponent >> 1))
            }
            Self::Log2 if !is_normal || x < 0.0 || x == 1.0 => x.log2(),
            Self::Log2 => {
                // Four bits are dropped, and a negative sum is complemented.
                let sum = ((i64::from(exponent) << SUM_FRACTION_BITS) + LOG2.evaluate(fraction)) >> 4;
                scale_sum(sum + i64::from(sum < 0), 4)
            }
            Self::Exp2 if x.is_nan() => x,
            Self::Exp2 => {
                let magnitude = (x.abs().min(200.0) * f64::from(1 << 23)) as i32;
                let is_integral = magnitude as u32 & FRACTION_MASK == 0;
                let fixed = if x < 0.0 { !magnitude + i32::from(is_integral) } else { magnitude };
                scale_sum(EXP2.evaluate(fixed as u32 & FRACTION_MASK), fixed >> 23)
            }
            Self::Sine | Self::Cosine if !x.is_finite() => f64::NAN,
            Self::Sine | Self::Cosine => {
                let turns = f64::from(truncate_to_f32(x.abs() * f64::from(f32::from_bits(0x3e22_f983))));
                let fixed =
                    (turns.fract() * f64::from(1 << 25)) as u32 + (u32::from(self == Self::Cosine) << 23);
                let magnitude = scale_sum(
                    SINE.evaluate(if fixed >> 23 & 1 == 1 { !fixed } else { fixed } & FRACTION_MASK),
                    0,
                );
                let is_negative = (fixed >> 24 & 1 == 1) != (self == Self::Sine && x.is_sign_negative());
                if is_negative { -magnitude } else { magnitude }
            }
            Self::Tanh if x.is_nan() || exponent < -8 => x,
            Self::Tanh if exponent > 2 => x.signum(),
            Self::Tanh => {
                /// The index of the first segment of each binade, starting at 2^-8.
                const FIRST_SEGMENTS: [u32; 12] = [0, 1, 2, 3, 5, 7, 11, 15, 19, 27, 43, 51];
                let [first, end] = [8, 9].map(|index| FIRST_SEGMENTS[(exponent + index) as usize]);
                let position =
                    (first << POSITION_BITS) + ((fraction * (end - first)) >> (23 - POSITION_BITS));
                scale_sum(TANH.evaluate(position), (exponent + 1).min(0) - 2).copysign(x)
            }
        }
    }

    #[inline(always)]
    fn evaluate_ftz(self, x: f32) -> f32 {
        truncate_to_f32(self.interpolate(truncate_to_f32(x.into()).into()))
    }

    /// Without `.ftz`, `ptxas` scales subnormal operands before the SFU, and unscales the result.
    #[inline(always)]
    fn evaluate_f32(self, x: f32, flush_to_zero: bool) -> f32 {
        let needs_scaling = !flush_to_zero && x.abs() < f32::MIN_POSITIVE;
        match self {
            Self::Sqrt if needs_scaling => self.evaluate_ftz(x * TWO_TO_24) / 4096.0,
            Self::ReciprocalSqrt if needs_scaling => self.evaluate_ftz(x * TWO_TO_24) * 4096.0,
            Self::Log2 if needs_scaling => self.evaluate_ftz(x * TWO_TO_24) - 24.0,
            Self::Exp2 if !flush_to_zero && x < -126.0 => self.evaluate_ftz(x / 2.0).powi(2),
            Self::Tanh if needs_scaling => x,
            _ => self.evaluate_ftz(x),
        }
    }

    /// Evaluates the function on the high word of `x`. The low word of the result is zero.
    fn evaluate_high_word(self, x: f64) -> f64 {
        let flush =
            |value: f64| f64::from_bits(FloatFormat::F64.flush_subnormal(value.to_bits()) >> 32 << 32);
        let result = self.interpolate(flush(x));
        flush(if result.is_nan() { f64::from_bits(FloatFormat::F64.canonical_nan()) } else { result })
    }
}

/// Computes `1 / sqrt(x)` with one refinement step, as `ptxas` does.
fn refine_reciprocal_sqrt(x: f64) -> f64 {
    if x.is_subnormal() && x > 0.0 {
        return refine_reciprocal_sqrt(x * 2_f64.powi(54)) * 2_f64.powi(27);
    }
    if !x.is_normal() || x < 0.0 {
        return f64::from_bits(FloatMode::F64.compute(ArithmeticOp::Sqrt, x.to_bits(), 0, 0)).recip();
    }
    let estimate = Approximation::ReciprocalSqrt.evaluate_high_word(x);
    let error = x.mul_add(-(estimate * estimate), 1.0);
    error.mul_add(0.375, 0.5).mul_add(estimate * error, estimate)
}

/// A division that scales both operands, and multiplies one by the other's reciprocal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    Approximate,
    Full,
}

impl Division {
    #[inline(always)]
    pub fn get_scale_factor(self, divisor: f32, flush_to_zero: bool) -> f32 {
        match divisor.abs() {
            magnitude if magnitude > f32::MIN_POSITIVE.recip() && self == Self::Full => 0.25,
            magnitude if magnitude < f32::MIN_POSITIVE && !flush_to_zero => TWO_TO_24,
            _ => 1.0,
        }
    }
}

impl FloatMode {
    /// Evaluates `function` on a constant `operand`, as constant folding in `ptxas` does.
    pub fn fold_constant(self, function: Approximation, operand: u64) -> u64 {
        let x = self.format.to_f64(self.prepare_operand(operand));
        let result = match function {
            Approximation::Reciprocal => x.recip(),
            Approximation::Sqrt => x.sqrt(),
            Approximation::ReciprocalSqrt => x.sqrt().recip(),
            Approximation::Sine => x.sin(),
            Approximation::Cosine => x.cos(),
            Approximation::Log2 => x.log2(),
            Approximation::Exp2 => x.exp2(),
            Approximation::Tanh => x.tanh(),
        };
        self.finish_result(self.format.round(result, Rounding::Nearest))
    }

    #[inline(always)]
    pub fn approximate(self, function: Approximation, operand: u64) -> u64 {
        let (format, operand_f64) = (self.format, f64::from_bits(operand));
        match format {
            FloatFormat::F64 if self.flush_to_zero => function.evaluate_high_word(operand_f64).to_bits(),
            FloatFormat::F64 => refine_reciprocal_sqrt(operand_f64).to_bits(),
            FloatFormat::F32 => {
                format.round_from_f32(function.evaluate_f32(format.to_f32(operand), self.flush_to_zero))
            }
            _ => {
                let result = f64::from(function.evaluate_f32(format.to_f32(operand), self.flush_to_zero));
                let overflows = result >= 2_f64.powi(format.bias() + 1);
                format.round(result, if overflows { Rounding::Nearest } else { Rounding::Zero })
            }
        }
    }
}
