//! The access history of one allocation: for each stream and access kind, the latest access to each byte.
//!
//! That is sufficient, because whatever races with an earlier access of a stream also races with its later one.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use cutape_ptx::memory::ByteRanges;

use super::{Access, AccessKind, AccessOrigin, Footprint};
use crate::{
    QueueId,
    memory::range_map::{RangeMap, Sliceable},
    streams::Epoch,
};

/// Compact footprints are compared one by one, so each `StreamAccesses` keeps only this many of the latest.
const MAX_COMPACT_SETS: usize = 64;
/// Up to this many entries are searched linearly, with no index.
const MAX_UNINDEXED: usize = 4;

#[derive(Clone)]
struct AccessRecord {
    tick: u64,
    origin: AccessOrigin,
}

impl Sliceable for AccessRecord {
    fn slice(&self, _: u64, _: u64) -> Self {
        self.clone()
    }
}

/// The accesses of one kind from one stream.
struct StreamAccesses {
    kind: AccessKind,
    latest: Epoch,
    /// The accesses that had a `Footprint::Ranges`.
    ranges: RangeMap<AccessRecord>,
    /// The accesses that had a `Footprint::Compact`, newest first.
    compact_sets: VecDeque<(ByteRanges, AccessRecord)>,
}

#[derive(Default)]
pub struct AccessHistory {
    /// Sorted by access kind and queue.
    entries: Vec<StreamAccesses>,
    /// If there are many entries: the bytes that any entry of each kind may hold, so that most searches end at once.
    spans_by_kind: BTreeMap<AccessKind, RangeMap<()>>,
    /// The number of insertions before the next sweep. It grows with the cost of a sweep.
    insertions_until_sweep: usize,
}

pub struct ConflictingAccess {
    pub origin: AccessOrigin,
    pub kind: AccessKind,
    pub epoch: Epoch,
    /// The first range that both accesses cover.
    pub bytes: Range<u64>,
}

impl StreamAccesses {
    fn key(&self) -> (AccessKind, QueueId) {
        (self.kind, self.latest.queue)
    }

    fn iter_spans(&self) -> impl Iterator<Item = Range<u64>> {
        let ranges = self.ranges.iter_overlapping(0..u64::MAX).map(|(range, _)| range);
        ranges.chain(self.compact_sets.iter().filter_map(|(set, _)| set.span()))
    }

    fn find_first_overlap(
        &self,
        bytes: &Footprint,
        is_unordered: impl Fn(&AccessRecord) -> bool,
    ) -> Option<(Range<u64>, &AccessRecord)> {
        let find_unordered =
            |range| self.ranges.iter_overlapping(range).filter(|(_, record)| is_unordered(record));
        let mut compact_sets = self.compact_sets.iter().filter(|(_, record)| is_unordered(record));
        match bytes {
            Footprint::Ranges(ranges) => ranges.iter().find_map(|accessed| {
                let overlap = find_unordered(accessed.clone()).next();
                let overlap = overlap.map(|(other, record)| {
                    (accessed.start.max(other.start)..accessed.end.min(other.end), record)
                });
                overlap.or_else(|| {
                    compact_sets
                        .clone()
                        .find_map(|(set, record)| Some((set.find_first_in(accessed.clone())?, record)))
                })
            }),
            Footprint::Compact(accessed) => find_unordered(accessed.span()?)
                .find_map(|(other, record)| Some((accessed.find_first_in(other)?, record)))
                .or_else(|| {
                    compact_sets.find_map(|(set, record)| Some((accessed.find_first_overlap(set)?, record)))
                }),
        }
    }
}

impl AccessHistory {
    /// Returns an earlier access to the same bytes for which `conflicts` holds and `is_ordered` does not.
    pub fn find_conflict(
        &self,
        access: &Access,
        conflicts: fn(AccessKind, AccessKind) -> bool,
        is_ordered: impl Fn(Epoch) -> bool,
    ) -> Option<ConflictingAccess> {
        let search = |entries: &[StreamAccesses]| {
            let mut entries = entries
                .iter()
                .filter(|entry| conflicts(access.usage, entry.kind) && !is_ordered(entry.latest));
            entries.find_map(|entry| {
                let epoch = |record: &AccessRecord| Epoch { tick: record.tick, ..entry.latest };
                let (bytes, record) =
                    entry.find_first_overlap(&access.bytes, |record| !is_ordered(epoch(record)))?;
                Some(ConflictingAccess {
                    origin: record.origin.clone(),
                    kind: entry.kind,
                    epoch: epoch(record),
                    bytes,
                })
            })
        };
        if self.spans_by_kind.is_empty() {
            return search(&self.entries);
        }
        let span = access.bytes.get_span()?;
        let mut candidates = self.spans_by_kind.iter().filter(|(kind, spans)| {
            conflicts(access.usage, **kind) && spans.iter_overlapping(span.clone()).next().is_some()
        });
        candidates.find_map(|(kind, _)| {
            let suffix = &self.entries[self.entries.partition_point(|entry| entry.kind < *kind)..];
            search(&suffix[..suffix.partition_point(|entry| entry.kind == *kind)])
        })
    }

    /// Removes the entries that the host is ordered after, because nothing can race with them, and rebuilds the index.
    fn sweep(&mut self, is_before_host: impl Fn(Epoch) -> bool) {
        self.entries.retain(|entry| !is_before_host(entry.latest));
        (self.spans_by_kind, self.insertions_until_sweep) = Default::default();
        if self.entries.len() > MAX_UNINDEXED {
            for entry in &self.entries {
                let spans = self.spans_by_kind.entry(entry.kind).or_default();
                self.insertions_until_sweep += entry.iter_spans().map(|span| spans.set(span, ())).count();
            }
        }
    }

    pub fn insert(
        &mut self,
        access: Access,
        origin: &AccessOrigin,
        epoch: Epoch,
        is_before_host: impl Fn(Epoch) -> bool,
    ) {
        match self.insertions_until_sweep {
            0 => self.sweep(is_before_host),
            _ => self.insertions_until_sweep -= 1,
        }
        if let Some(span) = access.bytes.get_span().filter(|_| !self.spans_by_kind.is_empty()) {
            self.spans_by_kind.entry(access.usage).or_default().set(span, ());
        }
        let index = self
            .entries
            .binary_search_by_key(&(access.usage, epoch.queue), StreamAccesses::key)
            .unwrap_or_else(|index| {
                let (ranges, compact_sets) = Default::default();
                self.entries.insert(
                    index,
                    StreamAccesses { kind: access.usage, latest: epoch, ranges, compact_sets },
                );
                index
            });
        let (entry, record) =
            (&mut self.entries[index], AccessRecord { tick: epoch.tick, origin: origin.clone() });
        entry.latest = epoch;
        match access.bytes {
            Footprint::Ranges(ranges) => {
                ranges.into_iter().for_each(|range| entry.ranges.set(range, record.clone()))
            }
            Footprint::Compact(set) => {
                entry.compact_sets.truncate(MAX_COMPACT_SETS - 1);
                entry.compact_sets.push_front((set, record));
            }
        }
    }
}
