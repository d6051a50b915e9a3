//! Contexts, and the context stack of each thread.

use std::collections::BTreeSet;

use cutape_api::{HandleId, Status, ThreadNumber};
use rustc_hash::FxHashMap;

use crate::{PlanError, Rejection, command::ContextChange, reject, rejection};

#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub device: i32,
    pub is_primary: bool,
    /// The number of retains of a primary context, or one more than the number of attachments of any other.
    pub reference_count: u32,
    /// A destroyed context may still be current, and a primary one becomes alive again when it is retained.
    pub is_alive: bool,
}

#[derive(Default)]
pub struct Contexts {
    by_handle: FxHashMap<HandleId, Context>,
    /// The primary context of each device.
    primaries: FxHashMap<i32, HandleId>,
    stacks: FxHashMap<ThreadNumber, Vec<HandleId>>,
    peer_links: BTreeSet<(HandleId, HandleId)>,
}

impl Contexts {
    #[inline]
    pub fn get(&self, handle: HandleId) -> Option<&Context> {
        self.by_handle.get(&handle)
    }

    /// Returns the number of contexts, including destroyed ones.
    pub(crate) fn len(&self) -> usize {
        self.by_handle.len()
    }

    pub fn get_primary(&self, device: i32) -> Option<(HandleId, &Context)> {
        self.primaries.get(&device).map(|handle| (*handle, &self.by_handle[handle]))
    }

    #[inline]
    pub fn get_current(&self, thread: ThreadNumber) -> Option<HandleId> {
        self.stacks.get(&thread)?.last().copied()
    }

    /// Returns the current context of `thread`, or the driver's error if there is none or it is destroyed.
    #[inline]
    pub fn get_usable(&self, thread: ThreadNumber) -> Result<HandleId, PlanError> {
        let handle = self.require_current(thread)?;
        match self.get(handle) {
            Some(Context { is_alive: false, .. }) => {
                reject!(
                    Status::CONTEXT_IS_DESTROYED,
                    "the thread's current context, {handle}, has been destroyed"
                )
            }
            _ => Ok(handle),
        }
    }

    /// Returns the current context of `thread`, even if it has been destroyed.
    #[inline]
    pub fn require_current(&self, thread: ThreadNumber) -> Result<HandleId, Rejection> {
        self.get_current(thread).ok_or_else(|| {
            rejection!(
                Status::INVALID_CONTEXT,
                "the calling thread has no current context; set one with cuCtxSetCurrent"
            )
        })
    }

    /// Iterates over the pairs of a context and a peer whose memory that context may access.
    pub fn peer_links(&self) -> impl Iterator<Item = (HandleId, HandleId)> {
        self.peer_links.iter().copied()
    }

    pub(crate) fn set_peer_access(&mut self, context: HandleId, peer: HandleId, is_enabled: bool) {
        match is_enabled {
            true => self.peer_links.insert((context, peer)),
            false => self.peer_links.remove(&(context, peer)),
        };
    }

    /// Applies a `change` that `thread` has made. Returns the context that it destroys or resets, if any.
    pub(crate) fn apply_change(&mut self, change: ContextChange, thread: ThreadNumber) -> Option<HandleId> {
        let stack = self.stacks.entry(thread).or_default();
        match change {
            ContextChange::SetCurrent(context) => {
                stack.pop();
                stack.extend(context);
            }
            ContextChange::Push(context) => stack.push(context),
            ContextChange::Create { context, device } => {
                stack.push(context);
                self.by_handle.insert(
                    context,
                    Context { device, is_primary: false, reference_count: 1, is_alive: true },
                );
            }
            ContextChange::RetainPrimary { context, device } => {
                let count = self.get(context).map_or(0, |context| context.reference_count) + 1;
                self.by_handle.insert(
                    context,
                    Context { device, is_primary: true, reference_count: count, is_alive: true },
                );
                self.primaries.insert(device, context);
            }
            ContextChange::Attach(context) => self.by_handle.get_mut(&context)?.reference_count += 1,
            ContextChange::Detach(context) => return self.release(context, thread),
            ContextChange::ReleasePrimary { device } => {
                return self.release(*self.primaries.get(&device)?, thread);
            }
            ContextChange::Destroy(context) => return self.destroy(context, thread),
            ContextChange::ResetPrimary { device } => {
                return self.destroy(*self.primaries.get(&device)?, thread);
            }
        }
        None
    }

    /// Decrements the reference count of `handle`. Returns `handle` if that destroys the context.
    fn release(&mut self, handle: HandleId, thread: ThreadNumber) -> Option<HandleId> {
        let context = self.by_handle.get_mut(&handle)?;
        context.reference_count = context.reference_count.saturating_sub(1);
        if context.reference_count == 0 { self.destroy(handle, thread) } else { None }
    }

    /// Returns `handle`, or `None` if the context is unknown.
    fn destroy(&mut self, handle: HandleId, thread: ThreadNumber) -> Option<HandleId> {
        let context = self.by_handle.get_mut(&handle)?;
        context.is_alive = false;
        self.stacks.entry(thread).or_default().pop_if(|top| *top == handle && !context.is_primary);
        self.peer_links.retain(|(from, to)| *from != handle && *to != handle);
        Some(handle)
    }
}
