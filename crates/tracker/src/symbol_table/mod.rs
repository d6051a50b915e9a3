//! Maps the raw handles and addresses of a live program to symbolic IDs, and back.

mod address_filter;
mod tensor_maps;

use std::collections::BTreeMap;

use address_filter::AddressFilter;
use cutape_api::{Address, AllocationId, HandleId, HandleKind, Relocation};
use cutape_host_memory::HostMemory;
use rustc_hash::FxHashMap;
pub use tensor_maps::TensorMapArgumentError;
use tensor_maps::TensorMapTranslations;

/// The number of bytes outside an allocation that a pointer may lie and still belong to it. The recorder leaves
/// more than twice this between allocations.
const POINTER_SLACK: u64 = 127;

/// The table is empty while a trace is loaded, because the calls of a trace are already symbolic.
pub struct SymbolTable {
    ids_by_raw_handle: FxHashMap<(HandleKind, u64), HandleId>,
    raw_handles: FxHashMap<HandleId, u64>,
    /// The number of the last handle ID of each kind.
    last_numbers: [u32; HandleKind::ALL.len()],
    /// The ID and the size of each allocation.
    by_base: BTreeMap<u64, (AllocationId, u64)>,
    locations: FxHashMap<AllocationId, Location>,
    last_allocation_number: u32,
    filter: AddressFilter,
    tensor_maps: TensorMapTranslations,
}

struct Location {
    base: u64,
    host: Option<HostMemory>,
    is_registered: bool,
}

impl Default for SymbolTable {
    fn default() -> Self {
        Self {
            ids_by_raw_handle: FxHashMap::default(),
            raw_handles: FxHashMap::default(),
            last_numbers: [0; HandleKind::ALL.len()],
            by_base: BTreeMap::new(),
            locations: FxHashMap::default(),
            last_allocation_number: 0,
            filter: AddressFilter::default(),
            tensor_maps: TensorMapTranslations::default(),
        }
    }
}

impl SymbolTable {
    /// Makes new IDs continue after those that `earlier` has assigned.
    pub fn continue_numbering(&mut self, earlier: &Self) {
        (self.last_numbers, self.last_allocation_number) =
            (earlier.last_numbers, earlier.last_allocation_number);
    }

    pub fn allocate_handle_id(&mut self, kind: HandleKind) -> HandleId {
        let last = &mut self.last_numbers[kind as usize];
        *last += 1;
        HandleId { kind, number: *last }
    }

    /// Binds `id` to `raw_handle`, and unbinds any older ID that had the same raw handle.
    pub fn bind_handle(&mut self, id: HandleId, raw_handle: u64) -> HandleId {
        if let Some(older) = self.ids_by_raw_handle.insert((id.kind, raw_handle), id) {
            self.raw_handles.remove(&older);
        }
        self.raw_handles.insert(id, raw_handle);
        id
    }

    #[inline]
    pub fn find_handle_id(&self, kind: HandleKind, raw_handle: u64) -> Option<HandleId> {
        self.ids_by_raw_handle.get(&(kind, raw_handle)).copied()
    }

    #[inline]
    pub fn get_raw_handle(&self, id: HandleId) -> Option<u64> {
        self.raw_handles.get(&id).copied()
    }

    pub fn remove_handle(&mut self, id: HandleId) {
        if let Some(raw_handle) = self.raw_handles.remove(&id) {
            self.ids_by_raw_handle.remove(&(id.kind, raw_handle));
        }
    }

    /// Assigns an ID to a new allocation. Any allocation that it overlaps was freed by a call that is still being
    /// logged, and is removed.
    pub fn bind_memory(&mut self, base: u64, size: u64, host: Option<HostMemory>) -> AllocationId {
        while let Some(older) = self.find_overlapping(base, size.max(1)) {
            self.remove_memory(older);
        }
        self.last_allocation_number += 1;
        let id = AllocationId(self.last_allocation_number);
        self.by_base.insert(base, (id, size));
        self.locations.insert(id, Location { base, host, is_registered: false });
        self.filter.insert_range(
            base.saturating_sub(POINTER_SLACK)..=base.saturating_add(size).saturating_add(POINTER_SLACK),
        );
        id
    }

    pub fn find_overlapping(&self, base: u64, size: u64) -> Option<AllocationId> {
        let (start, &(id, len)) = self.by_base.range(..base.saturating_add(size)).next_back()?;
        (start.saturating_add(len.max(1)) > base).then_some(id)
    }

    pub fn remove_memory(&mut self, id: AllocationId) {
        if let Some(location) = self.locations.remove(&id) {
            self.by_base.remove(&location.base);
        }
    }

    /// Converts `raw` to a symbolic address. As in C, the address just past an allocation still belongs to it.
    #[inline]
    pub fn resolve_address(&self, raw: u64) -> Option<Address> {
        if !self.filter.may_contain(raw) {
            return None;
        }
        let (base, &(id, size)) = self.by_base.range(..=raw).next_back()?;
        (raw - base <= size).then(|| id.with_offset(raw - base))
    }

    /// As `resolve_address`, for a pointer that a kernel is given. Such a pointer may lie just outside its allocation,
    /// as a one-based pointer does, and a negative offset wraps. Allocations are far enough apart that only one matches.
    #[inline]
    pub fn find_pointee(&self, raw: u64) -> Option<Address> {
        if !self.filter.may_contain(raw) {
            return None;
        }
        self.resolve_address(raw).or_else(|| {
            let (base, &(id, size)) = self.by_base.range(..=raw.saturating_add(POINTER_SLACK)).next_back()?;
            // Registered memory is adjacent to other host memory, so it has no slack.
            let is_near = raw <= base.saturating_add(size).saturating_add(POINTER_SLACK);
            (is_near && !self.locations[&id].is_registered).then(|| id.with_offset(raw.wrapping_sub(*base)))
        })
    }

    pub(crate) fn mark_registered(&mut self, id: AllocationId) {
        self.locations.entry(id).and_modify(|location| location.is_registered = true);
    }

    /// As `resolve_address`, but excludes the address just past an allocation, which may be other host memory.
    pub fn resolve_interior_address(&self, raw: u64) -> Option<Address> {
        self.find_overlapping(raw, 1).and_then(|_| self.resolve_address(raw))
    }

    pub fn get_raw_address(&self, address: Address) -> Option<u64> {
        Some(self.locations.get(&address.allocation)?.base.wrapping_add(address.offset))
    }

    /// Returns the bytes of a host-visible allocation in the running process.
    pub fn get_host_memory(&self, id: AllocationId) -> Option<&HostMemory> {
        self.locations.get(&id)?.host.as_ref()
    }

    /// Replaces the live memory of `id` with `host`, and returns the old value. `None` prevents all accesses.
    pub fn replace_host_memory(&mut self, id: AllocationId, host: Option<HostMemory>) -> Option<HostMemory> {
        std::mem::replace(&mut self.locations.get_mut(&id)?.host, host)
    }

    /// Returns the aligned words of `bytes` that may be addresses. `device_offset` is that of the first byte.
    pub fn find_pointers(&self, bytes: &[u8], device_offset: u64) -> Vec<Relocation> {
        let alignment_padding = (device_offset.wrapping_neg() % 8) as usize;
        let mut pointers = Vec::new();
        self.filter.scan(bytes.get(alignment_padding..).unwrap_or_default(), |offset, word| {
            pointers.extend(
                self.find_pointee(word)
                    .map(|target| Relocation { offset: (alignment_padding + offset) as u64, target }),
            );
        });
        pointers
    }
}
