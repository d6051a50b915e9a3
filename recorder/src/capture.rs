//! Takes the snapshots of host memory that a call's line needs.

use std::sync::Arc;

use cutape_api::{Address, Blob, Call, MemoryKind, Relocation, Snapshot, Value};
use cutape_args::{CallView, KernelLaunch};
use cutape_tracker::{
    Backend, Executor, Exposure, HostRegion, Launch, Origin, ReadPurpose, Segment, TrackerView,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Driver, stalled_downloads::StalledDownloads};

pub struct Capture {
    driver: &'static dyn Driver,
    pub reads: Vec<Snapshot>,
    pub writes: Vec<Snapshot>,
    /// Maps the address and the size of each range of host-visible memory to its index in `reads`.
    read_indices: FxHashMap<(Address, u64), usize>,
    /// Whether to keep the bytes of large uploads and kernel arguments, and not only their hashes.
    keep_inputs: bool,
    /// Whether to reuse only existing `reads`, because the device may have overwritten the inputs or faulted.
    pub forbids_new_reads: bool,
    /// Whether to skip managed memory. On some devices a host access to it faults while any kernel runs.
    skips_managed_memory: bool,
    stalled_downloads: StalledDownloads,
}

impl Capture {
    pub fn new(
        driver: &'static dyn Driver,
        keep_inputs: bool,
        skips_managed_memory: bool,
        stalled_downloads: StalledDownloads,
    ) -> Self {
        let (reads, writes, read_indices) = Default::default();
        Self {
            driver,
            reads,
            writes,
            read_indices,
            keep_inputs,
            forbids_new_reads: false,
            skips_managed_memory,
            stalled_downloads,
        }
    }

    /// Moves the snapshots into `call`.
    pub fn attach_snapshots(self, call: &mut Call, launch: Option<&Launch>) {
        if !self.keep_inputs {
            drop_large_arguments(call, launch);
        }
        (call.reads, call.writes) = (self.reads, self.writes);
    }

    pub fn discard_reads(&mut self) {
        self.reads.clear();
        self.read_indices.clear();
    }

    /// Calls `reader` with the bytes that completed work has written to `region`, if they may be read now.
    fn read_completed_writes(&self, view: TrackerView, region: &HostRegion, reader: &mut dyn FnMut(&[u8])) {
        if let Some([memory]) = region.list_rows(view.symbols).as_deref()
            && !self.forbids_new_reads
            && self.may_access(view, region)
        {
            self.driver.read_completed_writes(memory, reader);
        }
    }

    fn may_access(&self, view: TrackerView, region: &HostRegion) -> bool {
        let allocation = region.address().and_then(|address| view.memory.get(address.allocation));
        !(self.skips_managed_memory
            && allocation.is_some_and(|allocation| allocation.kind == MemoryKind::Managed))
    }
}

/// Drops the bytes of a launch's large arguments. As for an upload, replay needs only their hashes.
fn drop_large_arguments(call: &mut Call, launch: Option<&Launch>) {
    if let Some(Value::List(arguments)) = KernelLaunch::of_mut(call).map(KernelLaunch::params_mut) {
        // Only PTX shows which bytes are unused, and unused bytes hold stale data from the program's stack.
        let has_ptx = launch.is_some_and(|launch| launch.image.has_ptx());
        let max_size = if has_ptx { Blob::MAX_INLINE_RESULT_SIZE } else { Blob::MAX_INLINE_SIZE };
        for argument in arguments {
            if let Some(blob) = argument.blob().filter(|data| data.len > max_size as u64) {
                *argument = blob.without_bytes().into();
            }
        }
    }
}

/// Creates the blob for result `bytes` that consist of `segments`. Only words that refer to an allocation that their
/// segment may point to become relocations.
fn create_result_blob(view: TrackerView, bytes: &[u8], segments: &[Segment], keep_bytes: bool) -> Blob {
    let mut pointers = Vec::new();
    for (segment_offset, segment) in
        Segment::iter_with_offsets(segments).filter(|(_, segment)| segment.iter_targets().next().is_some())
    {
        let targets: FxHashSet<_> =
            segment.iter_targets().map(|target| view.memory.canonicalize(target)).collect();
        let alignment_offset = match &segment.source.origin {
            Origin::Upload(data) => segment.offset.wrapping_sub(data.relocations[0].offset),
            _ => segment.offset,
        };
        let candidates = view
            .symbols
            .find_pointers(&bytes[segment_offset as usize..][..segment.len as usize], alignment_offset);
        let reachable = candidates
            .into_iter()
            .filter(|relocation| targets.contains(&view.memory.canonicalize(relocation.target.allocation)));
        pointers.extend(
            reachable
                .map(|relocation| Relocation { offset: segment_offset + relocation.offset, ..relocation }),
        );
    }
    Blob { raw_hash: None, ..Blob::new(bytes, pointers, keep_bytes) }
}

impl Executor for Capture {}

impl Backend for Capture {
    const NEEDS_KEYS: bool = false;

    fn read_host(
        &mut self,
        view: TrackerView,
        region: &HostRegion,
        purpose: ReadPurpose,
    ) -> Option<Arc<Blob>> {
        let address = region.address();
        let existing_index =
            address.and_then(|address| self.read_indices.get(&(address, region.size())).copied());
        if existing_index.is_none() && !self.forbids_new_reads && self.may_access(view, region) {
            let data = region.read(view.symbols, |bytes| {
                let device_offset = purpose.get_device_offset(region);
                let bytes = view.symbols.translate_tensor_maps(bytes, device_offset);
                Blob::new(&bytes, view.symbols.find_pointers(&bytes, device_offset), self.keep_inputs)
            })?;
            self.read_indices.extend(address.map(|address| ((address, region.size()), self.reads.len())));
            self.reads.push(Snapshot { address, data: Arc::new(data) });
        } else if existing_index.is_none() {
            return None;
        }
        let data = &self.reads[existing_index.unwrap_or(self.reads.len() - 1)].data;
        // The tracker retains the result for as long as the data is on the device, so it must not own the bytes.
        Some(if self.keep_inputs { Arc::new(data.without_bytes()) } else { data.clone() })
    }

    fn write_host(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment]) {
        let all_known = segments.iter().all(Segment::is_known);
        // A pageable download is hashed even if its contents are known, for display. Pinned memory is not, as it may
        // not have been written when the copy returns.
        if (all_known && region.address().is_some()) || !self.may_access(view, region) {
            return;
        }
        let data = region.read(view.symbols, |bytes| {
            let device_offset = segments.first().map_or(0, |segment| segment.offset);
            create_result_blob(
                view,
                &view.symbols.translate_tensor_maps(bytes, device_offset),
                segments,
                !all_known,
            )
        });
        self.writes.extend(data.map(|data| Snapshot { address: region.address(), data: Arc::new(data) }));
    }

    fn flush_write(
        &mut self,
        view: TrackerView,
        region: &HostRegion,
        segments: &[Segment],
        call_number: u64,
    ) {
        // No completion has captured the write, and the host may already have modified `region`.
        if let HostRegion::Visible(address, len) = *region
            && let Some(copy) = self.stalled_downloads.find_bytes(call_number, address, len)
            && !segments.iter().all(Segment::is_known)
        {
            let data = copy.read(|bytes| create_result_blob(view, bytes, segments, true));
            self.writes.push(Snapshot { address: Some(address), data: Arc::new(data) });
        }
    }

    fn expose_write(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment]) -> Exposure {
        let mut data = None;
        self.read_completed_writes(view, region, &mut |bytes| {
            data = Some(create_result_blob(view, bytes, segments, true))
        });
        let Some(data) = data else { return Exposure::Declined };
        let bytes = data.bytes.clone().expect("`bytes` is set: `keep_bytes` was true");
        if !segments.iter().all(Segment::is_known) {
            self.writes.push(Snapshot { address: region.address(), data: Arc::new(data) });
        }
        Exposure::Exposed { bytes, is_provisional: false }
    }

    fn differs_from_host(&mut self, view: TrackerView, region: &HostRegion, exposed: &[u8]) -> bool {
        let mut differs = false;
        self.read_completed_writes(view, region, &mut |bytes| differs = bytes != exposed);
        differs
    }
}

#[cfg(test)]
mod tests {
    use cutape_api::ThreadNumber;
    use cutape_args::FunctionId;

    use super::*;

    #[test]
    fn drops_bytes_of_a_large_argument_if_the_kernel_has_no_ptx() {
        let function = FunctionId::cuLaunchKernel.function();
        let keeps_bytes = |len: usize| {
            let (argument, mut call) = (
                Blob::from_untyped_bytes(&vec![7; len], Vec::new()),
                Call::new(function, ThreadNumber(1), Vec::new()),
            );
            call.args.resize(function.params().len(), Value::Unset);
            KernelLaunch::of_mut(&mut call).unwrap().set_params(Value::from_iter([argument.clone()]));
            drop_large_arguments(&mut call, None);
            let recorded = KernelLaunch::of(&call).unwrap().params()[0].blob().unwrap();
            assert_eq!(recorded.without_bytes(), argument.without_bytes());
            recorded.bytes.is_some()
        };
        assert_eq!([keeps_bytes(256), keeps_bytes(257)], [true, false]);
    }
}
