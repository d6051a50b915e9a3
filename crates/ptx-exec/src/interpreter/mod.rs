//! Interprets one block. Each op executes for all threads of its group before the next op starts.

pub mod access;
pub mod atomic;
mod coalesced;
mod collective;
mod compile;
pub mod control;
mod lanewise;
mod mask;
mod printf;
mod prologue;
mod registers;
mod scalar;
pub mod stack;
pub mod syscalls;

pub(crate) use lanewise::lanewise;
pub use lanewise::{build_scalar_handler, build_vector_handler};
pub use mask::{MAX_THREADS, SetBits, ThreadMask};
pub use registers::{RegisterFile, RegisterView, join_words};

use super::asynchronous::AsyncState;
use super::code::{Code, Flow};
use super::fault::ThreadFault;
use super::instrumentation::Observer;
use super::instrumentation::checks::CheckState;
use super::ir::OpLocation;
use super::launch::delinearize_index;
use super::memory::{BlockMemory, GlobalMemory};
use super::scheduler::barrier::Barriers;
use super::scheduler::cluster::ClusterState;
use super::scheduler::divergence::{GroupScheduler, ThreadGroup};
use super::tensor::TensorState;
use super::{Fault, FaultKind, Launch, LaunchResult};

/// The state of a running block. Its allocations are reused by later blocks.
#[derive(Default)]
#[repr(align(128))]
pub struct BlockState {
    /// The linear index of the block in its grid.
    pub index: u64,
    threads: ThreadMask,
    pub registers: RegisterFile,
    pub scheduler: GroupScheduler,
    pub barriers: Barriers,
    pub stacks: Vec<stack::Stack>,
    pub memory: BlockMemory,
    pub clock: u64,
    pub checks: CheckState,
    pub asynchronous: AsyncState,
    /// Only the running block of a cluster holds this state.
    pub cluster: ClusterState,
    pub tensor: TensorState,
}

/// The context of op handlers: a block, and the launch state that the block can access.
pub struct Interpreter<'a> {
    pub code: &'a Code,
    pub launch: &'a Launch<'a>,
    pub block: &'a mut BlockState,
    pub global: &'a mut dyn GlobalMemory,
    pub launch_result: &'a mut LaunchResult,
    pub observer: Observer<'a>,
    /// The index in `code.ops` of the current op.
    pub pc: u32,
}

#[derive(PartialEq, Eq)]
pub enum BlockStatus {
    Finished,
    /// Every runnable group has used up its quantum, possibly while it polls for another block.
    Preempted,
    /// Every live thread waits for another.
    Blocked,
}

impl Interpreter<'_> {
    /// Runs the current block until it finishes, faults, is preempted or is blocked.
    #[inline(always)]
    pub fn resume_block(&mut self) -> Result<BlockStatus, Box<ThreadFault>> {
        loop {
            self.run_ready_groups()?;
            let (block, ops) = (&mut *self.block, &self.code.ops);
            if !block.scheduler.waiting.is_empty() {
                block.resolve_collectives(ops);
            }
            if !block.scheduler.waiting.is_empty() && !block.scheduler.has_ready_group() {
                block.resolve_barriers(ops);
                block.retry_waits(ops);
            }
            if block.scheduler.has_ready_group() {
                continue;
            }
            if block.scheduler.resume_preempted() {
                return Ok(BlockStatus::Preempted);
            }
            let is_finished = block.scheduler.waiting.is_empty();
            return Ok(if is_finished { BlockStatus::Finished } else { BlockStatus::Blocked });
        }
    }

    #[inline(never)]
    fn run_ready_groups(&mut self) -> Result<(), Box<ThreadFault>> {
        let ops = &self.code.ops[..];
        // The index after the last executed op. A group with a lower `pc` has branched backward.
        let mut fallthrough_pc = 0;
        while let Some(mut group) = self.block.scheduler.pop_next_group() {
            let warp_count = u64::from(group.threads.iter_warps().0.count_ones());
            loop {
                if group.pc < fallthrough_pc && self.block.scheduler.is_quantum_expired() {
                    self.block.scheduler.preempt_group(group);
                    fallthrough_pc = 0;
                    break;
                }
                let flow = loop {
                    let op = &ops[group.pc as usize];
                    self.pc = group.pc;
                    if op.check_mask & self.block.checks.enabled != 0 {
                        self.run_checks(op, &group.threads);
                    }
                    match (op.handler)(self, op, &group.threads)? {
                        Flow::Next => group.pc += 1,
                        flow => break flow,
                    }
                };
                fallthrough_pc = group.pc + 1;
                self.launch_result.instruction_count +=
                    warp_count * u64::from(ops[group.pc as usize].instruction_count);
                if self.launch_result.instruction_count > self.launch.budget {
                    return Err(FaultKind::BudgetExceeded.with_thread(group.threads.get_first_thread()));
                }
                match flow {
                    Flow::Goto(pc) if self.block.scheduler.is_lowest_pc(pc) => {
                        group.pc = pc;
                        continue;
                    }
                    Flow::Goto(pc) => self.block.scheduler.requeue(ThreadGroup { pc, ..group }),
                    Flow::Wait => self.block.scheduler.waiting.push(group),
                    Flow::Next | Flow::Rescheduled => self.block.scheduler.recycle_mask(group.threads),
                }
                break;
            }
        }
        Ok(())
    }

    pub fn resolve_source(&self, location: OpLocation) -> Option<(String, u32)> {
        location
            .source
            .and_then(|source| Some((self.code.requirements.files.get(&source.file)?.clone(), source.line)))
    }

    #[cold]
    pub fn locate_fault(&self, ThreadFault { kind, thread }: ThreadFault) -> Box<Fault> {
        let location = self.code.ops[self.pc as usize].location;
        Box::new(Fault {
            kind,
            ptx_line: location.line,
            source: self.resolve_source(location),
            block: delinearize_index(self.block.index, self.launch.grid),
            thread: delinearize_index(thread as u64, self.launch.block),
        })
    }
}
