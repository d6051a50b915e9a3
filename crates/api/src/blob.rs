//! Byte buffers, with a symbolic address for each pointer inside them.

use std::{borrow::Cow, ops::Range, sync::Arc};

use crate::{Address, Hash};
use cutape_host_memory::buffers;

/// An eight-byte word of a [`Blob`] that holds an address in an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub target: Address,
}

impl Relocation {
    fn get_byte_range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + 8
    }
}

/// A byte buffer in a call, such as an upload or a kernel argument. Its `hash` does not depend on raw addresses.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub len: u64,
    /// The hash of the bytes with each relocated word zeroed.
    pub hash: Hash,
    /// The hash of the original bytes, if there are relocations: a word that equals an address may be plain data.
    pub raw_hash: Option<Hash>,
    /// The words that hold addresses, sorted by offset.
    pub relocations: Vec<Relocation>,
    /// `None` if only the hash was kept, or if the bytes are in a payload file.
    pub bytes: Option<Arc<[u8]>>,
    /// Whether the trace has a payload file named by `hash`.
    pub is_stored: bool,
}

impl Blob {
    /// The maximum size of a blob that is written in its trace line, and not in a payload file.
    pub const MAX_INLINE_SIZE: usize = 256;
    /// The higher limit for results and kernel arguments. They seldom repeat, and creating a payload file for each
    /// would take far longer than the call.
    pub const MAX_INLINE_RESULT_SIZE: usize = 4096;

    /// Creates a blob with no relocations.
    pub fn from_plain_bytes(bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        let hashed = Self::new_without_bytes(&bytes, Vec::new());
        Self { bytes: Some(bytes), ..hashed }
    }

    /// Hashes `bytes`, and keeps a copy if `keep_bytes` is set or they fit in `MAX_INLINE_SIZE`.
    pub fn new(bytes: &[u8], relocations: Vec<Relocation>, keep_bytes: bool) -> Self {
        let owned_bytes =
            (keep_bytes || bytes.len() <= Self::MAX_INLINE_SIZE).then(|| buffers::allocate_copy(bytes));
        Self { bytes: owned_bytes, ..Self::new_without_bytes(bytes, relocations) }
    }

    /// Copies `bytes` and computes no `raw_hash`: only in an upload may a relocation later prove to be plain data.
    pub fn from_untyped_bytes(bytes: &[u8], relocations: Vec<Relocation>) -> Self {
        let mut owned_bytes = Arc::<[u8]>::from(bytes);
        let copy = Arc::make_mut(&mut owned_bytes);
        relocations.iter().for_each(|relocation| copy[relocation.get_byte_range()].fill(0));
        let hash = Hash::of(copy);
        relocations.iter().for_each(|relocation| {
            copy[relocation.get_byte_range()].copy_from_slice(&bytes[relocation.get_byte_range()])
        });
        Self { hash, ..Self::new_unhashed(owned_bytes, relocations) }
    }

    /// Skips hashing, for bytes that will never be part of a cache key or a trace.
    pub fn new_unhashed(bytes: Arc<[u8]>, relocations: Vec<Relocation>) -> Self {
        Self {
            len: bytes.len() as u64,
            hash: Hash::default(),
            raw_hash: None,
            relocations,
            bytes: Some(bytes),
            is_stored: false,
        }
    }

    fn new_without_bytes(bytes: &[u8], relocations: Vec<Relocation>) -> Self {
        Self {
            len: bytes.len() as u64,
            hash: Hash::of(&zero_relocated_words(bytes, &relocations)),
            raw_hash: (!relocations.is_empty()).then(|| Hash::of(bytes)),
            relocations,
            bytes: None,
            is_stored: false,
        }
    }

    pub fn without_bytes(&self) -> Self {
        Self { bytes: None, relocations: self.relocations.clone(), ..*self }
    }

    /// Returns the same blob with its relocated words reclassified as plain data.
    pub fn without_relocations(&self) -> Self {
        Self {
            hash: self.raw_hash.unwrap_or(self.hash),
            raw_hash: None,
            relocations: Vec::new(),
            ..self.clone()
        }
    }

    /// Returns the bytes with each relocated word zeroed. `hash` covers these bytes, and a trace stores them.
    pub fn get_portable_bytes(&self) -> Option<Cow<'_, [u8]>> {
        self.bytes.as_deref().map(|bytes| zero_relocated_words(bytes, &self.relocations))
    }
}

fn zero_relocated_words<'a>(bytes: &'a [u8], relocations: &[Relocation]) -> Cow<'a, [u8]> {
    let mut bytes = Cow::Borrowed(bytes);
    for relocation in relocations {
        bytes.to_mut()[relocation.get_byte_range()].fill(0);
    }
    bytes
}
