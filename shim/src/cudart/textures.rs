//! Texture objects and surface objects.

use cutape_api::Status;
use cutape_args::FunctionId;
use cutape_tracker::{ensure, ensure_valid};

use super::{
    Result, RuntimeCall,
    arguments::{In, Out, Ptr},
    arrays::{ChannelFormat, DriverFormat, FLOAT, SIGNED, UNSIGNED},
};
use crate::abi::words;

const INVALID_FILTER_SETTING: Status = Status(26);
const INVALID_NORM_SETTING: Status = Status(27);

// Members of `cudaResourceType`, which equal those of `CUresourcetype`.
const ARRAY: u32 = 0;
const MIPMAPPED_ARRAY: u32 = 1;
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;

// The flags of `CUDA_TEXTURE_DESC`.
const READ_AS_INTEGER: u32 = 0x01;
const NORMALIZED_COORDINATES: u32 = 0x02;
const SRGB: u32 = 0x10;
const DISABLE_TRILINEAR_OPTIMIZATION: u32 = 0x20;
const SEAMLESS_CUBEMAP: u32 = 0x40;

/// `cudaResourceDesc`, with the largest member of its union, and without the reserved fields of runtime 13.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Resource {
    kind: u32,
    /// An array, a mipmapped array or a device address.
    backing: Ptr,
    format: ChannelFormat,
    /// The size of linear memory; or the width, the height and the pitch of pitched memory.
    sizes: [u64; 3],
}

#[cfg(test)]
super::signatures::describe_struct!(Resource { kind, backing, format, sizes });

/// `CUDA_RESOURCE_DESC`.
#[derive(Default)]
#[repr(C)]
struct DriverResource {
    kind: u32,
    backing: Ptr,
    format: DriverFormat,
    sizes: [u64; 3],
    reserved: [u64; 12],
}

/// `cudaTextureDesc` of runtime 11, which lacks `seamlessCubemap`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SamplingV11 {
    address_modes: [u32; 3],
    filter: u32,
    read_mode: u32,
    is_srgb: u32,
    border: [f32; 4],
    has_normalized_coordinates: u32,
    max_anisotropy: u32,
    level_filter: u32,
    /// The bias, the minimum and the maximum of the mipmap level.
    level_limits: [f32; 3],
    disables_trilinear_optimization: u32,
}

#[cfg(test)]
super::signatures::describe_struct!(SamplingV11 {
    address_modes,
    filter,
    read_mode,
    is_srgb,
    border,
    has_normalized_coordinates,
    max_anisotropy,
    level_filter,
    level_limits,
    disables_trilinear_optimization
});

/// `cudaTextureDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sampling {
    common: SamplingV11,
    is_seamless: u32,
}

#[cfg(test)]
super::signatures::describe_struct!(Sampling { common, is_seamless });

/// `CUDA_TEXTURE_DESC`.
#[derive(Default)]
#[repr(C)]
struct DriverSampling {
    address_modes: [u32; 3],
    filter: u32,
    flags: u32,
    max_anisotropy: u32,
    level_filter: u32,
    level_limits: [f32; 3],
    border: [f32; 4],
    reserved: [u32; 12],
}

/// `cudaResourceViewDesc`, without the reserved fields of runtime 13.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct View {
    format: u32,
    extent: [u64; 3],
    /// The first and the last level, and the first and the last layer.
    ranges: [u32; 4],
}

#[cfg(test)]
super::signatures::describe_struct!(View { format, extent, ranges });

/// `CUDA_RESOURCE_VIEW_DESC`.
#[derive(Default)]
#[repr(C)]
struct DriverView {
    view: View,
    reserved: [u32; 16],
}

impl Resource {
    fn to_driver_resource(self, call: &RuntimeCall) -> Result<DriverResource> {
        let Self { kind, backing, format, sizes } = self;
        ensure_valid!(kind <= PITCHED, "`resType` is {kind}, which is not a cudaResourceType");
        let resource = DriverResource { kind, backing, ..DriverResource::default() };
        Ok(match kind {
            LINEAR => {
                DriverResource { format: format.to_driver_format(call)?, sizes: [sizes[0], 0, 0], ..resource }
            }
            PITCHED => DriverResource { format: format.to_driver_format(call)?, sizes, ..resource },
            _ => resource,
        })
    }

    fn get_texel_format(&self, call: &RuntimeCall) -> Result<ChannelFormat> {
        let mut array = self.backing;
        match self.kind {
            ARRAY => {}
            MIPMAPPED_ARRAY => {
                let id = FunctionId::cuMipmappedArrayGetLevel;
                // SAFETY: the model validates the mipmapped array, and the output is a handle.
                unsafe { call.call_driver(id, words![&mut array, self.backing, 0_u32]) }?
            }
            _ => return Ok(self.format),
        }
        call.describe_array(array)?.format.to_channel_format()
    }
}

fn is_never_normalized(format: ChannelFormat) -> bool {
    format.kind == FLOAT || format.bits[0] == 32
}

impl Sampling {
    fn to_driver_sampling(self, format: ChannelFormat) -> Result<DriverSampling> {
        let SamplingV11 { address_modes, filter, border, max_anisotropy, level_filter, level_limits, .. } =
            self.common;
        let (is_integer, is_normalized) =
            (matches!(format.kind, SIGNED | UNSIGNED), self.common.read_mode != 0);
        let reads_integers = is_integer && !is_normalized;
        ensure!(
            filter == 0 || !is_integer || is_normalized && format.bits[0] < 32,
            INVALID_FILTER_SETTING,
            "`filterMode` is linear, which needs float channels, or 8-bit or 16-bit ones with cudaReadModeNormalizedFloat"
        );
        ensure!(
            !(is_normalized && is_never_normalized(format)),
            INVALID_NORM_SETTING,
            "`readMode` is cudaReadModeNormalizedFloat, which needs 8-bit or 16-bit integer channels"
        );
        ensure!(
            is_normalized || is_integer || format.kind == FLOAT,
            INVALID_NORM_SETTING,
            "`readMode` is cudaReadModeElementType, but the channel format is normalized"
        );
        let flags = [
            (reads_integers, READ_AS_INTEGER),
            (self.common.has_normalized_coordinates != 0, NORMALIZED_COORDINATES),
            (self.common.is_srgb != 0, SRGB),
            (self.common.disables_trilinear_optimization != 0, DISABLE_TRILINEAR_OPTIMIZATION),
            (self.is_seamless != 0, SEAMLESS_CUBEMAP),
        ];
        let flags = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum();
        let reserved = [0; _];
        Ok(DriverSampling {
            address_modes,
            filter,
            flags,
            max_anisotropy,
            level_filter,
            level_limits,
            border,
            reserved,
        })
    }

    fn from_driver_sampling(sampling: DriverSampling, format: ChannelFormat) -> Self {
        let DriverSampling {
            address_modes,
            filter,
            flags,
            max_anisotropy,
            level_filter,
            level_limits,
            border,
            ..
        } = sampling;
        let get_flag = |flag| u32::from(flags & flag != 0);
        let common = SamplingV11 {
            address_modes,
            filter,
            read_mode: u32::from(!is_never_normalized(format) && flags & READ_AS_INTEGER == 0),
            is_srgb: get_flag(SRGB),
            border,
            has_normalized_coordinates: get_flag(NORMALIZED_COORDINATES),
            max_anisotropy,
            level_filter,
            level_limits,
            disables_trilinear_optimization: get_flag(DISABLE_TRILINEAR_OPTIMIZATION),
        };
        Self { common, is_seamless: get_flag(SEAMLESS_CUBEMAP) }
    }
}

pub fn create_texture(
    call: &RuntimeCall,
    texture: Out<u64>,
    resource: In<Resource>,
    sampling: In<Sampling>,
    view: In<View>,
) -> Result {
    let resource = resource.read()?;
    let driver_resource = resource.to_driver_resource(call)?;
    let sampling = sampling.read()?.to_driver_sampling(resource.get_texel_format(call)?)?;
    let view = view.read().ok().map(|view| DriverView { view, reserved: [0; _] });
    let view_pointer = Ptr(view.as_ref().map_or(0, |view| std::ptr::from_ref(view) as u64));
    let words = words![texture, &driver_resource, &sampling, view_pointer];
    // SAFETY: the descriptors have the driver's layouts, and the model validates the handle or the address in them.
    unsafe { call.call_driver(FunctionId::cuTexObjectCreate, words) }
}

pub fn create_texture_v11(
    call: &RuntimeCall,
    texture: Out<u64>,
    resource: In<Resource>,
    sampling: In<SamplingV11>,
    view: In<View>,
) -> Result {
    let sampling = Sampling { common: sampling.read()?, is_seamless: 0 };
    create_texture(call, texture, resource, In::from(&sampling), view)
}

pub fn create_surface(call: &RuntimeCall, surface: Out<u64>, resource: In<Resource>) -> Result {
    let resource = resource.read()?.to_driver_resource(call)?;
    // SAFETY: `resource` is a `CUDA_RESOURCE_DESC`, and the model validates the handle in it.
    unsafe { call.call_driver(FunctionId::cuSurfObjectCreate, words![surface, &resource]) }
}

fn query_resource(call: &RuntimeCall, object: u64) -> Result<Resource> {
    let id = match call.id {
        FunctionId::cudaGetSurfaceObjectResourceDesc => FunctionId::cuSurfObjectGetResourceDesc,
        _ => FunctionId::cuTexObjectGetResourceDesc,
    };
    let mut resource = DriverResource::default();
    // SAFETY: the output is a `CUDA_RESOURCE_DESC`.
    unsafe { call.call_driver(id, words![&mut resource, object]) }?;
    let DriverResource { kind, backing, format, sizes, .. } = resource;
    let format = if kind < LINEAR { ChannelFormat::default() } else { format.to_channel_format()? };
    Ok(Resource { kind, backing, format, sizes })
}

pub fn get_resource(call: &RuntimeCall, output: Out<Resource>, object: u64) -> Result {
    output.write(query_resource(call, object)?)
}

fn query_sampling(call: &RuntimeCall, texture: u64) -> Result<Sampling> {
    let format = query_resource(call, texture)?.get_texel_format(call)?;
    let mut sampling = DriverSampling::default();
    // SAFETY: the output is a `CUDA_TEXTURE_DESC`.
    unsafe { call.call_driver(FunctionId::cuTexObjectGetTextureDesc, words![&mut sampling, texture]) }?;
    Ok(Sampling::from_driver_sampling(sampling, format))
}

pub fn get_sampling(call: &RuntimeCall, output: Out<Sampling>, texture: u64) -> Result {
    output.write(query_sampling(call, texture)?)
}

pub fn get_sampling_v11(call: &RuntimeCall, output: Out<SamplingV11>, texture: u64) -> Result {
    output.write(query_sampling(call, texture)?.common)
}

pub fn get_view(call: &RuntimeCall, output: Out<View>, texture: u64) -> Result {
    let mut view = DriverView::default();
    // SAFETY: the output is a `CUDA_RESOURCE_VIEW_DESC`.
    unsafe { call.call_driver(FunctionId::cuTexObjectGetResourceViewDesc, words![&mut view, texture]) }?;
    output.write(view.view)
}
