//! Keeps vector clocks short when each of many streams waits for the previous one.
//!
//! A clock has an entry for each queue, and a queue need only be a sequence of ordered operations. So an idle stream
//! that waits for all operations of another stream can continue the queue of that stream, in exchange for its own.

use cutape_api::HandleId;

use super::{Event, EventState, QueueId, StreamLabel, Streams, VectorClock};

/// Queues are exchanged only for a clock with at least this many epochs.
const MIN_CLOCK_SIZE: usize = 8;
/// The maximum number of queues that are considered for an exchange.
const MAX_CANDIDATES: usize = 2 * MIN_CLOCK_SIZE;

impl Streams {
    /// Exchanges the queue `id`, whose stream is about to wait for `event`, if possible. Returns the queue that
    /// backs the stream from now on.
    /// No uncommitted plan may refer to either queue, unless its call waits for its operations.
    pub(crate) fn continue_chain(&mut self, id: QueueId, event: HandleId) -> QueueId {
        let Some(Event { state: EventState::Recorded(clock), .. }) = self.events.get(&event) else {
            return id;
        };
        let waiting_queue = self.get_queue(id);
        let is_exchangeable = |id: QueueId| {
            let queue = self.get_queue(id);
            matches!(queue.label, StreamLabel::Named(_))
                && (queue.context, queue.is_blocking) == (waiting_queue.context, waiting_queue.is_blocking)
                && queue.pending_ops.is_empty()
                && !self.captures.contains(id)
        };
        if clock.epochs().len() < MIN_CLOCK_SIZE
            || waiting_queue.waited_tick < waiting_queue.enqueued_tick
            || !is_exchangeable(id)
        {
            return id;
        }
        let is_covered = |other: QueueId| {
            self.get_queue(other)
                .clock
                .epochs()
                .iter()
                .all(|epoch| self.has_host_waited(*epoch) || clock.covers(*epoch))
        };
        let candidates =
            clock.epochs().iter().rev().take(MAX_CANDIDATES).filter(|epoch| !self.has_host_waited(**epoch));
        let Some(other) =
            candidates.map(|epoch| epoch.queue).find(|other| is_exchangeable(*other) && is_covered(*other))
        else {
            return id;
        };
        self.exchange_queues(id, other);
        other
    }

    fn exchange_queues(&mut self, idle: QueueId, busy: QueueId) {
        let indices = [idle, busy].map(|id| id.0 as usize);
        let [idle_queue, busy_queue] = self
            .queues
            .get_disjoint_mut(indices)
            .expect("`idle` and `busy` differ: only one has operations in flight");
        std::mem::swap(&mut idle_queue.label, &mut busy_queue.label);
        std::mem::swap(&mut idle_queue.clock, &mut busy_queue.clock);
        // A wait for all busy queues still covers the stream that now has `idle`, through the stream that depends on it.
        self.mark_idle(idle);
        for (old_id, new_id) in [(idle, busy), (busy, idle)] {
            let StreamLabel::Named(stream) = self.get_queue(new_id).label else {
                unreachable!("both streams have handles")
            };
            if let Some(id) = self.by_handle.get_mut(&stream) {
                *id = new_id;
            } else if let Some(index) = self.free_queues.iter().rposition(|id| *id == old_id) {
                // The stream was destroyed, so its new queue is free for the next stream that is created.
                self.free_queues.remove(index);
                self.free_queues.push_front(new_id);
                self.get_queue_mut(new_id).clock = VectorClock::default();
            }
        }
    }
}
