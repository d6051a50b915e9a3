//! The operations that streams execute.

use std::sync::Arc;

use cutape_api::{AllocationId, HandleId};
use cutape_host_memory::HostMemory;
use smallvec::SmallVec;

use crate::{Launch, PitchedLayout, Segment, lineage::compute_op::ComputeOp};

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Copy {
        dst: CopyOperand,
        src: CopyOperand,
    },
    /// A copy whose source was read when it was enqueued.
    Write {
        dst: CopyOperand,
        segments: Vec<Segment>,
    },
    /// With `is_atomic`, the fill writes one word that the host may poll.
    Fill {
        dst: CopyOperand,
        pattern: SmallVec<u8, 8>,
        len: u64,
        is_atomic: bool,
    },
    Compute(Arc<ComputeOp>),
    HostFunction(HandleId),
    /// A captured memset that the driver rejects only when its graph is instantiated.
    OutOfBounds,
    /// The point from which a stream-ordered allocation may be used.
    Allocate(AllocationId),
    Free(AllocationId),
}

impl Op {
    /// Returns the modelled duration in nanoseconds.
    pub fn get_duration(&self) -> u64 {
        match self {
            Self::Compute(_) => 10_000,
            Self::Allocate(_) | Self::Free(_) => 0,
            _ => 2_000,
        }
    }

    pub fn as_launch(&self) -> Option<&Launch> {
        if let Self::Compute(op) = self { op.launch.as_ref() } else { None }
    }

    pub fn is_pageable_copy(&self) -> bool {
        matches!(
            self,
            Self::Copy { dst: CopyOperand::Host(..), .. } | Self::Copy { src: CopyOperand::Host(..), .. }
        )
    }
}

/// The destination or the source of a transfer.
#[derive(Clone, Debug)]
pub(crate) enum CopyOperand {
    /// Any allocation that CUDA manages, including pinned memory.
    Device(AllocationId, PitchedLayout),
    /// Pageable memory.
    Host(HostMemory, PitchedLayout),
}

impl CopyOperand {
    pub fn allocation(&self) -> Option<AllocationId> {
        if let Self::Device(allocation, _) = self { Some(*allocation) } else { None }
    }

    pub fn get_device_offset(&self) -> u64 {
        if let Self::Device(_, layout) = self { layout.start } else { 0 }
    }
}
