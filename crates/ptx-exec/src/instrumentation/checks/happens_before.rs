//! The happens-before relation between the shared accesses of a cluster's threads.
//!
//! A logical clock advances whenever threads synchronize, and continues across blocks so that no state needs
//! clearing. The time up to which a thread is ordered after another thread's accesses is stored for the whole
//! block, for each pair of warps, and for each pair of lanes in a warp.
//!
//! The accesses of another block of the cluster, and the completed bulk copies, each have one clock component. A
//! release through an mbarrier covers the whole warp or, if the mbarrier is remote, the whole block.
//!
//! Atomics are over-approximated: a warp that reads an atomic is ordered after everything that preceded the
//! latest atomic write.

use crate::interpreter::{MAX_THREADS, SetBits};
use crate::scheduler::cluster::MAX_CLUSTER_SIZE;
use crate::simd::{Lanes, WARP_SIZE, map_lanes};

/// The index in `VectorClock::agents` of the completed bulk copies. The lower indices are ranks.
const COPY_AGENT: usize = MAX_CLUSTER_SIZE as usize;
const THREAD_BITS: u32 = MAX_THREADS.ilog2();

/// The thread that made an access, with the rank of its block and the state of the access.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Accessor(u32);

impl Accessor {
    /// The access belongs to an asynchronous operation that is incomplete, and so races with every other.
    const PENDING: u32 = 1 << 31;
    /// The access belongs to an asynchronous operation that has completed on an mbarrier.
    const SIGNALED: u32 = 1 << 30;

    #[inline(always)]
    pub fn get_thread(self) -> usize {
        self.0 as usize % MAX_THREADS
    }

    pub fn get_rank(self) -> u32 {
        (self.0 >> THREAD_BITS) % MAX_CLUSTER_SIZE
    }

    pub fn is_asynchronous(self) -> bool {
        self.0 & (Self::PENDING | Self::SIGNALED) != 0
    }

    /// Returns the accessor of a pending operation after a wait on its group completes it.
    pub fn into_completed(self) -> Self {
        Self(self.0 & !Self::PENDING)
    }

    /// Returns the accessor of a pending operation after it completes on an mbarrier.
    pub fn into_signaled(self) -> Self {
        Self(self.into_completed().0 | Self::SIGNALED)
    }
}

/// For each source of accesses, the time before which they are ordered.
#[derive(Clone, Copy, Default)]
pub struct VectorClock {
    /// One component per warp of one block.
    warps: Lanes,
    /// One component per block of the cluster, and `COPY_AGENT`.
    agents: Lanes,
}

impl VectorClock {
    fn merge(&mut self, other: &Self) {
        merge_clock(&mut self.warps, &other.warps);
        merge_clock(&mut self.agents, &other.agents);
    }
}

#[derive(Default)]
pub struct HappensBefore {
    pub now: u32,
    /// The value of `now` when the current cluster started.
    pub block_start_time: u32,
    /// The time of the last synchronization of the whole block.
    block_sync_time: u32,
    warp_clocks: Vec<VectorClock>,
    /// For each thread, a vector clock with one component per lane of its warp.
    lane_clocks: Vec<Lanes>,
    /// For each barrier, the merged vector clock of the warps that have arrived.
    barrier_clocks: [VectorClock; 16],
    /// The time of the latest atomic write.
    release_time: u32,
    rank: u32,
    /// If false, no access has an agent, and `VectorClock::agents` is unused.
    has_agents: bool,
}

fn merge_clock(clock: &mut Lanes, other: &Lanes) {
    *clock = map_lanes(|index| clock[index].max(other[index]));
}

impl HappensBefore {
    /// Starts the block of rank 0. Returns true if the clock was reset to avoid overflow, which invalidates all earlier
    /// timestamps.
    pub fn start(&mut self, thread_count: usize, has_agents: bool) -> bool {
        let is_reset = self.now > u32::MAX / 2;
        if is_reset {
            *self = Self::default();
        }
        self.has_agents = has_agents;
        self.grow_clocks(thread_count);
        self.sync_block();
        self.block_start_time = self.now;
        is_reset
    }

    /// Starts another block of the cluster, after `take_time`.
    pub fn start_peer(&mut self, thread_count: usize, rank: u32) {
        let now = self.now;
        *self = Self {
            now,
            block_start_time: now,
            block_sync_time: now,
            rank,
            has_agents: true,
            ..Self::default()
        };
        self.grow_clocks(thread_count);
    }

    fn grow_clocks(&mut self, thread_count: usize) {
        let warp_count = thread_count.div_ceil(WARP_SIZE).max(self.warp_clocks.len());
        self.warp_clocks.resize(warp_count, VectorClock::default());
        self.lane_clocks.resize(warp_count * WARP_SIZE, [0; WARP_SIZE]);
    }

    /// Continues the clock of the block of the same cluster that ran before.
    pub fn take_time(&mut self, previous: &Self) {
        (self.now, self.release_time) = (previous.now, previous.release_time);
    }

    #[inline(always)]
    pub fn get_accessor(&self, thread: usize, is_pending: bool) -> Accessor {
        Accessor(thread as u32 | self.rank << THREAD_BITS | if is_pending { Accessor::PENDING } else { 0 })
    }

    fn advance_clock(&mut self) -> u32 {
        self.now += 1;
        self.now
    }

    /// Returns true if the access of `earlier` at `time` happens before the current access of
    /// `later_thread`.
    #[inline(always)]
    pub fn is_ordered_before(&self, earlier: Accessor, time: u32, later_thread: usize) -> bool {
        if earlier.0 >> THREAD_BITS != self.rank {
            return self.is_agent_ordered_before(earlier, time, later_thread);
        }
        let earlier_thread = earlier.get_thread();
        time < self.block_sync_time
            || earlier_thread == later_thread
            || time < self.warp_clocks[later_thread / WARP_SIZE].warps[earlier_thread / WARP_SIZE % WARP_SIZE]
            || earlier_thread / WARP_SIZE == later_thread / WARP_SIZE
                && time < self.lane_clocks[later_thread][earlier_thread % WARP_SIZE]
    }

    #[inline(never)]
    fn is_agent_ordered_before(&self, earlier: Accessor, time: u32, later_thread: usize) -> bool {
        let agent = if earlier.is_asynchronous() { COPY_AGENT } else { earlier.get_rank() as usize };
        time < self.block_start_time
            || earlier.0 & Accessor::PENDING == 0
                && time < self.warp_clocks[later_thread / WARP_SIZE].agents[agent]
    }

    pub fn sync_block(&mut self) {
        self.block_sync_time = self.advance_clock();
        if self.has_agents {
            let mut agents = [0; WARP_SIZE];
            self.warp_clocks.iter().for_each(|clock| merge_clock(&mut agents, &clock.agents));
            self.warp_clocks.iter_mut().for_each(|clock| clock.agents = agents);
        }
    }

    /// Orders the threads of `warps` after each other's earlier accesses.
    pub fn sync_warps(&mut self, warps: u32) {
        let mut merged = VectorClock::default();
        SetBits(warps).for_each(|warp| self.release_to(&mut merged, warp));
        SetBits(warps).for_each(|warp| self.warp_clocks[warp].merge(&merged));
    }

    /// Synchronizes each lane of `arrived_lanes` with its mask in `members`, or with all of `arrived_lanes`
    /// if that mask is zero.
    pub fn sync_lanes(&mut self, warp: usize, arrived_lanes: u32, members: &Lanes) {
        let (now, mut pending_lanes) = (self.advance_clock(), arrived_lanes);
        while let Some(leader) = SetBits(pending_lanes).next() {
            let member_mask =
                if members[leader] == 0 { arrived_lanes } else { members[leader] | 1 << leader };
            pending_lanes &= !member_mask;
            if member_mask == u32::MAX {
                self.warp_clocks[warp].warps[warp] = now;
                continue;
            }
            let clocks = &mut self.lane_clocks[warp * WARP_SIZE..][..WARP_SIZE];
            let mut merged = map_lanes(|lane| if member_mask >> lane & 1 == 1 { now } else { 0 });
            SetBits(member_mask).for_each(|lane| merge_clock(&mut merged, &clocks[lane]));
            SetBits(member_mask).for_each(|lane| clocks[lane] = merged);
        }
    }

    pub fn arrive_at_barrier(&mut self, barrier: usize, warp: usize) {
        self.barrier_clocks[barrier].warps[warp] = self.advance_clock();
        self.barrier_clocks[barrier].merge(&self.warp_clocks[warp]);
    }

    pub fn complete_barrier(&mut self, barrier: usize, waiting_warps: u32) {
        let merged = std::mem::take(&mut self.barrier_clocks[barrier]);
        SetBits(waiting_warps).for_each(|warp| self.warp_clocks[warp].merge(&merged));
    }

    pub fn release(&mut self) {
        self.release_time = self.advance_clock();
    }

    pub fn acquire(&mut self, warp: usize) {
        let times = [self.release_time; WARP_SIZE];
        self.warp_clocks[warp].merge(&VectorClock { warps: times, agents: times });
    }

    /// Adds what precedes the current op of `warp` to a `clock` that only this block acquires.
    pub fn release_to(&mut self, clock: &mut VectorClock, warp: usize) {
        clock.merge(&self.warp_clocks[warp]);
        clock.warps[warp] = self.advance_clock();
    }

    /// Adds what precedes the current op of `warp` to a `clock` that other blocks acquire.
    pub fn release_to_cluster(&mut self, clock: &mut VectorClock, warp: usize) {
        merge_clock(&mut clock.agents, &self.warp_clocks[warp].agents);
        clock.agents[self.rank as usize] = self.advance_clock();
    }

    /// Adds the bulk copies that have completed to `clock`.
    pub fn release_copies_to(&mut self, clock: &mut VectorClock) {
        clock.agents[COPY_AGENT] = self.advance_clock();
    }

    pub fn acquire_from(&mut self, clock: &VectorClock, warp: usize) {
        let own_clock = &mut self.warp_clocks[warp];
        own_clock.merge(clock);
        merge_clock(&mut own_clock.warps, &[clock.agents[self.rank as usize]; WARP_SIZE]);
    }
}
