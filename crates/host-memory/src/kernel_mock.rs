//! The C interface through which a test's kernel mock sees its launch. The shim and the test are built separately.

use std::{ffi::c_void, marker::PhantomData, ops::Range, slice};

/// A mock's entry point. The first argument is the value that was registered with it.
pub type MockFunction = unsafe extern "C" fn(usize, &MockLaunch);

/// The emulator's interface for a mocked launch. `read` and `write` access one mapping, and return true on success.
pub trait MockHost {
    /// Returns the addresses of the mapping that `address` is in.
    fn find_mapping(&mut self, address: u64) -> Option<Range<u64>>;
    fn read(&mut self, address: u64, output: &mut [u8]) -> bool;
    fn write(&mut self, address: u64, bytes: &[u8]) -> bool;
    fn report_fault(&mut self, message: &str);
}

#[repr(C)]
enum Request {
    FindMapping { address: u64, start: u64, end: u64 },
    Read { address: u64, output: *mut u8, len: usize },
    Write { address: u64, bytes: *const u8, len: usize },
    ReportFault { message: *const u8, len: usize },
}

#[repr(C)]
pub struct MockLaunch<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    arguments: *const u8,
    arguments_len: usize,
    host: *mut c_void,
    handle_request: unsafe extern "C" fn(*mut c_void, &mut Request) -> bool,
    lifetime: PhantomData<&'a mut ()>,
}

/// # Safety
/// `host` must point to an `H` that nothing else is using, and the pointers in `request` to `len` bytes.
unsafe extern "C" fn handle_request<H: MockHost>(host: *mut c_void, request: &mut Request) -> bool {
    // SAFETY: by this function's contract.
    unsafe {
        let host = &mut *host.cast::<H>();
        match request {
            Request::FindMapping { address, start, end } => {
                host.find_mapping(*address).map(|range| (*start, *end) = (range.start, range.end)).is_some()
            }
            Request::Read { address, output, len } => {
                host.read(*address, slice::from_raw_parts_mut(*output, *len))
            }
            Request::Write { address, bytes, len } => {
                host.write(*address, slice::from_raw_parts(*bytes, *len))
            }
            Request::ReportFault { message, len } => {
                host.report_fault(&String::from_utf8_lossy(slice::from_raw_parts(*message, *len)));
                true
            }
        }
    }
}

impl<'a> MockLaunch<'a> {
    /// `arguments` has the bytes of each argument, with no padding between them.
    pub fn new<H: MockHost>(
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        arguments: &'a [u8],
        host: &'a mut H,
    ) -> Self {
        Self {
            grid,
            block,
            shared_bytes,
            arguments: arguments.as_ptr(),
            arguments_len: arguments.len(),
            host: std::ptr::from_mut(host).cast(),
            handle_request: handle_request::<H>,
            lifetime: PhantomData,
        }
    }

    pub fn get_arguments(&self) -> &[u8] {
        // SAFETY: `new` took these from a slice that outlives `self`.
        unsafe { slice::from_raw_parts(self.arguments, self.arguments_len) }
    }

    /// # Safety
    /// Each pointer in `request` must be valid for its `len` bytes during the call.
    unsafe fn send_request(&self, request: &mut Request) -> bool {
        // SAFETY: `new` borrowed the host exclusively and chose the function for its type. `self` is not `Sync`,
        // and the host cannot refer to `self`, so no two requests overlap.
        unsafe { (self.handle_request)(self.host, request) }
    }

    pub fn find_mapping(&self, address: u64) -> Option<Range<u64>> {
        let mut request = Request::FindMapping { address, start: 0, end: 0 };
        // SAFETY: the request has no pointer.
        match (unsafe { self.send_request(&mut request) }, request) {
            (true, Request::FindMapping { start, end, .. }) => Some(start..end),
            _ => None,
        }
    }

    pub fn read(&self, address: u64, output: &mut [u8]) -> bool {
        // SAFETY: the pointer and the length describe `output`.
        unsafe {
            self.send_request(&mut Request::Read { address, output: output.as_mut_ptr(), len: output.len() })
        }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> bool {
        // SAFETY: the pointer and the length describe `bytes`.
        unsafe { self.send_request(&mut Request::Write { address, bytes: bytes.as_ptr(), len: bytes.len() }) }
    }

    pub fn report_fault(&self, message: &str) {
        // SAFETY: the pointer and the length describe `message`.
        unsafe {
            self.send_request(&mut Request::ReportFault { message: message.as_ptr(), len: message.len() })
        };
    }
}
