//! Converts C arguments to [`Value`]s, according to their declared [`ParamType`]s.

use std::{ffi::OsStr, fs, io, mem::transmute, os::unix::ffi::OsStrExt};

use cutape_api::{
    Blob, Call, Fields, Function, HandleKind, Len, Param, ParamType, Scope, ThreadNumber, Value,
};
use cutape_args::{BlockSizeSearch, CallView};
use cutape_host_memory::HostMemory;
use cutape_tracker::Tracker;

use super::{ArgPtr, handle::read_handle, kernel_args::decode_kernel_args, recorded_image::substitute_image};
use crate::session::Session;

// An argument that exceeds its limit is not read. It is assumed to be invalid, and the library will reject it.
const MAX_LIST_LEN: u64 = 1 << 24;
const MAX_UNTYPED_SIZE: u64 = 1 << 16;
pub const MAX_BLOB_SIZE: u64 = 1 << 36;

pub struct Decoder<'a> {
    pub function: &'static Function,
    pub tracker: &'a Tracker,
    /// Whether one of NVIDIA's libraries makes the call. Its module images are NVIDIA's, and are not read.
    pub is_nested: bool,
    /// The value of a [`Len::Queried`] length, as its query function returned it.
    pub queried_len: u64,
}

impl Decoder<'_> {
    fn create_scope<'a>(&'a self, params: &'static [Param], values: &'a [Value]) -> Scope<'a> {
        Scope { fields: Fields { params, values }, index: 0, attributes: &self.tracker.descriptors }
    }

    /// Decodes the arguments of a call before it runs, or the fields of a struct.
    ///
    /// # Safety
    /// For each index of `params`, `get_pointer(index)` must point to a valid value of that parameter's type.
    #[inline]
    pub unsafe fn decode_inputs<'call>(
        &self,
        params: &'static [Param],
        get_pointer: impl Fn(usize) -> ArgPtr<'call>,
        mut values: Vec<Value>,
    ) -> Vec<Value> {
        values.clear();
        values.reserve_exact(params.len());
        let mut first_dependent_index = params.len();
        // SAFETY: by this function's contract; each value is read as its declared type.
        unsafe {
            for (index, param) in params.iter().enumerate() {
                // Each arm pushes its own value, which avoids a copy through the stack.
                match param.ty {
                    ParamType::Unsigned(size) => {
                        values.push(Value::Int(get_pointer(index).read_uint(size.into())))
                    }
                    ParamType::Handle(kind) => values.push(self.decode_handle(kind, get_pointer(index))),
                    ParamType::Out(_) => {
                        values.push(get_pointer(index).read_pointer().map_or(Value::Null, |_| Value::Unset))
                    }
                    _ if param.ty.is_self_contained() => values.push(self.decode_value(
                        &param.ty,
                        get_pointer(index),
                        &self.create_scope(&[], &[]),
                    )),
                    _ => {
                        first_dependent_index = first_dependent_index.min(index);
                        values.push(Value::Unset);
                    }
                }
            }
            for (index, Param { ty, .. }) in params.iter().enumerate().skip(first_dependent_index) {
                if !ty.is_self_contained() && !ty.is_output() {
                    values[index] =
                        self.decode_value(ty, get_pointer(index), &self.create_scope(params, &values));
                }
            }
        }
        values
    }

    /// Decodes the outputs into `call`. A new handle becomes `Value::Unknown`, until `assign_output_ids` binds it.
    ///
    /// # Safety
    /// `call.args` must be the result of [`Self::decode_inputs`] for the same `get_pointer`, and the callee must
    /// have written the outputs.
    pub unsafe fn decode_outputs<'call>(
        &self,
        call: &mut Call,
        get_pointer: impl Fn(usize) -> ArgPtr<'call>,
    ) {
        let params = self.function.params();
        for index in ParamType::get_decoding_order(params) {
            // SAFETY: by this function's contract; an output parameter is null or points to a `target_type`.
            unsafe {
                if let ParamType::Out(target_type) | ParamType::InOut(target_type) = params[index].ty
                    && let Some(target) = get_pointer(index).read_pointer()
                {
                    call.args[index] =
                        self.decode_value(target_type, target, &self.create_scope(params, &call.args));
                }
            }
        }
    }

    /// Replaces each tensor map of a real driver in `value` with cutape's encoding.
    #[inline]
    fn translate_tensor_maps(&self, mut value: Value) -> Value {
        if self.tracker.symbols.has_tensor_maps() {
            self.tracker.symbols.translate_argument(&mut value);
        }
        value
    }

    /// # Safety
    /// `source` must point to a handle of this `kind`.
    #[inline]
    unsafe fn decode_handle(&self, kind: HandleKind, source: ArgPtr) -> Value {
        // SAFETY: by this function's contract.
        match unsafe { read_handle(source, kind.repr()) } {
            None => Value::Null,
            // These are `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`.
            Some(raw @ (1 | 2)) if kind == HandleKind::Stream => Value::Int(raw),
            Some(raw) => {
                let find_id = |kind| self.tracker.symbols.find_handle_id(kind, raw);
                find_id(kind)
                    .or_else(|| find_id(kind.cast_from()?))
                    .map_or(Value::Unknown(raw), Value::Handle)
            }
        }
    }

    /// # Safety
    /// `source` must point to a valid value of type `ty`, with the lengths and union selectors in `scope`.
    unsafe fn decode_value(&self, ty: &'static ParamType, source: ArgPtr, scope: &Scope) -> Value {
        let decode_bounded = |len: &Len, max_len: u64, decode: &dyn Fn(usize) -> Value| {
            let len = if let Len::Queried(_) = len { self.queried_len } else { len.evaluate(scope) };
            if len <= max_len { decode(len as usize) } else { Value::Unknown(0) }
        };
        // SAFETY: by this function's contract; each arm reads only the bytes of its type.
        unsafe {
            match ty {
                &ParamType::Unsigned(size) | &ParamType::Float(size) => {
                    Value::Int(source.read_uint(size.into()))
                }
                &ParamType::Signed(size) => Value::Int(source.read_int(size.into()).cast_unsigned()),
                ParamType::Enum(_) => Value::Int(source.read_int(4).cast_unsigned()),
                &ParamType::Handle(kind) => self.decode_handle(kind, source),
                // The symbol table may still map this raw value to a destroyed object, so it is not consulted.
                ParamType::New(kind) => read_handle(source, kind.repr()).map_or(Value::Null, Value::Unknown),
                ParamType::Padding { .. } => Value::Unset,
                ParamType::Choice { select, .. } => self.decode_value(select(scope), source, scope),
                ParamType::HostOrDevice { is_on_host, host, .. } if is_on_host(scope) == Some(true) => {
                    self.decode_value(host, source, scope)
                }
                ParamType::KernelArgs => {
                    self.translate_tensor_maps(decode_kernel_args(self.tracker, source, scope))
                }
                ParamType::Chars(capacity) => decode_bounded(capacity, i32::MAX as u64, &|capacity| {
                    let len = (0..capacity).position(|offset| source.byte_add(offset).read_uint(1) == 0);
                    decode_text(source.as_bytes(len.unwrap_or(capacity)))
                }),
                ParamType::Bytes(len) => decode_bounded(len, MAX_UNTYPED_SIZE, &|len| {
                    let bytes = source.as_bytes(len);
                    Value::from_bytes(bytes, self.tracker.symbols.find_pointers(bytes, 0))
                }),
                ParamType::PlainBytes(len) => decode_bounded(len, MAX_BLOB_SIZE, &|len| {
                    Blob::from_plain_bytes(source.as_bytes(len)).into()
                }),
                ParamType::List(element_type, len) => decode_bounded(len, MAX_LIST_LEN, &|len| {
                    let (stride, _) = element_type.get_layout();
                    let decode_element = |index| {
                        self.decode_value(
                            element_type,
                            source.byte_add(index * stride),
                            &Scope { index, ..*scope },
                        )
                    };
                    (0..len).map(decode_element).collect()
                }),
                ParamType::Struct(fields) => {
                    let pointers = Vec::from_iter(
                        ParamType::get_field_offsets(fields).map(|(offset, _)| source.byte_add(offset)),
                    );
                    Value::List(self.decode_inputs(fields, |index| pointers[index], Vec::new()))
                }
                pointer_type => source
                    .read_pointer()
                    .map_or(Value::Null, |target| self.decode_pointer(pointer_type, target, scope)),
            }
        }
    }

    /// # Safety
    /// `target` must be the value of a valid, non-null argument of the pointer type `ty`.
    unsafe fn decode_pointer(&self, ty: &'static ParamType, target: ArgPtr, scope: &Scope) -> Value {
        let (symbols, raw) = (&self.tracker.symbols, target.address() as u64);
        let wrap_host_buffer = |len: &Len| {
            // SAFETY: the program passed this buffer with this length, and it is accessed only if the call is accepted.
            Value::Host(unsafe { HostMemory::from_raw_parts(target.address(), len.evaluate(scope) as usize) })
        };
        // SAFETY: by this function's contract; each arm reads only what its type points to.
        let value = unsafe {
            match ty {
                ParamType::Pointer(_) | ParamType::HostOrDevice { .. } => {
                    symbols.resolve_address(raw).map(Value::Address)
                }
                ParamType::Buffer(len) => Some(
                    symbols
                        .resolve_interior_address(raw)
                        .map_or_else(|| wrap_host_buffer(len), Value::Address),
                ),
                ParamType::Unified(len) => symbols
                    .resolve_interior_address(raw)
                    .map(Value::Address)
                    .or_else(|| is_host_readable(raw).then(|| wrap_host_buffer(len))),
                ParamType::HostOutput(len) | ParamType::NewMemory(len) => Some(wrap_host_buffer(len)),
                ParamType::In(target_type) | ParamType::LibraryOwned(target_type) => {
                    Some(self.decode_value(target_type, target, scope))
                }
                ParamType::InOut(target_type) => {
                    Some(self.translate_tensor_maps(self.decode_value(target_type, target, scope)))
                }
                ParamType::SharedMemoryFunction => {
                    let get_shared_size = transmute::<u64, extern "C" fn(i32) -> usize>(raw);
                    let block_sizes = cutape_api::get_candidate_block_sizes(self.get_block_size_limit(scope));
                    Some(block_sizes.map(|block_size| get_shared_size(block_size as i32)).collect())
                }
                ParamType::Out(_) => Some(Value::Unset),
                ParamType::Text => Some(decode_text(target.as_c_string())),
                ParamType::Source => Some(Blob::from_plain_bytes(target.as_c_string()).into()),
                ParamType::Image if !self.is_nested => {
                    Some(substitute_image(Session::get().images.decode_image(target)))
                }
                ParamType::ImageFile => {
                    let path = target.as_c_string();
                    let bytes = (!self.is_nested).then(|| fs::read(OsStr::from_bytes(path)).ok()).flatten();
                    Some(Value::List(vec![
                        decode_text(path),
                        substitute_image(bytes.map(Blob::from_plain_bytes).into()),
                    ]))
                }
                _ => None,
            }
        };
        value.unwrap_or(Value::Unknown(raw))
    }

    /// Returns the sign-extended `limit` argument of the call whose arguments are in `scope`.
    fn get_block_size_limit(&self, scope: &Scope) -> u64 {
        let call = Call::new(self.function, ThreadNumber(0), scope.fields.values.to_vec());
        let search = BlockSizeSearch::of(&call).expect("only a BlockSizeSearch has a SharedMemoryFunction");
        search.raw_limit().int()
    }
}

fn decode_text(bytes: &[u8]) -> Value {
    Value::Text(String::from_utf8_lossy(bytes).into())
}

/// Distinguishes host memory from a device address that is not in the symbol table, which the host cannot read.
fn is_host_readable(address: u64) -> bool {
    let mut byte = 0_u8;
    let local = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: 1 };
    // SAFETY: the kernel validates `remote`, and `local` describes `byte`.
    let read_count = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    read_count == 1 || io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}
