//! Runs blocks speculatively on several host threads, if the result equals that of running them in order.
//!
//! Blocks run in waves, so that a launch can be preempted and its page copies stay small. An attempt at a
//! wave writes only to per-thread page copies. If the attempt faults, detects a new hazard, or has
//! conflicting accesses between host threads, it is discarded and the caller runs the same blocks serially.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{BLOCK_POOL, GridCursor, HostThreadPool, Worker};
use crate::instrumentation::{AccessLog, Observer};
use crate::interpreter::BlockStatus;
use crate::interpreter::syscalls::MAX_PRINTF_OUTPUT_SIZE;
use crate::ir::BlockInteraction;
use crate::memory::{self, DirectMemory, PageCopies, SpeculativeMemory, WriteHint};
use crate::repetition::{CycleDetector, MemoryEffects};
use crate::scheduler::cluster::count_clusters;
use crate::{Launch, LaunchResult, Program};

/// The minimum number of warp instructions that amortizes the wake-up of a host thread.
const MIN_INSTRUCTIONS_PER_THREAD: u64 = 150_000;
/// The batch count is high enough to balance the load, and low enough that host threads seldom share a page.
const BATCHES_PER_THREAD: u64 = 32;
/// A wave gives each thread about this many warp instructions, or at least `MIN_WAVE_BLOCKS_PER_THREAD`
/// blocks.
const WAVE_INSTRUCTIONS_PER_THREAD: u64 = 8_000_000;
const MIN_WAVE_BLOCKS_PER_THREAD: u64 = 8;
/// The maximum number of attempts at a wave. A wave is retried after it accesses an unresolved mapping or
/// writes a mapping that its `WriteHint` omits.
const MAX_ATTEMPTS: usize = 4;

/// Estimates how many host threads the remaining blocks can use, from the `instructions` of the
/// `finished_count` blocks that have run.
fn estimate_thread_count(
    program: &Program,
    launch: &Launch<'_>,
    finished_count: u64,
    instructions: u64,
) -> u64 {
    let remaining_count = count_clusters(&program.code, launch) - finished_count;
    let estimated_instructions =
        instructions.checked_div(finished_count).unwrap_or(0).saturating_mul(remaining_count);
    (estimated_instructions / MIN_INSTRUCTIONS_PER_THREAD)
        .min(remaining_count)
        .min(launch.host_thread_count as u64)
}

pub fn should_run_wave(
    program: &Program,
    launch: &Launch<'_>,
    finished_count: u64,
    instructions: u64,
) -> bool {
    launch.host_thread_count > 1
        && program.code.requirements.block_interaction != BlockInteraction::Ordered
        && !program.has_block_conflicts.load(Relaxed)
        && estimate_thread_count(program, launch, finished_count, instructions) > 1
}

struct WaveAttempt {
    next_block: AtomicU64,
    end: u64,
    batch_size: u64,
    has_failed: AtomicBool,
}

/// The state of one host thread in a wave. The alignment prevents false sharing.
#[repr(align(128))]
struct WaveJob<'a> {
    worker: Worker<'a, SpeculativeMemory<'a>>,
    /// The `printf` output of each batch, with the index of the batch's first block.
    printf_outputs: Vec<(u64, Vec<u8>)>,
}

impl WaveAttempt {
    fn run_batches(&self, program: &Program, WaveJob { worker, printf_outputs }: &mut WaveJob<'_>) {
        let (mut block, end_block) = (worker.acquire_block(), self.end);
        while let Some(first_block) = Some(self.next_block.fetch_add(self.batch_size, Relaxed))
            .filter(|first_block| *first_block < end_block)
        {
            for block_index in first_block..end_block.min(first_block + self.batch_size) {
                worker.create_interpreter(&mut block).start_cluster(block_index);
                let mut status = Ok(BlockStatus::Preempted);
                // A block that seems to be in an infinite loop fails the wave, and is then examined serially.
                let mut cycles = CycleDetector::default();
                while status == Ok(BlockStatus::Preempted) && !self.has_failed.load(Relaxed) {
                    status = worker.create_interpreter(&mut block).resume_cluster();
                    if status == Ok(BlockStatus::Preempted)
                        && !program.code.requirements.is_asynchronous
                        && cycles
                            .add_sample(MemoryEffects::default(), || program.hash_block_state(&mut block))
                            .is_some()
                    {
                        break;
                    }
                }
                if status != Ok(BlockStatus::Finished) || worker.observer.log.has_hazards() {
                    return self.has_failed.store(true, Relaxed);
                }
            }
            printf_outputs.push((first_block, std::mem::take(&mut worker.launch_result.printf_output)));
        }
        worker.observer.log.drain_sets();
        BLOCK_POOL.release([block]);
    }
}

enum AttemptResult {
    Committed,
    /// The attempt failed, and the cause has been corrected.
    Retry,
    Failed,
}

/// Runs a wave of blocks and advances `cursor`. Returns false, with no effect on memory, if the wave fails.
pub(super) fn try_run_wave(
    program: &Program,
    cursor: &mut GridCursor,
    caller: &mut Worker<'_, DirectMemory<'_>>,
) -> bool {
    let (first_block, instructions) = (cursor.next_block, caller.launch_result.instruction_count);
    let thread_count = estimate_thread_count(program, caller.launch, first_block, instructions);
    let block_cost = (instructions / first_block).max(1);
    let wave_size =
        thread_count * (WAVE_INSTRUCTIONS_PER_THREAD / block_cost).max(MIN_WAVE_BLOCKS_PER_THREAD);
    let remaining = count_clusters(&program.code, caller.launch) - first_block;
    let end = first_block + if remaining < 2 * wave_size { remaining } else { wave_size };
    let written_bases = cursor.written_bases.get_or_insert_default();
    written_bases.extend(caller.global.list_written_bases());
    for _ in 0..MAX_ATTEMPTS {
        let hint = if program.has_mispredicted_writes.load(Relaxed) {
            WriteHint::All
        } else {
            WriteHint::Only(written_bases)
        };
        let batch_size = (end - first_block).div_ceil(thread_count * BATCHES_PER_THREAD);
        let attempt =
            WaveAttempt { next_block: first_block.into(), end, batch_size, has_failed: false.into() };
        match attempt.run(program, caller, hint, thread_count as usize) {
            AttemptResult::Committed => {
                (cursor.next_block, cursor.finished_block_count) = (end, end);
                return true;
            }
            AttemptResult::Retry => {}
            AttemptResult::Failed => break,
        }
    }
    false
}

impl WaveAttempt {
    fn run(
        self,
        program: &Program,
        caller: &mut Worker<'_, DirectMemory<'_>>,
        hint: WriteHint<'_>,
        thread_count: usize,
    ) -> AttemptResult {
        let Worker { code, launch, global, launch_result, observer } = caller;
        let reduction = if let BlockInteraction::Reduction(reduction) = code.requirements.block_interaction {
            Some(reduction)
        } else {
            None
        };
        let Some(thread_pool) = HostThreadPool::get_or_start(thread_count - 1) else {
            return AttemptResult::Failed;
        };
        let mut logs: Vec<_> = (0..thread_count).map(|_| AccessLog::default()).collect();
        let space = global.space.share();
        let create_job = |(thread_index, log)| {
            let observer =
                Observer { is_enabled: observer.is_enabled, serial_log: Some(&*observer.log), log };
            let global = SpeculativeMemory::new(&*space, hint, reduction, thread_index);
            WaveJob {
                worker: Worker { code, launch, global, launch_result: LaunchResult::default(), observer },
                printf_outputs: Vec::new(),
            }
        };
        let mut jobs: Vec<_> = logs.iter_mut().enumerate().map(create_job).collect();
        thread_pool.run_jobs(&mut jobs, |job| self.run_batches(program, job));
        let (mut copies, mut printf_outputs, mut instructions) =
            (Vec::new(), Vec::new(), launch_result.instruction_count);
        for job in jobs {
            copies.push(job.worker.global.into_copies());
            printf_outputs.extend(job.printf_outputs);
            instructions += job.worker.launch_result.instruction_count;
        }
        drop(space);
        if PageCopies::has_hint_violation(&copies) && !program.has_mispredicted_writes.swap(true, Relaxed) {
            return AttemptResult::Retry;
        }
        let unresolved = copies.iter().filter_map(|copies| copies.unresolved_address);
        if unresolved.filter(|address| global.find_mapping(*address).is_some()).count() > 0 {
            return AttemptResult::Retry;
        }
        if logs.iter().any(AccessLog::has_hazards) || PageCopies::has_hint_violation(&copies) {
            return AttemptResult::Failed;
        }
        if self.has_failed.into_inner()
            || instructions > launch.budget
            || !memory::commit_pages(global.space, &copies, reduction, &thread_pool)
        {
            program.has_block_conflicts.store(true, Relaxed);
            return AttemptResult::Failed;
        }
        logs.into_iter().for_each(|log| observer.log.append_log(log));
        printf_outputs.sort_unstable_by_key(|(first_block, _)| *first_block);
        printf_outputs.iter().for_each(|(_, text)| launch_result.printf_output.extend(text));
        launch_result.printf_output.truncate(MAX_PRINTF_OUTPUT_SIZE);
        launch_result.instruction_count = instructions;
        AttemptResult::Committed
    }
}
