//! Records the calls of a live process.
//!
//! One lock protects the tracker and the trace writer, so lines are in the order in which calls were tracked. The
//! recorder holds the lock to decode a call's inputs and again to log its outputs, but never while the driver runs.

mod capture;
mod completion;
mod device_profile;
mod driver;
mod forward_call;
mod graphics;
mod host_functions;
mod kernel_params;
mod query_cache;
mod record;
mod run_length;
mod stalled_downloads;
mod threads;
mod trace_writer;
mod tracker_numbers;

use std::{path::Path, sync::Arc};

use cutape_api::{Call, ThreadNumber, Value};
use cutape_args::FunctionId;
use cutape_trace::{FORMAT_VERSION, Header};
use cutape_tracker::{LiveResource, Plan, PlanError, Tracker};
use parking_lot::{Condvar, Mutex};

use capture::Capture;
use completion::Completions;
pub use driver::Driver;
pub use forward_call::{ForwardCall, RawQuery};
pub use host_functions::HostFunction;
use host_functions::InFlightCalls;
use run_length::RunLengthEncoder;
use stalled_downloads::StalledDownloads;
use threads::Threads;
pub use threads::{record_program_thread, register_library_thread};
use trace_writer::TraceWriter;
use tracker_numbers::TrackerNumbers;

pub struct Recorder {
    state: Mutex<State>,
    /// Notified when an in-flight call has been logged, and when the completion permit is released.
    state_changed: Condvar,
    /// The encoder of `state.writer`, shared so that a repeated query needs no lock.
    encoder: Arc<RunLengthEncoder>,
    driver: &'static dyn Driver,
    /// Whether the trace stores the bytes of large uploads and kernel arguments, and not only their hashes.
    keep_inputs: bool,
}

struct State {
    tracker: Tracker,
    header: Header,
    writer: TraceWriter,
    /// The number of calls and observations that have been committed to `tracker`.
    call_count: u64,
    /// `None` unless leaks are reported, as it grows with the run.
    tracker_numbers: Option<TrackerNumbers>,
    in_flight_calls: InFlightCalls,
    /// Whether the host must not access managed memory. On some devices that faults while any kernel runs.
    skips_managed_memory: bool,
    /// The last source location that was logged, if backtraces are enabled.
    last_location: Option<Arc<str>>,
    completions: Completions,
    stalled_downloads: StalledDownloads,
    threads: Threads,
    /// The number of calls that the driver is running, and that may enqueue work.
    enqueuing_count: usize,
    /// The emptied `args` of the previous call, whose capacity the next call reuses.
    args_buffer: Vec<Value>,
}

impl Recorder {
    /// With no `trace_directory`, the recorder tracks calls and writes nothing. Tests on a real GPU use that mode.
    pub fn new(
        trace_directory: Option<&Path>,
        driver: &'static dyn Driver,
        keep_inputs: bool,
        seed: Option<u64>,
    ) -> Self {
        let header = Header {
            version: FORMAT_VERSION,
            result_source: driver.get_result_source(),
            seed,
            profile: None,
        };
        let writer = TraceWriter::create(trace_directory, &header);
        let encoder = writer.encoder.clone();
        let state = Mutex::new(State {
            tracker: Tracker::new(0, "recording"),
            header,
            writer,
            call_count: 0,
            tracker_numbers: None,
            args_buffer: Vec::new(),
            in_flight_calls: InFlightCalls::default(),
            skips_managed_memory: false,
            last_location: None,
            completions: Completions::default(),
            stalled_downloads: StalledDownloads::default(),
            threads: Threads::default(),
            enqueuing_count: 0,
        });
        Self { state, state_changed: Condvar::new(), encoder, driver, keep_inputs }
    }

    /// Makes [`Self::take_leaks`] give the call numbers that the trace has. No call may then be a simple query.
    pub fn with_leak_numbers(mut self, is_enabled: bool) -> Self {
        self.state.get_mut().tracker_numbers = is_enabled.then(TrackerNumbers::default);
        self
    }

    /// Removes and returns the live resources that were created after the tracker's call `since_call`.
    pub fn take_leaks(&self, since_call: u64) -> Vec<LiveResource> {
        let State { tracker, tracker_numbers, .. } = &mut *self.state.lock();
        let mut leaks = tracker.live_resources.take_leaks(since_call);
        if let Some(numbers) = tracker_numbers {
            leaks
                .iter_mut()
                .for_each(|leak| leak.created_by.number = numbers.get_call_number(leak.created_by.number));
        }
        leaks
    }

    pub fn with_tracker<T>(&self, action: impl FnOnce(&mut Tracker) -> T) -> T {
        action(&mut self.state.lock().tracker)
    }

    /// Flushes pending output and writes the end marker. Later calls are still recorded.
    pub fn finish_trace(&self) {
        let mut state = self.state.lock();
        state.log_deferred_results(None);
        self.flush_device_output(&mut state);
        state.writer.write_end_marker();
    }

    fn create_capture(&self, state: &State) -> Capture {
        Capture::new(
            self.driver,
            self.keep_inputs,
            state.skips_managed_memory,
            state.stalled_downloads.clone(),
        )
    }

    /// Commits and logs an `observation` that needs no plan.
    fn log_observation(&self, state: &mut State, mut observation: Call) {
        let capture = self.create_capture(state);
        state.commit_and_log(&mut observation, &Ok(Plan::default()), capture);
    }
}

/// Creates a pseudo-call that describes an event between the program's calls.
fn create_observation(function: FunctionId, thread: ThreadNumber, args: Vec<Value>) -> Call {
    Call::new(function.function(), thread, args)
}

impl State {
    /// Returns the driver's handle for `stream`, or `None` if the stream has been destroyed.
    fn get_raw_stream(&self, stream: &Value) -> Option<u64> {
        stream.handle().map_or(Some(stream.int()), |id| self.tracker.symbols.get_raw_handle(id))
    }

    /// Returns the number under which the tracker commits `call`.
    fn count_call(&mut self, call: &Call) -> u64 {
        self.call_count += 1;
        if let Some(numbers) = self.tracker_numbers.as_mut().filter(|_| !call.has_own_number()) {
            numbers.add_unnumbered(self.call_count);
        }
        self.call_count
    }

    fn commit_and_log(&mut self, call: &mut Call, plan: &Result<Plan, PlanError>, mut capture: Capture) {
        let number = self.count_call(call);
        self.tracker.commit(call, plan, number, &mut capture);
        capture.attach_snapshots(call, plan.as_ref().ok().and_then(Plan::as_launch));
        self.writer.write_call(call, None);
    }
}
