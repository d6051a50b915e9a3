//! Storage for emulated device memory. Its pages cost no RAM until they are written.

use std::{
    fs,
    ops::{Deref, DerefMut},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use memmap2::{Advice, MmapMut, MmapOptions};

/// Freed mappings are reused, because a fresh page costs several times as much as filling it.
static FREE_MAPPINGS: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());
const MAX_FREE_MAPPINGS: usize = 32;
const MAX_FREE_RESIDENT_BYTES: usize = 1 << 30;
/// The system's available memory is read again each time this many bytes have been committed. At least twice this
/// many must remain available.
const MEMINFO_CHECK_INTERVAL: usize = 64 << 20;

/// The host cannot provide the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

#[derive(Debug)]
struct Mapping {
    bytes: MmapMut,
    /// An estimate of how many of `bytes` occupy RAM.
    resident_size: usize,
    has_huge_pages: bool,
}

/// Bytes with arbitrary initial values, in an anonymous mapping.
#[derive(Debug)]
pub struct SparseBytes {
    /// `Some` until `drop` moves the mapping to `FREE_MAPPINGS`.
    mapping: Option<Mapping>,
    committed_size: usize,
}

impl SparseBytes {
    pub fn new(len: usize) -> Result<Self, OutOfMemory> {
        let mut free_mappings = FREE_MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner);
        let mapping = match free_mappings.iter().rposition(|mapping| mapping.bytes.len() == len) {
            Some(index) => free_mappings.remove(index),
            None => {
                let map_pages =
                    || MmapOptions::new().len(len).no_reserve_swap().map_anon().or(Err(OutOfMemory));
                let bytes = map_pages().or_else(|_| {
                    free_mappings.clear();
                    map_pages()
                })?;
                Mapping { bytes, resident_size: 0, has_huge_pages: false }
            }
        };
        Ok(Self { mapping: Some(mapping), committed_size: 0 })
    }

    /// Accounts for `len` bytes that are about to be written for the first time.
    pub fn commit(&mut self, len: usize) -> Result<(), OutOfMemory> {
        let mapping = self.mapping.as_mut().expect("the mapping is present until drop");
        let committed_size = (self.committed_size + len).min(mapping.bytes.len());
        check_physical_memory(committed_size.saturating_sub(mapping.resident_size))?;
        (self.committed_size, mapping.resident_size) =
            (committed_size, committed_size.max(mapping.resident_size));
        Ok(())
    }

    /// Advises the kernel to use huge pages, which suit a buffer that is accessed densely.
    pub fn prefer_huge_pages(&mut self) {
        if let Some(mapping) = self.mapping.as_mut().filter(|mapping| !mapping.has_huge_pages) {
            mapping.has_huge_pages = true;
            // The advice fails only where there are no huge pages.
            _ = mapping.bytes.advise(Advice::HugePage);
        }
    }
}

impl Deref for SparseBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.mapping.as_ref().map_or(&[], |mapping| &mapping.bytes)
    }
}

impl DerefMut for SparseBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.mapping.as_mut().map_or(&mut [], |mapping| &mut mapping.bytes)
    }
}

impl Drop for SparseBytes {
    fn drop(&mut self) {
        let mut free_mappings = FREE_MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner);
        free_mappings.extend(self.mapping.take());
        while free_mappings.len() > MAX_FREE_MAPPINGS
            || free_mappings.iter().map(|mapping| mapping.resident_size).sum::<usize>()
                > MAX_FREE_RESIDENT_BYTES
        {
            free_mappings.remove(0);
        }
    }
}

/// Checks that a temporary buffer of `len` bytes can be allocated and filled, as a failed allocation aborts.
pub fn check_available(len: usize) -> Result<(), OutOfMemory> {
    const MIN_CHECKED_SIZE: usize = 4 << 20;
    if len >= MIN_CHECKED_SIZE {
        MmapOptions::new().len(len).no_reserve_swap().map_anon().or(Err(OutOfMemory))?;
        check_physical_memory(len)?;
    }
    Ok(())
}

/// Checks that `len` more bytes of RAM are available. Linux overcommits, and kills a process that writes too much.
fn check_physical_memory(len: usize) -> Result<(), OutOfMemory> {
    static UNCHECKED_SIZE: AtomicUsize = AtomicUsize::new(0);
    if UNCHECKED_SIZE.fetch_add(len, Relaxed).saturating_add(len) < MEMINFO_CHECK_INTERVAL {
        return Ok(());
    }
    let is_available = || {
        let available = fs::read_to_string("/proc/meminfo").ok().and_then(|text| parse_available_size(&text));
        available.is_none_or(|size| size >= len.saturating_add(2 * MEMINFO_CHECK_INTERVAL))
    };
    if !is_available() {
        FREE_MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner).clear();
        is_available().then_some(()).ok_or(OutOfMemory)?;
    }
    UNCHECKED_SIZE.store(0, Relaxed);
    Ok(())
}

fn parse_available_size(meminfo: &str) -> Option<usize> {
    let parse_field = |name| {
        let value = meminfo.lines().find_map(|line| line.strip_prefix(name))?;
        value.trim().strip_suffix(" kB")?.parse::<usize>().ok()
    };
    Some((parse_field("MemAvailable:")? + parse_field("SwapFree:").unwrap_or(0)) * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_beyond_the_available_memory_are_rejected() {
        let mut bytes = SparseBytes::new(1 << 44).unwrap();
        assert_eq!((bytes.commit(1 << 44), bytes.commit(4096)), (Err(OutOfMemory), Ok(())));
        assert_eq!(SparseBytes::new(1 << 60).err(), Some(OutOfMemory));
        assert_eq!(parse_available_size("MemFree: 1 kB\nMemAvailable:   2 kB\nSwapFree: 3 kB\n"), Some(5120));
    }
}
