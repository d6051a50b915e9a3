//! The typed intermediate representation: instructions as plain data, on 32-bit virtual registers.
//!
//! `lower` builds it, `passes` rewrite it, and `interpreter` converts each statement to a closure.

pub mod asynchronous;
mod memory;
mod module;
mod register;
mod scalar;
mod sync;
pub mod tensor;
pub mod tensor_map;
pub mod texture;

use std::sync::Arc;

pub use memory::{Access, AccessInfo, Atomic, AtomicOp, AtomicUpdate, FloatAtomicOp};
pub use module::{
    BlockInteraction, Function, LaunchRequirements, LoweredFunction, LoweredModule, OpLocation, Signature,
    Statement,
};
pub use register::{ClusterRegister, PrologueInput, VReg, VRegPair};
pub use scalar::{BitOp, Conversion, FloatOp, IntegerOp, LogicOp, ProductPart, ScalarOp};
pub use sync::{Barrier, Collective, Shuffle};

use crate::UnsupportedInstruction;

#[derive(Clone, Debug)]
pub enum Instruction {
    Copy,
    Scalar(ScalarOp),
    /// Reads the address as a pair. A load of less than a word is zero-extended.
    Load(AccessInfo),
    /// Reads the address as a pair, and then the words to store.
    Store(AccessInfo),
    Atomic(Atomic),
    /// An atomic exchange or compare-and-swap of 128 bits. Reads the address, and then four words for each operand.
    WideExchange {
        access_info: AccessInfo,
        compares: bool,
    },
    /// `is_block_sync` marks a `Sync` of all threads on a constant barrier ID.
    Barrier {
        kind: Barrier,
        is_block_sync: bool,
    },
    Collective(Collective),
    Control(Control),
    /// Calls the function with the index `callee` or, for `None`, the function whose address it reads.
    Call {
        callee: Option<usize>,
        signature: Arc<Signature>,
    },
    Stack(StackOp),
    /// Reads each argument as a pair, and writes the result as a pair.
    SystemCall(SystemCall),
    Tensor(tensor::TensorInstruction),
    Async(asynchronous::AsyncInstruction),
    TensorMap(tensor_map::TensorMapInstruction),
    Texture(texture::TextureInstruction),
    /// A terminator that stops the launch if a thread reaches it.
    Unsupported(Arc<UnsupportedInstruction>),
}

#[derive(Clone, Copy, Debug)]
pub enum Control {
    Jump,
    /// Jumps to the first target if its predicate is false, and to the second otherwise.
    Branch,
    IndexedBranch,
    /// Returns from the function with this index.
    Return(usize),
    Exit,
    Trap,
    /// Marks the group as possibly polling for another thread's write.
    Poll,
    Sleep,
    ReadClock,
}

#[derive(Clone, Copy, Debug)]
pub enum StackOp {
    Allocate {
        align: usize,
    },
    /// Writes the stack's size in use, after it shrinks the stack to the size that it reads, if any.
    SaveOrRestore,
}

/// A function that the driver provides to device code.
#[derive(Clone, Copy, Debug)]
pub enum SystemCall {
    Printf,
    AssertFail,
    Runtime(RuntimeCall),
}

/// A function of the device runtime.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuntimeCall {
    Malloc,
    Free,
    CudaMalloc,
    PrepareLaunch,
    Launch,
    /// Creates a stream or an event.
    CreateHandle,
    /// Has no effect, because child grids run in launch order and no earlier call has failed.
    Succeed,
}

impl Instruction {
    /// Returns true if each thread's result depends only on its own operands, and there is no other effect.
    pub fn is_pure(&self) -> bool {
        matches!(self, Self::Copy | Self::Scalar(_))
    }

    pub fn get_access_info(&self) -> Option<&AccessInfo> {
        match self {
            Self::Load(access_info)
            | Self::WideExchange { access_info, .. }
            | Self::Store(access_info)
            | Self::Atomic(Atomic { access_info, .. }) => Some(access_info),
            Self::Async(asynchronous::AsyncInstruction::DeferredStore(access_info)) => Some(access_info),
            _ => None,
        }
    }
}
