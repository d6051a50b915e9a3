//! The checks of a launch's thread block clusters, and the cluster attributes of a function.

use cutape_api::Status;
use cutape_tracker::{LaunchAttributes, LaunchConfig, ensure, ensure_valid, reject};

use super::{KernelView, get_volume};
use crate::error::ModelResult;

const MAX_PORTABLE_SIZE: u64 = 8;
const MAX_SIZE: u64 = 16;
const NON_PORTABLE_SIZE_ALLOWED: &str = "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED";
/// The last value of `CUclusterSchedulingPolicy`.
const LOAD_BALANCING_POLICY: u64 = 2;

/// Returns the largest number of blocks that the device allows in a cluster of `kernel`.
pub fn get_max_cluster_size(kernel: &KernelView) -> u64 {
    if kernel.get_setting(NON_PORTABLE_SIZE_ALLOWED).unwrap_or(0) == 0 { MAX_PORTABLE_SIZE } else { MAX_SIZE }
}

/// Returns the axis of the cluster dimension that the attribute `name` holds.
fn find_axis(name: &str) -> Option<usize> {
    ["_WIDTH", "_HEIGHT", "_DEPTH"].iter().position(|suffix| name.ends_with(suffix))
}

/// Returns the cluster attribute `name` of a kernel that has PTX.
pub fn derive_cluster_attribute(kernel: &KernelView, name: &str) -> u64 {
    let setting = kernel.get_setting(name).unwrap_or(0);
    match (name, find_axis(name)) {
        (_, Some(axis)) => kernel.get_required_cluster().map_or(0, |cluster| cluster[axis].into()),
        (NON_PORTABLE_SIZE_ALLOWED, _) => (setting != 0).into(),
        ("CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET", _) => kernel.metadata.cluster.is_explicit.into(),
        _ => setting,
    }
}

/// Validates a new `value` for the cluster attribute with the short `name`, of a kernel that has PTX.
pub fn validate_cluster_setting(kernel: &KernelView, name: &str, value: i32) -> ModelResult {
    match (name, find_axis(name)) {
        (_, Some(axis)) => {
            ensure_valid!(value >= 0, "`value` is {value}, which is negative");
            if let Some(required) = kernel.metadata.cluster.required_dimensions {
                ensure_valid!(
                    value as u32 == required[axis],
                    "`value` is {value}, but the kernel's .reqnctapercluster is {required:?}"
                );
            }
            Ok(())
        }
        ("CLUSTER_SCHEDULING_POLICY_PREFERENCE", _) => validate_scheduling_policy(value as u64),
        ("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", _) => Ok(()),
        _ => reject!(Status::INVALID_VALUE, "the attribute {name} is read-only"),
    }
}

fn validate_scheduling_policy(policy: u64) -> ModelResult {
    ensure_valid!(
        policy <= LOAD_BALANCING_POLICY,
        "the cluster scheduling policy is {}; the range is 0..={LOAD_BALANCING_POLICY}",
        policy as i32
    );
    Ok(())
}

/// Returns whether the scheduling policy of `launch`, or else that of `kernel`, is load balancing.
pub fn is_load_balancing(kernel: &KernelView, launch_policy: u64) -> bool {
    let function_policy = kernel.get_setting("CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE");
    Some(launch_policy).filter(|policy| *policy != 0).or(function_policy) == Some(LOAD_BALANCING_POLICY)
}

/// Validates the cluster dimensions of a launch, and returns `config` with those that take effect.
#[inline]
pub fn resolve_clusters(kernel: &KernelView, config: LaunchConfig) -> ModelResult<LaunchConfig> {
    let required_cluster = kernel.get_required_cluster();
    let resolved = config.resolve_cluster(kernel.metadata, required_cluster);
    let Some(cluster) = resolved.cluster else { return Ok(resolved) };
    let (status, dimensions) = (Status::INVALID_CLUSTER_SIZE, cluster.map(u64::from));
    let declared_max_size = kernel.metadata.cluster.max_block_count.map_or(u64::MAX, u64::from);
    let (size, max_size) = (get_volume(dimensions), get_max_cluster_size(kernel).min(declared_max_size));
    ensure!(
        size <= 1 || kernel.get_device()?.get_attribute("CLUSTER_LAUNCH") != 0,
        status,
        "a cluster has several blocks, but the device's CLUSTER_LAUNCH is 0"
    );
    if let Some(required) = required_cluster {
        ensure!(
            (0..3).all(|axis| [0, cluster[axis]].contains(&required[axis])),
            status,
            "the cluster is {cluster:?}, but the kernel requires {required:?}"
        );
    }
    ensure!(
        (1..=max_size).contains(&size),
        status,
        "the cluster {cluster:?} has {size} blocks; the kernel's range is 1..={max_size}{}",
        match (max_size, size) {
            (MAX_PORTABLE_SIZE, 1..=MAX_SIZE) =>
                "; set the function attribute NON_PORTABLE_CLUSTER_SIZE_ALLOWED",
            _ => "",
        }
    );
    // The grid of a kernel with no PTX may count clusters.
    ensure!(
        !kernel.has_ptx() || is_multiple_of(resolved.grid, dimensions),
        status,
        "the grid {:?} is not a multiple of the cluster {cluster:?}",
        resolved.grid
    );
    Ok(resolved)
}

fn is_multiple_of(dimensions: [u64; 3], unit: [u64; 3]) -> bool {
    (0..3).all(|axis| dimensions[axis].is_multiple_of(unit[axis]))
}

/// Makes the checks that apply to a launch and not to a kernel node. `config` is the result of `resolve_clusters`.
#[inline]
pub fn validate_cluster_attributes(
    kernel: &KernelView,
    config: &LaunchConfig,
    attributes: &LaunchAttributes,
) -> ModelResult {
    let status = Status::INVALID_CLUSTER_SIZE;
    validate_scheduling_policy(attributes.scheduling_policy)?;
    ensure!(
        config.cluster.is_some() || !kernel.metadata.cluster.is_explicit,
        status,
        "the kernel has .explicitcluster, but the launch has no cluster dimensions"
    );
    if let Some(preferred) = attributes.get_dimensions("PREFERRED_CLUSTER_DIMENSION") {
        let dimensions = preferred.map(u64::from);
        let is_valid = config
            .cluster
            .map_or(!kernel.has_ptx(), |cluster| is_multiple_of(dimensions, cluster.map(u64::from)));
        ensure!(
            is_valid,
            status,
            "the preferred cluster {preferred:?} is not a multiple of the launch's cluster dimensions"
        );
    }
    Ok(())
}
