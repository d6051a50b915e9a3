//! Lowers integer arithmetic.

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{IntegerOp, ProductPart, ScalarOp};
use crate::numeric::IntType;
use cutape_ptx::syntax::Opcode;

impl Lowering<'_> {
    pub(super) fn lower_integer(&mut self, opcode: Opcode) -> LowerResult {
        let operand_type = self.modifiers.take_type()?;
        let (Ty::Int(ty) | Ty::IntPair(ty)) = operand_type else { return Err(UNSUPPORTED_FORM.into()) };
        if operand_type.is_pair() && !matches!(opcode, Opcode::Add | Opcode::Min | Opcode::Max) {
            return Err(UNSUPPORTED_FORM.into());
        }
        let has_carry_out = self.modifiers.take(".cc");
        if has_carry_out || matches!(opcode, Opcode::Addc | Opcode::Subc | Opcode::Madc) {
            return self.lower_with_carry(opcode, ty, has_carry_out);
        }
        let arity = match opcode {
            Opcode::Mul | Opcode::Mad => return self.lower_multiply(opcode == Opcode::Mad, ty),
            Opcode::Mul24 | Opcode::Mad24 => return self.lower_multiply_24(opcode == Opcode::Mad24, ty),
            Opcode::Abs | Opcode::Neg => 1,
            Opcode::Sad => 3,
            _ => 2,
        };
        let is_saturating = matches!(opcode, Opcode::Add | Opcode::Sub) && self.modifiers.take(".sat");
        let has_relu = matches!(opcode, Opcode::Min | Opcode::Max) && self.modifiers.take(".relu");
        let operation = match opcode {
            Opcode::Add if is_saturating => IntegerOp::SaturatingAdd,
            Opcode::Sub if is_saturating => IntegerOp::SaturatingSubtract,
            Opcode::Add => IntegerOp::Add,
            Opcode::Sub | Opcode::Neg => IntegerOp::Subtract,
            Opcode::Min => IntegerOp::Min { has_relu },
            Opcode::Max => IntegerOp::Max { has_relu },
            Opcode::Abs => IntegerOp::Abs,
            Opcode::Div => IntegerOp::Divide,
            Opcode::Rem => IntegerOp::Remainder,
            _ => IntegerOp::AddAbsDiff,
        };
        let mut operands = self.resolve_sources(&[operand_type; 3][..arity])?;
        if opcode == Opcode::Neg {
            operands.insert(0, self.intern_constant_pair(0));
        }
        self.emit_elementwise(ScalarOp::Integer(operation, ty), operand_type, &operands)
    }

    fn take_product_part(&mut self) -> LowerResult<ProductPart> {
        self.modifiers.require_choice(&[
            (".lo", ProductPart::Low),
            (".hi", ProductPart::High),
            (".wide", ProductPart::Wide),
        ])
    }

    fn lower_multiply(&mut self, has_addend: bool, ty: IntType) -> LowerResult {
        let part = self.take_product_part()?;
        let result_type = IntType { bits: ty.bits << u32::from(part == ProductPart::Wide), ..ty };
        let (factor_type, result) = (Ty::Int(ty), Ty::Int(result_type));
        if result.bits() > 64 {
            return Err(UNSUPPORTED_FORM.into());
        }
        let scale = self
            .get_integer_operand(2)
            .filter(|scale| scale.is_power_of_two() && (2..1 << 31).contains(scale));
        let multiply = match scale.filter(|_| part == ProductPart::Wide && ty.bits == 32) {
            Some(scale) => IntegerOp::WideShift(scale.ilog2()),
            None => IntegerOp::Multiply(part),
        };
        if !has_addend {
            return self.lower_lanewise(ScalarOp::Integer(multiply, ty), result, &[factor_type; 2]);
        }
        let operands = self.resolve_sources(&[factor_type, factor_type, result])?;
        if part == ProductPart::Low && ty.bits <= 32 {
            return self.emit_assign(ScalarOp::Integer(IntegerOp::MultiplyAdd, ty), result, &operands);
        }
        let product = self.emit_compute(ScalarOp::Integer(multiply, ty), result, &operands[..2]);
        let is_saturating = part == ProductPart::High && self.modifiers.take(".sat");
        let add = if is_saturating { IntegerOp::SaturatingAdd } else { IntegerOp::Add };
        self.emit_assign(ScalarOp::Integer(add, result_type), result, &[product, operands[2]])
    }

    fn lower_multiply_24(&mut self, has_addend: bool, ty: IntType) -> LowerResult {
        let shift = self.modifiers.require_choice(&[(".lo", 0), (".hi", 16)])?;
        let operation = IntegerOp::MultiplyAdd24 { shift, is_saturating: self.modifiers.take(".sat") };
        self.lower_lanewise(
            ScalarOp::Integer(operation, ty),
            Ty::Int(ty),
            &[Ty::Int(ty); 3][..2 + usize::from(has_addend)],
        )
    }

    /// Lowers an instruction that reads or writes the carry flag. As in the hardware, subtraction adds the
    /// complement, so it sets the flag if there is no borrow.
    fn lower_with_carry(&mut self, opcode: Opcode, int: IntType, has_carry_out: bool) -> LowerResult {
        let ty = Ty::Int(int);
        let (complements, has_carry_in) = match opcode {
            Opcode::Add | Opcode::Mad => (false, false),
            Opcode::Addc | Opcode::Madc => (false, true),
            Opcode::Sub => (true, false),
            Opcode::Subc => (true, true),
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        let mut terms = if matches!(opcode, Opcode::Mad | Opcode::Madc) {
            let part =
                self.modifiers.require_choice(&[(".lo", ProductPart::Low), (".hi", ProductPart::High)])?;
            let operands = self.resolve_sources(&[ty; 3])?;
            vec![
                self.emit_compute(ScalarOp::Integer(IntegerOp::Multiply(part), int), ty, &operands[..2]),
                operands[2],
            ]
        } else {
            self.resolve_sources(&[ty; 2])?
        };
        terms.push(widen_to_pair(if has_carry_in {
            self.scope.carry
        } else {
            self.intern_constant(complements.into())
        }));
        let [sum, carry] = [false, true].map(|is_carry_out| {
            ScalarOp::Integer(IntegerOp::AddWithCarry { complements, is_carry_out }, int)
        });
        let carry = self.emit_compute(carry, Ty::U32, &terms);
        self.emit_assign(sum, ty, &terms)?;
        if has_carry_out {
            self.emit_copy(&[self.scope.carry], &carry);
        }
        Ok(())
    }

    pub(super) fn lower_dot_product(&mut self, opcode: Opcode) -> LowerResult {
        let is_pair = opcode == Opcode::Dp2a;
        let shift = if is_pair { self.modifiers.require_choice(&[(".lo", 0), (".hi", 16)])? } else { 0 };
        let element_type = IntType { bits: if is_pair { 16 } else { 8 }, ..self.modifiers.take_int_type()? };
        let byte_type = IntType { bits: 8, ..self.modifiers.take_int_type()? };
        self.lower_lanewise(
            ScalarOp::Integer(IntegerOp::DotProduct { byte_type, shift }, element_type),
            Ty::U32,
            &[Ty::U32; 3],
        )
    }
}
