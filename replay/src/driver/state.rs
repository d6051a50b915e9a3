//! The state of the emulated driver, and the operations that involve all of it.

use std::ops::DerefMut;

use cutape_api::{Call, CallSite, HandleId, HandleKind, Library, Semantics, Status, ThreadNumber, Value};
use cutape_args::{CallView, FunctionId, KernelLaunch};
use cutape_control::DeviceConfig;
use cutape_diagnostics::{Diagnostic, rejections::record_rejection};
use cutape_trace::{Device, Profile};
use cutape_tracker::{Plan, PlanError, Tracker, ensure};

use super::{
    contexts::{self, ContextSettings},
    devices::Devices,
    handles, kernels,
    linker::Links,
    memory::Heap,
    modules::ImageValidator,
    placement::Placement,
    streams::StreamSettings,
};
use crate::{
    computed::Executor,
    diagnostics::{
        hazards,
        misuse::{self, DestroyedHandles},
    },
    error::{Failure, ModelResult, explain_copied_status, reject_after_fault},
    graphics::Graphics,
    handler::{HandlerFn, OutputState, Precondition, call_with_view},
    libraries::LibraryState,
    model::{backend::ModelBackend, host_functions::HostFunctions},
    provider::ResultProvider,
    recorded::Recordings,
};

pub struct DriverState {
    pub tracker: Tracker,
    pub backend: ModelBackend,
    pub devices: Devices,
    pub context_settings: ContextSettings,
    pub stream_settings: StreamSettings,
    pub heap: Heap,
    pub placement: Placement,
    pub image_validator: ImageValidator,
    pub links: Links,
    pub(crate) graphics: Graphics,
    pub libraries: LibraryState,
    pub host_functions: HostFunctions,
    pub destroyed_handles: DestroyedHandles,
    pub is_initialized: bool,
    /// The failure of a deferred operation, which the next wait returns.
    pub deferred_failure: Option<Failure>,
    pub call_count: u64,
    /// The number of the program's threads that are blocked until device work finishes.
    pub waiter_count: usize,
    /// The emptied `args` of the previous call, whose capacity the next call reuses.
    pub args_buffer: Vec<Value>,
}

impl DriverState {
    pub fn new(
        provider: &'static dyn ResultProvider,
        profile: Option<Profile>,
        config: &DeviceConfig,
        recordings: Option<Recordings>,
    ) -> Self {
        let devices = Devices::new(profile, config, recordings.is_some());
        let first_device = devices.get_first();
        let multiprocessor_count =
            first_device.map_or(1, |device| device.get_attribute("MULTIPROCESSOR_COUNT"));
        let executor = Executor::new(config.instruction_budget, multiprocessor_count as u32);
        let mut tracker = Tracker::new(first_device.map_or(0, Device::capability), "model");
        tracker.race_detector.is_enabled = true;
        Self {
            tracker,
            backend: ModelBackend::new(provider, recordings, executor),
            devices,
            context_settings: ContextSettings::default(),
            stream_settings: StreamSettings::default(),
            heap: Heap::new(config.memory_size.is_some()),
            placement: Placement::new(provider),
            image_validator: ImageValidator::default(),
            links: Links::default(),
            graphics: Graphics::default(),
            libraries: LibraryState::default(),
            host_functions: HostFunctions::default(),
            destroyed_handles: DestroyedHandles::default(),
            is_initialized: false,
            deferred_failure: None,
            call_count: 0,
            waiter_count: 0,
            args_buffer: Vec::new(),
        }
    }

    #[inline]
    pub fn check_precondition(&self, call: &Call, precondition: Precondition) -> ModelResult {
        if call.function.library != Library::Driver {
            return Ok(());
        }
        ensure!(
            self.is_initialized || precondition == Precondition::Nothing,
            Status::NOT_INITIALIZED,
            "cuInit has not been called"
        );
        if precondition == Precondition::Context {
            self.tracker.contexts.get_usable(call.thread)?;
        }
        match self.backend.sticky_error {
            Some(status) if precondition >= Precondition::Device => Err(reject_after_fault(status).into()),
            _ => Ok(()),
        }
    }

    /// Sets the status of `call` from `failure`, which this reports. The reason for a rejection is recorded only if the
    /// call `is_from_program`.
    #[cold]
    pub fn set_failure_status(
        &self,
        call: &mut Call,
        failure: Failure,
        site: CallSite,
        is_from_program: bool,
    ) {
        let failure = self.refine_rejection(call, failure);
        let rejection =
            if let Failure::Status(rejection) = &failure { Some(rejection.clone()) } else { None };
        call.status = failure.report_and_get_status(site);
        if call.function.library != Library::Driver && call.status.is_sticky() {
            call.status = call.function.library.execution_failed();
        }
        if let Some(rejection) = rejection.filter(|_| is_from_program) {
            record_rejection(call.function, Some(site.number), call.status, rejection.into_reason());
        }
    }

    /// Runs the handler of a call with `Untracked` semantics, which has no plan to commit.
    #[inline]
    pub fn execute_untracked_call(
        &mut self,
        handler: HandlerFn,
        call: &mut Call,
        site: CallSite,
        is_from_program: bool,
    ) -> ModelResult {
        if let Err(failure) = handler(self, call, site) {
            self.set_failure_status(call, failure, site, is_from_program);
            misuse::diagnose_failed_call(self, call, site, None).into_iter().for_each(Diagnostic::emit);
        } else if !call.succeeded() && is_from_program {
            explain_copied_status(call, site, OutputState::Pending);
        }
        self.backend.failure.take().map_or(Ok(()), Err)
    }

    /// Handles a call whose outputs depend on the hardware: by `emulate` or from the trace, as the provider chooses.
    pub fn query_hardware<V: CallView + DerefMut<Target = Call>>(
        &mut self,
        call: &mut V,
        site: CallSite,
        emulate: impl Fn(&mut Self, &mut V) -> ModelResult,
    ) -> ModelResult {
        self.backend.provider.query_hardware(self, call, site, &|state, call| {
            call_with_view(state, call, (), |state, call, ()| emulate(state, call))
        })
    }

    pub fn commit(&mut self, call: &Call, plan: &Result<Plan, PlanError>, site: CallSite) -> ModelResult {
        self.tracker.commit(call, plan, site.number, &mut self.backend);
        self.report_hazards();
        use Semantics::{DestroyContext, DetachContext, ReleasePrimary, ResetPrimary};
        if matches!(call.function.semantics, DestroyContext | DetachContext | ReleasePrimary | ResetPrimary) {
            self.remove_destroyed_objects();
        }
        self.backend.failure.take().map_or(Ok(()), Err)
    }

    /// Plans and commits a call that the model makes itself.
    pub fn plan_and_commit(&mut self, call: &Call) -> ModelResult {
        let plan = self.tracker.plan(call)?;
        self.commit(call, &Ok(plan), CallSite { number: self.call_count, function: call.function })
    }

    pub fn commit_internal_call(
        &mut self,
        function: FunctionId,
        thread: ThreadNumber,
        args: Vec<Value>,
    ) -> ModelResult {
        self.plan_and_commit(&Call::new(function.function(), thread, args))
    }

    #[inline]
    pub fn report_hazards(&mut self) {
        if !self.tracker.race_detector.unreported.is_empty() {
            for hazard in std::mem::take(&mut self.tracker.race_detector.unreported) {
                hazards::diagnose_hazard(&self.tracker, hazard).emit();
            }
        }
    }

    /// Removes the attributes of the objects that the tracker has destroyed together with a context.
    fn remove_destroyed_objects(&mut self) {
        self.context_settings.remove_destroyed(&self.tracker.contexts);
        self.graphics.remove_destroyed(&self.tracker.contexts);
        self.stream_settings.remove_destroyed(&self.tracker.streams);
        self.heap.release_destroyed(&self.tracker.memory);
    }
}

/// The driver operations that the library emulators and the dispatcher use.
impl DriverState {
    /// Returns the device of the calling thread's context.
    pub fn get_current_device(&self, call: &Call) -> ModelResult<&Device> {
        self.devices.get_current(&self.tracker.contexts, call.thread)
    }

    pub fn allocate_handle(&mut self, kind: HandleKind) -> HandleId {
        handles::allocate_handle(&mut self.tracker.symbols, kind)
    }

    /// Allocates a handle of `kind` and stores it in `output`. Fails with `INVALID_VALUE` if `output` is null.
    pub fn create_handle(&mut self, output: &mut Value, kind: HandleKind) -> ModelResult<HandleId> {
        handles::create_handle(&mut self.tracker.symbols, output, kind)
    }

    pub fn get_primary_handle(&mut self, ordinal: i32) -> HandleId {
        contexts::get_primary_handle(&mut self.tracker, ordinal)
    }

    /// Gives the tracker the parameters of the kernel of `launch`, if that kernel has no PTX.
    pub fn load_kernel_params(&mut self, launch: &KernelLaunch) -> ModelResult {
        kernels::load_params(self, launch.function(), launch.thread)
    }
}
