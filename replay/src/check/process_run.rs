//! Executes the calls of one recorded process on the model, one line at a time.

use std::path::Path;

use cutape_api::{Call, CallSite, Library, Semantics};
use cutape_args::{CallView, CheckedContextUse};
use cutape_control::DeviceConfig;
use cutape_diagnostics::{self as diagnostics, Diagnostic, DiagnosticKind, source_locations};
use cutape_trace::{Calls, EndStatus, Payloads, Process, TraceError};

use super::{
    CheckResult,
    checker::{Checker, Purpose},
    fault_origin::RecordedFault,
};
use crate::{
    Mode,
    model::{Config, Model},
};

/// Creates the model for the trace at `path`, and makes the diagnostics of the current process quiet.
pub fn create_model(path: &Path, device_config: DeviceConfig) -> Result<&'static Model, TraceError> {
    diagnostics::enable_quiet_mode();
    Ok(Box::leak(Box::new(Model::new(&Config {
        mode: Mode::Emulate,
        trace: Some(path.into()),
        device_config,
    })?)))
}

/// A line that has been executed.
pub struct ExecutedLine {
    pub line: u64,
    pub site: CallSite,
    /// `None` unless the line is a call of the program, or a stream completion that has results.
    pub result: Option<CheckResult>,
}

pub struct ProcessRun {
    pub checker: Checker,
    pub calls: Calls,
    fault: Option<RecordedFault>,
    /// NVIDIA's runtime makes a primary context current before it retains it. The model knows the context only after
    /// the retain, so the `cuCtxSetCurrent` call is repeated then.
    deferred_binding: Option<Call>,
}

impl ProcessRun {
    /// Resets `model`, and opens `file`.
    pub fn start(
        model: &'static Model,
        payloads: &Payloads,
        file: &Path,
        purpose: Purpose,
    ) -> Result<Self, TraceError> {
        let Process { header, calls } = Process::open(file)?;
        model.restart_process();
        source_locations::record_location(0, "".into());
        let checker = Checker::new(model, payloads.clone(), purpose, header.result_source);
        Ok(Self { checker, calls, fault: None, deferred_binding: None })
    }

    /// Returns `None` at the end of the file.
    pub fn execute_line(&mut self) -> Result<Option<ExecutedLine>, TraceError> {
        let Some((line, call)) = self.calls.next().transpose()? else { return Ok(None) };
        let (site, is_program_call) =
            (CallSite { number: call.number, function: call.function }, call.has_own_number());
        if is_program_call && site.function.library == Library::Driver && call.status.is_sticky() {
            let first_fault = RecordedFault {
                first_site: site,
                first_line: line,
                status: call.status,
                failed_call_count: 0,
            };
            self.fault.get_or_insert(first_fault).failed_call_count += call.repeat_count;
        }
        let get_context = |call: &Call| CheckedContextUse::of(call)?.context();
        let binding = match site.function.semantics {
            Semantics::SetContext if call.succeeded() && self.checker.translate_call(&call).is_none() => {
                self.deferred_binding = Some(call.clone());
                None
            }
            Semantics::RetainPrimary => {
                self.deferred_binding.take_if(|binding| get_context(binding) == get_context(&call))
            }
            _ => None,
        };
        let has_results = site.function.semantics == Semantics::StreamCompleted && !call.writes.is_empty();
        let result = self.checker.check_call(call)?;
        binding
            .map(|binding| self.checker.check_call(Call { number: site.number, ..binding }))
            .transpose()?;
        Ok(Some(ExecutedLine { line, site, result: (is_program_call || has_results).then_some(result) }))
    }

    /// Returns the findings of the process, whose lines must all have been executed.
    pub fn take_findings(&mut self) -> Result<Vec<Diagnostic>, TraceError> {
        let model = self.checker.model;
        // The model has already explained a fault that it reproduced.
        let is_explained =
            self.checker.purpose == Purpose::Diagnose && model.state.lock().backend.sticky_error.is_some();
        model.report_exit_leaks(self.calls.ending == EndStatus::Clean && self.fault.is_none());
        if let Some(fault) = self.fault.take().filter(|_| !is_explained) {
            fault.diagnose_origin(&self.calls.path)?.emit();
        }
        let add_caveat = |diagnostic: Diagnostic| match diagnostic.kind {
            Some(DiagnosticKind::HostPointer) => {
                diagnostic.with_line("or else memory that was freed, which looks the same in a trace")
            }
            _ => diagnostic,
        };
        Ok(diagnostics::take_first_occurrences().into_iter().map(add_caveat).collect())
    }
}
