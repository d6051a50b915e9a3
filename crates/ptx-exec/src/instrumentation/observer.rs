//! Logs the global accesses and the hazards that one host thread observes in a launch.

use std::ops::Range;

use super::byte_set::{ByteSet, merge_runs};
use super::{Hazard, Run};
use crate::ir::OpLocation;
use crate::memory::GlobalMemory;

const MAX_HAZARDS: usize = 32;
/// The maximum span, in bytes, of scattered accesses that is tested for being fully covered.
const MAX_COVERED_SPAN: u64 = 1 << 16;
/// Up to this many runs are faster to insert than to test for coverage.
const SMALL_RUN_COUNT: usize = 16;

/// The access kinds that have their own set in an `AccessLog`. `Update` shares the set of `AtomicWrite`.
const LOGGED_KINDS: [AccessKind; 4] =
    [AccessKind::Read, AccessKind::Write, AccessKind::AtomicRead, AccessKind::AtomicWrite];

/// The effect of a memory access on its bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AccessKind {
    #[default]
    Read,
    Write,
    AtomicRead,
    AtomicWrite,
    /// An atomic read-modify-write.
    Update,
}

impl AccessKind {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Read | Self::AtomicRead)
    }

    /// Returns true if the access needs initialized bytes. An atomic read does not, as it may be polling for
    /// a later write.
    pub fn requires_initialized(self) -> bool {
        matches!(self, Self::Read | Self::Update)
    }

    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }

    /// Returns the index of this kind's set in `LOGGED_KINDS`.
    fn get_set_index(self) -> usize {
        (self as usize).min(Self::AtomicWrite as usize)
    }
}

/// The key that deduplicates hazards: the sorted lines of the one or two accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HazardKey([Option<LineId>; 2]);

/// A line of the source file with index `file`, or of the PTX if `file` is `None`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LineId {
    file: Option<u32>,
    line: u32,
}

impl HazardKey {
    pub fn new(first: OpLocation, second: Option<OpLocation>) -> Self {
        let get_line = |location: OpLocation| match location.source {
            Some(source) => LineId { file: Some(source.file), line: source.line },
            None => LineId { file: None, line: location.line },
        };
        let (first, second) = (Some(get_line(first)), second.map(get_line));
        Self([first.min(second), first.max(second)])
    }
}

/// The accesses and hazards of one host thread. The alignment prevents false sharing between host threads.
#[derive(Default)]
#[repr(align(128))]
pub struct AccessLog {
    sets: [ByteSet; 4],
    /// For each set, a range that the set already covers, so that accesses in it can be skipped.
    covered_ranges: [Run; 4],
    /// For each set, the runs that have been drained from it.
    run_lists: [Vec<Run>; 4],
    /// For each list in `run_lists`, the number of runs that `flush` has visited.
    flushed_counts: [usize; 4],
    /// For each list in `run_lists`, its length after the last `merge_runs`.
    merged_counts: [usize; 4],
    hazards: Vec<(HazardKey, Hazard)>,
}

pub struct Observer<'a> {
    /// If false, no access is recorded or checked.
    pub is_enabled: bool,
    /// During a parallel wave, the log of the blocks that ran before the wave.
    pub serial_log: Option<&'a AccessLog>,
    pub log: &'a mut AccessLog,
}

impl Observer<'_> {
    #[inline(always)]
    pub fn get_covered_range(&self, access_kind: AccessKind) -> Range<u64> {
        self.log.covered_ranges[access_kind.get_set_index()].span()
    }

    /// Records the `runs` that one instruction accesses.
    pub fn record_runs(&mut self, global: &mut dyn GlobalMemory, access_kind: AccessKind, runs: &[Run]) {
        let set_index = access_kind.get_set_index();
        self.log.sets[set_index].insert(runs);
        if runs.len() > SMALL_RUN_COUNT
            && let Some(span) = compute_span(runs).filter(|span| span.end - span.start <= MAX_COVERED_SPAN)
            && (access_kind.is_write() || !may_span_have_unwritten(global, &span))
            && let span = Run::contiguous(span)
            && self.log.sets[set_index].definitely_contains(&span)
            && !self.log.covered_ranges[set_index].try_merge(&span)
        {
            self.log.covered_ranges[set_index] = span;
        }
    }

    fn iter_logs(&self) -> impl Iterator<Item = &AccessLog> {
        std::iter::once(&*self.log).chain(self.serial_log)
    }

    fn iter_write_sets(&self) -> impl Iterator<Item = &ByteSet> {
        self.iter_logs().flat_map(|log| {
            [AccessKind::Write, AccessKind::AtomicWrite]
                .map(|access_kind| &log.sets[access_kind.get_set_index()])
        })
    }

    pub fn may_have_unwritten(&self, global: &mut dyn GlobalMemory, runs: &[Run]) -> bool {
        if compute_span(runs).is_none_or(|span| !may_span_have_unwritten(global, &span)) {
            return false;
        }
        runs.iter().any(|run| {
            let has_unwritten = global.find_shadow(run.start).is_some_and(|(mapping, shadow)| {
                !mapping.contains(run.end - 1)
                    || shadow.is_some_and(|shadow| {
                        shadow.find_unwritten_byte(run.relative_to(mapping.base)).is_some()
                    })
            });
            has_unwritten && !self.iter_write_sets().any(|set| set.definitely_contains(run))
        })
    }

    pub fn is_all_unwritten(&self, global: &mut dyn GlobalMemory, bytes: &Range<u64>) -> bool {
        let Some((mapping, Some(shadow))) = global.find_shadow(bytes.start) else { return false };
        let offsets = bytes.start - mapping.base..bytes.end - mapping.base;
        shadow.find_unwritten(offsets.clone()) == Some(offsets)
            && !self.iter_write_sets().any(|set| set.intersects(bytes))
    }

    /// Returns true if no hazard with `key` has been reported, and no log has reached `MAX_HAZARDS`.
    pub fn should_report(&self, key: HazardKey) -> bool {
        self.iter_logs().all(|log| {
            log.hazards.len() < MAX_HAZARDS && log.hazards.iter().all(|(reported, _)| *reported != key)
        })
    }

    pub fn report_hazard(&mut self, key: HazardKey, hazard: Hazard) {
        self.log.hazards.push((key, hazard));
    }
}

impl AccessLog {
    pub fn has_hazards(&self) -> bool {
        !self.hazards.is_empty()
    }

    /// Drains `sets` into `run_lists`. Each host thread does this for its own log, in parallel.
    pub fn drain_sets(&mut self) {
        for (set, runs) in self.sets.iter_mut().zip(&mut self.run_lists) {
            set.drain(runs);
        }
    }

    /// Appends the runs of `other`, on which `drain_sets` must have been called.
    pub fn append_log(&mut self, other: Self) {
        self.run_lists.iter_mut().zip(other.run_lists).for_each(|(list, runs)| list.extend(runs));
    }

    /// Ends a time slice, and calls `visit` with the bytes that were accessed in it.
    pub fn flush(&mut self, mut visit: impl FnMut(AccessKind, Run)) {
        self.drain_sets();
        self.covered_ranges = Default::default();
        for (set_index, runs) in self.run_lists.iter_mut().enumerate() {
            runs[self.flushed_counts[set_index]..]
                .iter()
                .for_each(|run| visit(LOGGED_KINDS[set_index], *run));
            // A kernel that polls adds the same runs in each slice.
            if self.flushed_counts[set_index] > 2 * self.merged_counts[set_index] + SMALL_RUN_COUNT {
                merge_runs(runs);
                self.merged_counts[set_index] = runs.len();
            }
            self.flushed_counts[set_index] = runs.len();
        }
    }

    /// Returns the sorted runs of each access kind. The last time slice must have been flushed.
    pub fn list_runs(&mut self) -> impl Iterator<Item = (AccessKind, &[Run])> {
        LOGGED_KINDS.into_iter().zip(&mut self.run_lists).filter(|(_, runs)| !runs.is_empty()).map(
            |(access_kind, runs)| {
                merge_runs(runs);
                (access_kind, &runs[..])
            },
        )
    }

    pub fn take_hazards(&mut self) -> Vec<Hazard> {
        self.hazards.drain(..).map(|(_, hazard)| hazard).collect()
    }
}

/// Returns false only if all of `span` had been written when the time slice began.
#[inline(always)]
fn may_span_have_unwritten(global: &mut dyn GlobalMemory, span: &Range<u64>) -> bool {
    global.find_shadow(span.start).is_none_or(|(mapping, shadow)| {
        !mapping.contains(span.end - 1)
            || shadow.is_some_and(|shadow| {
                shadow.may_have_unwritten(span.start - mapping.base..span.end - mapping.base)
            })
    })
}

fn compute_span(runs: &[Run]) -> Option<Range<u64>> {
    runs.iter().map(Run::span).reduce(|bounds, run| bounds.start.min(run.start)..bounds.end.max(run.end))
}
