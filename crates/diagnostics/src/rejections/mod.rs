//! The latest calls for which the model returned an error status, with their reasons.
//!
//! Programs handle many such statuses, so these are not findings. They are shown when a test or a command fails.

mod shared_log;

use std::{borrow::Cow, cell::Cell, env, fmt, mem::ManuallyDrop, process, sync::LazyLock, time::SystemTime};

use cutape_api::{EscapedText, Function, Status};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shared_log::SharedLog;
pub use shared_log::read_rejections;

use crate::{Label, Severity, environment, label::NameRecovery, report, source_locations};

/// The number of rejections that a process keeps.
const MAX_ENTRY_COUNT: usize = 16;
/// The number of rejections that are kept for one function and status, so that a loop does not evict the others.
const MAX_SIMILAR_ENTRY_COUNT: usize = 3;

/// A call that failed with an error status, as it would on a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RejectedCall {
    pub function: Cow<'static, str>,
    /// The call's sequence number. For a call of the CUDA runtime, this is the driver call that failed, if any.
    pub call: Option<u64>,
    /// The name of the status.
    pub status: String,
    pub reason: Cow<'static, str>,
    pub label: Option<Label>,
    /// The location in the user's source, if backtraces are enabled.
    pub location: Option<String>,
    /// The number of earlier calls that failed for the same reason.
    pub repeats: u64,
    /// Orders the rejections of different processes.
    pub time: SystemTime,
}

impl fmt::Display for RejectedCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", EscapedText(&self.function))?;
        self.call.iter().try_for_each(|number| write!(formatter, " (call {number})"))?;
        write!(formatter, " returned {}", EscapedText(&self.status))?;
        if self.repeats > 0 {
            write!(formatter, " ({} times)", self.repeats.saturating_add(1))?;
        }
        self.label.iter().try_for_each(|label| write!(formatter, " {label}"))?;
        write!(formatter, ": {}", EscapedText(&self.reason))?;
        self.location.iter().try_for_each(|location| write!(formatter, "\n  at {}", EscapedText(location)))
    }
}

struct Entry {
    /// The value of `RejectionLog::count` when the entry was last updated.
    index: u64,
    rejected_call: RejectedCall,
}

#[derive(Default)]
struct RejectionLog {
    entries: Vec<Entry>,
    /// The number of rejections so far, including those that were evicted.
    count: u64,
    /// The process that owns `entries` and `shared_log`, or 0 before the first rejection.
    process_id: u32,
    shared_log: Option<SharedLog>,
}

static LOG: LazyLock<Mutex<RejectionLog>> = LazyLock::new(Mutex::default);

impl RejectionLog {
    /// Stores `new_call` in place of its duplicate, or else of the oldest entry if a limit is reached. Returns the
    /// index in `entries`.
    fn insert_call(&mut self, mut new_call: RejectedCall) -> usize {
        let is_similar = |entry: &Entry| {
            entry.rejected_call.function == new_call.function && entry.rejected_call.status == new_call.status
        };
        let duplicate_slot = self.entries.iter().position(|entry| {
            is_similar(entry)
                && entry.rejected_call.reason == new_call.reason
                && entry.rejected_call.label == new_call.label
        });
        let slot = duplicate_slot.or_else(|| {
            let evicts_similar =
                self.entries.iter().filter(|entry| is_similar(entry)).count() >= MAX_SIMILAR_ENTRY_COUNT;
            let is_evictable = |entry| {
                if evicts_similar { is_similar(entry) } else { self.entries.len() == MAX_ENTRY_COUNT }
            };
            let candidates = self.entries.iter().enumerate().filter(|(_, entry)| is_evictable(entry));
            candidates.min_by_key(|(_, entry)| entry.index).map(|(slot, _)| slot)
        });
        new_call.repeats = duplicate_slot.map_or(0, |slot| self.entries[slot].rejected_call.repeats + 1);
        let entry = Entry { index: self.count, rejected_call: new_call };
        self.count += 1;
        match slot {
            Some(slot) => self.entries[slot] = entry,
            None => self.entries.push(entry),
        }
        slot.unwrap_or(self.entries.len() - 1)
    }

    fn list_since(&self, start_count: u64) -> Vec<RejectedCall> {
        let mut entries = Vec::from_iter(self.entries.iter().filter(|entry| entry.index >= start_count));
        entries.sort_unstable_by_key(|entry| entry.index);
        entries.into_iter().map(|entry| entry.rejected_call.clone()).collect()
    }
}

/// The reason for a call that the program did not make itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CapturedReason {
    pub call: Option<u64>,
    pub reason: Cow<'static, str>,
}

thread_local! {
    // These have no destructors, so they still work while the thread's other destructors call CUDA.
    static IS_CAPTURING: Cell<bool> = const { Cell::new(false) };
    static CAPTURED: ManuallyDrop<Cell<Option<CapturedReason>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Runs `action`, which makes one call for the CUDA runtime and must not unwind. A rejection of that call is returned
/// instead of recorded, because the runtime may handle or convert its status.
#[inline]
pub fn capture_rejection<T>(action: impl FnOnce() -> T) -> (T, Option<CapturedReason>) {
    let was_capturing = IS_CAPTURING.replace(true);
    let result = action();
    IS_CAPTURING.set(was_capturing);
    (result, CAPTURED.with(|captured| captured.take()))
}

/// Records that the program's call of `function` returns `status` because of `reason`.
#[cold]
pub fn record_rejection(function: &Function, call: Option<u64>, status: Status, reason: Cow<'static, str>) {
    static PRINTS_ALL: LazyLock<bool> = LazyLock::new(|| {
        env::var_os(environment::REASONS).is_some_and(|value| !value.is_empty() && value != "0")
    });
    if IS_CAPTURING.get() {
        return CAPTURED.with(|captured| captured.set(Some(CapturedReason { call, reason })));
    }
    let rejected_call = RejectedCall {
        function: function.name.into(),
        call,
        status: function.library.statuses().format_value(status.0),
        reason,
        label: Label::get_current(NameRecovery::CachedOnly),
        location: call.and_then(source_locations::get_location),
        repeats: 0,
        time: SystemTime::now(),
    };
    if *PRINTS_ALL {
        report(Severity::Note, &rejected_call);
    }
    let log = &mut *LOG.lock();
    let process_id = process::id();
    if log.process_id != process_id {
        // A forked child must not write to its parent's file.
        *log = RejectionLog {
            entries: Vec::new(),
            count: log.count,
            process_id,
            shared_log: SharedLog::create(),
        };
    }
    // After a device fault every call fails in the same way, which would evict the call that met the fault first.
    let latest = log.entries.iter().find(|entry| entry.index + 1 == log.count);
    if status.is_sticky() && latest.is_some_and(|latest| latest.rejected_call.status == rejected_call.status)
    {
        return;
    }
    let slot = log.insert_call(rejected_call);
    if let Some(shared_log) = &mut log.shared_log {
        shared_log.write_slot(slot, &log.entries[slot].rejected_call);
    }
}

/// Returns the number of calls that this process has had rejected, for use with [`get_rejections_since`].
pub fn get_rejection_count() -> u64 {
    LOG.lock().count
}

/// Returns the latest rejections, oldest first, that came after [`get_rejection_count`] returned `start_count`.
pub fn get_rejections_since(start_count: u64) -> Vec<RejectedCall> {
    LOG.lock().list_since(start_count)
}

/// Marks this process as exiting with status 0, so that [`read_rejections`] prefers those of other processes.
pub fn mark_successful_exit() {
    let log = &mut *LOG.lock();
    if let Some(shared_log) = log.shared_log.as_mut().filter(|_| log.process_id == process::id()) {
        shared_log.mark_successful_exit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn create_call(function: &str, reason: &str) -> RejectedCall {
        RejectedCall {
            function: function.to_owned().into(),
            call: None,
            status: "E".into(),
            reason: reason.to_owned().into(),
            label: None,
            location: None,
            repeats: 0,
            time: SystemTime::now(),
        }
    }

    #[test]
    fn a_failing_loop_does_not_evict_other_functions() {
        let mut log = RejectionLog::default();
        log.insert_call(create_call("launch", "empty grid"));
        for index in 0..1000 {
            log.insert_call(create_call("query", &format!("pointer {}", index / 2)));
        }
        let format_since =
            |start_count| Vec::from_iter(log.list_since(start_count).iter().map(ToString::to_string));
        assert_eq!(
            format_since(0),
            [
                "launch returned E: empty grid",
                "query returned E (2 times): pointer 497",
                "query returned E (2 times): pointer 498",
                "query returned E (2 times): pointer 499"
            ]
        );
        assert_eq!(format_since(1000).len(), 1);
    }

    #[test]
    fn the_oldest_entry_is_evicted() {
        let mut log = RejectionLog::default();
        for index in 0..40 {
            log.insert_call(create_call(&index.to_string(), "reason"));
        }
        let functions = log.list_since(0).into_iter().map(|call| call.function.parse::<usize>().unwrap());
        assert!(functions.eq(40 - MAX_ENTRY_COUNT..40));
    }
}
