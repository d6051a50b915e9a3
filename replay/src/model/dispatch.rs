//! The path of every call: decode, plan, validate, wait, commit and encode.

use std::sync::Arc;

use cutape_api::{Call, CallSite, HandleKind, Include, Semantics, Status, Value};
use cutape_args::{CallView, CaptureEnd, KernelLaunch, MemoryCopy, MemoryRelease, WithCallback};
use cutape_diagnostics::{Diagnostic, source_locations};
use cutape_host_memory::buffers;
use cutape_tracker::{DecodeCall, Plan, PlanError, SymbolTable, ensure};
use parking_lot::MutexGuard;

use super::Model;
use crate::{
    computed::Job,
    diagnostics::misuse,
    driver::state::DriverState,
    error::{Failure, ModelResult, explain_copied_status},
    graphics::OpenGl,
    handler::{Handler, HandlerBody, OutputState, get_handler},
};

/// The operations on an intercepted call that the model requires. The shim and `check` implement them.
pub trait EmulateCall: DecodeCall {
    /// Writes the outputs of `call` into the program's memory.
    fn encode(&mut self, call: &Call, symbols: &SymbolTable);

    /// Whether the program made the call. A call from the recorder or from a trace gets no call number.
    fn is_from_program(&self) -> bool;

    /// Receives the number that the model has given to this call of the program.
    fn set_call_number(&mut self, _number: u64) {}

    /// Whether the completed call is to be logged.
    fn is_logged(&self) -> bool;

    /// The calling thread's OpenGL context, if it has one.
    fn get_opengl_context(&self) -> Option<Box<dyn OpenGl>>;

    /// Repeats the `nvrtcCreateProgram` call `creation` in the installed NVRTC, and returns the program's handle.
    /// Returns `None` if no NVRTC is installed or the call fails.
    fn create_native_program(&self, creation: &Call, name_expressions: &[Arc<str>]) -> Option<u64>;

    fn destroy_native_program(&self, program: u64);

    /// Repeats a recorded `compilation` in the installed NVRTC, if there is one, to register the PTX of its cubin.
    fn compile_for_ptx(&self, _creation: &Call, _name_expressions: &[Arc<str>], _compilation: &Call) {}

    /// Forwards this call to the installed NVRTC, with `program` as its first argument.
    fn forward_to_compiler(&mut self, program: Option<u64>) -> Option<Status>;

    /// Reports the files that a replayed compilation read when it was recorded.
    fn record_includes(&mut self, includes: &[Include]);
}

impl Model {
    /// Emulates one call and returns its status. If `injected_status` is set, the call fails with it, and its
    /// handler does not run.
    pub fn handle_call(
        &'static self,
        intercepted: &mut impl EmulateCall,
        injected_status: Option<Status>,
    ) -> Status {
        let location = intercepted.is_from_program().then(source_locations::capture_location).flatten();
        let mut state = self.state.lock();
        let args_buffer = std::mem::take(&mut state.args_buffer);
        let mut call = intercepted.decode(&state.tracker, args_buffer);
        if intercepted.is_from_program() && !call.is_nested {
            state.call_count += 1;
            intercepted.set_call_number(state.call_count);
        }
        let site = CallSite { number: state.call_count, function: call.function };
        location.into_iter().for_each(|location| source_locations::record_location(site.number, location));
        let is_tracked = call.function.semantics != Semantics::Untracked;
        let result = match (injected_status, get_handler(call.function)) {
            (Some(status), _) => {
                call.status = status;
                Ok(OutputState::Pending)
            }
            // A nested call comes from the installed NVRTC, which tries to store its output in the driver's cache,
            // and continues if that call fails.
            _ if call.is_nested => return call.function.library.not_supported(),
            (_, Handler { body: HandlerBody::Forwarding(handler_fn), .. }) => {
                handler_fn(&mut state, intercepted, &mut call, site).inspect(|outputs| {
                    if !call.succeeded() && intercepted.is_from_program() {
                        explain_copied_status(&call, site, *outputs);
                    }
                })
            }
            (_, Handler { precondition, body: HandlerBody::Plain(handler_fn) }) if !is_tracked => state
                .check_precondition(&call, precondition)
                .and_then(|()| {
                    state.execute_untracked_call(handler_fn, &mut call, site, intercepted.is_from_program())
                })
                .map(|()| OutputState::Pending),
            (_, handler) => self
                .execute_call(&mut state, handler, intercepted, &mut call, site)
                .map(|()| OutputState::Pending),
        };
        let outputs = result.unwrap_or_else(|failure| {
            state.set_failure_status(&mut call, failure, site, intercepted.is_from_program());
            OutputState::Pending
        });
        // An untracked query is a legitimate way to test whether a context was destroyed.
        if call.status == Status::CONTEXT_IS_DESTROYED && is_tracked {
            misuse::diagnose_destroyed_context(&state, &call, site).into_iter().for_each(Diagnostic::emit);
        }
        if outputs == OutputState::Pending {
            intercepted.encode(&call, &state.tracker.symbols);
        }
        if intercepted.is_logged() {
            call.kernel_name = state.tracker.modules.get_launched_kernel_name(&call);
            intercepted.log_completed_call(&call);
        }
        if !state.backend.ready_host_functions.is_empty() {
            self.start_host_functions(&mut state);
        }
        if is_tracked {
            self.finish_call(&mut state, &call);
        }
        call.args.clear();
        state.args_buffer = call.args;
        call.status
    }

    #[inline(never)]
    fn execute_call(
        &'static self,
        state: &mut MutexGuard<DriverState>,
        handler: Handler,
        intercepted: &impl EmulateCall,
        call: &mut Call,
        site: CallSite,
    ) -> ModelResult {
        state.check_precondition(call, handler.precondition)?;
        let plan = match self.prepare_call(state, intercepted, call)? {
            Some(job) => state.tracker.plan_computed(call, Arc::new(job)),
            None => state.tracker.plan(call),
        };
        let result = match (&plan, handler.body) {
            (Err(error), _) => Err(error.clone().into()),
            (_, HandlerBody::Plain(handler_fn)) => handler_fn(state, call, site),
            (_, HandlerBody::Interop(handler_fn)) => {
                handler_fn(state, call, site, intercepted.get_opengl_context().as_deref())
            }
            (_, HandlerBody::Forwarding(_)) => unreachable!("handle_call runs forwarding handlers itself"),
        };
        if !call.succeeded() && result.is_ok() && intercepted.is_from_program() {
            explain_copied_status(call, site, OutputState::Pending);
        }
        if let Err(failure) = result.and_then(|()| check_staging_memory(call)) {
            state.set_failure_status(call, failure, site, intercepted.is_from_program());
            misuse::diagnose_failed_call(state, call, site, plan.as_ref().err())
                .into_iter()
                .for_each(Diagnostic::emit);
            CaptureEnd::of_mut(call).map(|call| call.set_graph(Value::Null));
        } else if let Ok::<_, PlanError>(Plan { wait_clock: Some(clock), .. }) = &plan {
            if call.function.semantics == Semantics::Query && !state.tracker.streams.has_reached(clock) {
                return Err(Failure::NotReady);
            }
            self.wait_for_device(state, |state| state.tracker.streams.has_reached(clock));
            state.check_precondition(call, handler.precondition)?;
            state.deferred_failure.take().map_or(Ok(()), Err)?;
        } else if let Some(callback) = WithCallback::of(call).and_then(|call| call.raw_callback().handle()) {
            let runs_once = state.tracker.has_uncaptured_stream(call)?;
            state.host_functions.register_function(
                callback,
                intercepted.get_host_function().into(),
                runs_once,
            );
        }
        if call.function.semantics == Semantics::Copy {
            misuse::diagnose_freed_buffer(state, call, site).into_iter().for_each(Diagnostic::emit);
        }
        state.record_destroyed_handle(call, site);
        let result = state.commit(call, &plan, site);
        result.and(self.finish_owned_kernels(state))
    }

    /// Loads kernel parameters, waits before a free, or assigns a callback ID, as `call` requires before the tracker
    /// plans it. Returns a `Job` if `call` is a library kernel that the emulator computes.
    #[inline(always)]
    fn prepare_call(
        &self,
        state: &mut MutexGuard<DriverState>,
        intercepted: &impl EmulateCall,
        call: &mut Call,
    ) -> ModelResult<Option<Job>> {
        match call.function.semantics {
            // The arguments could not be decoded, because the kernel's parameters are not known yet.
            Semantics::Launch => {
                if let Some(launch) = KernelLaunch::of(call)
                    && matches!(launch.raw_params(), Value::Unknown(_))
                {
                    state.load_kernel_params(launch)?;
                    *call = intercepted.decode(&state.tracker, Vec::new());
                }
            }
            // The driver waits for the context's work before it releases memory.
            Semantics::Free | Semantics::DestroyContext => {
                if let Some(release) =
                    MemoryRelease::of(call).filter(|release| release.raw_stream().is_none())
                {
                    let context = release.context().or(state.tracker.contexts.get_current(call.thread));
                    let clock = context
                        .map(|context| state.tracker.streams.get_context_clock(context))
                        .unwrap_or_default();
                    self.wait_for_device(state, |state| state.tracker.streams.has_reached(&clock));
                }
            }
            // If the library rejects the arguments, there is nothing to plan.
            Semantics::LibraryKernel => return state.backend.provider.prepare_library_kernel(state, call),
            _ if call.function.takes_host_function() => {
                if let Some(call) = WithCallback::of_mut(call).filter(|call| !call.raw_callback().is_null()) {
                    call.set_callback(state.tracker.symbols.allocate_handle_id(HandleKind::Callback));
                }
            }
            _ => {}
        }
        Ok(None)
    }
}

/// An asynchronous upload from pageable memory is staged in a host buffer, which must fit in memory.
fn check_staging_memory(call: &Call) -> ModelResult {
    let is_staged =
        |copy: &&MemoryCopy| matches!(copy.src(), Some(Value::Host(_))) && copy.raw_stream().is_some();
    let staged_size = MemoryCopy::of(call).filter(is_staged).map(|copy| copy.size().unwrap_or(0));
    if let Some(size) = staged_size {
        ensure!(
            buffers::check_available(size as usize).is_ok(),
            Status::OUT_OF_MEMORY,
            "the host cannot allocate {size} bytes to stage the upload"
        );
    }
    Ok(())
}
