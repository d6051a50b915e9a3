//! Memory pools.

use cutape_api::{HandleId, HandleKind, Status, constants::POOL_ATTRIBUTE};
use cutape_args::{CuMemPoolSetAccess, DriverMemoryLocation};
use cutape_tracker::{Rejection, SymbolTable, ensure, ensure_valid, reject};
use rustc_hash::FxHashMap;

use super::{devices::Devices, handles::allocate_handle};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{get_enum_name, handlers, set_output},
};

/// A pool reserves device memory in multiples of this size.
const CHUNK_SIZE: u64 = 32 << 20;
// The values of `CUmemAccess_flags`.
pub const ACCESS_NONE: u64 = 0;
pub const ACCESS_READ: u64 = 1;
pub const ACCESS_READ_WRITE: u64 = 3;
// The values of `CUmemLocationType`. The last three are the host and its NUMA nodes.
pub const LOCATION_INVALID: i32 = 0;
pub const LOCATION_DEVICE: i32 = 1;
pub const LOCATION_HOST: i32 = 2;
pub const LOCATION_CURRENT_NUMA_NODE: i32 = 4;
// The values of `CUmemAllocationType`.
const ALLOCATION_PINNED: i32 = 1;
const ALLOCATION_MANAGED: i32 = 2;

#[derive(Default)]
pub struct Pool {
    pub ordinal: i32,
    is_default: bool,
    max_size: Option<u64>,
    used_size: u64,
    peak_used_size: u64,
    reserved_size: u64,
    peak_reserved_size: u64,
    /// The attributes that the program has set, by the short name of their `CUmemPool_attribute`.
    attributes: FxHashMap<&'static str, u64>,
    /// The access flags of other devices, by ordinal.
    peer_access: FxHashMap<i32, u64>,
}

impl Pool {
    pub fn ensure_capacity(&self, size: u64) -> ModelResult {
        let (used_size, max_size) = (self.used_size, self.max_size.unwrap_or(u64::MAX));
        ensure!(
            used_size.saturating_add(size) <= max_size,
            Status::OUT_OF_MEMORY,
            "{size} bytes are requested, but the pool uses {used_size} of its maximum of {max_size}"
        );
        Ok(())
    }

    pub fn record_allocation(&mut self, size: u64) {
        self.used_size += size;
        self.reserved_size = self.reserved_size.max(self.used_size.next_multiple_of(CHUNK_SIZE));
        self.peak_used_size = self.peak_used_size.max(self.used_size);
        self.peak_reserved_size = self.peak_reserved_size.max(self.reserved_size);
    }

    pub fn record_free(&mut self, size: u64) {
        self.used_size -= size;
        self.trim_to(self.attributes.get("RELEASE_THRESHOLD").copied().unwrap_or(0));
    }

    fn trim_to(&mut self, min_size: u64) {
        let required_size =
            self.used_size.max(min_size).checked_next_multiple_of(CHUNK_SIZE).unwrap_or(u64::MAX);
        self.reserved_size = self.reserved_size.min(required_size);
    }

    fn get_attribute(&self, attribute: i32) -> ModelResult<u64> {
        Ok(match get_enum_name(&POOL_ATTRIBUTE, "attribute", attribute)? {
            "RESERVED_MEM_CURRENT" => self.reserved_size,
            "RESERVED_MEM_HIGH" => self.peak_reserved_size,
            "USED_MEM_CURRENT" => self.used_size,
            "USED_MEM_HIGH" => self.peak_used_size,
            name => self.attributes.get(name).copied().unwrap_or(name.starts_with("REUSE").into()),
        })
    }

    fn set_attribute(&mut self, attribute: i32, value: u64) -> ModelResult {
        match get_enum_name(&POOL_ATTRIBUTE, "attribute", attribute)? {
            "RESERVED_MEM_HIGH" if value == 0 => self.peak_reserved_size = self.reserved_size,
            "USED_MEM_HIGH" if value == 0 => self.peak_used_size = self.used_size,
            name if name.ends_with("_MEM_HIGH") => {
                reject!(Status::INVALID_VALUE, "`value` is {value}; {name} can only be reset to 0")
            }
            name if name.contains("_MEM_") => {
                reject!(Status::INVALID_VALUE, "the attribute {name} is read-only")
            }
            name if name.starts_with("REUSE") => _ = self.attributes.insert(name, (value != 0).into()),
            name => _ = self.attributes.insert(name, value),
        }
        Ok(())
    }

    fn get_access(&self, ordinal: i32) -> u64 {
        match ordinal == self.ordinal {
            true => ACCESS_READ_WRITE,
            false => self.peer_access.get(&ordinal).copied().unwrap_or(ACCESS_NONE),
        }
    }
}

#[derive(Clone, Copy)]
pub struct DevicePools {
    default: HandleId,
    /// The pool that `cuMemAllocAsync` uses.
    pub current: HandleId,
}

#[derive(Default)]
pub struct Pools {
    by_handle: FxHashMap<HandleId, Pool>,
    by_ordinal: FxHashMap<i32, DevicePools>,
}

impl Pools {
    /// Fails with `INVALID_VALUE` unless `handle` is a live pool.
    #[inline]
    pub fn get_mut(&mut self, handle: Option<HandleId>) -> ModelResult<&mut Pool> {
        Ok(self.find_mut(handle).ok_or_else(|| reject_pool(handle))?)
    }

    #[inline]
    pub fn find_mut(&mut self, handle: Option<HandleId>) -> Option<&mut Pool> {
        self.by_handle.get_mut(&handle?)
    }

    /// Returns the pools of a device, and creates its default pool on first use.
    pub fn get_device_pools(
        &mut self,
        devices: &Devices,
        symbols: &mut SymbolTable,
        ordinal: i32,
    ) -> ModelResult<DevicePools> {
        if !self.by_ordinal.contains_key(&ordinal) {
            devices.ensure_supported(ordinal, "MEMORY_POOLS_SUPPORTED")?;
            let default = allocate_handle(symbols, HandleKind::Pool);
            self.by_handle.insert(default, Pool { ordinal, is_default: true, ..Pool::default() });
            self.by_ordinal.insert(ordinal, DevicePools { default, current: default });
        }
        Ok(self.by_ordinal[&ordinal])
    }

    fn destroy_pool(&mut self, handle: HandleId) -> ModelResult {
        ensure_valid!(!self.get_mut(Some(handle))?.is_default, "{handle} is the default pool of its device");
        self.by_handle.remove(&handle);
        for pools in self.by_ordinal.values_mut().filter(|pools| pools.current == handle) {
            pools.current = pools.default;
        }
        Ok(())
    }

    fn set_access(&mut self, devices: &Devices, call: &CuMemPoolSetAccess) -> ModelResult {
        let changes =
            call.access().map(|access| Ok((resolve_device(devices, access.location())?, access.flags())));
        let changes = changes.collect::<ModelResult<Vec<_>>>()?;
        let pool = self.get_mut(call.pool())?;
        for &(ordinal, flags) in &changes {
            ensure_valid!(
                flags == ACCESS_READ_WRITE || (flags == ACCESS_NONE && ordinal != pool.ordinal),
                "the access flags for device {ordinal} are {flags:#x}; a pool allows READWRITE, or NONE for a peer"
            );
        }
        pool.peer_access.extend(changes);
        Ok(())
    }
}

handlers! {
    CuDeviceGetDefaultMemPool, Driver => |state, call, _| {
        let pools =
            state.heap.pools.get_device_pools(&state.devices, &mut state.tracker.symbols, call.device())?;
        set_output!(call.set_pool(pools.default))
    };
    CuDeviceGetMemPool, Driver => |state, call, _| {
        let pools =
            state.heap.pools.get_device_pools(&state.devices, &mut state.tracker.symbols, call.device())?;
        set_output!(call.set_pool(pools.current))
    };
    CuDeviceSetMemPool, Driver => |state, call, _| {
        let (pools, ordinal) = (&mut state.heap.pools, call.device());
        let default = pools.get_device_pools(&state.devices, &mut state.tracker.symbols, ordinal)?.default;
        let current = call.pool().ok_or_else(|| reject_pool(None))?;
        let owner = pools.get_mut(Some(current))?.ordinal;
        ensure_valid!(owner == ordinal, "`device` is {ordinal}, but {current} belongs to device {owner}");
        pools.by_ordinal.insert(ordinal, DevicePools { default, current });
        Ok(())
    };
    CuMemPoolCreate, Driver => |state, call, _| {
        let properties = call.properties().ok_or_else(|| Rejection::from_null("properties"))?;
        let ordinal = resolve_backing_device(&state.devices, properties.kind(), properties.location())?;
        let max_size = Some(properties.max_size()).filter(|size| *size > 0);
        state.devices.ensure_supported(ordinal, "MEMORY_POOLS_SUPPORTED")?;
        let handle = state.create_handle(call.pool_mut(), HandleKind::Pool)?;
        state.heap.pools.by_handle.insert(handle, Pool { ordinal, max_size, ..Pool::default() });
        Ok(())
    };
    CuMemPoolDestroy, Driver => |state, call, _| {
        state.heap.pools.destroy_pool(call.pool().ok_or_else(|| reject_pool(None))?)
    };
    CuMemPoolTrimTo, Driver => |state, call, _| {
        state.heap.pools.get_mut(call.pool())?.trim_to(call.keep());
        Ok(())
    };
    CuMemPoolGetAttribute, Driver => |state, call, _| {
        let value = state.heap.pools.get_mut(call.pool())?.get_attribute(call.attribute())?;
        set_output!(call.set_value(value))
    };
    CuMemPoolSetAttribute, Driver => |state, call, _| {
        ensure_valid!(!call.value().is_null(), "`value` is null");
        state.heap.pools.get_mut(call.pool())?.set_attribute(call.attribute(), call.value().int())
    };
    CuMemPoolGetAccess, Driver => |state, call, _| {
        let ordinal = resolve_device(&state.devices, call.location())?;
        set_output!(call.set_flags(state.heap.pools.get_mut(call.pool())?.get_access(ordinal)))
    };
    CuMemPoolSetAccess, Driver => |state, call, _| state.heap.pools.set_access(&state.devices, call);
}

fn reject_pool(handle: Option<HandleId>) -> Rejection {
    Rejection::from_handle("pool", handle).with_status(Status::INVALID_VALUE)
}

/// Returns the ordinal of the device that `location` refers to.
pub fn resolve_device(devices: &Devices, location: Option<DriverMemoryLocation>) -> ModelResult<i32> {
    let location = location.ok_or_else(|| Rejection::from_null("location"))?;
    match location.kind() {
        LOCATION_DEVICE if devices.get(location.id()).is_ok() => Ok(location.id()),
        LOCATION_HOST..=LOCATION_CURRENT_NUMA_NODE => {
            fail_as_unsupported("pools and mappings of host memory")
        }
        LOCATION_DEVICE => reject!(
            Status::INVALID_VALUE,
            "the location's ID is {}, which is not the ordinal of a device",
            location.id()
        ),
        kind => reject!(
            Status::INVALID_VALUE,
            "the location's type is {kind}, which is not one of CU_MEM_LOCATION_TYPE_*"
        ),
    }
}

/// Returns the ordinal of the device in the properties of a pool or of a physical allocation.
pub fn resolve_backing_device(
    devices: &Devices,
    allocation_type: i32,
    location: Option<DriverMemoryLocation>,
) -> ModelResult<i32> {
    match allocation_type {
        ALLOCATION_PINNED => resolve_device(devices, location),
        ALLOCATION_MANAGED => fail_as_unsupported("a pool of managed memory"),
        _ => reject!(
            Status::INVALID_VALUE,
            "the allocation type is {allocation_type}; it must be CU_MEM_ALLOCATION_TYPE_PINNED"
        ),
    }
}
