//! Compares the status and output parameters that the model returns with the recorded ones.

use cutape_api::{Call, MemoryKind, Semantics, Value};
use cutape_args::{CallView, FunctionId, Identify, WithTextBuffer, WithVaryingOutput};
use cutape_trace::TraceError;

use super::{
    CheckResult,
    checker::{Checker, Purpose},
    invalidation::writes_device_memory,
};

impl Checker {
    pub fn compare_calls(&mut self, recorded: &Call, emulated: &Call) -> Result<CheckResult, TraceError> {
        if recorded.status != emulated.status {
            return Ok(self.handle_status_mismatch(recorded, emulated));
        }
        if recorded.succeeded() && !self.unify_outputs(recorded, emulated) {
            return Ok(CheckResult::Mismatch(format!("the GPU gave {recorded} and the model {emulated}")));
        }
        let download = self.model.state.lock().backend.pageable.take().and_then(|buffer| buffer.download);
        self.compare_writes(recorded, download)
    }

    fn handle_status_mismatch(&mut self, recorded: &Call, emulated: &Call) -> CheckResult {
        self.invalidate_results(recorded, "the emulator returns another status");
        if self.purpose == Purpose::Diagnose && emulated.succeeded() && writes_device_memory(recorded) {
            self.record_gap(recorded, "it failed in the recording, and succeeds in the emulator");
            self.invalidate_all_memory(recorded);
        }
        if emulated.status.is_sticky() && !recorded.status.is_sticky() {
            // The GPU tolerated a program error that the model has reported. The contents of memory are now unknown.
            self.model.state.lock().backend.sticky_error = None;
            self.record_gap(recorded, "the emulator faults, but the GPU did not");
            self.invalidate_all_memory(recorded);
            return CheckResult::Skipped("the model faults, but the GPU did not".into());
        }
        let [expected, actual] =
            [recorded, emulated].map(|call| call.function.library.statuses().format_value(call.status.0));
        CheckResult::Mismatch(format!("the GPU gave {expected} and the model {actual}"))
    }

    /// Returns whether all outputs match. It does not stop at a mismatch, so that `ids` gets every new ID.
    fn unify_outputs(&mut self, recorded: &Call, emulated: &Call) -> bool {
        // The model does not reproduce the image that NVIDIA's linker generates.
        if recorded.id() == FunctionId::cuLinkComplete {
            return true;
        }
        let is_registration = recorded.function.semantics == Semantics::Allocate(MemoryKind::Registered);
        // For any other function, a recorded null is an output that the caller did not request.
        let is_null_a_result = recorded.id() == FunctionId::cuCtxGetCurrent;
        let mut is_match = true;
        for ((param, expected), actual) in recorded.fields().iter().zip(&emulated.args) {
            if (param.ty.is_output() || is_registration)
                && !is_varying_output(recorded, expected)
                && (is_null_a_result || !expected.is_null())
            {
                is_match &= self.ids.unify_values(expected, &truncate_text(actual, recorded));
            }
        }
        is_match
    }
}

/// Whether `argument`, an element of `call.args`, differs between two runs on one GPU, or is synthesized by the model.
fn is_varying_output(call: &Call, argument: &Value) -> bool {
    WithVaryingOutput::of(call).is_some_and(|call| {
        let varying = [call.raw_milliseconds(), call.raw_free(), call.id()];
        varying.into_iter().flatten().any(|output| std::ptr::eq(output, argument))
    })
}

/// Truncates a text `value` to the part that fits, with a terminator, in the output buffer of `call`.
fn truncate_text(value: &Value, call: &Call) -> Value {
    let buffer_len = WithTextBuffer::of(call).map_or(u64::MAX, |call| call.raw_len().int());
    let truncated = value.text().and_then(|text| text.get(..buffer_len.saturating_sub(1) as usize));
    truncated.map_or_else(|| value.clone(), Value::from)
}
