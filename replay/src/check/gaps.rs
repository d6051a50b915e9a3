//! The calls whose effects on device memory a re-execution lacks, and the reason for each.

use std::collections::BTreeMap;

use cutape_api::{Call, CallSite, Semantics};

use crate::error::DisplaySite;

#[derive(Default)]
pub struct Gaps {
    by_number: BTreeMap<u64, Gap>,
}

struct Gap {
    site: CallSite,
    reason: String,
}

impl Gap {
    fn describe(&self) -> String {
        let site = DisplaySite(self.site).to_string();
        format!("{site}: {}", self.reason.strip_prefix(&site).unwrap_or(&self.reason).trim_start())
    }
}

impl Gaps {
    pub fn insert(&mut self, call: &Call, reason: &str) {
        let site = CallSite { number: call.number, function: call.function };
        self.by_number.entry(site.number).or_insert_with(|| Gap { site, reason: reason.into() });
    }

    /// Returns the reason for the call at `site`, and for the first gap, from which later ones often follow.
    fn explain_call(&self, site: CallSite) -> String {
        let first = self.by_number.values().next().filter(|gap| gap.site.number != site.number);
        let gaps = first.into_iter().chain(self.by_number.get(&site.number));
        gaps.map(|gap| format!("\n  {}", gap.describe())).collect()
    }

    pub fn describe_unknown_bytes(&self, writer: CallSite) -> String {
        format!(
            "unknown, because {} could not be re-executed{}",
            DisplaySite(writer),
            self.explain_call(writer)
        )
    }

    /// Describes the kernels and library calls before the call `end` that did not run, if there are any.
    pub fn describe_skipped_computations(&self, end: u64) -> Option<String> {
        use Semantics::{Launch, LaunchGraph, LibraryKernel, UnknownEffects};
        let sites = self.by_number.range(..end).map(|(_, gap)| gap.site);
        let mut skipped = sites.filter(|site| {
            matches!(site.function.semantics, Launch | LaunchGraph | LibraryKernel | UnknownEffects)
        });
        let first = skipped.next()?;
        Some(format!(
            "kernels and library calls that could not be re-executed, and so were not searched for findings and NaNs: {}{}",
            skipped.count() + 1,
            self.explain_call(first)
        ))
    }
}
