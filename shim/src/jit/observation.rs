//! The trace line `jit_outputs`, which is logged and looked up as if it were a C function.

use std::{ffi::CString, ptr, slice};

use cutape_api::{Function, Hash, Status};
use cutape_args::FunctionId;
use cutape_recorder::Recorder;
use cutape_replay::Model;

use super::options::{JitOutputs, Log};
use crate::abi::{Callee, Caller, Frame, InterceptedCall, words};

/// The lookup key of the JIT outputs of one call.
pub struct OutputKey {
    pub function: &'static Function,
    pub status: Status,
    pub input_hash: Hash,
}

/// `JIT_LOG` in the declaration of `jit_outputs`.
#[repr(C)]
struct RawLog {
    text: *const u8,
    len: usize,
    size: u32,
}

/// The output parameters of `jit_outputs`. `None` is passed as a null pointer.
struct RawOutputs {
    info_log: Option<RawLog>,
    error_log: Option<RawLog>,
    threads_per_block: Option<u32>,
}

pub fn log_outputs(recorder: &'static Recorder, key: &OutputKey, outputs: &JitOutputs) {
    with_observation_call(key, outputs, None, |call| recorder.record_call(call));
}

/// Returns the recorded values of the fields that `requested` has. On `None`, the model has reported
/// the failed lookup.
pub fn find_outputs(model: &'static Model, key: &OutputKey, requested: &JitOutputs) -> Option<JitOutputs> {
    let mut status = Status::SUCCESS;
    let raw =
        with_observation_call(key, requested, Some(model), |call| status = model.handle_call(call, None));
    let copy_log = |RawLog { text, len, size }| Log {
        // SAFETY: `text` points to `len` bytes of `requested`, or to bytes that the model has interned.
        text: (!text.is_null()).then(|| unsafe { slice::from_raw_parts(text, len) }.to_vec()),
        size,
    };
    (status == Status::SUCCESS).then(|| JitOutputs {
        info_log: raw.info_log.map(copy_log),
        error_log: raw.error_log.map(copy_log),
        threads_per_block: raw.threads_per_block,
    })
}

/// Passes `action` a `jit_outputs` call whose output parameters are initialized from `outputs`, and returns their
/// final values. The callee is `model`, or else a function that does nothing.
fn with_observation_call(
    key: &OutputKey,
    outputs: &JitOutputs,
    model: Option<&'static Model>,
    action: impl FnOnce(&mut InterceptedCall),
) -> RawOutputs {
    extern "C" fn do_nothing() {}

    let callee = model.map_or(Callee::Real(do_nothing as *const () as usize), Callee::Model);
    let borrow_log = |Log { text, size }: &Log| RawLog {
        text: text.as_deref().map_or(ptr::null(), <[u8]>::as_ptr),
        len: text.as_ref().map_or(0, Vec::len),
        size: *size,
    };
    let mut raw = RawOutputs {
        info_log: outputs.info_log.as_ref().map(borrow_log),
        error_log: outputs.error_log.as_ref().map(borrow_log),
        threads_per_block: outputs.threads_per_block,
    };
    let [function_name, input_hash] =
        [key.function.canonical_name.to_owned(), format!("{:032x}", key.input_hash.0)]
            .map(|text| CString::new(text).expect("function names and hexadecimal digits have no NUL"));
    let words = words![
        function_name.as_c_str(),
        key.status.0,
        input_hash.as_c_str(),
        raw.info_log.as_mut(),
        raw.error_log.as_mut(),
        raw.threads_per_block.as_mut(),
    ];
    let function = FunctionId::jit_outputs.function();
    // SAFETY: `words` match the declaration and outlive the call. `do_nothing` ignores them.
    unsafe {
        action(&mut InterceptedCall::new(function, &mut Frame::from_words(words), callee, Caller::Cutape))
    };
    raw
}
