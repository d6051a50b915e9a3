//! Applies a finished call. These methods of [`Tracker`] only coordinate the components that own the state.

mod execute;
mod objects;
mod schedule;

use cutape_api::{Call, CallSite, Semantics};

use crate::{
    Backend, Plan, PlanError, Tracker,
    command::{
        ResourceChange, StateChange, find_created_handle, get_kernel_node_params, list_shared_objects,
    },
    graphs::Task,
    plan::{CopyOperand, GraphPlan, Op},
};

impl Tracker {
    /// Applies `call`, which has its status and outputs. `plan` is the result of [`plan`](Self::plan) from before
    /// the call. `number` must increase from call to call.
    pub fn commit<B: Backend>(
        &mut self,
        call: &Call,
        plan: &Result<Plan, PlanError>,
        number: u64,
        backend: &mut B,
    ) {
        self.call.site = CallSite { number, function: call.function };
        self.call.last_number = self.call.last_number.max(number);
        if self.race_detector.is_enabled {
            self.host_writes.guards.attribute_early_accesses(self.call.site);
        }
        if !call.succeeded() {
            return self.commit_failure(call, backend);
        }
        let plan = plan.as_ref().ok();
        match plan {
            Some(plan) => self.execute_plan(plan, call, backend),
            // A wait with no plan leaves executions unverified, but writes nothing.
            None if matches!(call.function.semantics, Semantics::Synchronize | Semantics::Query) => {}
            None => {
                self.invalidate_all();
                for object in list_shared_objects(call) {
                    self.mappings.mark_shared(object, &mut self.memory);
                }
            }
        }
        if let Some(change) = StateChange::from_call(call) {
            self.update_objects(change, plan, call.thread, backend);
        }
        if let Some(change) = ResourceChange::from_call(call) {
            self.live_resources.apply_change(change, self.call.site, &self.memory, &self.graphs);
        }
        if self.host_writes.guards.has_forbidden_ranges() {
            self.as_coherent_memory().update_forbidden_ranges(backend);
        }
    }

    #[cold]
    fn commit_failure<B: Backend>(&mut self, call: &Call, backend: &mut B) {
        if let Some(change) = StateChange::from_failed_call(call) {
            self.update_objects(change, None, call.thread, backend);
        }
    }

    /// Records that the current call may have changed any memory, any graph and any descriptor of its library.
    fn invalidate_all(&mut self) {
        self.memory.invalidate_all_memory(self.call.site, self.call.get_clobbered_source_id());
        self.descriptors.invalidate_library(self.call.site);
    }

    fn execute_plan<B: Backend>(&mut self, plan: &Plan, call: &Call, backend: &mut B) {
        if let Some(clock) = &plan.wait_clock {
            if !self.streams.has_reached(clock) {
                // A host function was not recorded, so the inputs that it left for later operations are unknown.
                self.invalidate_all();
            }
            plan.ops.iter().for_each(|op| self.memory.discard_overwritten_writes(op));
            self.synchronize_host(clock, call.thread, backend);
        }
        match (plan.graph.as_deref(), plan.queue) {
            (Some(GraphPlan::Edit(graph, edit)), _) => {
                match self.graphs.apply_edit(*graph, edit, find_created_handle(call), self.call.site) {
                    Ok(removed_node) => removed_node.into_iter().for_each(|node| self.remove_handle(node)),
                    Err(_) => self.invalidate_all(),
                }
            }
            (Some(GraphPlan::Capture(task)), Some(queue)) => {
                self.streams.captures.add_node(queue, task.clone(), &mut self.graphs)
            }
            (Some(GraphPlan::Launch(id, graph)), Some(queue)) => {
                return self.launch_graph(*id, graph, queue, call.thread, backend);
            }
            _ => {}
        }
        let Some(queue) = plan.queue.filter(|_| plan.wait_clock.is_none()) else {
            return plan.ops.iter().for_each(|op| self.run_op(op, plan.queue, None, backend));
        };
        plan.peer_queues.iter().for_each(|peer| self.streams.add_dependency(queue, *peer, call.thread));
        for op in &plan.ops {
            match op {
                _ if self.streams.captures.contains(queue) => {
                    let task = Task::from_op(op.clone(), get_kernel_node_params(call));
                    self.streams.captures.add_node(queue, task, &mut self.graphs)
                }
                // The program may reuse a pageable source as soon as the call returns.
                Op::Copy { dst, src: src @ CopyOperand::Host(..) }
                    if !self.can_upload_in_place(queue, backend) =>
                {
                    let segments = self
                        .as_coherent_memory()
                        .gather(src, dst, backend)
                        .expect("a pageable source cannot be freed");
                    self.enqueue_op(queue, &Op::Write { dst: dst.clone(), segments }, call.thread, backend);
                }
                _ => self.enqueue_op(queue, op, call.thread, backend),
            }
        }
        plan.peer_queues.iter().for_each(|peer| self.streams.add_dependency(*peer, queue, call.thread));
    }
}
