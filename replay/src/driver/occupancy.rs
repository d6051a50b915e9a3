//! The number of blocks that fit on a multiprocessor.
//!
//! If a kernel's register count is unknown, the results are those of a GPU for a kernel that uses few.

mod clusters;

use cutape_api::{Call, CallSite, HandleId, Value, get_candidate_block_sizes};
use cutape_args::{
    CallView, CuOccupancyAvailableDynamicSMemPerBlock, DriverActiveBlocksQuery, DriverBlockSizeQuery,
};
use cutape_tracker::{ensure_valid, invalid_value};

use super::{
    contexts::ContextSettings,
    kernels::{KernelView, PREFERRED_CARVEOUT, require_ptx},
    modules::registers::{find_register_count, get_max_register_count},
    state::DriverState,
};
use crate::{
    error::ModelResult,
    handler::{handlers, set_output, validate_flag_bits},
    recorded::look_up_recorded,
};

const WARP_SIZE: u64 = 32;
/// The sizes below the maximum, in KiB, of the part of its cache that a multiprocessor can use as shared memory.
const CARVEOUTS: [u64; 9] = [0, 8, 16, 32, 64, 100, 132, 164, 196];
/// The compute capability 7.5 has only the carveouts from this size, in bytes.
const TURING_MIN_CARVEOUT: u64 = 32 << 10;
// The values of `CUfunc_cache`.
const PREFER_L1: u64 = 2;
const PREFER_EQUAL: u64 = 3;
/// The only flag of `CUoccupancy_flags`.
const DISABLE_CACHING_OVERRIDE: u64 = 1;

handlers! {
    DriverActiveBlocksQuery, Context => |state, call, site| {
        query_occupancy(state, call.function(), call, site, |_, limits, call| limits.write_block_count(call))
    };
    DriverBlockSizeQuery, Context => |state, call, site| {
        query_occupancy(state, call.function(), call, site, |_, limits, call| limits.write_best_block_size(call))
    };
    CuOccupancyAvailableDynamicSMemPerBlock, Context => |state, call, site| {
        query_occupancy(state, call.function(), call, site, |_, limits, call| limits.write_available_shared_size(call))
    };
    CuOccupancyMaxActiveClusters, Context => |state, call, site| {
        query_occupancy(state, call.function(), call, site, clusters::write_cluster_count)
    };
    CuOccupancyMaxPotentialClusterSize, Context => |state, call, site| {
        query_occupancy(state, call.function(), call, site, clusters::write_max_cluster_size)
    };
}

/// Uses the recorded result if there is one, and otherwise `compute`. A kernel with no PTX needs a recorded result.
fn query_occupancy<V: CallView + std::ops::DerefMut<Target = Call>>(
    state: &mut DriverState,
    function: Option<HandleId>,
    call: &mut V,
    site: CallSite,
    compute: fn(&KernelView, &OccupancyLimits, &mut V) -> ModelResult,
) -> ModelResult {
    let has_ptx = KernelView::new(&state.tracker, &state.devices, function, call.thread)?.has_ptx();
    state.query_hardware(call, site, |state, call| {
        if !state.find_recorded_results(call)?.is_empty() {
            return look_up_recorded(state, call, site);
        } else if !has_ptx {
            require_ptx(state, function)?;
            return look_up_recorded(state, call, site);
        }
        let max_thread_count =
            state.get_current_device(call)?.get_attribute("MAX_THREADS_PER_MULTIPROCESSOR");
        let register_count = find_register_count(
            state,
            function,
            get_max_register_count(max_thread_count),
            call.thread,
            site,
        )?;
        let kernel = KernelView::new(&state.tracker, &state.devices, function, call.thread)?;
        let kernel = kernel.with_register_count(register_count);
        compute(&kernel, &OccupancyLimits::new(&kernel, &state.context_settings)?, call)
    })
}

/// The resource limits of a multiprocessor for one kernel. Block sizes are in threads, and other sizes in bytes.
pub struct OccupancyLimits {
    multiprocessor_count: u64,
    max_warp_count: u64,
    max_block_count: u64,
    total_shared_size: u64,
    /// The carveout that the kernel or its context requests.
    preferred_shared_size: u64,
    /// A block's shared memory is rounded up to a multiple of this size.
    shared_granularity: u64,
    /// The shared memory that the system uses in each block.
    reserved_shared_size: u64,
    static_shared_size: u64,
    max_dynamic_shared_size: u64,
    device_max_block_size: u64,
    kernel_max_block_size: u64,
}

impl OccupancyLimits {
    pub fn new(kernel: &KernelView, context_settings: &ContextSettings) -> ModelResult<Self> {
        let device = kernel.get_device()?;
        let total_shared_size = device.get_attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR");
        let context_cache_config = context_settings.get_cache_config(kernel.get_context()?) as u64;
        let cache_config = kernel.get_setting("cache").filter(|config| *config != 0);
        let carveout = kernel.get_setting(PREFERRED_CARVEOUT).filter(|percent| *percent <= 100);
        let shared_percent = carveout.unwrap_or(match cache_config.unwrap_or(context_cache_config) {
            PREFER_L1 => 0,
            PREFER_EQUAL => 50,
            _ => 100,
        });
        let min_carveout = if device.capability() == 75 { TURING_MIN_CARVEOUT } else { 0 };
        Ok(Self {
            multiprocessor_count: device.get_attribute("MULTIPROCESSOR_COUNT"),
            max_warp_count: device
                .get_attribute("MAX_THREADS_PER_MULTIPROCESSOR")
                .min(kernel.get_register_thread_limit())
                / WARP_SIZE,
            max_block_count: device.get_attribute("MAX_BLOCKS_PER_MULTIPROCESSOR"),
            total_shared_size,
            preferred_shared_size: min_carveout.max(total_shared_size * shared_percent / 100),
            shared_granularity: if device.capability() < 80 { 256 } else { 128 },
            reserved_shared_size: device.get_attribute("RESERVED_SHARED_MEMORY_PER_BLOCK"),
            static_shared_size: kernel.get_static_shared_size(),
            max_dynamic_shared_size: kernel.get_max_dynamic_shared_size()?,
            device_max_block_size: device.get_attribute("MAX_THREADS_PER_BLOCK"),
            kernel_max_block_size: kernel.get_max_block_size()?,
        })
    }

    /// Returns the number of blocks that can be resident on the whole device.
    pub fn get_resident_grid_size(&self, block_size: u64, dynamic_shared_size: u64) -> u64 {
        self.get_resident_block_count(block_size, dynamic_shared_size) * self.multiprocessor_count
    }

    /// Returns the number of blocks that can be resident on one multiprocessor.
    fn get_resident_block_count(&self, block_size: u64, dynamic_shared_size: u64) -> u64 {
        if block_size > self.device_max_block_size || dynamic_shared_size > self.max_dynamic_shared_size {
            return 0;
        }
        let shared_per_block = (self.reserved_shared_size + self.static_shared_size + dynamic_shared_size)
            .next_multiple_of(self.shared_granularity);
        let min_carveout = shared_per_block.max(self.preferred_shared_size);
        let carveout = CARVEOUTS.into_iter().map(|size| size << 10).find(|size| *size >= min_carveout);
        let available_size = carveout.unwrap_or(u64::MAX).min(self.total_shared_size);
        let shared_limit = available_size.checked_div(shared_per_block).unwrap_or(u64::MAX);
        self.max_block_count.min(self.max_warp_count / block_size.div_ceil(WARP_SIZE)).min(shared_limit)
    }

    fn write_block_count(&self, call: &mut DriverActiveBlocksQuery) -> ModelResult {
        validate_flags(call.flags())?;
        let block_count =
            self.get_resident_block_count(validate_block_size(call.block_size())?, call.shared());
        set_output!(call.set_blocks(block_count))
    }

    fn write_available_shared_size(&self, call: &mut CuOccupancyAvailableDynamicSMemPerBlock) -> ModelResult {
        let max_block_count = self.get_resident_block_count(validate_block_size(call.block_size())?, 0);
        let block_count = call.blocks() as u64;
        ensure_valid!(
            (1..=max_block_count).contains(&block_count),
            "`blocks` is {}; the range is 1..={max_block_count}",
            call.blocks()
        );
        let shared_per_block =
            self.total_shared_size / block_count / self.shared_granularity * self.shared_granularity;
        let dynamic_size = shared_per_block.saturating_sub(self.static_shared_size);
        set_output!(call.set_shared(dynamic_size.min(self.max_dynamic_shared_size)))
    }

    /// Writes the largest of the block sizes that maximize the number of resident threads.
    fn write_best_block_size(&self, call: &mut DriverBlockSizeQuery) -> ModelResult {
        validate_flags(call.flags())?;
        let limit = u64::try_from(call.limit())
            .map_err(|_| invalid_value!("`limit` is {}, which is negative", call.limit()))?;
        let (block_size, block_count) = get_candidate_block_sizes(limit)
            .enumerate()
            .filter(|(_, block_size)| *block_size <= self.kernel_max_block_size.next_multiple_of(WARP_SIZE))
            .map(|(index, block_size)| {
                let shared_size = call.raw_shared_for().list().get(index).map_or(call.shared(), Value::int);
                let block_size = block_size.min(self.kernel_max_block_size);
                (block_size, self.get_resident_block_count(block_size, shared_size))
            })
            .filter(|(_, block_count)| *block_count > 0)
            .max_by_key(|(block_size, block_count)| block_size * block_count)
            .unwrap_or((0, 0));
        let grid_size = block_count * self.multiprocessor_count;
        set_output!(call.set_grid_size(grid_size)).and(set_output!(call.set_block_size(block_size)))
    }
}

fn validate_flags(flags: Option<u64>) -> ModelResult {
    validate_flag_bits(flags.unwrap_or(0), DISABLE_CACHING_OVERRIDE)
}

fn validate_block_size(block_size: i32) -> ModelResult<u64> {
    ensure_valid!(block_size > 0, "`block_size` is {block_size}; the minimum is 1");
    Ok(block_size as u64)
}
