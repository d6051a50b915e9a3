//! Library objects that consist of attributes, such as a cuBLAS handle or a matrix layout.
//!
//! A cache key includes the current attributes of each such object, and not its handle. A stateful object, such as a
//! cuRAND generator, also has a history: a hash of the calls that have changed it.

use std::collections::BTreeMap;

use cutape_api::{
    Access, AttributeLookup, CallSite, HandleId, HandleKind, Hash, Hasher, Library, ParamType, Semantics,
    Status, Value,
};
use rustc_hash::FxHashMap;

use crate::{
    Modules, PlanError, QueryKey,
    command::{DescriptorChange, LibraryCall},
    lineage::key::{KeyComponent, KeyField, Label},
    reject, rejection,
};

/// The maximum nesting depth of descriptors. It also stops the expansion of a cycle.
const MAX_NESTING_DEPTH: usize = 16;

/// An argument as it appears in a key. For a pointer, `access` is what a library kernel does through it.
#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    pub component: KeyComponent,
    pub access: Access,
}

#[derive(Default)]
struct Descriptor {
    attributes: BTreeMap<&'static str, Attribute>,
    /// The labels of the attributes that the descriptor was created with.
    creation_attributes: Vec<&'static str>,
    history: Option<Hash>,
    /// Whether the history includes a descriptor that could not be hashed.
    has_unknown_history: bool,
    stream: Value,
    /// The number of the call that created the descriptor.
    creation_number: u64,
}

#[derive(Default)]
pub struct DescriptorTable {
    by_handle: FxHashMap<HandleId, Descriptor>,
    /// For each library, the number of its last call with unknown effects, which may have changed any descriptor.
    last_unknown_calls: [u64; Library::COUNT],
}

/// How much of a descriptor is part of a key. Each scope includes the previous one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KeyScope {
    Creation,
    Attributes,
    History,
}

impl DescriptorTable {
    pub fn contains(&self, handle: HandleId) -> bool {
        self.by_handle.contains_key(&handle)
    }

    /// Returns the stream that is set on `handle`, which is `Unset` by default.
    pub fn get_stream(&self, handle: HandleId) -> Option<&Value> {
        Some(&self.by_handle.get(&handle)?.stream)
    }

    pub(crate) fn remove(&mut self, handle: HandleId) {
        self.by_handle.remove(&handle);
    }

    /// Records that the call at `site` may have changed any existing descriptor of its library.
    pub(crate) fn invalidate_library(&mut self, site: CallSite) {
        self.last_unknown_calls[site.function.library as usize] = site.number;
    }

    /// Applies `call`, which has this `number` and creates or changes the descriptor `handle`.
    pub(crate) fn apply_call(&mut self, handle: HandleId, call: LibraryCall, number: u64, modules: &Modules) {
        let descriptor = self
            .by_handle
            .entry(handle)
            .or_insert_with(|| Descriptor { creation_number: number, ..Descriptor::default() });
        match call.get_descriptor_change() {
            DescriptorChange::Create => {
                descriptor.attributes = call.iter_attributes().collect();
                descriptor.creation_attributes = descriptor.attributes.keys().copied().collect();
            }
            DescriptorChange::SetInputs => descriptor.attributes.extend(call.iter_attributes()),
            DescriptorChange::SetAttribute { label: Some(label), attribute } => {
                _ = descriptor.attributes.insert(label, attribute)
            }
            DescriptorChange::SetAttribute { label: None, .. } => self.extend_history(handle, call, modules),
            DescriptorChange::Append => {
                descriptor.attributes.extend(call.iter_attributes());
                self.extend_history(handle, call, modules);
            }
            DescriptorChange::SetStream(stream) => descriptor.stream = stream.clone(),
            DescriptorChange::Compile { options, includes } => {
                for (label, component) in [
                    ("options", KeyComponent::untyped(options)),
                    ("includes", KeyComponent::Digest(includes)),
                ] {
                    descriptor.attributes.insert(label, Attribute { component, access: Access::Read });
                }
            }
            DescriptorChange::Use if handle.kind.is_stateful() => self.extend_history(handle, call, modules),
            DescriptorChange::Use => {}
        }
    }

    /// Hashes the inputs of `call`, and the current state of the other descriptors among them, into the history.
    fn extend_history(&mut self, handle: HandleId, call: LibraryCall, modules: &Modules) {
        let mut hasher = Hasher::new(call.function().canonical_name);
        hasher.write_hash(self.by_handle[&handle].history.unwrap_or_default());
        let (mut nested, mut is_known) = (Expansion::new(self, modules, call, KeyScope::History), true);
        for (name, Attribute { component, .. }) in call.iter_inputs() {
            if let KeyComponent::Value(_, value) = &component
                && value.handle().is_none_or(|input| modules.canonicalize(input) != handle)
            {
                is_known &= nested.add_nested_descriptors(name, value, 0).is_ok();
            }
            KeyField { label: Label::Param(name), component }.hash_into(&mut hasher, &QueryKey::locate);
        }
        nested.fields.iter().for_each(|(field, _)| field.hash_into(&mut hasher, &QueryKey::locate));
        let descriptor = self.by_handle.get_mut(&handle).expect("`apply_call` has inserted the descriptor");
        descriptor.history = Some(hasher.finish());
        descriptor.has_unknown_history |= !is_known;
    }

    /// Lists the inputs of `call` as key fields, with each descriptor replaced by its attributes.
    pub(crate) fn expand_inputs(
        &self,
        call: LibraryCall,
        scope: KeyScope,
        modules: &Modules,
    ) -> Result<Vec<(KeyField, Access)>, PlanError> {
        let mut expansion = Expansion::new(self, modules, call, scope);
        for (name, Attribute { component, access }) in call.iter_inputs() {
            match &component {
                KeyComponent::Value(ParamType::Handle(HandleKind::Stream), _) => {}
                KeyComponent::Value(_, Value::Handle(handle)) => {
                    expansion.add_descriptor(name, *handle, 0)?
                }
                KeyComponent::Value(ParamType::Handle(_), Value::Unknown(_)) => {
                    reject!(Status::INVALID_HANDLE, "`{name}` is a destroyed or invalid handle");
                }
                _ => expansion.fields.push((KeyField { label: Label::Param(name), component }, access)),
            }
        }
        Ok(expansion.fields)
    }

    pub(crate) fn build_query_key(
        &self,
        call: LibraryCall,
        modules: &Modules,
    ) -> Result<QueryKey, PlanError> {
        let inputs = self.expand_inputs(call, call.get_query_scope(), modules)?;
        let mut fields: Vec<KeyField> = inputs.into_iter().map(|(field, _)| field).collect();
        if let Some(options) = call.get_compile_options() {
            fields.retain(|field| !matches!(field.label, Label::Param(_)));
            fields.push(KeyField::untyped("options", options));
        }
        fields.extend(call.iter_null_outputs().map(|name| KeyField::untyped(name, Value::Null)));
        // A library kernel that succeeds is also planned, and planning rejects an unknown pointer.
        if call.function().semantics != Semantics::LibraryKernel {
            fields.iter().try_for_each(KeyField::check_known)?;
        }
        Ok(QueryKey { function: call.function(), fields })
    }
}

impl AttributeLookup for DescriptorTable {
    fn get_attribute(&self, handle: HandleId, label: &str) -> Option<&Value> {
        Some(match self.by_handle.get(&handle)?.attributes.get(label) {
            Some(Attribute { component: KeyComponent::Value(_, value), .. }) => value,
            _ => &Value::Unset,
        })
    }
}

/// Flattens descriptors into key fields, so that the pointers in nested descriptors become inputs too.
struct Expansion<'a> {
    table: &'a DescriptorTable,
    modules: &'a Modules,
    /// The library of the call whose key is built.
    library: Library,
    scope: KeyScope,
    fields: Vec<(KeyField, Access)>,
}

impl<'a> Expansion<'a> {
    fn new(table: &'a DescriptorTable, modules: &'a Modules, call: LibraryCall, scope: KeyScope) -> Self {
        Self { table, modules, library: call.function().library, scope, fields: Vec::new() }
    }

    fn add_digest(&mut self, owner: &'static str, label: &'static str, hash: Hash) {
        self.fields.push((
            KeyField { label: Label::Attribute(owner, label), component: KeyComponent::Digest(hash) },
            Access::Read,
        ));
    }

    /// Adds the state of `handle`, which is the value of the parameter or the attribute called `owner`.
    fn add_descriptor(
        &mut self,
        owner: &'static str,
        handle: HandleId,
        depth: usize,
    ) -> Result<(), PlanError> {
        let (handle, info) = (self.modules.canonicalize(handle), self.library.info());
        let descriptor = self.table.by_handle.get(&handle);
        let reject =
            || rejection!(Status::INVALID_HANDLE, "`{owner}` refers to {handle}, which has been destroyed");
        if handle.kind == HandleKind::Function {
            let kernel = self.modules.get_kernel(handle).ok_or_else(reject)?;
            self.add_digest(owner, "code", Hash(kernel.fingerprint));
        } else {
            let descriptor = descriptor.ok_or_else(reject)?;
            if descriptor.has_unknown_history
                || descriptor.creation_number < self.table.last_unknown_calls[self.library as usize]
            {
                return Err(PlanError::Unsupported("an object that an unsupported call may have changed"));
            }
        }
        let Some(descriptor) = descriptor else { return Ok(()) };
        let is_cast = info.handle_kind.and_then(HandleKind::cast_from) == Some(handle.kind);
        let ignored_prefix = info.ignored_cast_attribute_prefix.filter(|_| is_cast);
        for (&label, Attribute { component, access }) in &descriptor.attributes {
            let is_in_scope =
                self.scope > KeyScope::Creation || descriptor.creation_attributes.contains(&label);
            if is_in_scope && !ignored_prefix.is_some_and(|prefix| label.starts_with(prefix)) {
                self.fields.push((
                    KeyField { label: Label::Attribute(owner, label), component: component.clone() },
                    *access,
                ));
                if let KeyComponent::Value(_, value) = component {
                    self.add_nested_descriptors(label, value, depth)?;
                }
            }
        }
        if let Some(history) = descriptor.history.filter(|_| self.scope == KeyScope::History) {
            self.add_digest(owner, "history", history);
        }
        Ok(())
    }

    /// Adds the state of each descriptor in `value`, followed by a delimiter that identifies its kind and its extent.
    fn add_nested_descriptors(
        &mut self,
        owner: &'static str,
        value: &Value,
        depth: usize,
    ) -> Result<(), PlanError> {
        let Some(handle) = value.handle().filter(|handle| handle.kind != HandleKind::Stream) else {
            return value
                .list()
                .iter()
                .try_for_each(|element| self.add_nested_descriptors(owner, element, depth));
        };
        if depth == MAX_NESTING_DEPTH {
            return Err(PlanError::Unsupported("descriptors that form a cycle or are nested too deeply"));
        }
        let first_index = self.fields.len();
        self.add_descriptor(owner, handle, depth + 1)?;
        let field_count = (self.fields.len() - first_index) as u64;
        self.add_digest(owner, "structure", Hash::of(handle.kind.label().as_bytes()).with_salt(field_count));
        Ok(())
    }
}
