//! Runs a test from the process that libtest has started, and composes its result.

use std::{os::unix::process::ExitStatusExt, process::Command};

use cutape_control::{ProcessSummary, environment};
use cutape_diagnostics::{
    Severity,
    rejections::{RejectedCall, read_rejections},
};
use cutape_trace::{Staging, StagingOutcome};

use super::{
    BoxedError, Test,
    failure_trace::{FailureTrace, TraceMode},
    in_process,
    launcher::{self, Backend, Launcher},
    process::{FinishedProcess, OutputMode, run_process},
    protocol::{Ending, Outcome, Plan, Task, Verdict},
    wrapper,
};

/// `SIGHUP`, `SIGINT`, `SIGQUIT`, `SIGKILL` and `SIGTERM`, which come from outside the process.
const TERMINATION_SIGNALS: [i32; 5] = [1, 2, 3, 9, 15];
/// The start of the line that proptest prints when it has added a seed to its regression file.
const SEED_SAVED_PREFIX: &str = "proptest: Saving this and future failures";
/// The starts of the lines that proptest prints only in the run that shrinks a new failure.
const KEPT_LINE_PREFIXES: [&str; 4] =
    [SEED_SAVED_PREFIX, "proptest: If this test", "cc ", "proptest: failed"];
const MAX_LISTED_REJECTIONS: usize = 5;

pub fn run_test(test: &Test) -> Result<(), BoxedError> {
    let launcher = Launcher::new(test)?;
    let (trace, trace_mode) = (FailureTrace::new(test), TraceMode::from_environment()?);
    trace.remove();
    in_process::exec_if_requested(&launcher)?;

    let mut command = launcher.build_command()?;
    command.args(launcher.list_child_arguments());
    let recording = (launcher.backend == Backend::Record)
        .then(|| Staging::prepare(&test.get_recording_path()))
        .transpose()?;
    command.envs(recording.as_ref().map(|staging| (environment::RECORD, staging.directory())));
    let records_first_run =
        trace_mode == TraceMode::FirstRun && recording.is_none() && !launcher.has_wrapper_output();
    let first_trace = records_first_run.then(|| trace.prepare()).transpose()?;
    first_trace.iter().for_each(|staging| launcher::record_with_inputs(&mut command, staging.directory()));

    // A trace replays only with the earlier cases that have used the same allocations.
    let can_restart = matches!(launcher.backend, Backend::Emulate | Backend::Gpu);
    let run =
        run_to_end(&mut command, if can_restart { Task::RunUntilContextIsTainted } else { Task::RunAll })?;
    let failure = describe_failure(&run);
    let suppression_result = match &run.outcome {
        Some(outcome) => report_unmatched_suppressions(test, &outcome.summary, failure.is_none()),
        None => Ok(()),
    };
    let Some(message) = failure else {
        print_lines(&run.held_lines);
        drop(first_trace);
        records_first_run.then(|| trace.remove_empty_parent());
        suppression_result?;
        // The recording of a failed test is discarded.
        return recording.map_or(Ok(()), install_recording);
    };
    let is_terminated = run.status.signal().is_some_and(|signal| TERMINATION_SIGNALS.contains(&signal));
    let has_made_calls = run.outcome.as_ref().is_none_or(|outcome| outcome.summary.has_made_calls);
    if trace_mode == TraceMode::Off || is_terminated || !has_made_calls {
        print_lines(&run.held_lines);
        return Err(message.into());
    }
    let investigation = Investigation { launcher: &launcher, trace: &trace, first_run: &run };
    let result = investigation.explain_failure(&message, first_trace);
    trace.remove_empty_parent();
    Err(result.unwrap_or_else(|error| format!("{message}\nnote: no trace was kept: {error}")).into())
}

/// Runs the test, with a new process after each failed case that may have left an error in a context.
fn run_to_end(command: &mut Command, task: Task) -> Result<FinishedProcess, BoxedError> {
    let mut run = run_process(command, &Plan { known_verdicts: Vec::new(), task }, OutputMode::Print)?;
    while let Some(Outcome { ending: Ending::NeedsRestart, verdicts, summary: earlier }) = run.outcome {
        let mut held_lines = run.held_lines;
        run = run_process(command, &Plan { known_verdicts: verdicts, task }, OutputMode::PrintStdout)?;
        held_lines.append(&mut run.held_lines);
        run.held_lines = held_lines;
        if let Some(Outcome { summary, .. }) = &mut run.outcome {
            summary.has_made_calls |= earlier.has_made_calls;
            summary.unmatched_suppressions.retain(|rule| earlier.unmatched_suppressions.contains(rule));
        }
    }
    Ok(run)
}

/// Returns `None` if the test passed.
fn describe_failure(run: &FinishedProcess) -> Option<String> {
    let status = run.status;
    match &run.outcome {
        Some(Outcome { ending: Ending::Failed(failure), summary, .. }) => {
            Some(append_rejected_calls(failure.message.clone(), &summary.rejected_calls))
        }
        Some(_) if status.success() => None,
        Some(_) => Some(format!("the test passed, but then its process ended with {status}")),
        None => Some(format!("the test's process ended before the test did, with {status}")),
    }
}

pub fn append_rejected_calls(mut message: String, rejected_calls: &[String]) -> String {
    if !rejected_calls.is_empty() {
        message += "\nnote: the latest calls that returned an error:";
        let latest = &rejected_calls[rejected_calls.len().saturating_sub(MAX_LISTED_REJECTIONS)..];
        message.extend(latest.iter().map(|call| format!("\n  {call}")));
    }
    message
}

/// Warns of each of the test's own `allow` rules that matched no finding. With `deny_warnings` the warning is the error.
pub fn report_unmatched_suppressions(
    test: &Test,
    summary: &ProcessSummary,
    has_passed: bool,
) -> Result<(), String> {
    // A real GPU gives few of the findings.
    let is_on_gpu = matches!(launcher::select_backend(test), Ok(Backend::Gpu | Backend::Record));
    let rules = test.suppressions.iter().map(ToString::to_string);
    for rule in rules.filter(|rule| !is_on_gpu && summary.unmatched_suppressions.contains(rule)) {
        let text = format!(
            "warning: `allow = {rule:?}` matched no finding in test {}\n  help: remove it",
            test.name
        );
        match (has_passed, test.deny_warnings) {
            (true, true) => return Err(text),
            (true, false) => wrapper::show_message(Severity::Warning, text),
            (false, _) => eprintln!("cutape: {text}"),
        }
    }
    Ok(())
}

fn install_recording(staging: Staging) -> Result<(), BoxedError> {
    match staging.finish(true)? {
        StagingOutcome::Empty => Err("the test made no CUDA call, so there is nothing to replay".into()),
        StagingOutcome::NoDevice(status) => {
            Err(format!("the driver did not start: cuInit returned {status}").into())
        }
        _ => Ok(()),
    }
}

fn print_lines<'a>(lines: impl IntoIterator<Item = &'a String>) {
    lines.into_iter().for_each(|line| eprintln!("{line}"));
}

/// Gets the trace of a failed test, by running it again with the recorder.
struct Investigation<'a> {
    launcher: &'a Launcher<'a>,
    trace: &'a FailureTrace,
    first_run: &'a FinishedProcess,
}

struct RecordedRun {
    process: FinishedProcess,
    staging: Staging,
    rejected_calls: Vec<String>,
}

impl Investigation<'_> {
    /// Prints the output that was held back, and returns the test's final message. `first_message` and `first_trace`
    /// are those of the first run.
    fn explain_failure(
        &self,
        first_message: &str,
        first_trace: Option<Staging>,
    ) -> Result<String, BoxedError> {
        let mut message = first_message.to_owned();
        let isolated_run =
            self.plan_isolation().map(|plan| self.record_run(&plan, OutputMode::HoldFailedCases));
        match isolated_run.transpose().inspect_err(|_| print_lines(&self.first_run.held_lines))? {
            Some(run) if let Some(message) = self.describe_isolated_failure(&run.process) => {
                // The output of the other cases is omitted, because its call numbers are not those of the trace.
                let is_kept =
                    |line: &&String| KEPT_LINE_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
                print_lines(self.first_run.held_lines.iter().filter(is_kept).chain(&run.process.held_lines));
                return self.keep_trace(message, "the trace of the shrunk case", run.staging, &run.process);
            }
            Some(_) => {
                message += "\nnote: the shrunk case does not fail in the same way when it runs alone in a new process, \
                    so the input above may be wrong\n  \
                    help: make each case independent of earlier cases, and of random values that are not proptest's";
            }
            None => {}
        }
        print_lines(&self.first_run.held_lines);
        if let Some(staging) = first_trace {
            return self.keep_trace(message, "the test's trace", staging, self.first_run);
        }
        let run = self.record_run(&Plan::default(), OutputMode::HoldAll)?;
        match describe_failure(&run.process) {
            None => Ok(message
                + &format!(
                    "\nnote: the test passed when it was run again to record a trace\n  help: set {}=first-run",
                    TraceMode::VARIABLE
                )),
            Some(second_message) => {
                if second_message != first_message {
                    message += &format!(
                        "\nnote: the run that recorded the trace failed differently:\n{second_message}"
                    );
                }
                if run.process.outcome.is_none() {
                    message = append_rejected_calls(message, &run.rejected_calls);
                }
                self.keep_trace(message, "the trace of a second run", run.staging, &run.process)
            }
        }
    }

    /// Returns the plan that runs only the last failed case, which is the shrunk one. `None` if no case has failed.
    fn plan_isolation(&self) -> Option<Plan> {
        let verdicts = &self.first_run.outcome.as_ref()?.verdicts;
        // proptest now starts with the saved seed, which is that of the first failed case.
        let has_saved_seed = self.first_run.held_lines.iter().any(|line| line.starts_with(SEED_SAVED_PREFIX));
        let first_index = if has_saved_seed { verdicts.iter().position(Verdict::is_failure)? } else { 0 };
        let known_verdicts = verdicts[first_index..].to_vec();
        Some(Plan {
            task: Task::IsolateCase(known_verdicts.iter().rposition(Verdict::is_failure)?),
            known_verdicts,
        })
    }

    /// Returns `None` unless `run` has failed for the same input as the first run.
    fn describe_isolated_failure(&self, run: &FinishedProcess) -> Option<String> {
        let [first_input, input] = [self.first_run, run].map(|run| match &run.outcome.as_ref()?.ending {
            Ending::Failed(failure) => Some(&failure.minimal_input),
            _ => None,
        });
        describe_failure(run).filter(|_| input.is_some() && input == first_input)
    }

    fn record_run(&self, plan: &Plan, mode: OutputMode) -> Result<RecordedRun, BoxedError> {
        let (mut command, staging) = (self.launcher.build_command()?, self.trace.prepare()?);
        launcher::detach_repeated_run(command.args(self.launcher.list_child_arguments()));
        launcher::record_with_inputs(&mut command, staging.directory());
        // The shim keeps a copy of its rejections beside this path, which outlasts a crash.
        let report_directory = tempfile::tempdir()?;
        let report_path = report_directory.path().join("report");
        let process = run_process(command.env(environment::REPORT, &report_path), plan, mode)?;
        let rejected_calls = read_rejections(&report_path)?
            .into_iter()
            .map(|call| RejectedCall { label: None, ..call }.to_string());
        Ok(RecordedRun { process, staging, rejected_calls: rejected_calls.collect() })
    }

    /// Installs the trace of `run`, and appends its `title` and its commands to `message`.
    fn keep_trace(
        &self,
        message: String,
        title: &str,
        staging: Staging,
        run: &FinishedProcess,
    ) -> Result<String, BoxedError> {
        if !matches!(staging.finish(true)?, StagingOutcome::Installed) {
            return Ok(message);
        }
        let mut allowed = Vec::from_iter(self.launcher.suppressions.iter().map(ToString::to_string));
        if let Some(Outcome { ending, summary, .. }) = &run.outcome {
            allowed.retain(|rule| !summary.unmatched_suppressions.contains(rule));
            // A trace does not show which of the resources that are live at its end the program could reach.
            let has_leaks = matches!(ending, Ending::Failed(failure) if failure.has_leaks);
            allowed.extend((summary.has_reachable_resources && !has_leaks).then(|| "leak".into()));
        }
        let commands = self.trace.format_commands(&allowed, self.launcher.device_config.instruction_budget);
        Ok(format!("{message}\n\n{title} is kept; to see its calls and findings, or a timeline:\n{commands}"))
    }
}
