//! The messages between a test and its child process. The parent writes a [`Plan`] to a temporary file, and the child
//! replaces it with an [`Outcome`].

use std::{env, fs, process};

use cutape_control::ProcessSummary;
use serde::{Deserialize, Serialize};

use crate::comparison::EmulatedResult;

/// The variable that names the file. It is unset if the test runs in-process.
pub const FILE_VARIABLE: &str = "CUTAPE_VERDICT";

/// The result of a call of [`crate::case`].
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Passed,
    Rejected(String),
    Failed(String),
    Panicked(String),
}

impl Verdict {
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Panicked(_))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// The verdicts that an earlier process has found for the first cases, which are returned with no run.
    pub known_verdicts: Vec<Verdict>,
    pub task: Task,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Runs all the cases after the known ones.
    #[default]
    RunAll,
    /// As `RunAll`, but ends with [`Ending::NeedsRestart`] after a failed case that a context outlives.
    RunUntilContextIsTainted,
    /// Runs only the known case with this index.
    IsolateCase(usize),
    /// Runs up to a call of `compare_with_recording`. `index` counts from the last start or end of a case, which is
    /// the start of the first unknown case if `is_in_case` is set, and otherwise the end of the last known one.
    EmulateComparison { index: usize, is_in_case: bool },
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    Passed,
    Failed(Failure),
    NeedsRestart,
    IsolatedCasePassed,
    Emulated(EmulatedResult),
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// The input that proptest has reported, if the test failed by a property.
    pub minimal_input: Option<String>,
    /// Whether any part of the test has leaked.
    pub has_leaks: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// The verdict of each case so far. It is empty if the test passed.
    pub verdicts: Vec<Verdict>,
    pub summary: ProcessSummary,
}

/// Returns `None` if this process has no parent that expects an outcome.
pub fn read_plan() -> Option<Plan> {
    serde_json::from_slice(&fs::read(env::var_os(FILE_VARIABLE)?).ok()?).ok()
}

impl Outcome {
    /// Sends the outcome to the parent, and ends the process.
    pub fn send_and_exit(&self) -> ! {
        let json = serde_json::to_vec(self).expect("an `Outcome` has no maps");
        let is_sent = env::var_os(FILE_VARIABLE).is_some_and(|path| fs::write(path, json).is_ok());
        process::exit(i32::from(!is_sent))
    }
}
