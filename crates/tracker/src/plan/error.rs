//! The reasons why a call has no plan.

use std::sync::Arc;

use cutape_api::{Address, AllocationId};
use cutape_ptx::Kernel;

use super::Rejection;

/// The reason why a call has no plan. If the real library accepts the call anyway, its effects count as unknown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The driver returns an error status.
    #[error("the driver rejects the call: {}", .0.reason())]
    Rejected(Rejection),
    /// A copy or a fill exceeds its allocation. The driver returns `INVALID_VALUE`.
    #[error("transfer out of bounds: the end offset {end} exceeds the size of {allocation}, {size} bytes")]
    Overrun { allocation: AllocationId, end: u64, size: u64 },
    /// The launch has no readable argument for the parameter at `index`. The model returns `INVALID_VALUE`.
    #[error("the kernel has {} parameters, but argument {} is missing", .kernel.params.iter().flatten().count(), .index + 1)]
    MissingArgument {
        index: usize,
        /// Whether the pointer to the argument is null, which is the only case that the driver detects.
        is_null: bool,
        kernel: Arc<Kernel>,
    },
    #[error("cutape cannot follow this function")]
    UnknownEffects,
    #[error("cutape cannot follow {0}")]
    Unsupported(&'static str),
    /// Holds the label of the input.
    #[error("{0} points to memory that CUDA does not know")]
    UnknownPointer(String),
    /// The output of a library kernel exceeds its allocation.
    #[error("output out of bounds: {len} bytes at {address} exceed the size of the allocation")]
    OutOfBounds { address: Address, len: u64 },
}

impl From<Rejection> for PlanError {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}
