//! Prints the data of a call as typed values.

use std::{io::Write, sync::Arc};

use cutape_api::{Blob, Call, EscapedText, Value};
use cutape_trace::{Payloads, TraceError};

use crate::{
    Error, IndexRange,
    arguments::visit_leaves,
    styled_writer::{StyledBuffer, style},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ElementType {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    Hex,
    /// Each line of text is one element.
    Text,
    /// The bytes are written unformatted, with no other output.
    Raw,
}

impl ElementType {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    pub(super) fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Hex | Self::Text | Self::Raw => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub(super) fn format_value(self, bytes: &[u8]) -> String {
        let bits = bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let unused_bits = 64 - 8 * self.size();
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                ((bits << unused_bits) as i64 >> unused_bits).to_string()
            }
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => bits.to_string(),
            Self::F16 => format!("{:?}", half::f16::from_bits(bits as u16)),
            Self::Bf16 => format!("{:?}", half::bf16::from_bits(bits as u16)),
            Self::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            Self::F64 => format!("{:?}", f64::from_bits(bits)),
            Self::Hex | Self::Text | Self::Raw => format!("{bits:02x}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ValueFormat {
    pub element: ElementType,
    /// The zero-based indices of the elements to print. The default is the first 64, or all for `Text` and
    /// `Raw`.
    pub span: Option<IndexRange>,
}

pub(super) const INDENT: &str = "            ";

/// Returns `None` if the trace has only the hash of `blob`.
pub(crate) fn load_bytes(blob: &Blob, payloads: &Payloads) -> Result<Option<Arc<[u8]>>, TraceError> {
    (blob.is_stored || blob.bytes.is_some()).then(|| payloads.load(blob)).transpose()
}

/// Returns each blob of `call` with a label for its location. An untyped scalar is included if its size is
/// `word_size`.
fn collect_blobs(call: &Call, word_size: Option<usize>) -> Vec<(String, Arc<Blob>)> {
    let mut blobs = Vec::new();
    visit_leaves(call, &mut |leaf| match *leaf.typed.value {
        Value::Blob(ref blob) => blobs.push((leaf.path.to_string(), blob.clone())),
        Value::Bits { size, bits } if Some(size.into()) == word_size => blobs.push((
            leaf.path.to_string(),
            Arc::new(Blob::from_plain_bytes(&bits.to_le_bytes()[..size.into()])),
        )),
        _ => {}
    });
    for (verb, snapshots) in [("reads", &call.reads), ("writes", &call.writes)] {
        let label =
            |address: Option<_>| address.map_or(verb.into(), |address| format!("{verb} at {address}"));
        blobs.extend(snapshots.iter().map(|snapshot| (label(snapshot.address), snapshot.data.clone())));
    }
    blobs
}

impl ValueFormat {
    pub(super) fn get_range(self, count: usize) -> std::ops::Range<usize> {
        let last = if matches!(self.element, ElementType::Text | ElementType::Raw) { u64::MAX } else { 63 };
        let IndexRange { first, last } = self.span.unwrap_or(IndexRange { first: 0, last });
        (first as usize).min(count)..(last as usize).saturating_add(1).min(count)
    }

    pub(super) fn write_raw_bytes(
        self,
        call: &Call,
        payloads: &Payloads,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        collect_blobs(call, None).iter().try_for_each(|(_, blob)| {
            let bytes = load_bytes(blob, payloads)?.ok_or(Error::PayloadNotStored(call.number))?;
            Ok(out.write_all(&bytes[self.get_range(bytes.len())])?)
        })
    }

    pub(super) fn print_values(
        self,
        call: &Call,
        payloads: &Payloads,
        writer: &mut StyledBuffer,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        for (label, blob) in collect_blobs(call, Some(self.element.size())) {
            let bytes = load_bytes(&blob, payloads)?;
            writer.push_styled(style::DIMMED, format_args!("{INDENT}{label}: "));
            match bytes {
                None => _ = writer.push_str("the trace has only the hash of these bytes").end_line(),
                Some(bytes) if self.element == ElementType::Text => self.print_text(&bytes, writer, out)?,
                Some(bytes) if bytes.len() == self.element.size() && blob.relocations.is_empty() => {
                    writer.push_styled(style::PLAIN, self.element.format_value(&bytes)).end_line();
                }
                Some(bytes) => self.print_numbers(&blob, &bytes, writer, out)?,
            }
        }
        Ok(())
    }

    pub(super) fn print_text(
        self,
        bytes: &[u8],
        writer: &mut StyledBuffer,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        let lines = || bytes.strip_suffix(&[0]).unwrap_or(bytes).split_inclusive(|byte| *byte == b'\n');
        let count = lines().count();
        writer.push_str(&crate::format_count(count as u64, "line")).end_line();
        let range = self.get_range(count);
        for line in lines().take(range.end).skip(range.start) {
            let text = String::from_utf8_lossy(line.trim_ascii_end()).replace('\t', "    ");
            writer
                .push_styled(style::DIMMED, format_args!("{INDENT}  | "))
                .push_styled(style::PLAIN, EscapedText(&text))
                .end_line();
            writer.flush_if_full(out)?;
        }
        Ok(())
    }

    fn print_numbers(
        self,
        blob: &Blob,
        bytes: &[u8],
        writer: &mut StyledBuffer,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        let (size, element) = (self.element.size(), self.element);
        // A trace stores a pointer as a relocation, and zeroes its eight bytes in the blob.
        let format_cell = |index: usize| {
            let offset = (index * size) as u64;
            match blob
                .relocations
                .get(blob.relocations.partition_point(|pointer| pointer.offset + 8 <= offset))
            {
                Some(pointer) if pointer.offset < offset => (style::CYAN, "~".into()),
                Some(pointer) if pointer.offset < offset + size as u64 => {
                    (style::CYAN, pointer.target.to_string())
                }
                _ => (style::PLAIN, element.format_value(&bytes[index * size..][..size])),
            }
        };
        self.print_table(bytes.len(), &format_cell, writer, out)
    }

    /// Prints the selected elements of `byte_count` bytes. `format_cell` takes the index of an element.
    pub(super) fn print_table(
        self,
        byte_count: usize,
        format_cell: &dyn Fn(usize) -> (anstyle::Style, String),
        writer: &mut StyledBuffer,
        out: &mut dyn Write,
    ) -> Result<(), Error> {
        let (size, element) = (self.element.size(), self.element);
        let (count, remainder) = (byte_count / size, byte_count % size);
        let range = self.get_range(count);
        writer.push_styled(style::DIMMED, format_args!("{count} x {element}"));
        if remainder > 0 {
            writer.push_styled(
                style::DIMMED,
                format_args!(" and {}", crate::format_count(remainder as u64, "byte")),
            );
        }
        if range.len() < count {
            writer.push_styled(
                style::DIMMED,
                format_args!(" ({} shown; --values selects others)", range.len()),
            );
        }
        writer.end_line();
        let width = range.clone().take(1024).map(|index| format_cell(index).1.len()).max().unwrap_or(0);
        let column_count = match width {
            ..=4 => 16,
            5..=12 => 8,
            _ => 4,
        };
        let index_width = range.end.to_string().len();
        for start in range.clone().step_by(column_count) {
            writer.push_styled(style::DIMMED, format_args!("{INDENT}  [{start:>index_width$}]"));
            for (text_style, text) in (start..range.end).take(column_count).map(format_cell) {
                writer.push_styled(text_style, format_args!(" {text:>width$}"));
            }
            writer.end_line().flush_if_full(out)?;
        }
        Ok(())
    }
}
