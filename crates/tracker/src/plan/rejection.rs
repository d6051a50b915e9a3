//! An error status of the emulated driver or of a library, together with its reason.

use std::{borrow::Cow, fmt};

use cutape_api::{HandleId, Status};

/// An error status that the real library would return too, and the reason for it.
///
/// The reason is a lowercase clause that names the argument, its value and the limit. It does not repeat the function
/// or the status. The value is boxed so that a `Result` stays small on the success path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection(Box<ExplainedStatus>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct ExplainedStatus {
    status: Status,
    reason: Cow<'static, str>,
}

impl Rejection {
    /// Use [`rejection!`](crate::rejection), which builds `reason`.
    #[cold]
    #[inline(never)]
    pub fn new(status: Status, reason: fmt::Arguments) -> Self {
        let reason = reason.as_str().map_or_else(|| reason.to_string().into(), Cow::Borrowed);
        Self(Box::new(ExplainedStatus { status, reason }))
    }

    /// Returns `INVALID_VALUE` for a null pointer in `parameter`.
    #[cold]
    pub fn from_null(parameter: &str) -> Self {
        Self::new(Status::INVALID_VALUE, format_args!("`{parameter}` is null"))
    }

    /// Returns `INVALID_HANDLE` for a `handle` that does not refer to a live object of the type `object_name`. `handle` is
    /// `None` if the argument is null or has no ID.
    #[cold]
    pub fn from_handle(object_name: &str, handle: Option<HandleId>) -> Self {
        match handle {
            Some(handle) => crate::rejection!(Status::INVALID_HANDLE, "{handle} is not a live {object_name}"),
            None => crate::rejection!(
                Status::INVALID_HANDLE,
                "the {object_name} handle is null, destroyed or invalid"
            ),
        }
    }

    /// Replaces the status and keeps the reason, for a library that reports the same condition differently.
    #[must_use]
    pub fn with_status(mut self, status: Status) -> Self {
        self.0.status = status;
        self
    }

    pub fn status(&self) -> Status {
        self.0.status
    }

    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    pub fn into_reason(self) -> Cow<'static, str> {
        self.0.reason
    }
}

/// Builds a [`Rejection`] from a status and a format string.
#[macro_export]
macro_rules! rejection {
    ($status:expr, $($reason:tt)+) => {
        $crate::Rejection::new($status, format_args!($($reason)+))
    };
}

/// Builds a [`Rejection`] with the driver's `INVALID_VALUE`.
#[macro_export]
macro_rules! invalid_value {
    ($($reason:tt)+) => {
        $crate::rejection!(::cutape_api::Status::INVALID_VALUE, $($reason)+)
    };
}

/// Returns a [`Rejection`] from the enclosing function, converted to its error type.
#[macro_export]
macro_rules! reject {
    ($status:expr, $($reason:tt)+) => {
        return Err($crate::rejection!($status, $($reason)+).into())
    };
}

/// Returns a [`Rejection`] from the enclosing function unless the condition holds. The status and the arguments of
/// the reason are evaluated only if it does not.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $status:expr, $($reason:tt)+) => {
        let true = $condition else { $crate::reject!($status, $($reason)+) };
    };
}

/// As [`ensure!`](crate::ensure), with the driver's `INVALID_VALUE`.
#[macro_export]
macro_rules! ensure_valid {
    ($condition:expr, $($reason:tt)+) => {
        $crate::ensure!($condition, ::cutape_api::Status::INVALID_VALUE, $($reason)+);
    };
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn reason_is_evaluated_only_on_failure() {
        let evaluation_count = Cell::new(0);
        let get_limit = || {
            evaluation_count.update(|count| count + 1);
            1024
        };
        let validate_size = |size: u64| -> Result<(), Rejection> {
            ensure_valid!(size <= 1024, "`size` is {size}; the limit is {}", get_limit());
            Ok(())
        };
        assert_eq!((validate_size(1024), evaluation_count.get()), (Ok(()), 0));
        let rejection = validate_size(2048).unwrap_err();
        assert_eq!(rejection.status(), Status::INVALID_VALUE);
        assert_eq!(rejection.reason(), "`size` is 2048; the limit is 1024");
    }
}
