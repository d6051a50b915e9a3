//! Device state that changes the behavior of a compute operation, and so is part of its key: limits and access rights.

use cutape_api::{AllocationId, HandleId, Hash, Hasher, MemoryKind, Value, constants::LIMIT};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    compute_op::ComputeOp,
    key::{KeyComponent, KeyField, Label},
    reachability::ReachableSet,
};
use crate::{Allocations, Contexts, Mappings, QueryKey};

#[derive(Default)]
pub(crate) struct DeviceState {
    /// The limits that the program has set, by context and `CUlimit`.
    limits: FxHashMap<(HandleId, i32), u64>,
    /// A hash of all the calls that have changed which devices can access a pool.
    pool_access: Option<Hash>,
    /// The host memory that was registered as read-only.
    read_only: FxHashSet<AllocationId>,
}

impl DeviceState {
    pub fn remove_context(&mut self, context: HandleId) {
        self.limits.retain(|(owner, _), _| *owner != context);
    }

    pub fn set_limit(&mut self, context: HandleId, limit: i32, value: u64) {
        self.limits.insert((context, limit), value);
    }

    pub fn get_limit(&self, context: HandleId, limit: i32) -> Option<u64> {
        self.limits.get(&(context, limit)).copied()
    }

    pub fn set_pool_access(&mut self, access: &Value) {
        let mut hasher = Hasher::new("pool access");
        KeyField::untyped("access", access.clone()).hash_into(&mut hasher, &QueryKey::locate);
        self.pool_access = Some(hasher.write_hash(self.pool_access.unwrap_or_default()).finish());
    }

    pub fn mark_read_only(&mut self, allocation: AllocationId) {
        self.read_only.insert(allocation);
    }

    /// Lists the state that `op` can observe and that differs from that of a new context.
    pub(super) fn list_key_fields(
        &self,
        op: &ComputeOp,
        reachable: &ReachableSet,
        memory: &Allocations,
        mappings: &Mappings,
        contexts: &Contexts,
    ) -> Vec<KeyField> {
        let mut fields = Vec::new();
        if let Some((launch, context)) = op.launch.as_ref().zip(op.context)
            && !self.limits.is_empty()
        {
            for &(limit, name) in LIMIT.members {
                let is_observable = match LIMIT.find_short_name(limit) {
                    Some("STACK_SIZE") => launch.kernel.behavior.has_dynamic_stack,
                    Some("PRINTF_FIFO_SIZE") => launch.kernel.behavior.may_print,
                    Some(
                        "MALLOC_HEAP_SIZE" | "DEV_RUNTIME_SYNC_DEPTH" | "DEV_RUNTIME_PENDING_LAUNCH_COUNT",
                    ) => launch.kernel.has_hidden_state,
                    _ => false,
                };
                let value = self.limits.get(&(context, limit)).filter(|_| is_observable);
                fields.extend(value.map(|value| KeyField {
                    label: Label::Attribute("context", name),
                    component: KeyComponent::untyped((*value).into()),
                }));
            }
        }
        let rights = reachable.entries.iter().enumerate().filter_map(|(index, entry)| {
            Some(
                self.hash_access_rights(entry.allocation, op.context, memory, mappings, contexts)?
                    .with_salt(index as u64),
            )
        });
        fields.extend(rights.reduce(|combined, hash| combined.with_salt(hash.0)).map(|hash| KeyField {
            label: Label::Param("the set of access rights to its memory"),
            component: KeyComponent::Digest(hash),
        }));
        fields
    }

    /// Returns `None` if an operation in `context` can read and write all of `id`.
    fn hash_access_rights(
        &self,
        id: AllocationId,
        context: Option<HandleId>,
        memory: &Allocations,
        mappings: &Mappings,
        contexts: &Contexts,
    ) -> Option<Hash> {
        let allocation = memory.get(id)?;
        match allocation.kind {
            MemoryKind::Reserved => {
                let mut hasher = Hasher::new("mappings");
                for (start, mapping) in mappings.iter_overlapping(id, 0..allocation.size) {
                    hasher.write_int(start).write_int(mapping.size).write_int(mapping.access);
                }
                Some(hasher.finish())
            }
            MemoryKind::Registered => self.read_only.contains(&id).then(|| Hash::of(b"read-only")),
            MemoryKind::StreamOrdered => self.pool_access,
            MemoryKind::Device => {
                let (accessor, owner) =
                    context.zip(allocation.context).filter(|(accessor, owner)| accessor != owner)?;
                let get_device = |context| contexts.get(context).map(|context| context.device);
                let is_accessible = get_device(accessor) == get_device(owner)
                    || contexts.peer_links().any(|link| link == (accessor, owner));
                (!is_accessible).then(|| Hash::of(b"no peer access"))
            }
            _ => None,
        }
    }
}
