//! Virtual memory management.

use std::ops::Range;

use cutape_api::{Address, AllocationId, HandleId, HandleKind, MemoryKind, Status};
use cutape_args::CuMemMap;
use cutape_tracker::{Allocations, Mapping, Rejection, Tracker, ensure, ensure_valid, invalid_value, reject};

use super::{
    memory::{DEVICE_PAGE_SIZE, resolve_pointer},
    pools::{ACCESS_NONE, ACCESS_READ, ACCESS_READ_WRITE, resolve_backing_device, resolve_device},
};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{handlers, set_output, validate_flag_bits},
};

/// The highest value of `CUmemAllocationGranularity_flags`.
const GRANULARITY_RECOMMENDED: u64 = 1;

handlers! {
    CuMemGetAllocationGranularity, Driver => |state, call, site| {
        state.query_hardware(call, site, |state, call| {
            let properties = call.properties().ok_or_else(|| Rejection::from_null("properties"))?;
            resolve_backing_device(&state.devices, properties.kind(), properties.location())?;
            let option = call.option();
            ensure_valid!(option <= GRANULARITY_RECOMMENDED, "`option` is {option}; it must be 0 or 1");
            set_output!(call.set_granularity(DEVICE_PAGE_SIZE))
        })
    };
    CuMemAddressReserve, Driver => |state, call, _| {
        validate_size(call.size())?;
        let alignment = call.alignment();
        ensure_valid!(alignment.count_ones() <= 1, "`alignment` is {alignment}; it must be 0 or a power of two");
        validate_flag_bits(call.flags(), 0)?;
        ensure_valid!(!call.raw_ptr().is_null(), "`ptr` is null");
        let (symbols, alignment) = (&mut state.tracker.symbols, alignment.max(DEVICE_PAGE_SIZE));
        let reservation = state.placement.allocate_aligned_addresses(symbols, call.size(), alignment)?;
        set_output!(call.set_ptr(reservation.with_offset(0)))
    };
    CuMemAddressFree, Driver => |state, call, _| {
        let (reservation, range) = resolve_reserved_range(&state.tracker.memory, call.ptr(), call.size())?;
        let whole_range = 0..state.tracker.memory.get(reservation).map_or(0, |tracked| tracked.size);
        ensure_valid!(range == whole_range, "bytes {range:?} are given, but {reservation} is {whole_range:?}");
        ensure_unmapped(&state.tracker, reservation, range)
    };
    CuMemCreate, Driver => |state, call, _| {
        let properties = call.properties().ok_or_else(|| Rejection::from_null("properties"))?;
        let ordinal = resolve_backing_device(&state.devices, properties.kind(), properties.location())?;
        validate_flag_bits(call.flags(), 0)?;
        validate_size(call.size())?;
        let (size, free_size) = (call.size(), state.heap.get_free_size(state.devices.get(ordinal)?, ordinal));
        ensure!(size <= free_size, Status::OUT_OF_MEMORY, "`size` is {size}, but {free_size} bytes are free");
        state.create_handle(call.physical_mut(), HandleKind::Physical).map(drop)
    };
    CuMemRelease, Driver => |_, call, _| Ok(call.physical().map(drop).ok_or_else(|| reject_physical(None))?);
    CuMemGetAllocationPropertiesFromHandle, Driver => |state, call, _| {
        let physical = call.physical().and_then(|handle| state.tracker.mappings.physical.get(&handle));
        let physical = physical.ok_or_else(|| reject_physical(call.physical()))?;
        set_output!(call.set_properties(physical.properties.clone()))
    };
    CuMemRetainAllocationHandle, Driver => |state, call, _| {
        let physical = find_mapping(&state.tracker, call.ptr())?.physical;
        if !state.tracker.mappings.physical.contains_key(&physical) {
            return fail_as_unsupported("a handle that has been released");
        }
        set_output!(call.set_physical(physical))
    };
    CuMemMap, Driver => |state, call, _| validate_map(&state.tracker, call);
    CuMemUnmap, Driver => |state, call, _| {
        let (reservation, range) = resolve_reserved_range(&state.tracker.memory, call.ptr(), call.size())?;
        let mut mappings = state.tracker.mappings.iter_overlapping(reservation, range.clone());
        ensure_valid!(
            mappings.all(|(start, mapping)| start >= range.start && start + mapping.size <= range.end),
            "bytes {range:?} of {reservation} include only a part of a mapping"
        );
        Ok(())
    };
    CuMemSetAccess, Driver => |state, call, _| {
        let (reservation, range) = resolve_reserved_range(&state.tracker.memory, call.ptr(), call.size())?;
        let is_mapped = state.tracker.mappings.is_accessible(reservation, range.clone(), ACCESS_NONE);
        ensure_valid!(is_mapped, "bytes {range:?} of {reservation} are not all mapped");
        ensure_valid!(!call.raw_access().list().is_empty(), "`access` is null or empty");
        call.access().try_for_each(|access| {
            resolve_device(&state.devices, access.location())?;
            let flags = access.flags();
            ensure_valid!(
                matches!(flags, ACCESS_NONE | ACCESS_READ | ACCESS_READ_WRITE),
                "the access flags are {flags:#x}, which is not one of CU_MEM_ACCESS_FLAGS_PROT_*"
            );
            Ok(())
        })
    };
    CuMemGetAccess, Driver => |state, call, _| {
        resolve_device(&state.devices, call.location())?;
        set_output!(call.set_flags(find_mapping(&state.tracker, call.ptr())?.access))
    };
}

fn find_mapping(tracker: &Tracker, pointer: Option<Address>) -> ModelResult<Mapping> {
    let (Address { allocation, offset }, _) = resolve_pointer(&tracker.memory, pointer)?;
    let (_, mapping) =
        tracker.mappings.iter_overlapping(allocation, offset..offset + 1).next().ok_or_else(|| {
            invalid_value!("`ptr` is {}, where nothing is mapped", allocation.with_offset(offset))
        })?;
    Ok(*mapping)
}

fn validate_size(size: u64) -> ModelResult {
    ensure_valid!(
        size > 0 && size.is_multiple_of(DEVICE_PAGE_SIZE),
        "`size` is {size}; it must be a positive multiple of the granularity, {DEVICE_PAGE_SIZE}"
    );
    Ok(())
}

/// Returns the reservation that contains the `size` bytes at `pointer`, and their offsets in it. Both ends must be
/// page-aligned.
fn resolve_reserved_range(
    memory: &Allocations,
    pointer: Option<Address>,
    size: u64,
) -> ModelResult<(AllocationId, Range<u64>)> {
    let (Address { allocation, offset }, tracked) = resolve_pointer(memory, pointer)?;
    validate_size(size)?;
    ensure_valid!(
        tracked.kind == MemoryKind::Reserved,
        "`ptr` is in {allocation}, which is not from cuMemAddressReserve"
    );
    ensure_valid!(
        offset.is_multiple_of(DEVICE_PAGE_SIZE),
        "`ptr` has the offset {offset} in {allocation}; it must be a multiple of {DEVICE_PAGE_SIZE}"
    );
    ensure_valid!(
        size <= tracked.size - offset,
        "`size` is {size}, but {allocation} has {} bytes after `ptr`",
        tracked.size - offset
    );
    Ok((allocation, offset..offset + size))
}

fn validate_map(tracker: &Tracker, call: &CuMemMap) -> ModelResult {
    let (reservation, range) = resolve_reserved_range(&tracker.memory, call.ptr(), call.size())?;
    let physical = call.physical().and_then(|handle| tracker.mappings.physical.get(&handle));
    let physical_size = physical.ok_or_else(|| reject_physical(call.physical()))?.size;
    validate_flag_bits(call.flags(), 0)?;
    let (offset, size) = (call.offset(), call.size());
    ensure!(
        offset == 0 && size == physical_size,
        Status::NOT_SUPPORTED,
        "`offset` is {offset} and `size` is {size}; they must be 0 and the whole size, {physical_size}"
    );
    ensure_unmapped(tracker, reservation, range)
}

fn ensure_unmapped(tracker: &Tracker, reservation: AllocationId, range: Range<u64>) -> ModelResult {
    match tracker.mappings.iter_overlapping(reservation, range).next() {
        Some((start, _)) => reject!(
            Status::INVALID_VALUE,
            "the range overlaps the mapping at {}",
            reservation.with_offset(start)
        ),
        None => Ok(()),
    }
}

fn reject_physical(handle: Option<HandleId>) -> Rejection {
    Rejection::from_handle("physical allocation", handle).with_status(Status::INVALID_VALUE)
}
