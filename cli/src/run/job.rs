//! Runs a command with the shim preloaded, and derives the exit code from its status and findings.

use std::{
    fs::File,
    io::ErrorKind,
    path::{self, Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, anyhow, bail};
use cutape_bundle::Bundle;
use cutape_control::{DeviceConfig, driver_files, environment};
use cutape_diagnostics::{FAILURE_EXIT_CODE, Severity, Suppression};
use cutape_inspect::EscapedText;
use cutape_trace::{Staging, StagingOutcome, Trace};

use super::{
    RunOptions, child, nesting, report::RunReport, run_directory::RunDirectory, run_trace, trace_size,
};
use crate::{
    findings::{FindingPolicy, report_emulator_results},
    terminal::print_message,
};

pub enum Backend {
    Real,
    Replay { trace: PathBuf, strict: bool },
    Emulate { trace: Option<PathBuf>, gpu_count: u8 },
}

impl Backend {
    pub fn get_command_name(&self) -> &'static str {
        match self {
            Self::Real => "record",
            Self::Replay { .. } => "replay",
            Self::Emulate { .. } => "emulate",
        }
    }
}

pub struct Job {
    pub backend: Backend,
    pub device_config: DeviceConfig,
    pub output: Option<PathBuf>,
    pub policy: FindingPolicy,
    pub findings: Option<PathBuf>,
    pub prints_all_reasons: bool,
    pub(super) run_options: RunOptions,
}

/// Validates the headers of the trace at `path` before the command starts, and returns its absolute path.
fn validate_trace(path: &Path) -> Result<PathBuf> {
    Trace::open(path)?.open_processes().try_for_each(|process| process.map(drop))?;
    Ok(path::absolute(path)?)
}

/// Moves the staged trace to its destination. Fails if the run produced no usable trace.
fn finish_trace(output: Staging, run_succeeded: bool, is_on_gpu: bool) -> Result<()> {
    let outcome =
        if output.has_previous_trace() { "the old trace is unchanged" } else { "no trace was written" };
    // SAFETY: this loads the CUDA driver, whose initializers the command would also have run.
    let lacks_driver = || unsafe { libloading::Library::new("libcuda.so.1") }.is_err();
    match output.finish(run_succeeded)? {
        StagingOutcome::Installed => {}
        StagingOutcome::SavedSeparately(path) => print_message(format_args!(
            "the run failed, so {outcome}; this run's trace is {}",
            path.display()
        )),
        StagingOutcome::NoDevice(status) => {
            bail!("the driver did not start (cuInit returned {status}), so {outcome}")
        }
        StagingOutcome::Empty if is_on_gpu && lacks_driver() => bail!(
            "this machine has no CUDA driver (libcuda.so.1), so {outcome}\n  \
             help: record on a GPU machine; here, use `cutape replay` or `cutape emulate`"
        ),
        StagingOutcome::Empty => bail!("the command made no CUDA call, so {outcome}"),
    }
    Ok(())
}

impl Job {
    /// Builds the user's command, with the environment variables that configure the shim.
    fn build_command(&self, trace_directory: Option<&Path>, report_path: &Path) -> Result<Command> {
        let mut command = Command::new(&self.run_options.command[0]);
        command.args(&self.run_options.command[1..]);
        environment::ALL.into_iter().for_each(|name| _ = command.env_remove(name));
        match &self.backend {
            Backend::Real => {}
            Backend::Replay { trace, .. } => _ = command.env(environment::REPLAY, validate_trace(trace)?),
            Backend::Emulate { trace, gpu_count } => {
                command.env(environment::EMULATE, gpu_count.to_string());
                command.envs(
                    trace
                        .as_deref()
                        .map(validate_trace)
                        .transpose()?
                        .map(|trace| (environment::TRACE, trace)),
                );
            }
        }
        command.env(environment::DEVICE_CONFIG, serde_json::to_string(&self.device_config)?);
        command.envs(trace_directory.map(|directory| (environment::RECORD, directory)));
        command.envs(self.run_options.inputs.then_some((environment::INPUTS, "1")));
        command.envs(self.run_options.backtrace.then_some((environment::BACKTRACE, "1")));
        command.envs(self.prints_all_reasons.then_some((environment::REASONS, "1")));
        command.envs(self.policy.denies_warnings().then_some((environment::DENY, "warnings")));
        command.env(environment::REPORT, report_path);
        Suppression::set_in_environment(&self.policy.get_suppressions()?, &mut command);
        if let Some(file) = &self.findings {
            File::create(file).with_context(|| format!("cannot write {}", file.display()))?;
            command.env(environment::FINDINGS, path::absolute(file)?);
        }
        let (bundle, has_model) = (Bundle::unpack()?, !matches!(self.backend, Backend::Real));
        bundle.preload(&mut command, has_model);
        driver_files::set_search_paths(&mut command, has_model.then(|| bundle.get_shim_path()).as_deref())?;
        Ok(command)
    }

    /// Returns the trace whose calls the run must match under `--strict`.
    fn get_strict_trace(&self) -> Option<&Path> {
        if let Backend::Replay { trace, strict: true } = &self.backend { Some(trace) } else { None }
    }

    pub fn run(self) -> Result<ExitCode> {
        nesting::check_outer_wrapper(&self.backend)?;
        let output = self
            .output
            .as_deref()
            .map(Staging::prepare_recoverable)
            .transpose()
            .context("cannot write the trace")?;
        for path in output.iter().flat_map(Staging::recovered_traces) {
            print_message(format_args!(
                "note: a killed run left a trace, which is now {}",
                EscapedText(&path.to_string_lossy())
            ));
        }
        let temp_directory = RunDirectory::create()?;
        let (report_path, temp_trace) =
            (temp_directory.get_report_path(), temp_directory.path().join("trace"));
        let needs_trace = self.run_options.live.is_some() || self.get_strict_trace().is_some();
        let trace_directory = output.as_ref().map(Staging::directory).or(needs_trace.then_some(&temp_trace));
        let mut command = self.build_command(trace_directory, &report_path)?;
        command.env(environment::INDEX, temp_directory.path());
        if let Backend::Replay { trace, .. } = &self.backend {
            report_emulator_results(&Trace::open(trace)?)?;
        }

        let live = trace_directory
            .zip(self.run_options.live.clone())
            .map(|(directory, functions)| run_trace::start_live_printer(directory, functions));
        let status = match child::run_command(&mut command) {
            Ok(status) => status,
            Err(error) => {
                print_message(format_args!("error: cannot run {:?}: {error}", self.run_options.command[0]));
                // These are the exit codes that a shell uses.
                return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }.into());
            }
        };
        drop(live);

        let report = RunReport::read(&report_path)?;
        report.print_unseen_diagnostics(status.success());
        report.print_unmatched_suppressions(&self.policy.get_option_suppressions());
        let unfired_count = report.report_unfired_injections(&self.device_config.faults);
        if !status.success() && !self.prints_all_reasons {
            report.print_latest_reasons();
        }
        let is_complete = report.count_diagnostics(Severity::LostRecording) == 0;
        let compared_traces = self.get_strict_trace().zip(trace_directory).filter(|_| is_complete);
        let differs = compared_traces.map_or(Ok(false), |(expected, trace_directory)| {
            run_trace::report_difference(expected, trace_directory)
        })?;
        // `propagate_exit_status` may raise a signal, which would skip this destructor.
        drop(temp_directory);
        let warning_count =
            if self.policy.denies_warnings() { report.count_diagnostics(Severity::Warning) } else { 0 };
        let failure_count =
            report.count_diagnostics(Severity::Error) + warning_count + unfired_count + usize::from(differs);
        let is_on_gpu = matches!(self.backend, Backend::Real);
        let finish_result = match output.filter(|_| is_complete) {
            Some(output) => finish_trace(output, status.success() && failure_count == 0, is_on_gpu),
            None if !is_complete => Err(anyhow!("the recording is incomplete, so it was discarded")),
            None => Ok(()),
        };
        if let Some(path) = self
            .output
            .as_deref()
            .filter(|_| is_on_gpu && finish_result.is_ok() && status.success() && failure_count == 0)
        {
            // The trace is valid whether or not its size can be explained.
            if let Ok(Some(message)) = trace_size::describe_large_trace(path) {
                print_message(format_args!("note: {message}"));
            }
        }
        if let Err(error) = &finish_result {
            print_message(format_args!("error: {error:#}"));
        }
        if failure_count > 0 && status.success() {
            print_message(format_args!(
                "the command succeeded, but the run fails for the findings above ({failure_count})"
            ));
        }
        Ok(if status.success() && (failure_count > 0 || finish_result.is_err()) {
            FAILURE_EXIT_CODE.into()
        } else {
            child::propagate_exit_status(status)
        })
    }
}
