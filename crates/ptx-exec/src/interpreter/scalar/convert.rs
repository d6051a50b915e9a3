//! Handlers of conversions.

use super::float::{BF16, F16, F32, F64};
use crate::code::OpHandler;
use crate::interpreter::lanewise;
use crate::ir::Conversion;
use crate::numeric::{FloatFormat, FloatMode, IntType, Rounding};

const TRUNCATING: FloatMode = FloatMode { rounding: Rounding::Zero, ..F32 };

pub fn build_handler(conversion: Conversion) -> OpHandler {
    match conversion {
        Conversion::Extend(ty) => lanewise!(
            ty in [IntType::U8, IntType::S8, IntType::U16, IntType::S16],
            |a| ty.extend_to_word(a).into()
        ),
        Conversion::Saturate { to, from } => lanewise!(scalar, |a| to.saturate(from.to_i128(a))),
        Conversion::SaturateAndPack(ty) => {
            let saturate = move |value| ty.truncate(ty.saturate(IntType::S32.to_i128(value)));
            lanewise!(scalar, |a, b, c| (c << ty.bits | saturate(a)) << ty.bits | saturate(b))
        }
        Conversion::IntegerToFloat { to, from } => {
            let key = (to, from);
            lanewise!(
                key in [
                    (F32, IntType::S32), (F32, IntType::U32), (F32, IntType::U16),
                    (F64, IntType::S32), (F64, IntType::U32)
                ],
                |a| {
                    let (mode, ty) = key;
                    mode.convert_from_integer(ty, a)
                }
            )
        }
        Conversion::FloatToInteger { to, from } => {
            let key = (from, to);
            lanewise!(
                key in [(TRUNCATING, IntType::S32), (TRUNCATING, IntType::U32), (F32, IntType::S32)],
                |a| {
                    let (mode, ty) = key;
                    mode.convert_to_integer(ty, a)
                }
            )
        }
        Conversion::Float { to, from, is_satfinite } => {
            build_float_conversion_handler(to, from, is_satfinite)
        }
    }
}

fn build_float_conversion_handler(to: FloatMode, from: FloatMode, is_satfinite: bool) -> OpHandler {
    if is_satfinite || to.format == FloatFormat::TF32 {
        let padding = if to.format == FloatFormat::TF32 { 13 } else { 0 };
        let convert = if is_satfinite { FloatMode::convert_saturating } else { FloatMode::convert };
        return lanewise!(scalar, |a| convert(to, from, a) << padding);
    }
    let key = (to, from);
    lanewise!(
        key in [(F32, F16), (F16, F32), (F32, BF16), (BF16, F32), (F64, F32), (F32, F64)],
        |a| {
            let (to, from) = key;
            to.convert(from, a)
        }
    )
}
