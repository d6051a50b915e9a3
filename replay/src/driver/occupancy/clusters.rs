//! The number of thread block clusters that fit on a device.

use cutape_args::{
    CuLaunchKernelExConfigFields, CuOccupancyMaxActiveClusters, CuOccupancyMaxPotentialClusterSize,
};
use cutape_tracker::{LaunchAttributes, LaunchConfig, Rejection, ensure_valid};

use super::{KernelView, OccupancyLimits};
use crate::{
    driver::launches::{
        clusters::{get_max_cluster_size, is_load_balancing, resolve_clusters, validate_cluster_attributes},
        get_volume,
    },
    error::{ModelError, ModelResult},
    handler::set_output,
};

/// The blocks of a cluster run in one group of multiprocessors. These are the group sizes of one measured H100.
const GROUP_SIZES: [u64; 12] = [18, 18, 16, 16, 16, 16, 16, 8, 2, 2, 2, 2];
/// In a launch with clusters, a multiprocessor holds at most this many blocks.
const MAX_BLOCKS_PER_MULTIPROCESSOR: u64 = 8;

impl OccupancyLimits {
    /// Returns the number of clusters of `config` that can be resident at once, or `None` if the device's groups are
    /// unknown. Unless `is_load_balancing`, the blocks of a cluster need a multiprocessor each.
    pub fn count_resident_clusters(&self, config: &LaunchConfig, is_load_balancing: bool) -> Option<u64> {
        let Some(size) = config.cluster.map(|cluster| get_volume(cluster.map(u64::from))) else {
            return Some(0);
        };
        let block_count = self
            .get_resident_block_count(get_volume(config.block), config.shared_size)
            .min(MAX_BLOCKS_PER_MULTIPROCESSOR);
        let usable_groups =
            GROUP_SIZES.into_iter().filter(|group_size| is_load_balancing || *group_size >= size);
        (self.multiprocessor_count == GROUP_SIZES.iter().sum::<u64>())
            .then(|| usable_groups.map(|group_size| group_size * block_count / size).sum())
    }
}

/// Returns the launch that `config` describes, and whether its scheduling policy is load balancing.
fn validate_config(
    kernel: &KernelView,
    config: Option<CuLaunchKernelExConfigFields>,
) -> ModelResult<(LaunchConfig, bool)> {
    let (config, attributes) =
        LaunchAttributes::from_config(config.ok_or_else(|| Rejection::from_null("config"))?);
    let LaunchConfig { grid, block, .. } = config;
    ensure_valid!(
        !grid.contains(&0) && !block.contains(&0),
        "the grid {grid:?} or the block {block:?} has a dimension of 0"
    );
    let config = resolve_clusters(kernel, config)?;
    validate_cluster_attributes(kernel, &config, &attributes)?;
    Ok((config, is_load_balancing(kernel, attributes.scheduling_policy)))
}

pub fn write_cluster_count(
    kernel: &KernelView,
    limits: &OccupancyLimits,
    call: &mut CuOccupancyMaxActiveClusters,
) -> ModelResult {
    let (config, is_load_balancing) = validate_config(kernel, call.config())?;
    let cluster_count =
        limits.count_resident_clusters(&config, is_load_balancing).ok_or(ModelError::NeedsTrace)?;
    set_output!(call.set_clusters(cluster_count))
}

pub fn write_max_cluster_size(
    kernel: &KernelView,
    limits: &OccupancyLimits,
    call: &mut CuOccupancyMaxPotentialClusterSize,
) -> ModelResult {
    let (config, _) = validate_config(kernel, call.config())?;
    if kernel.get_device()?.get_attribute("CLUSTER_LAUNCH") == 0 {
        return Err(ModelError::NeedsTrace.into());
    }
    let is_resident = limits.get_resident_block_count(get_volume(config.block), config.shared_size) > 0;
    set_output!(call.set_size(if is_resident { get_max_cluster_size(kernel) } else { 0 }))
}
