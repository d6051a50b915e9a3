//! Lets a computed operation address every live allocation. Each is looked up when it is first accessed.

use std::ops::Range;

use cutape_api::{Address, AllocationId, MemoryKind};
use cutape_host_memory::buffers::HostBytes;
use cutape_ptx::memory::{AddressSpace, Bytes, Mapping, Shadow, SharedAddressSpace};
use rustc_hash::FxHashMap;

use super::{Computation, MemoryError, buffer::Buffer, pattern::render_segment};
use crate::{
    Allocations, Arrays, Mappings, SymbolTable, Tracker,
    objects::mappings::{READ_ACCESS, WRITE_ACCESS},
};

/// The host-visible allocations whose pending writes have been applied.
pub(super) type OpenHostMemory = FxHashMap<AllocationId, HostBytes>;

struct SharedView<'a> {
    symbols: &'a SymbolTable,
    memory: &'a Allocations,
    mappings: &'a Mappings,
    arrays: &'a Arrays,
    host_memory: &'a OpenHostMemory,
}

fn get_start(mapping: &Mapping) -> Address {
    AllocationId(mapping.allocation).with_offset(mapping.allocation_offset)
}

fn to_offsets(range: Range<usize>) -> Range<u64> {
    range.start as u64..range.end as u64
}

impl<'a> SharedView<'a> {
    fn new(
        Tracker { symbols, memory, mappings, arrays, .. }: &'a Tracker,
        host_memory: &'a OpenHostMemory,
    ) -> Self {
        Self { symbols, memory, mappings, arrays, host_memory }
    }

    /// Finds the mapping at `address`, whether or not its bytes are ready.
    fn locate(&self, address: u64) -> Option<Mapping> {
        let Address { allocation: id, offset } = self
            .symbols
            .resolve_address(address)
            .or_else(|| self.arrays.resolve_emulated_address(address))?;
        let allocation = self.memory.get(id).filter(|allocation| offset < allocation.size)?;
        let (start, len, is_writable) = if allocation.kind == MemoryKind::Reserved {
            let (start, mapping) = self.mappings.iter_overlapping(id, offset..offset + 1).next()?;
            (mapping.access & READ_ACCESS != 0).then_some((
                start,
                mapping.size,
                mapping.access & WRITE_ACCESS != 0,
            ))?
        } else {
            (0, allocation.size, !allocation.is_constant)
        };
        let is_host_visible = allocation.kind.is_host_visible();
        Some(Mapping {
            base: address - (offset - start),
            len,
            is_writable,
            is_host_visible,
            may_have_unwritten: !is_host_visible,
            allocation: id.0,
            allocation_offset: start,
        })
    }

    #[inline]
    fn get_buffer(&self, mapping: &Mapping) -> Option<&'a Buffer> {
        let start = get_start(mapping);
        Some(self.memory.get_if_synced(start.allocation)?.buffers.get(start.offset)?.0)
    }
}

impl SharedAddressSpace for SharedView<'_> {
    fn find_mapping(&self, address: u64) -> Option<Mapping> {
        let mapping = self.locate(address)?;
        if mapping.is_host_visible {
            return self.host_memory.contains_key(&AllocationId(mapping.allocation)).then_some(mapping);
        }
        let buffer =
            self.get_buffer(&mapping).filter(|buffer| buffer.find_failed_call(0..mapping.len).is_none())?;
        Some(Mapping { may_have_unwritten: !buffer.shadow.is_all_written(), ..mapping })
    }

    fn get_resident_bytes(&self, mapping: &Mapping, range: Range<usize>) -> Option<(usize, &[u8])> {
        if mapping.is_host_visible {
            return Some((0, self.host_memory.get(&AllocationId(mapping.allocation))?));
        }
        let (start, bytes) = self.get_buffer(mapping)?.get_resident_bytes(to_offsets(range))?;
        Some((start as usize, bytes))
    }

    fn read_bytes(&self, mapping: &Mapping, offset: usize, output: &mut [u8]) {
        match self.get_buffer(mapping) {
            Some(buffer) => buffer.read(offset as u64, output),
            None => output.copy_from_slice(
                &self.host_memory[&AllocationId(mapping.allocation)][offset..][..output.len()],
            ),
        }
    }

    fn get_shadow(&self, mapping: &Mapping) -> Option<&Shadow> {
        Some(&self.get_buffer(mapping)?.shadow)
    }
}

impl Computation<'_> {
    /// Returns the mapping at `address`, without preparing its bytes.
    pub fn locate_mapping(&self, address: u64) -> Option<Mapping> {
        SharedView::new(self.tracker, &self.host_memory).locate(address)
    }

    /// An operation accesses host memory in place, so the writes that are pending there are applied first.
    fn open_host_memory(&mut self, id: AllocationId) -> Result<&mut HostBytes, MemoryError> {
        if !self.host_memory.contains_key(&id) {
            let pending = self.tracker.as_coherent_memory().take_pending_writes(id);
            let mut bytes =
                self.tracker.symbols.get_host_memory(id).ok_or(MemoryError::Freed(id))?.borrow_mut();
            let mut result = Ok(());
            for (offset, segment) in pending {
                let output = &mut bytes[offset as usize..][..segment.len as usize];
                result = result.and(render_segment(&segment, output).map_err(MemoryError::Unknown));
            }
            result?;
            self.host_memory.insert(id, bytes);
        }
        self.host_memory.get_mut(&id).ok_or(MemoryError::Freed(id))
    }

    /// Ends the exclusive borrows of host memory, so that the tracker can read it. A later access borrows it again.
    pub fn release_host_memory(&mut self) {
        self.host_memory.clear();
    }

    /// Reads bytes that lie within one allocation.
    pub fn read(&mut self, address: Address, output: &mut [u8]) -> Result<(), MemoryError> {
        if self.tracker.symbols.get_host_memory(address.allocation).is_none() {
            return self.tracker.as_coherent_memory().into_storage().read_device(address, output);
        }
        output.copy_from_slice(
            &self.open_host_memory(address.allocation)?[address.offset as usize..][..output.len()],
        );
        Ok(())
    }

    /// Writes bytes that lie within one allocation.
    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), MemoryError> {
        if self.tracker.symbols.get_host_memory(address.allocation).is_none() {
            return self.tracker.as_coherent_memory().into_storage().write_device(address, bytes);
        }
        self.open_host_memory(address.allocation)?[address.offset as usize..][..bytes.len()]
            .copy_from_slice(bytes);
        Ok(())
    }

    /// Returns whether the mapping may have unwritten bytes.
    fn prepare_mapping(&mut self, mapping: &Mapping) -> Result<bool, MemoryError> {
        if mapping.is_host_visible {
            return self.open_host_memory(AllocationId(mapping.allocation)).map(|_| false);
        }
        let mut storage = self.tracker.as_coherent_memory().into_storage();
        let (buffer, _) = storage.open_buffer(get_start(mapping))?;
        match buffer.find_failed_call(0..mapping.len) {
            Some(site) => Err(MemoryError::Unknown(site)),
            None => Ok(!buffer.shadow.is_all_written()),
        }
    }
}

impl AddressSpace for Computation<'_> {
    fn find_mapping(&mut self, address: u64) -> Option<Mapping> {
        let mapping = self.locate_mapping(address)?;
        let may_have_unwritten =
            self.prepare_mapping(&mapping).map_err(|error| self.memory_error = Some(error)).ok()?;
        Some(Mapping { may_have_unwritten, ..mapping })
    }

    fn open_bytes(&mut self, mapping: &Mapping, range: Range<usize>) -> Option<(usize, Bytes<'_>)> {
        let Address { allocation: id, offset } = get_start(mapping);
        if mapping.is_host_visible {
            return Some((0, Bytes::Writable(self.host_memory.get_mut(&id)?)));
        }
        let (buffer, _) = self.tracker.memory.get_mut(id)?.buffers.get_mut(offset)?;
        let opened = buffer.open_bytes(to_offsets(range));
        let (start, bytes) = opened.map_err(|error| self.memory_error = Some(error.into())).ok()?;
        Some((start as usize, Bytes::Writable(bytes)))
    }

    fn get_shadow_mut(&mut self, mapping: &Mapping) -> Option<&mut Shadow> {
        let Address { allocation: id, offset } = get_start(mapping);
        Some(&mut self.tracker.memory.get_mut(id)?.buffers.get_mut(offset)?.0.shadow)
    }

    fn share(&self) -> Box<dyn SharedAddressSpace + '_> {
        Box::new(SharedView::new(self.tracker, &self.host_memory))
    }
}
