//! Arrays and mipmapped arrays.

use cutape_api::{Call, HandleId, HandleKind, Status, Value, constants::ARRAY_FORMAT};
use cutape_args::{CallView, CuMipmappedArrayCreate};
use cutape_trace::Device;
use cutape_tracker::{ArrayShape, Arrays, Mipmap, Rejection, ensure, ensure_valid, invalid_value, reject};

use super::{contexts::get_current_ordinal, handles::reuse_or_create_handle, state::DriverState};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{handlers, set_output, validate_flag_bits},
};

const LAYERED: u64 = ArrayShape::LAYERED;
const SURFACE: u64 = ArrayShape::SURFACE;
const CUBEMAP: u64 = ArrayShape::CUBEMAP;
const GATHER: u64 = ArrayShape::GATHER;
const ALL_FLAGS: u64 = 0x1ff;

handlers! {
    ArrayCreation, Context => |state, call, _| {
        validate_creation(state, call, 1)?;
        state.create_handle(call.array_mut(), HandleKind::Array).map(drop)
    };
    CuArrayDestroy, Device => |state, call, _| get_shape(&state.tracker.arrays, call.array()).map(drop);
    CuArray3DGetDescriptorV2, Context => |state, call, _| {
        let shape = get_shape(&state.tracker.arrays, call.array())?;
        set_output!(call.set_descriptor(Value::from_iter(shape.to_fields())))
    };
    CuArrayGetDescriptorV2, Context => |state, call, _| {
        let ArrayShape { extent: [width, height, depth], format, channels, .. } =
            get_shape(&state.tracker.arrays, call.array())?;
        ensure_valid!(depth == 0, "the array has depth {depth}; use cuArray3DGetDescriptor");
        set_output!(call.set_descriptor(Value::from_iter([width, height, format, channels])))
    };

    CuMipmappedArrayCreate, Context => |state, call, _| {
        validate_creation(state, call, call.levels())?;
        state.create_handle(call.mipmap_mut(), HandleKind::Mipmap).map(drop)
    };
    CuMipmappedArrayGetLevel, Context => |state, call, _| {
        let (levels, index) = (&get_mipmap(&state.tracker.arrays, call.mipmap())?.levels, call.level());
        let level = levels
            .get(index as usize)
            .ok_or_else(|| invalid_value!("`level` is {index}, but the level count is {}", levels.len()))?;
        let existing = level.handle;
        reuse_or_create_handle(&mut state.tracker.symbols, call.array_mut(), HandleKind::Array, existing)
    };
    CuMipmappedArrayDestroy, Device => |state, call, _| {
        if get_mipmap(&state.tracker.arrays, call.mipmap())?.is_mapped {
            return fail_as_unsupported("destroying the mipmapped array of a graphics resource");
        }
        Ok(())
    };
}

fn get_shape(arrays: &Arrays, array: Option<HandleId>) -> ModelResult<ArrayShape> {
    Ok(arrays.get(array).ok_or_else(|| Rejection::from_handle("array", array))?.shape)
}

fn get_mipmap(arrays: &Arrays, mipmap: Option<HandleId>) -> ModelResult<&Mipmap> {
    Ok(arrays.get_mipmap(mipmap).ok_or_else(|| Rejection::from_handle("mipmap", mipmap))?)
}

/// Validates a `call` that creates an array, or a mipmapped array of up to `level_count` levels.
fn validate_creation(state: &mut DriverState, call: &Call, level_count: u64) -> ModelResult {
    let shape = ArrayShape::from_call(call).ok_or_else(|| Rejection::from_null("descriptor"))?;
    let ordinal = get_current_ordinal(&state.tracker.contexts, call.thread)?;
    let device = state.devices.get(ordinal)?;
    validate_shape(device, &shape, CuMipmappedArrayCreate::of(call).is_some())?;
    let levels = 0..level_count.clamp(1, shape.count_max_levels().into()) as u32;
    let size = levels.map(|level| shape.to_level(level).get_size()).sum::<Result<u64, _>>()?;
    let free_size = state.heap.get_free_size(device, ordinal);
    ensure!(size <= free_size, Status::OUT_OF_MEMORY, "the array needs {size} bytes; {free_size} are free");
    state.stream_settings.check_outside_capture(&mut state.tracker.streams, call.thread)
}

pub fn validate_format(shape: &ArrayShape) -> ModelResult {
    ensure_valid!(
        matches!(shape.channels, 1 | 2 | 4),
        "the channel count is {}; it must be 1, 2 or 4",
        shape.channels
    );
    let name = ARRAY_FORMAT.find_short_name(shape.format as i32).unwrap_or_default();
    let required_count = match name.split_once("NORM_INT") {
        Some((_, "_101010_2")) => Some(4),
        Some((_, suffix)) => suffix.split_once('X').and_then(|(_, count)| count.parse().ok()),
        None => None,
    };
    ensure_valid!(
        required_count.is_none_or(|count| count == shape.channels),
        "the channel count is {}, which differs from that of the format {name}",
        shape.channels
    );
    Ok(())
}

fn validate_shape(device: &Device, shape: &ArrayShape, is_mipmapped: bool) -> ModelResult {
    ensure_valid!(shape.extent[0] > 0, "the width is 0");
    validate_format(shape)?;
    validate_flag_bits(shape.flags, ALL_FLAGS)?;
    if shape.flags > LAYERED | SURFACE | CUBEMAP | GATHER {
        return fail_as_unsupported("a sparse, deferred or graphics array");
    }
    let usage = if shape.flags & SURFACE != 0 && shape.flags & GATHER == 0 && !is_mipmapped {
        "SURFACE"
    } else {
        "TEXTURE"
    };
    let find_exceeded = |limits: &[&str; 3]| {
        let limited_extents = limits.iter().zip(shape.extent).filter(|(limit, _)| !limit.is_empty());
        limited_extents
            .map(|(limit, extent)| (format!("MAXIMUM_{usage}{limit}"), extent))
            .find(|(attribute, extent)| *extent > device.get_attribute(attribute))
    };
    let exceeded: Option<Vec<_>> =
        list_extent_limits(shape, is_mipmapped)?.iter().map(find_exceeded).collect();
    match exceeded.as_deref() {
        Some([(attribute, _), ..]) => reject!(
            Status::INVALID_VALUE,
            "the extent is {:?}; the device's {attribute} is {}",
            shape.extent,
            device.get_attribute(attribute)
        ),
        _ => Ok(()),
    }
}

/// Returns the device attributes that limit each extent, without the prefix `MAXIMUM_TEXTURE` or `MAXIMUM_SURFACE`.
/// `shape` must be within one of the returned alternatives.
fn list_extent_limits(shape: &ArrayShape, is_mipmapped: bool) -> ModelResult<&'static [[&'static str; 3]]> {
    let [width, height, depth] = shape.extent;
    if shape.flags & CUBEMAP != 0 {
        let has_whole_cubes =
            if shape.flags & LAYERED != 0 { depth > 0 && depth % 6 == 0 } else { depth == 6 };
        ensure_valid!(
            width == height && has_whole_cubes,
            "the extent is {:?}; a cubemap needs square faces and a depth of 6 per layer",
            shape.extent
        );
    }
    Ok(match (shape.flags & (LAYERED | CUBEMAP | GATHER), height > 0, depth > 0) {
        (0, false, false) if is_mipmapped => &[["1D_MIPMAPPED_WIDTH", "", ""]],
        (0, true, false) if is_mipmapped => &[["2D_MIPMAPPED_WIDTH", "2D_MIPMAPPED_HEIGHT", ""]],
        (0, false, false) => &[["1D_WIDTH", "", ""]],
        (0, true, false) => &[["2D_WIDTH", "2D_HEIGHT", ""]],
        (GATHER, true, false) => &[["2D_GATHER_WIDTH", "2D_GATHER_HEIGHT", ""]],
        (0, true, true) => &[
            ["3D_WIDTH", "3D_HEIGHT", "3D_DEPTH"],
            ["3D_WIDTH_ALTERNATE", "3D_HEIGHT_ALTERNATE", "3D_DEPTH_ALTERNATE"],
        ],
        (LAYERED, false, true) => &[["1D_LAYERED_WIDTH", "", "1D_LAYERED_LAYERS"]],
        (LAYERED, true, true) => &[["2D_LAYERED_WIDTH", "2D_LAYERED_HEIGHT", "2D_LAYERED_LAYERS"]],
        (CUBEMAP, ..) => &[["CUBEMAP_WIDTH", "", ""]],
        (flags, ..) if flags == CUBEMAP | LAYERED => {
            &[["CUBEMAP_LAYERED_WIDTH", "", "CUBEMAP_LAYERED_LAYERS"]]
        }
        _ => reject!(
            Status::INVALID_VALUE,
            "no type of array has the extent {:?} and the flags {:#x}",
            shape.extent,
            shape.flags
        ),
    })
}
