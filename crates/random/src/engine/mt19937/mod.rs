//! MT19937, of Matsumoto and Nishimura ("Mersenne Twister", 1998).
//!
//! cuRAND lays each stream's block of 624 words out as 78 rows of eight, and outputs one row of each stream in turn.

mod jump;

use std::{
    array,
    sync::{Mutex, PoisonError},
};

use super::{ItemLayout, WordBuffer, WordSource, compute_seed_word};

pub const STREAM_COUNT: usize = 8192;
const N: usize = 624;
const M: usize = 397;
const TWIST: u32 = 0x9908_b0df;

type State = [u32; N];

/// Returns the word that follows 624 others, given the first, the second and the 398th of them.
#[inline(always)]
fn compute_next_word(first: u32, second: u32, middle: u32) -> u32 {
    let joined = first & 0x8000_0000 | second & 0x7fff_ffff;
    middle ^ joined >> 1 ^ if joined & 1 == 1 { TWIST } else { 0 }
}

vectorized! {
    /// Fills `words[N..]` with the continuation of the sequence in `words[..N]`.
    fn extend_sequence(words: &mut [u32]) {
        for start in (N..words.len()).step_by(N - M) {
            let (known, rest) = words.split_at_mut(start);
            let known = &known[start - N..];
            for (((out, first), second), middle) in rest.iter_mut().zip(known).zip(&known[1..]).zip(&known[M..]) {
                *out = compute_next_word(*first, *second, *middle);
            }
        }
    }
}

fn twist(state: &mut State) {
    let mut words = [*state, [0; N]];
    extend_sequence(words.as_flattened_mut());
    *state = words[1];
}

fn temper(mut word: u32) -> u32 {
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c_5680;
    word ^= word << 15 & 0xefc6_0000;
    word ^ word >> 18
}

/// Returns the indices in a block of the words of row `row_index`.
fn get_row_indices(row_index: usize) -> [usize; 8] {
    const STARTS: [usize; 11] = [1, 57, 114, 171, 227, 284, 341, 398, 454, 511, 568];
    match row_index.checked_sub(1) {
        None => [0, 113, 170, 283, 340, 397, 510, 567],
        Some(index) => array::from_fn(|lane| STARTS[index / 7] + 7 * lane + index % 7),
    }
}

/// Returns the initial state of `stream`, given that of the `previous` stream. Computing all states takes
/// most of a second, so the states of the last seed are cached.
fn get_initial_state(seed: u32, stream: usize, previous: Option<&State>) -> State {
    static CACHE: Mutex<(u32, Vec<State>)> = Mutex::new((0, Vec::new()));
    let (cached_seed, cached_states) = &mut *CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if stream == 0 && *cached_seed != seed {
        (*cached_seed, *cached_states) = (seed, Vec::new());
    }
    let state = cached_states.get(stream).filter(|_| *cached_seed == seed).copied().unwrap_or_else(|| {
        previous.map(jump::jump_to_next_stream).unwrap_or_else(|| {
            let mut state = [seed; N];
            (1..N).for_each(|index| state[index] = compute_seed_word(state[index - 1], index));
            twist(&mut state);
            state
        })
    });
    cached_states.extend((*cached_seed == seed && cached_states.len() == stream).then_some(state));
    state
}

pub struct Mt19937 {
    seed: u32,
    /// The current block of each stream that has been used.
    blocks: Vec<State>,
    cursor: usize,
    row: usize,
    buffer: WordBuffer<8>,
}

impl Mt19937 {
    pub fn new(seed: u32) -> Self {
        Self { seed, blocks: Vec::new(), cursor: 0, row: 0, buffer: WordBuffer::EMPTY }
    }
}

impl WordSource for Mt19937 {
    fn generate_words(&mut self, _: ItemLayout, out: &mut [u32]) {
        let mut word_indices = get_row_indices(self.row);
        self.buffer.fill(out, |words| {
            if self.cursor == self.blocks.len() {
                self.blocks.push(get_initial_state(self.seed, self.cursor, self.blocks.last()));
            }
            let block = &mut self.blocks[self.cursor];
            *words = word_indices.map(|index| temper(block[index]));
            if self.row == N / 8 - 1 {
                twist(block);
            }
            self.cursor = (self.cursor + 1) % STREAM_COUNT;
            if self.cursor == 0 {
                self.row = (self.row + 1) % (N / 8);
                word_indices = get_row_indices(self.row);
            }
        });
    }
}
