//! Resolves the stream of each call, including a default stream or one that is set on a library handle.

use std::{fmt, sync::Arc};

use cutape_api::{Blob, Call, HandleId, Semantics, ThreadNumber, Value};
use cutape_args::{CallView, ContextTeardownCall, KernelLaunch, LibraryStreamCall, WithStream};
use cutape_tracker::{Backend, Executor, HostRegion, Plan, ReadPurpose, Segment, Tracker, TrackerView};
use rustc_hash::FxHashMap;

/// The `Option<HandleId>` of a default stream is the context that owns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    Explicit(HandleId),
    Legacy(Option<HandleId>),
    PerThread(Option<HandleId>, ThreadNumber),
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let context = match self {
            Self::Explicit(id) => return id.fmt(f),
            Self::Legacy(context) => f.write_str("legacy").map(|()| context),
            Self::PerThread(context, thread) => write!(f, "per_thread t{}", thread.0).map(|()| context),
        }?;
        context.map_or(Ok(()), |context| write!(f, ", {context}"))
    }
}

pub struct StreamResolver {
    /// Tracks the current context of each thread. It receives only context management calls.
    tracker: Tracker,
    /// The `stream` argument that was last set on each library handle or generator.
    library_streams: FxHashMap<HandleId, Value>,
}

impl Default for StreamResolver {
    fn default() -> Self {
        Self { tracker: Tracker::new(0, "inspection"), library_streams: FxHashMap::default() }
    }
}

/// A backend with no host memory, which context management calls do not access.
struct NullBackend;

impl Executor for NullBackend {}

impl Backend for NullBackend {
    fn read_host(&mut self, _: TrackerView, _: &HostRegion, _: ReadPurpose) -> Option<Arc<Blob>> {
        None
    }

    fn write_host(&mut self, _: TrackerView, _: &HostRegion, _: &[Segment]) {}
}

impl StreamResolver {
    pub fn get_current_context(&self, thread: ThreadNumber) -> Option<HandleId> {
        self.tracker.contexts.get_current(thread)
    }

    /// Updates the contexts and `library_streams`, and returns the stream that `call` refers to.
    pub fn apply_call(&mut self, line: u64, call: &Call) -> Option<Stream> {
        use Semantics::*;
        let declared_stream = WithStream::of(call).map(WithStream::raw_stream);
        let get_library_handle =
            || LibraryStreamCall::of(call).and_then(|call| call.handle().or(call.generator()));
        let stream = match call.function.semantics {
            CreateContext | DestroyContext | AttachContext | DetachContext | RetainPrimary
            | ReleasePrimary | ResetPrimary | PushContext | PopContext | SetContext => {
                self.tracker.commit(call, &Ok(Plan::default()), line, &mut NullBackend);
                None
            }
            SetStream if call.succeeded() => {
                self.library_streams.insert(get_library_handle()?, declared_stream?.clone());
                declared_stream
            }
            Destroy => {
                self.library_streams.remove(&get_library_handle()?);
                None
            }
            Copy | Fill => declared_stream.or(Some(&Value::Null)),
            LibraryKernel => {
                declared_stream.or(self.library_streams.get(&get_library_handle()?)).or(Some(&Value::Null))
            }
            Launch => declared_stream.or_else(|| Some(KernelLaunch::of(call)?.config()?.raw_stream())),
            _ => declared_stream,
        }?;
        let is_per_thread = match *stream {
            Value::Handle(id) => return Some(Stream::Explicit(id)),
            Value::Null => call.function.uses_per_thread_stream(),
            Value::Int(_) => *stream == Value::PER_THREAD_STREAM,
            _ => return None,
        };
        let context = self.get_current_context(call.thread);
        Some(if is_per_thread { Stream::PerThread(context, call.thread) } else { Stream::Legacy(context) })
    }

    /// Returns the context that `call` has destroyed. `call` must have been passed to [`Self::apply_call`].
    pub fn find_destroyed_context(&self, call: &Call) -> Option<HandleId> {
        let (call, contexts) = (ContextTeardownCall::of(call)?, &self.tracker.contexts);
        let context = match call.device() {
            Some(device) => contexts.get_primary(device)?.0,
            None => call.context()?,
        };
        (call.succeeded() && !contexts.get(context)?.is_alive).then_some(context)
    }
}
