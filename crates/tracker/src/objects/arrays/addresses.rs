//! The addresses through which emulated kernels access arrays. A program never sees them.

use cutape_api::{Address, AllocationId};
use rustc_hash::FxHashMap;

/// The address of slot 0. No host or device pointer is this high.
const FIRST_ADDRESS: u64 = 1 << 55;
/// Each array has a slot of 256 GiB, which exceeds the memory of a device.
const SLOT_SIZE: u64 = 1 << 38;
const SLOT_COUNT: u64 = FIRST_ADDRESS / SLOT_SIZE;

#[derive(Default)]
pub struct ArrayAddresses {
    slots: FxHashMap<AllocationId, u64>,
    allocations: FxHashMap<u64, AllocationId>,
    /// Slots are assigned in rotation, so that a suspended kernel faults on an array that was destroyed.
    next_slot: u64,
}

impl ArrayAddresses {
    /// `allocation` gets no address if all slots are in use.
    pub fn insert_allocation(&mut self, allocation: AllocationId) {
        let mut candidates = (0..SLOT_COUNT).map(|index| (self.next_slot + index) % SLOT_COUNT);
        if let Some(slot) = candidates.find(|slot| !self.allocations.contains_key(slot)) {
            self.slots.insert(allocation, slot);
            self.allocations.insert(slot, allocation);
            self.next_slot = slot + 1;
        }
    }

    pub fn remove_allocation(&mut self, allocation: AllocationId) {
        if let Some(slot) = self.slots.remove(&allocation) {
            self.allocations.remove(&slot);
        }
    }

    pub fn get_address(&self, allocation: AllocationId) -> Option<u64> {
        Some(FIRST_ADDRESS + self.slots.get(&allocation)? * SLOT_SIZE)
    }

    pub fn resolve_address(&self, address: u64) -> Option<Address> {
        let offset = address.checked_sub(FIRST_ADDRESS)?;
        Some(self.allocations.get(&(offset / SLOT_SIZE))?.with_offset(offset % SLOT_SIZE))
    }
}
