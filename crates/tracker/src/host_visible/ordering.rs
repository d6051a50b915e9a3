//! Orders the host after operations without a call, because it may have polled memory that they write.

use std::ops::Range;

use cutape_api::AllocationId;

use super::CoherentMemory;
use crate::{AccessKind, Backend, RaceDetector, VectorClock, races::RaceInputs, streams::StreamPosition};

impl CoherentMemory<'_> {
    #[inline(always)]
    pub fn split_race_detector(&mut self) -> (&mut RaceDetector, RaceInputs<'_>) {
        let inputs = RaceInputs {
            symbols: self.symbols,
            memory: self.allocations,
            streams: self.streams,
            site: self.call.site,
        };
        (self.race_detector, inputs)
    }

    /// Checks and ends the watches that overlap `range`, before the device changes host memory there.
    pub fn end_watches(&mut self, id: AllocationId, range: Range<u64>) {
        let (race_detector, inputs) = self.split_race_detector();
        race_detector.end_watches_if(id, range, |_| true, inputs);
    }

    #[inline]
    pub fn end_watches_before(&mut self, clock: &VectorClock) {
        let (race_detector, inputs) = self.split_race_detector();
        race_detector.end_watches_before(clock, inputs);
    }

    /// Presumes that the host is ordered after `clock`, so that no operation before it races any more.
    fn presume_ordered(&mut self, clock: &VectorClock) {
        if self.race_detector.is_enabled {
            self.end_watches_before(clock);
            self.streams.presume_ordered(clock);
        }
    }

    pub fn presume_all_ordered(&mut self) {
        self.presume_ordered(&self.streams.get_completed_clock());
    }

    /// Lets the host use every result before `clock`, because it may have observed that `clock` is reached.
    pub fn order_host_after<B: Backend>(&mut self, clock: &VectorClock, backend: &mut B) {
        self.presume_ordered(clock);
        self.expose_writes(clock, backend);
    }

    /// Handles a write of the kernel at `position` to host-visible memory. The host may poll those bytes, and then
    /// use earlier results. Only a volatile or an atomic write also orders the host after the kernel's own accesses.
    pub fn order_host_by_flag<B: Backend>(
        &mut self,
        usage: AccessKind,
        position: StreamPosition,
        backend: &mut B,
    ) {
        if usage == AccessKind::AtomicWrite {
            let clock = position.get_end_clock();
            self.order_host_after(&clock, backend);
            self.writes.signaled_clock.join(&clock);
        } else {
            self.end_watches_before(position.dependencies);
            self.expose_writes(position.dependencies, backend);
        }
    }
}
