//! Runs tests of CUDA code with no GPU, no CUDA and no wrapper command.
//!
//! Mark a test with [`#[cutape::test]`](macro@test), and its body runs on a fresh emulated machine. Inside it:
//!
//! - [`calls`], [`calls_in`] and [`state`] return deterministic values for snapshots.
//! - [`case`] and [`check`] isolate one case of a property test, and [`strategy`] generates edge-case inputs for it.
//! - [`fail`] and [`sweep`] exercise error paths.
//! - [`compare_with_recording`] compares the emulator's results with a GPU's.
//! - [`stand_in`] mocks a kernel that has no PTX.
//! - [`graphics`] has mock buffers and textures for Direct3D and OpenGL interop.

mod calls;
mod comparison;
mod device_config;
mod fault_injection;
pub mod graphics;
mod kernel_mock;
mod runner;
mod scope;
mod shim_client;
mod state;
pub mod strategy;

pub use calls::{Calls, calls, calls_in};
pub use comparison::{Numbers, Tolerance, compare_with_recording};
pub use cutape_control::Object;
pub use cutape_diagnostics::Finding;
/// Runs the `main` function of a doctest or an example as [`#[cutape::test]`](macro@test) runs a test. It takes the
/// same options, except `replay`.
///
/// ```
/// #[cutape::main(gpus = 2)]
/// fn main() {
///     assert_eq!(cudarc::driver::CudaContext::device_count(), Ok(2));
/// }
/// ```
pub use cutape_macros::main;
/// Runs a test's body in a process of its own, on a fresh emulated machine.
///
/// An error finding or a leak fails the test. `Result`, `#[should_panic]` and `#[ignore]` work as usual, and
/// the attribute combines with `#[tokio::test]`, `#[rstest]` and `#[test_case]` in either order. A failed test runs again
/// to record a trace under `target/cutape/`, and prints the commands that show it.
///
/// | Option | Meaning |
/// | --- | --- |
/// | `replay` | Results come from this test's trace under `traces/`, and not from emulation |
/// | `device = "t4"`, `driver_version = "12.4"` | As for [`Machine::device`] and [`Machine::driver_version`] |
/// | `gpus = 2`, `memory = 1 << 20`, `without = "MANAGED_MEMORY"`, `budget = 1_000` | As for [`Machine`] |
/// | `profile = "traces/app"` | The device, and compiler output, come from this trace in the crate |
/// | `allow_leaks` | Leaks do not fail the test |
/// | `deny_warnings` | Warnings, such as a double free, fail the test |
/// | `allow = "race:my_kernel"` | Suppresses findings of this kind; with a kernel name, only those that involve that kernel |
///
/// `CUTAPE_TESTS=record` records the `replay` tests on a real GPU, and `CUTAPE_TESTS=gpu` runs tests on it.
/// `CUTAPE_IN_PROCESS=1` runs one test with no child process, for a debugger.
pub use cutape_macros::test;
pub use device_config::Machine;
pub use fault_injection::{Sweep, SweepReport, SweepRun, fail, fail_with, sweep};
pub use kernel_mock::{Argument, Arguments, Launch, Ptr, stand_in};
pub use proptest;
pub use scope::{Findings, case, case_on, check};
pub use state::{State, state};

#[doc(hidden)]
pub mod __private {
    pub use crate::runner::Test;
}
