//! Maps a direction to a face of a cubemap, and texels beyond an edge to the adjacent face.

use std::ops::Neg;

use super::coordinates::flush_operand;
use crate::numeric::{Approximation, Clamp, FloatFormat, FloatMode, Rounding};

pub const FACE_COUNT: u32 = 6;

/// Returns the coordinates of `vector` in the plane of `face`. The faces are +x, -x, +y, -y, +z and -z.
fn project_vector<T: Neg<Output = T>>(face: u32, [x, y, z]: [T; 3]) -> [T; 2] {
    match face {
        0 => [-z, -y],
        1 => [z, -y],
        2 => [x, z],
        3 => [x, -z],
        4 => [x, -y],
        _ => [-x, -y],
    }
}

/// Returns the face that `direction` points at, and the normalized coordinates on it.
pub fn select_face(direction: [f32; 3]) -> (u32, [f64; 2]) {
    // The compiled instruction multiplies by an approximate reciprocal before the texture unit selects the face.
    let mode = FloatMode {
        format: FloatFormat::F32,
        rounding: Rounding::Nearest,
        flush_to_zero: true,
        clamp: Clamp::None,
    };
    let max_magnitude = direction.map(f32::abs).into_iter().fold(f32::NAN, f32::max);
    let scale =
        f32::from_bits(mode.approximate(Approximation::Reciprocal, max_magnitude.to_bits().into()) as u32);
    let scaled = direction.map(|component| component * scale);
    let get_magnitude =
        |axis: usize| if scaled[axis].is_nan() { -1.0 } else { flush_operand(scaled[axis]).abs() };
    let axis =
        (1..3).fold(0, |best, axis| if get_magnitude(axis) >= get_magnitude(best) { axis } else { best });
    let scaled = scaled.map(flush_operand);
    let face = 2 * axis as u32 + u32::from(scaled[axis] < 0.0);
    // Rounding down first keeps the sum exact.
    let normalize = |value: f64| ((value * f64::from(1 << 30)).floor() / f64::from(1 << 30) + 1.0) / 2.0;
    (face, project_vector(face, scaled).map(normalize))
}

/// Returns the face and the position of the texel at `indices` of `face`, which may be one texel beyond an edge.
/// Returns `None` beyond a corner, where no face has a texel.
pub fn cross_edge(face: u32, indices: [i64; 2], size: u32) -> Option<(u32, [u32; 2])> {
    // The cube spans `-size..=size` on each axis, so that the centers of texels are integers.
    let size = i64::from(size);
    let [s, t] = indices.map(|index| 2 * index + 1 - size);
    if s.abs() > size && t.abs() > size {
        return None;
    } else if s.abs() < size && t.abs() < size {
        return Some((face, indices.map(|index| index as u32)));
    }
    let depth = size - 1;
    let center = match face {
        0 => [depth, -t, -s],
        1 => [-depth, -t, s],
        2 => [s, depth, t],
        3 => [s, -depth, -t],
        4 => [s, -t, depth],
        _ => [-s, -t, -depth],
    };
    let axis = center.iter().position(|component| component.abs() > size)?;
    let adjacent_face = 2 * axis as u32 + u32::from(center[axis] < 0);
    Some((adjacent_face, project_vector(adjacent_face, center).map(|value| ((value + depth) / 2) as u32)))
}

/// Moves the weight of the tap with `corner_index` to the other three taps of its quad.
pub fn distribute_corner_weight(weights: &mut [u32; 4], corner_index: usize) {
    let weight = std::mem::take(&mut weights[corner_index]);
    let third = (weight + 1) / 3;
    weights[corner_index ^ 1] += third;
    weights[corner_index ^ 2] += third;
    weights[corner_index ^ 3] += weight - 2 * third;
}
