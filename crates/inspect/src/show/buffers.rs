//! Prints the contents of a device buffer after a call.

use std::{io::Write, ops::Range, path::Path};

use cutape_api::{Address, EscapedText};
use cutape_trace::TraceError;

use super::values::{ElementType, INDENT, ValueFormat};
use crate::{
    Error,
    styled_writer::{StyledBuffer, style},
};

/// A source of the contents of device memory, which a trace does not store.
pub trait BufferReader {
    /// Moves to the state after `line` of `file`. Within a file, `line` only increases.
    fn advance_to(&mut self, file: &Path, line: u64) -> Result<(), TraceError>;

    /// Returns the number of bytes from `address` to the end of its allocation, or `None` if it is not allocated.
    fn get_size(&self, address: Address) -> Option<u64>;

    /// Returns `len` bytes at `address`, or the reason why they cannot be known.
    fn read_bytes(&self, address: Address, len: u64) -> Result<BufferBytes, String>;
}

pub struct BufferBytes {
    pub bytes: Vec<u8>,
    /// The sorted ranges of `bytes` that nothing has written.
    pub unwritten: Vec<Range<usize>>,
}

pub struct BufferPrinter<'a> {
    address: Address,
    reader: &'a mut dyn BufferReader,
    /// Whether the bytes could not be known after some call.
    pub has_refused: bool,
}

impl<'a> BufferPrinter<'a> {
    pub fn new(address: Address, reader: &'a mut dyn BufferReader) -> Self {
        Self { address, reader, has_refused: false }
    }

    /// Prints the buffer as it is after `line` of `file`.
    pub(super) fn print(
        &mut self,
        (file, line): (&Path, u64),
        format: ValueFormat,
        writer: &mut StyledBuffer,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        self.reader.advance_to(file, line)?;
        let (address, element_size) = (self.address, format.element.size());
        let size = self.reader.get_size(address).map(|size| size as usize);
        let contents = size.ok_or_else(|| "not allocated".to_owned()).and_then(|size| {
            let range = match format.element {
                ElementType::Text => 0..size,
                _ => format.get_range(size / element_size),
            };
            let start = address.allocation.with_offset(address.offset + (range.start * element_size) as u64);
            Ok((size, range.start, self.reader.read_bytes(start, (range.len() * element_size) as u64)?))
        });
        if format.element == ElementType::Raw {
            let (.., contents) = contents.map_err(|reason| Error::UnknownBuffer { address, reason })?;
            if let Some(range) = contents.unwritten.first() {
                let reason =
                    format!("bytes {range:?} of the selection were never written; --values selects others");
                return Err(Error::UnknownBuffer { address, reason });
            }
            return Ok(out.write_all(&contents.bytes)?);
        }
        writer.push_styled(style::DIMMED, format_args!("{INDENT}{address}: "));
        match contents {
            Ok((.., contents)) if format.element == ElementType::Text => {
                format.print_text(&contents.bytes, writer, out)
            }
            Ok((size, first_index, BufferBytes { bytes, unwritten })) => {
                let format_cell = |index: usize| {
                    let start = (index - first_index) * element_size;
                    match unwritten.get(unwritten.partition_point(|range| range.end <= start)) {
                        Some(range) if range.start < start + element_size => (style::DIMMED, "_".into()),
                        _ => (style::PLAIN, format.element.format_value(&bytes[start..][..element_size])),
                    }
                };
                format.print_table(size, &format_cell, writer, out)
            }
            Err(reason) => {
                self.has_refused |= size.is_some();
                for (index, text) in reason.lines().enumerate() {
                    writer.push_str(if index == 0 { "" } else { INDENT });
                    writer.push_styled(style::YELLOW, EscapedText(text)).end_line();
                }
                Ok(())
            }
        }
    }
}
