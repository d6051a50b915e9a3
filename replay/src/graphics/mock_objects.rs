//! The buffers and textures that a test creates, for Direct3D code and for OpenGL code that has no context.

use cutape_api::{Status, Value};
use cutape_control::graphics::{DIRECT3D_OBJECTS, Layout, Request};
use cutape_tracker::{ArrayShape, rejection};
use rustc_hash::FxHashMap;

use super::{Graphics, Level, resources::Source};
use crate::{error::ModelResult, model::Model};

/// The names of mock objects start here, far above the names that OpenGL generates.
const FIRST_NAME: u32 = 1 << 30;
const MAX_LEVEL_SIZE: u64 = 1 << 30;
/// The distance between the Direct3D pointers of consecutive names.
const DIRECT3D_POINTER_STRIDE: u64 = 16;

struct MockLevel {
    layout: Level,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct MockObjects {
    by_name: FxHashMap<u32, Vec<MockLevel>>,
    created_count: u32,
}

/// Returns the name of the mock object that the Direct3D `pointer` refers to.
pub(super) fn decode_direct3d_pointer(pointer: &Value) -> Option<u32> {
    let Value::Unknown(address) = pointer else { return None };
    let offset =
        address.checked_sub(DIRECT3D_OBJECTS).filter(|offset| offset % DIRECT3D_POINTER_STRIDE == 0)?;
    (offset / DIRECT3D_POINTER_STRIDE).try_into().ok()
}

impl MockObjects {
    pub fn is_in_use(&self) -> bool {
        self.created_count > 0
    }

    pub fn contains(&self, name: u32) -> bool {
        self.by_name.contains_key(&name)
    }

    pub fn list_levels(&self, name: u32) -> ModelResult<impl Iterator<Item = Level>> {
        Ok(self
            .by_name
            .get(&name)
            .ok_or_else(|| rejection!(Status::INVALID_HANDLE, "no graphics object has the name {name}"))?
            .iter()
            .map(|level| level.layout))
    }

    pub fn get_bytes(&self, name: u32, level: usize) -> &[u8] {
        &self.by_name[&name][level].bytes
    }

    pub fn get_bytes_mut(&mut self, name: u32, level: usize) -> &mut [u8] {
        &mut self.by_name.get_mut(&name).expect("the object exists: checked by list_levels")[level].bytes
    }

    fn create_object(&mut self, layout: Layout) -> Result<u32, String> {
        let levels =
            build_levels(layout).filter(|levels| (1..=MAX_LEVEL_SIZE).contains(&levels[0].get_size()));
        let levels = levels
            .ok_or("an object must have 1 byte to 1 GiB, and at most 1 + log2(extent) mipmap levels")?;
        self.created_count += 1;
        let name = FIRST_NAME + self.created_count;
        let allocate_level = |layout: Level| MockLevel { layout, bytes: vec![0; layout.get_size() as usize] };
        self.by_name.insert(name, levels.into_iter().map(allocate_level).collect());
        Ok(name)
    }
}

/// Returns `None` if `layout` has an invalid format, width or level count.
fn build_levels(layout: Layout) -> Option<Vec<Level>> {
    match layout {
        Layout::Buffer(size) => Some(vec![Level::from_buffer_size(size)]),
        Layout::Texture { extent, format, channels, layers: layer_count, levels: level_count } => {
            let build_level = |index: u32| {
                let extent = extent.map(|size| size.min((size >> index).max(1)));
                let shape = ArrayShape { extent, format, channels, flags: 0 };
                let layer_size = shape.get_size().ok().filter(|_| extent[0] > 0)?;
                Some(Level { shape: Some(shape), layer_count, layer_size })
            };
            let max_level_count = extent.into_iter().fold(1, u64::max).ilog2() + 1;
            (1..=max_level_count)
                .contains(&level_count)
                .then(|| (0..level_count).map(build_level).collect())?
        }
    }
}

impl Graphics {
    fn handle_request(&mut self, request: Request) -> Result<Vec<u8>, String> {
        match request {
            Request::Create(layout) => {
                return Ok(self.mock_objects.create_object(layout)?.to_le_bytes().into());
            }
            Request::Read { name, level } => return self.get_unmapped_bytes(name, level).cloned(),
            Request::Delete(name) => _ = self.mock_objects.by_name.remove(&name),
            Request::Write { name, level, bytes } => {
                let contents = self.get_unmapped_bytes(name, level)?;
                if bytes.len() != contents.len() {
                    return Err(format!(
                        "level {level} has {} bytes, but the data has {}",
                        contents.len(),
                        bytes.len()
                    ));
                }
                *contents = bytes;
            }
        }
        Ok(Vec::new())
    }

    fn get_unmapped_bytes(&mut self, name: u32, level: usize) -> Result<&mut Vec<u8>, String> {
        if self
            .resources
            .values()
            .any(|resource| resource.source == Source::Mock(name) && resource.mapping.is_some())
        {
            return Err("CUDA has the object mapped, so the graphics API may not use it".into());
        }
        let levels =
            self.mock_objects.by_name.get_mut(&name).ok_or("the object was destroyed by a device reset")?;
        Ok(&mut levels.get_mut(level).ok_or_else(|| format!("the object has no level {level}"))?.bytes)
    }
}

impl Model {
    /// Creates, deletes, reads or writes a mock object. Returns the name of a new object in little-endian order, or
    /// the bytes that were read.
    pub fn handle_graphics_request(&self, request: Request) -> Result<Vec<u8>, String> {
        self.state.lock().graphics.handle_request(request)
    }
}
