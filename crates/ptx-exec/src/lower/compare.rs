//! Lowers comparisons and selections.

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{FloatOp, Instruction, IntegerOp, LogicOp, ScalarOp, VReg, VRegPair};
use crate::numeric::ordering::{EQUAL, GREATER, LESS, UNORDERED};
use crate::numeric::{FloatMode, IntType};
use cutape_ptx::syntax::{Opcode, Operand};

/// Each comparison modifier, with the mask of the orderings for which the comparison is true.
pub const CONDITIONS: [(&str, u32); 18] = [
    (".eq", EQUAL),
    (".ne", LESS | GREATER),
    (".lt", LESS),
    (".le", LESS | EQUAL),
    (".gt", GREATER),
    (".ge", GREATER | EQUAL),
    (".lo", LESS),
    (".ls", LESS | EQUAL),
    (".hi", GREATER),
    (".hs", GREATER | EQUAL),
    (".equ", UNORDERED | EQUAL),
    (".neu", UNORDERED | LESS | GREATER),
    (".ltu", UNORDERED | LESS),
    (".leu", UNORDERED | LESS | EQUAL),
    (".gtu", UNORDERED | GREATER),
    (".geu", UNORDERED | GREATER | EQUAL),
    (".num", LESS | EQUAL | GREATER),
    (".nan", UNORDERED),
];

fn build_comparison(ty: Ty, flush_to_zero: bool, condition: u32) -> ScalarOp {
    match ty {
        Ty::Float(format) | Ty::FloatPair(format) => ScalarOp::Float(
            FloatOp::Compare(condition),
            FloatMode { flush_to_zero, ..FloatMode::new(format) },
        ),
        Ty::Int(ty) => ScalarOp::Integer(IntegerOp::Compare(condition), ty),
        _ => ScalarOp::Integer(IntegerOp::Compare(condition), IntType::U32),
    }
}

impl Lowering<'_> {
    pub(super) fn lower_comparison(&mut self, opcode: Opcode) -> LowerResult {
        let condition = self.modifiers.require_choice(&CONDITIONS)?;
        let operator = self.modifiers.take_choice(&[
            (".and", LogicOp::And),
            (".or", LogicOp::Or),
            (".xor", LogicOp::Xor),
        ]);
        let flush_to_zero = self.modifiers.take(".ftz");
        let result_type = if opcode == Opcode::Set { self.modifiers.take_type()? } else { Ty::Predicate };
        let ty = self.modifiers.take_type()?;
        if matches!(ty, Ty::IntPair(_) | Ty::Predicate) {
            return Err(UNSUPPORTED_FORM.into());
        }
        let operands =
            self.resolve_sources(&[ty, ty, Ty::Predicate][..2 + usize::from(operator.is_some())])?;
        let (first, second) = self.split_destinations()?;
        if result_type == Ty::Predicate && !ty.is_pair() && operator.is_none() && second.is_none() {
            return self.emit_assign(build_comparison(ty, flush_to_zero, condition), result_type, &operands);
        }
        // A packed pair gives one predicate per half. For other types, the second predicate is the negation
        // of the first.
        let mut predicates = if ty.is_pair() {
            self.emit_on_halves(build_comparison(ty, flush_to_zero, condition), &operands[..2])
        } else {
            [condition, !condition].map(|condition_mask| {
                self.emit_compute(
                    build_comparison(ty, flush_to_zero, condition_mask),
                    Ty::Predicate,
                    &operands[..2],
                )[0]
            })
        };
        if let Some(operator) = operator {
            predicates = predicates.map(|predicate| {
                self.emit_compute(
                    operator.on_predicates(),
                    Ty::Predicate,
                    &[widen_to_pair(predicate), operands[2]],
                )[0]
            });
        }
        if result_type == Ty::Predicate {
            self.emit_write(second.unwrap_or(&Operand::Sink), result_type, &predicates[1..])?;
            return self.emit_write(first, result_type, &predicates);
        }
        let true_value =
            self.intern_constant_pair(result_type.get_format().map_or(u64::MAX, |format| format.one()));
        let values = predicates.map(|predicate| {
            self.emit_compute(
                ScalarOp::Select,
                Ty::U32,
                &[true_value, [VReg::ZERO; 2], widen_to_pair(predicate)],
            )[0]
        });
        let word = if ty.is_pair() { self.emit_pack(&values, 16) } else { values.into() };
        self.emit_write(first, result_type, &word)
    }

    pub(super) fn lower_selection(&mut self, opcode: Opcode) -> LowerResult {
        let ty = self.modifiers.take_type()?;
        let condition_type = if opcode == Opcode::Slct { self.modifiers.take_type()? } else { Ty::Predicate };
        let operands = self.resolve_sources(&[ty, ty, condition_type])?;
        let mut selector: VRegPair = operands[2];
        if opcode == Opcode::Slct {
            let flush_to_zero = self.modifiers.take(".ftz");
            selector = self.emit_compute(
                build_comparison(condition_type, flush_to_zero, GREATER | EQUAL),
                Ty::Predicate,
                &[selector],
            );
        }
        for (word, result) in self.resolve_destination(self.get_operand(0)?, ty)?.into_iter().enumerate() {
            let reads = [widen_to_pair(operands[0][word]), widen_to_pair(operands[1][word]), selector];
            self.emit(Instruction::Scalar(ScalarOp::Select), reads.as_flattened(), &[result]);
        }
        Ok(())
    }
}
