//! Finds the real definition that each entry point forwards to, and assigns the dynamic entry points.

use std::{
    ffi::CString,
    sync::{
        LazyLock, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use cutape_api::{FUNCTIONS, Function, Library, proc_address};
use cutape_diagnostics::{Severity, report};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::{
    device_output,
    elf::{self, Importer},
    libdl::{LibraryHandle, get_address_info, is_outside_shim},
    undeclared,
};
use crate::abi::exports::{DYNAMIC_ENTRY_COUNT, get_dynamic_entry_address, get_export_address};

/// The function that an entry point implements.
#[derive(Clone, Copy)]
pub struct Entry {
    pub function: &'static Function,
    /// The definition that a dynamic entry point is bound to. `None` for an export or a stub.
    pub definition: Option<usize>,
}

/// Identifies a dynamic entry point. Undeclared functions share one index, so the key has the name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EntryKey {
    name: &'static str,
    definition: Option<usize>,
}

/// The real definition of each driver function, by function index. 0 until it is found.
static DRIVER_DEFINITIONS: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; _];
/// The library in which a driver function was first found.
static DRIVER_LIBRARY: OnceLock<LibraryHandle> = OnceLock::new();
static DYNAMIC_ENTRIES: [OnceLock<Entry>; DYNAMIC_ENTRY_COUNT] = [const { OnceLock::new() }; _];
/// Maps to indices in `DYNAMIC_ENTRIES`, which are out of range once it is full.
static DYNAMIC_ENTRY_INDICES: LazyLock<Mutex<FxHashMap<EntryKey, usize>>> = LazyLock::new(Mutex::default);

pub fn get_c_name(function: &Function) -> CString {
    CString::new(function.name).expect("a function name has no NUL")
}

/// The exports have the entry indices below `FUNCTIONS.len()`, and the dynamic entry points follow them.
pub fn get_entry(entry_index: usize) -> Entry {
    match entry_index.checked_sub(FUNCTIONS.len()) {
        None => Entry { function: &FUNCTIONS[entry_index], definition: None },
        Some(index) => {
            *DYNAMIC_ENTRIES[index].get().expect("a dynamic entry is set before its address is returned")
        }
    }
}

/// Returns `definition` unless it is in the shim or is a link stub, and prevents its library from being unloaded.
///
/// # Safety
/// If `definition` is in a loaded file, it must be the address of a function.
unsafe fn pin_definition(function: &Function, definition: usize) -> Option<usize> {
    /// The body of a link stub. A process has link stubs if it inherits the `LD_PRELOAD` of a `cutape` command.
    const UD2: [u8; 2] = [0x0f, 0x0b];
    // SAFETY: by this function's contract, `definition` points to readable code.
    (is_outside_shim(definition) && unsafe { (definition as *const [u8; 2]).read() } != UD2).then_some(())?;
    let path = get_address_info(definition)?.path;
    if let Some(library) = LibraryHandle::find_loaded(&path).filter(|_| function.library == Library::Driver) {
        _ = DRIVER_LIBRARY.set(library);
    }
    if elf::is_file_of(Library::Driver, &path) {
        device_output::register_driver(definition);
    }
    Some(definition)
}

fn find_in_scope(scope: LibraryHandle, function: &Function) -> Option<usize> {
    // SAFETY: the loader has resolved the function's name to this address.
    unsafe { pin_definition(function, scope.find_symbol(&get_c_name(function))?) }
}

/// Finds `function` in the file that contains `address`, or in a dependency of that file.
pub fn find_in_same_library(address: usize, function: &Function) -> Option<usize> {
    find_in_scope(LibraryHandle::find_loaded(&get_address_info(address)?.path)?, function)
}

/// Finds `function` in the newest major version of its library that is loaded.
fn find_in_any_version(function: &Function) -> Option<usize> {
    let info = function.library.info();
    let sonames = info
        .major_versions
        .iter()
        .filter_map(|major| CString::new(format!("{}.{major}", info.file_stem)).ok());
    sonames
        .filter_map(|soname| LibraryHandle::find_loaded(&soname))
        .find_map(|scope| find_in_scope(scope, function))
}

/// Finds the definition that the code at `return_address` would have bound to without the shim.
pub fn find_linked(function: &Function, return_address: usize) -> Option<usize> {
    #[derive(PartialEq, Eq, Hash)]
    struct CacheKey {
        function_index: usize,
        /// A return address, or the base of its file: a framework registers kernels from thousands of call sites.
        caller_address: usize,
    }

    /// Each plugin has its own dependencies, so two callers may use two versions of one library.
    static CACHE: LazyLock<RwLock<FxHashMap<CacheKey, usize>>> = LazyLock::new(RwLock::default);

    if function.library == Library::Driver {
        return find_in_driver(function, return_address);
    }
    let create_key = |caller_address| CacheKey { function_index: function.index, caller_address };
    // Nothing waits for the lock, which may stay locked in a forked child.
    let find_cached = |caller_address| CACHE.try_read()?.get(&create_key(caller_address)).copied();
    find_cached(return_address).or_else(|| {
        let Importer { base, needed_soname } = elf::find_importer(return_address, function.library)
            .unwrap_or(Importer { base: return_address, needed_soname: None });
        let definition =
            find_cached(base).or_else(|| find_in_needed_version(function, return_address, needed_soname))?;
        if let Some(mut cache) = CACHE.try_write() {
            cache.extend([return_address, base].map(|address| (create_key(address), definition)));
        }
        Some(definition)
    })
}

/// A process has one driver, so all callers share each definition.
fn find_in_driver(function: &Function, return_address: usize) -> Option<usize> {
    let cached = &DRIVER_DEFINITIONS[function.index];
    if cached.load(Ordering::Relaxed) == 0 {
        let definition = find_in_scope(LibraryHandle::NEXT, function)
            .or_else(|| find_in_scope(*DRIVER_LIBRARY.get()?, function))
            .or_else(|| find_in_same_library(return_address, function))
            .or_else(|| find_in_any_version(function))?;
        cached.store(definition, Ordering::Relaxed);
    }
    Some(cached.load(Ordering::Relaxed))
}

/// Symbol versions bind a caller to the library `needed_soname`, unless another preloaded library interposes.
fn find_in_needed_version(
    function: &Function,
    return_address: usize,
    needed_soname: Option<CString>,
) -> Option<usize> {
    let global_definition = find_in_scope(LibraryHandle::NEXT, function);
    global_definition
        .filter(|address| elf::is_in_other_library(function.library, *address))
        .or_else(|| find_in_scope(LibraryHandle::find_loaded(&needed_soname?)?, function))
        .or(global_definition)
        .or_else(|| find_in_same_library(return_address, function))
        .or_else(|| find_in_any_version(function))
}

/// Returns an entry point that records a call and forwards it to `definition`. `None` if `definition` is in the
/// shim or is a link stub, or if no entry point is left.
///
/// # Safety
/// `definition` must be the address of a definition of `function`.
pub unsafe fn wrap_definition(function: &'static Function, definition: usize) -> Option<usize> {
    let has_export = function.library == Library::Driver && function.is_in_table();
    let key = EntryKey { name: function.name, definition: Some(definition) };
    // Pinning searches a library's symbols, and some programs look a function up for each call.
    if has_export && DRIVER_DEFINITIONS[function.index].load(Ordering::Relaxed) == definition {
        return Some(get_export_address(function));
    } else if let Some(&index) = DYNAMIC_ENTRY_INDICES.lock().get(&key) {
        return DYNAMIC_ENTRIES.get(index).map(|_| get_dynamic_entry_address(index));
    }
    // SAFETY: by this function's contract.
    unsafe { pin_definition(function, definition) }?;
    if has_export && find_linked(function, 0) == Some(definition) {
        return Some(get_export_address(function));
    }
    allocate_dynamic_entry(Entry { function, definition: Some(definition) }).or_else(|| {
        let file_stem = function.library.file_stem();
        report(Severity::LostRecording, format_args!("too many versions of {file_stem} are loaded"));
        None
    })
}

/// Returns an entry point that passes calls of `function`, which has no export, to the model.
pub fn get_stub(function: &'static Function) -> Option<usize> {
    allocate_dynamic_entry(Entry { function, definition: None })
}

fn allocate_dynamic_entry(entry: Entry) -> Option<usize> {
    let mut indices = DYNAMIC_ENTRY_INDICES.lock();
    let (key, next_index) =
        (EntryKey { name: entry.function.name, definition: entry.definition }, indices.len());
    let index = *indices.entry(key).or_insert(next_index);
    _ = DYNAMIC_ENTRIES.get(index)?.set(entry);
    Some(get_dynamic_entry_address(index))
}

/// As [`wrap_definition`], for a result of `cuGetProcAddress`.
///
/// # Safety
/// `pointer` must be what the real driver returned for `symbol`, `version` and `is_per_thread`.
pub unsafe fn wrap_driver_pointer(
    pointer: usize,
    symbol: &str,
    version: i32,
    is_per_thread: bool,
) -> Option<usize> {
    // The pointer is usually the export that the table of versions predicts.
    let expected = proc_address::resolve_symbol(symbol, version, is_per_thread).ok();
    if let Some(function) = expected.filter(|function| find_linked(function, 0) == Some(pointer)) {
        return Some(get_export_address(function));
    }
    let name = match get_address_info(pointer)?.symbol {
        Some(export_name) => export_name.into_string().ok()?,
        // A function with no exported name may have another signature than the declared `symbol`.
        None if cutape_api::find_function(symbol).is_some() => format!("{symbol}_cuda{version}"),
        None => symbol.to_owned(),
    };
    // SAFETY: `pointer` is the export called `name`, or else `name` is undeclared and implies no signature.
    unsafe {
        match cutape_api::find_function(&name) {
            Some(function) => wrap_definition(function, pointer),
            None => undeclared::wrap_definition(&name, pointer),
        }
    }
}
