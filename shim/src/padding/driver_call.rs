//! Typed access to the arguments of an intercepted driver call, and the driver queries that padding needs.

use std::mem;

use cutape_api::{Function, HandleKind, ParamType, Status};
use cutape_args::{FunctionId, Identify, PaddedCall};

use super::table::{Allocation, PoolHandle};
use crate::{
    abi::{ArgPtr, Caller, Frame, ParamSelector, find_param_index, is_member, read_handle, words},
    loader::definitions,
};

/// The members of `CUpointer_attribute` that padding uses. The value of each has 8 bytes.
#[derive(Clone, Copy)]
pub enum PointerAttribute {
    HostPointer = 4,
    RangeStartAddress = 11,
    RangeSize = 12,
    PoolHandle = 17,
}

/// The members of `CUmemPool_attribute` that padding changes. The value of each has 8 bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PoolAttribute {
    UsedCurrent = 7,
    UsedHigh = 8,
}

/// An argument that may be replaced. The driver validates each, and none is the size of a buffer that it writes.
#[derive(Clone, Copy)]
pub enum Operand {
    Ptr,
    Size,
    Width,
    Height,
}

/// The rows that a memset writes. `width` is in elements, and `pitch` in bytes.
pub struct FillExtent {
    pub address: u64,
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
    pub element_size: u64,
}

/// An 8-byte output that the driver has written. Only this module creates one, from a valid pointer.
pub struct Output<'call>(ArgPtr<'call>);

impl Output<'_> {
    pub fn get(&self) -> u64 {
        // SAFETY: by the type's invariant.
        unsafe { self.0.read_uint(8) }
    }

    pub fn set(&self, value: u64) {
        // SAFETY: by the type's invariant.
        unsafe { self.0.write_uint(8, value) }
    }
}

/// A [`PaddedCall`] that is forwarded to the real driver. All its arguments are in integer registers.
pub struct DriverCall<'a> {
    function: &'static Function,
    frame: &'a mut Frame,
    definition: usize,
    caller: Caller,
    /// Whether the last invocation succeeded, so that the outputs are written.
    has_succeeded: bool,
}

impl<'a> DriverCall<'a> {
    /// # Safety
    /// `frame` must hold a valid call of `function`, and `definition` must be a definition of it.
    pub unsafe fn new(
        function: &'static Function,
        frame: &'a mut Frame,
        definition: usize,
        caller: Caller,
    ) -> Self {
        debug_assert!(is_member::<PaddedCall>(function), "{} is not a PaddedCall", function.name);
        Self { function, frame, definition, caller, has_succeeded: false }
    }

    pub(super) fn function(&self) -> &'static Function {
        self.function
    }

    fn find_register(&self, selector: impl ParamSelector<PaddedCall>) -> Option<u64> {
        Some(self.frame.integer_registers[find_param_index(self.function, selector)?])
    }

    fn get_register(&self, selector: impl ParamSelector<PaddedCall>) -> u64 {
        self.find_register(selector).expect("the function's role implies the parameter")
    }

    fn get_operand_index(&self, operand: Operand) -> usize {
        let selector = match operand {
            Operand::Ptr => PaddedCall::ptr_type,
            Operand::Size => PaddedCall::size_type,
            Operand::Width => PaddedCall::width_type,
            Operand::Height => PaddedCall::height_type,
        };
        find_param_index(self.function, selector)
            .filter(|index| !self.function.params()[*index].ty.is_output())
            .expect("the function's role implies that the operand is an input")
    }

    pub(super) fn get_operand(&self, operand: Operand) -> u64 {
        self.frame.integer_registers[self.get_operand_index(operand)]
    }

    pub(super) fn get_pool(&self) -> PoolHandle {
        let argument = self.frame.find_argument(self.function, PaddedCall::pool_type);
        // SAFETY: the argument is a pool handle.
        PoolHandle(
            argument.and_then(|pool| unsafe { read_handle(pool, HandleKind::Pool.repr()) }).unwrap_or(0),
        )
    }

    pub(super) fn get_fill_extent(&self) -> FillExtent {
        let value_index =
            find_param_index(self.function, PaddedCall::value_type).expect("a memset has a value");
        FillExtent {
            address: self.get_register(PaddedCall::dst_type),
            width: self.get_operand(Operand::Width),
            height: self.find_register(PaddedCall::height_type).unwrap_or(1),
            pitch: self.find_register(PaddedCall::pitch_type).unwrap_or(0),
            element_size: self.function.params()[value_index].ty.get_layout().0 as u64,
        }
    }

    /// Returns the target of the selected output parameter, if it is not null and the call has succeeded.
    fn find_output_pointer(&self, selector: impl ParamSelector<PaddedCall>) -> Option<ArgPtr<'_>> {
        let index = find_param_index(self.function, selector).filter(|_| self.has_succeeded)?;
        let is_output = matches!(self.function.params()[index].ty, ParamType::Out(_));
        // SAFETY: an output parameter is a pointer.
        is_output.then(|| unsafe { self.frame.locate_arguments(self.function)(index).read_pointer() })?
    }

    /// Returns the address of the allocation that the call has created.
    pub(super) fn get_allocated_address(&self) -> Option<u64> {
        Some(Output(self.find_output_pointer(PaddedCall::ptr_type)?).get())
    }

    /// Returns the pitch of the allocation that the call has created.
    pub(super) fn get_allocated_pitch(&self) -> Option<u64> {
        Some(Output(self.find_output_pointer(PaddedCall::pitch_type)?).get())
    }

    pub(super) fn invoke(&mut self) -> Status {
        // SAFETY: by the contract of `new`. `invoke_with` changes only an `Operand`.
        let status = Status(unsafe { self.frame.call(self.function, self.definition) } as i32);
        self.has_succeeded = status == Status::SUCCESS;
        status
    }

    /// Makes the call with `value` in place of `operand`, and then restores the argument.
    pub(super) fn invoke_with(&mut self, operand: Operand, value: u64) -> Status {
        let index = self.get_operand_index(operand);
        let original = mem::replace(&mut self.frame.integer_registers[index], value);
        let status = self.invoke();
        self.frame.integer_registers[index] = original;
        status
    }

    /// Allocates with `increment` added to `operand`, and returns the status and the increment that was applied.
    /// The applied increment is zero for a library's own allocation, and if only the exact size fits in memory.
    pub(super) fn invoke_enlarged(&mut self, operand: Operand, increment: u64) -> (Status, u64) {
        if increment > 0 && self.caller == Caller::Program {
            let status = self.invoke_with(operand, self.get_operand(operand) + increment);
            if status != Status::OUT_OF_MEMORY {
                return (status, increment);
            }
        }
        (self.invoke(), 0)
    }

    /// Returns the outputs of a successful pointer query that may need a correction.
    pub(super) fn get_pointer_outputs(&self) -> Vec<(PointerAttribute, Output<'_>)> {
        use PointerAttribute::{HostPointer, RangeSize};
        let classify =
            |code: u32| [RangeSize, HostPointer].into_iter().find(|attribute| *attribute as u32 == code);
        let find_output = |selector: fn(&PaddedCall) -> _| self.find_output_pointer(selector).map(Output);
        match self.function.id() {
            FunctionId::cuMemGetAddressRange_v2 => {
                Vec::from_iter(Some(RangeSize).zip(find_output(PaddedCall::size_type)))
            }
            FunctionId::cuPointerGetAttribute => {
                let attribute = classify(self.get_register(PaddedCall::attribute_type) as u32);
                Vec::from_iter(
                    attribute.and_then(|attribute| Some((attribute, find_output(PaddedCall::value_type)?))),
                )
            }
            FunctionId::cuPointerGetAttributes => {
                // SAFETY: `attributes` is an array of `count` enums, and `values` an array of `count` pointers.
                let get_element = |index: usize| unsafe {
                    let values = self.find_output_pointer(PaddedCall::values_type)?;
                    let attributes = self
                        .frame
                        .find_argument(self.function, PaddedCall::attributes_type)?
                        .read_pointer()?;
                    let attribute = classify(attributes.byte_add(index * 4).read_uint(4) as u32)?;
                    Some((attribute, Output(values.byte_add(index * 8).read_pointer()?)))
                };
                (0..self.get_register(PaddedCall::count_type) as u32 as usize)
                    .filter_map(get_element)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns the `attribute` of a call that gets or sets a pool attribute, if padding changes it.
    pub(super) fn get_pool_attribute(&self) -> Option<PoolAttribute> {
        let code = self.get_register(PaddedCall::attribute_type) as u32;
        [PoolAttribute::UsedCurrent, PoolAttribute::UsedHigh]
            .into_iter()
            .find(|attribute| *attribute as u32 == code)
    }

    /// Returns the output of a successful `cuMemPoolGetAttribute`, if padding changes it.
    pub(super) fn get_pool_output(&self) -> Option<(PoolAttribute, Output<'_>)> {
        (self.function.id() == FunctionId::cuMemPoolGetAttribute).then_some(())?;
        Some((self.get_pool_attribute()?, Output(self.find_output_pointer(PaddedCall::value_type)?)))
    }

    /// Queries the driver's high watermark of the call's pool, which includes padding. `None` if the call failed.
    pub(super) fn query_used_high(&self) -> Option<u64> {
        let (pool, mut value) = (self.has_succeeded.then(|| self.get_pool())?, 0_u64);
        // SAFETY: the driver has accepted `pool`, and the attribute has 8 bytes.
        unsafe {
            query_driver(
                FunctionId::cuMemPoolGetAttribute,
                words![pool.0, PoolAttribute::UsedHigh as u32, &mut value],
            )
        }?;
        Some(value)
    }

    /// An allocation in a capturing stream becomes a graph node, whose parameters would show the padding.
    pub(super) fn is_stream_capturing(&self) -> bool {
        let id = match self.function.uses_per_thread_stream() {
            true => FunctionId::cuStreamIsCapturing_ptsz,
            false => FunctionId::cuStreamIsCapturing,
        };
        let (stream, mut capture_status) = (self.get_register(PaddedCall::stream_type), 0_u32);
        // SAFETY: `stream` is the program's own argument, and the output is an enum.
        unsafe { query_driver(id, words![stream, &mut capture_status]) }.is_some() && capture_status != 0
    }
}

/// Whether the driver still has `allocation`. Destroying a context frees its allocations with no further call.
pub(super) fn is_live(allocation: &Allocation) -> bool {
    query_pointer_attribute(PointerAttribute::RangeStartAddress, allocation.base) == Some(allocation.base)
        && query_pointer_attribute(PointerAttribute::RangeSize, allocation.base)
            == Some(allocation.padded_size())
}

/// Returns the pool that the allocation at `address` came from.
pub(super) fn query_pool(address: u64) -> Option<PoolHandle> {
    query_pointer_attribute(PointerAttribute::PoolHandle, address).map(PoolHandle)
}

fn query_pointer_attribute(attribute: PointerAttribute, address: u64) -> Option<u64> {
    let mut value = 0_u64;
    // SAFETY: the function accepts any address, and each `PointerAttribute` has 8 bytes.
    unsafe {
        query_driver(FunctionId::cuPointerGetAttribute, words![&mut value, attribute as u32, address])
    }?;
    Some(value)
}

/// Calls the real driver directly, so that the call is not traced. Returns `None` unless it succeeds.
///
/// # Safety
/// `words` must be valid arguments of the function `id`.
unsafe fn query_driver(id: FunctionId, words: &[u64]) -> Option<()> {
    let definition = definitions::find_linked(id.function(), 0)?;
    // SAFETY: by this function's contract, and `definition` was found under the function's name.
    let status = unsafe { Frame::from_words(words).call(id.function(), definition) };
    (status as i32 == 0).then_some(())
}
