//! Accesses ranges of global memory that may span several windows.

use std::ops::Range;

use cutape_ptx::syntax::Space;

use crate::instrumentation::{AccessKind, Run};
use crate::interpreter::Interpreter;
use crate::memory::{OpenMode, Window};
use crate::{Bytes, FaultKind};

impl Interpreter<'_> {
    /// Calls `visit` with each window that the `size` bytes at `address` overlap, the range of its bytes that they
    /// cover, and the offset of that range from `address`.
    fn visit_windows(
        &mut self,
        address: u64,
        size: usize,
        open_mode: OpenMode,
        mut visit: impl FnMut(Window<'_>, Range<usize>, usize),
    ) -> Result<(), FaultKind> {
        let (space, write, mut done_size) = (Space::Global, open_mode != OpenMode::Read, 0);
        while done_size < size {
            let (address, remaining_size) = (address.wrapping_add(done_size as u64), size - done_size);
            let opened =
                self.global.open_window(address, open_mode).filter(|(window, start)| *start < window.len);
            let Some((window, start)) = opened else {
                return Err(FaultKind::IllegalAddress { space, address, size: remaining_size as u32, write });
            };
            if write && matches!(window.bytes, Bytes::ReadOnly(_)) {
                return Err(FaultKind::ReadOnlyWrite { space, address, size: remaining_size as u32 });
            }
            let part_size = remaining_size.min(window.len - start);
            visit(window, start..start + part_size, done_size);
            done_size += part_size;
        }
        Ok(())
    }

    /// Like `visit_windows`, and records the access.
    fn access_windows(
        &mut self,
        address: u64,
        size: usize,
        access_kind: AccessKind,
        mut visit: impl FnMut(Bytes<'_>, Range<usize>, usize),
    ) -> Result<(), FaultKind> {
        let open_mode = match access_kind {
            AccessKind::Read => OpenMode::Read,
            AccessKind::Write => OpenMode::Write,
            _ => OpenMode::Update,
        };
        self.visit_windows(address, size, open_mode, |window, range, offset| {
            if let Some(byte_mask) = window.byte_mask {
                byte_mask.set_range(range.start, range.len());
            }
            visit(window.bytes, range, offset);
        })?;
        if self.observer.is_enabled && size > 0 {
            self.observer.record_runs(
                self.global,
                access_kind,
                &[Run::contiguous(address..address + size as u64)],
            );
        }
        Ok(())
    }

    pub fn read_global(&mut self, address: u64, destination: &mut [u8]) -> Result<(), FaultKind> {
        self.access_windows(address, destination.len(), AccessKind::Read, |bytes, range, offset| {
            destination[offset..][..range.len()].copy_from_slice(&bytes.as_slice()[range]);
        })
    }

    pub(super) fn validate_global_write(&mut self, address: u64, size: usize) -> Result<(), FaultKind> {
        self.visit_windows(address, size, OpenMode::Write, |_, _, _| {})
    }

    /// Calls `write` with each part of the bytes at `address`, and with the corresponding part of `source`.
    pub(super) fn write_global(
        &mut self,
        address: u64,
        source: &[u8],
        access_kind: AccessKind,
        write: impl Fn(&mut [u8], &[u8]),
    ) -> Result<(), FaultKind> {
        self.access_windows(address, source.len(), access_kind, |bytes, range, offset| {
            if let Bytes::Writable(bytes) = bytes {
                let source = &source[offset..][..range.len()];
                write(&mut bytes[range], source);
            }
        })
    }
}
