//! Prints a trace with one line per call.

mod buffers;
mod live;
mod marks;
mod values;

use std::{collections::VecDeque, io::Write, path::Path, sync::Arc};

pub use buffers::{BufferBytes, BufferPrinter, BufferReader};
use cutape_api::{Call, EscapedText};
use cutape_trace::{EndStatus, Process, Trace};
pub use live::LivePrinter;
use marks::Marks;
pub(crate) use values::load_bytes;
pub use values::{ElementType, ValueFormat};

use crate::{
    Annotation, ColorMode, Error, Filter,
    activity::{ExpectedFailure, StreamResolver, find_expected_failure, parse_source_location},
    describe_origin, escape_file_name,
    styled_writer::{StyledBuffer, style},
};

pub struct Options {
    pub filter: Filter,
    /// The number of calls to print before and after each match.
    pub context: usize,
    /// The format for the data of matching calls. `None` omits the data.
    pub values: Option<ValueFormat>,
    pub color_mode: ColorMode,
}

/// Returns true if any call matched `options.filter`.
pub fn show_trace(trace: &Trace, options: &Options, out: &mut dyn Write) -> Result<bool, Error> {
    show_reexecuted_trace(trace, options, &[], None, out)
}

/// As [`show_trace`], with the results of a re-execution. With `buffer`, `options.values` applies to that buffer
/// instead of the calls' data.
pub fn show_reexecuted_trace(
    trace: &Trace,
    options: &Options,
    annotations: &[Annotation],
    mut buffer: Option<&mut BufferPrinter>,
    out: &mut dyn Write,
) -> Result<bool, Error> {
    let mut writer = StyledBuffer::new(options.color_mode);
    let files = options.filter.select_files(trace)?;
    let has_match = files.into_iter().try_fold(false, |any_match, (_, path)| {
        show_process(trace, path, options, annotations, buffer.as_deref_mut(), &mut writer, out)
            .map(|has_match| any_match | has_match)
    });
    // The flush comes before the error check, so that the lines before a malformed one are printed.
    writer.flush(out)?;
    has_match
}

fn show_process(
    trace: &Trace,
    path: &Path,
    options: &Options,
    annotations: &[Annotation],
    mut buffer: Option<&mut BufferPrinter>,
    writer: &mut StyledBuffer,
    out: &mut dyn Write,
) -> Result<bool, Error> {
    let Options { filter, context, values, .. } = options;
    let Process { header, mut calls } = Process::open(path)?;
    let mut marks = Marks::new(annotations, path);
    let print_header = |writer: &mut StyledBuffer| {
        let (name, origin) = (escape_file_name(path), describe_origin(&header));
        writer.push_styled(style::BOLD, format_args!("# {name}: {origin}")).end_line();
    };
    let is_raw = values.is_some_and(|values| values.element == ElementType::Raw);
    let mut print_data = |line, call: &Call, writer: &mut StyledBuffer, out: &mut dyn Write| match (
        *values,
        buffer.as_deref_mut(),
    ) {
        (None, _) => Ok(()),
        (Some(format), Some(buffer)) if call.has_own_number() => {
            buffer.print((path, line), format, writer, out)
        }
        (Some(_), Some(_)) => Ok(()),
        (Some(format), None) if is_raw => format.write_raw_bytes(call, &trace.payloads, out),
        (Some(format), None) => format.print_values(call, &trace.payloads, writer, out),
    };
    let mut is_at_end = true;
    let mut streams = filter.needs_streams().then(StreamResolver::default);
    let (mut has_match, mut has_gap, mut leading_context, mut trailing_context_len) =
        (false, false, VecDeque::new(), 0);
    // The source location of the following calls. It is `None` once it has been printed.
    let mut location = None;
    for entry in &mut calls {
        let (line, call) = entry?;
        if let Some(new_location) = parse_source_location(&call) {
            location = new_location.cloned();
            continue;
        }
        let stream = streams.as_mut().and_then(|streams| streams.apply_call(line, &call));
        if filter.matches(line, &call, stream, marks.is_marked(&call)) {
            if is_raw {
                print_data(line, &call, writer, out)?;
                has_match = true;
                continue;
            }
            if !std::mem::replace(&mut has_match, true) {
                print_header(writer);
            } else if has_gap {
                writer.push_styled(style::DIMMED, "--").end_line();
            }
            for call in leading_context.drain(..) {
                print_call(writer, &call, Some(style::DIMMED));
                marks.print_marks(&call, writer);
            }
            print_location(writer, &mut location, &call);
            print_call(writer, &call, None);
            marks.print_marks(&call, writer);
            print_data(line, &call, writer, out)?;
            (has_gap, trailing_context_len) = (false, *context);
        } else if trailing_context_len == 0 && filter.is_past_last_line(line) {
            is_at_end = false;
            break;
        } else if *context == 0 || filter.is_excluded(&call) {
            continue;
        } else if trailing_context_len > 0 {
            trailing_context_len -= 1;
            print_call(writer, &call, Some(style::DIMMED));
            marks.print_marks(&call, writer);
        } else {
            leading_context.push_back(call);
            has_gap |= leading_context.len() > *context && leading_context.pop_front().is_some();
        }
        writer.flush_if_full(out)?;
    }
    if is_raw {
        return Ok(has_match);
    }
    if is_at_end && calls.ending == EndStatus::Incomplete && has_match {
        let message = "# incomplete: the file is cut off, or its process did not exit normally";
        writer.push_styled(style::YELLOW, message).end_line();
    }
    if !has_match && !marks.is_empty() {
        print_header(writer);
    }
    marks.print_summary(writer);
    Ok(has_match)
}

fn print_location(writer: &mut StyledBuffer, location: &mut Option<Arc<str>>, call: &Call) {
    if let Some(location) = location.take_if(|_| !call.is_nested) {
        writer
            .push_styled(style::DIMMED, "          at ")
            .push_styled(style::GREEN, EscapedText(&location))
            .end_line();
    }
}

fn print_call(writer: &mut StyledBuffer, call: &Call, style_override: Option<anstyle::Style>) {
    let mut digits = itoa::Buffer::new();
    let number = if call.has_own_number() { digits.format(call.number) } else { "" };
    writer.set_style(style::DIMMED).push_padding(5, number.len()).push_str(number).push_str(" t");
    let thread = digits.format(call.thread.0);
    writer.push_str(thread).push_padding(2, thread.len()).push_str(if call.is_nested {
        "   | "
    } else {
        " "
    });
    let expected_failure = find_expected_failure(call);
    let is_dimmed = (call.is_nested && call.succeeded()) || expected_failure.is_some();
    writer.push_call(call, style_override.or(is_dimmed.then_some(style::DIMMED)));
    if let Some(reason) = expected_failure.filter(|reason| *reason != ExpectedFailure::Poll) {
        writer.push_styled(style::DIMMED, format_args!(" (expected: {reason})"));
    }
    writer.end_line();
}
