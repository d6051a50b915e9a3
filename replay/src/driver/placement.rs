//! Chooses the addresses of allocations.
//!
//! A real driver packs allocations. The model separates them by gaps of irregular size, so that an overrun faults and
//! a pointer just outside an allocation resolves to one allocation only. `emulate` and `replay` use different
//! addresses and gap sizes, so a value that a program derives from addresses differs between the two modes.

use std::ops::Range;

use cutape_api::{AllocationId, Status};
use cutape_host_memory::HostMemory;
use cutape_tracker::{SymbolTable, ensure, reject, rejection};

use super::memory::{ALLOCATION_ALIGNMENT, DEVICE_PAGE_SIZE};
use crate::{error::ModelResult, provider::ResultProvider};

/// The addresses of device memory. Neither a real driver nor a program's own memory uses this range.
pub const DEVICE_ADDRESS_RANGE: Range<u64> = 0x2c7a_0000_0000..0x4c7a_0000_0000;
const MIN_GAP: u64 = 64 << 10;
/// A gap is at least as large as the adjacent allocations, up to this size.
const MAX_PROPORTIONAL_GAP: u64 = 64 << 20;
const HOST_PAGE_SIZE: u64 = 4096;

pub struct Placement {
    provider: &'static dyn ResultProvider,
    /// The end of the latest device allocation.
    next_address: u64,
    previous_size: u64,
    gap_count: u64,
}

impl Placement {
    pub fn new(provider: &'static dyn ResultProvider) -> Self {
        Self { provider, next_address: provider.get_address_range().start, previous_size: 0, gap_count: 0 }
    }

    /// Allocates `size` bytes of device addresses, with the alignment that the driver uses for that size.
    pub fn allocate_addresses(&mut self, symbols: &mut SymbolTable, size: u64) -> ModelResult<AllocationId> {
        self.allocate_aligned_addresses(
            symbols,
            size,
            if size >= DEVICE_PAGE_SIZE { DEVICE_PAGE_SIZE } else { ALLOCATION_ALIGNMENT },
        )
    }

    /// An address is reused only after the whole range (terabytes) has been used, so that a stale pointer faults.
    pub fn allocate_aligned_addresses(
        &mut self,
        symbols: &mut SymbolTable,
        size: u64,
        alignment: u64,
    ) -> ModelResult<AllocationId> {
        let addresses = self.provider.get_address_range();
        let max_size = (addresses.end - addresses.start) / 2;
        ensure!(
            size.max(alignment) <= max_size,
            Status::OUT_OF_MEMORY,
            "the size is {size} and the alignment is {alignment}; the address space limits each to {max_size}"
        );
        let margin = size.max(self.previous_size).clamp(MIN_GAP, MAX_PROPORTIONAL_GAP);
        let gap = margin + self.generate_gap(16 * alignment.clamp(8 << 10, DEVICE_PAGE_SIZE));
        for _pass in 0..2 {
            let mut base = (self.next_address + gap).next_multiple_of(alignment);
            while base + size <= addresses.end {
                if symbols.find_overlapping(base - MIN_GAP, size + 2 * MIN_GAP).is_none() {
                    (self.next_address, self.previous_size) = (base + size, size);
                    return Ok(symbols.bind_memory(base, size, None));
                }
                base += size.max(DEVICE_PAGE_SIZE).next_multiple_of(alignment);
            }
            self.next_address = addresses.start;
        }
        reject!(Status::OUT_OF_MEMORY, "the device's address space has no free range of {size} bytes")
    }

    /// Maps `size` bytes of pinned or managed memory, between margins that belong to no allocation.
    pub fn map_host_memory(&mut self, size: u64) -> ModelResult<HostMemory> {
        let margin = size.clamp(HOST_PAGE_SIZE, MAX_PROPORTIONAL_GAP) + self.generate_gap(8 * HOST_PAGE_SIZE);
        Ok(HostMemory::allocate_with_margin(size as usize, margin as usize)
            .map_err(|_| rejection!(Status::OUT_OF_MEMORY, "the host cannot allocate {size} bytes"))?)
    }

    /// Returns the next value of a fixed pseudorandom sequence, which the provider maps to a gap of the order of
    /// `span` bytes.
    fn generate_gap(&mut self, span: u64) -> u64 {
        self.gap_count += 1;
        let mixed = self.gap_count.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        self.provider.choose_gap(mixed, span)
    }
}
