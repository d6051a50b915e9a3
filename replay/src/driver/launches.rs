//! Validation of kernel launches and kernel nodes.

pub mod clusters;

use cutape_api::{HandleId, Status, ThreadNumber};
use cutape_args::{DriverKernelNodeEdit, LaunchDimensions};
use cutape_ptx::Kernel;
use cutape_trace::Device;
use cutape_tracker::{LaunchCommand, LaunchConfig, Rejection, ensure, ensure_valid, reject, rejection};

use super::{
    contexts::{ContextSettings, get_ordinal},
    devices::Devices,
    kernels::KernelView,
    modules::registers::validate_register_count,
    occupancy::OccupancyLimits,
    state::DriverState,
    variables::VariableAllocator,
};
use crate::{
    error::{Failure, ModelResult},
    handler::handlers,
};
use clusters::{is_load_balancing, resolve_clusters, validate_cluster_attributes};

handlers! {
    KernelLaunch, Context => |state, call, site| {
        let launch = LaunchCommand::from_call(call).ok_or_else(|| Rejection::from_null("config"))?;
        Launcher::new(state).prepare_launch(launch.function, launch.config, Some(&launch), call.thread)?;
        let result = validate_register_count(state, launch.function, get_volume(launch.config.block), call.thread, site);
        result.map_err(|failure| match failure {
            Failure::Status(rejection) if launch.attributes.is_cooperative => {
                rejection!(Status::COOPERATIVE_LAUNCH_TOO_LARGE, "no block can be resident: {}", rejection.reason()).into()
            }
            failure => failure,
        })
    };
}

/// The device attributes that every launch is checked against, cached to avoid a lookup by name.
pub struct LaunchLimits {
    max_grid: [u64; 3],
    max_block: [u64; 3],
    max_block_size: u64,
}

impl LaunchLimits {
    pub fn new(device: &Device) -> Self {
        Self {
            max_grid: ["MAX_GRID_DIM_X", "MAX_GRID_DIM_Y", "MAX_GRID_DIM_Z"]
                .map(|name| device.get_attribute(name)),
            max_block: ["MAX_BLOCK_DIM_X", "MAX_BLOCK_DIM_Y", "MAX_BLOCK_DIM_Z"]
                .map(|name| device.get_attribute(name)),
            max_block_size: device.get_attribute("MAX_THREADS_PER_BLOCK"),
        }
    }

    /// Returns the maximum number of threads in a block of `kernel`.
    pub fn get_max_block_size(&self, kernel: &Kernel) -> u64 {
        let declared = kernel.max_threads.or(kernel.required_threads);
        self.max_block_size.min(declared.map_or(u64::MAX, |block| get_volume(block.map(u64::from))))
    }

    #[inline]
    fn validate_dimensions(
        &self,
        kernel: &Kernel,
        LaunchConfig { grid, block, .. }: LaunchConfig,
    ) -> ModelResult {
        validate_extents("grid", grid, self.max_grid)?;
        validate_extents("block", block, self.max_block)?;
        let (block_size, max_block_size) = (get_volume(block), self.get_max_block_size(kernel));
        ensure_valid!(
            block_size <= max_block_size,
            "the block {block:?} has {block_size} threads; the limit of {} is {max_block_size}",
            if max_block_size < self.max_block_size { "the kernel's launch bounds" } else { "the device" }
        );
        if let Some(required) = kernel.required_threads {
            ensure_valid!(
                required.map(u64::from) == block,
                "the block is {block:?}, but the kernel's .reqntid requires {required:?}"
            );
        }
        Ok(())
    }
}

#[inline]
fn validate_extents(name: &str, extents: [u64; 3], max_extents: [u64; 3]) -> ModelResult {
    match (0..3).find(|axis| !(1..=max_extents[*axis]).contains(&extents[*axis])) {
        Some(axis) => reject!(
            Status::INVALID_VALUE,
            "the {name} is {extents:?}; its {} dimension must be in 1..={}",
            ["x", "y", "z"][axis],
            max_extents[axis]
        ),
        None => Ok(()),
    }
}

fn validate_shared_size(kernel: &KernelView, shared_size: u64) -> ModelResult {
    let max_size = kernel.get_max_dynamic_shared_size()?;
    if shared_size <= max_size {
        return Ok(());
    }
    let static_size = kernel.get_static_shared_size();
    let max_opt_in_size =
        kernel.get_device()?.get_attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN").saturating_sub(static_size);
    ensure_valid!(
        shared_size <= max_opt_in_size,
        "the dynamic shared memory is {shared_size} bytes; with {static_size} static bytes, the device's limit is {max_opt_in_size}"
    );
    reject!(
        Status::INVALID_VALUE,
        "the dynamic shared memory is {shared_size} bytes, but the kernel's limit is {max_size}; raise it, up to \
        {max_opt_in_size}, with the function attribute MAX_DYNAMIC_SHARED_SIZE_BYTES"
    )
}

#[inline]
pub fn get_volume(dimensions: [u64; 3]) -> u64 {
    dimensions.into_iter().fold(1, u64::saturating_mul)
}

/// The parts of the driver state that a launch uses.
pub struct Launcher<'a> {
    devices: &'a Devices,
    context_settings: &'a ContextSettings,
    variables: VariableAllocator<'a>,
}

impl<'a> Launcher<'a> {
    #[inline]
    pub fn new(state: &'a mut DriverState) -> Self {
        let DriverState { tracker, placement, backend, devices, context_settings, call_count, .. } = state;
        Self {
            devices,
            context_settings,
            variables: VariableAllocator::new(tracker, placement, backend, *call_count),
        }
    }

    pub fn prepare_kernel_node(self, call: &DriverKernelNodeEdit) -> ModelResult {
        let node = call.launch().ok_or_else(|| Rejection::from_null("launch"))?;
        let config = LaunchDimensions::from(node).into();
        self.prepare_launch(node.function(), config, None, call.thread)
    }

    /// Validates a `launch` or, for `None`, a kernel node. If the kernel will execute, also gives an address to each variable that it uses.
    fn prepare_launch(
        mut self,
        function: Option<HandleId>,
        config: LaunchConfig,
        launch: Option<&LaunchCommand>,
        thread: ThreadNumber,
    ) -> ModelResult {
        let tracker = &*self.variables.tracker;
        let kernel = KernelView::new(tracker, self.devices, function, thread)?;
        let context = kernel.get_context()?;
        let ordinal = get_ordinal(&tracker.contexts, context)?;
        self.devices.get_launch_limits(ordinal)?.validate_dimensions(kernel.metadata, config)?;
        if config.shared_size > 0 {
            validate_shared_size(&kernel, config.shared_size)?;
        }
        let config = resolve_clusters(&kernel, config)?;
        if let Some(launch) = launch {
            validate_cluster_attributes(&kernel, &config, &launch.attributes)?;
        }
        if let Some(launch) = launch.filter(|launch| launch.attributes.is_cooperative) {
            self.devices.ensure_supported(ordinal, "COOPERATIVE_LAUNCH")?;
            let limits = OccupancyLimits::new(&kernel, self.context_settings)?;
            let is_load_balancing = is_load_balancing(&kernel, launch.attributes.scheduling_policy);
            let max_block_count =
                match (config.cluster, limits.count_resident_clusters(&config, is_load_balancing)) {
                    (Some(cluster), Some(cluster_count)) => {
                        cluster_count * get_volume(cluster.map(u64::from))
                    }
                    _ => limits.get_resident_grid_size(get_volume(config.block), config.shared_size),
                };
            let block_count = get_volume(config.grid);
            ensure!(
                block_count <= max_block_count,
                Status::COOPERATIVE_LAUNCH_TOO_LARGE,
                "the grid has {block_count} blocks, but only {max_block_count} can be resident at once"
            );
        }
        if self.variables.executes_kernels && kernel.has_ptx() && !kernel.metadata.variables.is_empty() {
            self.variables.allocate_kernel_variables(function, context)?;
        }
        Ok(())
    }
}
