//! Connects the heap of device code to the contexts that own it, and explains its invalid addresses.

use cutape_api::{AllocationId, CallSite};
use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_ptx_exec::{Arena, DeviceHeap, HeapLocation, RuntimeLimits};
use cutape_tracker::{Computation, Launch};

use crate::error::{DisplayKernel, DisplaySite};

/// Frees the blocks of destroyed contexts, and returns the limits that `launch` can observe.
pub fn prepare_runtime(heap: &mut DeviceHeap, launch: &Launch, computation: &Computation) -> RuntimeLimits {
    heap.retain_arenas(|id| computation.tracker.memory.get(AllocationId(id)).is_some());
    let defaults = RuntimeLimits::default();
    let Some(AllocationId(id)) = launch.kernel.has_hidden_state.then(|| computation.get_heap_id()).flatten()
    else {
        return defaults;
    };
    RuntimeLimits {
        arena: Arena {
            id,
            size: computation.get_limit("CU_LIMIT_MALLOC_HEAP_SIZE").unwrap_or(defaults.arena.size),
        },
        pending_launch_count: computation
            .get_limit("CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT")
            .unwrap_or(defaults.pending_launch_count),
    }
}

/// Adds the `location` of an invalid address to `diagnostic`, and refines its kind if the block has been freed.
pub fn describe_heap_location(mut diagnostic: Diagnostic, location: HeapLocation) -> Diagnostic {
    let HeapLocation { offset, block_size, is_freed } = location;
    if is_freed {
        let is_double_free = diagnostic.kind == Some(DiagnosticKind::BadFree) && offset == 0;
        diagnostic.kind =
            Some(if is_double_free { DiagnosticKind::DoubleFree } else { DiagnosticKind::UseAfterFree });
    }
    let state = if is_freed { ", which has been freed" } else { "" };
    diagnostic.with_line(format_args!(
        "that is byte {offset} of a {block_size}-byte block from the device's `malloc`{state}"
    ))
}

/// Warns if `launch` has made an allocation that may fail on a GPU.
pub fn report_crowded_heap(heap: &mut DeviceHeap, launch: &Launch, site: CallSite) {
    let Some(size) = heap.crowded_arena_size.take() else { return };
    let message = format!(
        "{} of {} fills much of the {size}-byte device heap, so on a GPU `malloc` may return null\n  \
        help: raise cudaLimitMallocHeapSize to three times the bytes in use",
        DisplaySite(site),
        DisplayKernel(&launch.kernel.name)
    );
    Diagnostic::new(Severity::Warning, DiagnosticKind::Fault, message)
        .with_launch(site, Some(&launch.kernel.name))
        .emit();
}
