//! Jumps 2^2048 words ahead, as Haramoto and others describe ("Efficient jump ahead for F2-linear random number
//! generators", 2008): by the remainder of x^(2^2048) modulo the characteristic polynomial.

use std::{collections::BTreeSet, sync::LazyLock};

use super::{M, N, State, TWIST, extend_sequence};

const DEGREE: usize = 19_937;
/// The number of adjacent coefficients that are applied at once.
const WINDOW_LEN: usize = 3;
const SEQUENCE_LEN: usize = DEGREE + N + WINDOW_LEN;

/// Returns the exponents of the characteristic polynomial, from its closed form in the MT19937 paper.
fn compute_characteristic_polynomial() -> BTreeSet<usize> {
    (0..32).fold(BTreeSet::from([0]), |sum, bit| {
        let multiply_by_term = |degree: usize| {
            sum.iter().map(|exponent| exponent + degree - usize::from(bit < 31)).collect::<BTreeSet<_>>()
        };
        &(&multiply_by_term(N) ^ &multiply_by_term(M))
            ^ &BTreeSet::from_iter((TWIST >> bit & 1 == 1).then_some(0))
    })
}

/// Returns the coefficients of the jump polynomial as a bit vector, lowest degree first.
fn compute_jump_polynomial() -> Vec<u64> {
    const WORD_COUNT: usize = DEGREE.div_ceil(64);
    // The second exponent is far enough below the first for this many words to be reduced at once.
    const STRIDE: usize = 8;
    let exponents = Vec::from_iter(compute_characteristic_polynomial());
    let mut words = vec![0_u64; 2 * WORD_COUNT + 2 * STRIDE];
    words[0] = 2;
    for _ in 0..2048 {
        for index in (0..WORD_COUNT).rev() {
            [words[2 * index], words[2 * index + 1]] =
                [words[index] as u32, (words[index] >> 32) as u32].map(spread_bits);
        }
        for quotient_index in (0..WORD_COUNT).step_by(STRIDE).rev() {
            let top = &words[quotient_index + DEGREE / 64..];
            let mut quotient = [0; STRIDE + 2];
            (0..STRIDE).for_each(|index| {
                quotient[index + 1] = top[index] >> (DEGREE % 64) | top[index + 1] << (64 - DEGREE % 64)
            });
            for exponent in &exponents {
                let (target, shift) =
                    (&mut words[quotient_index + exponent / 64..][..=STRIDE], exponent % 64);
                (0..=STRIDE).for_each(|index| {
                    target[index] ^= quotient[index + 1] << shift | quotient[index] >> 1 >> (63 - shift)
                });
            }
        }
    }
    words
}

/// Squares a polynomial over GF(2), which inserts a zero after each bit.
fn spread_bits(bits: u32) -> u64 {
    let masks = [
        0x0000_ffff_0000_ffff,
        0x00ff_00ff_00ff_00ff,
        0x0f0f_0f0f_0f0f_0f0f,
        0x3333_3333_3333_3333,
        0x5555_5555_5555_5555,
    ];
    masks
        .iter()
        .zip([16, 8, 4, 2, 1])
        .fold(bits.into(), |bits: u64, (mask, shift)| (bits | bits << shift) & mask)
}

/// For each window of coefficients that starts with a one, the offset of its block in the `sums` of
/// `jump_to_next_stream`.
static TERMS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let polynomial = compute_jump_polynomial();
    let get_bit = |index: usize| (polynomial[index / 64] >> (index % 64) & 1) as usize;
    let (mut terms, mut search_start) = (Vec::new(), 0);
    while let Some(index) = (search_start..DEGREE).find(|index| get_bit(*index) == 1) {
        let pattern: usize =
            (1..WINDOW_LEN).map(|distance| get_bit(index + distance) << (distance - 1)).sum();
        terms.push((pattern * SEQUENCE_LEN + index) as u32);
        search_start = index + WINDOW_LEN;
    }
    terms
});

/// Returns the state 2^2048 words after `state`: the XOR of the blocks that start at each exponent of the
/// jump polynomial.
pub fn jump_to_next_stream(state: &State) -> State {
    let mut sums = vec![0; SEQUENCE_LEN << (WINDOW_LEN - 1)];
    sums[..N].copy_from_slice(state);
    extend_sequence(&mut sums[..SEQUENCE_LEN]);
    sum_blocks(&mut sums, &TERMS)
}

vectorized! {
    fn sum_blocks(sums: &mut [u32], terms: &[u32]) -> State {
        /// The number of words that fit in vector registers.
        const PART_LEN: usize = 208;
        for pattern in 1..1_usize << (WINDOW_LEN - 1) {
            let (earlier, rest) = sums.split_at_mut(pattern * SEQUENCE_LEN);
            let top = pattern.ilog2() as usize;
            let lower = &earlier[(pattern - (1 << top)) * SEQUENCE_LEN..];
            let shifted = &earlier[top + 1..SEQUENCE_LEN];
            rest.iter_mut().zip(lower).zip(shifted).for_each(|((sum, lower), shifted)| *sum = lower ^ shifted);
        }
        let mut state = [0; N];
        for terms in terms.chunks(64) {
            for (part_index, part) in state.as_chunks_mut::<PART_LEN>().0.iter_mut().enumerate() {
                let mut total = *part;
                for term in terms {
                    let block = &sums[*term as usize + part_index * PART_LEN..][..PART_LEN];
                    (0..PART_LEN).for_each(|index| total[index] ^= block[index]);
                }
                *part = total;
            }
        }
        state
    }
}
