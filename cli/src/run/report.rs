//! What the processes of a run have reported, and the summary that the wrapper prints from it.

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::Path,
};

use cutape_control::Injection;
use cutape_diagnostics::{
    FileId, ReportEvent, Severity, Suppression,
    rejections::{RejectedCall, read_rejections},
};
use cutape_inspect::EscapedText;

use crate::terminal::print_message;

const MAX_REPEATED_COUNT: usize = 20;
const MAX_REASON_COUNT: usize = 5;

pub struct RunReport {
    events: Vec<ReportEvent>,
    rejections: Vec<RejectedCall>,
}

impl RunReport {
    pub fn read(report_path: &Path) -> io::Result<Self> {
        Ok(Self { events: ReportEvent::read_all(report_path)?, rejections: read_rejections(report_path)? })
    }

    pub fn count_diagnostics(&self, expected: Severity) -> usize {
        let has_severity = |event: &&ReportEvent| matches!(event, ReportEvent::Diagnostic { severity, .. } if *severity == expected);
        self.events.iter().filter(has_severity).count()
    }

    /// Prints the diagnostics that a process did not write to this process's stdout or stderr, as under a test runner
    /// that captures output. Captured notes are omitted if the command `has_succeeded`.
    pub fn print_unseen_diagnostics(&self, has_succeeded: bool) {
        let own_streams = [FileId::from_stream(io::stderr()), FileId::from_stream(io::stdout())];
        let (mut printed_texts, mut captured) = (HashSet::new(), Vec::new());
        // A process may have shown the same text as one whose output was captured.
        printed_texts.extend(self.events.iter().filter_map(|event| match event {
            ReportEvent::Diagnostic { text, stderr: stream @ Some(_), .. }
                if own_streams.contains(stream) =>
            {
                Some(text)
            }
            _ => None,
        }));
        for event in &self.events {
            if let ReportEvent::Diagnostic { severity, text, stderr } = event
                && printed_texts.insert(text)
            {
                match stderr {
                    None => print_message(text),
                    Some(_) if *severity == Severity::Note && has_succeeded => {}
                    Some(_) => captured.push((*severity, text)),
                }
            }
        }
        if !captured.is_empty() {
            print_message("note: the command captured or redirected the following messages");
        }
        if captured.len() > MAX_REPEATED_COUNT {
            captured.sort_by_key(|(severity, _)| std::cmp::Reverse(*severity));
        }
        captured.iter().take(MAX_REPEATED_COUNT).for_each(|(_, text)| print_message(text));
        if let Some(omitted_count @ 1..) = captured.len().checked_sub(MAX_REPEATED_COUNT) {
            print_message(format_args!(
                "note: {omitted_count} more are omitted; --findings FILE saves all of them"
            ));
        }
    }

    /// Prints the reasons for the latest error statuses, one of which may be why the command failed.
    pub fn print_latest_reasons(&self) {
        let latest = &self.rejections[self.rejections.len().saturating_sub(MAX_REASON_COUNT)..];
        let lines = String::from_iter(latest.iter().map(|call| format!("\n{call}").replace('\n', "\n  ")));
        if !lines.is_empty() {
            print_message(format_args!("note: the command failed, and its latest CUDA errors were:{lines}"));
        }
    }

    /// Prints an error for each of `injections` that made no call fail in any process, and returns their number.
    pub fn report_unfired_injections(&self, injections: &[Injection]) -> usize {
        let mut max_call_counts = BTreeMap::<String, u64>::new();
        for event in &self.events {
            let ReportEvent::CallCounts(call_counts) = event else { continue };
            // Each process numbers its calls from 1.
            for (function, count) in call_counts {
                let max_count = max_call_counts.entry(function.clone()).or_default();
                *max_count = (*max_count).max(*count);
            }
        }
        let has_fired = |injection: &Injection| {
            let function = injection.function.clone().unwrap_or_default();
            self.events.contains(&ReportEvent::InjectionFired { function, nth: injection.nth })
        };
        let unfired = Vec::from_iter(injections.iter().filter(|injection| !has_fired(injection)));
        for injection in &unfired {
            print_message(format_args!("error: --fail: {}", injection.describe_unfired(&max_call_counts)));
        }
        unfired.len()
    }

    pub fn print_unmatched_suppressions(&self, suppressions: &[Suppression]) {
        let mut rules = Vec::from_iter(suppressions.iter().map(Suppression::to_string));
        rules.retain(|rule| !self.events.contains(&ReportEvent::SuppressionMatched(rule.clone())));
        if !rules.is_empty() {
            print_message(format_args!(
                "note: --allow matched no finding for {}",
                EscapedText(&rules.join(", "))
            ));
        }
    }
}
