//! Converts the model's outputs to C values, according to their declared [`ParamType`]s.

use std::sync::Arc;

use cutape_api::{Blob, Call, Fields, HandleRepr, ParamType, Scope, Value};
use cutape_tracker::SymbolTable;

use super::{
    ArgPtr, exports,
    handle::{encode_handle, write_handle},
    intern_bytes,
};

/// Writes the outputs of `call` to the program's memory.
///
/// # Safety
/// `get_pointer` must locate the valid arguments from which `call` was decoded, and each output value in `call`
/// must fit the buffer that its declaration describes.
pub unsafe fn encode_outputs<'call>(
    call: &Call,
    get_pointer: impl Fn(usize) -> ArgPtr<'call>,
    symbols: &SymbolTable,
) {
    for (index, (param, value)) in call.fields().iter().enumerate() {
        // SAFETY: by this function's contract; an output parameter is null or points to a `target_type`.
        unsafe {
            if let ParamType::Out(target_type) | ParamType::InOut(target_type) = param.ty
                && let Some(target) = get_pointer(index).read_pointer()
            {
                encode_value(target_type, target, value, &Scope::of(call.fields()), symbols);
            }
        }
    }
}

fn get_bytes(blob: &Blob) -> &Arc<[u8]> {
    blob.bytes.as_ref().expect("the model loads the bytes of each blob that it outputs")
}

/// Returns the address of an array of `words` that is valid for the life of the process.
fn intern_words(words: impl IntoIterator<Item = u64>) -> u64 {
    intern_bytes(&Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes)))
}

/// Returns the address of an array of raw handles that is valid for the life of the process.
fn intern_handles(list_type: &ParamType, handles: &[Value], symbols: &SymbolTable) -> u64 {
    let repr = match list_type {
        ParamType::List(ParamType::Handle(kind), _) => kind.repr(),
        _ => HandleRepr::POINTER,
    };
    let encode =
        |value: &Value| encode_handle(repr, value.handle().and_then(|id| symbols.get_raw_handle(id)));
    intern_bytes(&Vec::from_iter(handles.iter().flat_map(encode)))
}

/// Returns the address of an array of pointers to kernel arguments that is valid for the life of the process.
fn intern_kernel_args(arguments: &[Value], symbols: &SymbolTable) -> u64 {
    intern_words(arguments.iter().map(|argument| match argument {
        Value::Blob(blob) => intern_bytes(get_bytes(blob)),
        _ => intern_words([
            argument.address().and_then(|address| symbols.get_raw_address(address)).unwrap_or(argument.int()),
        ]),
    }))
}

/// # Safety
/// `destination` must be writable as a value of type `ty`, and `value` must fit in it.
unsafe fn encode_value(
    ty: &'static ParamType,
    destination: ArgPtr,
    value: &Value,
    scope: &Scope,
    symbols: &SymbolTable,
) {
    // SAFETY: by this function's contract; each arm writes only the bytes of its type.
    unsafe {
        let write_address = |address: u64| destination.write_uint(size_of::<usize>(), address);
        match (ty, value) {
            (_, Value::Unset) => {}
            (ParamType::Choice { select, .. }, _) => {
                encode_value(select(scope), destination, value, scope, symbols)
            }
            // The output is a pointer to a table that the library owns.
            (ParamType::In(ParamType::PlainBytes(_)) | ParamType::LibraryOwned(_), Value::Blob(blob)) => {
                write_address(intern_bytes(get_bytes(blob)))
            }
            (ParamType::LibraryOwned(list_type), Value::List(handles)) => {
                write_address(intern_handles(list_type, handles, symbols))
            }
            (ParamType::KernelArgs, Value::List(arguments)) => {
                write_address(intern_kernel_args(arguments, symbols))
            }
            (ParamType::In(target_type), _) => {
                if let Some(target) = destination.read_pointer() {
                    encode_value(target_type, target, value, scope, symbols);
                }
            }
            (ParamType::Chars(capacity), Value::Text(text)) => {
                if let Ok(max_len) = usize::try_from(capacity.evaluate(scope) as i64 - 1) {
                    destination.write_bytes(&[&text.as_bytes()[..text.len().min(max_len)], &[0]].concat());
                }
            }
            // The model gives the result of `cuGetProcAddress` as a function name.
            (ParamType::Opaque, Value::Text(name)) => {
                write_address(cutape_api::find_function(name).map_or(0, exports::get_export_address) as u64)
            }
            (_, Value::Text(text)) => write_address(intern_bytes(text.as_bytes())),
            (_, Value::Blob(blob)) => destination.write_bytes(get_bytes(blob)),
            (ParamType::Struct(params), Value::List(values)) => {
                let scope = Scope::of(Fields { params, values });
                for ((offset, field), value) in ParamType::get_field_offsets(params).zip(values) {
                    encode_value(&field.ty, destination.byte_add(offset), value, &scope, symbols);
                }
            }
            (ParamType::List(element_type, _), Value::List(elements)) => {
                let (stride, _) = element_type.get_layout();
                for (index, element) in elements.iter().enumerate() {
                    let scope = Scope { index, ..*scope };
                    encode_value(
                        element_type,
                        destination.byte_add(index * stride),
                        element,
                        &scope,
                        symbols,
                    );
                }
            }
            (_, &Value::Int(bits)) => destination.write_uint(ty.get_layout().0, bits),
            (_, &Value::Bits { size, bits }) => destination.write_uint(size.into(), bits),
            (_, &Value::Handle(id)) => write_handle(destination, id.kind.repr(), symbols.get_raw_handle(id)),
            (ParamType::Handle(kind) | ParamType::New(kind), &Value::Unknown(raw)) => {
                write_handle(destination, kind.repr(), Some(raw))
            }
            (ParamType::Handle(kind) | ParamType::New(kind), Value::Null) => {
                write_handle(destination, kind.repr(), None)
            }
            (_, &Value::Address(address)) => write_address(symbols.get_raw_address(address).unwrap_or(0)),
            (_, &Value::Unknown(raw)) => write_address(raw),
            (_, Value::Null) => destination.write_uint(ty.get_layout().0, 0),
            (_, Value::Host(memory)) => write_address(memory.address()),
            (_, Value::List(_)) => unreachable!("the model gave a list for an output of type {ty:?}"),
        }
    }
}
