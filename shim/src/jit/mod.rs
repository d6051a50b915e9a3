//! The outputs that the JIT compiler returns through its options: the logs, the block size and the wall time.
//!
//! They are recorded in a line after the call, looked up under `replay`, and generated under `emulate`. The
//! options of `cuLinkCreate` also receive the outputs of each later call on that link.

mod observation;
mod options;

use cutape_api::{Call, Function, HandleKind, Hash, Hasher, Library, Semantics, Status, Value};
use cutape_args::JitCall;
use cutape_diagnostics::{Severity, report};
use cutape_replay::{JitLog, Mode, Model};
use cutape_tracker::{DecodeCall, Modules};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    abi::{InterceptedCall, is_member, read_handle},
    session::Session,
    settings::{REPLAYED_TRACE, SETTINGS},
};
use observation::OutputKey;
use options::{JitOptions, JitOutputs};

/// The live links, by their `CUlinkState`.
#[derive(Default)]
pub struct LinkTable(Mutex<FxHashMap<u64, Link>>);

#[derive(Default)]
struct Link {
    /// The options of `cuLinkCreate`, if they have outputs.
    options: Option<JitOptions>,
    /// The hash of the inputs of all calls on the link so far.
    input_hash: Hash,
}

/// Whether the program's calls of `function` must go through [`forward_call`].
#[inline]
pub fn affects_function(function: &Function) -> bool {
    is_member::<JitCall>(function)
}

/// Runs `invoke`, which makes the call `intercepted`, and records or fills in its JIT outputs.
///
/// # Safety
/// The log buffers and option values of a `cuLinkCreate` must stay valid for all later calls on that link.
pub unsafe fn forward_call(intercepted: &mut InterceptedCall, invoke: impl FnOnce(&mut InterceptedCall)) {
    let (session, function) = (Session::get(), intercepted.function());
    let semantics = function.semantics;
    let link_argument =
        intercepted.find_argument(JitCall::link_type).filter(|_| semantics != Semantics::Create);
    // SAFETY: the `link` argument is a handle, except in `cuLinkCreate`.
    let link_handle = link_argument.and_then(|link| unsafe { read_handle(link, HandleKind::Link.repr()) });
    let link = link_handle.and_then(|handle| session.links.0.lock().remove(&handle));
    let Link { options: mut link_options, input_hash } = link.unwrap_or_default();
    let mut hasher = Hasher::new(function.canonical_name);
    // SAFETY: the options outlive this call only in a link, which this function's contract covers.
    let mut call_options =
        unsafe { read_options(intercepted, hasher.write_hash(input_hash)) }.filter(JitOptions::has_outputs);
    if semantics == Semantics::Destroy || (semantics == Semantics::LoadModule && call_options.is_none()) {
        return invoke(intercepted);
    }
    let (recorder, model) = (session.get_recorder(), session.get_model());
    let call = session
        .with_tracker(|tracker| intercepted.decode(tracker, Vec::new()))
        .expect("the session has created its recorder or its model");
    match Modules::get_image_argument(&call).filter(|_| semantics == Semantics::LoadModule) {
        Some(image) => _ = hasher.write_hash(image.hash),
        None => call.args.iter().for_each(|value| hash_input(value, &mut hasher)),
    }
    let input_hash = hasher.finish();

    let mut option_sets = Vec::from_iter(link_options.iter_mut().chain(&mut call_options));
    if model.is_none() {
        option_sets.iter_mut().for_each(|options| options.insert_sentinels());
    }
    // A call with no JIT options may have left its log.
    Model::take_jit_log();
    invoke(intercepted);
    let log = Model::take_jit_log();
    let status = intercepted.get_status();
    // The sets may share a buffer, so the sentinels are removed in reverse order.
    for (index, options) in option_sets.into_iter().enumerate().rev() {
        let key = OutputKey { function, status, input_hash: input_hash.with_salt(index as u64) };
        let outputs = match model {
            None => Some(options.read_outputs()),
            Some(_) if intercepted.is_injected => Some(format_emulated_outputs(&call, status, None, options)),
            Some(model) => get_model_outputs(model, &call, &key, log.as_ref(), options),
        };
        if model.is_some() {
            options.write_outputs(outputs.as_ref().unwrap_or(&options.format_outputs("", "")));
        }
        match (outputs, recorder.filter(|_| options.has_recorded_outputs())) {
            (None, _) => intercepted.replace_status(Library::Driver.internal_error()),
            (Some(outputs), Some(recorder)) => observation::log_outputs(recorder, &key, &outputs),
            (Some(_), None) => {}
        }
    }

    let (link_handle, options) = match intercepted.find_argument(JitCall::link_type) {
        // SAFETY: the `link` argument of `cuLinkCreate` points to the handle that the call has written.
        Some(output) if semantics == Semantics::Create && status == Status::SUCCESS => unsafe {
            (output.read_pointer().and_then(|link| read_handle(link, HandleKind::Link.repr())), call_options)
        },
        _ => (link_handle, link_options),
    };
    session.links.0.lock().extend(link_handle.map(|handle| (handle, Link { options, input_hash })));
}

/// Returns `None` if the call has no valid option arrays.
///
/// # Safety
/// The result may be used only while the driver may use the options, as [`JitOptions::read`] describes.
unsafe fn read_options(intercepted: &InterceptedCall, hasher: &mut Hasher) -> Option<JitOptions> {
    /// A larger `option_count` is invalid, and the arrays are not read.
    const MAX_OPTION_COUNT: u64 = 1 << 10;
    // SAFETY: by this function's contract; each argument is read as its declared type.
    unsafe {
        let count = intercepted.find_argument(JitCall::option_count_type)?.read_uint(4);
        let options = intercepted.find_argument(JitCall::options_type)?.read_pointer()?;
        let values = intercepted.find_argument(JitCall::values_type)?.read_pointer()?;
        (count <= MAX_OPTION_COUNT).then(|| JitOptions::read(options, values, count as usize, hasher))
    }
}

/// Hashes the code, the names and the numbers in `value`. Handles and pointers differ between runs.
fn hash_input(value: &Value, hasher: &mut Hasher) {
    match value {
        Value::Int(number) => _ = hasher.write_int(*number),
        Value::Text(text) => _ = hasher.write_bytes(text.as_bytes()),
        Value::Blob(blob) => _ = hasher.write_hash(blob.hash),
        _ => value.list().iter().for_each(|item| hash_input(item, hasher)),
    }
}

/// Returns the emulated or the replayed outputs. On `None`, an error has been reported.
fn get_model_outputs(
    model: &'static Model,
    call: &Call,
    key: &OutputKey,
    log: Option<&JitLog>,
    options: &JitOptions,
) -> Option<JitOutputs> {
    let is_emulated = SETTINGS.get_valid_model_config().is_some_and(|config| config.mode == Mode::Emulate);
    if is_emulated || !options.has_recorded_outputs() {
        return Some(format_emulated_outputs(call, key.status, log, options));
    }
    let (empty_outputs, name) = (options.format_outputs("", ""), key.function.name);
    if !REPLAYED_TRACE.is_format_1 {
        return observation::find_outputs(model, key, &empty_outputs).or_else(|| {
            let note = "depend on the exact bytes of its code, its options and its status";
            report(Severity::Note, format_args!("the JIT outputs of {name}, such as its logs, {note}"));
            None
        });
    }
    if key.status == Status::SUCCESS && !options.is_verbose && empty_outputs.threads_per_block.is_none() {
        return Some(empty_outputs);
    }
    let help = "help: record again on a GPU machine";
    report(
        Severity::Error,
        format_args!(
            "{name} returns JIT outputs, such as logs, that a trace in format 1 does not have\n  {help}"
        ),
    );
    None
}

/// Returns the outputs of the emulated compiler. A failure that it has not logged is described by its `status`.
fn format_emulated_outputs(
    call: &Call,
    status: Status,
    log: Option<&JitLog>,
    options: &JitOptions,
) -> JitOutputs {
    let JitLog { mut errors, warnings, summary } = log.cloned().unwrap_or_default();
    if errors.is_empty() && status != Status::SUCCESS {
        errors = format!(
            "error: {} failed with {}",
            call.function.name,
            Library::Driver.statuses().format_value(status.0)
        );
    }
    let summary = if options.is_verbose { summary } else { String::new() };
    options.format_outputs([warnings, summary].join("\n").trim(), &errors)
}
