//! A cooperative launch fails if its blocks cannot all be resident, whichever function launches it.

use std::ptr::null_mut;

use cudarc::driver::{
    CudaContext, result,
    sys::{self, CUdevice_attribute, CUlaunchAttributeID, CUresult},
};

const EMPTY_KERNEL: &std::ffi::CStr =
    c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry empty() { ret; }";
const BLOCK_SIZE: u32 = 32;

fn launch_cooperative_kernel(function: sys::CUfunction, grid_size: u32) -> CUresult {
    // SAFETY: `function` is live, and has no parameters.
    unsafe {
        sys::cuLaunchCooperativeKernel(function, grid_size, 1, 1, BLOCK_SIZE, 1, 1, 0, null_mut(), null_mut())
    }
}

fn launch_with_attribute(function: sys::CUfunction, grid_size: u32, is_cooperative: bool) -> CUresult {
    // SAFETY: all-zero bytes are a valid `CUlaunchAttribute`.
    let mut attribute: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
    attribute.id = CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = is_cooperative.into();
    let config = sys::CUlaunchConfig {
        gridDimX: grid_size,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: BLOCK_SIZE,
        blockDimY: 1,
        blockDimZ: 1,
        sharedMemBytes: 0,
        hStream: null_mut(),
        attrs: &raw mut attribute,
        numAttrs: 1,
    };
    // SAFETY: `function` is live and has no parameters, and `attribute` outlives the call.
    unsafe { sys::cuLaunchKernelEx(&config, function, null_mut(), null_mut()) }
}

#[cutape::test]
fn a_cooperative_grid_must_fit_on_the_device() {
    let context = CudaContext::new(0).unwrap();
    // SAFETY: the image is NUL-terminated PTX, and the module is unloaded only at the end of the test.
    let (module, function, blocks_per_multiprocessor) = unsafe {
        let module = result::module::load_data(EMPTY_KERNEL.as_ptr().cast()).unwrap();
        let function = result::module::get_function(module, c"empty".into()).unwrap();
        let block_count =
            result::occupancy::max_active_block_per_multiprocessor(function, BLOCK_SIZE as i32, 0);
        (module, function, block_count.unwrap())
    };
    let multiprocessor_count =
        context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).unwrap();
    let max_grid_size = (blocks_per_multiprocessor * multiprocessor_count) as u32;

    for (grid_size, expected) in [
        (max_grid_size, CUresult::CUDA_SUCCESS),
        (max_grid_size + 1, CUresult::CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE),
    ] {
        assert_eq!(launch_cooperative_kernel(function, grid_size), expected, "grid_size = {grid_size}");
        assert_eq!(launch_with_attribute(function, grid_size, true), expected, "grid_size = {grid_size}");
        assert_eq!(
            launch_with_attribute(function, grid_size, false),
            CUresult::CUDA_SUCCESS,
            "grid_size = {grid_size}"
        );
    }

    context.synchronize().unwrap();
    // SAFETY: no launch of the module's kernel is pending.
    unsafe { result::module::unload(module).unwrap() };
}
