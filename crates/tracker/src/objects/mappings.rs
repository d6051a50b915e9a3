//! Virtual memory management: physical allocations and their mappings.
//!
//! A reserved address range is one allocation. The contents of a physical allocation move into that allocation while
//! it is mapped there, so one that is mapped twice, or shared with another process, cannot be tracked.

use std::{collections::BTreeMap, ops::Range};

use cutape_api::{Address, AllocationId, HandleId, MemoryKind, Status, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Allocation, Allocations, PlanError, Rejection, Segment, command::SharedObject, execution::Buffer,
    invalid_value,
};

/// Bits of `CUmemAccess_flags`.
pub(crate) const READ_ACCESS: u64 = 1;
pub(crate) const WRITE_ACCESS: u64 = 2;

pub struct PhysicalAllocation {
    pub size: u64,
    pub properties: Value,
    reference_count: u32,
    /// `None` while the allocation is mapped.
    contents: Option<Vec<Segment>>,
    /// The real bytes, if there are any and the allocation is not mapped.
    buffer: Option<Box<Buffer>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub size: u64,
    pub physical: HandleId,
    /// The access rights, as `CUmemAccess_flags`.
    pub access: u64,
}

#[derive(Default)]
pub struct Mappings {
    pub physical: FxHashMap<HandleId, PhysicalAllocation>,
    by_start: BTreeMap<Address, Mapping>,
    /// The physical allocations that another process may have mapped.
    shared: FxHashSet<HandleId>,
}

/// Returns the allocation at `address` and the offsets of `size` bytes from there, if they are in bounds.
fn resolve_range(
    address: Address,
    size: u64,
    memory: &mut Allocations,
) -> Option<(&mut Allocation, Range<u64>)> {
    let allocation = memory.get_synced_mut(address.allocation)?;
    let end = address.offset.checked_add(size).filter(|end| *end <= allocation.size)?;
    Some((allocation, address.offset..end))
}

impl Mappings {
    /// Iterates over the mappings that overlap `range` of `allocation`, each with its start offset.
    pub fn iter_overlapping(
        &self,
        allocation: AllocationId,
        range: Range<u64>,
    ) -> impl Iterator<Item = (u64, &Mapping)> {
        let previous =
            self.by_start.range(allocation.with_offset(0)..allocation.with_offset(range.start)).next_back();
        let following = self
            .by_start
            .range(allocation.with_offset(range.start)..allocation.with_offset(range.end.max(range.start)));
        let candidates =
            previous.into_iter().chain(following).map(|(start, mapping)| (start.offset, mapping));
        candidates.filter(move |(start, mapping)| start.saturating_add(mapping.size) > range.start)
    }

    /// Returns whether all of `range` is mapped with at least the rights in `access`.
    pub fn is_accessible(&self, allocation: AllocationId, range: Range<u64>, access: u64) -> bool {
        let mut accessible = self
            .iter_overlapping(allocation, range.clone())
            .filter(|(_, mapping)| mapping.access & access == access);
        let end = accessible.try_fold(range.start, |end, (start, mapping)| {
            (start <= end).then_some(start.saturating_add(mapping.size))
        });
        end >= Some(range.end)
    }

    fn list_starts(&self, allocation: AllocationId, range: Range<u64>) -> Vec<Address> {
        self.iter_overlapping(allocation, range).map(|(start, _)| allocation.with_offset(start)).collect()
    }

    pub(crate) fn create_physical(&mut self, handle: HandleId, size: u64, properties: Value) {
        let contents = Some(vec![Segment::unwritten(size)]);
        self.physical.insert(
            handle,
            PhysicalAllocation { size, properties, reference_count: 1, contents, buffer: None },
        );
    }

    pub(crate) fn retain_physical(&mut self, handle: HandleId) {
        self.physical.entry(handle).and_modify(|physical| physical.reference_count += 1);
    }

    /// Returns false if `handle` is a physical allocation that still has references.
    pub(crate) fn release_physical(&mut self, handle: HandleId) -> bool {
        let reference_count = self.physical.get_mut(&handle).map_or(0, |physical| {
            physical.reference_count -= 1;
            physical.reference_count
        });
        if reference_count == 0 {
            self.physical.remove(&handle);
        }
        reference_count == 0
    }

    pub(crate) fn validate_map(
        &self,
        address: Option<Address>,
        physical: Option<HandleId>,
    ) -> Result<(), PlanError> {
        match self.physical.get(&physical.ok_or_else(|| {
            Rejection::from_handle("physical allocation", None).with_status(Status::INVALID_VALUE)
        })?) {
            Some(PhysicalAllocation { contents: Some(_), .. }) => Ok(()),
            Some(_) if address.is_some_and(|address| self.by_start.contains_key(&address)) => {
                Err(invalid_value!("`ptr` is already mapped").into())
            }
            _ => Err(PlanError::Unsupported("physical memory that is mapped twice, or is imported")),
        }
    }

    /// Maps `physical` at `address`. With no `physical` the mapping cannot be tracked, so the memory becomes external.
    pub(crate) fn map(
        &mut self,
        address: Address,
        size: u64,
        physical: Option<HandleId>,
        memory: &mut Allocations,
    ) -> Option<()> {
        let (allocation, _) = resolve_range(address, size, memory)?;
        let Some(handle) = physical else {
            allocation.kind = MemoryKind::External;
            return Some(());
        };
        let physical = self.physical.get_mut(&handle)?;
        for (start, segment) in
            Segment::iter_with_offsets(&physical.contents.take()?).filter(|(start, _)| *start < size)
        {
            allocation.contents.write(
                address.offset + start,
                Segment { len: segment.len.min(size - start), ..segment.clone() },
            );
        }
        if let Some(buffer) = physical.buffer.take() {
            allocation.buffers.insert(address.offset, buffer);
        }
        self.by_start.insert(address, Mapping { size, physical: handle, access: 0 });
        Some(())
    }

    pub(crate) fn unmap(&mut self, address: Address, size: u64, memory: &mut Allocations) -> Option<()> {
        let (allocation, range) = resolve_range(address, size, memory)?;
        for start in self.list_starts(address.allocation, range) {
            let Mapping { size, physical, .. } = self.by_start.remove(&start)?;
            let range = start.offset..allocation.size.min(start.offset + size);
            let segments = allocation.contents.iter_range(range.clone()).collect();
            allocation.contents.write(range.start, Segment::unwritten(range.end - range.start));
            let buffer = allocation.buffers.remove(range.start);
            if let Some(physical) = self.physical.get_mut(&physical) {
                (physical.contents, physical.buffer) = (Some(segments), buffer);
            }
        }
        Some(())
    }

    pub(crate) fn set_access(
        &mut self,
        address: Address,
        size: u64,
        access: u64,
        memory: &mut Allocations,
    ) -> Option<()> {
        let (_, range) = resolve_range(address, size, memory)?;
        for start in self.list_starts(address.allocation, range) {
            self.by_start.entry(start).and_modify(|mapping| mapping.access = access);
        }
        Some(())
    }

    pub(crate) fn is_shared(&self, physical: HandleId) -> bool {
        self.shared.contains(&physical)
    }

    /// Records that another process may write to `object` at any time, so that its contents stay unknown.
    pub(crate) fn mark_shared(&mut self, object: SharedObject, memory: &mut Allocations) {
        match object {
            SharedObject::Allocation(id) => memory.mark_external(id),
            SharedObject::Physical(physical) => {
                self.shared.insert(physical);
                let maps_physical = |id: &AllocationId| {
                    self.iter_overlapping(*id, 0..u64::MAX).any(|(_, mapping)| mapping.physical == physical)
                };
                for id in Vec::from_iter(memory.iter().map(|(id, _)| id).filter(maps_physical)) {
                    memory.mark_external(id);
                }
            }
        }
    }
}
