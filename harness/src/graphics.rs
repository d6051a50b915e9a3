//! Mock buffers and textures for code that shares them with Direct3D 9, 10 or 11, or with OpenGL when there
//! is no OpenGL context.
//!
//! The test acts as the graphics API: it writes an object, lets the code under test register, map and unmap
//! it, and reads it back. The pointers are valid only as arguments of CUDA calls, and implement no COM
//! interface.

use std::{ffi::c_void, ptr};

use cutape_control::{
    self as control,
    graphics::{DIRECT3D_ADAPTER, DIRECT3D_DEVICE, DIRECT3D_OBJECTS, Layout, Request},
};

use crate::shim_client;

/// The type of a texel's channels. The values are those of `CUarray_format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    U8 = 1,
    U16 = 2,
    U32 = 3,
    I8 = 8,
    I16 = 9,
    I32 = 10,
    F16 = 16,
    F32 = 32,
}

/// A texture description. The default is one layer and one mipmap level.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Texture {
    extent: [u64; 3],
    channel: Channel,
    channels: u64,
    layers: u64,
    levels: u32,
}

impl Texture {
    /// `extent` must have 1, 2 or 3 elements, and `channels` must be 1, 2 or 4.
    #[track_caller]
    pub fn new(extent: &[u64], channel: Channel, channels: u64) -> Self {
        assert!(
            (1..=3).contains(&extent.len()),
            "Texture::new: `extent` must have 1, 2 or 3 elements, not {extent:?}"
        );
        assert!(matches!(channels, 1 | 2 | 4), "Texture::new: `channels` must be 1, 2 or 4, not {channels}");
        let extent = std::array::from_fn(|axis| extent.get(axis).copied().unwrap_or(0));
        Self { extent, channel, channels, layers: 1, levels: 1 }
    }

    /// Sets the number of layers. A cube map has six.
    pub fn layers(self, layers: u64) -> Self {
        Self { layers, ..self }
    }

    pub fn levels(self, levels: u32) -> Self {
        Self { levels, ..self }
    }
}

/// A mock buffer or texture. Dropping it deletes the graphics object.
#[derive(Debug)]
pub struct Object(u32);

#[track_caller]
fn send_graphics_request(request: Request) -> Vec<u8> {
    match shim_client::send_request::<Result<_, String>>(&control::Request::Graphics(request)) {
        Ok(bytes) => bytes,
        Err(message) => panic!("{message}"),
    }
}

impl Object {
    #[track_caller]
    fn new(layout: Layout) -> Self {
        Self(u32::from_le_bytes(
            send_graphics_request(Request::Create(layout))
                .try_into()
                .expect("the reply to Request::Create is a u32"),
        ))
    }

    #[track_caller]
    pub fn buffer(bytes: &[u8]) -> Self {
        let buffer = Self::new(Layout::Buffer(bytes.len() as u64));
        buffer.write(0, bytes);
        buffer
    }

    /// Creates a zero-filled texture.
    #[track_caller]
    pub fn texture(Texture { extent, channel, channels, layers, levels }: Texture) -> Self {
        Self::new(Layout::Texture { extent, format: channel as u64, channels, layers, levels })
    }

    /// Returns the name to pass to `cuGraphicsGLRegisterBuffer` or `cuGraphicsGLRegisterImage`.
    pub fn gl_name(&self) -> u32 {
        self.0
    }

    /// Returns the pointer to pass to `cuGraphicsD3D11RegisterResource` or its Direct3D 9 and 10 equivalents.
    pub fn direct3d(&self) -> *mut c_void {
        create_opaque_pointer(DIRECT3D_OBJECTS + 16 * u64::from(self.0))
    }

    /// Returns the tightly packed layers of mipmap level `level`. A buffer has only level 0. Panics if CUDA
    /// has the object mapped.
    #[track_caller]
    pub fn read(&self, level: usize) -> Vec<u8> {
        send_graphics_request(Request::Read { name: self.0, level })
    }

    /// Replaces the contents of `level`, in the layout that [`read`](Self::read) returns.
    #[track_caller]
    pub fn write(&self, level: usize, bytes: &[u8]) {
        send_graphics_request(Request::Write { name: self.0, level, bytes: bytes.into() });
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        send_graphics_request(Request::Delete(self.0));
    }
}

fn create_opaque_pointer(address: u64) -> *mut c_void {
    ptr::without_provenance_mut(address as usize)
}

/// Returns the device pointer to pass to `cuD3D11CtxCreate`, `cuD3D11GetDevices` or their Direct3D 9 and 10
/// equivalents.
pub fn direct3d_device() -> *mut c_void {
    create_opaque_pointer(DIRECT3D_DEVICE)
}

/// Returns the adapter pointer to pass to `cuD3D10GetDevice` or `cuD3D11GetDevice`.
pub fn direct3d_adapter() -> *mut c_void {
    create_opaque_pointer(DIRECT3D_ADAPTER)
}
