//! Decides whether a cluster whose threads are all blocked can still make progress.
//!
//! A wait on an mbarrier is a test that the kernel repeats in a loop, and that loop may have a retry limit or a
//! deadline. So the waits of an idle cluster time out, round after round, while its clock runs ahead to
//! `CLOCK_HORIZON` and then stops. The cluster is deadlocked if its registers then repeat.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use crate::FaultKind;
use crate::fault::ThreadFault;
use crate::interpreter::Interpreter;
use crate::ir::asynchronous::AsyncInstruction;
use crate::ir::{BlockInteraction, Instruction, VReg};

/// The idle time after which no deadline is assumed to remain, in nanoseconds: about 18 minutes.
const CLOCK_HORIZON: u64 = 1 << 40;
/// The longest cycle of rounds that is detected.
const MAX_CYCLE_LENGTH: u64 = 8;

/// The rounds of timeouts since the cluster's version last changed.
#[derive(Default)]
pub struct IdleState {
    elapsed_time: u64,
    /// The number of rounds since the clock stopped.
    stopped_round_count: u64,
    stopped_clock: u64,
    /// The hash of the state in the last round whose number was a power of two.
    state_hash: Option<u64>,
}

impl Interpreter<'_> {
    /// Makes the waits of the cluster time out, or fails if that cannot unblock it.
    pub(super) fn resolve_idle_cluster(&mut self) -> Result<(), Box<ThreadFault>> {
        let idle = &mut self.block.cluster.idle;
        let is_repeating = if idle.elapsed_time < CLOCK_HORIZON {
            let step = idle.elapsed_time / 8 + 1024;
            idle.elapsed_time += step;
            self.block.iter_live_ranks().for_each(|rank| self.block.get_peer(rank).clock += step);
            false
        } else {
            self.is_state_repeating()
        };
        match !is_repeating && self.block.time_out_waits(&self.code.ops) {
            true => Ok(()),
            false => Err(self.create_deadlock_fault()),
        }
    }

    fn is_state_repeating(&mut self) -> bool {
        let mut idle = std::mem::take(&mut self.block.cluster.idle);
        if idle.stopped_round_count == 0 {
            let clocks = self.block.iter_live_ranks().map(|rank| self.block.get_peer(rank).clock);
            idle.stopped_clock = clocks.max().unwrap_or(0);
        }
        idle.stopped_round_count += 1;
        for rank in self.block.iter_live_ranks() {
            let block = self.block.get_peer(rank);
            block.clock = idle.stopped_clock;
            // The host or another cluster may end a loop that polls global memory.
            if std::mem::take(&mut block.scheduler.has_polled_memory)
                && self.code.requirements.block_interaction == BlockInteraction::Ordered
            {
                idle.state_hash = None;
            }
        }
        let mut is_repeating = false;
        match idle.stopped_round_count - (1 << idle.stopped_round_count.ilog2()) {
            0 => idle.state_hash = Some(self.hash_cluster_state()),
            1..=MAX_CYCLE_LENGTH => {
                is_repeating = idle.state_hash.is_some_and(|hash| hash == self.hash_cluster_state())
            }
            _ => {}
        }
        self.block.cluster.idle = idle;
        is_repeating
    }

    fn hash_cluster_state(&mut self) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        for rank in self.block.iter_live_ranks() {
            let block = self.block.get_peer(rank);
            let registers = block.registers.as_view();
            for group in &block.scheduler.waiting {
                for warp in group.threads.iter_warps() {
                    (group.pc, warp, group.threads.get_lanes(warp)).hash(&mut hasher);
                    (0..self.code.vreg_count).for_each(|index| {
                        registers.get_lanes(VReg::new(index, true), warp).hash(&mut hasher)
                    });
                }
            }
        }
        hasher.finish()
    }

    /// Selects a blocked thread as the current one. A wait on an mbarrier is preferred, as the other threads usually
    /// wait for that thread.
    #[cold]
    pub(super) fn create_deadlock_fault(&mut self) -> Box<ThreadFault> {
        for rank in self.block.iter_live_ranks() {
            self.block.switch_to(rank);
            let waiting = &self.block.scheduler.waiting;
            let wait = waiting.iter().find_map(|group| match self.code.ops[group.pc as usize].instruction {
                Instruction::Async(AsyncInstruction::TestPhase { mbarrier, .. }) => {
                    Some((group.pc, group.threads.get_first_thread(), mbarrier))
                }
                _ => None,
            });
            if let Some((pc, thread, mbarrier)) = wait {
                self.pc = pc;
                return self.describe_mbarrier_deadlock(mbarrier, thread).with_thread(thread);
            }
        }
        let group = &self.block.scheduler.waiting[0];
        self.pc = group.pc;
        FaultKind::Deadlock.with_thread(group.threads.get_first_thread())
    }
}
