//! MTGP, of Saito and Matsumoto ("Variants of Mersenne Twister suitable for graphic processors", 2013).
//!
//! Each stream has its own parameter set. In one *round*, each stream generates a block of 256 words.

use std::array;

use super::{ItemLayout, WordBuffer, WordSource, compute_seed_word};

const STATE_LEN: usize = 351;
const BLOCK_LEN: usize = 256;
/// Selects the bits of the first word that belong to the state.
const FIRST_WORD_MASK: u32 = 0xfff8_0000;

struct Stream {
    /// The index of the middle term of the recurrence. The paper calls it the pick-up position.
    middle_index: usize,
    shifts: [u32; 2],
    recursion: [u32; 4],
    tempering: [u32; 4],
    state: [u32; STATE_LEN],
}

impl Stream {
    fn new(parameters: &str, seed: u32) -> Self {
        let mut fields = parameters.split(' ');
        let mut parse_field = |radix| {
            fields
                .next()
                .and_then(|text| u32::from_str_radix(text, radix).ok())
                .expect("each row of mtgp32.txt has 11 numeric fields")
        };
        let (middle_index, shifts) = (parse_field(10) as usize, [parse_field(10), parse_field(10)]);
        let [recursion, tempering]: [[u32; 4]; 2] = array::from_fn(|_| array::from_fn(|_| parse_field(16)));
        let hidden_seed = recursion[2] ^ recursion[3] << 16;
        let mixed = hidden_seed.wrapping_add(hidden_seed >> 16);
        let mut state = [u32::from_ne_bytes([mixed.wrapping_add(mixed >> 8) as u8; 4]); STATE_LEN];
        (state[0], state[1]) = (seed, hidden_seed);
        (1..STATE_LEN).for_each(|index| state[index] ^= compute_seed_word(state[index - 1], index));
        Self { middle_index, shifts, recursion, tempering, state }
    }
}

/// Multiplies the low four bits of `bits` by the matrix `rows`, over GF(2).
#[inline(always)]
fn multiply_by_matrix(bits: u32, rows: [u32; 4]) -> u32 {
    (0..4).fold(0, |sum, bit| sum ^ if bits >> bit & 1 == 1 { rows[bit] } else { 0 })
}

vectorized! {
    fn generate_block(stream: &mut Stream, out: &mut [u32; BLOCK_LEN]) {
        let &mut Stream { middle_index, shifts, recursion, tempering, ref mut state } = stream;
        let (middle_words, mut new_words) = (&state[middle_index - 1..][..BLOCK_LEN + 1], [0; BLOCK_LEN]);
        for index in 0..BLOCK_LEN {
            let x = state[index] & FIRST_WORD_MASK ^ state[index + 1];
            let y = x ^ x.wrapping_shl(shifts[0]) ^ middle_words[index + 1].wrapping_shr(shifts[1]);
            let t = middle_words[index] ^ middle_words[index] >> 16;
            new_words[index] = y ^ multiply_by_matrix(y, recursion);
            out[index] = new_words[index] ^ multiply_by_matrix(t ^ t >> 8, tempering);
        }
        state.copy_within(BLOCK_LEN.., 0);
        state[STATE_LEN - BLOCK_LEN..].copy_from_slice(&new_words);
    }
}

pub struct Mtgp32 {
    seed: u32,
    stream_count: usize,
    /// The seeded streams. Each stream is seeded on first use.
    streams: Vec<Stream>,
    remaining_parameters: std::str::Lines<'static>,
    next_stream_index: usize,
    buffer: WordBuffer<BLOCK_LEN>,
    /// The unused words of the previous seed, in reverse order. They are returned before any new word.
    carried_words: Vec<u32>,
}

impl Mtgp32 {
    pub fn new(seed: u64, stream_count: usize, mut carried_words: Vec<u32>) -> Self {
        carried_words.reverse();
        let (seed, remaining_parameters) = ((seed ^ seed >> 32) as u32, include_str!("mtgp32.txt").lines());
        Self {
            seed,
            stream_count,
            streams: Vec::new(),
            remaining_parameters,
            next_stream_index: 0,
            buffer: WordBuffer::EMPTY,
            carried_words,
        }
    }

    fn count_remaining_in_round(&self) -> usize {
        self.carried_words.len()
            + self.buffer.remaining().len()
            + (self.stream_count - self.next_stream_index) % self.stream_count * BLOCK_LEN
    }

    pub fn can_continue_with(&self, stream_count: usize) -> bool {
        stream_count == self.stream_count || self.count_remaining_in_round() == 0
    }

    /// Returns the remaining words of the current round. A device generates a whole round at once, and keeps
    /// it when the seed changes.
    pub fn drain_round(mut self) -> Vec<u32> {
        let mut remaining_words = vec![0; self.count_remaining_in_round()];
        self.generate_words(ItemLayout::WORD, &mut remaining_words);
        remaining_words
    }
}

impl WordSource for Mtgp32 {
    fn generate_words(&mut self, _: ItemLayout, out: &mut [u32]) {
        let (carried_out, out) = out.split_at_mut(out.len().min(self.carried_words.len()));
        carried_out.fill_with(|| self.carried_words.pop().expect("carried_out.len() <= carried_words.len()"));
        self.buffer.fill(out, |words| {
            if self.next_stream_index == self.streams.len() {
                let parameters = self
                    .remaining_parameters
                    .find(|line| !line.starts_with('#'))
                    .expect("mtgp32.txt has 200 parameter sets, and stream_count is at most 192");
                self.streams
                    .push(Stream::new(parameters, self.seed.wrapping_add(self.next_stream_index as u32 + 1)));
            }
            generate_block(&mut self.streams[self.next_stream_index], words);
            self.next_stream_index = (self.next_stream_index + 1) % self.stream_count;
        });
    }
}
