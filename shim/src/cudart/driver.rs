//! The runtime's calls of the driver.

use std::sync::LazyLock;

use cutape_api::{Enum, FUNCTIONS, Function, HandleKind, ParamType, Status};
use cutape_args::FunctionId;
use cutape_diagnostics::rejections::capture_rejection;
use smallvec::SmallVec;

use super::{
    Result, RuntimeCall, RuntimeError,
    arguments::{Out, Ptr},
};
use crate::{
    abi::{Arguments, Frame, words},
    dispatch,
};

/// Defines a safe method for each driver function. A function may be listed only if all values of its parameter
/// types are safe to pass. The model validates handles and device addresses, so a `Ptr` may be one of those, but
/// never a host pointer.
macro_rules! safe_driver_functions {
    ($($name:ident($($param:ident: $ty:ty),*);)*) => {
        #[allow(non_snake_case)]
        impl RuntimeCall {$(
            pub fn $name(&self, $($param: $ty),*) -> Result {
                // SAFETY: the parameter types admit only valid arguments.
                unsafe { self.call_driver(FunctionId::$name, words![$($param),*]) }
            }
        )*}
    };
}

safe_driver_functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: &mut i32);
    cuDeviceGetCount(count: Out<i32>);
    cuDeviceGetAttribute(value: &mut i32, attribute: i32, device: i32);
    cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: i32);
    cuDeviceTotalMem_v2(size: &mut u64, device: i32);

    cuDevicePrimaryCtxRetain(context: &mut Ptr, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuDevicePrimaryCtxReset_v2(device: i32);
    cuDevicePrimaryCtxGetState(device: i32, flags: &mut u32, is_active: &mut i32);
    cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32);
    cuCtxSetCurrent(context: Ptr);
    cuCtxPushCurrent_v2(context: Ptr);
    cuCtxPopCurrent_v2(context: &mut Ptr);
    cuCtxSynchronize_v2(context: Ptr);
    cuCtxGetDevice_v2(device: Out<i32>, context: Ptr);
    cuCtxGetId(context: Ptr, id: Out<u64>);
    cuCtxGetFlags(flags: &mut u32);
    cuCtxEnablePeerAccess(peer: Ptr, flags: u32);
    cuCtxDisablePeerAccess(peer: Ptr);

    cuMemAlloc_v2(ptr: Out<Ptr>, size: u64);
    cuMemAllocManaged(ptr: Out<Ptr>, size: u64, flags: u32);
    cuMemAllocPitch_v2(ptr: &mut Ptr, pitch: &mut u64, width: u64, height: u64, element_size: u32);

    cuStreamCreateWithPriority(stream: Out<Ptr>, flags: u32, priority: i32);

    cuLibraryUnload(library: Ptr);
    cuKernelGetFunction(function: &mut Ptr, kernel: Ptr);
    cuFuncGetAttribute(value: &mut i32, attribute: i32, function: Ptr);
    cuKernelGetAttribute(value: &mut i32, attribute: i32, kernel: Ptr, device: i32);
    cuFuncSetAttribute(function: Ptr, attribute: i32, value: i32);
    cuKernelSetAttribute(attribute: i32, value: i32, kernel: Ptr, device: i32);
    cuFuncSetCacheConfig(function: Ptr, cache_config: i32);
    cuKernelSetCacheConfig(kernel: Ptr, cache_config: i32, device: i32);
}

/// Returns the value of the member of `c_enum` that is called `short_name` without the enum's prefix.
pub fn get_enum_value(c_enum: &Enum, short_name: &str) -> i32 {
    let member = c_enum.members.iter().find(|(_, name)| name.strip_prefix(c_enum.prefix) == Some(short_name));
    member.unwrap_or_else(|| panic!("{}{short_name} is not declared", c_enum.prefix)).0
}

/// Returns the variant of `function` with the suffix `_ptsz` or `_ptds`, in which stream 0 is the per-thread stream.
pub fn find_per_thread_variant(function: &Function) -> Option<&'static Function> {
    static BY_INDEX: LazyLock<Vec<Option<&Function>>> = LazyLock::new(|| {
        let mut variants = vec![None; FUNCTIONS.len()];
        for variant in FUNCTIONS.iter().filter(|function| function.uses_per_thread_stream()) {
            if let Some(function) =
                variant.name.rsplit_once('_').and_then(|(name, _)| cutape_api::find_function(name))
            {
                variants[function.index] = Some(variant);
            }
        }
        variants
    });
    BY_INDEX[function.index]
}

impl RuntimeCall {
    /// Calls the driver function `id`, or its per-thread variant if the runtime call is one. Words beyond the
    /// function's parameters are ignored, so a synchronous function can be given the stream of its `Async` form.
    ///
    /// # Safety
    /// `words` must begin with valid arguments of the function `id`.
    pub unsafe fn call_driver(&self, id: FunctionId, words: &[u64]) -> Result {
        let variant =
            self.function.uses_per_thread_stream().then(|| find_per_thread_variant(id.function())).flatten();
        let function = variant.unwrap_or(id.function());
        let words = &words[..function.params().len()];
        // SAFETY: by this function's contract; `words` outlives the call.
        let dispatch =
            || unsafe { dispatch::dispatch_call(function.index as u32, &mut Frame::from_words(words)) };
        let (continuation, cause) = capture_rejection(dispatch);
        match Status(continuation.return_value as i32) {
            Status::SUCCESS => Ok(()),
            status => Err(RuntimeError::from_driver(status, cause)),
        }
    }

    /// Calls the driver function `id` with the first `argument_count` of `arguments`, and with zeros for its other
    /// parameters. A host stub is converted to its kernel handle.
    ///
    /// # Safety
    /// The first `argument_count` of `arguments` must be valid for the function `id`, and each must be one word.
    pub unsafe fn forward_to_driver(
        &self,
        id: FunctionId,
        mut arguments: Arguments,
        argument_count: usize,
    ) -> Result {
        let words = id.function().params().iter().enumerate().map(|(index, param)| {
            // SAFETY: by this function's contract.
            let word = if index < argument_count { unsafe { arguments.read_next() } } else { Ptr::NULL };
            match param.ty {
                ParamType::Handle(HandleKind::Function) => self.resolve_kernel(word).map(|kernel| kernel.0),
                _ => Ok(word.0),
            }
        });
        let words = words.collect::<Result<SmallVec<u64, 8>>>()?;
        // SAFETY: by this function's contract.
        unsafe { self.call_driver(id, &words) }
    }
}
