//! Kernel launches and kernel attributes.

use std::{cell::RefCell, mem::ManuallyDrop};

use cutape_api::{Status, constants::FUNCTION_ATTRIBUTE};
use cutape_args::FunctionId::*;
use cutape_tracker::{ensure, ensure_valid, rejection};
use smallvec::SmallVec;

use super::{
    Result, RuntimeCall, RuntimeError,
    arguments::{In, Out, Ptr},
    attribute_structs::{AttributeStruct, FieldGroup::*},
    contexts::get_current_device,
    driver::get_enum_value,
    errors::{INVALID_CONFIGURATION, INVALID_DEVICE_FUNCTION, MISSING_CONFIGURATION},
    registration,
    version::RuntimeVersion::{V11, V12, V13},
};
use crate::abi::{ArgPtr, words};

/// `dim3`.
pub type Dim3 = [u32; 3];

/// `cudaLaunchConfig_t`. The driver's `CUlaunchConfig` has the same layout, but only 4 bytes of `shared_size`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchConfig {
    grid: Dim3,
    block: Dim3,
    shared_size: u64,
    stream: Ptr,
    attributes: Ptr,
    attribute_count: u32,
}

#[cfg(test)]
super::signatures::describe_struct!(LaunchConfig {
    grid,
    block,
    shared_size,
    stream,
    attributes,
    attribute_count
});

/// `cudaFuncAttributes`.
#[rustfmt::skip]
pub const KERNEL_ATTRIBUTES: AttributeStruct = AttributeStruct { header_size: 0, groups: &[
    Sizes("SHARED_SIZE_BYTES CONST_SIZE_BYTES LOCAL_SIZE_BYTES"),
    Ints("MAX_THREADS_PER_BLOCK NUM_REGS PTX_VERSION BINARY_VERSION CACHE_MODE_CA MAX_DYNAMIC_SHARED_SIZE_BYTES
        PREFERRED_SHARED_MEMORY_CARVEOUT"),
    IntsSince(12000, "CLUSTER_SIZE_MUST_BE_SET REQUIRED_CLUSTER_WIDTH REQUIRED_CLUSTER_HEIGHT REQUIRED_CLUSTER_DEPTH
        CLUSTER_SCHEDULING_POLICY_PREFERENCE NON_PORTABLE_CLUSTER_SIZE_ALLOWED"),
    IntsSince(13030, "DEVICE_NODE_UPDATE_SUPPORTED"), IntsSince(13040, "SHARED_MEMORY_MODE"),
]};

/// The values between `<<<` and `>>>`.
struct CallConfiguration {
    grid: Dim3,
    block: Dim3,
    shared_size: u64,
    stream: Ptr,
}

thread_local! {
    /// This is a stack because evaluating a launch's arguments may make another launch. It has no destructor, so it
    /// still works while the thread's other destructors run.
    static CONFIGURATION_STACK: ManuallyDrop<RefCell<SmallVec<CallConfiguration, 4>>> = ManuallyDrop::default();
}

pub fn push_configuration(_: &RuntimeCall, grid: Dim3, block: Dim3, shared_size: u64, stream: Ptr) {
    CONFIGURATION_STACK
        .with(|stack| stack.borrow_mut().push(CallConfiguration { grid, block, shared_size, stream }));
}

pub fn pop_configuration(
    _: &RuntimeCall,
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared_size: Out<u64>,
    stream: Out<Ptr>,
) -> Result {
    let configuration = CONFIGURATION_STACK
        .with(|stack| stack.borrow_mut().pop())
        .ok_or_else(|| rejection!(MISSING_CONFIGURATION, "a kernel's host stub was called without <<<>>>"))?;
    grid.write(configuration.grid)
        .and(block.write(configuration.block))
        .and(shared_size.write(configuration.shared_size))
        .and(stream.write(configuration.stream))
}

/// Handles `__cudaGetKernel`. nvcc's generated code caches the handle forever and only launches it, so the host
/// stub itself is returned, which stays valid after a fork.
pub fn get_launch_handle(_: &RuntimeCall, handle: Out<Ptr>, host_stub: Ptr) -> Result {
    handle.write(host_stub)
}

impl RuntimeCall {
    /// Converts the driver's `error` for a launch. Versions before 13 return `cudaErrorInvalidConfiguration` if
    /// `grid` or `block` exceeds the device's limits.
    fn convert_launch_error(&self, error: RuntimeError, grid: Dim3, block: Dim3) -> RuntimeError {
        // The device attributes 1 to 7 limit the threads of a block, the block dimensions and the grid dimensions.
        let sizes = [block.into_iter().fold(1, u32::saturating_mul)].into_iter().chain(block).chain(grid);
        let is_out_of_range = |(attribute, size): (i32, u32)| {
            let mut max_size = 0;
            let result = get_current_device()
                .and_then(|device| self.cuDeviceGetAttribute(&mut max_size, attribute, device));
            result.is_ok() && !(1..=max_size.cast_unsigned()).contains(&size)
        };
        let may_convert = error.status() == Status::INVALID_VALUE && self.get_version() < V13;
        if may_convert && (1..).zip(sizes).any(is_out_of_range) {
            error.with_status(INVALID_CONFIGURATION)
        } else {
            error
        }
    }

    /// Returns the `CUfunction` of `host_stub` in the current context.
    pub fn resolve_function(&self, host_stub: Ptr) -> Result<Ptr> {
        let mut function = Ptr::NULL;
        self.cuKernelGetFunction(&mut function, self.resolve_kernel(host_stub)?)?;
        Ok(function)
    }
}

/// # Safety
/// `args` must be null, or point to an array with a valid pointer for each parameter of the kernel.
pub unsafe fn launch_kernel(
    call: &RuntimeCall,
    host_stub: Ptr,
    grid: Dim3,
    block: Dim3,
    args: Ptr,
    shared_size: u64,
    stream: Ptr,
) -> Result {
    let id = if call.id == cudaLaunchCooperativeKernel { cuLaunchCooperativeKernel } else { cuLaunchKernel };
    let (kernel, [grid_x, grid_y, grid_z], [block_x, block_y, block_z]) =
        (call.resolve_kernel(host_stub)?, grid, block);
    let words = words![
        kernel,
        grid_x,
        grid_y,
        grid_z,
        block_x,
        block_y,
        block_z,
        shared_size,
        stream,
        args,
        Ptr::NULL
    ];
    // SAFETY: by this function's contract.
    unsafe { call.call_driver(id, words) }.map_err(|error| call.convert_launch_error(error, grid, block))
}

/// # Safety
/// `args` must be valid for [`launch_kernel`], and `config` must point to `attribute_count` attributes.
pub unsafe fn launch_with_attributes(
    call: &RuntimeCall,
    config: In<LaunchConfig>,
    host_stub: Ptr,
    args: Ptr,
) -> Result {
    let (config, kernel) = (config.read()?, call.resolve_kernel(host_stub)?);
    // SAFETY: by this function's contract.
    unsafe { call.call_driver(cuLaunchKernelEx, words![&config, kernel, args, Ptr::NULL]) }
        .map_err(|error| call.convert_launch_error(error, config.grid, config.block))
}

fn ensure_kernel(host_stub: Ptr) -> Result {
    ensure!(
        registration::is_kernel(host_stub),
        INVALID_DEVICE_FUNCTION,
        "the address is not that of a __global__ function"
    );
    Ok(())
}

pub fn get_kernel(call: &RuntimeCall, kernel: Out<Ptr>, host_stub: Ptr) -> Result {
    ensure_kernel(host_stub)?;
    kernel.write(call.resolve_kernel(host_stub)?)
}

pub fn get_function(call: &RuntimeCall, function: Out<Ptr>, host_stub: Ptr) -> Result {
    ensure_kernel(host_stub)?;
    function.write(call.resolve_function(host_stub)?)
}

/// # Safety
/// `output` must be null, or point to a writable `cudaFuncAttributes` of the caller's runtime version.
pub unsafe fn get_attributes(call: &RuntimeCall, output: Ptr, host_stub: Ptr) -> Result {
    ensure_valid!(output != Ptr::NULL, "the output pointer is null");
    let (kernel, device, version) =
        (call.resolve_kernel(host_stub)?, get_current_device()?, call.get_version());
    let bytes = KERNEL_ATTRIBUTES.encode(call.get_release_number()?, Vec::new(), |name| {
        // The model supports neither a node update from the device nor any mode but the default.
        if matches!(name, "DEVICE_NODE_UPDATE_SUPPORTED" | "SHARED_MEMORY_MODE") {
            return Ok(0);
        }
        let (mut value, attribute) = (0, get_enum_value(&FUNCTION_ATTRIBUTE, name));
        match version {
            V11 | V12 => call.cuFuncGetAttribute(&mut value, attribute, kernel),
            V13 => call.cuKernelGetAttribute(&mut value, attribute, kernel, device),
        }?;
        Ok(value)
    })?;
    // SAFETY: by this function's contract; `bytes` is a prefix of that struct.
    unsafe { ArgPtr::from_address(output.0 as usize).write_bytes(&bytes) };
    Ok(())
}

pub fn set_attribute(call: &RuntimeCall, host_stub: Ptr, attribute: i32, value: i32) -> Result {
    match call.get_version() {
        V11 | V12 => call.cuFuncSetAttribute(call.resolve_kernel(host_stub)?, attribute, value),
        V13 => set_attribute_for_device(call, host_stub, attribute, value, get_current_device()?),
    }
}

pub fn set_attribute_for_device(
    call: &RuntimeCall,
    host_stub: Ptr,
    attribute: i32,
    value: i32,
    device: i32,
) -> Result {
    call.cuKernelSetAttribute(attribute, value, call.resolve_kernel(host_stub)?, device)
}

pub fn set_cache_config(call: &RuntimeCall, host_stub: Ptr, cache_config: i32) -> Result {
    let kernel = call.resolve_kernel(host_stub)?;
    match call.get_version() {
        V11 | V12 => call.cuFuncSetCacheConfig(kernel, cache_config),
        V13 => call.cuKernelSetCacheConfig(kernel, cache_config, get_current_device()?),
    }
}
