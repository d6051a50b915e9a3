//! The device model, which replaces the driver and the libraries on a machine with no GPU.
//!
//! The [`Model`] maintains all driver state itself. The results of kernels and library calls come from a
//! `ResultProvider`, which either looks them up in a trace (`recorded`) or computes them (`computed`).
#![forbid(unsafe_code)]

pub mod check;
mod computed;
#[cfg(test)]
mod coverage;
mod diagnostics;
mod driver;
mod error;
pub mod graphics;
mod handler;
mod jit_log;
mod libraries;
mod model;
mod profile;
mod provider;
mod recorded;

pub use computed::KernelMock;
pub use jit_log::JitLog;
pub use libraries::INSTALLED_TABLE;
pub use model::{Config, EmulateCall, Model};
pub use profile::{DeviceSelection, Gpu, Machine};
pub use provider::Mode;
