//! The rules of `--allow`, which suppress known diagnostics.

use std::{fmt, process::Command, str::FromStr};

use cutape_api::{EscapedText, KernelName};

use crate::{Diagnostic, DiagnosticKind, environment};

/// A rule that suppresses diagnostics: `KIND` for all of one kind, or `KIND:KERNEL` for those that involve a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suppression {
    kind: DiagnosticKind,
    kernel: Option<String>,
}

impl Suppression {
    /// Parses the comma-separated rules in [`environment::ALLOW`].
    pub fn from_environment() -> Result<Vec<Self>, String> {
        let rules = std::env::var(environment::ALLOW).unwrap_or_default();
        Self::parse_list(&rules).map_err(|reason| format!("{}: {reason}", environment::ALLOW))
    }

    /// Parses comma-separated rules. A comma in brackets belongs to a kernel's name, as in `race:scale<float, 4>`.
    pub fn parse_list(rules: &str) -> Result<Vec<Self>, String> {
        let mut depth = 0_usize;
        let is_separator = |character| {
            match character {
                '<' | '(' => depth += 1,
                '>' | ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            character == ',' && depth == 0
        };
        rules.split(is_separator).filter(|rule| !rule.is_empty()).map(str::parse).collect()
    }

    /// Sets [`environment::ALLOW`] to `suppressions` in the environment of `command`.
    pub fn set_in_environment(suppressions: &[Self], command: &mut Command) {
        command.env(environment::ALLOW, Vec::from_iter(suppressions.iter().map(Self::to_string)).join(","));
    }

    pub(crate) fn matches(&self, diagnostic: &Diagnostic) -> bool {
        let involves = |pattern: &str| {
            diagnostic
                .calls
                .iter()
                .filter_map(|call| call.kernel.as_deref())
                .any(|symbol| KernelName::new(symbol).matches(pattern))
        };
        diagnostic.kind == Some(self.kind) && self.kernel.as_deref().is_none_or(involves)
    }
}

impl FromStr for Suppression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, kernel) =
            text.split_once(':').map_or((text, None), |(name, kernel)| (name, Some(kernel.into())));
        let kind = DiagnosticKind::ALL.iter().find(|kind| kind.name() == name).ok_or_else(|| {
            let kinds = Vec::from_iter(DiagnosticKind::ALL.iter().map(|kind| kind.name())).join(", ");
            format!("`{}` is not a kind of finding; they are {kinds}", EscapedText(name))
        })?;
        Ok(Self { kind: *kind, kernel })
    }
}

impl fmt::Display for Suppression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(formatter)?;
        self.kernel.iter().try_for_each(|kernel| write!(formatter, ":{kernel}"))
    }
}
