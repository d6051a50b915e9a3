//! The [`ResultProvider`] of `emulate`.

use std::{ops::Range, path::PathBuf};

use cutape_api::{AllocationId, Blob, Call, CallSite, Hash, Relocation, Status, Value};
use cutape_ptx::Kernel;
use cutape_ptx_exec::CompileError;
use cutape_trace::Profile;
use cutape_tracker::{
    Allocations, Backend, ExecutionId, Exposure, HostRegion, ReadPurpose, Segment, TrackerView,
    copy_upload_bytes, rejection,
};

use super::Job;
use crate::{
    driver::{placement::DEVICE_ADDRESS_RANGE, state::DriverState},
    error::{ModelError, ModelResult},
    libraries::find_emulator,
    model::backend::ModelBackend,
    profile,
    provider::{EmulateQuery, ResultProvider},
};

pub struct ComputedResults;

impl ResultProvider for ComputedResults {
    fn executes_kernels(&self) -> bool {
        true
    }

    fn can_reset_device(&self) -> bool {
        true
    }

    fn get_default_profile(&self) -> Option<Profile> {
        Some(profile::load_built_in())
    }

    fn get_address_range(&self) -> Range<u64> {
        DEVICE_ADDRESS_RANGE.start..DEVICE_ADDRESS_RANGE.start.midpoint(DEVICE_ADDRESS_RANGE.end)
    }

    fn choose_gap(&self, random: u64, span: u64) -> u64 {
        2 * span + (random >> 16) % span
    }

    fn reserve_storage(&self, memory: &mut Allocations, allocation: AllocationId, size: u64) -> ModelResult {
        Ok(memory
            .reserve_storage(allocation, size)
            .map_err(|_| rejection!(Status::OUT_OF_MEMORY, "the host cannot reserve {size} bytes"))?)
    }

    fn capture_host_bytes(
        &self,
        _: &mut ModelBackend,
        bytes: &[u8],
        relocations: Vec<Relocation>,
        purpose: ReadPurpose,
    ) -> ModelResult<Blob> {
        Ok(match purpose {
            ReadPurpose::Copy { .. } => Blob::new_unhashed(copy_upload_bytes(bytes), relocations),
            // A kernel accesses host memory in place, so the tracker needs only the pointers in it.
            ReadPurpose::Input => {
                Blob { len: bytes.len() as u64, bytes: None, ..Blob::new_unhashed([].into(), relocations) }
            }
        })
    }

    fn expose_write(
        &self,
        backend: &mut ModelBackend,
        view: TrackerView,
        region: &HostRegion,
        segments: &[Segment],
    ) -> Exposure {
        if region.address().and_then(|address| view.symbols.get_host_memory(address.allocation)).is_none() {
            return Exposure::Declined;
        }
        backend.write_host(view, region, segments);
        Exposure::Flushed
    }

    /// The tracker lists only the executions that faulted. The `occurrence` of each holds its status.
    fn find_fault(
        &self,
        _: &mut ModelBackend,
        executions: &[(ExecutionId, CallSite)],
    ) -> ModelResult<Option<Status>> {
        Ok(executions.first().map(|(execution, _)| Status(execution.occurrence as i32)))
    }

    /// The executor reported the fault when it occurred.
    fn explain_fault(&self, _: CallSite, _: Status, _: &[(ExecutionId, CallSite)]) {}

    fn query_hardware(
        &self,
        state: &mut DriverState,
        call: &mut Call,
        _: CallSite,
        emulate: EmulateQuery,
    ) -> ModelResult {
        emulate(state, call)
    }

    fn prepare_library_kernel(&self, state: &mut DriverState, call: &Call) -> ModelResult<Option<Job>> {
        let emulator = find_emulator(call.function.library).ok_or(ModelError::NeedsTrace)?;
        emulator.prepare_job(state, call).map(Some)
    }

    fn get_kernel_params(&self, backend: &mut ModelBackend, kernel: &Kernel) -> ModelResult<Value> {
        let Some(mock) = backend.executor.kernel_mocks.get(&kernel.name) else {
            let reason = CompileError::MachineCode.to_string();
            return Err(ModelError::NotComputable(format!("kernel {:?}", kernel.name), reason).into());
        };
        Ok(mock.get_param_layout())
    }

    /// Indexing a trace for this would take longer than validating the image.
    fn is_known_valid_image(&self, _: &mut ModelBackend, _: Hash) -> bool {
        false
    }

    fn check_changed_include(&self, _: &mut ModelBackend, _: PathBuf) -> ModelResult {
        Ok(())
    }
}
