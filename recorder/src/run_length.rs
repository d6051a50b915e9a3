//! Run-length encodes a thread's consecutive identical queries as one line, whose `count` is rewritten in place.
//!
//! Programs poll, and wrapper libraries query the context before every call, so a repeated query takes no lock and is
//! not decoded.

use std::{
    cell::RefCell,
    sync::atomic::{AtomicU64, Ordering},
};

use crate::{RawQuery, trace_writer::Patch};

/// The suffix of a line that has a count. The spaces reserve eight bytes for the digits.
pub const COUNT_SUFFIX: &[u8] = b",\"count\":1       }";
const MAX_COUNT: u32 = 99_999_999;

/// What the trace writer must do with a line.
pub enum LineAction {
    Append,
    /// The line repeats the previous one, which has no counter or a full one. Append it with `COUNT_SUFFIX`.
    AppendWithCount,
    /// The line has been added to the count of the previous one.
    Skip,
}

/// A run of the program's queries whose count is final.
#[derive(Clone, Copy)]
pub struct EndedRun {
    pub line_index: u64,
    /// The number of calls after the first.
    pub repeat_count: u64,
}

#[derive(Default)]
struct Run {
    generation: u64,
    /// The line of the thread's last call if that was a query, or else empty.
    line: Vec<u8>,
    raw_query: Option<RawQuery>,
    counter: Option<Counter>,
}

/// The `count` of a line that is in the file.
struct Counter {
    digits: Patch,
    count: u32,
    /// The index of the line, unless its calls are nested.
    line_index: Option<u64>,
}

thread_local! {
    static RUN: RefCell<Run> = RefCell::default();
}

/// Holds a generation number, which changes whenever the file is replaced or truncated.
///
/// A thread's [`Run`] is valid only if it has the same generation. No two
/// encoders share one, even in a forked child, which inherits its parent's `RUN`.
pub struct RunLengthEncoder(AtomicU64);

fn create_generation() -> u64 {
    static LAST_GENERATION: AtomicU64 = AtomicU64::new(0);
    LAST_GENERATION.fetch_add(1, Ordering::Relaxed) + 1
}

impl Default for RunLengthEncoder {
    fn default() -> Self {
        Self(create_generation().into())
    }
}

impl Run {
    fn end_count(&mut self) -> Option<EndedRun> {
        let Counter { count, line_index, .. } = self.counter.take()?;
        Some(EndedRun { line_index: line_index?, repeat_count: u64::from(count) - 1 })
    }

    /// Returns false if the run has no counter, or if the counter is at `MAX_COUNT`.
    fn try_increment(&mut self) -> bool {
        let Some(counter) = self.counter.as_mut().filter(|counter| counter.count < MAX_COUNT) else {
            return false;
        };
        counter.count += 1;
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(counter.count).as_bytes();
        counter.digits.write(std::array::from_fn(|index| digits.get(index).copied().unwrap_or(b' ')));
        true
    }
}

impl RunLengthEncoder {
    /// Calls `action` with the calling thread's run. Returns `None` if the thread is exiting or the call is reentrant.
    fn with_current_run<T>(&self, action: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let generation = self.0.load(Ordering::Relaxed);
        let run_action = |run: &RefCell<Run>| {
            let mut run = run.try_borrow_mut().ok()?;
            if run.generation != generation {
                *run = Run { generation, ..Run::default() };
            }
            Some(action(&mut run))
        };
        RUN.try_with(run_action).ok().flatten()
    }

    /// If `raw_query` repeats the calling thread's run, increments the count and returns true.
    pub fn try_extend_run(&self, raw_query: RawQuery) -> bool {
        self.with_current_run(|run| run.raw_query == Some(raw_query) && run.try_increment()) == Some(true)
    }

    /// Updates the calling thread's run for its next call. `query_line` is `None` unless that call is a query.
    pub fn encode_line(
        &self,
        query_line: Option<&[u8]>,
        raw_query: Option<RawQuery>,
    ) -> (LineAction, Option<EndedRun>) {
        let action = self.with_current_run(|run| {
            run.raw_query = raw_query;
            if query_line == Some(&run.line) {
                return match run.try_increment() {
                    true => (LineAction::Skip, None),
                    false => (LineAction::AppendWithCount, run.end_count()),
                };
            }
            query_line.unwrap_or_default().clone_into(&mut run.line);
            (LineAction::Append, run.end_count())
        });
        action.unwrap_or((LineAction::Append, None))
    }

    /// Sets the location of the count in the line that was appended for `AppendWithCount`.
    pub fn set_counter(&self, patch: Option<Patch>, line_index: Option<u64>) {
        self.with_current_run(|run| {
            run.counter = patch.map(|digits| Counter { digits, count: 1, line_index })
        });
    }

    /// Ends the runs of all threads, before the file is replaced or truncated.
    pub fn end_all_runs(&self) {
        self.0.store(create_generation(), Ordering::Relaxed);
    }
}
