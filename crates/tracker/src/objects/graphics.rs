//! Mapped graphics resources. The contents that the graphics API provides count as an upload, and those that it
//! reads back count as a download.

use cutape_api::{AllocationId, HandleId, Value};

use crate::ArrayShape;

/// Bits of `CUgraphicsMapResourceFlags`.
const READ_ONLY: u64 = 1;
const WRITE_DISCARD: u64 = 2;

/// A mapped buffer with its size, or one level of a texture, with one layer or all.
#[derive(Clone, Copy, Debug)]
pub enum Subresource {
    Buffer(AllocationId, u64),
    Image(HandleId, ArrayShape),
}

#[derive(Debug, Default)]
pub struct Resource {
    pub(crate) map_flags: u64,
    /// The stream on which the resource was last mapped.
    pub stream: Value,
    /// The subresources that the program has requested since the resource was mapped.
    pub subresources: Vec<Subresource>,
}

impl Resource {
    /// Returns whether the device may read the contents that the graphics API has written.
    pub fn is_read(&self) -> bool {
        self.map_flags & WRITE_DISCARD == 0
    }

    /// Returns whether the device may write the resource.
    pub fn is_written(&self) -> bool {
        self.map_flags & READ_ONLY == 0
    }
}

impl Subresource {
    /// Returns whether this is a level of a layered texture or a cubemap, with all of its layers.
    pub fn has_layers(self) -> bool {
        matches!(self, Self::Image(_, shape) if shape.flags & (ArrayShape::LAYERED | ArrayShape::CUBEMAP) != 0)
    }

    pub fn size(self) -> u64 {
        match self {
            Self::Buffer(_, size) => size,
            Self::Image(_, shape) => shape.get_size().unwrap_or(0),
        }
    }
}
