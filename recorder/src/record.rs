//! Records one call: decodes and plans it, forwards it, and then commits and logs it.

use std::sync::{Arc, Once};

use cutape_api::{Call, MemoryKind, Semantics, Value};
use cutape_args::{CallView, FunctionId, MemoryAllocation, MemoryFree, TensorMapOutput};
use cutape_diagnostics::{Severity, device_output::flushes_device_output, report, source_locations};
use cutape_tracker::{Plan, get_explicit_stream};
use parking_lot::MutexGuard;

use crate::{ForwardCall, Recorder, State, create_observation, threads::ActiveCall};

/// The driver suballocates smaller pinned and managed allocations from pages that it has used before.
const MIN_FRESH_ALLOCATION_SIZE: u64 = 2 << 20;

impl Recorder {
    pub fn record_call(&'static self, intercepted: &mut impl ForwardCall) {
        let location = source_locations::capture_location();
        if location.is_none() && intercepted.is_simple_query() {
            return self.record_simple_query(intercepted);
        }
        let active_call = ActiveCall::begin();
        let mut state = self.state.lock();
        let args_buffer = std::mem::take(&mut state.args_buffer);
        let mut call = intercepted.decode(&state.tracker, args_buffer);
        self.identify_kernel(&mut state, intercepted, &mut call);
        self.wrap_host_function(&mut state.tracker, intercepted, &mut call, active_call.is_inner());
        self.log_graphics_exports(&mut state, &call);
        let plan = state.tracker.plan(&call);
        let (mut capture, permit) = self.snapshot_inputs(&mut state, plan.as_ref().ok());
        let must_log_before_host_functions =
            !capture.reads.is_empty() || plan.as_ref().is_ok_and(Plan::has_host_function);
        let in_flight_id = must_log_before_host_functions.then(|| state.in_flight_calls.insert());
        // Removing the host range stops other threads from taking a snapshot of memory that is being unmapped.
        let removed_host_range = MemoryFree::of(&call).and_then(MemoryFree::ptr).and_then(|address| {
            Some((address.allocation, state.tracker.symbols.replace_host_memory(address.allocation, None)?))
        });
        let previous_line_count = state.writer.line_count;
        let may_enqueue = usize::from(plan.as_ref().is_ok_and(Plan::has_stream));

        state.enqueuing_count += may_enqueue;
        call.status = MutexGuard::unlocked(&mut state, || intercepted.forward(plan.as_ref().err()));
        state.enqueuing_count -= may_enqueue;
        call.number = intercepted.get_model_call_number();

        if let Some((allocation, host_range)) = removed_host_range {
            state.tracker.symbols.replace_host_memory(allocation, Some(host_range));
        }
        state.log_deferred_results(Some(&call));
        if plan.as_ref().is_ok_and(|plan| plan.wait_clock.is_some()) {
            call.overlap_count = state.writer.line_count - previous_line_count;
        }
        if in_flight_id.is_some_and(|id| !state.in_flight_calls.contains(id)) {
            // A host function timed out waiting for this call, and may have modified the memory in its snapshots.
            capture.discard_reads();
        }
        if call.succeeded() || call.function.semantics == Semantics::Compile {
            let tensor_map = state.tracker.symbols.predict_tensor_map(&call).filter(|_| !call.is_nested);
            intercepted.decode_outputs(&mut call, &mut state.tracker);
            if let Some(map) = tensor_map
                && let Some(call) = TensorMapOutput::of_mut(&mut call)
            {
                state.tracker.symbols.bind_tensor_map(call.map_mut(), &map);
            }
            state.clear_reused_pages(&call);
            if call.function.semantics == Semantics::GetFunction {
                report_private_module(&call);
            }
        }
        let mapped_subresource = self.identify_new_subresource(&mut state, &mut call);
        if let Some(location) = location {
            self.log_source_location(&mut state, &call, location);
        }
        state.commit_and_log(&mut call, &plan, capture);
        intercepted.log_completed_call(&call);
        if let Some(id) = in_flight_id {
            state.in_flight_calls.remove(id);
            self.state_changed.notify_all();
        }
        if let Some((permit, plan)) = permit.zip(plan.as_ref().ok()) {
            self.complete_work(&mut state, &call, plan, permit);
        } else if flushes_device_output(&call) {
            self.flush_device_output(&mut state);
        }
        self.update_device_profile(&mut state, &call);
        if let Some(subresource) = mapped_subresource {
            self.log_graphics_import(&mut state, call.thread, subresource);
        }
        // Only a host function can show when the wait ends, and therefore which bytes the stream's later work reads.
        if call.function.semantics == Semantics::WaitValue
            && call.succeeded()
            && plan.is_ok()
            && !call.is_nested
        {
            if let Some(raw_stream) = state.get_raw_stream(&get_explicit_stream(&call)) {
                MutexGuard::unlocked(&mut state, || self.driver.enqueue_stream_marker(raw_stream));
            }
            self.log_stall(&mut state, call.thread, get_explicit_stream(&call));
        }
        call.args.clear();
        state.args_buffer = call.args;
        self.end_call(&mut state, active_call);
    }

    /// The inputs of a simple query do not change while it runs, so it is decoded afterwards, and only if it is
    /// neither a repeat nor cached.
    fn record_simple_query(&self, intercepted: &mut impl ForwardCall) {
        let status = intercepted.forward(None);
        let raw_query = intercepted.to_raw_query(status);
        if self.encoder.try_extend_run(raw_query) {
            return;
        }
        let active_call = ActiveCall::begin();
        let mut state = self.state.lock();
        let State { writer, tracker, .. } = &mut *state;
        let number = intercepted.get_model_call_number();
        if !writer.try_write_cached_query(
            self.driver.get_current_thread(),
            raw_query,
            number,
            &tracker.symbols,
        ) {
            let mut call = Call { status, number, ..intercepted.decode(&state.tracker, Vec::new()) };
            if call.succeeded() {
                intercepted.decode_outputs(&mut call, &mut state.tracker);
            }
            state.writer.write_call(&call, Some(raw_query));
            self.update_device_profile(&mut state, &call);
        }
        self.end_call(&mut state, active_call);
    }

    /// Logs `called_from`, if `call` is the program's own and `location` differs from the last one logged.
    fn log_source_location(&self, state: &mut State, call: &Call, location: Arc<str>) {
        if !call.is_nested && state.last_location.as_ref() != Some(&location) {
            let args = vec![Value::Text(location.clone())];
            self.log_observation(state, create_observation(FunctionId::called_from, call.thread, args));
            state.last_location = Some(location);
        }
    }
}

/// Reports, once, a kernel lookup of the program in a module that no recorded call has loaded.
#[cold]
fn report_private_module(call: &Call) {
    static REPORTED: Once = Once::new();
    if !call.is_nested && call.args.iter().any(|argument| matches!(argument, Value::Unknown(_))) {
        let message = "a module was loaded through the driver's private interfaces, as CUDA runtime 11 does, so its \
            kernels cannot be replayed\n  help: build with CUDA 12 or later, or use `cutape emulate`";
        REPORTED.call_once(|| report(Severity::Note, message));
    }
}

impl State {
    /// Zeroes a new host-visible allocation that may reuse pages. A cache key covers all the host-visible bytes that
    /// a kernel can reach, even uninitialized ones, so those must have the same value as in fresh pages.
    fn clear_reused_pages(&self, call: &Call) {
        let needs_clearing = match call.function.semantics {
            Semantics::Allocate(MemoryKind::Pinned) => true,
            Semantics::Allocate(MemoryKind::Managed) => !self.skips_managed_memory,
            _ => false,
        };
        if needs_clearing
            && !call.is_nested
            && let Some(address) = MemoryAllocation::of(call).and_then(MemoryAllocation::ptr)
            && let Some(host) = self.tracker.symbols.get_host_memory(address.allocation)
            && host.size() < MIN_FRESH_ALLOCATION_SIZE
        {
            host.write(|bytes| bytes.fill(0));
        }
    }
}
