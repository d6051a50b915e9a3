//! Re-executes a trace up to a line, to read device memory as it was then.

use std::{ops::Range, path::Path};

use cutape_api::{Address, CallSite, MemoryKind};
use cutape_control::DeviceConfig;
use cutape_trace::{Trace, TraceError};
use cutape_tracker::Origin;

use super::{
    CheckResult,
    checker::Purpose,
    process_run::{ProcessRun, create_model},
};
use crate::{
    driver::state::DriverState,
    model::{Model, backend::render_known_segment},
};

/// It captures all diagnostics of the current process, so the process must not use the model for anything else.
pub struct MemoryCursor<'a> {
    model: &'static Model,
    trace: &'a Trace,
    run: Option<ProcessRun>,
    /// The last line that has been executed.
    line: u64,
    /// The first call whose result in the emulator differs from the recorded one, with the difference.
    pub first_mismatch: Option<(CallSite, String)>,
}

pub struct MemoryContents {
    pub bytes: Vec<u8>,
    /// The sorted ranges of `bytes` that nothing has written.
    pub unwritten: Vec<Range<usize>>,
}

impl<'a> MemoryCursor<'a> {
    pub fn new(trace: &'a Trace, device_config: DeviceConfig) -> Result<Self, TraceError> {
        Ok(Self {
            model: create_model(&trace.path, device_config)?,
            trace,
            run: None,
            line: 0,
            first_mismatch: None,
        })
    }

    /// Executes `file` up to and including `line`.
    pub fn advance_to(&mut self, file: &Path, line: u64) -> Result<(), TraceError> {
        let run = match self.run.take().filter(|run| run.calls.path == file && self.line <= line) {
            Some(run) => self.run.insert(run),
            None => {
                self.line = 0;
                self.run.insert(ProcessRun::start(self.model, &self.trace.payloads, file, Purpose::Diagnose)?)
            }
        };
        while self.line < line
            && let Some(executed) = run.execute_line()?
        {
            self.line = executed.line;
            if let Some(CheckResult::Mismatch(message)) = executed.result {
                self.first_mismatch.get_or_insert((executed.site, message));
            }
        }
        Ok(())
    }

    /// Returns the number of bytes from the recorded `address` to the end of its allocation, if that is live.
    pub fn get_size(&self, address: Address) -> Option<u64> {
        let address = self.run.as_ref()?.checker.ids.translate_address(address)?;
        self.model.with_tracker(|tracker| {
            tracker.symbols.get_raw_address(address)?;
            tracker.memory.get(address.allocation)?.size.checked_sub(address.offset)
        })
    }

    /// Returns `len` bytes at the recorded `address`, or the reason why they cannot be known.
    pub fn read_memory(&self, address: Address, len: u64) -> Result<MemoryContents, String> {
        let checker =
            self.run.as_ref().map(|run| &run.checker).filter(|_| self.get_size(address) >= Some(len));
        let checker = checker.ok_or("not allocated")?;
        let start = checker.ids.translate_address(address).ok_or("not allocated")?;
        let mut contents = MemoryContents { bytes: Vec::new(), unwritten: Vec::new() };
        let mut state = self.model.state.lock();
        let DriverState { tracker, backend, .. } = &mut *state;
        let kind =
            tracker.memory.get(start.allocation).map_or(MemoryKind::Device, |allocation| allocation.kind);
        if len == 0 {
            return Ok(contents);
        } else if tracker.streams.is_blocked() {
            return Err(
                "unknown, because a stream is still waiting or polling\n  help: select a later call".into()
            );
        } else if kind.is_host_visible() {
            if !checker.pinned_inputs.contains(&address.allocation) {
                return Err(format!(
                    "unknown, because the host may have written this {} memory since the device last used it\n  \
                    help: select a kernel launch that uses it",
                    kind.label()
                ));
            }
            if let Some(reason) = checker.divergence_reason {
                return Err(format!("unknown, because {reason}"));
            }
            let memory = checker.find_pinned_memory(&tracker.symbols, address, len);
            drop(state);
            let bytes = memory.and_then(|memory| self.model.read_completed_writes(&memory));
            return Ok(MemoryContents {
                bytes: bytes.ok_or("unknown, because work that wrote it could not be re-executed")?,
                ..contents
            });
        }
        let segments = tracker
            .peek_segments(start, len, backend)
            .ok_or("not mapped, or too large to read; --values selects a part")?;
        for segment in segments {
            if let (Origin::Clobbered, Some(writer)) = (&segment.source.origin, segment.source.created_by) {
                return Err(checker.gaps.describe_unknown_bytes(writer));
            }
            let offset = contents.bytes.len();
            contents.bytes.resize(offset + segment.len as usize, 0);
            render_known_segment(&segment, &mut contents.bytes[offset..]);
        }
        let (mut next, end) = (start.offset, start.offset + len);
        while next < end
            && let Some(range) = tracker.find_unwritten(start.allocation, next..end)
        {
            contents
                .unwritten
                .push((range.start - start.offset) as usize..(range.end - start.offset) as usize);
            next = range.end;
        }
        Ok(contents)
    }
}
