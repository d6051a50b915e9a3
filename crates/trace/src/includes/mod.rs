//! The header files that NVRTC reads, which are inputs of a compilation.

mod files;
mod resolve;

use std::{
    fs,
    path::{Path, PathBuf},
};

use cutape_api::{Call, Hash, Include, split_include_paths};
pub use resolve::resolve_includes;

/// The include paths of a compilation, in search order.
fn get_include_directories(compilation: &Call) -> Vec<PathBuf> {
    split_include_paths(compilation).0.iter().map(|directory| PathBuf::from(&**directory)).collect()
}

/// `None` unless `path` is a regular file; opening a pipe would block.
fn read_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok()).flatten()
}

/// Names `path` relative to the innermost of `directories` that contains it, so that the name is the same in any
/// checkout.
fn describe_include(directories: &[PathBuf], path: &Path, hash: Option<Hash>) -> Include {
    let containing = directories
        .iter()
        .enumerate()
        .filter_map(|(index, directory)| Some((index, path.strip_prefix(directory).ok()?)));
    let innermost = containing.min_by_key(|(_, name)| name.as_os_str().len());
    let name = innermost.map_or(path, |(_, name)| name).to_string_lossy().into_owned();
    Include { directory_index: innermost.map(|(index, _)| index), name, hash }
}

/// Describes each distinct file among the `tried_paths` of the compiler.
pub fn describe_includes(compilation: &Call, tried_paths: &[PathBuf]) -> Vec<Include> {
    let directories = get_include_directories(compilation);
    let mut seen = rustc_hash::FxHashSet::default();
    let describe =
        |path: &PathBuf| describe_include(&directories, path, read_file(path).map(|bytes| Hash::of(&bytes)));
    let is_source =
        |path: &&PathBuf| !["/proc", "/sys", "/dev"].iter().any(|system| path.starts_with(system));
    tried_paths.iter().filter(is_source).filter(|path| seen.insert(*path)).map(describe).collect()
}
