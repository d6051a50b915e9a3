//! Segments: byte ranges of the sources that memory contents come from.

use std::{
    ops::RangeInclusive,
    sync::{Arc, LazyLock},
};

use cutape_api::{AllocationId, Blob, CallSite, Hash, Hasher};
use cutape_host_memory::buffers;
use cutape_ptx::StoredContent;
use parking_lot::Mutex;

use super::range_map::Sliceable;
use crate::{ExecutionId, Variant};

/// How the bytes of a [`Source`] were produced.
#[derive(Debug)]
pub enum Origin {
    Unwritten,
    /// A repeating pattern of bytes.
    Fill(Vec<u8>),
    /// Bytes that the host supplied.
    Upload(Arc<Blob>),
    /// Bytes that only executing an operation can determine.
    Result {
        /// `None` for bytes that no single execution has written, such as the initial value of a variable.
        execution: Option<ExecutionId>,
        /// The allocations whose addresses may be among the bytes.
        targets: Arc<[AllocationId]>,
    },
    /// Bytes that a call with unknown effects may have changed, or that a call failed to produce.
    Clobbered,
}

/// An immutable byte sequence, such as one upload or one result of a kernel. Copies share it through [`Segment`]s.
#[derive(Debug)]
pub struct Source {
    /// Represents the bytes in cache keys.
    pub id: Hash,
    pub origin: Origin,
    pub created_by: Option<CallSite>,
    /// For a result: which of its words may be addresses.
    pub content: StoredContent,
    /// For a result: the executions of nondeterministic kernels that it depends on.
    pub variant: Variant,
}

impl Source {
    pub(crate) fn new(id: Hash, origin: Origin, created_by: Option<CallSite>) -> Self {
        Self { id, origin, created_by, content: StoredContent::Mixed, variant: Variant::default() }
    }
}

/// The sizes of the upload buffers that are recycled. The allocator returns such a buffer to the system when it is
/// freed, and faulting in new pages costs several times the copy into them.
const RECYCLED_SIZES: RangeInclusive<usize> = 32 << 20..=1 << 30;
static RECYCLED_BUFFER: Mutex<Option<Arc<[u8]>>> = Mutex::new(None);

impl Drop for Source {
    fn drop(&mut self) {
        if let Origin::Upload(blob) = &mut self.origin
            && RECYCLED_SIZES.contains(&(blob.len as usize))
            && let Some(bytes) = Arc::get_mut(blob).and_then(|blob| blob.bytes.take())
        {
            *RECYCLED_BUFFER.lock() = Some(bytes).filter(|bytes| Arc::strong_count(bytes) == 1);
        }
    }
}

/// Copies `bytes` for an upload, into a recycled buffer if one has the same size.
pub fn copy_upload_bytes(bytes: &[u8]) -> Arc<[u8]> {
    let recycled = RECYCLED_SIZES.contains(&bytes.len()).then(|| RECYCLED_BUFFER.lock().take()).flatten();
    let Some(mut recycled) = recycled.filter(|recycled| recycled.len() == bytes.len()) else {
        return buffers::allocate_copy(bytes);
    };
    Arc::make_mut(&mut recycled).copy_from_slice(bytes);
    recycled
}

/// The `len` bytes at `offset` in `source`.
#[derive(Clone, Debug)]
pub struct Segment {
    pub source: Arc<Source>,
    pub offset: u64,
    pub len: u64,
}

impl Segment {
    pub fn new(id: Hash, origin: Origin, created_by: CallSite, len: u64) -> Self {
        Self { source: Arc::new(Source::new(id, origin, Some(created_by))), offset: 0, len }
    }

    pub fn unwritten(len: u64) -> Self {
        static SOURCE: LazyLock<Arc<Source>> =
            LazyLock::new(|| Arc::new(Source::new(Hash(0), Origin::Unwritten, None)));
        Self { source: SOURCE.clone(), offset: 0, len }
    }

    pub fn is_unwritten(&self) -> bool {
        matches!(self.source.origin, Origin::Unwritten)
    }

    pub fn fill(mut pattern: &[u8], created_by: CallSite, len: u64) -> Self {
        while pattern.len() > 1 && pattern[..pattern.len() / 2] == pattern[pattern.len() / 2..] {
            pattern = &pattern[..pattern.len() / 2];
        }
        Self::new(Hash::of(pattern).with_salt(1_u8), Origin::Fill(pattern.to_vec()), created_by, len)
    }

    pub fn upload(blob: Arc<Blob>, created_by: CallSite) -> Self {
        let mut hasher = Hasher::new("upload");
        hasher.write_hash(blob.hash);
        for relocation in &blob.relocations {
            hasher.write_int(relocation.offset).write_int(relocation.target.offset);
        }
        let len = blob.len;
        Self::new(hasher.finish(), Origin::Upload(blob), created_by, len)
    }

    /// Returns whether the calls alone determine the bytes.
    pub fn is_known(&self) -> bool {
        !matches!(self.source.origin, Origin::Result { .. } | Origin::Clobbered)
    }

    /// Iterates over the allocations that these bytes may point into.
    pub fn iter_targets(&self) -> impl Iterator<Item = AllocationId> {
        let (relocations, targets) = match &self.source.origin {
            Origin::Upload(blob) => {
                let first =
                    blob.relocations.partition_point(|relocation| relocation.offset + 8 <= self.offset);
                let last =
                    blob.relocations.partition_point(|relocation| relocation.offset < self.offset + self.len);
                (&blob.relocations[first..last], &[][..])
            }
            Origin::Result { targets, .. } => (&[][..], &targets[..]),
            _ => (&[][..], &[][..]),
        };
        relocations.iter().map(|relocation| relocation.target.allocation).chain(targets.iter().copied())
    }

    /// Returns the targets of a result. All results of one execution may share that list.
    pub(crate) fn get_shared_targets(&self) -> Option<&Arc<[AllocationId]>> {
        if let Origin::Result { targets, .. } = &self.source.origin { Some(targets) } else { None }
    }

    /// Returns the length of the repeating pattern, if the source is a fill or is unwritten.
    fn get_period(&self) -> Option<u64> {
        match &self.source.origin {
            Origin::Unwritten => Some(1),
            Origin::Fill(pattern) => Some(pattern.len() as u64),
            _ => None,
        }
    }

    /// Returns the source ID, the normalized offset and the length, which are equal for segments with the same bytes.
    pub fn get_identity(&self) -> (Hash, u64, u64) {
        (self.source.id, self.get_period().map_or(self.offset, |period| self.offset % period), self.len)
    }

    /// Returns whether `next` starts where this segment ends in the same source, so that the two can be merged.
    pub(super) fn is_continued_by(&self, next: &Self) -> bool {
        let end = self.offset + self.len;
        match (self.get_period(), next.get_period()) {
            (Some(period), Some(_)) => {
                self.source.id == next.source.id && end % period == next.offset % period
            }
            // Computed bytes have no source ID, so only the address of the source identifies them.
            _ => Arc::ptr_eq(&self.source, &next.source) && end == next.offset,
        }
    }

    /// Pairs each of `segments` with its offset in their concatenation.
    pub fn iter_with_offsets(segments: &[Self]) -> impl Iterator<Item = (u64, &Self)> {
        segments.iter().scan(0, |next, segment| Some((std::mem::replace(next, *next + segment.len), segment)))
    }
}

impl Sliceable for Segment {
    fn slice(&self, offset: u64, len: u64) -> Self {
        Self { source: self.source.clone(), offset: self.offset + offset, len }
    }
}
