//! The live allocations, and the origin of each of their bytes.

mod contents;
mod layout;
pub mod range_map;
mod segment;

use cutape_api::{AllocationId, CallSite, HandleId, Hash, MemoryKind};
use cutape_host_memory::buffers::{OutOfMemory, SparseBytes};
use rustc_hash::FxHashMap;

use crate::{
    execution::{Buffers, MAX_HEAP_SIZE},
    host_visible::PendingHostWrite,
    lineage::points_to_set::PointsToSet,
};
pub(crate) use contents::Contents;
pub use layout::PitchedLayout;
use range_map::RangeMap;
pub use segment::{Origin, Segment, Source, copy_upload_bytes};

/// No address space is larger. Sizes are clamped to this, so that one from a corrupt trace cannot overflow.
pub(crate) const MAX_ALLOCATION_SIZE: u64 = 1 << 57;

/// An operation uses this allocation, which has been freed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UseAfterFree(pub AllocationId);

#[derive(Debug)]
pub struct Allocation {
    pub size: u64,
    pub kind: MemoryKind,
    /// The context whose destruction frees the allocation.
    pub context: Option<HandleId>,
    /// The ID in calls and traces. A variable has none until the program requests its address.
    pub public_id: Option<AllocationId>,
    /// Whether the allocation is a variable that kernels can only read.
    pub is_constant: bool,
    pub(crate) contents: Contents,
    /// The real bytes, if the backend computes results. A buffer overrides the `contents` of its range.
    pub(crate) buffers: Buffers,
    /// For host-visible memory: the latest device write to each byte that the host has not waited for.
    pub(crate) pending_writes: RangeMap<PendingHostWrite>,
    /// The call number of the last invalidation that has been applied to `contents`.
    applied_invalidation_number: u64,
}

impl Allocation {
    /// Iterates over the segments of the allocation, in order.
    pub fn iter_segments(&self) -> impl Iterator<Item = Segment> {
        self.contents.iter_range(0..self.size)
    }
}

/// A call that may have written to any allocation.
#[derive(Clone, Copy)]
struct Invalidation {
    site: CallSite,
    /// The `Source::id` of the unknown bytes, before it is salted with each allocation ID.
    source_id: Hash,
}

#[derive(Default)]
pub struct Allocations {
    by_id: FxHashMap<AllocationId, Allocation>,
    /// Maps the public ID of a variable to the internal ID that it was created with.
    aliases: FxHashMap<AllocationId, AllocationId>,
    /// The storage of the large allocations that have no buffer yet.
    reserved_storage: FxHashMap<AllocationId, SparseBytes>,
    internal_id_count: u32,
    host_visible_count: usize,
    last_invalidation: Option<Invalidation>,
    /// The number of the last call with unknown effects, or zero.
    last_unknown_call: u64,
    pub(crate) points_to_set: Option<PointsToSet>,
}

impl Allocations {
    /// Returns the key of the allocation in `by_id`, which differs from `id` only for the public ID of a variable.
    #[inline]
    pub fn canonicalize(&self, id: AllocationId) -> AllocationId {
        self.aliases.get(&id).copied().unwrap_or(id)
    }

    #[inline]
    pub fn get(&self, id: AllocationId) -> Option<&Allocation> {
        self.by_id.get(&self.canonicalize(id))
    }

    /// As `get_synced_mut`, for an allocation that is known to have no pending invalidation.
    #[inline]
    pub(crate) fn get_mut(&mut self, id: AllocationId) -> Option<&mut Allocation> {
        self.by_id.get_mut(&self.canonicalize(id))
    }

    /// Returns `None` unless both allocations are live and they differ.
    pub(crate) fn get_pair_mut(&mut self, pair: [AllocationId; 2]) -> Option<[&mut Allocation; 2]> {
        let [first, second] = pair.map(|id| self.canonicalize(id));
        let [first, second] = (first != second).then(|| self.by_id.get_disjoint_mut([&first, &second]))?;
        Some([first?, second?])
    }

    /// As `get`, but also returns `None` if the allocation has a pending invalidation.
    #[inline]
    pub(crate) fn get_if_synced(&self, id: AllocationId) -> Option<&Allocation> {
        self.get(id).filter(|allocation| {
            self.last_invalidation
                .is_none_or(|last| allocation.applied_invalidation_number >= last.site.number)
        })
    }

    /// Returns an allocation whose contents are about to be used, after applying any pending invalidation.
    /// Invalidation is lazy so that its cost does not depend on the number of allocations.
    pub fn get_synced_mut(&mut self, id: AllocationId) -> Option<&mut Allocation> {
        let id = self.canonicalize(id);
        let allocation = self.by_id.get_mut(&id)?;
        if let Some(set) = &mut self.points_to_set {
            set.mark_dirty(id, allocation);
        }
        if let Some(Invalidation { site, source_id }) = self.last_invalidation
            && (allocation.applied_invalidation_number < site.number
                || allocation.kind == MemoryKind::External)
        {
            allocation.applied_invalidation_number = site.number;
            allocation.buffers.clear();
            allocation
                .contents
                .write(0, Segment::new(source_id.with_salt(id.0), Origin::Clobbered, site, allocation.size));
        }
        Some(allocation)
    }

    /// Reserves host memory for the real bytes of `id`, so that a shortage fails the call that allocates it.
    pub fn reserve_storage(&mut self, id: AllocationId, size: u64) -> Result<(), OutOfMemory> {
        if size > MAX_HEAP_SIZE {
            self.reserved_storage.insert(id, SparseBytes::new(size as usize)?);
        }
        Ok(())
    }

    pub(crate) fn take_reserved_storage(&mut self, id: AllocationId) -> Option<SparseBytes> {
        self.reserved_storage.remove(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (AllocationId, &Allocation)> {
        self.by_id.iter().map(|(id, allocation)| (*id, allocation))
    }

    pub(crate) fn list_in_context(&self, context: HandleId) -> Vec<AllocationId> {
        self.iter().filter(|(_, allocation)| allocation.context == Some(context)).map(|(id, _)| id).collect()
    }

    pub fn has_host_visible(&self) -> bool {
        self.host_visible_count > 0
    }

    #[inline]
    pub(crate) fn is_host_visible(&self, id: AllocationId) -> bool {
        self.get(id).is_some_and(|allocation| allocation.kind.is_host_visible())
    }

    /// Returns the number of the last call with unknown effects, or zero.
    pub(crate) fn get_last_unknown_call(&self) -> u64 {
        self.last_unknown_call
    }

    /// Makes every byte unknown.
    pub fn invalidate_contents(&mut self, site: CallSite) {
        (self.last_invalidation, self.points_to_set) =
            (Some(Invalidation { site, source_id: Hash::default() }), None);
    }

    /// Makes every byte unknown because of a call with unknown effects, which may also have changed graphs.
    pub fn invalidate_all_memory(&mut self, site: CallSite, source_id: Hash) {
        (self.last_invalidation, self.points_to_set) = (Some(Invalidation { site, source_id }), None);
        self.last_unknown_call = site.number;
    }

    /// Records that another process may write to the device memory `id` at any time.
    pub(crate) fn mark_external(&mut self, id: AllocationId) {
        if let Some(allocation) =
            self.get_synced_mut(id).filter(|allocation| !allocation.kind.is_host_visible())
        {
            allocation.kind = MemoryKind::External;
        }
    }

    /// Adds an allocation. With no `public_id`, it is stored under an internal ID that no trace uses.
    pub(crate) fn insert(
        &mut self,
        public_id: Option<AllocationId>,
        size: u64,
        kind: MemoryKind,
        context: Option<HandleId>,
    ) -> AllocationId {
        let id = public_id.unwrap_or_else(|| {
            self.internal_id_count += 1;
            AllocationId(u32::MAX - self.internal_id_count)
        });
        let mut contents = Contents::default();
        contents.write(0, Segment::unwritten(size));
        let applied_invalidation_number = self.last_invalidation.map_or(0, |last| last.site.number);
        self.remove(id);
        self.host_visible_count += usize::from(kind.is_host_visible());
        let (pending_writes, buffers, is_constant) = Default::default();
        self.by_id.insert(
            id,
            Allocation {
                size,
                kind,
                context,
                public_id,
                is_constant,
                contents,
                buffers,
                pending_writes,
                applied_invalidation_number,
            },
        );
        id
    }

    /// Replaces all the bytes of an allocation with `segment`.
    pub fn overwrite(&mut self, id: AllocationId, segment: Segment) {
        if let Some(allocation) = self.get_synced_mut(id) {
            allocation.buffers.clear();
            allocation.contents.write(0, segment);
        }
    }

    /// Makes `public_id` an alias of the variable `id`.
    pub fn set_public_id(&mut self, id: AllocationId, public_id: AllocationId) {
        if let Some(allocation) = self.by_id.get_mut(&id) {
            allocation.public_id = Some(public_id);
            self.aliases.insert(public_id, id);
        }
    }

    /// Removes an allocation, and returns its public ID.
    pub(crate) fn remove(&mut self, id: AllocationId) -> Option<AllocationId> {
        let id = self.canonicalize(id);
        let allocation = self.by_id.remove(&id)?;
        self.reserved_storage.remove(&id);
        self.points_to_set.iter_mut().for_each(|set| set.remove(id));
        self.host_visible_count -= usize::from(allocation.kind.is_host_visible());
        self.aliases.remove(&allocation.public_id?);
        allocation.public_id
    }
}
