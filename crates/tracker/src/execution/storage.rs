//! Finds the buffer behind each byte of device memory.
//!
//! A buffer is created from the segments of its allocation when a computed operation first needs it. From then on
//! the buffer holds the bytes, and the segment for its range is a placeholder.

use std::{ops::Range, sync::OnceLock};

use cutape_api::{Address, AllocationId, CallSite, MemoryKind};
use cutape_host_memory::buffers::OutOfMemory;

use super::buffer::Buffer;
use crate::{Allocations, Mappings, Segment, host_visible::CoherentMemory, memory::UseAfterFree};

/// The reason why a computed operation cannot access memory.
#[derive(Clone, Copy, Debug)]
pub enum MemoryError {
    /// The allocation has been freed, or the range unmapped.
    Freed(AllocationId),
    /// The result of this call is missing from the bytes.
    Unknown(CallSite),
    OutOfMemory,
}

impl From<OutOfMemory> for MemoryError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

impl From<UseAfterFree> for MemoryError {
    fn from(UseAfterFree(id): UseAfterFree) -> Self {
        Self::Freed(id)
    }
}

/// One allocation's buffers, each with its offset, in order.
#[derive(Debug, Default)]
pub(crate) struct Buffers(Vec<(u64, Box<Buffer>)>);

impl Buffers {
    #[inline]
    fn find_index(&self, offset: u64) -> Option<usize> {
        let index = self.0.partition_point(|(start, _)| *start <= offset).checked_sub(1)?;
        (offset - self.0[index].0 < self.0[index].1.size()).then_some(index)
    }

    /// Returns the buffer that has the byte at `offset`, and that byte's offset in it.
    #[inline]
    pub fn get(&self, offset: u64) -> Option<(&Buffer, u64)> {
        let (start, buffer) = &self.0[self.find_index(offset)?];
        Some((buffer, offset - start))
    }

    #[inline]
    pub fn get_mut(&mut self, offset: u64) -> Option<(&mut Buffer, u64)> {
        let index = self.find_index(offset)?;
        let (start, buffer) = &mut self.0[index];
        Some((buffer, offset - *start))
    }

    pub fn insert(&mut self, start: u64, buffer: Box<Buffer>) {
        self.0.insert(self.0.partition_point(|(other, _)| *other < start), (start, buffer));
    }

    pub fn remove(&mut self, start: u64) -> Option<Box<Buffer>> {
        Some(self.0.remove(self.find_index(start)?).1)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Lists the buffers that overlap `range`, each with its offset.
    pub fn list_overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &Buffer)> {
        let first = self.0.partition_point(|(start, buffer)| start + buffer.size() <= range.start);
        self.0[first..]
            .iter()
            .take_while(move |(start, _)| *start < range.end)
            .map(|(start, buffer)| (*start, &**buffer))
    }

    /// Returns the first unwritten bytes in `range`, among those that have a buffer.
    pub fn find_unwritten(&self, range: Range<u64>) -> Option<Range<u64>> {
        self.list_overlapping(range.clone()).find_map(|(start, buffer)| {
            let unwritten =
                buffer.shadow.find_unwritten(range.start.saturating_sub(start)..range.end - start)?;
            Some(start + unwritten.start..start + unwritten.end)
        })
    }
}

/// Access to the real bytes of the allocations that are not host-visible.
pub(super) struct DeviceStorage<'a> {
    pub memory: &'a mut Allocations,
    mappings: &'a Mappings,
    pub site: CallSite,
}

impl<'a> CoherentMemory<'a> {
    #[inline(always)]
    pub(super) fn into_storage(self) -> DeviceStorage<'a> {
        DeviceStorage { memory: self.allocations, mappings: self.mappings, site: self.call.site }
    }

    #[inline(always)]
    pub(super) fn as_storage(&mut self) -> DeviceStorage<'_> {
        DeviceStorage { memory: self.allocations, mappings: self.mappings, site: self.call.site }
    }
}

impl DeviceStorage<'_> {
    /// As [`Buffers::get_mut`], and creates the buffer if necessary. The allocation must not be host-visible.
    #[inline]
    pub(super) fn open_buffer(&mut self, address: Address) -> Result<(&mut Buffer, u64), MemoryError> {
        let freed = MemoryError::Freed(address.allocation);
        if self.memory.get_synced_mut(address.allocation).ok_or(freed)?.buffers.get(address.offset).is_none()
        {
            self.create_buffer(address)?;
        }
        self.memory
            .get_mut(address.allocation)
            .and_then(|allocation| allocation.buffers.get_mut(address.offset))
            .ok_or(freed)
    }

    #[inline(never)]
    fn create_buffer(&mut self, Address { allocation: id, offset }: Address) -> Result<(), MemoryError> {
        static PLACEHOLDER: OnceLock<Segment> = OnceLock::new();
        let placeholder = PLACEHOLDER.get_or_init(|| Segment::fill(&[0], self.site, 0));
        let reserved = self.memory.take_reserved_storage(id);
        let allocation = self.memory.get_mut(id).ok_or(MemoryError::Freed(id))?;
        let range = if allocation.kind == MemoryKind::Reserved {
            let (start, mapping) = self
                .mappings
                .iter_overlapping(id, offset..offset + 1)
                .next()
                .ok_or(MemoryError::Freed(id))?;
            start..start + mapping.size
        } else {
            0..allocation.size
        };
        let mut buffer = Box::new(Buffer::new(range.end - range.start, reserved)?);
        for (subrange, segment) in
            allocation.contents.iter_with_ranges(range.clone()).filter(|(_, segment)| !segment.is_unwritten())
        {
            buffer.write_segment(subrange.start - range.start, &segment)?;
        }
        allocation.contents.write(range.start, Segment { len: buffer.size(), ..placeholder.clone() });
        allocation.buffers.insert(range.start, buffer);
        Ok(())
    }

    /// Calls `visit` for each buffer under `range` of `id`: with the offsets in that buffer, and the number of
    /// bytes of `range` before them.
    #[inline]
    pub(super) fn visit_buffers(
        &mut self,
        id: AllocationId,
        range: Range<u64>,
        mut visit: impl FnMut(&mut Buffer, Range<u64>, usize) -> Result<(), MemoryError>,
    ) -> Result<(), MemoryError> {
        let mut next = range.start;
        while next < range.end {
            let (buffer, offset) = self.open_buffer(id.with_offset(next))?;
            let len = (range.end - next).min(buffer.size() - offset);
            visit(buffer, offset..offset + len, (next - range.start) as usize)?;
            next += len;
        }
        Ok(())
    }

    pub(super) fn read_device(&mut self, address: Address, output: &mut [u8]) -> Result<(), MemoryError> {
        self.visit_buffers(
            address.allocation,
            address.offset..address.offset + output.len() as u64,
            |buffer, subrange, visited_len| {
                buffer.read(
                    subrange.start,
                    &mut output[visited_len..][..(subrange.end - subrange.start) as usize],
                );
                buffer.find_failed_call(subrange).map_or(Ok(()), |site| Err(MemoryError::Unknown(site)))
            },
        )
    }

    pub(super) fn write_device(&mut self, address: Address, bytes: &[u8]) -> Result<(), MemoryError> {
        self.visit_buffers(
            address.allocation,
            address.offset..address.offset + bytes.len() as u64,
            |buffer, subrange, visited_len| {
                Ok(buffer.write(
                    subrange.start,
                    &bytes[visited_len..][..(subrange.end - subrange.start) as usize],
                )?)
            },
        )
    }
}
