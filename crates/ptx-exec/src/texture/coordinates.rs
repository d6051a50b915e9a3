//! Converts a coordinate to texel indices and a weight.

use super::objects::{AddressMode, Filter};

/// The weight that represents 1. Weights and positions have 8 fraction bits.
pub const UNIT_WEIGHT: u32 = 256;
const FRACTION_BITS: u32 = 8;

/// One axis of one mipmap level.
#[derive(Clone, Copy)]
pub struct Axis {
    pub size: u32,
    pub address_mode: AddressMode,
    /// The number of fraction bits to which a normalized coordinate is rounded down. `None` if the coordinates
    /// count texels.
    pub normalized_bits: Option<u32>,
}

/// A texel index before the address mode applies, and the weight of the texel after it.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub index: i64,
    pub fraction: u32,
}

/// Returns the precision of normalized coordinates along each axis of a level with `extent`.
pub fn count_normalized_bits([width, height, depth]: [u32; 3], is_mipmapped: bool) -> [u32; 3] {
    let count_bits = |size: u32| match size {
        ..=8192 => 21,
        8193..=16384 => 22,
        16385..=65536 if !is_mipmapped => 22,
        _ => 23,
    };
    let max_size = width.max(height).max(depth);
    [max_size, max_size, depth].map(count_bits)
}

/// Treats a NaN and a subnormal as zero.
pub fn flush_operand(value: f32) -> f64 {
    if value.is_nan() || value.is_subnormal() { 0.0 } else { value.into() }
}

impl Axis {
    /// Returns the position of `coordinate`, moved by `offset` texels.
    pub fn locate_coordinate(self, coordinate: f64, offset: i32, filter: Filter) -> Position {
        // No axis is this long, and no offset brings a larger coordinate back into range.
        const MAX_TEXELS: f64 = (1 << 20) as f64;
        const MAX_PERIODS: f64 = 64.0;
        // The position has one more fraction bit than a weight, so that it can be rounded.
        let position = match self.normalized_bits {
            None => (coordinate.clamp(-MAX_TEXELS, MAX_TEXELS) * f64::from(2 * UNIT_WEIGHT)).floor() as i64,
            Some(bits) => {
                let reduced = match self.address_mode {
                    // An infinity becomes a NaN, which converts to zero.
                    AddressMode::Wrap | AddressMode::Mirror => coordinate % 2.0,
                    AddressMode::Clamp | AddressMode::Border => coordinate.clamp(-MAX_PERIODS, MAX_PERIODS),
                };
                ((reduced * f64::from(1 << bits)).floor() as i64 * i64::from(self.size))
                    >> (bits - FRACTION_BITS - 1)
            }
        };
        let position = match filter {
            Filter::Point => position >> (FRACTION_BITS + 1) << FRACTION_BITS,
            Filter::Linear => ((position + 1) >> 1) - i64::from(UNIT_WEIGHT / 2),
        } + (i64::from(offset) << FRACTION_BITS);
        Position { index: position >> FRACTION_BITS, fraction: position as u32 % UNIT_WEIGHT }
    }

    /// Drops the fraction of a `position` between two copies of an edge texel, as the hardware does.
    pub fn clamp_position(self, position: Position) -> Position {
        let last = i64::from(self.size) - 1;
        if self.address_mode != AddressMode::Clamp || (0..last).contains(&position.index) {
            return position;
        }
        Position { index: position.index.clamp(0, last), fraction: 0 }
    }

    /// Applies the address mode. Returns `None` for the border.
    pub fn resolve_index(self, index: i64) -> Option<u32> {
        let size = i64::from(self.size);
        let resolved = match self.address_mode {
            _ if (0..size).contains(&index) => index,
            AddressMode::Wrap => index.rem_euclid(size),
            AddressMode::Clamp => index.clamp(0, size - 1),
            AddressMode::Mirror => {
                let phase = index.rem_euclid(2 * size);
                phase.min(2 * size - 1 - phase)
            }
            AddressMode::Border => return None,
        };
        Some(resolved as u32)
    }
}
