//! Philox4x32-10, of Salmon, Moraes, Dror and Shaw ("Parallel random numbers: as easy as 1, 2, 3", 2011).
//!
//! A stream generates a *group* of four values at a time, from one block of four words or from two.

use super::{ItemLayout, WordSource, interleave, split_offset};
use crate::distribution::Sampler;

const GROUP_LEN: usize = 4;

pub struct Philox {
    key: [u32; 2],
    /// The counter of each stream's next block.
    counters: Vec<u64>,
    cursor: usize,
    /// The number of values of the current group that have been returned.
    pub consumed_count: usize,
}

impl Philox {
    pub fn new(seed: u64, stream_count: usize, offset: u64) -> Self {
        let (rounds, cursor) = split_offset(offset / GROUP_LEN as u64, stream_count);
        let mut counters = vec![rounds; stream_count];
        counters[..cursor].fill(rounds + 1);
        Self {
            key: [seed as u32, (seed >> 32) as u32],
            counters,
            cursor,
            consumed_count: offset as usize % GROUP_LEN,
        }
    }

    /// Fills `out` with values of `value_size` bytes, and returns the number of groups that were completed.
    pub fn fill(&mut self, sampler: &mut Sampler, value_size: usize, out: &mut [u8]) -> usize {
        let completed_group_count = (self.consumed_count + out.len() / value_size) / GROUP_LEN;
        let (head, rest) =
            out.split_at_mut(out.len().min((GROUP_LEN - self.consumed_count) % GROUP_LEN * value_size));
        let (full_groups, tail) = rest.split_at_mut(rest.len() - rest.len() % (GROUP_LEN * value_size));
        self.fill_from_group(sampler, value_size, head);
        sampler.fill(self, full_groups);
        self.fill_from_group(sampler, value_size, tail);
        completed_group_count
    }

    /// Fills `out` from the current group. The next call recomputes an incomplete group with its own
    /// distribution.
    fn fill_from_group(&mut self, sampler: &mut Sampler, value_size: usize, out: &mut [u8]) {
        if out.is_empty() {
            return;
        }
        let (cursor, counter) = (self.cursor, self.counters[self.cursor]);
        let group = &mut [0; GROUP_LEN * 8][..GROUP_LEN * value_size];
        sampler.fill(self, group);
        out.copy_from_slice(&group[self.consumed_count * value_size..][..out.len()]);
        self.consumed_count = (self.consumed_count + out.len() / value_size) % GROUP_LEN;
        if self.consumed_count != 0 {
            (self.cursor, self.counters[cursor]) = (cursor, counter);
        }
    }
}

impl WordSource for Philox {
    fn generate_words(&mut self, item: ItemLayout, out: &mut [u32]) {
        let blocks_per_group = item.word_count / item.value_count;
        interleave(&mut self.cursor, self.counters.len(), 4 * blocks_per_group, out, |stream_range, out| {
            let (first_stream, counters, out) =
                (stream_range.start as u32, &mut self.counters[stream_range], out.as_chunks_mut().0);
            let encrypt = if blocks_per_group == 1 { encrypt_groups::<1> } else { encrypt_groups::<2> };
            encrypt(self.key, first_stream, counters, out);
        });
    }
}

#[inline(always)]
fn encrypt_counter(mut key: [u32; 2], mut x: [u32; 4]) -> [u32; 4] {
    for _ in 0..10 {
        let (p, q) = (u64::from(x[0]) * 0xd251_1f53, u64::from(x[2]) * 0xcd9e_8d57);
        x = [(q >> 32) as u32 ^ x[1] ^ key[0], q as u32, (p >> 32) as u32 ^ x[3] ^ key[1], p as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    x
}

vectorized! {
    fn encrypt_groups<const BLOCKS: usize>(
        key: [u32; 2],
        first_stream: u32,
        counters: &mut [u64],
        out: &mut [[u32; 4]],
    ) {
        for position in 0..BLOCKS {
            let groups = out.as_chunks_mut::<BLOCKS>().0;
            for (index, (counter, group)) in counters.iter_mut().zip(groups).enumerate() {
                let stream = first_stream.wrapping_add(index as u32);
                group[position] = encrypt_counter(key, [*counter as u32, (*counter >> 32) as u32, stream, 0]);
                *counter = counter.wrapping_add(1);
            }
        }
    }
}
