//! The options of `record`, `replay` and `emulate`, each of which runs a command with the shim preloaded.

mod child;
mod job;
mod nesting;
mod report;
mod run_directory;
mod run_trace;
mod trace_size;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, value_parser};
use cutape_control::{DeviceConfig, DeviceModel, DriverVersion, Injection, environment::MAX_GPUS};
use cutape_inspect::FunctionPattern;
use job::{Backend, Job};

use crate::{findings::FindingPolicy, terminal::print_message};

#[derive(Args)]
pub struct Record {
    /// The trace to write; an existing trace is replaced only if the command succeeds
    #[arg(short, long, value_name = "TRACE")]
    output: PathBuf,
    #[command(flatten)]
    run_options: RunOptions,
}

#[derive(Args)]
pub struct Replay {
    /// A trace directory, or one of its files
    trace: PathBuf,
    /// Fail if the run's calls differ from the trace's, as `diff --no-results` compares them
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    model_options: ModelOptions,
}

#[derive(Args)]
pub struct Emulate {
    /// Take the device profile and compiler output from this trace
    #[arg(long, conflicts_with_all = ["device", "driver_version"])]
    trace: Option<PathBuf>,
    #[arg(long, value_name = "NAME")]
    #[arg(help = format!("The GPU to emulate: {} [default: {}]", DeviceModel::format_names(), DeviceModel::default()))]
    device: Option<DeviceModel>,
    #[arg(long, value_name = "VERSION")]
    #[arg(help = format!("The driver, by its CUDA version or branch, as in 12.4 or 550 [default: {}]", DriverVersion::MEASURED))]
    driver_version: Option<DriverVersion>,
    /// The number of emulated GPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(0..=MAX_GPUS as i64))]
    gpus: Option<u8>,
    /// Disable peer access between the GPUs
    #[arg(long)]
    no_peer_access: bool,
    /// Stop a kernel after this many warp instructions [default: 20 billion]
    #[arg(long, value_name = "N")]
    budget: Option<u64>,
    #[command(flatten)]
    model_options: ModelOptions,
}

/// The options that `record`, `replay` and `emulate` share.
#[derive(Args)]
struct RunOptions {
    /// Also store the bytes of large uploads and kernel arguments, and not only their hashes
    #[arg(long)]
    inputs: bool,
    /// Print calls on stderr as they return: all, or those of some functions, as in --live='cuMem*,cuLaunch*'
    #[arg(long, value_name = "PATTERN", num_args = 0.., require_equals = true, value_delimiter = ',')]
    live: Option<Vec<FunctionPattern>>,
    /// Record the source location of each call, for use in findings; the program needs debug information
    #[arg(long)]
    backtrace: bool,
    /// The command to run
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The options that `replay` and `emulate` share.
#[derive(Args)]
struct ModelOptions {
    /// Write a trace of this run
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    policy: FindingPolicy,
    /// Also write the findings to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    findings: Option<PathBuf>,
    /// Print the reason for each error status as the call returns, not only the latest ones after a failure
    #[arg(long)]
    reasons: bool,
    /// Make a call fail, as in cuMemAlloc:3=OUT_OF_MEMORY [default: the first call, with its typical error]
    #[arg(long, value_name = "FUNCTION[:N][=STATUS]", value_parser = parse_injection)]
    fail: Vec<Injection>,
    /// The memory size of each GPU, as in 64MiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Remove a capability, named by its device attribute, as in MEMORY_POOLS_SUPPORTED
    #[arg(long, value_name = "ATTRIBUTE", value_parser = DeviceConfig::normalize_attribute_name)]
    without: Vec<String>,
    #[command(flatten)]
    run_options: RunOptions,
}

fn parse_injection(text: &str) -> Result<Injection, String> {
    let (call, status) = text.split_once('=').map_or((text, None), |(call, status)| (call, Some(status)));
    let (function, nth) = call.split_once(':').unwrap_or((call, "1"));
    Injection::new(
        function,
        nth.parse().map_err(|_| format!("N must be a call number, not {nth:?}"))?,
        status,
    )
}

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        let (device_config, output) = (DeviceConfig::default(), Some(self.output));
        Job {
            backend: Backend::Real,
            device_config,
            output,
            policy: FindingPolicy::default(),
            findings: None,
            prints_all_reasons: false,
            run_options: self.run_options,
        }
        .run()
    }
}

impl Replay {
    pub fn run(self) -> Result<ExitCode> {
        self.model_options
            .run(Backend::Replay { trace: self.trace, strict: self.strict }, DeviceConfig::default())
    }
}

impl Emulate {
    pub fn run(self) -> Result<ExitCode> {
        let Self { trace, device, driver_version, gpus, no_peer_access, budget, model_options } = self;
        if let Some(note) = device.and_then(DeviceModel::format_provenance_note) {
            print_message(format_args!("note: {note}"));
        }
        model_options.run(
            Backend::Emulate { trace, gpu_count: gpus.unwrap_or(1) },
            DeviceConfig {
                model: device,
                gpu_count: gpus.map(Into::into),
                driver_version,
                no_peer_access,
                instruction_budget: budget,
                ..DeviceConfig::default()
            },
        )
    }
}

impl ModelOptions {
    fn run(self, backend: Backend, device_config: DeviceConfig) -> Result<ExitCode> {
        let attributes = self.without.into_iter().map(|name| (name, 0)).collect();
        let device_config = DeviceConfig {
            memory_size: self.memory.map(|size| size.0),
            attributes,
            faults: self.fail,
            ..device_config
        };
        Job {
            backend,
            device_config,
            output: self.output,
            policy: self.policy,
            findings: self.findings,
            prints_all_reasons: self.reasons,
            run_options: self.run_options,
        }
        .run()
    }
}
