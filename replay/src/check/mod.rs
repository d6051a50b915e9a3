//! Runs the calls of a trace on the emulated device, to find errors in the program and differences between the model
//! and the recorded GPU.
//!
//! The model gives each call the number that it has in the trace, so a diagnostic reads as it did in the live run.

mod bytes;
mod checker;
mod diagnose;
mod fault_origin;
mod gaps;
mod id_map;
mod invalidation;
mod memory_cursor;
mod non_finite;
mod outputs;
mod process_run;
mod reissued_call;
mod skip_reasons;

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

pub(crate) use bytes::PageableBuffer;
use checker::Purpose;
use cutape_control::DeviceConfig;
use cutape_diagnostics::Diagnostic;
use cutape_trace::{Trace, TraceError};
pub use diagnose::{Diagnoser, Note, NoteKind, ProcessDiagnosis};
pub use memory_cursor::{MemoryContents, MemoryCursor};
pub use non_finite::{Element, StatedType};
use process_run::{ExecutedLine, ProcessRun, create_model};

/// The result of comparing the model with the recorded GPU for one call.
#[derive(Debug, PartialEq, Eq)]
pub enum CheckResult {
    Match,
    /// The call could not be compared, for this reason.
    Skipped(Cow<'static, str>),
    /// The model differs from the GPU as this message describes.
    Mismatch(String),
}

/// A call that the program made itself, or a stream completion that has results.
pub struct CheckedCall<'a> {
    pub file: &'a Path,
    pub line: u64,
    pub number: u64,
    pub function: &'static str,
    pub result: CheckResult,
}

/// An error in the recorded program.
pub struct TraceDiagnostic {
    pub file: PathBuf,
    pub diagnostic: Diagnostic,
}

/// Checks the trace at `path`, and passes the result of each call to `on_call`.
///
/// This captures all diagnostics of the current process, so the process must not use the model for anything else.
pub fn check_trace(
    path: &Path,
    device_config: DeviceConfig,
    mut on_call: impl FnMut(CheckedCall),
) -> Result<Vec<TraceDiagnostic>, TraceError> {
    let trace = Trace::open(path)?;
    let (model, mut trace_diagnostics) = (create_model(path, device_config)?, Vec::new());
    for file in &trace.files {
        let mut run = ProcessRun::start(model, &trace.payloads, file, Purpose::Compare)?;
        while let Some(ExecutedLine { line, site, result }) = run.execute_line()? {
            if let Some(result) = result {
                on_call(CheckedCall {
                    file,
                    line,
                    number: site.number,
                    function: site.function.name,
                    result,
                });
            }
        }
        let findings = run.take_findings()?.into_iter();
        trace_diagnostics
            .extend(findings.map(|diagnostic| TraceDiagnostic { file: file.clone(), diagnostic }));
    }
    Ok(trace_diagnostics)
}
