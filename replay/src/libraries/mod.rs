//! The emulated libraries. Each implements [`LibraryEmulator`] and is registered in [`find_emulator`].
//!
//! A library with no emulator still records and replays, by the semantics of its declarations.

mod cublas;
mod cublas_lt;
mod curand;
mod nvrtc;

use cutape_api::{Call, CallSite, HandleId, Library, Returns, Semantics, Status, Value};
use cutape_args::{CallView, FunctionId, WithStream};
use cutape_host_memory::HostMemory;
use cutape_tracker::{Rejection, SymbolTable};
use rustc_hash::FxHashMap;

pub use self::curand::INSTALLED_TABLE;
use crate::{
    computed::Job,
    driver::state::DriverState,
    error::{ModelError, ModelResult, reject_after_fault},
    handler::{ForwardingFn, HandlerEntry, set_output},
    recorded::look_up_recorded,
};

pub trait LibraryEmulator: Sync {
    /// The functions that the emulator implements. The others are looked up in the trace, or are unsupported.
    fn get_handlers(&self) -> &'static [HandlerEntry];

    /// Validates a call with `LibraryKernel` semantics, and returns the computation to enqueue on its stream.
    fn prepare_job(&self, _state: &mut DriverState, _call: &Call) -> ModelResult<Job> {
        Err(ModelError::NeedsTrace.into())
    }

    /// The handler of all tracked calls, for a library that can run without a GPU.
    fn get_forwarding_handler(&self) -> Option<ForwardingFn> {
        None
    }

    /// The error for a call that must be looked up while no trace is loaded.
    fn get_missing_trace_error(&self) -> ModelError {
        ModelError::NeedsTrace
    }
}

pub fn find_emulator(library: Library) -> Option<&'static dyn LibraryEmulator> {
    match library {
        Library::Cublas => Some(&cublas::Cublas),
        Library::CublasLt => Some(&cublas_lt::CublasLt),
        Library::Curand => Some(&curand::Curand),
        Library::Nvrtc => Some(&nvrtc::Nvrtc),
        Library::Driver | Library::Runtime | Library::Nvml | Library::JitLink | Library::Cutape => None,
    }
}

/// The state of the library emulators, other than the handle attributes that the tracker stores.
#[derive(Default)]
pub struct LibraryState {
    generators: FxHashMap<HandleId, cutape_random::Generator>,
    programs: FxHashMap<HandleId, nvrtc::Program>,
}

/// Wraps a `fn(&mut DriverState, &mut View) -> ModelResult` as a handler that `replay` looks up instead.
macro_rules! emulated {
    ($emulate:expr) => {
        |state, call, site| state.query_hardware(call, site, $emulate)
    };
}
use emulated;

/// As [`emulated!`], but `emulate` also prefers a recorded result, as for the version of a library.
macro_rules! recorded_or {
    ($emulate:expr) => {
        |state, call, site| {
            state.query_hardware(call, site, |state, call| {
                $crate::libraries::prefer_recorded(state, call, site, $emulate)
            })
        }
    };
}
use recorded_or;

fn prefer_recorded<V: std::ops::DerefMut<Target = Call>>(
    state: &mut DriverState,
    call: &mut V,
    site: CallSite,
    emulate: impl FnOnce(&mut V) -> ModelResult,
) -> ModelResult {
    match state.find_recorded_results(call).unwrap_or_default().is_empty() {
        true => emulate(call),
        false => look_up_recorded(state, call, site),
    }
}

/// Handles `SetStream`, `GetStream` and `Destroy` semantics, whose first argument is the object.
/// These calls succeed even after a trace miss, because wrappers unwrap their status in destructors.
pub fn handle_object_call(state: &mut DriverState, call: &mut Call, _: CallSite) -> ModelResult {
    let library = call.function.library;
    let object = call.args.first().and_then(Value::handle);
    let stream = object.and_then(|object| state.tracker.descriptors.get_stream(object));
    let stream = stream.ok_or_else(|| {
        Rejection::from_handle("library object", object).with_status(library.info().invalid_handle)
    })?;
    if call.function.semantics == Semantics::GetStream
        && let Some(call) = WithStream::of_mut(call)
    {
        let stream = if *stream == Value::Unset { Value::Null } else { stream.clone() };
        set_output!(call.set_stream(stream))?;
    }
    Ok(())
}

/// Sets the string that `call` returns, which is stored as an argument after the declared ones.
fn set_returned_text(call: &mut Call, text: &str) -> ModelResult {
    debug_assert_eq!(call.function.returns, Returns::Text);
    call.args.push(text.into());
    Ok(())
}

/// The address that the program passed as `pointer`.
fn get_raw_address(symbols: &SymbolTable, pointer: &Value) -> u64 {
    /// A descriptor may outlive the memory that it points to. Its use must then fault, not look like a null pointer.
    const FREED_ADDRESS: u64 = 1 << 62;
    match *pointer {
        Value::Address(address) => symbols.get_raw_address(address).unwrap_or(FREED_ADDRESS),
        Value::Unknown(raw) => raw,
        _ => 0,
    }
}

/// Fails if the parameter `name` points to device memory, on which the real library would crash.
fn ensure_host_output(symbols: &SymbolTable, name: &str, output: &HostMemory) -> ModelResult {
    match symbols
        .resolve_interior_address(output.address())
        .filter(|address| symbols.get_host_memory(address.allocation).is_none())
    {
        Some(address) => {
            Err(ModelError::ProgramBug(format!("`{name}` must be host memory, and is {address}")).into())
        }
        None => Ok(()),
    }
}

impl DriverState {
    /// Fails with a library's `status` if the device has a sticky error.
    fn ensure_no_fault(&self, status: Status) -> ModelResult {
        if self.backend.sticky_error.is_some() { Err(reject_after_fault(status).into()) } else { Ok(()) }
    }

    /// Makes the primary context of device 0 current if the thread has no context, as the runtime inside a
    /// library does.
    pub fn bind_runtime_context(&mut self, call: &Call) -> ModelResult {
        self.is_initialized = true;
        if self.tracker.contexts.get_current(call.thread).is_none() {
            let context = Value::from(self.get_primary_handle(0));
            self.commit_internal_call(
                FunctionId::cuDevicePrimaryCtxRetain,
                call.thread,
                vec![context.clone(), 0.into()],
            )?;
            self.commit_internal_call(FunctionId::cuCtxSetCurrent, call.thread, vec![context])?;
        }
        Ok(())
    }
}
