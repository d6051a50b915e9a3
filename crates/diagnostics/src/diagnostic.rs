//! A diagnostic, with its text and JSON forms.

use std::fmt::{self, Display};

use cutape_api::{CallSite, EscapedText, Hash};
use serde::{Deserialize, Serialize};

use crate::{DiagnosticKind, Finding, Label, source_locations};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Extra information, such as the reason for a status. It never fails a run.
    Note,
    Warning,
    Error,
    /// An error that leaves the trace being recorded incomplete.
    LostRecording,
}

/// A call that a diagnostic refers to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallReference {
    pub function: &'static str,
    /// The call's number, which is the same in a live run and in its trace.
    pub call: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The location in the user's source, if backtraces are enabled.
    #[serde(rename = "at", skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

/// The serialized form is one line of the `CUTAPE_FINDINGS` file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[must_use]
pub struct Diagnostic {
    pub severity: Severity,
    /// `None` if the diagnostic is not a bug in the program, such as a result that a trace lacks.
    pub kind: Option<DiagnosticKind>,
    pub message: String,
    /// The call that caused the diagnostic is first.
    pub calls: Vec<CallReference>,
    pub objects: Vec<String>,
    /// The number of duplicates that were not reported.
    pub repeats: u64,
    /// The test or the thread that made the call, which serializes as the key `test` or `thread`.
    #[serde(flatten)]
    pub label: Option<Label>,
    /// Distinguishes diagnostics that have the same kind and the same calls, so that they are not duplicates.
    #[serde(skip)]
    discriminator: u64,
    #[serde(skip)]
    pub(crate) causality: Option<Causality>,
}

/// Relates an error that leaves a call without a result to the error that it follows from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Causality {
    pub call: u64,
    /// The number of the earlier call whose missing result `call` needs, or else `call`.
    pub cause: u64,
}

impl Diagnostic {
    pub fn new(severity: Severity, kind: impl Into<Option<DiagnosticKind>>, message: impl Display) -> Self {
        let (calls, objects, repeats, discriminator) = Default::default();
        Self {
            severity,
            kind: kind.into(),
            message: message.to_string(),
            calls,
            objects,
            repeats,
            label: None,
            discriminator,
            causality: None,
        }
    }

    pub fn with_call(self, site: CallSite) -> Self {
        self.with_launch(site, None)
    }

    pub fn with_launch(mut self, site: CallSite, kernel: Option<&str>) -> Self {
        self.calls.push(CallReference {
            function: site.function.name,
            call: site.number,
            kernel: kernel.map(Into::into),
            location: source_locations::get_location(site.number),
        });
        self
    }

    pub fn with_object(mut self, id: impl Display) -> Self {
        self.objects.push(id.to_string());
        self
    }

    /// Appends an indented line to the message.
    pub fn with_line(mut self, line: impl Display) -> Self {
        self.message += &format!("\n  {line}");
        self
    }

    pub fn with_discriminator(self, discriminator: u64) -> Self {
        Self { discriminator, ..self }
    }

    /// Marks an error that leaves the call at `site` without a result. If the call needs the missing result of
    /// `cause`, the error is counted under that call's error, and is not reported.
    pub fn with_missing_result(self, site: CallSite, cause: Option<CallSite>) -> Self {
        Self { causality: Some(Causality { call: site.number, cause: cause.unwrap_or(site).number }), ..self }
    }

    /// Returns the key that duplicates share, or `None` for a diagnostic with no `kind`, which is always reported.
    pub(crate) fn get_deduplication_key(&self) -> Option<Hash> {
        let calls =
            Vec::from_iter(self.calls.iter().map(|call| (call.function, &call.kernel, &call.location)));
        Some(Hash::of(format!("{:?}", (self.kind?, self.severity, self.discriminator, calls)).as_bytes()))
    }

    fn format_with_kind(&self) -> String {
        self.kind.map_or_else(String::new, |kind| format!("{kind}: ")) + &self.format_details()
    }

    /// Formats the message, the source locations of the calls, and the repeat count.
    pub fn format_details(&self) -> String {
        let mut text = self.message.clone();
        for reference in &self.calls {
            if let Some(location) = &reference.location {
                text += &format!("\n  call {} is at {}", reference.call, EscapedText(location));
            }
        }
        text.extend((self.repeats > 0).then(|| format!("\n  and {} more like it", self.repeats)));
        text
    }

    /// Returns `None` for a note.
    pub fn to_finding(&self) -> Option<Finding> {
        match self.severity {
            Severity::Note => None,
            Severity::Warning => Some(Finding::Warning(self.format_with_kind())),
            Severity::Error | Severity::LostRecording => Some(Finding::Error(self.format_with_kind())),
        }
    }

    pub fn is_error(&self) -> bool {
        matches!(self.severity, Severity::Error | Severity::LostRecording)
    }
}

impl Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_finding() {
            Some(finding) => finding.fmt(formatter),
            None => write!(formatter, "note: {}", self.format_with_kind()),
        }
    }
}
