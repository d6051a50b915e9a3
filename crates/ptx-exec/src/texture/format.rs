//! The formats of texels, and the conversions of their channels.

use super::access::Element;
use super::objects::Sampler;
use super::srgb::{decode_srgb, encode_srgb};
use super::{TextureError, TextureResult, ensure_supported};
use crate::numeric::{FloatFormat, IntType, Rounding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    channel_type: ChannelType,
    channel_count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ChannelType {
    /// Is normalized if it has fewer than 32 bits, unless the sampler reads integers.
    Integer(IntType),
    Normalized(IntType),
    /// Three unsigned normalized channels of 10 bits, and one of 2.
    Packed,
    Float(FloatFormat),
}

/// How a sampler interprets the bits of one channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Integer(IntType),
    Normalized(IntType),
    Srgb,
    Float(FloatFormat),
}

/// The bits of each channel. A channel that the format lacks is zero.
pub type Texel = [u32; 4];

impl TexelFormat {
    /// Converts a `CUarray_format`. Returns `None` for a planar or compressed format.
    pub fn from_array_format(format: i32, channel_count: u64) -> Option<Self> {
        use ChannelType::*;
        let channel_type = match format {
            0x01 => Integer(IntType::U8),
            0x02 => Integer(IntType::U16),
            0x03 => Integer(IntType::U32),
            0x08 => Integer(IntType::S8),
            0x09 => Integer(IntType::S16),
            0x0a => Integer(IntType::S32),
            0x10 => Float(FloatFormat::F16),
            0x20 => Float(FloatFormat::F32),
            0x50 if channel_count == 4 => Packed,
            0xc0..=0xc2 => Normalized(IntType::U8),
            0xc3..=0xc5 => Normalized(IntType::U16),
            0xc6..=0xc8 => Normalized(IntType::S8),
            0xc9..=0xcb => Normalized(IntType::S16),
            _ => return None,
        };
        matches!(channel_count, 1 | 2 | 4)
            .then_some(Self { channel_type, channel_count: channel_count as u32 })
    }

    /// Converts an uncompressed `CUresourceViewFormat`, whose members list 1, 2 and 4 channels of each type.
    pub fn from_view_format(format: u32) -> Option<Self> {
        const ARRAY_FORMATS: [i32; 8] = [0x01, 0x08, 0x02, 0x09, 0x03, 0x0a, 0x10, 0x20];
        let index = format.checked_sub(1)? as usize;
        Self::from_array_format(*ARRAY_FORMATS.get(index / 3)?, 1 << (index % 3))
    }

    /// Returns the size of a texel in bytes.
    pub fn get_size(self) -> u32 {
        (0..self.count_channels()).map(|channel| self.get_channel_bits(channel)).sum::<u32>() / 8
    }

    pub(super) fn count_channels(self) -> usize {
        self.channel_count as usize
    }

    fn get_channel_bits(self, channel: usize) -> u32 {
        match self.channel_type {
            ChannelType::Integer(ty) | ChannelType::Normalized(ty) => ty.bits,
            ChannelType::Packed => [10, 10, 10, 2][channel],
            ChannelType::Float(format) => format.bits(),
        }
    }

    pub(super) fn unpack_texel(self, element: Element) -> Texel {
        let (mut remaining, mut texel) = (u128::from_le_bytes(element), Texel::default());
        for (channel, value) in texel.iter_mut().enumerate().take(self.count_channels()) {
            let bits = self.get_channel_bits(channel);
            *value = remaining as u32 & u32::MAX >> (32 - bits);
            remaining >>= bits;
        }
        texel
    }

    /// Each channel of `texel` must fit in its bits.
    pub(super) fn pack_texel(self, texel: Texel) -> Element {
        let channels = (0..self.count_channels()).rev();
        let append = |packed, channel| packed << self.get_channel_bits(channel) | u128::from(texel[channel]);
        channels.fold(0_u128, append).to_le_bytes()
    }

    /// `flags` are those of a sampler.
    pub(super) fn get_encoding(self, channel: usize, flags: u32) -> Encoding {
        // The last of two or four channels is alpha.
        let is_srgb = flags & Sampler::SRGB != 0 && channel < (self.count_channels() - 1).max(1);
        match self.channel_type {
            ChannelType::Integer(ty) if ty.bits == 32 || flags & Sampler::READ_AS_INTEGER != 0 => {
                Encoding::Integer(ty)
            }
            ChannelType::Integer(IntType::U8) | ChannelType::Normalized(IntType::U8) if is_srgb => {
                Encoding::Srgb
            }
            ChannelType::Integer(ty) | ChannelType::Normalized(ty) => Encoding::Normalized(ty),
            ChannelType::Packed => {
                Encoding::Normalized(IntType { bits: self.get_channel_bits(channel), signed: false })
            }
            ChannelType::Float(format) => Encoding::Float(format),
        }
    }
}

/// Returns the integer that represents 1 in a normalized channel of type `ty`.
pub fn get_normalized_one(ty: IntType) -> i64 {
    (1 << (ty.bits - u32::from(ty.signed))) - 1
}

/// Returns the bits of the `f32` that the normalized integer `value` represents, if `one` represents 1.
pub fn normalize_integer(value: i64, one: i64) -> u32 {
    (value.max(-one) as f32 / one as f32).to_bits()
}

/// Rounds the `f32` with `bits` toward zero. A NaN keeps the top of its payload.
fn truncate_to_half(bits: u32) -> u32 {
    let value = f32::from_bits(bits);
    if value.is_nan() {
        bits >> 16 & 0x8000 | 0x7c00 | (bits >> 13 & 0x3ff).max(1)
    } else {
        FloatFormat::F16.round(value.into(), Rounding::Zero) as u32
    }
}

fn encode_normalized(value: f32, ty: IntType) -> u32 {
    let one = get_normalized_one(ty);
    let guard_bits = ty.bits - u32::from(ty.signed) + 4;
    let clamped = value.clamp(if ty.signed { -1.0 } else { 0.0 }, 1.0);
    let magnitude = (f64::from(clamped.abs()) * f64::from(1 << guard_bits)) as i64;
    let rounded = (magnitude * one + (1 << (guard_bits - 1)) - 1) >> guard_bits;
    ty.truncate(if value < 0.0 { -rounded } else { rounded } as u64) as u32
}

impl Encoding {
    /// Returns the result of an unfiltered read of `channel`.
    pub fn decode_channel(self, channel: u32) -> u32 {
        match self {
            Self::Integer(ty) => ty.extend_to_word(channel.into()),
            Self::Normalized(ty) => {
                normalize_integer(ty.extend(channel.into()) as i64, get_normalized_one(ty))
            }
            Self::Srgb => decode_srgb(channel).to_bits(),
            Self::Float(format) => format.to_f32(channel.into()).to_bits(),
        }
    }

    /// Converts one word of a border color to the channel that the hardware substitutes for a texel's.
    pub fn encode_border(self, word: u32) -> TextureResult<u32> {
        let value = f32::from_bits(word);
        Ok(match self {
            Self::Float(FloatFormat::F16) if value.is_subnormal() && value < 0.0 => {
                return Err(TextureError::Unsupported("the sign of a subnormal border color is not known"));
            }
            Self::Integer(ty) => ty.truncate(word.into()) as u32,
            Self::Normalized(ty) => {
                let is_fraction = value > 0.0 && value < 1.0;
                ensure_supported(
                    ty.bits % 8 == 0 || !is_fraction,
                    "the rounding to a packed channel is not known",
                )?;
                encode_normalized(value, ty)
            }
            Self::Srgb => encode_srgb(value).ok_or(TextureError::Unsupported(
                "a channel of the border color is almost halfway between two sRGB codes",
            ))?,
            Self::Float(FloatFormat::F16) => truncate_to_half(word),
            Self::Float(_) => word,
        })
    }

    /// Converts one word of a formatted store to a channel.
    pub fn encode_stored(self, word: u32) -> TextureResult<u32> {
        match self {
            Self::Integer(ty) => {
                let value = IntType { bits: 32, ..ty }.to_i128(word.into());
                Ok(ty.truncate(ty.saturate(value)) as u32)
            }
            Self::Float(FloatFormat::F16) => Ok(truncate_to_half(word)),
            _ => self.encode_border(word),
        }
    }
}
