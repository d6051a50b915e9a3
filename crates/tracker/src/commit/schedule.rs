//! Decides when operations run. An operation runs as soon as it is enqueued, unless it depends on a host function
//! that has not returned or on a suspended kernel.

use cutape_api::{MemoryKind, ThreadNumber};
use rustc_hash::FxHashMap;

use crate::{
    Backend, Graph, GraphId, NodeId, QueueId, Tracker, VectorClock,
    graphs::Action,
    plan::Op,
    streams::{PendingOp, StreamPosition},
};

impl Tracker {
    pub(super) fn enqueue_op<B: Backend>(
        &mut self,
        queue: QueueId,
        op: &Op,
        thread: ThreadNumber,
        backend: &mut B,
    ) {
        let (epoch, dependencies) = self.streams.append_op(queue, op.get_duration(), thread);
        if self.streams.has_reached(&dependencies) && !matches!(op, Op::HostFunction(_)) {
            self.run_op(
                op,
                Some(queue),
                Some(StreamPosition { epoch, dependencies: &dependencies }),
                backend,
            );
            if self.streams.complete_unless_suspended(epoch) {
                return;
            }
        }
        self.streams.push_pending_op(PendingOp { op: op.clone(), site: self.call.site, epoch, dependencies });
        self.run_ready_ops(backend);
    }

    /// Returns whether an upload that is enqueued on `queue` now would run at once on real bytes, and so needs no
    /// staging copy.
    pub(super) fn can_upload_in_place<B: Backend>(&self, queue: QueueId, backend: &B) -> bool {
        backend.computes_results()
            && backend.can_access_pageable_memory()
            && self.streams.has_reached(&self.streams.get_next_dependencies(queue))
    }

    /// Runs pending operations, oldest first, until each stream is empty or blocked again.
    fn run_ready_ops<B: Backend>(&mut self, backend: &mut B) {
        while let Some(next) = self.streams.find_ready_op() {
            let queue = next.epoch.queue;
            if let Op::HostFunction(callback) = next.op {
                self.streams.enter_host_function(queue);
                backend.on_host_function_ready(callback);
            } else {
                self.run_first_pending_op(queue, backend);
            }
        }
    }

    fn run_first_pending_op<B: Backend>(&mut self, queue: QueueId, backend: &mut B) {
        let pending = self.streams.pop_pending_op(queue);
        let committed_site = std::mem::replace(&mut self.call.site, pending.site);
        let position = StreamPosition { epoch: pending.epoch, dependencies: &pending.dependencies };
        self.run_op(&pending.op, Some(queue), Some(position), backend);
        self.call.site = committed_site;
        if self.streams.is_suspended(queue) {
            self.streams.restore_pending_op(pending);
        }
    }

    /// Passes the kernel that is suspended on `queue` to the backend again. If it finishes, later operations run.
    pub fn resume_kernel<B: Backend>(&mut self, queue: QueueId, backend: &mut B) {
        if self.streams.is_suspended(queue) {
            self.run_first_pending_op(queue, backend);
            self.run_ready_ops(backend);
        }
    }

    /// Orders the host after the dependencies of the host function that blocks `queue`.
    pub(super) fn start_host_function<B: Backend>(
        &mut self,
        queue: QueueId,
        thread: ThreadNumber,
        backend: &mut B,
    ) {
        let dependencies = self.streams.get_first_pending_op(queue).dependencies.clone();
        self.synchronize_host(&dependencies, thread, backend);
    }

    pub(super) fn end_host_function<B: Backend>(&mut self, queue: QueueId, backend: &mut B) {
        self.streams.pop_pending_op(queue);
        self.run_ready_ops(backend);
    }

    /// Records that `thread` has waited for `clock`, and flushes the pending writes before that clock.
    pub(super) fn synchronize_host<B: Backend>(
        &mut self,
        clock: &VectorClock,
        thread: ThreadNumber,
        backend: &mut B,
    ) {
        self.as_coherent_memory().end_watches_before(clock);
        let mut executions = self.streams.join_host(clock, thread);
        if !executions.is_empty() {
            self.late_inputs.update_completion_keys(&mut executions);
            backend.on_waited(self.call.site, &executions);
        }
        if self.host_writes.has_queued_writes() {
            self.as_coherent_memory().flush_completed_writes(clock, backend);
        }
    }

    /// Enqueues `graph` after the previous launch of the same executable `id`.
    pub(super) fn launch_graph<B: Backend>(
        &mut self,
        id: GraphId,
        graph: &Graph,
        queue: QueueId,
        thread: ThreadNumber,
        backend: &mut B,
    ) {
        self.streams.advance_clock(queue, thread, self.graphs.get_last_launch(id));
        self.enqueue_graph(graph, queue, thread, backend);
        self.graphs.set_last_launch(id, self.streams.get_queue_clock(queue).clone());
    }

    /// Enqueues the nodes of `graph`. Branches that no edge orders go to separate queues, as on a GPU.
    fn enqueue_graph<B: Backend>(
        &mut self,
        graph: &Graph,
        queue: QueueId,
        thread: ThreadNumber,
        backend: &mut B,
    ) {
        let start_clock = self.streams.get_queue_clock(queue).clone();
        let mut branch_queues = vec![queue];
        let mut end_clocks: FxHashMap<NodeId, VectorClock> = FxHashMap::default();
        for (node, branch_index) in graph.assign_branches() {
            if branch_index == branch_queues.len() {
                branch_queues.push(self.streams.get_branch_queue(queue, branch_index - 1));
            }
            let (branch, mut dependencies) = (branch_queues[branch_index], start_clock.clone());
            node.dependencies
                .iter()
                .filter_map(|id| end_clocks.get(id))
                .for_each(|clock| dependencies.join(clock));
            self.streams.advance_clock(branch, thread, Some(&dependencies));
            match &node.task.action {
                Action::Op(op) if node.is_enabled => {
                    self.track_graph_memory(op);
                    self.enqueue_op(branch, op, thread, backend);
                }
                Action::Child(child) => self.enqueue_graph(child, branch, thread, backend),
                Action::WaitEvent(event) => self.streams.wait_for_event(*event, branch, thread),
                Action::RecordEvent(event) => self.streams.record_event(*event, branch, thread),
                Action::Op(_) | Action::NoOp => {}
            }
            end_clocks.insert(node.id, self.streams.get_queue_clock(branch).clone());
        }
        if branch_queues.len() > 1 {
            let mut end_clock = VectorClock::default();
            branch_queues[1..]
                .iter()
                .for_each(|branch| end_clock.join(self.streams.get_queue_clock(*branch)));
            self.streams.advance_clock(queue, thread, Some(&end_clock));
        }
    }

    fn track_graph_memory(&mut self, op: &Op) {
        match *op {
            Op::Allocate(id) => {
                self.graphs.set_allocated_flag(id, true);
                let size = self.memory.get(id).map_or(0, |allocation| allocation.size);
                self.live_resources.insert_allocation(id, MemoryKind::StreamOrdered, size, self.call.site);
            }
            Op::Free(id) => {
                self.graphs.set_allocated_flag(id, false);
                self.live_resources.remove_allocation(id);
            }
            _ => {}
        }
    }
}
