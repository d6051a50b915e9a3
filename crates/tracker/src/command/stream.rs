//! Stream arguments.

use cutape_api::{Call, Function, HandleId, Value};
use cutape_args::{CallView, WithStream};

/// A stream argument, with the null stream replaced by the default stream of the called function.
#[derive(Clone, Copy, Debug)]
pub(crate) enum StreamRef {
    Named(HandleId),
    Legacy,
    PerThread,
    /// A value that is not a known stream handle.
    Invalid,
}

impl StreamRef {
    /// Converts `value`, an argument of `function`.
    #[inline(always)]
    pub fn from_value(value: &Value, function: &Function) -> Self {
        match value {
            Value::Null | Value::Unset if function.uses_per_thread_stream() => Self::PerThread,
            _ => Self::from_explicit_value(value),
        }
    }

    /// Converts `value`, taking the null stream as the legacy stream.
    #[inline(always)]
    pub fn from_explicit_value(value: &Value) -> Self {
        match *value {
            Value::Handle(stream) => Self::Named(stream),
            Value::Int(built_in) if built_in == const { &Value::PER_THREAD_STREAM }.int() => Self::PerThread,
            Value::Int(_) | Value::Null | Value::Unset => Self::Legacy,
            _ => Self::Invalid,
        }
    }

    /// Converts the `stream` argument of `call`. Returns `None` if the function does not declare one.
    #[inline]
    pub fn from_call(call: &Call) -> Option<Self> {
        Some(Self::from_value(WithStream::of(call)?.raw_stream(), call.function))
    }

    /// As `from_call`, but a function with no `stream` parameter uses its default stream.
    #[inline]
    pub fn from_call_or_default(call: &Call) -> Self {
        Self::from_value(WithStream::of(call).map_or(&Value::Null, WithStream::raw_stream), call.function)
    }
}

/// Returns the `stream` argument of `call` as a value that refers to the same stream in any other function.
pub fn get_explicit_stream(call: &Call) -> Value {
    match WithStream::of(call).map_or(&Value::Null, WithStream::raw_stream) {
        Value::Null if call.function.uses_per_thread_stream() => Value::PER_THREAD_STREAM,
        stream => stream.clone(),
    }
}
