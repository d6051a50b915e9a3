//! Runs a test's body, in the process that has the shim preloaded.

use std::{
    env,
    panic::{self, AssertUnwindSafe},
    process::{ExitCode, Termination},
};

use cutape_control::{Checkpoint, Request, environment};

use super::{
    Test, cases, parent,
    protocol::{self, Ending, Failure},
};
use crate::{
    scope::{self, get_panic_message},
    shim_client,
};

/// Returns only if the test runs in-process. Otherwise it sends the outcome to the parent, and exits.
pub fn run_body<T: Termination>(test: &Test, body: impl FnOnce() -> T) -> Result<(), String> {
    cases::start_log(protocol::read_plan());
    scope::set_deny_warnings(env::var_os(environment::DENY).is_some());
    shim_client::send_request::<()>(&Request::EnableReachability);
    // An error may own device memory, so it is reported and dropped before leaks are counted.
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| body().report()));
    let failure = find_failure(test, outcome.map_err(|panic| get_panic_message(&*panic)));
    if cases::has_parent() {
        cases::end_process(failure.map_or(Ending::Passed, Ending::Failed));
    }
    let summary = shim_client::get_summary();
    parent::report_unmatched_suppressions(test, &summary, failure.is_none())?;
    failure.map_or(Ok(()), |failure| {
        Err(parent::append_rejected_calls(failure.message, &summary.rejected_calls))
    })
}

/// The error of `outcome` is the message of a panic.
fn find_failure(test: &Test, outcome: Result<ExitCode, String>) -> Option<Failure> {
    let findings = scope::take_findings(Checkpoint::default()).err();
    let minimal_input = outcome.as_ref().err().and_then(|text| parse_minimal_input(text));
    let body_failure = match (outcome, test.should_panic) {
        (Ok(ExitCode::SUCCESS), None) => None,
        (Ok(_), None) => Some("the test returned an error".into()),
        (Ok(_), Some(_)) => Some("the test did not panic as expected".into()),
        (Err(text), Some(expected)) if text.contains(expected) => None,
        (Err(text), Some(expected)) => {
            Some(format!("the test panicked with {text:?}, which does not contain {expected:?}"))
        }
        (Err(_), None) => Some("the test panicked, as shown above".into()),
    };
    let is_shrinking_unreliable = minimal_input.is_some() && findings.is_some() && !cases::has_run_cases();
    let mut messages =
        Vec::from_iter(body_failure.into_iter().chain(findings.map(|findings| findings.to_string())));
    messages.extend(is_shrinking_unreliable.then(|| {
        "note: a device error can make later cases fail too, so the input above may be wrong\n  \
         help: run each case in `cutape::case`"
            .into()
    }));
    (!messages.is_empty()).then(|| Failure {
        message: messages.join("\n"),
        minimal_input,
        has_leaks: scope::has_found_leaks(),
    })
}

/// Extracts the input from the message with which a failed property panics.
fn parse_minimal_input(panic_message: &str) -> Option<String> {
    let (_, rest) = panic_message.rsplit_once("minimal failing input: ")?;
    Some(rest.split_once("\n\tsuccesses: ").map_or(rest, |(input, _)| input).into())
}
