//! The table that maps each function to the code that emulates it.
//!
//! A handler runs after the tracker has planned the call and before it commits. The handler checks what only the
//! driver would check, and sets the outputs. It validates first and changes state last.

use std::sync::LazyLock;

use cutape_api::{Call, CallSite, Enum, FUNCTIONS, Function, Library, Semantics};
use cutape_args::{CallView, FunctionId, Identify};
use cutape_tracker::{ensure, ensure_valid, invalid_value};
use parking_lot::MutexGuard;

use crate::{
    driver::{self, state::DriverState},
    error::{ModelError, ModelResult},
    graphics::{self, CurrentOpenGl},
    libraries::{find_emulator, handle_object_call},
    model::{EmulateCall, value_waits},
    recorded::look_up_recorded,
};

/// The initialization level that a driver call requires. Each level includes the levels before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precondition {
    Nothing,
    /// `cuInit` has been called.
    Driver,
    /// The device has no sticky error.
    Device,
    /// The calling thread has a live context.
    Context,
}

pub type HandlerFn = fn(&mut DriverState, &mut Call, CallSite) -> ModelResult;

pub type InteropFn = fn(&mut DriverState, &mut Call, CallSite, CurrentOpenGl) -> ModelResult;

pub type ForwardingFn =
    fn(&mut MutexGuard<DriverState>, &mut dyn EmulateCall, &mut Call, CallSite) -> ModelResult<OutputState>;

/// Whether the outputs of a handled call have reached the program's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputState {
    /// The outputs are in the `Call`, and must still be encoded.
    Pending,
    /// A real library has written the outputs.
    Written,
}

#[derive(Clone, Copy)]
pub enum HandlerBody {
    Plain(HandlerFn),
    /// The handler also needs the calling thread's OpenGL context.
    Interop(InteropFn),
    /// The handler may unlock the state and forward the call to a real library. It commits the call itself.
    Forwarding(ForwardingFn),
}

#[derive(Clone, Copy)]
pub struct Handler {
    pub precondition: Precondition,
    pub body: HandlerBody,
}

pub struct HandlerEntry {
    pub functions: &'static [FunctionId],
    pub handler: Handler,
}

/// Declares `HANDLERS`. An entry reads `View | View, Precondition => handler;`, where each `View` is a type of
/// `cutape_args` and `handler` is a `fn(&mut DriverState, &mut View, CallSite) -> ModelResult`.
///
/// In a table that starts with `with_opengl;`, the third argument of `handler` is the calling thread's OpenGL context.
macro_rules! handlers {
    (@entry $view:ident, $precondition:ident, $body:expr) => {
        $crate::handler::HandlerEntry {
            functions: <cutape_args::$view as cutape_args::CallView>::FUNCTIONS,
            handler: $crate::handler::Handler {
                precondition: $crate::handler::Precondition::$precondition,
                body: $body,
            },
        }
    };
    (with_opengl; $($($view:ident)|+, $precondition:ident => $handler:expr;)*) => {
        pub const HANDLERS: &[$crate::handler::HandlerEntry] = &[$($($crate::handler::handlers!(
            @entry $view, $precondition, $crate::handler::HandlerBody::Interop(|state, call, _, gl| {
                $crate::handler::call_with_view::<cutape_args::$view, _>(state, call, gl, $handler)
            })
        )),+),*];
    };
    ($($($view:ident)|+, $precondition:ident => $handler:expr;)*) => {
        pub const HANDLERS: &[$crate::handler::HandlerEntry] = &[$($($crate::handler::handlers!(
            @entry $view, $precondition, $crate::handler::HandlerBody::Plain(|state, call, site| {
                $crate::handler::call_with_view::<cutape_args::$view, _>(state, call, site, $handler)
            })
        )),+),*];
    };
}
pub(crate) use handlers;

#[inline(always)]
pub fn call_with_view<V: CallView, A>(
    state: &mut DriverState,
    call: &mut Call,
    argument: A,
    handler: impl FnOnce(&mut DriverState, &mut V, A) -> ModelResult,
) -> ModelResult {
    handler(state, as_view(call), argument)
}

/// Casts `call` to a view that includes the functions of its table entry.
#[inline(always)]
pub fn as_view<V: CallView>(call: &mut Call) -> &mut V {
    V::of_mut(call).expect("a handler is registered only for the functions of its view")
}

pub fn list_entries() -> impl Iterator<Item = &'static HandlerEntry> {
    let emulators = Library::TRACED.into_iter().filter_map(find_emulator);
    let tables =
        driver::HANDLER_TABLES.iter().chain(graphics::HANDLER_TABLES).copied().chain([value_waits::HANDLERS]);
    tables.chain(emulators.map(|emulator| emulator.get_handlers())).flatten()
}

#[inline]
pub fn get_handler(function: &Function) -> Handler {
    static BY_FUNCTION_INDEX: LazyLock<Vec<Handler>> = LazyLock::new(|| {
        let mut by_id = vec![None; FUNCTIONS.len()];
        for entry in list_entries() {
            entry.functions.iter().for_each(|id| by_id[*id as usize] = Some(entry.handler));
        }
        let resolve = |function: &Function| {
            by_id[function.id() as usize].unwrap_or_else(|| get_default_handler(function))
        };
        FUNCTIONS.iter().map(resolve).collect()
    });
    // All functions that are newer than the table share one index, whichever library they belong to.
    if function.semantics == Semantics::UnknownEffects
        && let handler @ Handler { body: HandlerBody::Forwarding(_), .. } = get_default_handler(function)
    {
        return handler;
    }
    BY_FUNCTION_INDEX[function.index]
}

/// The handler of a function that no table lists.
fn get_default_handler(function: &Function) -> Handler {
    let unsupported: HandlerFn = |_, _, _| Err(ModelError::UnsupportedCall.into());
    let body = match find_emulator(function.library).and_then(|emulator| emulator.get_forwarding_handler()) {
        Some(forward) if function.semantics != Semantics::Untracked => HandlerBody::Forwarding(forward),
        _ => HandlerBody::Plain(find_generic_handler(function.semantics).unwrap_or(unsupported)),
    };
    let precondition =
        if function.library == Library::Driver { Precondition::Device } else { Precondition::Nothing };
    Handler { precondition, body }
}

pub fn find_generic_handler(semantics: Semantics) -> Option<HandlerFn> {
    use Semantics::*;
    match semantics {
        Copy | Fill | Synchronize | Query | RecordEvent | WaitEvent | LaunchGraph | LibraryKernel => {
            Some(accept_call)
        }
        RecordedQuery | Create | Set | Append => Some(look_up_recorded),
        SetStream | GetStream | Destroy => Some(handle_object_call),
        _ => None,
    }
}

/// The handler of a call that the tracker's plan describes completely.
pub fn accept_call<V>(_: &mut DriverState, _: &mut V, _: CallSite) -> ModelResult {
    Ok(())
}

/// Calls a setter of `cutape_args`, as in `set_output!(call.set_size(size))`. If the output pointer is null,
/// the result is the library's status for an invalid value, with a reason that names the parameter.
macro_rules! set_output {
    ($call:ident . $setter:ident ($value:expr $(,)?) $(,)?) => {
        $crate::handler::ensure_output_set($call.$setter($value), $call.function, stringify!($setter))
    };
}
pub(crate) use set_output;

#[inline]
pub fn ensure_output_set(is_set: bool, function: &Function, setter_name: &'static str) -> ModelResult {
    ensure!(is_set, function.library.info().invalid_value, "`{}` is null", &setter_name["set_".len()..]);
    Ok(())
}

/// Returns the short name of `value` in `c_enum`, or `INVALID_VALUE` with a reason that names `parameter`.
pub fn get_enum_name(c_enum: &Enum, parameter: &str, value: i32) -> ModelResult<&'static str> {
    let reject = || invalid_value!("`{parameter}` is {value}, which is not one of {c_enum:?}");
    Ok(c_enum.find_short_name(value).ok_or_else(reject)?)
}

/// Fails with `INVALID_VALUE` if `flags` has a bit that is not in `valid_bits`.
#[inline]
pub fn validate_flag_bits(flags: u64, valid_bits: u64) -> ModelResult {
    ensure_valid!(flags == 0 || valid_bits != 0, "`flags` is {flags:#x}; it must be 0");
    ensure_valid!(flags & !valid_bits == 0, "`flags` is {flags:#x}; the valid bits are {valid_bits:#x}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_function_has_two_handlers() {
        let mut ids: Vec<FunctionId> = list_entries().flat_map(|entry| entry.functions).copied().collect();
        ids.sort_unstable_by_key(|id| *id as usize);
        assert_eq!(ids.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
