//! Families that the trace tools use.

families! {
    /// A call that creates or releases an allocation, an array or physical memory.
    MemoryLifetimeCall = Allocate | Free | CreateArray | CreatePhysical | Destroy { ptr, array, physical };
    /// A call that loads or unloads a module or a library.
    ModuleLifetimeCall = LoadModule | UnloadModule { module };
    /// A call that may destroy a context.
    ContextTeardownCall = DestroyContext | DetachContext | ReleasePrimary | ResetPrimary;
    /// A call that creates, destroys or records an event, or makes a stream wait for one.
    EventStateCall = CreateEvent | DestroyEvent | RecordEvent | WaitEvent { event };
    /// A call that sets, uses or discards the stream of a library handle or a generator.
    LibraryStreamCall = SetStream | LibraryKernel | Destroy { handle, generator };
    /// A call that adds input to an NVRTC program, or compiles it.
    ProgramBuildCall = Create | Append | Compile { program };
    /// The operand lists of a batch of linear copies.
    CopyBatchOperands = Batch { dsts, srcs, sizes };
}
