//! The addresses and initial values of module variables.

use std::sync::Arc;

use cutape_api::{AllocationId, Blob, Call, CallSite, HandleId, Status};
use cutape_args::{DriverVariableLookup, FunctionId, Identify};
use cutape_diagnostics::{Severity, report};
use cutape_tracker::{Rejection, Segment, Tracker, ensure, ensure_valid, rejection};

use super::{
    modules::{get_kernel_handle, get_module, reject_unknown_symbol},
    placement::Placement,
};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{as_view, handlers},
    model::backend::ModelBackend,
};

handlers! {
    CuModuleGetGlobalV2 | CuLibraryGetGlobal, Context => |state, call, site| {
        state.image_validator.ensure_valid_code(call.module(), site)?;
        VariableAllocator::new(&mut state.tracker, &mut state.placement, &state.backend, state.call_count)
            .look_up_variable(as_view(call))
    };
    CuLibraryGetManaged, Device => |state, call, site| {
        state.image_validator.ensure_valid_code(call.module(), site)?;
        VariableAllocator::new(&mut state.tracker, &mut state.placement, &state.backend, state.call_count)
            .look_up_variable(as_view(call))
    };
}

/// A variable whose initial value contains addresses, and has not been written yet.
struct UninitializedVariable {
    /// The index of the variable in its image.
    index: usize,
    allocation: AllocationId,
}

/// The parts of the driver state that assign an address to a variable on first use.
pub struct VariableAllocator<'a> {
    pub tracker: &'a mut Tracker,
    pub executes_kernels: bool,
    placement: &'a mut Placement,
    call_number: u64,
}

impl<'a> VariableAllocator<'a> {
    #[inline]
    pub fn new(
        tracker: &'a mut Tracker,
        placement: &'a mut Placement,
        backend: &ModelBackend,
        call_number: u64,
    ) -> Self {
        Self { tracker, executes_kernels: backend.executes_kernels, placement, call_number }
    }

    /// Assigns an address in `context` to each variable that the kernel `function` uses.
    pub fn allocate_kernel_variables(
        &mut self,
        function: Option<HandleId>,
        context: HandleId,
    ) -> ModelResult {
        let modules = &self.tracker.modules;
        let reject = || Rejection::from_handle("kernel", function);
        let module = get_kernel_handle(modules, function)?.module.ok_or_else(reject)?;
        let kernel = function.and_then(|function| modules.get_kernel(function)).ok_or_else(reject)?.clone();
        kernel
            .variables
            .iter()
            .try_for_each(|variable| self.allocate_variable(module, variable.index, context).map(drop))
    }

    fn look_up_variable(mut self, call: &mut DriverVariableLookup) -> ModelResult {
        let module = call.module().ok_or_else(|| Rejection::from_handle("module", None))?;
        let (_, image) = get_module(&self.tracker.modules, Some(module))?;
        let missing_ptx = image.get_missing_ptx();
        ensure_valid!(
            !call.raw_ptr().is_null() || !call.raw_size().is_null(),
            "`ptr` and `size` are both null"
        );
        let name = call.name().ok_or_else(|| Rejection::from_null("name"))?;
        let (index, variable) = self.tracker.modules.find_requested_variable(call).ok_or_else(|| {
            reject_unknown_symbol(
                "variable",
                name,
                image.variables().iter().map(|variable| variable.name.as_str()),
            )
        })?;
        let (size, is_managed) = (variable.size, variable.is_managed);
        ensure!(
            is_managed || call.id() != FunctionId::cuLibraryGetManaged,
            Status::NOT_FOUND,
            "the variable {name:?} is not managed"
        );
        call.set_size(size);
        if !call.raw_ptr().is_null() {
            // This is no error yet, because the program may write the variable before it reads it.
            if let Some(reason) = missing_ptx.filter(|_| self.executes_kernels) {
                let name = &variable.name;
                report(
                    Severity::Warning,
                    format_args!("the initial value of the variable {name:?} is unknown: {reason}"),
                );
            }
            let allocation = if is_managed {
                self.tracker
                    .get_or_create_variable(module, index, None)
                    .map_or_else(|| self.allocate_managed_variable(call), Ok)?
            } else {
                self.allocate_variable(module, index, self.tracker.contexts.get_usable(call.thread)?)?
            };
            call.set_ptr(allocation.with_offset(0));
        }
        Ok(())
    }

    /// Assigns an address to the variable at `index`. If kernels execute, also writes its initial value, and does the
    /// same for each variable that this value points to.
    fn allocate_variable(
        &mut self,
        module: HandleId,
        index: usize,
        context: HandleId,
    ) -> ModelResult<AllocationId> {
        let mut worklist = Vec::new();
        let public_id = self.assign_address(module, index, context, &mut worklist)?;
        let image = get_module(&self.tracker.modules, Some(module))?.1.clone();
        while let Some(UninitializedVariable { index, allocation }) =
            worklist.pop().filter(|_| self.executes_kernels)
        {
            let mut get_address = |index| {
                let target = self.assign_address(module, index, context, &mut worklist).ok();
                target
                    .and_then(|target| self.tracker.symbols.get_raw_address(target.with_offset(0)))
                    .unwrap_or(0)
            };
            if let Some(mut bytes) = image.get_initial_bytes(index, &mut get_address) {
                bytes.resize(image.variables()[index].size as usize, 0);
                let relocations = self.tracker.symbols.find_pointers(&bytes, 0);
                let site = CallSite { number: self.call_number, function: &cutape_api::FUNCTIONS[0] };
                let segment = Segment::upload(Arc::new(Blob::new_unhashed(bytes.into(), relocations)), site);
                self.tracker.memory.overwrite(allocation, segment);
            }
        }
        Ok(public_id)
    }

    /// Returns the ID under which the program addresses the variable. Adds the variable to `worklist` if it had no
    /// address and its initial value contains addresses.
    fn assign_address(
        &mut self,
        module: HandleId,
        index: usize,
        context: HandleId,
        worklist: &mut Vec<UninitializedVariable>,
    ) -> ModelResult<AllocationId> {
        let reject =
            || rejection!(Status::NOT_FOUND, "variable {index} of {module} has no storage in {context}");
        let allocation =
            self.tracker.get_or_create_variable(module, index, Some(context)).ok_or_else(reject)?;
        let tracked = self.tracker.memory.get(allocation).ok_or_else(reject)?;
        if let Some(public_id) = tracked.public_id {
            return Ok(public_id);
        }
        if tracked.iter_segments().any(|segment| !segment.is_known()) {
            worklist.push(UninitializedVariable { index, allocation });
        }
        let public_id = self.placement.allocate_addresses(&mut self.tracker.symbols, tracked.size)?;
        self.tracker.memory.set_public_id(allocation, public_id);
        Ok(public_id)
    }

    /// Writes the initial value directly to host memory, because the program can read it there without a call.
    fn allocate_managed_variable(&mut self, call: &Call) -> ModelResult<AllocationId> {
        let (_, variable) = self
            .tracker
            .modules
            .find_requested_variable(call)
            .expect("the variable exists: checked by look_up_variable");
        let Some(initial) = variable.initial_value.as_ref().filter(|initial| initial.pointers.is_empty())
        else {
            return fail_as_unsupported(
                "a managed variable that has no PTX, or whose initial value contains an address",
            );
        };
        let host_memory = self.placement.map_host_memory(variable.size)?;
        host_memory
            .write(|bytes| bytes.iter_mut().zip(&initial.bytes[..]).for_each(|(byte, value)| *byte = *value));
        Ok(self.tracker.symbols.bind_memory(host_memory.address(), host_memory.size(), Some(host_memory)))
    }
}
