//! The trace that a failed test leaves in cargo's target directory.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use cutape_api::Hash;
use cutape_trace::{Staging, TraceError};

use super::Test;

/// A longer directory name is shortened, because a file name has at most 255 bytes.
const MAX_NAME_LEN: usize = 200;

/// The run from which a failed test's trace comes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TraceMode {
    /// A second run, so that a passing test records nothing.
    SecondRun,
    FirstRun,
    Off,
}

impl TraceMode {
    pub const VARIABLE: &str = "CUTAPE_FAILURE_TRACE";

    pub fn from_environment() -> Result<Self, String> {
        match env::var(Self::VARIABLE).unwrap_or_default().as_str() {
            "" => Ok(Self::SecondRun),
            "first-run" => Ok(Self::FirstRun),
            "off" => Ok(Self::Off),
            other => Err(format!("{} must be `first-run` or `off`, not {other:?}", Self::VARIABLE)),
        }
    }
}

pub struct FailureTrace {
    /// `TARGET_DIRECTORY/cutape/PACKAGE.TARGET.TEST`.
    path: PathBuf,
}

impl FailureTrace {
    pub fn new(test: &Test) -> Self {
        // The packages of a workspace share the target directory, and may have targets of the same name.
        let package = test.crate_directory.file_name().unwrap_or_default().to_string_lossy();
        let mut name = format!("{package}.{}.{}", test.target, test.name.replace("::", "."));
        if name.len() > MAX_NAME_LEN {
            name =
                format!("{}-{}", &name[..name.floor_char_boundary(MAX_NAME_LEN)], Hash::of(name.as_bytes()));
        }
        Self { path: find_target_directory(&test.crate_directory).join("cutape").join(name) }
    }

    fn get_page_path(&self) -> PathBuf {
        self.path.with_added_extension("html")
    }

    /// Removes the trace of an earlier failure, and the page that was exported from it.
    pub fn remove(&self) {
        if fs::remove_dir_all(&self.path).is_ok() {
            _ = fs::remove_file(self.get_page_path());
            self.remove_empty_parent();
        }
    }

    pub fn remove_empty_parent(&self) {
        _ = self.path.parent().map(fs::remove_dir);
    }

    pub fn prepare(&self) -> Result<Staging, TraceError> {
        // A concurrent test may remove the parent directory just after this has created it.
        Staging::prepare(&self.path).or_else(|_| Staging::prepare(&self.path))
    }

    /// Formats the commands that show the trace. `allowed` has the rules for `--allow`.
    pub fn format_commands(&self, allowed: &[String], instruction_budget: Option<u64>) -> String {
        let mut options = String::from_iter(instruction_budget.map(|budget| format!(" --budget {budget}")));
        options.extend(
            (!allowed.is_empty()).then(|| format!(" --allow {}", quote_argument(&allowed.join(",")))),
        );
        let [trace, page] =
            [self.path.clone(), self.get_page_path()].map(|path| quote_argument(&path.to_string_lossy()));
        format!("  cutape show --check{options} {trace}\n  cutape export{options} {trace} -o {page}")
    }
}

/// Quotes `text` for a POSIX shell, if it needs that.
fn quote_argument(text: &str) -> String {
    match text.chars().all(|character| character.is_alphanumeric() || "/._-,:+=@".contains(character)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn find_target_directory(crate_directory: &Path) -> PathBuf {
    let is_target_directory = |path: &PathBuf| path.join("CACHEDIR.TAG").exists();
    let executable = env::current_exe().unwrap_or_default();
    let containing_directory = executable.ancestors().skip(1).map(PathBuf::from).find(is_target_directory);
    // The executable of a doctest is in a temporary directory.
    containing_directory
        .or_else(|| env::var_os("CARGO_TARGET_DIR").map(PathBuf::from).filter(|path| path.is_absolute()))
        .or_else(|| crate_directory.ancestors().map(|path| path.join("target")).find(is_target_directory))
        .unwrap_or_else(|| crate_directory.join("target"))
}
