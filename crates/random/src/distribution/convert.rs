//! cuRAND's formulas for bits, uniforms and normals, which differ from one generator to the next.

use std::f32::consts::TAU;
use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2};

use super::{
    Precision::{self, Double, Single},
    math::{compute_lower_quantiles, exp, ln, sin_cos_pi},
};
use crate::{
    Algorithm::{self, Mrg32k3a, Mt19937, Mtgp32, Philox, Sobol, Xorwow},
    Width::Bits64,
};

const STEP_32: f64 = 1.0 / (1_u64 << 32) as f64;
const STEP_53: f64 = 1.0 / (1_u64 << 53) as f64;

/// Fills `out` with `$value` for each item of `words`. It is a macro because the compiler reliably vectorizes
/// a loop here, but not a closure.
macro_rules! convert_items {
    ($words:ident, $out:ident, |[$($word:pat),*]| $value:expr) => {{
        const WORD_COUNT: usize = [$(stringify!($word)),*].len();
        for (&[$($word),*], out) in $words.as_chunks::<WORD_COUNT>().0.iter().zip($out.as_chunks_mut().0) {
            *out = $value.to_le_bytes();
        }
    }};
}

#[inline(always)]
fn word_to_f32(word: u32) -> f32 {
    word as f32 * STEP_32 as f32 + (STEP_32 / 2.0) as f32
}

#[inline(always)]
fn word_to_f64(word: u32) -> f64 {
    f64::from(word) * STEP_32 + STEP_32 / 2.0
}

#[inline(always)]
fn bits_53_to_f64(bits: u64) -> f64 {
    bits as f64 * STEP_53 + STEP_53 / 2.0
}

#[inline(always)]
fn word_pair_to_f64(first: u32, second: u32) -> f64 {
    bits_53_to_f64(u64::from(first) ^ u64::from(second) << 21)
}

#[inline(always)]
fn sobol_64_to_f64(low: u32, high: u32) -> f64 {
    bits_53_to_f64(u64::from(low >> 11) | u64::from(high) << 21)
}

#[inline(always)]
fn mrg_word_to_f64(word: u32) -> f64 {
    f64::from(word) * 2.328_306_549_837_829e-10
}

vectorized! {
    pub fn convert_to_bits(algorithm: Algorithm, words: &[u32], out: &mut [u8]) {
        match algorithm {
            Mrg32k3a => convert_items!(words, out, |[word]| (f64::from(word) * 1.000_000_048_662) as u32),
            _ => convert_items!(words, out, |[word]| word),
        }
    }
}

vectorized! {
    pub fn convert_to_uniform(algorithm: Algorithm, precision: Precision, words: &[u32], out: &mut [u8]) {
        match (algorithm, precision) {
            (Mrg32k3a, Single) => convert_items!(words, out, |[word]| mrg_word_to_f64(word) as f32),
            (Mrg32k3a, Double) => convert_items!(words, out, |[word]| mrg_word_to_f64(word)),
            (Sobol { width: Bits64, .. }, Single) => convert_items!(words, out, |[_, high]| word_to_f32(high)),
            (Sobol { width: Bits64, .. }, Double) => convert_items!(words, out, |[low, high]| sobol_64_to_f64(low, high)),
            (Mt19937, Single) => convert_items!(words, out, |[word]| word_to_f64(word) as f32),
            (_, Single) => convert_items!(words, out, |[word]| word_to_f32(word)),
            (Xorwow | Philox, Double) => convert_items!(words, out, |[first, second]| word_pair_to_f64(first, second)),
            (Mt19937, Double) => convert_items!(words, out, |[word]| word_to_f64(word)),
            (Mtgp32 | Sobol { .. }, Double) => convert_items!(words, out, |[word]| f64::from(word) * STEP_32 + STEP_32),
        }
    }
}

/// The Box-Muller transform, with intermediate results rounded to `f32` wherever cuRAND rounds them.
#[inline(always)]
fn box_muller_f32(u: f32, angle: f32) -> [f32; 2] {
    let radius = (-2.0 * ln::<false>(u.into()) as f32).sqrt();
    let (sin, cos) = sin_cos_pi::<false>(f64::from(angle) * FRAC_1_PI);
    [radius * sin as f32, radius * cos as f32]
}

#[inline(always)]
fn box_muller_f64(u: f64, turns: f64) -> [f64; 2] {
    let (radius, (sin, cos)) = ((-2.0 * ln::<true>(u)).sqrt(), sin_cos_pi::<true>(2.0 * turns));
    [radius * sin, radius * cos]
}

/// Returns the XOR mask that reflects a `word` above 2^31 into the lower half of the range. The reflection
/// keeps both tails of the distribution precise.
#[inline(always)]
fn get_mirror_mask(word: u32) -> u32 {
    if word > 1 << 31 { u32::MAX } else { 0 }
}

/// Inverts the normal distribution function for each item of `words`. `$mask` is the item's mirror mask,
/// `$lower` its probability after mirroring, and `$round` converts the quantile to the output type.
macro_rules! convert_quantiles {
    ($words:ident, $out:ident, |[$($word:ident),*]| $mirror:ident = $mask:expr, $lower:expr, $round:expr) => {{
        const WORD_COUNT: usize = [$(stringify!($word)),*].len();
        let items = $words.as_chunks::<WORD_COUNT>().0;
        let mut values = vec![0.0; items.len()];
        for (&[$($word),*], value) in items.iter().zip(&mut values) {
            let $mirror = $mask;
            *value = $lower;
        }
        compute_lower_quantiles(&mut values);
        for ((&[$($word),*], value), out) in items.iter().zip(values).zip($out.as_chunks_mut().0) {
            *out = $round(if $mask == 0 { value } else { -value }).to_le_bytes();
        }
    }};
}

/// cuRAND rounds the inverse of erfc to a float, and then scales it.
#[inline(always)]
fn round_quantile_to_f32(quantile: f64) -> f32 {
    (quantile * FRAC_1_SQRT_2) as f32 * std::f32::consts::SQRT_2
}

/// As `convert_items`, for items that produce two values.
macro_rules! convert_pairs {
    ($words:ident, $out:ident, |[$($word:pat),*]| $pair:expr) => {{
        const WORD_COUNT: usize = [$(stringify!($word)),*].len();
        let pairs = $out.as_chunks_mut().0.as_chunks_mut().0;
        for (&[$($word),*], out) in $words.as_chunks::<WORD_COUNT>().0.iter().zip(pairs) {
            let [first, second] = $pair;
            *out = [first.to_le_bytes(), second.to_le_bytes()];
        }
    }};
}

vectorized! {
    pub fn convert_to_standard_normal(
        algorithm: Algorithm,
        precision: Precision,
        is_log_normal: bool,
        words: &[u32],
        out: &mut [u8],
    ) {
        const STEP: f32 = STEP_32 as f32 * TAU;
        match (algorithm, precision) {
            (Xorwow | Philox, Single) => {
                convert_pairs!(words, out, |[u, v]| {
                    box_muller_f32(word_to_f32(u), v as f32 * STEP + STEP / 2.0)
                })
            }
            (Xorwow | Philox, Double) => {
                convert_pairs!(words, out, |[a, b, c, d]| {
                    box_muller_f64(word_pair_to_f64(a, b), word_pair_to_f64(c, d))
                })
            }
            (Mrg32k3a, Single) => {
                convert_pairs!(words, out, |[u, v]| {
                    box_muller_f32(mrg_word_to_f64(u) as f32, mrg_word_to_f64(v) as f32 * TAU)
                })
            }
            (Mrg32k3a, Double) => {
                convert_pairs!(words, out, |[u, v]| box_muller_f64(mrg_word_to_f64(u), mrg_word_to_f64(v)))
            }
            (Sobol { width: Bits64, .. }, Single) => {
                convert_quantiles!(words, out, |[_low, high]| mask = get_mirror_mask(high),
                    word_to_f32(high ^ mask).into(), round_quantile_to_f32)
            }
            (Sobol { width: Bits64, .. }, Double) => {
                convert_quantiles!(words, out, |[low, high]| mask = get_mirror_mask(high | low.min(1)),
                    sobol_64_to_f64(low ^ mask, high ^ mask), f64::from)
            }
            (_, Single) => {
                convert_quantiles!(words, out, |[word]| mask = get_mirror_mask(word),
                    word_to_f32(word ^ mask).into(), round_quantile_to_f32)
            }
            (Mtgp32, Double) if !is_log_normal => {
                convert_quantiles!(words, out, |[word]| mask = get_mirror_mask(word),
                    word_to_f32(word ^ mask).into(), |quantile| f64::from(round_quantile_to_f32(quantile)))
            }
            (_, Double) => {
                convert_quantiles!(words, out, |[word]| mask = get_mirror_mask(word),
                    word_to_f64(word ^ mask), f64::from)
            }
        }
    }
}

vectorized! {
    pub fn scale_normals(precision: Precision, mean: f64, deviation: f64, is_log_normal: bool, values: &mut [u8]) {
        if precision == Single {
            for value in values.as_chunks_mut().0 {
                let normal = f32::from_le_bytes(*value) * deviation as f32 + mean as f32;
                *value = if is_log_normal { exp::<false>(normal.into()) as f32 } else { normal }.to_le_bytes();
            }
        } else {
            for value in values.as_chunks_mut().0 {
                let normal = f64::from_le_bytes(*value) * deviation + mean;
                *value = if is_log_normal { exp::<true>(normal) } else { normal }.to_le_bytes();
            }
        }
    }
}
