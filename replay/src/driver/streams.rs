//! Streams, events, host functions and capture modes.

use std::ops::RangeInclusive;

use cutape_api::{Call, HandleId, HandleKind, Status, ThreadNumber, Value, constants::LAUNCH_ATTRIBUTE};
use cutape_tracker::{
    Contexts, Rejection, Streams, Tracker, VectorClock, ensure, ensure_valid, reject, rejection,
};
use rustc_hash::FxHashMap;

use super::{contexts::get_ordinal, devices::Devices};
use crate::{
    error::{Failure, ModelResult, fail_as_unsupported},
    handler::{accept_call, handlers, set_output, validate_flag_bits},
};

const STREAM_NON_BLOCKING: u64 = 1;
const EVENT_DISABLE_TIMING: u64 = 2;
const EVENT_INTERPROCESS: u64 = 4;
const ALL_EVENT_FLAGS: u64 = 0x7;
/// The valid members of `CUmemcpySrcAccessOrder`.
const SOURCE_ACCESS_ORDERS: RangeInclusive<u64> = 1..=3;
/// The limit on the `count` of `cuStreamBatchMemOp`.
const MAX_BATCH_LEN: u64 = 255;

/// The attributes of streams and threads that the tracker does not have.
#[derive(Default)]
pub struct StreamSettings {
    /// A stream with no entry has the default attributes.
    by_stream: FxHashMap<HandleId, StreamAttributes>,
    /// The `CUstreamCaptureMode` of each thread that has set one.
    capture_modes: FxHashMap<ThreadNumber, u64>,
}

#[derive(Clone, Copy, Default)]
struct StreamAttributes {
    priority: i32,
    /// A `CUsynchronizationPolicy`.
    synchronization_policy: Option<i32>,
}

/// The values of `CUstreamAttrID` that the model supports.
enum StreamAttribute {
    Priority,
    SynchronizationPolicy,
}

impl StreamSettings {
    /// Fails if an active capture forbids `thread` to make a call that CUDA classifies as potentially unsafe.
    #[inline]
    pub fn check_outside_capture(&self, streams: &mut Streams, thread: ThreadNumber) -> ModelResult {
        Ok(streams.check_unsafe_call(thread, self.capture_modes.get(&thread).copied().unwrap_or(0))?)
    }

    pub fn remove_destroyed(&mut self, streams: &Streams) {
        self.by_stream.retain(|stream, _| streams.describe_stream(*stream).is_some());
    }

    /// `stream` is `None` for a default stream.
    fn get_attributes(&self, stream: Option<HandleId>) -> StreamAttributes {
        stream.and_then(|stream| self.by_stream.get(&stream).copied()).unwrap_or_default()
    }

    fn set_attributes(&mut self, stream: Option<HandleId>, attributes: StreamAttributes) -> ModelResult {
        let Some(stream) = stream else {
            return fail_as_unsupported("setting a default stream's attributes");
        };
        self.by_stream.insert(stream, attributes);
        Ok(())
    }
}

handlers! {
    DriverStreamCreation, Context => |state, call, _| {
        validate_flag_bits(call.flags(), STREAM_NON_BLOCKING)?;
        let priority = call.priority().unwrap_or(0);
        let priority = clamp_priority(&state.devices, &state.tracker.contexts, call.thread, priority)?;
        let stream = state.create_handle(call.stream_mut(), HandleKind::Stream)?;
        state
            .stream_settings
            .set_attributes(Some(stream), StreamAttributes { priority, synchronization_policy: None })
    };
    CuStreamDestroyV2, Device => |state, call, _| {
        let stream = call.stream().filter(|stream| state.tracker.streams.describe_stream(*stream).is_some());
        let stream = stream.ok_or_else(|| Rejection::from_handle("stream", call.stream()))?;
        state.stream_settings.by_stream.remove(&stream);
        Ok(())
    };
    CuStreamGetFlags, Device => |state, call, _| {
        state.tracker.resolve_stream(call)?;
        let description = call.stream().and_then(|stream| state.tracker.streams.describe_stream(stream));
        let is_blocking = description.is_none_or(|(_, is_blocking)| is_blocking);
        set_output!(call.set_flags(if is_blocking { 0 } else { STREAM_NON_BLOCKING }))
    };
    CuStreamGetPriority, Device => |state, call, _| {
        state.tracker.resolve_stream(call)?;
        set_output!(call.set_priority(state.stream_settings.get_attributes(call.stream()).priority))
    };
    CuStreamGetCtx, Device => |state, call, _| {
        set_output!(call.set_context(get_stream_context(&mut state.tracker, call)?))
    };
    CuStreamGetCtxV2, Device => |state, call, _| {
        call.set_green(Value::Null);
        set_output!(call.set_context(get_stream_context(&mut state.tracker, call)?))
    };
    CuStreamGetDevice, Device => |state, call, _| {
        let context = get_stream_context(&mut state.tracker, call)?;
        set_output!(call.set_device(get_ordinal(&state.tracker.contexts, context)?))
    };
    CuStreamGetId, Device => |state, call, _| {
        // The ID of a default stream includes its queue, which is reused only after its context is destroyed.
        let queue = state.tracker.resolve_stream(call)?;
        let default_id =
            u64::from(state.tracker.streams.get_context(queue).number) << 32 | u64::from(queue.number());
        set_output!(call.set_id(call.stream().map_or(default_id, |stream| stream.number.into())))
    };
    CuStreamGetAttribute, Device => |state, call, _| {
        state.tracker.resolve_stream(call)?;
        let attributes = state.stream_settings.get_attributes(call.stream());
        set_output!(call.set_value(match parse_attribute(call.attribute())? {
            StreamAttribute::Priority => attributes.priority,
            StreamAttribute::SynchronizationPolicy => attributes.synchronization_policy.unwrap_or(-1),
        }))
    };
    CuStreamSetAttribute, Device => |state, call, _| {
        state.tracker.resolve_stream(call)?;
        ensure_valid!(!call.value().is_null(), "`value` is null");
        let (mut attributes, value) =
            (state.stream_settings.get_attributes(call.stream()), call.value().int() as i32);
        match parse_attribute(call.attribute())? {
            StreamAttribute::Priority => {
                attributes.priority =
                    clamp_priority(&state.devices, &state.tracker.contexts, call.thread, value)?;
            }
            StreamAttribute::SynchronizationPolicy => {
                ensure_valid!((1..=4).contains(&value), "the policy is {value}; the range is 1..=4");
                attributes.synchronization_policy = Some(value);
            }
        }
        state.stream_settings.set_attributes(call.stream(), attributes)
    };
    CuStreamCopyAttributes, Device => |state, call, _| {
        for (name, stream) in [("dst", call.raw_dst()), ("src", call.raw_src())] {
            ensure!(!matches!(stream, Value::Unknown(_)), Status::INVALID_HANDLE, "`{name}` is not a live stream");
        }
        state.stream_settings.set_attributes(call.dst(), state.stream_settings.get_attributes(call.src()))
    };

    CuStreamBatchMemOpV2, Device => |_, call, _| {
        ensure_valid!(call.count() <= MAX_BATCH_LEN, "`count` is {}; the limit is {MAX_BATCH_LEN}", call.count());
        validate_flag_bits(call.flags(), 0)
    };
    CuMemcpyBatchAsync | CuMemcpyBatchAsyncV2, Device => |state, call, _| {
        let queue = state.tracker.resolve_stream(call)?;
        ensure_valid!(!state.tracker.streams.is_legacy(queue), "a batch is not allowed on the legacy stream");
        ensure_valid!(call.first_indices().first() == Some(&0.into()), "`first_indices` must start with 0");
        call.attributes().try_for_each(|attributes| validate_access_order(attributes.order()))
    };
    CuMemcpyWithAttributesAsync, Device => |state, call, _| {
        let queue = state.tracker.resolve_stream(call)?;
        // The driver rejects a batch on that stream, and its behaviour for this function has not been measured.
        if state.tracker.streams.is_legacy(queue) {
            return fail_as_unsupported("a copy with attributes on the legacy stream; pass another stream");
        }
        validate_access_order(call.attributes().ok_or_else(|| Rejection::from_null("attributes"))?.order())
    };
    CuLaunchHostFunc | CuLaunchHostFuncV2, Device => accept_call;
    CuStreamAddCallback, Device => |_, call, _| validate_flag_bits(call.flags(), 0);

    CuEventCreate, Context => |state, call, _| {
        let is_timed_interprocess =
            call.flags() & (EVENT_INTERPROCESS | EVENT_DISABLE_TIMING) == EVENT_INTERPROCESS;
        validate_flag_bits(call.flags(), ALL_EVENT_FLAGS)?;
        ensure_valid!(!is_timed_interprocess, "CU_EVENT_INTERPROCESS requires CU_EVENT_DISABLE_TIMING");
        state.create_handle(call.event_mut(), HandleKind::Event).map(drop)
    };
    CuEventDestroyV2, Device => |_, call, _| {
        Ok(call.event().map(drop).ok_or_else(|| Rejection::from_handle("event", None))?)
    };
    CuEventElapsedTimeV2, Device => |state, call, _| {
        set_output!(call.set_milliseconds(get_elapsed_time(
            &mut state.tracker,
            call.start(),
            call.end(),
        )?))
    };

    CuStreamBeginCapture, Device => accept_call;
    CuStreamBeginCaptureV2, Device => |_, call, _| validate_capture_mode(call.mode());
    CuStreamIsCapturing, Device => |state, call, _| {
        let queue = state.tracker.resolve_stream(call)?;
        set_output!(call.set_status(state.tracker.streams.get_capture_status(queue)? as u32))
    };
    CuThreadExchangeStreamCaptureMode, Driver => |state, call, _| {
        ensure_valid!(!call.raw_mode().is_null(), "`mode` is null");
        validate_capture_mode(call.mode())?;
        let previous_mode = state.stream_settings.capture_modes.insert(call.thread, call.mode() as u64);
        set_output!(call.set_mode(previous_mode.unwrap_or(0)))
    };
}

/// Fails unless `mode` is a `CUstreamCaptureMode`.
fn validate_capture_mode(mode: i32) -> ModelResult {
    ensure_valid!((0..=2).contains(&mode), "`mode` is {mode}, which is not one of CU_STREAM_CAPTURE_MODE_*");
    Ok(())
}

fn validate_access_order(order: u64) -> ModelResult {
    ensure_valid!(
        SOURCE_ACCESS_ORDERS.contains(&order),
        "the source access order is {order}; the range is {SOURCE_ACCESS_ORDERS:?}"
    );
    Ok(())
}

/// Priority 0 is always in range, so it does not need the context defaults, which a trace may lack.
fn clamp_priority(
    devices: &Devices,
    contexts: &Contexts,
    thread: ThreadNumber,
    priority: i32,
) -> ModelResult<i32> {
    if priority == 0 {
        return Ok(0);
    }
    let defaults = devices.get_context_defaults(contexts, thread)?;
    Ok(priority.max(defaults.greatest_priority).min(defaults.least_priority))
}

fn parse_attribute(attribute: i32) -> ModelResult<StreamAttribute> {
    match LAUNCH_ATTRIBUTE.find_short_name(attribute) {
        Some("PRIORITY") => Ok(StreamAttribute::Priority),
        Some("SYNCHRONIZATION_POLICY") => Ok(StreamAttribute::SynchronizationPolicy),
        Some(name @ ("ACCESS_POLICY_WINDOW" | "MEM_SYNC_DOMAIN" | "MEM_SYNC_DOMAIN_MAP")) => {
            fail_as_unsupported(&format!("the stream attribute CU_LAUNCH_ATTRIBUTE_{name}"))
        }
        _ => reject!(
            Status::INVALID_VALUE,
            "`attribute` is {attribute}, which is not an attribute of a stream"
        ),
    }
}

fn get_stream_context(tracker: &mut Tracker, call: &Call) -> ModelResult<HandleId> {
    let queue = tracker.resolve_stream(call)?;
    Ok(tracker.streams.get_context(queue))
}

/// Returns the clock and the context of an event that has been recorded and has timing enabled.
fn resolve_timed_event(
    tracker: &mut Tracker,
    event: Option<HandleId>,
) -> ModelResult<(VectorClock, Option<HandleId>)> {
    let clock = tracker.get_event_clock(event)?;
    let (handle, tracked) = event
        .and_then(|handle| Some((handle, tracker.streams.get_event(handle)?)))
        .ok_or_else(|| Rejection::from_handle("event", event))?;
    ensure!(
        tracked.flags & EVENT_DISABLE_TIMING == 0,
        Status::INVALID_HANDLE,
        "{handle} was created with CU_EVENT_DISABLE_TIMING"
    );
    let clock = clock.ok_or_else(|| rejection!(Status::INVALID_HANDLE, "{handle} has not been recorded"))?;
    Ok((clock, tracked.context))
}

/// Returns a modeled time in milliseconds: each operation takes a fixed time, and streams run concurrently.
fn get_elapsed_time(
    tracker: &mut Tracker,
    start: Option<HandleId>,
    end: Option<HandleId>,
) -> ModelResult<f32> {
    // Both events are resolved before either error is returned, because resolving one may invalidate its capture.
    let [start, end] = [start, end].map(|event| resolve_timed_event(tracker, event));
    let ((start, start_context), (end, end_context)) = (start?, end?);
    ensure!(
        start_context == end_context,
        Status::INVALID_HANDLE,
        "`start` and `end` belong to different contexts"
    );
    if !(tracker.streams.has_reached(&start) && tracker.streams.has_reached(&end)) {
        return Err(Failure::NotReady);
    }
    Ok((end.nanoseconds as i64 - start.nanoseconds as i64) as f32 / 1e6)
}
