//! Initializes a block's state once per launch, and again at the start of each block.

use super::{Interpreter, ThreadMask};
use crate::code::Prologue;
use crate::ir::PrologueInput;
use crate::launch::delinearize_index;
use crate::memory::{RANK_SHIFT, SHARED_START, WORKSPACE_ADDRESS, read_le};
use crate::scheduler::cluster::read_cluster_register;
use crate::simd::{WARP_SIZE, map_lanes};

impl Interpreter<'_> {
    pub fn prepare_block(&mut self) {
        let thread_count = self.launch.count_block_threads();
        self.block.threads = ThreadMask::with_first_threads(thread_count);
        self.block.registers.resize(self.code.vreg_count, thread_count);
        self.run_prologue(&self.code.launch_prologue);
    }

    pub fn start_block(&mut self, block_index: u64) {
        let (kernel, block) = (&self.code.functions[0], &mut *self.block);
        (block.index, block.clock, block.barriers) = (block_index, 0, Default::default());
        block.scheduler.start(kernel.entry, &block.threads);
        block.stacks.iter_mut().for_each(super::stack::Stack::clear);
        if self.code.requirements.is_asynchronous {
            block.asynchronous.reset(self.launch.count_block_threads());
        }
        block.tensor.reset();
        block.memory.reset_local(self.launch.count_block_threads(), kernel.frame_size);
        self.run_prologue(&self.code.block_prologue);
    }

    pub fn get_total_shared_size(&self) -> u32 {
        self.code.requirements.dynamic_shared_start - SHARED_START + self.launch.dynamic_shared_size
    }

    fn run_prologue(&mut self, prologue: &Prologue) {
        for &(vreg, input) in &prologue.inputs {
            let uniform_value = self.evaluate_input(input, 0);
            *self.block.registers.as_view().get_lanes_mut(vreg, 0) = [uniform_value; WARP_SIZE];
            for warp in self.block.threads.iter_warps().filter(|_| vreg.is_varying()) {
                let lanes = match (input, self.launch.block) {
                    (PrologueInput::LinearThreadId, _) | (PrologueInput::ThreadId(0), [_, 1, 1]) => {
                        map_lanes(|lane| (warp * WARP_SIZE + lane) as u32)
                    }
                    _ => map_lanes(|lane| self.evaluate_input(input, warp * WARP_SIZE + lane)),
                };
                *self.block.registers.as_view().get_lanes_mut(vreg, warp) = lanes;
            }
        }
        if !prologue.ops.is_empty() {
            let masks = [ThreadMask::with_first_threads(WARP_SIZE), self.block.threads];
            for op in &prologue.ops {
                let result = (op.handler)(self, op, &masks[usize::from(op.writes[0].is_varying())]);
                debug_assert!(result.is_ok(), "a pure op cannot fault");
            }
        }
    }

    fn evaluate_input(&self, input: PrologueInput, thread: usize) -> u32 {
        let launch = self.launch;
        let get_word = |address: u64, is_high: bool| (address >> (32 * u32::from(is_high))) as u32;
        match input {
            PrologueInput::Constant(value) => value,
            PrologueInput::Param { offset, size } => {
                read_le(&launch.params[offset as usize..][..size as usize]) as u32
            }
            PrologueInput::Variable { index, is_high } => get_word(launch.variables[index], is_high),
            PrologueInput::Workspace { is_high } => {
                get_word(if launch.cooperative { WORKSPACE_ADDRESS } else { 0 }, is_high)
            }
            PrologueInput::DynamicSharedStart => self.code.requirements.dynamic_shared_start,
            PrologueInput::DynamicSharedSize => launch.dynamic_shared_size,
            PrologueInput::TotalSharedSize => self.get_total_shared_size(),
            PrologueInput::MultiprocessorCount => launch.multiprocessor_count,
            PrologueInput::BlockDim(axis) => launch.block[axis],
            PrologueInput::GridDim(axis) => launch.grid[axis],
            PrologueInput::ThreadId(axis) => delinearize_index(thread as u64, launch.block)[axis],
            PrologueInput::LinearThreadId => thread as u32,
            PrologueInput::BlockId(axis) => delinearize_index(self.block.index, launch.grid)[axis],
            PrologueInput::SharedAddress(address) => {
                self.block.memory.shared.layout.rank << RANK_SHIFT | address
            }
            PrologueInput::Cluster(register) => read_cluster_register(launch, self.block.index, register),
            PrologueInput::MultiprocessorId => {
                (self.block.index % u64::from(launch.multiprocessor_count.max(1))) as u32
            }
        }
    }
}
