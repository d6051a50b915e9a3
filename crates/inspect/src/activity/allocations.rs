//! Tracks the live allocations of a process.

use cutape_api::{Call, HandleId, MemoryKind, ParamType, Scope, Semantics};
use cutape_args::{CallView, CuMemCreate, MemoryAllocation, MemoryLifetimeCall};
use cutape_tracker::ArrayShape;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::CallPosition;
use crate::{ObjectId, arguments::visit_objects};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MemoryClass {
    Device,
    Pinned,
    Managed,
}

impl MemoryClass {
    pub const ALL: [Self; 3] = [Self::Device, Self::Pinned, Self::Managed];
}

#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub class: MemoryClass,
    pub size: u64,
    pub created_at: CallPosition,
    /// True if no later call has referred to the allocation, and the program cannot access it without a call.
    pub is_unused: bool,
    /// The context whose destruction frees the allocation.
    context: Option<HandleId>,
}

#[derive(Default)]
pub struct LiveAllocations {
    by_id: FxHashMap<ObjectId, Allocation>,
    unused_count: usize,
    /// The allocated bytes, indexed by [`MemoryClass`].
    pub bytes_by_class: [u64; 3],
}

impl LiveAllocations {
    /// Adds and returns the allocation that `call` creates, if any.
    pub(super) fn record_allocation(
        &mut self,
        line: u64,
        call: &Call,
        context: Option<HandleId>,
    ) -> Option<Allocation> {
        use MemoryClass::*;
        let (class, size, context) = match call.function.semantics {
            _ if !call.succeeded() => return None,
            Semantics::Allocate(kind) => {
                let (class, context) = match kind {
                    MemoryKind::Device => (Device, context),
                    MemoryKind::StreamOrdered => (Device, None),
                    MemoryKind::Pinned | MemoryKind::Registered => (Pinned, context),
                    MemoryKind::Managed => (Managed, context),
                    _ => return None,
                };
                (class, get_requested_size(MemoryAllocation::of(call)?)?, context)
            }
            Semantics::CreatePhysical => (Device, CuMemCreate::of(call)?.size(), None),
            Semantics::CreateArray => (Device, ArrayShape::from_call(call)?.get_size().ok()?, context),
            _ => return None,
        };
        let is_unused = class == Device && !call.is_nested;
        let (id, allocation) = (
            get_memory_id(call)?,
            Allocation {
                class,
                size,
                created_at: CallPosition { call: call.number, line },
                is_unused,
                context,
            },
        );
        self.remove(id);
        self.by_id.insert(id, allocation);
        self.unused_count += usize::from(is_unused);
        let bytes = &mut self.bytes_by_class[class as usize];
        *bytes = bytes.saturating_add(size);
        Some(allocation)
    }

    fn remove(&mut self, id: ObjectId) -> Option<Allocation> {
        let allocation = self.by_id.remove(&id)?;
        self.unused_count -= usize::from(allocation.is_unused);
        let bytes = &mut self.bytes_by_class[allocation.class as usize];
        *bytes = bytes.saturating_sub(allocation.size);
        Some(allocation)
    }

    /// Removes and returns the allocation that `call` frees. If `call` neither frees nor allocates, marks each
    /// allocation that it refers to as used.
    pub(super) fn record_free_or_use(&mut self, call: &Call) -> Option<Allocation> {
        match call.function.semantics {
            Semantics::Free | Semantics::Destroy if call.succeeded() => {
                return self.remove(get_memory_id(call)?);
            }
            Semantics::Allocate(_) | Semantics::CreateArray | Semantics::CreatePhysical => {}
            _ if self.unused_count == 0 => {}
            _ => visit_objects(call, &mut |id| {
                if let Some(allocation) = self.by_id.get_mut(&id) {
                    self.unused_count -= usize::from(std::mem::take(&mut allocation.is_unused));
                }
            }),
        }
        None
    }

    pub(super) fn remove_context_allocations(&mut self, context: HandleId) {
        let owned = self.by_id.iter().filter(|(_, allocation)| allocation.context == Some(context));
        for id in owned.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.remove(id);
        }
    }

    pub fn get(&self, id: ObjectId) -> Option<&Allocation> {
        self.by_id.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Allocation> {
        self.by_id.values()
    }
}

fn get_requested_size(call: &MemoryAllocation) -> Option<u64> {
    let scope = Scope::of(call.fields());
    match call.ptr_type().get_value_type(&scope) {
        ParamType::NewMemory(size) => Some(size.evaluate(&scope)),
        _ => None,
    }
}

/// Returns the allocation, array or physical memory that `call` creates or releases.
fn get_memory_id(call: &Call) -> Option<ObjectId> {
    let call = MemoryLifetimeCall::of(call)?;
    ObjectId::from_value(call.raw_ptr().or(call.raw_array()).or(call.raw_physical())?)
}
