//! Buffers that cutape owns. Large buffers use huge pages, because the page faults of 4 KiB pages cost several
//! times as much as writing the bytes.

use std::sync::Arc;

pub use crate::{
    kernel_mock::{MockFunction, MockHost, MockLaunch},
    region::HostBytes,
    sparse::{OutOfMemory, SparseBytes, check_available},
};

pub(crate) const HUGE_PAGE_SIZE: usize = 2 << 20;

fn advise_huge_pages<T>(buffer: &[T]) {
    let bytes = buffer.as_ptr_range();
    let (start, end) = (
        bytes.start.addr().next_multiple_of(HUGE_PAGE_SIZE),
        bytes.end.addr() / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE,
    );
    if start < end {
        // SAFETY: the pages lie within the buffer, and the advice changes none of their bytes.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_HUGEPAGE) };
    }
}

/// Allocates `len` zeroed bytes. The pages of a large buffer occupy no RAM until they are written.
pub fn allocate_zeroed(len: usize) -> Arc<[u8]> {
    let buffer = Arc::new_zeroed_slice(len);
    advise_huge_pages(&buffer);
    // SAFETY: zeros are valid bytes.
    unsafe { buffer.assume_init() }
}

/// Allocates a buffer that holds a copy of `bytes`.
pub fn allocate_copy(bytes: &[u8]) -> Arc<[u8]> {
    let mut buffer = Arc::new_uninit_slice(bytes.len());
    advise_huge_pages(&buffer);
    Arc::get_mut(&mut buffer).expect("a new Arc has one owner").write_copy_of_slice(bytes);
    // SAFETY: `write_copy_of_slice` has initialized every byte.
    unsafe { buffer.assume_init() }
}
