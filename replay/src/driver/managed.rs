//! Hints about managed memory. The location of a page changes no result, so hints are only validated and stored.

use std::ops::Range;

use cutape_api::{
    Address, AllocationId, MemoryKind, Status, Value,
    constants::{ADVICE, RANGE_ATTRIBUTE},
};
use cutape_args::DriverMemoryLocation;
use cutape_tracker::{Allocation, Allocations, ensure_valid, reject};

use super::{
    devices::Devices,
    memory::{Heap, resolve_pointer},
    pools::{LOCATION_CURRENT_NUMA_NODE, LOCATION_DEVICE, LOCATION_HOST, LOCATION_INVALID},
};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{get_enum_name, handlers, set_output, validate_flag_bits},
};

// The values of `CUmemAttach_flags`.
pub const ATTACH_GLOBAL: u64 = 1;
pub const ATTACH_HOST: u64 = 2;
const ATTACH_SINGLE: u64 = 4;

/// `CU_DEVICE_CPU`.
const CPU_ORDINAL: i32 = -1;
/// `CU_DEVICE_INVALID`.
pub const INVALID_ORDINAL: i32 = -2;
const MANAGED_PAGE_SIZE: u64 = 4096;
const MAX_OUTPUT_SIZE: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum HintKind {
    ReadMostly,
    PreferredLocation,
    LastPrefetchLocation,
    /// The field is a device ordinal, or `CPU_ORDINAL`.
    AccessedBy(i32),
}

struct Hint {
    pages: Range<u64>,
    kind: HintKind,
    /// An ordinal for a location, and otherwise 0 or 1.
    value: i32,
}

/// The hints for one allocation, oldest first.
#[derive(Default)]
pub struct Hints(Vec<Hint>);

impl Hints {
    fn insert(&mut self, hint: Hint) {
        let Range { start, end } = hint.pages;
        self.0.retain(|older| older.kind != hint.kind || older.pages.start < start || older.pages.end > end);
        self.0.push(hint);
    }

    /// Returns the value of `kind` if all of `pages` have the same one, and otherwise `default`.
    fn get_uniform_value(&self, pages: &Range<u64>, kind: HintKind, default: i32) -> i32 {
        let list_hints = || self.0.iter().filter(|hint| hint.kind == kind);
        let get_value =
            |page| list_hints().rfind(|hint| hint.pages.contains(&page)).map_or(default, |hint| hint.value);
        let first_value = get_value(pages.start);
        let mut boundaries = list_hints()
            .flat_map(|hint| [hint.pages.start, hint.pages.end])
            .filter(|page| pages.contains(page));
        if boundaries.all(|page| get_value(page) == first_value) { first_value } else { default }
    }
}

/// A range of page indices in one managed allocation.
struct ManagedRange<'a> {
    hints: &'a mut Hints,
    pages: Range<u64>,
}

impl<'a> ManagedRange<'a> {
    /// Returns the pages that overlap the `size` bytes at `pointer`.
    fn resolve(
        heap: &'a mut Heap,
        memory: &Allocations,
        pointer: Option<Address>,
        size: u64,
    ) -> ModelResult<Self> {
        let (Address { allocation, offset }, tracked) = resolve_pointer(memory, pointer)?;
        ensure_managed(allocation, tracked)?;
        let max_size = tracked.size - offset;
        ensure_valid!(
            (1..=max_size).contains(&size),
            "`size` is {size}; the range at `ptr` is 1..={max_size}"
        );
        let Some(info) = heap.get_mut(allocation) else {
            return fail_as_unsupported("hints about a managed variable");
        };
        Ok(Self {
            hints: &mut info.hints,
            pages: offset / MANAGED_PAGE_SIZE..(offset + size).div_ceil(MANAGED_PAGE_SIZE),
        })
    }

    fn add_hint(self, kind: HintKind, value: i32) {
        self.hints.insert(Hint { pages: self.pages, kind, value });
    }

    /// Returns the list of `int` values that fills an output of `output_size` bytes.
    fn get_attribute(&self, devices: &Devices, attribute: i32, output_size: u64) -> ModelResult<Value> {
        let get_value = |kind, default| self.hints.get_uniform_value(&self.pages, kind, default);
        let name = get_enum_name(&RANGE_ATTRIBUTE, "attribute", attribute)?;
        if name == "ACCESSED_BY" {
            ensure_valid!(
                (1..=MAX_OUTPUT_SIZE).contains(&output_size) && output_size.is_multiple_of(4),
                "the output size is {output_size}; it must be a multiple of 4 in 4..={MAX_OUTPUT_SIZE}"
            );
            let ordinals = CPU_ORDINAL..devices.get_profile()?.devices.len() as i32;
            let accessors = ordinals.filter(|ordinal| get_value(HintKind::AccessedBy(*ordinal), 0) == 1);
            return Ok(accessors
                .chain(std::iter::repeat(INVALID_ORDINAL))
                .take(output_size as usize / 4)
                .collect());
        }
        ensure_valid!(output_size == 4, "the output size is {output_size}, but {name} has 4 bytes");
        let value = match name {
            "READ_MOSTLY" => get_value(HintKind::ReadMostly, 0),
            _ if name.starts_with("PREFERRED") => get_value(HintKind::PreferredLocation, INVALID_ORDINAL),
            _ => get_value(HintKind::LastPrefetchLocation, INVALID_ORDINAL),
        };
        Ok(Value::from_iter([match value {
            _ if !name.ends_with("_TYPE") => value,
            INVALID_ORDINAL => LOCATION_INVALID,
            CPU_ORDINAL => LOCATION_HOST,
            _ => LOCATION_DEVICE,
        }]))
    }
}

handlers! {
    DriverPrefetch, Context => |state, call, _| {
        state.tracker.resolve_stream(call)?;
        validate_flag_bits(call.flags().unwrap_or(0), 0)?;
        let range = ManagedRange::resolve(&mut state.heap, &state.tracker.memory, call.ptr(), call.size())?;
        let ordinal = resolve_location(&state.devices, call.location(), call.device())?;
        range.add_hint(HintKind::LastPrefetchLocation, ordinal);
        Ok(())
    };
    DriverAdvice, Context => |state, call, _| {
        let range = ManagedRange::resolve(&mut state.heap, &state.tracker.memory, call.ptr(), call.size())?;
        let ordinal = resolve_location(&state.devices, call.location(), call.device());
        match get_enum_name(&ADVICE, "advice", call.advice())? {
            "SET_READ_MOSTLY" => range.add_hint(HintKind::ReadMostly, 1),
            "UNSET_READ_MOSTLY" => range.add_hint(HintKind::ReadMostly, 0),
            "SET_PREFERRED_LOCATION" => range.add_hint(HintKind::PreferredLocation, ordinal?),
            "UNSET_PREFERRED_LOCATION" => range.add_hint(HintKind::PreferredLocation, INVALID_ORDINAL),
            name => range.add_hint(HintKind::AccessedBy(ordinal?), (name == "SET_ACCESSED_BY").into()),
        }
        Ok(())
    };
    CuMemRangeGetAttribute, Context => |state, call, _| {
        let range = ManagedRange::resolve(&mut state.heap, &state.tracker.memory, call.ptr(), call.size())?;
        set_output!(call.set_value(range.get_attribute(
            &state.devices,
            call.attribute(),
            call.value_size(),
        )?))
    };
    CuMemRangeGetAttributes, Context => |state, call, _| {
        let (attributes, sizes) = (call.attributes(), call.sizes());
        ensure_valid!(
            !attributes.is_empty() && attributes.len() == sizes.len(),
            "`attributes` or `sizes` is null or empty"
        );
        let range = ManagedRange::resolve(&mut state.heap, &state.tracker.memory, call.ptr(), call.size())?;
        let values = attributes
            .iter()
            .zip(sizes)
            .map(|(attribute, size)| range.get_attribute(&state.devices, attribute.int() as i32, size.int()));
        set_output!(call.set_values(values.collect::<ModelResult<Value>>()?))
    };
    CuStreamAttachMemAsync, Device => |state, call, _| {
        let queue = state.tracker.resolve_stream(call)?;
        let (address, allocation) = resolve_pointer(&state.tracker.memory, call.ptr())?;
        ensure_managed(address.allocation, allocation)?;
        let (size, whole_size, flags) = (call.size(), allocation.size, call.flags());
        ensure_valid!(address.offset == 0, "`ptr` is {address}, which is not the start of an allocation");
        ensure_valid!([0, whole_size].contains(&size), "`size` is {size}; it must be 0 or {whole_size}");
        ensure_valid!(
            matches!(flags, ATTACH_GLOBAL | ATTACH_HOST | ATTACH_SINGLE),
            "`flags` is {flags:#x}, which is not one of CU_MEM_ATTACH_*"
        );
        ensure_valid!(
            flags != ATTACH_SINGLE || !state.tracker.streams.is_legacy(queue),
            "CU_MEM_ATTACH_SINGLE is not allowed on the legacy stream"
        );
        Ok(())
    };
}

fn ensure_managed(id: AllocationId, allocation: &Allocation) -> ModelResult {
    ensure_valid!(
        allocation.kind == MemoryKind::Managed,
        "`ptr` is in {id}, which is {} memory and not managed",
        allocation.kind.label()
    );
    Ok(())
}

/// Returns a device ordinal, or `CPU_ORDINAL`. A `_v2` function has a `location`, and the others have an `ordinal`.
fn resolve_location(
    devices: &Devices,
    location: Option<DriverMemoryLocation>,
    ordinal: Option<i32>,
) -> ModelResult<i32> {
    let ordinal = match (location.map(|location| (location.kind(), location.id())), ordinal) {
        (Some((LOCATION_HOST..=LOCATION_CURRENT_NUMA_NODE, _)), _) | (_, Some(CPU_ORDINAL)) => {
            return Ok(CPU_ORDINAL);
        }
        (Some((LOCATION_DEVICE, ordinal)), _) | (_, Some(ordinal)) => ordinal,
        _ => reject!(
            Status::INVALID_VALUE,
            "`location` is null, or its type is not one of CU_MEM_LOCATION_TYPE_*"
        ),
    };
    devices.get(ordinal).map(|_| ordinal)
}
