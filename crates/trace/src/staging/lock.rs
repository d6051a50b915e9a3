//! Distinguishes the working directories of live runs from those that a killed run has left.

use std::{
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

/// An advisory lock on a directory. The kernel releases it however the process ends.
pub struct DirectoryLock {
    _directory: File,
}

impl DirectoryLock {
    /// Marks the new directory at `path` as belonging to a live run. Fails with `NotFound` if another run has removed
    /// the directory first.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let directory = File::open(path)?;
        // On a file system with no locks, `acquire_abandoned` fails too, so no run removes the directory.
        _ = directory.lock();
        Self::from_current_directory(directory, path).ok_or(io::ErrorKind::NotFound.into())
    }

    /// Locks the directory at `path` if no run holds its lock, and no process has its name in its environment. The
    /// command of a run can outlive the process that holds the lock.
    pub fn acquire_abandoned(path: &Path) -> Option<Self> {
        // Opening a named pipe would block.
        let directory = File::open(Some(path).filter(|path| path.is_dir())?).ok()?;
        directory.try_lock().ok()?;
        let lock = Self::from_current_directory(directory, path)?;
        is_in_any_environment(path.file_name()?.as_bytes()).is_ok_and(|is_used| !is_used).then_some(lock)
    }

    /// Returns `None` if `path` is a symbolic link, or no longer refers to `directory`.
    fn from_current_directory(directory: File, path: &Path) -> Option<Self> {
        let (opened, current) = (directory.metadata().ok()?, fs::symlink_metadata(path).ok()?);
        ((opened.dev(), opened.ino()) == (current.dev(), current.ino()))
            .then_some(Self { _directory: directory })
    }
}

fn is_in_any_environment(name: &[u8]) -> io::Result<bool> {
    let finder = memchr::memmem::Finder::new(name);
    let mut environments =
        fs::read_dir("/proc")?.filter_map(|entry| fs::read(entry.ok()?.path().join("environ")).ok());
    Ok(environments.any(|environment| finder.find(&environment).is_some()))
}
