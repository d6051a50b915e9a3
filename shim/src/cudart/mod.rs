//! The CUDA runtime (libcudart) for the model: each call is translated to the equivalent driver calls.
//!
//! Those driver calls take the same path as the program's own, so tracing, fault injection and diagnostics need no
//! code here. The keys of kernel results do not depend on the exact sequence of driver calls. Recorded queries are
//! looked up by function and arguments, so this module makes the same queries as NVIDIA's runtime.

mod arguments;
mod array_copies;
mod arrays;
mod attribute_structs;
mod contexts;
mod copies;
mod driver;
mod errors;
mod graphs;
mod handlers;
mod kernels;
mod memory;
mod properties;
mod registration;
#[cfg(test)]
mod signatures;
mod textures;
mod version;

use cutape_api::{Function, Returns, Status};
use cutape_args::{FunctionId, Identify};
use cutape_tracker::Tracker;

use crate::{abi::Frame, dispatch::report_unsupported, loader::versions, session::Session};
use arguments::ReturnValue;
use errors::RuntimeError;
use handlers::Precondition;

type Result<T = (), E = RuntimeError> = std::result::Result<T, E>;

/// The runtime's state in one session. A forked child starts with a new one.
#[derive(Default)]
pub struct RuntimeState {
    contexts: contexts::ContextState,
    libraries: registration::LoadedLibraries,
}

/// A runtime call in progress.
struct RuntimeCall {
    function: &'static Function,
    /// The ID of `function` without its `_ptsz` or `_ptds` suffix.
    id: FunctionId,
    return_address: usize,
}

impl RuntimeCall {
    /// Reports the call as unsupported, and returns the error for that. `reason` may be empty.
    fn reject_unsupported<T>(&self, reason: &str) -> Result<T> {
        report_unsupported(self.function, reason);
        Err(RuntimeError::from_reported(Status::NOT_SUPPORTED))
    }

    /// Returns the function that the program's source names. A `<<<>>>` launch calls an internal one.
    fn get_public_function(&self) -> &'static Function {
        match self.function.id() {
            FunctionId::__cudaLaunchKernel => FunctionId::cudaLaunchKernel.function(),
            FunctionId::__cudaLaunchKernel_ptsz => FunctionId::cudaLaunchKernel_ptsz.function(),
            _ => self.function,
        }
    }

    /// Applies fault injection, and then initializes the driver or a context as `precondition` requires.
    fn establish_precondition(&self, precondition: Precondition) -> Result {
        if precondition == Precondition::None {
            return Ok(());
        }
        Session::get().get_model().ok_or_else(|| RuntimeError::from_reported(Status::UNKNOWN))?;
        if let Some(status) = Session::get().injector.inject_failure(self.get_public_function()) {
            return Err(RuntimeError::from_reported(status));
        }
        if precondition == Precondition::Context {
            self.ensure_context().map(drop)
        } else {
            self.ensure_driver()
        }
    }
}

/// Calls `action` with the model's tracker. This reads, with no driver call, what NVIDIA's runtime would cache.
fn with_tracker<T>(action: impl FnOnce(&mut Tracker) -> T) -> Result<T> {
    Ok(Session::get()
        .get_model()
        .ok_or_else(|| RuntimeError::from_reported(Status::UNKNOWN))?
        .with_tracker(action))
}

/// Handles a call of the runtime function `function`, and returns the value for `rax`.
///
/// # Safety
/// `frame` must hold a valid call of `function`.
pub unsafe fn handle_call(function: &'static Function, frame: &Frame) -> u64 {
    let reject_call = |reason: &str| {
        report_unsupported(function, reason);
        let status = RuntimeError::from_reported(Status::NOT_SUPPORTED).finish_call(function);
        if function.returns == Returns::Status { status } else { 0 }
    };
    if !handlers::is_version_independent(function)
        && let Err(unsupported) = versions::check_caller_version(function, frame.return_address)
    {
        return reject_call(&unsupported.to_string());
    }
    let Some(handlers) = handlers::find_handlers(function) else { return reject_call("") };
    let call = RuntimeCall { function, id: handlers.id, return_address: frame.return_address };
    let Some(handler) = handlers.select(|| call.get_version()) else {
        return reject_call("the program's version of libcudart has no such function");
    };
    match call.establish_precondition(handler.precondition) {
        // SAFETY: by this function's contract, and `handler` is the one for `function`.
        Ok(()) => unsafe { (handler.run)(&call, frame.arguments()) },
        error => error.into_register(&call),
    }
}
