//! The device model: its lock, the path of a call, and the threads that run asynchronous work.

pub mod backend;
mod dispatch;
mod hang_detector;
mod host_effects;
pub mod host_functions;
mod other_releases;
mod scheduler;
pub mod value_waits;

use std::path::PathBuf;

use cutape_control::DeviceConfig;
use cutape_diagnostics::{Diagnostic, rejections::mark_successful_exit};
use cutape_trace::{Profile, Trace, TraceError};
use cutape_tracker::{LiveResource, ResourceId, SymbolTable, Tracker};
pub use dispatch::EmulateCall;
use parking_lot::{Condvar, Mutex};

use crate::{
    Mode,
    computed::{KernelMock, Termination},
    diagnostics::leaks,
    driver::state::DriverState,
    recorded::Recordings,
};

#[derive(Clone, Debug)]
pub struct Config {
    pub mode: Mode,
    pub trace: Option<PathBuf>,
    pub device_config: DeviceConfig,
}

pub struct Model {
    pub(crate) state: Mutex<DriverState>,
    /// Signalled when a host function returns or a suspended kernel finishes.
    progress_condvar: Condvar,
    profile: Option<Profile>,
    device_config: DeviceConfig,
}

impl Model {
    pub fn new(config: &Config) -> Result<Self, TraceError> {
        let provider = config.mode.get_provider();
        let trace = config.trace.as_deref().map(Trace::open).transpose()?;
        let recorded_profile = trace.as_ref().map(Trace::read_profile).transpose()?.flatten();
        let profile = recorded_profile.or_else(|| provider.get_default_profile());
        let state =
            DriverState::new(provider, profile.clone(), &config.device_config, trace.map(Recordings::new));
        Ok(Self {
            state: Mutex::new(state),
            progress_condvar: Condvar::new(),
            profile,
            device_config: config.device_config.clone(),
        })
    }

    /// Replaces the driver state with a new one for `device_config`, or else for the initial configuration.
    /// Returns false, and changes nothing, if the result provider cannot reset the device.
    pub fn reset_device(&self, device_config: Option<&DeviceConfig>) -> bool {
        let mut old_state = self.state.lock();
        let provider = old_state.backend.provider;
        if !provider.can_reset_device() {
            return false;
        }
        for kernel in old_state.backend.executor.suspended_kernels.values_mut() {
            kernel.termination = Some(Termination::Abort);
        }
        self.wait_for_device(&mut old_state, |state| !state.tracker.streams.is_blocked());
        let device_config = device_config.unwrap_or(&self.device_config);
        let mut new_state = DriverState::new(
            provider,
            self.profile.clone(),
            device_config,
            old_state.backend.recordings.take(),
        );
        // A program calls `cuInit` only once, and an old handle or address must not be valid in the new state.
        (new_state.is_initialized, new_state.call_count, new_state.waiter_count) =
            (old_state.is_initialized, old_state.call_count, old_state.waiter_count);
        new_state.tracker.symbols.continue_numbering(&old_state.tracker.symbols);
        std::mem::swap(&mut new_state.placement, &mut old_state.placement);
        new_state.backend.executor.kernel_mocks =
            std::mem::take(&mut old_state.backend.executor.kernel_mocks);
        *old_state = new_state;
        true
    }

    /// Resets the state to that of a process that has made no call.
    pub(crate) fn restart_process(&self) {
        self.reset_device(None);
        let mut state = self.state.lock();
        (state.is_initialized, state.tracker.symbols) = (false, SymbolTable::default());
    }

    pub fn with_tracker<T>(&self, visit: impl FnOnce(&mut Tracker) -> T) -> T {
        visit(&mut self.state.lock().tracker)
    }

    pub fn register_kernel_mock(&self, kernel_name: String, mock: KernelMock) {
        self.state.lock().backend.executor.kernel_mocks.insert(kernel_name, mock);
    }

    /// Removes and returns the live resources that were created after call number `since_call`. Also clears a sticky
    /// error if the result provider allows it.
    pub fn take_leaks_and_reset(&self, since_call: u64) -> Vec<LiveResource> {
        let mut state = self.state.lock();
        state.finish_host_effects();
        let leaks = state.tracker.live_resources.take_leaks(since_call);
        for leak in &leaks {
            if let ResourceId::Memory(allocation) = leak.id {
                state.heap.uncharge_allocation(allocation);
            }
        }
        let has_faulted = state.backend.sticky_error.is_some();
        if state.backend.provider.can_reset_device() {
            state.tracker.streams.reset_after_test();
            (state.deferred_failure, state.backend.sticky_error) = (None, None);
        }
        // After a fault the driver rejects every free, so the program is not responsible for the leaks.
        if has_faulted { Vec::new() } else { leaks }
    }

    /// Runs at exit. Leaks are reported only if the program `has_succeeded`, as a failing one need not clean up.
    pub fn report_exit_leaks(&self, has_succeeded: bool) {
        if has_succeeded {
            mark_successful_exit();
        }
        leaks::diagnose_leaks(&self.take_leaks_and_reset(0))
            .filter(|_| has_succeeded)
            .into_iter()
            .for_each(Diagnostic::emit);
    }
}
