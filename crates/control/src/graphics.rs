//! The emulated graphics objects that a test creates.

use serde::{Deserialize, Serialize};

/// A placeholder for a Direct3D interface pointer. No program has memory at these addresses.
pub const DIRECT3D_DEVICE: u64 = 0x0d3d_0000_0010;
pub const DIRECT3D_ADAPTER: u64 = 0x0d3d_0000_0020;
/// The base address of Direct3D objects. The pointer of the object `name` is this address plus `16 * name`.
pub const DIRECT3D_OBJECTS: u64 = 0x0d3e_0000_0000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Layout {
    /// A buffer of this size in bytes.
    Buffer(u64),
    /// `extent`, `format` and `channels` have the same meaning as in a CUDA array descriptor.
    Texture { extent: [u64; 3], format: u64, channels: u64, layers: u64, levels: u32 },
}

/// An operation on a graphics object. `name` is its number, as in OpenGL, and `level` is a mipmap level.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Create(Layout),
    Read { name: u32, level: usize },
    Write { name: u32, level: usize, bytes: Vec<u8> },
    Delete(u32),
}
