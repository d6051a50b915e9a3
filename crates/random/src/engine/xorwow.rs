//! Marsaglia's XORWOW ("Xorshift RNGs", 2003): a xorshift of five words, plus a counter.

use std::{array, sync::LazyLock};

use super::{Interleaver, ItemLayout, WordSource, raise_to_power, split_offset};

const COUNTER_STEP: u32 = 362_437;
const SEED_STEP: u64 = 3_133_713;

type XorshiftState = [u32; 5];

#[inline(always)]
fn step_xorshift([a, b, c, d, e]: XorshiftState) -> XorshiftState {
    let t = a ^ a >> 2;
    [b, c, d, e, e ^ e << 4 ^ t ^ t << 1]
}

fn create_initial_state(seed: u64) -> (XorshiftState, u32) {
    let a = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1_099_087_573);
    let b = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531);
    let words = [
        a.wrapping_add(123_456_789),
        a ^ 362_436_069,
        b.wrapping_add(521_288_629),
        b ^ 88_675_123,
        a.wrapping_add(5_783_321),
    ];
    (words, a.wrapping_add(b).wrapping_add(6_615_241))
}

/// A linear map of the five state words over GF(2), as a lookup table for each of their 40 nibbles.
#[derive(Clone)]
struct JumpMatrix(Vec<[XorshiftState; 16]>);

fn xor(a: XorshiftState, b: XorshiftState) -> XorshiftState {
    array::from_fn(|index| a[index] ^ b[index])
}

impl JumpMatrix {
    fn from_map(map: impl Fn(XorshiftState) -> XorshiftState) -> Self {
        let images = (0..40).map(|nibble| {
            let mut images = [[0; 5]; 16];
            for bit in 0..4 {
                let mut unit = [0; 5];
                unit[nibble / 8] = 1 << (nibble % 8 * 4 + bit);
                let image = map(unit);
                (0..1 << bit).for_each(|lower| images[1 << bit | lower] = xor(images[lower], image));
            }
            images
        });
        Self(images.collect())
    }

    fn from_step_count(step_count: u128) -> Self {
        raise_to_power(Self::from_map(|words| words), Self::from_map(step_xorshift), step_count, |a, b| {
            Self::from_map(|words| a.apply(b.apply(words)))
        })
    }

    fn apply(&self, words: XorshiftState) -> XorshiftState {
        let mut sum = [0; 5];
        for (tables, word) in self.0.as_chunks::<8>().0.iter().zip(words) {
            for (nibble, table) in tables.iter().enumerate() {
                sum = xor(sum, table[(word >> (4 * nibble) & 15) as usize]);
            }
        }
        sum
    }
}

pub struct Xorwow {
    /// The five xorshift words and the counter. Each vector has one element per stream.
    state: [Vec<u32>; 6],
    interleaver: Interleaver,
}

impl Xorwow {
    /// If `is_seeded_per_stream` is set, each stream has its own seed. Otherwise the streams are subsequences
    /// of one sequence, 2^67 steps apart.
    pub fn new(seed: u64, stream_count: usize, offset: u64, is_seeded_per_stream: bool) -> Self {
        static STREAM_JUMP: LazyLock<JumpMatrix> = LazyLock::new(|| JumpMatrix::from_step_count(1 << 67));
        let (rounds, cursor) = split_offset(offset, stream_count);
        let offset_jump = JumpMatrix::from_step_count(rounds.into());
        let create_stream_state = |stream: usize| {
            let (words, counter) = create_initial_state(seed.wrapping_add(SEED_STEP * stream as u64));
            (offset_jump.apply(words), counter.wrapping_add(COUNTER_STEP.wrapping_mul(rounds as u32)))
        };
        let mut state: [Vec<u32>; 6] = array::from_fn(|_| Vec::with_capacity(stream_count));
        let (mut words, mut counter) = create_stream_state(0);
        for stream in 1..=stream_count {
            state
                .iter_mut()
                .zip(words.into_iter().chain([counter]))
                .for_each(|(stream_words, word)| stream_words.push(word));
            (words, counter) = if is_seeded_per_stream {
                create_stream_state(stream)
            } else {
                (STREAM_JUMP.apply(words), counter)
            };
        }
        let mut engine = Self { state, interleaver: Interleaver::new(stream_count) };
        engine.generate_words(ItemLayout::WORD, &mut vec![0; cursor]);
        engine
    }
}

impl WordSource for Xorwow {
    fn generate_words(&mut self, item: ItemLayout, out: &mut [u32]) {
        self.interleaver.interleave(item, out, |stream_range, out| {
            let [a, b, c, d, e, counters] =
                self.state.each_mut().map(|stream_words| &mut stream_words[stream_range.clone()]);
            step(a, b, c, d, e, counters, out);
        });
    }
}

vectorized! {
    fn step(a: &mut [u32], b: &mut [u32], c: &mut [u32], d: &mut [u32], e: &mut [u32], counters: &mut [u32], out: &mut [u32]) {
        assert!([a.len(), b.len(), c.len(), d.len(), e.len(), counters.len()].iter().all(|len| *len == out.len()));
        for index in 0..out.len() {
            [a[index], b[index], c[index], d[index], e[index]] =
                step_xorshift([a[index], b[index], c[index], d[index], e[index]]);
            counters[index] = counters[index].wrapping_add(COUNTER_STEP);
            out[index] = e[index].wrapping_add(counters[index]);
        }
    }
}
