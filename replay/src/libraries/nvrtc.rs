//! NVRTC. Results come from the trace, or else from the installed library, which needs no GPU.

use std::sync::Arc;

use cutape_api::{
    Blob, Call, CallSite, HandleId, HandleKind, Include, Semantics, Status, Value, constants::NVRTC_STATUS,
};
use cutape_args::{
    CallView, FunctionId, NvrtcAddNameExpression, NvrtcCompileProgram, NvrtcCreateProgram, NvrtcGetCubin,
    NvrtcGetProgramLog, NvrtcGetProgramLogSize, NvrtcGetPtx, WithProgram,
};
use cutape_trace::resolve_includes;
use cutape_tracker::{Plan, Rejection, ensure, rejection};
use parking_lot::MutexGuard;

use super::{LibraryEmulator, set_returned_text};
use crate::{
    driver::state::DriverState,
    error::{ModelError, ModelResult},
    handler::{ForwardingFn, HandlerEntry, OutputState, handlers},
    model::{EmulateCall, Model},
    recorded::QueryResult,
};

const INVALID_INPUT: Status = Status(3);
const INVALID_PROGRAM: Status = Status(4);
const NO_NAME_EXPRESSIONS_AFTER_COMPILATION: Status = Status(8);

const MISSING_RESULT_LOG: &[u8] = b"cutape could not answer this compilation; standard error says why\0";

pub struct Nvrtc;

impl LibraryEmulator for Nvrtc {
    fn get_handlers(&self) -> &'static [HandlerEntry] {
        HANDLERS
    }

    fn get_forwarding_handler(&self) -> Option<ForwardingFn> {
        Some(handle_call)
    }

    fn get_missing_trace_error(&self) -> ModelError {
        ModelError::NeedsCompiler
    }
}

handlers! {
    NvrtcGetErrorString, Nothing => |_, call, _| {
        let name = NVRTC_STATUS.find_name(call.error()).unwrap_or("NVRTC_ERROR unknown");
        set_returned_text(call, name)
    };
}

#[derive(Clone, Copy, PartialEq)]
enum Compilation {
    NotStarted,
    /// Neither the trace nor an installed library has produced a result.
    NoResult,
    Finished,
}

pub struct Program {
    /// The `nvrtcCreateProgram` call.
    creation: Call,
    name_expressions: Vec<Arc<str>>,
    compilation: Compilation,
    /// The `nvrtcCompileProgram` call, if its result came from the trace.
    replayed_compilation: Option<Call>,
    /// The program's handle in the installed library, which exists once the trace has lacked its compilation.
    native_handle: Option<u64>,
}

fn handle_call(
    state: &mut MutexGuard<DriverState>,
    intercepted: &mut dyn EmulateCall,
    call: &mut Call,
    site: CallSite,
) -> ModelResult<OutputState> {
    if let Some(call) = NvrtcCreateProgram::of_mut(call) {
        create_program(state, call)?;
    } else if let Some(handle) = WithProgram::of(call).map(|call| call.program()) {
        let reject = || Rejection::from_handle("program", handle).with_status(INVALID_PROGRAM);
        let handle = handle.ok_or_else(reject)?;
        let program = state.libraries.programs.get_mut(&handle).ok_or_else(reject)?;
        if call.function.semantics == Semantics::Destroy {
            program.native_handle.inspect(|native_handle| intercepted.destroy_native_program(*native_handle));
            state.libraries.programs.remove(&handle);
        } else if let Some(call) = NvrtcAddNameExpression::of(call) {
            ensure!(
                program.compilation == Compilation::NotStarted,
                NO_NAME_EXPRESSIONS_AFTER_COMPILATION,
                "{handle} has already been compiled"
            );
            let expression =
                call.expression().ok_or_else(|| rejection!(INVALID_INPUT, "`expression` is null"))?;
            program.name_expressions.push(expression.clone());
        } else if program.compilation != Compilation::NoResult || !handle_log_query(call) {
            return query_compiler(state, intercepted, call, Some(handle), site);
        }
    } else {
        return query_compiler(state, intercepted, call, None, site);
    }
    commit_call(state, call, site)
}

fn commit_call(state: &mut DriverState, call: &Call, site: CallSite) -> ModelResult<OutputState> {
    state.commit(call, &Ok(Plan::default()), site).map(|()| OutputState::Pending)
}

fn create_program(state: &mut DriverState, call: &mut NvrtcCreateProgram) -> ModelResult {
    ensure!(!call.raw_program().is_null(), INVALID_PROGRAM, "`program` is null");
    ensure!(!call.source().is_null(), INVALID_INPUT, "`source` is null");
    let is_complete =
        |list: &[Value]| list.len() == call.header_count() as usize && !list.iter().any(Value::is_null);
    ensure!(
        is_complete(call.headers()) && is_complete(call.header_names()),
        INVALID_INPUT,
        "`header_count` is {}, but `headers` or `header_names` has fewer strings",
        call.header_count()
    );
    let handle = state.create_handle(call.program_mut(), HandleKind::Program)?;
    let program = Program {
        creation: Call::clone(call),
        name_expressions: Vec::new(),
        compilation: Compilation::NotStarted,
        replayed_compilation: None,
        native_handle: None,
    };
    state.libraries.programs.insert(handle, program);
    Ok(())
}

/// Supplies a log for a compilation that has no result, because wrappers unwrap the log of a failed compilation.
/// Returns false if `call` is not a query of the log.
fn handle_log_query(call: &mut Call) -> bool {
    let size_query = NvrtcGetProgramLogSize::of_mut(call).map(|call| call.set_size(MISSING_RESULT_LOG.len()));
    let text_query = NvrtcGetProgramLog::of_mut(call)
        .map(|call| call.set_output(Blob::from_plain_bytes(MISSING_RESULT_LOG)));
    size_query.or(text_query).is_some()
}

/// Handles a compilation, or a query, from the trace if possible. `handle` is the call's program, if it has one.
fn query_compiler(
    state: &mut MutexGuard<DriverState>,
    intercepted: &mut dyn EmulateCall,
    call: &mut Call,
    handle: Option<HandleId>,
    site: CallSite,
) -> ModelResult<OutputState> {
    let compiled_handle = handle.filter(|_| call.function.semantics == Semantics::Compile);
    let set_compilation = |state: &mut DriverState, compilation| {
        if let Some(program) = compiled_handle.and_then(|handle| state.libraries.programs.get_mut(&handle)) {
            program.compilation = compilation;
        }
    };
    set_compilation(state, Compilation::NoResult);
    let is_native = handle.is_some_and(|handle| state.libraries.programs[&handle].native_handle.is_some());
    let recorded = if is_native { None } else { find_recorded_result(state, call)? };
    let Some(RecordedResult { result, current_includes }) = recorded else {
        forward_call(state, intercepted, call, handle, site)?;
        set_compilation(state, Compilation::Finished);
        return Ok(OutputState::Written);
    };
    intercepted.record_includes(&current_includes);
    state.apply_recorded_result(call, result)?;
    set_compilation(state, Compilation::Finished);
    if let Some(program) = compiled_handle.and_then(|handle| state.libraries.programs.get_mut(&handle)) {
        program.replayed_compilation = Some(call.clone());
    } else if let Some(query) = NvrtcGetCubin::of(call).filter(|_| state.backend.executes_kernels) {
        register_recorded_ptx(state, intercepted, query)?;
    }
    commit_call(state, call, site)
}

/// Finds the PTX behind the recorded output of `query`. The trace has it only if the program has asked for it.
/// Otherwise the installed library compiles the source again, and its PTX is used if its cubin is identical.
fn register_recorded_ptx(
    state: &mut MutexGuard<DriverState>,
    intercepted: &dyn EmulateCall,
    query: &NvrtcGetCubin,
) -> ModelResult {
    let Some(cubin) = query.output().blob().and_then(|blob| blob.bytes.as_deref()) else { return Ok(()) };
    let mut ptx_query = Call::new(
        FunctionId::nvrtcGetPTX.function(),
        query.thread,
        vec![query.program().into(), Value::Unset],
    );
    if let Some(result) = state.find_recorded_results(&ptx_query)?.into_iter().next() {
        state.apply_recorded_result(&mut ptx_query, result)?;
        let ptx = NvrtcGetPtx::of(&ptx_query).and_then(|call| call.output().blob()?.bytes.as_deref());
        ptx.inspect(|ptx| Model::register_compiled_ptx(cubin, ptx));
    } else if Model::find_compiled_ptx(cubin).is_none()
        && let Some(program) = query.program().and_then(|handle| state.libraries.programs.get(&handle))
        && let Some(compilation) = program.replayed_compilation.clone()
    {
        let (creation, name_expressions) = (program.creation.clone(), program.name_expressions.clone());
        MutexGuard::unlocked(state, || {
            intercepted.compile_for_ptx(&creation, &name_expressions, &compilation)
        });
    }
    Ok(())
}

struct RecordedResult {
    result: QueryResult,
    /// The files that the result depends on, relative to the current include paths.
    current_includes: Vec<Include>,
}

/// Returns the recorded result of `call`, unless the compiler would now include different files.
fn find_recorded_result(state: &mut DriverState, call: &Call) -> ModelResult<Option<RecordedResult>> {
    let mut results = state.find_recorded_results(call)?;
    let compilation = NvrtcCompileProgram::of(call);
    let Some((compilation, program)) =
        compilation.and_then(|call| Some((call, state.libraries.programs.get(&call.program()?)?)))
    else {
        return Ok(results
            .into_iter()
            .next()
            .map(|result| RecordedResult { result, current_includes: Vec::new() }));
    };
    // If the included files are absent, only the include paths in the options distinguish two compilations.
    results.sort_by_cached_key(|result| {
        NvrtcCompileProgram::of(&result.to_call())
            .is_none_or(|recorded| recorded.raw_options() != compilation.raw_options())
    });
    let mut first_changed_path = None;
    for result in results {
        match resolve_includes(&program.creation, call, &result.to_call()) {
            Ok(current_includes) => return Ok(Some(RecordedResult { result, current_includes })),
            Err(path) => _ = first_changed_path.get_or_insert(path),
        }
    }
    if let Some(path) = first_changed_path {
        state.backend.provider.check_changed_include(&mut state.backend, path)?;
    }
    Ok(None)
}

/// Runs `call` in the installed library, with `state` unlocked.
fn forward_call(
    state: &mut MutexGuard<DriverState>,
    intercepted: &mut dyn EmulateCall,
    call: &mut Call,
    handle: Option<HandleId>,
    site: CallSite,
) -> ModelResult {
    let program = handle.map(|handle| &state.libraries.programs[&handle]);
    let mut native_handle = program.and_then(|program| program.native_handle);
    // OutputState of the installed compiler must not mix with recorded ones, so only a compilation creates its program.
    let to_create =
        program.filter(|_| native_handle.is_none() && call.function.semantics == Semantics::Compile);
    let to_create = to_create.map(|program| (program.creation.clone(), program.name_expressions.clone()));
    let status = MutexGuard::unlocked(state, || {
        if let Some((creation, name_expressions)) = to_create {
            native_handle = intercepted.create_native_program(&creation, &name_expressions);
        }
        (native_handle.is_some() == handle.is_some())
            .then(|| intercepted.forward_to_compiler(native_handle))
            .flatten()
    });
    if let Some(program) = handle.and_then(|handle| state.libraries.programs.get_mut(&handle)) {
        program.native_handle = native_handle;
    }
    call.status = status.ok_or_else(|| state.explain_missing_result(call, site))?;
    Ok(())
}
