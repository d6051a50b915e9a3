//! The [`ResultProvider`] of `replay`.

use std::{ops::Range, path::PathBuf, sync::Arc};

use cutape_api::{
    AllocationId, Blob, Call, CallSite, Hash, Relocation, Status, Value, constants::DRIVER_STATUS,
};
use cutape_diagnostics::{Diagnostic, Severity};
use cutape_host_memory::buffers;
use cutape_ptx::Kernel;
use cutape_trace::Profile;
use cutape_tracker::{
    Allocations, ExecutionId, Exposure, HostRegion, ReadPurpose, Segment, TrackerView, copy_upload_bytes,
    reject,
};

use super::{SnapshotTiming, look_up_recorded};
use crate::{
    computed::Job,
    driver::{placement::DEVICE_ADDRESS_RANGE, state::DriverState},
    error::{DisplaySite, Miss, ModelResult},
    model::backend::ModelBackend,
    provider::{EmulateQuery, ResultProvider},
};

/// The maximum number of calls that the explanation of a fault lists.
const MAX_FAULT_ORIGINS: usize = 5;

pub struct RecordedResults;

impl ResultProvider for RecordedResults {
    fn executes_kernels(&self) -> bool {
        false
    }

    /// The recorded GPU never recovered from a fault, so the trace has no results after one.
    fn can_reset_device(&self) -> bool {
        false
    }

    fn get_default_profile(&self) -> Option<Profile> {
        None
    }

    fn get_address_range(&self) -> Range<u64> {
        DEVICE_ADDRESS_RANGE.start.midpoint(DEVICE_ADDRESS_RANGE.end)..DEVICE_ADDRESS_RANGE.end
    }

    fn choose_gap(&self, random: u64, span: u64) -> u64 {
        (random >> 32) % span
    }

    fn reserve_storage(&self, _: &mut Allocations, _: AllocationId, _: u64) -> ModelResult {
        Ok(())
    }

    fn capture_host_bytes(
        &self,
        backend: &mut ModelBackend,
        bytes: &[u8],
        relocations: Vec<Relocation>,
        purpose: ReadPurpose,
    ) -> ModelResult<Blob> {
        let blob = Blob::new(bytes, relocations, false);
        let is_copy = matches!(purpose, ReadPurpose::Copy { .. });
        let stored_bytes = blob.bytes.clone().or_else(|| is_copy.then(|| copy_upload_bytes(bytes)));
        backend.get_recordings()?.classify_upload(Blob { bytes: stored_bytes, ..blob }, bytes)
    }

    fn expose_write(
        &self,
        backend: &mut ModelBackend,
        view: TrackerView,
        region: &HostRegion,
        segments: &[Segment],
    ) -> Exposure {
        let HostRegion::Visible(address, len) = *region else { return Exposure::Declined };
        let Some(host) = view.symbols.get_host_memory(address.allocation) else { return Exposure::Declined };
        let (range, mut bytes) =
            (address.offset..address.offset + len, buffers::allocate_zeroed(len as usize));
        let out_buffer = Arc::get_mut(&mut bytes).expect("bytes is unshared: allocated above");
        let is_provisional = !backend.try_render(view, segments, SnapshotTiming::Immediate, out_buffer);
        // A format 1 snapshot was taken at the wait. It is exposed only if no guard can trap an earlier access.
        if is_provisional
            && (host.can_guard_exactly(&range)
                || !backend.try_render(view, segments, SnapshotTiming::Format1Wait, out_buffer))
        {
            return Exposure::Missing;
        }
        if let Some(memory) = host.slice(range) {
            memory.write(|target| backend.host_inputs.write_changes(view.site, address, &bytes, target));
        }
        Exposure::Exposed { bytes, is_provisional }
    }

    fn find_fault(
        &self,
        backend: &mut ModelBackend,
        executions: &[(ExecutionId, CallSite)],
    ) -> ModelResult<Option<Status>> {
        backend.get_recordings()?.find_fault(executions, true)
    }

    fn explain_fault(&self, wait: CallSite, status: Status, executions: &[(ExecutionId, CallSite)]) {
        let latest_sites = executions.iter().rev().take(MAX_FAULT_ORIGINS).map(|(_, site)| *site);
        let origins =
            Vec::from_iter(latest_sites.clone().map(|site| DisplaySite(site).to_string())).join(", or ");
        let suffix = if executions.len() > MAX_FAULT_ORIGINS { ", or earlier work" } else { "" };
        let status = DRIVER_STATUS.format_value(status.0);
        let message = format!(
            "{} gives {status}, as the recorded GPU did; its origin is {origins}{suffix}",
            DisplaySite(wait)
        );
        latest_sites.fold(Diagnostic::new(Severity::Note, None, message), Diagnostic::with_call).emit();
    }

    fn query_hardware(
        &self,
        state: &mut DriverState,
        call: &mut Call,
        site: CallSite,
        _: EmulateQuery,
    ) -> ModelResult {
        look_up_recorded(state, call, site)
    }

    fn prepare_library_kernel(&self, state: &mut DriverState, call: &Call) -> ModelResult<Option<Job>> {
        let results = state.find_recorded_results(call)?;
        if let Some(failure) = results.first().filter(|result| result.status != Status::SUCCESS) {
            reject!(failure.status, "the recorded call with these arguments returned this status");
        }
        let has_device_pointer = call.args.iter().any(|argument| argument.address().is_some());
        if has_device_pointer || !call.function.library.info().has_host_kernels {
            state.bind_runtime_context(call)?;
        }
        Ok(None)
    }

    fn get_kernel_params(&self, backend: &mut ModelBackend, kernel: &Kernel) -> ModelResult<Value> {
        let recordings = backend.get_recordings()?;
        let params = recordings.find_kernel_params(kernel.fingerprint)?;
        params.ok_or_else(|| recordings.create_miss_failure(Miss::DifferentMachineCode(kernel.name.clone())))
    }

    fn is_known_valid_image(&self, backend: &mut ModelBackend, hash: Hash) -> bool {
        backend.recordings.as_mut().is_some_and(|recordings| recordings.is_loaded_image(hash))
    }

    fn check_changed_include(&self, backend: &mut ModelBackend, path: PathBuf) -> ModelResult {
        Err(backend.get_recordings()?.create_miss_failure(Miss::ChangedInclude(path)))
    }
}
