//! The options of a `cutape` command that wraps the test's executable, as in `cutape emulate -- cargo test`.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
};

use cutape_bundle::is_shim_preloaded;
use cutape_control::{DeviceConfig, environment};
use cutape_diagnostics::{ReportEvent, Severity};

/// The variable that gives a test's process the wrapper's [`DeviceConfig`], as JSON, for its cases' machines.
pub const CONFIG_VARIABLE: &str = "CUTAPE_WRAPPER_SETUP";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WrapperCommand {
    Record,
    Replay,
    Emulate,
}

pub struct Wrapper {
    pub command: WrapperCommand,
    pub device_config: DeviceConfig,
    /// The value of `--trace`.
    pub profile: Option<OsString>,
    /// The directory into which the run's processes record.
    pub output_directory: Option<OsString>,
    pub denies_warnings: bool,
}

impl Wrapper {
    /// Returns `None` if the process has no wrapper, or if its variables are those of another test.
    pub fn from_environment() -> Result<Option<Self>, String> {
        let read_variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        if !is_shim_preloaded() || read_variable(environment::TEST).is_some() {
            return Ok(None);
        }
        let (gpu_count, output_directory) =
            (read_variable(environment::EMULATE), read_variable(environment::RECORD));
        let command = match (read_variable(environment::REPLAY), &gpu_count, &output_directory) {
            (Some(_), ..) => WrapperCommand::Replay,
            (None, Some(_), _) => WrapperCommand::Emulate,
            (None, None, Some(_)) => WrapperCommand::Record,
            (None, None, None) => return Ok(None),
        };
        let mut device_config = read_device_config(environment::DEVICE_CONFIG)?;
        // The wrapper sets `EMULATE` to 1 by default.
        let gpu_count = gpu_count.and_then(|count| count.to_str()?.parse().ok()).filter(|count| *count != 1);
        device_config.gpu_count = device_config.gpu_count.or(gpu_count);
        let (profile, denies_warnings) =
            (read_variable(environment::TRACE), read_variable(environment::DENY).is_some());
        Ok(Some(Self { command, device_config, profile, output_directory, denies_warnings }))
    }
}

/// Parses the JSON in `variable`. The result is the default if the variable is unset.
pub fn read_device_config(variable: &str) -> Result<DeviceConfig, String> {
    let json = env::var(variable).ok().filter(|json| !json.is_empty());
    serde_json::from_str(json.as_deref().unwrap_or("{}")).map_err(|error| format!("{variable}: {error}"))
}

/// Lists the command-line options that `requested` has, and whose values differ in `applied`.
pub fn list_overridden_options(requested: &DeviceConfig, applied: &DeviceConfig) -> Vec<&'static str> {
    fn differs<T: PartialEq>(requested: Option<T>, applied: Option<T>) -> bool {
        requested.is_some() && requested != applied
    }

    let options = [
        ("--device", differs(requested.model, applied.model)),
        ("--driver-version", differs(requested.driver_version, applied.driver_version)),
        ("--gpus", differs(requested.gpu_count, applied.gpu_count)),
        ("--no-peer-access", requested.no_peer_access && !applied.no_peer_access),
        ("--memory", differs(requested.memory_size, applied.memory_size)),
        (
            "--without",
            requested.attributes.iter().any(|(name, value)| applied.attributes.get(name) != Some(value)),
        ),
        ("--budget", differs(requested.instruction_budget, applied.instruction_budget)),
        ("--fail", requested.faults != applied.faults),
    ];
    options.into_iter().filter_map(|(name, is_overridden)| is_overridden.then_some(name)).collect()
}

/// Shows `text` to the user even if the test passes: through the wrapper, or else past libtest's capture of output.
pub fn show_message(severity: Severity, text: String) {
    let line = format!("cutape: {text}\n");
    if !(ReportEvent::Diagnostic { severity, text, stderr: None }).append() {
        _ = io::stderr().write_all(line.as_bytes());
    }
}
