//! Lowers logic, shift and bit-field instructions.

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{BitOp, Instruction, IntegerOp, LogicOp, ScalarOp};
use crate::numeric::IntType;
use crate::numeric::ordering::{EQUAL, GREATER, LESS};
use cutape_ptx::syntax::Opcode;

/// For each mode of `prmt`, the byte selector for each value of the last operand's low two bits.
const PERMUTATIONS: [(&str, [u32; 4]); 6] = [
    (".f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    (".b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    (".rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    (".ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    (".ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    (".rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

impl Lowering<'_> {
    /// Emits one statement per word, so that a constant or unused word can be optimized away.
    pub(super) fn lower_logic(&mut self, operator: LogicOp) -> LowerResult {
        let ty = self.modifiers.take_type()?;
        let is_predicate = ty == Ty::Predicate;
        let mut operands = self.resolve_sources(&[ty; 2][..if operator == LogicOp::Not { 1 } else { 2 }])?;
        operands.resize(2, self.intern_constant_pair(if is_predicate { 1 } else { u64::MAX }));
        for (word, result) in self.resolve_destination(self.get_operand(0)?, ty)?.into_iter().enumerate() {
            let reads = [widen_to_pair(operands[0][word]), widen_to_pair(operands[1][word])];
            let instruction = Instruction::Scalar(ScalarOp::Logic { operator, is_predicate });
            self.emit(instruction, reads.as_flattened(), &[result]);
        }
        Ok(())
    }

    pub(super) fn lower_cnot(&mut self) -> LowerResult {
        let ty = self.modifiers.take_int_type()?;
        self.lower_lanewise(ScalarOp::Integer(IntegerOp::Compare(EQUAL), ty), Ty::Int(ty), &[Ty::Int(ty)])
    }

    pub(super) fn lower_lop3(&mut self) -> LowerResult {
        let truth_table = ScalarOp::Bits(BitOp::TruthTable, self.modifiers.take_int_type()?);
        let Some(operator) = self.modifiers.take_choice(&[(".and", LogicOp::And), (".or", LogicOp::Or)])
        else {
            return self.lower_lanewise(truth_table, Ty::U32, &[Ty::U32; 4]);
        };
        let operands = self.resolve_sources(&[Ty::U32, Ty::U32, Ty::U32, Ty::U32, Ty::Predicate])?;
        let (value_destination, Some(predicate_destination)) = self.split_destinations()? else {
            return Err(UNSUPPORTED_FORM.into());
        };
        let value = self.emit_compute(truth_table, Ty::U32, &operands[..4]);
        let is_nonzero = ScalarOp::Integer(IntegerOp::Compare(LESS | GREATER), IntType::U32);
        let is_set = self.emit_compute(is_nonzero, Ty::Predicate, &[value]);
        let predicate = self.emit_compute(operator.on_predicates(), Ty::Predicate, &[is_set, operands[4]]);
        self.emit_write(value_destination, Ty::U32, &value)?;
        self.emit_write(predicate_destination, Ty::Predicate, &predicate)
    }

    pub(super) fn take_wrap_mode(&mut self) -> LowerResult<bool> {
        self.modifiers.require_choice(&[(".wrap", true), (".clamp", false)])
    }

    pub(super) fn lower_bit_operation(&mut self, opcode: Opcode) -> LowerResult {
        use BitOp::*;
        let int = self.modifiers.take_int_type()?;
        let (ty, word) = (Ty::Int(int), Ty::U32);
        let (operation, result, sources): (_, _, &[Ty]) = match opcode {
            Opcode::Shl if int.bits == 64 && matches!(self.get_integer_operand(2), Some(1..32)) => {
                (ShortShiftLeft, ty, &[ty, word])
            }
            Opcode::Shl => (ShiftLeft, ty, &[ty, word]),
            Opcode::Shr => (ShiftRight, ty, &[ty, word]),
            Opcode::Shf => {
                let is_left = self.modifiers.require_choice(&[(".l", true), (".r", false)])?;
                (FunnelShift { is_left, is_wrapping: self.take_wrap_mode()? }, word, &[word; 3])
            }
            Opcode::Prmt => (Permute(self.modifiers.take_choice(&PERMUTATIONS)), word, &[word; 3]),
            Opcode::Popc => (CountOnes, word, &[ty]),
            Opcode::Clz => (CountLeadingZeros, word, &[ty]),
            Opcode::Brev => (Reverse, ty, &[ty]),
            Opcode::Bfind => {
                (FindHighestBit { is_shift_amount: self.modifiers.take(".shiftamt") }, word, &[ty])
            }
            Opcode::Fns => (FindNthSetBit, word, &[word; 3]),
            Opcode::Bfe => (ExtractField, ty, &[ty, word, word]),
            Opcode::Bfi => (InsertField, ty, &[ty, ty, word, word]),
            Opcode::Bmsk => (MakeMask { is_wrapping: self.take_wrap_mode()? }, word, &[word; 2]),
            _ => (ExtendField { is_wrapping: self.take_wrap_mode()? }, word, &[word; 2]),
        };
        self.lower_lanewise(ScalarOp::Bits(operation, int), result, sources)
    }
}
