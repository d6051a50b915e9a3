//! Classifies the address of an invalid memory access for a diagnostic.

use cutape_api::{Address, AllocationId};
use cutape_diagnostics::{Diagnostic, DiagnosticKind};
use cutape_tracker::{Computation, FreedAllocation};

use super::get_raw_address;
use crate::{diagnostics::add_allocation_site, driver::placement::DEVICE_ADDRESS_RANGE, error::DisplaySite};

/// An address within this many bytes of an allocation that the kernel uses, or of null, is attributed to it.
const MAX_OVERRUN_DISTANCE: u64 = 1 << 20;
/// The corresponding distance for an allocation that the kernel does not use.
const MAX_NEIGHBOR_DISTANCE: u64 = 4096;

/// Adds the location of a kernel's faulting `address` to `diagnostic`. An address near an allocation that the kernel
/// was passed or has `accessed` counts as an overrun of that allocation, unless the address has been freed.
pub fn classify_kernel_address(
    diagnostic: Diagnostic,
    address: u64,
    accessed: impl Iterator<Item = AllocationId>,
    computation: &Computation,
) -> Diagnostic {
    let view = computation.tracker.as_view();
    let neighbors = view
        .symbols
        .find_overlapping(address.saturating_sub(MAX_NEIGHBOR_DISTANCE), 2 * MAX_NEIGHBOR_DISTANCE);
    let candidates = computation.list_roots().chain(accessed).chain(neighbors).filter_map(|id| {
        let (allocation, base) = (view.memory.get(id)?, get_raw_address(id, 0, view)?);
        let distance = base.saturating_sub(address) + address.saturating_sub(base + allocation.size);
        Some((distance, allocation.public_id?, base, allocation.size))
    });
    let is_unmapped = view.symbols.resolve_interior_address(address).is_some()
        && computation.locate_mapping(address).is_none();
    match candidates.min().filter(|(distance, ..)| *distance < MAX_OVERRUN_DISTANCE) {
        Some((_, allocation, base, size))
            if !is_unmapped
                && computation.tracker.race_detector.quarantine.find_allocation(address).is_none() =>
        {
            let offset = address.wrapping_sub(base) as i64;
            let detail = format_args!("that is byte {offset} of {allocation}, which has {size} bytes");
            add_allocation_site(diagnostic.with_line(detail), computation.tracker, allocation)
        }
        _ => classify_address(diagnostic, address, computation),
    }
}

/// Sets the kind of `diagnostic`, and adds a line that describes `address`, which is in no mapping.
pub fn classify_address(mut diagnostic: Diagnostic, address: u64, computation: &Computation) -> Diagnostic {
    let (kind, location) = match computation.tracker.race_detector.quarantine.find_allocation(address) {
        Some(FreedAllocation { allocation, base, freed_by: free_site, .. }) => {
            diagnostic = diagnostic.with_call(free_site).with_object(allocation);
            (
                DiagnosticKind::UseAfterFree,
                format!("byte {} of {allocation}, which {} freed", address - base, DisplaySite(free_site)),
            )
        }
        None if let Some(Address { allocation, offset }) =
            computation.tracker.symbols.resolve_interior_address(address) =>
        {
            diagnostic = diagnostic.with_object(allocation);
            (
                DiagnosticKind::OutOfBounds,
                format!("byte {offset} of {allocation}, which is not mapped or has no access"),
            )
        }
        None if DEVICE_ADDRESS_RANGE.contains(&address) => {
            (DiagnosticKind::OutOfBounds, "in no allocation, or in one that was freed long ago".into())
        }
        None if address < MAX_OVERRUN_DISTANCE => {
            (DiagnosticKind::OutOfBounds, "at or near a null pointer".into())
        }
        None => (
            DiagnosticKind::HostPointer,
            "a host pointer, and a GPU cannot reach pageable host memory".into(),
        ),
    };
    diagnostic.kind = Some(kind);
    diagnostic.with_line(format_args!("that is {location}"))
}
