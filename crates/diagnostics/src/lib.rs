//! Reports diagnostics to the user, and to the `cutape` command or the test that runs this process.

pub mod device_output;
mod diagnostic;
pub mod environment;
mod finding;
mod kind;
mod label;
mod missing_results;
mod nearest_names;
pub mod rejections;
mod report_file;
mod sink;
pub mod source_locations;
mod suppression;

pub use diagnostic::{CallReference, Diagnostic, Severity};
pub use finding::Finding;
pub use kind::DiagnosticKind;
pub use label::Label;
pub use nearest_names::find_nearest_names;
pub use report_file::{FileId, ReportEvent};
pub use sink::{
    FAILURE_EXIT_CODE, enable_quiet_mode, get_retained_count, get_unmatched_suppressions,
    has_undelivered_error, match_suppressions, report, report_fatal, report_folded_errors,
    report_repeat_counts, set_suppressions, take_first_occurrences, take_retained,
};
pub use suppression::Suppression;
