//! A trace is recorded in a temporary directory and moved to its destination after the run, so the previous trace
//! is intact until then.

mod abandoned;
mod lock;

use std::{
    fs, io,
    path::{self, Path, PathBuf},
};

use abandoned::{Contents, StagingName, clean_up_abandoned};
use cutape_api::Library;
use cutape_args::{FunctionId, Identify};
pub use lock::DirectoryLock;

use crate::{
    Trace, TraceError,
    directory::{check_replaceable, trim_process_files},
};

pub struct Staging {
    destination: PathBuf,
    directory: PathBuf,
    /// Set once `directory` holds the only copy of a valid trace, so that `drop` does not delete it.
    keep_directory: bool,
    /// The path of the previous trace while the new one replaces it.
    backup_path: PathBuf,
    recovered_traces: Vec<PathBuf>,
    _lock: DirectoryLock,
}

/// The outcome of [`Staging::finish`].
#[derive(Debug)]
pub enum StagingOutcome {
    /// The trace was moved to the destination.
    Installed,
    /// The run failed, so the destination keeps the previous trace. The new trace is at this path.
    SavedSeparately(PathBuf),
    /// The run made no call.
    Empty,
    /// `cuInit` failed with this status, and no library call succeeded.
    NoDevice(String),
}

impl Staging {
    /// Creates the staging directory, and cleans up those that killed runs have left beside `destination`. If this run is
    /// killed, the next one removes its trace.
    pub fn prepare(destination: &Path) -> Result<Self, TraceError> {
        Self::create(destination, Contents::Disposable)
    }

    /// As [`Self::prepare`], but if this run is killed, the next one saves its trace as `DESTINATION.interrupted`.
    pub fn prepare_recoverable(destination: &Path) -> Result<Self, TraceError> {
        Self::create(destination, Contents::Recoverable)
    }

    fn create(destination: &Path, contents: Contents) -> Result<Self, TraceError> {
        check_replaceable(destination)?;
        let absolute = destination.canonicalize().or_else(|_| path::absolute(destination));
        let destination: PathBuf = absolute.map_err(TraceError::io(destination))?.components().collect();
        let parent = destination.parent().unwrap_or(&destination);
        fs::create_dir_all(parent).map_err(TraceError::io(parent))?;
        let recovered_traces = clean_up_abandoned(parent);
        for attempt in 0.. {
            let name = StagingName::new(attempt, contents, &destination);
            let (directory, backup_path) =
                (name.to_path(parent, contents), name.to_path(parent, Contents::Backup));
            match fs::create_dir(&directory).map(|()| DirectoryLock::acquire(&directory)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                // Another run has removed the directory before it was locked.
                Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) | Ok(Err(error)) => return Err(TraceError::Io(parent.into(), error)),
                Ok(Ok(_lock)) => {
                    return Ok(Self {
                        destination,
                        directory,
                        keep_directory: false,
                        backup_path,
                        recovered_traces,
                        _lock,
                    });
                }
            }
        }
        unreachable!("the loop over `attempt` ends only by returning")
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The traces of killed runs that were saved when this directory was prepared.
    pub fn recovered_traces(&self) -> &[PathBuf] {
        &self.recovered_traces
    }

    pub fn has_previous_trace(&self) -> bool {
        Trace::open(&self.destination).is_ok()
    }

    pub fn finish(mut self, run_succeeded: bool) -> Result<StagingOutcome, TraceError> {
        trim_process_files(&self.directory)?;
        let Ok(trace) = Trace::open(&self.directory) else { return Ok(StagingOutcome::Empty) };
        if let Some(status) = find_init_failure(&trace)? {
            return Ok(StagingOutcome::NoDevice(status));
        }
        self.keep_directory = true;
        let fallback_path = (!run_succeeded && self.has_previous_trace())
            .then(|| [self.destination.as_os_str(), ".failed".as_ref()].join("".as_ref()));
        let fallback_path = fallback_path.map(PathBuf::from);
        let moved = self.move_to(fallback_path.as_ref().unwrap_or(&self.destination));
        moved.map_err(|error| TraceError::MoveFailed(self.directory.clone(), Box::new(error)))?;
        Ok(fallback_path.map_or(StagingOutcome::Installed, StagingOutcome::SavedSeparately))
    }

    fn move_to(&self, destination: &Path) -> Result<(), TraceError> {
        // The command may have created files in `destination` since `prepare` checked it.
        check_replaceable(destination)?;
        let backup_path = &self.backup_path;
        let swap = || {
            if destination.exists() {
                fs::rename(destination, backup_path)?;
            }
            fs::rename(&self.directory, destination)
                .inspect_err(|_| _ = fs::rename(backup_path, destination))?;
            // The next run removes a backup that is left.
            _ = fs::remove_dir_all(backup_path);
            Ok(())
        };
        swap().map_err(TraceError::io(destination))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.keep_directory {
            _ = fs::remove_dir_all(&self.directory);
        }
    }
}

/// Returns the status of `cuInit`, if it was called and never succeeded, and no library call succeeded either.
fn find_init_failure(trace: &Trace) -> Result<Option<String>, TraceError> {
    if trace.read_profile()?.is_some() {
        return Ok(None);
    }
    let mut failure = None;
    for process in trace.open_processes() {
        for line in process?.calls {
            let (_, call) = line?;
            if call.function.library != Library::Driver && call.succeeded() {
                return Ok(None);
            } else if call.id() == FunctionId::cuInit && !call.succeeded() {
                failure = Some(call.function.library.statuses().format_value(call.status.0));
            }
        }
    }
    Ok(failure)
}
