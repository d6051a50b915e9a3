//! Decodes a kernel's arguments, which a launch passes as pointers with no sizes.

use cutape_api::{Fields, HandleId, HandleKind, ParamType, Scope, Value};
use cutape_diagnostics::{Severity, report};
use cutape_ptx::Param;
use cutape_tracker::Tracker;

use super::{ArgPtr, mapped_memory::is_unmapped};
use crate::settings::SETTINGS;

// The keys of a launch's `extra` array, which is a list of key and value pairs.
const CU_LAUNCH_PARAM_BUFFER_POINTER: u64 = 1;
const CU_LAUNCH_PARAM_BUFFER_SIZE: u64 = 2;
const POINTER_SIZE: usize = size_of::<usize>();

/// A buffer that contains all the arguments, at the offsets of the kernel's parameters.
#[derive(Clone, Copy)]
struct PackedBuffer<'call> {
    start: ArgPtr<'call>,
    size: u64,
}

/// Returns the list of arguments. If one is missing, the list ends before it, or with `Null` for a null entry of
/// `params`. Otherwise returns one of these values:
/// - `Unknown` if the kernel's parameters are unknown;
/// - `Null` unless the launch passes exactly one of `params` and a non-empty packed buffer;
/// - `Unset` if the packed buffer is too large.
///
/// # Safety
/// `source` must point to the `params` argument of a valid launch, whose other arguments are in `scope`.
pub unsafe fn decode_kernel_args(tracker: &Tracker, source: ArgPtr, scope: &Scope) -> Value {
    let kernel = find_kernel_id(scope.fields).and_then(|id| tracker.modules.get_kernel(id));
    let Some(params) = kernel.and_then(|kernel| kernel.params.as_ref()) else { return Value::Unknown(0) };
    // SAFETY: by this function's contract, `params` is null or has one pointer for each parameter of the kernel,
    // and `extra` is null or a terminated list.
    unsafe {
        let pointers = source.read_pointer();
        let packed = find_extra_address(scope.fields)
            .and_then(|extra| find_packed_buffer(ArgPtr::from_address(extra)));
        let max_size = params.last().map_or(0, |last| last.offset + last.size).next_multiple_of(16);
        if packed.is_some_and(|buffer| buffer.size > max_size.into()) && pointers.is_none() {
            return Value::Unset;
        }
        let mut arguments = Vec::with_capacity(params.len());
        for (index, param) in params.iter().enumerate() {
            let argument = match (pointers, packed) {
                (Some(pointers), None) => {
                    // An array with too few entries is followed by arbitrary words, which may be valid addresses.
                    let entry = pointers.byte_add(index * POINTER_SIZE);
                    match (!is_unmapped(entry.address())).then(|| entry.read_pointer()) {
                        Some(Some(argument)) if !is_unmapped(argument.address()) => argument,
                        Some(None) => {
                            arguments.push(Value::Null);
                            break;
                        }
                        _ => {
                            report_unmapped_argument(index, params.len());
                            break;
                        }
                    }
                }
                (None, Some(PackedBuffer { start, size: size @ 1.. })) => {
                    match u64::from(param.offset + param.size) <= size {
                        true => start.byte_add(param.offset as usize),
                        false => break,
                    }
                }
                _ => return Value::Null,
            };
            arguments.push(decode_argument(tracker, param, argument));
        }
        Value::List(arguments)
    }
}

/// The model reports a finding itself. A real driver is about to crash.
#[cold]
fn report_unmapped_argument(index: usize, parameter_count: usize) {
    if SETTINGS.forwards_to_driver() {
        report(
            Severity::Warning,
            format_args!(
                "a launch lacks argument {} of {parameter_count}: its entry in `params` points to unmapped memory",
                index + 1
            ),
        );
    }
}

/// Returns the kernel of a launch or of a kernel node, which has exactly one function handle.
#[inline]
fn find_kernel_id(launch: Fields) -> Option<HandleId> {
    launch.iter().find(|(param, _)| matches!(param.ty, ParamType::Handle(HandleKind::Function)))?.1.handle()
}

/// Returns the non-null `extra` argument. A launch that has this parameter declares it last, after `params`.
#[inline]
fn find_extra_address(launch: Fields) -> Option<usize> {
    match (launch.params.last()?.ty, launch.values.last()?) {
        (ParamType::Opaque, &Value::Unknown(address)) => Some(address as usize),
        _ => None,
    }
}

/// # Safety
/// `entry` must point to a terminated `extra` array.
unsafe fn find_packed_buffer(mut entry: ArgPtr) -> Option<PackedBuffer> {
    let (mut start, mut size) = (None, None);
    loop {
        let value = entry.byte_add(POINTER_SIZE);
        // SAFETY: by this function's contract; a value follows each of these keys, and the size is a `size_t`.
        unsafe {
            match entry.read_uint(POINTER_SIZE) {
                CU_LAUNCH_PARAM_BUFFER_POINTER => start = value.read_pointer(),
                CU_LAUNCH_PARAM_BUFFER_SIZE => size = value.read_pointer().map(|size| size.read_uint(8)),
                _ => return Some(PackedBuffer { start: start?, size: size? }),
            }
        }
        entry = value.byte_add(POINTER_SIZE);
    }
}

/// Bytes that the kernel never loads are often uninitialised padding, so they decode as zeros.
///
/// # Safety
/// `param.size` bytes must be readable at `source`.
unsafe fn decode_argument(tracker: &Tracker, param: &Param, source: ArgPtr) -> Value {
    let is_fully_loaded = matches!(&param.read_ranges[..], [range] if *range == (0..param.size));
    if let (size @ (4 | 8), true) = (param.size, is_fully_loaded) {
        // SAFETY: by this function's contract.
        let bits = unsafe { source.read_uint(size as usize) };
        let address = tracker.symbols.find_pointee(bits).filter(|_| size == 8);
        return address.map_or(Value::Bits { size: size as u8, bits }, Value::Address);
    }
    let (mut stack_buffer, mut heap_buffer) = ([0; 8], Vec::new());
    // SAFETY: by this function's contract.
    let bytes = unsafe {
        match param.size as usize {
            size if is_fully_loaded => source.as_bytes(size),
            size @ ..=8 => copy_loaded_bytes(param, source, &mut stack_buffer[..size]),
            size => {
                heap_buffer.resize(size, 0);
                copy_loaded_bytes(param, source, &mut heap_buffer)
            }
        }
    };
    let word = <[u8; 8]>::try_from(bytes).ok().map(u64::from_le_bytes);
    match word.and_then(|word| tracker.symbols.find_pointee(word)) {
        Some(address) => address.into(),
        None => Value::from_bytes(bytes, tracker.symbols.find_pointers(bytes, param.offset.into())),
    }
}

/// Copies the byte ranges that the kernel loads to the same offsets in `output`, and returns `output`.
///
/// # Safety
/// `output.len()` bytes must be readable at `source`.
unsafe fn copy_loaded_bytes<'a>(param: &Param, source: ArgPtr, output: &'a mut [u8]) -> &'a [u8] {
    for range in param.read_ranges.iter().map(|range| range.start as usize..range.end as usize) {
        let destination = &mut output[range.clone()];
        // SAFETY: by this function's contract, as `range` is within `output`.
        destination.copy_from_slice(unsafe { source.byte_add(range.start).as_bytes(range.len()) });
    }
    output
}

#[cfg(test)]
mod tests {
    use cutape_api::{FUNCTIONS, Param};

    use super::*;

    /// Checks each parameter list in `ty` that has a `KernelArgs`, and returns how many there are.
    fn check_launches_in_type(ty: &ParamType) -> usize {
        match ty {
            ParamType::In(inner) | ParamType::Out(inner) | ParamType::List(inner, _) => {
                check_launches_in_type(inner)
            }
            ParamType::Struct(fields) => check_launches(fields),
            _ => 0,
        }
    }

    fn check_launches(params: &[Param]) -> usize {
        let is_launch = params.iter().any(|param| matches!(param.ty, ParamType::KernelArgs));
        for (index, param) in params.iter().enumerate().filter(|_| is_launch) {
            assert_eq!(matches!(param.ty, ParamType::Handle(HandleKind::Function)), param.name == "function");
            assert_eq!(
                matches!(param.ty, ParamType::Opaque) && index == params.len() - 1,
                param.name == "extra"
            );
        }
        usize::from(is_launch) + params.iter().map(|param| check_launches_in_type(&param.ty)).sum::<usize>()
    }

    #[test]
    fn types_identify_the_function_and_extra_parameters_of_every_launch() {
        assert!(FUNCTIONS.iter().map(|function| check_launches(function.params())).sum::<usize>() > 6);
    }
}
