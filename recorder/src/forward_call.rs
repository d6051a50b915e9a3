//! The recorder's view of an intercepted call.

use cutape_api::{Call, Status};
use cutape_tracker::{DecodeCall, PlanError, Tracker};

use crate::HostFunction;

/// An intercepted call that can be forwarded to the real library.
pub trait ForwardCall: DecodeCall {
    /// Makes the driver call `function` in place of the program's host function. `runs_once` is false for a graph
    /// node, which may run any number of times.
    fn replace_host_function(&mut self, function: HostFunction, runs_once: bool);

    /// Calls the real library. `plan_error` is the tracker's error, if it could not plan the call.
    fn forward(&mut self, plan_error: Option<&PlanError>) -> Status;

    /// Returns the number that the device model has given to the forwarded call, or 0 if it has given none.
    fn get_model_call_number(&self) -> u64 {
        0
    }

    /// Whether the call is a *simple query*: it is `Untracked`, and has only a few integers and handles as arguments.
    fn is_simple_query(&self) -> bool;

    /// Returns the raw arguments of a simple query that has returned `status`.
    fn to_raw_query(&self, status: Status) -> RawQuery;

    /// Fills in the outputs of `call`, and assigns IDs to the handles and allocations that it created.
    fn decode_outputs(&self, call: &mut Call, tracker: &mut Tracker);
}

/// A completed simple query, in undecoded form.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RawQuery {
    /// The index in `FUNCTIONS`.
    pub function_index: usize,
    pub is_nested: bool,
    /// The raw value of each input and output.
    pub words: [u64; 6],
    pub status: Status,
}
