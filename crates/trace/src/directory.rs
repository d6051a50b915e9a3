//! The files that make up a trace directory. A *process file*, `process-N.jsonl`, holds the calls of one process.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufRead, BufReader, ErrorKind},
    path::{Path, PathBuf},
};

use crate::error::TraceError;

pub const PAYLOAD_DIRECTORY: &str = "payloads";

fn list_entries(directory: &Path) -> Result<Vec<PathBuf>, TraceError> {
    let entries =
        fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    entries.map_err(TraceError::io(directory))
}

fn is_process_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}

/// Lists the process files in the order in which their processes started recording.
pub fn list_process_files(directory: &Path) -> Result<Vec<PathBuf>, TraceError> {
    let mut files = list_entries(directory)?;
    files.retain(|path| is_process_file(path));
    files.sort_by_cached_key(|path| (path.as_os_str().len(), path.clone()));
    Ok(files)
}

/// As [`list_process_files`], but fails on a symbolic link, which could refer to any file that the user can read.
pub fn list_untrusted_process_files(directory: &Path) -> Result<Vec<PathBuf>, TraceError> {
    let files = list_process_files(directory)?;
    match files.iter().find(|path| path.is_symlink()) {
        Some(link) => Err(TraceError::Symlink(link.clone())),
        None => Ok(files),
    }
}

/// Atomically creates the next unused process file, so concurrent processes get different files.
pub fn claim_process_file(directory: &Path) -> Result<PathBuf, TraceError> {
    fs::create_dir_all(directory).map_err(TraceError::io(directory))?;
    let mut number = list_process_files(directory)?.len();
    loop {
        number += 1;
        let path = directory.join(format!("process-{number}.jsonl"));
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map(|_| path.clone()).map_err(TraceError::io(&path)),
        }
    }
}

/// Returns a path that is unique to this process, for a file that will be renamed to `path`.
pub fn get_temporary_path(path: &Path) -> PathBuf {
    path.with_extension(format!("{}.partial", std::process::id()))
}

fn is_trace_entry(path: &Path) -> Result<bool, TraceError> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.is_symlink() {
        return Ok(false);
    } else if name == PAYLOAD_DIRECTORY && path.is_dir() {
        let is_payload = |file: &PathBuf| {
            file.extension().is_some_and(|extension| extension == "zst" || extension == "partial")
        };
        return Ok(list_entries(path)?.iter().all(is_payload));
    }
    Ok(name.starts_with("process-")
        && path.is_file()
        && (is_process_file(path) || name.ends_with(".partial")))
}

/// Fails if `directory` exists and holds anything that cutape did not write.
pub fn check_replaceable(directory: &Path) -> Result<(), TraceError> {
    let reject = |reason: String| Err(TraceError::NotATrace(directory.to_owned(), reason));
    if !directory.exists() {
        return Ok(());
    } else if !directory.is_dir() {
        return reject("it is a file, and a trace is a directory".into());
    }
    for entry in list_entries(directory)? {
        if !is_trace_entry(&entry)? && entry.symlink_metadata().is_ok() {
            return reject(format!("it holds {:?}", entry.file_name().unwrap_or_default()));
        }
    }
    Ok(())
}

/// Truncates the preallocated zeros from the files of processes that died. A running process holds a lock on its
/// file, which is skipped.
pub fn trim_process_files(directory: &Path) -> Result<(), TraceError> {
    let trim_file = |path: &Path| -> io::Result<()> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        if file.try_lock().is_ok() {
            let size_with_first_zero = BufReader::new(&file).skip_until(0)? as u64;
            if size_with_first_zero < file.metadata()?.len() {
                file.set_len(size_with_first_zero - 1)?;
            }
        }
        Ok(())
    };
    list_process_files(directory)?.iter().try_for_each(|path| trim_file(path).map_err(TraceError::io(path)))
}
