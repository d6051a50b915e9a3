//! Translates the handle and allocation IDs of a trace to those of the model. The two differ because the model does
//! not create the internal objects of NVIDIA's libraries.

use std::sync::Arc;

use cutape_api::{Address, AllocationId, Blob, HandleId, Relocation, Value};
use cutape_tracker::SymbolTable;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct IdMap {
    handles: FxHashMap<HandleId, HandleId>,
    allocations: FxHashMap<AllocationId, AllocationId>,
}

impl IdMap {
    pub fn translate_address(&self, address: Address) -> Option<Address> {
        Some(self.allocations.get(&address.allocation)?.with_offset(address.offset))
    }

    pub fn find_recorded_allocation(&self, emulated: AllocationId) -> Option<AllocationId> {
        let matches = self.allocations.iter().filter(|(_, allocation)| **allocation == emulated);
        matches.map(|(recorded, _)| *recorded).min_by_key(|recorded| recorded.0)
    }

    /// Returns `None` if `value` refers to a handle or allocation that the model did not create.
    pub fn translate_value(&self, value: &Value, symbols: &SymbolTable) -> Option<Value> {
        Some(match value {
            Value::Handle(id) => Value::Handle(*self.handles.get(id)?),
            Value::Address(address) => self.translate_address(*address)?.into(),
            Value::Blob(blob) => self.translate_blob(blob, symbols)?.into(),
            Value::List(items) => Value::List(collect_values(
                items.len(),
                items.iter().map(|item| self.translate_value(item, symbols)),
            )?),
            other => other.clone(),
        })
    }

    /// Returns `blob` with the model's addresses in its bytes. `None` if it has no bytes, or an address is unknown.
    pub fn translate_blob(&self, blob: &Blob, symbols: &SymbolTable) -> Option<Blob> {
        let (mut bytes, mut relocations) = (blob.bytes.clone()?, Vec::new());
        for relocation in &blob.relocations {
            let target = self.translate_address(relocation.target)?;
            let word = Arc::make_mut(&mut bytes).get_mut(relocation.offset as usize..)?.first_chunk_mut()?;
            *word = symbols.get_raw_address(target)?.to_le_bytes();
            relocations.push(Relocation { target, ..*relocation });
        }
        Some(Blob { bytes: Some(bytes), relocations, ..blob.clone() })
    }

    /// Returns whether two outputs match. A recorded ID that is not mapped yet matches, and is added to the map.
    pub fn unify_values(&mut self, recorded: &Value, emulated: &Value) -> bool {
        match (recorded, emulated) {
            (Value::Unset | Value::Unknown(_), _) => true,
            (Value::Handle(recorded), Value::Handle(emulated)) => {
                self.handles.entry(*recorded).or_insert(*emulated) == emulated
            }
            (Value::Address(recorded), Value::Address(emulated)) => {
                *self.allocations.entry(recorded.allocation).or_insert(emulated.allocation)
                    == emulated.allocation
                    && recorded.offset == emulated.offset
            }
            (Value::List(recorded), Value::List(emulated)) => {
                let match_count = recorded
                    .iter()
                    .zip(emulated)
                    .filter(|(recorded, emulated)| self.unify_values(recorded, emulated))
                    .count();
                match_count == recorded.len().max(emulated.len())
            }
            (Value::Int(0), Value::Null) => true,
            (Value::Blob(recorded), Value::Blob(emulated)) => recorded.hash == emulated.hash,
            (Value::Int(_) | Value::Bits { .. }, Value::Int(_) | Value::Bits { .. }) => {
                recorded.int() == emulated.int()
            }
            _ => recorded == emulated,
        }
    }
}

/// Collects `count` values with a single heap allocation, which `collect` cannot do through an `Option`.
pub fn collect_values(count: usize, values: impl Iterator<Item = Option<Value>>) -> Option<Vec<Value>> {
    let mut collected = Vec::with_capacity(count);
    for value in values {
        collected.push(value?);
    }
    Some(collected)
}
