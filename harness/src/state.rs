//! The CUDA objects that a test has created, as text for a snapshot.

use std::fmt;

use cutape_control::{self as control, Object, Request};

use crate::shim_client;

/// The live contexts, allocations, streams, other objects and peer links. The text is the same with and
/// without a GPU.
///
/// Events are omitted by default, because wrapper libraries create them internally.
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct State {
    unfiltered: control::DeviceState,
    includes_events: bool,
}

/// Returns the test's live objects.
#[track_caller]
pub fn state() -> State {
    State { unfiltered: shim_client::send_request(&Request::GetState), includes_events: false }
}

fn has_kind(object: &Object, kind: &str) -> bool {
    object.name.split_once('#').is_some_and(|(prefix, _)| prefix == kind)
}

impl State {
    pub fn with_events(self) -> Self {
        Self { includes_events: true, ..self }
    }

    /// Keeps only the objects whose ID has the prefix `kind`: `context`, `mem`, `stream`, `module`, `event`
    /// and so on.
    pub fn only(mut self, kind: &str) -> Self {
        self.unfiltered.objects.retain(|object| has_kind(object, kind));
        self.unfiltered.peer_links.retain(|_| kind == "context");
        self.with_events()
    }

    pub fn without(mut self, kind: &str) -> Self {
        self.unfiltered.objects.retain(|object| !has_kind(object, kind));
        self
    }

    /// Returns the objects in creation order.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.unfiltered.objects.iter().filter(|object| self.includes_events || !has_kind(object, "event"))
    }

    pub fn allocated_bytes(&self) -> u64 {
        self.objects().filter_map(|object| object.size).sum()
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let objects = self.objects().map(|Object { name, details, .. }| match details.is_empty() {
            true => name.clone(),
            false => format!("{name}: {details}"),
        });
        let links = self.unfiltered.peer_links.iter().map(|(from, to)| format!("{from} reaches {to}"));
        f.write_str(&objects.chain(links).collect::<Vec<_>>().join("\n"))
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
