//! Finds the name and the parameter layout of a launched kernel.

use cutape_api::{Call, HandleKind, Value};
use cutape_args::{CallView, FunctionId, KernelLaunch};
use cutape_tracker::DecodeCall;
use parking_lot::MutexGuard;

use crate::{Recorder, State, create_observation};

impl Recorder {
    /// If `call` is a launch, sets its kernel name. A launch passes pointers to its arguments without their sizes. If
    /// no PTX declares the sizes, this queries the driver, logs `kernel_described` and decodes `call` again.
    pub(crate) fn identify_kernel(
        &self,
        state: &mut MutexGuard<State>,
        intercepted: &impl DecodeCall,
        call: &mut Call,
    ) {
        let Some(launch) = KernelLaunch::of(call) else { return };
        let raw_handle = match *launch.raw_function() {
            Value::Unknown(raw_handle) => Some(raw_handle),
            _ => launch.function().and_then(|id| state.tracker.symbols.get_raw_handle(id)),
        };
        if let Some(raw_handle) = raw_handle.filter(|_| matches!(launch.raw_params(), Value::Unknown(_)))
            && let Some((name, params)) =
                MutexGuard::unlocked(state, || self.driver.describe_kernel(raw_handle))
        {
            let symbols = &mut state.tracker.symbols;
            let function = symbols.find_handle_id(HandleKind::Function, raw_handle).unwrap_or_else(|| {
                let id = symbols.allocate_handle_id(HandleKind::Function);
                symbols.bind_handle(id, raw_handle)
            });
            let params = params.into_iter().map(|(offset, size)| Value::from_iter([offset, size]));
            let args = vec![function.into(), name.as_str().into(), params.collect()];
            let observation = create_observation(FunctionId::kernel_described, call.thread, args);
            self.log_observation(state, Call { is_nested: call.is_nested, ..observation });
            *call = intercepted.decode(&state.tracker, Vec::new());
        }
        call.kernel_name = state.tracker.modules.get_launched_kernel_name(call);
    }
}
