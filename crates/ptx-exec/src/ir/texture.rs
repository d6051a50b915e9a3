//! Texture and surface instructions.
//!
//! Each reads the object's handle as a pair. Those with coordinates then read x, y, z and the layer, where an
//! operand that the instruction lacks is zero.

use cutape_ptx::syntax::Opcode;

use crate::numeric::CommutativeOp;

#[derive(Clone, Copy, Debug)]
pub enum TextureInstruction {
    /// After the coordinates, reads the level, three offsets, and three components of each of the two
    /// gradients. Writes four channels.
    Sample(Sample),
    /// Reads the level after the handle, and writes the size along `axis`.
    QueryTexture {
        axis: usize,
    },
    QuerySurface {
        axis: usize,
    },
    /// After the coordinates, reads the words to store or to combine.
    Surface(SurfaceAccess),
}

impl TextureInstruction {
    pub fn get_opcode(self) -> Opcode {
        match self {
            Self::Sample(Sample { gathered_channel: None, .. }) => Opcode::Tex,
            Self::Sample(_) => Opcode::Tld4,
            Self::QueryTexture { .. } => Opcode::Txq,
            Self::QuerySurface { .. } => Opcode::Suq,
            Self::Surface(SurfaceAccess { operation: SurfaceOperation::Load, .. }) => Opcode::Suld,
            Self::Surface(SurfaceAccess { operation: SurfaceOperation::Store, .. }) => Opcode::Sust,
            Self::Surface(_) => Opcode::Sured,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub dimensions: Dimensions,
    pub is_layered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimensions {
    One,
    Two,
    Three,
    Cube,
}

impl Dimensions {
    /// Returns the number of coordinates, without the layer.
    pub fn count_coordinates(self) -> usize {
        match self {
            Self::One => 1,
            Self::Two => 2,
            Self::Three | Self::Cube => 3,
        }
    }

    /// Returns the number of axes of one layer or face.
    pub fn count_axes(self) -> usize {
        if self == Self::Cube { 2 } else { self.count_coordinates() }
    }
}

/// A `tex` or a `tld4`.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub geometry: Geometry,
    pub has_integer_coordinates: bool,
    pub level_mode: LevelMode,
    /// Whether each channel is converted to `f16`, in the low half of its word.
    pub has_half_results: bool,
    /// For `tld4`, the channel to read from each of the four texels.
    pub gathered_channel: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LevelMode {
    Base,
    Explicit,
    Gradient,
}

#[derive(Clone, Copy, Debug)]
pub struct SurfaceAccess {
    pub geometry: Geometry,
    pub boundary_mode: BoundaryMode,
    pub operation: SurfaceOperation,
    /// The bytes of the operand.
    pub size: u32,
    /// Whether x counts elements (`.p`) instead of bytes (`.b`).
    pub is_formatted: bool,
}

/// What an access outside the surface does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundaryMode {
    Trap,
    Clamp,
    /// A load returns zero, and a store has no effect.
    Zero,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SurfaceOperation {
    Load,
    Store,
    Reduce(CommutativeOp),
}
