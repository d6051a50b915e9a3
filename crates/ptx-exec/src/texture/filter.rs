//! Computes the weights of a linear filter, and the weighted sum of texels.
//!
//! The hardware filters a *quad* of 2x2 texels at a time. The weights of all quads of a sample are integers whose
//! sum is `UNIT_WEIGHT`.

use super::coordinates::UNIT_WEIGHT;
use super::format::{Encoding, Texel, get_normalized_one, normalize_integer};
use super::srgb::split_srgb;
use super::{TextureError, TextureResult, ensure_supported};
use crate::numeric::{FloatFormat, IntType, Rounding};

/// A texel that takes part in a sample. Its weight may have been rounded to zero.
#[derive(Clone, Copy)]
pub struct Tap {
    pub texel: Texel,
    pub weight: u32,
}

/// The taps at (0, 0), (1, 0), (0, 1) and (1, 1). A row or a column whose fraction is zero takes no part.
pub type Quad = [Option<Tap>; 4];

/// Splits `weight` in two, and gives the second part `fraction` of it. A tie favors the part with `favored_index`.
pub fn split_weight(weight: u32, fraction: u32, favored_index: u32) -> [u32; 2] {
    let second = (weight * fraction + UNIT_WEIGHT / 2 - 1 + favored_index) / UNIT_WEIGHT;
    [weight - second, second]
}

/// Distributes `weight` over the taps of a quad.
pub fn compute_quad_weights(weight: u32, x_fraction: u32, y_fraction: u32) -> [u32; 4] {
    let [left, right] = split_weight(weight, x_fraction, 1);
    let (left, right) = (split_weight(left, y_fraction, 0), split_weight(right, y_fraction, 1));
    [left[0], right[0], left[1], right[1]]
}

/// Returns the bits of the filtered `f32`.
pub fn filter_channel(encoding: Encoding, quads: &[Quad], channel: usize) -> TextureResult<u32> {
    Ok(match encoding {
        Encoding::Integer(_) => {
            return Err(TextureError::Unsupported("linear filtering of integers is not implemented"));
        }
        Encoding::Normalized(ty) => filter_normalized(ty, quads, channel),
        Encoding::Srgb => filter_floats(FloatFormat::F16, quads, |tap| {
            let (exponent, mantissa) = split_srgb(tap.texel[channel]);
            Term { is_negative: false, exponent, mantissa, scale_bits: 7 }
        })?,
        Encoding::Float(format) => {
            let values = iter_taps(quads).map(|tap| format.to_f32(tap.texel[channel].into()));
            match values.filter(|value| !value.is_finite()).reduce(|sum, value| sum + value) {
                Some(sum) if sum.is_nan() => format.to_f32(format.canonical_nan()).to_bits(),
                Some(infinity) => infinity.to_bits(),
                None => filter_floats(format, quads, |tap| split_float(format, tap.texel[channel]))?,
            }
        }
    })
}

fn iter_taps(quads: &[Quad]) -> impl Iterator<Item = &Tap> {
    quads.as_flattened().iter().flatten()
}

/// The result is a normalized integer of 16 bits.
fn filter_normalized(ty: IntType, quads: &[Quad], channel: usize) -> u32 {
    let widen_channel = |value: u32| match ty {
        IntType { signed: true, .. } => ty.extend(value.into()) as i64,
        // Repeating the bits keeps 1 exact.
        IntType { bits, .. } => {
            (0..16).step_by(bits as usize).map(|shift| i64::from(value) << (16 - bits) >> shift).sum()
        }
    };
    let sum: i64 =
        iter_taps(quads).map(|tap| i64::from(tap.weight) * widen_channel(tap.texel[channel])).sum();
    let result = match ty {
        // This approximates a multiplication by 32767 / (127 * 256).
        IntType::S8 => (sum * ((1 << 15) + (1 << 8)) + (sum >> 12 << 12) + (1 << 14)) >> 15,
        _ => (sum + i64::from(UNIT_WEIGHT / 2)) >> UNIT_WEIGHT.ilog2(),
    };
    normalize_integer(result, get_normalized_one(IntType { bits: 16, ..ty }))
}

/// The number of bits that an aligned mantissa keeps below those of the quad's largest value.
const GUARD_BITS: u32 = 4;

/// A finite channel. `mantissa << scale_bits` has `GUARD_BITS` more bits than a mantissa of the result's format.
struct Term {
    is_negative: bool,
    /// The biased exponent.
    exponent: i32,
    mantissa: u32,
    /// The shift that follows the alignment.
    scale_bits: u32,
}

/// Flushes a subnormal `f32`, but not a subnormal `f16`.
fn split_float(format: FloatFormat, bits: u32) -> Term {
    let (magnitude, implicit_bit) = (format.magnitude(bits.into()) as u32, format.min_normal() as u32);
    let (exponent, mantissa) = match magnitude / implicit_bit {
        0 if format == FloatFormat::F32 => (0, 0),
        0 => (1, magnitude),
        exponent => (exponent, magnitude % implicit_bit + implicit_bit),
    };
    Term {
        is_negative: magnitude != bits,
        exponent: exponent as i32,
        mantissa: mantissa << GUARD_BITS,
        scale_bits: 0,
    }
}

/// Truncates the values of each quad to the quad's largest exponent, and adds the exact sums of the quads in an
/// accumulator whose exponent moves in steps of 4.
fn filter_floats(format: FloatFormat, quads: &[Quad], get_term: impl Fn(&Tap) -> Term) -> TextureResult<u32> {
    const EXPONENT_STEP_MASK: i32 = 3;
    let (mut total, mut total_exponent) = (0_i64, 0);
    for quad in quads {
        let terms = quad.map(|tap| tap.filter(|tap| tap.weight > 0).map(|tap| (get_term(&tap), tap.weight)));
        let exponent = terms.iter().flatten().map(|(term, _)| term.exponent).max().unwrap_or(0);
        let mut sum = 0;
        for (term, weight) in terms.iter().flatten() {
            let aligned = term.mantissa.unbounded_shr((exponent - term.exponent) as u32) << term.scale_bits;
            let product = i64::from(aligned) * i64::from(*weight);
            sum += if term.is_negative { -product } else { product };
        }
        let new_exponent = total_exponent.max(exponent | EXPONENT_STEP_MASK);
        total = total.unbounded_shr((new_exponent - total_exponent) as u32)
            + (sum << EXPONENT_STEP_MASK).unbounded_shr((new_exponent - exponent) as u32);
        total_exponent = new_exponent;
    }
    let fraction_bits = format.min_normal().ilog2() + GUARD_BITS + UNIT_WEIGHT.ilog2();
    let scale = 2_f64.powi(total_exponent - EXPONENT_STEP_MASK - format.bias() - fraction_bits as i32);
    let is_negative_zero =
        total == 0 && iter_taps(quads).all(|tap| tap.weight == 0 || get_term(tap).is_negative);
    ensure_supported(
        !is_negative_zero || iter_taps(quads).all(|tap| tap.weight > 0),
        "the sign of a zero result depends on a texel whose weight is zero",
    )?;
    let value = if is_negative_zero { -0.0 } else { total as f64 * scale };
    let rounded = format.round(value, Rounding::NearestAway);
    Ok(format
        .to_f32(if format == FloatFormat::F32 { format.flush_subnormal(rounded) } else { rounded })
        .to_bits())
}
