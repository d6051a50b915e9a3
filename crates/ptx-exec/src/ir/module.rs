//! A kernel and its callees, as basic blocks of statements.

use std::ops::Range;

use cutape_ptx::syntax::SourcePosition;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Instruction, PrologueInput, VReg};
use crate::memory::Reduction;

/// An instruction with its operands.
pub struct Statement {
    pub instruction: Instruction,
    pub reads: SmallVec<VReg, 8>,
    pub writes: SmallVec<VReg, 4>,
    /// The number of PTX instructions charged to this statement. The terminator of a basic block is charged
    /// for the whole block.
    pub instruction_count: u32,
    /// The branch targets: basic block indices before layout, and op indices after it.
    pub targets: Vec<u32>,
    pub location: OpLocation,
}

impl Statement {
    pub fn new(instruction: Instruction, reads: &[VReg], writes: &[VReg], location: OpLocation) -> Self {
        let (reads, writes) = (reads.into(), writes.into());
        Self { instruction, reads, writes, instruction_count: 0, targets: Vec::new(), location }
    }
}

/// The PTX line of an op, and its source position if the PTX has line information.
#[derive(Clone, Copy, Default)]
pub struct OpLocation {
    pub line: u32,
    pub source: Option<SourcePosition>,
}

/// The frame offsets of the arguments and results of a function or of a call site.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub arguments: Vec<Range<usize>>,
    pub results: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Function {
    pub address: u64,
    pub entry: u32,
    pub signature: Signature,
    pub frame_size: usize,
    pub frame_align: usize,
    /// The indices of the registers that a call must save: all of the function's registers if it is
    /// recursive, and otherwise none.
    pub saved_vregs: Range<usize>,
}

/// How the blocks of a grid may affect each other, other than by racing.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum BlockInteraction {
    #[default]
    None,
    /// The blocks use a single atomic reduction, whose order is not observable.
    Reduction(Reduction),
    /// The blocks use atomics or polling loads whose order is observable.
    Ordered,
}

/// The resources that a launch of the kernel needs, and the kernel's static properties.
#[derive(Default)]
pub struct LaunchRequirements {
    pub param_size: usize,
    pub variable_count: usize,
    /// The shared address at which static memory ends and dynamic memory starts.
    pub dynamic_shared_start: u32,
    pub block_interaction: BlockInteraction,
    /// The size of the narrowest access that may be to shared memory, at most 4 bytes.
    pub shared_granularity: Option<u32>,
    pub uses_textures: bool,
    /// Whether the kernel uses mbarriers, asynchronous copies or clusters.
    pub is_asynchronous: bool,
    /// Whether the blocks of a cluster can interact, and so must run together.
    pub uses_clusters: bool,
    /// The source file paths, by their `.file` index.
    pub files: HashMap<u32, String>,
}

/// A function before register allocation. Each basic block ends in a terminator, and block 0 is the entry.
#[derive(Default)]
pub struct LoweredFunction {
    pub function: Function,
    pub blocks: Vec<Vec<Statement>>,
    pub callees: Vec<usize>,
}

/// A kernel and its callees before optimization and register allocation.
#[derive(Default)]
pub struct LoweredModule {
    /// Index 0 is the kernel.
    pub bodies: Vec<LoweredFunction>,
    pub inputs: Vec<(VReg, PrologueInput)>,
    /// The constant register whose bytes are all `POISON`.
    pub poison: VReg,
    pub vreg_count: usize,
    /// The module indices of the kernels whose addresses the code takes.
    pub named_kernels: Vec<usize>,
    pub requirements: LaunchRequirements,
}
