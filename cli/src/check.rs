//! The `check` command: reports the recorded program's bugs, and each call for which the emulator's result
//! differs from the GPU's.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::Args;
use cutape_control::DeviceConfig;
use cutape_inspect::EscapedText;
use cutape_replay::check::{CheckResult, CheckedCall, TraceDiagnostic, check_trace};
use cutape_trace::{ResultSource, Trace};
use serde_json::json;

use crate::{
    findings::{FindingPolicy, report_emulator_results},
    terminal,
};

/// The maximum number of differences to print. Later differences are usually consequences of the earlier
/// ones.
const MAX_DIFFERENCES: usize = 100;

/// The calls of one function that were not compared with the emulator.
struct SkippedCalls {
    count: u64,
    /// The reason for the first skipped call.
    reason: Cow<'static, str>,
}

/// A call whose emulated result differs from the recorded one.
struct Difference {
    file: String,
    line: u64,
    number: u64,
    function: &'static str,
    message: String,
}

#[derive(Args)]
pub struct Check {
    /// A trace directory, or one of its files
    trace: PathBuf,
    #[command(flatten)]
    policy: FindingPolicy,
    /// Stop a kernel after this many warp instructions [default: 20 billion]
    #[arg(long, value_name = "N")]
    budget: Option<u64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        cutape_diagnostics::set_suppressions(self.policy.get_suppressions()?);
        let trace = Trace::open(&self.trace)?;
        let result_source =
            if report_emulator_results(&trace)? { ResultSource::Emulator } else { ResultSource::Gpu };
        let progress = terminal::start_progress_bar("checking", &[&trace]);
        let device_config = DeviceConfig { instruction_budget: self.budget, ..DeviceConfig::default() };
        let mut summary = CheckSummary::default();
        summary.findings = check_trace(&self.trace, device_config, |call| summary.add_call(call))?;
        drop(progress);

        let mut out = terminal::lock_stdout();
        match self.json {
            true => writeln!(out, "{}", summary.to_json(result_source)),
            false => summary.print(&mut out),
        }?;
        let is_failure =
            |finding: &TraceDiagnostic| finding.diagnostic.is_error() || self.policy.denies_warnings();
        let has_failed = summary.difference_count > 0 || summary.findings.iter().any(is_failure);
        Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

#[derive(Default)]
struct CheckSummary {
    match_count: u64,
    difference_count: u64,
    /// The first `MAX_DIFFERENCES` differences.
    differences: Vec<Difference>,
    skipped_by_function: BTreeMap<&'static str, SkippedCalls>,
    findings: Vec<TraceDiagnostic>,
}

impl CheckSummary {
    fn add_call(&mut self, CheckedCall { file, line, number, function, result }: CheckedCall) {
        match result {
            CheckResult::Match => self.match_count += 1,
            CheckResult::Skipped(reason) => {
                self.skipped_by_function.entry(function).or_insert(SkippedCalls { count: 0, reason }).count +=
                    1
            }
            CheckResult::Mismatch(message) => {
                self.difference_count += 1;
                if self.differences.len() < MAX_DIFFERENCES {
                    self.differences.push(Difference {
                        file: file.display().to_string(),
                        line,
                        number,
                        function,
                        message,
                    });
                }
            }
        }
    }

    fn to_json(&self, result_source: ResultSource) -> serde_json::Value {
        let findings = self.findings.iter().map(|TraceDiagnostic { file, diagnostic: report }| {
            let mut finding = json!(report);
            finding["file"] = file.to_string_lossy().into();
            finding
        });
        let differences = self.differences.iter().map(|Difference { file, line, number, function, message }| {
            json!({ "file": file, "line": line, "call": number, "function": function, "message": message })
        });
        let skipped = self.skipped_by_function.iter().map(|(function, SkippedCalls { count, reason })| {
            json!({ "function": function, "count": count, "why": reason })
        });
        json!({
            "results": result_source,
            "findings": Vec::from_iter(findings),
            "agree": self.match_count,
            "differ": self.difference_count,
            "differences": Vec::from_iter(differences),
            "unchecked": Vec::from_iter(skipped),
        })
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { match_count, difference_count, differences, skipped_by_function, findings } = self;
        for (function, SkippedCalls { count, reason }) in skipped_by_function {
            writeln!(out, "not checked: {function} ({count}): {}", EscapedText(reason))?;
        }
        for Difference { file, number, function, message, .. } in differences {
            writeln!(out, "{}: {function} (call {number}): {}", EscapedText(file), EscapedText(message))?;
        }
        for TraceDiagnostic { file, diagnostic: report } in findings {
            writeln!(out, "{}: {report}", EscapedText(&file.to_string_lossy()))?;
        }
        let skipped_count: u64 = skipped_by_function.values().map(|calls| calls.count).sum();
        writeln!(
            out,
            "{match_count} agree, {difference_count} differ, {skipped_count} not checked; findings: {}",
            findings.len()
        )
    }
}
