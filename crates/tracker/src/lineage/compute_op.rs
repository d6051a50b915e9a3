//! A kernel launch or a library kernel, with all its inputs.

use std::{any::Any, sync::Arc};

use cutape_api::{Address, AllocationId, HandleId, Value};
use cutape_host_memory::HostMemory;
use cutape_ptx::{Image, Kernel, PointerUse, Polling, StoredContent};
use smallvec::SmallVec;

use super::key::{KeyComponent, KeyField};
use crate::LaunchConfig;

/// The code and the configuration of a kernel launch.
#[derive(Clone, Debug)]
pub struct Launch {
    pub image: Arc<Image>,
    pub kernel: Arc<Kernel>,
    pub config: LaunchConfig,
    pub is_cooperative: bool,
}

/// An allocation that an input of an operation points into directly.
#[derive(Clone, Copy, Debug)]
pub struct Root {
    pub allocation: AllocationId,
    pub usage: PointerUse,
    /// The index of that input in `ComputeOp::fields`.
    pub field_index: usize,
}

#[derive(Clone, Debug, Default)]
pub struct ComputeOp {
    /// The name of the library function. It is empty for a launch.
    pub function_name: &'static str,
    pub launch: Option<Launch>,
    /// For a library kernel that the backend computes: the backend's own description of the call.
    pub job: Option<Arc<dyn Any + Send + Sync>>,
    pub fields: Vec<KeyField>,
    pub roots: SmallVec<Root, 4>,
    /// The pageable buffers that receive results, each with its length.
    pub host_outputs: Vec<(HostMemory, u64)>,
    /// Whether the operation may write through a pointer that it loads from memory.
    pub writes_through_loaded_pointer: bool,
    /// Whether the operation may store a pointer that it loads from memory.
    pub stores_loaded_value: bool,
    /// The context of a launch.
    pub context: Option<HandleId>,
    /// What the operation may store into each allocation for which that has been analyzed.
    pub stored_contents: Vec<(AllocationId, StoredContent)>,
}

impl ComputeOp {
    /// Adds `field`, and a root for each pointer in it. `get_usage` maps the byte offset of a pointer to its usage.
    #[inline(always)]
    pub fn add_input(&mut self, field: KeyField, get_usage: impl Fn(u64) -> PointerUse) {
        let to_root = |allocation, offset| Root {
            allocation,
            usage: get_usage(offset),
            field_index: self.fields.len(),
        };
        match &field.component {
            KeyComponent::Value(_, Value::Address(address)) => {
                self.roots.push(to_root(address.allocation, 0))
            }
            KeyComponent::Value(_, Value::Blob(blob)) => self.roots.extend(
                blob.relocations
                    .iter()
                    .map(|relocation| to_root(relocation.target.allocation, relocation.offset)),
            ),
            _ => {}
        }
        self.fields.push(field);
    }

    /// Returns the name of the kernel or of the library function.
    pub fn name(&self) -> &str {
        self.launch.as_ref().map_or(self.function_name, |launch| &launch.kernel.name)
    }

    pub fn get_polling(&self) -> Polling {
        self.launch.as_ref().map_or(Polling::Never, |launch| launch.kernel.behavior.polling)
    }

    /// Iterates over the start and the length of each range that the operation overwrites without reading.
    pub fn iter_outputs(&self) -> impl Iterator<Item = (Address, u64)> {
        self.fields.iter().filter_map(|field| match field.component {
            KeyComponent::Output(address, len) => Some((address, len)),
            _ => None,
        })
    }
}
