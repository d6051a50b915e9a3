//! Stream capture.

use cutape_api::{HandleId, Status, ThreadNumber};
use rustc_hash::FxHashMap;

use super::{EventState, QueueId, Streams};
use crate::{
    GraphId, Graphs, NodeId, PlanError, Rejection, ensure, graphs::Task, invalid_value, reject, rejection,
};

/// The capture state of a stream. The values are those of `CUstreamCaptureStatus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureStatus {
    None = 0,
    Active = 1,
    Invalidated = 2,
}

/// Values of `CUstreamCaptureMode`.
const GLOBAL_MODE: u64 = 0;
const RELAXED_MODE: u64 = 2;

struct Capture {
    /// The queue on which the capture began.
    origin: QueueId,
    thread: ThreadNumber,
    mode: u64,
    /// The first rejection that invalidated the capture.
    invalidation: Option<Rejection>,
}

impl Capture {
    fn check_not_invalidated(&self) -> Result<(), Rejection> {
        match &self.invalidation {
            Some(cause) => reject!(
                Status::STREAM_CAPTURE_INVALIDATED,
                "an earlier call invalidated the capture: {}",
                cause.reason()
            ),
            None => Ok(()),
        }
    }
}

/// A stream that is being captured.
pub(crate) struct CaptureMember {
    pub graph: GraphId,
    /// The nodes that the next node of the stream will depend on.
    pub dependencies: Vec<NodeId>,
}

#[derive(Default)]
pub(crate) struct Captures {
    active: FxHashMap<GraphId, Capture>,
    members: FxHashMap<QueueId, CaptureMember>,
}

impl Captures {
    pub fn contains(&self, queue: QueueId) -> bool {
        self.members.contains_key(&queue)
    }

    pub fn get_member(&self, queue: QueueId) -> Option<&CaptureMember> {
        self.members.get(&queue)
    }

    pub fn begin(&mut self, graph: GraphId, origin: QueueId, thread: ThreadNumber, mode: u64) {
        self.active.insert(graph, Capture { origin, thread, mode, invalidation: None });
        self.members.insert(origin, CaptureMember { graph, dependencies: Vec::new() });
    }

    pub fn add_node(&mut self, queue: QueueId, task: Task, graphs: &mut Graphs) {
        if let Some(CaptureMember { graph, dependencies }) = self.members.get_mut(&queue) {
            *dependencies = Vec::from_iter(graphs.add_node(*graph, task, std::mem::take(dependencies)));
        }
    }

    /// Adds `queue` to the capture of `graph`, and makes its next node depend on `nodes`.
    pub fn join(&mut self, queue: QueueId, graph: GraphId, nodes: &[NodeId]) {
        if self.active.contains_key(&graph) {
            let dependencies = &mut self
                .members
                .entry(queue)
                .or_insert(CaptureMember { graph, dependencies: Vec::new() })
                .dependencies;
            dependencies.extend(Vec::from_iter(nodes.iter().filter(|node| !dependencies.contains(node))));
        }
    }

    /// Checks that `thread` can end a capture on `queue` and obtain its graph.
    pub fn validate_end(
        &self,
        queue: QueueId,
        thread: ThreadNumber,
        graphs: &Graphs,
    ) -> Result<(), PlanError> {
        let ending_member = self
            .get_member(queue)
            .ok_or_else(|| rejection!(Status::ILLEGAL_STATE, "the stream is not being captured"))?;
        let joined_nodes = graphs
            .get(ending_member.graph)
            .map(|graph| graph.find_ancestors(&ending_member.dependencies))
            .unwrap_or_default();
        let mut last_nodes = self
            .members
            .values()
            .filter(|member| member.graph == ending_member.graph)
            .flat_map(|member| &member.dependencies);
        let capture = &self.active[&ending_member.graph];
        ensure!(
            capture.origin == queue,
            Status::STREAM_CAPTURE_UNMATCHED,
            "the capture began on another stream"
        );
        ensure!(
            capture.mode == RELAXED_MODE || capture.thread == thread,
            Status::STREAM_CAPTURE_WRONG_THREAD,
            "the capture began on another thread, and its mode is not relaxed"
        );
        capture.check_not_invalidated()?;
        ensure!(
            last_nodes.all(|node| joined_nodes.contains(node)),
            Status::STREAM_CAPTURE_UNJOINED,
            "another stream has captured work that this stream has not waited for"
        );
        Ok(())
    }

    /// Ends the capture that began on `origin`, if there is one, and returns its graph.
    pub fn end(&mut self, origin: QueueId) -> Option<GraphId> {
        let graph =
            Some(self.get_member(origin)?.graph).filter(|graph| self.active[graph].origin == origin)?;
        self.members.retain(|_, member| member.graph != graph);
        self.active.remove(&graph);
        Some(graph)
    }

    /// Invalidates the capture of `graph`, as the driver does when that capture makes a call fail with `rejection`.
    fn invalidate(&mut self, graph: GraphId, rejection: Rejection) -> PlanError {
        self.active
            .entry(graph)
            .and_modify(|capture| _ = capture.invalidation.get_or_insert_with(|| rejection.clone()));
        rejection.into()
    }

    /// Fails with `STREAM_CAPTURE_UNSUPPORTED` if there is a `conflicting` capture, and invalidates that capture.
    fn check_no_conflict(&mut self, conflicting: Option<GraphId>, reason: &str) -> Result<(), PlanError> {
        conflicting.map_or(Ok(()), |graph| {
            Err(self.invalidate(graph, rejection!(Status::STREAM_CAPTURE_UNSUPPORTED, "{reason}")))
        })
    }

    pub fn check_not_capturing(&mut self, queue: QueueId) -> Result<(), PlanError> {
        self.check_no_conflict(
            self.get_member(queue).map(|member| member.graph),
            "a stream that is being captured cannot be waited for or queried",
        )
    }

    /// Checks that `queue` may wait for an event that is in `state`.
    pub fn check_event_wait(&mut self, queue: QueueId, state: &EventState) -> Result<(), PlanError> {
        match (self.get_member(queue).map(|member| member.graph), state) {
            (_, EventState::Captured(graph, _)) if !self.active.contains_key(graph) => {
                Err(reject_ended_capture())
            }
            (Some(queue_graph), EventState::Captured(event_graph, _)) if queue_graph != *event_graph => {
                Err(self.invalidate(
                    queue_graph,
                    rejection!(
                        Status::STREAM_CAPTURE_MERGE,
                        "the stream and the event belong to different captures"
                    ),
                ))
            }
            (Some(queue_graph), EventState::Recorded(_)) => Err(self.invalidate(
                queue_graph,
                rejection!(
                    Status::STREAM_CAPTURE_ISOLATION,
                    "a captured stream cannot wait for an event that was recorded outside the capture"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Returns the error for a call that waits for, or measures the elapsed time of, an event that was recorded in
    /// the capture of `graph`.
    pub fn reject_event_use(&mut self, graph: GraphId) -> PlanError {
        match self.active.get(&graph).is_some_and(|capture| capture.invalidation.is_none()) {
            true => self.invalidate(
                graph,
                rejection!(
                    Status::CAPTURED_EVENT,
                    "an event that was recorded in a capture cannot be waited for or queried"
                ),
            ),
            false => reject_ended_capture(),
        }
    }
}

fn reject_ended_capture() -> PlanError {
    invalid_value!("the event was last recorded in a capture that is no longer active").into()
}

fn reject_implicit_dependency() -> Rejection {
    rejection!(
        Status::STREAM_CAPTURE_IMPLICIT,
        "the legacy stream cannot be used while a blocking stream is being captured"
    )
}

impl Streams {
    pub fn is_capturing(&self) -> bool {
        !self.captures.active.is_empty()
    }

    fn find_capture(&self, predicate: impl Fn(QueueId) -> bool) -> Option<GraphId> {
        self.captures.members.iter().find(|(queue, _)| predicate(**queue)).map(|(_, member)| member.graph)
    }

    /// Returns the capture that an operation on `queue` would depend on implicitly, through the legacy stream.
    fn find_implicit_capture(&self, queue: QueueId) -> Option<GraphId> {
        let context = self.get_context(queue);
        self.find_capture(|member| {
            self.is_legacy(queue) && self.get_queue(member).is_blocking && self.get_context(member) == context
        })
    }

    pub fn get_capture_status(&self, queue: QueueId) -> Result<CaptureStatus, PlanError> {
        if self.find_implicit_capture(queue).is_some() {
            return Err(reject_implicit_dependency().into());
        }
        Ok(match self.captures.get_member(queue) {
            None => CaptureStatus::None,
            Some(member) if self.captures.active[&member.graph].invalidation.is_some() => {
                CaptureStatus::Invalidated
            }
            Some(_) => CaptureStatus::Active,
        })
    }

    /// Checks that `queue` can accept a command, whether it is being captured or not.
    pub(crate) fn check_usable(&mut self, queue: QueueId) -> Result<(), PlanError> {
        if self.captures.members.is_empty() {
            return Ok(());
        }
        match self.find_implicit_capture(queue) {
            Some(graph) => Err(self.captures.invalidate(graph, reject_implicit_dependency())),
            None if let Some(member) = self.captures.get_member(queue) => {
                Ok(self.captures.active[&member.graph].check_not_invalidated()?)
            }
            None => Ok(()),
        }
    }

    pub(crate) fn check_context_not_capturing(&mut self, context: HandleId) -> Result<(), PlanError> {
        let conflicting = self.find_capture(|queue| self.get_context(queue) == context);
        self.captures.check_no_conflict(
            conflicting,
            "a context cannot be synchronized while one of its streams is being captured",
        )
    }

    /// Checks a call such as `cuMemAlloc`, which a capture forbids unless its mode or `thread_mode` is relaxed.
    pub fn check_unsafe_call(&mut self, thread: ThreadNumber, thread_mode: u64) -> Result<(), PlanError> {
        let forbids_call = |capture: &Capture| match capture.thread == thread {
            true => capture.mode != RELAXED_MODE && thread_mode != RELAXED_MODE,
            false => capture.mode == GLOBAL_MODE && thread_mode == GLOBAL_MODE,
        };
        let conflicting =
            self.captures.active.iter().find(|(_, capture)| forbids_call(capture)).map(|(graph, _)| *graph);
        self.captures.check_no_conflict(
            conflicting,
            "this type of call is not allowed during stream capture, unless the capture mode is relaxed",
        )
    }
}
