//! Asynchronous copies, and the barriers that wait for them.
//!
//! An instruction reads the base of each of its addresses as a pair, in the order of its fields, and then its other
//! operands.

use super::{Access, AccessInfo, AtomicOp, AtomicUpdate, FloatAtomicOp};
use crate::numeric::{CommutativeOp, FloatFormat, IntType};

#[derive(Clone, Copy, Debug)]
pub enum AsyncInstruction {
    /// Loads the number of bytes that its second operand gives, and fills the rest of the access with zeros.
    PartialLoad(Access),
    /// The write of a `cp.async`. It has the operands of a store, and takes effect at a wait.
    DeferredStore(AccessInfo),
    CommitCopies,
    /// Completes all but the `pending_count` newest groups of each thread.
    WaitForCopies {
        pending_count: u32,
    },
    /// Arrives once the thread's earlier `cp.async` operations are complete.
    ArriveAfterCopies {
        mbarrier: Access,
        increments_count: bool,
    },
    /// Reads the size in bytes and, for a multicast, the mask of ranks.
    BulkCopy {
        destination: Access,
        source: Access,
        direction: BulkDirection,
    },
    /// Reads the size in bytes. It has no effect, but its address must be aligned.
    BulkPrefetch(Access),
    CommitBulkStores,
    /// If `is_source_only`, the stores have read their source, and may not have written their destination.
    WaitForBulkStores {
        pending_count: u32,
        is_source_only: bool,
    },
    /// `st.async` or `red.async`. Reads the words of the value.
    RemoteStore {
        destination: Access,
        mbarrier: Access,
        reduction: Option<BulkReduction>,
    },
    /// Reads the expected number of arrivals.
    InitializeMbarrier(Access),
    InvalidateMbarrier(Access),
    /// Reads the number of arrivals, and the signed change of the transaction count. May write the state as a pair.
    UpdateMbarrier {
        mbarrier: Access,
        arrival: Option<Arrival>,
    },
    /// Reads a word that has the parity of a phase in bit `parity_bit`, and writes whether that phase is complete.
    TestPhase {
        mbarrier: Access,
        parity_bit: u32,
    },
    ClusterArrive,
    ClusterWait,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    /// Whether later phases expect fewer arrivals.
    pub is_drop: bool,
    pub must_not_complete: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum BulkDirection {
    GlobalToShared { mbarrier: Access, is_multicast: bool },
    SharedToShared { mbarrier: Access, reduction: Option<BulkReduction> },
    SharedToGlobal { reduction: Option<BulkReduction> },
}

/// How a copy combines each element with the one in its destination.
#[derive(Clone, Copy, Debug)]
pub struct BulkReduction {
    pub operation: ReductionOperation,
    pub ty: ReductionType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReductionOperation {
    Add,
    Min,
    Max,
    Inc,
    Dec,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReductionType {
    U32,
    S32,
    U64,
    S64,
    F16,
    Bf16,
    F32,
    /// Like `F32`, but subnormal operands and results are flushed to zero.
    F32Ftz,
    F64,
}

impl ReductionType {
    pub fn get_size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::S32 | Self::F32 | Self::F32Ftz => 4,
            Self::U64 | Self::S64 | Self::F64 => 8,
        }
    }
}

impl BulkReduction {
    /// Returns the atomic operation that computes the same value. A bitwise or counting operation treats a float as an
    /// unsigned integer.
    pub fn to_atomic_update(self) -> AtomicUpdate {
        use {ReductionOperation::*, ReductionType::*};
        let format = match self.ty {
            F16 => Some(FloatFormat::F16),
            Bf16 => Some(FloatFormat::BF16),
            F32 | F32Ftz => Some(FloatFormat::F32),
            F64 => Some(FloatFormat::F64),
            U32 | S32 | U64 | S64 => None,
        };
        let ty = IntType { bits: 8 * self.ty.get_size() as u32, signed: matches!(self.ty, S32 | S64) };
        let (integer_operation, float_operation) = match self.operation {
            Add => (AtomicOp::Combine(CommutativeOp::Add), Some(FloatAtomicOp::Add)),
            Min => (AtomicOp::Combine(CommutativeOp::Min(ty)), Some(FloatAtomicOp::Min)),
            Max => (AtomicOp::Combine(CommutativeOp::Max(ty)), Some(FloatAtomicOp::Max)),
            And => (AtomicOp::Combine(CommutativeOp::And), None),
            Or => (AtomicOp::Combine(CommutativeOp::Or), None),
            Xor => (AtomicOp::Combine(CommutativeOp::Xor), None),
            Inc => (AtomicOp::Increment, None),
            Dec => (AtomicOp::Decrement, None),
        };
        match float_operation.zip(format) {
            Some((operation, format)) => AtomicUpdate::Float { operation, format, is_pair: false },
            None => AtomicUpdate::Integer(integer_operation, ty),
        }
    }
}
