//! Host memory: bounds-checked regions, page guards that detect accesses to them, and large buffers.

mod borrow_flag;
pub mod buffers;
mod kernel_mock;
mod page_guard;
mod region;
mod sparse;

pub use page_guard::PageGuard;
pub use region::HostMemory;

const PAGE_SIZE: usize = 4096;
