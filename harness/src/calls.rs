//! The calls that a test has made, as text for a snapshot.

use std::fmt;

use cutape_api::{Call, DisplayValue, EscapedText, HandleKind, ParamType, Scope, Semantics, Value};
use cutape_args::{CallView, CuLaunchCooperativeKernel, CuLaunchKernel, KernelLaunch, LaunchDimensions};
use cutape_control::{Checkpoint, Request, strip_version_suffix};
use cutape_trace::parse_call;

use crate::shim_client;

/// A list of calls. It prints one call per line, and the text is the same with and without a GPU.
///
/// By default the list has the calls that allocate, copy, compute or wait, and any call that failed. It omits
/// queries, context switches, events and compilation.
#[derive(Clone)]
#[must_use]
pub struct Calls {
    calls: Vec<Call>,
    includes_all: bool,
    includes_events: bool,
}

/// Returns all the calls that this test has made so far.
#[track_caller]
pub fn calls() -> Calls {
    Calls::fetch_since(Checkpoint::default())
}

/// Returns the calls that are made while `body` runs, and while its return value is dropped.
#[track_caller]
pub fn calls_in<T>(body: impl FnOnce() -> T) -> Calls {
    let since = shim_client::get_mark();
    drop(body());
    Calls::fetch_since(since)
}

impl Calls {
    #[track_caller]
    fn fetch_since(since: Checkpoint) -> Self {
        let lines = shim_client::send_request::<Result<String, String>>(&Request::GetCalls { since })
            .unwrap_or_else(|message| panic!("{message}"));
        let calls = lines.lines().filter_map(|line| {
            parse_call(line.as_bytes()).expect("the shim's call log has only valid trace lines")
        });
        Self { calls: calls.collect(), includes_all: false, includes_events: false }
    }

    /// Includes every call. Some outputs, such as the amount of free memory, then depend on the machine.
    pub fn everything(self) -> Self {
        Self { includes_all: true, ..self }
    }

    /// Also includes the calls that record an event or make a stream wait for one.
    pub fn with_events(self) -> Self {
        Self { includes_events: true, ..self }
    }

    /// Keeps only the calls whose function or kernel name contains `text`, including those omitted by
    /// default.
    pub fn only(mut self, text: &str) -> Self {
        self.calls.retain(|call| name_contains(call, text));
        self.everything()
    }

    /// Removes the calls whose function or kernel name contains `text`.
    pub fn without(mut self, text: &str) -> Self {
        self.calls.retain(|call| !name_contains(call, text));
        self
    }

    pub fn len(&self) -> usize {
        self.iter_included().count()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn lines(&self) -> Vec<String> {
        self.iter_included().map(format_call).collect()
    }

    fn iter_included(&self) -> impl Iterator<Item = &Call> {
        use Semantics::*;
        self.calls.iter().filter(|call| match call.function.semantics {
            _ if self.includes_all => true,
            // The number of polls depends on timing.
            Query => false,
            _ if !call.succeeded() => true,
            RecordEvent | WaitEvent => self.includes_events,
            semantics => matches!(
                semantics,
                Allocate(_)
                    | Free
                    | Copy
                    | Fill
                    | Launch
                    | LibraryKernel
                    | Synchronize
                    | HostFunction
                    | UnknownEffects
                    | CreateStream
                    | DestroyStream
                    | EnablePeer
                    | DisablePeer
                    | BeginCapture
                    | EndCapture
                    | LaunchGraph
            ),
        })
    }
}

fn name_contains(call: &Call, text: &str) -> bool {
    call.function.name.contains(text) || call.kernel_name.as_ref().is_some_and(|kernel| kernel.contains(text))
}

fn format_call(call: &Call) -> String {
    let arguments = match (&call.kernel_name, KernelLaunch::of(call)) {
        (Some(kernel), Some(launch)) => format_launch(kernel, launch),
        _ => call.fields().to_string(),
    };
    let failure = (!call.succeeded())
        .then(|| format!(" -> {}", call.function.library.statuses().format_value(call.status.0)));
    format!("{}({arguments}){}", strip_version_suffix(call.function.name), failure.unwrap_or_default())
}

fn format_launch(kernel: &str, launch: &KernelLaunch) -> String {
    let config = launch.config();
    let dimensions = config
        .map(LaunchDimensions::from)
        .or_else(|| CuLaunchKernel::of(launch).map(LaunchDimensions::from))
        .or_else(|| CuLaunchCooperativeKernel::of(launch).map(LaunchDimensions::from));
    let grid = dimensions.map_or([0; 3], |size| [size.grid_x(), size.grid_y(), size.grid_z()]);
    let block = dimensions.map_or([0; 3], |size| [size.block_x(), size.block_y(), size.block_z()]);
    let shared = match dimensions.map_or(0, LaunchDimensions::shared) {
        0 => String::new(),
        bytes => format!(", shared={bytes}"),
    };
    let with_type =
        |param_type, value| DisplayValue { ty: param_type, value, scope: Scope::of(launch.fields()) };
    let stream = config.map(|config| config.raw_stream()).or(launch.raw_stream()).unwrap_or(&Value::Null);
    let stream = with_type(&ParamType::Handle(HandleKind::Stream), stream);
    let params = with_type(&ParamType::KernelArgs, launch.raw_params());
    format!(
        "{}, grid={grid:?}, block={block:?}{shared}, stream={stream}, params={params}",
        EscapedText(kernel)
    )
}

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
