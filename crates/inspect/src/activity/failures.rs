//! Tells the error statuses that indicate a problem from those that a correct program gets.

use cutape_api::{Call, Library, Status, Value};
use cutape_args::{FunctionId, Identify};

/// The reason why an error status indicates no problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum ExpectedFailure {
    #[strum(to_string = "the work was unfinished")]
    Poll,
    #[strum(to_string = "the process was exiting")]
    Exit,
    /// If the library cannot recover, the call that encloses the nested one fails too.
    #[strum(to_string = "the library handles the status")]
    Nested,
    #[strum(to_string = "the status answers a query")]
    Probe,
    #[strum(to_string = "it had already been done")]
    AlreadyDone,
}

/// Returns `None` if `call` succeeded, or if its status indicates a problem.
pub fn find_expected_failure(call: &Call) -> Option<ExpectedFailure> {
    use FunctionId::*;
    if call.succeeded() || call.function.library != Library::Driver || call.status.is_sticky() {
        return None;
    }
    let has_foreign_pointer =
        || call.args.iter().any(|value| matches!(value, Value::Unknown(_) | Value::Host(_)));
    Some(match (call.status, call.id()) {
        (Status::NOT_READY, _) => ExpectedFailure::Poll,
        (Status::DEINITIALIZED, _) => ExpectedFailure::Exit,
        _ if call.is_nested => ExpectedFailure::Nested,
        (Status::NOT_FOUND, cuGetProcAddress | cuGetProcAddress_v2)
        | (Status::NOT_INITIALIZED, cuCtxGetCurrent)
        | (Status::NOT_INITIALIZED | Status::INVALID_CONTEXT, cuCtxGetDevice | cuCtxGetDevice_v2) => {
            ExpectedFailure::Probe
        }
        // This is how a program tests whether a pointer is to pageable memory.
        (Status::INVALID_VALUE, cuPointerGetAttribute) if has_foreign_pointer() => ExpectedFailure::Probe,
        (Status::PEER_ACCESS_ALREADY_ENABLED, _) => ExpectedFailure::AlreadyDone,
        _ => return None,
    })
}

/// Returns true if the status of `call` indicates a problem.
#[inline]
pub fn has_failed(call: &Call) -> bool {
    !call.succeeded() && find_expected_failure(call).is_none()
}

pub fn is_not_ready(call: &Call) -> bool {
    call.status == Status::NOT_READY && call.function.library == Library::Driver
}
