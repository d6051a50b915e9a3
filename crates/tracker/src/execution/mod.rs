//! Runs operations on real bytes, for a backend that computes results and so needs no keys.

mod address_space;
mod buffer;
mod invalidate;
mod pattern;
mod storage;
mod transfer;

use cutape_api::{AllocationId, CallSite, HandleId, Value};

use crate::{
    ExecutionId, Launch, QueueId, Tracker,
    lineage::{
        compute_op::ComputeOp,
        key::{KeyComponent, Label},
    },
};
pub(crate) use buffer::{Buffer, MAX_HEAP_SIZE};
pub(crate) use storage::Buffers;
pub use storage::MemoryError;

/// The part of a [`Backend`] that computes results.
#[allow(unused_variables)]
pub trait Executor {
    /// Returns whether device memory holds real bytes, and compute operations go to [`compute`](Self::compute).
    /// The value never changes.
    fn computes_results(&self) -> bool {
        false
    }

    /// Returns whether a copy may use the call's own buffer in place, rather than through the backend.
    fn can_access_pageable_memory(&self) -> bool {
        false
    }

    /// Executes an operation. Returns `None` if it cannot run.
    fn compute(&mut self, computation: Computation) -> Option<ComputeStatus> {
        None
    }

    /// Reports that the operation that `site` enqueued could not access its memory.
    fn report_memory_error(&mut self, site: CallSite, error: MemoryError) {}
}

pub enum ComputeStatus {
    /// Holds an ID only if a later wait must check the status of the execution.
    Finished(Option<ExecutionId>),
    /// The kernel blocks its stream, and is passed to the backend again at each [`Tracker::resume_kernel`].
    Suspended,
}

/// A compute operation at the moment that it runs. It is also the address space that a kernel runs in.
pub struct Computation<'a> {
    pub site: CallSite,
    pub tracker: &'a mut Tracker,
    /// The stream that the operation may block. `None` if the call itself waits for the operation.
    pub queue: Option<QueueId>,
    /// The reason why a kernel could not access memory that exists.
    pub memory_error: Option<MemoryError>,
    op: &'a ComputeOp,
    host_memory: address_space::OpenHostMemory,
}

impl<'a> Computation<'a> {
    pub(crate) fn new(tracker: &'a mut Tracker, op: &'a ComputeOp, queue: Option<QueueId>) -> Self {
        Self {
            site: tracker.call.site,
            tracker,
            queue,
            memory_error: None,
            op,
            host_memory: Default::default(),
        }
    }

    pub fn launch(&self) -> Option<&'a Launch> {
        self.op.launch.as_ref()
    }

    /// Returns the context of a launch.
    pub fn get_context(&self) -> Option<HandleId> {
        self.op.context
    }

    /// Returns the job that was passed to [`Tracker::plan_computed`].
    pub fn job<T: 'static>(&self) -> Option<&'a T> {
        self.op.job.as_deref()?.downcast_ref()
    }

    fn iter_values(&self, filter: fn(&Label) -> bool) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.op.fields.iter().filter_map(move |field| match &field.component {
            KeyComponent::Value(_, value) if filter(&field.label) => Some(value),
            _ => None,
        })
    }

    pub fn iter_arguments(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.iter_values(|label| matches!(label, Label::Argument(_)))
    }

    /// Iterates over the allocations of the variables, in the order of `Kernel::variables`.
    pub fn iter_variables(&self) -> impl Iterator<Item = AllocationId> + use<'a> {
        self.iter_values(|label| matches!(label, Label::Variable(_)))
            .filter_map(|value| Some(value.address()?.allocation))
    }

    /// Returns the value that the program has set for the `CUlimit` called `name` in the launch's context.
    pub fn get_limit(&self, name: &str) -> Option<u64> {
        self.tracker.device_state.get_limit(self.op.context?, cutape_api::constants::LIMIT.find_value(name)?)
    }

    /// Returns the allocation that represents the device heap of the launch's context, and is freed with the context.
    pub fn get_heap_id(&self) -> Option<AllocationId> {
        self.tracker.modules.get_heap(self.op.context)
    }

    /// Lists the allocations that the inputs point into directly.
    pub fn list_roots(&self) -> impl Iterator<Item = AllocationId> + use<'a> {
        self.op.roots.iter().map(|root| root.allocation)
    }

    /// Returns whether lineage would count `id` as possibly written by this operation.
    pub fn may_write(&self, id: AllocationId) -> bool {
        let memory = &self.tracker.memory;
        let mut roots = self
            .op
            .roots
            .iter()
            .filter(|root| memory.canonicalize(root.allocation) == memory.canonicalize(id));
        self.op.writes_through_loaded_pointer || roots.any(|root| root.usage.is_written_through)
    }
}
