//! An exact set of byte addresses. Its cost depends on the inserted runs, and not on the distance between
//! them.

use std::ops::Range;

use foldhash::HashMap;

use cutape_ptx::memory::{Run, split_into_parts, split_into_words};

const WORDS_PER_PAGE: usize = 64;
const PAGE_SIZE: u64 = 64 * WORDS_PER_PAGE as u64;
/// The number of buffers and fields that a typical kernel accesses sequentially.
const MAX_OPEN_RUNS: usize = 8;
/// The sentinel bitmap index of a page whose bytes are all in the set.
const FULL_PAGE: usize = usize::MAX;

#[derive(Default)]
pub struct ByteSet {
    /// The runs that later insertions may extend. Most launches never need a bitmap.
    open_runs: [Run; MAX_OPEN_RUNS],
    opened_count: usize,
    /// The index in `bitmaps` of each page's bitmap, by page number.
    pages: HashMap<u64, usize>,
    bitmaps: Vec<[u64; WORDS_PER_PAGE]>,
    /// The page number and bitmap index of the last lookup.
    last_lookup: Option<(u64, usize)>,
}

impl ByteSet {
    pub fn insert(&mut self, runs: &[Run]) {
        if runs.len() > MAX_OPEN_RUNS / 2 {
            return runs.iter().for_each(|run| self.set_bits(run));
        }
        for run in runs {
            if !self.open_runs.iter_mut().any(|open| open.try_merge(run)) {
                let oldest = std::mem::replace(&mut self.open_runs[self.opened_count % MAX_OPEN_RUNS], *run);
                self.opened_count += 1;
                self.set_multiword_bits(&oldest);
            }
        }
    }

    #[inline(always)]
    fn set_bits(&mut self, run: &Run) {
        let last = run.end - 1;
        if run.start / 64 != last / 64 {
            return self.set_multiword_bits(run);
        }
        if let Some(bitmap) = self.get_or_insert_bitmap(run.start / PAGE_SIZE, false) {
            let mask = u64::MAX << (run.start % 64) & u64::MAX >> (63 - last % 64);
            bitmap[(run.start / 64) as usize % WORDS_PER_PAGE] |= mask & run.pattern;
        }
    }

    fn set_multiword_bits(&mut self, run: &Run) {
        for (page, part) in split_into_parts(run.span(), PAGE_SIZE) {
            if let Some(bitmap) =
                self.get_or_insert_bitmap(page, part == (0..PAGE_SIZE) && run.pattern == u64::MAX)
            {
                split_into_words(part).for_each(|(word, mask)| bitmap[word] |= mask & run.pattern);
            }
        }
    }

    /// Returns the bitmap of `page`, or `None` if the page is full. A new page gets no bitmap if `is_full` is
    /// set.
    #[inline(always)]
    fn get_or_insert_bitmap(&mut self, page: u64, is_full: bool) -> Option<&mut [u64; WORDS_PER_PAGE]> {
        let index = match self.last_lookup {
            Some((last_page, index)) if last_page == page => index,
            _ => *self.pages.entry(page).or_insert_with(|| {
                if is_full {
                    return FULL_PAGE;
                }
                self.bitmaps.push([0; WORDS_PER_PAGE]);
                self.bitmaps.len() - 1
            }),
        };
        self.last_lookup = Some((page, index));
        self.bitmaps.get_mut(index)
    }

    fn get_bitmap(&self, index: usize) -> &[u64; WORDS_PER_PAGE] {
        self.bitmaps.get(index).unwrap_or(&[u64::MAX; WORDS_PER_PAGE])
    }

    /// Returns true if `predicate(range_mask, set_bits)` holds for any bitmap word that overlaps `range`.
    fn test_words(&self, range: Range<u64>, predicate: impl Fn(u64, u64) -> bool) -> bool {
        split_into_parts(range, PAGE_SIZE).any(|(page, part)| {
            let bitmap = self.pages.get(&page).map_or(&[0; WORDS_PER_PAGE], |index| self.get_bitmap(*index));
            split_into_words(part).any(|(word, mask)| predicate(mask, bitmap[word] & mask))
        })
    }

    pub fn intersects(&self, range: &Range<u64>) -> bool {
        let run = Run::contiguous(range.clone());
        self.open_runs.iter().any(|open| open.intersect(&run).find_first_range().is_some())
            || self.test_words(range.clone(), |_, set| set != 0)
    }

    /// Returns true only if the set contains all of `run`. A run that was inserted in several parts can give
    /// a false negative.
    pub fn definitely_contains(&self, run: &Run) -> bool {
        let contains_run =
            |open: &Run| open.start <= run.start && run.end <= open.end && run.pattern & !open.pattern == 0;
        self.open_runs.iter().any(contains_run)
            || !self.test_words(run.span(), |range_mask, set_bits| range_mask & run.pattern & !set_bits != 0)
    }

    /// Appends the set's runs to `runs`, unsorted, and clears the set.
    pub fn drain(&mut self, runs: &mut Vec<Run>) {
        if self.opened_count == 0 && self.pages.is_empty() {
            return;
        }
        runs.extend_from_slice(&self.open_runs[..self.opened_count.min(MAX_OPEN_RUNS)]);
        let mut pages: Vec<_> = self.pages.iter().map(|(page, index)| (page * PAGE_SIZE, *index)).collect();
        pages.sort_unstable();
        for (mut start, index) in pages {
            for equal_words in self.get_bitmap(index).chunk_by(|a, b| a == b) {
                let end = start + 64 * equal_words.len() as u64;
                if equal_words[0] != 0 {
                    Run { start, end, pattern: equal_words[0] }.append_to(runs);
                }
                start = end;
            }
        }
        *self = Self::default();
    }
}

/// Sorts `runs`, and merges them so that no two spans overlap.
pub fn merge_runs(runs: &mut Vec<Run>) {
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, last| last.try_merge(next));
    if runs.windows(2).any(|pair| pair[1].start < pair[0].end) {
        let mut set = ByteSet::default();
        runs.drain(..).for_each(|run| set.set_bits(&run));
        set.drain(runs);
    }
}
