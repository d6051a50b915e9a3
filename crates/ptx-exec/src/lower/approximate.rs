//! Lowers the `.approx` instructions and `div.full` to the sequences that `ptxas` expands them to.

use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{FloatOp, ScalarOp, VRegPair};
use crate::numeric::{Approximation, Division, FloatFormat, FloatMode};
use cutape_ptx::syntax::Opcode;

const F32: Ty = Ty::Float(FloatFormat::F32);

impl Lowering<'_> {
    fn build_approximation(&self, function: Approximation, mode: FloatMode) -> ScalarOp {
        let is_folded = self.scope.fusions.constant_folded.contains(&self.instruction_index)
            && mode.format == FloatFormat::F32
            && function != Approximation::Tanh;
        let operation = if is_folded { FloatOp::FoldApproximation } else { FloatOp::Approximate };
        ScalarOp::Float(operation(function), mode)
    }

    pub(super) fn lower_approximation(&mut self, opcode: Opcode, ty: Ty, mode: FloatMode) -> LowerResult {
        let function = match opcode {
            Opcode::Div => return self.lower_approximate_division(Division::Approximate, ty, mode),
            Opcode::Rcp if ty == F32 && !mode.flush_to_zero => {
                let operands =
                    [self.intern_constant_pair(FloatFormat::F32.one()), self.resolve_sources(&[ty])?[0]];
                return self.emit_division(Division::Full, mode, operands);
            }
            Opcode::Rcp if ty == F32 || mode.flush_to_zero => Approximation::Reciprocal,
            Opcode::Rsqrt => Approximation::ReciprocalSqrt,
            _ if mode.format == FloatFormat::F64 => return Err(UNSUPPORTED_FORM.into()),
            Opcode::Sqrt => Approximation::Sqrt,
            Opcode::Sin => Approximation::Sine,
            Opcode::Cos => Approximation::Cosine,
            Opcode::Lg2 => Approximation::Log2,
            Opcode::Ex2 => Approximation::Exp2,
            Opcode::Tanh => Approximation::Tanh,
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        let operands = self.resolve_sources(&[ty])?;
        self.emit_elementwise(self.build_approximation(function, mode), ty, &operands)
    }

    pub(super) fn lower_approximate_division(
        &mut self,
        division: Division,
        ty: Ty,
        mode: FloatMode,
    ) -> LowerResult {
        match self.resolve_sources(&[ty; 2])?[..] {
            [dividend, divisor] if ty == F32 => self.emit_division(division, mode, [dividend, divisor]),
            _ => Err(UNSUPPORTED_FORM.into()),
        }
    }

    fn emit_division(&mut self, division: Division, mode: FloatMode, operands: [VRegPair; 2]) -> LowerResult {
        let [dividend, divisor] = operands.map(|operand| {
            let scale = ScalarOp::Float(FloatOp::ScaleForDivision(division), mode);
            self.emit_compute(scale, F32, &[operand, operands[1]])
        });
        let reciprocal =
            self.build_approximation(Approximation::Reciprocal, FloatMode { flush_to_zero: true, ..mode });
        let reciprocal = self.emit_compute(reciprocal, F32, &[divisor]);
        self.emit_float_multiply([dividend, reciprocal], F32, mode)
    }
}
