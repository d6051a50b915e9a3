//! The descriptions of texture and surface objects.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::cubemap::FACE_COUNT;
use super::format::TexelFormat;
use crate::ir::texture::Dimensions;

/// The texture and surface objects that a launch can use.
#[derive(Debug, Default)]
pub struct TextureTable {
    pub(super) objects: HashMap<u64, Object>,
}

impl FromIterator<(u64, Object)> for TextureTable {
    fn from_iter<I: IntoIterator<Item = (u64, Object)>>(objects: I) -> Self {
        Self { objects: objects.into_iter().collect() }
    }
}

#[derive(Clone, Debug)]
pub enum Object {
    Texture(Image, Sampler),
    Surface(Image),
    /// The object's memory has been freed. The field names that memory.
    Freed(String),
    /// The field is the reason why the object cannot be emulated.
    Unsupported(&'static str),
}

/// The texels of an object. Within a level they are stored in row-major order, one layer or face after another.
#[derive(Clone, Debug)]
pub struct Image {
    pub format: TexelFormat,
    /// The width, the height and the depth of level 0, where zero means that the image lacks the dimension.
    pub extent: [u32; 3],
    /// The number of layers, or zero if the image is not layered. A layer of a cubemap has six faces.
    pub layer_count: u32,
    pub is_cubemap: bool,
    pub storage: Storage,
    /// The global address of each level, below 2^56. There is at least one.
    pub level_addresses: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Array,
    MipmappedArray,
    Linear,
    /// The field is the number of bytes per row.
    Pitched(u32),
}

/// The fields of `CUDA_RESOURCE_VIEW_DESC` that select texels.
#[derive(Clone, Debug)]
pub struct View {
    /// A `CUresourceViewFormat`.
    pub format: u32,
    pub levels: RangeInclusive<u32>,
    pub layers: RangeInclusive<u32>,
}

impl Image {
    /// Returns `None` if `view` has a compressed format, changes the size of a texel, or selects layers that do not
    /// exist or that belong to a cubemap.
    pub fn into_view(self, view: &View) -> Option<Self> {
        let format = TexelFormat::from_view_format(view.format)
            .filter(|new| new.get_size() == self.format.get_size())?;
        let (first_level, first_layer) = (*view.levels.start() as usize, *view.layers.start());
        let last_level = (*view.levels.end() as usize).min(self.level_addresses.len() - 1);
        let is_whole = first_layer == 0 && *view.layers.end() == self.layer_count.saturating_sub(1);
        let is_valid = !view.layers.is_empty() && *view.layers.end() < self.layer_count && !self.is_cubemap;
        (first_level <= last_level && (is_whole || is_valid)).then(|| Self {
            format,
            extent: self.extent.map(|size| (size >> first_level).max(size.min(1))),
            layer_count: self.layer_count.min(view.layers.end() - first_layer + 1),
            level_addresses: (first_level..=last_level)
                .map(|level| self.get_row_address(level, first_layer, 0, 0))
                .collect(),
            ..self
        })
    }

    /// Returns the dimensions of one layer or face, as a surface has them.
    pub(super) fn get_dimensions(&self) -> Dimensions {
        match self.extent {
            [_, 0, _] => Dimensions::One,
            [_, _, 0] => Dimensions::Two,
            _ => Dimensions::Three,
        }
    }

    /// To the texture unit, a 1D array that is not layered is a 2D image with one row.
    pub(super) fn get_hardware_dimensions(&self) -> Dimensions {
        match self.get_dimensions() {
            _ if self.is_cubemap => Dimensions::Cube,
            Dimensions::One if self.layer_count == 0 && self.storage != Storage::Linear => Dimensions::Two,
            dimensions => dimensions,
        }
    }

    /// The number of layers replaces the first dimension that the texture lacks.
    pub(super) fn query_texture_size(&self, axis: usize, level: usize) -> u32 {
        let axis_count = self.get_hardware_dimensions().count_axes();
        match level < self.level_addresses.len() {
            true if axis < axis_count => self.get_level_extent(level)[axis],
            true if axis == axis_count => self.layer_count,
            _ => 0,
        }
    }

    /// The number of layers or faces replaces the first dimension that the surface lacks.
    pub(super) fn query_surface_size(&self, axis: usize) -> u32 {
        let has_slices = self.layer_count > 0 || self.is_cubemap;
        if has_slices && axis == self.get_dimensions().count_axes() {
            self.count_slices()
        } else {
            self.extent[axis]
        }
    }

    /// Returns the extent of `level`, in which a missing dimension counts as 1.
    pub(super) fn get_level_extent(&self, level: usize) -> [u32; 3] {
        self.extent.map(|size| size.unbounded_shr(level as u32).max(1))
    }

    /// Returns the number of 1D or 2D slices of a layered image or a cubemap, and otherwise 1.
    pub fn count_slices(&self) -> u32 {
        self.layer_count.max(1) * if self.is_cubemap { FACE_COUNT } else { 1 }
    }

    /// Returns the address of row `y` at depth `z` of a `slice` of `level`. All must be in range.
    pub(super) fn get_row_address(&self, level: usize, slice: u32, y: u32, z: u32) -> u64 {
        let [width, height, depth] = self.get_level_extent(level).map(u64::from);
        let pitch = match self.storage {
            Storage::Pitched(pitch) => pitch.into(),
            _ => width * u64::from(self.format.get_size()),
        };
        self.level_addresses[level]
            + ((u64::from(slice) * depth + u64::from(z)) * height + u64::from(y)) * pitch
    }
}

/// The fields of `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampler {
    pub address_modes: [AddressMode; 3],
    pub filter: Filter,
    /// The `CU_TRSF_*` flags.
    pub flags: u32,
    pub max_anisotropy: u32,
    pub level_filter: Filter,
    pub level_bias: f32,
    pub min_level: f32,
    pub max_level: f32,
    /// The bits of each channel.
    pub border: [u32; 4],
}

impl Sampler {
    pub const READ_AS_INTEGER: u32 = 0x01;
    pub const NORMALIZED_COORDINATES: u32 = 0x02;
    pub const SRGB: u32 = 0x10;
    pub const DISABLE_TRILINEAR_OPTIMIZATION: u32 = 0x20;
    pub const SEAMLESS_CUBEMAP: u32 = 0x40;

    pub(super) fn has_flag(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

/// `CUaddress_mode`, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressMode {
    #[default]
    Wrap,
    Clamp,
    Mirror,
    Border,
}

impl AddressMode {
    pub const ALL: [Self; 4] = [Self::Wrap, Self::Clamp, Self::Mirror, Self::Border];
}

/// `CUfilter_mode`, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    #[default]
    Point,
    Linear,
}

impl Filter {
    pub const ALL: [Self; 2] = [Self::Point, Self::Linear];
}
