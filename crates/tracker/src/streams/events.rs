//! Events, which pass a clock from one stream to another.

use cutape_api::{HandleId, ThreadNumber};

use super::{QueueId, Streams, VectorClock};
use crate::{GraphId, NodeId, PlanError, Rejection};

#[derive(Clone, Debug)]
pub enum EventState {
    Unrecorded,
    Recorded(VectorClock),
    /// The event was recorded in the capture of this graph, after these nodes.
    Captured(GraphId, Vec<NodeId>),
}

#[derive(Debug)]
pub struct Event {
    pub context: Option<HandleId>,
    /// `CUevent_flags`.
    pub flags: u64,
    pub state: EventState,
}

impl Streams {
    pub(crate) fn create_event(&mut self, event: HandleId, context: Option<HandleId>, flags: u64) {
        self.events.insert(event, Event { context, flags, state: EventState::Unrecorded });
    }

    pub fn get_event(&self, event: HandleId) -> Option<&Event> {
        self.events.get(&event)
    }

    /// Returns the clock at which `event` was last recorded, or `None` if it has not been recorded.
    pub(crate) fn get_event_clock(
        &mut self,
        event: Option<HandleId>,
    ) -> Result<Option<VectorClock>, PlanError> {
        match &event
            .and_then(|event| self.events.get(&event))
            .ok_or_else(|| Rejection::from_handle("event", event))?
            .state
        {
            EventState::Unrecorded => Ok(None),
            EventState::Recorded(clock) => Ok(Some(clock.clone())),
            &EventState::Captured(graph, _) => Err(self.captures.reject_event_use(graph)),
        }
    }

    pub(crate) fn record_event(&mut self, event: HandleId, queue: QueueId, thread: ThreadNumber) {
        let state = match self.captures.get_member(queue) {
            Some(member) => EventState::Captured(member.graph, member.dependencies.clone()),
            None => EventState::Recorded(self.advance_clock(queue, thread, None).clone()),
        };
        if let Some(event) = self.events.get_mut(&event) {
            event.state = state;
        }
    }

    pub(crate) fn wait_for_event(&mut self, event: HandleId, queue: QueueId, thread: ThreadNumber) {
        match self.events.get(&event).map(|event| event.state.clone()) {
            None | Some(EventState::Unrecorded) => {}
            Some(EventState::Recorded(clock)) => _ = self.advance_clock(queue, thread, Some(&clock)),
            Some(EventState::Captured(graph, nodes)) => self.captures.join(queue, graph, &nodes),
        }
    }
}
