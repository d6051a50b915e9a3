//! Names staging directories, and cleans up those that killed runs have left.

use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::DirectoryLock;
use crate::{
    Trace,
    directory::{check_replaceable, trim_process_files},
};

const PREFIX: &str = ".cutape-";
/// Leaves room for the rest of a name within the 255 bytes that file systems allow.
const MAX_DESTINATION_NAME_LEN: usize = 200;

/// What a directory holds, which determines what the next run does with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    /// A trace that is of no use if it is incomplete.
    Disposable,
    /// A trace that is kept even if it is incomplete.
    Recoverable,
    /// The previous trace, while the new one replaces it.
    Backup,
}

impl Contents {
    fn get_tag(self) -> &'static str {
        match self {
            Self::Disposable => "tmp",
            Self::Recoverable => "new",
            Self::Backup => "old",
        }
    }
}

/// The name `.cutape-RUN_TAG_DESTINATION` of a directory beside the destination of a trace.
#[derive(Clone)]
pub(super) struct StagingName {
    /// `PIDxATTEMPT`, which is unique in the parent directory.
    run_id: String,
    contents: Contents,
    destination_name: OsString,
}

impl StagingName {
    pub fn new(attempt: u64, contents: Contents, destination: &Path) -> Self {
        let run_id = format!("{}x{attempt}", std::process::id());
        let name = destination.file_name().filter(|name| name.len() <= MAX_DESTINATION_NAME_LEN);
        let destination_name = name.map_or_else(|| format!("cutape-{run_id}").into(), Into::into);
        Self { run_id, contents, destination_name }
    }

    fn parse(name: &OsStr) -> Option<Self> {
        let mut parts = name.as_bytes().strip_prefix(PREFIX.as_bytes())?.splitn(3, |byte| *byte == b'_');
        let (run_id, tag, destination_name) =
            (str::from_utf8(parts.next()?).ok()?, parts.next()?, parts.next()?);
        let (process_id, attempt) = run_id.split_once('x')?;
        process_id.parse::<u32>().ok().zip(attempt.parse::<u64>().ok())?;
        let contents = [Contents::Disposable, Contents::Recoverable, Contents::Backup]
            .into_iter()
            .find(|contents| contents.get_tag().as_bytes() == tag)?;
        let destination_name = Path::new(OsStr::from_bytes(destination_name)).file_name()?.into();
        Some(Self { run_id: run_id.into(), contents, destination_name })
    }

    /// Returns the path in `parent` of this run's directory for `contents`.
    pub fn to_path(&self, parent: &Path, contents: Contents) -> PathBuf {
        let mut name = OsString::from(format!("{PREFIX}{}_{}_", self.run_id, contents.get_tag()));
        name.push(&self.destination_name);
        parent.join(name)
    }
}

/// Removes the staging directories in `parent` that belong to no live run, and returns the traces that it has saved
/// from them. A directory that cannot be cleaned up is left as it is.
pub(super) fn clean_up_abandoned(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let names = Vec::from_iter(entries.filter_map(|entry| StagingName::parse(&entry.file_name())));
    let (backups, staged): (Vec<_>, Vec<_>) =
        names.iter().partition(|name| name.contents == Contents::Backup);
    let restored = Vec::from_iter(backups.into_iter().filter_map(|name| clean_up_backup(parent, name)));
    restored.into_iter().chain(staged.into_iter().filter_map(|name| clean_up_staged(parent, name))).collect()
}

/// Restores the previous trace if the run was killed before it had installed the new one.
fn clean_up_backup(parent: &Path, name: &StagingName) -> Option<PathBuf> {
    let (backup, destination) = (name.to_path(parent, Contents::Backup), parent.join(&name.destination_name));
    let staged_paths =
        [Contents::Disposable, Contents::Recoverable].map(|contents| name.to_path(parent, contents));
    let _backup_lock = DirectoryLock::acquire_abandoned(&backup)?;
    check_replaceable(&backup).ok()?;
    match staged_paths.iter().find(|path| path.exists()) {
        Some(staged) => {
            let _staged_lock = DirectoryLock::acquire_abandoned(staged)?;
            fs::rename(backup, &destination).ok().map(|()| destination)
        }
        None => fs::remove_dir_all(backup).ok().and(None),
    }
}

/// Saves a recoverable trace as `DESTINATION.interrupted`, in place of an earlier one, and removes any other.
fn clean_up_staged(parent: &Path, name: &StagingName) -> Option<PathBuf> {
    let staged = name.to_path(parent, name.contents);
    let _lock = DirectoryLock::acquire_abandoned(&staged)?;
    check_replaceable(&staged).ok()?;
    // Without its staging directory, a backup would appear to have been replaced.
    if name.to_path(parent, Contents::Backup).exists() {
        return None;
    }
    trim_process_files(&staged).ok()?;
    if name.contents == Contents::Disposable || Trace::open(&staged).is_err() {
        return fs::remove_dir_all(staged).ok().and(None);
    }
    let saved = parent.join(&name.destination_name).with_added_extension("interrupted");
    check_replaceable(&saved).ok()?;
    _ = fs::remove_dir_all(&saved);
    fs::rename(staged, &saved).ok().map(|()| saved)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_trace(directory: &Path, text: &str) {
        fs::create_dir(directory).unwrap();
        fs::write(directory.join("process-1.jsonl"), text).unwrap();
    }

    fn read_trace(directory: &Path) -> String {
        fs::read_to_string(directory.join("process-1.jsonl")).unwrap()
    }

    #[test]
    fn both_traces_survive_a_kill_between_the_two_renames() {
        let parent = tempfile::tempdir().unwrap();
        let (parent, destination) = (parent.path(), parent.path().join("my.trace"));
        let name = StagingName::new(0, Contents::Recoverable, &destination);
        create_trace(&name.to_path(parent, Contents::Backup), "old\n");
        create_trace(&name.to_path(parent, Contents::Recoverable), "new\n");

        let live_lock = DirectoryLock::acquire(&name.to_path(parent, Contents::Recoverable)).unwrap();
        assert!(clean_up_abandoned(parent).is_empty());
        drop(live_lock);
        let saved = clean_up_abandoned(parent);
        assert_eq!(saved, [destination, parent.join("my.trace.interrupted")]);
        assert_eq!(Vec::from_iter(saved.iter().map(|path| read_trace(path))), ["old\n", "new\n"]);
        assert_eq!(fs::read_dir(parent).unwrap().count(), 2);
    }

    #[test]
    fn only_files_that_cutape_wrote_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let parent = parent.path();
        let get_path = |attempt, contents| {
            StagingName::new(attempt, contents, Path::new("trace")).to_path(parent, contents)
        };
        let [disposable, foreign, link] = [0, 1, 2].map(|attempt| get_path(attempt, Contents::Disposable));
        let (replaced, target) = (get_path(3, Contents::Backup), parent.join("target"));
        [&disposable, &foreign, &replaced, &target]
            .into_iter()
            .for_each(|path| create_trace(path, "calls\n"));
        fs::write(foreign.join("notes.txt"), "").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();

        assert!(clean_up_abandoned(parent).is_empty());
        assert_eq!(
            [disposable, replaced, foreign, link].map(|path| path.exists()),
            [false, false, true, true]
        );
        assert_eq!(read_trace(&target), "calls\n");
    }
}
