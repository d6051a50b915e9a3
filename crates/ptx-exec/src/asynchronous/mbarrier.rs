//! The operations on mbarriers. An mbarrier is identified by its position in shared memory.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::bulk::SharedWrite;
use super::phase::{COUNT_MASK, Phase, reject_update};
use super::reject;
use crate::FaultKind;
use crate::code::{Flow, Op, OpResult};
use crate::instrumentation::AccessKind;
use crate::instrumentation::checks::VectorClock;
use crate::interpreter::{BlockState, Interpreter, SetBits, ThreadMask};
use crate::ir::Access;
use crate::ir::asynchronous::Arrival;
use crate::memory::read_le;
use crate::simd::WARP_SIZE;

pub const MBARRIER_SIZE: u32 = 8;
/// If an mbarrier has more pending signals, the oldest completes without a wait, as it would have on a GPU.
const MAX_PENDING_SIGNALS: usize = 1 << 16;

/// An incomplete asynchronous operation that will update an mbarrier.
pub enum PendingSignal {
    Write(SharedWrite),
    /// An arrival after the `cp.async` operations of `thread` in the first `issued_count` batches of its warp.
    Arrival {
        thread: usize,
        issued_count: u64,
    },
}

#[derive(Default)]
struct MbarrierClocks {
    /// What precedes the arrivals and signals so far.
    arrived: VectorClock,
    /// The value of `arrived` when the last phase completed.
    completed: VectorClock,
}

/// The state of a cluster's mbarriers that does not fit in shared memory.
#[derive(Default)]
pub struct MbarrierTable {
    signals: HashMap<u32, VecDeque<PendingSignal>>,
    /// Used only while shared memory is being checked.
    clocks: HashMap<u32, Box<MbarrierClocks>>,
}

impl Interpreter<'_> {
    #[inline(always)]
    fn read_phase(&mut self, mbarrier: u32) -> Result<Phase, FaultKind> {
        let shared = &mut self.block.memory.shared;
        match Phase::decode(read_le(shared.get_bytes(mbarrier, MBARRIER_SIZE))) {
            Some(phase) => Ok(phase),
            None => reject_update(format!(
                "the mbarrier at shared address {:#x} is not initialized, or has been overwritten",
                shared.layout.get_address(mbarrier)
            )),
        }
    }

    #[inline(always)]
    fn write_word(&mut self, mbarrier: u32, word: u64) {
        self.block.memory.shared.get_bytes(mbarrier, MBARRIER_SIZE).copy_from_slice(&word.to_le_bytes());
        self.block.cluster.version += 1;
    }

    /// Returns the phase before the update.
    fn apply_update(
        &mut self,
        mbarrier: u32,
        arrival: Arrival,
        count: u32,
        size_change: i32,
    ) -> Result<Phase, FaultKind> {
        let previous = self.read_phase(mbarrier)?;
        let next = previous.update(arrival, count, size_change)?;
        self.write_word(mbarrier, next.encode());
        if next.parity != previous.parity
            && let Some(clocks) = self.block.cluster.mbarriers.clocks.get_mut(&mbarrier)
        {
            clocks.completed = clocks.arrived;
        }
        Ok(previous)
    }

    /// Orders the earlier accesses of `thread` before the completion of the current phase.
    fn release_to_mbarrier(&mut self, mbarrier: u32, thread: usize) {
        let BlockState { checks, cluster, memory, .. } = &mut *self.block;
        if checks.try_consume_event() {
            let (clock, layout) =
                (&mut cluster.mbarriers.clocks.entry(mbarrier).or_default().arrived, memory.shared.layout);
            match layout.get_rank(mbarrier) == layout.rank {
                true => checks.happens_before.release_to(clock, thread / WARP_SIZE),
                false => checks.happens_before.release_to_cluster(clock, thread / WARP_SIZE),
            }
        }
    }

    /// Returns the position of the first operand of the current op, which must be an mbarrier of the running block.
    #[inline(always)]
    fn resolve_own_mbarrier(&mut self, access: Access, thread: usize) -> Result<u32, FaultKind> {
        let mbarrier = self.resolve_shared_operand(access, 0, thread, true)?;
        let layout = self.block.memory.shared.layout;
        if mbarrier.wrapping_sub(layout.get_block_start(layout.rank)) >= layout.block_size {
            return reject(format!(
                "the mbarrier is in the block of rank {}, and this operation supports only the thread's own block",
                layout.get_rank(mbarrier)
            ));
        }
        Ok(mbarrier)
    }

    pub(super) fn initialize_mbarrier(&mut self, access: Access, thread: usize) -> Result<(), FaultKind> {
        let (mbarrier, word) =
            (self.resolve_own_mbarrier(access, thread)?, Phase::new(self.read_word(2, thread))?.encode());
        self.write_word(mbarrier, word);
        let accessor = self.block.checks.happens_before.get_accessor(thread, false);
        self.record_shared_range(
            accessor,
            AccessKind::Write,
            mbarrier..mbarrier + MBARRIER_SIZE,
            &word.to_le_bytes(),
        );
        Ok(())
    }

    pub(super) fn invalidate_mbarrier(&mut self, access: Access, thread: usize) -> Result<(), FaultKind> {
        let mbarrier = self.resolve_own_mbarrier(access, thread)?;
        while self.complete_next_signal(mbarrier)? {}
        Ok(())
    }

    /// As on the GPU, the lanes of a warp that update the same mbarrier do so in one step, unless they need their own
    /// pending counts.
    pub(super) fn update_mbarriers(
        &mut self,
        access: Access,
        arrival: Option<Arrival>,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        let is_combined = arrival.is_some_and(|arrival| !arrival.must_not_complete);
        for warp in active.iter_warps() {
            let mut pending_lanes = active.get_lanes(warp);
            while let Some(leader) = SetBits(pending_lanes).next() {
                let (thread, mut lanes, mut count, mut size_change) =
                    (warp * WARP_SIZE + leader, 0, 0_u32, 0_i32);
                let address = self.read_address(access, 0, thread);
                for lane in SetBits(if is_combined { pending_lanes } else { 1 << leader }) {
                    let member = warp * WARP_SIZE + lane;
                    if self.read_address(access, 0, member) == address {
                        lanes |= 1 << lane;
                        count = count.saturating_add(self.read_word(2, member));
                        size_change = size_change.saturating_add(self.read_word(3, member).cast_signed());
                    }
                }
                pending_lanes &= !lanes;
                let previous = self
                    .update_mbarrier(access, arrival, count, size_change, thread)
                    .map_err(|kind| kind.with_thread(thread))?;
                for lane in SetBits(lanes) {
                    self.block.registers.as_view().set_words(
                        &op.writes,
                        warp * WARP_SIZE + lane,
                        previous.encode(),
                    );
                }
            }
        }
        Ok(Flow::Next)
    }

    /// Returns the phase before the update.
    fn update_mbarrier(
        &mut self,
        access: Access,
        arrival: Option<Arrival>,
        count: u32,
        size_change: i32,
        thread: usize,
    ) -> Result<Phase, FaultKind> {
        let mbarrier = self.resolve_shared_operand(access, 0, thread, true)?;
        self.check_mbarrier_use(thread, mbarrier..mbarrier + MBARRIER_SIZE);
        // On a GPU the pending signals may have completed the phase, so that this arrival belongs to the next one.
        while count > self.read_phase(mbarrier)?.pending_count && self.complete_next_signal(mbarrier)? {}
        if arrival.is_some() {
            self.release_to_mbarrier(mbarrier, thread);
        }
        self.apply_update(mbarrier, arrival.unwrap_or_default(), count, size_change)
    }

    pub(super) fn arrive_after_copies(
        &mut self,
        access: Access,
        increments_count: bool,
        thread: usize,
    ) -> Result<(), FaultKind> {
        let mbarrier = self.resolve_own_mbarrier(access, thread)?;
        if increments_count {
            let phase = self.read_phase(mbarrier)?;
            if phase.pending_count == COUNT_MASK {
                return reject_update(format!("the mbarrier's pending count exceeds {COUNT_MASK}"));
            }
            self.write_word(mbarrier, Phase { pending_count: phase.pending_count + 1, ..phase }.encode());
        }
        let issued_count = self.block.asynchronous.copies.get_issued_count(thread / WARP_SIZE);
        self.defer_signal(mbarrier, thread, PendingSignal::Arrival { thread, issued_count })
    }

    pub(super) fn defer_signal(
        &mut self,
        mbarrier: u32,
        thread: usize,
        signal: PendingSignal,
    ) -> Result<(), FaultKind> {
        self.check_mbarrier_use(thread, mbarrier..mbarrier + MBARRIER_SIZE);
        self.read_phase(mbarrier)?;
        self.release_to_mbarrier(mbarrier, thread);
        self.block.cluster.version += 1;
        let signals = self.block.cluster.mbarriers.signals.entry(mbarrier).or_default();
        signals.push_back(signal);
        if signals.len() > MAX_PENDING_SIGNALS {
            self.complete_next_signal(mbarrier)?;
        }
        Ok(())
    }

    /// Completes the oldest pending signal of `mbarrier`, and returns false if there is none.
    fn complete_next_signal(&mut self, mbarrier: u32) -> Result<bool, FaultKind> {
        let Some(signal) =
            self.block.cluster.mbarriers.signals.get_mut(&mbarrier).and_then(VecDeque::pop_front)
        else {
            return Ok(false);
        };
        let (count, size) = match signal {
            PendingSignal::Write(write) => {
                let size = self.complete_shared_write(write);
                let BlockState { checks, cluster, .. } = &mut *self.block;
                if checks.try_consume_event() {
                    checks.happens_before.release_copies_to(
                        &mut cluster.mbarriers.clocks.entry(mbarrier).or_default().arrived,
                    );
                }
                (0, size)
            }
            PendingSignal::Arrival { thread, issued_count } => {
                // The copies are in the queues of the mbarrier's block, which may not be the running block.
                let layout = self.block.memory.shared.layout;
                self.block.switch_to(layout.get_rank(mbarrier));
                self.complete_copies_before(thread / WARP_SIZE, 1 << (thread % WARP_SIZE), issued_count);
                self.release_to_mbarrier(mbarrier, thread);
                self.block.switch_to(layout.rank);
                (1, 0)
            }
        };
        self.apply_update(mbarrier, Arrival::default(), count, -size.cast_signed())?;
        Ok(true)
    }

    /// Blocks the threads whose phase is incomplete. They get the result false only if their wait times out.
    pub(super) fn test_phase(
        &mut self,
        access: Access,
        parity_bit: u32,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        let (mut blocked, mut previous_test) = (ThreadMask::default(), None);
        for thread in active.iter_threads() {
            let (warp, parity) = (thread / WARP_SIZE, self.read_word(2, thread) >> parity_bit & 1);
            let operands = (warp, self.read_address(access, 0, thread), parity);
            let is_complete = match previous_test {
                Some((previous_operands, is_complete)) if previous_operands == operands => is_complete,
                _ => self
                    .try_complete_phase(access, parity, thread)
                    .map_err(|kind| kind.with_thread(thread))?,
            };
            previous_test = Some((operands, is_complete));
            // A blocked thread repeats the op, and its result may share a register with an operand.
            match is_complete {
                true => self.block.registers.as_view().set(op.writes[0], thread, 1),
                false => blocked.add(warp, 1 << (thread % WARP_SIZE)),
            }
        }
        Ok(self.block.block_until_retry(self.pc, active, &blocked))
    }

    fn try_complete_phase(&mut self, access: Access, parity: u32, thread: usize) -> Result<bool, FaultKind> {
        let mbarrier = self.resolve_own_mbarrier(access, thread)?;
        self.check_mbarrier_use(thread, mbarrier..mbarrier + MBARRIER_SIZE);
        while self.read_phase(mbarrier)?.parity == parity {
            if !self.complete_next_signal(mbarrier)? {
                return Ok(false);
            }
        }
        let BlockState { checks, cluster, .. } = &mut *self.block;
        if checks.try_consume_event()
            && let Some(clocks) = cluster.mbarriers.clocks.get(&mbarrier)
        {
            checks.happens_before.acquire_from(&clocks.completed, thread / WARP_SIZE);
        }
        Ok(true)
    }

    /// Describes the mbarrier for which `thread` waits at the current op.
    pub fn describe_mbarrier_deadlock(&mut self, access: Access, thread: usize) -> FaultKind {
        let described = self.resolve_own_mbarrier(access, thread).and_then(|mbarrier| {
            let Phase { parity, pending_count, transaction_count, .. } = self.read_phase(mbarrier)?;
            let address = self.block.memory.shared.layout.get_address(mbarrier);
            Ok(FaultKind::MbarrierDeadlock {
                address,
                parity,
                pending_count,
                pending_size: transaction_count,
            })
        });
        described.unwrap_or_else(|fault| fault)
    }
}
