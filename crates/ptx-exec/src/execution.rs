//! A launch in progress. A launch runs in time slices, and other operations may use its memory between
//! slices.

use super::device_runtime::{ChildLaunch, DeviceHeap, DeviceRuntime, LaunchQueue};
use super::instrumentation::{AccessKind, AccessLog, Observer, Run};
use super::memory::{AddressSpace, DirectMemory, GlobalMemory, Mapping, OpenMode};
use super::repetition::{CycleDetector, MAX_HASHED_WRITE_SIZE, MemoryEffects, compute_hash};
use super::scheduler::grid::{GridCursor, Worker};
use super::{FaultKind, Footprint, Hazard, Launch, LaunchResult, Program, Repetition};
use crate::ir::BlockInteraction;

/// A slice that makes only non-atomic loads counts as polling if the loads cover at most this many bytes.
const MAX_POLLED_BYTES: u64 = 256;

/// How a time slice ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SliceEnd {
    /// Every thread has exited, or one has faulted.
    Finished,
    Preempted,
    /// No block finished, and threads may be polling for a write: they made volatile or atomic accesses, or
    /// their only global accesses were reads of at most `MAX_POLLED_BYTES`, or their state repeats.
    Stalled {
        polls_host_memory: bool,
    },
}

/// A summary of the global accesses in one time slice.
#[derive(Default)]
struct SliceActivity {
    has_atomics: bool,
    write_size: u64,
    /// A hash of the written bytes and their addresses, if a cycle is being searched for.
    write_hash: u64,
    read_size: u64,
    reads_host_memory: bool,
}

impl SliceActivity {
    fn record_run(&mut self, access_kind: AccessKind, run: &Run, mapping: &Mapping) {
        self.has_atomics |= access_kind.is_atomic();
        self.write_size += if access_kind.is_write() { run.end - run.start } else { 0 };
        self.read_size += if access_kind == AccessKind::Read { run.end - run.start } else { 0 };
        self.reads_host_memory |= mapping.is_host_visible && access_kind != AccessKind::Write;
    }

    fn hash_written_run(&mut self, run: Run, global: &mut DirectMemory<'_>) {
        global.split_by_mapping(run, |global, mapping, part| {
            let (address, len) = (mapping.base + part.start, (part.end - part.start) as usize);
            let window = global.open_window(address, OpenMode::Read);
            let bytes = window
                .as_ref()
                .and_then(|(window, offset)| window.bytes.as_slice().get(*offset..offset + len));
            self.write_hash = self.write_hash.wrapping_add(compute_hash((address, bytes)));
            // Bytes that span two windows have not been hashed.
            self.write_size += if bytes.is_none() { MAX_HASHED_WRITE_SIZE } else { 0 };
        });
    }

    fn get_effects(&self) -> MemoryEffects {
        let reads = match self {
            Self { has_atomics: true, .. } | Self { reads_host_memory: true, .. } => Repetition::PollsMemory,
            Self { read_size: 1.., .. } => Repetition::ReadsMemory,
            _ => Repetition::Closed,
        };
        MemoryEffects { write_hash: self.write_hash, reads }
    }
}

/// How far the running grid of a launch has got.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The number of finished blocks, or of clusters if the kernel uses them.
    pub finished_block_count: u64,
    /// A line that an unfinished thread is at.
    pub ptx_line: Option<u32>,
}

#[derive(Default)]
pub struct Execution {
    /// The result so far. The caller may take its `printf` output between slices.
    pub result: LaunchResult,
    /// `Some` if the last slice completed a cycle of states, which only a write from outside the launch can break.
    pub repetition: Option<Repetition>,
    cursor: GridCursor,
    cycles: CycleDetector,
    /// The grid that is running, unless it is the one that the host launched.
    child: Option<ChildLaunch>,
    launches: LaunchQueue,
    log: AccessLog,
    workspace: [u8; 8],
    is_uninstrumented: bool,
}

impl Execution {
    /// Creates an execution that records no footprints and no hazards.
    pub(super) fn new_uninstrumented() -> Self {
        Self { is_uninstrumented: true, ..Self::default() }
    }

    /// Runs about `quantum` more warp instructions, and updates the shadows of the mappings that they write.
    ///
    /// Every call must pass the same `program` and, except for its `budget`, the same `launch`.
    pub fn run_slice(
        &mut self,
        program: &Program,
        launch: &Launch<'_>,
        memory: &mut dyn AddressSpace,
        heap: &mut DeviceHeap,
        quantum: u64,
    ) -> SliceEnd {
        let child = self.child.take();
        let running = child.as_ref().map_or(program, |child| &program.children[child.kernel_index]);
        let mut launch = child.as_ref().map_or(*launch, |child| child.to_launch(launch));
        if self.repetition == Some(Repetition::Closed) {
            launch.budget = 0;
        }
        let mut launches = std::mem::take(&mut self.launches);
        let runtime = DeviceRuntime { heap, launches: &mut launches, kernels: &program.child_kernels };
        let end = self.run_grid_slice(running, &launch, memory, runtime, quantum);
        (self.child, self.launches) = (child, launches);
        if end == SliceEnd::Finished
            && self.result.fault.is_none()
            && let Some(next) = self.launches.pop_next()
        {
            (self.child, self.cursor) = (Some(next), GridCursor::default());
            return SliceEnd::Preempted;
        }
        end
    }

    fn run_grid_slice(
        &mut self,
        program: &Program,
        launch: &Launch<'_>,
        memory: &mut dyn AddressSpace,
        runtime: DeviceRuntime<'_>,
        quantum: u64,
    ) -> SliceEnd {
        let finished_before = self.cursor.finished_block_count;
        let mut worker = Worker {
            code: &program.code,
            launch,
            global: DirectMemory::new(memory, &mut self.workspace, runtime),
            launch_result: std::mem::take(&mut self.result),
            observer: Observer { is_enabled: !self.is_uninstrumented, serial_log: None, log: &mut self.log },
        };
        let result = worker.run_blocks(program, &mut self.cursor, quantum);
        let Worker { mut global, launch_result, .. } = worker;
        let is_unfinished = result == Ok(false);
        let may_stall = is_unfinished && self.cursor.finished_block_count == finished_before;
        self.result = LaunchResult { fault: result.err().map(|fault| *fault), ..launch_result };
        if let Some(fault) = &mut self.result.fault
            && fault.kind == FaultKind::BudgetExceeded
            && self.cycles.is_repeating
        {
            fault.kind = FaultKind::InfiniteLoop;
        }
        let mut activity = SliceActivity::default();
        self.log.flush(|access_kind, run| {
            if access_kind.is_write() {
                global.mark_written(run);
            }
            if may_stall && let Some(mapping) = global.find_mapping(run.start) {
                activity.record_run(access_kind, &run, &mapping);
                if access_kind.is_write()
                    && self.cycles.is_warm()
                    && activity.write_size <= MAX_HASHED_WRITE_SIZE
                {
                    activity.hash_written_run(run, &mut global);
                }
            }
        });
        self.repetition = None;
        if !may_stall || self.is_uninstrumented || activity.write_size > MAX_HASHED_WRITE_SIZE {
            self.cycles = CycleDetector::default();
        } else if !self.cycles.is_warm() || program.can_detect_cycles() {
            let hash_state = || compute_hash((self.cursor.hash_state(program), self.workspace));
            self.repetition = self.cycles.add_sample(activity.get_effects(), hash_state);
        }
        let has_polled = match program.code.requirements.block_interaction {
            BlockInteraction::Ordered if activity.has_atomics => true,
            _ => activity.write_size == 0 && (1..=MAX_POLLED_BYTES).contains(&activity.read_size),
        };
        match (
            is_unfinished,
            has_polled || self.cycles.is_repeating && self.repetition != Some(Repetition::Closed),
        ) {
            (false, _) => SliceEnd::Finished,
            (true, false) => SliceEnd::Preempted,
            (true, true) => SliceEnd::Stalled { polls_host_memory: activity.reads_host_memory },
        }
    }

    pub fn get_progress(&self, program: &Program) -> Progress {
        let running = self.child.as_ref().map_or(program, |child| &program.children[child.kernel_index]);
        let ptx_line = self.cursor.get_preempted_pc().map(|pc| running.code.ops[pc as usize].location.line);
        Progress { finished_block_count: self.cursor.finished_block_count, ptx_line }
    }

    /// Takes the hazards, in the order in which they were found.
    pub fn take_hazards(&mut self) -> Vec<Hazard> {
        self.log.take_hazards()
    }

    /// Returns the footprint of all slices for each accessed mapping, as offsets into its allocation.
    pub fn list_footprints(&mut self, memory: &mut dyn AddressSpace) -> Vec<(Mapping, Footprint)> {
        // With an empty heap, its blocks are omitted.
        let runtime =
            DeviceRuntime { heap: &mut DeviceHeap::default(), launches: &mut self.launches, kernels: &[] };
        let mut global = DirectMemory::new(memory, &mut self.workspace, runtime);
        let mut footprints = Vec::<(Mapping, Footprint)>::new();
        for (access_kind, runs) in self.log.list_runs() {
            // `runs` is sorted by address, and so are the first `earlier_count` footprints.
            let earlier_count = footprints.len();
            for run in runs {
                global.split_by_mapping(*run, |_, mapping, part| {
                    let existing =
                        footprints[..earlier_count].binary_search_by_key(&mapping.base, |entry| entry.0.base);
                    let index = existing.unwrap_or_else(|_| {
                        if footprints.last().is_none_or(|last| last.0.base != mapping.base) {
                            footprints.push((*mapping, Footprint::default()));
                        }
                        footprints.len() - 1
                    });
                    let part = part.relative_to(mapping.allocation_offset.wrapping_neg());
                    footprints[index].1.get_ranges_mut(access_kind).push(part);
                });
            }
            footprints.sort_unstable_by_key(|(mapping, _)| mapping.base);
        }
        footprints
    }
}
