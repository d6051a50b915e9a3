//! The effects of a finished call on the tracked objects.

use std::sync::Arc;

use cutape_api::{
    Address, AllocationId, Blob, Call, HandleId, HandleKind, Library, MemoryKind, ParamType, Scope,
    Semantics, Snapshot, Status, Value,
};
use cutape_args::{
    ArrayCreation, CallView, CuCtxSetLimit, CuDevicePrimaryCtxRetain, CuEventCreate, CuGraphCreate,
    CuMemCreate, CuMemMap, CuMemPoolSetAccess, CuMemRetainAllocationHandle, CuMemSetAccess, CuMemUnmap,
    CuStreamEndCapture, MemoryAllocation, MemoryFree, StreamCompleted, TrackedAlias, TrackedCaptureStart,
    TrackedContextChange, TrackedEventOperation, TrackedFunctionLookup, TrackedGraphicsMapping,
    TrackedGraphicsTransfer, TrackedMapFlags, TrackedModuleUnload, TrackedNodeQuery, TrackedPeerChange,
    TrackedStreamCreation, TrackedVariableLookup, WithCallback,
};
use smallvec::SmallVec;

use super::{
    KernelDescription, LibraryCall, ModuleLoad, NodeQuery, SamplerCommand, SamplerId, StreamRef,
    VariableLookup, WaitTarget, cast, find_first_handle, get_explicit_stream,
};
use crate::{ArrayShape, Subresource, memory::MAX_ALLOCATION_SIZE, objects::arrays::MipmapChange};

const CU_STREAM_NON_BLOCKING: u64 = 1;
const CU_MEMHOSTREGISTER_READ_ONLY: u64 = 8;

/// The change that a finished call makes to the tracked objects, apart from its planned operations.
pub(crate) enum StateChange<'a> {
    Context(ContextChange),
    SetPeerAccess {
        peer: HandleId,
        is_enabled: bool,
    },
    SetLimit {
        limit: i32,
        value: u64,
    },
    /// Holds the list of `CUmemAccessDesc`.
    SetPoolAccess(&'a Value),
    SynchronizeContext,

    Allocate {
        allocation: AllocationId,
        size: u64,
        kind: MemoryKind,
        is_read_only: bool,
    },
    Free(AllocationId),
    CreateArray {
        array: HandleId,
        shape: ArrayShape,
    },
    Mipmap(MipmapChange),
    CreateSampler(SamplerId, SamplerCommand<'a>),
    DestroySampler(SamplerId),
    CreatePhysical {
        physical: HandleId,
        size: u64,
        properties: &'a Value,
    },
    RetainPhysical(HandleId),
    Map {
        address: Address,
        size: u64,
        physical: Option<HandleId>,
    },
    Unmap {
        address: Address,
        size: u64,
    },
    /// `access` is the highest `CUmemAccess_flags` value that any location is given.
    SetAccess {
        address: Address,
        size: u64,
        access: u64,
    },

    CreateStream {
        stream: HandleId,
        is_blocking: bool,
    },
    CreateEvent {
        event: HandleId,
        flags: u64,
    },
    RecordEvent(HandleId),
    WaitEvent(HandleId),
    StartHostFunction(HandleId),
    EndHostFunction(HandleId),
    CompleteStream(StreamCompletion<'a>),
    StallStream(StreamRef),

    LoadModule(ModuleLoad<'a>),
    UnloadModule(HandleId),
    GetFunction {
        function: HandleId,
        module: HandleId,
        name: &'a Arc<str>,
    },
    /// `allocation` is the ID of the returned address.
    GetVariable {
        lookup: VariableLookup<'a>,
        allocation: AllocationId,
    },
    AddAlias {
        alias: HandleId,
        original: HandleId,
    },
    DescribeKernel(KernelDescription<'a>),

    /// `mode` is a `CUstreamCaptureMode`.
    BeginCapture {
        mode: u64,
    },
    EndCapture {
        stream: StreamRef,
        graph: Option<HandleId>,
    },
    CreateGraph(Option<HandleId>),
    /// `outputs` holds the node handles that the call returned for each list of `query`.
    ListNodes {
        query: NodeQuery,
        graph: Option<HandleId>,
        outputs: SmallVec<&'a [Value], 2>,
    },

    SetMapFlags {
        resource: HandleId,
        flags: u64,
    },
    MapGraphics {
        resources: &'a [Value],
        stream: Value,
    },
    UnmapGraphics {
        resources: &'a [Value],
    },
    UploadGraphics {
        resource: HandleId,
        subresource: Subresource,
        bytes: &'a Value,
    },

    UpdateDescriptor(HandleId, LibraryCall<'a>),
    Destroy(HandleId),
}

#[derive(Clone, Copy)]
pub(crate) enum ContextChange {
    Create {
        context: HandleId,
        device: i32,
    },
    Destroy(HandleId),
    Attach(HandleId),
    Detach(HandleId),
    RetainPrimary {
        context: HandleId,
        device: i32,
    },
    ReleasePrimary {
        device: i32,
    },
    ResetPrimary {
        device: i32,
    },
    Push(HandleId),
    /// Replaces the top of the thread's context stack. `None` only pops it.
    SetCurrent(Option<HandleId>),
}

/// A `stream_completed` or a `memory_saved` observation.
pub(crate) struct StreamCompletion<'a> {
    /// `None` for `memory_saved`.
    pub stream: Option<StreamRef>,
    /// The host-visible ranges that the recorder saved.
    pub writes: &'a [Snapshot],
    /// The output of device-side `printf`.
    pub printed: Option<&'a Arc<Blob>>,
}

impl<'a> StateChange<'a> {
    /// Converts a successful call. Returns `None` if it changes nothing, or if an argument is unknown.
    #[inline(always)]
    pub fn from_call(call: &'a Call) -> Option<Self> {
        let semantics = call.function.semantics;
        Some(match semantics {
            Semantics::CreateContext
            | Semantics::DestroyContext
            | Semantics::AttachContext
            | Semantics::DetachContext
            | Semantics::RetainPrimary
            | Semantics::ReleasePrimary
            | Semantics::ResetPrimary
            | Semantics::PushContext
            | Semantics::PopContext
            | Semantics::SetContext => Self::Context(ContextChange::from_view(cast(call))?),
            Semantics::EnablePeer | Semantics::DisablePeer => Self::SetPeerAccess {
                peer: cast::<TrackedPeerChange>(call).peer()?,
                is_enabled: semantics == Semantics::EnablePeer,
            },
            Semantics::SetLimit => {
                let call: &CuCtxSetLimit = cast(call);
                Self::SetLimit { limit: call.limit(), value: call.value() }
            }
            Semantics::SetPoolAccess => Self::SetPoolAccess(cast::<CuMemPoolSetAccess>(call).raw_access()),
            Semantics::Synchronize if matches!(WaitTarget::from_view(cast(call)), WaitTarget::Context(_)) => {
                Self::SynchronizeContext
            }

            Semantics::Allocate(kind) => {
                let (call, scope) = (cast::<MemoryAllocation>(call), Scope::of(call.fields()));
                let ParamType::NewMemory(size) = call.ptr_type().get_value_type(&scope) else { return None };
                Self::Allocate {
                    allocation: call.ptr()?.allocation,
                    size: size.evaluate(&scope).min(MAX_ALLOCATION_SIZE),
                    kind,
                    is_read_only: kind == MemoryKind::Registered
                        && call.flags()? & CU_MEMHOSTREGISTER_READ_ONLY != 0,
                }
            }
            Semantics::Free => Self::Free(cast::<MemoryFree>(call).ptr()?.allocation),
            Semantics::CreateArray => Self::CreateArray {
                array: cast::<ArrayCreation>(call).array()?,
                shape: ArrayShape::from_call(call)?,
            },
            Semantics::CreateMipmap | Semantics::BindMipmapLevels => {
                Self::Mipmap(MipmapChange::from_call(call)?)
            }
            Semantics::CreateSampler => {
                Self::CreateSampler(SamplerId::from_call(call), SamplerCommand::from_view(cast(call))?)
            }
            Semantics::DestroySampler => Self::DestroySampler(SamplerId::from_call(call)),
            Semantics::CreatePhysical => {
                let call: &CuMemCreate = cast(call);
                Self::CreatePhysical {
                    physical: call.physical()?,
                    size: call.size(),
                    properties: call.raw_properties(),
                }
            }
            Semantics::RetainPhysical => {
                Self::RetainPhysical(cast::<CuMemRetainAllocationHandle>(call).physical()?)
            }
            Semantics::Map => {
                let call: &CuMemMap = cast(call);
                Self::Map { address: call.ptr()?, size: call.size(), physical: call.physical() }
            }
            Semantics::Unmap => {
                let call: &CuMemUnmap = cast(call);
                Self::Unmap { address: call.ptr()?, size: call.size() }
            }
            Semantics::SetAccess => {
                let call: &CuMemSetAccess = cast(call);
                let access = call.access().map(|descriptor| descriptor.flags()).max()?;
                Self::SetAccess { address: call.ptr()?, size: call.size(), access }
            }

            Semantics::CreateStream => {
                let call: &TrackedStreamCreation = cast(call);
                Self::CreateStream {
                    stream: call.stream()?,
                    is_blocking: call.flags() & CU_STREAM_NON_BLOCKING == 0,
                }
            }
            Semantics::CreateEvent => {
                let call: &CuEventCreate = cast(call);
                Self::CreateEvent { event: call.event()?, flags: call.flags() }
            }
            Semantics::RecordEvent => Self::RecordEvent(cast::<TrackedEventOperation>(call).event()?),
            Semantics::WaitEvent => Self::WaitEvent(cast::<TrackedEventOperation>(call).event()?),
            Semantics::HostFunctionStarted => Self::StartHostFunction(cast::<WithCallback>(call).callback()?),
            Semantics::HostFunctionReturned => Self::EndHostFunction(cast::<WithCallback>(call).callback()?),
            Semantics::StreamCompleted => Self::CompleteStream(StreamCompletion {
                stream: StreamRef::from_call(call),
                writes: &call.writes,
                printed: StreamCompleted::of(call).and_then(|call| call.printed().blob()),
            }),
            Semantics::StreamStalled => Self::StallStream(StreamRef::from_call_or_default(call)),

            Semantics::LoadModule => Self::LoadModule(ModuleLoad::from_view(cast(call))?),
            Semantics::UnloadModule => Self::UnloadModule(cast::<TrackedModuleUnload>(call).module()?),
            Semantics::GetFunction => {
                let call: &TrackedFunctionLookup = cast(call);
                Self::GetFunction { function: call.function()?, module: call.module()?, name: call.name()? }
            }
            Semantics::GetVariable => {
                let call: &TrackedVariableLookup = cast(call);
                Self::GetVariable {
                    lookup: VariableLookup::from_view(call)?,
                    allocation: call.ptr()?.allocation,
                }
            }
            Semantics::Alias => {
                let call: &TrackedAlias = cast(call);
                Self::AddAlias { alias: call.alias()?, original: call.of()? }
            }
            Semantics::DescribeKernel => Self::DescribeKernel(KernelDescription::from_view(cast(call))?),

            Semantics::BeginCapture => Self::BeginCapture {
                mode: cast::<TrackedCaptureStart>(call).raw_mode().map_or(0, Value::int),
            },
            Semantics::EndCapture => Self::from_end_capture(cast(call)),
            Semantics::CreateGraph => Self::CreateGraph(cast::<CuGraphCreate>(call).graph()),
            Semantics::ListNodes => {
                let call: &TrackedNodeQuery = cast(call);
                Self::ListNodes {
                    query: NodeQuery::from_call(call),
                    graph: call.graph(),
                    outputs: NodeQuery::list_outputs(call),
                }
            }

            Semantics::SetMapFlags => {
                let call: &TrackedMapFlags = cast(call);
                Self::SetMapFlags { resource: call.resource()?, flags: call.flags() }
            }
            Semantics::MapGraphics => Self::MapGraphics {
                resources: cast::<TrackedGraphicsMapping>(call).resources(),
                stream: get_explicit_stream(call),
            },
            Semantics::UnmapGraphics => {
                Self::UnmapGraphics { resources: cast::<TrackedGraphicsMapping>(call).resources() }
            }
            Semantics::GraphicsImported => {
                let call: &TrackedGraphicsTransfer = cast(call);
                Self::UploadGraphics {
                    resource: call.resource()?,
                    subresource: Subresource::from_view(call)?,
                    bytes: call.bytes(),
                }
            }

            Semantics::Create
            | Semantics::Set
            | Semantics::Append
            | Semantics::SetStream
            | Semantics::Compile
            | Semantics::LibraryKernel => {
                Self::UpdateDescriptor(find_first_handle(call)?, LibraryCall::new(call))
            }
            Semantics::Destroy | Semantics::DestroyStream | Semantics::DestroyEvent => {
                Self::Destroy(find_first_handle(call)?)
            }
            _ => return None,
        })
    }

    /// Converts a failed call. A failed compilation still sets the log, and most failures still end a capture.
    pub fn from_failed_call(call: &'a Call) -> Option<Self> {
        match call.function.semantics {
            Semantics::Compile => {
                Some(Self::UpdateDescriptor(find_first_handle(call)?, LibraryCall::new(call)))
            }
            Semantics::EndCapture if call.status != Status::STREAM_CAPTURE_WRONG_THREAD => {
                Some(Self::from_end_capture(cast(call)))
            }
            _ => None,
        }
    }

    fn from_end_capture(call: &CuStreamEndCapture) -> Self {
        Self::EndCapture {
            stream: StreamRef::from_value(call.raw_stream(), call.function),
            graph: call.graph(),
        }
    }
}

impl ContextChange {
    #[inline]
    fn from_view(call: &TrackedContextChange) -> Option<Self> {
        let (context, device) = (call.context(), call.device().unwrap_or(0));
        Some(match call.function.semantics {
            Semantics::CreateContext => Self::Create { context: context?, device },
            Semantics::DestroyContext => Self::Destroy(context?),
            Semantics::AttachContext => Self::Attach(context?),
            Semantics::DetachContext => Self::Detach(context?),
            Semantics::RetainPrimary => Self::RetainPrimary { context: context?, device },
            Semantics::ReleasePrimary => Self::ReleasePrimary { device },
            Semantics::ResetPrimary => Self::ResetPrimary { device },
            Semantics::PushContext => Self::Push(context?),
            Semantics::SetContext => Self::SetCurrent(context),
            _ => Self::SetCurrent(None),
        })
    }
}

/// The effect of a successful call on the resources that the program must release.
///
/// There is no variant for a destroyed handle: `Tracker::remove_handle` covers every case of that.
#[derive(Clone, Copy)]
pub(crate) enum ResourceChange {
    Allocate(AllocationId, MemoryKind),
    Free(AllocationId),
    CreateHandle(HandleId),
}

impl ResourceChange {
    /// Returns `None` for a nested call, because a library releases its own resources.
    #[inline(always)]
    pub fn from_call(call: &Call) -> Option<Self> {
        use Semantics::*;
        Some(match call.function.semantics {
            _ if call.is_nested => return None,
            Allocate(kind) => Self::Allocate(cast::<MemoryAllocation>(call).ptr()?.allocation, kind),
            Free => Self::Free(cast::<MemoryFree>(call).ptr()?.allocation),
            RetainPrimary => Self::CreateHandle(cast::<CuDevicePrimaryCtxRetain>(call).context()?),
            EndCapture => Self::CreateHandle(cast::<CuStreamEndCapture>(call).graph()?),
            CreateContext | CreateArray | CreateMipmap | CreatePhysical | CreateGraph | CreateStream
            | CreateEvent | LoadModule | CloneGraph | Instantiate | SetMapFlags | Create => {
                Self::CreateHandle(find_created_handle(call)?)
            }
            _ => return None,
        })
    }
}

/// Returns the value of the first parameter of `call` that is declared as a new handle.
pub(crate) fn find_created_handle(call: &Call) -> Option<HandleId> {
    let scope = Scope::of(call.fields());
    let (_, value) = call
        .fields()
        .iter()
        .find(|(param, _)| matches!(param.ty.get_value_type(&scope), ParamType::New(_)))?;
    value.handle()
}

/// Memory that a call may have exported to another process.
pub(crate) enum SharedObject {
    Allocation(AllocationId),
    Physical(HandleId),
}

/// Lists the memory among the arguments of `call`, if that is a driver call with unknown effects.
pub(crate) fn list_shared_objects(call: &Call) -> impl Iterator<Item = SharedObject> {
    let may_export =
        call.function.semantics == Semantics::UnknownEffects && call.function.library == Library::Driver;
    call.args.iter().filter(move |_| may_export).filter_map(|argument| match *argument {
        Value::Address(address) => Some(SharedObject::Allocation(address.allocation)),
        Value::Handle(physical @ HandleId { kind: HandleKind::Physical, .. }) => {
            Some(SharedObject::Physical(physical))
        }
        _ => None,
    })
}
