//! Decides when the emulated driver exposes pending writes, and detects host accesses to the hidden ones.
//!
//! A kernel's write is exposed at once. A copy's stays hidden until the host is ordered after it, so that an early
//! access is reported, unless the host polls its destination. Where no guard can detect polling, a timer exposes it.
//!
//! A *guard* is a [`PageGuard`]. A *fatal* guard covers a result that the backend lacks, and an access to it ends the
//! process.

use std::{
    collections::VecDeque,
    ops::Range,
    time::{Duration, Instant},
};

use cutape_api::{Address, AllocationId, CallSite};
use cutape_host_memory::PageGuard;

use super::{CoherentMemory, QueuedWrite, Visibility, WriteExtent};
use crate::{
    Backend, ExecutionError, Hazard, SymbolTable, VectorClock,
    streams::{Epoch, StreamPosition},
};

/// The delays before a copy is exposed: element 0 if no page of its destination is guarded, and 1 if only some are.
const EXPOSURE_DELAYS: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(200)];
/// A polling loop repeats an access before it has made this many different ones.
const MAX_DISTINCT_READS: usize = 8;
/// The limit leaves guard slots free for the fatal guards.
const MAX_COPY_GUARDS: usize = 256;

struct CopyGuard {
    guard: PageGuard,
    write: QueuedWrite,
    /// The clock directly after the copy.
    clock: VectorClock,
    /// The instruction address and the offset of each read so far.
    reads: Vec<(usize, u64)>,
    /// The first access, and the first call after it.
    first_access: Option<(Address, Option<CallSite>)>,
}

/// A range whose bytes the backend lacks.
struct ForbiddenRange {
    /// `None` if the range cannot be guarded.
    guard: Option<PageGuard>,
    allocation: AllocationId,
    range: Range<u64>,
    writer: CallSite,
}

#[derive(Default)]
pub(crate) struct Guards {
    copies: Vec<CopyGuard>,
    forbidden: Vec<ForbiddenRange>,
    /// For each of `EXPOSURE_DELAYS`: the deadlines in order, each with the clock directly after its copy.
    timers: [VecDeque<(Instant, VectorClock)>; 2],
}

/// The host has accessed a result that the backend lacks. The accessing thread is blocked permanently.
pub struct ForbiddenAccess {
    pub address: Address,
    pub writer: CallSite,
}

impl Guards {
    /// Returns whether there is no guard and no timer.
    pub fn is_empty(&self) -> bool {
        self.copies.is_empty() && self.forbidden.is_empty() && self.timers.iter().all(VecDeque::is_empty)
    }

    pub fn has_forbidden_ranges(&self) -> bool {
        !self.forbidden.is_empty()
    }

    /// Installs a fatal guard on `range`, which the call `writer` has written.
    pub(super) fn forbid_access(
        &mut self,
        allocation: AllocationId,
        range: Range<u64>,
        writer: CallSite,
        symbols: &SymbolTable,
    ) {
        // The result of a later kernel replaces that of an earlier one.
        self.forbidden.retain(|entry| entry.allocation != allocation || entry.range != range);
        let guard = symbols.get_host_memory(allocation).and_then(|host| host.guard_enclosing_pages(&range));
        self.forbidden.push(ForbiddenRange { guard, allocation, range, writer });
    }

    /// Records `site` as the first call after each early access that has none yet.
    pub fn attribute_early_accesses(&mut self, site: CallSite) {
        for copy in &mut self.copies {
            if let Some((_, detection_site)) = &mut copy.first_access {
                detection_site.get_or_insert(site);
            }
        }
    }
}

impl CoherentMemory<'_> {
    /// Exposes or guards the pending writes that the operation at `position` has just made.
    pub fn guard_new_writes<B: Backend>(&mut self, position: StreamPosition, backend: &mut B) {
        let Some(queue) = self.writes.queues.get(&position.epoch.queue) else { return };
        let writes = Vec::from_iter(
            queue.writes.iter().rev().take_while(|write| write.epoch == position.epoch).cloned(),
        );
        let clock = position.get_end_clock();
        if writes.iter().any(|write| write.extent != WriteExtent::Exact) {
            return self.order_host_after(&clock, backend);
        }
        let guards = &mut self.writes.guards;
        let (mut is_any_guarded, mut is_all_guarded) = (false, true);
        for write in writes {
            let host = self
                .symbols
                .get_host_memory(write.allocation)
                .filter(|_| guards.copies.len() < MAX_COPY_GUARDS);
            let guard = host.and_then(|host| host.guard_inner_pages(&write.range));
            is_any_guarded |= guard.is_some();
            is_all_guarded &=
                guard.is_some() && host.is_some_and(|host| host.can_guard_exactly(&write.range));
            let (reads, first_access) = Default::default();
            guards.copies.extend(guard.map(|guard| CopyGuard {
                guard,
                write,
                clock: clock.clone(),
                reads,
                first_access,
            }));
        }
        if !is_all_guarded {
            let index = usize::from(is_any_guarded);
            guards.timers[index].push_back((Instant::now() + EXPOSURE_DELAYS[index], clock));
        }
    }

    /// Removes the guards of the copies that `is_released` accepts, and reports the accesses that they recorded.
    pub fn release_guards_if(&mut self, is_released: impl Fn(Epoch) -> bool) {
        for mut copy in self.writes.guards.copies.extract_if(.., |copy| is_released(copy.write.epoch)) {
            copy.record_fault();
            if let Some((address, detection_site)) = copy.first_access {
                let site = detection_site.unwrap_or(self.call.site);
                self.race_detector.unreported.push(Hazard::EarlyHostAccess {
                    address,
                    copy: copy.write.site,
                    detected_at: site,
                });
            }
        }
    }

    /// Re-arms the fatal guards, which cutape's own accesses disarm, and drops those that are no longer needed.
    pub fn update_forbidden_ranges<B: Backend>(&mut self, backend: &mut B) {
        if self.writes.guards.forbidden.is_empty() {
            return;
        }
        let mut forbidden = std::mem::take(&mut self.writes.guards.forbidden);
        forbidden.retain(|entry| {
            let writes = self.allocations.list_pending_writes(entry.allocation, entry.range.clone());
            let is_missing = writes.iter().any(|(_, write)| matches!(write.visibility, Visibility::Missing));
            if is_missing && entry.guard.is_none() {
                backend.report_execution_error(entry.writer, ExecutionError::ResultMissing(entry.allocation));
            }
            is_missing && entry.guard.is_some()
        });
        forbidden.iter().flat_map(|entry| &entry.guard).for_each(PageGuard::arm);
        self.writes.guards.forbidden = forbidden;
    }

    /// Exposes the copies that the host polls, and those whose timers have expired.
    pub fn monitor_host_accesses<B: Backend>(&mut self, backend: &mut B) -> Option<ForbiddenAccess> {
        let (mut polled, mut expired) = (VectorClock::default(), VectorClock::default());
        let guards = &mut self.writes.guards;
        if PageGuard::take_any_faulted() {
            for ForbiddenRange { guard, allocation, writer, .. } in &guards.forbidden {
                if let Some(fault) = guard.as_ref().and_then(PageGuard::take_fault) {
                    return Some(ForbiddenAccess {
                        address: allocation.with_offset(fault.offset),
                        writer: *writer,
                    });
                }
            }
            for copy in &mut guards.copies {
                if copy.record_fault() {
                    polled.join(&copy.clock);
                }
            }
        }
        for timers in &mut guards.timers {
            while let Some((_, clock)) = timers.pop_front_if(|(deadline, _)| *deadline <= Instant::now()) {
                expired.join(&clock);
            }
        }
        self.order_host_after(&polled, backend);
        // The host cannot be ordered by a write that it has never accessed, so races are still reported.
        self.expose_writes(&expired, backend);
        self.update_forbidden_ranges(backend);
        None
    }
}

impl CopyGuard {
    /// Takes the guard's fault, if any, and returns whether it shows that the host polls the destination.
    fn record_fault(&mut self) -> bool {
        let Some(fault) = self.guard.take_fault() else { return false };
        let read = (fault.instruction, fault.offset);
        if !fault.is_write && self.reads.contains(&read) {
            self.first_access = None;
            return true;
        }
        self.first_access.get_or_insert((self.write.allocation.with_offset(fault.offset), None));
        if !fault.is_write && self.reads.len() < MAX_DISTINCT_READS {
            self.reads.push(read);
            self.guard.arm();
        }
        false
    }
}
