//! Lowers floating-point arithmetic.

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{FloatOp, ScalarOp, VRegPair};
use crate::numeric::{ArithmeticOp, Division, FloatFormat, FloatMode, MinMaxOptions, Rounding};
use cutape_ptx::syntax::Opcode;

impl Lowering<'_> {
    pub(super) fn lower_float(&mut self, opcode: Opcode) -> LowerResult {
        let ty = self.modifiers.take_type()?;
        let format = ty.get_format()?;
        let mut mode = self.modifiers.take_float_mode(format);
        let is_directed_half = format.bits() == 16 && mode.rounding != Rounding::Nearest;
        if format.bits() < 16 || format == FloatFormat::TF32 || is_directed_half {
            return Err(UNSUPPORTED_FORM.into());
        }
        if self.modifiers.take(".approx") {
            return self.lower_approximation(opcode, ty, mode);
        }
        if opcode == Opcode::Div && self.modifiers.take(".full") {
            return self.lower_approximate_division(Division::Full, ty, mode);
        }
        mode.flush_to_zero &= format != FloatFormat::F64;
        let (operation, arity) = match opcode {
            Opcode::Add => (ArithmeticOp::Add, 2),
            Opcode::Sub => (ArithmeticOp::Subtract, 2),
            Opcode::Mul => (ArithmeticOp::Multiply, 2),
            Opcode::Mad | Opcode::Fma => (ArithmeticOp::MultiplyAdd, 3),
            Opcode::Div => (ArithmeticOp::Divide, 2),
            Opcode::Rcp => (ArithmeticOp::Divide, 1),
            Opcode::Sqrt => (ArithmeticOp::Sqrt, 1),
            _ => return self.lower_unrounded(opcode, ty, mode),
        };
        let mut operands = self.resolve_sources(&[ty; 3][..arity])?;
        match opcode {
            Opcode::Mul => return self.emit_float_multiply([operands[0], operands[1]], ty, mode),
            Opcode::Rcp => operands.insert(0, self.intern_constant_pair(format.one())),
            _ => {}
        }
        let Some(sum) = self.scope.fusions.sums.get(&self.instruction_index).copied() else {
            return self.emit_elementwise(
                ScalarOp::Float(FloatOp::Arithmetic(operation), mode),
                ty,
                &operands,
            );
        };
        let ([a, b], subtracts) = (self.get_saved_factors(sum.product), opcode == Opcode::Sub);
        let a = self.emit_negate_if(sum.negated != (subtracts && sum.operand == 1), a, ty)?;
        let c = self.emit_negate_if(subtracts && sum.operand == 0, operands[1 - sum.operand], ty)?;
        self.emit_elementwise(
            ScalarOp::Float(FloatOp::Arithmetic(ArithmeticOp::MultiplyAdd), mode),
            ty,
            &[a, b, c],
        )
    }

    pub(super) fn emit_float_multiply(
        &mut self,
        factors: [VRegPair; 2],
        ty: Ty,
        mode: FloatMode,
    ) -> LowerResult {
        if self.scope.fusions.products.contains(&self.instruction_index) {
            // Save the factors, as their registers may be overwritten before the fused addition.
            let saved = self.get_saved_factors(self.instruction_index);
            self.emit_copy(saved.as_flattened(), factors.as_flattened());
        }
        self.emit_elementwise(
            ScalarOp::Float(FloatOp::Arithmetic(ArithmeticOp::Multiply), mode),
            ty,
            &factors,
        )
    }

    fn get_saved_factors(&mut self, product: usize) -> [VRegPair; 2] {
        let temporaries = [(); 2].map(|()| [self.new_temporary(), self.new_temporary()]);
        *self.scope.factors.entry(product).or_insert(temporaries)
    }

    fn emit_negate_if(&mut self, negates: bool, value: VRegPair, ty: Ty) -> LowerResult<VRegPair> {
        let negate = ScalarOp::Float(FloatOp::Negate, FloatMode::new(ty.get_format()?));
        Ok(if !negates {
            value
        } else if ty.is_pair() {
            let halves = self.emit_on_halves(negate, &[value]);
            widen_to_pair(self.emit_pack(&halves, 16)[0])
        } else {
            self.emit_compute(negate, ty, &[value])
        })
    }

    fn lower_unrounded(&mut self, opcode: Opcode, ty: Ty, mode: FloatMode) -> LowerResult {
        let format = mode.format;
        let (operation, arity) = match opcode {
            Opcode::Abs => (FloatOp::Abs, 1),
            Opcode::Neg => (FloatOp::Negate, 1),
            Opcode::Min | Opcode::Max => {
                let xors_signs = self.modifiers.take(".xorsign") && self.modifiers.take(".abs");
                let (is_max, propagates_nan) = (opcode == Opcode::Max, self.modifiers.take(".NaN"));
                (FloatOp::MinMax(MinMaxOptions { is_max, propagates_nan, xors_signs }), 2)
            }
            Opcode::Copysign if !ty.is_pair() => (FloatOp::CopySign, 2),
            Opcode::Testp => {
                let (normal, infinity) = (format.min_normal(), format.infinity());
                let (min, end, accepts_zero) = self.modifiers.require_choice(&[
                    (".finite", (0, infinity, true)),
                    (".infinite", (infinity, infinity + 1, false)),
                    (".number", (0, infinity + 1, true)),
                    (".notanumber", (infinity + 1, u64::MAX, false)),
                    (".normal", (normal, infinity, true)),
                    (".subnormal", (1, normal, false)),
                ])?;
                let classify = ScalarOp::Float(FloatOp::Classify { min, end, accepts_zero }, mode);
                return self.lower_lanewise(classify, Ty::Predicate, &[ty]);
            }
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        let operands = self.resolve_sources(&[ty; 2][..arity])?;
        self.emit_elementwise(ScalarOp::Float(operation, mode), ty, &operands)
    }
}
