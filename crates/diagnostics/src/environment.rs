//! The environment variables that control diagnostics.

/// The path of the report file, from which the `cutape` command reads each [`ReportEvent`](crate::ReportEvent).
pub const REPORT: &str = "CUTAPE_REPORT";

/// The name of the test that the harness runs in this process.
pub const TEST: &str = "CUTAPE_RUNNING_TEST";
/// The name of the test that cargo-nextest runs in this process.
pub const NEXTEST_TEST: &str = "NEXTEST_TEST_NAME";
/// The ID and the phase of the test that pytest is running.
pub const PYTEST_TEST: &str = "PYTEST_CURRENT_TEST";

// The user may set the following variables for any run, so the command and the harness let the child inherit them.

/// The diagnostics to suppress, as `KIND[:KERNEL],...`.
pub const ALLOW: &str = "CUTAPE_ALLOW";
/// Enables capturing the source location of each call, unless it is empty or `0`.
pub const BACKTRACE: &str = "CUTAPE_BACKTRACE";
/// The path of a file to which each diagnostic is appended as a line of JSON.
pub const FINDINGS: &str = "CUTAPE_FINDINGS";
/// Enables printing the reason for each error status as the call returns, unless it is empty or `0`.
pub const REASONS: &str = "CUTAPE_REASONS";
