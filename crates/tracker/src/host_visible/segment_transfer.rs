//! Copies and fills that move segments, and not real bytes.

use cutape_api::AllocationId;

use super::{CoherentMemory, WriteExtent};
use crate::{
    Backend, HostRegion, ReadPurpose, Segment,
    memory::{Contents, UseAfterFree, range_map::Sliceable},
    plan::{CopyOperand, Op},
    streams::Epoch,
};

impl CoherentMemory<'_> {
    /// Runs a copy or a fill. With no `epoch`, the call itself waits for `op`.
    pub fn transfer_segments<B: Backend>(
        &mut self,
        op: &Op,
        epoch: Option<Epoch>,
        backend: &mut B,
    ) -> Result<(), UseAfterFree> {
        match op {
            Op::Copy { dst, src } => self
                .gather(src, dst, backend)
                .and_then(|segments| self.scatter(dst, &segments, epoch, backend)),
            Op::Write { dst, segments } => self.scatter(dst, segments, epoch, backend),
            Op::Fill { dst, pattern, len, is_atomic } => self.scatter(
                dst,
                &[Segment::fill(pattern, self.call.site, *len)],
                epoch.filter(|_| !is_atomic),
                backend,
            ),
            _ => unreachable!("`op` is a copy or a fill"),
        }
    }

    /// Checks `end` again, because a corrupt trace may have reused the ID of a planned operand for a smaller allocation.
    fn get_contents_mut(&mut self, id: AllocationId, end: u64) -> Result<&mut Contents, UseAfterFree> {
        let allocation = self.allocations.get_synced_mut(id).filter(|allocation| end <= allocation.size);
        Ok(&mut allocation.ok_or(UseAfterFree(id))?.contents)
    }

    /// Returns the segments of all rows of `src`, concatenated, for a copy to `dst`.
    pub fn gather<B: Backend>(
        &mut self,
        src: &CopyOperand,
        dst: &CopyOperand,
        backend: &mut B,
    ) -> Result<Vec<Segment>, UseAfterFree> {
        let purpose = ReadPurpose::Copy { device_offset: dst.get_device_offset() };
        match src {
            CopyOperand::Host(memory, layout) => {
                Ok(vec![self.read_host(&HostRegion::Pageable(memory.clone(), *layout), purpose, backend)])
            }
            CopyOperand::Device(id, layout) => {
                let mut segments = Vec::new();
                for row in layout.iter() {
                    self.refresh_from_host(*id, row.clone(), purpose, backend);
                    segments.extend(self.get_contents_mut(*id, row.end)?.iter_range(row));
                }
                Ok(segments)
            }
        }
    }

    /// Distributes `segments` over the rows of `dst`.
    pub fn scatter<B: Backend>(
        &mut self,
        dst: &CopyOperand,
        segments: &[Segment],
        epoch: Option<Epoch>,
        backend: &mut B,
    ) -> Result<(), UseAfterFree> {
        let (id, layout) = match dst {
            CopyOperand::Device(id, layout) => (*id, layout),
            CopyOperand::Host(memory, layout) => {
                self.kernel_addresses.record_download::<B>(segments);
                backend.write_host(self.as_view(), &HostRegion::Pageable(memory.clone(), *layout), segments);
                return Ok(());
            }
        };
        let (mut index, mut consumed) = (0, 0);
        for row in layout.iter() {
            let contents = self.get_contents_mut(id, row.end)?;
            let mut offset = row.start;
            while offset < row.end {
                let segment = &segments[index];
                let len = (segment.len - consumed).min(row.end - offset);
                contents.write(offset, segment.slice(consumed, len));
                offset += len;
                (index, consumed) =
                    if consumed + len == segment.len { (index + 1, 0) } else { (index, consumed + len) };
            }
            self.record_device_write(id, row, epoch, WriteExtent::Exact, backend);
        }
        Ok(())
    }
}
