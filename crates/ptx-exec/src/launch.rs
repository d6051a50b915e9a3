//! The inputs and the result of a launch.

use super::texture::TextureTable;
use super::{Bytes, Fault, RuntimeLimits};

/// An allocation that a launch can access. Large grids run faster if their input regions are read-only.
#[derive(Debug)]
pub struct Region<'a> {
    /// The device address of the first byte, below 2^56.
    pub base: u64,
    pub bytes: Bytes<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub grid: [u32; 3],
    /// The block dimensions, whose product is at most 1024.
    pub block: [u32; 3],
    /// The cluster dimensions in blocks, if the launch has explicit clusters. Each must divide the grid's, and their
    /// product is at most 16.
    pub cluster: Option<[u32; 3]>,
    /// The bytes of dynamic shared memory per block.
    pub dynamic_shared_size: u32,
    /// Whether all blocks are resident at once, and may synchronize as a grid.
    pub cooperative: bool,
    /// The parameter buffer, laid out by the offsets in [`Kernel::params`](cutape_ptx::Kernel::params).
    pub params: &'a [u8],
    /// The device address of each of [`Kernel::variables`](cutape_ptx::Kernel::variables). Each must be
    /// mapped.
    pub variables: &'a [u64],
    /// The live texture and surface objects, if [`Program::uses_textures`](crate::Program::uses_textures).
    pub textures: Option<&'a TextureTable>,
    pub runtime_limits: RuntimeLimits,
    /// The maximum number of warp instructions. The launch faults if it exceeds this.
    pub budget: u64,
    /// The maximum number of host threads. The result does not depend on it.
    pub host_thread_count: usize,
    pub multiprocessor_count: u32,
}

impl Default for Launch<'_> {
    fn default() -> Self {
        Self {
            grid: [1; 3],
            block: [1; 3],
            cluster: None,
            dynamic_shared_size: 0,
            cooperative: false,
            params: &[],
            variables: &[],
            textures: None,
            runtime_limits: RuntimeLimits::default(),
            budget: u64::MAX,
            host_thread_count: 1,
            multiprocessor_count: 1,
        }
    }
}

impl Launch<'_> {
    pub(super) fn count_block_threads(&self) -> usize {
        compute_volume(self.block) as usize
    }

    pub(super) fn count_blocks(&self) -> u64 {
        compute_volume(self.grid)
    }
}

pub(super) fn compute_volume(extents: [u32; 3]) -> u64 {
    extents.into_iter().fold(1, |volume, extent| volume.saturating_mul(extent.into()))
}

/// Converts the linear `index` of a thread or a block to its x, y and z coordinates.
pub(super) fn delinearize_index(index: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (width, height) = (u64::from(width), u64::from(height));
    if index < width {
        return [index as u32, 0, 0];
    }
    [index % width, index / width % height, index / width / height].map(|coordinate| coordinate as u32)
}

/// The inverse of `delinearize_index`.
pub(super) fn linearize_index(coordinates: [u32; 3], [width, height, _]: [u32; 3]) -> u64 {
    let [x, y, z] = coordinates.map(u64::from);
    (z * u64::from(height) + y) * u64::from(width) + x
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchResult {
    /// The output of `printf`, in a deterministic order.
    pub printf_output: Vec<u8>,
    /// The number of PTX instructions executed, counted once per warp with an active thread.
    pub instruction_count: u64,
    pub fault: Option<Fault>,
}
