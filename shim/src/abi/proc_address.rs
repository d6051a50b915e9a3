//! Rewrites the function pointers that `cuGetProcAddress` returns.

use cutape_api::Function;
use cutape_args::ProcAddressLookup;

use super::{ArgPtr, Frame, is_member};
use crate::loader::{definitions, undeclared};

const CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM: u64 = 2;
const CU_GET_PROC_ADDRESS_SUCCESS: u64 = 0;

/// The arguments of `cuGetProcAddress` or `cuGetProcAddress_v2`.
pub struct Lookup<'call> {
    symbol: &'call str,
    /// The output that receives the function pointer.
    function_output: ArgPtr<'call>,
    /// The output that receives a `CUdriverProcAddressQueryResult`.
    status_output: Option<ArgPtr<'call>>,
    version: i32,
    is_per_thread: bool,
}

impl<'call> Lookup<'call> {
    /// Returns `None` for any other function, if a required pointer is null, or if the symbol is not UTF-8.
    ///
    /// # Safety
    /// `frame` must hold a valid call of `function`, and the callee must have returned.
    #[inline(always)]
    pub unsafe fn decode(function: &'static Function, frame: &'call Frame) -> Option<Self> {
        // SAFETY: by this function's contract.
        is_member::<ProcAddressLookup>(function).then(|| unsafe { Self::read_arguments(function, frame) })?
    }

    /// # Safety
    /// As for [`Self::decode`].
    #[cold]
    unsafe fn read_arguments(function: &'static Function, frame: &'call Frame) -> Option<Self> {
        // SAFETY: by this function's contract; each argument is read as its declared type.
        unsafe {
            let symbol = frame.find_argument(function, ProcAddressLookup::symbol_type)?.read_pointer()?;
            let flags = frame.find_argument(function, ProcAddressLookup::flags_type)?.read_uint(8);
            let status_argument = frame.find_argument(function, ProcAddressLookup::found_type);
            Some(Self {
                symbol: str::from_utf8(symbol.as_c_string()).ok()?,
                function_output: frame
                    .find_argument(function, ProcAddressLookup::function_type)?
                    .read_pointer()?,
                status_output: status_argument.and_then(|argument| argument.read_pointer()),
                version: frame.find_argument(function, ProcAddressLookup::version_type)?.read_int(4) as i32,
                is_per_thread: flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
            })
        }
    }

    /// Replaces the real driver's function pointer with an entry point of the shim.
    ///
    /// # Safety
    /// The real driver must have returned success for this lookup.
    pub unsafe fn wrap_result(&self) {
        // SAFETY: by this function's contract, `function_output` holds the driver's pointer for this symbol.
        unsafe {
            let pointer = self.function_output.read_uint(8) as usize;
            if let Some(entry_point) =
                definitions::wrap_driver_pointer(pointer, self.symbol, self.version, self.is_per_thread)
            {
                self.function_output.write_uint(8, entry_point as u64);
            }
        }
    }

    /// For the model: if the symbol is an undeclared function, writes an entry point that reports the function as
    /// unsupported, and returns true.
    pub fn write_undeclared_stub(&self) -> bool {
        let function = undeclared::resolve_proc_address(self.symbol, self.version);
        let Some(entry_point) = function.and_then(definitions::get_stub) else { return false };
        // SAFETY: by the contract of `decode`, the outputs are a writable pointer and a writable enum.
        unsafe {
            self.function_output.write_uint(8, entry_point as u64);
            self.status_output.inspect(|output| output.write_uint(4, CU_GET_PROC_ADDRESS_SUCCESS));
        }
        true
    }
}
