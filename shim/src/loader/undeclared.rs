//! Entry points for functions that are newer than the table.
//!
//! While recording, such an entry point logs the function's name and status. With the model, it reports the
//! function as unsupported.

use std::{collections::BTreeSet, ffi::CStr, sync::LazyLock};

use cutape_api::{
    Function, Library, find_or_intern_function,
    proc_address::{self, ResolveError, TABLE_VERSION},
};
use cutape_args::FunctionId;
use cutape_diagnostics::{Severity, report};
use cutape_trace::Trace;

use super::{
    definitions, elf,
    libdl::{LibraryHandle, get_address_info, is_in_shim},
};
use crate::settings::SETTINGS;

/// The library that would export `name`, unless the table has that function.
pub fn get_library(name: &str) -> Option<Library> {
    Library::from_function_name(name).filter(|_| cutape_api::find_function(name).is_none())
}

/// An entry point that logs a call of `name` and forwards it. `None` if `definition` is not in NVIDIA's library.
///
/// # Safety
/// `definition` must be the address of a function.
pub unsafe fn wrap_definition(name: &str, definition: usize) -> Option<usize> {
    let library = get_library(name)?;
    get_address_info(definition).filter(|info| elf::is_file_of(library, &info.path))?;
    let Some(function) = find_or_intern_function(name) else {
        report(Severity::LostRecording, format_args!("cannot record {name}: too many undeclared functions"));
        return None;
    };
    // SAFETY: by this function's contract, as an undeclared function has no signature to match.
    unsafe { definitions::wrap_definition(function, definition) }
}

/// Returns the result of `dlsym(handle, name)` for the code at `return_address`, or `None` to use libc's result.
///
/// # Safety
/// `handle` must be one that `dlsym` accepts.
pub unsafe fn find_symbol(handle: usize, name: &CStr, return_address: usize) -> Option<usize> {
    let function_name = name.to_str().ok()?;
    let library = get_library(function_name)?;
    // SAFETY: by this function's contract.
    let scope = unsafe { LibraryHandle::from_raw(handle) };
    let is_global = handle == libc::RTLD_DEFAULT as usize || scope == LibraryHandle::NEXT;
    if SETTINGS.model_config.is_some() {
        let is_shim = is_global
            || scope
                .find_symbol(&definitions::get_c_name(FunctionId::cuInit.function()))
                .is_some_and(is_in_shim);
        // Other libraries have names of the same form, such as `cuFileRead`.
        let is_foreign = |address| elf::is_in_other_library(library, address);
        (is_shim && !scope.find_symbol(name).is_some_and(is_foreign)).then_some(())?;
        let exists = TRACE_SUMMARY.function_names.contains(function_name)
            || (library == Library::Driver && TRACE_SUMMARY.has_newer_driver);
        return definitions::get_stub(exists.then(|| find_or_intern_function(function_name))??);
    }
    SETTINGS.has_recorder().then_some(())?;
    // The default scope of a plugin includes its own dependencies.
    let find_in_caller = || {
        LibraryHandle::find_loaded(&get_address_info(return_address).filter(|_| is_global)?.path)?
            .find_symbol(name)
    };
    // SAFETY: the loader has resolved the function's name to this address.
    unsafe { wrap_definition(function_name, scope.find_symbol(name).or_else(find_in_caller)?) }
}

/// Returns the undeclared function that the recorded driver would return for `cuGetProcAddress(symbol, version)`.
/// This lookup is for a run with no GPU.
pub fn resolve_proc_address(symbol: &str, version: i32) -> Option<&'static Function> {
    let is_unknown = proc_address::resolve_symbol(symbol, version, false).err()
        == Some(ResolveError::UnknownName)
        && cutape_api::find_function(symbol).is_none();
    (is_unknown || version > TABLE_VERSION).then_some(())?;
    let recorded_name =
        TRACE_SUMMARY.function_names.iter().copied().find(|name| name.split('_').next() == Some(symbol));
    find_or_intern_function(
        recorded_name.or((is_unknown && TRACE_SUMMARY.has_newer_driver).then_some(symbol))?,
    )
}

/// The information in the model's trace about undeclared functions.
#[derive(Default)]
struct TraceSummary {
    function_names: BTreeSet<&'static str>,
    /// Whether the recorded driver is newer than the table. Such a driver may export any name, and a program that
    /// looks up all its functions at startup needs each to exist.
    has_newer_driver: bool,
}

/// The trace is read only by a process that looks up an undeclared function. The model reports a trace that cannot be read.
static TRACE_SUMMARY: LazyLock<TraceSummary> = LazyLock::new(|| {
    let read_trace = || {
        let trace = Trace::open(SETTINGS.get_valid_model_config()?.trace.as_ref()?).ok()?;
        Some(TraceSummary {
            function_names: trace.find_undeclared_functions().ok()?,
            has_newer_driver: trace
                .read_profile()
                .ok()?
                .is_some_and(|profile| profile.driver_version > TABLE_VERSION),
        })
    };
    read_trace().unwrap_or_default()
});
