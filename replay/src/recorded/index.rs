//! The index of a trace: its results, by key.

use std::sync::Arc;

use cutape_api::{Blob, Call, Function, Hash, Include, Status, ThreadNumber, Value};
use cutape_trace::{parse_call, write_call};
use cutape_tracker::{ExecutionId, QueryKey};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error},
};

use super::{
    index_cache::{CacheEntries, IndexCache, blob_serde},
    prerequisites::{Alternatives, UntrackedWriters},
    ranges::RecordedRanges,
};
use crate::error::MissingData;

#[derive(Default)]
pub struct Index {
    /// The kernel launches and library computations, by cache key.
    pub ops: Table<OpRecord, 1>,
    /// The recorded reads of each result, by the ID of the result.
    pub results: Table<RecordedRanges, 2>,
    /// The results of each query, by [`hash_query_key`].
    pub query_results: Table<Vec<QueryResult>, 3>,
    /// The hashes of the module images that loaded successfully.
    pub loaded_images: Table<(), 4>,
    /// The `kernel_described` call of each kernel that has no PTX, by the kernel's fingerprint.
    pub kernel_descriptions: Table<QueryResult, 5>,
    /// The hashes of the uploads that contain no address-like word.
    pub plain_uploads: Table<(), 6>,
    /// The offsets of the address-like words in each other upload, by its raw hash.
    pub ambiguous_uploads: Table<Vec<u64>, 7>,
    /// The `printf` text of the kernels that one call launched, by [`hash_op_keys`].
    pub printf_outputs: Table<Vec<PrintfOutput>, 8>,
    /// The untracked writers of each recorded thread.
    pub untracked_writers: Table<UntrackedWriters, 9>,
    pub summary: TraceSummary,
    /// The number of indexing passes so far. Each pass reads one process file.
    pub pass_count: u32,
}

/// The properties of the trace as a whole.
#[derive(Default, Serialize, Deserialize)]
pub struct TraceSummary {
    pub faults: Vec<Fault>,
    pub module_failures: super::ModuleFailures,
    /// The index in `Trace::files` of the first file that has no end mark.
    pub first_incomplete_file: Option<usize>,
}

/// One map of the index. `SALT` separates its keys from those of the other tables in an [`IndexCache`].
pub struct Table<V, const SALT: u8> {
    /// All entries in trace order, or, if there is a `cache`, those loaded from it so far.
    pub entries: IndexMap<Hash, V, FxBuildHasher>,
    /// The index of the next entry if the program repeats the recorded order. Trying it first avoids a hash
    /// lookup, which misses the CPU cache for a long trace.
    predicted_index: usize,
    cache: Option<Arc<IndexCache>>,
}

impl<V, const SALT: u8> Default for Table<V, SALT> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), predicted_index: 0, cache: None }
    }
}

impl<V: Serialize + DeserializeOwned, const SALT: u8> Table<V, SALT> {
    pub fn get(&mut self, key: Hash) -> Option<&mut V> {
        let is_predicted =
            self.entries.get_index(self.predicted_index).is_some_and(|(other, _)| *other == key);
        let index =
            match is_predicted.then_some(self.predicted_index).or_else(|| self.entries.get_index_of(&key)) {
                Some(index) => index,
                None => self.entries.insert_full(key, self.cache.as_ref()?.get(key.with_salt(SALT))?).0,
            };
        self.predicted_index = index + 1;
        Some(&mut self.entries[index])
    }

    fn from_cache(cache: &Arc<IndexCache>) -> Self {
        Self { cache: Some(cache.clone()), ..Self::default() }
    }

    fn write_entries(&self, output: &mut CacheEntries) {
        self.entries.iter().for_each(|(key, value)| output.insert(key.with_salt(SALT), value));
    }
}

impl Index {
    /// Creates an index that loads its entries from `cache` on demand. `None` if `cache` has no readable summary.
    pub fn from_cache(cache: IndexCache) -> Option<Self> {
        let cache = &Arc::new(cache);
        Some(Self {
            ops: Table::from_cache(cache),
            results: Table::from_cache(cache),
            query_results: Table::from_cache(cache),
            loaded_images: Table::from_cache(cache),
            kernel_descriptions: Table::from_cache(cache),
            plain_uploads: Table::from_cache(cache),
            ambiguous_uploads: Table::from_cache(cache),
            printf_outputs: Table::from_cache(cache),
            untracked_writers: Table::from_cache(cache),
            summary: cache.get(Hash::default())?,
            pass_count: 0,
        })
    }

    pub fn is_cache_backed(&self) -> bool {
        self.ops.cache.is_some()
    }

    pub fn to_cache_entries(&self) -> CacheEntries {
        let mut entries = CacheEntries::default();
        self.ops.write_entries(&mut entries);
        self.results.write_entries(&mut entries);
        self.query_results.write_entries(&mut entries);
        self.loaded_images.write_entries(&mut entries);
        self.kernel_descriptions.write_entries(&mut entries);
        self.plain_uploads.write_entries(&mut entries);
        self.ambiguous_uploads.write_entries(&mut entries);
        self.printf_outputs.write_entries(&mut entries);
        self.untracked_writers.write_entries(&mut entries);
        entries.insert(Hash::default(), &self.summary);
        entries
    }
}

/// The hash includes `is_after_fault` because libraries then fail calls that they would otherwise accept.
pub fn hash_query_key(key: &QueryKey, is_after_fault: bool) -> Hash {
    key.compute_hash().with_salt(is_after_fault)
}

pub fn hash_op_keys(executions: &[ExecutionId]) -> Hash {
    executions.iter().fold(Hash::default(), |hash, execution| hash.with_salt(execution.key.0))
}

/// Returns the ID of the next execution of the operation with this `key`, and increments `start_count`.
pub fn allocate_execution_id(key: Hash, start_count: &mut u32) -> ExecutionId {
    ExecutionId { key, occurrence: std::mem::replace(start_count, start_count.saturating_add(1)) }
}

/// The status and arguments of a recorded call. It is serialized as a trace line.
#[derive(Clone)]
pub struct QueryResult {
    function: &'static Function,
    pub status: Status,
    pub args: Vec<Value>,
    pub includes: Vec<Include>,
}

impl QueryResult {
    pub fn from_call(call: &Call) -> Self {
        Self {
            function: call.function,
            status: call.status,
            args: call.args.clone(),
            includes: call.includes.clone(),
        }
    }

    pub fn to_call(&self) -> Call {
        let Self { function, status, args, includes } = self.clone();
        Call { status, includes, ..Call::new(function, ThreadNumber(1), args) }
    }
}

impl Serialize for QueryResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = Vec::new();
        write_call(&mut line, &self.to_call(), &mut |_| false);
        serializer.serialize_bytes(&line)
    }
}

impl<'a> Deserialize<'a> for QueryResult {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let call = parse_call(<&[u8]>::deserialize(deserializer)?).ok().flatten();
        call.as_ref().map(Self::from_call).ok_or(D::Error::custom("the cached line is not a call"))
    }
}

/// The index entry of a kernel launch or a library computation. It also holds the execution counters: the index of
/// a long trace is far larger than the CPU cache, so a second map would double the cost of a lookup.
#[derive(Default, Serialize, Deserialize)]
pub struct OpRecord {
    pub completion: CompletionStatus,
    /// Set until some recorded execution has all the data that a replay needs.
    pub missing_data: Option<MissingData>,
    pub prerequisites: Alternatives,
    /// The number of times that this process has started the operation.
    #[serde(skip)]
    pub live_start_count: u32,
    /// The value of `Index::pass_count` in the last pass that saw the operation.
    #[serde(skip)]
    pub last_pass: u32,
    /// The number of times that the process read in `last_pass` started the operation.
    #[serde(skip)]
    pub recorded_start_count: u32,
}

/// Whether an operation is known to complete without a fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CompletionStatus {
    /// No recorded wait covered the operation.
    #[default]
    Unverified,
    /// The operation was unverified when the fault at this index of `TraceSummary::faults` was reported.
    FaultCandidate(u32),
    Succeeded,
}

#[derive(Serialize, Deserialize)]
pub struct Fault {
    pub status: i32,
    /// The keys of the operations that may have caused the fault.
    pub candidate_keys: Vec<u128>,
}

#[derive(Serialize, Deserialize)]
pub struct PrintfOutput {
    /// The occurrence number of the first execution that printed `text`.
    pub occurrence: u32,
    #[serde(with = "blob_serde")]
    pub text: Arc<Blob>,
}
