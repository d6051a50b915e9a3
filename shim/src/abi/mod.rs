//! The C ABI: the exports, register frames, and the conversion between C arguments and `Value`s.

mod arg_ptr;
mod decode;
mod encode;
pub mod exports;
mod frame;
mod handle;
mod host_function;
mod images;
mod intercepted_call;
mod intern;
mod kernel_args;
mod mapped_memory;
mod output_ids;
mod params;
mod proc_address;
mod recorded_image;
mod word;

pub use arg_ptr::ArgPtr;
pub use frame::{Arguments, Frame};
pub use handle::read_handle;
pub use images::ImageCache;
pub use intercepted_call::{Callee, Caller, InterceptedCall};
pub use intern::intern_bytes;
pub use params::{ParamSelector, find_param_index, is_member};
pub use word::IntoWord;
pub(crate) use word::words;
