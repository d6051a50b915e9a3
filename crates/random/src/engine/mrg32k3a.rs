//! L'Ecuyer's MRG32k3a ("Good parameters and implementations for combined multiple recursive random number
//! generators", 1999). Its output words are in `1..=MODULUS_1`.

use std::array;

use super::{Interleaver, ItemLayout, WordSource, raise_to_power, split_offset};

const MODULUS_1: u64 = (1 << 32) - 209;
const MODULUS_2: u64 = (1 << 32) - 22_853;

type Matrix = [[u64; 3]; 3];

/// The state of an order-3 recurrence modulo `M`. Each vector has one word per stream, and the oldest vector
/// is first.
struct Component<const M: u64>([Vec<u32>; 3]);

impl<const M: u64> Component<M> {
    /// The coefficients of the three state words. The sum of their products with the words does not overflow.
    const COEFFICIENTS: [i64; 3] =
        if M == MODULUS_1 { [-810_728, 1_403_580, 0] } else { [-1_370_589, 0, 527_612] };

    fn apply_matrix(matrix: &Matrix, words: [u64; 3]) -> [u64; 3] {
        matrix.map(|row| (0..3).map(|index| row[index] * words[index] % M).sum::<u64>() % M)
    }

    fn compute_jump_matrix(step_count: u128) -> Matrix {
        let step = [
            [0, 1, 0],
            [0, 0, 1],
            Self::COEFFICIENTS.map(|coefficient| coefficient.rem_euclid(M as i64) as u64),
        ];
        raise_to_power([[1, 0, 0], [0, 1, 0], [0, 0, 1]], step, step_count, |a, b| {
            let columns = array::from_fn(|column| b.map(|row| row[column]));
            a.map(|row| Self::apply_matrix(&columns, row))
        })
    }

    fn new(seeds: [u32; 3], stream_count: usize, rounds: u64) -> Self {
        let stream_jump = Self::compute_jump_matrix(1 << 76);
        let mut words = Self::apply_matrix(
            &Self::compute_jump_matrix(rounds.into()),
            seeds.map(|seed| u64::from(seed) * 12_345 % M),
        );
        let mut state: [Vec<u32>; 3] = array::from_fn(|_| Vec::with_capacity(stream_count));
        for _ in 0..stream_count {
            state.iter_mut().zip(words).for_each(|(stream_words, word)| stream_words.push(word as u32));
            words = Self::apply_matrix(&stream_jump, words);
        }
        Self(state)
    }

    #[inline(always)]
    fn step(a: &mut [u32], b: &mut [u32], c: &mut [u32]) {
        let reduce = |x: u64| (x >> 32) * ((1 << 32) - M) + (x & 0xffff_ffff);
        let coefficients = Self::COEFFICIENTS.map(i64::unsigned_abs);
        for ((a, b), c) in a.iter_mut().zip(b).zip(c) {
            let negated = u64::from(M as u32 - *a);
            let sum = reduce(reduce(
                coefficients[0] * negated + coefficients[1] * u64::from(*b) + coefficients[2] * u64::from(*c),
            ));
            (*a, *b, *c) = (*b, *c, if sum >= M { sum - M } else { sum } as u32);
        }
    }
}

pub struct Mrg32k3a {
    first: Component<MODULUS_1>,
    second: Component<MODULUS_2>,
    interleaver: Interleaver,
}

impl Mrg32k3a {
    pub fn new(seed: u64, stream_count: usize, offset: u64) -> Self {
        let (x, y) =
            if seed == 0 { (1, 1) } else { (seed as u32 ^ 0x5555_5555, (seed >> 32) as u32 ^ 0xaaaa_aaaa) };
        let (rounds, cursor) = split_offset(offset, stream_count);
        let (first, second) = (
            Component::new([x, y, x], stream_count, rounds),
            Component::new([y, x, y], stream_count, rounds),
        );
        let mut engine = Self { first, second, interleaver: Interleaver::new(stream_count) };
        engine.generate_words(ItemLayout::WORD, &mut vec![0; cursor]);
        engine
    }
}

impl WordSource for Mrg32k3a {
    fn generate_words(&mut self, item: ItemLayout, out: &mut [u32]) {
        self.interleaver.interleave(item, out, |stream_range, out| {
            let [first, second] = [&mut self.first.0, &mut self.second.0].map(|component| {
                component.each_mut().map(|stream_words| &mut stream_words[stream_range.clone()])
            });
            step(first, second, out);
        });
    }
}

vectorized! {
    fn step(first: [&mut [u32]; 3], second: [&mut [u32]; 3], out: &mut [u32]) {
        let ([a, b, first_newest], [c, d, second_newest]) = (first, second);
        Component::<MODULUS_1>::step(a, b, first_newest);
        Component::<MODULUS_2>::step(c, d, second_newest);
        for ((out, p), q) in out.iter_mut().zip(first_newest).zip(second_newest) {
            *out = p.wrapping_sub(*q).wrapping_add(if *p <= *q { MODULUS_1 as u32 } else { 0 });
        }
    }
}
