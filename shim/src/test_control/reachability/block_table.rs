//! The set of live heap blocks. Inserting or removing a small block is one store, with no lock.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicPtr, AtomicU8, Ordering},
    },
};

use super::WORD_SIZE;

/// The alignment of `malloc`. At most one block starts in each granule.
const GRANULE_SIZE: usize = 16;
const REGION_SIZE: usize = 1 << 26;
/// The number of regions in the address space of a process.
const REGION_COUNT: usize = (1 << 47) / REGION_SIZE;
/// The shadow byte of a block that is in `large_blocks`.
const LARGE_BLOCK: u8 = u8::MAX;
const MAX_SMALL_BLOCK_SIZE: usize = (LARGE_BLOCK as usize - 1) * WORD_SIZE;

/// For each granule of a region: 0, or the size in words of the block that starts there, or `LARGE_BLOCK`.
type Shadow = [AtomicU8; REGION_SIZE / GRANULE_SIZE];

pub struct BlockTable {
    /// Null for a region that has never had a block. A shadow is never freed.
    shadows: Box<[AtomicPtr<Shadow>]>,
    /// The size of each block that is larger than `MAX_SMALL_BLOCK_SIZE`, by its address.
    large_blocks: Mutex<BTreeMap<usize, usize>>,
}

impl BlockTable {
    pub fn new() -> Self {
        // SAFETY: a zeroed `AtomicPtr` is null. Only the pages that are written take memory.
        let shadows = unsafe { Box::new_zeroed_slice(REGION_COUNT).assume_init() };
        Self { shadows, large_blocks: Mutex::default() }
    }

    fn lock_large_blocks(&self) -> MutexGuard<'_, BTreeMap<usize, usize>> {
        self.large_blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn find_shadow_byte(&self, address: usize) -> Option<&AtomicU8> {
        // SAFETY: the pointer is null or a leaked box.
        let shadow = unsafe { self.shadows.get(address / REGION_SIZE)?.load(Ordering::Acquire).as_ref() }?;
        Some(&shadow[address % REGION_SIZE / GRANULE_SIZE])
    }

    #[cold]
    fn create_shadow_byte(&self, address: usize) -> Option<&AtomicU8> {
        let slot = self.shadows.get(address / REGION_SIZE)?;
        let _guard = self.lock_large_blocks();
        if slot.load(Ordering::Acquire).is_null() {
            // A zeroed `Shadow` is valid.
            slot.store(Box::into_raw(Box::<Shadow>::new_zeroed()).cast(), Ordering::Release);
        }
        self.find_shadow_byte(address)
    }

    #[inline]
    pub fn insert(&self, address: usize, size: usize) {
        let Some(byte) = self.find_shadow_byte(address).or_else(|| self.create_shadow_byte(address)) else {
            return;
        };
        if size > MAX_SMALL_BLOCK_SIZE {
            self.lock_large_blocks().insert(address, size);
            byte.store(LARGE_BLOCK, Ordering::Relaxed);
        } else {
            byte.store((size / WORD_SIZE) as u8, Ordering::Relaxed);
        }
    }

    /// Does nothing if no block starts at `address`.
    #[inline]
    pub fn remove(&self, address: usize) {
        let Some(byte) = self.find_shadow_byte(address) else { return };
        if byte.load(Ordering::Relaxed) == LARGE_BLOCK {
            self.lock_large_blocks().remove(&address);
        }
        byte.store(0, Ordering::Relaxed);
    }

    /// Returns the addresses of the block that contains `address`.
    pub fn find_block(&self, address: usize) -> Option<Range<usize>> {
        self.shadows.get(address / REGION_SIZE)?;
        let get_small_block = |start: usize| {
            let word_count = self.find_shadow_byte(start)?.load(Ordering::Relaxed);
            (word_count != 0 && word_count != LARGE_BLOCK)
                .then(|| start..start + usize::from(word_count) * WORD_SIZE)
        };
        let find_small_block = || {
            let lowest_start = address.saturating_sub(MAX_SMALL_BLOCK_SIZE);
            self.find_shadow_byte(address).or_else(|| self.find_shadow_byte(lowest_start))?;
            let starts = (lowest_start..=address - address % GRANULE_SIZE).rev().step_by(GRANULE_SIZE);
            starts.into_iter().find_map(get_small_block).filter(|block| block.contains(&address))
        };
        find_small_block().or_else(|| {
            let (&start, &size) = self.lock_large_blocks().range(..=address).next_back()?;
            Some(start..start + size).filter(|block| block.contains(&address))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_addresses_in_a_live_block_find_it() {
        let table = BlockTable::new();
        for size in [WORD_SIZE, 24, MAX_SMALL_BLOCK_SIZE, MAX_SMALL_BLOCK_SIZE + WORD_SIZE, 3 * REGION_SIZE] {
            // The block starts in the last granule of a region.
            let start = 5 * REGION_SIZE - GRANULE_SIZE;
            let (block, end) = (Some(start..start + size), start + size);
            table.insert(start, size);
            let found = [start - 1, start, end - 1, end, usize::MAX].map(|address| table.find_block(address));
            assert_eq!(found, [None, block.clone(), block, None, None]);
            table.remove(start);
            assert_eq!(table.find_block(start), None);
        }
    }
}
