//! Converts a [`Call`] to typed data. This is the only module of the tracker that reads arguments.
//!
//! A [`Command`] holds the inputs that `Tracker::plan` needs. A [`StateChange`] holds what `Tracker::commit`
//! needs, including the outputs that exist only after the call.
//!
//! Conversion consults no tracker state. An argument that is null or invalid stays an `Option` or a `Result` in the
//! command, so that the planner reports errors in the same order as the driver.

mod graph;
mod launch;
mod library;
mod objects;
mod state_change;
mod stream;
mod transfer;

use cutape_api::{Address, AllocationId, Call, HandleId, MemoryKind, Semantics};
use cutape_args::{
    CallView, CuGraphLaunch, CuMemMap, MemoryFree, Synchronization, TrackedEventOperation, WithCallback,
};

use crate::{ArrayShape, PlanError, Rejection};
pub(crate) use graph::{
    EdgeList, ExecutableUpdate, GraphCommand, NodeCommand, NodeList, NodeQuery, NodeRef,
    get_executable_update,
};
pub(crate) use launch::get_kernel_node_params;
pub use launch::{LaunchAttributes, LaunchCommand, LaunchConfig};
pub(crate) use library::{DescriptorChange, LibraryCall};
pub(crate) use objects::{KernelDescription, ModuleLoad, SamplerCommand, SamplerId, VariableLookup};
pub(crate) use state_change::{
    ContextChange, ResourceChange, SharedObject, StateChange, find_created_handle, list_shared_objects,
};
pub(crate) use stream::StreamRef;
pub use stream::get_explicit_stream;
pub(crate) use transfer::{
    CopyCommand, CopyEndpoint, FillCommand, GraphicsDownload, Location, TransferCommand,
};

/// The inputs of a call that may enqueue an operation, wait, or be rejected by the tracker.
pub(crate) enum Command<'a> {
    /// A call that needs no plan.
    NoOp,
    Launch(LaunchCommand<'a>),
    LibraryKernel(LibraryCall<'a>),
    Copy(CopyCommand<'a>),
    Fill(FillCommand<'a>),
    Batch {
        stream: StreamRef,
        transfers: Result<Vec<TransferCommand<'a>>, PlanError>,
    },
    DownloadGraphics(GraphicsDownload<'a>),

    /// A stream-ordered allocation.
    Allocate {
        stream: StreamRef,
    },
    /// `stream` is `None` unless the free is stream-ordered.
    Free {
        allocation: Option<AllocationId>,
        stream: Option<StreamRef>,
    },
    Map {
        address: Option<Address>,
        physical: Option<HandleId>,
    },
    CreateArray(ArrayShape),
    CreateSampler(SamplerCommand<'a>),

    RecordEvent(EventCommand),
    WaitEvent(EventCommand),
    WaitValue {
        stream: StreamRef,
    },
    HostFunction {
        callback: HandleId,
        stream: StreamRef,
    },
    Synchronize(WaitTarget),

    BeginCapture {
        stream: StreamRef,
    },
    EndCapture {
        stream: StreamRef,
    },
    EditGraph(GraphCommand<'a>),
    LaunchGraph {
        executable: Option<HandleId>,
        stream: StreamRef,
    },
}

/// The inputs of a call that records an event on a stream, or makes a stream wait for one.
#[derive(Clone, Copy)]
pub(crate) struct EventCommand {
    pub event: Option<HandleId>,
    pub stream: StreamRef,
    /// `CUevent_record_flags` or `CUevent_wait_flags`.
    pub flags: u64,
}

/// The object that a synchronization or a query refers to.
#[derive(Clone, Copy)]
pub(crate) enum WaitTarget {
    Event(Option<HandleId>),
    Stream(StreamRef),
    /// `None` is the current context of the calling thread.
    Context(Option<HandleId>),
}

/// Casts `call` to a view that includes every function with the semantics of `call`.
#[inline(always)]
fn cast<V: CallView>(call: &Call) -> &V {
    V::of(call).expect("the view includes every function with these semantics")
}

impl<'a> Command<'a> {
    #[inline(always)]
    pub fn from_call(call: &'a Call) -> Result<Self, PlanError> {
        let get_stream = || StreamRef::from_call_or_default(call);
        Ok(match call.function.semantics {
            _ if call.is_nested => Self::NoOp,
            Semantics::UnknownEffects => return Err(PlanError::UnknownEffects),
            Semantics::Launch => {
                Self::Launch(LaunchCommand::from_call(call).ok_or_else(|| Rejection::from_null("config"))?)
            }
            Semantics::LibraryKernel => Self::LibraryKernel(LibraryCall::new(call)),
            Semantics::Copy => Self::Copy(CopyCommand::from_view(cast(call))),
            Semantics::Fill => Self::Fill(FillCommand::from_view(cast(call))),
            Semantics::Batch => {
                let stream = get_stream();
                Self::Batch { stream, transfers: TransferCommand::list_batch(cast(call), stream) }
            }
            Semantics::GraphicsExported => Self::DownloadGraphics(GraphicsDownload::from_view(cast(call))),

            Semantics::Allocate(MemoryKind::External) => {
                return Err(PlanError::Unsupported("memory that is mapped from another API"));
            }
            Semantics::Allocate(MemoryKind::StreamOrdered) => Self::Allocate { stream: get_stream() },
            Semantics::Free => {
                let free: &MemoryFree = cast(call);
                Self::Free {
                    allocation: free.ptr().map(|address| address.allocation),
                    stream: free.raw_stream().map(|stream| StreamRef::from_value(stream, call.function)),
                }
            }
            Semantics::Map => {
                let map: &CuMemMap = cast(call);
                Self::Map { address: map.ptr(), physical: map.physical() }
            }
            Semantics::CreateArray => Self::CreateArray(
                ArrayShape::from_call(call).ok_or_else(|| Rejection::from_null("descriptor"))?,
            ),
            Semantics::CreateSampler => Self::CreateSampler(
                SamplerCommand::from_view(cast(call)).ok_or_else(|| Rejection::from_null("resource"))?,
            ),

            Semantics::RecordEvent => Self::RecordEvent(EventCommand::from_view(cast(call))),
            Semantics::WaitEvent => Self::WaitEvent(EventCommand::from_view(cast(call))),
            Semantics::WaitValue => Self::WaitValue { stream: get_stream() },
            Semantics::HostFunction => Self::HostFunction {
                callback: cast::<WithCallback>(call)
                    .callback()
                    .ok_or_else(|| Rejection::from_null("callback"))?,
                stream: get_stream(),
            },
            Semantics::Synchronize | Semantics::Query => Self::Synchronize(WaitTarget::from_view(cast(call))),

            Semantics::BeginCapture => Self::BeginCapture { stream: get_stream() },
            Semantics::EndCapture => Self::EndCapture { stream: get_stream() },
            Semantics::CloneGraph
            | Semantics::ExtendGraph
            | Semantics::PruneGraph
            | Semantics::ChangeNode
            | Semantics::Instantiate
            | Semantics::UpdateExecutable => Self::EditGraph(GraphCommand::from_call(call)),
            Semantics::LaunchGraph => Self::LaunchGraph {
                executable: cast::<CuGraphLaunch>(call).executable(),
                stream: get_stream(),
            },
            _ => Self::NoOp,
        })
    }
}

impl EventCommand {
    #[inline(always)]
    fn from_view(call: &TrackedEventOperation) -> Self {
        let stream = StreamRef::from_value(call.raw_stream(), call.function);
        Self { event: call.event(), stream, flags: call.flags().unwrap_or(0) }
    }
}

impl WaitTarget {
    #[inline]
    fn from_view(call: &Synchronization) -> Self {
        match (call.raw_event(), call.raw_stream()) {
            (Some(event), _) => Self::Event(event.handle()),
            (None, Some(stream)) => Self::Stream(StreamRef::from_value(stream, call.function)),
            (None, None) => Self::Context(call.context()),
        }
    }
}

/// Returns the first handle among the arguments of `call`, whether it is an input or an output.
pub(crate) fn find_first_handle(call: &Call) -> Option<HandleId> {
    call.args.iter().find_map(cutape_api::Value::handle)
}
