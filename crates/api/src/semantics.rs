//! The semantic classes of functions, by which the tracker interprets calls.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Device,
    /// Allocated from a memory pool. The allocation outlives its context.
    StreamOrdered,
    Pinned,
    Registered,
    Managed,
    /// A module's global or constant variable.
    Variable,
    /// A virtual address range, into which physical memory is mapped.
    Reserved,
    /// Mapped from another API, whose accesses cutape cannot observe.
    External,
}

impl MemoryKind {
    /// The kind's name in messages and in `cutape::state`, which users' snapshots contain.
    pub const fn label(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::StreamOrdered => "pooled",
            Self::Pinned => "pinned",
            Self::Registered => "registered",
            Self::Managed => "managed",
            Self::Variable => "variable",
            Self::Reserved => "reserved",
            Self::External => "foreign",
        }
    }

    /// Whether the program can read and write the memory without a CUDA call.
    pub fn is_host_visible(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered | Self::Managed)
    }
}

/// The effect of a successful call. Functions with the same semantics use the same names for their operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Semantics {
    /// Reads or sets state on which no result depends.
    Untracked,
    /// Has outputs that depend only on its arguments, and that only a GPU or the real library can compute.
    RecordedQuery,
    /// Has effects that cutape does not model, so it may write any memory.
    UnknownEffects,

    CreateContext,
    DestroyContext,
    AttachContext,
    DetachContext,
    RetainPrimary,
    ReleasePrimary,
    ResetPrimary,
    PushContext,
    PopContext,
    SetContext,
    EnablePeer,
    DisablePeer,
    SetLimit,
    SetPoolAccess,

    Allocate(MemoryKind),
    Free,
    CreateArray,
    CreateMipmap,
    /// Associates array handles with the levels of a mipmapped array.
    BindMipmapLevels,
    /// Creates a texture or a surface object.
    CreateSampler,
    DestroySampler,
    /// Creates a physical allocation of the virtual memory API, as `cuMemCreate` does.
    CreatePhysical,
    Map,
    Unmap,
    SetAccess,
    RetainPhysical,
    Copy,
    /// Performs a memset or a `cuStreamWriteValue*` operation.
    Fill,
    /// Performs a sequence of copies or stream memory operations.
    Batch,

    CreateStream,
    DestroyStream,
    CreateEvent,
    DestroyEvent,
    RecordEvent,
    WaitEvent,
    /// Waits for an event, a stream or else a context.
    Synchronize,
    /// As `Synchronize`, but fails instead of blocking.
    Query,
    /// Blocks a stream until a word of memory satisfies a condition.
    WaitValue,
    HostFunction,
    HostFunctionStarted,
    HostFunctionReturned,
    /// The recorder has synchronized with a stream, and logs the host-visible results of its work.
    StreamCompleted,
    /// The recorder has stopped waiting for a stream.
    StreamStalled,

    LoadModule,
    UnloadModule,
    GetFunction,
    GetVariable,
    /// Returns a second handle for a module or a function.
    Alias,
    DescribeKernel,
    Launch,

    BeginCapture,
    EndCapture,
    CreateGraph,
    CloneGraph,
    /// Adds a node or edges to a graph.
    ExtendGraph,
    /// Removes a node or edges from a graph.
    PruneGraph,
    /// Changes the parameters of a node in a graph or an executable graph.
    ChangeNode,
    /// Returns node handles, which may have no ID yet.
    ListNodes,
    Instantiate,
    UpdateExecutable,
    LaunchGraph,

    /// Registers a graphics object, or sets its map flags.
    SetMapFlags,
    MapGraphics,
    /// Returns the device pointer or an array of a mapped resource.
    GetMappedResource,
    UnmapGraphics,
    /// The recorder logs the contents that a mapped graphics object makes available to CUDA.
    GraphicsImported,
    /// The recorder logs the contents that go back to the graphics API when the object is unmapped.
    GraphicsExported,

    /// Creates a library object, whose initial attributes are the arguments.
    Create,
    /// Sets an attribute of the object in the first argument.
    Set,
    /// Adds an input to the object in the first argument, as `nvrtcAddNameExpression` does. The order matters.
    Append,
    SetStream,
    GetStream,
    Destroy,
    Compile,
    /// Enqueues a library's computation on the stream of its handle.
    LibraryKernel,
}
