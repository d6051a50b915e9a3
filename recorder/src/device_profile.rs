//! Queries the device profile for the trace header. The driver rejects all queries before the program calls `cuInit`,
//! and some of them without a current context, so the header is rewritten when those become possible.

use cutape_api::{Call, Semantics, ThreadNumber};
use cutape_args::{FunctionId, Identify};
use parking_lot::MutexGuard;

use crate::{Recorder, State};

impl Recorder {
    /// Adds to the header the parts of the profile that can be queried after `call`.
    pub(crate) fn update_device_profile(&self, state: &mut MutexGuard<State>, call: &Call) {
        use Semantics::{CreateContext, PushContext, RetainPrimary, SetContext};
        if !call.succeeded() {
            return;
        }
        // NVIDIA's runtime makes a primary context current before it retains it.
        let may_activate_context =
            matches!(call.function.semantics, CreateContext | SetContext | PushContext | RetainPrimary);
        if state.header.profile.is_none() && call.id() == FunctionId::cuInit {
            self.load_profile(state);
        } else if may_activate_context
            && state.lacks_context_defaults(call.thread)
            && let Some((ordinal, defaults)) =
                MutexGuard::unlocked(state, || self.driver.query_context_defaults())
        {
            if let Some(device) =
                state.header.profile.as_mut().and_then(|profile| profile.devices.get_mut(ordinal))
            {
                device.context.get_or_insert(defaults);
            }
        } else {
            return;
        }
        let State { writer, header, .. } = &mut **state;
        writer.replace_header(header);
    }

    fn load_profile(&self, state: &mut MutexGuard<State>) {
        state.header.profile = MutexGuard::unlocked(state, || self.driver.query_profile());
        state.tracker.modules.capability = state.header.capability();
        let mut devices = state.header.profile.iter().flat_map(|profile| &profile.devices);
        state.skips_managed_memory =
            devices.any(|device| device.get_attribute("CONCURRENT_MANAGED_ACCESS") == 0);
    }
}

impl State {
    /// Whether the profile has the device of the current context of `thread`, but not its `ContextDefaults`.
    fn lacks_context_defaults(&self, thread: ThreadNumber) -> bool {
        let contexts = &self.tracker.contexts;
        let context = contexts.get_current(thread).and_then(|id| contexts.get(id));
        let device =
            context.and_then(|context| self.header.profile.as_ref()?.devices.get(context.device as usize));
        device.is_some_and(|device| device.context.is_none())
    }
}
