//! The trace inspection tools: [`mod@show`], [`diff`], [`stats`] and [`mod@export`].
//!
//! Each tool reads a trace as a stream, and executes nothing in it. Text from a trace is escaped for the
//! output format.
#![forbid(unsafe_code)]

mod activity;
mod annotation;
mod arguments;
pub mod diff;
pub mod export;
mod filter;
pub mod show;
pub mod stats;
mod styled_writer;

use std::{io, path::PathBuf};

pub use annotation::{Annotation, Severity};
pub use arguments::{ObjectId, visit_objects};
pub use cutape_api::{Address, EscapedText};
use cutape_trace::{Header, ResultSource, TraceError};
pub use filter::{FailureScope, Filter, FunctionPattern, IndexRange, StreamSelector};
pub use styled_writer::ColorMode;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trace(#[from] TraceError),
    #[error("cannot write the output")]
    Output(#[from] io::Error),
    #[error("there is no process {requested} in {}, whose process count is {process_count}", trace.display())]
    NoSuchProcess { trace: PathBuf, requested: usize, process_count: usize },
    #[error(
        "the export exceeds the limit of {} calls for an HTML page\n  \
        help: select fewer calls with --process, --calls or --no-queries, or use --format perfetto",
        export::MAX_HTML_CALLS
    )]
    TooManyCalls,
    #[error("the trace has only the hash of call {0}'s data\n  help: record with --inputs")]
    PayloadNotStored(u64),
    #[error("cannot write {address}: {reason}")]
    UnknownBuffer { address: Address, reason: String },
}

/// Describes the source of a process's results. The returned text is escaped for a terminal.
fn describe_origin(header: &Header) -> String {
    let verb = if header.result_source == ResultSource::Gpu { "recorded" } else { "emulated" };
    let Some(profile) = &header.profile else { return format!("{verb} with no device") };
    let names: Vec<_> = profile.devices.iter().map(|device| device.name.as_str()).collect();
    let (major, minor) = (profile.driver_version / 1000, profile.driver_version % 1000 / 10);
    format!("{verb} on {}, CUDA {major}.{minor}", EscapedText(&names.join(", ")))
}

fn escape_os_str(text: impl AsRef<std::ffi::OsStr>) -> String {
    EscapedText(&text.as_ref().to_string_lossy()).to_string()
}

fn escape_file_name(path: &std::path::Path) -> String {
    escape_os_str(path.file_name().unwrap_or_default())
}

/// Returns text such as "1 call" or "2 calls".
fn format_count(count: u64, noun: &str) -> String {
    let suffix = if noun.ends_with('s') { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { suffix })
}
