//! Redirects linked calls of undeclared driver functions while recording.
//!
//! The shim cannot export a name that it does not know, so the loader binds such an import to the real driver.
//! This overwrites the import's slot in the global offset table with an entry point that logs the call.

use std::{
    ffi::CString,
    io,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering},
};

use cutape_api::Library;
use cutape_diagnostics::{Severity, report};

use super::{
    elf::{self, Import, PAGE_SIZE},
    libdl::LibraryHandle,
    undeclared,
};

/// Redirects the imports of all loaded files. It does nothing unless a file has been loaded since the last call.
pub fn redirect_undeclared_imports() {
    static SCANNED_LOAD_COUNT: AtomicU64 = AtomicU64::new(0);

    let load_count = elf::get_load_count();
    if SCANNED_LOAD_COUNT.swap(load_count, Ordering::Relaxed) == load_count {
        return;
    }
    let is_undeclared = |name: &str| undeclared::get_library(name) == Some(Library::Driver);
    for import in elf::find_imports(Library::Driver, is_undeclared) {
        // SAFETY: `find_imports` returned the import.
        if let Err(error) = unsafe { redirect_import(&import) } {
            report(Severity::LostRecording, format_args!("cannot record calls of {}: {error}", import.name));
        }
    }
}

/// # Safety
/// `import` must describe an import of the file at `import.path`, as `elf::find_imports` does.
unsafe fn redirect_import(import: &Import) -> io::Result<()> {
    // The handle keeps the file loaded. Its scope includes the driver that the file needs.
    let definition = LibraryHandle::find_loaded(&import.path)
        .and_then(|file| file.find_symbol(&CString::new(&*import.name).ok()?));
    // SAFETY: the loader has resolved the import's name to `address`.
    let Some(entry_point) =
        definition.and_then(|address| unsafe { undeclared::wrap_definition(&import.name, address) })
    else {
        return Ok(());
    };
    // SAFETY: the handle kept the file loaded, and the entry point has the import's signature.
    unsafe { write_slot(import, entry_point) }
}

/// Makes the calls of `import` go to `entry_point`.
///
/// # Safety
/// `import` must describe an import of a loaded file, and `entry_point` must be a function with its signature.
pub unsafe fn write_slot(import: &Import, entry_point: usize) -> io::Result<()> {
    let protect_page = |protection| {
        let page = (import.slot & !(PAGE_SIZE - 1)) as *mut libc::c_void;
        // SAFETY: the page is part of a loaded file's data, and stays readable.
        let has_failed = import.is_read_only && unsafe { libc::mprotect(page, PAGE_SIZE, protection) } != 0;
        if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    };
    protect_page(libc::PROT_READ | libc::PROT_WRITE)?;
    // SAFETY: the slot is an aligned, writable function pointer, and the entry point has the same signature.
    unsafe { AtomicUsize::from_ptr(import.slot as *mut usize) }.store(entry_point, Ordering::Release);
    protect_page(libc::PROT_READ)
}
