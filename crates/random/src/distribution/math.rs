//! Elementary functions without branches or fused multiply-adds, so that they vectorize and round identically
//! on every CPU. With `FULL_PRECISION` the error is a few `f64` ulps. Without it, the error is well below one
//! `f32` ulp.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

/// Adding this constant to an `f64` leaves the nearest integer in the low bits of the sum.
const ROUNDING_BIAS: f64 = (3_u64 << 51) as f64;

/// 1/0!, 1/1!, 1/2! and so on.
const INVERSE_FACTORIALS: [f64; 18] = {
    let (mut inverses, mut factorial, mut n) = ([1.0; 18], 1.0, 1);
    while n < 18 {
        factorial *= n as f64;
        inverses[n] = 1.0 / factorial;
        n += 1;
    }
    inverses
};

#[inline(always)]
fn evaluate_polynomial(x: f64, term_count: usize, coefficient: impl Fn(usize) -> f64) -> f64 {
    let mut sum = coefficient(term_count - 1);
    for power in (0..term_count - 1).rev() {
        sum = sum * x + coefficient(power);
    }
    sum
}

/// The natural logarithm. `x` must be positive and not subnormal.
#[inline(always)]
pub fn ln<const FULL_PRECISION: bool>(x: f64) -> f64 {
    let exponent = (x.to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits())) >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub(exponent << 52).wrapping_add(1f64.to_bits()));
    let exponent = f64::from_bits(ROUNDING_BIAS.to_bits() | exponent) - (ROUNDING_BIAS + 1023.0);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let term_count = if FULL_PRECISION { 11 } else { 6 };
    exponent * LN_2 + ratio * evaluate_polynomial(ratio * ratio, term_count, |n| 2.0 / (2 * n + 1) as f64)
}

#[inline(always)]
pub fn exp<const FULL_PRECISION: bool>(x: f64) -> f64 {
    /// ln 2 in two parts, of which the first has few enough bits to be multiplied exactly.
    const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    let x = x.clamp(-750.0, 750.0);
    let rounded = x * LOG2_E + ROUNDING_BIAS;
    let remainder = x - (rounded - ROUNDING_BIAS) * LN_2_PARTS[0] - (rounded - ROUNDING_BIAS) * LN_2_PARTS[1];
    // The power of two is split into two factors, because one exponent cannot represent subnormal or
    // overflowing results.
    let biased = rounded.to_bits().wrapping_add(2 * 1023) & 0xfff;
    let (first, second) = (f64::from_bits(biased >> 1 << 52), f64::from_bits((biased + 1) >> 1 << 52));
    evaluate_polynomial(remainder, if FULL_PRECISION { 14 } else { 10 }, |n| INVERSE_FACTORIALS[n])
        * first
        * second
}

/// The sine and cosine of π times `x`.
#[inline(always)]
pub fn sin_cos_pi<const FULL_PRECISION: bool>(x: f64) -> (f64, f64) {
    let rounded = 2.0 * x + ROUNDING_BIAS;
    let (quadrant, angle) = (rounded.to_bits(), (x - 0.5 * (rounded - ROUNDING_BIAS)) * PI);
    let term_count = if FULL_PRECISION { 9 } else { 6 };
    let sin = angle * evaluate_polynomial(-angle * angle, term_count, |n| INVERSE_FACTORIALS[2 * n + 1]);
    let cos = evaluate_polynomial(-angle * angle, term_count, |n| INVERSE_FACTORIALS[2 * n]);
    let (sin, cos) = if quadrant & 1 == 1 { (cos, -sin) } else { (sin, cos) };
    if quadrant & 2 == 2 { (-sin, -cos) } else { (sin, cos) }
}

// The numerators and denominators of Wichura's "Algorithm AS 241" (1988), lowest power first.
const CENTER: [[f64; 8]; 2] = [
    [
        3.3871328727963665,
        133.14166789178438,
        1971.5909503065513,
        13731.69376550946,
        45921.95393154987,
        67265.7709270087,
        33430.57558358813,
        2509.0809287301227,
    ],
    [
        1.0,
        42.31333070160091,
        687.1870074920579,
        5394.196021424751,
        21213.794301586597,
        39307.89580009271,
        28729.085735721943,
        5226.495278852854,
    ],
];
const TAIL: [[f64; 8]; 2] = [
    [
        1.4234371107496835,
        4.630337846156546,
        5.769497221460691,
        3.6478483247632045,
        1.2704582524523684,
        0.2417807251774506,
        0.022723844989269184,
        0.0007745450142783414,
    ],
    [
        1.0,
        2.053191626637759,
        1.6763848301838038,
        0.6897673349851,
        0.14810397642748008,
        0.015198666563616457,
        0.0005475938084995345,
        1.0507500716444169e-09,
    ],
];
const FAR_TAIL: [[f64; 8]; 2] = [
    [
        6.657904643501103,
        5.463784911164114,
        1.7848265399172913,
        0.29656057182850487,
        0.026532189526576124,
        0.0012426609473880784,
        2.7115555687434876e-05,
        2.0103343992922881e-07,
    ],
    [
        1.0,
        0.599832206555888,
        0.1369298809227358,
        0.014875361290850615,
        0.0007868691311456133,
        1.8463183175100548e-05,
        1.421511758316446e-07,
        2.0442631033899397e-15,
    ],
];

vectorized! {
    /// Replaces each probability in `values`, which must be about 0.5 or less, with the standard normal
    /// quantile.
    pub fn compute_lower_quantiles(values: &mut [f64]) {
        const CHUNK_LEN: usize = 256;
        for values in values.chunks_mut(CHUNK_LEN) {
            // The tail formula is much slower and few values need it, so those values are gathered first.
            let (mut tail_indices, mut tails, mut count) = ([0; CHUNK_LEN], [0.0; CHUNK_LEN], 0);
            for (index, p) in values.iter().enumerate() {
                (tail_indices[count % CHUNK_LEN], tails[count % CHUNK_LEN]) = (index as u8, *p);
                count += usize::from(*p < 0.075);
            }
            for p in values.iter_mut() {
                let q = *p - 0.5;
                let (numerator, denominator) = evaluate_rational(&CENTER, 0.180_625 - q * q);
                *p = q * numerator / denominator;
            }
            // Padding to whole SIMD vectors is faster than a scalar remainder loop.
            for p in &mut tails[..count.next_multiple_of(8)] {
                let r = (-ln::<true>(*p)).sqrt();
                let (near, far) = (evaluate_rational(&TAIL, r - 1.6), evaluate_rational(&FAR_TAIL, r - 5.0));
                let (numerator, denominator) = if r > 5.0 { far } else { near };
                *p = -numerator / denominator;
            }
            tail_indices[..count].iter().zip(tails).for_each(|(index, tail)| values[usize::from(*index)] = tail);
        }
    }
}

#[inline(always)]
fn evaluate_rational([numerator, denominator]: &[[f64; 8]; 2], x: f64) -> (f64, f64) {
    (evaluate_polynomial(x, 8, |n| numerator[n]), evaluate_polynomial(x, 8, |n| denominator[n]))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn is_near(actual: f64, expected: f64, tolerance: f64) -> bool {
        actual == expected || (actual - expected).abs() <= tolerance * expected.abs()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exp_ln_and_sin_cos_match_the_standard_library(power in -700.0..700.0_f64, turns in 0.0..2.0_f64) {
            for x in [power, power / 1000.0] {
                prop_assert!(is_near(exp::<true>(x), x.exp(), 5e-16) && is_near(exp::<false>(x), x.exp(), 1e-10));
                let x = x.exp();
                prop_assert!(is_near(ln::<true>(x), x.ln(), 7e-16) && is_near(ln::<false>(x), x.ln(), 1e-10));
            }
            let ((sin, cos), expected) = (sin_cos_pi::<true>(turns), (turns * PI).sin_cos());
            prop_assert!((sin - expected.0).abs() < 1e-15 && (cos - expected.1).abs() < 1e-15);
        }
    }

    #[test]
    fn the_exponential_overflows_and_underflows() {
        assert_eq!(
            [710.0, f64::INFINITY, -746.0, -745.0].map(exp::<true>),
            [f64::INFINITY, f64::INFINITY, 0.0, 5e-324]
        );
        assert!(exp::<true>(f64::NAN).is_nan());
    }
}
