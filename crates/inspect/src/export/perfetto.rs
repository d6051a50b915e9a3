//! Writes the JSON Trace Event Format for ui.perfetto.dev. An event needs a timestamp, so one line counts as
//! one microsecond.

use std::io::Write;

use cutape_api::KernelName;
use cutape_trace::EndStatus;
use serde::Serialize;
use serde_json::json;

use super::{LocatedAnnotation, TimelineCall, TimelinePosition, TimelineWriter};
use crate::{
    Error,
    activity::{Category, MemoryClass, has_failed},
};

const AXIS_DESCRIPTION: &str = "1 us = 1 line of the trace, which holds no times";

struct PerfettoWriter<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    is_first: bool,
    process_id: usize,
    /// The track ID of the current process's first lane. Track IDs and process IDs are all distinct.
    first_track_id: usize,
    next_track_id: usize,
    flow_count: u64,
}

/// A complete event. The field names are the keys of the Trace Event Format.
#[derive(Serialize)]
struct Slice<'a> {
    ph: &'static str,
    name: &'a str,
    cat: Category,
    pid: usize,
    tid: usize,
    ts: u64,
    dur: u64,
    args: SliceArgs<'a>,
}

#[derive(Serialize)]
struct SliceArgs<'a> {
    /// Absent for a nested call or an observation.
    #[serde(skip_serializing_if = "Option::is_none")]
    number: Option<u64>,
    line: u64,
    call: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
}

pub fn write_timeline(
    process_count: usize,
    out: &mut dyn Write,
    export_processes: impl FnOnce(&mut dyn TimelineWriter) -> Result<(), Error>,
) -> Result<(), Error> {
    write!(out, "{{\"otherData\":{},\"traceEvents\":[", json!({ "axis": AXIS_DESCRIPTION }))?;
    let (buffer, process_id, first_track_id, flow_count) = Default::default();
    export_processes(&mut PerfettoWriter {
        out,
        buffer,
        is_first: true,
        process_id,
        first_track_id,
        next_track_id: process_count + 1,
        flow_count,
    })?;
    Ok(out.write_all(b"\n]}\n")?)
}

impl PerfettoWriter<'_> {
    fn write_event(&mut self, event: impl Serialize) -> Result<(), Error> {
        self.buffer.clear();
        self.buffer.extend(if std::mem::take(&mut self.is_first) { &b"\n"[..] } else { b",\n" });
        serde_json::to_writer(&mut self.buffer, &event)
            .expect("an event has only string keys, and `buffer` accepts every write");
        Ok(self.out.write_all(&self.buffer)?)
    }

    /// Each endpoint is placed at the midpoint of its call's slice, so that Perfetto binds it to that slice.
    fn write_flow(&mut self, name: &str, from: TimelinePosition, to: TimelinePosition) -> Result<(), Error> {
        self.flow_count += 1;
        [("s", from), ("f", to)].into_iter().try_for_each(|(phase, TimelinePosition { line, lane })| {
            self.write_event(json!({
                "ph": phase, "bp": "e", "id": self.flow_count, "name": name, "cat": name,
                "pid": self.process_id, "tid": self.first_track_id + lane, "ts": line as f64 + 0.5,
            }))
        })
    }

    fn write_instant(&mut self, name: &str, line: u64, lane: usize, message: &str) -> Result<(), Error> {
        self.write_event(json!({
            "ph": "i", "s": "t", "name": name, "cat": "finding", "pid": self.process_id,
            "tid": self.first_track_id + lane, "ts": line as f64 + 0.5, "args": { "line": line, "message": message },
        }))
    }
}

impl TimelineWriter for PerfettoWriter<'_> {
    fn begin_process(&mut self, number: usize, name: &str, origin: &str) -> Result<(), Error> {
        (self.process_id, self.first_track_id) = (number, self.next_track_id);
        let name = format!("(1 us = 1 line) {name}, {origin}");
        self.write_event(
            json!({ "ph": "M", "name": "process_name", "pid": number, "args": { "name": name } }),
        )
    }

    fn add_lane(&mut self, name: &str, _: bool) -> Result<(), Error> {
        let (pid, tid) = (self.process_id, self.next_track_id);
        self.next_track_id += 1;
        // Perfetto appends the track ID to the name.
        let name = format!("{name}, track");
        self.write_event(
            json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": { "name": name } }),
        )
    }

    fn add_call(&mut self, entry: &TimelineCall) -> Result<(), Error> {
        let TimelineCall { line, call, category: cat, thread_lane, stream_lane, .. } = *entry;
        let (text, function, pid) = (call.to_string(), call.function.name, self.process_id);
        let (kernel, number) =
            (call.kernel_name.as_deref().map(KernelName::new), call.has_own_number().then_some(call.number));
        let stream_slice = stream_lane.map(|lane| (lane, kernel.as_ref().map_or(function, KernelName::name)));
        for (lane, name) in [(thread_lane, function)].into_iter().chain(stream_slice) {
            let (tid, args) =
                (self.first_track_id + lane, SliceArgs { number, line, call: &text, source: entry.location });
            self.write_event(Slice { ph: "X", name, cat, pid, tid, ts: line, dur: 1, args })?;
        }
        for from in entry.dependencies {
            self.write_flow(
                "wait",
                *from,
                TimelinePosition { line, lane: stream_lane.unwrap_or(thread_lane) },
            )?;
        }
        if has_failed(call) && !call.is_nested {
            let status = call.function.library.statuses().format_value(call.status.0);
            self.write_instant(&format!("failed: {status}"), line, thread_lane, &text)?;
        }
        entry.allocated_bytes.map_or(Ok(()), |bytes| {
            let args: serde_json::Map<_, _> = MemoryClass::ALL
                .iter()
                .zip(bytes)
                .map(|(class, bytes)| (class.to_string(), bytes.into()))
                .collect();
            self.write_event(
                json!({ "ph": "C", "name": "bytes allocated", "pid": pid, "ts": line, "args": args }),
            )
        })
    }

    fn end_process(
        &mut self,
        _: EndStatus,
        annotations: Vec<LocatedAnnotation>,
        find_thread_lane: &dyn Fn(u64) -> Option<usize>,
    ) -> Result<(), Error> {
        for LocatedAnnotation { annotation, lines } in annotations {
            let mut positions: Vec<_> = lines
                .iter()
                .filter_map(|line| Some(TimelinePosition { line: *line, lane: find_thread_lane(*line)? }))
                .collect();
            positions.sort_unstable();
            positions.dedup();
            for &TimelinePosition { line, lane } in &positions {
                self.write_instant(
                    &format!("{}: {}", annotation.severity, annotation.kind),
                    line,
                    lane,
                    &annotation.message,
                )?;
            }
            positions.windows(2).try_for_each(|pair| self.write_flow("finding", pair[0], pair[1]))?;
        }
        Ok(())
    }
}
