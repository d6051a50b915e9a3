//! The diagnostics for races between streams, races with the host, and reads of uninitialised memory.

use std::{fmt, ops::Range};

use cutape_api::AllocationId;
use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_tracker::{AccessKind, AccessOrigin, Hazard, Tracker};

use super::add_allocation_site;
use crate::error::{DisplayKernel, DisplaySite};

/// Displays the call, the kernel and the stream of an access.
struct DisplayOrigin<'a>(&'a AccessOrigin);

impl fmt::Display for DisplayOrigin<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        DisplaySite(self.0.site).fmt(formatter)?;
        get_kernel_name(self.0)
            .iter()
            .try_for_each(|name| write!(formatter, " of {}", DisplayKernel(name)))?;
        self.0.stream.iter().try_for_each(|stream| write!(formatter, " on {stream}"))
    }
}

fn get_kernel_name(origin: &AccessOrigin) -> Option<&str> {
    origin.kernel.as_ref().map(|kernel| kernel.name.as_str())
}

fn get_verb(usage: AccessKind) -> &'static str {
    match usage {
        AccessKind::Allocate => "allocates",
        AccessKind::Free => "frees",
        AccessKind::Write => "writes",
        AccessKind::AtomicWrite => "updates",
        AccessKind::Read | AccessKind::AtomicRead => "reads",
        AccessKind::Unknown => "is given",
    }
}

/// Formats the ID under which the program knows the allocation `id`.
fn format_allocation(tracker: &Tracker, id: AllocationId) -> String {
    match tracker.memory.get(id).map(|allocation| allocation.public_id) {
        Some(None) => "an array or a module's variable".into(),
        visible_id => visible_id.flatten().unwrap_or(id).to_string(),
    }
}

fn format_range(Range { start, end }: Range<u64>, allocation_name: &str) -> String {
    format!("bytes {start}..{end} of {allocation_name}")
}

pub fn diagnose_hazard(tracker: &Tracker, hazard: Hazard) -> Diagnostic {
    match hazard {
        Hazard::Race {
            allocation,
            bytes,
            earlier: (earlier, earlier_usage),
            later: (later, later_usage),
        } => {
            let name = format_allocation(tracker, allocation);
            let target = match later_usage {
                AccessKind::Allocate | AccessKind::Free | AccessKind::Unknown => name.clone(),
                _ => format_range(bytes, &name),
            };
            let help = match (later.stream, earlier_usage) {
                (_, AccessKind::Free) => "use it only between its allocation and its free",
                (None, _) if later_usage == AccessKind::Free => {
                    "the driver does not wait before it frees a pool's memory; wait for that stream first, or free on it"
                }
                (None, _) => "wait for that stream first",
                (Some(_), _) => {
                    "record an event after the first, and make the stream of the second wait for it"
                }
            };
            let message = format!(
                "{} {} {target}, which {} {}, and nothing orders them\n  help: {help}",
                DisplayOrigin(&later),
                get_verb(later_usage),
                DisplayOrigin(&earlier),
                get_verb(earlier_usage)
            );
            // A replayed kernel does not run, so it may not access the memory that its argument points to.
            let is_uncertain = [earlier_usage, later_usage].contains(&AccessKind::Unknown);
            let severity = if is_uncertain { Severity::Warning } else { Severity::Error };
            let diagnostic = Diagnostic::new(severity, DiagnosticKind::Race, message)
                .with_object(name)
                .with_discriminator(earlier_usage as u64 * 8 + later_usage as u64);
            [&later, &earlier].into_iter().fold(diagnostic, |diagnostic, origin| {
                let diagnostic = diagnostic.with_launch(origin.site, get_kernel_name(origin));
                origin.stream.into_iter().fold(diagnostic, Diagnostic::with_object)
            })
        }
        Hazard::ChangedInFlight { allocation, bytes, origin, detected_at: detection_site } => {
            let name = format_allocation(tracker, allocation);
            let message = format!(
                "the host changed pinned or managed memory while {} was in flight, which uses {}; {} is the next \
                call to see it\n  help: wait for the stream, or for an event after that call, before writing there",
                DisplayOrigin(&origin),
                format_range(bytes, &name),
                DisplaySite(detection_site)
            );
            Diagnostic::new(Severity::Error, DiagnosticKind::HostRace, message)
                .with_launch(origin.site, get_kernel_name(&origin))
                .with_call(detection_site)
                .with_object(name)
        }
        Hazard::EarlyHostAccess { address, copy: copy_site, detected_at: detection_site } => {
            let message = format!(
                "the host read or wrote {address} too early, before {}: {} writes there, and had not been waited for\n  \
                help: wait for the stream, or for an event after that call, before using its destination",
                DisplaySite(detection_site),
                DisplaySite(copy_site)
            );
            Diagnostic::new(Severity::Error, DiagnosticKind::HostRace, message)
                .with_call(copy_site)
                .with_call(detection_site)
                .with_object(address.allocation)
                .with_discriminator(1)
        }
        Hazard::Unwritten { allocation, bytes, download: download_site } => {
            let range = format_range(bytes, &format_allocation(tracker, allocation));
            let message = format!("{} reads {range}, which were never written", DisplaySite(download_site));
            let diagnostic = Diagnostic::new(Severity::Warning, DiagnosticKind::Uninitialised, message)
                .with_call(download_site);
            add_allocation_site(diagnostic, tracker, allocation)
        }
    }
}
