//! The model's implementation of the tracker's [`Backend`]: it transfers host bytes and obtains kernel results.

use std::sync::Arc;

use cutape_api::CallSite;
use cutape_api::{Blob, HandleId, Status};
use cutape_tracker::{
    Backend, ExecutionError, ExecutionId, Exposure, HostRegion, KeyedOp, Origin, ReadPurpose, Segment,
    TrackerView, rejection,
};

use crate::{check::PageableBuffer, computed::Executor};
use crate::{
    error::{Failure, Miss, ModelError, ModelResult},
    recorded::{HostInputs, Recordings, SnapshotTiming},
};

use crate::provider::ResultProvider;
use cutape_ptx::memory::POISON;

pub struct ModelBackend {
    pub provider: &'static dyn ResultProvider,
    /// The value of `provider.executes_kernels()`, which the tracker reads several times in each call.
    pub executes_kernels: bool,
    pub recordings: Option<Recordings>,
    /// The first failure during the current call.
    pub failure: Option<Failure>,
    /// The status of a device fault. While it is set, every call fails with it.
    pub sticky_error: Option<Status>,
    pub executor: Executor,
    /// Host functions that their stream has reached, and that have not been started.
    pub ready_host_functions: Vec<HandleId>,
    /// The replayed kernels of one call whose `printf` text has not been looked up yet.
    pending_printf_lookup: Option<(CallSite, Vec<ExecutionId>)>,
    /// Whether the trace lacks a kernel whose `printf` text belongs in the next output. The text of later kernels is then
    /// dropped, so that the output has no gap.
    pub(crate) lacks_printf_text: bool,
    pub(crate) host_inputs: HostInputs,
    /// Whether the thread that monitors the host's accesses is running.
    pub(crate) is_monitor_running: bool,
    /// The call's pageable host buffer. It is `Some` only while `cutape check` reissues a recorded call.
    pub(crate) pageable: Option<PageableBuffer>,
}

impl ModelBackend {
    pub fn new(
        provider: &'static dyn ResultProvider,
        recordings: Option<Recordings>,
        executor: Executor,
    ) -> Self {
        Self {
            provider,
            executes_kernels: provider.executes_kernels(),
            recordings,
            failure: None,
            sticky_error: None,
            executor,
            ready_host_functions: Vec::new(),
            pending_printf_lookup: None,
            lacks_printf_text: false,
            host_inputs: HostInputs::default(),
            is_monitor_running: false,
            pageable: None,
        }
    }

    pub fn get_recordings(&mut self) -> ModelResult<&mut Recordings> {
        self.recordings.as_mut().ok_or_else(|| ModelError::NeedsTrace.into())
    }

    /// Stores the error of `result` in `self.failure`, unless that is already set. `site` is the call that
    /// enqueued the operation, which is an earlier call if its stream was blocked.
    pub(crate) fn record_failure<T>(&mut self, site: CallSite, result: ModelResult<T>) -> Option<T> {
        result.map_err(|failure| _ = self.failure.get_or_insert_with(|| failure.report_error(site))).ok()
    }

    /// Writes the bytes that `segments` describe to `out`, from snapshots taken no later than `latest_timing`. If
    /// the trace lacks a result, the inner `Result` holds the failed lookup, which is not reported.
    fn render_segments(
        &mut self,
        view: TrackerView,
        segments: &[Segment],
        latest_timing: SnapshotTiming,
        out: &mut [u8],
    ) -> ModelResult<Result<(), Miss>> {
        for (start, segment) in Segment::iter_with_offsets(segments) {
            let out = &mut out[start as usize..][..segment.len as usize];
            match &segment.source.origin {
                Origin::Unwritten | Origin::Fill(_) | Origin::Upload(_) => render_known_segment(segment, out),
                Origin::Result { .. } => {
                    if let Err(miss) =
                        self.get_recordings()?.read_result(view, segment, latest_timing, out)?
                    {
                        return Ok(Err(miss));
                    }
                }
                Origin::Clobbered => {
                    return Err(ModelError::UnknownContents(
                        segment
                            .source
                            .created_by
                            .expect("a clobbered segment has the site of the call that clobbered it"),
                    )
                    .into());
                }
            }
        }
        Ok(Ok(()))
    }

    fn render(&mut self, view: TrackerView, segments: &[Segment], out: &mut [u8]) -> ModelResult {
        match self.render_segments(view, segments, SnapshotTiming::WaitAfterStall, out)? {
            Ok(()) => Ok(()),
            Err(miss) => Err(self.get_recordings()?.create_miss_failure(miss)),
        }
    }

    /// Writes the bytes of `segments` to `out`. Returns false, and reports no error, if any byte is unknown.
    pub(crate) fn try_render(
        &mut self,
        view: TrackerView,
        segments: &[Segment],
        latest_timing: SnapshotTiming,
        out: &mut [u8],
    ) -> bool {
        matches!(self.render_segments(view, segments, latest_timing, out), Ok(Ok(())))
    }

    #[inline]
    fn start_execution(&mut self, op: &KeyedOp) -> Option<ExecutionId> {
        if self.failure.is_some() {
            return None;
        }
        let result = self.get_recordings().and_then(|recordings| recordings.start_execution(op));
        self.record_failure(op.site, result)
    }

    /// Copies `bytes`, the contents of `region`, to `host_inputs` if results are replayed, and returns the copy.
    fn save_host_input(&mut self, view: TrackerView, region: &HostRegion, bytes: &[u8]) -> Option<Arc<[u8]>> {
        let address = region.address().filter(|_| !self.executes_kernels)?;
        Some(self.host_inputs.save(view.site, address, bytes))
    }

    /// Appends the recorded `printf` text of `pending_printf_lookup` to `executor.printf_output`.
    #[inline]
    pub(crate) fn collect_printf_output(&mut self) {
        if let Some((site, executions)) = self.pending_printf_lookup.take() {
            match self.get_recordings().and_then(|recordings| recordings.read_printf_output(&executions)) {
                Ok(text) => self.executor.printf_output.extend(text),
                Err(failure) => drop(failure.report_error(site)),
            }
        }
    }

    pub(crate) fn take_printf_output(&mut self) -> Vec<u8> {
        self.collect_printf_output();
        self.lacks_printf_text = false;
        std::mem::take(&mut self.executor.printf_output)
    }

    /// If `fault` holds a status, makes it the sticky error and fails the call at `site` with it.
    fn raise_fault(
        &mut self,
        site: CallSite,
        fault: ModelResult<Option<Status>>,
        executions: &[(ExecutionId, CallSite)],
    ) {
        if let Some(status) = self.record_failure(site, fault).flatten() {
            self.provider.explain_fault(site, status, executions);
            self.sticky_error = Some(status);
            self.record_failure::<()>(
                site,
                Err(rejection!(status, "device work that this call waited for has faulted").into()),
            );
        }
    }

    pub fn render_to_vec(
        &mut self,
        view: TrackerView,
        segments: &[Segment],
        size: u64,
    ) -> ModelResult<Vec<u8>> {
        let mut bytes = vec![0; size as usize];
        self.render(view, segments, &mut bytes).map(|()| bytes)
    }

    /// Writes all of `segments` to `region`. If some bytes are unknown, writes none, or poisons a pageable buffer.
    fn write_region(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment]) -> ModelResult {
        if region.address().is_none()
            && self.pageable.as_ref().is_some_and(|pageable| pageable.download_size == region.size())
        {
            let download = self.render_to_vec(view, segments, region.size())?;
            self.pageable.get_or_insert_default().download = Some(download);
            return Ok(());
        }
        // A region that has been freed has no rows.
        let rows = region.list_rows(view.symbols).unwrap_or_default();
        // No other thread may read a call's pageable buffer, so it needs no staging copy.
        if let [only_row] = &rows[..]
            && (region.address().is_none() || segments.iter().all(Segment::is_known))
        {
            return only_row.write(|out| self.render(view, segments, out).inspect_err(|_| out.fill(POISON)));
        }
        let packed = self.render_to_vec(view, segments, region.size())?;
        let mut remainder = &packed[..];
        for row in rows {
            row.write(|out| {
                out.copy_from_slice(
                    remainder.split_off(..out.len()).expect("the row sizes add up to region.size()"),
                )
            });
        }
        Ok(())
    }
}

/// Writes the bytes of a fill or an upload to `out`. Any other `segment` yields `POISON`.
pub fn render_known_segment(segment: &Segment, out: &mut [u8]) {
    match &segment.source.origin {
        Origin::Fill(pattern) => fill_pattern(out, pattern, segment.offset),
        Origin::Upload(blob) => {
            let bytes = blob.bytes.as_ref().expect("capture_host_bytes stores the bytes of every copy");
            out.copy_from_slice(&bytes[segment.offset as usize..][..out.len()]);
        }
        _ => out.fill(POISON),
    }
}

fn fill_pattern(out: &mut [u8], pattern: &[u8], pattern_offset: u64) {
    let word: [u8; 8] =
        std::array::from_fn(|index| pattern[(pattern_offset as usize + index) % pattern.len()]);
    let (words, remainder) = out.as_chunks_mut();
    words.fill(word);
    remainder.copy_from_slice(&word[..remainder.len()]);
}

impl Backend for ModelBackend {
    fn read_host(
        &mut self,
        view: TrackerView,
        region: &HostRegion,
        purpose: ReadPurpose,
    ) -> Option<Arc<Blob>> {
        if let Some(pageable) = self.pageable.as_ref().filter(|_| region.address().is_none()) {
            return pageable.upload.clone().filter(|blob| blob.len == region.size());
        }
        let blob = region.read(view.symbols, |bytes| {
            let saved = matches!(purpose, ReadPurpose::Input)
                .then(|| self.save_host_input(view, region, bytes))
                .flatten();
            let bytes = saved.as_deref().unwrap_or(bytes);
            let relocations = view.symbols.find_pointers(bytes, purpose.get_device_offset(region));
            self.provider.capture_host_bytes(self, bytes, relocations, purpose)
        })?;
        self.record_failure(view.site, blob).map(Arc::new)
    }

    fn write_host(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment]) {
        self.host_inputs = HostInputs::default();
        let result = if self.failure.is_none() { self.write_region(view, region, segments) } else { Ok(()) };
        self.record_failure(view.site, result);
        // A host function gets no status, so it must not find stale bytes in place of the result.
        if self.failure.is_some() && self.sticky_error.is_none() && region.address().is_some() {
            region
                .list_rows(view.symbols)
                .into_iter()
                .flatten()
                .for_each(|row| row.write(|out| out.fill(POISON)));
        }
    }

    fn expose_write(&mut self, view: TrackerView, region: &HostRegion, segments: &[Segment]) -> Exposure {
        self.provider.expose_write(self, view, region, segments)
    }

    fn differs_from_host(&mut self, view: TrackerView, region: &HostRegion, exposed: &[u8]) -> bool {
        let differs = region.read(view.symbols, |current| current != exposed) == Some(true);
        if !differs {
            self.save_host_input(view, region, exposed);
        }
        differs
    }

    fn has_faults(&mut self) -> bool {
        self.recordings.as_mut().is_some_and(Recordings::has_faults)
    }

    fn check_faults(&mut self, site: CallSite, executions: &[(ExecutionId, CallSite)]) {
        let fault = self.get_recordings().and_then(|recordings| recordings.find_fault(executions, false));
        self.raise_fault(site, fault, executions);
    }

    fn execute_keyed_op(&mut self, op: &KeyedOp) -> Option<ExecutionId> {
        let Some(execution) = self.start_execution(op) else {
            self.lacks_printf_text |= op.host_effects.prints;
            return None;
        };
        if op.host_effects.prints && !self.lacks_printf_text {
            if self.pending_printf_lookup.as_ref().is_some_and(|(site, _)| site.number != op.site.number) {
                self.collect_printf_output();
            }
            self.pending_printf_lookup.get_or_insert((op.site, Vec::new())).1.push(execution);
        }
        Some(execution)
    }

    fn on_waited(&mut self, site: CallSite, executions: &[(ExecutionId, CallSite)]) {
        let fault = self.provider.find_fault(self, executions);
        self.raise_fault(site, fault, executions);
    }

    fn on_host_function_ready(&mut self, callback: HandleId) {
        self.ready_host_functions.push(callback);
    }

    fn report_execution_error(&mut self, site: CallSite, error: ExecutionError) {
        self.record_failure::<()>(site, Err(ModelError::Execution(error).into()));
    }
}
