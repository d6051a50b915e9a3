//! The interface through which a launch resolves global memory addresses.

use std::ops::Range;

use super::Bytes;
use super::Shadow;

/// A range of device addresses with one backing store and one set of permissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// The device address of the first byte, which is below 2^56.
    pub base: u64,
    pub len: u64,
    pub is_writable: bool,
    /// Whether the host may write the range while a kernel runs.
    pub is_host_visible: bool,
    /// False if all bytes are known to be written, so that the [`Shadow`] need not be checked.
    pub may_have_unwritten: bool,
    /// The owner's identifier of the allocation that the mapping is part of.
    pub allocation: u32,
    /// The offset of `base` in that allocation.
    pub allocation_offset: u64,
}

impl Mapping {
    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.len
    }

    /// Returns the offset range of the chunk that contains `offset`. Chunks start at device addresses that
    /// are multiples of `size`, and are clipped to the mapping.
    #[inline(always)]
    pub fn get_aligned_part(&self, offset: usize, size: usize) -> Range<usize> {
        let offset_in_chunk = (self.base as usize).wrapping_add(offset) % size;
        offset.saturating_sub(offset_in_chunk)..(self.len as usize).min(offset + (size - offset_in_chunk))
    }
}

/// Global memory. All ranges are offsets into a mapping that [`find_mapping`](Self::find_mapping) returned.
pub trait AddressSpace {
    fn find_mapping(&mut self, address: u64) -> Option<Mapping>;

    /// Returns contiguous bytes that include `range`, and the offset of the first. `None` faults the launch.
    fn open_bytes(&mut self, mapping: &Mapping, range: Range<usize>) -> Option<(usize, Bytes<'_>)>;

    /// Returns `None` if all bytes of `mapping` are treated as written.
    fn get_shadow_mut(&mut self, mapping: &Mapping) -> Option<&mut Shadow>;

    fn share(&self) -> Box<dyn SharedAddressSpace + '_>;
}

/// A read-only view of an [`AddressSpace`], for several host threads.
pub trait SharedAddressSpace: Sync {
    /// May also return `None` for a mapping that [`AddressSpace::find_mapping`] has yet to prepare.
    fn find_mapping(&self, address: u64) -> Option<Mapping>;

    /// As [`AddressSpace::open_bytes`], or `None` if some of `range` is not resident.
    fn get_resident_bytes(&self, mapping: &Mapping, range: Range<usize>) -> Option<(usize, &[u8])>;

    /// Copies bytes from `offset` on, whether or not they are resident.
    fn read_bytes(&self, mapping: &Mapping, offset: usize, output: &mut [u8]);

    fn get_shadow(&self, mapping: &Mapping) -> Option<&Shadow>;
}

const CACHE_SIZE: usize = 16;

/// A FIFO cache of the last `CACHE_SIZE` mappings, each with an associated value of type `T`.
#[derive(Default)]
pub struct MappingCache<T> {
    entries: [(Mapping, T); CACHE_SIZE],
    insert_count: usize,
    recent_index: usize,
}

impl<T> MappingCache<T> {
    #[inline(always)]
    pub fn get_or_find(
        &mut self,
        address: u64,
        find: impl FnOnce() -> Option<(Mapping, T)>,
    ) -> Option<&mut (Mapping, T)> {
        if !self.entries[self.recent_index % CACHE_SIZE].0.contains(address) {
            let cached_index = self.iter().position(|(mapping, _)| mapping.contains(address));
            self.recent_index = match cached_index {
                Some(index) => index,
                None => {
                    let index = self.insert_count % CACHE_SIZE;
                    self.entries[index] = find()?;
                    self.insert_count += 1;
                    index
                }
            };
        }
        Some(&mut self.entries[self.recent_index % CACHE_SIZE])
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &(Mapping, T)> {
        self.entries[..self.insert_count.min(CACHE_SIZE)].iter()
    }
}
