//! The handle values that the program receives.

use cutape_api::{HandleId, HandleKind, Value};
use cutape_tracker::{SymbolTable, ensure_valid};

use crate::error::ModelResult;

/// The lowest handle value. No program has memory at these addresses.
const FIRST_HANDLE: u64 = 0x0c00_0000_0000;

/// Binds a new ID of `kind` to a handle value that has never been used.
pub fn allocate_handle(symbols: &mut SymbolTable, kind: HandleKind) -> HandleId {
    let id = symbols.allocate_handle_id(kind);
    symbols.bind_handle(id, FIRST_HANDLE | (kind as u64) << 36 | u64::from(id.number) << 4)
}

/// Allocates a handle of `kind` and stores it in `output`. Fails with `INVALID_VALUE` if `output` is null.
pub fn create_handle(
    symbols: &mut SymbolTable,
    output: &mut Value,
    kind: HandleKind,
) -> ModelResult<HandleId> {
    ensure_output(output, kind)?;
    let handle = allocate_handle(symbols, kind);
    *output = handle.into();
    Ok(handle)
}

/// Stores `existing` in `output`, or else a new handle. The driver returns one handle for repeated lookups.
pub fn reuse_or_create_handle(
    symbols: &mut SymbolTable,
    output: &mut Value,
    kind: HandleKind,
    existing: Option<HandleId>,
) -> ModelResult {
    match existing {
        Some(handle) => ensure_output(output, kind).map(|()| *output = handle.into()),
        None => create_handle(symbols, output, kind).map(drop),
    }
}

fn ensure_output(output: &Value, kind: HandleKind) -> ModelResult {
    ensure_valid!(!output.is_null(), "the output pointer for the {} handle is null", kind.label());
    Ok(())
}
