//! `cuStreamWaitValue`. Each wait is enqueued as a host function that returns once the condition holds.

use std::time::Duration;

use cutape_api::{Address, CallSite, HandleKind, Status, Value};
use cutape_args::{FunctionId, StreamValueWait};
use cutape_tracker::{ensure_valid, get_explicit_stream, invalid_value, rejection};
use parking_lot::MutexGuard;

use super::Model;
use crate::{
    driver::{memory::resolve_pointer, state::DriverState},
    error::ModelResult,
    handler::handlers,
};

/// The host may write the word without making a call, so the word is polled.
const POLL_INTERVAL: Duration = Duration::from_micros(200);
const WAIT_VALUE_FLUSH: u64 = 1 << 30;

#[derive(Clone, Copy)]
enum Condition {
    /// The comparison is cyclic: the signed difference is not negative.
    GreaterOrEqual,
    Equal,
    And,
    Nor,
}

#[derive(Clone, Copy)]
pub struct ValueWait {
    pub site: CallSite,
    address: Address,
    /// 4 or 8 bytes.
    size: u64,
    value: u64,
    condition: Condition,
}

impl ValueWait {
    fn is_satisfied_by(&self, word: u64) -> bool {
        // Shifted into the high bits, a 32-bit word overflows as a 64-bit word does.
        let shift = 64 - 8 * self.size;
        let (word, value) = (word << shift, self.value << shift);
        match self.condition {
            Condition::GreaterOrEqual => word.wrapping_sub(value) as i64 >= 0,
            Condition::Equal => word == value,
            Condition::And => word & value != 0,
            Condition::Nor => !(word | value) >> shift != 0,
        }
    }
}

handlers! {
    StreamValueWait, Device => enqueue_wait;
}

fn enqueue_wait(state: &mut DriverState, call: &mut StreamValueWait, site: CallSite) -> ModelResult {
    let (address, allocation) = resolve_pointer(&state.tracker.memory, call.ptr())?;
    let size = call.value_type().get_layout().0 as u64;
    ensure_valid!(address.offset % size == 0, "`ptr` is {address}, which is not aligned to {size} bytes");
    ensure_valid!(
        size <= allocation.size - address.offset,
        "the {size} bytes at {address} exceed the allocation's {} bytes",
        allocation.size
    );
    // In the order of `CUstreamWaitValue_flags`.
    let conditions = [Condition::GreaterOrEqual, Condition::Equal, Condition::And, Condition::Nor];
    let condition = *conditions.get((call.flags() & !WAIT_VALUE_FLUSH) as usize).ok_or_else(|| {
        invalid_value!("`flags` is {:#x}, which is not one of CU_STREAM_WAIT_VALUE_*", call.flags())
    })?;
    let id = state.tracker.symbols.allocate_handle_id(HandleKind::Callback);
    state
        .host_functions
        .register_value_wait(id, ValueWait { site, address, size, value: call.value(), condition });
    let args = vec![get_explicit_stream(call), id.into(), Value::Null];
    state.commit_internal_call(FunctionId::cuLaunchHostFunc, call.thread, args)
}

impl Model {
    pub(super) fn wait_for_value(&self, state: &mut MutexGuard<DriverState>, wait: ValueWait) -> ModelResult {
        while state.backend.sticky_error.is_none() {
            let DriverState { tracker, backend, .. } = &mut **state;
            let segments = tracker.peek_segments(wait.address, wait.size, backend).ok_or_else(|| {
                rejection!(
                    Status::ILLEGAL_ADDRESS,
                    "a stream waits for a value at {}, which has been freed",
                    wait.address
                )
            })?;
            let bytes = backend.render_to_vec(tracker.as_view(), &segments, wait.size)?;
            if wait.is_satisfied_by(Value::from_bytes(&bytes, Vec::new()).int()) {
                // The writer of the word is unknown, so all completed operations are assumed to precede later ones.
                tracker.presume_all_ordered();
                break;
            }
            self.progress_condvar.wait_for(state, POLL_INTERVAL);
        }
        Ok(())
    }
}
