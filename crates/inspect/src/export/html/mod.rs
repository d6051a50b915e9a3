//! Writes a self-contained HTML page. The page embeds the trace only as JSON, which its script inserts as
//! text nodes.

use std::{io::Write, sync::Arc};

use cutape_api::{EscapedText, KernelName};
use cutape_trace::EndStatus;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{LocatedAnnotation, MAX_HTML_CALLS, TimelineCall, TimelineWriter};
use crate::{
    Error,
    activity::{Category, ExpectedFailure, find_expected_failure, has_failed},
};

const SCRIPTS: [&str; 6] = [
    include_str!("model.js"),
    include_str!("timeline.js"),
    include_str!("list.js"),
    include_str!("overview.js"),
    include_str!("panel.js"),
    include_str!("main.js"),
];

#[derive(Default, Serialize)]
struct Page<'a> {
    title: &'a str,
    processes: Vec<Process>,
    #[serde(skip)]
    call_count: usize,
}

/// `(line, number, thread_lane, stream_lane, category, flags, text)`, which is serialized as an array to keep the page small.
type CallRow = (u64, u64, usize, Option<usize>, Category, u8, String);

/// Each row is a tuple, which serializes as an array and keeps a large page small. `model.js` destructures them.
#[derive(Default, Serialize)]
struct Process {
    name: String,
    origin: String,
    incomplete: bool,
    /// `(name, is_stream)`
    lanes: Vec<(String, bool)>,
    calls: Vec<CallRow>,
    /// The program's kernels, in the order of their first launch.
    kernels: Vec<Kernel>,
    #[serde(skip)]
    kernel_indices: FxHashMap<Arc<str>, usize>,
    /// `(line, reason)`. Polls are omitted.
    expected_failures: Vec<(u64, String)>,
    /// `(dependency_line, wait_line)`
    arrows: Vec<(u64, u64)>,
    /// `(line, bytes_by_class)`
    memory: Vec<(u64, [u64; 3])>,
    /// `(first_line, source_location)`
    #[serde(rename = "places")]
    locations: Vec<(u64, String)>,
    findings: Vec<LocatedAnnotation>,
}

#[derive(Serialize)]
struct Kernel {
    name: String,
    symbol: String,
    /// The line of each launch.
    lines: Vec<u64>,
}

pub fn write_timeline(
    title: &str,
    out: &mut dyn Write,
    export_processes: impl FnOnce(&mut dyn TimelineWriter) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut page = Page { title, ..Page::default() };
    export_processes(&mut page)?;
    let template = include_str!("page.html").replacen("/* style */", include_str!("page.css"), 1).replacen(
        "/* scripts */",
        &SCRIPTS.join("\n"),
        1,
    );
    let (before, after) =
        template.split_once("/* trace */").expect("page.html contains the trace placeholder");
    // With `<` escaped, the JSON cannot close its script element or open an HTML comment.
    let json = serde_json::to_string(&page).expect("`Page` has only string keys").replace('<', "\\u003c");
    Ok([before, &json, after].iter().try_for_each(|part| out.write_all(part.as_bytes()))?)
}

impl Page<'_> {
    fn get_current_process(&mut self) -> &mut Process {
        self.processes.last_mut().expect("begin_process has added a process")
    }
}

impl TimelineWriter for Page<'_> {
    fn begin_process(&mut self, _: usize, name: &str, origin: &str) -> Result<(), Error> {
        self.processes.push(Process { name: name.into(), origin: origin.into(), ..Process::default() });
        Ok(())
    }

    fn add_lane(&mut self, name: &str, is_stream: bool) -> Result<(), Error> {
        self.get_current_process().lanes.push((name.into(), is_stream));
        Ok(())
    }

    fn add_call(&mut self, entry: &TimelineCall) -> Result<(), Error> {
        self.call_count += 1;
        if self.call_count > MAX_HTML_CALLS {
            return Err(Error::TooManyCalls);
        }
        let (process, line, call) = (self.get_current_process(), entry.line, entry.call);
        let flags = u8::from(call.is_nested)
            | u8::from(has_failed(call)) << 1
            | u8::from(entry.is_redundant_wait) << 2
            | u8::from(call.has_own_number()) << 3;
        if let Some(symbol) = call.kernel_name.as_ref().filter(|_| call.succeeded() && !call.is_nested) {
            let index = *process.kernel_indices.entry(symbol.clone()).or_insert_with(|| {
                let (name, symbol) = (KernelName::new(symbol).to_string(), EscapedText(symbol).to_string());
                process.kernels.push(Kernel { name, symbol, lines: Vec::new() });
                process.kernels.len() - 1
            });
            process.kernels[index].lines.push(line);
        }
        let reason = find_expected_failure(call).filter(|reason| *reason != ExpectedFailure::Poll);
        process.expected_failures.extend(reason.map(|reason| (line, reason.to_string())));
        process.calls.push((
            line,
            call.number,
            entry.thread_lane,
            entry.stream_lane,
            entry.category,
            flags,
            call.to_string(),
        ));
        let new_location = entry
            .location
            .filter(|location| process.locations.last().is_none_or(|(_, last)| last != location));
        process.locations.extend(new_location.map(|location| (line, location.into())));
        process.arrows.extend(entry.dependencies.iter().map(|dependency| (dependency.line, line)));
        process.memory.extend(entry.allocated_bytes.map(|bytes| (line, bytes)));
        Ok(())
    }

    fn end_process(
        &mut self,
        ending: EndStatus,
        annotations: Vec<LocatedAnnotation>,
        _: &dyn Fn(u64) -> Option<usize>,
    ) -> Result<(), Error> {
        let process = self.get_current_process();
        process.incomplete = ending == EndStatus::Incomplete;
        process.findings = annotations;
        Ok(())
    }
}
