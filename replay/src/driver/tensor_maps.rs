//! The functions that encode tensor maps. They have no state: a map is a value in the program's memory.
//!
//! The rules were fitted to an H100. Unlike its documentation, the driver accepts a misaligned `tensorMap`, a null
//! `globalAddress`, any swizzle with an interleaved or wide map, and a wide map on `sm_90`.

use cutape_api::Status;
use cutape_ptx::tensor_map::{ElementType, Interleave, MapKind, OutOfBoundsFill, Swizzle, TensorMap};
use cutape_trace::Device;
use cutape_tracker::{Rejection, ensure, ensure_valid, invalid_value};

use super::contexts::get_current_ordinal;
use crate::handler::{handlers, set_output};

const HOPPER_CAPABILITY: u32 = 90;
const BLACKWELL_CAPABILITY: u32 = 100;
const MIN_ALIGNMENT: u64 = 16;

handlers! {
    TensorMapEncoding, Context => |state, call, _| {
        let device = state.devices.get(get_current_ordinal(&state.tracker.contexts, call.thread)?)?;
        validate_device(device)?;
        let symbols = &state.tracker.symbols;
        let map = symbols.parse_tensor_map(call).map_err(|error| invalid_value!("{error}"))?;
        validate_map(&map, device)?;
        set_output!(call.set_map(symbols.decode_map_bytes(&map.to_bytes())))
    };
    CuTensorMapReplaceAddress, Context => |state, call, _| {
        validate_device(state.devices.get(get_current_ordinal(&state.tracker.contexts, call.thread)?)?)?;
        let symbols = &state.tracker.symbols;
        let address = symbols.get_raw_pointer(call.raw_ptr());
        ensure_valid!(address != 0, "`globalAddress` is null");
        validate_address(address, MIN_ALIGNMENT)?;
        let bytes = symbols.replace_map_address(call).ok_or_else(|| Rejection::from_null("tensorMap"))?;
        set_output!(call.set_map(symbols.decode_map_bytes(&bytes)))
    };
}

fn validate_device(device: &Device) -> Result<(), Rejection> {
    let capability = device.capability();
    ensure!(
        capability >= HOPPER_CAPABILITY,
        Status::NOT_SUPPORTED,
        "the device is sm_{capability}; tensor maps need sm_{HOPPER_CAPABILITY}"
    );
    Ok(())
}

fn validate_address(address: u64, alignment: u64) -> Result<(), Rejection> {
    let remainder = address % alignment;
    ensure_valid!(remainder == 0, "`globalAddress` is {remainder} bytes past a multiple of {alignment}");
    ensure_valid!(address < 1 << 57, "`globalAddress` is {address:#x}; it must be below 2^57");
    Ok(())
}

fn validate_map(map: &TensorMap, device: &Device) -> Result<(), Rejection> {
    let TensorMap { rank, element_type, interleave, swizzle, .. } = *map;
    if device.capability() < BLACKWELL_CAPABILITY {
        ensure_valid!(!element_type.is_packed(), "`tensorDataType` {element_type:?} needs sm_100");
        ensure_valid!(swizzle <= Swizzle::Bytes128, "`swizzle` {swizzle:?} needs sm_100");
    }
    ensure_valid!(
        rank >= 3 || (map.kind == MapKind::Tiled && interleave == Interleave::None),
        "`tensorRank` is {rank}; the minimum for an interleaved or im2col map is 3"
    );
    ensure_valid!(
        map.fill == OutOfBoundsFill::Zero || element_type.is_float(),
        "`oobFill` is NaN, but `tensorDataType` is {element_type:?}"
    );
    validate_tensor(map)?;
    let element_count = match map.kind {
        MapKind::Tiled => validate_box(map)?,
        _ => validate_pixel_box(map)?,
    };

    let bit_count = element_type.get_bit_count();
    let row_size = map.box_dimensions[0] * bit_count / 8;
    ensure_valid!(
        row_size.is_multiple_of(16),
        "a row of the box has {row_size} bytes; it must have a multiple of 16"
    );
    if let Some(span) = swizzle.get_span().filter(|_| interleave == Interleave::None) {
        ensure_valid!(
            row_size <= span,
            "a row of the box has {row_size} bytes; the maximum for this `swizzle` is {span}"
        );
    }
    let size = element_count * u64::from(bit_count) / 8;
    let max_size = device.get_attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR");
    ensure_valid!(
        size <= max_size,
        "the box has {size} bytes; a multiprocessor has {max_size} bytes of shared memory"
    );
    Ok(())
}

fn validate_tensor(map: &TensorMap) -> Result<(), Rejection> {
    let is_padded = matches!(map.element_type, ElementType::U4Align16 | ElementType::U6Align16);
    let alignment = if map.interleave == Interleave::Bytes32 || is_padded { 32 } else { MIN_ALIGNMENT };
    validate_address(map.address, alignment)?;
    for (index, size) in map.dimensions.iter().enumerate() {
        ensure_valid!(
            (1..=1 << 32).contains(size),
            "`globalDim[{index}]` is {size}; it must be from 1 to 2^32"
        );
    }
    for (index, stride) in map.strides.iter().enumerate() {
        ensure_valid!(
            stride % alignment == 0 && *stride < 1 << 40,
            "`globalStrides[{index}]` is {stride}; it must be a multiple of {alignment} below 2^40"
        );
    }
    for (index, stride) in map.element_strides.iter().enumerate() {
        ensure_valid!(
            (1..=8).contains(stride),
            "`elementStrides[{index}]` is {stride}; it must be from 1 to 8"
        );
    }
    if map.element_type.is_packed() {
        let (size, multiple) = (map.dimensions[0], if is_padded { 128 } else { 2 });
        ensure_valid!(
            size % multiple == 0,
            "`globalDim[0]` is {size}; this type needs a multiple of {multiple}"
        );
        let size = map.box_dimensions[0];
        ensure_valid!(!is_padded || size == 128, "a row of the box has {size} elements; this type needs 128");
    }
    Ok(())
}

/// Returns the driver's count of the elements in the box. It rounds down where the hardware rounds up.
fn validate_box(map: &TensorMap) -> Result<u64, Rejection> {
    for (index, size) in map.box_dimensions.iter().enumerate() {
        ensure_valid!((1..=256).contains(size), "`boxDim[{index}]` is {size}; it must be from 1 to 256");
    }
    Ok(map
        .box_dimensions
        .iter()
        .zip(map.element_strides)
        .map(|(size, stride)| u64::from(size / stride))
        .product())
}

/// Returns the number of elements in the box.
fn validate_pixel_box(map: &TensorMap) -> Result<u64, Rejection> {
    let [channel_count, pixel_count, ..] = map.box_dimensions;
    ensure_valid!(
        (1..=256).contains(&channel_count),
        "`channelsPerPixel` is {channel_count}; it must be from 1 to 256"
    );
    ensure_valid!(
        (1..=1024).contains(&pixel_count),
        "`pixelsPerColumn` is {pixel_count}; it must be from 1 to 1024"
    );
    // The corners of all spatial dimensions share 16 bits.
    let limit = 1 << (16 / (map.rank - 2) - 1);
    for index in 0..map.rank - 2 {
        let (lower, upper) = (map.lower_corner[index], map.upper_corner[index]);
        ensure_valid!(
            [lower, upper].iter().all(|corner| (-limit..limit).contains(corner)),
            "the corners at index {index} are {lower} and {upper}; they must be from -{limit} to {}",
            limit - 1
        );
        let size = map.dimensions[index + usize::from(map.interleave == Interleave::None)];
        let end = (size as i32).wrapping_add(upper);
        ensure_valid!(
            lower < end,
            "the corners at index {index} give the empty range {lower}..{end} in a dimension of {size}"
        );
    }
    Ok(u64::from(channel_count * pixel_count))
}
