//! The cuBLAS emulator. The order of the checks and each status are those of cuBLAS 13.1 on an H200.

pub mod gemm;
pub mod operands;
pub mod types;
mod vectors;

use std::fmt::Display;

use cutape_api::{Call, HandleId, HandleKind, Library, Status, constants::CUBLAS_STATUS};
use cutape_args::{CallView, CublasGemm, CublasGemv, CublasVectorRoutine, FunctionId};
use cutape_tracker::{Rejection, ensure, rejection};

use super::{LibraryEmulator, emulated, handle_object_call, recorded_or, set_returned_text};
use crate::{
    computed::Job,
    driver::state::DriverState,
    error::{ModelError, ModelResult},
    handler::{HandlerEntry, accept_call, handlers, set_output},
};
use operands::OperandReader;

pub const NOT_INITIALIZED: Status = Status(1);
pub const INVALID_VALUE: Status = Library::Cublas.info().invalid_value;
const MAPPING_ERROR: Status = Status(11);
pub const EXECUTION_FAILED: Status = Status(13);
pub const NOT_SUPPORTED: Status = Status(15);

const VERSION_COMPONENTS: [i32; 3] = [13, 1, 0];
pub const VERSION: i32 = VERSION_COMPONENTS[0] * 10_000 + VERSION_COMPONENTS[1] * 100 + VERSION_COMPONENTS[2];
const RUNTIME_VERSION: i32 = 13_000;
/// A flag that may be combined with any `cublasMath_t`.
const DISALLOW_REDUCED_PRECISION_REDUCTION: u64 = 16;
const UNRECOGNIZED_STATUS: &str = "unrecognized status";

pub struct Cublas;

impl LibraryEmulator for Cublas {
    fn get_handlers(&self) -> &'static [HandlerEntry] {
        HANDLERS
    }

    fn prepare_job(&self, state: &mut DriverState, call: &Call) -> ModelResult<Job> {
        if let Some(call) = CublasGemm::of(call) {
            prepare_with_handle(state, call, call.handle(), |reader| gemm::build_job(reader, call))
        } else if let Some(call) = CublasGemv::of(call) {
            prepare_with_handle(state, call, call.handle(), |reader| vectors::build_gemv_job(reader, call))
        } else {
            let call = CublasVectorRoutine::of(call).ok_or(ModelError::NeedsTrace)?;
            prepare_with_handle(state, call, call.handle(), |reader| vectors::build_job(reader, call))
        }
    }
}

// The tracker stores the value that a setter is given, so the handler of a setter only validates.
handlers! {
    CublasGemm | CublasGemv | CublasVectorRoutine, Nothing => accept_call;
    CublasGetVersionV2, Nothing => recorded_or!(|call| set_output!(call.set_version(VERSION)));
    CublasGetProperty | CublasLtGetProperty, Nothing => recorded_or!(|call| {
        let component = *VERSION_COMPONENTS.get(call.property() as usize)
            .ok_or_else(|| rejection!(INVALID_VALUE, "`property` is {}; the range is 0..=2", call.property()))?;
        set_output!(call.set_value(component))
    });
    CublasGetCudartVersion | CublasLtGetCudartVersion, Nothing => recorded_or!(|call| {
        call.status = Status(RUNTIME_VERSION);
        Ok(())
    });
    CublasCreateV2, Nothing => emulated!(|state, call| {
        check_creation(state, call, call.raw_handle().is_null())?;
        state.create_handle(call.handle_mut(), HandleKind::Blas).map(drop)
    });
    CublasDestroyV2 | CublasSetStreamV2 | CublasGetStreamV2, Nothing => |state, call, site| {
        handle_object_call(state, call, site)
    };
    CublasSetPointerModeV2, Nothing => emulated!(|_, call| {
        validate_mode(call.handle(), call.pointer_mode(), matches!(call.pointer_mode(), 0 | 1))
    });
    CublasSetAtomicsMode, Nothing => emulated!(|_, call| {
        validate_mode(call.handle(), call.atomics_mode(), call.atomics_mode() <= 1)
    });
    CublasSetMathMode, Nothing => emulated!(|_, call| {
        let mode = call.math_mode() & !DISALLOW_REDUCED_PRECISION_REDUCTION;
        validate_mode(call.handle(), call.math_mode(), matches!(mode, 0..=5 | 8))
    });
    CublasSetSmCountTarget, Nothing => emulated!(|state, call| {
        get_handle(call.handle())?;
        let max_count = state.get_current_device(call)?.get_attribute("MULTIPROCESSOR_COUNT");
        let count = i64::from(call.sm_count());
        let is_valid = (0..=max_count as i64).contains(&count);
        ensure!(is_valid, INVALID_VALUE, "`sm_count` is {count}; the range is 0..={max_count}");
        Ok(())
    });
    CublasSetWorkspaceV2, Nothing => emulated!(|_, call| get_handle(call.handle()).map(drop));
    CublasGetPointerModeV2, Nothing => emulated!(|state, call| {
        let mode = OperandReader::new(state, call.handle())?.get_setting(FunctionId::cublasSetPointerMode_v2);
        set_output!(call.set_pointer_mode(mode))
    });
    CublasGetMathMode, Nothing => emulated!(|state, call| {
        let mode = OperandReader::new(state, call.handle())?.get_setting(FunctionId::cublasSetMathMode);
        set_output!(call.set_math_mode(mode))
    });
    CublasGetAtomicsMode, Nothing => emulated!(|state, call| {
        let mode = OperandReader::new(state, call.handle())?.get_setting(FunctionId::cublasSetAtomicsMode);
        set_output!(call.set_atomics_mode(mode))
    });
    CublasGetSmCountTarget, Nothing => emulated!(|state, call| {
        let count = OperandReader::new(state, call.handle())?.get_setting(FunctionId::cublasSetSmCountTarget);
        set_output!(call.set_sm_count(count))
    });
    CublasGetStatusName | CublasLtGetStatusName, Nothing => |_, call, _| {
        let name = CUBLAS_STATUS.find_name(call.error()).unwrap_or(UNRECOGNIZED_STATUS);
        set_returned_text(call, name)
    };
    CublasGetStatusString | CublasLtGetStatusString, Nothing => |_, call, _| {
        let description = describe_status(call.error());
        set_returned_text(call, description)
    };
}

fn validate_mode(handle: Option<HandleId>, mode: impl Display, is_valid: bool) -> ModelResult {
    get_handle(handle)?;
    ensure!(is_valid, INVALID_VALUE, "the mode is {mode}, which is not a member of its enum");
    Ok(())
}

pub fn get_handle(handle: Option<HandleId>) -> ModelResult<HandleId> {
    Ok(handle.ok_or_else(|| Rejection::from_handle("cuBLAS", None).with_status(NOT_INITIALIZED))?)
}

/// The checks of `cublasCreate` and `cublasLtCreate`, which also bind a context.
pub fn check_creation(state: &mut DriverState, call: &Call, is_output_null: bool) -> ModelResult {
    ensure!(!is_output_null, INVALID_VALUE, "`handle` is null");
    state.ensure_no_fault(NOT_INITIALIZED)?;
    state.bind_runtime_context(call)
}

/// Runs `build_job` between the checks that all routines share.
pub fn prepare_with_handle(
    state: &mut DriverState,
    call: &Call,
    handle: Option<HandleId>,
    build_job: impl FnOnce(OperandReader) -> ModelResult<Job>,
) -> ModelResult<Job> {
    get_handle(handle)?;
    state.bind_runtime_context(call)?;
    let job = build_job(OperandReader::new(state, handle)?)?;
    if !matches!(job, Job::NoOp) {
        state.ensure_no_fault(EXECUTION_FAILED)?;
    }
    Ok(job)
}

fn describe_status(status: i32) -> &'static str {
    match status {
        0 => "success",
        1 => "the library was not initialized",
        3 => "the resource allocation failed",
        7 => "an unsupported value or parameter was passed to the function",
        8 => "the function requires an architectural feature absent from the device",
        11 => "an access to GPU memory space failed",
        13 => "the function failed to launch on the GPU",
        14 => "an internal operation failed",
        15 => "the requested functionality is not supported",
        16 => "the license check failed",
        _ => UNRECOGNIZED_STATUS,
    }
}
