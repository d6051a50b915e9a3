//! The errors of reading and writing traces.

use std::{
    io,
    path::{Path, PathBuf},
};

use cutape_api::EscapedText;

use crate::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(
        "there is no trace at {path}\n  help: record one on a GPU machine with `cutape record -o {path} -- COMMAND`",
        path = format_path(.0)
    )]
    Missing(PathBuf),
    #[error("{path} is not a trace: {1}", path = format_path(.0))]
    NotATrace(PathBuf, String),
    #[error(
        "{path} has trace format {1}, and this cutape reads only up to {FORMAT_VERSION}\n  help: upgrade cutape",
        path = format_path(.0)
    )]
    UnsupportedVersion(PathBuf, u64),
    #[error("{}:{line}: {reason}", format_path(path))]
    Damaged { path: PathBuf, line: u64, reason: String },
    #[error("the payload {path} {1}", path = format_path(.0))]
    Payload(PathBuf, String),
    #[error(
        "{path} is a symbolic link, and a trace may not refer to files outside its directory\n  \
        help: if you trust it, copy the trace with `cp -rL`",
        path = format_path(.0)
    )]
    Symlink(PathBuf),
    #[error("the new trace is in {path}, and cannot be moved to its destination: {1}", path = format_path(.0))]
    MoveFailed(PathBuf, Box<TraceError>),
    #[error("{path}: {1}", path = format_path(.0))]
    Io(PathBuf, io::Error),
}

/// Escapes control characters, as the file names of a trace are untrusted input.
fn format_path(path: &Path) -> String {
    EscapedText(&path.to_string_lossy()).to_string()
}

impl TraceError {
    /// Returns a closure for `map_err` that adds `path` to an I/O error.
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Io(path.to_owned(), error)
    }
}

/// If `bytes` start with a Git LFS pointer or a merge-conflict marker, returns the error text for it.
pub fn describe_vcs_artifact(bytes: &[u8]) -> Option<&'static str> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Some("is a Git LFS pointer; run `git lfs pull`");
    }
    let is_marker =
        [b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||"].iter().any(|marker| bytes.starts_with(*marker));
    is_marker.then_some("is a merge-conflict marker; take one side of the whole trace, or record it again")
}
