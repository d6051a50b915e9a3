//! Op handlers that run one thread at a time: the device system calls `vprintf` and `__assertfail`.

use super::{Interpreter, printf};
use crate::code::OpHandler;
use crate::instrumentation::{AccessKind, Run};
use crate::memory::{AccessRequest, Addressing, OpenMode, read_le, resolve_space};
use crate::{Bytes, FaultKind};
use cutape_ptx::syntax::Space;

/// The maximum size of one launch's `printf` output. The driver's buffer also discards excess output.
pub const MAX_PRINTF_OUTPUT_SIZE: usize = 64 << 20;

impl Interpreter<'_> {
    pub fn access_bytes(&mut self, thread: usize, request: AccessRequest) -> Result<Bytes<'_>, FaultKind> {
        if self.observer.is_enabled
            && resolve_space(request.addressing, request.address) == Space::Global
            && request.address < 1 << 56
        {
            let bytes = request.address..request.address + u64::from(request.size);
            let access_kind =
                if request.open_mode == OpenMode::Read { AccessKind::Read } else { AccessKind::Write };
            self.observer.record_runs(self.global, access_kind, &[Run::contiguous(bytes)]);
        }
        let (window, byte_offset) =
            self.block.memory.open_window(self.global, self.launch.params, request)?;
        let (start, size) = (byte_offset + thread * window.stride as usize, request.size as usize);
        if let Some(byte_mask) = window.byte_mask {
            byte_mask.set_range(byte_offset, size);
        }
        Ok(match window.bytes {
            Bytes::ReadOnly(bytes) => Bytes::ReadOnly(&bytes[start..start + size]),
            Bytes::Writable(bytes) => Bytes::Writable(&mut bytes[start..start + size]),
        })
    }

    /// Reads up to eight bytes at a generic address.
    pub fn read_generic(&mut self, thread: usize, address: u64, size: u32) -> Result<u64, FaultKind> {
        let request =
            AccessRequest { addressing: Addressing::Generic, address, size, open_mode: OpenMode::Read };
        Ok(read_le(self.access_bytes(thread, request)?.as_slice()))
    }

    pub(super) fn read_c_string(
        &mut self,
        thread: usize,
        address: u64,
        max_len: usize,
    ) -> Result<Vec<u8>, FaultKind> {
        let bytes = (0..max_len as u64)
            .map(|byte_offset| Ok(self.read_generic(thread, address.wrapping_add(byte_offset), 1)? as u8));
        bytes.take_while(|byte| *byte != Ok(0)).collect()
    }

    pub fn read_operands<const N: usize>(&mut self, thread: usize) -> [u64; N] {
        let (reads, registers) =
            (self.code.ops[self.pc as usize].reads.padded, self.block.registers.as_view());
        std::array::from_fn(|index| registers.get_pair([reads[2 * index], reads[2 * index + 1]], thread))
    }
}

/// Builds the handler of `vprintf(format, arguments)`, which returns the number of arguments consumed.
pub fn build_printf_handler() -> OpHandler {
    Box::new(|interpreter, op, active| {
        interpreter.run_per_thread(active, |interpreter, thread| {
            let [format, arguments] = interpreter.read_operands(thread);
            let mut result = -1;
            if format != 0 {
                let (text, consumed_count) = printf::format_printf(interpreter, thread, format, arguments)?;
                let printf_output = &mut interpreter.launch_result.printf_output;
                printf_output
                    .extend(text.iter().take(MAX_PRINTF_OUTPUT_SIZE.saturating_sub(printf_output.len())));
                result = consumed_count;
            }
            interpreter.block.registers.as_view().set_words(&op.writes, thread, result as u64);
            Ok(())
        })
    })
}

/// Builds the handler of `__assertfail(message, file, line, function)`.
pub fn build_assert_handler() -> OpHandler {
    Box::new(|interpreter, _, active| {
        interpreter.run_per_thread(active, |interpreter, thread| {
            let [message, file, line, function] = interpreter.read_operands(thread);
            let mut read_text = |address| match address {
                0 => Ok(String::new()),
                _ => interpreter
                    .read_c_string(thread, address, usize::MAX)
                    .map(|text| String::from_utf8_lossy(&text).into()),
            };
            let (message, file, function) = (read_text(message)?, read_text(file)?, read_text(function)?);
            Err(FaultKind::Assert { message, file, line: line as u32, function })
        })
    })
}
