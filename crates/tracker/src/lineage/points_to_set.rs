//! A fast path for reachability after kernels with no PTX, for a backend that needs no keys.
//!
//! Such a kernel may store any address that it reaches in any memory that it reaches. So the buffers of a framework
//! and the thousands of variables in its modules soon all point to each other, and every operation reaches them all.
//! With no keys to compute, an operation needs to visit only the allocations that may have changed since.

use std::sync::Arc;

use cutape_api::{AllocationId, CallSite, Hash, MemoryKind};
use cutape_ptx::PointerUse;
use rustc_hash::FxHashSet;

use super::{compute_op::ComputeOp, reachability::ReachableSet};
use crate::{Allocation, Allocations, Origin, Segment};

/// For fewer allocations, a full traversal is as fast as maintaining the set.
const MIN_MEMBERS: usize = 16;

/// Allocations whose contents one launch made unknown, and which may therefore all point to each other.
pub(crate) struct PointsToSet {
    /// The target list that the segments of the members share.
    targets: Arc<[AllocationId]>,
    members: FxHashSet<AllocationId>,
    /// The members whose contents may have changed since that launch. The others are *clean*.
    pub dirty: FxHashSet<AllocationId>,
    /// The contents of every clean member, written lazily on its next mutable access. `None` until a member is added
    /// to the set.
    pending_contents: Option<Segment>,
}

impl PointsToSet {
    pub fn mark_dirty(&mut self, id: AllocationId, allocation: &mut Allocation) {
        if self.members.contains(&id)
            && self.dirty.insert(id)
            && let Some(pending_contents) = &self.pending_contents
        {
            allocation.contents.write(0, Segment { len: allocation.size, ..pending_contents.clone() });
        }
    }

    pub fn remove(&mut self, id: AllocationId) {
        self.members.remove(&id);
        self.dirty.remove(&id);
    }

    /// Returns whether `segment` may point to every member.
    pub fn is_target_of(&self, segment: &Segment) -> bool {
        segment.get_shared_targets().is_some_and(|targets| Arc::ptr_eq(targets, &self.targets))
    }
}

/// Returns whether `allocation` can change without a call, in which case it is always dirty.
fn is_externally_writable(allocation: &Allocation) -> bool {
    allocation.kind.is_host_visible() || allocation.kind == MemoryKind::External
}

impl Allocations {
    fn iter_pointer_segments(&self, id: AllocationId) -> impl Iterator<Item = &Segment> {
        self.get(id).into_iter().flat_map(|allocation| allocation.contents.iter_with_targets())
    }

    /// Returns whether `op`, whose traversal skipped the clean members, keeps the set valid: it may add members,
    /// and any allocation that it leaves pointing to the whole set points to nothing else.
    pub(super) fn preserves_points_to_set(&self, op: &ComputeOp, reachable: &ReachableSet) -> bool {
        let Some(set) = &self.points_to_set else { return false };
        if op.writes_through_loaded_pointer && op.stores_loaded_value {
            return reachable
                .entries
                .iter()
                .all(|entry| entry.usage.is_written_through || !entry.usage.is_stored);
        }
        let is_member_or_freed = |id| set.members.contains(&self.canonicalize(id)) || self.get(id).is_none();
        let points_only_to_members =
            |segment: &Segment| set.is_target_of(segment) || segment.iter_targets().all(is_member_or_freed);
        reachable.entries.iter().all(|entry| match set.members.contains(&entry.allocation) {
            false if entry.usage.is_stored => false,
            _ if !entry.usage.is_written_through => true,
            _ => {
                self.iter_pointer_segments(entry.allocation).all(points_only_to_members)
                    || !self.iter_pointer_segments(entry.allocation).any(|segment| set.is_target_of(segment))
            }
        })
    }

    /// Adds the allocations whose addresses an operation that preserves the set may store, before that operation writes.
    pub(super) fn extend_points_to_set(&mut self, reachable: &ReachableSet, site: CallSite) {
        let Some(set) = &mut self.points_to_set else { return };
        let stored =
            reachable.entries.iter().filter(|entry| entry.usage.is_stored).map(|entry| entry.allocation);
        let new_members = Vec::from_iter(stored.filter(|id| set.members.insert(*id)));
        if !new_members.is_empty() {
            set.dirty.extend(&new_members);
            let is_mostly_freed = set.targets.len() > 2 * set.members.len();
            set.targets = match is_mostly_freed {
                true => set.members.iter().copied().collect(),
                false => [&set.targets[..], &new_members].concat().into(),
            };
            let origin = Origin::Result { execution: None, targets: set.targets.clone() };
            set.pending_contents = Some(Segment::new(Hash::default(), origin, site, 0));
        }
    }

    /// Returns the target list of the set, if `op` leaves `id` pointing to all of it.
    pub(super) fn get_set_targets(&self, op: &ComputeOp, id: AllocationId) -> Option<Arc<[AllocationId]>> {
        let set = self.points_to_set.as_ref()?;
        (op.stores_loaded_value || self.iter_pointer_segments(id).any(|segment| set.is_target_of(segment)))
            .then(|| set.targets.clone())
    }

    /// Marks `id` as clean, after it has been overwritten with the targets from `get_set_targets`.
    pub(super) fn mark_clean(&mut self, id: AllocationId) {
        if !self.get(id).is_some_and(is_externally_writable) {
            self.points_to_set.iter_mut().for_each(|set| _ = set.dirty.remove(&id));
        }
    }

    /// Starts a new set if `op` may have made all the reachable allocations point to each other. `targets` are all
    /// the allocations whose addresses it may have stored.
    pub(super) fn record_points_to_set(
        &mut self,
        op: &ComputeOp,
        reachable: &ReachableSet,
        targets: Arc<[AllocationId]>,
    ) {
        if op.stores_loaded_value
            && targets.len() >= MIN_MEMBERS
            && reachable.entries.iter().all(|entry| entry.usage == PointerUse::ANY)
        {
            // The clean members of the previous set must first receive their pending contents.
            let previous = self.points_to_set.as_ref().filter(|set| set.pending_contents.is_some());
            for id in Vec::from_iter(
                previous.into_iter().flat_map(|set| set.members.difference(&set.dirty).copied()),
            ) {
                self.get_synced_mut(id);
            }
            let members = targets.iter().copied().collect();
            let dirty = targets
                .iter()
                .copied()
                .filter(|id| self.get(*id).is_some_and(is_externally_writable))
                .collect();
            self.points_to_set = Some(PointsToSet { targets, members, dirty, pending_contents: None });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use cutape_api::{Blob, Relocation};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{
        Backend, ExecutionId, HostRegion, KeyedOp, PitchedLayout, ReadPurpose, Tracker, TrackerView,
        lineage::compute_op::Root,
        plan::{CopyOperand, Op},
    };

    const SIZE: u64 = 16;
    const BUFFER_COUNT: u32 = MIN_MEMBERS as u32 + 4;
    /// Adds enough buffers for a second set.
    const TOTAL_COUNT: u32 = BUFFER_COUNT + MIN_MEMBERS as u32;
    const PINNED: u32 = 5;

    /// Records how many allocations each operation visits, and each host access as (call, is write, offset, size).
    #[derive(Default)]
    struct SpyBackend<const KEYS: bool> {
        visit_counts: Vec<usize>,
        host_accesses: BTreeSet<(u64, bool, u64, u64)>,
    }

    impl<const KEYS: bool> SpyBackend<KEYS> {
        fn record_host_access(&mut self, view: TrackerView, is_write: bool, region: &HostRegion) {
            self.host_accesses.insert((
                view.site.number,
                is_write,
                region.address().unwrap().offset,
                region.size(),
            ));
        }
    }

    impl<const KEYS: bool> crate::Executor for SpyBackend<KEYS> {}

    impl<const KEYS: bool> Backend for SpyBackend<KEYS> {
        const NEEDS_KEYS: bool = KEYS;

        /// Returns the address of a buffer, which changes every four calls.
        fn read_host(&mut self, view: TrackerView, region: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
            self.record_host_access(view, false, region);
            let target = AllocationId(MIN_MEMBERS as u32 - 3 + view.site.number as u32 / 4).with_offset(0);
            Some(
                Blob::new(&vec![0; region.size() as usize], vec![Relocation { offset: 0, target }], false)
                    .into(),
            )
        }

        fn write_host(&mut self, view: TrackerView, region: &HostRegion, _: &[Segment]) {
            self.record_host_access(view, true, region);
        }

        fn execute_keyed_op(&mut self, op: &KeyedOp) -> Option<ExecutionId> {
            self.visit_counts.push(op.reachable.entries.len());
            Some(ExecutionId { key: op.key, occurrence: 0 })
        }
    }

    #[derive(Clone, Debug)]
    enum Step {
        /// The usage of each pointer argument, and that of the pointers that the operation loads.
        Compute(Vec<(u32, PointerUse)>, PointerUse),
        Fill(u32, u64),
        StorePointer(u32, u32),
        Copy(u32, u32),
        Free(u32),
        Invalidate,
    }

    fn generate_step() -> impl Strategy<Value = Step> {
        let buffer = || 0..BUFFER_COUNT;
        let usage = || {
            (any::<bool>(), prop::bool::weighted(0.3))
                .prop_map(|(is_written_through, is_stored)| PointerUse { is_written_through, is_stored })
        };
        prop_oneof![
            6 => prop::collection::vec(buffer(), 1..4).prop_map(launch_without_ptx),
            8 => (prop::collection::vec((buffer(), usage()), 1..4), usage()).prop_map(|(arguments, loaded)| Step::Compute(arguments, loaded)),
            4 => (buffer(), prop::sample::select(&[8, SIZE][..])).prop_map(|(id, len)| Step::Fill(id, len)),
            3 => (buffer(), buffer()).prop_map(|(from, to)| Step::StorePointer(from, to)),
            3 => (buffer(), buffer()).prop_map(|(dst, src)| Step::Copy(dst, src)),
            2 => prop_oneof![3 => buffer().prop_map(Step::Free), 1 => Just(Step::Invalidate), 2 => Just(launch_without_ptx(BUFFER_COUNT..TOTAL_COUNT))],
        ]
    }

    fn launch_without_ptx(buffers: impl IntoIterator<Item = u32>) -> Step {
        Step::Compute(buffers.into_iter().map(|id| (id, PointerUse::ANY)).collect(), PointerUse::ANY)
    }

    fn build_compute_op(arguments: &[(u32, PointerUse)], loaded: PointerUse) -> Op {
        Op::Compute(Arc::new(ComputeOp {
            roots: arguments
                .iter()
                .map(|&(id, usage)| Root { allocation: AllocationId(id), usage, field_index: 0 })
                .collect(),
            writes_through_loaded_pointer: loaded.is_written_through,
            stores_loaded_value: loaded.is_stored,
            ..ComputeOp::default()
        }))
    }

    /// Runs `steps`. Returns, for each half of each buffer, whether it is known and the live buffers that it may point into.
    fn run_steps(steps: &[Step], backend: &mut impl Backend) -> Vec<(bool, BTreeSet<u32>)> {
        let mut tracker = Tracker::new(90, "test");
        let kind = |id| if id == PINNED { MemoryKind::Pinned } else { MemoryKind::Device };
        (0..TOTAL_COUNT)
            .for_each(|id| _ = tracker.memory.insert(Some(AllocationId(id)), SIZE, kind(id), None));
        let to_operand = |id, len| CopyOperand::Device(AllocationId(id), PitchedLayout::linear(0, len));
        for step in [launch_without_ptx(0..MIN_MEMBERS as u32)].iter().chain(steps) {
            tracker.call.site.number += 1;
            let op = match *step {
                Step::Compute(ref arguments, loaded) => build_compute_op(arguments, loaded),
                Step::Fill(id, len) => Op::Write {
                    dst: to_operand(id, len),
                    segments: vec![Segment::fill(&[0], tracker.call.site, len)],
                },
                Step::StorePointer(from, to) => {
                    let blob = Blob::new(
                        &[0; 8],
                        vec![Relocation { offset: 0, target: AllocationId(to).with_offset(0) }],
                        false,
                    );
                    Op::Write {
                        dst: to_operand(from, 8),
                        segments: vec![Segment::upload(blob.into(), tracker.call.site)],
                    }
                }
                Step::Copy(dst, src) => Op::Copy { dst: to_operand(dst, 8), src: to_operand(src, 8) },
                Step::Free(id) => Op::Free(AllocationId(id)),
                Step::Invalidate => {
                    tracker.memory.invalidate_all_memory(tracker.call.site, Hash::default());
                    continue;
                }
            };
            tracker.run_op(&op, None, None, backend);
        }
        let halves = (0..TOTAL_COUNT)
            .flat_map(|id| [AllocationId(id).with_offset(0), AllocationId(id).with_offset(8)]);
        let segments =
            Vec::from_iter(halves.filter_map(|address| tracker.peek_segments(address, 8, backend)?.pop()));
        let list_live_targets = |segment: &Segment| {
            segment.iter_targets().filter(|id| tracker.memory.get(*id).is_some()).map(|id| id.0).collect()
        };
        segments.iter().map(|segment| (segment.is_known(), list_live_targets(segment))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn fast_path_matches_full_traversal(steps in prop::collection::vec(generate_step(), 0..16)) {
            let (mut fast, mut full) = (SpyBackend::<false>::default(), SpyBackend::<true>::default());
            prop_assert_eq!(run_steps(&steps, &mut fast), run_steps(&steps, &mut full));
            prop_assert_eq!(fast.host_accesses, full.host_accesses);
        }
    }

    #[test]
    fn operation_visits_only_its_arguments_and_dirty_members() {
        let [read, written] =
            [false, true].map(|is_written_through| PointerUse { is_written_through, is_stored: false });
        let steps = [
            launch_without_ptx([1]),
            Step::Fill(2, SIZE),
            launch_without_ptx([3]),
            Step::Compute(vec![(0, read), (1, written), (BUFFER_COUNT - 1, written)], read),
            launch_without_ptx([1]),
            launch_without_ptx([1, BUFFER_COUNT - 1]),
            launch_without_ptx([BUFFER_COUNT - 1]),
        ];
        let mut backend = SpyBackend::<false>::default();
        run_steps(&steps, &mut backend);
        // Each operation also visits the pinned buffer and the buffer that it points to.
        assert_eq!(backend.visit_counts, [16, 3, 4, 5, 4, 4, 3]);
    }
}
