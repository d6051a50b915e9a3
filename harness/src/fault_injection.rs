//! Makes calls fail, to exercise error paths.

use std::{
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use cutape_control::{Injection, InjectionResult, Request, strip_version_suffix};

use crate::{
    Findings,
    scope::{get_panic_message, take_findings},
    shim_client,
};

/// Makes the `nth` call of `function` from now, counting from 1, return its typical error and have no effect.
///
/// A name such as `cuMemAlloc` also matches its versioned names, such as `cuMemAlloc_v2`. It is an error if the call
/// has not been made by the end of the test, or of the enclosing [`case`](crate::case) or [`check`](crate::check).
#[track_caller]
pub fn fail(function: &str, nth: u64) {
    inject_failure(Injection::new(function, nth, None));
}

/// As [`fail`], with a status such as `CUDA_ERROR_OUT_OF_MEMORY` or `OUT_OF_MEMORY`.
#[track_caller]
pub fn fail_with(function: &str, nth: u64, status: &str) {
    inject_failure(Injection::new(function, nth, Some(status)));
}

#[track_caller]
fn inject_failure(injection: Result<Injection, String>) {
    match injection {
        Ok(injection) => shim_client::send_request(&Request::AddInjection(injection)),
        Err(message) => panic!("{message}"),
    }
}

/// Runs `body` once for each of its fallible calls, with that call failing. See [`Sweep`].
#[track_caller]
pub fn sweep<T>(body: impl Fn() -> T + Send + Sync + 'static) -> SweepReport {
    Sweep::default().run(body)
}

/// Reruns a body once for each call that allocates, creates, copies, launches or waits, with that call failing.
///
/// The body may return an error or panic. A run fails only if it leaks, hangs or causes a finding. The body
/// runs on its own thread, which is detached if it hangs, and should create its own context.
#[must_use]
pub struct Sweep {
    skipped: Vec<String>,
    timeout: Duration,
}

impl Default for Sweep {
    fn default() -> Self {
        Self { skipped: Vec::new(), timeout: Duration::from_secs(10) }
    }
}

/// The result of a sweep, with each run that failed.
#[must_use = "call `assert_clean`, or look at `failures`"]
#[derive(Clone, Debug)]
pub struct SweepReport {
    /// The number of runs with an injected failure.
    pub runs: u64,
    pub failures: Vec<SweepRun>,
}

#[derive(Clone, Debug)]
pub struct SweepRun {
    /// The one-based index of the fallible call that was made to fail. It is 0 for the run with no injected
    /// failure.
    pub nth: u64,
    /// The function name and the status of that call.
    pub failed: Option<(String, String)>,
    pub hung: bool,
    pub findings: Option<Findings>,
}

struct RunOutcome {
    run: SweepRun,
    fallible_call_count: u64,
    panic_message: Option<String>,
}

impl Sweep {
    /// Excludes `function` from fault injection.
    #[track_caller]
    pub fn skip(mut self, function: &str) -> Self {
        assert!(Injection::new(function, 1, None).is_ok(), "`{function}` is not a CUDA function");
        self.skipped.push(strip_version_suffix(function).into());
        self
    }

    /// Sets the time after which a run is reported as hung. The default is ten seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// # Panics
    /// Panics if `body` panics in the run with no injected failure.
    #[track_caller]
    pub fn run<T>(&self, body: impl Fn() -> T + Send + Sync + 'static) -> SweepReport {
        let body: Arc<dyn Fn() + Send + Sync> = Arc::new(move || drop(body()));
        let baseline = self.run_once(&body, 0);
        if let Some(message) = baseline.panic_message {
            panic!("Sweep::run: `body` panicked with no injected failure: {message}");
        }
        // If the baseline run fails, every other run would report the same findings.
        let runs = if baseline.run.has_failed() { 0 } else { baseline.fallible_call_count };
        let all_runs = [baseline.run].into_iter().chain((1..=runs).map(|nth| self.run_once(&body, nth).run));
        SweepReport { runs, failures: all_runs.filter(SweepRun::has_failed).collect() }
    }

    /// Runs `body` with a failure injected into its `nth` fallible call.
    fn run_once(&self, body: &Arc<dyn Fn() + Send + Sync>, nth: u64) -> RunOutcome {
        shim_client::send_request::<()>(&Request::AddInjection(Injection {
            function: None,
            skipped: self.skipped.clone(),
            nth,
            status: None,
        }));
        let (body, (mark_sender, mark_receiver), (result_sender, result_receiver)) =
            (body.clone(), mpsc::channel(), mpsc::channel());
        let body_thread = thread::spawn(move || {
            _ = mark_sender.send(shim_client::get_mark());
            _ = result_sender.send(
                panic::catch_unwind(AssertUnwindSafe(&*body)).err().map(|panic| get_panic_message(&*panic)),
            );
        });
        let since = mark_receiver.recv().expect("the body's thread sends its mark before it runs the body");
        let result = result_receiver.recv_timeout(self.timeout).ok();
        match result {
            // The thread's thread-local destructors may still free resources.
            Some(_) => _ = body_thread.join(),
            None => shim_client::send_request(&Request::AbandonThread(since)),
        }
        let InjectionResult { call_count: calls, failed } =
            shim_client::send_request(&Request::RemoveInjection);
        let findings = take_findings(since).err();
        let hung = result.is_none();
        let run = SweepRun { nth, failed, hung, findings: findings.filter(|_| !hung) };
        RunOutcome { run, fallible_call_count: calls, panic_message: result.flatten() }
    }
}

impl SweepRun {
    fn has_failed(&self) -> bool {
        self.hung || self.findings.is_some()
    }
}

impl SweepReport {
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.failures.is_empty(), "{self}");
    }
}

impl fmt::Display for SweepReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "injected failures: {}; failed runs: {}", self.runs, self.failures.len())?;
        for run in &self.failures {
            match &run.failed {
                Some((function, status)) => {
                    write!(f, "\nwhen fallible call {}, {function}, returns {status}:", run.nth)?
                }
                None => write!(f, "\nwith no injected failure:")?,
            }
            let messages = run.findings.iter().flat_map(|findings| &findings.0).map(ToString::to_string);
            messages
                .chain(run.hung.then(|| "the run hangs".into()))
                .try_for_each(|message| write!(f, "\n  {message}"))?;
        }
        Ok(())
    }
}
