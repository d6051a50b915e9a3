//! Decides whether a recorded compilation would include the same files now.
//!
//! A trace lists the paths that NVRTC tried, and not the directives that led to them. For each path, the resolver
//! infers every directive that is consistent with the list, and resolves it against the current include paths. It must
//! find a file with the same contents, or no file if the recorded compilation found none.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use cutape_api::{Call, Hash, Include, Value};
use cutape_args::{CallView, NvrtcCompileProgram, NvrtcCreateProgram};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    describe_include,
    files::{AbsentDirectory, CurrentFiles, FileHashes, is_absent},
    get_include_directories,
};

/// A directive that the recorded compilation may have executed.
struct Directive<'a> {
    name: &'a Path,
    /// For `#include "name"`, the recorded directory of the including file, which is searched first.
    includer_directory: Option<&'a Path>,
    /// For `#include_next`, the number of matches that it skips.
    skip_count: usize,
    /// The header that the directive found in the recording.
    expected: Option<Header>,
}

struct Header {
    path: PathBuf,
    hash: Hash,
}

/// The include directories and the tried paths of the recorded compilation.
struct Recording {
    directories: Vec<PathBuf>,
    paths: Vec<PathBuf>,
    hashes: FileHashes,
}

struct Resolver<'a> {
    recording: &'a Recording,
    directories: Vec<PathBuf>,
    files: CurrentFiles<'a>,
    /// For the recorded directory of each source file, the directories in which those files are now.
    includer_directories: FxHashMap<PathBuf, BTreeSet<PathBuf>>,
    /// The paths that the compiler would try now, in order.
    tried_paths: Vec<PathBuf>,
}

/// Compares the includes of the `recorded` compilation with those that `compilation` would find for the program
/// made by `creation`. Returns them relative to the current include paths, or else the first path that differs.
pub fn resolve_includes(
    creation: &Call,
    compilation: &Call,
    recorded: &Call,
) -> Result<Vec<Include>, PathBuf> {
    let creation = NvrtcCreateProgram::of(creation).expect("`creation` is a call of nvrtcCreateProgram");
    let compilation =
        NvrtcCompileProgram::of(compilation).expect("`compilation` is a call of nvrtcCompileProgram");
    let recording = Recording::new(recorded)?;
    let (recorded_options, current_options) =
        (get_include_directories(recorded), get_include_directories(compilation));
    let mut absent_directories = find_absent_directories(&recorded_options, &current_options);
    let source_directories = get_source_directories(creation);
    // A header outside all include paths was found by the path of its includer, or by an absolute one.
    let other_directories = recorded
        .includes
        .iter()
        .filter(|include| include.directory_index.is_none())
        .filter_map(|include| Path::new(&include.name).parent());
    for directory in other_directories.filter(|directory| is_absent(directory)) {
        let root = source_directories
            .iter()
            .find(|source| !source.as_os_str().is_empty() && directory.starts_with(source));
        if root.map_or(directory.is_absolute(), |root| is_absent(root)) {
            absent_directories
                .push(AbsentDirectory { current: directory.into(), recorded: directory.into() });
        }
    }

    let mut files = CurrentFiles::new(&recording.hashes, absent_directories);
    let sources = creation.headers().iter().chain([creation.source()]);
    sources
        .filter_map(|source| source.blob()?.bytes.as_deref())
        .for_each(|source| files.add_quoted_names(source));
    let options = compilation.options().iter().filter_map(Value::text);
    options.for_each(|option| files.add_quoted_names(option.as_bytes()));
    let mut resolver = Resolver {
        recording: &recording,
        directories: remove_duplicates(current_options.clone()),
        files,
        includer_directories: source_directories
            .into_iter()
            .map(|directory| (directory.clone(), [directory].into()))
            .collect(),
        tried_paths: Vec::new(),
    };
    // A path is listed only for its first directive. The second pass covers those of later includers.
    for path in recording.paths.iter().chain(&recording.paths) {
        resolver.check_path(path)?;
    }
    if recorded_options == current_options {
        return Ok(recorded.includes.clone());
    }
    let tried_paths = remove_duplicates(resolver.tried_paths);
    Ok(tried_paths
        .iter()
        .map(|path| describe_include(&current_options, path, resolver.files.get_assumed_hash(path)))
        .collect())
}

/// Returns the include directories that do not exist on this machine, such as a toolkit's in CI. A renamed directory
/// counts only if it has kept its index and the recorded directory is absent too.
fn find_absent_directories(recorded: &[PathBuf], current: &[PathBuf]) -> Vec<AbsentDirectory> {
    let find_current = |(index, directory): (usize, &PathBuf)| {
        let renamed = current
            .get(index)
            .filter(|candidate| current.len() == recorded.len() && !recorded.contains(candidate));
        let current = current.iter().find(|candidate| *candidate == directory).or(renamed)?;
        (is_absent(directory) && is_absent(current))
            .then(|| AbsentDirectory { current: current.clone(), recorded: directory.clone() })
    };
    recorded.iter().enumerate().filter_map(find_current).collect()
}

/// The directories in the names of a program's source and of its in-memory headers.
fn get_source_directories(creation: &NvrtcCreateProgram) -> Vec<PathBuf> {
    let names = creation.header_names().iter().chain([creation.raw_name()]);
    names
        .map(|name| {
            name.text().and_then(|name| Path::new(&**name).parent()).map(Path::to_owned).unwrap_or_default()
        })
        .collect()
}

fn remove_duplicates(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = FxHashSet::default();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}

impl Recording {
    /// Fails with the name of an include whose directory index is out of range.
    fn new(compilation: &Call) -> Result<Self, PathBuf> {
        let directories = get_include_directories(compilation);
        let get_path = |include: &Include| match include.directory_index {
            Some(index) => directories
                .get(index)
                .map(|directory| directory.join(&include.name))
                .ok_or_else(|| PathBuf::from(&include.name)),
            None => Ok(PathBuf::from(&include.name)),
        };
        let paths: Vec<_> = compilation.includes.iter().map(get_path).collect::<Result<_, _>>()?;
        let hashes =
            paths.iter().cloned().zip(compilation.includes.iter().map(|include| include.hash)).collect();
        Ok(Self { directories: remove_duplicates(directories), paths, hashes })
    }

    /// `None` if the compiler did not try each path that such a directive would have.
    fn replay_directive<'a>(
        &self,
        name: &'a Path,
        includer_directory: Option<&'a Path>,
        skip_count: usize,
    ) -> Option<Directive<'a>> {
        let mut match_count = 0;
        for path in get_candidates(name, includer_directory, &self.directories) {
            if let Some(hash) = *self.hashes.get(&path)? {
                if match_count == skip_count {
                    return Some(Directive {
                        name,
                        includer_directory,
                        skip_count,
                        expected: Some(Header { path, hash }),
                    });
                }
                match_count += 1;
            }
        }
        Some(Directive { name, includer_directory, skip_count, expected: None })
    }

    /// The directives that would have tried `path` in an include directory.
    fn find_search_directives<'a>(&self, path: &'a Path) -> Vec<Directive<'a>> {
        let find_directive = |(index, directory): (usize, &PathBuf)| {
            let name = path.strip_prefix(directory).ok()?;
            let has_match =
                |earlier: &&PathBuf| matches!(self.hashes.get(&earlier.join(name)), Some(Some(_)));
            self.replay_directive(name, None, self.directories[..index].iter().filter(has_match).count())
        };
        self.directories.iter().enumerate().filter_map(find_directive).collect()
    }
}

/// The paths that the compiler tries for `name`, in order.
fn get_candidates(name: &Path, includer_directory: Option<&Path>, directories: &[PathBuf]) -> Vec<PathBuf> {
    let directories = includer_directory.into_iter().chain(directories.iter().map(PathBuf::as_path));
    directories.map(|directory| directory.join(name)).collect()
}

impl Resolver<'_> {
    /// Checks each directive that may have tried the recorded `path`.
    fn check_path(&mut self, path: &Path) -> Result<(), PathBuf> {
        let mut directives = self.recording.find_search_directives(path);
        let includers = path.ancestors().skip(1).chain(path.is_absolute().then_some(Path::new("")));
        let (quoted, unquoted): (Vec<_>, Vec<_>) = includers
            .filter(|includer| self.includer_directories.contains_key(*includer))
            .filter_map(|includer| {
                self.recording.replay_directive(path.strip_prefix(includer).ok()?, Some(includer), 0)
            })
            .partition(|directive| self.files.is_quoted(directive.name));
        directives.extend(quoted);
        // If no other directive explains `path`, its name came from a macro or from an absent file.
        if directives.is_empty() {
            directives.extend(unquoted.into_iter().next());
        }
        if directives.is_empty() {
            let expected = self.recording.hashes[path].map(|hash| Header { path: path.into(), hash });
            return self.check_candidates(vec![path.into()], 0, expected.as_ref());
        }
        directives.iter().try_for_each(|directive| self.check_directive(directive))
    }

    fn check_directive(&mut self, directive: &Directive) -> Result<(), PathBuf> {
        let includers: Vec<_> = match directive.includer_directory {
            Some(recorded) => self.includer_directories[recorded].iter().cloned().map(Some).collect(),
            None => vec![None],
        };
        includers.into_iter().try_for_each(|includer| {
            let candidates = get_candidates(directive.name, includer.as_deref(), &self.directories);
            self.check_candidates(candidates, directive.skip_count, directive.expected.as_ref())
        })
    }

    /// A file that exists takes precedence over one that is assumed to be in an absent directory.
    fn check_candidates(
        &mut self,
        mut candidates: Vec<PathBuf>,
        skip_count: usize,
        expected: Option<&Header>,
    ) -> Result<(), PathBuf> {
        let found =
            [CurrentFiles::get_hash, CurrentFiles::get_assumed_hash].into_iter().find_map(|get_hash| {
                let indices = 0..candidates.len();
                indices
                    .filter_map(|index| Some((index, get_hash(&mut self.files, &candidates[index])?)))
                    .nth(skip_count)
            });
        match (found, expected) {
            (None, None) => {}
            (None, Some(expected)) => return Err(expected.path.clone()),
            (Some((index, hash)), Some(expected)) if hash == expected.hash => {
                candidates.truncate(index + 1);
                if let Some((recorded, current)) = expected.path.parent().zip(candidates[index].parent()) {
                    self.includer_directories.entry(recorded.into()).or_default().insert(current.into());
                }
            }
            (Some((index, _)), _) => return Err(candidates.swap_remove(index)),
        }
        self.tried_paths.extend(candidates);
        Ok(())
    }
}
