//! Detects redundant work, such as a repeated upload.

use std::collections::BTreeMap;

use cutape_api::{Blob, Call, HandleId, Hash, Semantics, Value};
use cutape_args::{CallView, ProgramBuildCall, WithStream};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{TracePosition, add_saturating};
use crate::{
    activity::{CallEffects, CallPosition, Direction, is_not_ready},
    arguments::visit_leaves,
};

const MAX_EXAMPLES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WasteKind {
    RepeatedUpload,
    #[serde(rename = "needless_wait")]
    RedundantWait,
    Poll,
    UnusedAllocation,
    Reallocation,
    RepeatedModule,
    RepeatedCompilation,
}

impl WasteKind {
    /// Returns the noun for the operation, and a phrase that says why it is redundant.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::RepeatedUpload => ("upload", "of bytes that had been uploaded before"),
            Self::RedundantWait => ("wait", "with nothing left to wait for"),
            Self::Poll => ("poll", "that found work unfinished"),
            Self::UnusedAllocation => ("allocation", "freed with no call having used it"),
            Self::Reallocation => ("allocation", "of a size that had been freed before, with no pool"),
            Self::RepeatedModule => ("load", "of a module that had been loaded before"),
            Self::RepeatedCompilation => ("compilation", "of the same source and options as before"),
        }
    }
}

#[derive(Default, Serialize)]
pub struct WasteStats {
    pub count: u64,
    pub bytes: u64,
    /// The first `MAX_EXAMPLES` occurrences.
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    #[serde(flatten)]
    pub position: TracePosition,
    /// The number of the call that this call repeats or undoes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_call: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_line: Option<u64>,
}

/// Maps a hash to the call at which it first occurred. To bound memory use, a hash is evicted if it has not
/// occurred for two generations.
#[derive(Default)]
struct RecentHashes {
    current: FxHashMap<u64, CallPosition>,
    previous: FxHashMap<u64, CallPosition>,
}

impl RecentHashes {
    const GENERATION_CAPACITY: usize = 200_000;

    /// Returns the first occurrence of `hash`, unless that is `position`.
    fn insert(&mut self, hash: Hash, position: CallPosition) -> Option<CallPosition> {
        let (Self { current, previous }, key) = (self, hash.0 as u64);
        if current.len() >= Self::GENERATION_CAPACITY {
            std::mem::swap(current, previous);
            current.clear();
        }
        let first = *current.entry(key).or_insert_with(|| previous.remove(&key).unwrap_or(position));
        (first != position).then_some(first)
    }

    fn remove(&mut self, hash: Hash) -> Option<CallPosition> {
        let key = hash.0 as u64;
        self.current.remove(&key).or_else(|| self.previous.remove(&key))
    }
}

struct Occurrence {
    kind: WasteKind,
    bytes: u64,
    earlier: Option<CallPosition>,
}

/// Detects redundant work in one process.
#[derive(Default)]
pub struct WasteDetector {
    uploads: RecentHashes,
    freed_sizes: RecentHashes,
    /// The hashes of loaded module images and of compiler inputs.
    code: RecentHashes,
    /// The hash of the inputs that each NVRTC program has received.
    programs: FxHashMap<HandleId, Hash>,
}

fn get_content_hash(blob: &Blob) -> Hash {
    blob.raw_hash.unwrap_or(blob.hash)
}

/// Returns `hash` extended with the text and blob arguments of `call`, and the total size of the blobs.
fn hash_inputs(call: &Call, mut hash: Hash) -> (Hash, u64) {
    let mut bytes = 0;
    visit_leaves(call, &mut |leaf| match leaf.typed.value {
        Value::Text(text) => hash = hash.with_salt(Hash::of(text.as_bytes()).0),
        Value::Blob(blob) => {
            hash = hash.with_salt(get_content_hash(blob).0);
            add_saturating(&mut bytes, blob.len);
        }
        _ => {}
    });
    (hash, bytes)
}

impl WasteDetector {
    pub fn apply_call(
        &mut self,
        position: TracePosition,
        call: &Call,
        effects: &CallEffects,
        direction: Option<Direction>,
        stats_by_kind: &mut BTreeMap<WasteKind, WasteStats>,
    ) {
        let Some(Occurrence { kind, bytes, earlier }) =
            self.classify_call(position.call, call, effects, direction)
        else {
            return;
        };
        let waste = stats_by_kind.entry(kind).or_default();
        waste.count += call.repeat_count;
        add_saturating(&mut waste.bytes, bytes);
        if waste.examples.len() < MAX_EXAMPLES {
            let (earlier_call, earlier_line) = earlier.map(|earlier| (earlier.call, earlier.line)).unzip();
            waste.examples.push(Example { position, earlier_call, earlier_line });
        }
    }

    fn classify_call(
        &mut self,
        position: CallPosition,
        call: &Call,
        effects: &CallEffects,
        direction: Option<Direction>,
    ) -> Option<Occurrence> {
        let report = |kind, bytes, earlier| Some(Occurrence { kind, bytes, earlier });
        let is_stream_ordered = || WithStream::of(call).is_some();
        let get_program = || ProgramBuildCall::of(call)?.program();
        if let Some(freed) = effects.freed {
            if !is_stream_ordered() {
                self.freed_sizes.insert(Hash(freed.size.into()).with_salt(freed.class as u8), position);
            }
            return report(WasteKind::UnusedAllocation, freed.size, Some(freed.created_at))
                .filter(|_| freed.is_unused);
        } else if let Some(allocation) = effects.allocated.filter(|_| !is_stream_ordered()) {
            let earlier =
                self.freed_sizes.remove(Hash(allocation.size.into()).with_salt(allocation.class as u8))?;
            return report(WasteKind::Reallocation, allocation.size, Some(earlier));
        }
        match call.function.semantics {
            Semantics::Query if is_not_ready(call) => report(WasteKind::Poll, 0, None),
            _ if !call.succeeded() => None,
            Semantics::Synchronize if effects.is_redundant_wait => report(WasteKind::RedundantWait, 0, None),
            Semantics::Copy if direction == Some(Direction::Upload) => {
                let [read] = &call.reads[..] else { return None };
                let earlier = self.uploads.insert(get_content_hash(&read.data), position)?;
                report(WasteKind::RepeatedUpload, read.data.len, Some(earlier))
            }
            Semantics::LoadModule => {
                let (image_hash, bytes) = hash_inputs(call, Hash::default());
                let earlier = self.code.insert(image_hash, position)?;
                report(WasteKind::RepeatedModule, bytes, Some(earlier)).filter(|_| bytes > 0)
            }
            Semantics::Create | Semantics::Append => {
                let input_hash = self.programs.entry(get_program()?).or_insert(Hash(1));
                *input_hash = hash_inputs(call, *input_hash).0;
                None
            }
            Semantics::Compile => {
                let (input_hash, _) = hash_inputs(call, self.programs.remove(&get_program()?)?);
                let input_hash = call
                    .includes
                    .iter()
                    .fold(input_hash, |hash, include| hash.with_salt(include.hash.unwrap_or_default().0));
                report(WasteKind::RepeatedCompilation, 0, Some(self.code.insert(input_hash, position)?))
            }
            _ => None,
        }
    }
}
