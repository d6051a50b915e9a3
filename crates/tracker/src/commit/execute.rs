//! Runs one operation: on lineage or on real bytes, with race detection around it.

use cutape_api::{AllocationId, MemoryKind, ThreadNumber};
use cutape_ptx::Polling;

use crate::{
    AccessOrigin, Backend, Computation, ComputeStatus, ExecutionError, MemoryError, QueueId, Tracker,
    lineage::compute_op::ComputeOp,
    memory::UseAfterFree,
    plan::{CopyOperand, Op},
    streams::{Epoch, StreamPosition},
};

impl Tracker {
    /// Runs `op`. `position` is `None` if the call itself waits for the operation.
    pub(crate) fn run_op<B: Backend>(
        &mut self,
        op: &Op,
        queue: Option<QueueId>,
        position: Option<StreamPosition>,
        backend: &mut B,
    ) {
        if !self.race_detector.is_enabled {
            return self.execute_op(op, position, backend);
        }
        if let Some(clock) = self.host_writes.take_signaled_clock() {
            self.streams.presume_ordered(&clock);
        }
        let kernel = op.as_launch().map(|launch| launch.kernel.clone());
        let origin = AccessOrigin {
            site: self.call.site,
            stream: queue.map(|queue| self.streams.get_label(queue)),
            kernel,
        };
        if let Some(position) = position {
            self.expose_dependencies(op, position, backend);
        }
        if let Op::Copy { dst, src } = op {
            self.check_download(dst, src);
        }
        self.race_detector.record_op_accesses(op, &self.memory);
        // A free discards the access history, so it is checked before it runs. The accesses of a compute operation
        // are known only after it has run.
        if matches!(op, Op::Free(_)) {
            self.check_accesses(&origin, position);
        }
        self.execute_op(op, position, backend);
        let host_write =
            origin.kernel.as_ref().and_then(|_| self.race_detector.find_host_write(&self.symbols));
        self.check_accesses(&origin, position);
        if let Some(position) = position.filter(|_| self.memory.has_host_visible()) {
            let mut memory = self.as_coherent_memory();
            memory.guard_new_writes(position, backend);
            host_write.inspect(|usage| memory.order_host_by_flag(*usage, position, backend));
        }
    }

    /// Makes the writes before `position` visible if `op` may signal to the host that they are complete.
    #[inline]
    fn expose_dependencies<B: Backend>(&mut self, op: &Op, position: StreamPosition, backend: &mut B) {
        match op {
            // The host may poll this word instead of waiting. A trace has results only where the host did wait.
            Op::Fill { dst: CopyOperand::Device(allocation, _), is_atomic: true, .. }
                if self.symbols.get_host_memory(*allocation).is_some() =>
            {
                match backend.computes_results() {
                    true => self.synchronize_host(position.dependencies, ThreadNumber(0), backend),
                    false => self.as_coherent_memory().order_host_after(position.dependencies, backend),
                }
            }
            // A kernel that runs concurrently with the host may set a flag at any time.
            _ if let Some(launch) = op.as_launch()
                && (self.call.site.number != self.call.last_number
                    || launch.kernel.behavior.polling == Polling::Explicit) =>
            {
                self.as_coherent_memory().expose_writes(position.dependencies, backend)
            }
            _ => {}
        }
    }

    /// Reports a copy of unwritten device memory to pageable or pinned memory.
    fn check_download(&mut self, dst: &CopyOperand, src: &CopyOperand) {
        let CopyOperand::Device(src_id, layout) = src else { return };
        let is_download = dst.allocation().is_none_or(|id| {
            self.memory.get(id).is_some_and(|allocation| {
                matches!(allocation.kind, MemoryKind::Pinned | MemoryKind::Registered)
            })
        });
        if is_download
            && let Some(allocation) =
                self.memory.get_synced_mut(*src_id).filter(|allocation| !allocation.kind.is_host_visible())
            && let Some(range) = layout.iter().find_map(|row| allocation.contents.find_unwritten(row))
        {
            self.race_detector.report_unwritten_download(*src_id, range, self.call.site);
        }
    }

    #[inline]
    fn check_accesses(&mut self, origin: &AccessOrigin, position: Option<StreamPosition>) {
        let mut memory = self.as_coherent_memory();
        let (race_detector, inputs) = memory.split_race_detector();
        race_detector.check_accesses(origin, position, inputs);
    }

    /// Applies `op` to memory, and makes its writes inputs of the unordered kernels that may poll them.
    fn execute_op<B: Backend>(&mut self, op: &Op, position: Option<StreamPosition>, backend: &mut B) {
        let epoch = position.map(|position| position.epoch);
        let result = match op {
            Op::Allocate(_) => Ok(()),
            Op::Free(allocation) => {
                self.free_allocation(*allocation);
                Ok(())
            }
            Op::Compute(op) if backend.computes_results() => self.compute_op(op, epoch, backend),
            Op::Compute(op) => self.as_lineage_updater().run_compute_op(op, epoch, backend),
            Op::Copy { dst, .. } | Op::Write { dst, .. } | Op::Fill { dst, .. }
                if backend.computes_results() =>
            {
                match self.as_coherent_memory().transfer_bytes(op, epoch, backend) {
                    Ok(()) => Ok(()),
                    Err(MemoryError::Freed(allocation)) => Err(UseAfterFree(allocation)),
                    Err(error) => {
                        backend.report_memory_error(self.call.site, error);
                        dst.allocation().inspect(|id| {
                            self.as_coherent_memory().invalidate_allocation(*id, epoch, backend)
                        });
                        Ok(())
                    }
                }
            }
            Op::Copy { .. } | Op::Write { .. } | Op::Fill { .. } => {
                self.as_coherent_memory().transfer_segments(op, epoch, backend)
            }
            Op::OutOfBounds => unreachable!("a graph with an out-of-bounds memset cannot be instantiated"),
            Op::HostFunction(_) => unreachable!("a host function blocks its queue instead of running here"),
        };
        if let Err(UseAfterFree(allocation)) = result {
            backend.report_execution_error(self.call.site, ExecutionError::Freed(allocation));
            self.invalidate_all();
        }
        if self.late_inputs.is_active() {
            self.as_lineage_updater().track_late_inputs(op, position, backend);
        }
    }

    /// Passes `op` to a backend that computes results.
    fn compute_op<B: Backend>(
        &mut self,
        op: &ComputeOp,
        epoch: Option<Epoch>,
        backend: &mut B,
    ) -> Result<(), UseAfterFree> {
        let (site, queue) = (self.call.site, epoch.map(|epoch| epoch.queue));
        let is_resumed = queue.is_some_and(|queue| self.streams.take_suspension(queue));
        if !is_resumed
            && let Some(root) = op.roots.iter().find(|root| self.memory.get(root.allocation).is_none())
        {
            return Err(UseAfterFree(root.allocation));
        }
        match backend.compute(Computation::new(self, op, queue)) {
            Some(ComputeStatus::Finished(execution)) => {
                if let Some((execution, epoch)) = execution.zip(epoch) {
                    self.streams.add_unverified(epoch, execution, site);
                }
            }
            Some(ComputeStatus::Suspended) => {
                self.streams.suspend(queue.expect("only an operation with a queue can be suspended"))
            }
            None => self.as_coherent_memory().invalidate_outputs(op, epoch, backend),
        }
        Ok(())
    }

    /// Runs a free that is not stream-ordered. The driver first waits for the device, except for pool memory.
    pub(super) fn free_synchronously<B: Backend>(&mut self, id: AllocationId, backend: &mut B) {
        if self.race_detector.is_enabled
            && let Some(allocation) =
                self.memory.get(id).filter(|allocation| allocation.kind != MemoryKind::StreamOrdered)
        {
            let clock =
                allocation.context.map(|context| self.streams.get_context_clock(context)).unwrap_or_default();
            // Keys must not depend on the order of frees, so a replay only exposes the pending writes.
            if backend.computes_results() {
                self.synchronize_host(&clock, ThreadNumber(0), backend);
            } else if backend.has_faults() {
                backend.check_faults(self.call.site, &Vec::from_iter(self.streams.iter_unverified_calls()));
            }
            let mut memory = self.as_coherent_memory();
            memory.presume_all_ordered();
            memory.expose_writes(&clock, backend);
        }
        self.run_op(&Op::Free(id), None, None, backend);
    }
}
