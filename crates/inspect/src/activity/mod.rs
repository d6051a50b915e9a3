//! Analyses a process's calls: the stream of each call, the dependencies of each wait, and the live
//! allocations.
//!
//! The analysis reads no payloads and keeps no history, so its memory use is proportional to the number of
//! live objects.

mod allocations;
mod failures;
mod streams;
mod transfers;
mod waits;

use std::sync::Arc;

pub use allocations::{Allocation, LiveAllocations, MemoryClass};
use cutape_api::{Call, ParamType, Scope, Semantics};
use cutape_args::{CallView, CalledFrom};
pub use failures::{ExpectedFailure, find_expected_failure, has_failed, is_not_ready};
use serde::Serialize;
pub use streams::{Stream, StreamResolver};
pub use transfers::{Direction, Transfer, visit_transfers};
pub use waits::WaitTracker;

/// The position of a call in its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CallPosition {
    /// The call's number.
    pub call: u64,
    pub line: u64,
}

/// Returns true if `call` only reads state.
pub fn is_query(call: &Call) -> bool {
    let scope = Scope::of(call.fields());
    let get_outputs = || call.function.params().iter().filter(|param| param.ty.is_output());
    match call.function.semantics {
        Semantics::Query | Semantics::RecordedQuery | Semantics::GetStream => true,
        Semantics::Untracked => {
            get_outputs().next().is_some()
                && get_outputs().all(|param| !matches!(param.ty.get_value_type(&scope), ParamType::New(_)))
        }
        _ => false,
    }
}

/// If `call` is a `called_from` observation, returns the source location of the calls that follow it. The
/// inner `Option` is `None` if those calls have no source location.
pub fn parse_source_location(call: &Call) -> Option<Option<&Arc<str>>> {
    CalledFrom::of(call).map(|observation| observation.place().filter(|location| !location.is_empty()))
}

/// The class of a call, which selects its colour in a timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Query,
    Setup,
    Memory,
    Event,
    Wait,
    Copy,
    Library,
    Kernel,
}

impl Category {
    pub fn from_call(call: &Call) -> Self {
        use Semantics::*;
        match call.function.semantics {
            Query if call.succeeded() => Self::Wait,
            _ if is_query(call) => Self::Query,
            Allocate(_) | Free | CreateArray | CreateMipmap | CreatePhysical | Map | Unmap => Self::Memory,
            RecordEvent | WaitEvent | WaitValue => Self::Event,
            Synchronize => Self::Wait,
            Copy | Fill | Batch => Self::Copy,
            LibraryKernel | Compile | HostFunction => Self::Library,
            UnknownEffects if call.function.library != cutape_api::Library::Driver => Self::Library,
            Launch | LaunchGraph => Self::Kernel,
            _ => Self::Setup,
        }
    }
}

#[derive(Default)]
pub struct ActivityTracker {
    streams: StreamResolver,
    pub waits: WaitTracker,
    pub allocations: LiveAllocations,
}

/// The effects of one call.
pub struct CallEffects {
    /// The stream that the call refers to.
    pub stream: Option<Stream>,
    /// True if the call enqueued an operation in `stream`.
    pub is_enqueued: bool,
    /// True if the call is a wait whose work had provably completed.
    pub is_redundant_wait: bool,
    pub allocated: Option<Allocation>,
    pub freed: Option<Allocation>,
}

impl ActivityTracker {
    pub fn apply_call(&mut self, line: u64, call: &Call) -> CallEffects {
        use Semantics::*;
        let stream = self.streams.apply_call(line, call);
        let is_enqueued = stream.is_some()
            && call.succeeded()
            && !is_query(call)
            && !matches!(call.function.semantics, Synchronize | CreateStream | DestroyStream | SetStream);
        let context = self.streams.get_current_context(call.thread);
        let is_redundant_wait = self.waits.apply_call(line, call, stream, is_enqueued, context);
        let allocated = self.allocations.record_allocation(line, call, context);
        let freed = self.allocations.record_free_or_use(call);
        if let Some(context) = self.streams.find_destroyed_context(call) {
            self.allocations.remove_context_allocations(context);
        }
        CallEffects { stream, is_enqueued, is_redundant_wait, allocated, freed }
    }
}
