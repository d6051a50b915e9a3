//! The fields of a `CUtensorMap`, and cutape's encoding of them.
//!
//! A `CUtensorMap` is opaque, so the encoding is unrelated to NVIDIA's. It has two properties that other code needs:
//! - The first word is the tensor's address and no other byte depends on it, so it is relocated like any pointer.
//! - All zeros are a valid map, because kernels build maps from zeroed memory with `tensormap.replace`.

use std::fmt;

pub const MAX_RANK: usize = 5;

/// Declares an enum whose discriminants are the values of the driver's enum.
macro_rules! driver_enum {
    ($(#[doc = $doc:literal])* $name:ident { $first:ident, $($variant:ident),+ }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name { #[default] $first, $($variant),+ }

        impl $name {
            pub fn from_value(value: u64) -> Option<Self> {
                [Self::$first, $(Self::$variant),+].into_iter().find(|variant| *variant as u64 == value)
            }
        }
    };
}

driver_enum! {
    /// `CUtensorMapDataType`
    ElementType { U8, U16, U32, S32, U64, S64, F16, F32, F64, Bf16, F32Ftz, Tf32, Tf32Ftz, U4Align8, U4Align16, U6Align16 }
}
driver_enum! {
    /// `CUtensorMapInterleave`
    Interleave { None, Bytes16, Bytes32 }
}
driver_enum! {
    /// `CUtensorMapSwizzle`
    Swizzle { None, Bytes32, Bytes64, Bytes128, Bytes128Atom32, Bytes128Atom32Flip8, Bytes128Atom64 }
}
driver_enum! {
    /// `CUtensorMapL2promotion`
    L2Promotion { None, Bytes64, Bytes128, Bytes256 }
}
driver_enum! {
    /// `CUtensorMapFloatOOBfill`
    OutOfBoundsFill { Zero, Nan }
}
driver_enum! {
    /// The function that encoded a map, and for `cuTensorMapEncodeIm2colWide` its mode.
    MapKind { Tiled, Im2col, Im2colWide, Im2colWide128 }
}

impl ElementType {
    /// Returns the bits that an element occupies in shared memory.
    pub fn get_bit_count(self) -> u32 {
        match self {
            Self::U4Align8 => 4,
            Self::U8 | Self::U4Align16 | Self::U6Align16 => 8,
            Self::U16 | Self::F16 | Self::Bf16 => 16,
            Self::U32 | Self::S32 | Self::F32 | Self::F32Ftz | Self::Tf32 | Self::Tf32Ftz => 32,
            Self::U64 | Self::S64 | Self::F64 => 64,
        }
    }

    pub fn is_float(self) -> bool {
        (Self::F16..=Self::Tf32Ftz).contains(&self)
    }

    /// Whether elements are narrower than a byte, which needs compute capability 10.0.
    pub fn is_packed(self) -> bool {
        self >= Self::U4Align8
    }
}

impl Interleave {
    /// Returns the size in bytes of one interleaved group of channels.
    pub fn get_group_size(self) -> Option<u32> {
        (self != Self::None).then_some(8 << self as u32)
    }
}

impl Swizzle {
    /// Returns the size in bytes of the rows within which chunks are permuted.
    pub fn get_span(self) -> Option<u32> {
        (self != Self::None).then_some(16 << self.min(Self::Bytes128) as u32)
    }
}

/// The arrays are indexed by dimension, innermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorMap {
    pub kind: MapKind,
    pub element_type: ElementType,
    /// From 1 to [`MAX_RANK`].
    pub rank: usize,
    pub address: u64,
    pub dimensions: [u64; MAX_RANK],
    /// The strides in bytes of all dimensions but the first.
    pub strides: [u64; MAX_RANK - 1],
    /// For an im2col map, the first two are `channelsPerPixel` and `pixelsPerColumn`.
    pub box_dimensions: [u32; MAX_RANK],
    pub element_strides: [u32; MAX_RANK],
    /// The corners of an im2col map's bounding box, relative to those of the image.
    pub lower_corner: [i32; MAX_RANK - 2],
    pub upper_corner: [i32; MAX_RANK - 2],
    pub interleave: Interleave,
    pub swizzle: Swizzle,
    pub l2_promotion: L2Promotion,
    pub fill: OutOfBoundsFill,
}

pub type TensorMapBytes = [u8; TensorMap::SIZE];

const CHECKSUM_OFFSET: usize = TensorMap::SIZE - 8;

/// Covers all bytes but the address, and is zero if they are.
fn compute_checksum(bytes: &TensorMapBytes) -> [u8; 8] {
    let mix = |sum: u64, word: &[u8; 8]| {
        (sum ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    };
    bytes[8..CHECKSUM_OFFSET].as_chunks().0.iter().fold(0, mix).to_le_bytes()
}

impl TensorMap {
    pub const SIZE: usize = 128;
    pub const ALIGNMENT: usize = 64;

    /// Truncates any field that is too large for a valid map. A count that cannot be zero is stored less one.
    pub fn to_bytes(&self) -> TensorMapBytes {
        let (mut bytes, mut offset) = ([0; Self::SIZE], 0);
        let mut write = |size: usize, value: u64| {
            bytes[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
            offset += size;
        };
        write(8, self.address);
        self.strides.iter().for_each(|stride| write(8, *stride));
        self.dimensions.iter().for_each(|size| write(4, size.wrapping_sub(1)));
        for count in self.box_dimensions.iter().chain(&self.element_strides) {
            write(2, count.wrapping_sub(1).into());
        }
        self.lower_corner.iter().chain(&self.upper_corner).for_each(|corner| write(2, *corner as u64));
        write(1, self.rank.wrapping_sub(1) as u64);
        write(1, self.kind as u64);
        write(1, self.element_type as u64);
        write(1, self.interleave as u64);
        write(1, self.swizzle as u64);
        write(1, self.l2_promotion as u64);
        write(1, self.fill as u64);
        let checksum = compute_checksum(&bytes);
        bytes[CHECKSUM_OFFSET..].copy_from_slice(&checksum);
        bytes
    }

    /// Returns `None` unless `bytes` are the result of [`to_bytes`](Self::to_bytes), or all zeros.
    pub fn from_bytes(bytes: &TensorMapBytes) -> Option<Self> {
        if bytes[CHECKSUM_OFFSET..] != compute_checksum(bytes) {
            return None;
        }
        let mut remaining = bytes.iter();
        let mut read = |size| {
            remaining
                .by_ref()
                .take(size)
                .zip(0..)
                .map(|(byte, index)| u64::from(*byte) << (8 * index))
                .sum::<u64>()
        };
        Some(Self {
            address: read(8),
            strides: std::array::from_fn(|_| read(8)),
            dimensions: std::array::from_fn(|_| read(4) + 1),
            box_dimensions: std::array::from_fn(|_| read(2) as u32 + 1),
            element_strides: std::array::from_fn(|_| read(2) as u32 + 1),
            lower_corner: std::array::from_fn(|_| (read(2) as i16).into()),
            upper_corner: std::array::from_fn(|_| (read(2) as i16).into()),
            rank: Some(read(1) as usize + 1).filter(|rank| *rank <= MAX_RANK)?,
            kind: MapKind::from_value(read(1))?,
            element_type: ElementType::from_value(read(1))?,
            interleave: Interleave::from_value(read(1))?,
            swizzle: Swizzle::from_value(read(1))?,
            l2_promotion: L2Promotion::from_value(read(1))?,
            fill: OutOfBoundsFill::from_value(read(1))?,
        })
    }
}

/// Displays every field but the address.
impl fmt::Display for TensorMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            kind, element_type, rank, box_dimensions, interleave, swizzle, l2_promotion, fill, ..
        } = *self;
        let (dimensions, strides) = (&self.dimensions[..rank], &self.strides[..rank - 1]);
        write!(f, "{kind:?} tensor map of {element_type:?} {dimensions:?}, strides {strides:?}, ")?;
        match kind {
            MapKind::Tiled => write!(f, "box {:?}", &box_dimensions[..rank])?,
            _ => {
                let [channel_count, pixel_count, ..] = box_dimensions;
                let [lower, upper] =
                    [&self.lower_corner, &self.upper_corner].map(|corner| &corner[..rank.saturating_sub(2)]);
                write!(f, "{channel_count} channels, {pixel_count} pixels, corners {lower:?} and {upper:?}")?;
            }
        }
        write!(
            f,
            ", element strides {:?}, interleave {interleave:?}, swizzle {swizzle:?}, L2 promotion {l2_promotion:?}, fill {fill:?}",
            &self.element_strides[..rank]
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn encoding_round_trips_and_rejects_any_changed_bit_outside_the_address(
            (address, strides) in any::<(u64, [u64; 4])>(),
            dimensions in prop::array::uniform(1..=1_u64 << 32),
            box_dimensions in prop::array::uniform(1..=1024_u32),
            lower_corner in prop::array::uniform(-32768..32768),
            (rank, element_value, bit_index) in (1..=MAX_RANK, 0..16_u64, 64..1024_usize),
        ) {
            let zeroed = TensorMap::from_bytes(&[0; TensorMap::SIZE]).unwrap();
            let element_type = ElementType::from_value(element_value).unwrap();
            let map = TensorMap { address, strides, dimensions, box_dimensions, lower_corner, rank, element_type, ..zeroed };
            let mut bytes = map.to_bytes();
            prop_assert_eq!(TensorMap::from_bytes(&bytes), Some(map));
            prop_assert_eq!(&bytes[8..], &TensorMap { address: 0, ..map }.to_bytes()[8..]);
            bytes[bit_index / 8] ^= 1 << (bit_index % 8);
            prop_assert_eq!(TensorMap::from_bytes(&bytes), None);
        }
    }
}
