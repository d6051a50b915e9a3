//! Builds the table of texture and surface objects that a kernel can use.

use cutape_api::{AllocationId, Value};
use cutape_args::{
    CallView, TrackedSamplerCreation, TrackedSamplerCreationSamplingFields, TrackedSamplerCreationViewFields,
};
use cutape_ptx_exec::texture::{
    self, AddressMode, Filter, Image, Object, Storage, TexelFormat, TextureTable,
};
use cutape_tracker::{ArrayShape, Computation, Sampler, Tracker};

use super::get_raw_address;
use crate::error::ModelResult;

pub fn build_texture_table(computation: &Computation) -> ModelResult<TextureTable> {
    let (tracker, context) = (&*computation.tracker, computation.get_context());
    let samplers = tracker.arrays.samplers.range((context, false, 0)..=(context, true, u64::MAX));
    Ok(samplers.map(|(&(_, _, handle), sampler)| (handle, build_object(tracker, sampler))).collect())
}

fn build_object(tracker: &Tracker, sampler: &Sampler) -> Object {
    let is_freed = |allocation: &AllocationId| tracker.memory.get(*allocation).is_none();
    if let Some(allocation) = sampler.iter_allocations().find(is_freed) {
        return Object::Freed(match sampler.array_shape {
            Some(_) => "an array that has been destroyed or unmapped".into(),
            None => format!("{allocation}, which has been freed"),
        });
    }
    let creation = sampler.to_creation_call();
    let creation =
        TrackedSamplerCreation::of(&creation).expect("to_creation_call returns a sampler creation");
    let image = match sampler.array_shape {
        Some(shape) => build_array_image(tracker, sampler, shape, creation),
        None => build_linear_image(tracker, creation),
    };
    match (image, creation.sampling().map(convert_sampling)) {
        (Some(image), None) => Object::Surface(image),
        (Some(image), Some(Some(sampler))) => Object::Texture(image, sampler),
        _ => Object::Unsupported("the object's format, size or resource view is not implemented"),
    }
}

fn build_linear_image(tracker: &Tracker, creation: &TrackedSamplerCreation) -> Option<Image> {
    let memory = creation.resource()?.backing_fields()?;
    let (format, start) =
        (TexelFormat::from_array_format(memory.format(), memory.channels())?, memory.ptr()?);
    let (storage, width) = match memory.size() {
        Some(size) => (Storage::Linear, size / u64::from(format.get_size())),
        None => (Storage::Pitched(memory.pitch()? as u32), memory.width()?),
    };
    // The driver accepts an empty image, and ignores the limit on the size of linear memory.
    const MAX_WIDTH: u64 = 1 << 30;
    if !(1..=MAX_WIDTH).contains(&width) || memory.height() == Some(0) || creation.view().is_some() {
        return None;
    }
    Some(Image {
        format,
        extent: [width as u32, memory.height().unwrap_or(0) as u32, 0],
        layer_count: 0,
        is_cubemap: false,
        storage,
        level_addresses: vec![get_raw_address(start.allocation, start.offset, tracker.as_view())?],
    })
}

fn build_array_image(
    tracker: &Tracker,
    sampler: &Sampler,
    shape: ArrayShape,
    creation: &TrackedSamplerCreation,
) -> Option<Image> {
    let [width, height, depth] = shape.extent.map(|size| size as u32);
    let (is_layered, is_cubemap) =
        (shape.flags & ArrayShape::LAYERED != 0, shape.flags & ArrayShape::CUBEMAP != 0);
    let is_mipmapped = tracker.arrays.get_mipmap(creation.resource()?.backing().handle()).is_some();
    let addresses = sampler.iter_allocations().map(|level| tracker.arrays.get_emulated_address(level));
    let image = Image {
        format: TexelFormat::from_array_format(shape.format as i32, shape.channels)?,
        extent: [width, height, if is_layered || is_cubemap { 0 } else { depth }],
        layer_count: if is_layered { depth / if is_cubemap { 6 } else { 1 } } else { 0 },
        is_cubemap,
        storage: if is_mipmapped { Storage::MipmappedArray } else { Storage::Array },
        level_addresses: addresses.collect::<Option<_>>()?,
    };
    // Whether a view's coordinates are normalized without the flag has not been measured.
    let is_normalized = creation
        .sampling()
        .is_some_and(|sampling| sampling.flags() & u64::from(texture::Sampler::NORMALIZED_COORDINATES) != 0);
    match creation.view() {
        Some(_) if is_mipmapped && !is_normalized => None,
        Some(view) => image.into_view(&convert_view(view)),
        None => Some(image),
    }
}

fn convert_view(view: TrackedSamplerCreationViewFields) -> texture::View {
    texture::View {
        format: view.format() as u32,
        levels: view.first_level() as u32..=view.last_level() as u32,
        layers: view.first_layer() as u32..=view.last_layer() as u32,
    }
}

fn convert_sampling(sampling: TrackedSamplerCreationSamplingFields) -> Option<texture::Sampler> {
    let get_element = |values: &[Value], index: usize| values.get(index).map_or(0, Value::int);
    let [x, y, z] = [0, 1, 2]
        .map(|axis| AddressMode::ALL.get(get_element(sampling.address_modes(), axis) as usize).copied());
    Some(texture::Sampler {
        address_modes: [x?, y?, z?],
        filter: *Filter::ALL.get(sampling.filter() as usize)?,
        flags: sampling.flags() as u32,
        max_anisotropy: sampling.max_anisotropy() as u32,
        level_filter: *Filter::ALL.get(sampling.mipmap_filter() as usize)?,
        level_bias: sampling.level_bias(),
        min_level: sampling.min_level(),
        max_level: sampling.max_level(),
        border: std::array::from_fn(|channel| get_element(sampling.border(), channel) as u32),
    })
}
