//! Serves the test harness: the call journal, the device state, diagnostics, fault injection and kernel mocks.

pub mod injector;
pub mod journal;
pub mod reachability;

use std::{
    env,
    ffi::c_void,
    fs::OpenOptions,
    io::Write,
    mem::transmute,
    panic::{AssertUnwindSafe, catch_unwind},
};

use cutape_api::HandleKind;
use cutape_control::{ByteSpan, Checkpoint, ProcessSummary, Request};
use cutape_diagnostics::{
    self as diagnostics, Diagnostic, DiagnosticKind, Finding, Label, Severity, environment, rejections,
};
use cutape_host_memory::buffers::{MockFunction, MockLaunch};
use cutape_replay::KernelMock;
use cutape_tracker::{LiveResource, ResourceId, Tracker};
use serde_json::{Value, json};

use crate::{dispatch::get_current_thread, session::Session};

/// # Safety
/// As `control::ControlFunction` describes: `request` must be readable, and `reply` callable with
/// `reply_context`. The request must be valid for [`handle_request`].
#[unsafe(no_mangle)]
unsafe extern "C" fn cutape_control(
    request: ByteSpan,
    reply_context: *mut c_void,
    reply: unsafe extern "C" fn(*mut c_void, ByteSpan),
) {
    // SAFETY: by this function's contract.
    let request = serde_json::from_slice(unsafe { request.as_bytes() });
    // SAFETY: by this function's contract.
    let result = catch_unwind(AssertUnwindSafe(|| request.map(|request| unsafe { handle_request(request) })));
    if let Ok(Ok(response)) = result {
        // SAFETY: by this function's contract.
        unsafe { reply(reply_context, ByteSpan::from_bytes(response.to_string().as_bytes())) }
    }
}

/// # Safety
/// The `function` of a request for a kernel mock must be a [`MockFunction`] that can be called with its `data` for
/// as long as the mock is registered.
unsafe fn handle_request(request: Request) -> Value {
    let session = Session::get();
    match request {
        Request::GetCheckpoint => {
            let call = session.with_tracker(|tracker| tracker.get_last_call_number()).unwrap_or(0);
            json!(Checkpoint {
                call_number: call,
                journal_index: session.journal.lock().get_call_count(),
                diagnostic_count: diagnostics::get_retained_count(),
                injection_count: session.injector.get_added_count(),
                thread: get_current_thread().0
            })
        }
        Request::GetCalls { since } => json!(session.journal.lock().get_lines_since(since.journal_index)),
        Request::GetState => {
            json!(
                session
                    .with_tracker(|tracker| session.journal.lock().describe_state(tracker))
                    .unwrap_or_default()
            )
        }
        Request::EnableReachability => json!(reachability::enable()),
        Request::GetSummary => json!(summarize_process(session)),
        Request::TakeFindings { since } => {
            let leaks = Vec::from_iter(session.take_leaks(since.call_number).iter().filter_map(report_leak));
            // The next case of a property test must report the same diagnostic again, or it could not be shrunk.
            diagnostics::take_first_occurrences();
            diagnostics::report_folded_errors();
            let mut findings = Vec::from_iter(
                diagnostics::take_retained(since.diagnostic_count).iter().filter_map(Diagnostic::to_finding),
            );
            findings
                .extend(session.injector.take_unfired(since.injection_count).into_iter().map(Finding::Error));
            findings.extend(leaks);
            json!(findings)
        }
        Request::ResetDriver(device_config) => {
            let is_reset =
                session.get_model().is_some_and(|model| model.reset_device(device_config.as_ref()));
            json!(is_reset)
        }
        Request::AddInjection(injection) => json!(session.injector.push_injection(injection)),
        Request::RemoveInjection => json!(session.injector.pop_unnamed_injection()),
        Request::AbandonThread(mark) => json!(session.injector.abandon_thread(mark.thread)),
        Request::Graphics(request) => {
            let model =
                session.get_model().ok_or("a test's own graphics objects cannot be shared with a real GPU");
            json!(model.map_err(String::from).and_then(|model| model.handle_graphics_request(request)))
        }
        Request::RegisterKernelMock { kernel, params, function, data } => {
            // SAFETY: by this function's contract.
            let body = Box::new(move |launch: &MockLaunch| unsafe {
                transmute::<usize, MockFunction>(function)(data, launch)
            });
            json!(
                session
                    .get_model()
                    .map(|model| model.register_kernel_mock(kernel, KernelMock { params, body }))
            )
        }
    }
}

/// Adds `leak` to the findings file, if there is one. Returns `None` if leaks are allowed.
fn report_leak(leak: &LiveResource) -> Option<Finding> {
    let mut diagnostic =
        Diagnostic::new(Severity::Error, DiagnosticKind::Leak, format_args!("{leak} was never given back"))
            .with_call(leak.created_by)
            .with_object(leak.id);
    if diagnostics::match_suppressions(&diagnostic) {
        return None;
    }
    let finding = Finding::Leak(diagnostic.format_details());
    if let Some(path) = env::var_os(environment::FINDINGS) {
        diagnostic.label = env::var(environment::TEST).ok().map(Label::Test);
        let line = format!("{}\n", json!(diagnostic));
        // The leak fails the test whether or not the file has it.
        _ = OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(line.as_bytes()));
    }
    Some(finding)
}

fn summarize_process(session: &Session) -> ProcessSummary {
    let is_context = |id| matches!(id, ResourceId::Handle(handle) if handle.kind == HandleKind::Context);
    let check_tracker = |predicate: &dyn Fn(&Tracker) -> bool| {
        session.with_tracker(|tracker| predicate(tracker)) == Some(true)
    };
    ProcessSummary {
        has_made_calls: session.journal.lock().get_call_count() > 0,
        has_live_context: check_tracker(&|tracker| {
            tracker.live_resources.iter_entries().any(|entry| is_context(entry.id))
        }),
        has_reachable_resources: check_tracker(&|tracker| !tracker.live_resources.reachable.is_empty()),
        unmatched_suppressions: diagnostics::get_unmatched_suppressions()
            .iter()
            .map(ToString::to_string)
            .collect(),
        // The test's own output needs no label.
        rejected_calls: rejections::get_rejections_since(0)
            .into_iter()
            .map(|call| rejections::RejectedCall { label: None, ..call }.to_string())
            .collect(),
    }
}
