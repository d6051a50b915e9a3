//! The C interface that carries requests and replies.

use std::ffi::c_void;

/// The type of the shim's export `cutape_control`. It handles the JSON in `request`, and calls `reply_callback` with
/// `context` and the JSON of the reply.
pub type ControlFunction =
    unsafe extern "C" fn(request: ByteSpan, context: *mut c_void, reply_callback: ReplyCallback);

/// `reply` is valid only during the call.
type ReplyCallback = unsafe extern "C" fn(context: *mut c_void, reply: ByteSpan);

/// A byte slice with a C layout.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ByteSpan {
    pub start: *mut u8,
    pub len: usize,
}

impl ByteSpan {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self { start: bytes.as_ptr().cast_mut(), len: bytes.len() }
    }

    /// # Safety
    /// The `len` bytes at `start` must be valid, and must not be modified, for `'a`.
    pub unsafe fn as_bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller guarantees that the bytes are valid and unmodified for `'a`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

/// Calls `send_request` with a context and a reply callback. Returns the reply, if the callback was called.
pub fn collect_reply(send_request: impl FnOnce(*mut c_void, ReplyCallback)) -> Option<Vec<u8>> {
    unsafe extern "C" fn store_reply(context: *mut c_void, reply: ByteSpan) {
        // SAFETY: `context` points to the local `reply` of `collect_reply`, and the span is valid during this call.
        unsafe { *context.cast::<Option<Vec<u8>>>() = Some(reply.as_bytes().to_vec()) }
    }

    let mut reply = None;
    send_request((&raw mut reply).cast(), store_reply);
    reply
}
