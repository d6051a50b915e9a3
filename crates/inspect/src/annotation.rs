//! Findings and notes that `show` and `export` attach to calls.

use std::path::PathBuf;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// A diagnostic about the process in `file`.
#[derive(Clone, Debug, Serialize)]
pub struct Annotation {
    #[serde(skip)]
    pub file: PathBuf,
    /// The numbers of the calls that it refers to. The call that caused it is first.
    #[serde(skip)]
    pub calls: Vec<u64>,
    pub severity: Severity,
    pub kind: String,
    pub message: String,
}
