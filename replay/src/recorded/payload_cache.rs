//! Caches the decompressed payloads of a trace.

use std::{ops::Range, sync::Arc};

use cutape_api::{Blob, Hash};
use cutape_trace::{Payloads, TraceError};
use rustc_hash::{FxHashMap, FxHashSet};

/// The cache is cleared when its total size exceeds this number of bytes.
const MAX_CACHED_SIZE: usize = 256 << 20;

#[derive(Default)]
pub struct PayloadCache {
    bytes_by_hash: FxHashMap<Hash, Arc<[u8]>>,
    cached_size: usize,
    /// The payloads that `read_range` has read once without caching them.
    bypassed: FxHashSet<Hash>,
}

impl PayloadCache {
    pub fn load_bytes(&mut self, payloads: &Payloads, blob: &Blob) -> Result<Arc<[u8]>, TraceError> {
        if let Some(bytes) = blob.bytes.as_ref().or_else(|| self.bytes_by_hash.get(&blob.hash)) {
            return Ok(bytes.clone());
        }
        let bytes = payloads.load(blob)?;
        self.cached_size += bytes.len();
        if self.cached_size > MAX_CACHED_SIZE {
            (self.bytes_by_hash, self.cached_size) = (FxHashMap::default(), bytes.len());
        }
        self.bytes_by_hash.insert(blob.hash, bytes.clone());
        Ok(bytes)
    }

    /// Copies `range` of `blob` to `out`. Most results are read once and in full, so the first full read of a
    /// payload decompresses directly into `out` and bypasses the cache.
    pub fn read_range(
        &mut self,
        payloads: &Payloads,
        blob: &Blob,
        range: Range<usize>,
        out: &mut [u8],
    ) -> Result<(), TraceError> {
        if blob.bytes.is_none() && out.len() as u64 == blob.len && self.bypassed.insert(blob.hash) {
            return payloads.load_into(blob, out);
        }
        out.copy_from_slice(&self.load_bytes(payloads, blob)?[range]);
        Ok(())
    }
}
