//! Families that the emulated driver's handlers use.

families! {
    DriverProcAddressQuery = cuGetProcAddress | cuGetProcAddress_v2;
    DriverContextCreation = cuCtxCreate_v2 | cuCtxCreate_v3 | cuCtxCreate_v4;

    DriverModuleLoad = cuModuleLoad | cuModuleLoadData | cuModuleLoadDataEx;
    DriverLibraryLoad = cuLibraryLoadData | cuLibraryLoadFromFile;
    DriverFunctionLookup = GetFunction;
    DriverVariableLookup = GetVariable;
    DriverLinkInput = cuLinkAddData_v2 | cuLinkAddFile_v2;

    DriverKernelAttributeGetter = cuFuncGetAttribute | cuKernelGetAttribute;
    DriverKernelAttributeSetter = cuFuncSetAttribute | cuKernelSetAttribute;
    DriverActiveBlocksQuery = cuOccupancyMaxActiveBlocksPerMultiprocessor
        | cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags;
    DriverBlockSizeQuery = cuOccupancyMaxPotentialBlockSize | cuOccupancyMaxPotentialBlockSizeWithFlags;

    /// `CUmemLocation`.
    DriverMemoryLocation = cuMemAdvise_v2.location;
    DriverPrefetch = cuMemPrefetchAsync | cuMemPrefetchAsync_v2;
    DriverAdvice = cuMemAdvise | cuMemAdvise_v2;

    DriverStreamCreation = CreateStream;
    DriverCaptureQuery = cuStreamGetCaptureInfo | cuStreamGetCaptureInfo_v2 | cuStreamGetCaptureInfo_v3;
    /// A call that takes the parameters of a kernel node.
    DriverKernelNodeEdit = ExtendGraph | ChangeNode { launch };
    /// A query that writes one list of nodes, or the two ends of each edge, and a `count`.
    DriverNodeListQuery = cuGraphGetNodes | cuGraphGetRootNodes | cuGraphGetEdges | cuGraphGetEdges_v2
        | cuGraphNodeGetDependencies | cuGraphNodeGetDependencies_v2 | cuGraphNodeGetDependentNodes
        | cuGraphNodeGetDependentNodes_v2;

    DriverGraphicsDevicesQuery = cuGLGetDevices_v2 | cuD3D9GetDevices | cuD3D10GetDevices | cuD3D11GetDevices;
    DriverDirect3dDeviceQuery = cuD3D9GetDevice | cuD3D10GetDevice | cuD3D11GetDevice;
    DriverDirect3dDeviceGetter = cuD3D9GetDirect3DDevice | cuD3D10GetDirect3DDevice | cuD3D11GetDirect3DDevice;
    DriverDirect3dContextCreation = cuD3D9CtxCreate_v2 | cuD3D9CtxCreateOnDevice | cuD3D10CtxCreate_v2
        | cuD3D10CtxCreateOnDevice | cuD3D11CtxCreate_v2 | cuD3D11CtxCreateOnDevice;
    DriverDirect3dRegistration = cuGraphicsD3D9RegisterResource | cuGraphicsD3D10RegisterResource
        | cuGraphicsD3D11RegisterResource;
    DriverGraphicsMapping = MapGraphics | UnmapGraphics;
}
