//! Finds the allocations that a compute operation can reach by following pointers.

use std::sync::Arc;

use cutape_api::{AllocationId, Hash, Hasher};
use cutape_ptx::PointerUse;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{compute_op::ComputeOp, key::FREED_INDEX};
use crate::{Allocation, Backend, ReadPurpose, host_visible::CoherentMemory, memory::UseAfterFree};

/// The number of entries that `ReachableSet::find_index` searches linearly.
const LINEAR_SEARCH_LEN: usize = 16;

#[derive(Debug)]
pub struct ReachableAllocation {
    pub allocation: AllocationId,
    pub usage: PointerUse,
    /// The index of the input through which the allocation was first found.
    pub field_index: usize,
    /// Whether it was first found through a pointer in memory, and not as a root.
    pub is_indirect: bool,
    /// A hash of the indices of the allocations that it points into, if there are any.
    pub links: Option<Hash>,
}

#[derive(Debug, Default)]
pub struct ReachableSet {
    /// In breadth-first order, which does not depend on allocation IDs.
    pub entries: SmallVec<ReachableAllocation, 4>,
    /// The indices of the entries after the first `LINEAR_SEARCH_LEN`.
    indices: FxHashMap<AllocationId, usize>,
    /// Whether the operation reaches the `PointsToSet`, whose clean members are omitted from `entries`.
    pub(super) skips_clean_members: bool,
}

impl ReachableSet {
    pub fn find_index(&self, id: AllocationId) -> Option<usize> {
        let index = self.entries.iter().take(LINEAR_SEARCH_LEN).position(|entry| entry.allocation == id);
        index.or_else(|| self.indices.get(&id).copied())
    }

    /// Adds `usage` to the entry of `id`, which is created if necessary, and returns its index.
    fn insert(
        &mut self,
        id: AllocationId,
        usage: PointerUse,
        field_index: usize,
        is_indirect: bool,
    ) -> usize {
        let index = self.find_index(id).unwrap_or(self.entries.len());
        if index == self.entries.len() {
            self.entries.push(ReachableAllocation {
                allocation: id,
                usage,
                field_index,
                is_indirect,
                links: None,
            });
            self.indices.extend((index >= LINEAR_SEARCH_LEN).then_some((id, index)));
        }
        let total = &mut self.entries[index].usage;
        total.is_written_through |= usage.is_written_through;
        total.is_stored |= usage.is_stored;
        index
    }

    /// Fills this empty set from the roots of `op`, and refreshes each host-visible allocation that it visits.
    pub(crate) fn collect<B: Backend>(
        &mut self,
        op: &ComputeOp,
        memory: &mut CoherentMemory,
        backend: &mut B,
    ) -> Result<(), UseAfterFree> {
        self.traverse(op, memory, !B::NEEDS_KEYS, backend)?;
        if self.skips_clean_members && !memory.allocations.preserves_points_to_set(op, self) {
            *self = Self::default();
            self.traverse(op, memory, false, backend)?;
        }
        Ok(())
    }

    /// With `may_skip`, the clean members of the `PointsToSet` are not visited.
    fn traverse<B: Backend>(
        &mut self,
        op: &ComputeOp,
        memory: &mut CoherentMemory,
        may_skip: bool,
        backend: &mut B,
    ) -> Result<(), UseAfterFree> {
        for root in &op.roots {
            memory.allocations.get_synced_mut(root.allocation).ok_or(UseAfterFree(root.allocation))?;
            self.insert(
                memory.allocations.canonicalize(root.allocation),
                root.usage,
                root.field_index,
                false,
            );
        }
        let loaded_usage = PointerUse {
            is_written_through: op.writes_through_loaded_pointer,
            is_stored: op.stores_loaded_value,
        };
        // Visiting a shared target list once for each of its members would take quadratic time.
        let mut visited_lists = FxHashMap::<*const [AllocationId], (Arc<[AllocationId]>, Hash)>::default();
        let mut next_index = 0;
        while let Some(&ReachableAllocation { allocation: id, field_index, .. }) =
            self.entries.get(next_index)
        {
            let &mut Allocation { size, kind, .. } =
                memory.allocations.get_synced_mut(id).expect("a reachable allocation is live");
            if kind.is_host_visible() {
                memory.refresh_from_host(id, 0..size, ReadPurpose::Input, backend);
            }
            let allocations = &*memory.allocations;
            for segment in
                allocations.get(id).expect("a reachable allocation is live").contents.iter_with_targets()
            {
                if let Some(set) =
                    allocations.points_to_set.as_ref().filter(|set| may_skip && set.is_target_of(segment))
                {
                    if !std::mem::replace(&mut self.skips_clean_members, true) {
                        set.dirty
                            .iter()
                            .for_each(|member| _ = self.insert(*member, loaded_usage, field_index, true));
                    }
                    continue;
                }
                let mut visit_targets = || {
                    let mut hasher = Hasher::new("links");
                    for target in segment.iter_targets().map(|target| allocations.canonicalize(target)) {
                        let index = allocations
                            .get(target)
                            .map(|_| self.insert(target, loaded_usage, field_index, true));
                        hasher.write_int(index.map_or(FREED_INDEX, |index| index as u64));
                    }
                    hasher.finish()
                };
                let hash = match segment.get_shared_targets() {
                    // The entry keeps the list alive, so that no other list reuses its address.
                    Some(list) => {
                        visited_lists
                            .entry(Arc::as_ptr(list))
                            .or_insert_with(|| (list.clone(), visit_targets()))
                            .1
                    }
                    None => visit_targets(),
                };
                let links = &mut self.entries[next_index].links;
                *links = Some(links.unwrap_or_default().with_salt(hash.0));
            }
            next_index += 1;
        }
        Ok(())
    }
}
