//! Exports a trace as a timeline, for Perfetto or as a self-contained HTML page.
//!
//! A trace has no timestamps, so the horizontal axis is the call order. An operation is drawn at the call
//! that enqueued it.

mod html;
mod perfetto;

use std::{io::Write, path::Path};

use cutape_api::{Call, EscapedText, ThreadNumber};
use cutape_trace::{EndStatus, Process, Trace};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    Annotation, Error, Filter,
    activity::{ActivityTracker, Category, Stream, parse_source_location},
    describe_origin, escape_file_name,
};

pub const MAX_HTML_CALLS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    /// The JSON Trace Event Format.
    Perfetto,
}

/// An annotation, with the lines of those of its calls that have been exported.
#[derive(Clone, Serialize)]
struct LocatedAnnotation {
    #[serde(flatten)]
    annotation: Annotation,
    lines: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Thread(ThreadNumber),
    Stream(Stream),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TimelinePosition {
    line: u64,
    lane: usize,
}

/// One call on the timeline. Lane indices start at 0 in each process.
struct TimelineCall<'a> {
    line: u64,
    call: &'a Call,
    /// The call's source location, if the trace has one.
    location: Option<&'a str>,
    category: Category,
    thread_lane: usize,
    /// The lane of the stream in which the call enqueued an operation.
    stream_lane: Option<usize>,
    /// The operations that the call waits for.
    dependencies: &'a [TimelinePosition],
    is_redundant_wait: bool,
    /// The allocated bytes of each `MemoryClass` after the call, if they have changed.
    allocated_bytes: Option<[u64; 3]>,
}

/// An output format. The methods are called for one process at a time.
trait TimelineWriter {
    fn begin_process(&mut self, number: usize, name: &str, origin: &str) -> Result<(), Error>;
    fn add_lane(&mut self, name: &str, is_stream: bool) -> Result<(), Error>;
    fn add_call(&mut self, entry: &TimelineCall) -> Result<(), Error>;
    /// `find_thread_lane` returns the thread lane of a line that was passed to `add_call`.
    fn end_process(
        &mut self,
        ending: EndStatus,
        annotations: Vec<LocatedAnnotation>,
        find_thread_lane: &dyn Fn(u64) -> Option<usize>,
    ) -> Result<(), Error>;
}

pub fn export_trace(
    trace: &Trace,
    filter: &Filter,
    annotations: &[Annotation],
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut by_file = FxHashMap::<&Path, Vec<&Annotation>>::default();
    annotations.iter().for_each(|annotation| by_file.entry(&annotation.file).or_default().push(annotation));
    let files = filter.select_files(trace)?;
    let export_processes = |writer: &mut dyn TimelineWriter| {
        files.iter().try_for_each(|&(number, path)| {
            export_process(
                number,
                path,
                filter,
                by_file.get(path).map_or(&[], |annotations| annotations),
                writer,
            )
        })
    };
    match format {
        Format::Html => html::write_timeline(&crate::escape_os_str(&trace.path), out, export_processes),
        Format::Perfetto => perfetto::write_timeline(trace.files.len(), out, export_processes),
    }
}

fn export_process(
    number: usize,
    path: &Path,
    filter: &Filter,
    annotations: &[&Annotation],
    writer: &mut dyn TimelineWriter,
) -> Result<(), Error> {
    let Process { header, mut calls } = Process::open(path)?;
    writer.begin_process(number, &escape_file_name(path), &describe_origin(&header))?;
    let (mut activity, mut lanes, mut previous_bytes) =
        (ActivityTracker::default(), FxHashMap::default(), [0; 3]);
    let mut location = None;
    // The position of each exported call in its thread's lane, in line order.
    let mut exported = Vec::<TimelinePosition>::new();
    let find_thread_lane = |exported: &[TimelinePosition], line| {
        Some(exported[exported.binary_search_by_key(&line, |position| position.line).ok()?].lane)
    };
    let annotated_numbers = annotations.iter().flat_map(|annotation| &annotation.calls);
    let mut annotated_lines = FxHashMap::from_iter(annotated_numbers.map(|number| (*number, None)));
    for entry in &mut calls {
        let (line, call) = entry?;
        if let Some(next) = parse_source_location(&call) {
            location = next.map(|next| EscapedText(next).to_string());
            continue;
        }
        let effects = activity.apply_call(line, &call);
        let annotated_line = annotated_lines.get_mut(&call.number).filter(|_| call.has_own_number());
        if !filter.matches(line, &call, effects.stream, annotated_line.is_some()) {
            continue;
        }
        if let Some(annotated_line) = annotated_line {
            annotated_line.get_or_insert(line);
        }
        let dependencies =
            activity.waits.dependencies.iter().filter(|op| find_thread_lane(&exported, op.line).is_some());
        let dependencies: Vec<_> = dependencies
            .filter_map(|op| {
                Some(TimelinePosition { line: op.line, lane: *lanes.get(&Lane::Stream(op.stream))? })
            })
            .collect();
        let mut get_lane_index = |lane: Lane| {
            let count = lanes.len();
            let index = *lanes.entry(lane).or_insert(count);
            match lane {
                _ if index < count => {}
                Lane::Thread(thread) => writer.add_lane(&format!("thread {}", thread.0), false)?,
                Lane::Stream(stream) => writer.add_lane(&stream.to_string(), true)?,
            }
            Ok::<_, Error>(index)
        };
        let thread_lane = get_lane_index(Lane::Thread(call.thread))?;
        let stream = effects.stream.filter(|_| effects.is_enqueued);
        let stream_lane = stream.map(|stream| get_lane_index(Lane::Stream(stream))).transpose()?;
        let allocated_bytes = Some(activity.allocations.bytes_by_class)
            .filter(|bytes| std::mem::replace(&mut previous_bytes, *bytes) != *bytes);
        let (category, is_redundant_wait) = (Category::from_call(&call), effects.is_redundant_wait);
        writer.add_call(&TimelineCall {
            line,
            call: &call,
            location: location.as_deref().filter(|_| !call.is_nested),
            category,
            thread_lane,
            stream_lane,
            dependencies: &dependencies,
            is_redundant_wait,
            allocated_bytes,
        })?;
        exported.push(TimelinePosition { line, lane: thread_lane });
    }
    let locate = |annotation: &&Annotation| LocatedAnnotation {
        annotation: (*annotation).clone(),
        lines: annotation.calls.iter().filter_map(|number| annotated_lines[number]).collect(),
    };
    writer.end_process(calls.ending, annotations.iter().map(locate).collect(), &|line| {
        find_thread_lane(&exported, line)
    })
}
