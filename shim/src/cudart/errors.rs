//! Each thread's last error, and the names and messages of errors.

use std::cell::Cell;

use cutape_api::{Function, Library, Status};
use cutape_diagnostics::rejections::{CapturedReason, record_rejection};
use cutape_tracker::Rejection;

use super::{Result, RuntimeCall, arguments::ReturnValue};

pub const INVALID_CONFIGURATION: Status = Status(9);
pub const INVALID_PITCH_VALUE: Status = Status(12);
pub const INVALID_SYMBOL: Status = Status(13);
pub const INVALID_MEMCPY_DIRECTION: Status = Status(21);
pub const INSUFFICIENT_DRIVER: Status = Status(35);
pub const MISSING_CONFIGURATION: Status = Status(52);
pub const INVALID_DEVICE_FUNCTION: Status = Status(98);

const UNRECOGNIZED_ERROR: &str = "unrecognized error code";

thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(Status::SUCCESS) };
}

/// The error status of a runtime call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeError {
    status: Status,
    /// `None` if the status needs no reason: it is not an error, or its cause has been reported.
    cause: Option<Box<CapturedReason>>,
}

impl RuntimeError {
    /// Wraps the `status` of an injected fault, or of a call for which cutape has reported an error.
    pub fn from_reported(status: Status) -> Self {
        Self { status, cause: None }
    }

    /// Wraps the `status` of a driver call, with the `cause` that the model has given for it.
    pub fn from_driver(status: Status, cause: Option<CapturedReason>) -> Self {
        Self { status, cause: cause.map(Box::new) }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// Replaces the status and keeps the reason.
    pub fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    /// Records the reason for a call of `function`, and sets the thread's last error.
    #[cold]
    pub fn finish_call(self, function: &Function) -> u64 {
        if let Some(cause) = self.cause {
            record_rejection(function, cause.call, self.status, cause.reason);
        }
        if self.status != Status::NOT_READY {
            LAST_ERROR.set(self.status);
        }
        self.status.0 as u64
    }
}

impl From<Rejection> for RuntimeError {
    fn from(rejection: Rejection) -> Self {
        Self::from_driver(
            rejection.status(),
            Some(CapturedReason { call: None, reason: rejection.into_reason() }),
        )
    }
}

/// Also stores an error as the thread's last error. A sticky error needs no special case, because the driver
/// returns it again from each call.
impl ReturnValue for Result {
    fn into_register(self, call: &RuntimeCall) -> u64 {
        self.map_or_else(|error| error.finish_call(call.get_public_function()), |()| 0)
    }
}

pub fn peek_last_error(_: &RuntimeCall) -> u64 {
    LAST_ERROR.get().0 as u64
}

pub fn take_last_error(_: &RuntimeCall) -> u64 {
    LAST_ERROR.replace(Status::SUCCESS).0 as u64
}

/// Returns the name of the error `code`, if the caller's release has that error.
fn find_error_name(call: &RuntimeCall, code: i32) -> Option<&'static str> {
    let statuses = Library::Runtime.statuses();
    statuses.find_name(code).or_else(|| {
        let member = statuses.find_other_release_member(code)?;
        (member.first_version <= call.get_release_number().ok()?).then_some(member.name)
    })
}

pub fn get_error_name(call: &RuntimeCall, code: i32) -> &'static str {
    find_error_name(call, code).unwrap_or(UNRECOGNIZED_ERROR)
}

pub fn get_error_string(call: &RuntimeCall, code: i32) -> &'static str {
    find_error_name(call, code).and(Status(code).runtime_message()).unwrap_or(UNRECOGNIZED_ERROR)
}
