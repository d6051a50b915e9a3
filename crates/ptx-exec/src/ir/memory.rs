//! Loads, stores and atomics.

use crate::instrumentation::AccessKind;
use crate::memory::Addressing;
use crate::numeric::{CommutativeOp, FloatFormat, IntType};

/// The static description of a memory access. The address is the value of the op's first two registers plus
/// `offset`.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub addressing: Addressing,
    pub offset: i64,
    /// The size of the access in bytes, a power of two.
    pub size: u32,
}

/// The description of a load, a store or an atomic for the checks.
#[derive(Clone, Copy, Debug)]
pub struct AccessInfo {
    pub access: Access,
    pub access_kind: AccessKind,
    /// The unit in which bytes count as unwritten: the size of a vector element, but at least 4 bytes and at
    /// most the access size.
    pub element_size: u32,
}

impl AccessInfo {
    /// Describes an access of `element_count` vector elements.
    pub fn new(access: Access, access_kind: AccessKind, element_count: usize) -> Self {
        let element_size = (access.size / element_count as u32).max(4).min(access.size);
        Self { access, access_kind, element_size }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AtomicOp {
    Combine(CommutativeOp),
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
}

/// How an atomic computes the new value of its bytes.
#[derive(Clone, Copy, Debug)]
pub enum AtomicUpdate {
    Integer(AtomicOp, IntType),
    Float { operation: FloatAtomicOp, format: FloatFormat, is_pair: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FloatAtomicOp {
    Add,
    Min,
    Max,
}

/// Reads the address, the operand and the swap value, each as a pair. Writes the old value if it is used.
#[derive(Clone, Copy, Debug)]
pub struct Atomic {
    pub access_info: AccessInfo,
    pub update: AtomicUpdate,
    /// Whether the order of the updates is not observable.
    pub is_reduction: bool,
}
