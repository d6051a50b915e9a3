//! Index arithmetic for bitmaps that have one bit for each byte of a 4 KiB page.

use std::ops::Range;

const WORDS_PER_PAGE: usize = 64;

/// Splits `range` at multiples of `size`. Yields each chunk's index and the offsets that `range` covers in it.
#[inline(always)]
pub fn split_into_parts(range: Range<u64>, size: u64) -> impl Iterator<Item = (u64, Range<u64>)> {
    (range.start / size..range.end.div_ceil(size)).map(move |index| {
        (index, range.start.saturating_sub(index * size)..size.min(range.end - index * size))
    })
}

/// Yields the index of each bitmap word that the page offset range `part` covers, and the mask of the covered
/// bits.
#[inline(always)]
pub fn split_into_words(part: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    let mask = |bits: Range<u64>| u64::MAX << bits.start & u64::MAX >> (64 - bits.end);
    split_into_parts(part, 64).map(move |(word, bits)| (word as usize % WORDS_PER_PAGE, mask(bits)))
}
