//! The temporary directory of a run, which holds its report file and its caches.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use cutape_trace::DirectoryLock;
use tempfile::TempDir;

const PREFIX: &str = "cutape-run-";
/// This file is created once the directory is locked, so it also identifies a directory that may be abandoned.
const REPORT_NAME: &str = "cutape-report.jsonl";

/// Dropping the value removes the directory.
pub struct RunDirectory {
    directory: TempDir,
    _lock: DirectoryLock,
}

impl RunDirectory {
    /// Creates the directory with an empty report file, and removes the directories of killed runs.
    pub fn create() -> io::Result<Self> {
        remove_abandoned_directories();
        let directory = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        let run_directory = Self { _lock: DirectoryLock::acquire(directory.path())?, directory };
        File::create(run_directory.get_report_path())?;
        Ok(run_directory)
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn get_report_path(&self) -> PathBuf {
        self.path().join(REPORT_NAME)
    }
}

/// Errors are ignored, because the directory of another user is not this run's to remove.
fn remove_abandoned_directories() {
    for entry in fs::read_dir(env::temp_dir()).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.path().join(REPORT_NAME).exists()
            && let Some(_lock) = DirectoryLock::acquire_abandoned(&entry.path())
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
