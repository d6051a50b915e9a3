//! The process-wide sink, which suppresses and deduplicates diagnostics and then delivers them to stderr, the
//! findings file and the report file. It retains those that no `cutape` command receives, for the test harness.

use std::{
    env,
    fmt::Display,
    io::{self, Write},
    sync::LazyLock,
};

use cutape_api::Hash;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    Diagnostic, FileId, Label, ReportEvent, Severity, Suppression, environment, label::NameRecovery,
    missing_results::MissingResults, report_file::append_json_line,
};

/// The exit code of a run whose program succeeded, but in which cutape reported an error.
pub const FAILURE_EXIT_CODE: u8 = 86;

/// Bounds memory use. Beyond this count, an error is retained only if the last retained diagnostic is not one.
const MAX_RETAINED_COUNT: usize = 10_000;

#[derive(Default)]
struct Sink {
    /// The diagnostics that were not written to the report file of a `cutape` command.
    retained: Vec<Diagnostic>,
    /// The first diagnostic for each deduplication key.
    first_occurrences: FxHashMap<Hash, FirstOccurrence>,
    missing_results: MissingResults,
    /// `None` until they are set, or read from the environment.
    suppressions: Option<Vec<Suppression>>,
    /// The `suppressions` that have matched a diagnostic.
    matched_suppressions: Vec<Suppression>,
    /// Whether diagnostics are only retained, and not written anywhere.
    is_quiet: bool,
}

struct FirstOccurrence {
    /// The insertion order in `first_occurrences`.
    index: usize,
    diagnostic: Diagnostic,
}

static SINK: LazyLock<Mutex<Sink>> = LazyLock::new(Mutex::default);

impl Diagnostic {
    /// Reports the diagnostic, unless it is suppressed or duplicates an earlier one.
    pub fn emit(mut self) {
        let mut sink = SINK.lock();
        if sink.match_suppressions(&self)
            || self.causality.is_some_and(|link| sink.missing_results.fold_error(link))
        {
            return;
        }
        if !sink.is_quiet && self.severity != Severity::Note {
            self.label = Label::get_current(NameRecovery::Backtrace);
        }
        let next_index = sink.first_occurrences.len();
        let create_entry = || FirstOccurrence { index: next_index, diagnostic: self.clone() };
        match self
            .get_deduplication_key()
            .map(|key| sink.first_occurrences.entry(key).or_insert_with(create_entry))
        {
            Some(first) if first.index < next_index => first.diagnostic.repeats += 1,
            _ => sink.deliver(self),
        }
    }
}

impl Sink {
    /// Returns whether a suppression matches `diagnostic`, and records each one that does.
    fn match_suppressions(&mut self, diagnostic: &Diagnostic) -> bool {
        if diagnostic.kind.is_none() {
            return false;
        }
        let matching = Vec::from_iter(
            self.load_suppressions().iter().filter(|suppression| suppression.matches(diagnostic)).cloned(),
        );
        for suppression in &matching {
            if !self.matched_suppressions.contains(suppression) {
                self.matched_suppressions.push(suppression.clone());
                ReportEvent::SuppressionMatched(suppression.to_string()).append();
            }
        }
        !matching.is_empty()
    }

    fn load_suppressions(&mut self) -> &[Suppression] {
        if self.suppressions.is_none() {
            let report_error = |message| self.deliver(Diagnostic::new(Severity::Error, None, message));
            self.suppressions =
                Some(Suppression::from_environment().map_err(report_error).unwrap_or_default());
        }
        self.suppressions.as_deref().unwrap_or_default()
    }

    fn deliver(&mut self, diagnostic: Diagnostic) {
        let mut is_delivered = false;
        if !self.is_quiet {
            // A single write keeps the lines of parallel tests from interleaving. A closed stderr is ignored, as the
            // exit code still reports the error.
            // The harness shows a test's output under its name, and decides which of its findings fail it.
            let is_harness_test = env::var_os(environment::TEST).is_some();
            let label = diagnostic.label.as_ref().filter(|_| !is_harness_test);
            let text = diagnostic.to_string() + &label.map_or_default(|label| format!("\n  {label}"));
            _ = io::stderr().write_all(format!("cutape: {text}\n").as_bytes());
            if let Some(Err(error)) =
                env::var_os(environment::FINDINGS).map(|path| append_json_line(&path, true, &diagnostic))
            {
                _ = writeln!(io::stderr(), "cutape: cannot write to {}: {error}", environment::FINDINGS);
            }
            let stderr = FileId::from_stream(io::stderr());
            is_delivered = !is_harness_test
                && ReportEvent::Diagnostic { severity: diagnostic.severity, text, stderr }.append();
        }
        let has_capacity = self.retained.len() < MAX_RETAINED_COUNT
            || (diagnostic.is_error() && !self.retained.last().is_some_and(Diagnostic::is_error));
        if !is_delivered && has_capacity {
            self.retained.push(diagnostic);
        }
    }
}

/// Reports a diagnostic that has no kind, because it is not a bug in the program.
pub fn report(severity: Severity, message: impl Display) {
    Diagnostic::new(severity, None, message).emit();
}

/// Reports an error that terminates the process. It is printed even in quiet mode, as no harness will collect it.
pub fn report_fatal(message: impl Display) {
    SINK.lock().is_quiet = false;
    report(Severity::Error, message);
}

/// Makes the sink only retain later diagnostics, and not write them anywhere.
pub fn enable_quiet_mode() {
    SINK.lock().is_quiet = true;
}

/// Overrides the suppressions in the environment.
pub fn set_suppressions(suppressions: Vec<Suppression>) {
    SINK.lock().suppressions = Some(suppressions);
}

/// Returns whether a suppression matches `diagnostic`, for a finding that is not emitted. A match is recorded.
pub fn match_suppressions(diagnostic: &Diagnostic) -> bool {
    SINK.lock().match_suppressions(diagnostic)
}

/// Returns the suppressions that have matched no diagnostic in this process.
pub fn get_unmatched_suppressions() -> Vec<Suppression> {
    let mut sink = SINK.lock();
    let mut suppressions = sink.load_suppressions().to_vec();
    suppressions.retain(|suppression| !sink.matched_suppressions.contains(suppression));
    suppressions
}

pub fn has_undelivered_error() -> bool {
    SINK.lock().retained.iter().any(Diagnostic::is_error)
}

pub fn get_retained_count() -> usize {
    SINK.lock().retained.len()
}

/// Removes and returns the retained diagnostics from `start_index` on.
pub fn take_retained(start_index: usize) -> Vec<Diagnostic> {
    let retained = &mut SINK.lock().retained;
    retained.split_off(start_index.min(retained.len()))
}

/// Returns the first occurrence of each diagnostic, with its repeat count, and resets deduplication.
pub fn take_first_occurrences() -> Vec<Diagnostic> {
    let mut occurrences = Vec::from_iter(std::mem::take(&mut SINK.lock().first_occurrences).into_values());
    occurrences.sort_unstable_by_key(|occurrence| occurrence.index);
    occurrences.into_iter().map(|occurrence| occurrence.diagnostic).collect()
}

/// Reports a note for each error that later errors were folded under, and resets that folding.
pub fn report_folded_errors() {
    let missing_results = std::mem::take(&mut SINK.lock().missing_results);
    missing_results.format_notes().for_each(|note| report(Severity::Note, note));
}

/// Reports a note with the repeat count of each diagnostic that had duplicates.
pub fn report_repeat_counts() {
    report_folded_errors();
    for Diagnostic { kind, calls, repeats, .. } in
        take_first_occurrences().into_iter().filter(|first| first.repeats > 0)
    {
        let origin = calls
            .first()
            .map_or_else(String::new, |first| format!(" of {} (call {})", first.function, first.call));
        let kind = kind.expect("only a diagnostic with a `kind` has a deduplication key");
        report(Severity::Note, format_args!("the {kind} finding{origin} came {repeats} more times"));
    }
}
