//! The OpenGL operations that the model uses, and the texture formats that have the layout of a CUDA array.

use cutape_api::{Status, constants::ARRAY_FORMAT};
use cutape_tracker::{ArrayShape, ensure_valid, invalid_value, reject, rejection};

use super::Level;
use crate::error::{ModelResult, fail_as_unsupported};

/// The calling thread's current context. Each method restores the bindings that it changes.
pub trait OpenGl {
    fn get_context_id(&self) -> usize;
    /// Returns the major and the minor version.
    fn get_version(&self) -> (u32, u32);
    fn find_buffer(&self, name: u32) -> Option<Buffer>;
    fn is_texture(&self, name: u32) -> bool;
    fn find_texture(&self, name: u32, target: Target, level: u32) -> Option<Texture>;
    fn read_object(&self, object: &Object) -> Vec<u8>;
    /// The length of `bytes` is `object.size`.
    fn write_object(&self, object: &Object, bytes: &[u8]);
}

pub struct Buffer {
    pub size: u64,
    pub is_mapped: bool,
}

/// One level of a texture. A level that has no image has a width of zero.
pub struct Texture {
    pub internal_format: u32,
    pub extent: [u32; 3],
}

/// A buffer, or all layers of one texture level. Its bytes are tightly packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    pub name: u32,
    pub size: u64,
    /// `None` for a buffer.
    pub image: Option<Image>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub target: Target,
    pub level: u32,
    pub internal_format: u32,
    /// The width, the height, and the number of slices or layers.
    pub extent: [u32; 3],
    /// The `format` and `type` of a pixel transfer that converts nothing.
    pub transfer_format: [u32; 2],
}

/// A texture target. The discriminant is its `GLenum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Texture2d = 0x0de1,
    Rectangle = 0x84f5,
    Texture3d = 0x806f,
    CubeMap = 0x8513,
    Texture2dArray = 0x8c1a,
    Renderbuffer = 0x8d41,
}

impl Target {
    pub(crate) fn from_code(code: u64) -> ModelResult<Self> {
        let targets = [
            Self::Texture2d,
            Self::Rectangle,
            Self::Texture3d,
            Self::CubeMap,
            Self::Texture2dArray,
            Self::Renderbuffer,
        ];
        Ok(targets
            .into_iter()
            .find(|target| *target as u64 == code)
            .ok_or_else(|| invalid_value!("`target` is {code:#x}; the valid targets are {targets:?}"))?)
    }

    /// Returns the `glGetIntegerv` parameter for the object that is bound to this target.
    pub fn get_binding_query(self) -> u32 {
        match self {
            Self::Texture2d => 0x8069,
            Self::Rectangle => 0x84f6,
            Self::Texture3d => 0x806a,
            Self::CubeMap => 0x8514,
            Self::Texture2dArray => 0x8c1d,
            Self::Renderbuffer => 0x8ca7,
        }
    }
}

/// The transfer formats for one, two and four channels.
const COLOR: [u32; 3] = [0x1903, 0x8227, 0x1908];
const INTEGER: [u32; 3] = [0x8d94, 0x8228, 0x8d99];

/// The texture formats with one channel type. Each array has the formats for one, two and four channels.
struct FormatFamily {
    internal_formats: [u32; 3],
    transfer_formats: [u32; 3],
    transfer_type: u32,
    /// The short name of the `CUarray_format`.
    array_format: &'static str,
}

impl FormatFamily {
    const fn new(
        internal_formats: [u32; 3],
        transfer_formats: [u32; 3],
        transfer_type: u32,
        array_format: &'static str,
    ) -> Self {
        Self { internal_formats, transfer_formats, transfer_type, array_format }
    }
}

const FORMAT_FAMILIES: [FormatFamily; 11] = [
    FormatFamily::new(COLOR, COLOR, 0x1401, "UNSIGNED_INT8"),
    FormatFamily::new([0x8229, 0x822b, 0x8058], COLOR, 0x1401, "UNSIGNED_INT8"),
    FormatFamily::new([0x822a, 0x822c, 0x805b], COLOR, 0x1403, "UNSIGNED_INT16"),
    FormatFamily::new([0x822d, 0x822f, 0x881a], COLOR, 0x140b, "HALF"),
    FormatFamily::new([0x822e, 0x8230, 0x8814], COLOR, 0x1406, "FLOAT"),
    FormatFamily::new([0x8231, 0x8237, 0x8d8e], INTEGER, 0x1400, "SIGNED_INT8"),
    FormatFamily::new([0x8232, 0x8238, 0x8d7c], INTEGER, 0x1401, "UNSIGNED_INT8"),
    FormatFamily::new([0x8233, 0x8239, 0x8d88], INTEGER, 0x1402, "SIGNED_INT16"),
    FormatFamily::new([0x8234, 0x823a, 0x8d76], INTEGER, 0x1403, "UNSIGNED_INT16"),
    FormatFamily::new([0x8235, 0x823b, 0x8d82], INTEGER, 0x1404, "SIGNED_INT32"),
    FormatFamily::new([0x8236, 0x823c, 0x8d70], INTEGER, 0x1405, "UNSIGNED_INT32"),
];

/// Returns the current levels of the texture `name`, or of the buffer `name` if `target` is `None`.
pub(super) fn list_levels(
    gl: &dyn OpenGl,
    name: u32,
    target: Option<Target>,
) -> ModelResult<Vec<(Level, Object)>> {
    if gl.get_version() < (4, 5) {
        return fail_as_unsupported("interop with OpenGL ES, or with OpenGL before 4.5");
    }
    let Some(target) = target else {
        return match gl
            .find_buffer(name)
            .ok_or_else(|| rejection!(Status::INVALID_HANDLE, "OpenGL has no buffer {name}"))?
        {
            Buffer { size: 0, .. } => reject!(
                Status::OUT_OF_MEMORY,
                "the OpenGL buffer {name} has no storage; call glBufferData first"
            ),
            Buffer { is_mapped: true, .. } => fail_as_unsupported("a buffer that OpenGL has also mapped"),
            Buffer { size, .. } => {
                Ok(vec![(Level::from_buffer_size(size), Object { name, size, image: None })])
            }
        };
    };
    match gl.find_texture(name, target, 0) {
        Some(base_level) => {
            ensure_valid!(base_level.extent[0] > 0, "level 0 of the OpenGL texture {name} has no image");
        }
        None if target != Target::Renderbuffer && gl.is_texture(name) => {
            return fail_as_unsupported("a texture that is registered with a target other than its own");
        }
        None => reject!(Status::INVALID_HANDLE, "OpenGL has no {target:?} with the name {name}"),
    }
    let levels = (0..).map_while(|level| {
        Some((level, gl.find_texture(name, target, level).filter(|texture| texture.extent[0] > 0)?))
    });
    let levels: Option<_> =
        levels.map(|(level, texture)| describe_level(name, target, level, &texture)).collect();
    levels.map_or_else(
        || fail_as_unsupported("a texture format that does not have 1, 2 or 4 channels of one type"),
        Ok,
    )
}

fn describe_level(name: u32, target: Target, level: u32, texture: &Texture) -> Option<(Level, Object)> {
    let Texture { internal_format, extent: [width, height, depth] } = *texture;
    let (slice_count, layer_count) = match target {
        Target::Texture3d => (depth, 1),
        Target::Texture2dArray => (0, depth),
        Target::CubeMap => (0, 6),
        _ => (0, 1),
    };
    FORMAT_FAMILIES.iter().find_map(|family| {
        let index = family.internal_formats.iter().position(|format| *format == internal_format)?;
        let format =
            (0..=0x20).find(|code| ARRAY_FORMAT.find_short_name(*code) == Some(family.array_format))? as u64;
        let extent = [width, height, slice_count].map(u64::from);
        let shape = ArrayShape { extent, format, channels: 1 << index, flags: 0 };
        let layer_size = shape.get_size().ok()?;
        let image = Image {
            target,
            level,
            internal_format,
            extent: [width, height, slice_count.max(layer_count)],
            transfer_format: [family.transfer_formats[index], family.transfer_type],
        };
        let layout = Level { shape: Some(shape), layer_count: layer_count.into(), layer_size };
        Some((layout, Object { name, size: layout.get_size(), image: Some(image) }))
    })
}
