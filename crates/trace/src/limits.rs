//! Limits on the contents of a trace. Each is far above what programs record, and bounds a reader's memory use.

pub const MAX_LINE_SIZE: u64 = 256 << 20;
pub const MAX_HEADER_SIZE: u64 = 16 << 20;
pub const MAX_PAYLOAD_SIZE: u64 = 64 << 30;
/// The maximum total number of elements in the arrays of one line, excluding `pointers`.
pub const MAX_ELEMENT_COUNT: usize = 1 << 20;
pub const MAX_DEVICE_COUNT: usize = 1024;
/// A larger `number` is clamped, so that sums of call numbers do not overflow.
pub const MAX_CALL_NUMBER: u64 = 1 << 53;
