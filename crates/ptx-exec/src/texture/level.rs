//! Selects the mipmap levels of a sample. Each function returns the first level to read, and the weight of the next.

use super::coordinates::{UNIT_WEIGHT, flush_operand};
use super::objects::{Filter, Image, Sampler};
use super::{TextureResult, ensure_supported};

/// A larger level selects the same mipmap level with any bias.
const MAX_LEVEL: f32 = 256.0;

/// Converts a level to fixed point, toward zero. A NaN becomes zero.
fn quantize_level(level: f32) -> i32 {
    (level.clamp(-MAX_LEVEL, MAX_LEVEL) * UNIT_WEIGHT as f32) as i32
}

/// Applies the limits and the filter of `sampler` to the fixed-point `level`.
pub fn select_levels(image: &Image, sampler: &Sampler, level: i32) -> (usize, u32) {
    let last_level = (image.level_addresses.len() as u32 - 1) * UNIT_WEIGHT;
    let level =
        level.min(quantize_level(sampler.max_level.min(MAX_LEVEL))).max(quantize_level(sampler.min_level));
    let level = (level.max(0) as u32).min(last_level);
    match sampler.level_filter {
        Filter::Point => (((level + UNIT_WEIGHT / 2) / UNIT_WEIGHT) as usize, 0),
        Filter::Linear => ((level / UNIT_WEIGHT) as usize, level % UNIT_WEIGHT),
    }
}

pub fn select_explicit_levels(image: &Image, sampler: &Sampler, level: f32) -> TextureResult<(usize, u32)> {
    const MAX_BIAS: f32 = 15.0;
    ensure_supported(sampler.level_bias >= -MAX_BIAS, "the level bias is below -15, or is a NaN")?;
    Ok(select_levels(
        image,
        sampler,
        quantize_level(level) + quantize_level(sampler.level_bias.min(MAX_BIAS)),
    ))
}

/// The hardware's approximation of the length of `vector`.
fn approximate_length(vector: [f64; 2]) -> f64 {
    let [x, y] = vector.map(f64::abs);
    x.max(y) + x.min(y) * 11.0 / 32.0
}

/// The hardware's level is the logarithm of the longest of the gradients and their two diagonals. Its intermediate
/// roundings are not reproduced, so a sample that they could affect is refused.
pub fn select_gradient_levels(
    image: &Image,
    sampler: &Sampler,
    gradients: [[f32; 3]; 2],
) -> TextureResult<(usize, u32)> {
    /// Twice the largest error that has been measured.
    const MAX_ERROR: f32 = 8.0 / UNIT_WEIGHT as f32;
    const DIAGONAL_SCALE: f64 = 11.0 / 16.0;
    ensure_supported(
        !image.is_cubemap && image.extent[2] == 0,
        "gradients on a mipmapped cubemap or 3D array are not implemented",
    )?;
    ensure_supported(
        gradients.as_flattened().iter().all(|value| value.is_finite()),
        "a gradient is not finite",
    )?;
    let extent = image.get_level_extent(0);
    let [first, second] =
        gradients.map(|gradient| [0, 1].map(|axis| flush_operand(gradient[axis]) * f64::from(extent[axis])));
    let [sum, difference] =
        [1.0, -1.0].map(|sign| [0, 1].map(|axis| (first[axis] + sign * second[axis]) * DIAGONAL_SCALE));
    let length = [first, second, sum, difference].map(approximate_length).into_iter().fold(0.0, f64::max);
    let select_with_error = |error: f32| select_explicit_levels(image, sampler, length.log2() as f32 + error);
    let levels = select_with_error(-MAX_ERROR)?;
    ensure_supported(
        levels == select_with_error(MAX_ERROR)?,
        "the result depends on how the hardware rounds the level of a gradient; use an explicit level",
    )?;
    Ok(levels)
}
