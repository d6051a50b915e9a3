//! Lowers asynchronous copies, the barriers that wait for them, and cluster instructions.

mod bulk;
mod cluster;
mod copy;
mod mbarrier;

use cutape_ptx::syntax::{Opcode, Space};

use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::asynchronous::AsyncInstruction;
use crate::ir::{Access, Instruction, VReg, VRegPair};
use crate::memory::Addressing;

impl Lowering<'_> {
    pub(super) fn lower_async(&mut self, opcode: Opcode) -> LowerResult {
        match opcode {
            Opcode::Mbarrier => self.lower_mbarrier(),
            Opcode::Mapa | Opcode::Getctarank => self.lower_rank_operation(opcode),
            _ if !self.modifiers.take(".async") => Err(UNSUPPORTED_FORM.into()),
            Opcode::St | Opcode::Red => self.lower_remote_store(opcode),
            _ if self.modifiers.take(".bulk") => self.lower_bulk_operation(),
            _ => self.lower_copy_operation(),
        }
    }

    /// Declares that the kernel makes asynchronous shared accesses, which may be to other blocks if
    /// `is_cluster_space`.
    pub(super) fn require_bulk_transfers(&mut self, is_cluster_space: bool) {
        let requirements = &mut self.lowered.requirements;
        requirements.is_asynchronous = true;
        requirements.uses_clusters |= is_cluster_space;
        requirements.shared_granularity.get_or_insert(4);
    }

    fn emit_async(&mut self, instruction: AsyncInstruction, reads: &[VReg], writes: &[VReg]) {
        self.require_bulk_transfers(false);
        self.emit(Instruction::Async(instruction), reads, writes);
    }

    /// Resolves operand `index` as an address in `space`, which must be shared memory or, for `None`, generic.
    fn resolve_shared_operand(
        &mut self,
        index: usize,
        space: Option<Space>,
        size: u32,
    ) -> LowerResult<(VRegPair, Access)> {
        let resolved @ (_, access) = self.resolve_address(self.get_operand(index)?, space, size)?;
        match access.addressing {
            Addressing::Generic | Addressing::Shared | Addressing::SharedCluster => Ok(resolved),
            _ => Err(format!("operand {index} is not a shared address")),
        }
    }

    fn resolve_global_operand(&mut self, index: usize, size: u32) -> LowerResult<(VRegPair, Access)> {
        let resolved @ (_, access) =
            self.resolve_address(self.get_operand(index)?, Some(Space::Global), size)?;
        if access.addressing == Addressing::Global {
            Ok(resolved)
        } else {
            Err(format!("operand {index} is not a global address"))
        }
    }

    /// Returns the only operand of a `wait_group`.
    fn get_pending_count(&mut self) -> LowerResult<u32> {
        self.expect_operands(1)?;
        let count = self.get_integer_operand(0).and_then(|count| count.try_into().ok());
        count.ok_or_else(|| "the number of pending groups is not a 32-bit constant".into())
    }
}
