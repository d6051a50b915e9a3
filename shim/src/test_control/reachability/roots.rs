//! The roots of the scan: the static and thread-local variables of the program's own files.

use std::{collections::BTreeMap, ops::Range, sync::Mutex};

use cutape_api::Library;

use crate::loader::elf::{self, LoadedFile};

/// The files whose variables refer to freed heap blocks or to every resource: the C library, the loader and the
/// parts of NVIDIA's driver that are not a [`Library`].
const SYSTEM_FILE_PREFIXES: [&str; 4] = ["libc.so", "ld-linux", "linux-vdso", "libnvidia-"];

/// The thread-local blocks of each live thread of the program.
static THREAD_BLOCKS: Mutex<BTreeMap<libc::pthread_t, Vec<Range<usize>>>> = Mutex::new(BTreeMap::new());

/// Removes a thread from `THREAD_BLOCKS` when it ends.
struct Registration(libc::pthread_t);

impl Drop for Registration {
    fn drop(&mut self) {
        // Another thread may have held the lock when this process was forked.
        if super::is_enabled() {
            _ = THREAD_BLOCKS.lock().map(|mut blocks| blocks.remove(&self.0));
        }
    }
}

/// Whether `file` is neither the shim, nor one of NVIDIA's libraries, nor part of the C library.
pub fn is_program_file(file: &LoadedFile) -> bool {
    let path = file.get_path();
    !(file.contains_address((&raw const THREAD_BLOCKS).addr())
        || Library::ALL.into_iter().any(|library| elf::is_file_of(library, path))
        || SYSTEM_FILE_PREFIXES.iter().any(|prefix| elf::get_file_name(path).starts_with(prefix.as_bytes())))
}

/// Makes the calling thread's variables roots until it ends. A library that is loaded later is included only for a
/// thread that calls this again.
pub fn register_current_thread() {
    thread_local! {
        // SAFETY: `pthread_self` has no preconditions.
        static REGISTRATION: Registration = Registration(unsafe { libc::pthread_self() });
    }
    let mut ranges = Vec::new();
    elf::visit_loaded_files(|file| {
        ranges.extend(file.get_thread_local_block().filter(|_| is_program_file(file)))
    });
    _ = REGISTRATION
        .try_with(|thread| THREAD_BLOCKS.lock().map(|mut blocks| drop(blocks.insert(thread.0, ranges))));
}

pub fn list_roots() -> Vec<Range<usize>> {
    register_current_thread();
    let mut roots =
        Vec::from_iter(THREAD_BLOCKS.lock().iter().flat_map(|blocks| blocks.values().flatten().cloned()));
    elf::visit_loaded_files(|file| {
        roots.extend(file.get_writable_segments().filter(|_| is_program_file(file)))
    });
    roots
}
