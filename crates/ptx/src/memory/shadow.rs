//! Tracks exactly which bytes of a buffer have never been written.
//!
//! Contiguous writes edit a set of ranges, so their cost does not depend on their size. Strided and scattered
//! writes would fragment that set, and go to a bitmap for each page instead.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use rangemap::RangeSet;

use super::{Run, split_into_parts, split_into_words};

const PAGE_SIZE: u64 = 4096;
/// Once there are this many ranges, writes of less than a page go to bitmaps.
const MAX_FINE_RANGES: usize = 64;

type Bitmap = [u64; PAGE_SIZE as usize / 64];

/// A byte is unwritten if it is in `unwritten` and has no bit in `written_bits`. By default all bytes are
/// written.
#[derive(Clone, Debug, Default)]
pub struct Shadow {
    unwritten: RangeSet<u64>,
    /// The bitmaps of partly written pages, keyed by page number.
    written_bits: BTreeMap<u64, Box<Bitmap>>,
}

impl Shadow {
    /// Can return a false negative, if `written_bits` covers all of `unwritten`.
    #[inline]
    pub fn is_all_written(&self) -> bool {
        self.unwritten.is_empty()
    }

    pub fn mark_unwritten(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        for (page, bitmap) in
            self.written_bits.range_mut(range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE))
        {
            split_into_words(get_page_part(*page, &range)).for_each(|(word, mask)| bitmap[word] &= !mask);
        }
        self.unwritten.insert(range);
    }

    #[inline]
    pub fn mark_written(&mut self, range: Range<u64>) {
        if !self.is_all_written() {
            self.mark_run_written(Run::contiguous(range));
        }
    }

    pub fn mark_run_written(&mut self, run: Run) {
        if run.start >= run.end {
            return;
        }
        if run.pattern == u64::MAX
            && (run.end - run.start >= PAGE_SIZE || self.unwritten.len() < MAX_FINE_RANGES)
        {
            let whole_pages = run.start.div_ceil(PAGE_SIZE)..run.end / PAGE_SIZE;
            if !whole_pages.is_empty() {
                self.written_bits.extract_if(whole_pages, |_, _| true).for_each(drop);
            }
            return self.unwritten.remove(run.span());
        }
        for (page, part) in split_into_parts(run.span(), PAGE_SIZE) {
            let addresses = page * PAGE_SIZE..(page + 1) * PAGE_SIZE;
            let bitmap = match self.written_bits.entry(page) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(_) if !self.unwritten.overlaps(&addresses) => continue,
                Entry::Vacant(entry) => {
                    let mut bitmap = Box::new([u64::MAX; _]);
                    let ranges = self.unwritten.overlapping(&addresses);
                    for (word, mask) in ranges.flat_map(|range| split_into_words(get_page_part(page, range)))
                    {
                        bitmap[word] &= !mask;
                    }
                    entry.insert(bitmap)
                }
            };
            split_into_words(part).for_each(|(word, mask)| bitmap[word] |= mask & run.pattern);
            if bitmap.iter().all(|word| *word == u64::MAX) {
                self.written_bits.remove(&page);
                self.unwritten.remove(addresses);
            }
        }
    }

    /// Copies the state of `source_range` in `source` to the range of the same length at `start`.
    pub fn copy_from(&mut self, start: u64, source: &Self, source_range: Range<u64>) {
        let translate = |offset: u64| offset - source_range.start + start;
        self.mark_written(start..translate(source_range.end));
        for range in source.list_candidates(source_range.clone()) {
            self.mark_unwritten(translate(range.start)..translate(range.end));
            let pages = range.start / PAGE_SIZE..range.end.div_ceil(PAGE_SIZE);
            for (page, bitmap) in source.written_bits.range(pages) {
                for (word, bits) in (0..).zip(bitmap.iter()).filter(|(_, bits)| **bits != 0) {
                    let word_start = page * PAGE_SIZE + 64 * word;
                    let run = Run { start: word_start, end: word_start + 64, pattern: *bits };
                    let run = run.intersect(&Run::contiguous(range.clone()));
                    if run.start < run.end {
                        self.mark_run_written(run.relative_to(source_range.start.wrapping_sub(start)));
                    }
                }
            }
        }
    }

    /// Returns the first contiguous unwritten bytes in `range`.
    pub fn find_unwritten(&self, range: Range<u64>) -> Option<Range<u64>> {
        let start = self.find_unwritten_byte(Run::contiguous(range.clone()))?;
        let candidate = start..range.end.min(self.unwritten.get(&start)?.end);
        let mut bitmaps = self.written_bits.range(start / PAGE_SIZE..candidate.end.div_ceil(PAGE_SIZE));
        let first_written = bitmaps.find_map(|(page, bitmap)| {
            find_set_bit(*page, get_page_part(*page, &candidate), |word| bitmap[word])
        });
        Some(start..first_written.unwrap_or(candidate.end))
    }

    pub fn find_unwritten_byte(&self, run: Run) -> Option<u64> {
        let mut parts = self.list_candidates(run.span()).flat_map(|range| split_into_parts(range, PAGE_SIZE));
        parts.find_map(|(page, part)| {
            let bitmap = self.written_bits.get(&page);
            find_set_bit(page, part, |word| run.pattern & !bitmap.map_or(0, |bitmap| bitmap[word]))
        })
    }

    /// A fast check that can return a false positive, but never a false negative.
    pub fn may_have_unwritten(&self, range: Range<u64>) -> bool {
        self.unwritten.overlaps(&range)
    }

    /// Lists the parts of `range` that are in `self.unwritten`.
    fn list_candidates(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let overlapping = (!range.is_empty()).then(|| self.unwritten.overlapping(range.clone()));
        overlapping
            .into_iter()
            .flatten()
            .map(move |unwritten| unwritten.start.max(range.start)..unwritten.end.min(range.end))
    }
}

/// Returns the part of `range` in a page that it overlaps, as offsets into that page.
fn get_page_part(page: u64, range: &Range<u64>) -> Range<u64> {
    range.start.saturating_sub(page * PAGE_SIZE)..PAGE_SIZE.min(range.end - page * PAGE_SIZE)
}

/// Returns the buffer offset of the first bit that `get_word` sets in `part` of `page`.
fn find_set_bit(page: u64, part: Range<u64>, get_word: impl Fn(usize) -> u64) -> Option<u64> {
    split_into_words(part).find_map(|(word, mask)| {
        let bits = get_word(word) & mask;
        (bits != 0).then(|| page * PAGE_SIZE + 64 * word as u64 + u64::from(bits.trailing_zeros()))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const SIZE: u64 = 3 * PAGE_SIZE;

    fn list_unwritten(shadow: &Shadow) -> Vec<bool> {
        let (mut is_unwritten, mut start) = (vec![false; SIZE as usize], 0);
        while let Some(range) = shadow.find_unwritten(start..SIZE) {
            is_unwritten[range.start as usize..range.end as usize].fill(true);
            start = range.end;
        }
        is_unwritten
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn shadow_matches_a_flag_for_each_byte(
            steps in prop::collection::vec((0..5_u8, 0..SIZE, 0..SIZE, any::<u64>()), 1..10),
        ) {
            let (mut shadow, mut expected) = (Shadow::default(), vec![true; SIZE as usize]);
            shadow.mark_unwritten(0..SIZE);
            for (operation, first, second, random) in steps {
                let (start, end) = (first.min(second), first.max(second));
                let indices = start as usize..end as usize;
                match operation {
                    0 => {
                        shadow.mark_unwritten(start..end);
                        expected[indices].fill(true);
                    }
                    1 => {
                        let destination = random % (SIZE - (end - start));
                        shadow.copy_from(destination, &shadow.clone(), start..end);
                        expected.copy_within(indices, destination as usize);
                    }
                    _ => {
                        let pattern = [u64::MAX, random, 0x0f0f_0f0f_0f0f_0f0f << (random & 4)][operation as usize - 2];
                        shadow.mark_run_written(Run { start, end, pattern });
                        indices.for_each(|index| expected[index] &= pattern >> (index % 64) & 1 == 0);
                    }
                }
                prop_assert!(list_unwritten(&shadow) == expected);
            }
        }
    }
}
