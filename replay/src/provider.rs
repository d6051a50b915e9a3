//! The interface between the device model and the source of its results.

use std::{ops::Range, path::PathBuf};

use cutape_api::{AllocationId, Blob, Call, CallSite, Hash, Relocation, Status, Value};
use cutape_ptx::Kernel;
use cutape_trace::Profile;
use cutape_tracker::{Allocations, ExecutionId, Exposure, HostRegion, ReadPurpose, Segment, TrackerView};

use crate::{
    computed::{ComputedResults, Job},
    driver::state::DriverState,
    error::ModelResult,
    model::backend::ModelBackend,
    recorded::RecordedResults,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Results of kernels and library calls are looked up in a trace.
    Replay,
    /// Results of kernels and library calls are computed.
    Emulate,
}

impl Mode {
    pub(crate) fn get_provider(self) -> &'static dyn ResultProvider {
        match self {
            Self::Replay => &RecordedResults,
            Self::Emulate => &ComputedResults,
        }
    }
}

/// Computes the status and outputs of a call without a recording.
pub type EmulateQuery<'a> = &'a dyn Fn(&mut DriverState, &mut Call) -> ModelResult;

/// The behavior that differs between `replay` and `emulate`. No other part of the model depends on the [`Mode`].
pub trait ResultProvider: Sync {
    /// Whether kernels run, so that device memory and module variables hold real bytes.
    fn executes_kernels(&self) -> bool;

    /// Whether a test may clear a sticky error or replace the device.
    fn can_reset_device(&self) -> bool;

    /// The devices to model if the trace describes none.
    fn get_default_profile(&self) -> Option<Profile>;

    /// The device addresses to allocate from. The ranges of the two providers are disjoint.
    fn get_address_range(&self) -> Range<u64>;

    /// Maps `random` to a gap between allocations of the order of `span` bytes. The two providers never
    /// choose the same size.
    fn choose_gap(&self, random: u64, span: u64) -> u64;

    /// Reserves host memory for the contents of a new device allocation, if the provider stores contents.
    fn reserve_storage(&self, memory: &mut Allocations, allocation: AllocationId, size: u64) -> ModelResult;

    /// Converts `bytes`, which the device reads from the host, to the `Blob` that the tracker stores.
    fn capture_host_bytes(
        &self,
        backend: &mut ModelBackend,
        bytes: &[u8],
        relocations: Vec<Relocation>,
        purpose: ReadPurpose,
    ) -> ModelResult<Blob>;

    /// Makes a pending write to host-visible `region` readable by a host that has not waited for it.
    fn expose_write(
        &self,
        backend: &mut ModelBackend,
        view: TrackerView,
        region: &HostRegion,
        segments: &[Segment],
    ) -> Exposure;

    /// The fault that a wait for `executions` returns, if any.
    fn find_fault(
        &self,
        backend: &mut ModelBackend,
        executions: &[(ExecutionId, CallSite)],
    ) -> ModelResult<Option<Status>>;

    /// Reports which of `executions` may have caused the `status` that the call at `wait` returns.
    fn explain_fault(&self, wait: CallSite, status: Status, executions: &[(ExecutionId, CallSite)]);

    /// Handles a call whose outputs depend on the hardware or on NVIDIA's implementation.
    fn query_hardware(
        &self,
        state: &mut DriverState,
        call: &mut Call,
        site: CallSite,
        emulate: EmulateQuery,
    ) -> ModelResult;

    /// Fails as the library does for the arguments of `call`. Returns the job if the result is to be computed.
    fn prepare_library_kernel(&self, state: &mut DriverState, call: &Call) -> ModelResult<Option<Job>>;

    /// The parameter offsets and sizes of a `kernel` that has no PTX.
    fn get_kernel_params(&self, backend: &mut ModelBackend, kernel: &Kernel) -> ModelResult<Value>;

    /// Whether a real driver is known to accept the module image with this `hash`.
    fn is_known_valid_image(&self, backend: &mut ModelBackend, hash: Hash) -> bool;

    /// Fails unless a compilation whose header at `path` has changed since the recording may be run again.
    fn check_changed_include(&self, backend: &mut ModelBackend, path: PathBuf) -> ModelResult;
}
