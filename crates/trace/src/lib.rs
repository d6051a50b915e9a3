//! The trace format, and traces on disk. A trace is a directory with one JSON-lines file per process and a
//! subdirectory of payloads. `docs/trace-format.md` describes the files.
#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "payloads"), allow(unused))]

mod decode;
mod directory;
mod encode;
mod error;
mod header;
mod includes;
mod limits;
mod numbering;
#[cfg(feature = "payloads")]
mod payloads;
mod reader;
mod staging;

pub use decode::parse_call;
pub use directory::{check_replaceable, claim_process_file, get_temporary_path};
pub use encode::{END_LINE, append_call_number, write_call};
pub use error::TraceError;
pub use header::{ContextDefaults, Device, FORMAT_VERSION, Header, Profile, ResultSource};
pub use includes::{describe_includes, resolve_includes};
pub use numbering::CallNumbering;
#[cfg(feature = "payloads")]
pub use payloads::Payloads;
pub use reader::{Calls, EndStatus, Process, Trace};
pub use staging::{DirectoryLock, Staging, StagingOutcome};
