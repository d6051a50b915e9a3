//! Tells the recorder and the leak check which threads are the program's, by interposing on `pthread_create`.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    mem::transmute,
};

use super::libdl::{LibcFunction, is_in_shim};
use crate::{dispatch::is_in_library_call, settings::SETTINGS, test_control::reachability};

/// A thread may end by unwinding, through `pthread_exit` or cancellation.
type StartRoutine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;
type PthreadCreate = unsafe extern "C" fn(*mut c_void, *const c_void, StartRoutine, *mut c_void) -> c_int;

/// It is resolved at load, because `dlsym` takes the loader's lock.
pub static LIBC_PTHREAD_CREATE: LibcFunction = LibcFunction::new(c"pthread_create");

thread_local! {
    static IS_LIBRARY_THREAD: Cell<bool> = const { Cell::new(false) };
}

struct ThreadStart {
    routine: StartRoutine,
    argument: *mut c_void,
    is_library_thread: bool,
}

/// # Safety
/// `start` must come from `Box::into_raw` of a `ThreadStart`, whose routine accepts its argument.
unsafe extern "C-unwind" fn start_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: by this function's contract. The box is dropped first, so that an unwind skips no destructor.
    let ThreadStart { routine, argument, is_library_thread } =
        *unsafe { Box::from_raw(start.cast::<ThreadStart>()) };
    if !is_library_thread {
        reachability::register_current_thread();
    } else if SETTINGS.has_recorder() {
        IS_LIBRARY_THREAD.set(true);
        cutape_recorder::register_library_thread();
    }
    // SAFETY: by this function's contract.
    unsafe { routine(argument) }
}

/// # Safety
/// The arguments must be valid for libc's `pthread_create`.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    let is_library_thread = (SETTINGS.has_recorder() || reachability::is_enabled())
        && (is_in_library_call() || IS_LIBRARY_THREAD.get() || is_in_shim(routine as usize));
    // SAFETY: the address is that of libc's function, and the arguments are valid by this function's contract. A
    // new thread owns `start`, and no thread does if the call fails.
    unsafe {
        let create = transmute::<usize, PthreadCreate>(LIBC_PTHREAD_CREATE.get_address());
        if !is_library_thread {
            cutape_recorder::record_program_thread();
            if !reachability::is_enabled() {
                return create(thread, attributes, routine, argument);
            }
        }
        let start = Box::into_raw(Box::new(ThreadStart { routine, argument, is_library_thread }));
        let status = create(thread, attributes, start_thread, start.cast());
        if status != 0 {
            drop(Box::from_raw(start));
        }
        status
    }
}
