//! The driver calls that the recorder makes itself.

use std::time::Duration;

use cutape_api::{Status, ThreadNumber};
use cutape_host_memory::HostMemory;
use cutape_trace::{ContextDefaults, Profile, ResultSource};
use cutape_tracker::ArrayShape;

/// Except for `enqueue_stream_marker`, these methods are not logged, and change no state that the program can see.
pub trait Driver: Sync {
    fn get_result_source(&self) -> ResultSource;

    fn query_profile(&self) -> Option<Profile>;

    /// Returns the device ordinal and the limits of the calling thread's context.
    fn query_context_defaults(&self) -> Option<(usize, ContextDefaults)>;

    /// Returns a kernel's name, and the offset and the size of each parameter.
    fn describe_kernel(&self, handle: u64) -> Option<(String, Vec<(u64, u64)>)>;

    fn get_current_thread(&self) -> ThreadNumber;

    /// Returns the address and the size of a mapped graphics buffer.
    fn query_mapped_buffer(&self, resource: u64) -> Option<(u64, u64)>;

    fn query_array_shape(&self, array: u64) -> Option<ArrayShape>;

    /// Returns the array handle of one level of a mipmapped array.
    fn query_mipmap_level(&self, mipmap: u64, level: u32) -> Option<u64>;

    /// Waits for `stream`, and fills `output` from `source`. `source` is an array handle if there is a `layout`, and
    /// otherwise a device address.
    fn download(&self, source: u64, layout: Option<[u64; 3]>, stream: u64, output: &mut [u8]) -> Option<()>;

    /// Enqueues a copy of the `len` bytes at the device address `source` to the start of `buffer`, and does not block.
    /// `buffer` is a whole allocation, which stays mapped from now on.
    fn enqueue_download(&self, source: u64, buffer: &HostMemory, len: u64, stream: u64) -> Option<()>;

    /// Enqueues an empty host function. The call is logged as if the program had made it.
    fn enqueue_stream_marker(&self, stream: u64);

    /// Waits for the work in `stream`, and returns the status of that wait, or `None` after `timeout`.
    /// `is_capturing` says whether any stream capture is active, which the wait must not invalidate.
    fn wait_for_stream(&self, stream: u64, timeout: Option<Duration>, is_capturing: bool) -> Option<Status>;

    /// Calls `reader` with the bytes of host-visible `memory`, as of the last `wait_for_stream`.
    fn read_completed_writes(&self, memory: &HostMemory, reader: &mut dyn FnMut(&[u8]));

    /// Returns the device `printf` output that has been withheld from stdout since the last call of this method.
    fn take_device_output(&self) -> Vec<u8>;
}
