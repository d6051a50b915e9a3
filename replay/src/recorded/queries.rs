//! Takes the status and outputs of a call from a recorded call with the same inputs.

use std::sync::Arc;

use cutape_api::{Blob, Call, CallSite, ParamType, Scope, Status, Value};
use cutape_args::Identify;

use super::{CallFilter, QueryResult};
use crate::{
    driver::state::DriverState,
    error::{Failure, ModelError, ModelResult, fail_as_unsupported},
    libraries::find_emulator,
};

pub fn look_up_recorded(state: &mut DriverState, call: &mut Call, site: CallSite) -> ModelResult {
    match state.find_recorded_results(call)?.into_iter().next() {
        Some(result) => state.apply_recorded_result(call, result),
        None => Err(state.explain_missing_result(call, site)),
    }
}

impl DriverState {
    /// The recorded results for the inputs of `call`. Successes come first, because a failure with the same
    /// inputs had some other cause.
    pub fn find_recorded_results(&mut self, call: &Call) -> ModelResult<Vec<QueryResult>> {
        let key = self.tracker.build_query_key(call).map_err(|error| match error.into() {
            Failure::Status(rejection) => {
                rejection.with_status(call.function.library.info().invalid_handle).into()
            }
            failure => failure,
        })?;
        let is_after_fault = self.backend.sticky_error.is_some();
        let Some(recordings) = &mut self.backend.recordings else { return Ok(Vec::new()) };
        let mut results = recordings.find_query_results(&key, is_after_fault)?.to_vec();
        results.sort_by_key(|result| result.status != Status::SUCCESS);
        Ok(results)
    }

    /// The error for a `call` that has no recorded result.
    pub fn explain_missing_result(&mut self, call: &Call, site: CallSite) -> Failure {
        match (self.tracker.build_query_key(call), &mut self.backend.recordings) {
            (Ok(key), Some(recordings)) => {
                recordings.explain_unrecorded_call(CallFilter::Query(call.id()), &key.describe(site))
            }
            _ => find_emulator(call.function.library)
                .map_or(ModelError::NeedsTrace, |emulator| emulator.get_missing_trace_error())
                .into(),
        }
    }

    /// Copies the status and outputs of `result` to `call`. Each handle that the call creates is a new one.
    pub fn apply_recorded_result(&mut self, call: &mut Call, result: QueryResult) -> ModelResult {
        (call.status, call.includes) = (result.status, result.includes);
        for (index, (param, recorded)) in call.function.params().iter().zip(result.args).enumerate() {
            if param.ty.is_output() && recorded != Value::Unset {
                call.args[index] = match param.ty.get_value_type(&Scope::of(call.fields())) {
                    ParamType::New(kind) => self.allocate_handle(*kind).into(),
                    _ => self.load_payloads(recorded)?,
                };
            }
        }
        Ok(())
    }

    /// Returns `value` with the bytes of each blob in it loaded from the trace.
    fn load_payloads(&mut self, value: Value) -> ModelResult<Value> {
        match value {
            Value::List(items) => items.into_iter().map(|item| self.load_payloads(item)).collect(),
            Value::Blob(blob) if blob.relocations.is_empty() => {
                let bytes = Some(self.backend.get_recordings()?.load_bytes(&blob)?);
                Ok(Blob { bytes, ..Arc::unwrap_or_clone(blob) }.into())
            }
            Value::Blob(_) | Value::Address(_) | Value::Handle(_) | Value::Unknown(_) => {
                fail_as_unsupported("its recorded result contains an address or handle of the recorded run")
            }
            scalar => Ok(scalar),
        }
    }
}
