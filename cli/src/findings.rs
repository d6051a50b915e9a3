//! The options that select which findings fail a command, and the note for a trace with emulated results.

use anyhow::{Error, Result};
use clap::{Args, ValueEnum};
use cutape_diagnostics::Suppression;
use cutape_inspect::EscapedText;
use cutape_trace::Trace;

use crate::terminal::print_message;

#[derive(Args, Default)]
pub struct FindingPolicy {
    /// Fail on these findings too
    #[arg(long, value_name = "WHAT")]
    deny: Option<DeniedSeverity>,
    /// Do not report findings of this kind; with a kernel, only those that involve it, as in race:my_kernel
    #[arg(long, value_name = "KIND[:KERNEL]", value_parser = SuppressionList::parse)]
    allow: Vec<SuppressionList>,
}

/// The value of one `--allow` option.
#[derive(Clone)]
struct SuppressionList(Vec<Suppression>);

impl SuppressionList {
    fn parse(rules: &str) -> Result<Self, String> {
        Suppression::parse_list(rules).map(Self)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum DeniedSeverity {
    Warnings,
}

impl FindingPolicy {
    pub fn denies_warnings(&self) -> bool {
        self.deny.is_some()
    }

    /// Returns the suppressions from the environment, followed by those from `--allow`.
    pub fn get_suppressions(&self) -> Result<Vec<Suppression>> {
        Ok([Suppression::from_environment().map_err(Error::msg)?, self.get_option_suppressions()].concat())
    }

    /// Returns the suppressions from `--allow`.
    pub fn get_option_suppressions(&self) -> Vec<Suppression> {
        self.allow.iter().flat_map(|list| list.0.clone()).collect()
    }
}

/// Prints a note if the emulator wrote `trace`, and returns whether it did. The note is not a finding.
pub fn report_emulator_results(trace: &Trace) -> Result<bool> {
    let has_emulator_results = trace.has_emulator_results()?;
    if has_emulator_results {
        let path = trace.path.to_string_lossy();
        print_message(format_args!(
            "note: the results in {} came from the emulator, not from a GPU",
            EscapedText(&path)
        ));
    }
    Ok(has_emulator_results)
}
