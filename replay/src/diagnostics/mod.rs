//! Formats the diagnostics for errors in the program.

pub mod hazards;
pub mod leaks;
pub mod misuse;

use cutape_api::AllocationId;
use cutape_diagnostics::Diagnostic;
use cutape_tracker::Tracker;

use crate::error::DisplaySite;

/// Adds a line to `diagnostic` that names `allocation` and the call that created it, if that call is known.
pub fn add_allocation_site(
    diagnostic: Diagnostic,
    tracker: &Tracker,
    allocation: AllocationId,
) -> Diagnostic {
    match tracker.live_resources.get_creation_site(allocation) {
        Some(site) => diagnostic
            .with_line(format_args!("{allocation} comes from {}", DisplaySite(site)))
            .with_call(site)
            .with_object(allocation),
        None => diagnostic,
    }
}
