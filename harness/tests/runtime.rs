//! The CUDA runtime caches contexts and loaded modules, and must discard them when the emulated machine is
//! replaced.

use std::ffi::{CStr, CString, c_char, c_void};

use cutape::Machine;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// A `dim3` takes two words.
const UNIT_DIM3: [usize; 2] = [1 << 32 | 1, 1];
const HOST_TO_DEVICE: usize = 1;
const DEVICE_TO_HOST: usize = 2;

/// # Safety
/// `args` must be valid for the function.
unsafe fn call_function(name: &CStr, args: &[usize]) -> usize {
    type AnyFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
    let [a, b, c, d, e, f, g, h] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
    // SAFETY: the harness has preloaded the function, which ignores any words after its own.
    unsafe {
        std::mem::transmute::<*mut c_void, AnyFunction>(dlsym(std::ptr::null_mut(), name.as_ptr()))(
            a, b, c, d, e, f, g, h,
        )
    }
}

#[cutape::test(gpus = 1)]
fn a_registered_kernel_runs_on_each_machine_and_device() {
    let image = CString::new(include_str!("double.ptx")).unwrap();
    let kernel = c"double".as_ptr() as usize;
    // SAFETY: the image and the name outlive their use.
    unsafe {
        call_function(
            c"__cudaRegisterFunction",
            &[call_function(c"__cudaRegisterFatBinary", &[image.as_ptr() as usize]), kernel, 0, kernel],
        )
    };
    for gpus in [1, 3, 2] {
        let run_on_last_device = || {
            let (mut number, mut buffer, count) = (21_u32, 0_usize, 1_u32);
            // SAFETY: each pointer is to a value of the type that the call takes.
            unsafe {
                assert_eq!(call_function(c"cudaSetDevice", &[gpus - 1]), 0);
                call_function(c"cudaMalloc", &[&raw mut buffer as usize, 4]);
                call_function(c"cudaMemcpy", &[buffer, &raw const number as usize, 4, HOST_TO_DEVICE]);
                let args = [&raw const buffer as usize, &raw const count as usize];
                call_function(
                    c"cudaLaunchKernel",
                    &[&[kernel][..], &UNIT_DIM3, &UNIT_DIM3, &[args.as_ptr() as usize]].concat(),
                );
                call_function(c"cudaMemcpy", &[&raw mut number as usize, buffer, 4, DEVICE_TO_HOST]);
                call_function(c"cudaFree", &[buffer]);
                assert_eq!((number, call_function(c"cudaGetLastError", &[])), (42, 0));
            }
            Ok(())
        };
        cutape::case_on(&Machine::default().gpus(gpus), run_on_last_device).unwrap();
    }
}
