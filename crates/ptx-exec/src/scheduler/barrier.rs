//! The 16 barriers of a block. As on the GPU, a barrier counts arrivals in whole warps.
//!
//! A barrier op reads the barrier ID, the expected thread count (zero for all threads), and a predicate to
//! reduce.

use crate::code::{Flow, Op, OpHandler};
use crate::interpreter::{BlockState, SetBits, ThreadMask};
use crate::ir::{Barrier, Instruction};
use crate::simd::{Isa, Portable, WARP_SIZE};

#[derive(Clone, Copy, Default, Hash)]
pub struct BarrierState {
    expected_count: u32,
    arrived_count: u32,
    waiting_warps: u32,
    false_count: u32,
    true_count: u32,
}

pub type Barriers = [BarrierState; 16];

/// `is_block_sync` marks a `Sync` of all threads on a constant barrier ID, which needs no waiting if the
/// block is converged.
pub fn build_barrier_handler(is_block_sync: bool) -> OpHandler {
    Box::new(move |interpreter, _, _| {
        let BlockState { scheduler, checks, .. } = &mut *interpreter.block;
        if !is_block_sync || !scheduler.is_converged() {
            return Ok(Flow::Wait);
        }
        if checks.try_consume_event() {
            checks.happens_before.sync_block();
        }
        Ok(Flow::Next)
    })
}

impl BlockState {
    /// Counts the warps that have newly arrived, and releases the barriers that are complete.
    pub fn resolve_barriers(&mut self, ops: &[Op]) {
        let counted_warps = self.barriers.iter().fold(0, |warps, state| warps | state.waiting_warps);
        let live_warps = self.scheduler.live_threads.iter_warps().0;
        let mut released = ThreadMask::default();
        for warp in SetBits(live_warps & !counted_warps) {
            let Some((barrier_id, kind, arrival)) = self.find_warp_arrival(ops, warp) else { continue };
            if self.checks.try_consume_event() {
                self.checks.happens_before.arrive_at_barrier(barrier_id, warp);
            }
            let state = &mut self.barriers[barrier_id];
            state.expected_count = arrival.expected_count;
            state.arrived_count += WARP_SIZE as u32;
            state.false_count += arrival.false_count;
            state.true_count += arrival.true_count;
            if kind == Barrier::Arrive {
                released.add(warp, u32::MAX);
            } else {
                state.waiting_warps |= 1 << warp;
            }
            if state.expected_count != 0 && state.arrived_count >= state.expected_count {
                self.complete_barrier(ops, barrier_id, &mut released);
            }
        }
        for barrier_id in 0..self.barriers.len() {
            if self.barriers[barrier_id].expected_count == 0
                && self.barriers[barrier_id].waiting_warps == live_warps
            {
                self.complete_barrier(ops, barrier_id, &mut released);
                if self.checks.try_consume_event() {
                    self.checks.happens_before.sync_block();
                }
            }
        }
        self.scheduler.release(&released);
    }

    /// If all live threads of `warp` wait at one barrier, returns its ID, its kind and the warp's counts.
    fn find_warp_arrival(&mut self, ops: &[Op], warp: usize) -> Option<(usize, Barrier, BarrierState)> {
        let registers = self.registers.as_view();
        let (mut common_barrier, mut arrived, mut state) = (None, 0, BarrierState::default());
        for group in self.scheduler.waiting.iter().filter(|group| group.threads.get_lanes(warp) != 0) {
            let (op, lanes) = (&ops[group.pc as usize], group.threads.get_lanes(warp));
            let Instruction::Barrier { kind, .. } = op.instruction else { return None };
            let [barrier_ids, expected, votes] =
                [0, 1, 2].map(|index| registers.get_lanes(op.reads.padded[index], warp));
            for lane in SetBits(lanes) {
                let barrier = (barrier_ids[lane] as usize % self.barriers.len(), kind);
                if *common_barrier.get_or_insert(barrier) != barrier {
                    return None;
                }
                state.expected_count = expected[lane];
            }
            let votes = Portable.compare_nonzero(votes);
            state.false_count += (lanes & !votes).count_ones();
            state.true_count += (lanes & votes).count_ones();
            arrived |= lanes;
        }
        common_barrier
            .filter(|_| arrived == self.scheduler.live_threads.get_lanes(warp))
            .map(|(barrier_id, kind)| (barrier_id, kind, state))
    }

    fn complete_barrier(&mut self, ops: &[Op], barrier_id: usize, released: &mut ThreadMask) {
        let BarrierState { waiting_warps, false_count, true_count, .. } =
            std::mem::take(&mut self.barriers[barrier_id]);
        if self.checks.try_consume_event() {
            self.checks.happens_before.complete_barrier(barrier_id, waiting_warps);
        }
        SetBits(waiting_warps).for_each(|warp| released.add(warp, u32::MAX));
        let mut registers = self.registers.as_view();
        for group in &self.scheduler.waiting {
            let op = &ops[group.pc as usize];
            let result = match op.instruction {
                Instruction::Barrier { kind: Barrier::Count, .. } => true_count,
                Instruction::Barrier { kind: Barrier::All, .. } => u32::from(false_count == 0),
                Instruction::Barrier { kind: Barrier::Any, .. } => u32::from(true_count != 0),
                _ => continue,
            };
            for warp in SetBits(waiting_warps) {
                registers.write(
                    Portable,
                    op.writes[0],
                    warp,
                    group.threads.get_lanes(warp),
                    &[result; WARP_SIZE],
                );
            }
        }
    }
}
