//! Checked accesses to the bytes of textures and surfaces.

use crate::instrumentation::{AccessKind, Run};
use crate::interpreter::Interpreter;
use crate::memory::{AccessRequest, Addressing, OpenMode};
use crate::{Bytes, FaultKind};

/// The bytes of one texel or one surface operand, padded with zeros.
pub type Element = [u8; 16];

impl Interpreter<'_> {
    /// Records an access of `thread` to the `size` bytes at `address`, and returns those bytes.
    fn open_element(
        &mut self,
        thread: usize,
        address: u64,
        size: u32,
        (access_kind, open_mode): (AccessKind, OpenMode),
    ) -> Result<Bytes<'_>, FaultKind> {
        if self.observer.is_enabled {
            let runs = [Run::contiguous(address..address + u64::from(size))];
            if access_kind.requires_initialized() && self.observer.may_have_unwritten(self.global, &runs) {
                self.taint_results_if_unwritten(thread, address, size);
            }
            self.observer.record_runs(self.global, access_kind, &runs);
        }
        let request = AccessRequest { addressing: Addressing::Global, address, size, open_mode };
        let (window, offset) = self.block.memory.open_window(self.global, self.launch.params, request)?;
        if let Some(byte_mask) = window.byte_mask {
            byte_mask.set_range(offset, size as usize);
        }
        let range = offset..offset + size as usize;
        Ok(match window.bytes {
            Bytes::ReadOnly(bytes) => Bytes::ReadOnly(&bytes[range]),
            Bytes::Writable(bytes) => Bytes::Writable(&mut bytes[range]),
        })
    }

    /// Calls `visit` with each aligned part of the `size` bytes at `address`, and the part's offset. The rows of an
    /// array are not padded here, so an operand that is wider than a texel may be misaligned.
    fn visit_parts(
        &mut self,
        thread: usize,
        (address, size): (u64, u32),
        mode: (AccessKind, OpenMode),
        mut visit: impl FnMut(usize, Bytes<'_>),
    ) -> Result<(), FaultKind> {
        let part_size = 1 << (address as u32 | size).trailing_zeros();
        for offset in (0..size as usize).step_by(part_size as usize) {
            visit(offset, self.open_element(thread, address + offset as u64, part_size, mode)?);
        }
        Ok(())
    }

    fn load_parts(
        &mut self,
        thread: usize,
        range: (u64, u32),
        mode: (AccessKind, OpenMode),
    ) -> Result<Element, FaultKind> {
        let mut element = Element::default();
        self.visit_parts(thread, range, mode, |offset, bytes| {
            element[offset..][..bytes.as_slice().len()].copy_from_slice(bytes.as_slice())
        })?;
        Ok(element)
    }

    fn store_parts(
        &mut self,
        thread: usize,
        address: u64,
        value: &[u8],
        mode: (AccessKind, OpenMode),
    ) -> Result<(), FaultKind> {
        self.visit_parts(thread, (address, value.len() as u32), mode, |offset, bytes| {
            if let Bytes::Writable(bytes) = bytes {
                bytes.copy_from_slice(&value[offset..][..bytes.len()]);
            }
        })
    }

    pub(super) fn read_element(
        &mut self,
        thread: usize,
        address: u64,
        size: u32,
    ) -> Result<Element, FaultKind> {
        self.load_parts(thread, (address, size), (AccessKind::Read, OpenMode::Read))
    }

    pub(super) fn write_element(
        &mut self,
        thread: usize,
        address: u64,
        value: &[u8],
    ) -> Result<(), FaultKind> {
        self.store_parts(thread, address, value, (AccessKind::Write, OpenMode::Write))
    }

    /// Atomically replaces the integer of `size` bytes at `address` with the result of `update`.
    pub(super) fn update_element(
        &mut self,
        thread: usize,
        address: u64,
        size: u32,
        update: impl FnOnce(u64) -> u64,
    ) -> Result<(), FaultKind> {
        let element = self.load_parts(thread, (address, size), (AccessKind::Update, OpenMode::Update))?;
        let value = update(u128::from_le_bytes(element) as u64).to_le_bytes();
        self.store_parts(
            thread,
            address,
            &value[..size as usize],
            (AccessKind::AtomicWrite, OpenMode::Update),
        )
    }
}
