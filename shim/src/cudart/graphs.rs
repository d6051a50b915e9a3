//! The graph functions whose parameters differ between the runtime and the driver.
//!
//! In each function that adds a node, `node` receives the new handle, and `dependencies` is an array of
//! `dependency_count` node handles.

use cutape_args::FunctionId::*;
use cutape_tracker::ensure_valid;

use super::{
    Result, RuntimeCall,
    arguments::{In, Out, Ptr},
    copies::{Copy3DParams, MemcpyKind},
    kernels::Dim3,
};
use crate::abi::words;

/// `cudaKernelNodeParams`. The driver's `CUDA_KERNEL_NODE_PARAMS` begins with the same fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelNodeParams {
    kernel: Ptr,
    grid: Dim3,
    block: Dim3,
    shared_size: u32,
    args: Ptr,
    extra: Ptr,
}

#[cfg(test)]
super::signatures::describe_struct!(KernelNodeParams { kernel, grid, block, shared_size, args, extra });

impl KernelNodeParams {
    /// Replaces the host stub with its `CUfunction`.
    fn to_driver_params(self, call: &RuntimeCall) -> Result<Self> {
        Ok(Self { kernel: call.resolve_function(self.kernel)?, ..self })
    }
}

/// # Safety
/// `dependencies` and the pointers in `params` must be valid for `cudaGraphAddKernelNode`.
pub unsafe fn add_kernel_node(
    call: &RuntimeCall,
    node: Out<Ptr>,
    graph: Ptr,
    dependencies: Ptr,
    dependency_count: u64,
    params: In<KernelNodeParams>,
) -> Result {
    let params = params.read()?.to_driver_params(call)?;
    // SAFETY: by this function's contract.
    unsafe {
        call.call_driver(cuGraphAddKernelNode, words![node, graph, dependencies, dependency_count, &params])
    }
}

/// # Safety
/// The pointers in `params` must be valid for `cudaGraphKernelNodeSetParams`.
pub unsafe fn set_kernel_node_params(call: &RuntimeCall, node: Ptr, params: In<KernelNodeParams>) -> Result {
    let params = params.read()?.to_driver_params(call)?;
    // SAFETY: by this function's contract.
    unsafe { call.call_driver(cuGraphKernelNodeSetParams, words![node, &params]) }
}

/// # Safety
/// The pointers in `params` must be valid for `cudaGraphExecKernelNodeSetParams`.
pub unsafe fn set_executable_kernel_node_params(
    call: &RuntimeCall,
    executable: Ptr,
    node: Ptr,
    params: In<KernelNodeParams>,
) -> Result {
    let params = params.read()?.to_driver_params(call)?;
    // SAFETY: by this function's contract.
    unsafe { call.call_driver(cuGraphExecKernelNodeSetParams, words![executable, node, &params]) }
}

/// # Safety
/// `dependencies` and `params` must be valid for `cudaGraphAddMemsetNode`.
pub unsafe fn add_memset_node(
    call: &RuntimeCall,
    node: Out<Ptr>,
    graph: Ptr,
    dependencies: Ptr,
    dependency_count: u64,
    params: Ptr,
) -> Result {
    let context = call.ensure_context()?;
    // SAFETY: by this function's contract; `cudaMemsetParams` has the driver's layout.
    unsafe {
        call.call_driver(
            cuGraphAddMemsetNode,
            words![node, graph, dependencies, dependency_count, params, context],
        )
    }
}

/// # Safety
/// `dependencies` and the pointers in `params` must be valid for `cudaGraphAddMemcpyNode`.
pub unsafe fn add_copy_node(
    call: &RuntimeCall,
    node: Out<Ptr>,
    graph: Ptr,
    dependencies: Ptr,
    dependency_count: u64,
    params: In<Copy3DParams>,
) -> Result {
    let (copy, context) = (params.read()?.to_driver_params(call)?, call.ensure_context()?);
    // SAFETY: by this function's contract.
    unsafe {
        call.call_driver(
            cuGraphAddMemcpyNode,
            words![node, graph, dependencies, dependency_count, &copy, context],
        )
    }
}

/// # Safety
/// `dependencies`, `dst` and `src` must be valid for `cudaGraphAddMemcpyNode1D`.
#[allow(clippy::too_many_arguments)]
pub unsafe fn add_linear_copy_node(
    call: &RuntimeCall,
    node: Out<Ptr>,
    graph: Ptr,
    dependencies: Ptr,
    dependency_count: u64,
    dst: Ptr,
    src: Ptr,
    size: u64,
    kind: MemcpyKind,
) -> Result {
    let params = Copy3DParams::from_linear(dst, src, size, kind);
    // SAFETY: by this function's contract.
    unsafe { add_copy_node(call, node, graph, dependencies, dependency_count, In::from(&params)) }
}

/// `CUgraphExecUpdateResultInfo`.
#[repr(C)]
struct UpdateResultInfo {
    result: u32,
    error_node: Ptr,
    error_from_node: Ptr,
}

/// Handles `cudaGraphExecUpdate` of runtime 11, which has two outputs in place of a struct.
pub fn update_executable_v11(
    call: &RuntimeCall,
    executable: Ptr,
    graph: Ptr,
    error_node: Out<Ptr>,
    result: Out<u32>,
) -> Result {
    /// `cudaGraphExecUpdateError`.
    const UPDATE_ERROR: u32 = 1;
    ensure_valid!(!result.is_null(), "`result` is null");
    let mut info =
        UpdateResultInfo { result: UPDATE_ERROR, error_node: Ptr::NULL, error_from_node: Ptr::NULL };
    // SAFETY: the model validates the handles, and `info` has the driver's layout.
    let status = unsafe { call.call_driver(cuGraphExecUpdate_v2, words![executable, graph, &mut info]) };
    // `error_node` is optional.
    _ = error_node.write(info.error_node);
    result.write(info.result).and(status)
}
