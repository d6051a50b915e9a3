//! The program's own OpenGL context, accessed through the EGL or GLX library that the program has loaded.

use std::{
    ffi::{CStr, c_char},
    mem::transmute,
};

use cutape_replay::graphics::{Buffer, Image, Object, OpenGl, Target, Texture};

use crate::loader::libdl::LibraryHandle;

const GL_BUFFER_SIZE: usize = 0x8764;
const GL_BUFFER_MAPPED: usize = 0x88bc;
const GL_STREAM_COPY: usize = 0x88e2;
const GL_TEXTURE_INTERNAL_FORMAT: usize = 0x1003;
const TEXTURE_EXTENT_PARAMETERS: [usize; 3] = [0x1000, 0x1001, 0x8071];
const GL_RENDERBUFFER_INTERNAL_FORMAT: usize = 0x8d44;
const RENDERBUFFER_EXTENT_PARAMETERS: [usize; 2] = [0x8d42, 0x8d43];
const VERSION_PARAMETERS: [usize; 2] = [0x821b, 0x821c];
const GL_MAX_TEXTURE_SIZE: usize = 0x0d33;
const GL_ALL_BARRIER_BITS: usize = 0xffff_ffff;

/// The names of the state variables that determine the pixel layout of a transfer in one direction.
struct PixelStore {
    alignment: usize,
    /// `SWAP_BYTES`, `ROW_LENGTH`, `IMAGE_HEIGHT` and the three `SKIP_*` parameters, which a packed transfer sets to 0.
    zeroed_parameters: [usize; 6],
    buffer: usize,
    buffer_binding: usize,
}

const PACK: PixelStore = PixelStore {
    alignment: 0x0d05,
    zeroed_parameters: [0x0d00, 0x0d02, 0x0d03, 0x0d04, 0x806b, 0x806c],
    buffer: 0x88eb,
    buffer_binding: 0x88ed,
};
const UNPACK: PixelStore = PixelStore {
    alignment: 0x0cf5,
    zeroed_parameters: [0x0cf0, 0x0cf2, 0x0cf3, 0x0cf4, 0x806d, 0x806e],
    buffer: 0x88ec,
    buffer_binding: 0x88ef,
};

type GetProcAddress = unsafe extern "C" fn(*const c_char) -> usize;

pub struct CurrentContext {
    context: usize,
    get_proc_address: GetProcAddress,
}

impl CurrentContext {
    pub fn find() -> Option<Self> {
        let glx = |soname| (soname, c"glXGetCurrentContext", c"glXGetProcAddressARB");
        let egl = (c"libEGL.so.1", c"eglGetCurrentContext", c"eglGetProcAddress");
        [egl, glx(c"libGLX.so.0"), glx(c"libGL.so.1")].into_iter().find_map(
            |(soname, get_context, get_proc_address)| {
                let library = LibraryHandle::find_loaded(soname)?;
                let (get_context, get_proc_address) =
                    (library.find_symbol(get_context)?, library.find_symbol(get_proc_address)?);
                // SAFETY: these are the signatures of both pairs of functions.
                let (context, get_proc_address) = unsafe {
                    (
                        transmute::<usize, extern "C" fn() -> usize>(get_context)(),
                        transmute::<usize, GetProcAddress>(get_proc_address),
                    )
                };
                (context != 0).then_some(Self { context, get_proc_address })
            },
        )
    }

    /// Calls the function `name`, and returns the value of `rax`. Panics if the context lacks the function.
    ///
    /// # Safety
    /// `args` must be all the function's arguments, which must be integers or pointers. Each pointer must be valid
    /// for the bytes that the function accesses.
    unsafe fn call(&self, name: &CStr, args: &[usize]) -> usize {
        type W = usize;
        type GlFunction = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> W;
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] =
            std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        // SAFETY: by this function's contract. In the C calling convention a function ignores extra arguments.
        unsafe {
            let function = transmute::<usize, Option<GlFunction>>((self.get_proc_address)(name.as_ptr()));
            let function = function.unwrap_or_else(|| panic!("the OpenGL context has no function {name:?}"));
            function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
        }
    }

    /// Calls a function whose last parameter is an output, and returns that output.
    ///
    /// # Safety
    /// As for [`Self::call`], without the last argument. The function must write at most 8 bytes to it.
    unsafe fn query(&self, name: &CStr, args: &[usize]) -> usize {
        let mut value = 0_usize;
        // SAFETY: by this function's contract.
        unsafe { self.call(name, &[args, &[(&raw mut value).expose_provenance()]].concat()) };
        value
    }

    /// Returns the object name `name`, if the function `predicate` accepts it.
    ///
    /// # Safety
    /// `predicate` must be a function from an object name to a `GLboolean`, such as `glIsBuffer`.
    unsafe fn check_object(&self, predicate: &CStr, name: u32) -> Option<usize> {
        // SAFETY: by this function's contract.
        (unsafe { self.call(predicate, &[name as usize]) } as u8 != 0).then_some(name as usize)
    }

    /// Runs a transfer on tightly packed pixels in host memory, and then restores the program's state.
    fn with_packed_pixels(&self, store: &PixelStore, transfer: impl FnOnce()) {
        // SAFETY: the arguments are integers, and each query returns one number.
        unsafe {
            let overrides =
                store.zeroed_parameters.map(|name| (name, 0)).into_iter().chain([(store.alignment, 1)]);
            let replace_parameter = |(name, value)| {
                let previous = self.query(c"glGetIntegerv", &[name]);
                self.call(c"glPixelStorei", &[name, value]);
                (name, previous)
            };
            let (previous_values, previous_buffer) = (
                overrides.map(replace_parameter).collect::<Vec<_>>(),
                self.query(c"glGetIntegerv", &[store.buffer_binding]),
            );
            self.call(c"glBindBuffer", &[store.buffer, 0]);
            transfer();
            self.call(c"glBindBuffer", &[store.buffer, previous_buffer]);
            previous_values.into_iter().for_each(|previous| _ = replace_parameter(previous));
        }
    }

    /// Runs a transfer on the texture `name`. A renderbuffer supports no transfer, so it is copied to and from a
    /// staging texture.
    fn with_texture(&self, name: usize, image: &Image, store: &PixelStore, transfer: impl FnOnce(usize)) {
        // SAFETY: the only pointer is to the one name that `glDeleteTextures` reads, and each query returns one name.
        unsafe {
            if image.target != Target::Renderbuffer {
                return self.with_packed_pixels(store, || transfer(name));
            }
            let (texture_2d, [width, height, _]) =
                (Target::Texture2d as usize, image.extent.map(|size| size as usize));
            let staging = self.query(c"glCreateTextures", &[texture_2d, 1]);
            self.call(c"glTextureStorage2D", &[staging, 1, image.internal_format as usize, width, height]);
            let operands = [[name, image.target as usize, 0, 0, 0, 0], [staging, texture_2d, 0, 0, 0, 0]];
            let copy_from = |source_index: usize| {
                self.call(
                    c"glCopyImageSubData",
                    &[&operands[source_index][..], &operands[1 - source_index], &[width, height, 1]].concat(),
                )
            };
            copy_from(0);
            self.with_packed_pixels(store, || transfer(staging));
            copy_from(1);
            self.call(c"glDeleteTextures", &[1, (&raw const staging).expose_provenance()]);
        }
    }
}

/// Returns an upper bound of the bytes that a packed upload of `image` reads. `None` if its format or type is
/// unknown, or if the size overflows.
fn get_upload_size(image: &Image) -> Option<u64> {
    let [format, ty] = image.transfer_format;
    let channel_count = match format {
        0x1903 | 0x8d94 => 1, // GL_RED, GL_RED_INTEGER
        0x8227 | 0x8228 => 2, // GL_RG, GL_RG_INTEGER
        0x1908 | 0x8d99 => 4, // GL_RGBA, GL_RGBA_INTEGER
        _ => return None,
    };
    let channel_size = match ty {
        0x1400 | 0x1401 => 1,          // GL_BYTE, GL_UNSIGNED_BYTE
        0x1402 | 0x1403 | 0x140b => 2, // GL_SHORT, GL_UNSIGNED_SHORT, GL_HALF_FLOAT
        0x1404..=0x1406 => 4,          // GL_INT, GL_UNSIGNED_INT, GL_FLOAT
        _ => return None,
    };
    image
        .extent
        .into_iter()
        .map(|size| u64::from(size.max(1)))
        .try_fold(channel_count * channel_size, u64::checked_mul)
}

impl OpenGl for CurrentContext {
    fn get_context_id(&self) -> usize {
        self.context
    }

    fn get_version(&self) -> (u32, u32) {
        // SAFETY: the arguments are integers, and each query returns one number.
        unsafe { VERSION_PARAMETERS.map(|part| self.query(c"glGetIntegerv", &[part]) as u32).into() }
    }

    fn find_buffer(&self, name: u32) -> Option<Buffer> {
        // SAFETY: the arguments are integers, and each query returns one number.
        unsafe {
            let name = self.check_object(c"glIsBuffer", name)?;
            let get_parameter = |parameter| self.query(c"glGetNamedBufferParameteri64v", &[name, parameter]);
            Some(Buffer {
                size: get_parameter(GL_BUFFER_SIZE) as u64,
                is_mapped: get_parameter(GL_BUFFER_MAPPED) != 0,
            })
        }
    }

    fn is_texture(&self, name: u32) -> bool {
        // SAFETY: `glIsTexture` is such a predicate.
        unsafe { self.check_object(c"glIsTexture", name) }.is_some()
    }

    fn find_texture(&self, name: u32, target: Target, level: u32) -> Option<Texture> {
        // SAFETY: the arguments are integers, and each query returns one number.
        unsafe {
            if target == Target::Renderbuffer {
                let name = self.check_object(c"glIsRenderbuffer", name).filter(|_| level == 0)?;
                let get_parameter =
                    |parameter| self.query(c"glGetNamedRenderbufferParameteriv", &[name, parameter]) as u32;
                let [width, height] = RENDERBUFFER_EXTENT_PARAMETERS.map(get_parameter);
                return Some(Texture {
                    internal_format: get_parameter(GL_RENDERBUFFER_INTERNAL_FORMAT),
                    extent: [width, height, 1],
                });
            }
            let name = self.check_object(c"glIsTexture", name)?;
            // Mesa does not support querying `GL_TEXTURE_TARGET`. A texture binds only to its own target.
            let get_binding = || self.query(c"glGetIntegerv", &[target.get_binding_query() as usize]);
            let previous_texture = get_binding();
            self.call(c"glBindTexture", &[target as usize, name]);
            let has_target = get_binding() == name;
            self.call(c"glBindTexture", &[target as usize, previous_texture]);
            // Querying a level that cannot exist is an OpenGL error.
            let max_width = if target == Target::Rectangle {
                1
            } else {
                self.query(c"glGetIntegerv", &[GL_MAX_TEXTURE_SIZE])
            };
            let get_parameter = |parameter| {
                self.query(c"glGetTextureLevelParameteriv", &[name, level as usize, parameter]) as u32
            };
            (has_target && level <= max_width.ilog2()).then(|| Texture {
                internal_format: get_parameter(GL_TEXTURE_INTERNAL_FORMAT),
                extent: TEXTURE_EXTENT_PARAMETERS.map(get_parameter),
            })
        }
    }

    fn read_object(&self, object: &Object) -> Vec<u8> {
        let (name, mut bytes) = (object.name as usize, vec![0; object.size as usize]);
        let (size, output) = (bytes.len(), bytes.as_mut_ptr().expose_provenance());
        // SAFETY: each transfer is given `size`, the length of `bytes`, as its limit.
        unsafe {
            self.call(c"glMemoryBarrier", &[GL_ALL_BARRIER_BITS]);
            match &object.image {
                Some(image) => self.with_texture(name, image, &PACK, |texture| {
                    let [format, ty] = image.transfer_format.map(|constant| constant as usize);
                    self.call(
                        c"glGetTextureImage",
                        &[texture, image.level as usize, format, ty, size, output],
                    );
                }),
                None => _ = self.call(c"glGetNamedBufferSubData", &[name, 0, size, output]),
            }
        }
        bytes
    }

    fn write_object(&self, object: &Object, bytes: &[u8]) {
        assert_eq!(bytes.len() as u64, object.size, "size of {object:?}");
        let upload_size = object.image.as_ref().map_or(Some(object.size), get_upload_size);
        assert!(
            upload_size.is_some_and(|size| size <= object.size),
            "{object:?} needs {upload_size:?} bytes"
        );
        let (name, source) = (object.name as usize, bytes.as_ptr().expose_provenance());
        // SAFETY: a buffer upload is given the length of `bytes`, and a texture upload reads `upload_size` bytes.
        unsafe {
            let Some(image) = object.image else {
                // A buffer with immutable storage rejects an upload, but accepts a copy.
                let staging = self.query(c"glCreateBuffers", &[1]);
                self.call(c"glNamedBufferData", &[staging, bytes.len(), source, GL_STREAM_COPY]);
                self.call(c"glCopyNamedBufferSubData", &[staging, name, 0, 0, bytes.len()]);
                self.call(c"glDeleteBuffers", &[1, (&raw const staging).expose_provenance()]);
                return;
            };
            let ([format, ty], [width, height, depth]) = (
                image.transfer_format.map(|constant| constant as usize),
                image.extent.map(|size| size as usize),
            );
            self.with_texture(name, &image, &UNPACK, |texture| {
                let level = image.level as usize;
                match image.target {
                    Target::Texture3d | Target::CubeMap | Target::Texture2dArray => self.call(
                        c"glTextureSubImage3D",
                        &[texture, level, 0, 0, 0, width, height, depth, format, ty, source],
                    ),
                    _ => self.call(
                        c"glTextureSubImage2D",
                        &[texture, level, 0, 0, width, height, format, ty, source],
                    ),
                };
            });
        }
    }
}
