//! Executes asynchronous copies, and the barriers that wait for them.
//!
//! An operation is validated when it is issued, and writes its destination as late as a valid program allows: at the
//! first wait that covers it. It reads a global source when it is issued, and a shared source at that wait.

mod bulk;
mod copies;
mod global;
mod mbarrier;
mod phase;
mod stores;

pub use bulk::{BulkTransfer, GlobalBytes, TransferDirection, TransferRun};
pub use mbarrier::{MBARRIER_SIZE, MbarrierTable};
pub use phase::{COUNT_MASK, PARITY_BIT, PENDING_SHIFT};

use crate::code::{Flow, OpHandler};
use crate::interpreter::{Interpreter, join_words};
use crate::ir::Access;
use crate::ir::asynchronous::AsyncInstruction;
use crate::memory::{Addressing, RANK_SHIFT, resolve_space};
use crate::scheduler::cluster::ClusterArrivals;
use crate::{FaultKind, UnsupportedInstruction};
use cutape_ptx::syntax::Space;

/// The pending asynchronous operations of a block. Those that complete on an mbarrier are in the `MbarrierTable`.
#[derive(Default)]
pub struct AsyncState {
    copies: copies::CopyQueues,
    stores: stores::StoreQueue,
    pub cluster_arrivals: ClusterArrivals,
    /// The cluster's version when the first of the currently blocked threads blocked.
    pub blocked_version: Option<u64>,
}

impl AsyncState {
    /// Runs at the start of each block.
    pub fn reset(&mut self, thread_count: usize) {
        self.copies.reset(thread_count);
        (self.stores, self.cluster_arrivals, self.blocked_version) = Default::default();
    }
}

pub fn build_handler(instruction: &AsyncInstruction) -> OpHandler {
    use AsyncInstruction::*;
    match *instruction {
        PartialLoad(access) => {
            run_per_thread(move |interpreter, thread| interpreter.load_partially(access, thread))
        }
        DeferredStore(info) => {
            Box::new(move |interpreter, op, active| interpreter.issue_copies(info.access, op, active))
        }
        CommitCopies => Box::new(|interpreter, _, active| {
            interpreter.block.asynchronous.copies.commit(active);
            Ok(Flow::Next)
        }),
        WaitForCopies { pending_count } => Box::new(move |interpreter, _, active| {
            interpreter.wait_for_copies(active, pending_count);
            Ok(Flow::Next)
        }),
        ArriveAfterCopies { mbarrier, increments_count } => run_per_thread(move |interpreter, thread| {
            interpreter.arrive_after_copies(mbarrier, increments_count, thread)
        }),
        BulkCopy { destination, source, direction } => run_per_thread(move |interpreter, thread| {
            interpreter.issue_bulk_copy(destination, source, direction, thread)
        }),
        BulkPrefetch(source) => {
            run_per_thread(move |interpreter, thread| interpreter.validate_prefetch(source, thread))
        }
        CommitBulkStores => Box::new(|interpreter, _, active| {
            interpreter.block.asynchronous.stores.commit(active);
            Ok(Flow::Next)
        }),
        WaitForBulkStores { pending_count, is_source_only } => Box::new(move |interpreter, _, active| {
            interpreter.wait_for_bulk_stores(active, pending_count, is_source_only)
        }),
        RemoteStore { destination, mbarrier, reduction } => run_per_thread(move |interpreter, thread| {
            interpreter.issue_remote_store(destination, mbarrier, reduction, thread)
        }),
        InitializeMbarrier(mbarrier) => {
            run_per_thread(move |interpreter, thread| interpreter.initialize_mbarrier(mbarrier, thread))
        }
        InvalidateMbarrier(mbarrier) => {
            run_per_thread(move |interpreter, thread| interpreter.invalidate_mbarrier(mbarrier, thread))
        }
        UpdateMbarrier { mbarrier, arrival } => Box::new(move |interpreter, op, active| {
            interpreter.update_mbarriers(mbarrier, arrival, op, active)
        }),
        TestPhase { mbarrier, parity_bit } => {
            Box::new(move |interpreter, op, active| interpreter.test_phase(mbarrier, parity_bit, op, active))
        }
        ClusterArrive => Box::new(|interpreter, _, active| interpreter.arrive_at_cluster_barrier(active)),
        ClusterWait => Box::new(|interpreter, _, active| interpreter.wait_at_cluster_barrier(active)),
    }
}

/// Wraps the `handler` of an atomic on 16-bit floats, so that it fails on the shared memory of another block. An H200
/// was measured to add `f16x2` operands there as 32-bit integers.
pub fn refuse_remote_halves(access: Access, handler: OpHandler) -> OpHandler {
    Box::new(move |interpreter, op, active| {
        let layout = interpreter.block.memory.shared.layout;
        let is_remote = |thread: &usize| {
            let address = interpreter.read_address(access, 0, *thread);
            resolve_space(access.addressing, address) == Space::Shared
                && address as u32 >> RANK_SHIFT != layout.rank
        };
        if layout.block_count > 1
            && let Some(thread) = active.iter_threads().find(is_remote)
        {
            let reason =
                "on 16-bit floats in another block, a GPU does not compute what its name says".into();
            return Err(FaultKind::Unsupported(UnsupportedInstruction {
                instruction: "atom".into(),
                reason,
            })
            .with_thread(thread));
        }
        handler(interpreter, op, active)
    })
}

fn run_per_thread(
    operation: impl Fn(&mut Interpreter<'_>, usize) -> Result<(), FaultKind> + Send + Sync + 'static,
) -> OpHandler {
    Box::new(move |interpreter, _, active| interpreter.run_per_thread(active, &operation))
}

#[cold]
fn reject<T>(reason: String) -> Result<T, FaultKind> {
    Err(FaultKind::IllegalInstruction { reason })
}

impl Interpreter<'_> {
    /// Returns the word at `index` in the operands of the current op.
    #[inline(always)]
    fn read_word(&mut self, index: usize, thread: usize) -> u32 {
        self.block.registers.as_view().get(self.code.ops[self.pc as usize].reads.padded[index], thread)
    }

    /// Returns the address of `access`, whose base is the pair at `pair_index` in the operands of the current op.
    #[inline(always)]
    fn read_address(&mut self, access: Access, pair_index: usize, thread: usize) -> u64 {
        let [low, high] = [0, 1].map(|word| self.read_word(2 * pair_index + word, thread));
        join_words(low, high).wrapping_add_signed(access.offset)
    }

    /// Like `read_address`, for an operand that must be in shared memory.
    #[inline(always)]
    fn read_shared_address(
        &mut self,
        access: Access,
        pair_index: usize,
        thread: usize,
    ) -> Result<u32, FaultKind> {
        let address = self.read_address(access, pair_index, thread);
        if access.addressing == Addressing::Generic
            && resolve_space(access.addressing, address) != Space::Shared
        {
            return reject(format!("the generic address {address:#x} is not in shared memory"));
        }
        Ok(address as u32)
    }

    /// Validates `access`, which must be in shared memory, and returns its position.
    #[inline(always)]
    fn resolve_shared_operand(
        &mut self,
        access: Access,
        pair_index: usize,
        thread: usize,
        write: bool,
    ) -> Result<u32, FaultKind> {
        let address = self.read_shared_address(access, pair_index, thread)?;
        self.block.memory.shared.layout.resolve_position(
            access.addressing,
            address,
            access.size,
            access.size,
            write,
        )
    }
}
