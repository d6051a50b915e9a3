//! Inputs that reach a kernel after its launch.
//!
//! A kernel that polls can read what another stream writes while it runs. Its key was computed before that write, so
//! the write is folded into the identity of its results afterwards, and into those of all dependent operations.
//! The host has not waited for those operations either, because they depend on a kernel that it has not waited for.

use std::{collections::VecDeque, sync::Arc};

use cutape_api::{AllocationId, CallSite, Hash};
use cutape_ptx::Polling;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{LineageUpdater, compute_op::ComputeOp, reachability::ReachableSet};
use crate::{
    Backend, ExecutionId, Origin, QueueId, Segment, Source,
    plan::{CopyOperand, Op},
    streams::{Epoch, StreamPosition},
};

#[derive(Default)]
struct LoggedOp {
    execution: Option<ExecutionId>,
    may_poll: bool,
    reachable_ids: SmallVec<AllocationId, 4>,
    written_ids: SmallVec<AllocationId, 4>,
}

/// A logged kernel that may poll one allocation.
#[derive(Clone, Copy)]
struct Poller {
    tick: u64,
    /// The index of the kernel in the log, counting the entries that have been dropped.
    index: usize,
    /// The index of the polled allocation among those that the kernel reaches.
    allocation_index: usize,
}

#[derive(Default)]
pub struct LateInputs {
    /// The operation that is running, if it is a compute operation that must be logged.
    current: Option<LoggedOp>,
    /// Every operation from the oldest kernel that may poll and has not been waited for.
    log: VecDeque<(Option<Epoch>, LoggedOp)>,
    dropped_count: usize,
    /// The kernels in the log that may poll each allocation, by stream and in order.
    pollers: FxHashMap<AllocationId, SmallVec<(QueueId, Vec<Poller>), 1>>,
    /// The keys under which the completion status of each execution with late inputs is recorded.
    completion_keys: FxHashMap<ExecutionId, Hash>,
}

impl LateInputs {
    /// Returns whether `LineageUpdater::track_late_inputs` has anything to do.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.current.is_some() || !self.log.is_empty()
    }

    pub(super) fn record_compute_op(
        &mut self,
        op: &ComputeOp,
        reachable: &ReachableSet,
        execution: Option<ExecutionId>,
    ) {
        let may_poll = op.get_polling() != Polling::Never;
        if may_poll || !self.log.is_empty() {
            let written_ids = reachable
                .entries
                .iter()
                .filter(|entry| entry.usage.is_written_through)
                .map(|entry| entry.allocation);
            let written_ids =
                written_ids.chain(op.iter_outputs().map(|(address, _)| address.allocation)).collect();
            let reachable_ids = reachable.entries.iter().map(|entry| entry.allocation).collect();
            self.current = Some(LoggedOp { execution, may_poll, reachable_ids, written_ids });
        }
    }

    /// Folds the late inputs of each of `executions` into its key, because its completion status depends on them too.
    pub(crate) fn update_completion_keys(&mut self, executions: &mut [(ExecutionId, CallSite)]) {
        if !self.completion_keys.is_empty() {
            for (execution, _) in executions {
                execution.key = self.completion_keys.remove(execution).unwrap_or(execution.key);
            }
        }
    }
}

impl LineageUpdater<'_> {
    /// Treats the writes of `op`, which has just run, as inputs of the unordered kernels that may poll them.
    pub fn track_late_inputs<B: Backend>(
        &mut self,
        op: &Op,
        position: Option<StreamPosition>,
        backend: &mut B,
    ) {
        let state = &mut *self.late_inputs;
        let is_finished = |(epoch, logged_op): &mut (Option<Epoch>, LoggedOp)| {
            !logged_op.may_poll || epoch.is_none_or(|epoch| self.memory.streams.has_host_waited(epoch))
        };
        while state.log.pop_front_if(is_finished).is_some() {
            state.dropped_count += 1;
        }
        if state.log.is_empty() && !state.pollers.is_empty() {
            state.pollers = FxHashMap::default();
        }
        let list_allocations = |operand: &CopyOperand| match operand {
            CopyOperand::Device(id, _) => {
                SmallVec::<AllocationId, 4>::inline([self.memory.allocations.canonicalize(*id)])
            }
            CopyOperand::Host(..) => SmallVec::new(),
        };
        let logged_op = match op {
            Op::Copy { dst, src } => LoggedOp {
                reachable_ids: list_allocations(src),
                written_ids: list_allocations(dst),
                ..Default::default()
            },
            Op::Write { dst, .. } | Op::Fill { dst, .. } => {
                LoggedOp { written_ids: list_allocations(dst), ..Default::default() }
            }
            _ => state.current.take().unwrap_or_default(),
        };
        let inputs = self.list_late_inputs(&logged_op, position);
        let state = &mut *self.late_inputs;
        if let Some(StreamPosition { epoch, .. }) = position.filter(|_| logged_op.may_poll) {
            let index = state.dropped_count + state.log.len();
            for (allocation_index, id) in logged_op.reachable_ids.iter().enumerate() {
                let queues = state.pollers.entry(*id).or_default();
                let queue_index =
                    queues.iter().position(|(queue, _)| *queue == epoch.queue).unwrap_or_else(|| {
                        queues.push((epoch.queue, Vec::new()));
                        queues.len() - 1
                    });
                queues[queue_index].1.push(Poller { tick: epoch.tick, index, allocation_index });
            }
        }
        state.log.push_back((position.map(|position| position.epoch), logged_op));
        for (index, input) in inputs {
            self.fold_late_input(index, input, backend);
        }
    }

    /// Finds the first kernel of each stream that may observe a write of `logged_op` while it runs. Returns the log
    /// index of each such kernel, with a hash of the write.
    fn list_late_inputs(&self, logged_op: &LoggedOp, position: Option<StreamPosition>) -> Vec<(usize, Hash)> {
        let is_ordered = |earlier: Epoch| {
            self.memory.streams.has_host_waited(earlier)
                || position.is_some_and(|position| position.is_after(earlier))
        };
        let mut inputs = Vec::new();
        for id in &logged_op.written_ids {
            for (queue, pollers) in self.late_inputs.pollers.get(id).into_iter().flatten() {
                let first =
                    pollers.partition_point(|poller| is_ordered(Epoch { queue: *queue, tick: poller.tick }));
                let Some((poller, allocation)) = pollers.get(first).zip(self.memory.allocations.get(*id))
                else {
                    continue;
                };
                // The kernel may follow an uploaded pointer to memory that is in no key, so the tracker's
                // salt is the input, which matches no recorded key.
                let has_new_pointers = allocation.contents.iter_with_targets().any(|segment| {
                    segment.is_known()
                        && segment
                            .source
                            .created_by
                            .is_some_and(|site| site.number == self.memory.call.site.number)
                });
                let input =
                    if has_new_pointers { self.memory.call.salt } else { allocation.contents.version() };
                inputs.push((poller.index, input.with_salt(poller.allocation_index as u64)));
            }
        }
        inputs
    }

    /// Folds `input` into the results of the kernel at `index` in the log, and of all that depends on them.
    fn fold_late_input<B: Backend>(&mut self, index: usize, input: Hash, backend: &mut B) {
        let state = &mut *self.late_inputs;
        let (mut executions, mut allocations) = (FxHashSet::default(), FxHashSet::default());
        for (distance, (_, logged_op)) in state.log.range(index - state.dropped_count..).enumerate() {
            if distance == 0 || logged_op.reachable_ids.iter().any(|id| allocations.contains(id)) {
                allocations.extend(logged_op.written_ids.iter().copied());
                executions.extend(logged_op.execution);
            }
        }
        for execution in &executions {
            let key = state.completion_keys.entry(*execution).or_insert(execution.key);
            *key = key.with_salt(input.0);
        }
        let mut replacements = FxHashMap::<*const Source, (Arc<Source>, Arc<Source>)>::default();
        for id in allocations {
            let Some(size) = self.memory.allocations.get(id).map(|allocation| allocation.size) else {
                continue;
            };
            // A result that the recorded host was given before the input arrived does not depend on it.
            if self.memory.race_detector.is_enabled {
                self.memory.expose_writes_at(id.with_offset(0), size, backend);
            }
            let ranges = self.memory.allocations.list_unexposed_ranges(id, 0..size);
            let contents = &mut self
                .memory
                .allocations
                .get_synced_mut(id)
                .expect("allocation is live: checked above")
                .contents;
            for (range, segment) in
                Vec::from_iter(ranges.into_iter().flat_map(|range| contents.iter_with_ranges(range)))
            {
                let Origin::Result { execution: Some(execution), targets } = &segment.source.origin else {
                    continue;
                };
                if executions.contains(execution) {
                    // The entry keeps the old source alive, so that no other source reuses its address.
                    let (_, source) = replacements.entry(Arc::as_ptr(&segment.source)).or_insert_with(|| {
                        let (old, origin) = (
                            &segment.source,
                            Origin::Result { execution: Some(*execution), targets: targets.clone() },
                        );
                        let mut source = Source::new(old.id.with_salt(input.0), origin, old.created_by);
                        (source.content, source.variant) = (old.content, old.variant.clone());
                        (old.clone(), Arc::new(source))
                    });
                    contents.write(range.start, Segment { source: source.clone(), ..segment });
                }
            }
        }
    }
}
