//! Finds the live resources that a test can still reach, which are not leaks.
//!
//! As in LeakSanitizer, the scan is conservative: any aligned word that equals a handle, or points into an allocation
//! or a heap block, is a reference. The roots are the program's statics and thread-locals. Stacks are not roots,
//! because their frames hold stale words. The scan visits only the heap blocks that the program's own code has
//! allocated and not freed, so it never sees the shim's tables or the driver's.

mod allocator;
mod block_table;
mod roots;

use std::{
    collections::BTreeMap,
    fs::File,
    ops::{Range, RangeInclusive},
    os::unix::fs::FileExt,
};

pub use allocator::{is_enabled, track_new_file};
use cutape_tracker::{ResourceId, Tracker};
pub use roots::register_current_thread;
use rustc_hash::FxHashSet;

const WORD_SIZE: usize = size_of::<usize>();
/// The number of bytes in one read of the process's memory.
const READ_SIZE: usize = 1 << 16;
/// A smaller handle is an index, which unrelated integers would equal.
const MIN_DISTINCTIVE_VALUE: u64 = 1 << 20;

/// A resource that is a leak unless the scan finds one of its `values`.
pub struct Target {
    id: ResourceId,
    values: RangeInclusive<u64>,
}

/// Starts tracking. Heap blocks and other threads that already exist are never scanned.
pub fn enable() {
    allocator::enable();
    register_current_thread();
}

/// Lists the leak candidates that calls after the number `since_call` have created.
pub fn list_targets(tracker: &Tracker, since_call: u64) -> Vec<Target> {
    let candidates =
        tracker.live_resources.iter_entries().filter(|entry| entry.is_leak_candidate(since_call));
    let targets = candidates.filter_map(|entry| {
        let first = match entry.id {
            ResourceId::Memory(allocation) => tracker.symbols.get_raw_address(allocation.with_offset(0)),
            ResourceId::Handle(handle) => tracker.symbols.get_raw_handle(handle),
        }?;
        let last = first + entry.memory.map_or(0, |(_, size)| size.saturating_sub(1));
        (first >= MIN_DISTINCTIVE_VALUE).then_some(Target { id: entry.id, values: first..=last })
    });
    targets.collect()
}

/// Returns the IDs of the `targets` that the roots refer to, directly or through the heap.
pub fn find_reachable(targets: Vec<Target>) -> FxHashSet<ResourceId> {
    let mut scan = Scan::default();
    scan.unreached.extend(targets.into_iter().map(|target| (*target.values.start(), target)));
    // A read of this file fails, where a load would fault, if another thread has unmapped a block.
    let Some(Ok(memory)) = (!scan.unreached.is_empty()).then(|| File::open("/proc/self/mem")) else {
        return scan.reached;
    };
    scan.pending = roots::list_roots();
    let mut buffer = vec![0; READ_SIZE];
    while let Some(range) = scan.pending.pop() {
        for start in (range.start.next_multiple_of(WORD_SIZE)..range.end).step_by(READ_SIZE) {
            let bytes = &mut buffer[..READ_SIZE.min(range.end - start)];
            let read_size = memory.read_at(bytes, start as u64).unwrap_or(0);
            bytes[..read_size]
                .as_chunks()
                .0
                .iter()
                .for_each(|word| scan.visit_word(u64::from_ne_bytes(*word)));
            if scan.unreached.is_empty() {
                return scan.reached;
            }
        }
    }
    scan.reached
}

#[derive(Default)]
struct Scan {
    /// The targets that no visited word refers to, by their first value.
    unreached: BTreeMap<u64, Target>,
    reached: FxHashSet<ResourceId>,
    /// The address ranges that are still to be read.
    pending: Vec<Range<usize>>,
    /// The start address of each heap block that has been added to `pending`.
    visited_blocks: FxHashSet<usize>,
}

impl Scan {
    fn visit_word(&mut self, word: u64) {
        if word < MIN_DISTINCTIVE_VALUE {
            return;
        }
        if let Some((&first, target)) = self.unreached.range(..=word).next_back()
            && target.values.contains(&word)
        {
            self.reached.insert(target.id);
            self.unreached.remove(&first);
        }
        if let Some(block) = allocator::find_block(word as usize)
            && self.visited_blocks.insert(block.start)
        {
            self.pending.push(block);
        }
    }
}
