//! Builds the handlers of scalar operations. The common forms are vectorized.

mod bits;
mod convert;
mod float;
mod integer;

use super::lanewise;
use crate::code::OpHandler;
use crate::ir::{LogicOp, ScalarOp};

pub fn build_handler(operation: &ScalarOp) -> OpHandler {
    match operation.clone() {
        ScalarOp::Integer(operation, ty) => integer::build_handler(operation, ty),
        ScalarOp::Bits(operation, ty) => bits::build_handler(operation, ty),
        ScalarOp::Logic { operator: LogicOp::And, .. } => lanewise!(|a, b| (a as u32 & b as u32).into()),
        ScalarOp::Logic { operator: LogicOp::Or, .. } => lanewise!(|a, b| (a as u32 | b as u32).into()),
        ScalarOp::Logic { operator: LogicOp::Xor | LogicOp::Not, .. } => {
            lanewise!(|a, b| (a as u32 ^ b as u32).into())
        }
        ScalarOp::Float(operation, mode) => float::build_handler(operation, mode),
        ScalarOp::Convert(conversion) => convert::build_handler(conversion),
        ScalarOp::Select => {
            lanewise!(|a, b, predicate| (if predicate as u32 != 0 { a as u32 } else { b as u32 }).into())
        }
        ScalarOp::Video(operation) => lanewise!(scalar, |a, b, c| operation.evaluate(a, b, c)),
        ScalarOp::VideoMad(operation) => lanewise!(scalar, |a, b, c| operation.evaluate(a, b, c)),
    }
}
