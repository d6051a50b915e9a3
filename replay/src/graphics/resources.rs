//! Registration of graphics objects as CUDA resources.

use cutape_api::{HandleId, HandleKind, Status, ThreadNumber, Value};
use cutape_args::DriverDirect3dRegistration;
use cutape_tracker::{Rejection, Tracker, ensure, ensure_valid, rejection};

use super::{CurrentOpenGl, Graphics, Level, Object, Target, mapping::Mapping, mock_objects, opengl};
use crate::{
    driver::handles::create_handle,
    error::{ModelResult, fail_as_unsupported},
    handler::{handlers, validate_flag_bits},
};

// The flags of `CUgraphicsRegisterFlags`. The access flags are also those of `CUgraphicsMapResourceFlags`.
const ACCESS_FLAGS: u64 = 3;
const WRITE_DISCARD: u64 = 2;
const SURFACE: u64 = 4;
const GATHER: u64 = 8;

/// The graphics object that a resource refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    OpenGl {
        context_id: usize,
        name: u32,
        /// `None` for a buffer.
        target: Option<Target>,
    },
    /// The field is the name of the mock object.
    Mock(u32),
}

pub(super) struct Resource {
    pub source: Source,
    /// The context that registered the resource. Destroying that context unregisters it.
    pub context: HandleId,
    /// The flags of `CUDA_ARRAY3D_DESCRIPTOR` that correspond to the registration flags.
    pub array_flags: u64,
    pub mapping: Option<Mapping>,
}

handlers! {
    with_opengl;
    CuGraphicsGlRegisterBuffer, Context => |state, call, gl| {
        state.graphics.check_opengl_context(gl)?;
        let (flags, thread) = (call.flags(), call.thread);
        let source = state.graphics.resolve_opengl_source(gl, call.buffer() as u32, None, flags)?;
        state.graphics.register_resource(&mut state.tracker, thread, source, flags, call.resource_mut())
    };
    CuGraphicsGlRegisterImage, Context => |state, call, gl| {
        state.graphics.check_opengl_context(gl)?;
        let (target, flags, thread) = (Target::from_code(call.target())?, call.flags(), call.thread);
        let source = state.graphics.resolve_opengl_source(gl, call.image() as u32, Some(target), flags)?;
        state.graphics.register_resource(&mut state.tracker, thread, source, flags, call.resource_mut())
    };
    DriverDirect3dRegistration, Context => |state, call, _| {
        let source = state.graphics.resolve_direct3d_source(call)?;
        state.graphics.register_resource(
            &mut state.tracker,
            call.thread,
            source,
            call.flags(),
            call.resource_mut(),
        )
    };
    CuGraphicsUnregisterResource, Context => |state, call, _| {
        let (handle, _) = state.graphics.get_unmapped_resource(call.resource())?;
        state.graphics.resources.remove(&handle);
        Ok(())
    };
    CuGraphicsResourceSetMapFlagsV2, Context => |state, call, _| {
        state.graphics.get_unmapped_resource(call.resource())?;
        ensure_valid!(call.flags() <= WRITE_DISCARD, "`flags` is {:#x}; the maximum is {WRITE_DISCARD}", call.flags());
        Ok(())
    };
}

impl Graphics {
    pub(super) fn get_resource(&self, handle: Option<HandleId>) -> ModelResult<(HandleId, &Resource)> {
        let resource = handle.and_then(|handle| Some((handle, self.resources.get(&handle)?)));
        Ok(resource.ok_or_else(|| Rejection::from_handle("graphics resource", handle))?)
    }

    pub(super) fn get_unmapped_resource(
        &self,
        handle: Option<HandleId>,
    ) -> ModelResult<(HandleId, &Resource)> {
        let (handle, resource) = self.get_resource(handle)?;
        ensure!(resource.mapping.is_none(), Status::ALREADY_MAPPED, "{handle} is mapped");
        Ok((handle, resource))
    }

    /// Returns the current layout of each level of `source`, with its OpenGL object unless `source` is a mock.
    pub(super) fn list_levels(
        &self,
        source: Source,
        gl: CurrentOpenGl,
    ) -> ModelResult<Vec<(Level, Option<Object>)>> {
        match (source, gl) {
            (Source::Mock(name), _) => {
                Ok(self.mock_objects.list_levels(name)?.map(|level| (level, None)).collect())
            }
            (_, None) => Err(super::reject_missing_context().into()),
            (Source::OpenGl { context_id, .. }, Some(gl)) if gl.get_context_id() != context_id => {
                fail_as_unsupported("a resource that another OpenGL context registered")
            }
            (Source::OpenGl { name, target, .. }, Some(gl)) => {
                let levels = opengl::list_levels(gl, name, target)?;
                Ok(levels.into_iter().map(|(level, object)| (level, Some(object))).collect())
            }
        }
    }

    fn is_texture(&self, source: Source, gl: CurrentOpenGl) -> ModelResult<bool> {
        let (base_level, _) = self.list_levels(source, gl)?[0];
        Ok(base_level.shape.is_some())
    }

    fn resolve_opengl_source(
        &self,
        gl: CurrentOpenGl,
        name: u32,
        target: Option<Target>,
        flags: u64,
    ) -> ModelResult<Source> {
        let allowed_flags = if target.is_some() { ACCESS_FLAGS | SURFACE | GATHER } else { ACCESS_FLAGS };
        validate_flag_bits(flags, allowed_flags)?;
        ensure_valid!(flags & ACCESS_FLAGS <= WRITE_DISCARD, "`flags` has both READ_ONLY and WRITE_DISCARD");
        let source = match gl.filter(|_| !self.mock_objects.contains(name)) {
            Some(gl) => Source::OpenGl { context_id: gl.get_context_id(), name, target },
            None => Source::Mock(name),
        };
        ensure!(
            self.is_texture(source, gl)? == target.is_some(),
            Status::INVALID_HANDLE,
            "the graphics object {name} is not {}",
            if target.is_some() { "an image" } else { "a buffer" }
        );
        Ok(source)
    }

    fn resolve_direct3d_source(&self, call: &DriverDirect3dRegistration) -> ModelResult<Source> {
        let source =
            Source::Mock(mock_objects::decode_direct3d_pointer(call.object()).ok_or_else(|| {
                rejection!(Status::INVALID_HANDLE, "`object` is not a mock Direct3D resource")
            })?);
        let allowed_flags = if self.is_texture(source, None)? { SURFACE | GATHER } else { 0 };
        validate_flag_bits(call.flags(), allowed_flags)?;
        ensure!(
            self.resources.values().all(|resource| resource.source != source),
            Status::INVALID_HANDLE,
            "`object` is already registered"
        );
        Ok(source)
    }

    fn register_resource(
        &mut self,
        tracker: &mut Tracker,
        thread: ThreadNumber,
        source: Source,
        flags: u64,
        output: &mut Value,
    ) -> ModelResult {
        let context = tracker.contexts.get_usable(thread)?;
        let array_flags = (flags & SURFACE) >> 1 | flags & GATHER;
        let handle = create_handle(&mut tracker.symbols, output, HandleKind::Resource)?;
        self.resources.insert(handle, Resource { source, context, array_flags, mapping: None });
        Ok(())
    }
}
