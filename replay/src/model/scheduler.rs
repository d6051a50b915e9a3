//! Runs the time slices of suspended kernels, and lets other threads make calls between them.
//!
//! The thread whose call started a kernel is its *owner*, and runs it to completion. A kernel *polls* if it spins
//! on memory without progress. A background thread then becomes its owner, so that the call returns and the program
//! can write the value that the kernel waits for.

use std::{
    thread,
    time::{Duration, Instant},
};

use cutape_tracker::QueueId;
use parking_lot::MutexGuard;
use rustc_hash::FxHashMap;

use super::{
    Model,
    hang_detector::{HangDetector, THREAD_NAME_PREFIX},
};
use crate::error::ModelResult;
use crate::{computed::Termination, driver::state::DriverState};

/// The time for which the driver state stays unlocked after another thread's call, and between the slices of a
/// polling kernel while `waiter_count` is 0.
const YIELD_INTERVAL: Duration = Duration::from_micros(100);
impl Model {
    /// Blocks a thread of the program until `is_ready` returns true.
    #[inline]
    pub(crate) fn wait_for_device(
        &self,
        state: &mut MutexGuard<DriverState>,
        is_ready: impl Fn(&DriverState) -> bool,
    ) {
        state.waiter_count += 1;
        self.progress_condvar.wait_while(state, |state| !is_ready(state));
        state.waiter_count -= 1;
    }

    /// Runs the kernels that this thread has started, until each has finished or polls.
    #[inline]
    pub(crate) fn finish_owned_kernels(&'static self, state: &mut MutexGuard<DriverState>) -> ModelResult {
        if state.backend.executor.suspended_kernels.is_empty() {
            Ok(())
        } else {
            self.run_owned_kernels(state, false)
        }
    }

    /// Runs the kernels that this thread owns. Returns the first failure of those kernels or of the operations queued
    /// after them. If `is_background` is set, stores each failure in `deferred_failure` instead.
    fn run_owned_kernels(
        &'static self,
        state: &mut MutexGuard<DriverState>,
        is_background: bool,
    ) -> ModelResult {
        let (owner, mut first_result) = (Some(thread::current().id()), Ok(()));
        let mut detectors = FxHashMap::<QueueId, HangDetector>::default();
        let mut slice_duration = YIELD_INTERVAL;
        loop {
            let owned_kernels =
                state.backend.executor.suspended_kernels.iter().filter(|(_, kernel)| kernel.owner == owner);
            let queues = Vec::from_iter(owned_kernels.map(|(queue, _)| *queue));
            if queues.is_empty() {
                return first_result;
            }
            for queue in queues {
                let is_polling = state.backend.executor.suspended_kernels[&queue].is_polling();
                if is_polling && !is_background && self.move_to_background(state, queue) {
                    continue;
                }
                self.yield_lock(state, slice_duration, is_polling);
                // A program thread that runs the kernel itself counts as a waiter.
                let waiter_count = state.waiter_count + usize::from(!is_background);
                state.check_termination(queue, detectors.entry(queue).or_default(), waiter_count);
                let (start_time, completed_count) =
                    (Instant::now(), state.tracker.streams.get_completed_count(queue));
                let result = state.resume_kernel(queue);
                slice_duration = start_time.elapsed();
                match result {
                    Err(failure) if is_background => state.deferred_failure = Some(failure),
                    result => first_result = first_result.and(result),
                }
                self.start_host_functions(state);
                if state.tracker.streams.get_completed_count(queue) != completed_count {
                    detectors.remove(&queue);
                    self.progress_condvar.notify_all();
                }
            }
        }
    }

    /// Makes a new thread the owner of the kernel that is suspended on `queue`. Returns false if the spawn fails.
    fn move_to_background(&'static self, state: &mut DriverState, queue: QueueId) -> bool {
        let builder = thread::Builder::new().name(format!("{THREAD_NAME_PREFIX}poller"));
        let spawned = builder.spawn(|| _ = self.run_owned_kernels(&mut self.state.lock(), true));
        let Ok(background) = spawned else { return false };
        state
            .backend
            .executor
            .suspended_kernels
            .entry(queue)
            .and_modify(|kernel| kernel.owner = Some(background.thread().id()));
        true
    }

    /// Unlocks the driver state for as long as other threads keep making calls, but at most for `max_duration`.
    fn yield_lock(&self, state: &mut MutexGuard<DriverState>, max_duration: Duration, is_polling: bool) {
        let (mut call_count, deadline) = (state.call_count, Instant::now() + max_duration);
        if is_polling && state.waiter_count == 0 {
            MutexGuard::unlocked_fair(state, || thread::sleep(YIELD_INTERVAL));
        } else {
            MutexGuard::bump(state);
        }
        while std::mem::replace(&mut call_count, state.call_count) != state.call_count
            && Instant::now() < deadline
        {
            MutexGuard::unlocked_fair(state, || thread::sleep(YIELD_INTERVAL));
        }
    }
}

impl DriverState {
    /// Decides whether the kernel that is suspended on `queue` must end at its next slice.
    fn check_termination(&mut self, queue: QueueId, detector: &mut HangDetector, waiter_count: usize) {
        let (tracker, executor) = (&self.tracker, &mut self.backend.executor);
        // A kernel that makes progress may still end the program's wait, or write a value that other kernels poll.
        let is_stalled =
            waiter_count > 0 && executor.suspended_kernels.values().all(|kernel| kernel.is_polling());
        // The thread that monitors host accesses has the program's name, and writes nothing.
        let idle_thread_count = waiter_count + usize::from(self.backend.is_monitor_running);
        let Some(kernel) =
            executor.suspended_kernels.get_mut(&queue).filter(|kernel| kernel.termination.is_none())
        else {
            return;
        };
        let is_context_alive =
            tracker.contexts.get(tracker.streams.get_context(queue)).is_some_and(|context| context.is_alive);
        // Under emulation, an execution is unverified only if it faulted and no wait has returned the fault yet.
        let has_faulted =
            || self.backend.sticky_error.is_some() || tracker.streams.iter_unawaited().next().is_some();
        if !is_context_alive || (kernel.is_polling() && has_faulted()) {
            kernel.termination = Some(Termination::Abort);
        } else if !is_stalled {
            *detector = HangDetector::default();
        } else if detector.add_slice(
            kernel.slice_instructions,
            executor.instruction_budget,
            idle_thread_count,
        ) || kernel.get_repetition().is_some_and(|repetition| {
            detector.add_cycle(repetition, self.call_count, usize::from(self.backend.is_monitor_running))
        }) {
            kernel.termination = Some(Termination::Hang);
        }
    }

    fn resume_kernel(&mut self, queue: QueueId) -> ModelResult {
        self.tracker.resume_kernel(queue, &mut self.backend);
        self.report_hazards();
        self.backend.failure.take().map_or(Ok(()), Err)
    }
}
