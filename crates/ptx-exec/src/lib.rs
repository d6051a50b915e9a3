//! Runs PTX kernels on the CPU.
//!
//! [`Program::compile`] compiles a kernel once: `lower` converts each instruction to the typed statements of
//! `ir`, and `passes` lays out and optimizes them and allocates their registers. `interpreter` converts each
//! statement to an op, which it executes for a whole block at a time. `scheduler` decides which threads and blocks run next, and
//! `instrumentation` records footprints and hazards. An [`Execution`] runs a launch in time slices on an
//! [`AddressSpace`]; [`Program::run`] runs a launch to completion on a list of byte slices.
//!
//! Invariant: a launch has the same result as running its blocks in order on one host thread.
//!
//! Limitation: a race between the threads of a launch has one deterministic result, and only races in shared
//! memory are reported.
//!
//! ```
//! use cutape_ptx_exec::{Bytes, Launch, Program, Region};
//!
//! let ptx = b".version 8.0 .target sm_80 .address_size 64
//!     .visible .entry count(.param .u64 to) {
//!         .reg .u64 address;
//!         ld.param.u64 address, [to]; red.global.add.u32 [address], 1;
//!     }";
//! let program = Program::compile(&cutape_ptx::Image::parse(ptx[..].into(), 90)?, "count")?;
//! let (base, mut total) = (0x1000_0000_0000_u64, [0; 4]);
//! let params = &base.to_le_bytes();
//! let launch = Launch { grid: [3, 1, 1], block: [50, 1, 1], params, ..Launch::default() };
//! let result = program.run(&launch, &mut [Region { base, bytes: Bytes::Writable(&mut total) }]);
//! assert_eq!((result.fault, u32::from_le_bytes(total)), (None, 150));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(unsafe_code)]

mod asynchronous;
mod code;
mod device_runtime;
mod execution;
mod fault;
mod instrumentation;
mod interpreter;
mod ir;
mod launch;
mod lower;
mod memory;
mod numeric;
mod passes;
mod repetition;
mod scheduler;
#[allow(unsafe_code)]
mod simd;
mod tensor;
pub mod tensor_map;
pub mod texture;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

pub use cutape_ptx::memory::{Bytes, POISON};
pub use device_runtime::{Arena, DeviceHeap, HeapLocation, RuntimeLimits};
pub use execution::{Execution, Progress, SliceEnd};
pub use fault::{CompileError, Fault, FaultKind, UnsupportedInstruction};
pub use instrumentation::{
    AccessReport, ByteRanges, Footprint, Hazard, InstrumentationOptions, ThreadAccess,
};
pub use launch::{Launch, LaunchResult, Region};
pub use memory::{AddressSpace, Mapping, Shadow, SharedAddressSpace};
pub use repetition::Repetition;

use cutape_ptx::memory::get_function_address;
use cutape_ptx::{Image, KernelSource};
use device_runtime::ChildKernel;
use memory::{RegionList, SHARED_START};

/// The number of warp instructions in a time slice of about one millisecond.
pub const QUANTUM: u64 = 250_000;

/// A compiled kernel, with every function that it can call.
pub struct Program {
    code: code::Code,
    /// Set after a parallel wave fails because blocks conflict. Later launches then run serially, so that no
    /// block runs twice.
    has_block_conflicts: AtomicBool,
    /// Set after later blocks write a mapping that the first blocks only read. Later waves then use
    /// `WriteHint::All`.
    has_mispredicted_writes: AtomicBool,
    /// The kernels that this kernel or one of its descendants can launch, and their descriptions in the same order.
    children: Vec<Self>,
    child_kernels: Vec<ChildKernel>,
    /// Computed when a launch first runs for long.
    loop_inputs: OnceLock<repetition::LoopInputs>,
}

impl Program {
    /// Compiles the kernel `name` of `image`, and every function that it can call.
    pub fn compile(image: &Image, name: &str) -> Result<Self, CompileError> {
        let get_source = |name| image.get_source(name)?.ok_or(CompileError::MachineCode);
        let root = get_source(name)?;
        // The variables of a kernel include those of the kernels that it names.
        let compile_kernel = |source: &KernelSource<'_>| {
            let mut lowered = lower::lower_kernel(
                source.module,
                source.function_index,
                &source.kernel,
                &root.variable_indices,
            )?;
            let named_kernels = std::mem::take(&mut lowered.named_kernels);
            Ok::<_, CompileError>((Self::new(passes::run_passes(lowered)), named_kernels))
        };
        let (mut program, mut worklist) = compile_kernel(&root)?;
        while let Some(index) = worklist.pop() {
            let (function, address) = (&root.module.functions[index], get_function_address(index));
            if function.is_defined() && program.child_kernels.iter().all(|kernel| kernel.address != address) {
                let (child, named_kernels) = compile_kernel(&get_source(&function.name)?)?;
                let requirements = &child.code.requirements;
                let (param_size, static_shared_size) =
                    (requirements.param_size, requirements.dynamic_shared_start - SHARED_START);
                program.child_kernels.push(ChildKernel { address, param_size, static_shared_size });
                program.children.push(child);
                worklist.extend(named_kernels);
            }
        }
        Ok(program)
    }

    fn new(code: code::Code) -> Self {
        let (has_block_conflicts, has_mispredicted_writes, children, child_kernels, loop_inputs) =
            Default::default();
        Self { code, has_block_conflicts, has_mispredicted_writes, children, child_kernels, loop_inputs }
    }

    pub fn uses_textures(&self) -> bool {
        self.code.requirements.uses_textures || self.children.iter().any(Self::uses_textures)
    }

    /// Lists the instructions that stop a launch if a thread executes them.
    pub fn iter_unsupported(&self) -> impl Iterator<Item = &UnsupportedInstruction> {
        self.code.ops.iter().filter_map(|op| match &op.instruction {
            ir::Instruction::Unsupported(unsupported) => Some(&**unsupported),
            _ => None,
        })
    }

    /// Runs `launch` until every thread has exited or one has faulted. Writes that precede a fault stay in
    /// `memory`.
    ///
    /// The regions of `memory` may be in any order, and must not overlap.
    pub fn run(&self, launch: &Launch<'_>, memory: &mut [Region<'_>]) -> LaunchResult {
        let mut execution = Execution::new_uninstrumented();
        self.run_to_completion(&mut execution, launch, &mut RegionList::new(memory, &[]));
        execution.result
    }

    /// Runs `launch` like [`run`](Self::run), and also reports its footprints and hazards.
    pub fn run_instrumented(
        &self,
        launch: &Launch<'_>,
        memory: &mut [Region<'_>],
        options: &InstrumentationOptions<'_>,
    ) -> (LaunchResult, AccessReport) {
        let mut footprints = vec![Footprint::default(); if options.footprints { memory.len() } else { 0 }];
        let (mut execution, mut memory) = (Execution::default(), RegionList::new(memory, options.unwritten));
        self.run_to_completion(&mut execution, launch, &mut memory);
        if options.footprints {
            for (mapping, footprint) in execution.list_footprints(&mut memory) {
                footprints[mapping.allocation as usize] = footprint;
            }
        }
        let hazards = execution.take_hazards();
        (execution.result, AccessReport { footprints, hazards })
    }

    fn run_to_completion(
        &self,
        execution: &mut Execution,
        launch: &Launch<'_>,
        memory: &mut dyn AddressSpace,
    ) {
        let mut heap = DeviceHeap::default();
        while execution.run_slice(self, launch, memory, &mut heap, QUANTUM) != SliceEnd::Finished {}
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("ops", &self.code.ops.len()).finish_non_exhaustive()
    }
}
