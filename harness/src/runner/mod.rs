//! Runs each test in a child process, because the shim must be preloaded when a process starts.

pub(crate) mod cases;
mod child;
mod failure_trace;
mod in_process;
pub(crate) mod launcher;
mod parent;
pub(crate) mod process;
pub(crate) mod protocol;
pub(crate) mod wrapper;

use std::{
    env,
    path::{Path, PathBuf},
    process::Termination,
};

use cutape_control::environment;
use cutape_diagnostics::Suppression;

use crate::Machine;

type BoxedError = Box<dyn std::error::Error>;

/// The function that the attribute is on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryPoint {
    /// A function that libtest calls.
    Test,
    /// The `main` of a doctest or an example.
    Main,
}

#[must_use]
pub struct Test {
    entry_point: EntryPoint,
    /// The crate name of the test's executable.
    target: String,
    /// The path of the function in `target`.
    name: String,
    crate_directory: PathBuf,
    machine: Machine,
    profile: Option<PathBuf>,
    replay: bool,
    deny_warnings: bool,
    suppressions: Vec<Suppression>,
    should_panic: Option<&'static str>,
    /// Whether libtest has seen `#[should_panic]`, because another macro applied `#[test]` first.
    libtest_expects_panic: bool,
}

impl Test {
    pub fn new(module: &str, function: &str, crate_directory: &str) -> Self {
        let (target, modules) =
            module.split_once("::").map_or((module, None), |(target, rest)| (target, Some(rest)));
        Self {
            entry_point: EntryPoint::Test,
            target: target.into(),
            name: modules.map_or(function.into(), |modules| format!("{modules}::{function}")),
            crate_directory: crate_directory.into(),
            machine: Machine::default(),
            profile: None,
            replay: false,
            deny_warnings: false,
            suppressions: Vec::new(),
            should_panic: None,
            libtest_expects_panic: false,
        }
    }

    /// Makes this the `main` function at `line` of `file`.
    pub fn main(mut self, file: &str, line: u32) -> Self {
        // rustdoc gives this name to each doctest that it compiles alone.
        if self.target == "rust_out" {
            self.name = format!("{}-{line}", file.replace('/', "-"));
        }
        Self { entry_point: EntryPoint::Main, ..self }
    }

    pub fn machine(self, configure: impl FnOnce(Machine) -> Machine) -> Self {
        Self { machine: configure(self.machine), ..self }
    }

    pub fn profile(self, trace: impl AsRef<Path>) -> Self {
        Self { profile: Some(self.crate_directory.join(trace)), ..self }
    }

    pub fn replay(self) -> Self {
        Self { replay: true, ..self }
    }

    pub fn allow_leaks(self) -> Self {
        self.allow("leak")
    }

    #[track_caller]
    pub fn allow(mut self, finding: &str) -> Self {
        match finding.parse() {
            Ok(suppression) => self.suppressions.push(suppression),
            Err(message) => panic!("{message}"),
        }
        self
    }

    pub fn deny_warnings(self) -> Self {
        Self { deny_warnings: true, ..self }
    }

    pub fn should_panic(self, expected: &'static str) -> Self {
        Self { should_panic: Some(expected), ..self }
    }

    pub fn libtest_expects_panic(self) -> Self {
        Self { libtest_expects_panic: true, ..self }
    }

    #[track_caller]
    pub fn run<T: Termination>(self, body: impl FnOnce() -> T) {
        let result = match env::var(environment::TEST).is_ok_and(|running| running == self.name) {
            true => child::run_body(&self, body),
            false => parent::run_test(&self).map_err(|error| error.to_string()),
        };
        match (result, self.should_panic.filter(|_| self.libtest_expects_panic)) {
            (Ok(()), None) => {}
            (Err(message), None) => panic!("{message}"),
            (Ok(()), Some(expected)) => panic!("the test panicked as expected: {expected}"),
            (Err(message), Some(_)) => eprintln!("{message}"),
        }
    }

    /// Returns the directory of the recording that the option `replay` reads.
    fn get_recording_path(&self) -> PathBuf {
        self.crate_directory.join("traces").join(&self.target).join(self.name.replace("::", "."))
    }
}
