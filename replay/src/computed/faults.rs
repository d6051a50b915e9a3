//! Creates the diagnostics for the faults and hazards of a kernel.

use cutape_api::{Address, AllocationId, EscapedText, Status};
use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_ptx::syntax::Space;
use cutape_ptx_exec::{Fault, FaultKind, Hazard, ThreadAccess};
use cutape_tracker::{Computation, Launch};

use super::{Executor, device_heap::describe_heap_location, invalid_address::classify_kernel_address};
use crate::{
    diagnostics::add_allocation_site,
    error::{DisplayKernel, DisplaySite},
};

/// Sends the diagnostic for `fault`, and returns its status. `accessed` lists the allocations that the kernel accessed.
pub fn report_fault(
    fault: &Fault,
    executor: &Executor,
    launch: &Launch,
    accessed: impl Iterator<Item = AllocationId>,
    computation: &Computation,
) -> Status {
    let (kind, status) = match fault.kind {
        FaultKind::Assert { .. } => (None, Status::ASSERT),
        FaultKind::Trap => (None, Status::LAUNCH_FAILED),
        FaultKind::FreedTexture { .. } => (Some(DiagnosticKind::UseAfterFree), Status::ILLEGAL_ADDRESS),
        FaultKind::Misaligned { .. } | FaultKind::SurfaceMisaligned { .. } => {
            (Some(DiagnosticKind::Misaligned), Status::MISALIGNED_ADDRESS)
        }
        FaultKind::Deadlock
        | FaultKind::MbarrierDeadlock { .. }
        | FaultKind::BudgetExceeded
        | FaultKind::InfiniteLoop => (Some(DiagnosticKind::Hang), Status::LAUNCH_TIMEOUT),
        FaultKind::InvalidMbarrier { .. }
        | FaultKind::ExitedBlockAccess { .. }
        | FaultKind::MissingBlockAccess { .. } => (Some(DiagnosticKind::Fault), Status::LAUNCH_FAILED),
        FaultKind::InvalidFree { .. } => (Some(DiagnosticKind::BadFree), Status::ILLEGAL_ADDRESS),
        FaultKind::IllegalTarget { .. } => (Some(DiagnosticKind::Fault), Status::INVALID_PC),
        FaultKind::IllegalInstruction { .. } => (Some(DiagnosticKind::Fault), Status::ILLEGAL_INSTRUCTION),
        FaultKind::IllegalAddress { .. } | FaultKind::SurfaceOutOfBounds { .. } => {
            (Some(DiagnosticKind::OutOfBounds), Status::ILLEGAL_ADDRESS)
        }
        _ => (Some(DiagnosticKind::Fault), Status::ILLEGAL_ADDRESS),
    };
    let (name, severity) = (&launch.kernel.name, kind.map_or(Severity::Note, |_| Severity::Error));
    let message = format!(
        "{} of {} faults: {}",
        DisplaySite(computation.site),
        DisplayKernel(name),
        EscapedText(&fault.to_string())
    );
    let diagnostic = Diagnostic::new(severity, kind, message)
        .with_launch(computation.site, Some(name))
        .with_discriminator(fault.ptx_line.into());
    match fault.kind {
        FaultKind::IllegalAddress { space: Space::Global, address, .. }
        | FaultKind::Misaligned { space: Space::Global, address, .. }
        | FaultKind::InvalidFree { address }
            if let Some(location) = executor.heap.locate_address(address) =>
        {
            describe_heap_location(diagnostic, location)
        }
        FaultKind::IllegalAddress { space: Space::Global, address, .. }
        | FaultKind::Misaligned { space: Space::Global, address, .. }
        | FaultKind::ReadOnlyWrite { address, .. } => {
            classify_kernel_address(diagnostic, address, accessed, computation)
        }
        FaultKind::BudgetExceeded => diagnostic.with_line(format_args!(
            "help: the budget is {} warp instructions; raise it with --budget",
            executor.instruction_budget
        )),
        _ => diagnostic,
    }
    .emit();
    status
}

pub fn diagnose_hazard(hazard: &Hazard, launch: &Launch, computation: &Computation) -> Diagnostic {
    let (severity, kind, ptx_lines) = match hazard {
        Hazard::UnwrittenRead(read) => (Severity::Warning, DiagnosticKind::Uninitialised, [0, read.ptx_line]),
        Hazard::SharedRace { earlier, later } | Hazard::MissingWait { copy: earlier, later } => {
            (Severity::Error, DiagnosticKind::SharedRace, [earlier.ptx_line, later.ptx_line])
        }
    };
    let name = &launch.kernel.name;
    let message = format!(
        "in {} of {}, {}",
        DisplaySite(computation.site),
        DisplayKernel(name),
        EscapedText(&hazard.to_string())
    );
    let diagnostic = Diagnostic::new(severity, kind, message).with_launch(computation.site, Some(name));
    let diagnostic = diagnostic.with_discriminator(u64::from(ptx_lines[0]) << 32 | u64::from(ptx_lines[1]));
    match hazard {
        Hazard::UnwrittenRead(ThreadAccess { space: Space::Global, address, .. }) => {
            if let Some(Address { offset, .. }) =
                computation.tracker.arrays.resolve_emulated_address(*address)
            {
                return diagnostic
                    .with_line(format_args!("that is byte {offset} of an array, in row-major order"));
            }
            let Some(Address { allocation, offset }) = computation.tracker.symbols.resolve_address(*address)
            else {
                return diagnostic;
            };
            add_allocation_site(
                diagnostic.with_line(format_args!("that is byte {offset} of {allocation}")),
                computation.tracker,
                allocation,
            )
        }
        _ => diagnostic,
    }
}
