//! Two-dimensional and linear copies to and from arrays. As in `copies`, a handler also serves the `Async` form.

use cutape_api::Status;
use cutape_args::FunctionId::*;
use cutape_tracker::{ensure, ensure_valid, reject};

use super::{
    Result, RuntimeCall,
    arguments::Ptr,
    copies::{DriverCopy, DriverOperand, MemcpyKind, MemoryType},
    errors::INVALID_PITCH_VALUE,
};
use crate::abi::words;

/// The source or the destination of a copy.
#[derive(Clone, Copy)]
enum Operand {
    Pointer {
        ptr: Ptr,
        pitch: u64,
    },
    /// `position` is in bytes and rows.
    Array {
        array: Ptr,
        position: [u64; 2],
    },
}

impl Operand {
    /// `memory_type` is what the copy's kind gives for the operand.
    fn to_driver_operand(self, memory_type: MemoryType) -> Result<DriverOperand<[u64; 2], u64>> {
        match self {
            Self::Pointer { ptr, pitch } => Ok(DriverOperand::new([0; 2], memory_type, ptr, pitch)),
            Self::Array { array: Ptr::NULL, .. } => reject!(Status::INVALID_HANDLE, "the array is null"),
            Self::Array { array, position } => DriverOperand::from_array(position, memory_type, array, 0),
        }
    }

    /// Moves the operand `size` bytes forward, in an array whose rows have `row_size` bytes.
    fn advance(&mut self, size: u64, row_size: u64) {
        match self {
            Self::Pointer { ptr, .. } => *ptr = ptr.byte_add(size),
            Self::Array { position: [x, y], .. } => {
                (*x, *y) = ((*x + size) % row_size, *y + (*x + size) / row_size)
            }
        }
    }
}

/// The arguments of a copy other than its size.
struct ArrayCopy {
    dst: Operand,
    src: Operand,
    kind: MemcpyKind,
    stream: Ptr,
}

impl ArrayCopy {
    /// # Safety
    /// A pointer operand must be a device address, or a host pointer to `height` rows that the copy may access.
    unsafe fn copy_rows(&self, call: &RuntimeCall, width: u64, height: u64) -> Result {
        let has_short_pitch = |operand| matches!(operand, Operand::Pointer { pitch, .. } if pitch < width);
        if width == 0 || height == 0 {
            return Ok(());
        }
        ensure!(
            height == 1 || ![self.dst, self.src].into_iter().any(has_short_pitch),
            INVALID_PITCH_VALUE,
            "`width` is {width}, which exceeds the pitch"
        );
        let direction = self.kind.get_direction()?;
        let (src, dst) =
            (self.src.to_driver_operand(direction.src)?, self.dst.to_driver_operand(direction.dst)?);
        let copy = DriverCopy { src, dst, extent: [width, height] };
        let id = match call.id {
            cudaMemcpy2DToArrayAsync
            | cudaMemcpy2DFromArrayAsync
            | cudaMemcpyToArrayAsync
            | cudaMemcpyFromArrayAsync => cuMemcpy2DAsync_v2,
            _ => cuMemcpy2DUnaligned_v2,
        };
        // SAFETY: by this function's contract, and `copy` is a `CUDA_MEMCPY2D`.
        unsafe { call.call_driver(id, words![&copy, self.stream]) }
    }

    /// Copies `size` consecutive bytes, which continue from the end of one row of an array to the start of the next.
    ///
    /// # Safety
    /// A pointer operand must be a device address, or a host pointer to `size` bytes that the copy may access.
    unsafe fn copy_bytes(mut self, call: &RuntimeCall, mut size: u64) -> Result {
        if size == 0 {
            return Ok(());
        }
        let get_row_size = |operand| -> Result<Option<u64>> {
            match operand {
                Operand::Pointer { .. } => Ok(None),
                Operand::Array { array, position: [x, y] } => {
                    let descriptor = call.describe_array(array)?;
                    let [width, height, _] = descriptor.extent;
                    let row_size = width * descriptor.get_element_size()?;
                    let (row_count, start) = (height.max(1), y.saturating_mul(row_size).saturating_add(x));
                    ensure_valid!(
                        x < row_size && start.saturating_add(size) <= row_size * row_count,
                        "{size} bytes at byte {x} of row {y} exceed the array's {row_count} rows of {row_size} bytes"
                    );
                    Ok(Some(row_size))
                }
            }
        };
        let (dst_row_size, src_row_size) = (get_row_size(self.dst)?, get_row_size(self.src)?);
        let row_sizes =
            [dst_row_size.or(src_row_size), src_row_size.or(dst_row_size)].map(|size| size.unwrap_or(1));
        while size > 0 {
            let mut width = size;
            for (operand, row_size) in [&mut self.dst, &mut self.src].into_iter().zip(row_sizes) {
                match operand {
                    Operand::Pointer { pitch, .. } => *pitch = row_size,
                    Operand::Array { position: [x, _], .. } => width = width.min(row_size - *x),
                }
            }
            let height = if row_sizes == [width; 2] { size / width } else { 1 };
            // SAFETY: by this function's contract, as the rows are consecutive and have at most `size` bytes.
            unsafe { self.copy_rows(call, width, height) }?;
            self.dst.advance(width * height, row_sizes[0]);
            self.src.advance(width * height, row_sizes[1]);
            size -= width * height;
        }
        Ok(())
    }
}

/// # Safety
/// `src` must be a device address, or a host pointer to `height` readable rows.
#[allow(clippy::too_many_arguments)]
pub unsafe fn copy_2d_to_array(
    call: &RuntimeCall,
    array: Ptr,
    x: u64,
    y: u64,
    src: Ptr,
    pitch: u64,
    width: u64,
    height: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    let (dst, src) = (Operand::Array { array, position: [x, y] }, Operand::Pointer { ptr: src, pitch });
    // SAFETY: by this function's contract.
    unsafe { ArrayCopy { dst, src, kind, stream }.copy_rows(call, width, height) }
}

/// # Safety
/// `dst` must be a device address, or a host pointer to `height` writable rows.
#[allow(clippy::too_many_arguments)]
pub unsafe fn copy_2d_from_array(
    call: &RuntimeCall,
    dst: Ptr,
    pitch: u64,
    array: Ptr,
    x: u64,
    y: u64,
    width: u64,
    height: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    let (dst, src) = (Operand::Pointer { ptr: dst, pitch }, Operand::Array { array, position: [x, y] });
    // SAFETY: by this function's contract.
    unsafe { ArrayCopy { dst, src, kind, stream }.copy_rows(call, width, height) }
}

#[allow(clippy::too_many_arguments)]
pub fn copy_2d_between_arrays(
    call: &RuntimeCall,
    dst: Ptr,
    dst_x: u64,
    dst_y: u64,
    src: Ptr,
    src_x: u64,
    src_y: u64,
    width: u64,
    height: u64,
    kind: MemcpyKind,
) -> Result {
    let dst = Operand::Array { array: dst, position: [dst_x, dst_y] };
    let src = Operand::Array { array: src, position: [src_x, src_y] };
    // SAFETY: no operand is a pointer.
    unsafe { ArrayCopy { dst, src, kind, stream: Ptr::NULL }.copy_rows(call, width, height) }
}

/// # Safety
/// `src` must be a device address, or a host pointer to `size` readable bytes.
#[allow(clippy::too_many_arguments)]
pub unsafe fn copy_to_array(
    call: &RuntimeCall,
    array: Ptr,
    x: u64,
    y: u64,
    src: Ptr,
    size: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    let (dst, src) = (Operand::Array { array, position: [x, y] }, Operand::Pointer { ptr: src, pitch: 0 });
    // SAFETY: by this function's contract.
    unsafe { ArrayCopy { dst, src, kind, stream }.copy_bytes(call, size) }
}

/// # Safety
/// `dst` must be a device address, or a host pointer to `size` writable bytes.
#[allow(clippy::too_many_arguments)]
pub unsafe fn copy_from_array(
    call: &RuntimeCall,
    dst: Ptr,
    array: Ptr,
    x: u64,
    y: u64,
    size: u64,
    kind: MemcpyKind,
    stream: Ptr,
) -> Result {
    let (dst, src) = (Operand::Pointer { ptr: dst, pitch: 0 }, Operand::Array { array, position: [x, y] });
    // SAFETY: by this function's contract.
    unsafe { ArrayCopy { dst, src, kind, stream }.copy_bytes(call, size) }
}

#[allow(clippy::too_many_arguments)]
pub fn copy_between_arrays(
    call: &RuntimeCall,
    dst: Ptr,
    dst_x: u64,
    dst_y: u64,
    src: Ptr,
    src_x: u64,
    src_y: u64,
    size: u64,
    kind: MemcpyKind,
) -> Result {
    let dst = Operand::Array { array: dst, position: [dst_x, dst_y] };
    let src = Operand::Array { array: src, position: [src_x, src_y] };
    // SAFETY: no operand is a pointer.
    unsafe { ArrayCopy { dst, src, kind, stream: Ptr::NULL }.copy_bytes(call, size) }
}
