//! Op handlers for control flow, polling and time.

use super::{BlockState, Interpreter, ThreadMask};
use crate::FaultKind;
use crate::code::{Flow, Op, OpHandler, OpResult};
use crate::scheduler::divergence::ThreadGroup;
use crate::simd::{self, Isa, VectorizedHandler, WARP_SIZE};

pub fn build_jump_handler() -> OpHandler {
    Box::new(|_, op, _| Ok(Flow::Goto(op.targets[0])))
}

/// The handler jumps to `targets[0]` in threads whose predicate is false, and to `targets[1]` in the others.
pub fn build_branch_handler() -> OpHandler {
    struct Branch;
    impl VectorizedHandler for Branch {
        #[inline(always)]
        fn run(
            &self,
            isa: impl Isa,
            interpreter: &mut Interpreter<'_>,
            op: &Op,
            active: &ThreadMask,
        ) -> OpResult {
            let BlockState { registers, scheduler, .. } = &mut *interpreter.block;
            let (registers, predicate) = (registers.as_view(), op.reads.padded[0]);
            let (mut not_taken, mut taken) = (scheduler.allocate_mask(), scheduler.allocate_mask());
            active.split(
                [&mut not_taken, &mut taken],
                #[inline(always)]
                |warp| isa.compare_nonzero(registers.get_lanes(predicate, warp)),
            );
            if not_taken.is_empty() || taken.is_empty() {
                let target = op.targets[usize::from(not_taken.is_empty())];
                scheduler.recycle_mask(not_taken);
                scheduler.recycle_mask(taken);
                return Ok(Flow::Goto(target));
            }
            scheduler.requeue(ThreadGroup { pc: op.targets[1], threads: taken });
            scheduler.requeue(ThreadGroup { pc: op.targets[0], threads: not_taken });
            Ok(Flow::Rescheduled)
        }
    }
    simd::build_handler(Branch)
}

pub fn build_indexed_branch_handler() -> OpHandler {
    Box::new(|interpreter, op, active| {
        interpreter.route_threads(active, |interpreter, thread| {
            let index = interpreter.block.registers.as_view().get(op.reads[0], thread);
            op.targets.get(index as usize).copied().ok_or(FaultKind::IllegalTarget { target: index.into() })
        })
    })
}

pub fn build_exit_handler() -> OpHandler {
    Box::new(|interpreter, _, active| {
        let scheduler = &mut interpreter.block.scheduler;
        if !scheduler.is_converged() {
            active.iter_warps().for_each(|warp| scheduler.live_threads.remove(warp, active.get_lanes(warp)));
        }
        Ok(Flow::Rescheduled)
    })
}

pub fn build_fault_handler(fault: FaultKind) -> OpHandler {
    Box::new(move |_, _, active| Err(fault.clone().with_thread(active.get_first_thread())))
}

/// The handler marks the group as possibly polling, so that a loop around the op is preempted early.
pub fn build_poll_handler() -> OpHandler {
    Box::new(|interpreter, _, _| {
        let scheduler = &mut interpreter.block.scheduler;
        (scheduler.has_polled, scheduler.has_polled_memory) = (true, true);
        Ok(Flow::Next)
    })
}

/// Each block has its own clock, which advances on every read, so that a loop that waits for a deadline
/// terminates quickly.
pub fn build_clock_handler() -> OpHandler {
    const TICKS_PER_READ: u64 = 1024;
    Box::new(|interpreter, op, active| {
        interpreter.block.clock += TICKS_PER_READ;
        let mut registers = interpreter.block.registers.as_view();
        active
            .iter_threads()
            .for_each(|thread| registers.set_words(&op.writes, thread, interpreter.block.clock));
        Ok(Flow::Next)
    })
}

pub fn build_sleep_handler() -> OpHandler {
    Box::new(|interpreter, op, active| {
        let block = &mut *interpreter.block;
        block.clock += u64::from(block.registers.as_view().get(op.reads[0], active.get_first_thread()));
        block.scheduler.has_polled = true;
        Ok(Flow::Next)
    })
}

impl Interpreter<'_> {
    /// Enqueues each active thread at the op index that `get_target` returns for it.
    pub(super) fn route_threads(
        &mut self,
        active: &ThreadMask,
        mut get_target: impl FnMut(&mut Self, usize) -> Result<u32, FaultKind>,
    ) -> OpResult {
        let (mut pc, mut batch) = (0, ThreadMask::default());
        for thread in active.iter_threads() {
            let target_pc = get_target(self, thread).map_err(|kind| kind.with_thread(thread))?;
            if target_pc != pc && !batch.is_empty() {
                self.block.scheduler.enqueue(pc, &std::mem::take(&mut batch));
            }
            pc = target_pc;
            batch.add(thread / WARP_SIZE, 1 << (thread % WARP_SIZE));
        }
        self.block.scheduler.enqueue(pc, &batch);
        Ok(Flow::Rescheduled)
    }

    /// Calls `operation` for each active thread in order, for ops that have no vector form.
    pub fn run_per_thread(
        &mut self,
        active: &ThreadMask,
        mut operation: impl FnMut(&mut Self, usize) -> Result<(), FaultKind>,
    ) -> OpResult {
        active
            .iter_threads()
            .try_for_each(|thread| operation(self, thread).map_err(|kind| kind.with_thread(thread)))?;
        Ok(Flow::Next)
    }
}
