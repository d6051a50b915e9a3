//! Functions that are declared without a signature. Calls are forwarded, and logged with only their name and status.
//!
//! A function is `Untracked` if it cannot change the result of any other call. The others have `UnknownEffects`.

pub mod cublas;
pub mod cublas_lt;
pub mod driver;
