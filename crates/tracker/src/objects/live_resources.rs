//! The resources that the program has created and not yet released.

use std::fmt;

use cutape_api::{AllocationId, CallSite, HandleId, HandleKind, MemoryKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Allocations, Graphs, command::ResourceChange};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResourceId {
    Memory(AllocationId),
    Handle(HandleId),
}

#[derive(Clone, Copy, Debug)]
pub struct LiveResource {
    pub id: ResourceId,
    pub created_by: CallSite,
    /// The kind and the size, if the resource is an allocation.
    pub memory: Option<(MemoryKind, u64)>,
}

/// Omits the objects that NVIDIA's libraries create internally, so the set is the same with a GPU and without.
#[derive(Default)]
pub struct LiveResources {
    entries: FxHashMap<ResourceId, LiveResource>,
    /// The resources that the program can still reach, which are not leaks. Only a test's process has any.
    pub reachable: FxHashSet<ResourceId>,
}

impl LiveResource {
    /// Contexts, modules and libraries are never leaks, because programs commonly keep them until exit.
    pub fn is_leak_candidate(&self, since: u64) -> bool {
        use HandleKind::{Context, Library, Module};
        self.created_by.number > since
            && !matches!(self.id, ResourceId::Handle(HandleId { kind: Context | Module | Library, .. }))
    }
}

impl LiveResources {
    /// Lists the resources in the order of their creation.
    pub fn list_entries(&self) -> Vec<LiveResource> {
        let mut entries: Vec<_> = self.entries.values().copied().collect();
        entries.sort_by_key(|entry| entry.created_by.number);
        entries
    }

    /// Iterates over the resources in no particular order.
    pub fn iter_entries(&self) -> impl Iterator<Item = &LiveResource> {
        self.entries.values()
    }

    /// Removes and returns the leaks among the resources that calls after the number `since` have created.
    pub fn take_leaks(&mut self, since: u64) -> Vec<LiveResource> {
        let leaks = self
            .entries
            .extract_if(|id, entry| entry.is_leak_candidate(since) && !self.reachable.contains(id));
        let mut leaks: Vec<_> = leaks.map(|(_, entry)| entry).collect();
        leaks.sort_by_key(|entry| entry.created_by.number);
        leaks
    }

    pub fn get_creation_site(&self, allocation: AllocationId) -> Option<CallSite> {
        Some(self.entries.get(&ResourceId::Memory(allocation))?.created_by)
    }

    /// Applies the `change` of the call at `site`, after any new allocation has been added to `memory`.
    pub(crate) fn apply_change(
        &mut self,
        change: ResourceChange,
        site: CallSite,
        memory: &Allocations,
        graphs: &Graphs,
    ) {
        let (id, memory) = match change {
            // Graph memory becomes live only when its graph is launched.
            ResourceChange::Allocate(id, kind)
                if let Some(allocation) = memory.get(id).filter(|_| !graphs.owns_allocation(id)) =>
            {
                (ResourceId::Memory(id), Some((kind, allocation.size)))
            }
            ResourceChange::Allocate(..) => return,
            ResourceChange::Free(allocation) => return self.remove_allocation(allocation),
            ResourceChange::CreateHandle(handle) => (ResourceId::Handle(handle), None),
        };
        self.entries.entry(id).or_insert(LiveResource { id, created_by: site, memory });
    }

    pub(crate) fn insert_allocation(
        &mut self,
        allocation: AllocationId,
        kind: MemoryKind,
        size: u64,
        site: CallSite,
    ) {
        let id = ResourceId::Memory(allocation);
        self.entries.insert(id, LiveResource { id, created_by: site, memory: Some((kind, size)) });
    }

    pub(crate) fn remove_allocation(&mut self, allocation: AllocationId) {
        self.entries.remove(&ResourceId::Memory(allocation));
    }

    /// Destroying a context removes its handles. Its allocations remain as leaks, because the program never freed them.
    pub(crate) fn remove_handle(&mut self, handle: HandleId) {
        self.entries.remove(&ResourceId::Handle(handle));
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory(allocation) => allocation.fmt(f),
            Self::Handle(handle) => handle.fmt(f),
        }
    }
}

impl fmt::Display for LiveResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CallSite { number, function } = self.created_by;
        self.id.fmt(f)?;
        self.memory.iter().try_for_each(|(_, size)| write!(f, " ({size} bytes)"))?;
        write!(f, " from {} (call {number})", function.name)
    }
}
