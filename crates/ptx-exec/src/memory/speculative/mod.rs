//! Global memory for one host thread of a wave, which is a range of blocks that run in parallel (see
//! `scheduler::grid::parallel`). Writes go to the thread's own copies of pages.
//!
//! Each page copy records the bytes that were read and written. If no host thread accessed a byte that
//! another wrote, the result does not depend on the order of their blocks, and the copies are committed.
//! Recording reads is slow, so it is skipped for mappings that the launch is not expected to write.

mod commit;

use std::ops::Range;

pub use commit::commit_pages;
use foldhash::{HashMap, HashSet};

use super::MappingCache;
use super::{GlobalMemory, MAX_WINDOW_SIZE, Mapping, OpenMode, Shadow, SharedAddressSpace, Window};
use crate::Bytes;
use crate::interpreter::SetBits;
use crate::numeric::CommutativeOp;
use crate::scheduler::grid::ObjectPool;
use crate::simd::Lanes;
use cutape_ptx::syntax::Space;

const PAGE_SIZE: usize = 4096;

/// Pools of page copies, as a page fault on fresh memory costs more than the work that fills the page. Each
/// pool keeps up to 10 MiB, and is always assigned to the same host thread.
static PAGE_POOLS: [ObjectPool<Page>; 8] = [const { ObjectPool::new(2048) }; 8];

/// An atomic operation whose operands can be combined in any order before they are applied to memory.
#[derive(Clone, Copy, PartialEq)]
pub struct Reduction {
    pub operator: CommutativeOp,
    pub size: usize,
}

/// A bitmap with one bit per byte of a page.
pub struct ByteMask([u64; PAGE_SIZE / 64]);

impl ByteMask {
    const EMPTY: Self = Self([0; PAGE_SIZE / 64]);

    #[inline(always)]
    pub fn set_range(&mut self, start: usize, len: usize) {
        if len == 0 {
            return;
        }
        let last = start + len - 1;
        let (head, tail) = (u64::MAX << (start % 64), u64::MAX >> (63 - last % 64));
        match &mut self.0[start / 64..=last / 64] {
            [word] => *word |= head & tail,
            [first, middle @ .., last] => {
                (*first, *last) = (*first | head, *last | tail);
                middle.fill(u64::MAX);
            }
            [] => {}
        }
    }

    pub fn set_lane_ranges(&mut self, offsets: &Lanes, lanes: u32, len: usize) {
        SetBits(lanes).for_each(|lane| self.set_range(offsets[lane] as usize, len));
    }

    fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(this, other)| this & other != 0)
    }
}

#[repr(C, align(64))]
struct Page {
    bytes: [u8; PAGE_SIZE],
    read: ByteMask,
    written: ByteMask,
    page_state: PageState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PageState {
    /// `bytes` is unused.
    Read,
    /// Only the bytes in `written` are valid in `bytes`.
    Written,
    /// `bytes` holds the written bytes, and the original contents everywhere else.
    Merged,
    /// `bytes` holds the combined operands.
    Reduced,
}

impl Default for Page {
    fn default() -> Self {
        Self {
            bytes: [0; PAGE_SIZE],
            read: ByteMask::EMPTY,
            written: ByteMask::EMPTY,
            page_state: PageState::Read,
        }
    }
}

/// Which mappings a launch is expected to write.
#[derive(Clone, Copy)]
pub enum WriteHint<'a> {
    All,
    /// The launch is expected to write only the mappings with these base addresses.
    Only(&'a HashSet<u64>),
}

/// The copies of the pages that one host thread has accessed.
pub struct PageCopies {
    /// The copies, by the device address of their first byte.
    pages: HashMap<u64, Box<Page>>,
    /// The base addresses of the mappings that were read without recording which bytes.
    untracked_reads: HashSet<u64>,
    written_mappings: HashSet<u64>,
    /// An address for which the `SharedAddressSpace` had no mapping.
    pub unresolved_address: Option<u64>,
    pool: &'static ObjectPool<Page>,
}

impl PageCopies {
    /// Returns true if any host thread wrote a mapping that is in any thread's `untracked_reads`.
    pub fn has_hint_violation(all_copies: &[Self]) -> bool {
        all_copies.iter().any(|this| {
            all_copies.iter().any(|other| !this.untracked_reads.is_disjoint(&other.written_mappings))
        })
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let mut pages =
            self.pages.iter().filter_map(|(address, this)| Some((this, other.pages.get(address)?)));
        pages.any(|(this, other)| {
            match [this.page_state, other.page_state].map(|page_state| page_state == PageState::Reduced) {
                [false, false] => {
                    this.written.intersects(&other.written)
                        || this.written.intersects(&other.read)
                        || this.read.intersects(&other.written)
                }
                [this, other] => this != other,
            }
        })
    }
}

impl Drop for PageCopies {
    fn drop(&mut self) {
        self.pool.release(self.pages.drain().map(|(_, page)| page));
    }
}

/// One host thread's cached state for a mapping.
#[derive(Clone, Copy, Default)]
struct MappingState<'a> {
    tracks_reads: bool,
    is_in_untracked_reads: bool,
    is_in_written_mappings: bool,
    /// The offset and contents of the most recently used range that `get_resident_bytes` returned without a copy.
    resident: (usize, &'a [u8]),
}

pub struct SpeculativeMemory<'a> {
    space: &'a dyn SharedAddressSpace,
    hint: WriteHint<'a>,
    reduction: Option<Reduction>,
    cache: MappingCache<MappingState<'a>>,
    /// The device address and original contents of the last page that was not resident.
    scratch_page: (Option<u64>, [u8; PAGE_SIZE]),
    free_pages: Vec<Box<Page>>,
    copies: PageCopies,
}

impl<'a> SpeculativeMemory<'a> {
    pub fn new(
        space: &'a dyn SharedAddressSpace,
        hint: WriteHint<'a>,
        reduction: Option<Reduction>,
        thread: usize,
    ) -> Self {
        let (pages, untracked_reads, written_mappings, unresolved_address) = Default::default();
        let pool = &PAGE_POOLS[thread % PAGE_POOLS.len()];
        let copies = PageCopies { pages, untracked_reads, written_mappings, unresolved_address, pool };
        let (cache, free_pages) = Default::default();
        Self { space, hint, reduction, cache, scratch_page: (None, [0; PAGE_SIZE]), free_pages, copies }
    }

    pub fn into_copies(self) -> PageCopies {
        self.copies.pool.release(self.free_pages);
        self.copies
    }
}

#[inline(always)]
fn find_mapping<'a>(
    space: &dyn SharedAddressSpace,
    hint: WriteHint<'_>,
    copies: &PageCopies,
    address: u64,
) -> Option<(Mapping, MappingState<'a>)> {
    let mapping = space.find_mapping(address)?;
    let tracks_reads = match hint {
        WriteHint::All => mapping.is_writable,
        WriteHint::Only(bases) => {
            bases.contains(&mapping.base) || copies.written_mappings.contains(&mapping.base)
        }
    };
    Some((mapping, MappingState { tracks_reads, ..MappingState::default() }))
}

/// Returns a range of the original memory that contains the page at `offsets`: its offset and its bytes.
#[inline(always)]
fn get_original_bytes<'a: 'b, 'b>(
    space: &'a dyn SharedAddressSpace,
    (mapping, state): &mut (Mapping, MappingState<'a>),
    (scratch_address, scratch): &'b mut (Option<u64>, [u8; PAGE_SIZE]),
    offsets: Range<usize>,
) -> (usize, &'b [u8]) {
    let ((start, bytes), address) = (state.resident, Some(mapping.base + offsets.start as u64));
    if start <= offsets.start && offsets.end <= start + bytes.len() {
        return (start, bytes);
    }
    if *scratch_address != address {
        if let Some(resident) = space.get_resident_bytes(mapping, offsets.clone()) {
            state.resident = resident;
            return resident;
        }
        space.read_bytes(mapping, offsets.start, &mut scratch[..offsets.len()]);
        *scratch_address = address;
    }
    (offsets.start, &scratch[..offsets.len()])
}

impl GlobalMemory for SpeculativeMemory<'_> {
    /// Returns `None` for an unmapped `address`, for a page that has both reductions and other accesses, and for a
    /// write that violates the `WriteHint`. Like any fault, this aborts the wave attempt.
    fn open_window(&mut self, address: u64, open_mode: OpenMode) -> Option<(Window<'_>, usize)> {
        let Self { space, hint, reduction, cache, scratch_page, free_pages, copies } = self;
        let Some(entry) = cache.get_or_find(address, || find_mapping(*space, *hint, copies, address)) else {
            copies.unresolved_address = Some(address);
            return None;
        };
        let (mapping, state) = (entry.0, &mut entry.1);
        let offset = (address - mapping.base) as usize;
        let offsets = mapping.get_aligned_part(offset, PAGE_SIZE);
        if open_mode == OpenMode::Read && !state.tracks_reads {
            if !std::mem::replace(&mut state.is_in_untracked_reads, true) {
                copies.untracked_reads.insert(mapping.base);
            }
            let (start, bytes) = get_original_bytes(*space, entry, scratch_page, offsets);
            let part = mapping.get_aligned_part(offset, MAX_WINDOW_SIZE);
            let part = part.start.saturating_sub(start)..bytes.len().min(part.end - start);
            let window_offset = offset - start - part.start;
            return Some((Window::new(Space::Global, Bytes::ReadOnly(&bytes[part])), window_offset));
        }
        if open_mode != OpenMode::Read && !state.is_in_written_mappings {
            copies.written_mappings.insert(mapping.base);
            if !mapping.is_writable || copies.untracked_reads.contains(&mapping.base) {
                return None;
            }
            (state.tracks_reads, state.is_in_written_mappings) = (true, true);
        }
        let mut is_new = false;
        let page = &mut **copies.pages.entry(mapping.base + offsets.start as u64).or_insert_with(|| {
            for pool in std::iter::once(copies.pool).chain(&PAGE_POOLS) {
                if free_pages.is_empty() {
                    *free_pages = pool.acquire_many(8);
                }
            }
            let mut page = free_pages.pop().unwrap_or_default();
            (page.read, page.written, page.page_state, is_new) =
                (ByteMask::EMPTY, ByteMask::EMPTY, PageState::Read, true);
            page
        });
        let (copy, page_offset) = (&mut page.bytes[..offsets.len()], offset - offsets.start);
        let get_original = move || {
            let scratch_page = scratch_page;
            let (start, bytes) = get_original_bytes(*space, entry, scratch_page, offsets.clone());
            &bytes[offsets.start - start..offsets.end - start]
        };
        let (bytes, byte_mask) = match (open_mode, page.page_state) {
            (OpenMode::Reduce, PageState::Read) if is_new => {
                let Reduction { operator, size } =
                    reduction.filter(|reduction| mapping.base.is_multiple_of(reduction.size as u64))?;
                let identity = operator.identity().to_le_bytes();
                copy.chunks_exact_mut(size).for_each(|item| item.copy_from_slice(&identity[..size]));
                page.page_state = PageState::Reduced;
                (Bytes::Writable(copy), None)
            }
            (OpenMode::Reduce, PageState::Reduced) => (Bytes::Writable(copy), None),
            (OpenMode::Reduce, _) | (_, PageState::Reduced) => return None,
            (OpenMode::Read, PageState::Read) => (Bytes::ReadOnly(get_original()), Some(&mut page.read)),
            (OpenMode::Write, PageState::Read | PageState::Written) => {
                page.page_state = PageState::Written;
                (Bytes::Writable(copy), Some(&mut page.written))
            }
            (_, page_state) => {
                if page_state != PageState::Merged {
                    copy_masked_bytes(
                        copy,
                        get_original(),
                        page.written.0.iter().map(|mask_word| !mask_word),
                    );
                    page.page_state = PageState::Merged;
                }
                (
                    Bytes::Writable(copy),
                    Some(if open_mode == OpenMode::Read { &mut page.read } else { &mut page.written }),
                )
            }
        };
        Some((Window { byte_mask, ..Window::new(Space::Global, bytes) }, page_offset))
    }

    fn find_shadow(&mut self, address: u64) -> Option<(Mapping, Option<&Shadow>)> {
        let Self { space, hint, cache, copies, .. } = self;
        let (mapping, _) = cache.get_or_find(address, || find_mapping(*space, *hint, copies, address))?;
        Some((*mapping, if mapping.may_have_unwritten { space.get_shadow(mapping) } else { None }))
    }
}

fn copy_masked_bytes(target: &mut [u8], source: &[u8], byte_mask: impl Iterator<Item = u64> + Clone) {
    if byte_mask.clone().all(|mask_word| mask_word == u64::MAX) {
        return target.copy_from_slice(source);
    }
    for ((target, source), mask_word) in target.chunks_mut(64).zip(source.chunks(64)).zip(byte_mask) {
        match mask_word {
            0 => {}
            u64::MAX => target.copy_from_slice(source),
            _ => (0..target.len())
                .filter(|index| mask_word >> index & 1 == 1)
                .for_each(|index| target[index] = source[index]),
        }
    }
}
