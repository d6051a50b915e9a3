//! Computes a trace's statistics: call counts, transferred bytes, peak memory and redundant work.

mod report;
mod waste;

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use cutape_api::{Call, FUNCTIONS, Function, KernelName, Library, Semantics};
use cutape_trace::{EndStatus, Process, Trace};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use waste::{WasteDetector, WasteKind, WasteStats};

use crate::{
    Error,
    activity::{
        ActivityTracker, CallEffects, CallPosition, Direction, MemoryClass, Transfer, has_failed,
        is_not_ready, visit_transfers,
    },
};

/// A run-length encoded query counts once per repetition. Only `nested_calls` and `memory` include the calls
/// that NVIDIA's libraries make. The field names are the keys of `stats --json`.
#[derive(Default, Serialize)]
pub struct Stats {
    processes: u64,
    incomplete_processes: u64,
    threads: u64,
    calls: u64,
    failed_calls: u64,
    /// The calls whose error status indicates no problem, other than polls. They are not in `failed_calls`.
    expected_failures: u64,
    nested_calls: u64,
    /// Sorted by descending call count.
    functions: Vec<FunctionCount>,
    kernels: Vec<KernelCount>,
    #[serde(rename = "moved")]
    transfers: BTreeMap<Direction, TransferStats>,
    memory: BTreeMap<MemoryClass, MemoryStats>,
    waste: BTreeMap<WasteKind, WasteStats>,
}

#[derive(Serialize)]
struct FunctionCount {
    name: &'static str,
    calls: u64,
    failed: u64,
}

#[derive(Serialize)]
struct KernelCount {
    /// The name in the module.
    name: String,
    /// It includes the parameter types only if another kernel has the same name.
    demangled: String,
    launches: u64,
}

#[derive(Default, Serialize)]
struct TransferStats {
    transfers: u64,
    bytes: u64,
    pageable_bytes: u64,
}

#[derive(Default, Serialize)]
struct MemoryStats {
    allocations: u64,
    bytes: u64,
    /// The maximum that any one process had allocated at a time.
    peak_bytes: u64,
    peak_at: Option<TracePosition>,
    bytes_left_at_end: u64,
}

#[derive(Clone, Copy, Serialize)]
struct TracePosition {
    /// The one-based index into the trace's files.
    process: usize,
    #[serde(flatten)]
    call: CallPosition,
}

/// The sum saturates, because a program may pass any size.
fn add_saturating(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

impl Stats {
    pub fn from_trace(trace: &Trace) -> Result<Self, Error> {
        let functions =
            FUNCTIONS.iter().map(|function| FunctionCount { name: function.name, calls: 0, failed: 0 });
        let mut stats = Self { functions: functions.collect(), ..Self::default() };
        let mut kernels = FxHashMap::default();
        for (number, process) in (1..).zip(trace.open_processes()) {
            stats.count_process(number, process?, &mut kernels)?;
        }
        stats.functions.retain(|function| function.calls > 0);
        stats.functions.sort_by_key(|function| (Reverse(function.calls), function.name));
        stats.calls = stats.functions.iter().map(|function| function.calls).sum();
        stats.failed_calls = stats.functions.iter().map(|function| function.failed).sum();
        let mut overload_counts = FxHashMap::<String, usize>::default();
        for symbol in kernels.keys() {
            *overload_counts.entry(KernelName::new(symbol).name().into()).or_default() += 1;
        }
        let kernels = kernels.into_iter().map(|(symbol, launches)| {
            let name = KernelName::new(&symbol);
            let demangled = if overload_counts[name.name()] > 1 { name.signature() } else { name.name() };
            KernelCount { name: symbol.to_string(), demangled: demangled.into(), launches }
        });
        stats.kernels = kernels.collect();
        stats.kernels.sort_by(|a, b| b.launches.cmp(&a.launches).then(a.name.cmp(&b.name)));
        Ok(stats)
    }

    fn count_process(
        &mut self,
        number: usize,
        Process { mut calls, .. }: Process,
        kernels: &mut FxHashMap<Arc<str>, u64>,
    ) -> Result<(), Error> {
        let (mut activity, mut detector, mut threads) =
            (ActivityTracker::default(), WasteDetector::default(), FxHashSet::default());
        for entry in &mut calls {
            let (line, call) = entry?;
            let (position, effects) = (
                TracePosition { process: number, call: CallPosition { call: call.number, line } },
                activity.apply_call(line, &call),
            );
            self.count_memory(position, &effects, &activity);
            if call.is_nested {
                self.nested_calls += call.repeat_count;
            } else if call.function.library != Library::Cutape {
                threads.insert(call.thread);
                let direction = self.count_call(&call, &activity);
                detector.apply_call(position, &call, &effects, direction, &mut self.waste);
                if let Some(kernel) =
                    call.kernel_name.filter(|_| call.function.semantics == Semantics::Launch)
                {
                    *kernels.entry(kernel).or_default() += u64::from(effects.is_enqueued);
                }
            }
        }
        for allocation in activity.allocations.iter() {
            add_saturating(
                &mut self.memory.entry(allocation.class).or_default().bytes_left_at_end,
                allocation.size,
            );
        }
        self.processes += 1;
        self.incomplete_processes += u64::from(calls.ending == EndStatus::Incomplete);
        self.threads += threads.len() as u64;
        Ok(())
    }

    /// The counts of functions that are newer than the table follow those of the table.
    fn get_function_index(&mut self, function: &Function) -> usize {
        if function.is_in_table() {
            return function.index;
        }
        self.functions.iter().rposition(|count| count.name == function.name).unwrap_or_else(|| {
            self.functions.push(FunctionCount { name: function.name, calls: 0, failed: 0 });
            self.functions.len() - 1
        })
    }

    /// Returns the direction of the last transfer that `call` performs, if any.
    fn count_call(&mut self, call: &Call, activity: &ActivityTracker) -> Option<Direction> {
        let index = self.get_function_index(call.function);
        let function = &mut self.functions[index];
        function.calls += call.repeat_count;
        function.failed += if has_failed(call) { call.repeat_count } else { 0 };
        if !call.succeeded() && !has_failed(call) && !is_not_ready(call) {
            self.expected_failures += call.repeat_count;
        }
        let mut last_direction = None;
        visit_transfers(call, &activity.allocations, |Transfer { direction, bytes, is_pageable }| {
            let stats = self.transfers.entry(direction).or_default();
            stats.transfers += 1;
            add_saturating(&mut stats.bytes, bytes);
            add_saturating(&mut stats.pageable_bytes, if is_pageable { bytes } else { 0 });
            last_direction = Some(direction);
        });
        last_direction
    }

    fn count_memory(&mut self, position: TracePosition, effects: &CallEffects, activity: &ActivityTracker) {
        let Some(allocation) = effects.allocated else { return };
        let (stats, allocated_bytes) = (
            self.memory.entry(allocation.class).or_default(),
            activity.allocations.bytes_by_class[allocation.class as usize],
        );
        stats.allocations += 1;
        add_saturating(&mut stats.bytes, allocation.size);
        if allocated_bytes > stats.peak_bytes {
            (stats.peak_bytes, stats.peak_at) = (allocated_bytes, Some(position));
        }
    }
}
