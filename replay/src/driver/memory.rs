//! Allocation and release of device, pinned, registered and managed memory.

use std::sync::{Arc, Weak};

use cutape_api::{Address, AllocationId, HandleId, MemoryKind, Semantics, Status, Value};
use cutape_args::{MemoryAllocation, MemoryFree};
use cutape_trace::Device;
use cutape_tracker::{
    Allocation, Allocations, Rejection, Tracker, ensure, ensure_valid, invalid_value, reject,
};
use rustc_hash::FxHashMap;

use super::{
    contexts::{get_current_ordinal, get_ordinal},
    devices::Devices,
    managed::{ATTACH_GLOBAL, ATTACH_HOST, Hints},
    placement::Placement,
    pools::Pools,
    state::DriverState,
    streams::StreamSettings,
};
use crate::{
    error::ModelResult,
    handler::{as_view, handlers, set_output, validate_flag_bits},
    provider::ResultProvider,
};

pub const ALLOCATION_ALIGNMENT: u64 = 512;
pub const DEVICE_PAGE_SIZE: u64 = 2 << 20;
/// The device memory that a context uses itself, which is subtracted from the free memory.
const CONTEXT_OVERHEAD: u64 = 512 << 20;
const WRITE_COMBINED: u64 = 4;
const ALL_HOST_ALLOC_FLAGS: u64 = 0x7;
const ALL_HOST_REGISTER_FLAGS: u64 = 0xf;

/// The attributes of an allocation that the tracker does not have.
pub struct AllocationInfo {
    pub ordinal: i32,
    /// The number of bytes that count against the free memory of the device.
    charged_size: u64,
    /// The flags of pinned or registered memory. The allocations in one pinned page share their flags.
    pub host_flags: Option<Arc<u64>>,
    pub has_sync_memops: bool,
    pub pool: Option<HandleId>,
    size: u64,
    pub hints: Hints,
}

/// The allocations that the program has requested, and the memory usage of each device.
#[derive(Default)]
pub struct Heap {
    allocations: FxHashMap<AllocationId, AllocationInfo>,
    /// By device ordinal.
    used_sizes: FxHashMap<i32, u64>,
    /// The flags of the page that holds small pinned allocations, by context and by whether it is write-combined.
    pinned_page_flags: FxHashMap<(HandleId, bool), Weak<u64>>,
    pub pools: Pools,
    /// Whether a test has set the memory size of the devices. All of that size can then be allocated.
    has_configured_size: bool,
}

impl Heap {
    pub fn new(has_configured_size: bool) -> Self {
        Self { has_configured_size, ..Self::default() }
    }

    pub fn get(&self, allocation: AllocationId) -> Option<&AllocationInfo> {
        self.allocations.get(&allocation)
    }

    pub fn get_mut(&mut self, allocation: AllocationId) -> Option<&mut AllocationInfo> {
        self.allocations.get_mut(&allocation)
    }

    /// Returns the number of free bytes of `device`, whose ordinal is `ordinal`.
    pub fn get_free_size(&self, device: &Device, ordinal: i32) -> u64 {
        let used_size = self.used_sizes.get(&ordinal).copied().unwrap_or(0);
        let overhead =
            if self.has_configured_size { 0 } else { CONTEXT_OVERHEAD.min(device.total_memory / 16) };
        (device.total_memory - overhead).saturating_sub(used_size)
    }

    /// Stops counting `allocation` against the free memory, as for a leak that has been reported.
    pub fn uncharge_allocation(&mut self, allocation: AllocationId) {
        if let Some(info) = self.allocations.get_mut(&allocation) {
            *self.used_sizes.entry(info.ordinal).or_default() -= std::mem::take(&mut info.charged_size);
        }
    }

    /// Releases the allocations that are no longer in `tracked`.
    pub fn release_destroyed(&mut self, tracked: &Allocations) {
        let destroyed =
            Vec::from_iter(self.allocations.keys().copied().filter(|id| tracked.get(*id).is_none()));
        destroyed.into_iter().for_each(|allocation| self.release(allocation));
    }

    fn insert(&mut self, allocation: AllocationId, info: AllocationInfo) {
        *self.used_sizes.entry(info.ordinal).or_default() += info.charged_size;
        if let Some(pool) = self.pools.find_mut(info.pool) {
            pool.record_allocation(info.size);
        }
        self.allocations.insert(allocation, info);
    }

    fn release(&mut self, allocation: AllocationId) {
        self.uncharge_allocation(allocation);
        if let Some(info) = self.allocations.remove(&allocation)
            && let Some(pool) = self.pools.find_mut(info.pool)
        {
            pool.record_free(info.size);
        }
    }

    /// Small pinned allocations share a page, and the driver reports the flags of the first allocation in that page.
    fn get_pinned_page_flags(&mut self, context: HandleId, requested_flags: u64) -> Arc<u64> {
        let page =
            self.pinned_page_flags.entry((context, requested_flags & WRITE_COMBINED != 0)).or_default();
        let flags = page.upgrade().unwrap_or_else(|| requested_flags.into());
        *page = Arc::downgrade(&flags);
        flags
    }
}

handlers! {
    CuMemGetInfoV2, Context => |state, call, _| {
        let ordinal = get_current_ordinal(&state.tracker.contexts, call.thread)?;
        let device = state.devices.get(ordinal)?;
        call.set_free(state.heap.get_free_size(device, ordinal));
        call.set_total(device.total_memory);
        Ok(())
    };
    CuMemAllocV2, Context => |state, call, _| {
        ensure_valid!(call.size() > 0, "`size` is 0");
        Allocator::new(state).allocate(call.size(), as_view(call))
    };
    CuMemAllocPitchV2, Context => |state, call, _| {
        let (width, height) = (call.width(), call.height());
        ensure_valid!(width > 0 && height > 0, "`width` is {width} and `height` is {height}; neither may be 0");
        let element_size = call.element_size();
        ensure_valid!(matches!(element_size, 4 | 8 | 16), "`element_size` is {element_size}; it must be 4, 8 or 16");
        let Some(pitch) = width.checked_next_multiple_of(ALLOCATION_ALIGNMENT) else {
            reject!(Status::OUT_OF_MEMORY, "`width` is {width}, whose pitch overflows 64 bits")
        };
        set_output!(call.set_pitch(pitch))?;
        Allocator::new(state).allocate(pitch.saturating_mul(height), as_view(call))
    };
    CuMemAllocAsync | CuMemAllocFromPoolAsync, Device => |state, call, _| {
        Allocator::new(state).allocate(call.size(), as_view(call))
    };
    CuMemAllocManaged, Context => |state, call, _| {
        ensure_valid!(call.size() > 0, "`size` is 0");
        ensure_valid!(
            matches!(call.flags(), ATTACH_GLOBAL | ATTACH_HOST),
            "`flags` is {:#x}; it must be CU_MEM_ATTACH_GLOBAL or CU_MEM_ATTACH_HOST",
            call.flags()
        );
        Allocator::new(state).allocate(call.size(), as_view(call))
    };
    CuMemAllocHostV2, Context => |state, call, _| Allocator::new(state).allocate(call.size(), as_view(call));
    CuMemHostAlloc, Context => |state, call, _| {
        validate_flag_bits(call.flags(), ALL_HOST_ALLOC_FLAGS)?;
        Allocator::new(state).allocate(call.size(), as_view(call))
    };
    CuMemHostRegisterV2, Context => |state, call, _| {
        ensure_valid!(call.size() > 0, "`size` is 0");
        validate_flag_bits(call.flags(), ALL_HOST_REGISTER_FLAGS)?;
        Allocator::new(state).allocate(call.size(), as_view(call))
    };
    CuMemFreeV2 | CuMemFreeAsync, Device => |state, call, _| {
        let kinds = [MemoryKind::Device, MemoryKind::StreamOrdered, MemoryKind::Managed];
        Allocator::new(state).free(call.as_ref(), &kinds)
    };
    CuMemFreeHost, Device => |state, call, _| {
        Allocator::new(state).free(call.as_ref(), &[MemoryKind::Pinned])
    };
    CuMemHostUnregister, Device => |state, call, _| {
        ensure_valid!(!call.raw_ptr().is_null(), "`ptr` is null");
        let is_known = resolve_pointer(&state.tracker.memory, call.ptr()).is_ok();
        ensure!(is_known, Status::HOST_MEMORY_NOT_REGISTERED, "`ptr` is not in registered memory");
        Allocator::new(state).free(call.as_ref(), &[MemoryKind::Registered])
    };
}

/// Returns `pointer` with the allocation that contains it. Fails with `INVALID_VALUE` if there is none.
#[inline]
pub fn resolve_pointer(
    memory: &Allocations,
    pointer: Option<Address>,
) -> Result<(Address, &Allocation), Rejection> {
    let address = pointer.ok_or_else(|| invalid_value!("`ptr` is not in a live CUDA allocation"))?;
    let allocation = memory
        .get(address.allocation)
        .ok_or_else(|| invalid_value!("`ptr` is {address}, which has been freed"))?;
    ensure_valid!(
        address.offset < allocation.size,
        "`ptr` is {address}, outside that allocation's {} bytes",
        allocation.size
    );
    Ok((address, allocation))
}

/// The parts of the driver state that allocating and freeing use.
struct Allocator<'a> {
    tracker: &'a mut Tracker,
    heap: &'a mut Heap,
    placement: &'a mut Placement,
    devices: &'a Devices,
    stream_settings: &'a StreamSettings,
    provider: &'static dyn ResultProvider,
}

impl<'a> Allocator<'a> {
    #[inline]
    fn new(state: &'a mut DriverState) -> Self {
        let DriverState { tracker, heap, placement, devices, stream_settings, backend, .. } = state;
        Self { tracker, heap, placement, devices, stream_settings, provider: backend.provider }
    }

    fn allocate(mut self, size: u64, call: &mut MemoryAllocation) -> ModelResult {
        let Semantics::Allocate(kind) = call.function.semantics else {
            unreachable!("every member of `MemoryAllocation` has `Allocate` semantics")
        };
        let context = if kind == MemoryKind::StreamOrdered {
            let queue = self.tracker.resolve_stream(call)?;
            self.tracker.streams.get_context(queue)
        } else {
            self.stream_settings.check_outside_capture(&mut self.tracker.streams, call.thread)?;
            self.tracker.contexts.get_usable(call.thread)?
        };
        if size == 0 || call.raw_ptr().is_null() {
            return set_output!(call.set_ptr(Value::Null));
        }
        let (pool, ordinal) = match kind {
            MemoryKind::StreamOrdered => self.select_pool(call.raw_pool(), context, size)?,
            _ => (None, get_ordinal(&self.tracker.contexts, context)?),
        };
        match kind {
            MemoryKind::Managed => self.devices.ensure_supported(ordinal, "MANAGED_MEMORY")?,
            MemoryKind::Registered => self.devices.ensure_supported(ordinal, "HOST_REGISTER_SUPPORTED")?,
            _ => {}
        }
        let aligned_size = size.checked_next_multiple_of(ALLOCATION_ALIGNMENT).unwrap_or(u64::MAX);
        let charged_size = if kind.is_host_visible() { 0 } else { aligned_size };
        let free_size = self.heap.get_free_size(self.devices.get(ordinal)?, ordinal);
        ensure!(
            charged_size <= free_size,
            Status::OUT_OF_MEMORY,
            "{size} bytes are requested, but device {ordinal} has {free_size} free"
        );

        let allocation = self.bind_addresses(kind, size, call.raw_ptr())?;
        let flags = call.flags().unwrap_or(0);
        let host_flags = match kind {
            MemoryKind::Pinned if size < DEVICE_PAGE_SIZE => {
                Some(self.heap.get_pinned_page_flags(context, flags))
            }
            MemoryKind::Pinned | MemoryKind::Registered => Some(flags.into()),
            _ => None,
        };
        let hints = Hints::default();
        let info =
            AllocationInfo { ordinal, charged_size, host_flags, has_sync_memops: false, pool, size, hints };
        self.heap.insert(allocation, info);
        // A graph's memory is in no pool, and is in use only while the graph runs.
        if kind == MemoryKind::StreamOrdered && !self.tracker.has_uncaptured_stream(call)? {
            self.heap.release(allocation);
        }
        set_output!(call.set_ptr(allocation.with_offset(0)))
    }

    /// Returns the pool that a stream-ordered allocation uses, and the ordinal of the pool's device.
    fn select_pool(
        &mut self,
        argument: Option<&Value>,
        context: HandleId,
        size: u64,
    ) -> ModelResult<(Option<HandleId>, i32)> {
        let handle = match argument {
            Some(argument) => argument.handle(),
            None => {
                let ordinal = get_ordinal(&self.tracker.contexts, context)?;
                Some(
                    self.heap
                        .pools
                        .get_device_pools(self.devices, &mut self.tracker.symbols, ordinal)?
                        .current,
                )
            }
        };
        let pool = self.heap.pools.get_mut(handle)?;
        pool.ensure_capacity(size)?;
        Ok((handle, pool.ordinal))
    }

    /// Binds the addresses of a new allocation. For registered memory, `pointer` is the program's buffer.
    fn bind_addresses(&mut self, kind: MemoryKind, size: u64, pointer: &Value) -> ModelResult<AllocationId> {
        let symbols = &mut self.tracker.symbols;
        let host_memory = match (kind, pointer) {
            (MemoryKind::Registered, Value::Host(memory)) => {
                ensure!(
                    symbols.find_overlapping(memory.address(), size).is_none(),
                    Status::HOST_MEMORY_ALREADY_REGISTERED,
                    "the {size} bytes at `ptr` overlap memory that is already pinned or registered"
                );
                memory.clone()
            }
            (MemoryKind::Registered, _) => {
                reject!(Status::INVALID_VALUE, "`ptr` does not point to pageable host memory")
            }
            (MemoryKind::Pinned | MemoryKind::Managed, _) => self.placement.map_host_memory(size)?,
            _ => {
                let allocation = self.placement.allocate_addresses(symbols, size)?;
                if self.provider.reserve_storage(&mut self.tracker.memory, allocation, size).is_err() {
                    symbols.remove_memory(allocation);
                    reject!(
                        Status::OUT_OF_MEMORY,
                        "the host cannot reserve {size} bytes for emulated device memory"
                    );
                }
                return Ok(allocation);
            }
        };
        Ok(symbols.bind_memory(host_memory.address(), size, Some(host_memory)))
    }

    fn free(self, call: &MemoryFree, allowed_kinds: &[MemoryKind]) -> ModelResult {
        if call.raw_ptr().is_null() {
            return Ok(());
        }
        let (address @ Address { allocation, offset }, tracked) =
            resolve_pointer(&self.tracker.memory, call.ptr())?;
        ensure_valid!(offset == 0, "`ptr` is {address}, which is not the start of an allocation");
        ensure_valid!(
            allowed_kinds.contains(&tracked.kind),
            "`ptr` is {address}, which is {} memory; this function cannot free that",
            tracked.kind.label()
        );
        ensure_valid!(
            self.heap.get(allocation).is_some() || self.tracker.graphs.owns_allocation(allocation),
            "`ptr` is {address}, which the program did not allocate"
        );
        if call.raw_stream().is_none() {
            self.stream_settings.check_outside_capture(&mut self.tracker.streams, call.thread)?;
        }
        self.heap.release(allocation);
        Ok(())
    }
}
