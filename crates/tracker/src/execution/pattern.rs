//! Repeating byte patterns, which represent filled and uninitialized memory without storing it.

use std::ops::Range;

use cutape_api::CallSite;
use cutape_ptx::memory::POISON;
use rangemap::RangeMap;

use crate::{Origin, Segment};

/// An 8-byte pattern. The byte at `offset` in memory is the element `offset % 8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern([u8; 8]);

impl Pattern {
    /// The contents of uninitialized memory.
    pub const POISON: Self = Self([POISON; 8]);

    /// Repeats `element`, whose length divides 8, so that its first byte lies at `offset`.
    pub fn new(element: &[u8], offset: u64) -> Self {
        Self(std::array::from_fn(|index| {
            element[(index as u64).wrapping_sub(offset) as usize % element.len()]
        }))
    }

    /// Returns the pattern of the same bytes after `distance` is added to their offsets.
    pub fn shift(self, distance: u64) -> Self {
        Self::new(&self.0, distance)
    }

    /// Fills `output` with the bytes of the pattern that start at `offset`.
    pub fn render(mut self, offset: u64, output: &mut [u8]) {
        self.0.rotate_left(offset as usize % 8);
        if self.0 == [self.0[0]; 8] {
            return output.fill(self.0[0]);
        }
        let (words, rest) = output.as_chunks_mut();
        words.fill(self.0);
        rest.copy_from_slice(&self.0[..rest.len()]);
    }
}

/// Writes the bytes of `segment` to `output`. If they are unknown, writes poison and returns the call that created
/// the source, if there is one.
pub fn render_segment(segment: &Segment, output: &mut [u8]) -> Result<(), CallSite> {
    match &segment.source.origin {
        Origin::Fill(element) => Pattern::new(element, 0).render(segment.offset, output),
        Origin::Upload(blob) if let Some(bytes) = &blob.bytes => {
            output.copy_from_slice(&bytes[segment.offset as usize..][..output.len()])
        }
        _ => {
            output.fill(POISON);
            return segment.source.created_by.map_or(Ok(()), Err);
        }
    }
    Ok(())
}

/// Lists the patterns of `range` in order. Where `patterns` has none, it is poison.
pub fn list_patterns(
    patterns: &RangeMap<u64, Pattern>,
    mut range: Range<u64>,
) -> impl Iterator<Item = (Range<u64>, Pattern)> {
    std::iter::from_fn(move || {
        let (end, pattern) = match (!range.is_empty()).then(|| patterns.overlapping(&range).next())? {
            Some((entry_range, pattern)) if entry_range.start <= range.start => {
                (entry_range.end.min(range.end), *pattern)
            }
            Some((entry_range, _)) => (entry_range.start, Pattern::POISON),
            None => (range.end, Pattern::POISON),
        };
        Some((std::mem::replace(&mut range.start, end)..end, pattern))
    })
}
