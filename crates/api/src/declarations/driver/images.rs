//! Arrays, texture and surface objects, and tensor maps.

use crate::declarations::prelude::*;

/// A texture or surface object is a small integer, which programs pass to kernels as plain data.
const SAMPLER: ParamType = U64;
const FORMAT: ParamType = Enum(&ARRAY_FORMAT);
const ARRAY_2D: ParamType = Struct(params![width: U64, height: U64, format: FORMAT, channels: U32]);
pub const ARRAY_3D: ParamType =
    Struct(params![width: U64, height: U64, depth: U64, format: FORMAT, channels: U32, flags: U32]);
const MEMORY_REQUIREMENTS: ParamType = Out(&Struct(params![size: U64, alignment: U64]));
const SPARSE_PROPERTIES: ParamType =
    Out(&Struct(params![tile: List(&U32, Fixed(3)), first_tail_level: U32, tail_size: U64, flags: U32]));

const LINEAR: ParamType = Struct(params![ptr: PTR, format: FORMAT, channels: U32, size: U64]);
const PITCHED: ParamType =
    Struct(params![ptr: PTR, format: FORMAT, channels: U32, width: U64, height: U64, pitch: U64]);

fn select_resource_type(scope: &Scope) -> &'static ParamType {
    match RESOURCE_TYPE.find_short_name(scope.get_int("kind") as i32) {
        Some("ARRAY") => &ARRAY,
        Some("MIPMAPPED_ARRAY") => &MIPMAP,
        Some("LINEAR") => &LINEAR,
        Some("PITCH2D") => &PITCHED,
        _ => &IGNORED,
    }
}

const RESOURCE: ParamType = Struct(
    params![kind: Enum(&RESOURCE_TYPE), backing: Choice { size: 128, select: select_resource_type }, flags: U32],
);
const TEXTURE_DESCRIPTOR: ParamType = Struct(params![
    address_modes: List(&Enum(&ADDRESS_MODE), Fixed(3)), filter: Enum(&FILTER_MODE), flags: U32,
    max_anisotropy: U32, mipmap_filter: Enum(&FILTER_MODE), level_bias: F32, min_level: F32, max_level: F32,
    border: List(&F32, Fixed(4)),
]);
const VIEW: ParamType = Struct(params![
    format: U32, width: U64, height: U64, depth: U64, first_level: U32, last_level: U32, first_layer: U32,
    last_layer: U32,
]);
const SPARSE_LEVEL: ParamType =
    Struct(params![level: U32, layer: U32, offset: List(&U32, Fixed(3)), extent: List(&U32, Fixed(3))]);
const SPARSE_TAIL: ParamType = Struct(params![layer: U32, offset: U64, size: U64]);
const ARRAY_MAPPING: ParamType = Struct(params![
    kind: Enum(&RESOURCE_TYPE),
    resource: Choice { size: 8, select: |scope| if scope.get_int("kind") == 1 { &MIPMAP } else { &ARRAY } },
    part_kind: U32,
    part: Choice { size: 32, select: |scope| if scope.get_int("part_kind") == 1 { &SPARSE_TAIL } else { &SPARSE_LEVEL } },
    operation: U32, handle_kind: U32, physical: Handle(HandleKind::Physical), offset: U64, devices: U32, flags: U32,
    reserved: reserved(8),
]);

const TENSOR_MAP: ParamType = Bytes(Fixed(128));
const DIMENSIONS: ParamType = In(&List(&U64, Computed(count_dimensions::<0>)));
const STRIDES: ParamType = In(&List(&U64, Computed(count_dimensions::<1>)));
const PER_DIMENSION: ParamType = In(&List(&U32, Computed(count_dimensions::<0>)));
const CORNER: ParamType = In(&List(&I32, Computed(count_dimensions::<2>)));

/// Returns the rank less `EXCLUDED_COUNT`. A rank above 5 is invalid, so no array is decoded for it.
fn count_dimensions<const EXCLUDED_COUNT: u64>(scope: &Scope) -> u64 {
    Some(scope.get_int("rank")).filter(|rank| *rank <= 5).unwrap_or(0).saturating_sub(EXCLUDED_COUNT)
}

api! {
    Driver;
    fn cuArrayCreate_v2(array: Out(&New(HandleKind::Array)), descriptor: In(&ARRAY_2D)) => CreateArray;
    fn cuArray3DCreate_v2(array: Out(&New(HandleKind::Array)), descriptor: In(&ARRAY_3D)) => CreateArray;
    fn cuArrayDestroy(array: ARRAY) => Destroy;
    fn cuArrayGetDescriptor_v2(descriptor: Out(&ARRAY_2D), array: ARRAY) => Untracked;
    fn cuArray3DGetDescriptor_v2(descriptor: Out(&ARRAY_3D), array: ARRAY) => Untracked;
    fn cuArrayGetPlane(plane: Out(&ARRAY), array: ARRAY, index: U32) => Untracked;
    fn cuArrayGetMemoryRequirements(needs: MEMORY_REQUIREMENTS, array: ARRAY, device: I32) => Untracked;
    fn cuArrayGetSparseProperties(properties: SPARSE_PROPERTIES, array: ARRAY) => Untracked;
    fn cuMipmappedArrayCreate(mipmap: Out(&New(HandleKind::Mipmap)), descriptor: In(&ARRAY_3D), levels: U32)
        => CreateMipmap;
    fn cuMipmappedArrayDestroy(mipmap: MIPMAP) => Destroy;
    fn cuMipmappedArrayGetLevel(array: Out(&ARRAY), mipmap: MIPMAP, level: U32) => BindMipmapLevels;
    fn cuMipmappedArrayGetMemoryRequirements(needs: MEMORY_REQUIREMENTS, mipmap: MIPMAP, device: I32) => Untracked;
    fn cuMipmappedArrayGetSparseProperties(properties: SPARSE_PROPERTIES, mipmap: MIPMAP) => Untracked;
    fn cuMemMapArrayAsync | cuMemMapArrayAsync_ptsz(mappings: In(&List(&ARRAY_MAPPING, Of("count"))),
        count: U32, stream: STREAM) => UnknownEffects;

    fn cuTexObjectCreate(texture: Out(&SAMPLER), resource: In(&RESOURCE), sampling: In(&TEXTURE_DESCRIPTOR),
        view: In(&VIEW)) => CreateSampler;
    fn cuTexObjectDestroy(texture: SAMPLER) => DestroySampler;
    fn cuTexObjectGetResourceDesc(resource: Out(&RESOURCE), texture: SAMPLER) => Untracked;
    fn cuTexObjectGetTextureDesc(sampling: Out(&TEXTURE_DESCRIPTOR), texture: SAMPLER) => Untracked;
    fn cuTexObjectGetResourceViewDesc(view: Out(&VIEW), texture: SAMPLER) => Untracked;
    fn cuSurfObjectCreate(surface: Out(&SAMPLER), resource: In(&RESOURCE)) => CreateSampler;
    fn cuSurfObjectDestroy(surface: SAMPLER) => DestroySampler;
    fn cuSurfObjectGetResourceDesc(resource: Out(&RESOURCE), surface: SAMPLER) => Untracked;

    fn cuTensorMapEncodeTiled(map: Out(&TENSOR_MAP), element: Enum(&TENSOR_TYPE), rank: U32, ptr: PTR,
        dimensions: DIMENSIONS, strides: STRIDES, tile: PER_DIMENSION, element_strides: PER_DIMENSION,
        interleave: U32, swizzle: U32, promotion: U32, fill: U32) => Untracked;
    fn cuTensorMapEncodeIm2col(map: Out(&TENSOR_MAP), element: Enum(&TENSOR_TYPE), rank: U32, ptr: PTR,
        dimensions: DIMENSIONS, strides: STRIDES, lower: CORNER, upper: CORNER, channels: U32, pixels: U32,
        element_strides: PER_DIMENSION, interleave: U32, swizzle: U32, promotion: U32, fill: U32) => Untracked;
    fn cuTensorMapEncodeIm2colWide(map: Out(&TENSOR_MAP), element: Enum(&TENSOR_TYPE), rank: U32, ptr: PTR,
        dimensions: DIMENSIONS, strides: STRIDES, lower: I32, upper: I32, channels: U32, pixels: U32,
        element_strides: PER_DIMENSION, interleave: U32, mode: U32, swizzle: U32, promotion: U32, fill: U32)
        => Untracked;
    fn cuTensorMapReplaceAddress(map: InOut(&TENSOR_MAP), ptr: PTR) => Untracked;
}
