//! Families that the shim uses.

families! {
    /// A call that runs the JIT compiler or the linker, or that uses a link.
    JitCall = cuModuleLoadDataEx | cuLibraryLoadData | cuLibraryLoadFromFile | cuLinkCreate_v2 | cuLinkAddData_v2
        | cuLinkAddFile_v2 | cuLinkComplete | cuLinkDestroy;
    /// A call whose arguments or outputs depend on the padding of an allocation.
    PaddedCall = cuMemAlloc_v2 | cuMemAllocManaged | cuMemAllocHost_v2 | cuMemHostAlloc | cuMemAllocPitch_v2
        | cuMemAllocAsync | cuMemAllocFromPoolAsync | cuMemFree_v2 | cuMemFreeHost | cuMemFreeAsync
        | cuMemGetAddressRange_v2 | cuPointerGetAttribute | cuPointerGetAttributes | cuPointerSetAttribute
        | cuMemHostGetDevicePointer_v2 | cuMemHostGetFlags | cuMemAdvise | cuMemAdvise_v2 | cuMemPrefetchAsync
        | cuMemPrefetchAsync_v2 | cuMemRangeGetAttribute | cuMemRangeGetAttributes | cuStreamAttachMemAsync
        | cuMemPoolGetAttribute | cuMemPoolSetAttribute | cuMemPoolDestroy | cuMemsetD8Async | cuMemsetD16Async
        | cuMemsetD32Async | cuMemsetD2D8Async | cuMemsetD2D16Async | cuMemsetD2D32Async
        { ptr, dst, size, width, height, pitch, value, values, attribute, attributes, count, pool, stream };
    ProgramDestruction = nvrtcDestroyProgram;
    ProcAddressLookup = cuGetProcAddress | cuGetProcAddress_v2;
    /// A call that enqueues a host function, or that stores one in a graph node.
    HostFunctionRegistration = HostFunction | ExtendGraph | ChangeNode { callback };
    /// A call that enqueues a host function in a stream.
    StreamHostFunction = HostFunction;
    /// A query that takes a callback from a block size to a shared memory size.
    BlockSizeSearch = cuOccupancyMaxPotentialBlockSize | cuOccupancyMaxPotentialBlockSizeWithFlags { limit };
    /// A call that returns the address and the size of a module's variable.
    VariableAddressQuery = GetVariable { ptr, size };
}
