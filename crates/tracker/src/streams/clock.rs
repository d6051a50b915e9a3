//! Vector clocks.

use smallvec::SmallVec;

/// The index of a queue: a sequence of ordered operations that backs one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub(super) u32);

impl QueueId {
    pub fn number(self) -> u32 {
        self.0
    }
}

/// Identifies one operation: the one with the number `tick` on `queue`, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    pub queue: QueueId,
    pub tick: u64,
}

/// A point in the happens-before order: the last operation of each queue that precedes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VectorClock {
    /// Sorted by queue.
    epochs: SmallVec<Epoch, 2>,
    /// The modelled time of this point.
    pub nanoseconds: u64,
}

impl VectorClock {
    pub(crate) fn epochs(&self) -> &[Epoch] {
        &self.epochs
    }

    pub(crate) fn insert(&mut self, epoch: Epoch) {
        match self.epochs.binary_search_by_key(&epoch.queue, |entry| entry.queue) {
            Ok(index) => self.epochs[index].tick = self.epochs[index].tick.max(epoch.tick),
            Err(index) => self.epochs.insert(index, epoch),
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        if self.epochs.is_empty() {
            self.epochs.clone_from(&other.epochs);
        } else {
            other.epochs.iter().for_each(|epoch| self.insert(*epoch));
        }
        self.nanoseconds = self.nanoseconds.max(other.nanoseconds);
    }

    /// Returns whether the operation at `epoch` precedes this point.
    pub(crate) fn covers(&self, epoch: Epoch) -> bool {
        self.epochs
            .binary_search_by_key(&epoch.queue, |entry| entry.queue)
            .is_ok_and(|index| self.epochs[index].tick >= epoch.tick)
    }

    /// Removes the epochs that the host has waited for. Every later operation follows those anyway.
    pub(crate) fn prune(&mut self, has_host_waited: impl Fn(Epoch) -> bool) {
        self.epochs.retain(|epoch| !has_host_waited(*epoch));
    }
}

/// The position of an asynchronous operation in the happens-before order.
#[derive(Clone, Copy)]
pub(crate) struct StreamPosition<'a> {
    pub epoch: Epoch,
    pub dependencies: &'a VectorClock,
}

impl StreamPosition<'_> {
    /// Returns whether the operation is ordered after the one at `earlier`, which has already run.
    #[inline]
    pub fn is_after(self, earlier: Epoch) -> bool {
        self.epoch.queue == earlier.queue || self.dependencies.covers(earlier)
    }

    /// Returns the clock directly after the operation.
    pub fn get_end_clock(self) -> VectorClock {
        let mut clock = self.dependencies.clone();
        clock.insert(self.epoch);
        clock
    }
}
