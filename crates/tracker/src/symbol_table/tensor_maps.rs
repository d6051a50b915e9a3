//! Translates the tensor maps of a real driver to cutape's encoding.
//!
//! The bytes of a `CUtensorMap` are opaque, and differ between the driver and the model. The recorder therefore
//! remembers which arguments produced each map, and replaces the map in all the data that it logs. A map that it does
//! not recognize keeps the driver's bytes, which no replay reproduces, so the result is a miss.

use std::borrow::Cow;

use cutape_api::{Call, Value};
use cutape_args::{CallView, CuTensorMapReplaceAddress, TensorMapEncoding};
use cutape_ptx::tensor_map::{
    ElementType, Interleave, L2Promotion, MAX_RANK, MapKind, OutOfBoundsFill, Swizzle, TensorMap,
    TensorMapBytes,
};
use rustc_hash::FxHashMap;

use super::SymbolTable;

/// An argument of a tensor map function that a [`TensorMap`] cannot represent.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum TensorMapArgumentError {
    #[error("`{0}` is null")]
    Null(&'static str),
    #[error("`{0}` is {1}, which is not a value of its enum")]
    UnknownValue(&'static str, u64),
    #[error("`tensorRank` is {0}; it must be from 1 to {MAX_RANK}")]
    Rank(u64),
}

/// Maps the driver's bytes of each tensor map to cutape's.
#[derive(Default)]
pub(super) struct TensorMapTranslations(FxHashMap<TensorMapBytes, TensorMapBytes>);

fn parse_enum<T>(
    name: &'static str,
    value: u64,
    from_value: fn(u64) -> Option<T>,
) -> Result<T, TensorMapArgumentError> {
    from_value(value).ok_or(TensorMapArgumentError::UnknownValue(name, value))
}

/// Returns the integers of `list`, which may also be a scalar, followed by copies of `padding`.
fn parse_array<const N: usize>(
    name: &'static str,
    list: &Value,
    padding: u64,
) -> Result<[u64; N], TensorMapArgumentError> {
    let elements = match list {
        Value::Null => return Err(TensorMapArgumentError::Null(name)),
        Value::List(elements) => elements,
        scalar => std::slice::from_ref(scalar),
    };
    Ok(std::array::from_fn(|index| elements.get(index).map_or(padding, Value::int)))
}

fn get_map_bytes(value: &Value) -> Option<&TensorMapBytes> {
    value.blob()?.bytes.as_deref()?.as_array()
}

impl SymbolTable {
    /// Returns the value that the program passed for the argument `pointer`.
    pub fn get_raw_pointer(&self, pointer: &Value) -> u64 {
        match *pointer {
            Value::Unknown(raw) => raw,
            _ => pointer.address().and_then(|address| self.get_raw_address(address)).unwrap_or(0),
        }
    }

    /// Returns the map that `call` encodes. The values of its fields may be out of range.
    pub fn parse_tensor_map(&self, call: &TensorMapEncoding) -> Result<TensorMap, TensorMapArgumentError> {
        let rank = call.rank();
        if !(1..=MAX_RANK as u64).contains(&rank) {
            return Err(TensorMapArgumentError::Rank(rank));
        }
        let kind = match (call.channels(), call.mode()) {
            (None, _) => MapKind::Tiled,
            (_, None) => MapKind::Im2col,
            (_, Some(0)) => MapKind::Im2colWide,
            (_, Some(1)) => MapKind::Im2colWide128,
            (_, Some(mode)) => return Err(TensorMapArgumentError::UnknownValue("mode", mode)),
        };
        let box_dimensions = match call.raw_tile() {
            Some(tile) => parse_array("boxDim", tile, 1)?,
            None => {
                let pixel_count = call.pixels().filter(|_| kind != MapKind::Im2colWide128).unwrap_or(128);
                [call.channels().unwrap_or(0), pixel_count, 1, 1, 1]
            }
        };
        let parse_corner = |name, corner: Option<&Value>| {
            Ok(parse_array(name, corner.unwrap_or(&Value::Int(0)), 0)?.map(|offset| offset as i32))
        };
        Ok(TensorMap {
            kind,
            element_type: parse_enum("tensorDataType", call.raw_element().int(), ElementType::from_value)?,
            rank: rank as usize,
            address: self.get_raw_pointer(call.raw_ptr()),
            dimensions: parse_array("globalDim", call.raw_dimensions(), 1)?,
            strides: parse_array("globalStrides", call.raw_strides(), 0)?,
            box_dimensions: box_dimensions.map(|size| size as u32),
            element_strides: parse_array("elementStrides", call.raw_element_strides(), 1)?
                .map(|stride| stride as u32),
            lower_corner: parse_corner("pixelBoxLowerCorner", call.lower())?,
            upper_corner: parse_corner("pixelBoxUpperCorner", call.upper())?,
            interleave: parse_enum("interleave", call.interleave(), Interleave::from_value)?,
            swizzle: parse_enum("swizzle", call.swizzle(), Swizzle::from_value)?,
            l2_promotion: parse_enum("l2Promotion", call.promotion(), L2Promotion::from_value)?,
            fill: parse_enum("oobFill", call.fill(), OutOfBoundsFill::from_value)?,
        })
    }

    /// Returns the bytes that `call` leaves, or `None` if its map is null. The map need not be valid.
    pub fn replace_map_address(&self, call: &CuTensorMapReplaceAddress) -> Option<TensorMapBytes> {
        let mut bytes = *get_map_bytes(call.map())?;
        bytes[..8].copy_from_slice(&self.get_raw_pointer(call.raw_ptr()).to_le_bytes());
        Some(bytes)
    }

    /// Returns the map that `call` outputs if it succeeds. The outputs of `call` must not have been decoded.
    #[inline]
    pub fn predict_tensor_map(&self, call: &Call) -> Option<TensorMap> {
        match TensorMapEncoding::of(call) {
            Some(encoding) => self.parse_tensor_map(encoding).ok(),
            None => TensorMap::from_bytes(&self.replace_map_address(CuTensorMapReplaceAddress::of(call)?)?),
        }
    }

    /// Converts `bytes`, which hold tensor maps in cutape's encoding, to an argument.
    pub fn decode_map_bytes(&self, bytes: &[u8]) -> Value {
        Value::from_bytes(bytes, self.find_pointers(bytes, 0))
    }

    /// Records that the driver's bytes in `output` encode `map`, and replaces them with cutape's encoding.
    pub fn bind_tensor_map(&mut self, output: &mut Value, map: &TensorMap) {
        let bytes = map.to_bytes();
        if let Some(driver_bytes) = get_map_bytes(output).filter(|driver_bytes| **driver_bytes != bytes)
            && TensorMap::from_bytes(&bytes) == Some(*map)
        {
            self.tensor_maps.0.insert(*driver_bytes, bytes);
            *output = self.decode_map_bytes(&bytes);
        }
    }

    /// Returns `bytes` with each aligned map of the driver in cutape's encoding. `device_offset` is that of the
    /// first byte.
    #[inline]
    pub fn translate_tensor_maps<'a>(&self, bytes: &'a [u8], device_offset: u64) -> Cow<'a, [u8]> {
        let mut translated = Cow::Borrowed(bytes);
        if self.has_tensor_maps() {
            let first_offset = device_offset.wrapping_neg() as usize % TensorMap::ALIGNMENT;
            for offset in (first_offset..bytes.len()).step_by(TensorMap::ALIGNMENT) {
                if let Some(map) = bytes[offset..]
                    .first_chunk()
                    .and_then(|chunk: &TensorMapBytes| self.tensor_maps.0.get(chunk))
                {
                    translated.to_mut()[offset..][..TensorMap::SIZE].copy_from_slice(map);
                }
            }
        }
        translated
    }

    /// Translates the maps in the decoded `argument`, or in each element if it is a list.
    pub fn translate_argument(&self, argument: &mut Value) {
        match argument {
            Value::List(elements) => elements.iter_mut().for_each(|element| self.translate_argument(element)),
            Value::Blob(blob) => {
                if let Some(Cow::Owned(bytes)) =
                    blob.bytes.as_deref().map(|bytes| self.translate_tensor_maps(bytes, 0))
                {
                    *argument = self.decode_map_bytes(&bytes);
                }
            }
            _ => {}
        }
    }

    /// Whether a real driver has encoded a tensor map.
    #[inline]
    pub fn has_tensor_maps(&self) -> bool {
        !self.tensor_maps.0.is_empty()
    }
}
