//! Puts the steps of a *teardown* in a canonical order, as a program that drops a hash map frees its entries in a
//! random one.
//!
//! A teardown is a thread's consecutive successful frees and destroys, with the calls that wrapper libraries make
//! around each: queries, waits for events, and repeats of the last context switch or synchronization. Any other call
//! ends it. An object cannot be used after it is destroyed without changing that call's arguments or status, so the
//! only order that matters is that of a stream-ordered free and the waits of its stream. The hash of such a free
//! covers those waits.

use cutape_api::{Call, HandleId, Hash, Semantics, Value};
use cutape_args::{CallView, WithStream};
use rustc_hash::FxHashMap;

use super::steps::Step;
use crate::activity::is_query;

/// The part that a step has in a teardown.
#[derive(Clone, Copy)]
pub enum Role {
    /// A call that changes nothing.
    Neutral,
    /// A wait for an event that was never recorded, or was recorded in the same stream.
    RedundantWait,
    /// A wait of `stream` for an event that was recorded in another stream.
    Wait {
        stream: Option<HandleId>,
        event: HandleId,
    },
    AsyncFree {
        stream: Option<HandleId>,
    },
    DestroyEvent(HandleId),
    /// Any other free or destroy.
    Release,
}

impl Role {
    fn is_release(self) -> bool {
        !matches!(self, Self::Neutral | Self::RedundantWait | Self::Wait { .. })
    }
}

/// The stream in which each event was last recorded. The value is `Unset` for a per-thread stream.
#[derive(Default)]
pub struct EventStreams(FxHashMap<HandleId, Value>);

fn find_event(call: &Call) -> Option<HandleId> {
    call.args.iter().filter_map(Value::handle).find(|id| id.kind == cutape_api::HandleKind::Event)
}

impl EventStreams {
    /// Returns the role of `call`, or `None` if it ends a teardown or that depends on the earlier calls of its thread.
    pub fn apply_call(&mut self, call: &Call) -> Option<Role> {
        use Semantics::*;
        let get_stream = || WithStream::of(call).map(WithStream::raw_stream);
        let is_per_thread = |stream: &Value| {
            *stream == Value::PER_THREAD_STREAM
                || (stream.is_null() && call.function.uses_per_thread_stream())
        };
        match call.function.semantics {
            _ if !call.succeeded() => None,
            RecordEvent => {
                let stream = get_stream().filter(|stream| !is_per_thread(stream));
                self.0.insert(find_event(call)?, stream.cloned().unwrap_or(Value::Unset));
                None
            }
            WaitEvent => {
                let (stream, event) = (get_stream()?, find_event(call)?);
                let is_no_op =
                    self.0.get(&event).is_none_or(|recorded| recorded == stream && !is_per_thread(stream));
                Some(if is_no_op {
                    Role::RedundantWait
                } else {
                    Role::Wait { stream: stream.handle(), event }
                })
            }
            DestroyEvent => {
                find_event(call).inspect(|event| _ = self.0.remove(event)).map(Role::DestroyEvent)
            }
            Free => {
                Some(get_stream().map_or(Role::Release, |stream| Role::AsyncFree { stream: stream.handle() }))
            }
            Destroy | DestroyStream | DestroySampler | UnloadModule | Unmap => Some(Role::Release),
            _ => is_query(call).then_some(Role::Neutral),
        }
    }
}

/// One thread's steps since the last one that ended a teardown.
#[derive(Default)]
pub struct Teardown {
    steps: Vec<(Role, Step)>,
    /// The hash of the synchronization that precedes `steps`, unless one of them has enqueued work.
    pub last_synchronization: Option<Hash>,
}

impl Teardown {
    pub fn push(&mut self, role: Role, step: Step) {
        if matches!(role, Role::Wait { .. } | Role::AsyncFree { .. }) {
            self.last_synchronization = None;
        }
        self.steps.push((role, step));
    }

    /// Removes and returns the steps. They keep their order unless one is a free or a destroy.
    pub fn drain(&mut self) -> impl Iterator<Item = Step> {
        if self.steps.iter().any(|(role, _)| role.is_release()) {
            self.hash_waits_into_frees();
            self.steps.iter_mut().for_each(|(_, step)| step.is_unordered = true);
            self.steps.sort_by_key(|(role, step)| (role.is_release(), step.sort_key, step.hash.0));
        }
        self.steps.drain(..).map(|(_, step)| step)
    }

    /// A free depends on the earlier waits of its stream. If waits and frees alternate, as when each buffer has its
    /// own events, a wait is taken to belong to another buffer once its event has been destroyed.
    fn hash_waits_into_frees(&mut self) {
        let is_wait = |(role, _): &(Role, Step)| matches!(role, Role::Wait { .. } | Role::RedundantWait);
        let mut from_first_free =
            self.steps.iter().skip_while(|(role, _)| !matches!(role, Role::AsyncFree { .. }));
        let is_alternating = from_first_free.any(is_wait);
        // The sum of the hashes of each stream's waits does not depend on their order.
        let mut sums = FxHashMap::<Option<HandleId>, u128>::default();
        let mut waits_by_event = FxHashMap::<HandleId, Vec<(Option<HandleId>, u128)>>::default();
        for (role, step) in &mut self.steps {
            match *role {
                Role::Wait { stream, event } => {
                    let sum = sums.entry(stream).or_default();
                    *sum = sum.wrapping_add(step.hash.0);
                    waits_by_event.entry(event).or_default().push((stream, step.hash.0));
                }
                Role::DestroyEvent(event) if is_alternating => {
                    for (stream, hash) in waits_by_event.remove(&event).unwrap_or_default() {
                        sums.entry(stream).and_modify(|sum| *sum = sum.wrapping_sub(hash));
                    }
                }
                Role::AsyncFree { stream } => {
                    step.hash = step.hash.with_salt(sums.get(&stream).copied().unwrap_or(0))
                }
                _ => {}
            }
        }
    }
}
