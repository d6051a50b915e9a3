//! Copies and memsets. Each handler serves a function and its `Async` form. Only that form has a `stream`
//! argument: for the other, the handler's `stream` is an arbitrary word, which is not passed to the driver.

use cutape_api::Status;
use cutape_args::FunctionId::{self, *};
use cutape_tracker::{ensure, ensure_valid, reject, rejection};

use super::{
    Result, RuntimeCall,
    arguments::{In, Ptr},
    errors::{INVALID_MEMCPY_DIRECTION, INVALID_PITCH_VALUE},
    memory::{Extent, PitchedPtr},
};
use crate::abi::words;
use MemoryType::*;

/// `CUmemorytype`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemoryType {
    Host = 1,
    Device = 2,
    Array = 3,
    Unified = 4,
}

/// `cudaMemcpyKind`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct MemcpyKind(u32);

#[derive(Clone, Copy)]
pub struct Direction {
    pub src: MemoryType,
    pub dst: MemoryType,
}

impl MemcpyKind {
    pub fn get_direction(self) -> Result<Direction> {
        const BY_KIND: [(MemoryType, MemoryType); 5] =
            [(Host, Host), (Host, Device), (Device, Host), (Device, Device), (Unified, Unified)];
        BY_KIND.get(self.0 as usize).map(|&(src, dst)| Direction { src, dst }).ok_or_else(|| {
            rejection!(INVALID_MEMCPY_DIRECTION, "`kind` is {}, which is not a cudaMemcpyKind", self.0).into()
        })
    }
}

/// The source or the destination fields of `cudaMemcpy3DParms`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct CopyOperand {
    array: Ptr,
    position: Extent,
    memory: PitchedPtr,
}

#[cfg(test)]
super::signatures::describe_struct!(CopyOperand { array, position, memory });

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3DParams {
    src: CopyOperand,
    dst: CopyOperand,
    extent: Extent,
    kind: MemcpyKind,
}

#[cfg(test)]
super::signatures::describe_struct!(Copy3DParams { src, dst, extent, kind });

/// The source or the destination fields of a [`DriverCopy`]. `memory_type` selects the pointer that is used.
#[repr(C)]
pub struct DriverOperand<Position, Strides> {
    position: Position,
    memory_type: u64,
    host: Ptr,
    device: Ptr,
    array: Ptr,
    strides: Strides,
}

impl<Position, Strides> DriverOperand<Position, Strides> {
    pub fn new(position: Position, memory_type: MemoryType, ptr: Ptr, strides: Strides) -> Self {
        Self { position, memory_type: memory_type as u64, host: ptr, device: ptr, array: Ptr::NULL, strides }
    }

    /// `memory_type` is what the copy's kind gives for `array`.
    pub fn from_array(
        position: Position,
        memory_type: MemoryType,
        array: Ptr,
        strides: Strides,
    ) -> Result<Self> {
        ensure!(
            memory_type != Host,
            INVALID_MEMCPY_DIRECTION,
            "`kind` puts an array on the host side of the copy"
        );
        Ok(Self { array, ..Self::new(position, Array, Ptr::NULL, strides) })
    }
}

/// `CUDA_MEMCPY2D` or `CUDA_MEMCPY3D`.
#[repr(C)]
pub struct DriverCopy<Operand, Extent> {
    pub src: Operand,
    pub dst: Operand,
    pub extent: Extent,
}

impl Copy3DParams {
    pub fn from_linear(dst: Ptr, src: Ptr, size: u64, kind: MemcpyKind) -> Self {
        let create_operand = |ptr| CopyOperand {
            memory: PitchedPtr { ptr, ..PitchedPtr::default() },
            ..CopyOperand::default()
        };
        Self { src: create_operand(src), dst: create_operand(dst), extent: [size, 1, 1], kind }
    }

    /// Converts the parameters to a `CUDA_MEMCPY3D`.
    pub fn to_driver_params(self, call: &RuntimeCall) -> Result<impl Sized + use<>> {
        let (direction, [width, height, depth]) = (self.kind.get_direction()?, self.extent);
        // The width and both x positions count elements if an operand is an array.
        let get_element_size = |operand: CopyOperand| match operand.array {
            Ptr::NULL => Ok(None),
            array => call.describe_array(array)?.get_element_size().map(Some),
        };
        let (src_size, dst_size) = (get_element_size(self.src)?, get_element_size(self.dst)?);
        if let Some((src_size, dst_size)) = src_size.zip(dst_size) {
            ensure_valid!(
                src_size == dst_size,
                "the arrays have elements of {src_size} and {dst_size} bytes"
            );
        }
        let element_size = src_size.or(dst_size).unwrap_or(1);
        let width = width.saturating_mul(element_size);
        let convert_operand = |CopyOperand { array, position: [x, y, z], memory }, memory_type| match array {
            Ptr::NULL if memory.pitch < width && (height > 1 || depth > 1) => reject!(
                INVALID_PITCH_VALUE,
                "a pitch is {}, which is less than the width of {width} bytes",
                memory.pitch
            ),
            // The zeros are the mipmap level and a reserved field.
            Ptr::NULL => Ok(DriverOperand::new(
                [x.saturating_mul(element_size), y, z, 0],
                memory_type,
                memory.ptr,
                [0, memory.pitch, memory.height],
            )),
            _ if memory.ptr != Ptr::NULL => {
                reject!(Status::INVALID_VALUE, "an operand has an array and a pointer")
            }
            _ => DriverOperand::from_array(
                [x.saturating_mul(element_size), y, z, 0],
                memory_type,
                array,
                [0; 3],
            ),
        };
        let operands = convert_operand(self.src, direction.src)
            .and_then(|src| Ok((src, convert_operand(self.dst, direction.dst)?)));
        // NVIDIA's runtime leaves the checks of a copy with an array to the driver, which has one status for them.
        let has_array = src_size.or(dst_size).is_some();
        let (src, dst) = operands
            .map_err(|error| if has_array { error.with_status(Status::INVALID_VALUE) } else { error })?;
        Ok(DriverCopy { src, dst, extent: [width, height, depth] })
    }
}

impl RuntimeCall {
    /// Returns `asynchronous` if this call is an `Async` form, and otherwise `synchronous`.
    fn select_form(&self, synchronous: FunctionId, asynchronous: FunctionId) -> FunctionId {
        match self.id {
            cudaMemcpyAsync
            | cudaMemcpy2DAsync
            | cudaMemcpy3DAsync
            | cudaMemcpyPeerAsync
            | cudaMemcpyToSymbolAsync
            | cudaMemcpyFromSymbolAsync
            | cudaMemset3DAsync => asynchronous,
            _ => synchronous,
        }
    }

    /// Returns the device address of the `size` bytes at `offset` in the variable `symbol`. `memory_type` is what
    /// the copy's kind gives for the variable.
    fn resolve_symbol_range(
        &self,
        symbol: Ptr,
        offset: u64,
        size: u64,
        memory_type: Result<MemoryType>,
    ) -> Result<Ptr> {
        let variable = self.resolve_variable(symbol)?;
        ensure_valid!(
            offset.checked_add(size).is_some_and(|end| end <= variable.size),
            "`offset` is {offset} and the size is {size}, but the variable has {} bytes",
            variable.size
        );
        ensure!(
            memory_type? != Host,
            INVALID_MEMCPY_DIRECTION,
            "`kind` puts the variable on the host side of the copy"
        );
        Ok(variable.address.byte_add(offset))
    }
}

/// # Safety
/// `dst` and `src` must each be a device address, or a host pointer to `size` bytes that the copy may access.
pub unsafe fn copy_linear(
    call: &RuntimeCall,
    dst: Ptr,
    src: Ptr,
    size: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    if size == 0 {
        return Ok(());
    }
    let id = match kind.get_direction()? {
        Direction { src: Host, dst: Device } => call.select_form(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2),
        Direction { src: Device, dst: Host } => call.select_form(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2),
        Direction { src: Device, dst: Device } => call.select_form(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2),
        _ => call.select_form(cuMemcpy, cuMemcpyAsync),
    };
    // SAFETY: by this function's contract.
    unsafe { call.call_driver(id, words![dst, src, size, stream]) }
}

/// # Safety
/// `dst` and `src` must each be a device address, or a host pointer to `height` rows that the copy may access.
#[allow(clippy::too_many_arguments)]
pub unsafe fn copy_2d(
    call: &RuntimeCall,
    dst: Ptr,
    dst_pitch: u64,
    src: Ptr,
    src_pitch: u64,
    width: u64,
    height: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    if width == 0 || height == 0 {
        return Ok(());
    } else if height > 1 && width > dst_pitch.min(src_pitch) {
        reject!(
            INVALID_PITCH_VALUE,
            "`width` is {width}, which exceeds `dpitch`, {dst_pitch}, or `spitch`, {src_pitch}"
        );
    }
    let direction = kind.get_direction()?;
    let copy = DriverCopy {
        src: DriverOperand::new([0_u64; 2], direction.src, src, src_pitch),
        dst: DriverOperand::new([0; 2], direction.dst, dst, dst_pitch),
        extent: [width, height],
    };
    // SAFETY: by this function's contract, and `copy` is a `CUDA_MEMCPY2D`.
    unsafe {
        call.call_driver(call.select_form(cuMemcpy2DUnaligned_v2, cuMemcpy2DAsync_v2), words![&copy, stream])
    }
}

/// # Safety
/// Each host pointer in `params` must be valid for the bytes that the copy accesses.
pub unsafe fn copy_3d(call: &RuntimeCall, params: In<Copy3DParams>, stream: Ptr) -> Result {
    let copy = params.read()?.to_driver_params(call)?;
    // SAFETY: by this function's contract, and `copy` is a `CUDA_MEMCPY3D`.
    unsafe { call.call_driver(call.select_form(cuMemcpy3D_v2, cuMemcpy3DAsync_v2), words![&copy, stream]) }
}

/// # Safety
/// The copy must be allowed to access any host-visible allocation that `dst` or `src` is in.
pub unsafe fn copy_peer(
    call: &RuntimeCall,
    dst: Ptr,
    dst_device: i32,
    src: Ptr,
    src_device: i32,
    size: u64,
    stream: Ptr,
) -> Result {
    let (dst_context, src_context) =
        (call.ensure_primary_context(dst_device)?, call.ensure_primary_context(src_device)?);
    let id = call.select_form(cuMemcpyPeer, cuMemcpyPeerAsync);
    // SAFETY: by this function's contract; the model validates the addresses and the handles.
    unsafe { call.call_driver(id, words![dst, dst_context, src, src_context, size, stream]) }
}

/// # Safety
/// `src` must be valid for [`copy_linear`].
pub unsafe fn copy_to_symbol(
    call: &RuntimeCall,
    symbol: Ptr,
    src: Ptr,
    size: u64,
    offset: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    if size == 0 {
        return Ok(());
    }
    let dst =
        call.resolve_symbol_range(symbol, offset, size, kind.get_direction().map(|direction| direction.dst))?;
    // SAFETY: by this function's contract, and `dst` is a device address.
    unsafe { copy_linear(call, dst, src, size, kind, stream) }
}

/// # Safety
/// `dst` must be valid for [`copy_linear`].
pub unsafe fn copy_from_symbol(
    call: &RuntimeCall,
    dst: Ptr,
    symbol: Ptr,
    size: u64,
    offset: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    if size == 0 {
        return Ok(());
    }
    let src =
        call.resolve_symbol_range(symbol, offset, size, kind.get_direction().map(|direction| direction.src))?;
    // SAFETY: by this function's contract, and `src` is a device address.
    unsafe { copy_linear(call, dst, src, size, kind, stream) }
}

/// # Safety
/// The memset must be allowed to write any host-visible allocation that `dst` is in.
pub unsafe fn fill_3d(
    call: &RuntimeCall,
    dst: PitchedPtr,
    value: i32,
    extent: Extent,
    stream: Ptr,
) -> Result {
    let [width, height, depth] = extent;
    if extent.contains(&0) {
        return Ok(());
    }
    ensure_valid!(
        depth == 1 || height <= dst.height,
        "the extent has {height} rows, but a slice has {}",
        dst.height
    );
    // If each slice is filled to its full height, all rows have one stride, and one 2D memset covers them.
    let (row_count, slice_count) =
        if height == dst.height { (height.saturating_mul(depth), 1) } else { (height, depth) };
    let id = call.select_form(cuMemsetD2D8_v2, cuMemsetD2D8Async);
    (0..slice_count).try_for_each(|slice_index| {
        let start = dst.ptr.byte_add(slice_index.saturating_mul(dst.height).saturating_mul(dst.pitch));
        // SAFETY: by this function's contract; the model validates the address and the stream.
        unsafe { call.call_driver(id, words![start, dst.pitch, value, width, row_count, stream]) }
    })
}
