//! Captures the text of device `printf` while recording.
//!
//! The driver prints that text with `vfprintf(stdout, ...)`, on its own thread or inside a synchronising call.
//! The shim exports `vfprintf`, and diverts those calls into a buffer. All other calls jump to libc.

use std::{
    arch::naked_asm,
    ffi::{c_char, c_int, c_void},
    ops::Range,
    ptr, slice,
    sync::OnceLock,
};

use super::{elf, libdl::LibcFunction};
use crate::{session::Session, settings::SETTINGS};

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    /// On x86-64 a `va_list` is passed as a pointer.
    fn vasprintf(text: *mut *mut c_char, format: *const c_char, arguments: *mut c_void) -> c_int;
}

/// The addresses of the real libcuda. Set only in a process that has a recorder in front of it.
static DRIVER_ADDRESSES: OnceLock<Range<usize>> = OnceLock::new();

/// Removes and returns the text that the driver has printed since the last call.
pub fn take_device_output() -> Vec<u8> {
    std::mem::take(&mut Session::get().device_output.lock())
}

/// Starts capturing the output of the libcuda that contains `address`, if this process records.
pub(super) fn register_driver(address: usize) {
    if DRIVER_ADDRESSES.get().is_none()
        && SETTINGS.forwards_to_driver()
        && let Some(addresses) = elf::get_segment(address)
    {
        _ = DRIVER_ADDRESSES.set(addresses);
    }
}

/// It is resolved at load, because a later `dlsym` would free the `dlerror` text that a program is about to print.
pub static LIBC_VFPRINTF: LibcFunction = LibcFunction::new(c"vfprintf");

#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
unsafe extern "C" fn vfprintf() {
    naked_asm!(
        "
        .cfi_startproc
        push rdi
        .cfi_def_cfa_offset 16
        push rsi
        .cfi_def_cfa_offset 24
        push rdx
        .cfi_def_cfa_offset 32
        mov rsi, [rsp + 24]
        call {}
        pop rdx
        .cfi_def_cfa_offset 24
        pop rsi
        .cfi_def_cfa_offset 16
        pop rdi
        .cfi_def_cfa_offset 8
        jmp rax
        .cfi_endproc
        ",
        sym select_definition,
    )
}

/// Returns the function that handles a `vfprintf` call to `stream` from `return_address`.
extern "C" fn select_definition(stream: *mut libc::FILE, return_address: usize) -> usize {
    let is_driver = DRIVER_ADDRESSES.get().is_some_and(|addresses| addresses.contains(&return_address));
    // SAFETY: libc defines the variable, and it is only read.
    if is_driver && stream == unsafe { stdout } {
        capture_text as *const () as usize
    } else {
        LIBC_VFPRINTF.get_address()
    }
}

/// # Safety
/// The arguments must be valid for `vfprintf`.
unsafe extern "C" fn capture_text(
    _: *mut libc::FILE,
    format: *const c_char,
    arguments: *mut c_void,
) -> c_int {
    let mut text = ptr::null_mut();
    // SAFETY: by this function's contract. On success `text` is a `malloc` block of `length` bytes.
    unsafe {
        let length = vasprintf(&raw mut text, format, arguments);
        if let Ok(length) = usize::try_from(length) {
            Session::get().device_output.lock().extend_from_slice(slice::from_raw_parts(text.cast(), length));
            libc::free(text.cast());
        }
        length
    }
}
