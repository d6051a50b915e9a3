//! The report file, to which every process of a run appends events as JSON Lines, for the `cutape` command to read.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{Severity, environment};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReportEvent {
    /// A diagnostic, whose `text` the process wrote to the file `stderr`.
    Diagnostic { severity: Severity, text: String, stderr: Option<FileId> },
    /// The `--allow` rule with this text suppressed a finding.
    SuppressionMatched(String),
    /// The `--fail` rule for call number `nth` of `function` made that call fail. `function` has no version suffix.
    InjectionFired { function: String, nth: u64 },
    /// The number of calls that a process made to each function while it had a `--fail` rule. The names have no
    /// version suffix.
    CallCounts(BTreeMap<String, u64>),
}

impl ReportEvent {
    /// Appends the event to the report file. Returns false if this process has none, or cannot write to it.
    pub fn append(&self) -> bool {
        env::var_os(environment::REPORT).is_some_and(|path| append_json_line(&path, false, self).is_ok())
    }

    /// Reads the report file at `path`. Skips a line that is incomplete, as a killed process can leave one.
    pub fn read_all(path: &Path) -> io::Result<Vec<Self>> {
        let bytes = fs::read(path)?;
        Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }
}

/// Appends `value` in one write, so that the lines of concurrent processes do not interleave.
pub(crate) fn append_json_line(path: &OsStr, may_create: bool, value: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(value)? + "\n";
    OpenOptions::new().create(may_create).append(true).open(path)?.write_all(line.as_bytes())
}

/// Identifies a file, a pipe or a terminal across processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    /// Returns `None` if `stream` is closed.
    pub fn from_stream(stream: impl AsFd) -> Option<Self> {
        let metadata = File::from(stream.as_fd().try_clone_to_owned().ok()?).metadata().ok()?;
        Some(Self { device: metadata.dev(), inode: metadata.ino() })
    }
}
