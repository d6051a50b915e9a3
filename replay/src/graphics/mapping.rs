//! Mapping and unmapping of resources.
//!
//! Mapping copies an object to a staging buffer on the host. A subresource is uploaded from there when the program
//! first requests its pointer or its array, and is downloaded when the resource is unmapped.

use cutape_api::{Call, HandleId, HandleKind, Status, ThreadNumber, Value};
use cutape_args::{DriverGraphicsMapping, FunctionId};
use cutape_host_memory::HostMemory;
use cutape_tracker::{
    ArrayShape, Subresource, Tracker, ensure, ensure_valid, get_explicit_stream, reject, rejection,
};

use super::{CurrentOpenGl, Graphics, Level, Object, Target, resources::Source};
use crate::{
    driver::{state::DriverState, streams::StreamSettings},
    error::{ModelResult, fail_as_unsupported},
    handler::{handlers, set_output},
};

/// One mipmap level, or one layer of it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SubresourceIndex {
    level: usize,
    /// `None` for all layers of a layered texture or a cubemap.
    layer: Option<u64>,
}

pub(super) struct Mapping {
    levels: Vec<Level>,
    /// The bytes of each of `levels`.
    staging_buffers: Vec<HostMemory>,
    /// The subresources that the program has requested, each with its device memory or its array.
    uploads: Vec<(SubresourceIndex, Subresource)>,
    mipmap: Option<HandleId>,
}

impl Mapping {
    fn get_staged_bytes(&self, SubresourceIndex { level, layer }: SubresourceIndex) -> Value {
        let layer_size = self.levels[level].layer_size;
        let layers = layer.map_or(0..self.levels[level].layer_count, |layer| layer..layer + 1);
        self.staging_buffers[level]
            .slice(layers.start * layer_size..layers.end * layer_size)
            .map(Value::Host)
            .into()
    }
}

/// The steps that unmap one resource.
struct UnmapPlan {
    resource: HandleId,
    /// The `graphics_returned` observations that download the subresources to the staging buffers.
    downloads: Vec<Call>,
    /// The index of each level that `downloads` change, with its OpenGL object unless the source is a mock.
    dirty_levels: Vec<(usize, Option<Object>)>,
}

handlers! {
    with_opengl;
    CuGraphicsMapResources, Context => |state, call, gl| {
        let (call, graphics) = (call.as_ref(), &mut state.graphics);
        let handles = graphics.validate_list(
            &mut state.tracker,
            &state.stream_settings,
            call,
            Status::ALREADY_MAPPED,
        )?;
        graphics.map_resources(&handles, gl)
    };
    CuGraphicsUnmapResources, Context => |state, call, gl| {
        let (call, graphics) = (call.as_ref(), &state.graphics);
        let handles =
            graphics.validate_list(&mut state.tracker, &state.stream_settings, call, Status::NOT_MAPPED)?;
        let plans = handles.into_iter().map(|handle| graphics.plan_unmap(&state.tracker, handle, call, gl));
        let plans = plans.collect::<ModelResult<Vec<_>>>()?;
        plans
            .iter()
            .flat_map(|plan| &plan.downloads)
            .try_for_each(|download| state.plan_and_commit(download))?;
        plans.into_iter().for_each(|plan| state.graphics.finish_unmap(plan, gl));
        Ok(())
    };
    CuGraphicsResourceGetMappedPointerV2, Context => |state, call, _| {
        let level = state.graphics.get_mapping(call.resource())?.levels[0];
        ensure!(level.shape.is_none(), Status::NOT_MAPPED_AS_POINTER, "the resource is an image, not a buffer");
        if !call.raw_ptr().is_null()
            && let Subresource::Buffer(allocation, _) =
                upload_subresource(state, call.resource(), SubresourceIndex { level: 0, layer: Some(0) }, call.thread)?
        {
            call.set_ptr(allocation.with_offset(0));
        }
        call.set_size(level.layer_size);
        Ok(())
    };
    CuGraphicsSubResourceGetMappedArray, Context => |state, call, _| {
        let levels = &state.graphics.get_mapping(call.resource())?.levels;
        let shape = get_image_shape(&levels[0])?;
        let (layer_count, max_level) = (levels[0].layer_count, shape.extent.into_iter().fold(1, u64::max).ilog2());
        ensure_valid!(call.index() < layer_count, "`index` is {}, but the layer count is {layer_count}", call.index());
        ensure_valid!(call.level() <= max_level.into(), "`level` is {}; the maximum is {max_level}", call.level());
        ensure_valid!(!call.raw_array().is_null(), "`array` is null");
        let subresource = SubresourceIndex { level: call.level() as usize, layer: Some(call.index()) };
        if subresource.level >= levels.len() {
            return fail_as_unsupported("a mipmap level that the texture has no image for");
        }
        set_output!(call.set_array(upload_image(state, call.resource(), subresource, call.thread)?))
    };
    CuGraphicsResourceGetMappedMipmappedArray, Context => |state, call, _| {
        let mapping = state.graphics.get_mapping(call.resource())?;
        get_image_shape(&mapping.levels[0])?;
        ensure_valid!(!call.raw_mipmap().is_null(), "`mipmap` is null");
        let mipmap = match mapping.mipmap {
            Some(mipmap) => mipmap,
            None => upload_mipmap(state, call.resource(), call.thread)?,
        };
        set_output!(call.set_mipmap(mipmap))
    };
}

fn get_image_shape(level: &Level) -> ModelResult<ArrayShape> {
    let Some(shape) = level.shape else {
        reject!(Status::NOT_MAPPED_AS_ARRAY, "the resource is a buffer, not an image")
    };
    Ok(shape)
}

/// Returns the flag that marks an array of all layers of `source`, or 0 if `source` has no layers.
fn get_layer_flag(source: Source, base_level: &Level) -> u64 {
    let is_square = base_level.shape.is_some_and(|shape| shape.extent[0] == shape.extent[1]);
    match source {
        Source::OpenGl { target: Some(Target::CubeMap), .. } => ArrayShape::CUBEMAP,
        Source::OpenGl { target: Some(Target::Texture2dArray), .. } => ArrayShape::LAYERED,
        Source::Mock(_) if base_level.layer_count == 6 && is_square => ArrayShape::CUBEMAP,
        Source::Mock(_) if base_level.layer_count > 1 => ArrayShape::LAYERED,
        _ => 0,
    }
}

/// Uploads every level of a mapped texture, and returns a new mipmapped array of them.
fn upload_mipmap(
    state: &mut DriverState,
    resource: Option<HandleId>,
    thread: ThreadNumber,
) -> ModelResult<HandleId> {
    let (handle, resource) = state.graphics.get_resource(resource)?;
    let levels = &state.graphics.get_mapping(Some(handle))?.levels;
    let base_shape = get_image_shape(&levels[0])?;
    if !levels.iter().zip(0..).all(|(level, index)| level.shape == Some(base_shape.to_level(index))) {
        return fail_as_unsupported("a texture whose levels have inconsistent sizes or formats");
    }
    let layer = (get_layer_flag(resource.source, &levels[0]) == 0).then_some(0);
    let arrays = (0..levels.len())
        .map(|level| upload_image(state, Some(handle), SubresourceIndex { level, layer }, thread))
        .collect::<ModelResult<Vec<_>>>()?;
    let mipmap = state.allocate_handle(HandleKind::Mipmap);
    let args = vec![mipmap.into(), Value::from_iter(arrays)];
    state.commit_internal_call(FunctionId::mipmap_mapped, thread, args)?;
    state.graphics.get_uploaded_mapping(handle).mipmap = Some(mipmap);
    Ok(mipmap)
}

fn upload_image(
    state: &mut DriverState,
    resource: Option<HandleId>,
    subresource: SubresourceIndex,
    thread: ThreadNumber,
) -> ModelResult<HandleId> {
    match upload_subresource(state, resource, subresource, thread)? {
        Subresource::Image(array, _) => Ok(array),
        Subresource::Buffer(..) => unreachable!("every level of a texture has a shape"),
    }
}

/// Returns the device memory or the array of `subresource`, and commits its upload on the first request.
fn upload_subresource(
    state: &mut DriverState,
    resource: Option<HandleId>,
    subresource: SubresourceIndex,
    thread: ThreadNumber,
) -> ModelResult<Subresource> {
    let (handle, resource) = state.graphics.get_resource(resource)?;
    let mapping = state.graphics.get_mapping(Some(handle))?;
    if let Some((_, part)) = mapping.uploads.iter().find(|(uploaded, _)| *uploaded == subresource) {
        return Ok(*part);
    }
    if mapping.uploads.iter().any(|(uploaded, _)| uploaded.layer.is_none() != subresource.layer.is_none()) {
        return fail_as_unsupported(
            "the mipmapped array and a single layer of one mapping of a layered texture",
        );
    }
    let Level { mut shape, layer_size, layer_count } = mapping.levels[subresource.level];
    let mut flags = resource.array_flags;
    if let (Some(shape), None) = (&mut shape, subresource.layer) {
        shape.extent[2] = layer_count;
        flags |= get_layer_flag(resource.source, &mapping.levels[0]);
    }
    let tracked = &state.tracker.graphics_resources[&handle];
    let (bytes, stream) =
        (tracked.is_read().then(|| mapping.get_staged_bytes(subresource)), tracked.stream.clone());
    let part = match shape {
        Some(shape) => {
            Subresource::Image(state.allocate_handle(HandleKind::Array), ArrayShape { flags, ..shape })
        }
        None => Subresource::Buffer(
            state.placement.allocate_addresses(&mut state.tracker.symbols, layer_size)?,
            layer_size,
        ),
    };
    state.plan_and_commit(&part.to_observation(
        FunctionId::graphics_lent,
        handle,
        bytes.into(),
        stream,
        thread,
    ))?;
    state.graphics.get_uploaded_mapping(handle).uploads.push((subresource, part));
    Ok(part)
}

impl Graphics {
    fn get_uploaded_mapping(&mut self, handle: HandleId) -> &mut Mapping {
        let mapping = self.resources.get_mut(&handle).and_then(|resource| resource.mapping.as_mut());
        mapping.expect("an upload does not unmap its resource")
    }

    fn get_mapping(&self, handle: Option<HandleId>) -> ModelResult<&Mapping> {
        let (handle, resource) = self.get_resource(handle)?;
        Ok(resource
            .mapping
            .as_ref()
            .ok_or_else(|| rejection!(Status::NOT_MAPPED, "{handle} is not mapped"))?)
    }

    /// Returns the `resources` of `call`. Fails with `duplicate_status` if one of them is listed twice.
    fn validate_list(
        &self,
        tracker: &mut Tracker,
        stream_settings: &StreamSettings,
        call: &DriverGraphicsMapping,
        duplicate_status: Status,
    ) -> ModelResult<Vec<HandleId>> {
        ensure_valid!(!call.resources().is_empty(), "`resources` is null or empty");
        tracker.resolve_stream(call)?;
        stream_settings.check_outside_capture(&mut tracker.streams, call.thread)?;
        if tracker.streams.is_blocked() {
            return fail_as_unsupported("mapping or unmapping while a host function is pending");
        }
        let handles =
            call.resources().iter().map(|value| self.get_resource(value.handle()).map(|(handle, _)| handle));
        let handles = handles.collect::<ModelResult<Vec<_>>>()?;
        let mut sorted_handles = handles.clone();
        sorted_handles.sort_unstable();
        match sorted_handles.array_windows().find(|[first, second]| first == second) {
            Some([handle, _]) => reject!(duplicate_status, "`resources` has {handle} twice"),
            None => Ok(handles),
        }
    }

    /// Maps all of `handles`, or none of them.
    fn map_resources(&mut self, handles: &[HandleId], gl: CurrentOpenGl) -> ModelResult {
        let mappings =
            handles.iter().map(|handle| self.stage_resource(*handle, gl)).collect::<ModelResult<Vec<_>>>()?;
        for (handle, mapping) in handles.iter().zip(mappings) {
            self.resources.entry(*handle).and_modify(|resource| resource.mapping = Some(mapping));
        }
        Ok(())
    }

    /// Copies each level of an unmapped resource to a new staging buffer.
    fn stage_resource(&self, handle: HandleId, gl: CurrentOpenGl) -> ModelResult<Mapping> {
        let (_, resource) = self.get_unmapped_resource(Some(handle))?;
        let mut mapping =
            Mapping { levels: Vec::new(), staging_buffers: Vec::new(), uploads: Vec::new(), mipmap: None };
        for (index, (level, object)) in self.list_levels(resource.source, gl)?.into_iter().enumerate() {
            let buffer = HostMemory::allocate(level.get_size() as usize).map_err(|_| {
                rejection!(
                    Status::OUT_OF_MEMORY,
                    "the host cannot allocate {} bytes to stage {handle}",
                    level.get_size()
                )
            })?;
            buffer.write(|bytes| {
                if let Source::Mock(name) = resource.source {
                    bytes.copy_from_slice(self.mock_objects.get_bytes(name, index));
                } else if let Some((object, gl)) = object.zip(gl) {
                    bytes.copy_from_slice(&gl.read_object(&object));
                }
            });
            mapping.levels.push(level);
            mapping.staging_buffers.push(buffer);
        }
        Ok(mapping)
    }

    fn plan_unmap(
        &self,
        tracker: &Tracker,
        resource: HandleId,
        call: &Call,
        gl: CurrentOpenGl,
    ) -> ModelResult<UnmapPlan> {
        let mapping = self.get_mapping(Some(resource))?;
        let (levels, objects): (Vec<_>, Vec<_>) =
            self.list_levels(self.resources[&resource].source, gl)?.into_iter().unzip();
        if levels != mapping.levels {
            return fail_as_unsupported("a graphics object that changed size or format while it was mapped");
        }
        let dirty_uploads =
            if tracker.graphics_resources[&resource].is_written() { &mapping.uploads[..] } else { &[] };
        let downloads = dirty_uploads.iter().map(|(subresource, part)| {
            let bytes = mapping.get_staged_bytes(*subresource);
            part.to_observation(
                FunctionId::graphics_returned,
                resource,
                bytes,
                get_explicit_stream(call),
                call.thread,
            )
        });
        let is_dirty = |level| dirty_uploads.iter().any(|(subresource, _)| subresource.level == level);
        let dirty_levels = objects.into_iter().enumerate().filter(|(level, _)| is_dirty(*level)).collect();
        Ok(UnmapPlan { resource, downloads: downloads.collect(), dirty_levels })
    }

    /// Copies the dirty staging buffers to the graphics object. The downloads of `plan` must have been committed.
    fn finish_unmap(&mut self, plan: UnmapPlan, gl: CurrentOpenGl) {
        let resource =
            self.resources.get_mut(&plan.resource).expect("the resource exists: checked by plan_unmap");
        let mapping = resource.mapping.take().expect("the resource is mapped: checked by plan_unmap");
        for (level, object) in plan.dirty_levels {
            mapping.staging_buffers[level].read(|bytes| {
                if let Source::Mock(name) = resource.source {
                    self.mock_objects.get_bytes_mut(name, level).copy_from_slice(bytes);
                } else if let Some((object, gl)) = object.zip(gl) {
                    gl.write_object(&object, bytes);
                }
            });
        }
    }
}
