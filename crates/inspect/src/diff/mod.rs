//! Compares two traces by their normalized calls.
//!
//! Each thread is reduced to a hash chain with one hash per step (see `steps`). Processes, and then threads, are
//! paired by their chains, so neither their numbers nor their interleaving affect the result. The report then
//! reads the trace again for the steps around the first divergence.

mod library_calls;
mod pairing;
mod report;
mod steps;
mod teardown;

use std::{path::PathBuf, thread};

use cutape_api::ThreadNumber;
use cutape_trace::{Payloads, Process, Trace, TraceError};
use pairing::{Similarity, pair_unequal_items};
pub use report::Difference;
use rustc_hash::FxHashMap;
use steps::{Step, StepNormalizer};

/// Selects the parts of each call that must be equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComparisonScope {
    /// The function, the inputs and the status.
    Calls,
    /// The parts of `Calls`, the outputs, and the bytes written to host memory.
    CallsAndResults,
}

struct ThreadChain {
    thread: ThreadNumber,
    /// The `prefix_hash` of each step.
    prefix_hashes: Vec<u64>,
    /// The trace line of each step.
    lines: Vec<u32>,
}

impl Similarity for ThreadChain {
    fn get_fingerprint(&self) -> u64 {
        self.prefix_hashes.last().copied().unwrap_or(0)
    }

    /// Returns the length of the common prefix, which it finds by binary search.
    fn compute_similarity(&self, other: &Self) -> usize {
        let (mut low, mut high) = (0, self.prefix_hashes.len().min(other.prefix_hashes.len()));
        while low < high {
            let middle = low.midpoint(high);
            if self.prefix_hashes[middle] == other.prefix_hashes[middle] {
                low = middle + 1
            } else {
                high = middle
            }
        }
        low
    }
}

struct ProcessChains {
    file: PathBuf,
    payloads: Payloads,
    chains: Vec<ThreadChain>,
}

impl Similarity for ProcessChains {
    fn get_fingerprint(&self) -> u64 {
        self.chains.iter().map(ThreadChain::get_fingerprint).fold(0, u64::wrapping_add)
    }

    fn compute_similarity(&self, other: &Self) -> usize {
        const MAX_SAMPLED_THREADS: usize = 8;
        let get_max_similarity = |chain: &ThreadChain| {
            let candidates = other.chains.iter().take(MAX_SAMPLED_THREADS);
            candidates.map(|candidate| chain.compute_similarity(candidate)).max()
        };
        self.chains.iter().take(MAX_SAMPLED_THREADS).filter_map(get_max_similarity).sum()
    }
}

fn read_chains(trace: Option<&Trace>, scope: ComparisonScope) -> Result<Vec<ProcessChains>, TraceError> {
    let Some(trace) = trace else { return Ok(Vec::new()) };
    let mut processes = Vec::new();
    for process in trace.open_processes() {
        let Process { mut calls, .. } = process?;
        let mut normalizer = StepNormalizer::new(scope);
        let (mut chains, mut chain_indices) = (Vec::new(), FxHashMap::default());
        // The chain index and the line of each step in the final run of primary context releases.
        let mut trailing_releases = Vec::new();
        let mut add_step = |step: Step| {
            let index = *chain_indices.entry(step.thread).or_insert_with(|| {
                chains.push(ThreadChain {
                    thread: step.thread,
                    prefix_hashes: Vec::new(),
                    lines: Vec::new(),
                });
                chains.len() - 1
            });
            chains[index].prefix_hashes.push(step.prefix_hash);
            chains[index].lines.push(step.line.try_into().unwrap_or(u32::MAX));
            match step.is_primary_release {
                true => trailing_releases.push((index, step.line)),
                // The steps of a teardown arrive after those that other threads made later.
                false => trailing_releases.retain(|(_, line)| *line > step.line),
            }
        };
        for entry in &mut calls {
            let (line, call) = entry?;
            normalizer.apply_call(line, &call, false, &mut add_step);
        }
        normalizer.finish(&mut add_step);
        for (index, _) in
            trailing_releases.into_iter().rev().take(normalizer.library_calls.primary_retain_count)
        {
            chains[index].prefix_hashes.pop();
            chains[index].lines.pop();
        }
        chains.retain(|chain| !chain.lines.is_empty());
        if !chains.is_empty() {
            processes.push(ProcessChains { file: calls.path, payloads: trace.payloads.clone(), chains });
        }
    }
    Ok(processes)
}

/// Returns the first difference, with `context_len` steps before and after it. A trace that is `None` is treated as
/// a run with no calls.
pub fn compare_traces(
    traces: [Option<&Trace>; 2],
    scope: ComparisonScope,
    context_len: usize,
) -> Result<Option<Difference>, TraceError> {
    let (left, right) = thread::scope(|threads| {
        let right = threads.spawn(|| read_chains(traces[1], scope));
        (
            read_chains(traces[0], scope),
            right.join().expect("read_chains returns its errors and does not panic"),
        )
    });
    let (left, right) = (left?, right?);
    let mut divergences = pair_unequal_items(&left, &right).into_iter().flat_map(|processes| {
        let [left_chains, right_chains] =
            processes.map(|process| process.map_or(&[][..], |process| &process.chains));
        let pairs = pair_unequal_items(left_chains, right_chains).into_iter();
        let mut divergences: Vec<_> = pairs.map(|chains| Divergence::new(processes, chains)).collect();
        // A difference in one thread changes the identities of the objects that other threads use, so the earliest
        // divergence is the cause.
        divergences.sort_by_key(Divergence::get_line);
        divergences
    });
    let Some(first) = divergences.next() else { return Ok(None) };
    Difference::new(&first, divergences.count(), scope, context_len).map(Some)
}

/// A pair of threads that differ. An element is `None` if that trace has no matching thread or process.
struct Divergence<'a> {
    processes: [Option<&'a ProcessChains>; 2],
    chains: [Option<&'a ThreadChain>; 2],
    common_prefix_len: usize,
}

impl<'a> Divergence<'a> {
    fn new(processes: [Option<&'a ProcessChains>; 2], chains: [Option<&'a ThreadChain>; 2]) -> Self {
        let common_prefix_len =
            chains[0].zip(chains[1]).map_or(0, |(left, right)| left.compute_similarity(right));
        Self { processes, chains, common_prefix_len }
    }

    fn get_line(&self) -> Option<u32> {
        let lines = &self.chains[0].or(self.chains[1])?.lines;
        lines.get(self.common_prefix_len).or(lines.last()).copied()
    }
}
