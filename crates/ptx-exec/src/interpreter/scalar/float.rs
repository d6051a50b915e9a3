//! Handlers of floating-point operations.

use crate::code::OpHandler;
use crate::interpreter::lanewise;
use crate::ir::FloatOp;
use crate::numeric::{Approximation, ArithmeticOp, FloatFormat, FloatMode, MinMaxOptions};

pub const F16: FloatMode = FloatMode::F16;
pub const BF16: FloatMode = FloatMode::BF16;
pub const F32: FloatMode = FloatMode::F32;
pub const F64: FloatMode = FloatMode::F64;
const F32_FTZ: FloatMode = FloatMode { flush_to_zero: true, ..F32 };

pub fn build_handler(operation: FloatOp, mode: FloatMode) -> OpHandler {
    let format = mode.format;
    match operation {
        FloatOp::Arithmetic(operation) => build_arithmetic_handler(operation, mode),
        FloatOp::Abs => build_sign_handler(mode, false),
        FloatOp::Negate => build_sign_handler(mode, true),
        FloatOp::MinMax(MinMaxOptions { is_max, propagates_nan, xors_signs }) => {
            let key = (mode, propagates_nan, xors_signs);
            lanewise!(key in [(F32, false, false), (F64, false, false)], |a, b| {
                let (mode, propagates_nan, xors_signs) = key;
                mode.compute_min_max(MinMaxOptions { is_max, propagates_nan, xors_signs }, a, b)
            })
        }
        FloatOp::CopySign => {
            lanewise!(format in [FloatFormat::F32], |a, b| a & format.sign_bit() | format.magnitude(b))
        }
        FloatOp::Classify { min, end, accepts_zero } => lanewise!(scalar, |a| match format.magnitude(a) {
            0 => accepts_zero.into(),
            magnitude => (min..end).contains(&magnitude).into(),
        }),
        FloatOp::Compare(condition) => {
            lanewise!(mode in [F32, F64], |a, b| (mode.compare(a, b) & condition != 0).into())
        }
        FloatOp::RoundToIntegral => lanewise!(scalar, |a| mode.round_to_integral(a)),
        FloatOp::Approximate(function) => {
            use Approximation::{Exp2, Reciprocal, ReciprocalSqrt};
            let key = (function, mode);
            lanewise!(key in [(Exp2, F32_FTZ), (Reciprocal, F32_FTZ), (ReciprocalSqrt, F32)], |a| {
                let (function, mode) = key;
                mode.approximate(function, a)
            })
        }
        FloatOp::FoldApproximation(function) => lanewise!(scalar, |a| mode.fold_constant(function, a)),
        FloatOp::ScaleForDivision(division) => lanewise!(|a, b| {
            let scale = division.get_scale_factor(f32::from_bits(b as u32), mode.flush_to_zero);
            F32.compute(ArithmeticOp::Multiply, a, scale.to_bits().into(), 0)
        }),
    }
}

fn build_arithmetic_handler(operation: ArithmeticOp, mode: FloatMode) -> OpHandler {
    use ArithmeticOp::*;

    match operation {
        Add => {
            lanewise!(mode in [F32, F64, F16, BF16], |a, b| mode.compute(Add, a, b, 0))
        }
        Subtract => lanewise!(mode in [F32, F64], |a, b| mode.compute(Subtract, a, b, 0)),
        Multiply => {
            lanewise!(mode in [F32, F64, F16, BF16], |a, b| mode.compute(Multiply, a, b, 0))
        }
        MultiplyAdd => lanewise!(mode in [F32, F64], |a, b, c| mode.compute(MultiplyAdd, a, b, c)),
        Divide => lanewise!(mode in [F32, F64], |a, b| mode.compute(Divide, a, b, 0)),
        Sqrt => lanewise!(mode in [F32], |a| mode.compute(Sqrt, a, 0, 0)),
    }
}

fn build_sign_handler(mode: FloatMode, negates: bool) -> OpHandler {
    let (clear_mask, flip_mask) =
        if negates { (0, mode.format.sign_bit()) } else { (mode.format.sign_bit(), 0) };
    lanewise!(mode in [F32, F64], |a| mode.format.truncate(mode.change_sign(a, clear_mask, flip_mask)))
}
