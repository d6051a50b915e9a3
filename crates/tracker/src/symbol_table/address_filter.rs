//! Prefilter for pointer scanning: one bit per 32 MiB of address space. `may_contain(word)` can return a false
//! positive, but never a false negative for a range that was passed to `insert_range`.

use std::ops::RangeInclusive;

/// The base-2 logarithm of the bytes per bit. A granule is 32 MiB, so that even the largest allocation sets few bits.
const GRANULE_BITS: u32 = 25;
const GRANULE_COUNT: usize = 1 << 16;
const BLOCK_BYTES: usize = 1024;

pub struct AddressFilter {
    lowest: u64,
    highest: u64,
    /// One bit for each granule, modulo `GRANULE_COUNT`. The bounds alone are not enough: host pointers lie between
    /// them too, and the unused part of a kernel argument may hold thousands.
    granules: Box<[u64; GRANULE_COUNT / 64]>,
}

impl Default for AddressFilter {
    fn default() -> Self {
        Self { lowest: u64::MAX, highest: 0, granules: Box::new([0; _]) }
    }
}

/// Returns the index of the word that holds the bit of `granule`, and the mask of that bit.
fn locate_bit(granule: u64) -> (usize, u64) {
    (granule as usize % GRANULE_COUNT / 64, 1 << (granule % 64))
}

impl AddressFilter {
    pub fn insert_range(&mut self, addresses: RangeInclusive<u64>) {
        let (first, last) = addresses.into_inner();
        (self.lowest, self.highest) = (self.lowest.min(first), self.highest.max(last));
        for (index, bit) in (first >> GRANULE_BITS..=last >> GRANULE_BITS).take(GRANULE_COUNT).map(locate_bit)
        {
            self.granules[index] |= bit;
        }
    }

    #[inline]
    pub fn may_contain(&self, word: u64) -> bool {
        let (index, bit) = locate_bit(word >> GRANULE_BITS);
        (self.granules[index] & bit != 0) & (word >= self.lowest) & (word <= self.highest)
    }

    /// Calls `on_match` with the offset and the value of each aligned word of `bytes` that may be an address.
    #[inline]
    pub fn scan(&self, bytes: &[u8], mut on_match: impl FnMut(usize, u64)) {
        // Testing every 32-bit half as if it were a high half vectorizes with the baseline instruction set.
        let (lowest, highest) = ((self.lowest >> 32) as u32, (self.highest >> 32) as u32);
        let is_in_bounds =
            |half: &[u8; 4]| u32::from_le_bytes(*half).wrapping_sub(lowest) <= highest.wrapping_sub(lowest);
        for (block_index, block) in bytes.chunks(BLOCK_BYTES).enumerate() {
            if block.as_chunks().0.iter().fold(0, |any, half| any | u32::from(is_in_bounds(half))) != 0 {
                for (index, word) in
                    block.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).enumerate()
                {
                    if self.may_contain(word) {
                        on_match(block_index * BLOCK_BYTES + index * 8, word);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn scan_finds_every_inserted_address(
            ranges in prop::collection::vec((any::<u64>(), 0..64_u32, any::<u64>(), 0..64_u32), 1..4),
            (offset, word_index, len) in (any::<u64>(), 0..300_usize, 0..20_usize),
        ) {
            let mut filter = AddressFilter::default();
            let ranges = Vec::from_iter(ranges.into_iter().map(|(base, base_shift, size, size_shift)| {
                (base >> base_shift, (base >> base_shift).saturating_add(size >> size_shift))
            }));
            ranges.iter().for_each(|&(first, last)| filter.insert_range(first..=last));
            for (first, last) in ranges {
                for address in [first, last, first + offset % (last - first).max(1)] {
                    let bytes = [vec![0xa5; word_index * 8], address.to_le_bytes().into(), vec![0xa5; len]].concat();
                    let mut matches = Vec::new();
                    filter.scan(&bytes, |offset, word| matches.push((offset, word)));
                    prop_assert!(matches.contains(&(word_index * 8, address)));
                }
            }
        }
    }

    #[test]
    fn pointer_between_two_ranges_is_rejected() {
        let mut filter = AddressFilter::default();
        [0x7e00_0000_0000, 0x7f00_0000_0000]
            .into_iter()
            .for_each(|base| filter.insert_range(base..=base + 4096));
        assert!(!filter.may_contain(0x7e80_0000_0000));
    }
}
