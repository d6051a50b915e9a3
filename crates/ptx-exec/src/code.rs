//! The executable form of a kernel: a closure for each statement of the IR.

use std::ops::Deref;

use super::fault::ThreadFault;
use super::interpreter::{Interpreter, ThreadMask};
use super::ir::{AccessInfo, Function, Instruction, LaunchRequirements, OpLocation, PrologueInput, VReg};

/// The number of registers that a handler can index with no bounds check. It fits a store with a 64-bit
/// address and 32 bytes of data.
const INLINE_CAPACITY: usize = 10;

/// The registers that an op reads or writes.
pub struct VRegList {
    /// The first registers, padded with [`VReg::ZERO`].
    pub padded: [VReg; INLINE_CAPACITY],
    len: u32,
    /// All the registers if they do not fit in `padded`, and otherwise none.
    overflow: Box<[VReg]>,
}

impl From<&[VReg]> for VRegList {
    fn from(vregs: &[VReg]) -> Self {
        Self {
            padded: std::array::from_fn(|index| vregs.get(index).copied().unwrap_or(VReg::ZERO)),
            len: vregs.len() as u32,
            overflow: if vregs.len() > INLINE_CAPACITY { vregs.into() } else { Box::default() },
        }
    }
}

impl Deref for VRegList {
    type Target = [VReg];

    #[inline(always)]
    fn deref(&self) -> &[VReg] {
        self.padded.get(..self.len as usize).unwrap_or(&self.overflow)
    }
}

/// The control transfer of the threads that executed an op.
pub enum Flow {
    Next,
    Goto(u32),
    /// The handler has already enqueued or terminated the threads.
    Rescheduled,
    /// The threads block at this op until the threads that they synchronize with arrive.
    Wait,
}

pub type OpResult = Result<Flow, Box<ThreadFault>>;
/// The closure that executes one op for the active threads.
pub type OpHandler = Box<dyn Fn(&mut Interpreter<'_>, &Op, &ThreadMask) -> OpResult + Send + Sync>;

/// The classification of an op for taint tracking and the memory checks.
pub enum CheckRole {
    Default,
    /// A memory access, with the handler that records its global footprint.
    Access(AccessInfo, OpHandler),
    /// The third operand selects one of the first two.
    Select,
    /// An `and` or `or`: if one operand has this value, the result does not depend on the other.
    AbsorbingValue(u32),
    /// Each result bit is a constant or depends on one bit of the first `data_operand_count` operands.
    MovesBits {
        data_operand_count: usize,
    },
}

/// A [`Statement`](crate::ir::Statement) with the closure that executes it.
pub struct Op {
    pub handler: OpHandler,
    /// The `check_flags` of the checks that apply to this op.
    pub check_mask: u8,
    pub reads: VRegList,
    pub writes: VRegList,
    pub instruction_count: u32,
    pub targets: Vec<u32>,
    pub instruction: Instruction,
    pub check_role: CheckRole,
    pub location: OpLocation,
}

/// The input registers to initialize, and the hoisted ops that depend only on them.
#[derive(Default)]
pub struct Prologue {
    pub inputs: Vec<(VReg, PrologueInput)>,
    pub ops: Vec<Op>,
}

#[derive(Default)]
pub struct Code {
    /// Callees precede their callers, and loop bodies precede their exits, so threads reconverge if the group
    /// with the lowest op index always runs first.
    pub ops: Vec<Op>,
    /// Index 0 is the kernel.
    pub functions: Vec<Function>,
    pub launch_prologue: Prologue,
    pub block_prologue: Prologue,
    pub vreg_count: usize,
    pub requirements: LaunchRequirements,
}
