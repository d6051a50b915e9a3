//! Finds the operations that each wait depends on, and detects redundant waits.
//!
//! A wait is reported as redundant only if the same thread has already waited for all the work that it covers.
//! Another thread's wait does not count, because a trace does not record synchronization between host threads.

use cutape_api::{Call, HandleId, Semantics, ThreadNumber, Value};
use cutape_args::{CallView, CuEventCreate, EventStateCall, MemoryCopy, Synchronization};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Stream;

const CU_EVENT_INTERPROCESS: u64 = 4;

/// An operation that the call at `line` enqueued in `stream`.
#[derive(Clone, Copy, Debug)]
pub struct EnqueuedOp {
    pub line: u64,
    pub stream: Stream,
}

/// Records that `thread` has waited for a stream's operations up to and including `line`.
#[derive(Clone, Copy)]
struct CompletedWait {
    thread: ThreadNumber,
    line: u64,
}

#[derive(Default)]
struct StreamState {
    context: Option<HandleId>,
    last_enqueue_line: u64,
    last_wait: Option<CompletedWait>,
}

/// The threads that have waited since the last wait that covered all streams.
#[derive(Clone, Copy, Default, PartialEq)]
enum Waiters {
    #[default]
    None,
    One(ThreadNumber),
    Multiple,
}

#[derive(Default)]
pub struct WaitTracker {
    streams: FxHashMap<Stream, StreamState>,
    /// For each context, the streams with work that no wait has covered.
    busy_streams: FxHashMap<Option<HandleId>, FxHashSet<Stream>>,
    /// The last record of each event. Interprocess events are omitted, because another process may record them.
    event_records: FxHashMap<HandleId, Option<EnqueuedOp>>,
    waiters: Waiters,
    /// The line of the last call that may have enqueued work in any stream.
    last_unknown_effects_line: u64,
    /// For each context, the line of the last wait for all of its streams.
    last_context_wait_lines: FxHashMap<Option<HandleId>, u64>,
    /// The line of the last graph launch, which may have recorded any event again.
    last_graph_launch_line: u64,
    /// The operations that the latest call waited for, or made its stream wait for.
    pub dependencies: Vec<EnqueuedOp>,
}

impl WaitTracker {
    /// Returns true if `call` is a redundant wait.
    pub(super) fn apply_call(
        &mut self,
        line: u64,
        call: &Call,
        stream: Option<Stream>,
        is_enqueued: bool,
        context: Option<HandleId>,
    ) -> bool {
        use Semantics::*;
        self.dependencies.clear();
        if !call.succeeded() {
            return false;
        }
        let semantics = call.function.semantics;
        if let Some(stream) = stream.filter(|_| is_enqueued || semantics == CreateStream) {
            let state =
                self.streams.entry(stream).or_insert(StreamState { context, ..StreamState::default() });
            if is_enqueued {
                state.last_enqueue_line = line;
                self.busy_streams.entry(state.context).or_default().insert(stream);
            }
        }
        let get_event = || EventStateCall::of(call)?.event();
        match (semantics, stream) {
            (UnknownEffects, _)
            | (Copy | Fill | Launch | LaunchGraph | LibraryKernel | HostFunction | RecordEvent, None) => {
                self.last_unknown_effects_line = line
            }
            (LaunchGraph, _) => self.last_graph_launch_line = line,
            (CreateEvent, _) if !creates_interprocess_event(call) => {
                self.event_records.extend(get_event().map(|event| (event, None)))
            }
            (DestroyEvent, _) => _ = get_event().map(|event| self.event_records.remove(&event)),
            (DestroyStream, Some(stream)) if !self.is_busy(stream) => _ = self.streams.remove(&stream),
            (RecordEvent, Some(stream)) => {
                if let Some(record) = get_event().and_then(|event| self.event_records.get_mut(&event)) {
                    *record = Some(EnqueuedOp { line, stream });
                }
            }
            (WaitEvent, _) => {
                self.dependencies.extend(get_event().and_then(|event| *self.event_records.get(&event)?))
            }
            (Copy, Some(stream)) if is_blocking_download(call) => self.record_wait(stream, call.thread, line),
            (Synchronize | Query, _) if let Some(wait) = Synchronization::of(call) => {
                // The wait does not cover the calls that other threads logged while it ran.
                let start_line = line.saturating_sub(call.overlap_count);
                let is_redundant = match (wait.raw_event(), stream) {
                    (Some(event), _) => self.apply_event_wait(event.handle(), call.thread, start_line),
                    (_, Some(stream)) => self.apply_stream_wait(stream, call.thread, start_line),
                    _ if wait.raw_stream().is_some() => false,
                    _ => self.apply_context_wait(wait.context().or(context), call.thread, start_line),
                };
                return is_redundant && semantics == Synchronize;
            }
            _ => {}
        }
        false
    }

    fn is_busy(&self, stream: Stream) -> bool {
        let busy_streams = self.streams.get(&stream).and_then(|state| self.busy_streams.get(&state.context));
        busy_streams.is_some_and(|busy_streams| busy_streams.contains(&stream))
    }

    fn get_last_enqueue_line(&self, stream: Stream) -> u64 {
        self.streams.get(&stream).map_or(0, |state| state.last_enqueue_line)
    }

    /// Returns true if `thread` has waited for the operations of `stream` up to `line`.
    fn has_waited(&self, thread: ThreadNumber, stream: Stream, line: u64) -> bool {
        let last_wait = self.streams.get(&stream).and_then(|state| state.last_wait);
        let line = line.max(self.last_unknown_effects_line);
        line == 0 || last_wait.is_some_and(|wait| wait.thread == thread && wait.line >= line)
    }

    fn has_waited_for_context(&self, thread: ThreadNumber, context: Option<HandleId>) -> bool {
        self.busy_streams.get(&context).is_none_or(FxHashSet::is_empty)
            && self.last_unknown_effects_line
                <= self.last_context_wait_lines.get(&context).copied().unwrap_or(0)
            && [Waiters::None, Waiters::One(thread)].contains(&self.waiters)
    }

    /// Records that `thread` has waited for the operations of `stream` up to `line`.
    fn record_wait(&mut self, stream: Stream, thread: ThreadNumber, line: u64) {
        let Some(state) = self.streams.get_mut(&stream) else { return };
        let previous_line = state.last_wait.filter(|wait| wait.thread == thread).map_or(0, |wait| wait.line);
        state.last_wait = Some(CompletedWait { thread, line: line.max(previous_line) });
        if line >= state.last_enqueue_line {
            self.busy_streams.entry(state.context).or_default().remove(&stream);
        }
        self.waiters = match self.waiters {
            Waiters::One(other) if other != thread => Waiters::Multiple,
            Waiters::Multiple => Waiters::Multiple,
            _ => Waiters::One(thread),
        };
    }

    /// Returns true if the wait is redundant.
    fn apply_event_wait(&mut self, event: Option<HandleId>, thread: ThreadNumber, start_line: u64) -> bool {
        match event.and_then(|event| self.event_records.get(&event).copied()) {
            Some(Some(record)) if record.line < self.last_graph_launch_line => {
                self.dependencies.push(record);
                false
            }
            Some(Some(record)) if record.line < start_line => {
                let is_redundant = self.has_waited(thread, record.stream, record.line);
                self.dependencies.extend((!is_redundant).then_some(record));
                self.record_wait(record.stream, thread, record.line);
                is_redundant
            }
            Some(None) => self.last_unknown_effects_line.max(self.last_graph_launch_line) == 0,
            _ => false,
        }
    }

    /// Returns true if the wait is redundant.
    fn apply_stream_wait(&mut self, stream: Stream, thread: ThreadNumber, start_line: u64) -> bool {
        let line = self.get_last_enqueue_line(stream);
        let is_stream_complete = self.has_waited(thread, stream, line);
        if !is_stream_complete && (1..start_line).contains(&line) {
            self.dependencies.push(EnqueuedOp { line, stream });
        }
        let is_redundant = match stream {
            // The legacy stream synchronizes implicitly with the other streams of its context.
            Stream::Legacy(context) => self.has_waited_for_context(thread, context),
            _ => is_stream_complete,
        };
        self.record_wait(stream, thread, start_line);
        is_redundant
    }

    /// Returns true if the wait is redundant.
    fn apply_context_wait(
        &mut self,
        context: Option<HandleId>,
        thread: ThreadNumber,
        start_line: u64,
    ) -> bool {
        let is_redundant = self.has_waited_for_context(thread, context);
        for stream in self.busy_streams.get(&context).cloned().unwrap_or_default() {
            let line = self.get_last_enqueue_line(stream);
            self.dependencies.extend((line < start_line).then_some(EnqueuedOp { line, stream }));
            self.record_wait(stream, thread, start_line);
        }
        self.dependencies.sort_by_key(|op| op.line);
        self.last_context_wait_lines.insert(context, start_line);
        if self.busy_streams.len() <= 1 && start_line > self.last_unknown_effects_line {
            self.waiters = Waiters::One(thread);
        }
        self.busy_streams.entry(context).or_default().shrink_to_fit();
        is_redundant
    }
}

fn creates_interprocess_event(call: &Call) -> bool {
    CuEventCreate::of(call).is_some_and(|call| call.flags() & CU_EVENT_INTERPROCESS != 0)
}

/// An asynchronous download into pageable memory also blocks, but CUDA does not guarantee that.
fn is_blocking_download(call: &Call) -> bool {
    MemoryCopy::of(call)
        .is_some_and(|copy| matches!(copy.dst(), Some(Value::Host(_))) && copy.raw_stream().is_none())
}
