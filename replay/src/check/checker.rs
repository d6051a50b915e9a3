//! Issues recorded calls to the model, one at a time.

use std::{borrow::Cow, sync::Arc};

use cutape_api::{
    Address, AllocationId, Blob, Call, HandleId, HandleKind, Library, ParamType, Scope, Semantics, Status,
    ThreadNumber, Value,
};
use cutape_args::{CallView, CalledFrom, CheckedContextCreation, CuMemHostRegisterV2, FunctionId};
use cutape_diagnostics::{self as diagnostics, source_locations};
use cutape_host_memory::HostMemory;
use cutape_trace::{Payloads, ResultSource, TraceError};
use cutape_tracker::SymbolTable;
use rustc_hash::FxHashMap;

use super::skip_reasons::INEXACT_RESULTS;
use super::{
    CheckResult, PageableBuffer,
    gaps::Gaps,
    id_map::{IdMap, collect_values},
    reissued_call::ReissuedCall,
};
use crate::{driver::state::DriverState, model::Model};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To compare the model with the recording. Library calls are skipped, as their results need not be identical.
    Compare,
    /// To reproduce as much of the recorded run as possible.
    Diagnose,
}

/// The state of the check of one recorded process.
pub struct Checker {
    pub model: &'static Model,
    pub payloads: Payloads,
    pub purpose: Purpose,
    result_source: ResultSource,
    /// Whether a library call has computed results that may differ from the recorded ones in their last bits.
    pub has_inexact_results: bool,
    /// It is filled only for `Purpose::Diagnose`.
    pub gaps: Gaps,
    /// The recorded IDs of the host-visible allocations whose bytes the last call has supplied to its kernel.
    pub pinned_inputs: Vec<AllocationId>,
    pub last_invalidation_number: u64,
    pub ids: IdMap,
    /// The reason why pinned memory may differ from what it held in the recording. Once this is set, no bytes are
    /// compared.
    pub divergence_reason: Option<&'static str>,
    /// Whether a device operation has been skipped.
    pub has_skipped_op: bool,
    /// Each thread's last `cuCtxSetCurrent`, if its context has no ID in the model yet. NVIDIA's runtime gets the primary
    /// context from a private interface, and makes it current before it retains it.
    deferred_bindings: FxHashMap<ThreadNumber, Call>,
}

impl Checker {
    pub fn new(
        model: &'static Model,
        payloads: Payloads,
        purpose: Purpose,
        result_source: ResultSource,
    ) -> Self {
        Self {
            model,
            payloads,
            purpose,
            result_source,
            has_inexact_results: false,
            gaps: Gaps::default(),
            pinned_inputs: Vec::new(),
            last_invalidation_number: 0,
            ids: IdMap::default(),
            divergence_reason: None,
            has_skipped_op: false,
            deferred_bindings: FxHashMap::default(),
        }
    }

    pub fn check_call(&mut self, mut recorded: Call) -> Result<CheckResult, TraceError> {
        use Semantics::{HostFunction, Launch, LaunchGraph, Query, SetContext, StreamCompleted};
        let (function, semantics) = (recorded.function, recorded.function.semantics);
        if let Some(location) = CalledFrom::of(&recorded).and_then(CalledFrom::place) {
            source_locations::record_location(recorded.number, location.clone());
        }
        if semantics == StreamCompleted {
            return self.compare_writes(&recorded, None);
        }
        self.pinned_inputs.clear();
        if let Some(call) = CheckedContextCreation::of(&recorded)
            && call.succeeded()
            && self.get_skip_reason(call).is_some()
            && !call.is_nested
        {
            // A context that is created for a graphics API also works as an ordinary context.
            let args = [call.raw_context(), call.raw_flags(), call.raw_device()].map(Value::clone).into();
            recorded = Call {
                number: call.number,
                ..Call::new(FunctionId::cuCtxCreate_v2.function(), call.thread, args)
            };
        }
        if let Some(binding) =
            self.deferred_bindings.remove(&recorded.thread).filter(|_| semantics != SetContext)
        {
            match self.translate_call(&binding) {
                Some(call) => _ = self.model.handle_call(&mut ReissuedCall::new(call), None),
                None => _ = self.deferred_bindings.insert(recorded.thread, binding),
            }
        }
        if let Some(reason) = self.get_skip_reason(&recorded) {
            return Ok(self.skip_call(&recorded, reason));
        }
        recorded.args.iter_mut().try_for_each(|value| load_blobs(value, &self.payloads))?;
        if let Some(reason) = self.get_launch_skip_reason(&recorded) {
            return Ok(self.skip_call(&recorded, reason));
        }
        let Some(call) = self.translate_call(&recorded) else {
            if semantics == SetContext && recorded.succeeded() {
                self.deferred_bindings.insert(recorded.thread, recorded.clone());
            }
            let reason = "an argument refers to a handle or allocation that the model did not create";
            return Ok(self.skip_call(&recorded, reason));
        };
        self.supply_inputs(&recorded)?;
        // A kernel that reads other bytes than it did in the recording may fault, or never terminate.
        if let Some(reason) = self
            .divergence_reason
            .filter(|_| matches!(semantics, Launch | LaunchGraph) && !self.is_capturing())
        {
            return Ok(self.skip_call(&recorded, reason));
        }
        // A successful query shows that the GPU had finished the kernels, which may still be polling in the model.
        if semantics == Query && recorded.succeeded() {
            self.wait_until(|state| state.backend.executor.suspended_kernels.is_empty());
        }
        let mut reissued = ReissuedCall::new(call);
        self.model.handle_call(&mut reissued, self.get_injected_status(&recorded));
        // A kernel's `printf` text must not mix with the command's own output.
        self.model.take_device_output();
        self.has_inexact_results |=
            semantics == Semantics::LibraryKernel && self.result_source == ResultSource::Gpu;
        if function.takes_host_function()
            && (self.purpose == Purpose::Compare
                || self.model.with_tracker(|tracker| tracker.memory.has_host_visible()))
        {
            self.divergence_reason = Some("a host function may have changed pinned memory");
        }
        if matches!(semantics, HostFunction | LaunchGraph) {
            self.wait_until(|state| !state.tracker.streams.is_in_host_function());
        }
        // An error with no kind is a limitation of the model, not an error in the program.
        let mut sent = diagnostics::take_retained(0).into_iter();
        // Each call that lacks a result needs its own error, so the next one is not folded under this one.
        diagnostics::report_folded_errors();
        if let Some(error) = sent.find(|diagnostic| diagnostic.is_error() && diagnostic.kind.is_none()) {
            return Ok(self.skip_call(&recorded, error.message.lines().next().unwrap_or_default().to_owned()));
        }
        let result = self.compare_calls(&recorded, &reissued.into_completed_call())?;
        Ok(match result {
            CheckResult::Mismatch(_) if function.library != Library::Driver => {
                CheckResult::Skipped(INEXACT_RESULTS.into())
            }
            result => result,
        })
    }

    /// Returns the status of a call that failed for a reason that the model may not share, such as a lack of memory or
    /// an injected failure. The statuses that may come with a finding are left to the model.
    fn get_injected_status(&self, recorded: &Call) -> Option<Status> {
        let may_have_finding = recorded.function.library != Library::Driver
            || recorded.status.is_sticky()
            || matches!(
                recorded.status,
                Status::INVALID_VALUE
                    | Status::INVALID_HANDLE
                    | Status::INVALID_CONTEXT
                    | Status::CONTEXT_IS_DESTROYED
            );
        let is_out_of_memory = recorded.status == recorded.function.library.info().allocation_failed;
        let is_injected =
            !recorded.succeeded() && (is_out_of_memory || (!may_have_finding && !self.is_capturing()));
        (self.purpose == Purpose::Diagnose && is_injected).then_some(recorded.status)
    }

    pub fn record_gap(&mut self, recorded: &Call, reason: &str) {
        if self.purpose == Purpose::Diagnose {
            self.gaps.insert(recorded, reason);
        }
    }

    fn wait_until(&self, condition: impl Fn(&DriverState) -> bool) {
        self.model.wait_for_device(&mut self.model.state.lock(), condition);
    }

    pub fn is_capturing(&self) -> bool {
        self.model.with_tracker(|tracker| tracker.streams.is_capturing())
    }

    fn skip_call(&mut self, recorded: &Call, reason: impl Into<Cow<'static, str>>) -> CheckResult {
        let reason = reason.into();
        if !recorded.is_nested {
            self.invalidate_results(recorded, &reason);
        }
        CheckResult::Skipped(reason)
    }

    /// Returns the call as the program made it, with the model's IDs. `None` if an argument has no ID in the model.
    pub fn translate_call(&self, recorded: &Call) -> Option<Call> {
        let symbols = &self.model.state.lock().tracker.symbols;
        let scope = Scope::of(recorded.fields());
        let registration = CuMemHostRegisterV2::of(recorded).filter(|call| call.succeeded());
        let args = recorded.fields().iter().map(|(param, value)| match value {
            Value::Address(_) if let Some(call) = registration => {
                HostMemory::allocate(call.size() as usize).ok().map(Value::Host)
            }
            Value::Host(_) if let ParamType::HostOutput(len) = param.ty.get_value_type(&scope) => {
                HostMemory::allocate(len.evaluate(&scope) as usize).ok().map(Value::Host)
            }
            Value::Handle(HandleId { kind: HandleKind::Callback, .. }) => Some(Value::Unknown(0)),
            Value::Null if !recorded.succeeded() => Some(Value::Null),
            _ if param.ty.is_output() => Some(Value::Unset),
            _ => self.ids.translate_value(value, symbols),
        });
        Some(Call::new(recorded.function, recorded.thread, collect_values(recorded.args.len(), args)?))
    }

    /// Gives the model the host bytes that `recorded` read.
    fn supply_inputs(&mut self, recorded: &Call) -> Result<(), TraceError> {
        let mut state = self.model.state.lock();
        state.call_count = recorded.number;
        let download = recorded.writes.iter().find(|write| write.address.is_none());
        let mut pageable = PageableBuffer {
            download_size: download.map_or(0, |write| write.data.len),
            ..PageableBuffer::default()
        };
        for read in &recorded.reads {
            let symbols = &state.tracker.symbols;
            let blob = self.ids.translate_blob(&load_blob(&read.data, &self.payloads)?, symbols);
            let pinned =
                read.address.and_then(|address| self.find_pinned_memory(symbols, address, read.data.len));
            match (read.address, pinned.zip(blob.as_ref().and_then(|blob| blob.bytes.as_deref()))) {
                (None, _) if blob.is_none() => self.record_gap(
                    recorded,
                    "the trace has only the hash of the uploaded bytes; record with --inputs",
                ),
                (None, _) => pageable.upload = blob.map(Arc::new),
                (Some(address), Some((memory, bytes))) => {
                    memory.write(|out| out.copy_from_slice(bytes));
                    let is_computation =
                        matches!(recorded.function.semantics, Semantics::Launch | Semantics::LibraryKernel);
                    self.pinned_inputs.extend(is_computation.then_some(address.allocation));
                }
                _ => {
                    self.divergence_reason =
                        Some("the trace lacks the bytes of pinned memory; record with --inputs")
                }
            }
        }
        state.backend.pageable = Some(pageable);
        Ok(())
    }

    /// Returns the model's host memory for `len` bytes at the recorded `address`.
    pub fn find_pinned_memory(
        &self,
        symbols: &SymbolTable,
        address: Address,
        len: u64,
    ) -> Option<HostMemory> {
        let memory = symbols.get_host_memory(self.ids.translate_address(address)?.allocation)?;
        memory.slice(address.offset..address.offset.checked_add(len)?)
    }
}

/// Returns `blob` with its bytes, if the trace has them.
pub fn load_blob(blob: &Blob, payloads: &Payloads) -> Result<Blob, TraceError> {
    let bytes = if blob.is_stored { Some(payloads.load(blob)?) } else { blob.bytes.clone() };
    Ok(Blob { bytes, ..blob.clone() })
}

fn load_blobs(value: &mut Value, payloads: &Payloads) -> Result<(), TraceError> {
    match value {
        Value::Blob(blob) => *blob = Arc::new(load_blob(blob, payloads)?),
        Value::List(items) => items.iter_mut().try_for_each(|item| load_blobs(item, payloads))?,
        _ => {}
    }
    Ok(())
}
