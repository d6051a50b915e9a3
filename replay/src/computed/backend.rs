//! The model's implementation of the tracker's [`Executor`] trait.

use cutape_api::{CallSite, Hash};
use cutape_tracker::{
    Computation, ComputeStatus, ExecutionError, ExecutionId, Executor, MemoryError, rejection,
};

use super::{Job, Phase, Progress};
use crate::{
    error::{Failure, ModelError},
    model::backend::ModelBackend,
};

/// Converts `error` to the failure of the call at `site`.
pub fn convert_memory_error(error: MemoryError, site: CallSite) -> Failure {
    match error {
        MemoryError::Freed(allocation) => ModelError::Execution(ExecutionError::Freed(allocation)).into(),
        MemoryError::Unknown(failed_call) => ModelError::UnknownContents(failed_call).into(),
        MemoryError::OutOfMemory => rejection!(
            site.function.library.info().allocation_failed,
            "the host has no memory left for emulated device memory"
        )
        .into(),
    }
}

impl Executor for ModelBackend {
    fn computes_results(&self) -> bool {
        self.executes_kernels
    }

    fn can_access_pageable_memory(&self) -> bool {
        self.pageable.is_none() && self.failure.is_none()
    }

    fn compute(&mut self, mut computation: Computation) -> Option<ComputeStatus> {
        if self.failure.is_some() {
            computation.queue.inspect(|queue| _ = self.executor.suspended_kernels.remove(queue));
            return None;
        }
        if let Some(observer) = &mut self.executor.observer {
            observer(&mut computation, Phase::Before);
        }
        let progress = self.executor.run_computation(&mut computation, self.pageable.is_some());
        let fault = match self.record_failure(computation.site, progress)? {
            Progress::Suspended => return Some(ComputeStatus::Suspended),
            Progress::Finished { fault } => fault,
        };
        if let Some(observer) = &mut self.executor.observer {
            observer(&mut computation, Phase::Finished);
        }
        if let Some(fault) = fault
            && let Some(job) = computation.job::<Job>()
            && let Some(status) = job.get_fault_status(computation.site.function.library)
        {
            self.sticky_error = Some(fault);
            self.record_failure::<()>(
                computation.site,
                Err(rejection!(status, "the computation has faulted").into()),
            );
            return Some(ComputeStatus::Finished(None));
        }
        // As on a GPU, any other fault is reported only when the host waits.
        // The `occurrence` of the ID holds its status.
        Some(ComputeStatus::Finished(
            fault.map(|status| ExecutionId { key: Hash::default(), occurrence: status.0 as u32 }),
        ))
    }

    fn report_memory_error(&mut self, site: CallSite, error: MemoryError) {
        self.record_failure::<()>(site, Err(convert_memory_error(error, site)));
    }
}
