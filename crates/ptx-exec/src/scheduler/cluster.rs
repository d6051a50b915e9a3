//! Runs the blocks of one cluster in turn on one host thread, and implements the cluster barrier.
//!
//! Op handlers see only the running block. It holds the state that the cluster shares, and passes that state on when
//! another block runs. If a kernel has no cluster instruction, each block is a cluster of its own.

use std::array::from_fn;

use super::deadlock::IdleState;
use crate::asynchronous::MbarrierTable;
use crate::code::{Code, Flow, Op, OpResult};
use crate::fault::ThreadFault;
use crate::instrumentation::checks::VectorClock;
use crate::interpreter::{BlockState, BlockStatus, Interpreter, SetBits, ThreadMask};
use crate::ir::asynchronous::AsyncInstruction;
use crate::ir::{ClusterRegister, Instruction};
use crate::launch::{compute_volume, delinearize_index, linearize_index};
use crate::simd::WARP_SIZE;
use crate::{Fault, FaultKind, Launch};

pub const MAX_CLUSTER_SIZE: u32 = 16;
/// A wait on an mbarrier fails after the cluster has been preempted this many times with no change.
const PREEMPTIONS_PER_TIMEOUT: u32 = 64;

#[derive(Default)]
pub struct ClusterState {
    /// The blocks by rank, with a placeholder for the running block. It is empty if the cluster has one block.
    blocks: Vec<BlockState>,
    pub mbarriers: MbarrierTable,
    /// Increases whenever a wait on an mbarrier or on the cluster barrier may have become satisfiable.
    pub version: u64,
    /// What precedes the arrivals at the cluster barrier so far.
    arrived_clock: VectorClock,
    /// The value of `arrived_clock` when the cluster barrier last completed.
    completed_clock: VectorClock,
    preemption_count: u32,
    pub(super) idle: IdleState,
}

/// The state of one block's threads at the cluster barrier.
#[derive(Default)]
pub struct ClusterArrivals {
    /// The threads that have arrived in the current phase.
    arrived: ThreadMask,
    /// The threads that have arrived in a completed phase, and have not waited since.
    released: ThreadMask,
}

pub fn has_valid_clusters(launch: &Launch<'_>) -> bool {
    launch.cluster.is_none_or(|dimensions| {
        (1..=MAX_CLUSTER_SIZE.into()).contains(&compute_volume(dimensions))
            && (0..3).all(|axis| launch.grid[axis].is_multiple_of(dimensions[axis]))
    })
}

/// Returns the dimensions of the blocks that run together, or `None` if each block runs alone.
#[inline(always)]
fn get_scheduled_dimensions(code: &Code, launch: &Launch<'_>) -> Option<[u32; 3]> {
    launch.cluster.filter(|_| code.requirements.uses_clusters)
}

#[inline(always)]
pub fn get_cluster_size(code: &Code, launch: &Launch<'_>) -> u32 {
    get_scheduled_dimensions(code, launch).map_or(1, |dimensions| compute_volume(dimensions) as u32)
}

#[inline(always)]
pub fn count_clusters(code: &Code, launch: &Launch<'_>) -> u64 {
    match get_cluster_size(code, launch) {
        1 => launch.count_blocks(),
        size => launch.count_blocks() / u64::from(size),
    }
}

/// Returns the coordinates of the block of `rank` in the cluster of the block `block_index`.
pub fn find_block_of_rank(code: &Code, launch: &Launch<'_>, block_index: u64, rank: u32) -> [u32; 3] {
    let dimensions = get_scheduled_dimensions(code, launch).unwrap_or([1; 3]);
    let (block, offset) =
        (delinearize_index(block_index, launch.grid), delinearize_index(rank.into(), dimensions));
    from_fn(|axis| block[axis] / dimensions[axis] * dimensions[axis] + offset[axis])
}

pub fn read_cluster_register(launch: &Launch<'_>, block_index: u64, register: ClusterRegister) -> u32 {
    let (dimensions, block) = (launch.cluster.unwrap_or([1; 3]), delinearize_index(block_index, launch.grid));
    let offset = from_fn(|axis| block[axis] % dimensions[axis]);
    match register {
        ClusterRegister::IsExplicit => launch.cluster.is_some().into(),
        ClusterRegister::ClusterId(axis) => block[axis] / dimensions[axis],
        ClusterRegister::ClusterCount(axis) => launch.grid[axis] / dimensions[axis],
        ClusterRegister::BlockId(axis) => offset[axis],
        ClusterRegister::Dimension(axis) => dimensions[axis],
        ClusterRegister::Rank => linearize_index(offset, dimensions) as u32,
        ClusterRegister::BlockCount => compute_volume(dimensions) as u32,
    }
}

impl BlockState {
    /// Makes `self` the block of `rank`.
    pub fn switch_to(&mut self, rank: u32) {
        let previous_rank = self.memory.shared.layout.rank as usize;
        if previous_rank == rank as usize {
            return;
        }
        let mut cluster = std::mem::take(&mut self.cluster);
        cluster.blocks.swap(previous_rank, rank as usize);
        let previous = &mut cluster.blocks[previous_rank];
        std::mem::swap(self, previous);
        std::mem::swap(&mut self.memory.shared, &mut previous.memory.shared);
        self.memory.shared.select_rank(rank);
        self.checks.take_cluster_state(&mut previous.checks);
        self.cluster = cluster;
    }

    pub(super) fn iter_live_ranks(&self) -> impl Iterator<Item = u32> + use<> {
        let layout = self.memory.shared.layout;
        SetBits(((1 << layout.block_count) - 1) & !layout.exited_ranks).map(|rank| rank as u32)
    }

    /// Returns the block of `rank`, without the state that the cluster shares unless it is the running block.
    pub(super) fn get_peer(&mut self, rank: u32) -> &mut Self {
        if rank == self.memory.shared.layout.rank { self } else { &mut self.cluster.blocks[rank as usize] }
    }

    /// Makes the threads that are blocked at an mbarrier or at the cluster barrier repeat their wait, if its result
    /// may have changed.
    #[inline(always)]
    pub fn retry_waits(&mut self, ops: &[Op]) {
        if self.asynchronous.blocked_version.is_some_and(|version| version != self.cluster.version) {
            self.asynchronous.blocked_version = None;
            let is_wait = |pc: &u32| matches!(ops[*pc as usize].instruction, Instruction::Async(_));
            self.scheduler.resume_waiting(|group| Some(group.pc).filter(is_wait));
        }
    }

    /// Blocks the threads of `blocked` at the op `pc` until `retry_waits`.
    pub fn block_until_retry(&mut self, pc: u32, active: &ThreadMask, blocked: &ThreadMask) -> Flow {
        if !blocked.is_empty() {
            self.asynchronous.blocked_version.get_or_insert(self.cluster.version);
        }
        self.scheduler.block_threads(pc, active, blocked)
    }

    /// Completes the phase of the cluster barrier if every live thread has arrived.
    fn resolve_cluster_barrier(&mut self) {
        let mut ranks = self.iter_live_ranks();
        let has_arrived = |rank| {
            let Self { scheduler, asynchronous, .. } = self.get_peer(rank);
            let (live, arrived) = (&scheduler.live_threads, &asynchronous.cluster_arrivals.arrived);
            live.iter_warps().all(|warp| live.get_lanes(warp) & !arrived.get_lanes(warp) == 0)
        };
        if !ranks.all(has_arrived) {
            return;
        }
        for rank in self.iter_live_ranks() {
            let arrivals = &mut self.get_peer(rank).asynchronous.cluster_arrivals;
            arrivals.released.merge(&std::mem::take(&mut arrivals.arrived));
        }
        self.cluster.completed_clock = self.cluster.arrived_clock;
        self.cluster.version += 1;
    }

    /// Makes every wait on an mbarrier in the cluster return false. Returns whether there was any.
    pub(super) fn time_out_waits(&mut self, ops: &[Op]) -> bool {
        let mut has_waits = false;
        for rank in self.iter_live_ranks() {
            let Self { scheduler, registers, .. } = self.get_peer(rank);
            let mut registers = registers.as_view();
            scheduler.resume_waiting(|group| {
                let op = &ops[group.pc as usize];
                let Instruction::Async(AsyncInstruction::TestPhase { .. }) = op.instruction else {
                    return None;
                };
                group.threads.iter_threads().for_each(|thread| registers.set(op.writes[0], thread, 0));
                has_waits = true;
                Some(group.pc + 1)
            });
        }
        has_waits
    }
}

impl Interpreter<'_> {
    /// Initializes the state of each block of a cluster for the launch.
    pub fn prepare_cluster(&mut self) {
        self.prepare_block();
        let size = get_cluster_size(self.code, self.launch);
        self.block.cluster.blocks.resize_with(if size > 1 { size as usize } else { 0 }, BlockState::default);
        for rank in 1..size {
            self.block.switch_to(rank);
            self.prepare_block();
        }
        self.block.switch_to(0);
    }

    pub fn start_cluster(&mut self, index: u64) {
        let (code, launch, size) = (self.code, self.launch, get_cluster_size(self.code, self.launch));
        let shared_size = self.get_total_shared_size();
        self.block.memory.shared.reset(shared_size, size);
        self.start_checks(index, count_clusters(code, launch));
        if code.requirements.is_asynchronous {
            let blocks = std::mem::take(&mut self.block.cluster.blocks);
            self.block.cluster = ClusterState { blocks, ..ClusterState::default() };
        }
        let Some(dimensions) = get_scheduled_dimensions(code, launch) else { return self.start_block(index) };
        let cluster = delinearize_index(index, from_fn(|axis| launch.grid[axis] / dimensions[axis]));
        let first_block = linearize_index(from_fn(|axis| cluster[axis] * dimensions[axis]), launch.grid);
        self.start_block(first_block);
        for rank in 1..size {
            self.block.switch_to(rank);
            self.start_peer_checks();
            self.start_block(linearize_index(
                find_block_of_rank(code, launch, first_block, rank),
                launch.grid,
            ));
        }
    }

    /// Runs the cluster that `start_cluster` initialized, until it finishes, faults or is preempted.
    pub fn resume_cluster(&mut self) -> Result<BlockStatus, Box<Fault>> {
        let result = match self.code.requirements.is_asynchronous {
            true => self.run_blocks_in_turn(),
            false => match self.resume_block() {
                Ok(BlockStatus::Blocked) => Err(self.create_deadlock_fault()),
                result => result,
            },
        };
        result.map_err(|fault| self.locate_fault(*fault))
    }

    fn run_blocks_in_turn(&mut self) -> Result<BlockStatus, Box<ThreadFault>> {
        loop {
            let (version, mut is_preempted) = (self.block.cluster.version, false);
            for rank in self.block.iter_live_ranks() {
                self.block.switch_to(rank);
                match self.resume_block()? {
                    BlockStatus::Finished => self.exit_block()?,
                    BlockStatus::Preempted => {
                        is_preempted = true;
                        // Another cluster may be polling for these bytes.
                        self.complete_all_bulk_stores(true)?;
                    }
                    BlockStatus::Blocked => {}
                }
            }
            if self.block.iter_live_ranks().next().is_none() {
                self.block.switch_to(0);
                return Ok(BlockStatus::Finished);
            }
            self.block.resolve_cluster_barrier();
            let cluster = &mut self.block.cluster;
            if cluster.version != version {
                (cluster.preemption_count, cluster.idle) = Default::default();
            } else if is_preempted {
                // The running threads may be polling for one that waits.
                cluster.preemption_count += 1;
                if cluster.preemption_count == PREEMPTIONS_PER_TIMEOUT {
                    cluster.preemption_count = 0;
                    self.block.time_out_waits(&self.code.ops);
                }
            } else {
                cluster.preemption_count = 0;
                self.resolve_idle_cluster()?;
            }
            if is_preempted {
                return Ok(BlockStatus::Preempted);
            }
        }
    }

    fn exit_block(&mut self) -> Result<(), Box<ThreadFault>> {
        self.complete_all_bulk_stores(false)?;
        let layout = &mut self.block.memory.shared.layout;
        layout.exited_ranks |= 1 << layout.rank;
        self.block.cluster.version += 1;
        Ok(())
    }

    pub fn arrive_at_cluster_barrier(&mut self, active: &ThreadMask) -> OpResult {
        let BlockState { asynchronous, checks, cluster, .. } = &mut *self.block;
        let arrivals = &mut asynchronous.cluster_arrivals;
        for warp in active.iter_warps() {
            let lanes = active.get_lanes(warp);
            if let Some(lane) = SetBits(lanes & arrivals.arrived.get_lanes(warp)).next() {
                let reason =
                    "the thread arrives twice in one phase of the cluster barrier; wait after each arrival"
                        .into();
                return Err(FaultKind::IllegalInstruction { reason }.with_thread(warp * WARP_SIZE + lane));
            }
            arrivals.arrived.add(warp, lanes);
            arrivals.released.remove(warp, lanes);
            if checks.try_consume_event() {
                checks.happens_before.release_to_cluster(&mut cluster.arrived_clock, warp);
            }
        }
        Ok(Flow::Next)
    }

    pub fn wait_at_cluster_barrier(&mut self, active: &ThreadMask) -> OpResult {
        let BlockState { asynchronous, checks, cluster, .. } = &mut *self.block;
        let (released, mut blocked) = (&mut asynchronous.cluster_arrivals.released, ThreadMask::default());
        for warp in active.iter_warps() {
            let lanes = active.get_lanes(warp) & released.get_lanes(warp);
            blocked.add(warp, active.get_lanes(warp) & !lanes);
            released.remove(warp, lanes);
            if lanes != 0 && checks.try_consume_event() {
                checks.happens_before.acquire_from(&cluster.completed_clock, warp);
            }
        }
        Ok(self.block.block_until_retry(self.pc, active, &blocked))
    }
}
