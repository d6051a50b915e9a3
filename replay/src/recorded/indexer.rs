//! Builds the index by running the calls of a trace through the tracker.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use cutape_api::{
    Address, AllocationId, Blob, Call, CallSite, HandleKind, Hash, Library, Semantics, Snapshot,
    ThreadNumber, Value,
};
use cutape_args::{CallView, FunctionId, Identify, KernelDescribed};
use cutape_ptx::{Polling, StoredContent};
use cutape_trace::{Calls, EndStatus, Payloads, Process, Trace, TraceError};
use cutape_tracker::{
    Backend, ExecutionId, Executor, Exposure, HostEffects, HostRegion, KeyDescription, KeyedOp, Modules,
    Origin, PlanError, ReadPurpose, Segment, Tracker, TrackerView,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    index::{
        CompletionStatus, Fault, Index, OpRecord, PrintfOutput, QueryResult, allocate_execution_id,
        hash_op_keys, hash_query_key,
    },
    prerequisites::WriterCollector,
    ranges::{RecordedRange, RelocatedWord, SnapshotTiming, identify_execution},
};
use crate::error::MissingData;

/// The values of the address-like words that proved to be plain data, by the raw hash of their upload.
pub type FalsePointers = FxHashMap<Hash, Vec<u64>>;

/// Selects the recorded calls to compare with a call that was never recorded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum CallFilter {
    /// The kernel launches or library computations with this `KeyedOp::title`.
    Op(String),
    /// The queries that call this function.
    Query(FunctionId),
}

impl CallFilter {
    pub fn get_name(&self) -> &str {
        match self {
            Self::Op(title) => title,
            Self::Query(id) => id.function().name,
        }
    }
}

pub struct RecordedCall {
    pub file: PathBuf,
    pub description: KeyDescription,
}

/// Adds all processes of `trace` to `index`, and returns the calls that match `filter`.
pub fn index_trace(
    trace: &Trace,
    index: &mut Index,
    false_pointers: &FalsePointers,
    filter: Option<&CallFilter>,
) -> Result<Vec<RecordedCall>, TraceError> {
    let mut matches = Vec::new();
    for (process_index, file) in trace.files.iter().enumerate() {
        let Process { header, mut calls } = Process::open(file)?;
        index.pass_count += 1;
        let mut indexer = Indexer {
            index,
            payloads: &trace.payloads,
            false_pointers,
            filter,
            matches: Vec::new(),
            process_index,
            has_completions: header.version > 1,
            known_pointers: FxHashSet::default(),
            reads: Snapshots::default(),
            writes: Snapshots::default(),
            base_addresses: FxHashMap::default(),
            thread: ThreadNumber(1),
            untracked_writers: WriterCollector::default(),
            have_threads_overlapped: false,
            has_faulted: false,
            error: None,
        };
        let mut tracker = Tracker::new(header.capability(), &format!("process {process_index}"));
        indexer.index_calls(&mut tracker, &mut calls, Process::find_overlapped_waits(file)?)?;
        indexer.untracked_writers.finish(indexer.index, file);
        let descriptions = indexer.matches.into_iter();
        matches
            .extend(descriptions.map(|description| RecordedCall { file: calls.path.clone(), description }));
        if calls.ending == EndStatus::Incomplete {
            index.summary.first_incomplete_file.get_or_insert(process_index);
        }
    }
    Ok(matches)
}

/// Snapshots by address and length. The address is `None` for the call's pageable buffer.
type Snapshots = BTreeMap<(Option<Address>, u64), Arc<Blob>>;

/// The tracker backend that indexes one recorded process.
struct Indexer<'a> {
    index: &'a mut Index,
    payloads: &'a Payloads,
    false_pointers: &'a FalsePointers,
    filter: Option<&'a CallFilter>,
    /// The calls that match `filter`.
    matches: Vec<KeyDescription>,
    process_index: usize,
    /// False for format 1, whose recorder never waited for an operation on its own initiative.
    has_completions: bool,
    /// The addresses that the program has passed to kernels or uploaded.
    known_pointers: FxHashSet<Address>,
    /// The host bytes that the current call read.
    reads: Snapshots,
    /// The host bytes that the current call wrote.
    writes: Snapshots,
    /// The raw addresses of allocations in the recorded process, where `false_pointers` reveals them.
    base_addresses: FxHashMap<AllocationId, u64>,
    /// The thread of the last call of the program.
    thread: ThreadNumber,
    untracked_writers: WriterCollector,
    /// Whether the next completion lacks its results, because another thread ran during it.
    have_threads_overlapped: bool,
    has_faulted: bool,
    /// An error in a `Backend` method, which cannot return it.
    error: Option<TraceError>,
}

impl Indexer<'_> {
    /// `overlapped_waits` has the index of each wait during which other calls were logged. A wait covers only the
    /// calls that were logged before it began, so it is planned at that point.
    fn index_calls(
        &mut self,
        tracker: &mut Tracker,
        calls: &mut Calls,
        mut overlapped_waits: Vec<(usize, Call)>,
    ) -> Result<(), TraceError> {
        let get_begin_index =
            |(index, wait): &(usize, Call)| index.saturating_sub(wait.overlap_count as usize);
        overlapped_waits.sort_by_key(get_begin_index);
        let (mut waits, mut wait_plans) = (overlapped_waits.into_iter().peekable(), FxHashMap::default());
        for (call_index, entry) in calls.enumerate() {
            let (line, call) = &entry?;
            while let Some((wait_index, wait)) = waits.next_if(|wait| get_begin_index(wait) == call_index) {
                wait_plans.insert(wait_index, tracker.plan(&wait));
            }
            let plan = match call.overlap_count {
                0 => tracker.plan(call),
                // A file that is still being written may have grown since it was scanned for waits.
                _ => wait_plans.remove(&call_index).unwrap_or(Err(PlanError::UnknownEffects)),
            };
            let to_entry =
                |snapshot: &Snapshot| ((snapshot.address, snapshot.data.len), snapshot.data.clone());
            self.reads = call.reads.iter().map(to_entry).collect();
            self.writes = call.writes.iter().map(to_entry).collect();
            if call.function.library != Library::Cutape {
                self.thread = call.thread;
            }
            self.index_query(tracker, call, *line);
            tracker.commit(call, &plan, *line, self);
            self.have_threads_overlapped = call.id() == FunctionId::threads_overlapped;
            self.index_device_code(tracker, call);
            if call.function.library == Library::Driver && call.status.is_sticky() {
                self.index_fault(tracker, call);
            }
            self.error.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn index_query(&mut self, tracker: &Tracker, call: &Call, line: u64) {
        use Semantics::{Append, Compile, Create, LibraryKernel, RecordedQuery, Set};
        let semantics = call.function.semantics;
        if call.is_nested
            || !matches!(semantics, RecordedQuery | Create | Set | Append | Compile | LibraryKernel)
        {
            return;
        }
        let Ok(key) = tracker.build_query_key(call) else { return };
        if matches!(self.filter, Some(CallFilter::Query(id)) if *id == call.id()) {
            self.matches.push(key.describe(CallSite { number: line, function: call.function }));
        }
        let results =
            self.index.query_results.entries.entry(hash_query_key(&key, self.has_faulted)).or_default();
        // Only a compilation has inputs that its key omits.
        let is_different = |result: &QueryResult| {
            result.status != call.status
                || (semantics == Compile && (&result.args, &result.includes) != (&call.args, &call.includes))
        };
        if results.iter().all(is_different) {
            results.push(QueryResult::from_call(call));
        }
    }

    /// Indexes the module image that `call` loads, or the kernel parameters that it describes.
    fn index_device_code(&mut self, tracker: &Tracker, call: &Call) {
        self.index.summary.module_failures.index_call(tracker, call);
        if call.function.semantics == Semantics::LoadModule && call.succeeded() {
            self.index
                .loaded_images
                .entries
                .extend(Modules::get_image_argument(call).map(|image| (image.hash, ())));
        }
        if let Some(call) = KernelDescribed::of(call)
            && let Some(function) = call.function().filter(|handle| handle.kind == HandleKind::Function)
            && let (Some(kernel), Value::List(_)) = (tracker.modules.get_kernel(function), call.raw_params())
        {
            self.index
                .kernel_descriptions
                .entries
                .insert(Hash(kernel.fingerprint), QueryResult::from_call(call));
        }
    }

    /// Attributes the first fault of the process to all operations that were unverified when `call` reported it.
    fn index_fault(&mut self, tracker: &Tracker, call: &Call) {
        if std::mem::replace(&mut self.has_faulted, true) {
            return;
        }
        let Index { ops, summary, .. } = self.index;
        let candidate_keys: Vec<_> =
            tracker.streams.iter_unawaited().map(|execution| execution.key.0).collect();
        for key in &candidate_keys {
            if let Some(op) = ops.get(Hash(*key)).filter(|op| op.completion == CompletionStatus::Unverified) {
                op.completion = CompletionStatus::FaultCandidate(summary.faults.len() as u32);
            }
        }
        summary.faults.push(Fault { status: call.status.0, candidate_keys });
    }

    /// Classifies a word of the result `segment` that the recorder interpreted as `address`.
    fn classify_word(&self, view: TrackerView, segment: &Segment, address: Address) -> RelocatedWord {
        let Address { allocation, offset } = address;
        let canonical = view.memory.canonicalize(allocation);
        // Plain data does not equal one particular address by chance.
        let is_address = segment.source.content == StoredContent::Addresses
            || offset == 0
            || self.known_pointers.contains(&address);
        match segment.iter_targets().position(|target| view.memory.canonicalize(target) == canonical) {
            Some(target_index) if is_address => RelocatedWord::Address { target_index, offset },
            Some(_) => RelocatedWord::Ambiguous,
            None => match self.base_addresses.get(&allocation) {
                Some(base) => RelocatedWord::Literal(base.wrapping_add(offset)),
                None => RelocatedWord::Erased,
            },
        }
    }

    /// Indexes the results among `segments`. Returns false if the current call has no bytes for `region`.
    fn index_results(
        &mut self,
        view: TrackerView,
        region: &HostRegion,
        segments: &[Segment],
        timing: SnapshotTiming,
    ) -> bool {
        let blob = self.writes.get(&(region.address(), region.size()));
        let Some(blob) = blob.filter(|blob| blob.is_stored || blob.bytes.is_some()) else { return false };
        for (blob_offset, segment) in
            Segment::iter_with_offsets(segments).filter(|(_, segment)| segment.len > 0)
        {
            let Origin::Result { execution, targets } = &segment.source.origin else { continue };
            // The recorder could not symbolize an address in an allocation that had been freed.
            if segment.source.content == StoredContent::Addresses
                && targets.iter().any(|target| view.memory.get(*target).is_none())
            {
                continue;
            }
            let [start, end] = [blob_offset, blob_offset + segment.len]
                .map(|bound| blob.relocations.partition_point(|relocation| relocation.offset < bound));
            let relocations = blob.relocations[start..end].iter().map(|relocation| {
                (
                    segment.offset + relocation.offset - blob_offset,
                    self.classify_word(view, segment, relocation.target),
                )
            });
            let variant = Vec::from_iter(
                segment
                    .source
                    .variant
                    .iter()
                    .map(|execution| identify_execution(self.process_index, *execution)),
            );
            let range = RecordedRange {
                start: segment.offset,
                len: segment.len,
                blob: blob.clone(),
                blob_offset,
                relocations: relocations.collect(),
                process_index: self.process_index,
                occurrence: execution.map_or(0, |execution| execution.occurrence),
                timing,
                prerequisites: self.untracked_writers.find_prerequisites(self.index, self.thread, || {
                    segment.source.created_by.map(|site| site.number)
                }),
                variants: Arc::new((!variant.is_empty()).then_some(variant).into_iter().collect()),
            };
            self.index.results.entries.entry(segment.source.id).or_default().insert(range);
        }
        true
    }

    /// Returns the data that the trace lacks for an operation with these `effects`, until a completion covers it.
    fn find_missing_data(&self, effects: HostEffects) -> Option<MissingData> {
        match effects {
            HostEffects::NONE => None,
            _ if self.has_completions => Some(MissingData::Completion),
            HostEffects { prints: true, .. } => Some(MissingData::PrintfOutput),
            HostEffects { polling: Polling::Explicit, .. } => Some(MissingData::PolledInput),
            _ => None,
        }
    }
}

impl Executor for Indexer<'_> {}

impl Backend for Indexer<'_> {
    fn read_host(&mut self, _: TrackerView, region: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
        let blob = self.reads.get(&(region.address(), region.size()))?;
        let Some(raw_hash) = blob.raw_hash else {
            self.index.plain_uploads.entries.insert(blob.hash, ());
            return Some(blob.clone());
        };
        let list_offsets = || blob.relocations.iter().map(|relocation| relocation.offset).collect();
        self.index.ambiguous_uploads.entries.entry(raw_hash).or_insert_with(list_offsets);
        let Some(words) = self.false_pointers.get(&raw_hash) else {
            // A replay finds the key of this upload only if its own words are the same symbolic addresses.
            self.known_pointers.extend(blob.relocations.iter().map(|relocation| relocation.target));
            return Some(blob.clone());
        };
        if self.index.ambiguous_uploads.entries[&raw_hash] == list_offsets() {
            let addresses = blob.relocations.iter().map(|relocation| relocation.target).zip(words);
            self.base_addresses.extend(
                addresses.map(|(address, word)| (address.allocation, word.wrapping_sub(address.offset))),
            );
        }
        Some(Arc::new(blob.without_relocations()))
    }

    fn write_host(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment]) {
        self.index_results(view, region, segments, SnapshotTiming::Immediate);
    }

    fn flush_write(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment], _: u64) {
        let timing =
            if self.has_completions { SnapshotTiming::WaitAfterStall } else { SnapshotTiming::Format1Wait };
        self.index_results(view, region, segments, timing);
    }

    fn expose_write(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment]) -> Exposure {
        match self.index_results(view, region, segments, SnapshotTiming::Immediate) {
            true => Exposure::Exposed { bytes: Arc::default(), is_provisional: false },
            false => Exposure::Declined,
        }
    }

    fn was_read_from_host(&mut self, region: &HostRegion) -> bool {
        let Some(address) = region.address().filter(|_| self.has_completions) else { return false };
        let to_key = |offset| (Some(address.allocation.with_offset(offset)), 0);
        let reads_before_end = self.reads.range(to_key(0)..to_key(address.offset + region.size()));
        reads_before_end.rev().any(|((start, len), _)| {
            start.is_some_and(|start| start.offset.saturating_add(*len) > address.offset)
        })
    }

    fn on_completed(&mut self, executions: &[(ExecutionId, HostEffects)], printf_text: Option<&Arc<Blob>>) {
        for (execution, effects) in
            executions.iter().filter(|(_, effects)| !effects.prints || printf_text.is_some())
        {
            let missing_data = &mut self.index.ops.entries.entry(execution.key).or_default().missing_data;
            *missing_data = missing_data.and(
                (self.have_threads_overlapped && effects.writes).then_some(MissingData::OverlappingThread),
            );
        }
        let printing = Vec::from_iter(
            executions.iter().filter(|(_, effects)| effects.prints).map(|(execution, _)| *execution),
        );
        let Some(text) = printf_text.filter(|_| !printing.is_empty()) else { return };
        // The text of several kernels cannot be split between them, unless it is empty.
        for group in printing.chunks(if text.len == 0 { 1 } else { printing.len() }) {
            let outputs = self.index.printf_outputs.entries.entry(hash_op_keys(group)).or_default();
            if outputs.first().is_none_or(|first| first.text.hash != text.hash) {
                outputs.push(PrintfOutput { occurrence: group[0].occurrence, text: text.clone() });
            }
        }
    }

    fn execute_keyed_op(&mut self, op: &KeyedOp) -> Option<ExecutionId> {
        if matches!(self.filter, Some(CallFilter::Op(title)) if title == op.name()) {
            self.matches.push(op.describe());
        }
        if op.may_store_addresses() {
            self.known_pointers.extend(op.list_pointers());
        }
        let missing_data = self.find_missing_data(op.host_effects);
        let prerequisites =
            self.untracked_writers.find_prerequisites(self.index, self.thread, || op.get_oldest_input());
        if op.may_write_unreachable_memory() {
            self.untracked_writers.add_writer(self.thread, op.key, op.site);
        }
        let entry = self.index.ops.entries.entry(op.key);
        let record = entry.or_insert_with(|| OpRecord { missing_data, ..OpRecord::default() });
        record.missing_data = record.missing_data.and(missing_data);
        record.prerequisites.merge(prerequisites);
        if record.last_pass != self.index.pass_count {
            (record.last_pass, record.recorded_start_count) = (self.index.pass_count, 0);
        }
        Some(allocate_execution_id(op.key, &mut record.recorded_start_count))
    }

    fn on_waited(&mut self, _: CallSite, executions: &[(ExecutionId, CallSite)]) {
        // Host functions and some queries still succeed after a fault, so they verify nothing.
        if self.has_faulted {
            return;
        }
        let ops = &mut self.index.ops;
        for (execution, _) in executions {
            // An operation whose inputs were written after its launch is verified under a separate key.
            match ops.get(execution.key) {
                Some(op) => op.completion = CompletionStatus::Succeeded,
                None => {
                    ops.entries.entry(execution.key).or_default().completion = CompletionStatus::Succeeded
                }
            }
        }
    }

    fn load_image(&mut self, blob: &Blob) -> Option<Arc<[u8]>> {
        self.payloads.load(blob).map_err(|error| self.error = Some(error)).ok()
    }
}
