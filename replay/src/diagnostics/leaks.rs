//! The diagnostic for resources that the program never released.

use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_tracker::LiveResource;

const MAX_LISTED_LEAKS: usize = 5;

/// Returns `None` if `leaks` is empty.
pub fn diagnose_leaks(leaks: &[LiveResource]) -> Option<Diagnostic> {
    if leaks.is_empty() {
        return None;
    }
    let (listed, omitted) = leaks.split_at(leaks.len().min(MAX_LISTED_LEAKS));
    let mut message = "the program ends with leaks".to_owned();
    message.extend(listed.iter().map(|leak| format!("\n  {leak}")));
    message.extend((!omitted.is_empty()).then(|| format!("\n  and {} more", omitted.len())));
    let diagnostic = Diagnostic::new(Severity::Warning, DiagnosticKind::Leak, message);
    Some(
        listed
            .iter()
            .fold(diagnostic, |diagnostic, leak| diagnostic.with_call(leak.created_by).with_object(leak.id)),
    )
}
