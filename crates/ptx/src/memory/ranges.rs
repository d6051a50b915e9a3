//! Sets of byte ranges, in which a regular stride takes no more memory than one range.

use std::fmt;
use std::ops::Range;

/// The bytes from `start` to `end` whose address, modulo 64, is a set bit of `pattern`.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub start: u64,
    pub end: u64,
    pub pattern: u64,
}

impl Run {
    #[inline(always)]
    pub fn contiguous(Range { start, end }: Range<u64>) -> Self {
        Self { start, end, pattern: u64::MAX }
    }

    #[inline(always)]
    pub fn span(&self) -> Range<u64> {
        self.start..self.end
    }

    /// Extends `self` to include `other` if they have the same `pattern` and overlap or are adjacent. Returns
    /// whether they were merged.
    #[inline(always)]
    pub fn try_merge(&mut self, other: &Self) -> bool {
        let is_mergeable =
            (other.start <= self.end) & (self.start <= other.end) & (self.pattern == other.pattern);
        if is_mergeable {
            (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        }
        is_mergeable
    }

    /// Appends `self` to `runs`, merged into the last element if possible.
    #[inline(always)]
    pub fn append_to(self, runs: &mut Vec<Self>) {
        if !runs.last_mut().is_some_and(|last| last.try_merge(&self)) {
            runs.push(self);
        }
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        Self { start, end, pattern: self.pattern & other.pattern }
    }

    /// Returns the same bytes as offsets from `base`, in wrapping arithmetic.
    #[inline(always)]
    pub fn relative_to(&self, base: u64) -> Self {
        let (start, end) = (self.start.wrapping_sub(base), self.end.wrapping_sub(base));
        Self { start, end, pattern: self.pattern.rotate_right(base as u32 % 64) }
    }

    /// Returns the first contiguous range of the run.
    pub fn find_first_range(&self) -> Option<Range<u64>> {
        let rotate_to = |offset: u64| self.pattern.rotate_right(offset as u32 % 64);
        let start = self.start + u64::from(rotate_to(self.start).trailing_zeros());
        let end = if self.pattern == u64::MAX {
            self.end
        } else {
            start + u64::from(rotate_to(start).trailing_ones())
        };
        Some(start..end.min(self.end)).filter(|range| !range.is_empty())
    }
}

/// A set of offsets into a region.
///
/// A kernel that accesses one field in each of a million structures produces a million ranges.
/// [`find_first_in`](Self::find_first_in) and [`find_first_overlap`](Self::find_first_overlap) do not
/// enumerate them, so prefer those to [`iter`](Self::iter).
#[derive(Clone, Default)]
pub struct ByteRanges {
    /// The runs are sorted and non-empty, and their spans do not overlap.
    runs: Vec<Run>,
}

impl ByteRanges {
    /// `run` must start at or after the end of the last run.
    pub fn push(&mut self, run: Run) {
        self.runs.extend(run.find_first_range().map(|_| run));
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Returns a range that contains every offset in the set.
    pub fn span(&self) -> Option<Range<u64>> {
        Some(self.runs.first()?.start..self.runs.last()?.end)
    }

    /// Iterates over the maximal contiguous ranges in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        let list_ranges = |run: &Run| {
            let run = *run;
            std::iter::successors(run.find_first_range(), move |last| {
                Run { start: last.end, ..run }.find_first_range()
            })
        };
        let mut remaining = self.runs.iter().flat_map(list_ranges).peekable();
        std::iter::from_fn(move || {
            let mut range = remaining.next()?;
            while let Some(next) = remaining.next_if(|next| next.start == range.end) {
                range.end = next.end;
            }
            Some(range)
        })
    }

    /// Returns the first contiguous bytes of the set that are within `range`.
    pub fn find_first_in(&self, range: Range<u64>) -> Option<Range<u64>> {
        self.find_first_in_run(&Run::contiguous(range))
    }

    /// Returns the first contiguous bytes that are in both `self` and `other`.
    pub fn find_first_overlap(&self, other: &Self) -> Option<Range<u64>> {
        list_overlapping(&other.runs, self.span()?).find_map(|run| self.find_first_in_run(run))
    }

    fn find_first_in_run(&self, other: &Run) -> Option<Range<u64>> {
        list_overlapping(&self.runs, other.span()).find_map(|run| run.intersect(other).find_first_range())
    }
}

fn list_overlapping(runs: &[Run], range: Range<u64>) -> impl Iterator<Item = &Run> {
    runs[runs.partition_point(|run| run.end <= range.start)..]
        .iter()
        .take_while(move |run| run.start < range.end)
}

impl From<Range<u64>> for ByteRanges {
    fn from(range: Range<u64>) -> Self {
        Self { runs: Vec::from_iter((!range.is_empty()).then(|| Run::contiguous(range))) }
    }
}

impl PartialEq for ByteRanges {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for ByteRanges {}

impl fmt::Debug for ByteRanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
