//! `cudaDeviceProp`, from the device's attributes.

use cutape_api::{Status, constants::DEVICE_ATTRIBUTE};
use cutape_args::FunctionId;
use cutape_tracker::ensure_valid;

use super::{
    Result, RuntimeCall,
    arguments::Ptr,
    attribute_structs::{AttributeStruct, FieldGroup::*},
    driver::get_enum_value,
    version::RuntimeVersion::{self, V11, V12, V13},
};
use crate::abi::{ArgPtr, words};

/// The header ends with `totalGlobalMem`.
#[rustfmt::skip]
pub const DEVICE_PROPERTIES: AttributeStruct = AttributeStruct { header_size: 296, groups: &[
    Sizes("MAX_SHARED_MEMORY_PER_BLOCK"), Ints("MAX_REGISTERS_PER_BLOCK WARP_SIZE"), Sizes("MAX_PITCH"),
    Ints("MAX_THREADS_PER_BLOCK MAX_BLOCK_DIM_X MAX_BLOCK_DIM_Y MAX_BLOCK_DIM_Z"),
    Ints("MAX_GRID_DIM_X MAX_GRID_DIM_Y MAX_GRID_DIM_Z"), IntsBefore(13000, "CLOCK_RATE"),
    Sizes("TOTAL_CONSTANT_MEMORY"), Ints("COMPUTE_CAPABILITY_MAJOR COMPUTE_CAPABILITY_MINOR"),
    Sizes("TEXTURE_ALIGNMENT TEXTURE_PITCH_ALIGNMENT"), IntsBefore(13000, "GPU_OVERLAP"),
    Ints("MULTIPROCESSOR_COUNT"), IntsBefore(13000, "KERNEL_EXEC_TIMEOUT"),
    Ints("INTEGRATED CAN_MAP_HOST_MEMORY"), IntsBefore(13000, "COMPUTE_MODE"),
    Ints("MAXIMUM_TEXTURE1D_WIDTH MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH"),
    IntsBefore(13000, "MAXIMUM_TEXTURE1D_LINEAR_WIDTH"),
    Ints("MAXIMUM_TEXTURE2D_WIDTH MAXIMUM_TEXTURE2D_HEIGHT
        MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT
        MAXIMUM_TEXTURE2D_LINEAR_WIDTH MAXIMUM_TEXTURE2D_LINEAR_HEIGHT MAXIMUM_TEXTURE2D_LINEAR_PITCH
        MAXIMUM_TEXTURE2D_GATHER_WIDTH MAXIMUM_TEXTURE2D_GATHER_HEIGHT
        MAXIMUM_TEXTURE3D_WIDTH MAXIMUM_TEXTURE3D_HEIGHT MAXIMUM_TEXTURE3D_DEPTH
        MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE
        MAXIMUM_TEXTURECUBEMAP_WIDTH MAXIMUM_TEXTURE1D_LAYERED_WIDTH MAXIMUM_TEXTURE1D_LAYERED_LAYERS
        MAXIMUM_TEXTURE2D_LAYERED_WIDTH MAXIMUM_TEXTURE2D_LAYERED_HEIGHT MAXIMUM_TEXTURE2D_LAYERED_LAYERS
        MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS
        MAXIMUM_SURFACE1D_WIDTH MAXIMUM_SURFACE2D_WIDTH MAXIMUM_SURFACE2D_HEIGHT
        MAXIMUM_SURFACE3D_WIDTH MAXIMUM_SURFACE3D_HEIGHT MAXIMUM_SURFACE3D_DEPTH
        MAXIMUM_SURFACE1D_LAYERED_WIDTH MAXIMUM_SURFACE1D_LAYERED_LAYERS
        MAXIMUM_SURFACE2D_LAYERED_WIDTH MAXIMUM_SURFACE2D_LAYERED_HEIGHT MAXIMUM_SURFACE2D_LAYERED_LAYERS
        MAXIMUM_SURFACECUBEMAP_WIDTH MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS"),
    Sizes("SURFACE_ALIGNMENT"),
    Ints("CONCURRENT_KERNELS ECC_ENABLED PCI_BUS_ID PCI_DEVICE_ID PCI_DOMAIN_ID TCC_DRIVER ASYNC_ENGINE_COUNT
        UNIFIED_ADDRESSING"),
    IntsBefore(13000, "MEMORY_CLOCK_RATE"),
    Ints("GLOBAL_MEMORY_BUS_WIDTH L2_CACHE_SIZE MAX_PERSISTING_L2_CACHE_SIZE MAX_THREADS_PER_MULTIPROCESSOR
        STREAM_PRIORITIES_SUPPORTED GLOBAL_L1_CACHE_SUPPORTED LOCAL_L1_CACHE_SUPPORTED"),
    Sizes("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
    Ints("MAX_REGISTERS_PER_MULTIPROCESSOR MANAGED_MEMORY MULTI_GPU_BOARD MULTI_GPU_BOARD_GROUP_ID
        HOST_NATIVE_ATOMIC_SUPPORTED"),
    IntsBefore(13000, "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO"),
    Ints("PAGEABLE_MEMORY_ACCESS CONCURRENT_MANAGED_ACCESS COMPUTE_PREEMPTION_SUPPORTED
        CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM COOPERATIVE_LAUNCH"),
    IntsBefore(13000, "COOPERATIVE_MULTI_DEVICE_LAUNCH"), Sizes("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    Ints("PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES DIRECT_MANAGED_MEM_ACCESS_FROM_HOST
        MAX_BLOCKS_PER_MULTIPROCESSOR MAX_ACCESS_POLICY_WINDOW_SIZE"),
    Sizes("RESERVED_SHARED_MEMORY_PER_BLOCK"),
    IntsSince(12000, "HOST_REGISTER_SUPPORTED SPARSE_CUDA_ARRAY_SUPPORTED READ_ONLY_HOST_REGISTER_SUPPORTED
        TIMELINE_SEMAPHORE_INTEROP_SUPPORTED MEMORY_POOLS_SUPPORTED GPU_DIRECT_RDMA_SUPPORTED
        GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS GPU_DIRECT_RDMA_WRITES_ORDERING MEMPOOL_SUPPORTED_HANDLE_TYPES
        DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED IPC_EVENT_SUPPORTED CLUSTER_LAUNCH UNIFIED_FUNCTION_POINTERS"),
    IntsSince(13000, "NUMA_CONFIG NUMA_ID MPS_ENABLED HOST_NUMA_ID GPU_PCI_DEVICE_ID GPU_PCI_SUBSYSTEM_ID
        HOST_NUMA_MULTINODE_IPC_SUPPORTED"),
]};

/// Returns the release whose `cudaDeviceProp` the function `id` of runtime `version` writes. Runtime 12 added
/// the `_v2` function for its own layout.
pub fn get_layout_release(id: FunctionId, version: RuntimeVersion) -> i32 {
    match (id, version) {
        (FunctionId::cudaGetDeviceProperties_v2, _) => 12000,
        (_, V11 | V12) => 11000,
        (_, V13) => 13000,
    }
}

/// # Safety
/// `output` must be null, or point to a writable `cudaDeviceProp` of the caller's runtime version.
pub unsafe fn get_device_properties(call: &RuntimeCall, output: Ptr, device: i32) -> Result {
    ensure_valid!(output != Ptr::NULL, "the output pointer is null");
    // The LUID and its node mask are used only on Windows.
    let (mut name, mut uuid, luid_fields, mut total_memory) = ([0_u8; 256], [0; 16], [0; 16], 0);
    let name_capacity = name.len() as u32;
    // SAFETY: `name` has `name_capacity` bytes.
    unsafe { call.call_driver(FunctionId::cuDeviceGetName, words![&mut name, name_capacity, device]) }?;
    call.cuDeviceGetUuid_v2(&mut uuid, device)?;
    call.cuDeviceTotalMem_v2(&mut total_memory, device)?;
    let header = [&name[..], &uuid, &luid_fields, &total_memory.to_le_bytes()].concat();
    let bytes =
        DEVICE_PROPERTIES.encode(get_layout_release(call.id, call.get_version()), header, |name| {
            let mut value = 0;
            match call.cuDeviceGetAttribute(&mut value, get_enum_value(&DEVICE_ATTRIBUTE, name), device) {
                // The value stays 0 if the recorded driver is older than the attribute.
                Err(error) if error.status() != Status::INVALID_VALUE => Err(error),
                _ => Ok(value),
            }
        })?;
    // SAFETY: by this function's contract; `bytes` is a prefix of that struct.
    unsafe { ArgPtr::from_address(output.0 as usize).write_bytes(&bytes) };
    Ok(())
}
