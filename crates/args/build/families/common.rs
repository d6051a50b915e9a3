//! Families that several crates use.

families! {
    /// Any call with a `stream` parameter.
    WithStream = All { stream };
    /// Any call with a `callback` parameter.
    WithCallback = All { callback };
    KernelLaunch = Launch;
    /// The grid, block and dynamic shared memory sizes of a launch or a kernel node.
    LaunchDimensions = Launch | Launch.config | ExtendGraph.launch | ChangeNode.launch
        { grid_x, grid_y, grid_z, block_x, block_y, block_z, shared };
    MemoryCopy = Copy;
    MemoryFill = Fill;
    MemoryFree = Free;
    MemoryAllocation = Allocate;
    /// A call that waits for, or queries, an event, a stream or a context.
    Synchronization = Synchronize | Query;
    ArrayCreation = CreateArray;
}
