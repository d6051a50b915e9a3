//! The cuBLASLt emulator. It shares its statuses, its version and their query functions with cuBLAS.

mod descriptors;
mod matmul;

use cutape_api::{Call, HandleKind, Status, Value};
use cutape_args::{CallView, CublasLtMatmul};
use cutape_tracker::ensure;

use super::{
    LibraryEmulator,
    cublas::{INVALID_VALUE, VERSION, check_creation, prepare_with_handle},
    emulated, handle_object_call, recorded_or,
};
use crate::{
    computed::Job,
    driver::state::DriverState,
    error::{ModelError, ModelResult},
    handler::{HandlerEntry, accept_call, handlers},
};

const MAX_LOG_LEVEL: i32 = 6;

pub struct CublasLt;

impl LibraryEmulator for CublasLt {
    fn get_handlers(&self) -> &'static [HandlerEntry] {
        HANDLERS
    }

    fn prepare_job(&self, state: &mut DriverState, call: &Call) -> ModelResult<Job> {
        let call = CublasLtMatmul::of(call).ok_or(ModelError::NeedsTrace)?;
        prepare_with_handle(state, call, call.handle(), |reader| matmul::build_job(reader, call))
    }
}

handlers! {
    CublasLtMatmul, Nothing => accept_call;
    CublasLtGetVersion, Nothing => recorded_or!(|call| {
        call.status = Status(VERSION);
        Ok(())
    });
    CublasLtCreate, Nothing => emulated!(|state, call| {
        check_creation(state, call, call.raw_handle().is_null())?;
        state.create_handle(call.handle_mut(), HandleKind::Lt).map(drop)
    });
    CublasLtDestroy, Nothing => |state, call, site| {
        ensure!(!call.raw_handle().is_null(), INVALID_VALUE, "`handle` is null");
        handle_object_call(state, call, site)
    };
    // The emulator writes no log.
    CublasLtLoggerSetLevel, Nothing => emulated!(|_, call| {
        let (level, levels) = (call.level(), 0..=MAX_LOG_LEVEL);
        ensure!(levels.contains(&level), INVALID_VALUE, "`level` is {level}; the range is {levels:?}");
        Ok(())
    });
    CublasLtLoggerSetMask | CublasLtLoggerOpenFile | CublasLtLoggerForceDisable, Nothing => emulated!(|_, _| Ok(()));
    CublasLtMatmulDescCreate, Nothing => emulated!(|state, call| {
        descriptors::create_descriptor(state, call.matmul_mut(), HandleKind::Matmul)
    });
    CublasLtMatrixLayoutCreate, Nothing => emulated!(|state, call| {
        descriptors::create_descriptor(state, call.layout_mut(), HandleKind::Layout)
    });
    CublasLtMatmulPreferenceCreate, Nothing => emulated!(|state, call| {
        descriptors::create_descriptor(state, call.preference_mut(), HandleKind::Preference)
    });
    // Destroying a null descriptor succeeds.
    CublasLtMatmulDescDestroy | CublasLtMatrixLayoutDestroy | CublasLtMatmulPreferenceDestroy, Nothing =>
        |state, call, site| match call.args[..] {
            [Value::Null] => Ok(()),
            _ => handle_object_call(state, call, site),
        };
    CublasLtAttributeSetter, Nothing => emulated!(|state, call| descriptors::validate_attribute(&state.tracker, call));
    CublasLtAttributeGetter, Nothing => emulated!(|state, call| descriptors::query_attribute(&state.tracker, call));
    CublasLtHeuristicQuery, Nothing => emulated!(|state, call| matmul::query_heuristic(&state.tracker, call));
}
