//! Recently freed allocations, so that the diagnostic for a use after free can identify the free.

use std::collections::{BTreeMap, VecDeque};

use cutape_api::{AllocationId, CallSite};
use cutape_host_memory::HostMemory;

const MAX_ENTRIES: usize = 4096;
/// This much freed pinned memory stays mapped, so that its addresses are not reused.
const MAX_HOST_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct FreedAllocation {
    pub allocation: AllocationId,
    pub base: u64,
    pub size: u64,
    pub freed_by: CallSite,
}

#[derive(Default)]
pub struct Quarantine {
    /// Newest first. A linear search is enough, because only a failing call looks up device memory.
    device: VecDeque<FreedAllocation>,
    host: BTreeMap<u64, (FreedAllocation, HostMemory)>,
    /// The keys of `host`, oldest first.
    host_order: VecDeque<u64>,
    host_bytes: u64,
}

impl Quarantine {
    pub(super) fn insert(&mut self, freed: FreedAllocation, host: Option<HostMemory>) {
        let Some(host) = host else {
            self.device.truncate(MAX_ENTRIES - 1);
            return self.device.push_front(freed);
        };
        self.host_bytes += freed.size;
        self.host_order.push_back(freed.base);
        self.host.insert(freed.base, (freed, host));
        while self.host_bytes > MAX_HOST_BYTES || self.host.len() > MAX_ENTRIES {
            let oldest = self.host_order.pop_front().and_then(|base| self.host.remove(&base));
            self.host_bytes -= oldest.expect("`host_order` lists every key of `host`").0.size;
        }
    }

    /// Returns the freed pinned or managed allocation that contained the raw `address`.
    pub fn find_host_allocation(&self, address: u64) -> Option<FreedAllocation> {
        let (_, (freed, _)) = self.host.range(..=address).next_back()?;
        (address - freed.base < freed.size).then_some(*freed)
    }

    /// Returns the freed allocation of any kind that contained the raw `address`.
    pub fn find_allocation(&self, address: u64) -> Option<FreedAllocation> {
        let contains_address = |freed: &&FreedAllocation| address.wrapping_sub(freed.base) < freed.size;
        self.find_host_allocation(address).or_else(|| self.device.iter().find(contains_address).copied())
    }
}
