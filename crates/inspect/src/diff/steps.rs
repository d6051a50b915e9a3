//! Normalizes a process's calls to *steps*, which are equal in every run of the same program.
//!
//! An object that a call creates is identified by the hash of its thread's preceding steps. An object that a
//! call only looks up is identified by the hash of that call's inputs, because any thread may look it up first.
//! Nested library calls and polls produce no step. Nor does a query that repeats an earlier one, if the thread
//! has made only queries in between. The steps of a [`Teardown`] are sorted.

use std::sync::Arc;

use cutape_api::{
    Blob, Call, Hash, KernelName, Library, ParamType, Semantics, Snapshot, Status, ThreadNumber, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    ComparisonScope,
    library_calls::LibraryCallDetector,
    teardown::{EventStreams, Role, Teardown},
};
use crate::{
    ObjectId,
    activity::{is_not_ready, is_query},
    arguments::{Leaf, visit_leaves},
};

/// Lists parameter names. Each is written as an accessor of one view that has it, so that the compiler checks it.
macro_rules! param_names {
    ($($view:ident::$param:ident),* $(,)?) => {
        &[$({
            let _ = cutape_args::$view::$param;
            stringify!($param)
        }),*]
    };
}

/// In any function, outputs with these names differ between two runs, or between two GPUs of one model.
const NONDETERMINISTIC_OUTPUTS: &[&str] = param_names![
    CuEventElapsedTimeV2::milliseconds,
    CuMemGetInfoV2::free,
    CuCtxGetId::id,
    CuDeviceGetUuidV2::uuid,
    CuDeviceGetLuid::luid,
];

/// In any function, parameters with these names are not compared. They are handles that have no symbolic ID, and
/// the paths of files whose contents are compared.
const IGNORED_PARAMS: &[&str] = param_names![
    CuTexObjectCreate::texture,
    CuSurfObjectCreate::surface,
    CuIpcGetMemHandle::key,
    CuMemGetHandleForAddressRange::fd,
    CuModuleLoadFileFields::path,
];

pub struct Step {
    pub thread: ThreadNumber,
    pub line: u64,
    pub is_primary_release: bool,
    /// Set only with `with_components`.
    pub call: Option<Box<Call>>,
    /// The hash of this step alone.
    pub hash: Hash,
    /// Whether the step is in a teardown.
    pub is_unordered: bool,
    /// Orders the steps of a teardown by the first use of their first object.
    pub sort_key: Option<u32>,
    /// The hash of this step and of all earlier steps of its thread.
    pub prefix_hash: u64,
    /// The hash of this step alone, excluding the identities of the objects that it refers to.
    pub structure_hash: Hash,
    /// Empty unless `with_components` was set. The first component is the function name.
    pub components: Vec<Component>,
}

/// One hashed value of a step, with the text that a report prints for it.
pub struct Component {
    pub label: String,
    pub text: String,
    pub structure_hash: Hash,
    /// `structure_hash` combined with the identities of the objects in the value.
    pub full_hash: Hash,
    /// The number of the call in which the object that the value refers to first appears.
    pub origin_number: Option<u64>,
    pub blob: Option<Arc<Blob>>,
}

/// Identifies an object independently of its number in the trace.
struct ObjectIdentity {
    hash: Hash,
    origin_number: u64,
}

#[derive(Default)]
struct ThreadState {
    prefix_hash: Hash,
    /// The order in which the thread first used each object. It distinguishes objects with equal identities, which
    /// threads with equal steps create.
    first_use_indices: FxHashMap<ObjectId, u32>,
    /// The hashes of the queries since the last step that was not a query.
    recent_queries: FxHashSet<Hash>,
    /// The hash of the last step that was not a query, if that step is idempotent.
    last_idempotent_step: Option<Hash>,
    /// The hash of the `cuCtxSetCurrent` that selected the current context, if one did.
    context_binding: Option<Hash>,
    teardown: Teardown,
}

/// Extends `prefix_hash` with `step`, and emits it.
fn append_step(prefix_hash: &mut Hash, step: Step, emit_step: &mut impl FnMut(Step)) {
    *prefix_hash = prefix_hash.with_salt(step.hash.0);
    emit_step(Step { prefix_hash: prefix_hash.0 as u64, ..step });
}

fn end_teardown(teardown: &mut Teardown, prefix_hash: &mut Hash, emit_step: &mut impl FnMut(Step)) {
    teardown.drain().for_each(|step| append_step(prefix_hash, step, emit_step));
}

pub struct StepNormalizer {
    scope: ComparisonScope,
    identities: FxHashMap<ObjectId, ObjectIdentity>,
    threads: FxHashMap<ThreadNumber, ThreadState>,
    event_streams: EventStreams,
    pub library_calls: LibraryCallDetector,
}

#[derive(Default)]
struct StepHashes {
    structure: Hash,
    /// Covers the identities of the step's objects.
    identities: Hash,
    /// Covers the `first_use_indices` of the step's objects.
    first_uses: Hash,
}

impl StepHashes {
    fn combine(&self) -> Hash {
        self.structure.with_salt(self.identities.0).with_salt(self.first_uses.0)
    }
}

struct StepBuilder<'a> {
    identities: &'a FxHashMap<ObjectId, ObjectIdentity>,
    first_use_indices: &'a mut FxHashMap<ObjectId, u32>,
    /// Whether an object's first use is recorded. It is not in a teardown, whose order is arbitrary.
    records_first_uses: bool,
    sort_key: Option<u32>,
    hashes: StepHashes,
    components: Option<Vec<Component>>,
}

fn hash_structure(value: &Value) -> Hash {
    match value {
        Value::Unset | Value::List(_) => Hash(0),
        Value::Null => Hash(1),
        Value::Unknown(_) => Hash(2),
        Value::Host(_) => Hash(3),
        Value::Handle(id) => Hash(4 | (id.kind as u128) << 64),
        Value::Address(address) => Hash(5 | u128::from(address.offset) << 64),
        Value::Int(bits) => Hash(6 | u128::from(*bits) << 64),
        Value::Bits { size, bits } => Hash(7 | u128::from(*size) << 8 | u128::from(*bits) << 64),
        Value::Text(text) => Hash::of(text.as_bytes()),
        Value::Blob(blob) => blob
            .relocations
            .iter()
            .fold(blob.hash, |hash, pointer| hash.with_salt(pointer.offset).with_salt(pointer.target.offset)),
    }
}

impl<'a> StepBuilder<'a> {
    fn new(
        identities: &'a FxHashMap<ObjectId, ObjectIdentity>,
        first_use_indices: &'a mut FxHashMap<ObjectId, u32>,
        name: &str,
        with_components: bool,
    ) -> Self {
        let components = with_components.then(Vec::new);
        let mut builder = Self {
            identities,
            first_use_indices,
            records_first_uses: true,
            sort_key: None,
            hashes: StepHashes::default(),
            components,
        };
        builder.add_value(&name.into(), || ("the call".into(), name.into()));
        builder
    }

    /// `describe` returns the component's label and text. It is called only if components are collected.
    fn add_value(&mut self, value: &Value, describe: impl FnOnce() -> (String, String)) {
        let (structure_hash, object) = (hash_structure(value), ObjectId::from_value(value));
        let pointers = value.blob().map_or(&[][..], |blob| &blob.relocations);
        let pointees = pointers.iter().map(|pointer| ObjectId::Memory(pointer.target.allocation));
        let (hashes, mut full_hash) = (&mut self.hashes, structure_hash);
        hashes.structure = hashes.structure.with_salt(structure_hash.0);
        for object in object.into_iter().chain(pointees) {
            let identity = self.identities.get(&object).map_or(0, |identity| identity.hash.0);
            let next_index = self.first_use_indices.len() as u32;
            let first_use_index = match self.records_first_uses {
                true => *self.first_use_indices.entry(object).or_insert(next_index),
                false => self.first_use_indices.get(&object).copied().unwrap_or(u32::MAX),
            };
            self.sort_key.get_or_insert(first_use_index);
            hashes.identities = hashes.identities.with_salt(identity);
            hashes.first_uses = hashes.first_uses.with_salt(first_use_index);
            if self.components.is_some() {
                full_hash = full_hash.with_salt(identity).with_salt(first_use_index);
            }
        }
        if let Some(components) = &mut self.components {
            let origin_number = object.and_then(|object| Some(self.identities.get(&object)?.origin_number));
            let ((label, text), blob) = (describe(), value.blob().cloned());
            components.push(Component { label, text, structure_hash, full_hash, origin_number, blob });
        }
    }

    fn add_leaf(&mut self, leaf: &Leaf) {
        let name = leaf.path.get_param_name();
        if !(IGNORED_PARAMS.contains(&name) || (leaf.is_output && NONDETERMINISTIC_OUTPUTS.contains(&name))) {
            self.add_value(leaf.typed.value, || (leaf.path.to_string(), leaf.typed.to_string()));
        }
    }

    fn add_snapshot(&mut self, verb: &str, snapshot: &Snapshot) {
        if let Some(address) = snapshot.address {
            self.add_value(&address.into(), || (format!("where it {verb}"), address.to_string()));
        }
        let blob = &snapshot.data;
        self.add_value(&Value::Blob(blob.clone()), || (format!("what it {verb}"), blob.to_string()));
    }

    fn finish(self, line: u64, call: &Call) -> Step {
        Step {
            thread: call.thread,
            line,
            is_primary_release: call.function.semantics == Semantics::ReleasePrimary,
            call: self.components.is_some().then(|| Box::new(call.clone())),
            hash: self.hashes.combine(),
            is_unordered: false,
            sort_key: self.sort_key,
            prefix_hash: 0,
            structure_hash: self.hashes.structure,
            components: self.components.unwrap_or_default(),
        }
    }
}

impl StepNormalizer {
    pub fn new(scope: ComparisonScope) -> Self {
        let (identities, threads, event_streams, library_calls) = Default::default();
        Self { scope, identities, threads, event_streams, library_calls }
    }

    /// Passes the steps of the last teardowns to `emit_step`. Must be called after the last call.
    pub fn finish(&mut self, emit_step: &mut impl FnMut(Step)) {
        for ThreadState { prefix_hash, teardown, .. } in self.threads.values_mut() {
            end_teardown(teardown, prefix_hash, emit_step);
        }
    }

    /// Passes to `emit_step` the steps of the thread of `call` whose order has become final.
    pub fn apply_call(
        &mut self,
        line: u64,
        call: &Call,
        with_components: bool,
        emit_step: &mut impl FnMut(Step),
    ) {
        if self.library_calls.apply_call(call) || call.function.library == Library::Cutape {
            return;
        }
        let (with_results, semantics) =
            (self.scope == ComparisonScope::CallsAndResults, call.function.semantics);
        let ThreadState {
            prefix_hash,
            first_use_indices,
            recent_queries,
            last_idempotent_step,
            context_binding,
            teardown,
        } = self.threads.entry(call.thread).or_default();

        // A write to pinned memory is logged with whichever wait or poll first covers it, so it is a separate step.
        for write in call.writes.iter().filter(|write| with_results && write.address.is_some()) {
            let mut builder = StepBuilder::new(
                &self.identities,
                first_use_indices,
                "results in host memory",
                with_components,
            );
            builder.add_snapshot("writes", write);
            end_teardown(teardown, prefix_hash, emit_step);
            append_step(prefix_hash, builder.finish(line, call), emit_step);
        }
        // The driver has shut down by the time that some destructors run, in an order that varies. A release is
        // kept, to be matched with the reference that a library holds.
        let is_after_shutdown = call.function.library == Library::Driver
            && call.status == Status::DEINITIALIZED
            && semantics != Semantics::ReleasePrimary;
        if is_after_shutdown || is_not_ready(call) || (semantics == Semantics::Query && call.succeeded()) {
            return;
        }
        let role = self.event_streams.apply_call(call);
        let may_repeat =
            matches!(semantics, Semantics::SetContext | Semantics::Synchronize) && call.succeeded();
        if role.is_none() && !may_repeat {
            // The identity of an object that `call` creates depends on `prefix_hash`.
            end_teardown(teardown, prefix_hash, emit_step);
        }

        let mut builder =
            StepBuilder::new(&self.identities, first_use_indices, call.function.name, with_components);
        builder.records_first_uses = role.is_none();
        let kernel = call.kernel_name.clone().map_or(Value::Unset, Value::Text);
        builder.add_value(&kernel, || {
            (
                "the kernel".into(),
                format!("{:?}", KernelName::new(call.kernel_name.as_deref().unwrap_or("")).signature()),
            )
        });
        let mut new_objects = Vec::new();
        visit_leaves(call, &mut |leaf| {
            let content = leaf.typed.ty.get_value_type(&leaf.typed.scope);
            let is_created = matches!(content, ParamType::New(_) | ParamType::NewMemory(_));
            match ObjectId::from_value(leaf.typed.value) {
                Some(object) if (leaf.is_output || is_created) && !self.identities.contains_key(&object) => {
                    new_objects.push((object, is_created))
                }
                _ if leaf.is_output => {}
                _ => builder.add_leaf(&leaf),
            }
        });
        let StepBuilder { records_first_uses, sort_key, hashes, components, .. } = builder;
        let input_hash = hashes.structure.with_salt(hashes.identities.0);
        for (index, (object, is_created)) in new_objects.into_iter().enumerate() {
            let origin_hash = if is_created { prefix_hash.with_salt(input_hash.0) } else { input_hash };
            self.identities.insert(
                object,
                ObjectIdentity { hash: origin_hash.with_salt(index as u64), origin_number: call.number },
            );
        }

        let mut builder = StepBuilder {
            identities: &self.identities,
            first_use_indices,
            records_first_uses,
            sort_key,
            hashes,
            components,
        };
        // The pinned memory that a kernel may read contains earlier results, so only a copy's reads are inputs.
        let reads = call.reads.iter().filter(|_| with_results || semantics == Semantics::Copy);
        reads.for_each(|read| builder.add_snapshot("reads", read));
        let format_status = || call.function.library.statuses().format_value(call.status.0);
        builder.add_value(&call.status.0.into(), || ("the status".into(), format_status()));
        if with_results {
            visit_leaves(call, &mut |leaf| {
                if leaf.is_output {
                    builder.add_leaf(&leaf);
                }
            });
            let pageable_writes = call.writes.iter().filter(|write| write.address.is_none());
            pageable_writes.for_each(|write| builder.add_snapshot("writes", write));
        }

        let full_hash = builder.hashes.combine();
        if is_query(call) {
            if !recent_queries.insert(full_hash) {
                return;
            }
        } else if *last_idempotent_step == Some(full_hash) {
            return;
        } else {
            let is_idempotent = matches!(semantics, Semantics::Untracked | Semantics::SetContext)
                && call.function.params().iter().all(|param| !param.ty.is_output());
            *last_idempotent_step = is_idempotent.then_some(full_hash);
            *recent_queries = FxHashSet::default();
        }
        let is_repeat =
            may_repeat && [*context_binding, teardown.last_synchronization].contains(&Some(full_hash));
        let step = builder.finish(line, call);
        if let Some(role) = role.or(is_repeat.then_some(Role::Neutral)) {
            return teardown.push(role, step);
        }
        end_teardown(teardown, prefix_hash, emit_step);
        append_step(prefix_hash, step, emit_step);
        teardown.last_synchronization =
            (may_repeat && semantics == Semantics::Synchronize).then_some(full_hash);
        match semantics {
            Semantics::SetContext => *context_binding = may_repeat.then_some(full_hash),
            Semantics::PushContext
            | Semantics::PopContext
            | Semantics::CreateContext
            | Semantics::DestroyContext => *context_binding = None,
            _ => {}
        }
    }
}
