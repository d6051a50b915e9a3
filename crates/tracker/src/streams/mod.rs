//! The order of operations: streams, events and captures.
//!
//! Each stream has a vector clock. Recording an event copies that clock, and waiting for the event joins the copy.
//! All host threads share one clock, because thread joins and mutexes are not visible to the tracker.

mod capture;
mod chain;
mod clock;
mod events;
mod pending;

use std::{
    collections::{BTreeSet, VecDeque},
    fmt,
};

use cutape_api::{CallSite, HandleId, Status, ThreadNumber};
use rustc_hash::FxHashMap;

use crate::{Contexts, ExecutionId, PlanError, Rejection, command::StreamRef, rejection};
pub use capture::CaptureStatus;
use capture::Captures;
pub(crate) use clock::{Epoch, StreamPosition};
pub use clock::{QueueId, VectorClock};
pub use events::{Event, EventState};
pub(crate) use pending::PendingOp;

/// Identifies a stream in a diagnostic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamLabel {
    Named(HandleId),
    Legacy,
    PerThread(ThreadNumber),
    /// A parallel branch of a graph.
    GraphBranch,
}

impl fmt::Display for StreamLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(stream) => stream.fmt(f),
            Self::Legacy => f.write_str("the legacy stream"),
            Self::PerThread(thread) => write!(f, "thread {}'s default stream", thread.0),
            Self::GraphBranch => f.write_str("a branch of its graph"),
        }
    }
}

struct Queue {
    label: StreamLabel,
    context: HandleId,
    /// Whether the stream synchronizes with the legacy stream of its context.
    is_blocking: bool,
    /// The dependencies of the next operation.
    clock: VectorClock,
    /// The tick of the last operation that was enqueued.
    enqueued_tick: u64,
    /// The tick of the last operation that has run.
    completed_tick: u64,
    /// The tick of the last operation that the host has waited for.
    waited_tick: u64,
    /// The tick of the last operation that the host may be ordered after without a synchronization call, as by
    /// polling a flag.
    presumed_tick: u64,
    /// The operations that have not finished. The first may be a running host function or a suspended kernel.
    pending_ops: VecDeque<PendingOp>,
    is_in_host_function: bool,
    /// Whether the first of `pending_ops` is a kernel that has started and not finished.
    is_suspended: bool,
    unverified: VecDeque<UnverifiedExecution>,
}

/// An execution whose status no wait has checked yet.
struct UnverifiedExecution {
    tick: u64,
    execution: ExecutionId,
    site: CallSite,
}

#[derive(Default)]
struct ContextQueues {
    legacy: Option<QueueId>,
    per_thread: FxHashMap<ThreadNumber, QueueId>,
    /// The queues with operations or dependencies that the host may not have waited for.
    busy: BTreeSet<QueueId>,
}

#[derive(Default)]
pub struct Streams {
    queues: Vec<Queue>,
    by_handle: FxHashMap<HandleId, QueueId>,
    by_context: FxHashMap<HandleId, ContextQueues>,
    /// The queues of destroyed streams. Each is reused once the host has waited for all its operations.
    free_queues: VecDeque<QueueId>,
    /// For each queue, the queues that run the parallel branches of its graphs.
    branch_queues: FxHashMap<QueueId, Vec<QueueId>>,
    /// The queues that have pending operations.
    blocked: BTreeSet<QueueId>,
    pub(crate) events: FxHashMap<HandleId, Event>,
    pub(crate) captures: Captures,
    /// The modelled time of each thread, so that the waits of one test do not affect the timings of another.
    thread_times: FxHashMap<ThreadNumber, u64>,
    latest_time: u64,
}

impl Streams {
    fn get_queue(&self, id: QueueId) -> &Queue {
        &self.queues[id.0 as usize]
    }

    fn get_queue_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.queues[id.0 as usize]
    }

    fn allocate_queue(&mut self, label: StreamLabel, context: HandleId, is_blocking: bool) -> QueueId {
        if let Some(&id) = self.free_queues.front()
            && self.has_host_waited_for_all(&self.get_queue(id).clock)
        {
            self.free_queues.pop_front();
            self.mark_idle(id);
            let queue = self.get_queue_mut(id);
            (queue.label, queue.context, queue.is_blocking, queue.clock) =
                (label, context, is_blocking, VectorClock::default());
            return id;
        }
        self.queues.push(Queue {
            label,
            context,
            is_blocking,
            clock: VectorClock::default(),
            enqueued_tick: 0,
            completed_tick: 0,
            waited_tick: 0,
            presumed_tick: 0,
            pending_ops: VecDeque::new(),
            is_in_host_function: false,
            is_suspended: false,
            unverified: VecDeque::new(),
        });
        QueueId(self.queues.len() as u32 - 1)
    }

    pub(crate) fn create_stream(&mut self, stream: HandleId, context: HandleId, is_blocking: bool) {
        let id = self.allocate_queue(StreamLabel::Named(stream), context, is_blocking);
        self.by_handle.insert(stream, id);
    }

    /// Returns the queue for the parallel branch at `index` of a graph that is launched on `parent`.
    pub(crate) fn get_branch_queue(&mut self, parent: QueueId, index: usize) -> QueueId {
        let context = self.get_context(parent);
        let branch =
            self.branch_queues.get(&parent).and_then(|branches| branches.get(index)).copied().unwrap_or_else(
                || {
                    let branch = self.allocate_queue(StreamLabel::GraphBranch, context, false);
                    self.branch_queues.entry(parent).or_default().push(branch);
                    branch
                },
            );
        self.get_queue_mut(branch).context = context;
        branch
    }

    /// Destroys the stream or the event that `handle` refers to, if it is either.
    pub(crate) fn destroy(&mut self, handle: HandleId) {
        self.free_queues.extend(self.by_handle.remove(&handle));
        self.events.remove(&handle);
    }

    /// Destroys the streams and the events of `context`, and returns their handles.
    pub(crate) fn remove_context(&mut self, context: HandleId) -> Vec<HandleId> {
        let streams = self.by_handle.iter().filter(|(_, id)| self.get_context(**id) == context);
        let mut handles: Vec<HandleId> = streams.map(|(stream, _)| *stream).collect();
        handles.iter().for_each(|stream| self.destroy(*stream));
        self.presume_ordered(&self.get_context_clock(context));
        let defaults = self.by_context.remove(&context).unwrap_or_default();
        self.free_queues.extend(defaults.legacy.into_iter().chain(defaults.per_thread.into_values()));
        handles.extend(
            self.events.extract_if(|_, event| event.context == Some(context)).map(|(handle, _)| handle),
        );
        handles
    }

    /// Returns the queue that `thread` refers to as `stream`.
    #[inline]
    pub(crate) fn resolve(
        &mut self,
        stream: StreamRef,
        thread: ThreadNumber,
        contexts: &Contexts,
    ) -> Result<QueueId, PlanError> {
        match stream {
            StreamRef::Named(stream) => self
                .by_handle
                .get(&stream)
                .copied()
                .ok_or_else(|| Rejection::from_handle("stream", Some(stream)).into()),
            StreamRef::Legacy => Ok(self.get_default_queue(contexts.get_usable(thread)?, None)),
            StreamRef::PerThread => Ok(self.get_default_queue(contexts.get_usable(thread)?, Some(thread))),
            StreamRef::Invalid => {
                Err(rejection!(Status::INVALID_HANDLE, "the stream handle is destroyed or invalid").into())
            }
        }
    }

    /// Returns the per-thread stream of `thread` in `context`, or with no `thread` the legacy stream. Each is
    /// created on first use.
    pub(crate) fn get_default_queue(&mut self, context: HandleId, thread: Option<ThreadNumber>) -> QueueId {
        let defaults = self.by_context.entry(context).or_default();
        thread.map_or(defaults.legacy, |thread| defaults.per_thread.get(&thread).copied()).unwrap_or_else(
            || {
                let id = self.allocate_queue(
                    thread.map_or(StreamLabel::Legacy, StreamLabel::PerThread),
                    context,
                    true,
                );
                let defaults = self.by_context.entry(context).or_default();
                match thread {
                    Some(thread) => _ = defaults.per_thread.insert(thread, id),
                    None => defaults.legacy = Some(id),
                }
                id
            },
        )
    }

    /// Returns the context of `stream`, and whether the stream synchronizes with the legacy stream.
    pub fn describe_stream(&self, stream: HandleId) -> Option<(HandleId, bool)> {
        self.by_handle.get(&stream).map(|id| (self.get_context(*id), self.get_queue(*id).is_blocking))
    }

    /// Discards the unverified executions and the active captures, so that the next test case does not inherit them.
    pub fn reset_after_test(&mut self) {
        self.queues.iter_mut().for_each(|queue| queue.unverified.clear());
        self.captures = Captures::default();
    }

    pub fn get_context(&self, id: QueueId) -> HandleId {
        self.get_queue(id).context
    }

    pub(crate) fn get_label(&self, id: QueueId) -> StreamLabel {
        self.get_queue(id).label
    }

    pub(crate) fn get_queue_clock(&self, id: QueueId) -> &VectorClock {
        &self.get_queue(id).clock
    }

    pub fn is_legacy(&self, id: QueueId) -> bool {
        let queue = self.get_queue(id);
        queue.label == StreamLabel::Legacy
            && self.by_context.get(&queue.context).is_some_and(|queues| queues.legacy == Some(id))
    }

    pub(crate) fn has_host_waited(&self, epoch: Epoch) -> bool {
        self.get_queue(epoch.queue).waited_tick >= epoch.tick
    }

    pub fn has_host_waited_for_all(&self, clock: &VectorClock) -> bool {
        clock.epochs().iter().all(|epoch| self.has_host_waited(*epoch))
    }

    /// Returns whether the host is known or presumed to be ordered after `epoch`, so that nothing later races with it.
    pub(crate) fn is_before_host(&self, epoch: Epoch) -> bool {
        self.has_host_waited(epoch) || self.get_queue(epoch.queue).presumed_tick >= epoch.tick
    }

    /// Presumes that the host is ordered after the operations before `clock` that have run.
    pub(crate) fn presume_ordered(&mut self, clock: &VectorClock) {
        for epoch in clock.epochs() {
            let queue = self.get_queue_mut(epoch.queue);
            queue.presumed_tick = queue.presumed_tick.max(epoch.tick.min(queue.completed_tick));
        }
    }

    /// Returns the clock after every operation that has run and that the host has not waited for.
    pub(crate) fn get_completed_clock(&self) -> VectorClock {
        let mut clock = VectorClock::default();
        for &queue in self.by_context.values().flat_map(|queues| &queues.busy) {
            clock.insert(Epoch { queue, tick: self.get_queue(queue).completed_tick });
        }
        clock
    }

    /// Returns whether every operation before `clock` has run.
    pub fn has_reached(&self, clock: &VectorClock) -> bool {
        self.blocked.is_empty()
            || clock.epochs().iter().all(|epoch| self.get_queue(epoch.queue).completed_tick >= epoch.tick)
    }

    /// Joins the clocks of the busy queues of `context` that `filter` accepts.
    fn join_busy_clocks(&self, context: HandleId, filter: impl Fn(&Queue) -> bool) -> VectorClock {
        let mut clock = VectorClock::default();
        let busy = self.by_context.get(&context).into_iter().flat_map(|queues| &queues.busy);
        busy.map(|id| self.get_queue(*id))
            .filter(|queue| filter(queue))
            .for_each(|queue| clock.join(&queue.clock));
        clock
    }

    /// Returns the clock that a synchronization of `context` waits for.
    pub fn get_context_clock(&self, context: HandleId) -> VectorClock {
        self.join_busy_clocks(context, |_| true)
    }

    /// Returns the clock that a synchronization of the stream waits for.
    pub(crate) fn get_stream_clock(&self, id: QueueId) -> VectorClock {
        let queue = self.get_queue(id);
        match self.is_legacy(id) {
            true => self.join_busy_clocks(queue.context, |other| other.is_blocking),
            false => queue.clock.clone(),
        }
    }

    /// Returns the dependencies that a new operation on the stream would have.
    pub(crate) fn get_next_dependencies(&self, id: QueueId) -> VectorClock {
        let queue = self.get_queue(id);
        let mut clock = self.get_stream_clock(id);
        if queue.is_blocking
            && let Some(legacy) = self.by_context.get(&queue.context).and_then(|queues| queues.legacy)
        {
            clock.join(&self.get_queue(legacy).clock);
        }
        clock
    }

    /// Advances the clock of the stream for a new command from `thread`, which also depends on `extra_dependencies`.
    pub(crate) fn advance_clock(
        &mut self,
        id: QueueId,
        thread: ThreadNumber,
        extra_dependencies: Option<&VectorClock>,
    ) -> &mut VectorClock {
        let mut clock = self.get_next_dependencies(id);
        extra_dependencies.inspect(|other| clock.join(other));
        clock.prune(|epoch| self.has_host_waited(epoch));
        clock.nanoseconds =
            clock.nanoseconds.max(*self.thread_times.entry(thread).or_insert(self.latest_time));
        let context = self.get_context(id);
        self.by_context.entry(context).or_default().busy.insert(id);
        let queue = self.get_queue_mut(id);
        queue.clock = clock;
        &mut queue.clock
    }

    fn mark_idle(&mut self, id: QueueId) {
        let context = self.get_context(id);
        self.by_context.entry(context).and_modify(|queues| _ = queues.busy.remove(&id));
    }

    /// Gives the next command of `id` all the dependencies that the next command of `other` would have.
    pub(crate) fn add_dependency(&mut self, id: QueueId, other: QueueId, thread: ThreadNumber) {
        self.advance_clock(id, thread, Some(&self.get_next_dependencies(other)));
    }

    /// Records that the first wait that covers `epoch` must check the status of `execution`.
    pub(crate) fn add_unverified(&mut self, epoch: Epoch, execution: ExecutionId, site: CallSite) {
        self.get_queue_mut(epoch.queue).unverified.push_back(UnverifiedExecution {
            tick: epoch.tick,
            execution,
            site,
        });
    }

    /// Iterates over the executions that no wait has covered yet.
    pub fn iter_unawaited(&self) -> impl Iterator<Item = ExecutionId> {
        self.iter_unverified_calls().map(|(execution, _)| execution)
    }

    pub fn iter_unverified_calls(&self) -> impl Iterator<Item = (ExecutionId, CallSite)> {
        self.queues.iter().flat_map(|queue| &queue.unverified).map(|entry| (entry.execution, entry.site))
    }

    /// Orders the host after `clock`, and returns the unverified executions that this covers.
    pub(crate) fn join_host(
        &mut self,
        clock: &VectorClock,
        thread: ThreadNumber,
    ) -> Vec<(ExecutionId, CallSite)> {
        let mut executions = Vec::new();
        for epoch in clock.epochs() {
            let queue = self.get_queue_mut(epoch.queue);
            queue.waited_tick = queue.waited_tick.max(epoch.tick.min(queue.completed_tick));
            let covered_count = queue.unverified.partition_point(|entry| entry.tick <= queue.waited_tick);
            executions
                .extend(queue.unverified.drain(..covered_count).map(|entry| (entry.execution, entry.site)));
        }
        for epoch in clock.epochs() {
            if self.has_host_waited_for_all(&self.get_queue(epoch.queue).clock) {
                self.mark_idle(epoch.queue);
            }
        }
        let time = self.thread_times.entry(thread).or_insert(self.latest_time);
        *time = clock.nanoseconds.max(*time);
        self.latest_time = self.latest_time.max(*time);
        executions
    }
}
