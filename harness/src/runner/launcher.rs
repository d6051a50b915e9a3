//! Combines a test's options with those of a wrapper, and builds the command for the test's processes.

use std::{
    env,
    ffi::OsString,
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
    process::Command,
};

use cutape_bundle::Bundle;
use cutape_control::{DeviceConfig, DeviceModel, driver_files, environment};
use cutape_diagnostics::{Severity, Suppression};
use cutape_trace::{Trace, TraceError};

use super::{
    BoxedError, EntryPoint, Test,
    protocol::FILE_VARIABLE,
    wrapper::{self, Wrapper, WrapperCommand},
};
use crate::{Machine, device_config::PROFILE_CONFLICT};

const MODE_VARIABLE: &str = "CUTAPE_TESTS";
const PROPTEST_SEED_VARIABLE: &str = "PROPTEST_RNG_SEED";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Emulate,
    Replay,
    Record,
    Gpu,
}

pub struct Launcher<'a> {
    pub test: &'a Test,
    pub backend: Backend,
    pub device_config: DeviceConfig,
    /// The rules of the environment, followed by the test's own.
    pub suppressions: Vec<Suppression>,
    /// The trace from which emulation takes its device.
    profile: Option<PathBuf>,
    wrapper: Option<Wrapper>,
    /// The seed that the test's recording has, or is to have.
    recorded_seed: Option<u64>,
    /// proptest's seed otherwise. All of the test's processes must generate the same cases.
    default_seed: OsString,
    bundle: Bundle,
}

impl<'a> Launcher<'a> {
    pub fn new(test: &'a Test) -> Result<Self, BoxedError> {
        let (backend, random_seed) = (select_backend(test)?, RandomState::new().hash_one(0) >> 32);
        let recorded_seed = match backend {
            Backend::Replay if !test.get_recording_path().exists() => {
                let (trace, command) = (test.get_recording_path(), format_record_command(test));
                let help = format!("help: on a GPU machine, run `{command}`, and commit it");
                return Err(format!("there is no trace at {}\n  {help}", trace.display()).into());
            }
            Backend::Replay => read_recorded_seed(test)?,
            // The previous seed is reused, so that the trace changes only where the test has changed.
            Backend::Record => read_recorded_seed(test).ok().flatten().or(Some(random_seed)),
            Backend::Emulate | Backend::Gpu => None,
        };
        let mut launcher = Self {
            test,
            backend,
            device_config: test.machine.0.clone(),
            suppressions: [Suppression::from_environment()?, test.suppressions.clone()].concat(),
            profile: test.profile.clone().filter(|_| backend == Backend::Emulate),
            wrapper: None,
            recorded_seed,
            default_seed: env::var_os(PROPTEST_SEED_VARIABLE)
                .unwrap_or_else(|| random_seed.to_string().into()),
            bundle: Bundle::unpack()?,
        };
        launcher.profile.as_deref().map(Trace::open).transpose()?;
        if let Some(wrapper) = Wrapper::from_environment()? {
            launcher.apply_wrapper(wrapper);
        }
        if let Some(note) = test.machine.0.model.and_then(DeviceModel::format_provenance_note) {
            eprintln!("cutape: note: {note}");
        }
        Ok(launcher)
    }

    /// Applies each option of `wrapper` that the test's own options leave open, and reports the others.
    fn apply_wrapper(&mut self, mut wrapper: Wrapper) {
        let mut defaults = wrapper.device_config.clone();
        if self.profile.is_some() || self.backend == Backend::Replay {
            (defaults.model, defaults.driver_version) = (None, None);
        }
        if self.backend == Backend::Replay {
            (defaults.gpu_count, defaults.instruction_budget, defaults.no_peer_access) = (None, None, false);
        }
        if self.has_model() {
            self.device_config = self.device_config.with_defaults(&defaults);
        }
        let mut ignored = wrapper::list_overridden_options(&wrapper.device_config, &self.device_config);
        let has_own_device = self.profile.is_some() || self.device_config.selects_built_in_profile();
        match wrapper.profile.take() {
            Some(trace) if self.backend == Backend::Emulate && !has_own_device => {
                self.profile = Some(trace.into())
            }
            trace => ignored.extend(trace.map(|_| "--trace")),
        }
        // The processes of one trace have one source of results.
        match (wrapper.command, self.backend) {
            (WrapperCommand::Emulate, Backend::Emulate | Backend::Replay)
            | (WrapperCommand::Record, Backend::Gpu) => {}
            (command, _) => {
                let had_output = wrapper.output_directory.take().is_some();
                ignored.extend(match command {
                    WrapperCommand::Record => Some("`cutape record`"),
                    WrapperCommand::Replay if had_output => {
                        Some("the trace of `cutape replay`, -o, --live, --strict")
                    }
                    WrapperCommand::Replay => Some("the trace of `cutape replay`"),
                    WrapperCommand::Emulate => had_output.then_some("-o, --live"),
                });
            }
        }
        if !ignored.is_empty() {
            let cause = match self.backend {
                Backend::Emulate if wrapper.command == WrapperCommand::Emulate => "sets its own machine",
                Backend::Emulate => "runs on its own emulated machine",
                Backend::Replay => "replays its own trace",
                Backend::Record | Backend::Gpu => "runs on the GPU",
            };
            let (name, options) = (&self.test.name, ignored.join(", "));
            wrapper::show_message(
                Severity::Note,
                format!("note: test {name} {cause}, so it ignores {options}"),
            );
        }
        wrapper.device_config = defaults;
        self.wrapper = Some(wrapper);
    }

    fn has_model(&self) -> bool {
        matches!(self.backend, Backend::Emulate | Backend::Replay)
    }

    /// Whether the first run records into the trace of a wrapper.
    pub fn has_wrapper_output(&self) -> bool {
        self.wrapper.as_ref().is_some_and(|wrapper| wrapper.output_directory.is_some())
    }

    /// Returns the arguments with which the executable runs only this test.
    pub fn list_child_arguments(&self) -> Vec<OsString> {
        let options = ["--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"];
        match self.test.entry_point {
            EntryPoint::Test => [&*self.test.name].into_iter().chain(options).map(Into::into).collect(),
            EntryPoint::Main => env::args_os().skip(1).collect(),
        }
    }

    /// Builds the command for the run whose result counts, which reports to the wrapper. It has no arguments.
    pub fn build_command(&self) -> Result<Command, BoxedError> {
        let mut command = Command::new(env::current_exe()?);
        for name in environment::ALL.into_iter().chain([FILE_VARIABLE, wrapper::CONFIG_VARIABLE]) {
            command.env_remove(name);
        }
        command.env(environment::TEST, &self.test.name);
        command.env(environment::RERECORD, format_record_command(self.test));
        command.env(environment::DEVICE_CONFIG, serde_json::to_string(&self.device_config)?);
        Suppression::set_in_environment(&self.suppressions, &mut command);
        if let Some(wrapper) = &self.wrapper {
            command.env(wrapper::CONFIG_VARIABLE, serde_json::to_string(&wrapper.device_config)?);
            command.envs(wrapper.output_directory.iter().map(|directory| (environment::RECORD, directory)));
            let inherited = [environment::REPORT, environment::INPUTS];
            command.envs(inherited.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        }
        if self.test.deny_warnings || self.wrapper.as_ref().is_some_and(|wrapper| wrapper.denies_warnings) {
            command.env(environment::DENY, "warnings");
        }

        self.bundle.preload(&mut command, self.has_model());
        driver_files::set_search_paths(
            &mut command,
            self.has_model().then(|| self.bundle.get_shim_path()).as_deref(),
        )?;
        if self.has_model() {
            // The inherited value selects among the host's GPUs, and the test has a machine of its own.
            command.env_remove(environment::VISIBLE_DEVICES);
        }
        match self.backend {
            Backend::Emulate => {
                command.env(environment::EMULATE, self.device_config.gpu_count.unwrap_or(1).to_string());
                command.envs(self.profile.as_ref().map(|trace| (environment::TRACE, trace)));
            }
            Backend::Replay => _ = command.env(environment::REPLAY, self.test.get_recording_path()),
            Backend::Record | Backend::Gpu => {}
        }
        match self.recorded_seed {
            Some(seed) => command
                .envs([environment::SEED, PROPTEST_SEED_VARIABLE].map(|name| (name, seed.to_string())))
                .env_remove("PROPTEST_CASES"),
            None => command.env(PROPTEST_SEED_VARIABLE, &self.default_seed),
        };
        Ok(command)
    }
}

/// Makes `command` record a trace that can be re-executed into `directory`.
pub fn record_with_inputs(command: &mut Command, directory: &Path) {
    command.env(environment::RECORD, directory).env(environment::INPUTS, "1");
}

/// Stops `command`, which repeats part of a test, from reporting to a wrapper or writing snapshot files.
pub fn detach_repeated_run(command: &mut Command) {
    for name in [environment::REPORT, environment::FINDINGS, environment::RECORD] {
        command.env_remove(name);
    }
    command.env("INSTA_UPDATE", "no");
}

pub fn select_backend(test: &Test) -> Result<Backend, BoxedError> {
    let has_default_machine = test.machine == Machine::default();
    if test.replay && !(has_default_machine && test.profile.is_none()) {
        return Err(
            "`replay` uses the recorded device, and cannot be combined with device, driver_version, gpus, memory, without, budget or profile".into()
        );
    }
    if test.machine.0.selects_built_in_profile() && test.profile.is_some() {
        return Err(PROFILE_CONFLICT.into());
    }
    Ok(match env::var(MODE_VARIABLE).unwrap_or_default().as_str() {
        "record" if test.replay => Backend::Record,
        // A test that configures the device cannot run on a real GPU.
        "gpu" if has_default_machine => Backend::Gpu,
        "" | "record" | "gpu" if test.replay => Backend::Replay,
        "" | "record" | "gpu" => Backend::Emulate,
        other => return Err(format!("{MODE_VARIABLE} must be `record` or `gpu`, not {other:?}").into()),
    })
}

fn read_recorded_seed(test: &Test) -> Result<Option<u64>, TraceError> {
    let first_process = Trace::open(&test.get_recording_path())?.open_processes().next().transpose()?;
    Ok(first_process.and_then(|process| process.header.seed))
}

fn format_record_command(test: &Test) -> String {
    format!("{MODE_VARIABLE}=record cargo test -- --exact {}", test.name)
}
