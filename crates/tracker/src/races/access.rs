//! The memory accesses of an operation.

use std::ops::Range;

use cutape_api::AllocationId;
use cutape_ptx::memory::ByteRanges;
use smallvec::SmallVec;

use crate::Allocations;

/// A kernel's footprint with more ranges than this is kept in its compact form.
const MAX_EXPLICIT_RANGES: usize = 64;

/// If several earlier accesses conflict, the first in this order is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AccessKind {
    Free,
    Write,
    AtomicWrite,
    Read,
    AtomicRead,
    /// The allocation is an argument of an operation whose accesses are unknown.
    Unknown,
    Allocate,
}

impl AccessKind {
    pub(super) fn conflicts_with(self, other: Self) -> bool {
        use AccessKind::*;
        matches!(
            (self.min(other), self.max(other)),
            (Free, _)
                | (_, Allocate)
                | (Write, Write | AtomicWrite | Read | AtomicRead)
                | (AtomicWrite, Read)
        )
    }

    pub(super) fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::AtomicWrite)
    }

    /// Returns whether this access may poll a flag that `other` sets.
    pub(super) fn polls(self, other: Self) -> bool {
        (self, other) == (Self::AtomicRead, Self::AtomicWrite)
    }
}

/// The byte offsets that an access covers in its allocation.
#[derive(Clone, Debug)]
pub enum Footprint {
    Ranges(SmallVec<Range<u64>, 1>),
    /// A kernel's set of more than `MAX_EXPLICIT_RANGES` ranges, which is too costly to enumerate.
    Compact(ByteRanges),
}

#[derive(Clone, Debug)]
pub struct Access {
    pub allocation: AllocationId,
    pub usage: AccessKind,
    pub bytes: Footprint,
}

impl Access {
    /// Returns an access to all of the allocation `id`, or `None` if that has been freed.
    pub(super) fn for_allocation(id: AllocationId, usage: AccessKind, memory: &Allocations) -> Option<Self> {
        Some(Self { allocation: id, usage, bytes: (0..memory.get(id)?.size).into() })
    }
}

impl Footprint {
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        let (explicit, compact) = match self {
            Self::Ranges(ranges) => (&ranges[..], None),
            Self::Compact(set) => (&[][..], Some(set)),
        };
        explicit.iter().cloned().chain(compact.into_iter().flat_map(ByteRanges::iter))
    }

    /// Returns the smallest range that contains all the bytes.
    pub(super) fn get_span(&self) -> Option<Range<u64>> {
        match self {
            Self::Ranges(ranges) => ranges
                .iter()
                .cloned()
                .reduce(|span, range| span.start.min(range.start)..span.end.max(range.end)),
            Self::Compact(set) => set.span(),
        }
    }
}

impl From<Range<u64>> for Footprint {
    fn from(range: Range<u64>) -> Self {
        Self::Ranges(if range.is_empty() { SmallVec::new() } else { SmallVec::inline([range]) })
    }
}

impl FromIterator<Range<u64>> for Footprint {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        Self::Ranges(ranges.into_iter().filter(|range| !range.is_empty()).collect())
    }
}

impl From<ByteRanges> for Footprint {
    fn from(set: ByteRanges) -> Self {
        let first: SmallVec<_, 1> = set.iter().take(MAX_EXPLICIT_RANGES + 1).collect();
        if first.len() > MAX_EXPLICIT_RANGES { Self::Compact(set) } else { Self::Ranges(first) }
    }
}
