//! Looks up the results that a GPU produced in a trace.

mod differences;
mod explain;
mod host_inputs;
mod index;
mod index_cache;
mod indexer;
mod module_failures;
mod payload_cache;
mod prerequisites;
mod provider;
mod queries;
mod ranges;
mod results;
mod stale_data;

use std::sync::Arc;

use cutape_api::{Blob, CallSite, Hash, Status, Value};
use cutape_args::{CallView, KernelDescribed};
use cutape_trace::Trace;
use cutape_tracker::{ExecutionId, KeyedOp, QueryKey};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Miss, ModelResult};
pub use host_inputs::HostInputs;
pub use index::QueryResult;
use index::{CompletionStatus, Index, OpRecord, allocate_execution_id, hash_op_keys, hash_query_key};
use index_cache::CacheLookup;
use indexer::{CallFilter, FalsePointers, RecordedCall, index_trace};
pub use module_failures::{CompilationKey, ModuleFailures};
use payload_cache::PayloadCache;
use prerequisites::{Alternatives, check_prerequisites};
pub use provider::RecordedResults;
pub use queries::look_up_recorded;
pub use ranges::SnapshotTiming;
use results::Binding;

/// A trace, its index, and the progress of this process through it.
pub struct Recordings {
    trace: Trace,
    payloads: PayloadCache,
    /// Built on first use, so that a process that looks nothing up does not read the trace.
    index: Option<Index>,
    false_pointers: FalsePointers,
    /// The size of `false_pointers` when `index` was last built.
    indexed_false_pointer_count: usize,
    /// The recorded process whose bytes are used wherever recorded processes disagree.
    preferred_process: Option<usize>,
    /// The binding of each live execution of a nondeterministic operation.
    bindings: FxHashMap<Hash, Binding>,
    /// The IDs of the results for which a warning about conflicting recordings has been sent.
    warned_results: FxHashSet<Hash>,
    /// The recorded calls that have been collected to explain misses.
    calls_by_filter: FxHashMap<CallFilter, Vec<RecordedCall>>,
}

impl Recordings {
    pub fn new(trace: Trace) -> Self {
        Self {
            trace,
            payloads: PayloadCache::default(),
            index: None,
            false_pointers: FalsePointers::default(),
            indexed_false_pointer_count: 0,
            preferred_process: None,
            bindings: FxHashMap::default(),
            warned_results: FxHashSet::default(),
            calls_by_filter: FxHashMap::default(),
        }
    }

    fn get_index(&mut self) -> ModelResult<&mut Index> {
        if self.index.is_none() {
            self.index = Some(match index_cache::find_cache(&self.trace) {
                Some(CacheLookup::Hit(cache)) => {
                    Index::from_cache(cache).map_or_else(|| self.build_index(), Ok)?
                }
                Some(CacheLookup::Absent(lock)) => {
                    self.build_index().inspect(|index| lock.write_cache(index.to_cache_entries()))?
                }
                None => self.build_index()?,
            });
        }
        Ok(self.index.as_mut().expect("index is Some: assigned above"))
    }

    fn build_index(&self) -> ModelResult<Index> {
        let mut index = Index::default();
        index_trace(&self.trace, &mut index, &FalsePointers::default(), None)?;
        Ok(index)
    }

    /// Adds the keys that the trace yields when all `false_pointers` are treated as plain data.
    fn reindex_trace(&mut self) -> ModelResult {
        let mut index = self.index.take().map_or_else(|| self.build_index(), Ok)?;
        if index.is_cache_backed() {
            let loaded_ops = std::mem::replace(&mut index, self.build_index()?).ops.entries;
            for (key, op) in loaded_ops {
                index.ops.entries.entry(key).or_default().live_start_count = op.live_start_count;
            }
        }
        index_trace(&self.trace, &mut index, &self.false_pointers, None)?;
        (self.index, self.indexed_false_pointer_count) = (Some(index), self.false_pointers.len());
        self.calls_by_filter.clear();
        Ok(())
    }

    /// Determines whether the address-like words in `bytes`, the contents of the upload `blob`, are addresses.
    ///
    /// The addresses of a real driver differ from the model's, so bytes that are equal in both runs contain none.
    fn classify_upload(&mut self, blob: Blob, bytes: &[u8]) -> ModelResult<Blob> {
        let index = self.get_index()?;
        if let Some(raw_hash) = blob.raw_hash {
            return Ok(if index.plain_uploads.get(raw_hash).is_some() {
                blob.without_relocations()
            } else {
                blob
            });
        }
        if let Some(offsets) = index.ambiguous_uploads.get(blob.hash) {
            let read_word =
                |offset: &u64| Some(u64::from_le_bytes(*bytes.get(*offset as usize..)?.first_chunk()?));
            let words: Option<Vec<u64>> = offsets.iter().map(read_word).collect();
            self.false_pointers.extend(words.map(|words| (blob.hash, words)));
        }
        Ok(blob)
    }

    /// Returns the ID of the next execution of `op`. Fails with a miss unless the trace can replay `op`.
    pub fn start_execution(&mut self, op: &KeyedOp) -> ModelResult<ExecutionId> {
        if self.indexed_false_pointer_count < self.false_pointers.len()
            && self.get_index()?.ops.get(op.key).is_none()
        {
            self.reindex_trace()?;
        }
        match self.get_index()?.ops.get(op.key) {
            Some(&mut OpRecord { missing_data: Some(missing), .. }) => {
                Err(self.create_miss_failure(Miss::Incomplete(missing)))
            }
            Some(OpRecord { prerequisites: Alternatives::AnyOf(alternatives), .. }) => {
                let alternatives = alternatives.clone();
                let Index { untracked_writers, ops, .. } = self.get_index()?;
                match check_prerequisites(untracked_writers, ops, &alternatives) {
                    Ok(()) => {
                        let record = ops.get(op.key).expect("the key is in the index: found above");
                        Ok(allocate_execution_id(op.key, &mut record.live_start_count))
                    }
                    Err(miss) => Err(self.create_miss_failure(miss)),
                }
            }
            Some(record) => Ok(allocate_execution_id(op.key, &mut record.live_start_count)),
            None => Err(self.explain_unrecorded_call(CallFilter::Op(op.name().into()), &op.describe())),
        }
    }

    /// Returns false while the index is not built, as no operation has started by then.
    pub fn has_faults(&mut self) -> bool {
        self.index.as_ref().is_some_and(|index| !index.summary.faults.is_empty())
    }

    /// Returns the recorded fault that a wait for `executions` reports, if any. If `requires_success` is set, an
    /// execution that no recorded wait verified is a miss.
    pub fn find_fault(
        &mut self,
        executions: &[(ExecutionId, CallSite)],
        requires_success: bool,
    ) -> ModelResult<Option<Status>> {
        let Index { ops, summary, .. } = self.get_index()?;
        let mut first_miss = None;
        for (execution, site) in executions {
            // The key of a started operation is in the index, unless inputs written after its launch changed it.
            let Some(completion) = ops.get(execution.key).map(|op| op.completion) else {
                first_miss.get_or_insert(Miss::UnrecordedLateInputs(*site));
                continue;
            };
            match completion {
                CompletionStatus::Succeeded => continue,
                CompletionStatus::Unverified => {}
                // Any candidate may have caused the fault, so each must have started or be known to succeed.
                CompletionStatus::FaultCandidate(fault_index) => {
                    let fault = &summary.faults[fault_index as usize];
                    let has_started_or_succeeded = |key| {
                        ops.get(key).is_some_and(|op| {
                            op.live_start_count > 0 || op.completion == CompletionStatus::Succeeded
                        })
                    };
                    if fault.candidate_keys.iter().copied().map(Hash).all(has_started_or_succeeded) {
                        return Ok(Some(Status(fault.status)));
                    }
                }
            }
            first_miss.get_or_insert(Miss::Unverified(*site));
        }
        first_miss.filter(|_| requires_success).map_or(Ok(None), |miss| Err(self.create_miss_failure(miss)))
    }

    fn find_query_results(&mut self, key: &QueryKey, is_after_fault: bool) -> ModelResult<&[QueryResult]> {
        let results = self.get_index()?.query_results.get(hash_query_key(key, is_after_fault));
        Ok(results.map_or(&[], |results| results))
    }

    pub fn get_module_failures(&mut self) -> ModelResult<&ModuleFailures> {
        Ok(&self.get_index()?.summary.module_failures)
    }

    /// Whether a real driver accepted the module image with the hash `image`.
    fn is_loaded_image(&mut self, image: Hash) -> bool {
        self.get_index().is_ok_and(|index| index.loaded_images.get(image).is_some())
    }

    /// Returns the recorded parameter offsets and sizes of the kernel with this `fingerprint`.
    fn find_kernel_params(&mut self, fingerprint: u128) -> ModelResult<Option<Value>> {
        let description = self.get_index()?.kernel_descriptions.get(Hash(fingerprint));
        Ok(description.and_then(|result| Some(KernelDescribed::of(&result.to_call())?.raw_params().clone())))
    }

    /// Returns the `printf` text of `executions`, the kernels that one call has launched.
    pub fn read_printf_output(&mut self, executions: &[ExecutionId]) -> ModelResult<Vec<u8>> {
        let find_text = |index: &mut Index, group: &[ExecutionId]| {
            let outputs = index.printf_outputs.get(hash_op_keys(group))?;
            let output = outputs.iter().find(|output| output.occurrence == group[0].occurrence);
            Some(output.unwrap_or(&outputs[0]).text.clone())
        };
        let index = self.get_index()?;
        let texts = find_text(index, executions).map(|text| vec![text]);
        let texts = texts.or_else(|| executions.chunks(1).map(|single| find_text(index, single)).collect());
        let texts = texts.ok_or_else(|| self.create_miss_failure(Miss::CombinedPrintfOutput))?;
        Ok(texts.iter().map(|text| self.load_bytes(text)).collect::<ModelResult<Vec<_>>>()?.concat())
    }

    fn load_bytes(&mut self, blob: &Blob) -> ModelResult<Arc<[u8]>> {
        Ok(self.payloads.load_bytes(&self.trace.payloads, blob)?)
    }
}
