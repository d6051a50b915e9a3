//! Tests interop with mock graphics objects. The expected results come from NVIDIA's documentation, because
//! Linux has no Direct3D.

use std::{ffi::c_void, ptr};

use cudarc::driver::{CudaContext, result, sys};
use cutape::graphics::{self, Channel, Object, Texture};

const INVALID_VALUE: u32 = 1;
const INVALID_GRAPHICS_CONTEXT: u32 = 219;
const INVALID_HANDLE: u32 = 400;

/// Calls a driver function that cudarc does not declare, and returns its status.
macro_rules! call_driver {
    ($name:expr, $($argument:expr),*) => {{
        let mut words = [$($argument as usize),*].to_vec();
        words.resize(5, 0);
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> u32;
        // SAFETY: each function here takes up to five integers and pointers, and each caller gives valid ones.
        unsafe { sys::culib().get::<Function>($name.as_bytes()).unwrap()(words[0], words[1], words[2], words[3], words[4]) }
    }};
}

type Handle = *mut c_void;

/// Maps a buffer, writes 9 to its second byte, unregisters it, and returns the first byte that CUDA read.
fn access_mapped_buffer(mut resource: Handle) -> u8 {
    let (mut address, mut size, mut first) = (0_u64, 0_usize, [0]);
    assert_eq!(call_driver!("cuGraphicsMapResources", 1, &raw mut resource, 0), 0);
    assert_eq!(
        call_driver!("cuGraphicsResourceGetMappedPointer_v2", &raw mut address, &raw mut size, resource),
        0
    );
    assert_eq!(size, 3);
    // SAFETY: the buffer is mapped, and has three bytes.
    unsafe { result::memcpy_dtoh_sync(&mut first, address).and(result::memset_d8_sync(address + 1, 9, 1)) }
        .unwrap();
    assert_eq!(call_driver!("cuGraphicsUnmapResources", 1, &raw mut resource, 0), 0);
    assert_eq!(call_driver!("cuGraphicsUnregisterResource", resource), 0);
    first[0]
}

#[cutape::test(deny_warnings, gpus = 2)]
fn each_direct3d_version_shares_a_buffer() {
    result::init().unwrap();
    for version in ["D3D9", "D3D10", "D3D11"] {
        let (direct3d, buffer) = (graphics::direct3d_device(), Object::buffer(&[5, 6, 7]));
        let [mut context, mut resource, mut output]: [Handle; 3] = [ptr::null_mut(); 3];
        let (mut count, mut device) = (0_u32, -1_i32);
        assert_eq!(
            call_driver!(format!("cu{version}GetDevices"), &raw mut count, &raw mut device, 1, direct3d, 1),
            0
        );
        assert_eq!((count, device), (1, 0));
        let create = format!("cu{version}CtxCreate_v2");
        assert_eq!(call_driver!(create, &raw mut context, &raw mut device, 0, 0), INVALID_VALUE);
        assert_eq!(call_driver!(create, &raw mut context, &raw mut device, 0, direct3d), 0);
        assert_eq!(call_driver!(format!("cu{version}GetDirect3DDevice"), &raw mut output), 0);
        assert_eq!(output, direct3d);

        let register = format!("cuGraphics{version}RegisterResource");
        assert_eq!(call_driver!(register, &raw mut resource, direct3d, 0), INVALID_HANDLE);
        assert_eq!(call_driver!(register, &raw mut resource, buffer.direct3d(), 0), 0);
        assert_eq!(call_driver!(register, &raw mut output, buffer.direct3d(), 0), INVALID_HANDLE);
        assert_eq!((access_mapped_buffer(resource), buffer.read(0)), (5, vec![5, 9, 7]));
        assert_eq!(call_driver!("cuCtxDestroy_v2", context), 0);
    }
}

#[cutape::test(deny_warnings)]
fn opengl_code_needs_no_context() {
    let (_context, mut resource): (_, Handle) = (CudaContext::new(0).unwrap(), ptr::null_mut());
    assert_eq!(call_driver!("cuGraphicsGLRegisterBuffer", &raw mut resource, 1, 0), INVALID_GRAPHICS_CONTEXT);
    assert_eq!(call_driver!("cuD3D11GetDirect3DDevice", &raw mut resource), INVALID_GRAPHICS_CONTEXT);
    let buffer = Object::buffer(&[1, 2, 3]);
    assert_eq!(call_driver!("cuGraphicsGLRegisterBuffer", &raw mut resource, 1, 0), INVALID_HANDLE);
    assert_eq!(call_driver!("cuGraphicsGLRegisterBuffer", &raw mut resource, buffer.gl_name(), 0), 0);
    assert_eq!((access_mapped_buffer(resource), buffer.read(0)), (1, vec![1, 9, 3]));
}

#[cutape::test(deny_warnings)]
fn one_layer_of_one_level_changes() {
    let _context = CudaContext::new(0).unwrap();
    let texture = Object::texture(Texture::new(&[4], Channel::U8, 2).layers(3).levels(2));
    texture.write(1, &Vec::from_iter(0..12));
    let ([mut resource, mut array], mut output): ([Handle; 2], _) = ([ptr::null_mut(); 2], [0_u8; 4]);
    assert_eq!(call_driver!("cuGraphicsD3D11RegisterResource", &raw mut resource, texture.direct3d(), 0), 0);
    assert_eq!(call_driver!("cuGraphicsMapResources", 1, &raw mut resource, 0), 0);
    assert!(std::panic::catch_unwind(|| texture.read(0)).is_err());
    assert_eq!(
        call_driver!("cuGraphicsSubResourceGetMappedArray", &raw mut array, resource, 3, 1),
        INVALID_VALUE
    );
    assert_eq!(call_driver!("cuGraphicsSubResourceGetMappedArray", &raw mut array, resource, 1, 1), 0);
    assert_eq!(call_driver!("cuMemcpyAtoH_v2", &raw mut output, array, 0, 4), 0);
    assert_eq!(call_driver!("cuMemcpyHtoA_v2", array, 2, [77_u8, 88].as_ptr(), 2), 0);
    assert_eq!(call_driver!("cuGraphicsUnmapResources", 1, &raw mut resource, 0), 0);
    assert_eq!(call_driver!("cuGraphicsUnregisterResource", resource), 0);
    assert_eq!((output, texture.read(1)), ([4, 5, 6, 7], vec![0, 1, 2, 3, 4, 5, 77, 88, 8, 9, 10, 11]));
}
