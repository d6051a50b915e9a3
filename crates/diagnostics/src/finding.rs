//! The form of a diagnostic that the test harness exposes as `cutape::Finding`.
//!
//! Users match on its variants, so it cannot be the same type as [`Diagnostic`](crate::Diagnostic).

use serde::{Deserialize, Serialize};

/// A problem that cutape detected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Finding {
    /// An error such as an out-of-bounds access, a result that is not in the trace, or an unsupported call.
    Error(String),
    /// An allocation or a handle that was never freed or destroyed.
    Leak(String),
    /// A misuse that the driver also rejects, such as an invalid free or a stale handle.
    Warning(String),
}

impl std::fmt::Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Error(message) => write!(formatter, "error: {message}"),
            Self::Leak(message) => write!(formatter, "leak: {message}"),
            Self::Warning(message) => write!(formatter, "warning: {message}"),
        }
    }
}
