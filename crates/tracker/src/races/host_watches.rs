//! Detects races between a stream and the host, which accesses pinned memory without a call.
//!
//! The bytes that an operation uses are hashed when it runs, and again when the host waits for it.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use cutape_api::{AllocationId, Hash, Hasher};
use rustc_hash::FxHashMap;

use super::{Access, AccessKind, AccessOrigin, Footprint, Hazard, RaceDetector, RaceInputs};
use crate::{
    QueueId, SymbolTable, VectorClock,
    memory::range_map::{RangeMap, Sliceable},
    streams::Epoch,
};

/// Bytes that the host must not change until it has waited for `epoch`.
struct Watch {
    origin: AccessOrigin,
    epoch: Epoch,
    bytes: Vec<Footprint>,
    digest: Hash,
}

impl Sliceable for Arc<Watch> {
    fn slice(&self, _: u64, _: u64) -> Self {
        self.clone()
    }
}

struct QueuedWatch {
    tick: u64,
    allocation: AllocationId,
    span: Range<u64>,
}

#[derive(Default)]
pub struct Watches {
    /// Each watch is stored under a range that spans all its bytes.
    by_allocation: FxHashMap<AllocationId, RangeMap<Arc<Watch>>>,
    by_queue: FxHashMap<QueueId, VecDeque<QueuedWatch>>,
}

impl Watches {
    pub fn remove_allocation(&mut self, allocation: AllocationId) {
        self.by_allocation.remove(&allocation);
    }
}

fn hash_host_bytes(symbols: &SymbolTable, allocation: AllocationId, bytes: &[Footprint]) -> Option<Hash> {
    let (host, mut hasher) = (symbols.get_host_memory(allocation)?, Hasher::new("watch"));
    for range in bytes.iter().flat_map(Footprint::iter) {
        host.slice(range)?.read(|bytes| _ = hasher.write_hash(Hash::of(bytes)));
    }
    Some(hasher.finish())
}

impl RaceDetector {
    /// Starts watches for `accesses`. The writes of a copy are exempt because they are still pending, and atomic
    /// accesses because the host may poll those bytes.
    pub(super) fn watch_host_bytes(
        &mut self,
        accesses: &[Access],
        origin: &AccessOrigin,
        epoch: Epoch,
        inputs: RaceInputs,
    ) {
        if !inputs.memory.has_host_visible() {
            return;
        }
        let is_watched = |access: &&Access| {
            access.usage == AccessKind::Read || (access.usage == AccessKind::Write && origin.kernel.is_some())
        };
        let watched: Vec<_> = accesses
            .iter()
            .filter(is_watched)
            .filter(|access| inputs.symbols.get_host_memory(access.allocation).is_some())
            .collect();
        for accesses in watched.chunk_by(|first, second| first.allocation == second.allocation) {
            let (allocation, bytes) =
                (accesses[0].allocation, Vec::from_iter(accesses.iter().map(|access| access.bytes.clone())));
            let Some(span) = Footprint::from_iter(bytes.iter().filter_map(Footprint::get_span)).get_span()
            else {
                continue;
            };
            self.end_watches_if(allocation, span.clone(), |_| true, inputs);
            let Some(digest) = hash_host_bytes(inputs.symbols, allocation, &bytes) else { continue };
            self.watches.by_queue.entry(epoch.queue).or_default().push_back(QueuedWatch {
                tick: epoch.tick,
                allocation,
                span: span.clone(),
            });
            let watch = Arc::new(Watch { origin: origin.clone(), epoch, bytes, digest });
            self.watches.by_allocation.entry(allocation).or_default().insert(span, watch);
        }
    }

    /// Checks and ends the watches that overlap `range`, and whose epoch `predicate` accepts.
    pub(crate) fn end_watches_if(
        &mut self,
        allocation: AllocationId,
        range: Range<u64>,
        predicate: impl Fn(Epoch) -> bool,
        inputs: RaceInputs,
    ) {
        let Some(watches) = self.watches.by_allocation.get_mut(&allocation) else { return };
        let ended = watches.iter_overlapping(range).filter(|(_, watch)| predicate(watch.epoch));
        let ended: Vec<_> = ended.map(|(span, watch)| (span, watch.clone())).collect();
        ended.iter().for_each(|(span, _)| watches.remove(span.clone()));
        for (bytes, watch) in ended {
            if !inputs.streams.is_before_host(watch.epoch)
                && hash_host_bytes(inputs.symbols, allocation, &watch.bytes) != Some(watch.digest)
            {
                self.unreported.push(Hazard::ChangedInFlight {
                    allocation,
                    bytes,
                    origin: watch.origin.clone(),
                    detected_at: inputs.site,
                });
            }
        }
    }

    /// Checks and ends the watches of the operations before `clock`, which the host is about to be ordered after.
    pub(crate) fn end_watches_before(&mut self, clock: &VectorClock, inputs: RaceInputs) {
        for epoch in clock.epochs() {
            let Some(watches) = self.watches.by_queue.get_mut(&epoch.queue) else { continue };
            let covered_count = watches.partition_point(|watch| watch.tick <= epoch.tick);
            for watch in Vec::from_iter(watches.drain(..covered_count)) {
                self.end_watches_if(watch.allocation, watch.span, |epoch| clock.covers(epoch), inputs);
            }
        }
    }
}
