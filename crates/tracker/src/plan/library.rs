//! Plans a library kernel, such as a cuBLAS or a cuRAND call, as a compute operation.

use std::{any::Any, sync::Arc};

use cutape_api::{Access, ParamType, Value};
use cutape_ptx::PointerUse;

use super::{Op, Plan, PlanError, Planner};
use crate::{
    QueueId, Rejection, VectorClock,
    command::{LibraryCall, StreamRef},
    lineage::{
        compute_op::ComputeOp,
        key::{KeyComponent, Label},
    },
    objects::descriptors::KeyScope,
};

impl Planner<'_> {
    /// With a `job` the backend computes the result. Otherwise it looks the result up by its key.
    pub(super) fn plan_library_kernel(
        &mut self,
        call: LibraryCall,
        job: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Result<Plan, PlanError> {
        call.find_subject().ok_or_else(|| Rejection::from_handle("library", None))?;
        let is_keyed = job.is_none();
        let mut op = ComputeOp { function_name: call.function().canonical_name, job, ..ComputeOp::default() };
        for (mut field, access) in self.descriptors.expand_inputs(call, KeyScope::History, self.modules)? {
            if is_keyed {
                field.check_known()?;
            }
            match &field.component {
                // A job accesses its output in place, so the pending writes there must be applied first.
                &KeyComponent::Output(address, _) if !is_keyed && matches!(field.label, Label::Param(_)) => {
                    field.component = KeyComponent::untyped(address.into());
                }
                &KeyComponent::Output(address, len) if is_keyed => {
                    let size = self.memory.get(address.allocation).map_or(0, |allocation| allocation.size);
                    if address.offset.checked_add(len).is_none_or(|end| end > size) {
                        return Err(PlanError::OutOfBounds { address, len });
                    }
                }
                KeyComponent::Value(ParamType::HostOutput(len), Value::Host(memory)) => {
                    op.host_outputs.push((memory.clone(), call.evaluate_len(len)));
                }
                _ => {}
            }
            op.writes_through_loaded_pointer |= matches!(access, Access::WriteIndirect);
            let is_written_through = !matches!(access, Access::Read);
            op.add_input(field, |_| PointerUse { is_written_through, is_stored: false });
        }
        let (is_synchronous, uses_device_memory) = (!op.host_outputs.is_empty(), !op.roots.is_empty());
        let op = Op::Compute(Arc::new(op));
        if is_synchronous && !uses_device_memory && call.function().library.info().has_host_kernels {
            return Ok(Plan { ops: [op].into(), ..Plan::from_wait(VectorClock::default()) });
        }
        let queue = self.resolve_library_stream(call)?;
        self.plan_op(queue, op, is_synchronous)
    }

    /// Returns the queue of the `stream` argument of `call`, or else of the stream that is set on its handle.
    pub(super) fn resolve_library_stream(&mut self, call: LibraryCall) -> Result<QueueId, PlanError> {
        let handle = call.find_subject().ok_or_else(|| Rejection::from_handle("library", None))?;
        let stream =
            call.get_stream().or_else(|| self.descriptors.get_stream(handle)).unwrap_or(&Value::Null);
        self.resolve_usable_stream(StreamRef::from_value(stream, call.function()))
    }
}
