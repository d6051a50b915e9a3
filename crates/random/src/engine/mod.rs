//! The random number engines. Each has many subsequences, called *streams*, which cuRAND interleaves in an
//! order that depends on the engine.

pub mod mrg32k3a;
pub mod mt19937;
pub mod mtgp32;
pub mod philox;
pub mod sobol;
pub mod xorwow;

use std::ops::Range;

/// The layout of an *item*, the unit that a distribution draws: one value, or a pair of normal values.
#[derive(Clone, Copy, Debug)]
pub struct ItemLayout {
    pub word_count: usize,
    pub value_count: usize,
    /// Whether a stream generates two items at once, and caches the second for its next turn.
    pub is_generated_in_pairs: bool,
}

impl ItemLayout {
    const WORD: Self = Self { word_count: 1, value_count: 1, is_generated_in_pairs: false };
}

pub trait WordSource {
    /// Fills `out` with the concatenated words of the next items.
    fn generate_words(&mut self, item: ItemLayout, out: &mut [u32]);
}

/// Assigns the items of `out` to streams in round-robin order, starting at `cursor`. `generate` receives a
/// range of adjacent streams and a buffer for one item from each.
fn interleave(
    cursor: &mut usize,
    stream_count: usize,
    item_len: usize,
    mut out: &mut [u32],
    mut generate: impl FnMut(Range<usize>, &mut [u32]),
) {
    while !out.is_empty() {
        let count = (out.len() / item_len).min(stream_count - *cursor);
        generate(
            *cursor..*cursor + count,
            out.split_off_mut(..count * item_len).expect("count * item_len <= out.len()"),
        );
        *cursor = (*cursor + count) % stream_count;
    }
}

/// Interleaves the items of streams that each generate one word at a time.
struct Interleaver {
    cursor: usize,
    /// For each stream, the cached second item of a pair.
    cached_words: Vec<Option<u32>>,
}

impl Interleaver {
    fn new(stream_count: usize) -> Self {
        Self { cursor: 0, cached_words: vec![None; stream_count] }
    }

    /// `step` generates one word from each stream in a range.
    fn interleave(
        &mut self,
        item: ItemLayout,
        out: &mut [u32],
        mut step: impl FnMut(Range<usize>, &mut [u32]),
    ) {
        let stream_count = self.cached_words.len();
        interleave(&mut self.cursor, stream_count, item.word_count, out, |stream_range, mut out| {
            if item.word_count == 1 && !item.is_generated_in_pairs {
                return step(stream_range, out);
            }
            let mut words = vec![0; stream_range.len()];
            if !item.is_generated_in_pairs {
                for position in 0..item.word_count {
                    step(stream_range.clone(), &mut words);
                    out.chunks_exact_mut(item.word_count)
                        .zip(&words)
                        .for_each(|(item, word)| item[position] = *word);
                }
                return;
            }
            let mut first_stream = stream_range.start;
            for cached_words in
                self.cached_words[stream_range].chunk_by_mut(|a, b| a.is_some() == b.is_some())
            {
                let (stream_range, out) = (
                    first_stream..first_stream + cached_words.len(),
                    out.split_off_mut(..cached_words.len()).expect("out has one word for each stream"),
                );
                first_stream = stream_range.end;
                if cached_words[0].is_some() {
                    out.iter_mut()
                        .zip(cached_words)
                        .for_each(|(out, cached_word)| *out = cached_word.take().unwrap_or_default());
                } else {
                    step(stream_range.clone(), out);
                    step(stream_range, &mut words[..cached_words.len()]);
                    cached_words
                        .iter_mut()
                        .zip(&words)
                        .for_each(|(cached_word, word)| *cached_word = Some(*word));
                }
            }
        });
    }
}

/// Splits `offset` items into the number of complete rounds and the index of the stream whose turn is next.
fn split_offset(offset: u64, stream_count: usize) -> (u64, usize) {
    (offset / stream_count as u64, (offset % stream_count as u64) as usize)
}

/// Returns the linear map `step` raised to `exponent`, by repeated squaring.
fn raise_to_power<M: Clone>(
    identity: M,
    mut step: M,
    mut exponent: u128,
    multiply: impl Fn(&M, &M) -> M,
) -> M {
    let mut result = identity;
    while exponent > 0 {
        if exponent & 1 == 1 {
            result = multiply(&step, &result);
        }
        exponent >>= 1;
        step = multiply(&step, &step);
    }
    result
}

/// The seeding recurrence of the Mersenne Twisters.
fn compute_seed_word(previous: u32, position: usize) -> u32 {
    (previous ^ previous >> 30).wrapping_mul(1_812_433_253).wrapping_add(position as u32)
}

/// A buffer for an engine that generates `N` words at a time.
struct WordBuffer<const N: usize> {
    words: [u32; N],
    consumed_count: usize,
}

impl<const N: usize> WordBuffer<N> {
    const EMPTY: Self = Self { words: [0; N], consumed_count: N };

    fn remaining(&self) -> &[u32] {
        &self.words[self.consumed_count..]
    }

    fn fill(&mut self, out: &mut [u32], mut generate: impl FnMut(&mut [u32; N])) {
        let (head, out) = out.split_at_mut(out.len().min(N - self.consumed_count));
        head.copy_from_slice(&self.remaining()[..head.len()]);
        self.consumed_count += head.len();
        let (full_blocks, tail) = out.as_chunks_mut();
        full_blocks.iter_mut().for_each(&mut generate);
        if !tail.is_empty() {
            generate(&mut self.words);
            self.consumed_count = tail.len();
            tail.copy_from_slice(&self.words[..self.consumed_count]);
        }
    }
}
