//! Folds the errors that follow from a missing result under the error that left the result missing.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::diagnostic::Causality;

const MAX_LISTED_CALLS: usize = 5;

#[derive(Default)]
pub struct MissingResults {
    /// For each call with no result, the call whose error was reported for it.
    reported_calls: FxHashMap<u64, u64>,
    /// The calls that are folded under each reported call.
    folded_calls: BTreeMap<u64, Vec<u64>>,
}

impl MissingResults {
    /// Records an error, and returns true if it follows from one that has been reported.
    pub fn fold_error(&mut self, Causality { call, cause }: Causality) -> bool {
        let reported_call = self.reported_calls.get(&cause).copied().filter(|_| cause != call);
        self.reported_calls.insert(call, reported_call.unwrap_or(call));
        reported_call.map(|reported| self.folded_calls.entry(reported).or_default().push(call)).is_some()
    }

    pub fn format_notes(&self) -> impl Iterator<Item = String> {
        self.folded_calls.iter().map(|(reported, calls)| {
            let listed = Vec::from_iter(calls.iter().take(MAX_LISTED_CALLS).map(u64::to_string)).join(", ");
            let omitted_count = calls.len().checked_sub(MAX_LISTED_CALLS).filter(|count| *count > 0);
            let omitted = omitted_count.map_or_default(|count| format!(" and {count} more"));
            format!("later calls failed because they need the result of call {reported}: {listed}{omitted}")
        })
    }
}
