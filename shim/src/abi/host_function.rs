//! Reads and replaces the host function that a call registers.
//!
//! A call for a stream passes the function and its user data as two arguments. A call for a graph node passes a
//! pointer to a [`HostFunctionParams`].

use std::mem::transmute;

use cutape_api::{Function, Status};
use cutape_args::{FunctionId, HostFunctionRegistration, Identify, StreamHostFunction};
use cutape_recorder::HostFunction;

use super::{Frame, find_param_index};

/// `CUhostFn`.
type HostFn = unsafe extern "C" fn(user_data: u64);
/// `CUstreamCallback`.
type StreamCallback = unsafe extern "C" fn(stream: u64, status: i32, user_data: u64);

/// `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct HostFunctionParams {
    function: u64,
    user_data: u64,
}

/// The indices of the integer registers that hold a call's arguments.
enum Registers {
    Stream { stream: usize, function: usize, user_data: usize },
    GraphNode { params: usize },
}

impl Registers {
    fn find(function: &'static Function) -> Self {
        let callback = find_param_index(function, HostFunctionRegistration::callback_type)
            .expect("the function registers a host function");
        let stream = find_param_index(function, StreamHostFunction::stream_type);
        match stream.zip(find_param_index(function, StreamHostFunction::data_type)) {
            Some((stream, user_data)) => Self::Stream { stream, function: callback, user_data },
            None => Self::GraphNode { params: callback },
        }
    }
}

fn takes_stream_callback(function: &Function) -> bool {
    function.id() == FunctionId::cuStreamAddCallback
}

/// Returns a closure that calls the program's host function.
///
/// # Safety
/// `frame` must hold a valid call of `function`, with a non-null host function. The closure may be called only
/// when CUDA may call that host function.
pub unsafe fn read_host_function(function: &'static Function, frame: &Frame) -> HostFunction {
    let registers = &frame.integer_registers;
    let (stream, HostFunctionParams { function: address, user_data }) = match Registers::find(function) {
        Registers::Stream { stream, function, user_data } => (
            registers[stream],
            HostFunctionParams { function: registers[function], user_data: registers[user_data] },
        ),
        Registers::GraphNode { params } => {
            // SAFETY: by this function's contract.
            (0, unsafe { (registers[params] as *const HostFunctionParams).read_unaligned() })
        }
    };
    let is_stream_callback = takes_stream_callback(function);
    // SAFETY: the program passed `address`, with the signature that `function` takes, to be called with `user_data`.
    Box::new(move |status| unsafe {
        match is_stream_callback {
            true => transmute::<u64, StreamCallback>(address)(stream, status.0, user_data),
            // The driver does not call a `CUhostFn` after a device fault.
            false if status.is_sticky() => {}
            false => transmute::<u64, HostFn>(address)(user_data),
        }
    })
}

/// The user data of the C functions that [`replace_host_function`] registers.
struct Replacement {
    host_function: HostFunction,
    is_called_once: bool,
}

/// Makes the call in `frame` register `host_function`. If `is_called_once` is false, it belongs to a graph and is
/// never freed.
///
/// # Safety
/// `frame` must hold a call of `function`. If `is_called_once` is true, the callee must call it at most once.
pub unsafe fn replace_host_function(
    function: &'static Function,
    frame: &mut Frame,
    host_function: HostFunction,
    is_called_once: bool,
) {
    unsafe extern "C" fn run_stream_callback(_stream: u64, status: i32, user_data: u64) {
        let replacement = user_data as *mut Replacement;
        // SAFETY: `user_data` is the box that is leaked below. It is freed only by its one call.
        unsafe {
            ((*replacement).host_function)(Status(status));
            if (*replacement).is_called_once {
                drop(Box::from_raw(replacement));
            }
        }
    }

    unsafe extern "C" fn run_host_fn(user_data: u64) {
        // SAFETY: `user_data` is the box that is leaked below.
        unsafe { run_stream_callback(0, Status::SUCCESS.0, user_data) }
    }

    let entry_point = if takes_stream_callback(function) {
        run_stream_callback as *const ()
    } else {
        run_host_fn as *const ()
    };
    let replacement = HostFunctionParams {
        function: entry_point as u64,
        user_data: Box::into_raw(Box::new(Replacement { host_function, is_called_once })) as u64,
    };
    let registers = &mut frame.integer_registers;
    match Registers::find(function) {
        Registers::Stream { function, user_data, .. } => {
            (registers[function], registers[user_data]) = (replacement.function, replacement.user_data)
        }
        Registers::GraphNode { params } => registers[params] = Box::into_raw(Box::new(replacement)) as u64,
    }
}
