//! Texture objects and surface objects.

use std::ops::RangeInclusive;

use cutape_api::{
    Call, Value,
    constants::{ADDRESS_MODE, ARRAY_FORMAT, FILTER_MODE},
};
use cutape_args::{
    CallView, TrackedSamplerCreation, TrackedSamplerCreationResourceFieldsBackingFields as LinearMemory,
    TrackedSamplerCreationSamplingFields, TrackedSamplerCreationViewFields,
};
use cutape_ptx_exec::texture::{Sampler, TexelFormat};
use cutape_trace::Device;
use cutape_tracker::{ArrayShape, Tracker, ensure_valid, invalid_value};

use super::{arrays::validate_format, contexts::get_current_ordinal, state::DriverState};
use crate::{
    error::ModelResult,
    handler::{accept_call, get_enum_name, handlers, set_output, validate_flag_bits},
};

/// The descriptors that a texture object is created with, in the order of `Sampler::descriptors`.
enum Descriptor {
    Resource,
    Texture,
    ResourceView,
}

handlers! {
    CuTexObjectCreate, Context => |state, call, _| {
        validate_texture(state, TrackedSamplerCreation::of(call).expect("the semantics are CreateSampler"))?;
        set_output!(call.set_texture(find_unused_sampler_id(&state.tracker, call)))
    };
    CuSurfObjectCreate, Context => |state, call, _| {
        let array = call.resource().and_then(|resource| resource.backing().handle());
        ensure_valid!(state.tracker.arrays.get(array).is_some(), "the resource of a surface must be a live array");
        set_output!(call.set_surface(find_unused_sampler_id(&state.tracker, call)))
    };
    // The driver accepts an object that is already destroyed.
    CuTexObjectDestroy | CuSurfObjectDestroy, Context => accept_call;
    CuTexObjectGetResourceDesc | CuSurfObjectGetResourceDesc, Context => |state, call, _| {
        set_output!(call.set_resource(get_descriptor(&state.tracker, call, Descriptor::Resource)?))
    };
    CuTexObjectGetTextureDesc, Context => |state, call, _| {
        set_output!(call.set_sampling(get_descriptor(&state.tracker, call, Descriptor::Texture)?))
    };
    CuTexObjectGetResourceViewDesc, Context => |state, call, _| {
        let view = get_descriptor(&state.tracker, call, Descriptor::ResourceView)?;
        ensure_valid!(!view.is_null(), "the texture object was created with no resource view");
        set_output!(call.set_view(view))
    };
}

/// Returns a descriptor of the texture object or the surface object of `call`.
fn get_descriptor(tracker: &Tracker, call: &Call, descriptor: Descriptor) -> ModelResult<Value> {
    let sampler = tracker
        .arrays
        .samplers
        .get(&tracker.get_sampler_key(call))
        .ok_or_else(|| invalid_value!("the current context has no such texture or surface object"))?;
    Ok(sampler.descriptors[descriptor as usize].clone())
}

/// Texture objects and surface objects share one sequence of IDs in each context.
fn find_unused_sampler_id(tracker: &Tracker, call: &Call) -> Option<u64> {
    let context = tracker.contexts.get_current(call.thread);
    let is_used = |is_surface, id| tracker.arrays.samplers.contains_key(&(context, is_surface, id));
    (1..).find(|id| !is_used(false, *id) && !is_used(true, *id))
}

fn validate_texture(state: &DriverState, call: &TrackedSamplerCreation) -> ModelResult {
    let sampling = call.sampling().ok_or_else(|| invalid_value!("the texture descriptor is null"))?;
    let resource = call.resource().ok_or_else(|| invalid_value!("the resource descriptor is null"))?;
    validate_flag_bits(resource.flags(), 0)?;
    let (arrays, backing) = (&state.tracker.arrays, resource.backing().handle());
    let array = arrays.get(backing).or(arrays.get_mipmap(backing).map(|mipmap| &mipmap.levels[0].array));
    if let Some(memory) = resource.backing_fields() {
        let device = state.devices.get(get_current_ordinal(&state.tracker.contexts, call.thread)?)?;
        let address = memory.ptr().and_then(|address| state.tracker.symbols.get_raw_address(address));
        validate_linear_memory(device, memory, address.unwrap_or(0))?;
    }
    // The driver does not check the address mode of a third axis that the resource lacks.
    let has_depth = array.is_some_and(|array| array.shape.extent[2] > 0);
    validate_sampling(sampling, 2 + usize::from(has_depth))?;
    let is_cubemap = array.is_some_and(|array| array.shape.flags & ArrayShape::CUBEMAP != 0);
    ensure_valid!(
        is_cubemap || sampling.flags() & u64::from(Sampler::SEAMLESS_CUBEMAP) == 0,
        "`flags` has CU_TRSF_SEAMLESS_CUBEMAP, but the resource is not a cubemap"
    );
    let is_mipmapped = arrays.get_mipmap(backing).is_some();
    call.view().zip(array).map_or(Ok(()), |(view, array)| validate_view(view, array.shape, is_mipmapped))
}

fn validate_linear_memory(device: &Device, memory: LinearMemory, address: u64) -> ModelResult {
    let shape =
        ArrayShape { extent: [0; 3], format: memory.format() as u64, channels: memory.channels(), flags: 0 };
    validate_format(&shape)?;
    shape.get_element_size()?;
    let name = ARRAY_FORMAT.find_short_name(memory.format()).unwrap_or_default();
    ensure_valid!(!name.contains("NORM"), "the format is {name}, which only an array can have");
    let ensure_within = |name: &str, value: u64, attribute: &str| -> ModelResult {
        let limit = device.get_attribute(attribute);
        ensure_valid!(value <= limit, "the {name} is {value}; the device's {attribute} is {limit}");
        Ok(())
    };
    let ensure_aligned = |name: &str, value: u64, attribute: &str| -> ModelResult {
        let alignment = device.get_attribute(attribute).max(1);
        ensure_valid!(
            value.is_multiple_of(alignment),
            "the {name} is {value:#x}, which is not a multiple of the device's {attribute}, {alignment}"
        );
        Ok(())
    };
    ensure_aligned("address", address, "TEXTURE_ALIGNMENT")?;
    let (Some(width), Some(height), Some(pitch)) = (memory.width(), memory.height(), memory.pitch()) else {
        return Ok(());
    };
    ensure_within("width", width, "MAXIMUM_TEXTURE2D_LINEAR_WIDTH")?;
    ensure_within("height", height, "MAXIMUM_TEXTURE2D_LINEAR_HEIGHT")?;
    ensure_within("pitch", pitch, "MAXIMUM_TEXTURE2D_LINEAR_PITCH")?;
    ensure_aligned("pitch", pitch, "TEXTURE_PITCH_ALIGNMENT")
}

fn validate_sampling(sampling: TrackedSamplerCreationSamplingFields, axis_count: usize) -> ModelResult {
    const ALL_FLAGS: u64 = 0x7f;
    validate_flag_bits(sampling.flags(), ALL_FLAGS)?;
    for mode in sampling.address_modes().iter().take(axis_count) {
        get_enum_name(&ADDRESS_MODE, "addressMode", mode.int() as i32)?;
    }
    get_enum_name(&FILTER_MODE, "filterMode", sampling.filter())?;
    get_enum_name(&FILTER_MODE, "mipmapFilterMode", sampling.mipmap_filter()).map(drop)
}

fn validate_view(
    view: TrackedSamplerCreationViewFields,
    shape: ArrayShape,
    is_mipmapped: bool,
) -> ModelResult {
    /// The members of `CUresourceViewFormat` in which an element is a compressed block of 4x4 texels.
    const BLOCK_FORMATS: RangeInclusive<u64> = 0x19..=0x22;
    let ranges = [
        ("level", view.first_level(), view.last_level(), is_mipmapped),
        (
            "layer",
            view.first_layer(),
            view.last_layer(),
            shape.flags & (ArrayShape::LAYERED | ArrayShape::CUBEMAP) != 0,
        ),
    ];
    for (unit, first, last, has_several) in ranges {
        ensure_valid!(first <= last, "the view's first {unit} is {first}, but its last is {last}");
        ensure_valid!(
            has_several || last == 0,
            "the view's last {unit} is {last}, but the array has no {unit}s"
        );
    }
    if BLOCK_FORMATS.contains(&view.format()) {
        return Ok(());
    }
    let (extent, element_size) = ([view.width(), view.height(), view.depth()], shape.get_element_size()?);
    ensure_valid!(
        extent == shape.extent,
        "the view's extent is {extent:?}, but the array's is {:?}",
        shape.extent
    );
    let view_size = TexelFormat::from_view_format(view.format() as u32).map(TexelFormat::get_size);
    ensure_valid!(
        view_size.map(u64::from) == Some(element_size),
        "the view's format is {:#x}; it must be a CUresourceViewFormat of {element_size} bytes, as the array's is",
        view.format()
    );
    Ok(())
}
