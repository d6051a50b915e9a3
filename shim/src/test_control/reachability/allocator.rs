//! Tracks the heap blocks of the program's own files, by redirecting their imports of the C allocator.
//!
//! The shim does not export `malloc`, so a process that runs no test is unaffected. Each new block is zeroed, so that
//! the words of a freed block do not reappear in a live one.

use std::{
    ffi::{c_int, c_void},
    ops::Range,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{block_table::BlockTable, roots::is_program_file};
use crate::loader::{
    elf::{self, LoadedFile},
    imports,
    libdl::LibraryHandle,
};

/// The C library maps new pages, which are zero, for a block of this size.
const MIN_MAPPED_SIZE: usize = 32 << 20;
/// From this size `calloc` is faster than `malloc` and a fill, because it skips new pages.
const MIN_CALLOC_SIZE: usize = 4096;

static BLOCKS: LazyLock<BlockTable> = LazyLock::new(BlockTable::new);
static IS_ENABLED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_enabled() -> bool {
    IS_ENABLED.load(Ordering::Relaxed)
}

pub fn find_block(address: usize) -> Option<Range<usize>> {
    is_enabled().then(|| BLOCKS.find_block(address))?
}

/// Redirects the loaded files, unless the executable has its own definition or stub of an allocator function. The
/// shim's calls of that function could then return to a replacement.
pub fn enable() {
    extern "C" fn disable_in_forked_child() {
        IS_ENABLED.store(false, Ordering::Relaxed);
    }

    let is_next_definition = |function: &Replacement| {
        LibraryHandle::NEXT.find_symbol(function.name) == Some(function.original as usize)
    };
    if list_replacements().iter().all(is_next_definition) && !IS_ENABLED.swap(true, Ordering::Relaxed) {
        // SAFETY: the handler only stores to an atomic, and a preloaded library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(disable_in_forked_child)) };
        elf::visit_loaded_files(redirect_file);
    }
}

/// Redirects the file that contains `address`, before its constructors run. It does nothing unless [`enable`] has run.
pub fn track_new_file(address: usize) {
    if is_enabled() {
        elf::find_in_files(&mut |file| file.contains_address(address).then(|| redirect_file(&file)));
    }
}

struct Replacement {
    name: &'static std::ffi::CStr,
    original: *const (),
    entry_point: *const (),
}

fn list_replacements() -> [Replacement; 6] {
    let create = |name, original, entry_point| Replacement { name, original, entry_point };
    [
        create(c"malloc", libc::malloc as _, track_malloc as _),
        create(c"calloc", libc::calloc as _, track_calloc as _),
        create(c"realloc", libc::realloc as _, track_realloc as _),
        create(c"aligned_alloc", libc::aligned_alloc as _, track_aligned_alloc as _),
        create(c"posix_memalign", libc::posix_memalign as _, track_posix_memalign as _),
        create(c"free", libc::free as _, track_free as _),
    ]
}

fn redirect_file(file: &LoadedFile) {
    if !is_program_file(file) {
        return;
    }
    let replacements = list_replacements();
    let find_replacement =
        |name: &str| replacements.iter().find(|function| function.name.to_bytes() == name.as_bytes());
    for import in file.get_imports(|name| find_replacement(name).is_some()) {
        if let Some(function) = find_replacement(&import.name) {
            // SAFETY: `file` is loaded, and the entry point has the signature of the function that it replaces. After
            // a failure the file's blocks are not scanned, so what they refer to is reported as a leak.
            _ = unsafe { imports::write_slot(&import, function.entry_point as usize) };
        }
    }
}

/// Adds `block` to `BLOCKS`, and zeroes it from the offset `initialized_size`. Returns `block`.
///
/// # Safety
/// `block` must be null or a live block of the C allocator, in which only `initialized_size` bytes are in use.
#[inline]
unsafe fn insert_block(block: *mut c_void, initialized_size: usize) -> *mut c_void {
    if !block.is_null() && is_enabled() {
        // SAFETY: by this function's contract, and the caller of the allocator may write all of the usable size.
        unsafe {
            let size = libc::malloc_usable_size(block);
            if initialized_size < size && size < MIN_MAPPED_SIZE {
                block.byte_add(initialized_size).cast::<u8>().write_bytes(0, size - initialized_size);
            }
            BLOCKS.insert(block.addr(), size);
        }
    }
    block
}

#[inline]
fn remove_block(block: *mut c_void) {
    if is_enabled() {
        BLOCKS.remove(block.addr());
    }
}

extern "C" fn track_malloc(size: usize) -> *mut c_void {
    if size < MIN_CALLOC_SIZE {
        // SAFETY: the block is new.
        unsafe { insert_block(libc::malloc(size), 0) }
    } else {
        track_calloc(1, size)
    }
}

extern "C" fn track_calloc(count: usize, element_size: usize) -> *mut c_void {
    // SAFETY: the block is new.
    unsafe { insert_block(libc::calloc(count, element_size), usize::MAX) }
}

extern "C" fn track_aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the block is new.
    unsafe { insert_block(libc::aligned_alloc(alignment, size), 0) }
}

/// # Safety
/// The arguments must be valid for `posix_memalign`.
unsafe extern "C" fn track_posix_memalign(output: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    // SAFETY: by this function's contract, and a successful call has stored a new block in `output`.
    unsafe {
        let status = libc::posix_memalign(output, alignment, size);
        if status == 0 {
            insert_block(*output, 0);
        }
        status
    }
}

/// # Safety
/// The arguments must be valid for `realloc`.
unsafe extern "C" fn track_realloc(old_block: *mut c_void, size: usize) -> *mut c_void {
    // Another thread may get the old address as soon as `realloc` has moved the block.
    remove_block(old_block);
    // SAFETY: by this function's contract. If `realloc` fails, the old block is still live.
    unsafe {
        let old_size = libc::malloc_usable_size(old_block);
        let new_block = libc::realloc(old_block, size);
        insert_block(if new_block.is_null() && size != 0 { old_block } else { new_block }, old_size);
        new_block
    }
}

/// # Safety
/// `block` must be valid for `free`.
unsafe extern "C" fn track_free(block: *mut c_void) {
    remove_block(block);
    // SAFETY: by this function's contract.
    unsafe { libc::free(block) }
}
