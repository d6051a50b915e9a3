//! Lowers the cluster barrier, and the operations on the rank in a shared address.

use cutape_ptx::syntax::{Opcode, Space};

use crate::ir::asynchronous::AsyncInstruction;
use crate::ir::{BitOp, IntegerOp, LogicOp, PrologueInput, ScalarOp, VReg, VRegPair};
use crate::lower::modifiers::Ty;
use crate::lower::operand::widen_to_pair;
use crate::lower::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::memory::{BLOCK_ADDRESS_MASK, RANK_SHIFT};
use crate::numeric::{IntType, ordering::EQUAL};

impl Lowering<'_> {
    pub(in crate::lower) fn lower_cluster_barrier(&mut self) -> LowerResult {
        // Fences have no effect, so a relaxed arrival must order the accesses that a fence before it would.
        self.modifiers.ignore(&[".release", ".relaxed", ".acquire", ".aligned"]);
        self.expect_operands(0)?;
        let instruction = self.modifiers.require_choice(&[
            (".arrive", AsyncInstruction::ClusterArrive),
            (".wait", AsyncInstruction::ClusterWait),
        ])?;
        self.require_bulk_transfers(true);
        self.emit_async(instruction, &[], &[]);
        Ok(())
    }

    fn emit_word_operation(&mut self, operation: ScalarOp, operands: [VReg; 2]) -> VReg {
        self.emit_compute(operation, Ty::U32, &operands.map(widen_to_pair))[0]
    }

    fn emit_rank_of(&mut self, address: VReg) -> VReg {
        let shift = self.intern_constant(RANK_SHIFT);
        self.emit_word_operation(ScalarOp::Bits(BitOp::ShiftRight, IntType::U32), [address, shift])
    }

    /// Lowers `mapa` and `getctarank`.
    pub(super) fn lower_rank_operation(&mut self, opcode: Opcode) -> LowerResult {
        let (space, ty) = (self.modifiers.take_space(), self.modifiers.take_type()?);
        if ![Ty::U32, Ty::U64].contains(&ty) || space.is_some_and(|space| space != Space::Shared) {
            return Err(UNSUPPORTED_FORM.into());
        }
        self.require_bulk_transfers(true);
        if opcode == Opcode::Getctarank {
            let [address, _] = self.resolve_sources(&[ty])?[0];
            let rank = self.emit_rank_of(address);
            return self.emit_write(self.get_operand(0)?, Ty::U32, &[rank]);
        }
        let operands = self.resolve_sources(&[ty, Ty::U32])?;
        let ([low, high], [rank, _]) = (operands[0], operands[1]);
        let [mask, shift] = [BLOCK_ADDRESS_MASK, RANK_SHIFT].map(|value| self.intern_constant(value));
        let offset = self.emit_word_operation(
            ScalarOp::Logic { operator: LogicOp::And, is_predicate: false },
            [low, mask],
        );
        let rank_bits =
            self.emit_word_operation(ScalarOp::Bits(BitOp::ShiftLeft, IntType::U32), [rank, shift]);
        let low =
            self.emit_word_operation(ScalarOp::Integer(IntegerOp::Add, IntType::U32), [offset, rank_bits]);
        self.emit_write(self.get_operand(0)?, ty, &[low, high])
    }

    /// Returns a predicate that is true if the shared `address` has the rank of the running block.
    pub(in crate::lower) fn emit_own_rank_test(&mut self, address: VReg) -> VRegPair {
        let own_address = self.intern_input(PrologueInput::SharedAddress(0));
        let ranks = [address, own_address].map(|address| widen_to_pair(self.emit_rank_of(address)));
        self.emit_compute(ScalarOp::Integer(IntegerOp::Compare(EQUAL), IntType::U32), Ty::Predicate, &ranks)
    }

    /// Runs after all functions are lowered. The shared addresses of a kernel that does not use clusters have no rank,
    /// so that they are constant for the launch.
    pub(in crate::lower) fn finish_shared_addresses(&mut self) {
        let requirements = &self.lowered.requirements;
        for (_, input) in &mut self.lowered.inputs {
            *input = match (*input, requirements.uses_clusters) {
                (PrologueInput::SharedAddress(address), false) => PrologueInput::Constant(address),
                (PrologueInput::DynamicSharedStart, true) => {
                    PrologueInput::SharedAddress(requirements.dynamic_shared_start)
                }
                (other, _) => other,
            };
        }
    }
}
