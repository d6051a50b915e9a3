//! The errors with which a call to the model fails.

mod miss;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use cutape_api::{Call, CallSite, EscapedText, KernelName, Semantics, Status};
use cutape_diagnostics::{Diagnostic, Severity, rejections::record_rejection};
use cutape_trace::TraceError;
use cutape_tracker::{ExecutionError, PlanError, Rejection, invalid_value, rejection};

use crate::handler::OutputState;
pub use miss::{Miss, MissingData};

#[derive(Debug)]
pub enum Failure {
    /// The real library would fail too, with this status.
    Status(Rejection),
    /// The work that a query asks about has not finished. This is not an error.
    NotReady,
    /// cutape cannot reproduce the real library's behaviour, so the run fails. The error has not been reported yet.
    Unreported(Box<ModelError>),
    /// A [`ModelError`] that has been reported.
    Reported { is_unsupported: bool },
}

pub type ModelResult<T = ()> = Result<T, Failure>;

/// Fails the run because the model does not implement `feature`.
pub fn fail_as_unsupported<T>(feature: &str) -> ModelResult<T> {
    Err(ModelError::Unsupported(feature.into()).into())
}

/// Returns `status` for a call that fails only because of an earlier device fault.
pub fn reject_after_fault(status: Status) -> Rejection {
    rejection!(status, "an earlier device fault has made the context unusable")
}

/// Records the reason for an error status that `call` has from a recorded call, or from the installed library if that
/// has written its `outputs`.
#[cold]
pub fn explain_copied_status(call: &Call, site: CallSite, outputs: OutputState) {
    let reason = match outputs {
        _ if call.function.semantics == Semantics::Compile => {
            "the compiler rejects the source or an option; nvrtcGetProgramLog has its messages"
        }
        OutputState::Pending => "the recorded call with these arguments returned this status",
        OutputState::Written => "the installed library returns this status for these arguments",
    };
    record_rejection(call.function, Some(site.number), call.status, reason.into());
}

/// An error that fails the run. Each message continues a sentence whose subject is the failing call.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("is not supported without a GPU")]
    UnsupportedCall,
    #[error("is not supported without a GPU: {0}")]
    Unsupported(String),
    /// Only `cutape check` meets this error. In a live run, the shim reports the file that makes the request.
    #[error("is not supported without a GPU: it asks for the driver's private interfaces")]
    PrivateInterface,
    #[error("cannot compute {0}: {reason}\n  \
        help: record it on a GPU and replay it, or give a kernel a stand-in with `cutape::stand_in`", reason = EscapedText(.1))]
    NotComputable(String, String),
    #[error(
        "has no emulated implementation, and no trace is loaded\n  \
        help: pass --trace DIRECTORY to cutape emulate, or set profile = \"DIRECTORY\" in #[cutape::test]"
    )]
    NeedsTrace,
    #[error(
        "needs NVIDIA's proprietary tables for scrambled Sobol sequences\n  \
        help: put libcurand on LD_LIBRARY_PATH, or pass --trace DIRECTORY to cutape emulate, with a recording of \
        curandGetDirectionVectors64 and curandGetScrambleConstants64"
    )]
    NeedsScrambling,
    #[error(
        "needs NVRTC, which is not installed\n  help: put libnvrtc on LD_LIBRARY_PATH, or pass --trace DIRECTORY to cutape emulate"
    )]
    NeedsCompiler,
    #[error("{miss}\n  help: record again on a GPU machine, with `{command}`{}", format_incomplete_note(incomplete_file.as_deref()))]
    NotRecorded { miss: Miss, command: String, incomplete_file: Option<PathBuf> },
    #[error("{miss}\n  \
        note: the allocations hold data from earlier work, as when tests share a memory pool. The lookup key covers each \
        whole allocation, so such tests replay only in their recorded order\n  \
        help: give each test its own process: record with `cutape record -o {trace} -- cargo nextest run`, and replay \
        with `cutape replay {trace} -- cargo nextest run`", trace = trace.display())]
    SharedPool { miss: Miss, trace: PathBuf },
    #[error("{0}\n  help: recording again would not change that; `cutape emulate` computes the result")]
    NotReplayable(Miss),
    #[error("reads bytes that are unknown, because cutape could not execute {}", DisplaySite(*.0))]
    UnknownContents(CallSite),
    #[error("is a bug in the program: {0}")]
    ProgramBug(String),
    #[error("cannot be executed: {0}")]
    Execution(#[from] ExecutionError),
    #[error("needs a trace that cannot be read: {0}")]
    Trace(#[from] TraceError),
}

fn format_incomplete_note(file: Option<&Path>) -> String {
    file.map_or_default(|file| {
        format!(
            "\n  note: {} has no end mark: it is cut off, or its process did not exit normally",
            file.display()
        )
    })
}

/// Displays a call of the live run as `cuInit (call 1)`.
pub struct DisplaySite(pub CallSite);

impl fmt::Display for DisplaySite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (call {})", self.0.function.name, self.0.number)
    }
}

/// Displays the demangled name of the kernel with this symbol, in quotes.
pub struct DisplayKernel<'a>(pub &'a str);

impl fmt::Display for DisplayKernel<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", KernelName::new(self.0).name())
    }
}

impl Failure {
    /// Reports an `Unreported` error for the call at `site`. Returns any other failure unchanged.
    pub fn report_error(self, site: CallSite) -> Self {
        use ModelError::*;
        let Self::Unreported(error) = self else { return self };
        let cause = if let UnknownContents(cause) = *error { Some(cause) } else { None };
        Diagnostic::new(Severity::Error, None, format_args!("{} {error}", DisplaySite(site)))
            .with_missing_result(site, cause)
            .emit();
        let is_unsupported = matches!(
            *error,
            UnsupportedCall
                | Unsupported(_)
                | PrivateInterface
                | NotComputable(..)
                | NeedsCompiler
                | NeedsScrambling
                | NeedsTrace
        );
        Self::Reported { is_unsupported }
    }

    /// Reports an `Unreported` error, and returns the status for the program.
    pub fn report_and_get_status(self, site: CallSite) -> Status {
        match self.report_error(site) {
            Self::Status(rejection) => rejection.status(),
            Self::NotReady => Status::NOT_READY,
            Self::Reported { is_unsupported: true } => site.function.library.not_supported(),
            _ => site.function.library.internal_error(),
        }
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        Self::Status(rejection)
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::Unreported(Box::new(error))
    }
}

impl From<TraceError> for Failure {
    fn from(error: TraceError) -> Self {
        ModelError::Trace(error).into()
    }
}

impl From<PlanError> for Failure {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Rejected(rejection) => rejection.into(),
            PlanError::Overrun { .. } | PlanError::MissingArgument { .. } => invalid_value!("{error}").into(),
            PlanError::UnknownEffects => ModelError::UnsupportedCall.into(),
            PlanError::Unsupported(_) | PlanError::UnknownPointer(_) => {
                ModelError::Unsupported(error.to_string()).into()
            }
            PlanError::OutOfBounds { .. } => ModelError::ProgramBug(error.to_string()).into(),
        }
    }
}
