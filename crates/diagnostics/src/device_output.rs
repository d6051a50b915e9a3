//! Writes device `printf` output to the same stream, and during the same calls, as the driver.

use cutape_api::{Call, Semantics};
use cutape_args::{CallView, WithStream};

/// Whether `call` flushes the output of finished kernels. The driver flushes it whenever it blocks.
pub fn flushes_device_output(call: &Call) -> bool {
    use Semantics::*;
    match call.function.semantics {
        _ if call.is_nested => false,
        Synchronize | UnloadModule | DestroyContext | ReleasePrimary | ResetPrimary => true,
        Copy | Free => WithStream::of(call).is_none(),
        _ => false,
    }
}

/// Writes `text` through C's `stdout`, so that it follows the output that the program has buffered there.
pub fn write_device_output(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    if !text.is_empty() {
        // SAFETY: the pointer and the length describe `text`, and `stdout` is the C library's own stream.
        // Write errors are ignored, as the driver ignores them.
        unsafe {
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
            libc::fflush(stdout);
        }
    }
}
