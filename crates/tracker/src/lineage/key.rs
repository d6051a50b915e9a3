//! The components of cache keys, and how they are hashed. Traces depend on the exact bytes that are hashed here.

use std::{fmt, sync::Arc};

use cutape_api::{Address, CallSite, Function, Hash, Hasher, ParamType, Value};

use super::{compute_op::ComputeOp, reachability::ReachableSet};
use crate::{Allocations, HostEffects, PlanError};

/// Identifies one input of a compute operation or a query.
#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    Param(&'static str),
    /// The parameter that holds a descriptor, and an attribute of that descriptor. Both names are hashed.
    Attribute(&'static str, &'static str),
    /// The index of a kernel argument.
    Argument(usize),
    Variable(Arc<str>),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(name) => f.write_str(name),
            Self::Attribute(owner, name) => write!(f, "the {owner}'s {name}"),
            Self::Argument(index) => write!(f, "argument {index}"),
            Self::Variable(name) => write!(f, "variable {}", cutape_api::EscapedText(name)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum KeyComponent {
    Value(&'static ParamType, Value),
    Digest(Hash),
    Extent([u64; 3]),
    /// The start and the length of memory that is overwritten without being read. Neither is part of the key.
    Output(Address, u64),
}

impl KeyComponent {
    pub fn untyped(value: Value) -> Self {
        Self::Value(&ParamType::Opaque, value)
    }
}

/// One labelled input of a cache key.
#[derive(Clone, Debug)]
pub struct KeyField {
    pub label: Label,
    pub component: KeyComponent,
}

/// An address in a form that does not depend on allocation IDs.
#[derive(Clone, Copy, Default)]
pub struct RelativeAddress {
    /// The index of the allocation in the `ReachableSet`, or `FREED_INDEX`.
    pub index: u64,
    pub offset: u64,
}

/// Replaces the index of an allocation that has been freed.
pub const FREED_INDEX: u64 = u64::MAX;

impl KeyField {
    pub fn untyped(label: &'static str, value: Value) -> Self {
        Self { label: Label::Param(label), component: KeyComponent::untyped(value) }
    }

    pub fn hash_into(&self, hasher: &mut Hasher, locate: &impl Fn(Address) -> RelativeAddress) {
        if let Label::Attribute(owner, name) = self.label {
            hasher.write_bytes(owner.as_bytes()).write_bytes(name.as_bytes());
        }
        match &self.component {
            KeyComponent::Value(_, value) => hash_value(value, hasher, locate),
            KeyComponent::Digest(hash) => _ = hasher.write_tag(20).write_hash(*hash),
            KeyComponent::Output(..) => _ = hasher.write_tag(21),
            KeyComponent::Extent([x, y, z]) => {
                _ = hasher.write_tag(22).write_int(*x).write_int(*y).write_int(*z)
            }
        }
    }

    /// Rejects a field with an unknown pointer, because the memory behind it cannot be part of a key.
    pub fn check_known(&self) -> Result<(), PlanError> {
        fn is_unknown(value: &Value) -> bool {
            matches!(value, Value::Unknown(_)) || value.list().iter().any(is_unknown)
        }
        match &self.component {
            KeyComponent::Value(_, value) if is_unknown(value) => {
                Err(PlanError::UnknownPointer(self.label.to_string()))
            }
            _ => Ok(()),
        }
    }
}

/// A handle hashes as a constant here: `DescriptorTable::expand_inputs` adds the state of its object as more fields.
fn hash_value(value: &Value, hasher: &mut Hasher, locate: &impl Fn(Address) -> RelativeAddress) {
    let hash_address = |hasher: &mut Hasher, address| {
        let RelativeAddress { index, offset } = locate(address);
        hasher.write_tag(4).write_int(index).write_int(offset);
    };
    match value {
        Value::Unset => _ = hasher.write_tag(0),
        Value::Null => _ = hasher.write_tag(1),
        Value::Int(bits) => _ = hasher.write_tag(2).write_int(*bits),
        Value::Bits { size, bits } => _ = hasher.write_tag(3).write_tag(*size).write_int(*bits),
        Value::Address(address) => hash_address(hasher, *address),
        Value::Handle(_) | Value::Unknown(_) | Value::Host(_) => _ = hasher.write_tag(5),
        Value::Text(text) => _ = hasher.write_tag(6).write_bytes(text.as_bytes()),
        Value::Blob(blob) => {
            hasher.write_tag(7).write_hash(blob.hash).write_int(blob.relocations.len() as u64);
            blob.relocations
                .iter()
                .for_each(|relocation| hash_address(hasher.write_int(relocation.offset), relocation.target));
        }
        Value::List(elements) => {
            hasher.write_tag(8).write_int(elements.len() as u64);
            elements.iter().for_each(|element| hash_value(element, hasher, locate));
        }
    }
}

/// The inputs that determine the status and the outputs of a library call: its arguments and their attributes.
pub struct QueryKey {
    pub function: &'static Function,
    pub(crate) fields: Vec<KeyField>,
}

impl QueryKey {
    /// Maps all addresses to one value, because the result of a query never depends on which memory it is given.
    pub(crate) fn locate(_: Address) -> RelativeAddress {
        RelativeAddress::default()
    }

    pub fn compute_hash(&self) -> Hash {
        let mut hasher = Hasher::new(self.function.canonical_name);
        self.fields.iter().for_each(|field| field.hash_into(&mut hasher, &Self::locate));
        hasher.finish()
    }
}

/// A compute operation at the moment that it runs, with its cache key.
pub struct KeyedOp<'a> {
    pub key: Hash,
    pub site: CallSite,
    pub host_effects: HostEffects,
    /// The device state that the operation can observe.
    pub(crate) state_fields: &'a [KeyField],
    pub(crate) op: &'a ComputeOp,
    pub(crate) reachable: &'a ReachableSet,
    pub(crate) memory: &'a Allocations,
}

impl KeyedOp<'_> {
    /// Returns the name of the kernel or the library function. A recorded operation with another name is never
    /// reported as the closest match for a cache miss.
    pub fn name(&self) -> &str {
        self.op.name()
    }

    pub fn may_store_addresses(&self) -> bool {
        self.op.roots.iter().any(|root| root.usage.is_stored)
    }

    /// Lists the addresses among the inputs.
    pub fn list_pointers(&self) -> impl Iterator<Item = Address> {
        let values = self.op.fields.iter().filter_map(|field| match &field.component {
            KeyComponent::Value(_, value) => Some(value),
            _ => None,
        });
        values.flat_map(|value| {
            let embedded = value.blob().into_iter().flat_map(|blob| &blob.relocations);
            value.address().into_iter().chain(embedded.map(|relocation| relocation.target))
        })
    }

    pub(crate) fn locate(&self, address: Address) -> RelativeAddress {
        let index = self.reachable.find_index(self.memory.canonicalize(address.allocation));
        RelativeAddress { index: index.map_or(FREED_INDEX, |index| index as u64), offset: address.offset }
    }

    pub(crate) fn compute_key(&mut self) {
        let mut hasher = Hasher::new(self.name());
        for field in self.op.fields.iter().chain(self.state_fields) {
            field.hash_into(&mut hasher, &|address| self.locate(address));
        }
        for entry in &self.reachable.entries {
            let allocation = self.memory.get(entry.allocation).expect("a reachable allocation is live");
            hasher.write_hash(allocation.contents.version()).write_hash(entry.links.unwrap_or_default());
        }
        self.key = hasher.finish();
    }
}
