//! The environment variables that configure the shim.

pub use cutape_diagnostics::environment::*;

/// The directory to record a trace into. Without `REPLAY` or `EMULATE`, calls are forwarded to the real libraries.
pub const RECORD: &str = "CUTAPE_RECORD";
/// If set, the trace stores the bytes of large uploads, and not only their hashes.
pub const INPUTS: &str = "CUTAPE_INPUTS";
/// Selects the emulated driver, with results from the trace at this path.
pub const REPLAY: &str = "CUTAPE_REPLAY";
/// Selects the emulated driver, with computed results and this number of GPUs.
pub const EMULATE: &str = "CUTAPE_EMULATE";
/// The trace that emulation takes its device profile and compiler output from.
pub const TRACE: &str = "CUTAPE_TRACE";

/// A [`DeviceConfig`](crate::DeviceConfig), as JSON.
pub const DEVICE_CONFIG: &str = "CUTAPE_SETUP";
/// Set to `warnings` if they fail a test.
pub const DENY: &str = "CUTAPE_DENY";
/// The proptest seed to store in the trace header.
pub const SEED: &str = "CUTAPE_SEED";

/// The command that would record this run again, for the help text of a replay miss.
pub const RERECORD: &str = "CUTAPE_RERECORD";

/// A temporary directory in which the processes of a run share the trace's index cache, and nvcc's steps their files.
pub const INDEX: &str = "CUTAPE_INDEX";

/// NVIDIA's variable that selects and orders the devices of a process. It is not in `ALL`.
pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

pub const ALL: [&str; 12] =
    [INDEX, RERECORD, RECORD, INPUTS, REPLAY, EMULATE, TRACE, REPORT, DEVICE_CONFIG, TEST, DENY, SEED];

/// The maximum number of emulated GPUs.
pub const MAX_GPUS: usize = 64;
