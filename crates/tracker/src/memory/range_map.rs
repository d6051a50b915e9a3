//! A map from disjoint byte ranges to values.

use std::{collections::BTreeMap, iter, ops::Range};

/// A value that can be split when its range is.
pub trait Sliceable: Clone {
    /// Returns the value for the `len` bytes at the offset `offset` within its range.
    fn slice(&self, offset: u64, len: u64) -> Self;
}

impl Sliceable for () {
    fn slice(&self, _: u64, _: u64) {}
}

#[derive(Clone, Debug)]
pub struct RangeMap<T> {
    /// The only entry, stored inline because most maps have just one. If it is set, `multiple` is empty.
    single: Option<(Range<u64>, T)>,
    /// Maps the start of each range to its end and its value.
    multiple: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { single: None, multiple: BTreeMap::new() }
    }
}

impl<T: Sliceable> RangeMap<T> {
    pub fn is_empty(&self) -> bool {
        self.single.is_none() && self.multiple.is_empty()
    }

    /// Iterates in order over the entries that overlap `range`, with their full ranges.
    pub fn iter_overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        let mut single = self
            .single
            .as_ref()
            .filter(|(entry_range, _)| entry_range.start.max(range.start) < entry_range.end.min(range.end));
        let mut multiple = (!self.multiple.is_empty() && !range.is_empty()).then(|| {
            let earlier =
                self.multiple.range(..range.start).next_back().filter(|(_, (end, _))| *end > range.start);
            self.multiple.range(earlier.map_or(range.start, |(start, _)| *start)..range.end)
        });
        iter::from_fn(move || match &mut multiple {
            None => single.take().map(|(entry_range, value)| (entry_range.clone(), value)),
            Some(entries) => entries.next().map(|(&start, (end, value))| (start..*end, value)),
        })
    }

    /// Iterates in order over the entries that overlap `range`, clipped to it.
    pub fn iter_clipped(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, T)> {
        self.iter_overlapping(range.clone()).map(move |(entry_range, value)| {
            let (start, end) = (entry_range.start.max(range.start), entry_range.end.min(range.end));
            (start..end, value.slice(start - entry_range.start, end - start))
        })
    }

    /// Lists the parts of `range` that have no entry.
    pub fn list_gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut next) = (Vec::new(), range.start);
        for (occupied, _) in self.iter_overlapping(range.clone()) {
            gaps.push(next..occupied.start);
            next = occupied.end;
        }
        gaps.push(next..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    pub fn remove(&mut self, range: Range<u64>) {
        self.remove_observed(range, |_, _, _| {});
    }

    /// As `remove`, and calls `observe(is_added, start, value)` for each removed entry and each reinserted remainder.
    pub fn remove_observed(&mut self, range: Range<u64>, mut observe: impl FnMut(bool, u64, &T)) {
        loop {
            let Some((entry_range, _)) = self.iter_overlapping(range.clone()).next() else { return };
            let value = self
                .single
                .take()
                .map(|(_, value)| value)
                .or_else(|| Some(self.multiple.remove(&entry_range.start)?.1));
            let value = value.expect("the entry exists: found by iter_overlapping");
            observe(false, entry_range.start, &value);
            for remainder in [entry_range.start..range.start, range.end..entry_range.end] {
                if !remainder.is_empty() {
                    let slice =
                        value.slice(remainder.start - entry_range.start, remainder.end - remainder.start);
                    observe(true, remainder.start, &slice);
                    self.insert(remainder, slice);
                }
            }
        }
    }

    /// Returns the value of the inline entry, if that has exactly this `range`.
    pub fn get_single_mut(&mut self, range: Range<u64>) -> Option<&mut T> {
        self.single.as_mut().filter(|(entry_range, _)| *entry_range == range).map(|(_, value)| value)
    }

    pub fn set(&mut self, range: Range<u64>, value: T) {
        let exact_match = match &mut self.single {
            Some((entry_range, old)) => (*entry_range == range).then_some(old),
            None => self
                .multiple
                .get_mut(&range.start)
                .filter(|(end, _)| *end == range.end)
                .map(|(_, value)| value),
        };
        match exact_match {
            Some(old) => *old = value,
            None => {
                self.remove(range.clone());
                self.insert(range, value);
            }
        }
    }

    /// `range` must not overlap any entry.
    pub fn insert(&mut self, range: Range<u64>, value: T) {
        if self.is_empty() {
            self.single = Some((range, value));
        } else {
            let entries = self.single.take().into_iter().chain([(range, value)]);
            self.multiple.extend(entries.map(|(range, value)| (range.start, (range.end, value))));
        }
    }
}
