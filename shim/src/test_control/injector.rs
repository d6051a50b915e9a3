//! Fault injection: makes selected calls fail before they reach the driver or the model.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
};

use cutape_api::{Function, Returns, Status};
use cutape_control::{Injection, InjectionResult, get_default_failure_status, strip_version_suffix};
use cutape_diagnostics::{ReportEvent, Severity, report};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::dispatch::get_current_thread;

#[derive(Default)]
pub struct Injector {
    /// False until the first injection, so that calls need not take the lock.
    is_active: AtomicBool,
    state: Mutex<InjectorState>,
}

#[derive(Default)]
struct InjectorState {
    rules: Vec<Rule>,
    /// The number of injections that the test has added.
    added_count: u64,
    /// The calls since the first injection.
    call_counts: CallCounts,
    /// The threads that block forever at their next call, because the harness has abandoned their test.
    abandoned_threads: Vec<u32>,
}

struct Rule {
    injection: Injection,
    progress: InjectionResult,
    /// The value of `added_count` before the test added the rule, or `None` for a `--fail` option.
    test_index: Option<u64>,
    /// The value of `InjectorState::call_counts` when the rule was added.
    earlier_call_counts: CallCounts,
}

/// The number of calls of each function, by its name with no version suffix.
#[derive(Clone, Default)]
struct CallCounts(FxHashMap<&'static str, u64>);

impl CallCounts {
    fn subtract(&self, earlier: &Self) -> BTreeMap<String, u64> {
        let differences =
            self.0.iter().map(|(name, count)| (name.to_string(), count - earlier.0.get(name).unwrap_or(&0)));
        differences.filter(|(_, count)| *count > 0).collect()
    }
}

impl Injector {
    /// Adds an injection for the running test.
    pub fn push_injection(&self, injection: Injection) {
        let state = &mut *self.state.lock();
        self.push_rule(state, injection, Some(state.added_count));
        state.added_count += 1;
    }

    /// Adds the injection of a `--fail` option, which need fire in only one of the run's processes.
    pub fn push_wrapper_injection(&self, injection: Injection) {
        self.push_rule(&mut self.state.lock(), injection, None);
    }

    fn push_rule(&self, state: &mut InjectorState, injection: Injection, test_index: Option<u64>) {
        let earlier_call_counts = state.call_counts.clone();
        state.rules.push(Rule {
            injection,
            progress: InjectionResult::default(),
            test_index,
            earlier_call_counts,
        });
        self.is_active.store(true, Ordering::Relaxed);
    }

    pub fn get_added_count(&self) -> u64 {
        self.state.lock().added_count
    }

    /// Removes the latest injection that has no function name, and returns what it has counted and injected.
    pub fn pop_unnamed_injection(&self) -> InjectionResult {
        let rules = &mut self.state.lock().rules;
        let index = rules.iter().rposition(|rule| rule.injection.function.is_none());
        index.map(|index| rules.remove(index).progress).unwrap_or_default()
    }

    /// Removes the named injections that the test added after the first `added_count`. Returns an error message for
    /// each one that has not fired.
    pub fn take_unfired(&self, added_count: u64) -> Vec<String> {
        let InjectorState { rules, call_counts, .. } = &mut *self.state.lock();
        let is_selected =
            |rule: &mut Rule| rule.injection.function.is_some() && rule.test_index >= Some(added_count);
        let unfired = rules.extract_if(.., is_selected).filter(|rule| rule.progress.failed.is_none());
        unfired
            .map(|rule| rule.injection.describe_unfired(&call_counts.subtract(&rule.earlier_call_counts)))
            .collect()
    }

    /// Tells the `cutape` command which functions were called, for its message about a `--fail` that never fired.
    pub fn report_call_counts(&self) {
        let state = self.state.lock();
        if state.rules.iter().any(|rule| rule.test_index.is_none()) {
            ReportEvent::CallCounts(state.call_counts.subtract(&CallCounts::default())).append();
        }
    }

    pub fn abandon_thread(&self, thread_number: u32) {
        self.state.lock().abandoned_threads.push(thread_number);
    }

    /// Counts a call of `function` for each matching injection, and returns the status that it must fail with.
    pub fn inject_failure(&self, function: &Function) -> Option<Status> {
        if !self.is_active.load(Ordering::Relaxed) || function.returns != Returns::Status {
            return None;
        }
        let mut state = self.state.lock();
        if state.abandoned_threads.contains(&get_current_thread().0) {
            drop(state);
            loop {
                std::thread::park();
            }
        }
        let (name, default_status) =
            (strip_version_suffix(function.name), get_default_failure_status(function));
        *state.call_counts.0.entry(name).or_default() += 1;
        let mut failure = None;
        for Rule { injection, progress, test_index, .. } in &mut state.rules {
            let is_fallible = || {
                default_status.is_some() && !injection.skipped.iter().any(|skipped_name| skipped_name == name)
            };
            if injection.function.as_ref().map_or_else(is_fallible, |target_name| target_name == name) {
                progress.call_count += 1;
                if progress.call_count == injection.nth {
                    let status = injection
                        .status
                        .map(Status)
                        .or(default_status)
                        .unwrap_or(function.library.internal_error());
                    let status_name = function.library.statuses().format_value(status.0);
                    report(
                        Severity::Note,
                        format_args!("{} fails with {status_name}, as injected", function.name),
                    );
                    if test_index.is_none() {
                        ReportEvent::InjectionFired { function: name.into(), nth: injection.nth }.append();
                    }
                    (progress.failed, failure) = (Some((function.name.into(), status_name)), Some(status));
                }
            }
        }
        failure
    }
}
