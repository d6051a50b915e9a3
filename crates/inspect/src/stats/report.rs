//! Prints the statistics as tables.

use std::io::{self, Write};

use bytesize::ByteSize;
use cutape_api::EscapedText;

use super::{Stats, TracePosition};
use crate::{
    ColorMode, format_count,
    styled_writer::{StyledBuffer, style},
};

fn format_size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// Prints column 0, which names the row, last, because names may be long. The other columns are
/// right-aligned.
fn print_table<const N: usize>(
    writer: &mut StyledBuffer,
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        return;
    }
    let get_width = |column: usize| {
        rows.iter().map(|row| row[column].len()).fold(heading[column].len().max(8), usize::max)
    };
    let widths: Vec<_> = (0..N).map(get_width).collect();
    writer.end_line();
    for (index, row) in [heading.map(String::from)].iter().chain(&rows).enumerate() {
        let text_style = if index == 0 { style::BOLD } else { style::PLAIN };
        (1..N).for_each(|column| {
            _ = writer.push_styled(text_style, format_args!("{:>1$}  ", row[column], widths[column]))
        });
        writer.push_styled(text_style, &row[0]).end_line();
    }
}

fn print_omitted_count(writer: &mut StyledBuffer, total_count: usize, printed_count: usize) {
    if total_count > printed_count {
        writer
            .push_styled(
                style::DIMMED,
                format_args!("and {} more; --top shows them", total_count - printed_count),
            )
            .end_line();
    }
}

impl Stats {
    /// Lists at most `max_rows` functions and kernels, and also every function that has a failed call.
    pub fn print(&self, max_rows: usize, color_mode: ColorMode, out: &mut dyn Write) -> io::Result<()> {
        let writer = &mut StyledBuffer::new(color_mode);
        self.print_summary(writer);

        let functions = self
            .functions
            .iter()
            .enumerate()
            .filter(|(rank, function)| *rank < max_rows || function.failed > 0);
        let blank_if_zero = |count: u64| if count == 0 { String::new() } else { count.to_string() };
        let rows = functions.clone().map(|(_, function)| {
            [function.name.into(), function.calls.to_string(), blank_if_zero(function.failed)]
        });
        print_table(writer, ["function", "calls", "failed"], rows);
        print_omitted_count(writer, self.functions.len(), functions.count());

        let rows = self
            .kernels
            .iter()
            .map(|kernel| [EscapedText(&kernel.demangled).to_string(), kernel.launches.to_string()]);
        print_table(writer, ["kernel", "launches"], rows.take(max_rows));
        print_omitted_count(writer, self.kernels.len(), max_rows);

        let rows = self.transfers.iter().map(|(direction, stats)| {
            [
                direction.to_string().replace('_', " "),
                stats.transfers.to_string(),
                format_size(stats.bytes),
                format_size(stats.pageable_bytes),
            ]
        });
        print_table(writer, ["moved", "transfers", "bytes", "pageable"], rows);

        let rows = self.memory.iter().map(|(class, stats)| {
            let name = stats.peak_at.map_or(class.to_string(), |position| {
                format!("{class}, with its peak at {}", self.format_position(position))
            });
            [
                name,
                stats.allocations.to_string(),
                format_size(stats.bytes),
                format_size(stats.peak_bytes),
                format_size(stats.bytes_left_at_end),
            ]
        });
        print_table(writer, ["memory", "allocations", "bytes", "peak", "at the end"], rows);

        self.print_waste(writer);
        writer.flush(out)
    }

    fn format_position(&self, TracePosition { process, call }: TracePosition) -> String {
        let number = call.call;
        if self.processes == 1 {
            format!("call {number}")
        } else {
            format!("process {process} call {number}")
        }
    }

    fn print_summary(&self, writer: &mut StyledBuffer) {
        writer.push_styled(style::BOLD, format_count(self.calls, "call"));
        let (threads, processes) =
            (format_count(self.threads, "thread"), format_count(self.processes, "process"));
        writer.push_styled(style::PLAIN, format_args!(" from {threads} in {processes}"));
        for (count, text_style, label) in [
            (self.failed_calls, style::ERROR, "failed"),
            (self.expected_failures, style::PLAIN, "with an expected error status (show --failed=all)"),
            (self.nested_calls, style::PLAIN, "more inside NVIDIA's libraries"),
            (self.incomplete_processes, style::YELLOW, "of the files cut off"),
        ] {
            if count > 0 {
                writer
                    .push_styled(style::PLAIN, "; ")
                    .push_styled(text_style, format_args!("{count} {label}"));
            }
        }
        writer.end_line();
    }

    fn print_waste(&self, writer: &mut StyledBuffer) {
        writer
            .end_line()
            .push_styled(style::BOLD, if self.waste.is_empty() { "no waste found" } else { "waste" })
            .end_line();
        for (kind, waste) in &self.waste {
            let (noun, description) = kind.describe();
            writer.push_styled(style::YELLOW, format_args!("  {}", format_count(waste.count, noun)));
            if waste.bytes > 0 {
                writer.push_styled(style::YELLOW, format_args!(" ({})", format_size(waste.bytes)));
            }
            let examples = waste.examples.iter().map(|example| match example.earlier_call {
                Some(number) => format!("{} (see {number})", self.format_position(example.position)),
                None => self.format_position(example.position),
            });
            writer.push_styled(style::PLAIN, format_args!(" {description}")).end_line();
            writer
                .push_styled(
                    style::DIMMED,
                    format_args!("    for example at {}", examples.collect::<Vec<_>>().join(", ")),
                )
                .end_line();
        }
    }
}
