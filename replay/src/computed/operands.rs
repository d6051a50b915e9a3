//! Gives a library job checked access to exactly the bytes of its operands. All other bytes stay unchanged.

use std::ops::Range;

use cutape_api::{Address, AllocationId, MemoryKind, Status};
use cutape_blas::{Extent, Fault, Memory};
use cutape_diagnostics::{Diagnostic, DiagnosticKind, Severity};
use cutape_host_memory::buffers;
use cutape_tracker::{Access, AccessKind, Computation, MemoryError};

use super::{convert_memory_error, invalid_address};
use crate::{
    diagnostics::add_allocation_site,
    error::{DisplaySite, ModelResult, fail_as_unsupported},
};

/// The size limit of one operand in bytes. A library job copies each operand in full.
pub const MAX_OPERAND_SIZE: u64 = 16 << 30;
/// The limit on the contiguous runs of one output. The race detector stores a range for each.
const MAX_WRITTEN_RUNS: u64 = 1 << 24;
/// `CU_MEM_ACCESS_FLAGS_PROT_READ`.
const READ_ACCESS: u64 = 1;
/// `CU_MEM_ACCESS_FLAGS_PROT_READWRITE`.
const READ_WRITE_ACCESS: u64 = 3;

/// An operand whose address has been resolved and checked.
#[derive(Clone, Copy, Debug)]
struct ResolvedOperand {
    start: Address,
    extent: Extent,
}

impl ResolvedOperand {
    /// Iterates over the operand's byte ranges in its allocation in ascending order, without the gaps between columns.
    fn iter_ranges(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let (start, Extent { run_size, run_count, pitch, .. }) = (self.start.offset, self.extent);
        (0..run_count).map(move |index| start + index * pitch..start + index * pitch + run_size)
    }
}

pub struct OperandMemory<'a, 'b> {
    computation: &'a mut Computation<'b>,
    /// The status of a fault that has been reported, or the reason why the job could not run.
    result: ModelResult<Option<Status>>,
}

impl<'a, 'b> OperandMemory<'a, 'b> {
    pub fn new(computation: &'a mut Computation<'b>) -> Self {
        Self { computation, result: Ok(None) }
    }

    /// Returns the status of the fault that stopped the job, if any.
    pub fn into_result(self) -> ModelResult<Option<Status>> {
        self.result
    }

    fn abort_job<T>(&mut self, result: ModelResult<Option<Status>>) -> Result<T, Fault> {
        self.result = result;
        Err(Fault)
    }

    fn abort_on_error(&mut self, result: Result<(), MemoryError>) -> Result<(), Fault> {
        result.or_else(|error| self.abort_job(Err(convert_memory_error(error, self.computation.site))))
    }

    /// Whether the mappings of a reserved range permit the access. Other allocations permit any access.
    fn is_mapped(&self, allocation: AllocationId, range: Range<u64>, is_write: bool) -> bool {
        let tracker = &self.computation.tracker;
        tracker.memory.get(allocation).is_some_and(|allocation| allocation.kind != MemoryKind::Reserved)
            || tracker.mappings.is_accessible(
                allocation,
                range,
                if is_write { READ_WRITE_ACCESS } else { READ_ACCESS },
            )
    }

    /// Resolves the address of `extent`, or faults as a GPU would. `None` if `extent` is empty.
    fn resolve_operand(&mut self, extent: Extent, is_write: bool) -> Result<Option<ResolvedOperand>, Fault> {
        let Extent { operand, address, alignment, run_size, run_count, pitch } = extent;
        if run_size == 0 || run_count == 0 {
            return Ok(None);
        }
        let span = (run_count - 1).saturating_mul(pitch).saturating_add(run_size);
        let (tracker, site) = (&self.computation.tracker, self.computation.site);
        let create_diagnostic = |kind| {
            let verb = if is_write { "writes" } else { "reads" };
            Diagnostic::new(
                Severity::Error,
                kind,
                format_args!("{} faults: it {verb} `{operand}`", DisplaySite(site)),
            )
            .with_call(site)
        };
        let start = tracker.symbols.resolve_interior_address(address);
        let (status, diagnostic) =
            match start.and_then(|start| Some((start, tracker.memory.get(start.allocation)?.size))) {
                Some((Address { allocation, offset }, size)) if span > size - offset => {
                    let detail = format!(
                        "that is {span} bytes from byte {offset} of {allocation}, which has {size} bytes"
                    );
                    let diagnostic = create_diagnostic(DiagnosticKind::OutOfBounds).with_line(detail);
                    (Status::ILLEGAL_ADDRESS, add_allocation_site(diagnostic, tracker, allocation))
                }
                Some((start, _))
                    if !self.is_mapped(start.allocation, start.offset..start.offset + span, is_write) =>
                {
                    let detail =
                        format!("that is {span} bytes from {start}, and not all are mapped with that access");
                    (
                        Status::ILLEGAL_ADDRESS,
                        create_diagnostic(DiagnosticKind::OutOfBounds)
                            .with_line(detail)
                            .with_object(start.allocation),
                    )
                }
                Some((start, _)) if !address.is_multiple_of(alignment) => {
                    let detail = format!("that is {start}, which is not aligned to {alignment} bytes");
                    (
                        Status::MISALIGNED_ADDRESS,
                        create_diagnostic(DiagnosticKind::Misaligned)
                            .with_line(detail)
                            .with_object(start.allocation),
                    )
                }
                Some(_)
                    if run_size.saturating_mul(run_count) > MAX_OPERAND_SIZE
                        || (is_write && run_count > MAX_WRITTEN_RUNS) =>
                {
                    return self.abort_job(fail_as_unsupported(
                        "an operand of more than 16 GiB, or a result in more than 2^24 non-contiguous ranges",
                    ));
                }
                Some((start, _)) => return Ok(Some(ResolvedOperand { start, extent })),
                None => {
                    let diagnostic = create_diagnostic(DiagnosticKind::OutOfBounds);
                    (
                        Status::ILLEGAL_ADDRESS,
                        invalid_address::classify_address(diagnostic, address, self.computation),
                    )
                }
            };
        diagnostic.emit();
        self.abort_job(Ok(Some(status)))
    }

    /// Resolves `extent`, and passes the access to the race detector. Every read and write calls this.
    fn record_access(&mut self, extent: Extent, is_write: bool) -> Result<Option<ResolvedOperand>, Fault> {
        let operand = self.resolve_operand(extent, is_write)?;
        self.computation.tracker.race_detector.record_accesses(operand.map(|operand| Access {
            allocation: operand.start.allocation,
            usage: if is_write { AccessKind::Write } else { AccessKind::Read },
            bytes: operand.iter_ranges().collect(),
        }));
        Ok(operand)
    }

    pub fn write_slice(&mut self, extent: Extent, bytes: &[u8]) -> Result<(), Fault> {
        let Some(operand) = self.record_access(extent, true)? else { return Ok(()) };
        let allocation = operand.start.allocation;
        let mut runs = operand.iter_ranges().zip(bytes.chunks(extent.run_size as usize));
        let result = runs
            .try_for_each(|(range, run)| self.computation.write(allocation.with_offset(range.start), run));
        self.abort_on_error(result)
    }
}

impl Memory for OperandMemory<'_, '_> {
    fn read(&mut self, extent: Extent) -> Result<Vec<u8>, Fault> {
        let Some(operand) = self.record_access(extent, false)? else { return Ok(Vec::new()) };
        let (allocation, size) = (operand.start.allocation, (extent.run_size * extent.run_count) as usize);
        self.abort_on_error(buffers::check_available(size).map_err(Into::into))?;
        let mut bytes = vec![0; size];
        let mut runs = operand.iter_ranges().zip(bytes.chunks_mut(extent.run_size as usize));
        let result =
            runs.try_for_each(|(range, run)| self.computation.read(allocation.with_offset(range.start), run));
        self.abort_on_error(result)?;
        if operand
            .iter_ranges()
            .any(|range| self.computation.tracker.find_unwritten(allocation, range).is_some())
        {
            let site = self.computation.site;
            let message =
                format!("{} reads `{}`, some of which was never written", DisplaySite(site), extent.operand);
            let diagnostic =
                Diagnostic::new(Severity::Warning, DiagnosticKind::Uninitialised, message).with_call(site);
            add_allocation_site(diagnostic, self.computation.tracker, allocation).emit();
        }
        Ok(bytes)
    }

    fn write(&mut self, extent: Extent, bytes: Vec<u8>) -> Result<(), Fault> {
        self.write_slice(extent, &bytes)
    }

    fn check(&mut self, extent: Extent) -> Result<(), Fault> {
        self.resolve_operand(extent, true).map(drop)
    }
}
