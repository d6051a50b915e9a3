//! The reasons why `check` skips a recorded call.

use cutape_api::{Call, Library, MemoryKind, Semantics, Status, Value};
use cutape_args::{CallView, FunctionId, Identify, KernelLaunch};
use cutape_tracker::Tracker;

use super::checker::{Checker, Purpose};
use crate::handler::{HandlerBody, get_handler};

pub const INEXACT_RESULTS: &str = "a library's results need not be the same bit for bit";

impl Checker {
    /// Returns `None` if `recorded` can be issued to the model.
    pub fn get_skip_reason(&self, recorded: &Call) -> Option<&'static str> {
        use Semantics::*;
        let (function, semantics) = (recorded.function, recorded.function.semantics);
        let binds_context =
            matches!(semantics, RetainPrimary | ReleasePrimary | PushContext | PopContext | SetContext);
        let is_emulated_library = self.purpose == Purpose::Diagnose
            && matches!(function.library, Library::Cublas | Library::CublasLt | Library::Curand);
        Some(if recorded.is_nested && !binds_context {
            "it is nested in a library call"
        } else if function.library != Library::Driver && !is_emulated_library {
            INEXACT_RESULTS
        } else if matches!(get_handler(function).body, HandlerBody::Interop(_)) {
            "it needs the program's graphics context"
        } else if semantics == WaitValue {
            "the host may have written the value"
        } else if (semantics == Allocate(MemoryKind::Registered) && !recorded.succeeded())
            || matches!(function.id(), FunctionId::cuGetProcAddress | FunctionId::cuGetProcAddress_v2)
        {
            "it depends on host addresses, which a trace does not store"
        } else if function.library == Library::Driver
            && matches!(recorded.status, Status::NOT_READY | Status::DEINITIALIZED)
        {
            "its status depends on timing"
        } else if recorded.status.is_sticky() && self.has_skipped_op {
            "work that was not checked may have caused the fault"
        } else {
            return None;
        })
    }

    /// Returns `None` unless `recorded`, whose blobs must be loaded, is a kernel launch that the model cannot run.
    pub fn get_launch_skip_reason(&self, recorded: &Call) -> Option<&'static str> {
        let launch = KernelLaunch::of(recorded)?;
        let lacks_ptx = |tracker: &mut Tracker| {
            let function = self.ids.translate_value(launch.raw_function(), &tracker.symbols)?.handle()?;
            Some(tracker.modules.get_kernel(function)?.params.is_none())
        };
        let arguments = launch.raw_params();
        if self.model.with_tracker(lacks_ptx) == Some(true) || matches!(arguments, Value::Unknown(_)) {
            return Some(match self.purpose {
                Purpose::Compare => "the kernel has only machine code",
                Purpose::Diagnose => {
                    "the kernel has only machine code; build it with PTX, as nvcc does under `cutape record`"
                }
            });
        }
        let lacks_bytes = arguments.list().iter().filter_map(Value::blob).any(|blob| blob.bytes.is_none());
        lacks_bytes.then_some("the trace lacks the bytes of an argument; record with --inputs")
    }
}
