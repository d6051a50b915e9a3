//! One declaration per CUDA function, and the values that calls carry.
//!
//! A [`Function`] has a [`ParamType`] (direction, length, handle kind) for each parameter, and the [`Semantics`] of
//! the call. The exports, argument decoding, the trace format and printing all derive from that declaration.
//! A decoded [`Call`] is symbolic: it holds IDs such as `stream#2` and `mem#7+128` in place of raw addresses.
//!
//! # Terms
//!
//! | Term | Meaning |
//! | --- | --- |
//! | shim | The preloaded library that exports these functions |
//! | raw | The number that the running program uses for a handle or an address, as opposed to its symbolic ID |
//! | nested call | A call that one of NVIDIA's libraries makes inside another call |
//! | observation | A pseudo-call with which the recorder logs an event, such as `stream_completed` |
//! | untyped function | A function that is declared without its parameters |
//! | payload | The bytes of a large [`Blob`], which a trace stores in a separate file |
#![forbid(unsafe_code)]

mod blob;
mod call;
pub mod constants;
mod declarations;
mod display;
mod function;
mod hash;
mod ids;
mod include_paths;
mod kernel_name;
mod library;
mod param_type;
pub mod proc_address;
mod scope;
mod semantics;
mod value;

pub use blob::{Blob, Relocation};
pub use call::{Call, CallSite, Fields, Include, Snapshot, ThreadNumber};
pub use constants::{Enum, Status};
pub use declarations::{FUNCTIONS, find_function, find_or_intern_function};
pub use display::{DisplayValue, EscapedText, StyledWrite, TokenKind};
pub use function::{Function, Returns};
pub use hash::{Hash, Hasher};
pub use ids::{Address, AllocationId, HandleId, HandleKind, HandleRepr};
pub use include_paths::split_include_paths;
pub use kernel_name::KernelName;
pub use library::{Library, LibraryInfo};
pub use param_type::{Access, Len, Param, ParamType, get_candidate_block_sizes};
pub use scope::{AttributeLookup, NoAttributes, Scope};
pub use semantics::{MemoryKind, Semantics};
pub use value::Value;
