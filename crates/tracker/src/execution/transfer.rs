//! Copies and fills, where device memory holds real bytes.
//!
//! An asynchronous write to host-visible memory stays pending, as a segment, until the host is ordered after it.

use std::{ops::Range, sync::Arc};

use cutape_api::{Address, AllocationId, Blob, Hash, MemoryKind};
use cutape_host_memory::{HostMemory, buffers};
use cutape_ptx::memory::POISON;

use super::{MemoryError, buffer::Buffer, pattern::Pattern, storage::DeviceStorage};
use crate::{
    Backend, Origin, PitchedLayout, Segment, copy_upload_bytes,
    host_visible::CoherentMemory,
    memory::range_map::Sliceable,
    plan::{CopyOperand, Op},
    streams::Epoch,
};

/// Splits two sequences of rows with the same total size into pairs of equal length.
fn pair_rows(
    mut first_rows: impl Iterator<Item = Range<u64>>,
    mut second_rows: impl Iterator<Item = Range<u64>>,
) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
    let (mut first, mut second) = (0..0, 0..0);
    std::iter::from_fn(move || {
        if first.is_empty() {
            first = first_rows.next()?;
        }
        if second.is_empty() {
            second = second_rows.next()?;
        }
        let len = (first.end - first.start).min(second.end - second.start);
        (first.start, second.start) = (first.start + len, second.start + len);
        Some((first.start - len..first.start, second.start - len..second.start))
    })
}

fn get_row(memory: &HostMemory, row: Range<u64>) -> HostMemory {
    memory.slice(row).expect("a host buffer includes the rows that were planned for it")
}

impl CoherentMemory<'_> {
    /// Returns the `len` bytes at `address` as a stream would read them now, or `None` if they have been freed.
    pub fn peek_segments<B: Backend>(
        &mut self,
        address: Address,
        len: u64,
        backend: &mut B,
    ) -> Option<Vec<Segment>> {
        let layout = PitchedLayout::linear(address.offset, len);
        if backend.computes_results() && !self.allocations.get(address.allocation)?.kind.is_host_visible() {
            return self
                .as_storage()
                .snapshot_rows(address.allocation, &layout)
                .ok()
                .map(|segment| vec![segment]);
        }
        let operand = CopyOperand::Device(address.allocation, layout);
        self.gather(&operand, &operand, backend).ok()
    }

    /// Returns the allocation and the layout of an operand that is neither pageable nor host-visible.
    #[inline]
    fn as_buffered<'a>(&self, operand: &'a CopyOperand) -> Option<(AllocationId, &'a PitchedLayout)> {
        let CopyOperand::Device(id, layout) = operand else { return None };
        self.allocations
            .get(*id)
            .filter(|allocation| !allocation.kind.is_host_visible())
            .map(|_| (*id, layout))
    }

    /// Runs a copy or a fill. With no `epoch`, the call itself waits for `op`.
    pub fn transfer_bytes<B: Backend>(
        &mut self,
        op: &Op,
        epoch: Option<Epoch>,
        backend: &mut B,
    ) -> Result<(), MemoryError> {
        match op {
            Op::Copy { dst, src } => match (self.as_buffered(dst), self.as_buffered(src)) {
                (Some((dst, dst_layout)), Some((src, src_layout))) => {
                    pair_rows(dst_layout.iter(), src_layout.iter()).try_for_each(|(dst_range, src_range)| {
                        self.as_storage().copy_on_device(dst.with_offset(dst_range.start), src, src_range)
                    })
                }
                (Some((id, layout)), None) => self.upload(dst, id, layout, src, backend),
                (None, Some((id, layout))) => self.download(dst, id, layout, epoch, backend),
                (None, None) => Ok(self.transfer_segments(op, epoch, backend)?),
            },
            Op::Write { dst, segments } if let Some((id, layout)) = self.as_buffered(dst) => {
                self.as_storage().write_segments(id, layout, segments)
            }
            Op::Fill { dst, pattern, .. } if let Some((id, layout)) = self.as_buffered(dst) => {
                // Rows and mappings start at multiples of the element's size.
                let pattern = Pattern::new(pattern, 0);
                layout.iter().try_for_each(|row| {
                    self.as_storage()
                        .visit_buffers(id, row, |buffer, subrange, _| Ok(buffer.fill(subrange, pattern)?))
                })
            }
            _ => Ok(self.transfer_segments(op, epoch, backend)?),
        }
    }

    /// Returns a host-visible allocation's memory if `layout` are contiguous and no write to them is pending.
    fn get_coherent_host_memory(&mut self, id: AllocationId, layout: &PitchedLayout) -> Option<HostMemory> {
        let parts = self.allocations.split_by_visibility(id, layout.as_contiguous()?);
        self.symbols
            .get_host_memory(id)
            .filter(|_| parts.iter().all(|(_, pending)| pending.is_none()))
            .cloned()
    }

    /// `id` and `layout` are those of `dst`.
    fn upload<B: Backend>(
        &mut self,
        dst: &CopyOperand,
        id: AllocationId,
        layout: &PitchedLayout,
        src: &CopyOperand,
        backend: &mut B,
    ) -> Result<(), MemoryError> {
        let in_place = match src {
            CopyOperand::Host(memory, host_layout) => {
                backend.can_access_pageable_memory().then(|| (memory.clone(), host_layout))
            }
            CopyOperand::Device(host_id, host_layout) => {
                self.get_coherent_host_memory(*host_id, host_layout).map(|memory| (memory, host_layout))
            }
        };
        if let Some((memory, host_layout)) = in_place {
            return pair_rows(layout.iter(), host_layout.iter()).try_for_each(|(dst_range, src_range)| {
                get_row(&memory, src_range)
                    .read(|bytes| self.as_storage().write_device(id.with_offset(dst_range.start), bytes))
            });
        }
        buffers::check_available(layout.size() as usize)?;
        let segments = self.gather(src, dst, backend)?;
        self.as_storage().write_segments(id, layout, &segments)
    }

    fn download<B: Backend>(
        &mut self,
        dst: &CopyOperand,
        id: AllocationId,
        layout: &PitchedLayout,
        epoch: Option<Epoch>,
        backend: &mut B,
    ) -> Result<(), MemoryError> {
        let is_managed = matches!(dst, CopyOperand::Device(dst, _) if self.allocations.get(*dst).is_some_and(|allocation| allocation.kind == MemoryKind::Managed));
        // Bytes that have no buffer yet were checked by their segments.
        if !is_managed
            && let Some(bytes) =
                layout.iter().find_map(|row| self.allocations.get(id)?.buffers.find_unwritten(row))
        {
            self.race_detector.report_unwritten_download(id, bytes, self.call.site);
        }
        let in_place = match dst {
            _ if !backend.can_access_pageable_memory() => None,
            CopyOperand::Host(memory, host_layout) => Some((memory.clone(), host_layout)),
            // The call itself waits, so the bytes are visible at once.
            CopyOperand::Device(host_id, host_layout) => {
                epoch.is_none().then(|| self.get_coherent_host_memory(*host_id, host_layout)).flatten().map(
                    |memory| {
                        host_layout.iter().for_each(|row| self.end_watches(*host_id, row));
                        (memory, host_layout)
                    },
                )
            }
        };
        if let Some((memory, host_layout)) = &in_place {
            let result =
                pair_rows(host_layout.iter(), layout.iter()).try_for_each(|(dst_range, src_range)| {
                    get_row(memory, dst_range).write(|output| {
                        self.as_storage().read_device(id.with_offset(src_range.start), output)
                    })
                });
            return result.inspect_err(|_| {
                host_layout.iter().for_each(|row| get_row(memory, row).write(|output| output.fill(POISON)))
            });
        }
        let segment = self.as_storage().snapshot_rows(id, layout)?;
        Ok(self.scatter(dst, &[segment], epoch, backend)?)
    }
}

impl DeviceStorage<'_> {
    fn write_segments(
        &mut self,
        id: AllocationId,
        layout: &PitchedLayout,
        segments: &[Segment],
    ) -> Result<(), MemoryError> {
        let mut index = 0;
        for (dst_range, src_range) in pair_rows(layout.iter(), segments.iter().map(|segment| 0..segment.len))
        {
            let segment = &segments[index];
            self.visit_buffers(id, dst_range, |buffer, subrange, visited_len| {
                Ok(buffer.write_segment(
                    subrange.start,
                    &segment.slice(src_range.start + visited_len as u64, subrange.end - subrange.start),
                )?)
            })?;
            index += usize::from(src_range.end == segment.len);
        }
        Ok(())
    }

    fn copy_on_device(
        &mut self,
        mut destination: Address,
        source: AllocationId,
        mut range: Range<u64>,
    ) -> Result<(), MemoryError> {
        while !range.is_empty() {
            let mut len = range.end - range.start;
            for address in [source.with_offset(range.start), destination] {
                let (buffer, offset) = self.open_buffer(address)?;
                len = len.min(buffer.size() - offset);
            }
            if let Some([src_allocation, dst_allocation]) =
                self.memory.get_pair_mut([source, destination.allocation])
                && let Some((src_buffer, src_offset)) = src_allocation.buffers.get(range.start)
                && let Some((dst_buffer, dst_offset)) = dst_allocation.buffers.get_mut(destination.offset)
            {
                dst_buffer.copy_from(dst_offset, src_buffer, src_offset..src_offset + len)?;
            } else {
                // Both operands are in one allocation, and may overlap.
                let mut staging = Buffer::new(len, None)?;
                let (src_buffer, src_offset) = self.open_buffer(source.with_offset(range.start))?;
                staging.copy_from(0, src_buffer, src_offset..src_offset + len)?;
                let (dst_buffer, dst_offset) = self.open_buffer(destination)?;
                dst_buffer.copy_from(dst_offset, &staging, 0..len)?;
            }
            (range.start, destination.offset) = (range.start + len, destination.offset + len);
        }
        Ok(())
    }

    fn copy_rows(&mut self, id: AllocationId, layout: &PitchedLayout) -> Result<Arc<[u8]>, MemoryError> {
        let len = layout.size();
        if let Some(range) = layout.as_contiguous()
            && let (buffer, offset) = self.open_buffer(id.with_offset(range.start))?
            && buffer.find_failed_call(offset..offset + len).is_none()
            && let Some((start, resident)) = buffer.get_resident_bytes(offset..offset + len)
        {
            return Ok(copy_upload_bytes(&resident[(offset - start) as usize..][..len as usize]));
        }
        let mut bytes = buffers::allocate_zeroed(len as usize);
        let output = Arc::get_mut(&mut bytes).expect("the buffer is new");
        for (dst_range, src_range) in pair_rows(std::iter::once(0..len), layout.iter()) {
            self.read_device(
                id.with_offset(src_range.start),
                &mut output[dst_range.start as usize..dst_range.end as usize],
            )?;
        }
        Ok(bytes)
    }

    /// Returns a copy of `layout`, concatenated. If any byte is unknown, all are.
    pub(super) fn snapshot_rows(
        &mut self,
        id: AllocationId,
        layout: &PitchedLayout,
    ) -> Result<Segment, MemoryError> {
        let len = layout.size();
        buffers::check_available(len as usize)?;
        let (origin, site) = match self.copy_rows(id, layout) {
            Ok(bytes) => (Origin::Upload(Arc::new(Blob::new_unhashed(bytes, Vec::new()))), self.site),
            Err(MemoryError::Unknown(site)) => (Origin::Clobbered, site),
            Err(error) => return Err(error),
        };
        Ok(Segment::new(Hash::default(), origin, site, len))
    }
}
