//! The bytes of one device allocation, or of one mapping in a reserved range.
//!
//! A large buffer becomes resident a chunk at a time. Until then a chunk is only a pattern: poison, or a large fill's.

use std::ops::{Deref, DerefMut, Range};

use cutape_api::CallSite;
use cutape_host_memory::buffers::{OutOfMemory, SparseBytes};
use cutape_ptx::memory::{POISON, Shadow};
use rangemap::{RangeMap, RangeSet};

use super::pattern::{Pattern, list_patterns};
use crate::{Origin, Segment};

/// A buffer up to this size is on the heap, and resident from the start.
pub const MAX_HEAP_SIZE: u64 = 128 << 10;
const CHUNK_SIZE: u64 = 16 << 10;
/// A smaller fill is written at once. This exceeds `MAX_HEAP_SIZE`.
const MIN_DEFERRED_FILL: u64 = 1 << 20;
/// A resident range of this size shows that the buffer is used densely.
const MIN_DENSE_SIZE: u64 = 1 << 20;
/// A kernel is slow on a buffer with many separate resident ranges. Once there are `MAX_FRAGMENTS`, and one for each
/// `MAX_FRAGMENT_SPACING` bytes, all of the buffer is made resident.
const MAX_FRAGMENTS: u64 = 32;
const MAX_FRAGMENT_SPACING: u64 = 1 << 20;

/// The call whose result is missing from some bytes.
#[derive(Clone, Copy, Debug)]
struct FailedCall(CallSite);

impl PartialEq for FailedCall {
    fn eq(&self, other: &Self) -> bool {
        self.0.number == other.0.number
    }
}

impl Eq for FailedCall {}

#[derive(Debug)]
enum Storage {
    Heap(Vec<u8>),
    Sparse(SparseBytes),
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Sparse(bytes) => bytes,
        }
    }
}

impl DerefMut for Storage {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Sparse(bytes) => bytes,
        }
    }
}

/// Every range that is passed to a method must lie within the buffer.
#[derive(Debug)]
pub struct Buffer {
    storage: Storage,
    /// The whole chunks of sparse storage that hold their bytes.
    resident: RangeSet<u64>,
    /// A resident range: the one that was used last, or all of a heap buffer.
    recent_range: Range<u64>,
    /// The contents of the chunks that are not resident. Those with no entry are poison.
    patterns: RangeMap<u64, Pattern>,
    unknown: RangeMap<u64, FailedCall>,
    pub shadow: Shadow,
}

fn to_indices(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

fn intersect(first: &Range<u64>, second: &Range<u64>) -> Range<u64> {
    first.start.max(second.start)..first.end.min(second.end)
}

impl Buffer {
    /// Creates a buffer of unwritten bytes. `reserved` is storage of this `size`, if any was reserved.
    pub fn new(size: u64, reserved: Option<SparseBytes>) -> Result<Self, OutOfMemory> {
        let (storage, recent_range) = if size <= MAX_HEAP_SIZE {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(size as usize).or(Err(OutOfMemory))?;
            bytes.resize(size as usize, POISON);
            (Storage::Heap(bytes), 0..size)
        } else {
            (Storage::Sparse(reserved.map_or_else(|| SparseBytes::new(size as usize), Ok)?), 0..0)
        };
        let (resident, patterns, unknown, mut shadow) = <(_, _, _, Shadow)>::default();
        shadow.mark_unwritten(0..size);
        Ok(Self { storage, resident, recent_range, patterns, unknown, shadow })
    }

    pub fn size(&self) -> u64 {
        self.storage.len() as u64
    }

    /// Returns a resident range that includes `range`.
    #[inline]
    fn find_resident(&self, range: &Range<u64>) -> Option<Range<u64>> {
        if self.recent_range.start <= range.start && range.end <= self.recent_range.end {
            return Some(self.recent_range.clone());
        }
        self.resident.get(&range.start).filter(|resident| range.end <= resident.end).cloned()
    }

    /// Returns contiguous bytes that include `range`, and the offset of the first, if they are resident.
    #[inline]
    pub fn get_resident_bytes(&self, range: Range<u64>) -> Option<(u64, &[u8])> {
        self.find_resident(&range).map(|resident| (resident.start, &self.storage[to_indices(resident)]))
    }

    /// As `get_resident_bytes`, after making the non-empty `range` resident.
    #[inline]
    pub fn open_bytes(&mut self, range: Range<u64>) -> Result<(u64, &mut [u8]), OutOfMemory> {
        self.recent_range = match self.find_resident(&range) {
            Some(resident) => resident,
            None => self.make_resident(range, false)?,
        };
        Ok((self.recent_range.start, &mut self.storage[to_indices(self.recent_range.clone())]))
    }

    /// Returns the resident range around `range`. With `is_overwritten`, the bytes of `range` are left arbitrary.
    #[inline(never)]
    fn make_resident(&mut self, range: Range<u64>, is_overwritten: bool) -> Result<Range<u64>, OutOfMemory> {
        let chunks = if self.resident.len() as u64 >= MAX_FRAGMENTS.max(self.size() / MAX_FRAGMENT_SPACING) {
            0..self.size()
        } else {
            range.start / CHUNK_SIZE * CHUNK_SIZE..range.end.next_multiple_of(CHUNK_SIZE).min(self.size())
        };
        let Storage::Sparse(bytes) = &mut self.storage else {
            unreachable!("a heap buffer is always resident")
        };
        let gaps = Vec::from_iter(self.resident.gaps(&chunks));
        bytes.commit(gaps.iter().map(|gap| gap.end - gap.start).sum::<u64>() as usize)?;
        self.resident.insert(chunks.clone());
        let resident = self.resident.get(&range.start).expect("the chunks were just inserted").clone();
        if resident.end - resident.start >= MIN_DENSE_SIZE {
            bytes.prefer_huge_pages();
        }
        let skipped = if is_overwritten { range } else { chunks.end..chunks.end };
        for gap in gaps {
            for subrange in
                [chunks.start..skipped.start, skipped.end..chunks.end].map(|kept| intersect(&gap, &kept))
            {
                for (subrange, pattern) in list_patterns(&self.patterns, subrange) {
                    pattern.render(subrange.start, &mut bytes[to_indices(subrange)]);
                }
            }
        }
        Ok(resident)
    }

    /// Returns the bytes of the non-empty `range`, which the caller must overwrite, and marks them as written.
    #[inline]
    fn overwrite(&mut self, range: Range<u64>) -> Result<&mut [u8], OutOfMemory> {
        if self.find_resident(&range).is_none() {
            self.recent_range = self.make_resident(range.clone(), true)?;
        }
        self.mark_written(range.clone());
        Ok(&mut self.storage[to_indices(range)])
    }

    #[inline]
    fn mark_written(&mut self, range: Range<u64>) {
        if !self.unknown.is_empty() {
            self.unknown.remove(range.clone());
        }
        self.shadow.mark_written(range);
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), OutOfMemory> {
        if !bytes.is_empty() {
            self.overwrite(offset..offset + bytes.len() as u64)?.copy_from_slice(bytes);
        }
        Ok(())
    }

    pub fn fill(&mut self, range: Range<u64>, pattern: Pattern) -> Result<(), OutOfMemory> {
        let mut deferred = range.end..range.end;
        if range.end - range.start >= MIN_DEFERRED_FILL {
            let end = if range.end == self.size() { range.end } else { range.end / CHUNK_SIZE * CHUNK_SIZE };
            deferred = range.start.next_multiple_of(CHUNK_SIZE)..end;
            self.resident.remove(deferred.clone());
            self.patterns.insert(deferred.clone(), pattern);
            self.recent_range = 0..0;
            self.mark_written(deferred.clone());
        }
        for subrange in [range.start..deferred.start, deferred.end..range.end] {
            if !subrange.is_empty() {
                pattern.render(subrange.start, self.overwrite(subrange)?);
            }
        }
        Ok(())
    }

    pub fn write_segment(&mut self, offset: u64, segment: &Segment) -> Result<(), OutOfMemory> {
        let range = offset..offset + segment.len;
        match &segment.source.origin {
            Origin::Fill(element) => {
                self.fill(range, Pattern::new(element, offset.wrapping_sub(segment.offset)))
            }
            Origin::Upload(blob) if let Some(bytes) = &blob.bytes => {
                self.write(offset, &bytes[segment.offset as usize..][..segment.len as usize])
            }
            Origin::Unwritten => {
                self.fill(range.clone(), Pattern::POISON).map(|()| self.shadow.mark_unwritten(range))
            }
            _ => {
                self.mark_unknown(
                    range,
                    segment.source.created_by.expect("an unknown segment has a creating call"),
                );
                Ok(())
            }
        }
    }

    fn mark_unknown(&mut self, range: Range<u64>, failed_call: CallSite) {
        if !range.is_empty() {
            self.shadow.mark_written(range.clone());
            self.unknown.insert(range, FailedCall(failed_call));
        }
    }

    /// Returns a call whose result is missing from `range`.
    #[inline]
    pub fn find_failed_call(&self, range: Range<u64>) -> Option<CallSite> {
        if self.unknown.is_empty() {
            None
        } else {
            self.unknown.overlapping(range).next().map(|(_, call)| call.0)
        }
    }

    /// Calls `visit` with each subrange of `range` in order: its offsets, and its pattern if it is not resident.
    fn visit_subranges(&self, range: Range<u64>, mut visit: impl FnMut(Range<u64>, Option<Pattern>)) {
        if self.find_resident(&range).is_some() {
            return visit(range, None);
        }
        let mut next = range.start;
        let resident = self.resident.overlapping(&range).map(|resident| intersect(resident, &range));
        for subrange in resident.chain(std::iter::once(range.end..range.end)) {
            list_patterns(&self.patterns, next..subrange.start)
                .for_each(|(gap, pattern)| visit(gap, Some(pattern)));
            next = subrange.end;
            visit(subrange, None);
        }
    }

    pub fn read(&self, offset: u64, output: &mut [u8]) {
        self.visit_subranges(offset..offset + output.len() as u64, |subrange, pattern| {
            let output = &mut output[to_indices(subrange.start - offset..subrange.end - offset)];
            match pattern {
                Some(pattern) => pattern.render(subrange.start, output),
                None => output.copy_from_slice(&self.storage[to_indices(subrange)]),
            }
        });
    }

    /// Calls `visit` with the offset and the bytes of each resident subrange.
    pub fn visit_resident(&self, mut visit: impl FnMut(u64, &[u8])) {
        self.visit_subranges(0..self.size(), |subrange, pattern| {
            if pattern.is_none() {
                visit(subrange.start, &self.storage[to_indices(subrange)]);
            }
        });
    }

    /// Copies the non-empty `range` of `source` to `offset`. Unwritten and unknown bytes stay so.
    pub fn copy_from(&mut self, offset: u64, source: &Self, range: Range<u64>) -> Result<(), OutOfMemory> {
        let shift = offset.wrapping_sub(range.start);
        let translate =
            |subrange: Range<u64>| subrange.start.wrapping_add(shift)..subrange.end.wrapping_add(shift);
        let mut result = Ok(());
        source.visit_subranges(range.clone(), |subrange, pattern| {
            result = result.and_then(|()| match pattern {
                Some(pattern) => self.fill(translate(subrange), pattern.shift(shift)),
                None => self.write(translate(subrange.clone()).start, &source.storage[to_indices(subrange)]),
            });
        });
        if !source.shadow.is_all_written() {
            self.shadow.copy_from(offset, &source.shadow, range.clone());
        }
        if !source.unknown.is_empty() {
            for (unknown, call) in source.unknown.overlapping(&range) {
                self.mark_unknown(translate(intersect(unknown, &range)), call.0);
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const SIZE: u64 = 3 * MIN_DEFERRED_FILL + 100;

    #[test]
    fn scattered_accesses_make_the_whole_buffer_resident() {
        let mut buffer = Buffer::new(SIZE, None).unwrap();
        buffer.fill(0..SIZE, Pattern::new(&[1, 2], 0)).unwrap();
        let mut expected = [1, 2].repeat(SIZE as usize / 2);
        for offset in (0..SIZE).step_by(5 * CHUNK_SIZE as usize) {
            buffer.write(offset + 1, &[9]).unwrap();
            expected[offset as usize + 1] = 9;
        }
        assert!(buffer.get_resident_bytes(0..SIZE) == Some((0, &expected)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..ProptestConfig::default() })]

        #[test]
        fn buffer_matches_a_plain_array(
            steps in prop::collection::vec((0..4_u8, 0..SIZE, prop_oneof![1..40_000_u64, 1..SIZE], any::<u32>()), 1..8),
        ) {
            let (mut buffer, mut expected) = (Buffer::new(SIZE, None).unwrap(), vec![POISON; SIZE as usize]);
            for (operation, start, len, random) in steps {
                let range = start..SIZE.min(start + len);
                let (indices, element) = (to_indices(range.clone()), random.to_le_bytes());
                let repeated = &element.repeat(indices.len().div_ceil(4))[..indices.len()];
                match operation {
                    0 => buffer.write(start, repeated).unwrap(),
                    1 => buffer.fill(range.clone(), Pattern::new(&element, start)).unwrap(),
                    2 => {
                        let (first, bytes) = buffer.open_bytes(range.clone()).unwrap();
                        prop_assert!(*bytes == expected[first as usize..][..bytes.len()]);
                        continue;
                    }
                    _ => {
                        let (len, mut staging) = (range.end - start, Buffer::new(range.end - start, None).unwrap());
                        let destination = u64::from(random) % (SIZE - len + 1);
                        staging.copy_from(0, &buffer, range).unwrap();
                        buffer.copy_from(destination, &staging, 0..len).unwrap();
                        expected.copy_within(indices, destination as usize);
                        continue;
                    }
                }
                expected[indices].copy_from_slice(repeated);
                prop_assert_eq!(buffer.shadow.find_unwritten(range), None);
            }
            let mut actual = vec![0; SIZE as usize];
            buffer.read(0, &mut actual);
            prop_assert!(actual == expected);
        }
    }
}
