//! Tracks the divergent thread groups of a block, and selects the group that runs next.
//!
//! Threads at the same op form a group, regardless of their warps, and the group with the lowest `pc` runs
//! first. A group that keeps looping is preempted until the other groups have run, so the holder of a spin
//! lock always makes progress.

use crate::code::Flow;
use crate::interpreter::ThreadMask;

/// The number of backward branches after which a group is preempted.
const BACKWARD_BRANCH_QUANTUM: u32 = 1 << 16;
/// The cost of a backward branch that follows a polling op.
const POLL_COST: u32 = BACKWARD_BRANCH_QUANTUM / 8;

pub struct ThreadGroup {
    /// The index of the group's next op.
    pub pc: u32,
    /// The mask is boxed because groups are moved far more often than they are modified.
    pub threads: Box<ThreadMask>,
}

#[derive(Default)]
pub struct GroupScheduler {
    /// The runnable groups, sorted by descending `pc`.
    ready: Vec<ThreadGroup>,
    preempted: Vec<ThreadGroup>,
    /// The groups that are blocked at a barrier, an mbarrier or a collective op.
    pub waiting: Vec<ThreadGroup>,
    pub live_threads: ThreadMask,
    /// Whether a thread has made an atomic or volatile read since the last backward branch.
    pub has_polled: bool,
    /// Like `has_polled`, but a sleep does not set it, and only deadlock detection clears it.
    pub has_polled_memory: bool,
    backward_branch_count: u32,
    /// Empty masks that new groups reuse.
    #[expect(clippy::vec_box)]
    free_masks: Vec<Box<ThreadMask>>,
}

impl GroupScheduler {
    pub fn start(&mut self, entry: u32, threads: &ThreadMask) {
        self.ready.clear();
        self.preempted.clear();
        self.waiting.clear();
        (self.live_threads, self.has_polled, self.backward_branch_count) = (*threads, false, 0);
        self.enqueue(entry, threads);
    }

    #[inline(always)]
    pub fn allocate_mask(&mut self) -> Box<ThreadMask> {
        self.free_masks.pop().unwrap_or_default()
    }

    #[inline(always)]
    pub fn recycle_mask(&mut self, mut mask: Box<ThreadMask>) {
        *mask = ThreadMask::default();
        self.free_masks.push(mask);
    }

    pub fn enqueue(&mut self, pc: u32, threads: &ThreadMask) {
        let mut mask = self.allocate_mask();
        *mask = *threads;
        self.requeue(ThreadGroup { pc, threads: mask });
    }

    #[inline(always)]
    pub fn requeue(&mut self, mut group: ThreadGroup) {
        let index = self.ready.iter().rposition(|other| other.pc >= group.pc).map_or(0, |index| index + 1);
        if let Some(other) = self.ready[..index].last_mut().filter(|other| other.pc == group.pc) {
            other.threads.merge(&group.threads);
            return self.recycle_mask(group.threads);
        }
        self.ready[index..].iter_mut().for_each(|displaced| std::mem::swap(displaced, &mut group));
        self.ready.push(group);
    }

    #[inline(always)]
    pub fn pop_next_group(&mut self) -> Option<ThreadGroup> {
        self.ready.pop()
    }

    /// Iterates over the groups that are not running.
    pub fn iter_groups(&self) -> impl Iterator<Item = &ThreadGroup> {
        self.ready.iter().chain(&self.preempted).chain(&self.waiting)
    }

    pub fn has_ready_group(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Returns true if `pc` is lower than that of every ready group.
    #[inline(always)]
    pub fn is_lowest_pc(&self, pc: u32) -> bool {
        self.ready.last().is_none_or(|group| pc < group.pc)
    }

    /// Returns true if the running group contains every live thread.
    #[inline(always)]
    pub fn is_converged(&self) -> bool {
        self.ready.is_empty() && self.preempted.is_empty() && self.waiting.is_empty()
    }

    /// Adds 1 to `backward_branch_count`, or `POLL_COST` if `has_polled` is set. Returns true once the count
    /// reaches `BACKWARD_BRANCH_QUANTUM`; the caller must then preempt the group.
    #[inline(always)]
    pub fn is_quantum_expired(&mut self) -> bool {
        self.backward_branch_count += if std::mem::take(&mut self.has_polled) { POLL_COST } else { 1 };
        self.backward_branch_count >= BACKWARD_BRANCH_QUANTUM
    }

    pub fn preempt_group(&mut self, group: ThreadGroup) {
        self.backward_branch_count = 0;
        self.preempted.push(group);
    }

    /// Moves the preempted groups to `ready`, and returns whether any group is ready.
    pub fn resume_preempted(&mut self) -> bool {
        while let Some(group) = self.preempted.pop() {
            self.requeue(group);
        }
        self.has_ready_group()
    }

    /// Unblocks the groups for which `get_resume_pc` returns the index of an op, and enqueues them there.
    pub fn resume_waiting(&mut self, mut get_resume_pc: impl FnMut(&ThreadGroup) -> Option<u32>) {
        let mut index = 0;
        while let Some(group) = self.waiting.get(index) {
            match get_resume_pc(group) {
                Some(pc) => {
                    let threads = self.waiting.remove(index).threads;
                    self.requeue(ThreadGroup { pc, threads });
                }
                None => index += 1,
            }
        }
    }

    /// Blocks `blocked` at the op `pc`, and lets the other threads of `active` continue.
    pub fn block_threads(&mut self, pc: u32, active: &ThreadMask, blocked: &ThreadMask) -> Flow {
        if blocked.is_empty() {
            return Flow::Next;
        }
        let mut running = *active;
        blocked.iter_warps().for_each(|warp| running.remove(warp, blocked.get_lanes(warp)));
        if running.is_empty() {
            return Flow::Wait;
        }
        self.enqueue(pc + 1, &running);
        let mut threads = self.allocate_mask();
        *threads = *blocked;
        self.waiting.push(ThreadGroup { pc, threads });
        Flow::Rescheduled
    }

    /// Unblocks `threads`, and enqueues each at the op that follows the one where it waited.
    pub fn release(&mut self, threads: &ThreadMask) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain_mut(|group| {
            let mut released = ThreadMask::default();
            for warp in group.threads.iter_warps() {
                released.add(warp, group.threads.get_lanes(warp) & threads.get_lanes(warp));
                group.threads.remove(warp, threads.get_lanes(warp));
            }
            if !released.is_empty() {
                self.enqueue(group.pc + 1, &released);
            }
            !group.threads.is_empty()
        });
        self.waiting = waiting;
    }
}
