//! Finds the call that caused a recorded fault. The driver reports a fault from some later call, and from every call
//! after that one.

use std::{path::Path, sync::Arc};

use cutape_api::{Blob, Call, CallSite, KernelName, Library, ParamType, Semantics, Status, Value};
use cutape_args::{FunctionId, Identify};
use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_trace::{Process, TraceError};
use cutape_tracker::{
    Backend, ExecutionId, Executor, HostRegion, KeyedOp, ReadPurpose, Segment, Tracker, TrackerView,
};

use crate::error::DisplaySite;

const MAX_LISTED_CANDIDATES: usize = 5;

/// A sticky error in a trace.
pub struct RecordedFault {
    /// The first call of the program that returned `status`.
    pub first_site: CallSite,
    pub first_line: u64,
    pub status: Status,
    /// The number of the program's calls that returned a sticky error.
    pub failed_call_count: u64,
}

impl RecordedFault {
    pub fn diagnose_origin(&self, file: &Path) -> Result<Diagnostic, TraceError> {
        let mut candidates = find_candidates(file, self.first_line)?;
        if candidates.iter().any(|candidate| !candidate.invalid_pointers.is_empty()) {
            candidates.retain(|candidate| !candidate.invalid_pointers.is_empty());
        }
        let listed = &candidates[candidates.len().saturating_sub(MAX_LISTED_CANDIDATES)..];
        let origin = match listed {
            [] => "no work that the trace shows was in flight".into(),
            [candidate] => format!("its origin is {}", candidate.describe()),
            _ => {
                let list: String =
                    listed.iter().map(|candidate| format!("\n    {}", candidate.describe())).collect();
                format!(
                    "its origin is one of the {} calls that were in flight, which end with:{list}",
                    candidates.len()
                )
            }
        };
        let message = format!(
            "the GPU faulted with {}, and {origin}\n  calls that failed as a result: {}, from {}",
            Library::Driver.statuses().format_value(self.status.0),
            self.failed_call_count,
            DisplaySite(self.first_site)
        );
        let diagnostic = listed.iter().fold(
            Diagnostic::new(Severity::Error, DiagnosticKind::Fault, message),
            |diagnostic, candidate| diagnostic.with_launch(candidate.site, candidate.kernel_name.as_deref()),
        );
        Ok(diagnostic.with_call(self.first_site))
    }
}

/// Gives every operation an execution ID, so that the tracker lists it as unverified until the host waits for it.
struct IdOnlyBackend;

impl Executor for IdOnlyBackend {}

impl Backend for IdOnlyBackend {
    const NEEDS_KEYS: bool = false;

    fn read_host(&mut self, _: TrackerView, _: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
        None
    }

    fn write_host(&mut self, _: TrackerView, _: &HostRegion, _: &[Segment]) {}

    fn execute_keyed_op(&mut self, op: &KeyedOp) -> Option<ExecutionId> {
        Some(ExecutionId { key: op.key, occurrence: 0 })
    }
}

/// A call that may have caused the fault.
struct Candidate {
    line: u64,
    site: CallSite,
    kernel_name: Option<String>,
    /// The names of the device pointer parameters whose values are in no known allocation.
    invalid_pointers: Vec<&'static str>,
    /// Whether the tracker has enqueued the call, and so knows its stream.
    is_tracked: bool,
}

impl Candidate {
    fn new(call: &Call, line: u64, is_tracked: bool) -> Self {
        let invalid_pointers = call.fields().iter().filter(|(param, value)| {
            matches!((&param.ty, value), (ParamType::Pointer(_), Value::Unknown(_)))
        });
        Self {
            line,
            site: CallSite { number: call.number, function: call.function },
            kernel_name: call.kernel_name.as_deref().map(Into::into),
            invalid_pointers: invalid_pointers.map(|(param, _)| param.name).collect(),
            is_tracked,
        }
    }

    fn describe(&self) -> String {
        let mut text = DisplaySite(self.site).to_string();
        text.extend(self.kernel_name.iter().map(|name| format!(" of {:?}", KernelName::new(name).name())));
        if !self.invalid_pointers.is_empty() {
            text += &format!(
                ", which is given host memory or freed memory for {}",
                self.invalid_pointers.join(", ")
            );
        }
        text
    }
}

/// Reads `file` again, and returns the operations that the host had not waited for before `fault_line`.
fn find_candidates(file: &Path, fault_line: u64) -> Result<Vec<Candidate>, TraceError> {
    let Process { header, mut calls } = Process::open(file)?;
    let mut tracker = Tracker::new(header.capability(), "origin");
    let mut candidates = Vec::new();
    while let Some((line, call)) = calls.next().transpose()?.filter(|(line, _)| *line < fault_line) {
        let (plan, library) = (tracker.plan(&call), call.function.library);
        let has_failed_on_device =
            library != Library::Driver && call.status == library.info().execution_failed;
        let is_compute_op = matches!(
            call.function.semantics,
            Semantics::Launch | Semantics::LaunchGraph | Semantics::LibraryKernel
        );
        if is_compute_op && !call.is_nested && (call.succeeded() || has_failed_on_device) {
            candidates.push(Candidate::new(&call, line, plan.is_ok() && call.succeeded()));
        }
        tracker.commit(&call, &plan, line, &mut IdOnlyBackend);
        if call.succeeded() && plan.is_ok_and(|plan| plan.wait_clock.is_some()) {
            let mut pending_lines =
                Vec::from_iter(tracker.streams.iter_unverified_calls().map(|(_, site)| site.number));
            pending_lines.sort_unstable();
            // The stream of an untracked call is unknown, so only a wait for the whole context covers it.
            let is_context_wait =
                matches!(call.id(), FunctionId::cuCtxSynchronize | FunctionId::cuCtxSynchronize_v2);
            candidates.retain(|candidate| match candidate.is_tracked {
                true => pending_lines.binary_search(&candidate.line).is_ok(),
                false => !is_context_wait,
            });
        }
    }
    Ok(candidates)
}
