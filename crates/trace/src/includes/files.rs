//! Hashes the headers on this machine. A header whose whole directory is absent is assumed to have its recorded hash.

use std::path::{Path, PathBuf};

use cutape_api::Hash;
use rustc_hash::{FxHashMap, FxHashSet};

use super::read_file;

/// The hash of each path that was tried, or `None` if it had no file.
pub type FileHashes = FxHashMap<PathBuf, Option<Hash>>;

/// A directory that does not exist here, and the recorded directory that it corresponds to.
pub struct AbsentDirectory {
    pub current: PathBuf,
    pub recorded: PathBuf,
}

pub struct CurrentFiles<'a> {
    recorded: &'a FileHashes,
    absent_directories: Vec<AbsentDirectory>,
    hashes: FileHashes,
    /// Each name that appears between double quotes in the sources that have been read.
    quoted_names: FxHashSet<PathBuf>,
}

impl<'a> CurrentFiles<'a> {
    pub fn new(recorded: &'a FileHashes, absent_directories: Vec<AbsentDirectory>) -> Self {
        Self {
            recorded,
            absent_directories,
            hashes: FileHashes::default(),
            quoted_names: FxHashSet::default(),
        }
    }

    /// The hash of the file at `path` on this machine.
    pub fn get_hash(&mut self, path: &Path) -> Option<Hash> {
        if let Some(hash) = self.hashes.get(path) {
            return *hash;
        }
        let hash = read_file(path).inspect(|text| self.add_quoted_names(text)).map(|text| Hash::of(&text));
        *self.hashes.entry(path.into()).or_insert(hash)
    }

    /// As `get_hash`, but a `path` in an absent directory has its recorded hash.
    pub fn get_assumed_hash(&mut self, path: &Path) -> Option<Hash> {
        self.get_hash(path).or_else(|| {
            self.absent_directories.iter().find_map(|directory| {
                *self.recorded.get(&directory.recorded.join(path.strip_prefix(&directory.current).ok()?))?
            })
        })
    }

    pub fn add_quoted_names(&mut self, source: &[u8]) {
        let segments = source.split(|byte| *byte == b'"').filter(|segment| !segment.contains(&b'\n'));
        self.quoted_names
            .extend(segments.filter_map(|segment| str::from_utf8(segment).ok()).map(PathBuf::from));
    }

    pub fn is_quoted(&self, name: &Path) -> bool {
        self.quoted_names.contains(name)
    }
}

/// The empty path is the working directory.
pub fn is_absent(directory: &Path) -> bool {
    !Path::new(".").join(directory).is_dir()
}
