//! Waits for work that writes or polls host-visible memory, or that prints, before its call returns to the program.
//! That wait is a *completion*; the tracker's `host_visible::completion` module explains why it is needed.

use std::time::{Duration, Instant};

use cutape_api::{Blob, Call, MemoryKind, Semantics, Snapshot, Status, ThreadNumber, Value};
use cutape_args::FunctionId;
use cutape_diagnostics::device_output::write_device_output;
use cutape_tracker::{Completion, CompletionNeed, Plan};
use parking_lot::MutexGuard;

use crate::{Recorder, State, capture::Capture, create_observation};

/// A larger result in managed or pinned memory is logged only if no launch replaces it before another call. A loop of
/// kernels on one buffer then adds one payload to the trace, and not one for each launch.
const MAX_EAGER_RESULT_SIZE: u64 = 1 << 20;

/// The timeout for acquiring the [`CompletionPermit`]. Its holder may be blocked in the driver until this call has
/// been made.
const PERMIT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Completions {
    /// Whether a thread holds the [`CompletionPermit`].
    is_permit_held: bool,
    /// Large results that have been captured and not yet logged.
    deferred: Vec<Snapshot>,
    deferred_thread: Option<ThreadNumber>,
    /// Device `printf` text that the program's next wait writes to stdout.
    device_output: Vec<u8>,
}

/// The exclusive right to enqueue work that needs a completion. With two concurrent calls of that kind, each snapshot
/// could hold part of the other's result.
pub(crate) struct CompletionPermit;

impl Recorder {
    /// Takes the snapshots that must precede the call, and acquires the [`CompletionPermit`] if it needs a completion.
    pub(crate) fn snapshot_inputs(
        &self,
        state: &mut MutexGuard<State>,
        plan: Option<&Plan>,
    ) -> (Capture, Option<CompletionPermit>) {
        let deadline = state.completions.is_permit_held.then(|| Instant::now() + PERMIT_TIMEOUT);
        loop {
            let (mut capture, need) = self.read_inputs(state, plan);
            let needs_completion = need != CompletionNeed::None;
            if needs_completion && !std::mem::replace(&mut state.completions.is_permit_held, true) {
                if need == CompletionNeed::ExclusiveWait && self.start_window(state) {
                    (capture, _) = self.read_inputs(state, plan);
                }
                // Output that is already pending must not be attributed to this call.
                state.completions.device_output.extend(self.driver.take_device_output());
                return (capture, Some(CompletionPermit));
            }
            let Some(deadline) = deadline.filter(|deadline| needs_completion && Instant::now() < *deadline)
            else {
                return (capture, None);
            };
            self.state_changed.wait_while_until(state, |state| state.completions.is_permit_held, deadline);
        }
    }

    #[inline]
    fn read_inputs(&self, state: &mut State, plan: Option<&Plan>) -> (Capture, CompletionNeed) {
        let mut capture = self.create_capture(state);
        let need =
            plan.map_or(CompletionNeed::None, |plan| state.tracker.snapshot_inputs(plan, &mut capture));
        capture.forbids_new_reads = plan.is_some_and(Plan::may_overwrite_inputs);
        (capture, need)
    }

    /// Waits for the work of `call`, which is the last one logged, logs its results and releases the permit.
    pub(crate) fn complete_work(
        &self,
        state: &mut MutexGuard<State>,
        call: &Call,
        plan: &Plan,
        _: CompletionPermit,
    ) {
        if call.succeeded()
            && let Some(completion) = state.tracker.get_completion(plan)
        {
            self.wait_and_log_results(state, call.thread, plan, completion);
        }
        state.threads.end_window(None);
        state.completions.is_permit_held = false;
        self.state_changed.notify_all();
    }

    fn wait_and_log_results(
        &self,
        state: &mut MutexGuard<State>,
        thread: ThreadNumber,
        plan: &Plan,
        completion: Completion,
    ) -> Option<()> {
        let call_number = state.call_count;
        let (stream, is_capturing) =
            (state.get_raw_stream(&completion.stream)?, state.tracker.streams.is_capturing());
        let status = MutexGuard::unlocked(state, || {
            self.driver.wait_for_stream(stream, completion.timeout, is_capturing)
        });
        let Some(status) = status.filter(|status| *status == Status::SUCCESS || status.is_sticky()) else {
            self.copy_stalled_download(state, plan, &completion, call_number);
            self.log_stall(state, thread, completion.stream);
            return None;
        };
        let text = self.driver.take_device_output();
        let is_own_output = plan.may_print() && !state.tracker.may_other_work_print(&completion);
        let printed = if is_own_output { Blob::from_plain_bytes(&text[..]).into() } else { Value::Unset };
        state.completions.device_output.extend(text);

        let mut observation = create_observation(
            FunctionId::stream_completed,
            thread,
            vec![completion.stream.clone(), printed],
        );
        let mut capture = self.create_capture(state);
        // After a fault there is no result, and managed memory may be inaccessible.
        capture.forbids_new_reads = status != Status::SUCCESS;
        let number = state.count_call(&observation);
        let State { tracker, completions, writer, threads, .. } = &mut **state;
        tracker.commit(&observation, &Ok(Plan::default()), number, &mut capture);
        if threads.end_window(Some(&completion)) {
            capture.writes.clear();
            writer.write_call(&create_observation(FunctionId::threads_overlapped, thread, Vec::new()), None);
        }
        let is_large_result = |snapshot: &Snapshot| {
            let allocation = snapshot.address.and_then(|address| tracker.memory.get(address.allocation));
            // Replay uses page guards to detect a read of a dropped result, and cannot guard registered memory.
            allocation.is_some_and(|allocation| {
                allocation.size == snapshot.data.len && allocation.kind != MemoryKind::Registered
            }) && snapshot.data.len > MAX_EAGER_RESULT_SIZE
                && plan.may_overwrite_inputs()
        };
        let (deferred, eager): (Vec<_>, _) = capture.writes.into_iter().partition(is_large_result);
        completions.deferred.retain(|old| deferred.iter().all(|new| new.address != old.address));
        completions.deferred.extend(deferred);
        completions.deferred_thread = Some(thread);
        (observation.reads, observation.writes) = (capture.reads, eager);
        writer.write_call(&observation, None);
        Some(())
    }

    pub(crate) fn log_stall(&self, state: &mut State, thread: ThreadNumber, stream: Value) {
        self.log_observation(state, create_observation(FunctionId::stream_stalled, thread, vec![stream]));
    }

    pub(crate) fn flush_device_output(&self, state: &mut State) {
        // The thread that holds the permit takes the output of the kernel that it is waiting for.
        if !state.completions.is_permit_held {
            state.completions.device_output.extend(self.driver.take_device_output());
        }
        write_device_output(&std::mem::take(&mut state.completions.device_output));
    }
}

impl State {
    /// Logs the large results that are still in host memory, unless `next_call` may be part of a loop of launches.
    pub(crate) fn log_deferred_results(&mut self, next_call: Option<&Call>) {
        use Semantics::{Launch, LaunchGraph, RecordEvent, Untracked, WaitEvent};
        let is_loop_step = |call: &Call| {
            call.is_nested
                || matches!(
                    call.function.semantics,
                    Launch | LaunchGraph | Untracked | RecordEvent | WaitEvent
                )
        };
        if self.completions.deferred.is_empty() || next_call.is_some_and(is_loop_step) {
            return;
        }
        let is_current = |snapshot: &Snapshot| {
            let exposed = snapshot.address.zip(snapshot.data.bytes.as_ref());
            exposed.is_some_and(|(address, bytes)| self.tracker.is_still_exposed(address, bytes))
        };
        let writes = std::mem::take(&mut self.completions.deferred).into_iter().filter(is_current).collect();
        let thread = self
            .completions
            .deferred_thread
            .expect("`deferred_thread` is set whenever `deferred` is extended");
        self.writer.write_call(
            &Call { writes, ..create_observation(FunctionId::memory_saved, thread, Vec::new()) },
            None,
        );
    }
}
