//! Writes the host threads' copies of pages to global memory.

use std::ops::Range;

use super::{PAGE_SIZE, Page, PageCopies, PageState, Reduction, copy_masked_bytes};
use crate::Bytes;
use crate::memory::MappingCache;
use crate::memory::{AddressSpace, Mapping, read_le};
use crate::scheduler::grid::HostThreadPool;

impl Page {
    fn apply_to(&self, target: &mut [u8], reduction: Option<Reduction>) {
        match (self.page_state, reduction) {
            (PageState::Written | PageState::Merged, _) => {
                copy_masked_bytes(target, &self.bytes[..target.len()], self.written.0.iter().copied())
            }
            (PageState::Reduced, Some(Reduction { operator, size })) => {
                for (target, operand) in target.chunks_exact_mut(size).zip(self.bytes.chunks(size)) {
                    let combined = operator.apply(read_le(target), read_le(operand));
                    target.copy_from_slice(&combined.to_le_bytes()[..size]);
                }
            }
            _ => {}
        }
    }
}

/// Writes every host thread's page copies to `space`. Returns false, and writes nothing, if the copies
/// conflict or a page cannot be made resident.
pub fn commit_pages(
    space: &mut dyn AddressSpace,
    all_copies: &[PageCopies],
    reduction: Option<Reduction>,
    thread_pool: &HostThreadPool,
) -> bool {
    if all_copies
        .iter()
        .enumerate()
        .any(|(index, copies)| all_copies[..index].iter().any(|other| copies.conflicts_with(other)))
    {
        return false;
    }
    let mut owners = Vec::new();
    for (thread, copies) in all_copies.iter().enumerate() {
        let written = copies.pages.iter().filter(|(_, page)| page.page_state != PageState::Read);
        owners.extend(written.map(|(address, _)| (*address, thread)));
    }
    owners.sort_unstable();
    owners.dedup_by_key(|(address, _)| *address);

    let (mut targets, mut cache) = (Vec::with_capacity(owners.len()), MappingCache::default());
    for (address, thread) in owners {
        let Some(&mut (mapping, ())) =
            cache.get_or_find(address, || Some((space.find_mapping(address)?, ())))
        else {
            return false;
        };
        let offsets = mapping.get_aligned_part((address - mapping.base) as usize, PAGE_SIZE);
        if space.open_bytes(&mapping, offsets.clone()).is_none() {
            return false;
        }
        targets.push(TargetPage { mapping, offsets, thread });
    }
    let mut remaining = &targets[..];
    while let [first, ..] = remaining {
        let Some((start, Bytes::Writable(bytes))) = space.open_bytes(&first.mapping, first.offsets.clone())
        else {
            unreachable!(
                "the page at offset {} was just opened, and its mapping is writable",
                first.offsets.start
            );
        };
        let is_inside = |page: &TargetPage| {
            page.mapping.base == first.mapping.base && page.offsets.end <= start + bytes.len()
        };
        let pages;
        (pages, remaining) = remaining.split_at(remaining.partition_point(is_inside));
        apply_pages(pages, start, bytes, all_copies, reduction, thread_pool);
    }
    true
}

struct TargetPage {
    mapping: Mapping,
    offsets: Range<usize>,
    /// The index of a host thread that has a copy of the page, and so may have it in its CPU cache.
    thread: usize,
}

/// Applies the copies of `pages` to `bytes`, which start at offset `start` of their mapping. `pages` must be
/// sorted and lie in `bytes`.
fn apply_pages(
    pages: &[TargetPage],
    mut start: usize,
    mut bytes: &mut [u8],
    all_copies: &[PageCopies],
    reduction: Option<Reduction>,
    thread_pool: &HostThreadPool,
) {
    /// Copying fewer pages than this is faster than waiting for a pool thread.
    const MIN_PARALLEL_PAGES: usize = 128;

    let job_count = if pages.len() < MIN_PARALLEL_PAGES { 1 } else { all_copies.len() };
    let mut jobs = Vec::from_iter((0..job_count).map(|_| Vec::new()));
    for TargetPage { mapping, offsets, thread } in pages {
        let target;
        (target, bytes) = bytes[offsets.start - start..].split_at_mut(offsets.len());
        start = offsets.end;
        jobs[thread % job_count].push((mapping.base + offsets.start as u64, target));
    }
    thread_pool.run_jobs(&mut jobs, |targets| {
        for (address, target) in targets {
            all_copies
                .iter()
                .filter_map(|copies| copies.pages.get(address))
                .for_each(|page| page.apply_to(target, reduction));
        }
    });
}
