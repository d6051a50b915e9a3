//! The contents of an allocation, as a sequence of segments.
//!
//! The *version* is a hash of those segments alone. So it does not depend on overwritten bytes or on the order of
//! writes to different ranges, and a copy has the same version as its original.

use std::ops::Range;

use cutape_api::{AllocationId, Hash};

use super::{
    Segment,
    range_map::{RangeMap, Sliceable},
};
use crate::Variant;

#[derive(Debug, Default)]
pub struct Contents {
    segments: RangeMap<Segment>,
    hash: IncrementalHash,
}

/// Sums over all segments, so that the cost of a write depends only on the segments that it overlaps.
#[derive(Debug, Default)]
struct IncrementalHash {
    version: u128,
    pointer_segment_count: usize,
    variant_segment_count: usize,
}

impl IncrementalHash {
    fn update(&mut self, is_added: bool, start: u64, segment: &Segment) {
        let (id, offset, len) = segment.get_identity();
        let words = [id.0 as u64, (id.0 >> 64) as u64, offset, len, start].map(u64::to_le_bytes);
        let term = Hash::of(words.as_flattened()).0;
        let has_pointers = usize::from(segment.iter_targets().next().is_some());
        let has_variant = usize::from(!segment.source.variant.is_empty());
        (self.version, self.pointer_segment_count, self.variant_segment_count) = match is_added {
            true => (
                self.version.wrapping_add(term),
                self.pointer_segment_count + has_pointers,
                self.variant_segment_count + has_variant,
            ),
            false => (
                self.version.wrapping_sub(term),
                self.pointer_segment_count - has_pointers,
                self.variant_segment_count - has_variant,
            ),
        };
    }
}

impl Contents {
    pub fn version(&self) -> Hash {
        Hash(self.hash.version)
    }

    /// Iterates over the segments in `range`, clipped to it.
    pub fn iter_range(&self, range: Range<u64>) -> impl Iterator<Item = Segment> {
        self.segments.iter_clipped(range).map(|(_, segment)| segment)
    }

    pub fn iter_with_ranges(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Segment)> {
        self.segments.iter_clipped(range)
    }

    /// Returns the first unwritten bytes in `range`.
    pub fn find_unwritten(&self, range: Range<u64>) -> Option<Range<u64>> {
        self.iter_with_ranges(range).find(|(_, segment)| segment.is_unwritten()).map(|(range, _)| range)
    }

    /// Iterates over the allocations that these bytes may point into, in order of offset and with duplicates.
    pub fn iter_targets(&self) -> impl Iterator<Item = AllocationId> {
        self.iter_with_targets().flat_map(Segment::iter_targets)
    }

    pub fn iter_with_targets(&self) -> impl Iterator<Item = &Segment> {
        let segments =
            (self.hash.pointer_segment_count > 0).then(|| self.segments.iter_overlapping(0..u64::MAX));
        segments
            .into_iter()
            .flatten()
            .map(|(_, segment)| segment)
            .filter(|segment| segment.iter_targets().next().is_some())
    }

    /// Iterates over the variants of the results, in order of offset and with duplicates.
    pub fn iter_variants(&self) -> impl Iterator<Item = &Variant> {
        let segments =
            (self.hash.variant_segment_count > 0).then(|| self.segments.iter_overlapping(0..u64::MAX));
        segments.into_iter().flatten().map(|(_, segment)| &segment.source.variant)
    }

    pub fn write(&mut self, mut start: u64, mut segment: Segment) {
        if segment.len == 0 {
            return;
        }
        let end = start + segment.len;
        // Most writes replace the only segment of an allocation.
        if let Some(single) = self.segments.get_single_mut(start..end) {
            self.hash = IncrementalHash::default();
            self.hash.update(true, start, &segment);
            return *single = segment;
        }
        let previous = self.segments.iter_overlapping(start.saturating_sub(1)..start).next();
        if let Some(previous) =
            previous.map(|(neighbor_range, neighbor)| neighbor.slice(0, start - neighbor_range.start))
            && previous.is_continued_by(&segment)
        {
            start -= previous.len;
            segment = Segment { len: previous.len + segment.len, ..previous };
        }
        let next = self.segments.iter_overlapping(end..end + 1).next();
        if let Some(next) = next.map(|(neighbor_range, neighbor)| {
            neighbor.slice(end - neighbor_range.start, neighbor_range.end - end)
        }) && segment.is_continued_by(&next)
        {
            segment.len += next.len;
        }
        let range = start..start + segment.len;
        self.segments.remove_observed(range.clone(), |is_added, start, segment| {
            self.hash.update(is_added, start, segment)
        });
        self.hash.update(true, start, &segment);
        self.segments.insert(range, segment);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use cutape_api::{Blob, CallSite};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{Origin, Source};

    const SIZE: u64 = 24;

    /// Lists the source and the identity of each byte.
    fn list_byte_origins(segments: impl Iterator<Item = Segment>) -> Vec<(*const Source, (Hash, u64, u64))> {
        let byte = |segment: &Segment, offset| {
            (Arc::as_ptr(&segment.source), segment.slice(offset, 1).get_identity())
        };
        segments.flat_map(|segment| (0..segment.len).map(move |offset| byte(&segment, offset))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn version_depends_only_on_the_final_bytes(
            writes in prop::collection::vec((0..5_usize, 0..SIZE, 0..SIZE, 0..3_u64), 0..12),
        ) {
            let site = CallSite { number: 1, function: &cutape_api::FUNCTIONS[0] };
            let sources = [
                Segment::unwritten(99),
                Segment::fill(&[1, 2, 1, 2], site, 99),
                Segment::upload(Arc::new(Blob::from_plain_bytes([7; 99])), site),
                Segment::new(Hash(9), Origin::Clobbered, site, 99),
                Segment::new(Hash::default(), Origin::Upload(Arc::new(Blob::from_plain_bytes([8; 99]))), site, 99),
            ];
            let mut contents = Contents::default();
            contents.write(0, Segment::unwritten(SIZE));
            let mut expected = vec![Segment::unwritten(1); SIZE as usize];
            for (source, from, to, shift) in writes {
                let (start, end) = (from.min(to), from.max(to));
                contents.write(start, sources[source].slice(start + shift, end - start));
                (start..end).for_each(|offset| expected[offset as usize] = sources[source].slice(offset + shift, 1));
            }
            prop_assert_eq!(list_byte_origins(contents.iter_range(0..SIZE)), list_byte_origins(expected.iter().cloned()));

            let mut reversed = Contents::default();
            expected.into_iter().enumerate().rev().for_each(|(offset, byte)| reversed.write(offset as u64, byte));
            prop_assert_eq!(contents.version(), reversed.version());
            reversed.write(3, Segment::fill(&[5], site, 1));
            prop_assert_ne!(contents.version(), reversed.version());
        }
    }
}
