//! Logs the verdicts of a property's cases, so that another process can take proptest along the same path with no run
//! of those cases. proptest generates the same inputs there, because the parent sets its seed.

use std::{
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    sync::{Mutex, MutexGuard, PoisonError},
    thread::{self, ThreadId},
};

use proptest::test_runner::{TestCaseError, TestCaseResult};

use super::{
    process::CaseMarker,
    protocol::{Ending, Outcome, Plan, Task, Verdict},
};
use crate::{scope::get_panic_message, shim_client};

struct CaseLog {
    plan: Plan,
    /// Only this thread's cases have a reproducible order.
    test_thread: Option<ThreadId>,
    has_parent: bool,
    verdicts: Vec<Verdict>,
    is_in_case: bool,
    /// The number of comparisons since a case last started or ended.
    comparison_count: usize,
}

static LOG: Mutex<CaseLog> = Mutex::new(CaseLog {
    plan: Plan { known_verdicts: Vec::new(), task: Task::RunAll },
    test_thread: None,
    has_parent: false,
    verdicts: Vec::new(),
    is_in_case: false,
    comparison_count: 0,
});

fn lock_log() -> MutexGuard<'static, CaseLog> {
    LOG.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts logging the calling thread's cases. `plan` is `None` if the process has no parent.
pub fn start_log(plan: Option<Plan>) {
    let mut log = lock_log();
    // With proptest's option `fork`, the cases run in processes that proptest restarts itself.
    log.test_thread = std::env::var_os("_PROPTEST_FORKFILE").is_none().then(|| thread::current().id());
    (log.has_parent, log.plan) = (plan.is_some(), plan.unwrap_or_default());
}

pub fn has_parent() -> bool {
    lock_log().has_parent
}

pub fn has_run_cases() -> bool {
    !lock_log().verdicts.is_empty()
}

/// Sends `ending` to the parent, and ends the process.
pub fn end_process(ending: Ending) -> ! {
    let verdicts = std::mem::take(&mut lock_log().verdicts);
    let verdicts = if matches!(ending, Ending::Passed) { Vec::new() } else { verdicts };
    Outcome { ending, verdicts, summary: shim_client::get_summary() }.send_and_exit()
}

/// The role of this process in one call of `compare_with_recording`.
pub enum ComparisonRole {
    /// The process is the test's own, and this plan takes another process to the same call.
    Requester(Plan),
    /// The process exists to emulate this call.
    Emulator,
    /// The process exists to emulate a later call.
    None,
}

pub fn start_comparison() -> ComparisonRole {
    let mut log = lock_log();
    let task = Task::EmulateComparison { index: log.comparison_count, is_in_case: log.is_in_case };
    log.comparison_count += 1;
    match log.plan.task {
        planned if planned == task && log.verdicts.len() == log.plan.known_verdicts.len() => {
            ComparisonRole::Emulator
        }
        Task::EmulateComparison { .. } => ComparisonRole::None,
        _ => ComparisonRole::Requester(Plan { known_verdicts: log.verdicts.clone(), task }),
    }
}

/// Runs `body` as the next case, unless the plan has its verdict. A nested case is part of the outer one.
pub fn run_case(body: impl FnOnce() -> TestCaseResult) -> TestCaseResult {
    let mut log = lock_log();
    if log.is_in_case || log.test_thread != Some(thread::current().id()) {
        drop(log);
        return body();
    }
    let (index, task, has_parent) = (log.verdicts.len(), log.plan.task, log.has_parent);
    log.comparison_count = 0;
    if let Some(verdict) =
        log.plan.known_verdicts.get(index).filter(|_| task != Task::IsolateCase(index)).cloned()
    {
        log.verdicts.push(verdict.clone());
        drop(log);
        return repeat_verdict(verdict);
    }
    log.is_in_case = true;
    drop(log);

    let write_marker =
        |marker: CaseMarker| _ = has_parent.then(|| io::stderr().write_all(marker.get_line().as_bytes()));
    write_marker(CaseMarker::Started);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let verdict = match &outcome {
        Ok(Ok(())) => Verdict::Passed,
        Ok(Err(TestCaseError::Reject(reason))) => Verdict::Rejected(reason.message().into()),
        Ok(Err(TestCaseError::Fail(reason))) => Verdict::Failed(reason.message().into()),
        Err(panic) => Verdict::Panicked(get_panic_message(&**panic)),
    };
    let has_failed = verdict.is_failure();
    write_marker(if has_failed { CaseMarker::Failed } else { CaseMarker::Passed });
    let mut log = lock_log();
    log.verdicts.push(verdict);
    (log.is_in_case, log.comparison_count) = (false, 0);
    drop(log);

    match task {
        Task::IsolateCase(isolated) if isolated == index && !has_failed => {
            end_process(Ending::IsolatedCasePassed)
        }
        Task::RunUntilContextIsTainted if has_failed && shim_client::get_summary().has_live_context => {
            end_process(Ending::NeedsRestart)
        }
        Task::RunAll if has_failed && !has_parent && shim_client::get_summary().has_live_context => {
            eprintln!(
                "cutape: note: a context outlives this failed case and may make later cases fail, so an in-process run \
             may shrink to the wrong input"
            )
        }
        _ => {}
    }
    outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
}

fn repeat_verdict(verdict: Verdict) -> TestCaseResult {
    match verdict {
        Verdict::Passed => Ok(()),
        Verdict::Rejected(reason) => Err(TestCaseError::reject(reason)),
        Verdict::Failed(reason) => Err(TestCaseError::fail(reason)),
        Verdict::Panicked(message) => panic::resume_unwind(Box::new(message)),
    }
}
