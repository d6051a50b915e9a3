//! Lowers bulk copies and reductions, `st.async` and `red.async`.

use cutape_ptx::syntax::{Opcode, Space};

use crate::ir::asynchronous::{
    AsyncInstruction, BulkDirection, BulkReduction, ReductionOperation, ReductionType,
};
use crate::lower::modifiers::Ty;
use crate::lower::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::memory::Addressing;
use crate::numeric::IntType;

const MBARRIER_COMPLETION: &str = ".mbarrier::complete_tx::bytes";
const MAX_REMOTE_STORE_SIZE: u32 = 16;

impl Lowering<'_> {
    pub(in crate::lower) fn take_reduction_operation(&mut self) -> LowerResult<ReductionOperation> {
        use ReductionOperation::*;
        self.modifiers.require_choice(&[
            (".add", Add),
            (".min", Min),
            (".max", Max),
            (".inc", Inc),
            (".dec", Dec),
            (".and", And),
            (".or", Or),
            (".xor", Xor),
        ])
    }

    fn take_reduction(&mut self) -> LowerResult<BulkReduction> {
        use ReductionType::*;
        self.modifiers.ignore(&[".noftz"]);
        let types = [
            (".b32", U32),
            (".u32", U32),
            (".s32", S32),
            (".b64", U64),
            (".u64", U64),
            (".s64", S64),
            (".f16", F16),
            (".bf16", Bf16),
            (".f32", F32),
            (".f64", F64),
        ];
        Ok(BulkReduction {
            operation: self.take_reduction_operation()?,
            ty: self.modifiers.require_choice(&types)?,
        })
    }

    pub(super) fn lower_bulk_operation(&mut self) -> LowerResult {
        if self.modifiers.take(".commit_group") {
            self.expect_operands(0)?;
            self.emit_async(AsyncInstruction::CommitBulkStores, &[], &[]);
        } else if self.modifiers.take(".wait_group") {
            let (pending_count, is_source_only) = (self.get_pending_count()?, self.modifiers.take(".read"));
            self.emit_async(AsyncInstruction::WaitForBulkStores { pending_count, is_source_only }, &[], &[]);
        } else if self.modifiers.take(".prefetch") {
            self.modifiers.ignore(&[".L2", ".global"]);
            self.expect_operands(2)?;
            let (([low, high], source), size) =
                (self.resolve_global_operand(0, 1)?, self.resolve_source(self.get_operand(1)?, Ty::U32)?[0]);
            self.emit_async(AsyncInstruction::BulkPrefetch(source), &[low, high, size], &[]);
        } else {
            self.lower_bulk_copy()?;
        }
        Ok(())
    }

    fn lower_bulk_copy(&mut self) -> LowerResult {
        let reduction = self.modifiers.take(".reduce").then(|| self.take_reduction()).transpose()?;
        let spaces = [self.modifiers.take_space(), self.modifiers.take_space()];
        let mut resolve_operand = |index: usize| match spaces[index] {
            Some(Space::Global) => self.resolve_global_operand(index, 1),
            Some(Space::Shared) => self.resolve_shared_operand(index, spaces[index], 1),
            _ => Err(UNSUPPORTED_FORM.into()),
        };
        let ((to, destination), (from, mut source)) = (resolve_operand(0)?, resolve_operand(1)?);
        if source.addressing == Addressing::SharedCluster {
            source.addressing = Addressing::Shared;
        }
        let (mut reads, size) = ([to, from].concat(), self.resolve_source(self.get_operand(2)?, Ty::U32)?[0]);
        let direction = match spaces.map(|space| space == Some(Space::Global)) {
            [true, false] if self.modifiers.take(".bulk_group") => {
                self.expect_operands(3)?;
                reads.push(size);
                BulkDirection::SharedToGlobal { reduction }
            }
            [false, is_load]
                if self.modifiers.take(MBARRIER_COMPLETION) && !(is_load && reduction.is_some()) =>
            {
                let is_multicast = is_load && self.modifiers.take(".multicast::cluster");
                self.expect_operands(4 + usize::from(is_multicast))?;
                let ([low, high], mbarrier) = self.resolve_mbarrier(3, Some(Space::Shared))?;
                reads.extend([low, high, size]);
                if is_multicast {
                    reads.push(self.resolve_source(self.get_operand(4)?, Ty::Int(IntType::U16))?[0]);
                    self.require_bulk_transfers(true);
                }
                match is_load {
                    true => BulkDirection::GlobalToShared { mbarrier, is_multicast },
                    false => BulkDirection::SharedToShared { mbarrier, reduction },
                }
            }
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        self.emit_async(AsyncInstruction::BulkCopy { destination, source, direction }, &reads, &[]);
        Ok(())
    }

    pub(super) fn lower_remote_store(&mut self, opcode: Opcode) -> LowerResult {
        self.modifiers.require_choice(&[(MBARRIER_COMPLETION, ())])?;
        self.modifiers.ignore(&[".weak", ".relaxed", ".cluster"]);
        self.expect_operands(3)?;
        let (reduction, (ty, count, size)) = if opcode == Opcode::Red {
            let reduction = self.take_reduction()?;
            let size = reduction.ty.get_size() as u32;
            (Some(reduction), (Ty::Int(IntType { bits: 8 * size, signed: false }), 1, size))
        } else {
            (None, self.take_access_type()?)
        };
        if ty.bits() < 32 || size > MAX_REMOTE_STORE_SIZE {
            return Err(UNSUPPORTED_FORM.into());
        }
        let space = self.modifiers.take_space();
        let ((to, destination), (base, mbarrier)) =
            (self.resolve_shared_operand(0, space, size)?, self.resolve_mbarrier(2, space)?);
        let words = self.gather_elements(self.get_operand(1)?, ty, count)?;
        self.emit_async(
            AsyncInstruction::RemoteStore { destination, mbarrier, reduction },
            &[&to, &base, &words[..]].concat(),
            &[],
        );
        Ok(())
    }
}
