//! Runs the blocks of a grid.
//!
//! The result is defined by running the blocks in index order. A block that keeps looping may be waiting for
//! a later block, so it is preempted and later blocks start, up to the number that a GPU keeps resident.
//!
//! If the blocks of a cluster interact, each cluster counts as one block here and in `parallel`.

mod object_pool;
mod parallel;
mod thread_pool;

use std::collections::VecDeque;

use foldhash::HashSet;
pub use object_pool::ObjectPool;
pub use thread_pool::HostThreadPool;

use super::cluster::{count_clusters, get_cluster_size, has_valid_clusters};
use crate::code::Code;
use crate::instrumentation::Observer;
use crate::interpreter::{BlockState, BlockStatus, Interpreter, MAX_THREADS};
use crate::ir::BlockInteraction;
use crate::memory::{DirectMemory, GlobalMemory};
use crate::repetition::compute_hash;
use crate::{Fault, FaultKind, Launch, LaunchResult, Program};

static BLOCK_POOL: ObjectPool<BlockState> = ObjectPool::new(16);

const MAX_DYNAMIC_SHARED_SIZE: u32 = 1 << 23;
const THREADS_PER_MULTIPROCESSOR: usize = 2048;
const BLOCKS_PER_MULTIPROCESSOR: usize = 32;
/// The number of quanta that a block runs before the next block starts. Most loops terminate without help
/// from another block, and resident blocks use memory.
const QUANTA_BEFORE_NEXT_BLOCK: usize = 64;

/// The progress of a grid, which persists between time slices.
#[derive(Default)]
pub struct GridCursor {
    pub finished_block_count: u64,
    next_block: u64,
    /// The most recently started block, with the number of quanta that remain before the next block starts.
    newest_block: Option<(Box<BlockState>, usize)>,
    preempted_blocks: VecDeque<Box<BlockState>>,
    /// Set after a parallel wave fails. All remaining blocks then run on the calling thread.
    is_serial: bool,
    /// The base addresses of mappings that the launch is known to write.
    written_bases: Option<HashSet<u64>>,
}

impl GridCursor {
    /// Hashes the state of the resident blocks, and the order in which they will run.
    pub fn hash_state(&mut self, program: &Program) -> u64 {
        let quanta = self
            .newest_block
            .as_ref()
            .map(|(_, quanta)| *quanta)
            .filter(|quanta| *quanta <= QUANTA_BEFORE_NEXT_BLOCK);
        let blocks = self.newest_block.iter_mut().map(|(block, _)| block).chain(&mut self.preempted_blocks);
        blocks.fold(compute_hash((self.next_block, quanta)), |hash, block| {
            compute_hash((hash, program.hash_block_state(block)))
        })
    }

    /// Returns the index of an op that a preempted thread is at.
    pub fn get_preempted_pc(&self) -> Option<u32> {
        let block = self.newest_block.as_ref().map(|(block, _)| block).or(self.preempted_blocks.front())?;
        Some(block.scheduler.iter_groups().next()?.pc)
    }

    /// Makes the unfinished block with the lowest index run next. An exceeded budget is then reported in the same
    /// block, however many slices have run.
    fn resume_lowest_block(&mut self) {
        self.preempted_blocks.extend(self.newest_block.take().map(|(block, _)| block));
        self.preempted_blocks.make_contiguous().sort_by_key(|block| block.index);
        self.newest_block = self.preempted_blocks.pop_front().map(|block| (block, 1));
    }
}

/// The state of one host thread in a launch.
pub struct Worker<'a, G> {
    pub code: &'a Code,
    pub launch: &'a Launch<'a>,
    pub global: G,
    pub launch_result: LaunchResult,
    pub observer: Observer<'a>,
}

impl<G: GlobalMemory> Worker<'_, G> {
    fn create_interpreter<'a>(&'a mut self, block: &'a mut BlockState) -> Interpreter<'a> {
        let Self { code, launch, global, launch_result, observer } = self;
        let observer = Observer { log: &mut *observer.log, ..*observer };
        Interpreter { code, launch, block, global, launch_result, observer, pc: 0 }
    }

    fn acquire_block(&mut self) -> Box<BlockState> {
        let mut block = BLOCK_POOL.acquire();
        self.create_interpreter(&mut block).prepare_cluster();
        block
    }
}

impl Worker<'_, DirectMemory<'_>> {
    /// Runs about `quantum` warp instructions, and returns whether every block has finished.
    pub fn run_blocks(
        &mut self,
        program: &Program,
        cursor: &mut GridCursor,
        quantum: u64,
    ) -> Result<bool, Box<Fault>> {
        self.validate_launch()?;
        let launch = self.launch;
        let (max_resident, initial_quanta) = match self.code.requirements.block_interaction {
            BlockInteraction::Ordered if launch.cooperative => (usize::MAX, 1),
            BlockInteraction::Ordered => {
                let blocks_per_multiprocessor = (THREADS_PER_MULTIPROCESSOR / launch.count_block_threads())
                    .min(BLOCKS_PER_MULTIPROCESSOR);
                (
                    (blocks_per_multiprocessor * launch.multiprocessor_count.max(1) as usize)
                        .div_ceil(get_cluster_size(self.code, launch) as usize),
                    QUANTA_BEFORE_NEXT_BLOCK,
                )
            }
            _ => (1, usize::MAX),
        };
        let (block_count, slice_end) =
            (count_clusters(self.code, launch), self.launch_result.instruction_count.saturating_add(quantum));
        if self.launch_result.instruction_count > launch.budget {
            cursor.resume_lowest_block();
        }
        let mut free_block = None;
        while cursor.finished_block_count < block_count && self.launch_result.instruction_count < slice_end {
            let (mut block, quanta) = if let Some(newest) = cursor.newest_block.take() {
                newest
            } else if cursor.next_block < block_count && cursor.preempted_blocks.len() < max_resident {
                if !cursor.is_serial
                    && parallel::should_run_wave(
                        program,
                        launch,
                        cursor.next_block,
                        self.launch_result.instruction_count,
                    )
                {
                    cursor.is_serial = !parallel::try_run_wave(program, cursor, self);
                    // The shadows must be updated before more blocks read what the wave wrote.
                    if !cursor.is_serial {
                        break;
                    }
                }
                let mut block = free_block.take().unwrap_or_else(|| self.acquire_block());
                self.create_interpreter(&mut block).start_cluster(cursor.next_block);
                cursor.next_block += 1;
                (block, initial_quanta)
            } else {
                (
                    cursor.preempted_blocks.pop_front().expect(
                        "preempted_blocks is not empty: an unfinished block is neither new nor running",
                    ),
                    1,
                )
            };
            match self.create_interpreter(&mut block).resume_cluster()? {
                BlockStatus::Finished => {
                    cursor.finished_block_count += 1;
                    free_block = Some(block);
                }
                _ if quanta > 1 => cursor.newest_block = Some((block, quanta - 1)),
                _ => cursor.preempted_blocks.push_back(block),
            }
        }
        BLOCK_POOL.release(free_block);
        let is_finished = cursor.finished_block_count == block_count;
        if !is_finished {
            cursor.written_bases.get_or_insert_default().extend(self.global.list_written_bases());
        }
        Ok(is_finished)
    }

    fn validate_launch(&self) -> Result<(), Box<Fault>> {
        let (launch, requirements) = (self.launch, &self.code.requirements);
        let is_valid = (1..=MAX_THREADS).contains(&launch.count_block_threads())
            && has_valid_clusters(launch)
            && launch.dynamic_shared_size <= MAX_DYNAMIC_SHARED_SIZE
            && launch.params.len() >= requirements.param_size
            && launch.variables.len() >= requirements.variable_count;
        let fault = Fault {
            kind: FaultKind::InvalidLaunch,
            ptx_line: 0,
            source: None,
            block: [0; 3],
            thread: [0; 3],
        };
        if is_valid { Ok(()) } else { Err(fault.into()) }
    }
}
