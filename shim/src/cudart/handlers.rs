//! The handler of each runtime function. A function that has none is reported as unsupported.

use std::sync::LazyLock;

use cutape_api::{FUNCTIONS, Function};
use cutape_args::{FunctionId, Identify};

use super::{
    RuntimeCall,
    arguments::ReturnValue,
    array_copies, arrays, contexts, copies,
    driver::find_per_thread_variant,
    errors, graphs, kernels, memory, properties, registration, textures,
    version::{self, RuntimeVersion},
};
use crate::abi::Arguments;

/// The state that the runtime initializes before it runs a handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precondition {
    None,
    Driver,
    /// The thread's current context, or else the primary context of its device.
    Context,
}

pub struct HandlerEntry {
    functions: &'static [FunctionId],
    /// The versions whose signature this entry has. Empty means all.
    versions: &'static [RuntimeVersion],
    pub precondition: Precondition,
    /// Returns the value for `rax`. The arguments must be those of a valid call of one of `functions`.
    pub run: unsafe fn(&RuntimeCall, Arguments) -> u64,
    #[cfg(test)]
    pub describe_signature: fn() -> super::signatures::Signature,
}

/// Defines `HANDLERS`. An entry reads `functions: precondition => action;`, and also covers the `_ptsz` or `_ptds`
/// variant of each function. If a signature differs between versions, each has an entry `functions in versions: ..`.
/// The action is one of:
/// - `call(handler, parameters..)`, which reads each argument as the type of the handler's parameter;
/// - `forward(driver_function)`, for a driver function that has the same parameters. With `argument_count: n`, its
///   parameters after the first `n` are 0.
macro_rules! handlers {
    ($($($function:ident)|+ $(in $($version:ident)|+)?: $precondition:ident => $action:ident $operands:tt;)*) => {
        static HANDLERS: &[HandlerEntry] = &[$(HandlerEntry {
            functions: &[$(FunctionId::$function),+],
            versions: &[$($(RuntimeVersion::$version),+)?],
            precondition: Precondition::$precondition,
            run: handlers!(@$action $operands),
            #[cfg(test)]
            describe_signature: || super::signatures::describe_action!($action $operands),
        }),*];
    };
    (@call ($handler:path $(, $param:ident)*)) => {{
        #[allow(unused_mut, unused_unsafe, unused_variables)]
        unsafe fn run(call: &RuntimeCall, mut arguments: Arguments) -> u64 {
            // SAFETY: the call is valid by the contract of `HandlerEntry::run`, and the handler's parameters and
            // contract are those of the C function.
            unsafe {
                $(let $param = arguments.read_next();)*
                $handler(call, $($param),*).into_register(call)
            }
        }
        run
    }};
    (@forward ($driver_function:ident $(, argument_count: $count:literal)?)) => {{
        unsafe fn run(call: &RuntimeCall, arguments: Arguments) -> u64 {
            let id = FunctionId::$driver_function;
            // SAFETY: the call is valid by the contract of `HandlerEntry::run`, and has the same parameters.
            unsafe { call.forward_to_driver(id, arguments, [$($count,)? usize::MAX][0]) }.into_register(call)
        }
        run
    }};
}

handlers! {
    cudaGetLastError: None => call(errors::take_last_error);
    cudaPeekAtLastError: None => call(errors::peek_last_error);
    cudaGetErrorName: None => call(errors::get_error_name, code);
    cudaGetErrorString: None => call(errors::get_error_string, code);
    cudaRuntimeGetVersion: None => call(version::get_runtime_version, version);
    cudaDriverGetVersion: None => forward(cuDriverGetVersion);
    cudaGetDriverEntryPoint in V11: Driver => call(version::get_entry_point_v11, symbol, function, flags);
    cudaGetDriverEntryPoint in V12 | V13: Driver => call(version::get_entry_point, symbol, function, flags, status);
    cudaGetDriverEntryPointByVersion: Driver
        => call(version::get_entry_point_by_version, symbol, function, version, flags, status);

    cudaGetDeviceCount: None => call(contexts::get_device_count, count);
    cudaGetDevice: Driver => call(contexts::get_device, device);
    cudaSetDevice: Driver => call(contexts::set_device, device);
    cudaInitDevice: Driver => call(contexts::init_device, device, device_flags, flags);
    cudaGetDeviceFlags: Driver => call(contexts::get_device_flags, output);
    cudaSetDeviceFlags: Context => call(contexts::set_device_flags, flags);
    cudaDeviceReset | cudaThreadExit: Driver => call(contexts::reset_device);
    cudaDeviceEnablePeerAccess: Context => call(contexts::enable_peer_access, peer_device, flags);
    cudaDeviceDisablePeerAccess: Context => call(contexts::disable_peer_access, peer_device);
    cudaGetDeviceProperties | cudaGetDeviceProperties_v2: Driver
        => call(properties::get_device_properties, output, device);
    cudaDeviceGetAttribute: Driver => forward(cuDeviceGetAttribute);
    cudaDeviceGetPCIBusId: Driver => forward(cuDeviceGetPCIBusId);
    cudaDeviceGetByPCIBusId: Driver => forward(cuDeviceGetByPCIBusId);
    cudaDeviceCanAccessPeer: Driver => forward(cuDeviceCanAccessPeer);
    cudaDeviceGetP2PAttribute: Driver => forward(cuDeviceGetP2PAttribute);
    cudaDeviceSynchronize | cudaThreadSynchronize: Context => forward(cuCtxSynchronize);
    cudaDeviceGetLimit | cudaThreadGetLimit: Context => forward(cuCtxGetLimit);
    cudaDeviceSetLimit | cudaThreadSetLimit: Context => forward(cuCtxSetLimit);
    cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig: Context => forward(cuCtxGetCacheConfig);
    cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig: Context => forward(cuCtxSetCacheConfig);
    cudaDeviceGetSharedMemConfig: Context => forward(cuCtxGetSharedMemConfig);
    cudaDeviceSetSharedMemConfig: Context => forward(cuCtxSetSharedMemConfig);
    cudaDeviceGetStreamPriorityRange: Context => forward(cuCtxGetStreamPriorityRange);
    cudaCtxResetPersistingL2Cache: Context => forward(cuCtxResetPersistingL2Cache);
    cudaProfilerStart: Context => forward(cuProfilerStart);
    cudaProfilerStop: Context => forward(cuProfilerStop);
    cudaDeviceGetExecutionCtx: Driver => call(contexts::get_execution_context, context, device);
    cudaExecutionCtxGetDevice: Driver => call(contexts::get_execution_context_device, device, context);
    cudaExecutionCtxGetId: Driver => call(contexts::get_execution_context_id, context, id);
    cudaExecutionCtxSynchronize: Driver => call(contexts::synchronize_execution_context, context);
    cudaExecutionCtxStreamCreate: Driver
        => call(contexts::create_execution_context_stream, stream, context, flags, priority);

    cudaMalloc: Context => call(memory::allocate_device, ptr, size);
    cudaMallocManaged: Context => call(memory::allocate_managed, ptr, size, flags);
    cudaMallocPitch: Context => call(memory::allocate_2d, ptr, pitch, width, height);
    cudaMalloc3D: Context => call(memory::allocate_3d, output, extent);
    cudaPointerGetAttributes in V11 | V12: Context => call(memory::get_pointer_attributes, output, ptr);
    cudaPointerGetAttributes in V13: Context => call(memory::get_pointer_attributes_v13, output, ptr);
    cudaMemAdvise in V11 | V12: Context => forward(cuMemAdvise);
    cudaMemAdvise in V13: Context => forward(cuMemAdvise_v2);
    cudaMemAdvise_v2: Context => forward(cuMemAdvise_v2);
    cudaMemPrefetchAsync in V11 | V12: Context => forward(cuMemPrefetchAsync);
    cudaMemPrefetchAsync in V13: Context => forward(cuMemPrefetchAsync_v2);
    cudaMemPrefetchAsync_v2: Context => forward(cuMemPrefetchAsync_v2);
    cudaMallocHost: Context => forward(cuMemHostAlloc, argument_count: 2);
    cudaHostAlloc: Context => forward(cuMemHostAlloc);
    cudaFree: Context => forward(cuMemFree_v2);
    cudaFreeHost: Context => forward(cuMemFreeHost);
    cudaHostRegister: Context => forward(cuMemHostRegister_v2);
    cudaHostUnregister: Context => forward(cuMemHostUnregister);
    cudaHostGetDevicePointer: Context => forward(cuMemHostGetDevicePointer_v2);
    cudaHostGetFlags: Context => forward(cuMemHostGetFlags);
    cudaMemGetInfo: Context => forward(cuMemGetInfo_v2);
    cudaMemRangeGetAttribute: Context => forward(cuMemRangeGetAttribute);
    cudaMallocAsync: Context => forward(cuMemAllocAsync);
    cudaMallocFromPoolAsync: Context => forward(cuMemAllocFromPoolAsync);
    cudaFreeAsync: Context => forward(cuMemFreeAsync);
    cudaDeviceGetDefaultMemPool: Driver => forward(cuDeviceGetDefaultMemPool);
    cudaDeviceGetMemPool: Driver => forward(cuDeviceGetMemPool);
    cudaDeviceSetMemPool: Driver => forward(cuDeviceSetMemPool);
    cudaMemPoolCreate: Driver => forward(cuMemPoolCreate);
    cudaMemPoolDestroy: Driver => forward(cuMemPoolDestroy);
    cudaMemPoolTrimTo: Driver => forward(cuMemPoolTrimTo);
    cudaMemPoolGetAttribute: Driver => forward(cuMemPoolGetAttribute);
    cudaMemPoolSetAttribute: Driver => forward(cuMemPoolSetAttribute);
    cudaMemPoolGetAccess: Driver => forward(cuMemPoolGetAccess);
    cudaMemPoolSetAccess: Driver => forward(cuMemPoolSetAccess);

    cudaMemcpy | cudaMemcpyAsync: Context => call(copies::copy_linear, dst, src, size, kind, stream);
    cudaMemcpy2D | cudaMemcpy2DAsync: Context
        => call(copies::copy_2d, dst, dst_pitch, src, src_pitch, width, height, kind, stream);
    cudaMemcpy3D | cudaMemcpy3DAsync: Context => call(copies::copy_3d, params, stream);
    cudaMemcpyPeer | cudaMemcpyPeerAsync: Context
        => call(copies::copy_peer, dst, dst_device, src, src_device, size, stream);
    cudaMemcpyToSymbol | cudaMemcpyToSymbolAsync: Context
        => call(copies::copy_to_symbol, symbol, src, size, offset, kind, stream);
    cudaMemcpyFromSymbol | cudaMemcpyFromSymbolAsync: Context
        => call(copies::copy_from_symbol, dst, symbol, size, offset, kind, stream);
    cudaMemcpyWithAttributesAsync: Context => forward(cuMemcpyWithAttributesAsync);
    cudaMemcpyBatchAsync in V12: Context => forward(cuMemcpyBatchAsync);
    cudaMemcpyBatchAsync in V13: Context => forward(cuMemcpyBatchAsync_v2);
    cudaMemset3D | cudaMemset3DAsync: Context => call(copies::fill_3d, dst, value, extent, stream);
    cudaMemset: Context => forward(cuMemsetD8_v2);
    cudaMemsetAsync: Context => forward(cuMemsetD8Async);
    cudaMemset2D: Context => forward(cuMemsetD2D8_v2);
    cudaMemset2DAsync: Context => forward(cuMemsetD2D8Async);

    cudaCreateChannelDesc: None => call(arrays::create_channel_format, return_slot, x, y, z, w, kind);
    cudaMallocArray: Context => call(arrays::allocate_2d, array, format, width, height, flags);
    cudaMalloc3DArray: Context => call(arrays::allocate_3d, array, format, extent, flags);
    cudaMallocMipmappedArray: Context => call(arrays::allocate_mipmapped, mipmap, format, extent, level_count, flags);
    cudaGetMipmappedArrayLevel: Context => forward(cuMipmappedArrayGetLevel);
    cudaFreeArray | cudaFreeMipmappedArray: Context => call(arrays::free_array, handle);
    cudaArrayGetInfo: Context => call(arrays::get_info, format, extent, flags, array);
    cudaGetChannelDesc: Context => call(arrays::get_channel_format, output, array);
    cudaDeviceGetTexture1DLinearMaxWidth: Driver => call(arrays::get_max_linear_width, width, format, device);
    cudaMemcpy2DToArray | cudaMemcpy2DToArrayAsync: Context
        => call(array_copies::copy_2d_to_array, array, x, y, src, pitch, width, height, kind, stream);
    cudaMemcpy2DFromArray | cudaMemcpy2DFromArrayAsync: Context
        => call(array_copies::copy_2d_from_array, dst, pitch, array, x, y, width, height, kind, stream);
    cudaMemcpy2DArrayToArray: Context
        => call(array_copies::copy_2d_between_arrays, dst, dst_x, dst_y, src, src_x, src_y, width, height, kind);
    cudaMemcpyToArray | cudaMemcpyToArrayAsync: Context
        => call(array_copies::copy_to_array, array, x, y, src, size, kind, stream);
    cudaMemcpyFromArray | cudaMemcpyFromArrayAsync: Context
        => call(array_copies::copy_from_array, dst, array, x, y, size, kind, stream);
    cudaMemcpyArrayToArray: Context
        => call(array_copies::copy_between_arrays, dst, dst_x, dst_y, src, src_x, src_y, size, kind);

    cudaCreateTextureObject in V11: Context => call(textures::create_texture_v11, texture, resource, sampling, view);
    cudaCreateTextureObject in V12 | V13: Context => call(textures::create_texture, texture, resource, sampling, view);
    cudaCreateTextureObject_v2: Context => call(textures::create_texture, texture, resource, sampling, view);
    cudaCreateSurfaceObject: Context => call(textures::create_surface, surface, resource);
    cudaDestroyTextureObject: Context => forward(cuTexObjectDestroy);
    cudaDestroySurfaceObject: Context => forward(cuSurfObjectDestroy);
    cudaGetTextureObjectResourceDesc | cudaGetSurfaceObjectResourceDesc: Context
        => call(textures::get_resource, output, object);
    cudaGetTextureObjectTextureDesc in V11: Context => call(textures::get_sampling_v11, output, texture);
    cudaGetTextureObjectTextureDesc in V12 | V13: Context => call(textures::get_sampling, output, texture);
    cudaGetTextureObjectTextureDesc_v2: Context => call(textures::get_sampling, output, texture);
    cudaGetTextureObjectResourceViewDesc: Context => call(textures::get_view, output, texture);

    cudaStreamCreate: Context => forward(cuStreamCreate, argument_count: 1);
    cudaStreamCreateWithFlags: Context => forward(cuStreamCreate);
    cudaStreamCreateWithPriority: Context => forward(cuStreamCreateWithPriority);
    cudaStreamDestroy: Context => forward(cuStreamDestroy_v2);
    cudaStreamSynchronize: Context => forward(cuStreamSynchronize);
    cudaStreamQuery: Context => forward(cuStreamQuery);
    cudaStreamWaitEvent: Context => forward(cuStreamWaitEvent);
    cudaStreamGetFlags: Context => forward(cuStreamGetFlags);
    cudaStreamGetPriority: Context => forward(cuStreamGetPriority);
    cudaStreamGetDevice: Context => forward(cuStreamGetDevice);
    cudaStreamGetId: Context => forward(cuStreamGetId);
    cudaStreamGetAttribute: Context => forward(cuStreamGetAttribute);
    cudaStreamSetAttribute: Context => forward(cuStreamSetAttribute);
    cudaStreamAttachMemAsync: Context => forward(cuStreamAttachMemAsync);
    cudaStreamAddCallback: Context => forward(cuStreamAddCallback);
    cudaLaunchHostFunc: Context => forward(cuLaunchHostFunc);
    cudaLaunchHostFunc_v2: Context => forward(cuLaunchHostFunc_v2);
    cudaEventCreate: Context => forward(cuEventCreate, argument_count: 1);
    cudaEventCreateWithFlags: Context => forward(cuEventCreate);
    cudaEventDestroy: Context => forward(cuEventDestroy_v2);
    cudaEventRecord: Context => forward(cuEventRecord);
    cudaEventRecordWithFlags: Context => forward(cuEventRecordWithFlags);
    cudaEventSynchronize: Context => forward(cuEventSynchronize);
    cudaEventQuery: Context => forward(cuEventQuery);
    cudaEventElapsedTime | cudaEventElapsedTime_v2: Context => forward(cuEventElapsedTime_v2);

    cudaStreamBeginCapture: Context => forward(cuStreamBeginCapture_v2);
    cudaStreamEndCapture: Context => forward(cuStreamEndCapture);
    cudaStreamIsCapturing: Context => forward(cuStreamIsCapturing);
    cudaStreamGetCaptureInfo in V11 | V12: Context => forward(cuStreamGetCaptureInfo);
    cudaStreamGetCaptureInfo in V13: Context => forward(cuStreamGetCaptureInfo_v3);
    cudaStreamGetCaptureInfo_v2: Context => forward(cuStreamGetCaptureInfo_v2);
    cudaStreamGetCaptureInfo_v3: Context => forward(cuStreamGetCaptureInfo_v3);
    cudaThreadExchangeStreamCaptureMode: Driver => forward(cuThreadExchangeStreamCaptureMode);
    cudaGraphInstantiate in V11: Context => forward(cuGraphInstantiate_v2);
    cudaGraphInstantiate in V12 | V13: Context => forward(cuGraphInstantiateWithFlags);
    cudaGraphInstantiateWithFlags: Context => forward(cuGraphInstantiateWithFlags);
    cudaGraphInstantiateWithParams: Context => forward(cuGraphInstantiateWithParams);
    cudaGraphUpload: Context => forward(cuGraphUpload);
    cudaGraphLaunch: Context => forward(cuGraphLaunch);
    cudaGraphDestroy: Context => forward(cuGraphDestroy);
    cudaGraphExecDestroy: Context => forward(cuGraphExecDestroy);
    cudaGraphCreate: Context => forward(cuGraphCreate);
    cudaGraphGetNodes: Context => forward(cuGraphGetNodes);
    cudaGraphGetRootNodes: Context => forward(cuGraphGetRootNodes);
    cudaGraphNodeGetType: Context => forward(cuGraphNodeGetType);
    cudaGraphAddEmptyNode: Context => forward(cuGraphAddEmptyNode);
    cudaGraphAddKernelNode: Context
        => call(graphs::add_kernel_node, node, graph, dependencies, dependency_count, params);
    cudaGraphAddMemsetNode: Context
        => call(graphs::add_memset_node, node, graph, dependencies, dependency_count, params);
    cudaGraphAddMemcpyNode: Context
        => call(graphs::add_copy_node, node, graph, dependencies, dependency_count, params);
    cudaGraphAddMemcpyNode1D: Context
        => call(graphs::add_linear_copy_node, node, graph, dependencies, dependency_count, dst, src, size, kind);
    cudaGraphKernelNodeSetParams: Context => call(graphs::set_kernel_node_params, node, params);
    cudaGraphExecKernelNodeSetParams: Context
        => call(graphs::set_executable_kernel_node_params, executable, node, params);
    cudaGraphAddHostNode: Context => forward(cuGraphAddHostNode);
    cudaGraphAddChildGraphNode: Context => forward(cuGraphAddChildGraphNode);
    cudaGraphAddEventRecordNode: Context => forward(cuGraphAddEventRecordNode);
    cudaGraphAddEventWaitNode: Context => forward(cuGraphAddEventWaitNode);
    cudaGraphAddDependencies in V11 | V12: Context => forward(cuGraphAddDependencies);
    cudaGraphAddDependencies in V13: Context => forward(cuGraphAddDependencies_v2);
    cudaGraphAddDependencies_v2: Context => forward(cuGraphAddDependencies_v2);
    cudaGraphGetEdges in V11 | V12: Context => forward(cuGraphGetEdges);
    cudaGraphGetEdges in V13: Context => forward(cuGraphGetEdges_v2);
    cudaGraphGetEdges_v2: Context => forward(cuGraphGetEdges_v2);
    cudaGraphClone: Context => forward(cuGraphClone);
    cudaGraphDestroyNode: Context => forward(cuGraphDestroyNode);
    cudaGraphNodeSetEnabled: Context => forward(cuGraphNodeSetEnabled);
    cudaGraphExecUpdate in V11: Context => call(graphs::update_executable_v11, executable, graph, error_node, result);
    cudaGraphExecUpdate in V12 | V13: Context => forward(cuGraphExecUpdate_v2);

    __cudaRegisterFatBinary: None => call(registration::register_fatbin, image);
    __cudaRegisterFatBinaryEnd: None => call(registration::accept_registration);
    // A texture or surface reference needs no state, as each function that binds one is unsupported.
    __cudaRegisterTexture | __cudaRegisterSurface: None => call(registration::accept_registration);
    __cudaRegisterFunction | __cudaRegisterVar: None
        => call(registration::register_symbol, fatbin, host_stub, unused, name);
    __cudaRegisterManagedVar: None
        => call(registration::register_managed_variable, fatbin, host_pointer, unused, name);
    __cudaUnregisterFatBinary: None => call(registration::unregister_fatbin, fatbin);
    __cudaInitModule: None => call(registration::init_module, fatbin);
    cudaGetSymbolAddress: Context => call(registration::get_symbol_address, address, symbol);
    cudaGetSymbolSize: Context => call(registration::get_symbol_size, size, symbol);
    cudaLibraryLoadData: Driver => forward(cuLibraryLoadData);
    cudaLibraryLoadFromFile: Driver => forward(cuLibraryLoadFromFile);
    cudaLibraryUnload: Driver => forward(cuLibraryUnload);
    cudaLibraryGetKernel: Driver => forward(cuLibraryGetKernel);
    cudaLibraryGetKernelCount: Driver => forward(cuLibraryGetKernelCount);
    cudaLibraryGetGlobal: Context => forward(cuLibraryGetGlobal);
    cudaLibraryGetManaged: Context => forward(cuLibraryGetManaged);

    __cudaPushCallConfiguration: None => call(kernels::push_configuration, grid, block, shared_size, stream);
    __cudaPopCallConfiguration: None => call(kernels::pop_configuration, grid, block, shared_size, stream);
    __cudaGetKernel: None => call(kernels::get_launch_handle, handle, host_stub);
    cudaLaunchKernel | __cudaLaunchKernel | cudaLaunchCooperativeKernel: Context
        => call(kernels::launch_kernel, host_stub, grid, block, args, shared_size, stream);
    cudaLaunchKernelExC: Context => call(kernels::launch_with_attributes, config, host_stub, args);
    cudaGetKernel: Context => call(kernels::get_kernel, kernel, host_stub);
    cudaGetFuncBySymbol: Context => call(kernels::get_function, function, host_stub);
    cudaFuncGetAttributes: Context => call(kernels::get_attributes, output, host_stub);
    cudaFuncSetAttribute: Context => call(kernels::set_attribute, host_stub, attribute, value);
    cudaFuncSetCacheConfig: Context => call(kernels::set_cache_config, host_stub, cache_config);
    cudaKernelSetAttributeForDevice: Driver
        => call(kernels::set_attribute_for_device, host_stub, attribute, value, device);
    cudaFuncSetSharedMemConfig: Context => forward(cuFuncSetSharedMemConfig);
    cudaFuncGetName: Context => forward(cuKernelGetName);
    cudaFuncGetParamInfo: Context => forward(cuKernelGetParamInfo);
    cudaFuncGetParamCount: Context => forward(cuKernelGetParamCount);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor: Context
        => forward(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, argument_count: 4);
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags: Context
        => forward(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags);
    cudaOccupancyAvailableDynamicSMemPerBlock: Context => forward(cuOccupancyAvailableDynamicSMemPerBlock);
    cudaOccupancyMaxActiveClusters: Context => forward(cuOccupancyMaxActiveClusters);
    cudaOccupancyMaxPotentialClusterSize: Context => forward(cuOccupancyMaxPotentialClusterSize);

    cudaGraphicsGLRegisterBuffer: Context => forward(cuGraphicsGLRegisterBuffer);
    cudaGraphicsGLRegisterImage: Context => forward(cuGraphicsGLRegisterImage);
    cudaGraphicsUnregisterResource: Context => forward(cuGraphicsUnregisterResource);
    cudaGraphicsMapResources: Context => forward(cuGraphicsMapResources);
    cudaGraphicsUnmapResources: Context => forward(cuGraphicsUnmapResources);
    cudaGraphicsResourceSetMapFlags: Context => forward(cuGraphicsResourceSetMapFlags_v2);
    cudaGraphicsResourceGetMappedPointer: Context => forward(cuGraphicsResourceGetMappedPointer_v2);
    cudaGraphicsSubResourceGetMappedArray: Context => forward(cuGraphicsSubResourceGetMappedArray);
    cudaGraphicsResourceGetMappedMipmappedArray: Context => forward(cuGraphicsResourceGetMappedMipmappedArray);
}

/// Whether callers of any major version may use `function`. A program registers its kernels even if it makes no
/// call, and needs the error functions to report that its version is unsupported.
pub fn is_version_independent(function: &Function) -> bool {
    use FunctionId::*;
    matches!(
        function.id(),
        __cudaRegisterFatBinary
            | __cudaRegisterFatBinaryEnd
            | __cudaRegisterFunction
            | __cudaRegisterHostVar
            | __cudaRegisterManagedVar
            | __cudaRegisterSurface
            | __cudaRegisterTexture
            | __cudaRegisterUnifiedTable
            | __cudaRegisterVar
            | __cudaUnregisterFatBinary
            | cudaGetErrorName
            | cudaGetErrorString
            | cudaGetLastError
            | cudaPeekAtLastError
    )
}

/// The handlers of one function.
#[derive(Clone)]
pub struct FunctionHandlers {
    /// The ID under which the function is listed: that of its name without `_ptsz` or `_ptds`.
    pub id: FunctionId,
    entries: Vec<&'static HandlerEntry>,
}

impl FunctionHandlers {
    /// Calls `get_version` only if the handler depends on the version.
    pub fn select(&self, get_version: impl FnOnce() -> RuntimeVersion) -> Option<&'static HandlerEntry> {
        if let [entry @ HandlerEntry { versions: [], .. }] = self.entries[..] {
            return Some(entry);
        }
        let version = get_version();
        self.entries.iter().copied().find(|entry| entry.versions.contains(&version))
    }
}

pub fn find_handlers(function: &Function) -> Option<&'static FunctionHandlers> {
    static BY_INDEX: LazyLock<Vec<Option<FunctionHandlers>>> = LazyLock::new(|| {
        let mut by_index = vec![None; FUNCTIONS.len()];
        for entry in HANDLERS {
            for &id in entry.functions {
                for function in [id.function()].into_iter().chain(find_per_thread_variant(id.function())) {
                    let handlers =
                        by_index[function.index].get_or_insert(FunctionHandlers { id, entries: Vec::new() });
                    handlers.entries.push(entry);
                }
            }
        }
        by_index
    });
    BY_INDEX[function.index].as_ref()
}
