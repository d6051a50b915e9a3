//! The first versions of memory calls, with 32-bit sizes and device addresses.

use crate::declarations::prelude::*;

const ARRAY_2D: ParamType =
    Struct(params![width: U32, height: U32, format: Enum(&ARRAY_FORMAT), channels: U32]);
const ARRAY_3D: ParamType = Struct(params![
    width: U32, height: U32, depth: U32, format: Enum(&ARRAY_FORMAT), channels: U32, flags: U32,
]);
const COPY_2D: ParamType = In(&Struct(params![
    src_x: U32, src_y: U32, src_kind: Enum(&MEMORY_TYPE), src_host: Opaque, src_device: U32, src_array: ARRAY,
    src_pitch: U32, dst_x: U32, dst_y: U32, dst_kind: Enum(&MEMORY_TYPE), dst_host: Opaque, dst_device: U32,
    dst_array: ARRAY, dst_pitch: U32, width: U32, height: U32,
]));
const OPERAND_3D: ParamType = Struct(params![
    x: U32, y: U32, z: U32, level: U32, kind: Enum(&MEMORY_TYPE), host: Opaque, device: U32, array: ARRAY,
    reserved: IGNORED, pitch: U32, height: U32,
]);
const COPY_3D: ParamType =
    In(&Struct(params![src: OPERAND_3D, dst: OPERAND_3D, width: U32, height: U32, depth: U32]));

api! {
    Driver;
    fn cuDeviceTotalMem(size: Out(&U32), device: I32) => Untracked;
    fn cuMemGetInfo(free: Out(&U32), total: Out(&U32)) => Untracked;
    fn cuMemAlloc(ptr: Out(&U32), size: U32) => UnknownEffects;
    fn cuMemAllocPitch(ptr: Out(&U32), pitch: Out(&U32), width: U32, height: U32, element_size: U32)
        => UnknownEffects;
    fn cuMemAllocHost(ptr: Out(&Opaque), size: U32) => UnknownEffects;
    fn cuMemFree(ptr: U32) => UnknownEffects;
    fn cuMemGetAddressRange(base: Out(&U32), size: Out(&U32), ptr: U32) => Untracked;
    fn cuMemHostGetDevicePointer(device_ptr: Out(&U32), ptr: PTR, flags: U32) => Untracked;
    fn cuModuleGetGlobal(ptr: Out(&U32), size: Out(&U32), module: MODULE, name: Text) => UnknownEffects;
    fn cuGraphicsResourceGetMappedPointer(ptr: Out(&U32), size: Out(&U32), resource: Handle(HandleKind::Resource))
        => UnknownEffects;
    fn cuGLMapBufferObject(ptr: Out(&U32), size: Out(&U32), buffer: U32) => UnknownEffects;
    fn cuGLMapBufferObjectAsync(ptr: Out(&U32), size: Out(&U32), buffer: U32, stream: STREAM) => UnknownEffects;
    fn cuArrayCreate(array: Out(&New(HandleKind::Array)), descriptor: In(&ARRAY_2D)) => UnknownEffects;
    fn cuArrayGetDescriptor(descriptor: Out(&ARRAY_2D), array: ARRAY) => Untracked;
    fn cuArray3DCreate(array: Out(&New(HandleKind::Array)), descriptor: In(&ARRAY_3D)) => UnknownEffects;
    fn cuArray3DGetDescriptor(descriptor: Out(&ARRAY_3D), array: ARRAY) => Untracked;
    fn cuMemcpy2D | cuMemcpy2DUnaligned(copy: COPY_2D) => UnknownEffects;
    fn cuMemcpy2DAsync(copy: COPY_2D, stream: STREAM) => UnknownEffects;
    fn cuMemcpy3D(copy: COPY_3D) => UnknownEffects;
    fn cuMemcpy3DAsync(copy: COPY_3D, stream: STREAM) => UnknownEffects;
    fn cuMemcpyHtoD(dst: U32, src: Opaque, size: U32) => UnknownEffects;
    fn cuMemcpyHtoDAsync(dst: U32, src: Opaque, size: U32, stream: STREAM) => UnknownEffects;
    fn cuMemcpyDtoH(dst: Opaque, src: U32, size: U32) => UnknownEffects;
    fn cuMemcpyDtoHAsync(dst: Opaque, src: U32, size: U32, stream: STREAM) => UnknownEffects;
    fn cuMemcpyDtoD(dst: U32, src: U32, size: U32) => UnknownEffects;
    fn cuMemcpyDtoDAsync(dst: U32, src: U32, size: U32, stream: STREAM) => UnknownEffects;
    fn cuMemcpyHtoA(dst: ARRAY, dst_offset: U32, src: Opaque, size: U32) => UnknownEffects;
    fn cuMemcpyHtoAAsync(dst: ARRAY, dst_offset: U32, src: Opaque, size: U32, stream: STREAM) => UnknownEffects;
    fn cuMemcpyAtoH(dst: Opaque, src: ARRAY, src_offset: U32, size: U32) => UnknownEffects;
    fn cuMemcpyAtoHAsync(dst: Opaque, src: ARRAY, src_offset: U32, size: U32, stream: STREAM) => UnknownEffects;
    fn cuMemcpyDtoA(dst: ARRAY, dst_offset: U32, src: U32, size: U32) => UnknownEffects;
    fn cuMemcpyAtoD(dst: U32, src: ARRAY, src_offset: U32, size: U32) => UnknownEffects;
    fn cuMemcpyAtoA(dst: ARRAY, dst_offset: U32, src: ARRAY, src_offset: U32, size: U32) => UnknownEffects;
    fn cuMemsetD8(dst: U32, value: U8, width: U32) => UnknownEffects;
    fn cuMemsetD2D8(dst: U32, pitch: U32, value: U8, width: U32, height: U32) => UnknownEffects;
    fn cuMemsetD16(dst: U32, value: U16, width: U32) => UnknownEffects;
    fn cuMemsetD2D16(dst: U32, pitch: U32, value: U16, width: U32, height: U32) => UnknownEffects;
    fn cuMemsetD32(dst: U32, value: U32, width: U32) => UnknownEffects;
    fn cuMemsetD2D32(dst: U32, pitch: U32, value: U32, width: U32, height: U32) => UnknownEffects;
}
