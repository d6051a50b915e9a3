//! The components of a key, in a form that can be compared and displayed to explain a cache miss.

use cutape_api::{Address, Blob, CallSite, DisplayValue, Fields, Hash, Hasher, Relocation, Scope, Value};
use cutape_ptx::tensor_map::TensorMap;

use super::key::{FREED_INDEX, KeyComponent, KeyField, KeyedOp, RelativeAddress};
use crate::{QueryKey, Segment};

#[derive(Clone, Debug)]
pub struct KeyDescription {
    pub site: CallSite,
    pub inputs: Vec<Input>,
    pub buffers: Vec<BufferDescription>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub label: String,
    /// The value, formatted for display.
    pub text: String,
    pub hash: Hash,
    pub pointer: Option<Pointer>,
}

/// An input that is an address.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    /// The index in `KeyDescription::buffers`.
    pub buffer_index: usize,
    pub offset: u64,
    pub is_written_through: bool,
}

#[derive(Clone, Debug)]
pub struct BufferDescription {
    pub label: String,
    pub version: Hash,
    pub segments: Vec<Segment>,
    /// A hash of the indices of the buffers that this one points into, if there are any.
    pub links: Option<Hash>,
}

/// Lists the tensor maps in the argument `blob`. Returns `None` if it has none.
fn describe_tensor_maps(blob: &Blob, format_address: &impl Fn(Address) -> String) -> Option<String> {
    let bytes = blob.bytes.as_deref()?;
    let describe_map = |relocation: &Relocation| {
        let map_bytes = bytes.get(relocation.offset as usize..)?.first_chunk()?;
        // A pointer followed by zeros is a valid map too.
        let map =
            TensorMap::from_bytes(map_bytes).filter(|_| map_bytes[8..].iter().any(|byte| *byte != 0))?;
        Some(format!("{{{map}, at {}}}", format_address(relocation.target)))
    };
    let maps = Vec::from_iter(blob.relocations.iter().filter_map(describe_map));
    (!maps.is_empty()).then(|| match bytes.len() == TensorMap::SIZE {
        true => maps.concat(),
        false => {
            format!("{} bytes of hash {} with {}", blob.len, blob.hash.to_short_string(), maps.join(" and "))
        }
    })
}

/// `locate` must be the function with which the key was hashed.
/// `format_address` omits the allocation ID, which no key includes.
fn describe_input(
    field: &KeyField,
    locate: &impl Fn(Address) -> RelativeAddress,
    format_address: &impl Fn(Address) -> String,
) -> Input {
    let mut hasher = Hasher::new("input");
    field.hash_into(&mut hasher, locate);
    let text = match &field.component {
        KeyComponent::Value(_, Value::Address(address)) => format_address(*address),
        KeyComponent::Value(_, Value::Blob(blob))
            if let Some(text) = describe_tensor_maps(blob, format_address) =>
        {
            text
        }
        KeyComponent::Value(ty, value) => {
            DisplayValue { ty, value, scope: Scope::of(Fields { params: &[], values: &[] }) }.to_string()
        }
        KeyComponent::Digest(hash) => format!("hash {}", hash.to_short_string()),
        KeyComponent::Extent(extent) => format!("{extent:?}"),
        KeyComponent::Output(..) => "device memory".into(),
    };
    Input { label: field.label.to_string(), text, hash: hasher.finish(), pointer: None }
}

impl KeyedOp<'_> {
    pub fn describe(&self) -> KeyDescription {
        let format_label = |index: usize| {
            let entry = &self.reachable.entries[index];
            let label = &self.op.fields[entry.field_index].label;
            match entry.is_indirect {
                false => format!("the buffer of {label}"),
                true => format!("buffer {index}, reached through {label}"),
            }
        };
        let format_address = |address| match self.locate(address) {
            RelativeAddress { index: FREED_INDEX, .. } => "freed memory".to_owned(),
            RelativeAddress { index, offset } => format!("byte {offset} of {}", format_label(index as usize)),
        };
        let buffers = self.reachable.entries.iter().enumerate().map(|(index, entry)| {
            let allocation = self.memory.get(entry.allocation).expect("a reachable allocation is live");
            BufferDescription {
                label: format_label(index),
                version: allocation.contents.version(),
                segments: allocation.iter_segments().collect(),
                links: entry.links,
            }
        });
        let inputs =
            self.op.fields.iter().chain(self.state_fields).enumerate().map(|(field_index, field)| {
                let input = describe_input(field, &|address| self.locate(address), &format_address);
                let KeyComponent::Value(_, Value::Address(address)) = field.component else { return input };
                let RelativeAddress { index, offset } = self.locate(address);
                let is_written_through = self
                    .op
                    .roots
                    .iter()
                    .any(|root| root.field_index == field_index && root.usage.is_written_through);
                Input {
                    pointer: Some(Pointer { buffer_index: index as usize, offset, is_written_through }),
                    ..input
                }
            });
        KeyDescription { site: self.site, inputs: inputs.collect(), buffers: buffers.collect() }
    }
}

impl QueryKey {
    pub fn describe(&self, site: CallSite) -> KeyDescription {
        let inputs =
            self.fields.iter().map(|field| describe_input(field, &Self::locate, &|_| "device memory".into()));
        KeyDescription { site, inputs: inputs.collect(), buffers: Vec::new() }
    }
}
