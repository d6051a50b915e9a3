//! Runs the host functions that streams and graphs have reached, each on its own thread.

use std::{sync::Arc, thread};

use cutape_api::{CallSite, HandleId, Status, ThreadNumber};
use cutape_args::FunctionId;
use parking_lot::MutexGuard;
use rustc_hash::FxHashMap;

use super::{Model, value_waits::ValueWait};
use crate::{driver::state::DriverState, error::Failure};

/// The thread number of the threads that run host functions. The program's threads count from 1.
const HOST_FUNCTION_THREAD: ThreadNumber = ThreadNumber(0);

/// A host function of the program. Its argument is the status of its stream.
type Callback = Arc<dyn Fn(Status) + Send + Sync>;

#[derive(Clone)]
enum HostFunction {
    /// `runs_once` is false for a function in a graph, which may be launched again.
    Program {
        callback: Callback,
        runs_once: bool,
    },
    ValueWait(ValueWait),
}

#[derive(Default)]
pub struct HostFunctions(FxHashMap<HandleId, HostFunction>);

impl HostFunctions {
    pub fn register_function(&mut self, id: HandleId, callback: Callback, runs_once: bool) {
        self.0.insert(id, HostFunction::Program { callback, runs_once });
    }

    pub fn register_value_wait(&mut self, id: HandleId, wait: ValueWait) {
        self.0.insert(id, HostFunction::ValueWait(wait));
    }

    /// Returns the function `id`, and unregisters it unless it may run again.
    fn take_function(&mut self, id: HandleId) -> HostFunction {
        let function = self.0[&id].clone();
        if !matches!(function, HostFunction::Program { runs_once: false, .. }) {
            self.0.remove(&id);
        }
        function
    }
}

impl Model {
    pub(super) fn start_host_functions(&'static self, state: &mut DriverState) {
        for id in std::mem::take(&mut state.backend.ready_host_functions) {
            thread::spawn(move || self.run_host_function(id));
        }
    }

    fn run_host_function(&'static self, id: HandleId) {
        let mut state = self.state.lock();
        let status = commit_transition(&mut state, FunctionId::host_function_started, id)
            .or(state.backend.sticky_error);
        match state.host_functions.take_function(id) {
            HostFunction::Program { callback, .. } => {
                MutexGuard::unlocked(&mut state, || callback(status.unwrap_or(Status::SUCCESS)));
            }
            HostFunction::ValueWait(wait) => {
                if let Err(failure) = self.wait_for_value(&mut state, wait) {
                    state.deferred_failure = Some(failure.report_error(wait.site));
                }
            }
        }
        commit_transition(&mut state, FunctionId::host_function_returned, id);
        self.start_host_functions(&mut state);
        self.progress_condvar.notify_all();
        if let Err(failure) = self.finish_owned_kernels(&mut state) {
            state.deferred_failure = Some(failure);
        }
    }
}

/// Tells the tracker that the host function `id` has started or returned. On failure, reports the error, makes
/// the next wait fail, and returns the status.
fn commit_transition(state: &mut DriverState, transition: FunctionId, id: HandleId) -> Option<Status> {
    let failure = state.commit_internal_call(transition, HOST_FUNCTION_THREAD, vec![id.into()]).err()?;
    let status =
        failure.report_and_get_status(CallSite { number: state.call_count, function: transition.function() });
    state.deferred_failure = Some(Failure::Reported { is_unsupported: false });
    Some(status)
}
