//! Graphics interop. Mapping a resource copies its bytes from OpenGL, or from a mock object that a test created.
//! Unmapping copies them back.

mod devices;
mod mapping;
mod mock_objects;
mod opengl;
mod resources;

use cutape_api::{HandleId, Status};
use cutape_tracker::{ArrayShape, Contexts, Rejection, rejection};
use mock_objects::MockObjects;
pub use opengl::{Buffer, Image, Object, OpenGl, Target, Texture};
use resources::Resource;
use rustc_hash::FxHashMap;

use crate::{driver::contexts::is_alive, error::ModelResult, handler::HandlerEntry};

pub(crate) const HANDLER_TABLES: &[&[HandlerEntry]] =
    &[devices::HANDLERS, mapping::HANDLERS, resources::HANDLERS];

/// The calling thread's OpenGL context, if it has one.
pub(crate) type CurrentOpenGl<'a> = Option<&'a dyn OpenGl>;

/// The layout of one mipmap level. A buffer has one level with one layer.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Level {
    /// `None` for a buffer.
    shape: Option<ArrayShape>,
    layer_count: u64,
    layer_size: u64,
}

impl Level {
    fn from_buffer_size(size: u64) -> Self {
        Self { shape: None, layer_count: 1, layer_size: size }
    }

    fn get_size(&self) -> u64 {
        self.layer_count.saturating_mul(self.layer_size)
    }
}

#[derive(Default)]
pub(crate) struct Graphics {
    resources: FxHashMap<HandleId, Resource>,
    mock_objects: MockObjects,
}

impl Graphics {
    /// Removes the resources of destroyed contexts.
    pub fn remove_destroyed(&mut self, contexts: &Contexts) {
        self.resources.retain(|_, resource| is_alive(contexts, resource.context));
    }

    /// Fails unless there is an OpenGL context. A test that has created a mock object needs none.
    fn check_opengl_context(&self, gl: CurrentOpenGl) -> ModelResult {
        if gl.is_some() || self.mock_objects.is_in_use() {
            Ok(())
        } else {
            Err(reject_missing_context().into())
        }
    }
}

fn reject_missing_context() -> Rejection {
    rejection!(Status::INVALID_GRAPHICS_CONTEXT, "the calling thread has no current OpenGL context")
}
