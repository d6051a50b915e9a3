//! The protocol between the test harness and the shim that is loaded into the same process.
//!
//! The two are compiled separately, so they exchange only JSON and C structs.

mod device_config;
mod device_model;
pub mod driver_files;
mod driver_version;
pub mod environment;
mod ffi;
pub mod graphics;
mod injection;
mod protocol;

pub use device_config::DeviceConfig;
pub use device_model::DeviceModel;
pub use driver_version::{DriverVersion, format_cuda_version};
pub use ffi::{ByteSpan, ControlFunction, collect_reply};
pub use injection::{Injection, InjectionResult, get_default_failure_status, strip_version_suffix};
pub use protocol::{Checkpoint, DeviceState, Object, ProcessSummary, Request};
