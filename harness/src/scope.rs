//! Collects the findings of one part of a test.

use std::{
    any::Any,
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicBool, Ordering},
};

use cutape_control::{Checkpoint, Request};
use cutape_diagnostics::Finding;
use proptest::test_runner::TestCaseError;

use crate::{Machine, runner::cases, shim_client};

static DENIES_WARNINGS: AtomicBool = AtomicBool::new(false);
static HAS_FOUND_LEAKS: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_deny_warnings(denies_warnings: bool) {
    DENIES_WARNINGS.store(denies_warnings, Ordering::Relaxed);
}

pub(crate) fn has_found_leaks() -> bool {
    HAS_FOUND_LEAKS.load(Ordering::Relaxed)
}

/// The findings that fail a test, or a part of one. The list is never empty.
#[derive(Clone, PartialEq, Eq)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    fn has_leaks(&self) -> bool {
        self.0.iter().any(|finding| matches!(finding, Finding::Leak(_)))
    }
}

/// Removes the findings after the checkpoint `since`, and returns those that fail the test, if there are any.
pub(crate) fn take_findings(since: Checkpoint) -> Result<(), Findings> {
    let mut findings = Findings(shim_client::send_request(&Request::TakeFindings { since }));
    findings
        .0
        .retain(|finding| DENIES_WARNINGS.load(Ordering::Relaxed) || !matches!(finding, Finding::Warning(_)));
    HAS_FOUND_LEAKS.fetch_or(findings.has_leaks(), Ordering::Relaxed);
    if findings.0.is_empty() { Ok(()) } else { Err(findings) }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_PRINTED: usize = 10;
        let mut lines: Vec<_> = self.0.iter().take(MAX_PRINTED).map(Finding::to_string).collect();
        lines
            .extend((self.0.len() > MAX_PRINTED).then(|| format!("and {} more", self.0.len() - MAX_PRINTED)));
        if self.has_leaks() {
            lines.push("  help: no static or thread-local refers to it; free it on every path, or use #[cutape::test(allow_leaks)]".into());
        }
        f.write_str(&lines.join("\n"))
    }
}

impl fmt::Debug for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Findings {}

pub(crate) fn get_panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    text.unwrap_or("a panic with no message").into()
}

fn run_and_collect_findings<T>(body: impl FnOnce() -> T) -> (std::thread::Result<T>, Result<(), Findings>) {
    let since = shim_client::get_mark();
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    (outcome, take_findings(since))
}

/// Runs `body`, and returns its errors and leaks instead of failing the test with them.
///
/// Afterwards the emulated device's sticky error is cleared, and leaked memory counts as free. If `body`
/// panics and there are findings, this returns the findings, because they probably caused the panic.
#[track_caller]
pub fn check<T>(body: impl FnOnce() -> T) -> Result<T, Findings> {
    let (outcome, findings) = run_and_collect_findings(body);
    findings.map(|()| outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)))
}

/// Runs one case of a property test. A finding or a leak fails the case, so that proptest shrinks it, and a
/// device fault does not affect the next case. A `#[cutape::test]` inside `proptest!` calls this itself.
///
/// A context that outlives a failed case may have stored its error, as cudarc's do. The test then starts again in a new
/// process, in which each earlier case returns its result and does not run `body`.
#[track_caller]
pub fn case(body: impl FnOnce() -> Result<(), TestCaseError>) -> Result<(), TestCaseError> {
    shim_client::require_test();
    cases::run_case(|| check(body).unwrap_or_else(|findings| Err(TestCaseError::fail(findings.to_string()))))
}

/// Runs a [`case`] on a new emulated `machine`. This destroys all the objects that the test has created, and
/// resets the test's own machine afterwards. With a real or a replayed GPU, the case runs on that GPU
/// instead.
#[track_caller]
pub fn case_on(
    machine: &Machine,
    body: impl FnOnce() -> Result<(), TestCaseError>,
) -> Result<(), TestCaseError> {
    struct RestoreGuard;

    impl Drop for RestoreGuard {
        fn drop(&mut self) {
            shim_client::send_request::<bool>(&Request::ResetDriver(None));
        }
    }

    shim_client::require_test();
    let request = Request::ResetDriver(Some(machine.get_case_config()));
    cases::run_case(|| {
        let _restore = shim_client::send_request::<bool>(&request).then(|| RestoreGuard);
        case(body)
    })
}
