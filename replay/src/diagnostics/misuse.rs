//! The diagnostics for invalid frees, stale handles and dangling pointers. The driver rejects most of these calls
//! too, but destructors discard its status.

use std::collections::VecDeque;

use cutape_api::{Call, CallSite, Fields, HandleId, ParamType, Scope, Semantics, Status, Value};
use cutape_args::{CallView, MemoryFree};
use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_ptx::Kernel;
use cutape_tracker::{DescriptorTable, FreedAllocation, PlanError};

use super::add_allocation_site;
use crate::{
    driver::state::DriverState,
    error::{DisplayKernel, DisplaySite},
};

const MAX_DESTROYED_HANDLES: usize = 4096;

/// The most recently destroyed handles, newest first.
#[derive(Default)]
pub struct DestroyedHandles(VecDeque<DestroyedHandle>);

struct DestroyedHandle {
    raw: u64,
    id: HandleId,
    destroy_site: CallSite,
}

impl DriverState {
    /// Stores the handle that `call` destroys, if any. This must run before `call` is committed.
    pub fn record_destroyed_handle(&mut self, call: &Call, site: CallSite) {
        use Semantics::{Destroy, DestroyEvent, DestroyStream, UnloadModule};
        if matches!(call.function.semantics, Destroy | DestroyEvent | DestroyStream | UnloadModule)
            && let Some(id) = DescriptorTable::find_subject(call).filter(|_| call.succeeded())
        {
            let raw = self.tracker.symbols.get_raw_handle(id).unwrap_or(0);
            self.destroyed_handles.0.truncate(MAX_DESTROYED_HANDLES - 1);
            self.destroyed_handles.0.push_front(DestroyedHandle { raw, id, destroy_site: site });
        }
    }
}

/// Creates a diagnostic whose message is the call at `site`, followed by `description`.
fn create_diagnostic(
    severity: Severity,
    kind: DiagnosticKind,
    site: CallSite,
    description: &str,
) -> Diagnostic {
    Diagnostic::new(severity, kind, format_args!("{} {description}", DisplaySite(site))).with_call(site)
}

/// Returns the misuse that explains why `call` has just failed, if there is one.
pub fn diagnose_failed_call(
    state: &DriverState,
    call: &Call,
    site: CallSite,
    plan_error: Option<&PlanError>,
) -> Option<Diagnostic> {
    let create_warning =
        |kind, description: &str| create_diagnostic(Severity::Warning, kind, site, description);
    if let Some(&PlanError::Overrun { allocation, end, size }) = plan_error {
        let description =
            format!("is refused, as it reaches byte {end} of {allocation}, which has {size} bytes");
        return Some(add_allocation_site(
            create_warning(DiagnosticKind::OutOfBounds, &description),
            &state.tracker,
            allocation,
        ));
    }
    if let Some(PlanError::MissingArgument { index, is_null, kernel }) = plan_error {
        return Some(diagnose_missing_argument(site, kernel, *index, *is_null));
    }
    let is_rejected = [Status::INVALID_VALUE, Status::HOST_MEMORY_NOT_REGISTERED].contains(&call.status);
    let freed = find_untracked_argument(call.fields(), &|ty, value| match (ty, value) {
        (ParamType::Pointer(_) | ParamType::Unified(_), Value::Unknown(raw)) => {
            state.tracker.race_detector.quarantine.find_allocation(*raw)
        }
        _ => None,
    });
    match (call.function.semantics, freed) {
        (Semantics::Free, Some(FreedAllocation { allocation, freed_by: free_site, .. })) => {
            let description = format!("frees {allocation} again; {} freed it", DisplaySite(free_site));
            Some(
                create_warning(DiagnosticKind::DoubleFree, &description)
                    .with_call(free_site)
                    .with_object(allocation),
            )
        }
        (Semantics::Free, None) if is_rejected => Some(create_warning(
            DiagnosticKind::BadFree,
            &describe_invalid_free(state, MemoryFree::of(call)?)?,
        )),
        (Semantics::Copy | Semantics::Fill, Some(freed)) => {
            Some(diagnose_use_after_free(site, freed, Severity::Warning))
        }
        _ => diagnose_stale_handle(state, call, site),
    }
}

/// The driver rejects a null entry of `params`. It crashes on an unmapped one, and launches with a short buffer.
fn diagnose_missing_argument(site: CallSite, kernel: &Kernel, index: usize, is_null: bool) -> Diagnostic {
    let (severity, cause) = match is_null {
        true => (Severity::Warning, "its entry in `params` is null"),
        false => (Severity::Error, "its entry in `params` is not a host address, or `extra` ends before it"),
    };
    let (name, number, count) =
        (DisplayKernel(&kernel.name), index + 1, kernel.params.iter().flatten().count());
    let message = format!("{} of {name} lacks argument {number} of {count}: {cause}", DisplaySite(site));
    Diagnostic::new(severity, DiagnosticKind::MissingArgument, message)
        .with_line("help: pass one pointer for each parameter; for a device pointer, pass its address")
        .with_launch(site, Some(&kernel.name))
}

fn diagnose_stale_handle(state: &DriverState, call: &Call, site: CallSite) -> Option<Diagnostic> {
    let create_warning =
        |text: String| create_diagnostic(Severity::Warning, DiagnosticKind::StaleHandle, site, &text);
    let (kind, raw) = find_untracked_argument(call.fields(), &|ty, value| match (ty, value) {
        (ParamType::Handle(kind), Value::Unknown(raw)) => Some((*kind, *raw)),
        _ => None,
    })?;
    Some(match state.destroyed_handles.0.iter().find(|handle| handle.raw == raw) {
        Some(&DestroyedHandle { id, destroy_site, .. }) => {
            create_warning(format!("is given {id}, which {} destroyed", DisplaySite(destroy_site)))
                .with_call(destroy_site)
                .with_object(id)
        }
        None => create_warning(format!("is given a handle that refers to no live {}", kind.label())),
    })
}

/// Diagnoses a `call` that failed because the thread's context has been destroyed. A free that fails in this way
/// leaks its memory.
pub fn diagnose_destroyed_context(state: &DriverState, call: &Call, site: CallSite) -> Option<Diagnostic> {
    let contexts = &state.tracker.contexts;
    let context = contexts.get_current(call.thread).filter(|_| contexts.get_usable(call.thread).is_err())?;
    let description = format!("is refused, as this thread's context, {context}, has been destroyed");
    Some(
        create_diagnostic(Severity::Warning, DiagnosticKind::StaleHandle, site, &description)
            .with_object(context),
    )
}

/// Diagnoses a copy from or to freed pinned memory. The driver treats that memory as pageable, so the copy succeeds.
pub fn diagnose_freed_buffer(state: &DriverState, call: &Call, site: CallSite) -> Option<Diagnostic> {
    let freed = find_untracked_argument(call.fields(), &|_, value| match value {
        Value::Host(memory) => state.tracker.race_detector.quarantine.find_host_allocation(memory.address()),
        _ => None,
    });
    Some(diagnose_use_after_free(site, freed?, Severity::Error))
}

fn diagnose_use_after_free(site: CallSite, freed: FreedAllocation, severity: Severity) -> Diagnostic {
    let FreedAllocation { allocation, freed_by: free_site, .. } = freed;
    let description = format!("is given {allocation}, which {} freed", DisplaySite(free_site));
    create_diagnostic(severity, DiagnosticKind::UseAfterFree, site, &description)
        .with_call(free_site)
        .with_object(allocation)
}

/// Returns the first `Some` that `select` yields for a `Value::Unknown` or `Value::Host` in `fields`, including
/// those in nested structs.
fn find_untracked_argument<T>(fields: Fields, select: &dyn Fn(&ParamType, &Value) -> Option<T>) -> Option<T> {
    fields.iter().enumerate().find_map(|(index, (param, value))| match value {
        Value::List(_) => fields.iter_structs(index).find_map(|inner| find_untracked_argument(inner, select)),
        Value::Unknown(_) | Value::Host(_) => select(param.ty.get_value_type(&Scope::of(fields)), value),
        _ => None,
    })
}

fn describe_invalid_free(state: &DriverState, call: &MemoryFree) -> Option<String> {
    Some(match call.raw_ptr() {
        Value::Address(address) if address.offset > 0 => {
            format!("frees {address}, which is not the start of an allocation")
        }
        Value::Address(address) if state.tracker.graphs.owns_allocation(address.allocation) => {
            format!("frees {address}, which belongs to a graph and is not currently allocated")
        }
        Value::Address(address) if call.raw_stream().is_some() && state.tracker.streams.is_capturing() => {
            format!("frees {address} during stream capture, where only graph allocations can be freed")
        }
        Value::Address(address) => {
            let kind = state.tracker.memory.get(address.allocation)?.kind.label();
            format!("cannot free {address}, which is {kind} memory")
        }
        Value::Unknown(_) => "frees an address that is not allocated".into(),
        _ => return None,
    })
}
