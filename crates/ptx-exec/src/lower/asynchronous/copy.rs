//! Lowers `cp.async` and its groups.

use cutape_ptx::syntax::{Operand, Space, Symbol, TypeKind};

use crate::instrumentation::AccessKind;
use crate::ir::asynchronous::AsyncInstruction;
use crate::ir::{AccessInfo, Control, IntegerOp, ScalarOp, VRegPair};
use crate::lower::modifiers::{CACHE_HINT, Ty};
use crate::lower::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::numeric::{IntType, ordering::EQUAL};

impl Lowering<'_> {
    pub(super) fn lower_copy_operation(&mut self) -> LowerResult {
        if self.modifiers.take(".commit_group") {
            self.expect_operands(0)?;
            self.emit_async(AsyncInstruction::CommitCopies, &[], &[]);
        } else if self.modifiers.take(".wait_all") {
            self.expect_operands(0)?;
            self.emit_async(AsyncInstruction::CommitCopies, &[], &[]);
            self.emit_async(AsyncInstruction::WaitForCopies { pending_count: 0 }, &[], &[]);
        } else if self.modifiers.take(".wait_group") {
            let pending_count = self.get_pending_count()?;
            self.emit_async(AsyncInstruction::WaitForCopies { pending_count }, &[], &[]);
        } else if self.modifiers.take(".mbarrier") && self.modifiers.take(".arrive") {
            self.expect_operands(1)?;
            self.modifiers.ignore(&[".b64"]);
            let (space, increments_count) = (self.modifiers.take_space(), !self.modifiers.take(".noinc"));
            let (base, mbarrier) = self.resolve_mbarrier(0, space)?;
            self.emit_async(AsyncInstruction::ArriveAfterCopies { mbarrier, increments_count }, &base, &[]);
        } else {
            self.lower_copy()?;
        }
        Ok(())
    }

    fn lower_copy(&mut self) -> LowerResult {
        self.modifiers.take_memory_semantics();
        let size =
            match (self.modifiers.take_space(), self.modifiers.take_space(), self.get_integer_operand(2)) {
                (Some(Space::Shared), Some(Space::Global), Some(size @ (4 | 8 | 16))) => size as u32,
                _ => return Err(UNSUPPORTED_FORM.into()),
            };
        let (to_base, to) = self.resolve_shared_operand(0, Some(Space::Shared), size)?;
        let from @ (from_base, from_access) = self.resolve_global_operand(1, size)?;
        let words = self.new_temporaries(size);
        let hint_count = usize::from(self.modifiers.take(CACHE_HINT));
        match self.operands[..self.operands.len() - hint_count].get(3..) {
            Some([]) => self.emit_load(from, &words),
            Some([limit]) => {
                // Most threads copy the full size, and take the vectorized load.
                let operands =
                    [self.resolve_source_size(limit, size)?, self.intern_constant_pair(size.into())];
                let is_full = self.emit_compute(
                    ScalarOp::Integer(IntegerOp::Compare(EQUAL), IntType::U32),
                    Ty::Predicate,
                    &operands,
                );
                let [partial_block, full_block, next_block] = [(); 3].map(|()| self.new_block());
                self.end_block(Control::Branch, &is_full[..1], vec![partial_block, full_block]);
                self.scope.block = partial_block;
                self.emit_async(
                    AsyncInstruction::PartialLoad(from_access),
                    [from_base, operands[0]].as_flattened(),
                    &words,
                );
                self.end_block(Control::Jump, &[], vec![next_block]);
                self.scope.block = full_block;
                self.emit_load(from, &words);
                self.fall_through_to(next_block);
            }
            _ => return Err(UNSUPPORTED_FORM.into()),
        }
        let store = AsyncInstruction::DeferredStore(AccessInfo::new(to, AccessKind::Write, 1));
        self.emit_async(store, &[&to_base, &words[..]].concat(), &[]);
        Ok(())
    }

    /// `limit` is a byte count, or a predicate that is true if no bytes are to be copied.
    fn resolve_source_size(&mut self, limit: &Operand, size: u32) -> LowerResult<VRegPair> {
        let is_count = match limit {
            Operand::Symbol(Symbol::Register(index)) => {
                self.function.registers[*index].ty.kind != TypeKind::Predicate
            }
            other => matches!(other, Operand::Constant(_)),
        };
        if is_count {
            return self.resolve_source(limit, Ty::U32);
        }
        let ignore_source = self.resolve_source(limit, Ty::Predicate)?;
        let operands = [self.intern_constant_pair(0), self.intern_constant_pair(size.into()), ignore_source];
        Ok(self.emit_compute(ScalarOp::Select, Ty::U32, &operands))
    }
}
