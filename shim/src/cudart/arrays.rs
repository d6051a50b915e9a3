//! Channel formats, arrays and mipmapped arrays.

use cutape_api::{Status, constants::ARRAY_FORMAT};
use cutape_args::FunctionId;
use cutape_tracker::{ArrayShape, ensure_valid, rejection};

use super::{
    Result, RuntimeCall,
    arguments::{In, Out, Ptr},
    driver::get_enum_value,
    memory::Extent,
};
use crate::abi::{IntoWord, words};

pub const INVALID_CHANNEL_DESCRIPTOR: Status = Status(20);

/// `cudaChannelFormatDesc`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct ChannelFormat {
    pub bits: [i32; 4],
    pub kind: i32,
}

#[cfg(test)]
super::signatures::describe_struct!(ChannelFormat { bits, kind });

// Members of `cudaChannelFormatKind`.
pub const SIGNED: i32 = 0;
pub const UNSIGNED: i32 = 1;
pub const FLOAT: i32 = 2;
const NV12: i32 = 4;
const BLOCK_COMPRESSED: std::ops::RangeInclusive<i32> = 17..=30;

/// The short name of a `CUarray_format`, with its `cudaChannelFormatKind` and the bits of each channel that it may
/// have. A format whose name includes the channel count must have all of them.
const FORMATS: &[(&str, i32, &[i32])] = &[
    ("SIGNED_INT8", SIGNED, &[8; 4]),
    ("SIGNED_INT16", SIGNED, &[16; 4]),
    ("SIGNED_INT32", SIGNED, &[32; 4]),
    ("UNSIGNED_INT8", UNSIGNED, &[8; 4]),
    ("UNSIGNED_INT16", UNSIGNED, &[16; 4]),
    ("UNSIGNED_INT32", UNSIGNED, &[32; 4]),
    ("HALF", FLOAT, &[16; 4]),
    ("FLOAT", FLOAT, &[32; 4]),
    ("UNORM_INT8X1", 5, &[8]),
    ("UNORM_INT8X2", 6, &[8; 2]),
    ("UNORM_INT8X4", 7, &[8; 4]),
    ("UNORM_INT16X1", 8, &[16]),
    ("UNORM_INT16X2", 9, &[16; 2]),
    ("UNORM_INT16X4", 10, &[16; 4]),
    ("SNORM_INT8X1", 11, &[8]),
    ("SNORM_INT8X2", 12, &[8; 2]),
    ("SNORM_INT8X4", 13, &[8; 4]),
    ("SNORM_INT16X1", 14, &[16]),
    ("SNORM_INT16X2", 15, &[16; 2]),
    ("SNORM_INT16X4", 16, &[16; 4]),
    ("UNORM_INT_101010_2", 31, &[10, 10, 10, 2]),
];

/// A `CUarray_format` and a channel count, which are adjacent in the driver's descriptors.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct DriverFormat {
    format: i32,
    channel_count: u32,
}

impl ChannelFormat {
    fn new(kind: i32, channel_bits: &[i32]) -> Self {
        Self { bits: std::array::from_fn(|index| channel_bits.get(index).copied().unwrap_or(0)), kind }
    }

    pub fn to_driver_format(self, call: &RuntimeCall) -> Result<DriverFormat> {
        if self.kind == NV12 || BLOCK_COMPRESSED.contains(&self.kind) {
            return call.reject_unsupported("the channel format is planar or compressed");
        }
        let channel_count = self.bits.iter().take_while(|bits| **bits != 0).count();
        let is_match = |&&(_, kind, bits): &&(&str, i32, &[i32])| {
            let is_valid_count =
                if kind <= FLOAT { matches!(channel_count, 1 | 2 | 4) } else { channel_count == bits.len() };
            is_valid_count && self == Self::new(kind, &bits[..channel_count])
        };
        let (name, ..) = FORMATS.iter().find(is_match).ok_or_else(|| {
            let Self { bits, kind } = self;
            rejection!(INVALID_CHANNEL_DESCRIPTOR, "no format of kind {kind} has channels of {bits:?} bits")
        })?;
        Ok(DriverFormat { format: get_enum_value(&ARRAY_FORMAT, name), channel_count: channel_count as u32 })
    }
}

impl DriverFormat {
    pub fn to_channel_format(self) -> Result<ChannelFormat> {
        let name = ARRAY_FORMAT.find_short_name(self.format);
        let (_, kind, bits) = FORMATS.iter().find(|format| Some(format.0) == name).ok_or_else(|| {
            rejection!(
                INVALID_CHANNEL_DESCRIPTOR,
                "the array format {:#x} has no channel descriptor",
                self.format
            )
        })?;
        Ok(ChannelFormat::new(*kind, &bits[..bits.len().min(self.channel_count as usize)]))
    }
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[derive(Default)]
#[repr(C)]
pub struct ArrayDescriptor {
    pub extent: Extent,
    pub format: DriverFormat,
    flags: u32,
}

impl ArrayDescriptor {
    pub fn get_element_size(&self) -> Result<u64> {
        Ok(self.format.to_channel_format()?.bits.iter().sum::<i32>() as u64 / 8)
    }
}

impl RuntimeCall {
    pub(super) fn describe_array(&self, array: Ptr) -> Result<ArrayDescriptor> {
        let mut descriptor = ArrayDescriptor::default();
        // SAFETY: the model validates `array`, and the output is a `CUDA_ARRAY3D_DESCRIPTOR`.
        unsafe { self.call_driver(FunctionId::cuArray3DGetDescriptor_v2, words![&mut descriptor, array]) }?;
        Ok(descriptor)
    }

    /// `id` is `cuArray3DCreate_v2`, which ignores `level_count`, or `cuMipmappedArrayCreate`.
    fn create_array(
        &self,
        id: FunctionId,
        output: Out<Ptr>,
        format: In<ChannelFormat>,
        extent: Extent,
        flags: u32,
        level_count: u32,
    ) -> Result {
        output.write(Ptr::NULL)?;
        let descriptor = ArrayDescriptor { extent, format: format.read()?.to_driver_format(self)?, flags };
        // SAFETY: both functions take a handle output and a `CUDA_ARRAY3D_DESCRIPTOR`.
        unsafe { self.call_driver(id, words![output, &descriptor, level_count]) }
    }
}

/// The C function returns the struct in memory, so `output` is its hidden first argument, and also its result.
pub fn create_channel_format(
    _: &RuntimeCall,
    output: Out<ChannelFormat>,
    x: i32,
    y: i32,
    z: i32,
    w: i32,
    kind: i32,
) -> u64 {
    _ = output.write(ChannelFormat { bits: [x, y, z, w], kind });
    output.into_word()
}

pub fn allocate_2d(
    call: &RuntimeCall,
    array: Out<Ptr>,
    format: In<ChannelFormat>,
    width: u64,
    height: u64,
    flags: u32,
) -> Result {
    ensure_valid!(
        u64::from(flags) & (ArrayShape::LAYERED | ArrayShape::CUBEMAP) == 0,
        "`flags` is {flags:#x}; use cudaMalloc3DArray for a layered array or a cubemap"
    );
    allocate_3d(call, array, format, [width, height, 0], flags)
}

pub fn allocate_3d(
    call: &RuntimeCall,
    array: Out<Ptr>,
    format: In<ChannelFormat>,
    extent: Extent,
    flags: u32,
) -> Result {
    call.create_array(FunctionId::cuArray3DCreate_v2, array, format, extent, flags, 1)
}

pub fn allocate_mipmapped(
    call: &RuntimeCall,
    mipmap: Out<Ptr>,
    format: In<ChannelFormat>,
    extent: Extent,
    level_count: u32,
    flags: u32,
) -> Result {
    call.create_array(FunctionId::cuMipmappedArrayCreate, mipmap, format, extent, flags, level_count)
}

/// Unlike the driver, the runtime accepts a null `handle`.
pub fn free_array(call: &RuntimeCall, handle: Ptr) -> Result {
    let id = match call.id {
        _ if handle == Ptr::NULL => return Ok(()),
        FunctionId::cudaFreeArray => FunctionId::cuArrayDestroy,
        _ => FunctionId::cuMipmappedArrayDestroy,
    };
    // SAFETY: the model validates `handle`.
    unsafe { call.call_driver(id, words![handle]) }
}

/// Each output may be null.
pub fn get_info(
    call: &RuntimeCall,
    format: Out<ChannelFormat>,
    extent: Out<Extent>,
    flags: Out<u32>,
    array: Ptr,
) -> Result {
    let descriptor = call.describe_array(array)?;
    _ = format.write(descriptor.format.to_channel_format()?);
    _ = extent.write(descriptor.extent);
    _ = flags.write(descriptor.flags);
    Ok(())
}

pub fn get_channel_format(call: &RuntimeCall, output: Out<ChannelFormat>, array: Ptr) -> Result {
    output.write(call.describe_array(array)?.format.to_channel_format()?)
}

pub fn get_max_linear_width(
    call: &RuntimeCall,
    width: Out<u64>,
    format: In<ChannelFormat>,
    device: i32,
) -> Result {
    let DriverFormat { format, channel_count } = format.read()?.to_driver_format(call)?;
    let id = FunctionId::cuDeviceGetTexture1DLinearMaxWidth;
    // SAFETY: `width` is the function's only pointer.
    unsafe { call.call_driver(id, words![width, format, channel_count, device]) }
}
