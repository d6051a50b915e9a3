//! Graphics interop, and memory and semaphores from other APIs.

use super::{contexts::NEW_CONTEXT, images::ARRAY_3D};
use crate::declarations::prelude::*;

const RESOURCE: ParamType = Handle(HandleKind::Resource);
const RESOURCES: ParamType = In(&List(&RESOURCE, Of("count")));
const NEW_RESOURCE: ParamType = Out(&New(HandleKind::Resource));
const EXTERNAL: ParamType = Handle(HandleKind::External);
const EXTERNALS: ParamType = In(&List(&EXTERNAL, Of("count")));
const OBJECTS: ParamType = In(&List(&Opaque, Of("count")));
/// `room` is the capacity of the caller's array. The parameter keeps this name because it is a key in traces.
const DEVICES: ParamType =
    Out(&List(&I32, Computed(|scope| scope.get_int("count").min(scope.get_int("room")))));

const DIRECT3D_DEVICES: &[Param] =
    params![count: Out(&U32), devices: DEVICES, room: U32, direct3d: Opaque, which: U32];
const DIRECT3D_CONTEXT: &[Param] =
    params![context: NEW_CONTEXT, device: Out(&I32), flags: U32, direct3d: Opaque];

const OS_HANDLE: ParamType = Padding { size: 16, align: 8 };
const EXTERNAL_MEMORY: ParamType =
    In(&Struct(params![kind: Enum(&EXTERNAL_TYPE), handle: OS_HANDLE, size: U64, flags: U32]));
const EXTERNAL_SEMAPHORE: ParamType = In(&Struct(params![kind: U32, handle: OS_HANDLE, flags: U32]));
const SEMAPHORE_VALUES: ParamType = In(&List(&Struct(params![value: U64, rest: reserved(136)]), Of("count")));
const EGL_FRAME: ParamType = Out(&Struct(params![
    planes: List(&Opaque, Fixed(3)), width: U32, height: U32, depth: U32, pitch: U32, plane_count: U32,
    channels: U32, kind: U32, color_format: U32, format: Enum(&ARRAY_FORMAT),
]));

api! {
    Driver;
    fn cuGraphicsMapResources | cuGraphicsMapResources_ptsz(count: U32, resources: RESOURCES, stream: STREAM)
        => MapGraphics;
    fn cuGraphicsUnmapResources | cuGraphicsUnmapResources_ptsz(count: U32, resources: RESOURCES,
        stream: STREAM) => UnmapGraphics;
    fn cuGraphicsUnregisterResource(resource: RESOURCE) => Destroy;
    fn cuGraphicsResourceSetMapFlags_v2 | cuGraphicsResourceSetMapFlags(resource: RESOURCE, flags: U32)
        => SetMapFlags;
    fn cuGraphicsResourceGetMappedPointer_v2(ptr: Out(&PTR), size: Out(&U64), resource: RESOURCE)
        => GetMappedResource;
    fn cuGraphicsResourceGetMappedMipmappedArray(mipmap: Out(&MIPMAP), resource: RESOURCE)
        => GetMappedResource;
    fn cuGraphicsSubResourceGetMappedArray(array: Out(&ARRAY), resource: RESOURCE, index: U32, level: U32)
        => GetMappedResource;

    fn cuGraphicsGLRegisterBuffer(resource: NEW_RESOURCE, buffer: U32, flags: U32) => SetMapFlags;
    fn cuGraphicsGLRegisterImage(resource: NEW_RESOURCE, image: U32, target: U32, flags: U32) => SetMapFlags;
    fn cuGLInit() => Untracked;
    fn cuGLCtxCreate_v2 | cuGLCtxCreate(context: NEW_CONTEXT, flags: U32, device: I32) => CreateContext;
    fn cuGLGetDevices_v2 | cuGLGetDevices(count: Out(&U32), devices: DEVICES, room: U32, which: U32) => Untracked;
    fn cuGLRegisterBufferObject(buffer: U32) => Untracked;
    fn cuGLUnregisterBufferObject(buffer: U32) => Untracked;
    fn cuGLSetBufferObjectMapFlags(buffer: U32, flags: U32) => Untracked;
    fn cuGLMapBufferObject_v2 | cuGLMapBufferObject_v2_ptds(ptr: NEW_MEMORY, size: Out(&U64), buffer: U32)
        => Allocate(MemoryKind::External);
    fn cuGLMapBufferObjectAsync_v2 | cuGLMapBufferObjectAsync_v2_ptsz(ptr: NEW_MEMORY, size: Out(&U64),
        buffer: U32, stream: STREAM) => Allocate(MemoryKind::External);
    fn cuGLUnmapBufferObject(buffer: U32) => UnknownEffects;
    fn cuGLUnmapBufferObjectAsync(buffer: U32, stream: STREAM) => UnknownEffects;

    fn cuGraphicsEGLRegisterImage(resource: NEW_RESOURCE, image: Opaque, flags: U32) => UnknownEffects;
    fn cuGraphicsResourceGetMappedEglFrame(frame: EGL_FRAME, resource: RESOURCE, index: U32, level: U32)
        => UnknownEffects;
    fn cuEGLStreamConsumerConnect(connection: Opaque, egl_stream: Opaque) => Untracked;
    fn cuEGLStreamConsumerConnectWithFlags(connection: Opaque, egl_stream: Opaque, flags: U32) => Untracked;
    fn cuEGLStreamProducerConnect(connection: Opaque, egl_stream: Opaque, width: I32, height: I32) => Untracked;
    fn cuEGLStreamConsumerDisconnect | cuEGLStreamProducerDisconnect(connection: Opaque) => Untracked;
    fn cuEGLStreamConsumerAcquireFrame(connection: Opaque, resource: NEW_RESOURCE, stream: In(&STREAM),
        timeout: U32) => UnknownEffects;
    fn cuEGLStreamConsumerReleaseFrame(connection: Opaque, resource: RESOURCE, stream: In(&STREAM)) => UnknownEffects;
    fn cuEGLStreamProducerPresentFrame(connection: Opaque, frame: Padding { size: 64, align: 8 },
        stream: In(&STREAM)) => UnknownEffects;
    fn cuEGLStreamProducerReturnFrame(connection: Opaque, frame: EGL_FRAME, stream: In(&STREAM)) => UnknownEffects;

    fn cuGraphicsVDPAURegisterVideoSurface | cuGraphicsVDPAURegisterOutputSurface(resource: NEW_RESOURCE,
        surface: U32, flags: U32) => Untracked;
    fn cuVDPAUGetDevice(device: Out(&I32), vdpau: U32, lookup: Opaque) => Untracked;
    fn cuVDPAUCtxCreate_v2 | cuVDPAUCtxCreate(context: NEW_CONTEXT, flags: U32, device: I32, vdpau: U32,
        lookup: Opaque) => UnknownEffects;

    fn cuImportExternalMemory(external: Out(&New(HandleKind::External)), descriptor: EXTERNAL_MEMORY) => Untracked;
    fn cuExternalMemoryGetMappedBuffer(
        ptr: Out(&NewMemory(Computed(|scope| scope.get_field_int("range", "size")))),
        external: EXTERNAL, range: In(&Struct(params![offset: U64, size: U64, flags: U32])))
        => Allocate(MemoryKind::External);
    fn cuExternalMemoryGetMappedMipmappedArray(mipmap: Out(&New(HandleKind::Mipmap)), external: EXTERNAL,
        descriptor: In(&Struct(params![offset: U64, array: ARRAY_3D, levels: U32]))) => Untracked;
    fn cuDestroyExternalMemory | cuDestroyExternalSemaphore(external: EXTERNAL) => Untracked;
    fn cuImportExternalSemaphore(external: Out(&New(HandleKind::External)), descriptor: EXTERNAL_SEMAPHORE) => Untracked;
    fn cuSignalExternalSemaphoresAsync | cuSignalExternalSemaphoresAsync_ptsz(semaphores: EXTERNALS,
        values: SEMAPHORE_VALUES, count: U32, stream: STREAM) => UnknownEffects;
    fn cuWaitExternalSemaphoresAsync | cuWaitExternalSemaphoresAsync_ptsz(semaphores: EXTERNALS,
        values: SEMAPHORE_VALUES, count: U32, stream: STREAM) => UnknownEffects;

    fn cuD3D9GetDevice(device: Out(&I32), adapter: Text) => Untracked;
    fn cuD3D9GetDevices [DIRECT3D_DEVICES] => Untracked;
    fn cuD3D9CtxCreate_v2 | cuD3D9CtxCreate [DIRECT3D_CONTEXT] => CreateContext;
    fn cuD3D9CtxCreateOnDevice(context: NEW_CONTEXT, flags: U32, direct3d: Opaque, device: I32) => CreateContext;
    fn cuD3D9GetDirect3DDevice(direct3d: Out(&Opaque)) => Untracked;
    fn cuGraphicsD3D9RegisterResource(resource: NEW_RESOURCE, object: Opaque, flags: U32) => SetMapFlags;

    fn cuD3D10GetDevice(device: Out(&I32), adapter: Opaque) => Untracked;
    fn cuD3D10GetDevices [DIRECT3D_DEVICES] => Untracked;
    fn cuD3D10CtxCreate_v2 | cuD3D10CtxCreate [DIRECT3D_CONTEXT] => CreateContext;
    fn cuD3D10CtxCreateOnDevice(context: NEW_CONTEXT, flags: U32, direct3d: Opaque, device: I32) => CreateContext;
    fn cuD3D10GetDirect3DDevice(direct3d: Out(&Opaque)) => Untracked;
    fn cuGraphicsD3D10RegisterResource(resource: NEW_RESOURCE, object: Opaque, flags: U32) => SetMapFlags;

    fn cuD3D11GetDevice(device: Out(&I32), adapter: Opaque) => Untracked;
    fn cuD3D11GetDevices [DIRECT3D_DEVICES] => Untracked;
    fn cuD3D11CtxCreate_v2 | cuD3D11CtxCreate [DIRECT3D_CONTEXT] => CreateContext;
    fn cuD3D11CtxCreateOnDevice(context: NEW_CONTEXT, flags: U32, direct3d: Opaque, device: I32) => CreateContext;
    fn cuD3D11GetDirect3DDevice(direct3d: Out(&Opaque)) => Untracked;
    fn cuGraphicsD3D11RegisterResource(resource: NEW_RESOURCE, object: Opaque, flags: U32) => SetMapFlags;

    fn cuD3D9RegisterResource | cuD3D10RegisterResource(object: Opaque, flags: U32) => UnknownEffects;
    fn cuD3D9UnregisterResource | cuD3D10UnregisterResource(object: Opaque) => UnknownEffects;
    fn cuD3D9MapResources | cuD3D10MapResources(count: U32, objects: OBJECTS) => UnknownEffects;
    fn cuD3D9UnmapResources | cuD3D10UnmapResources(count: U32, objects: OBJECTS) => UnknownEffects;
    fn cuD3D9ResourceSetMapFlags | cuD3D10ResourceSetMapFlags(object: Opaque, flags: U32) => Untracked;
    fn cuD3D9ResourceGetMappedArray(array: Out(&ARRAY), object: Opaque, face: U32, level: U32) => Untracked;
    fn cuD3D9ResourceGetMappedPointer_v2 | cuD3D9ResourceGetMappedPointer(
        ptr: Out(&PTR), object: Opaque, face: U32, level: U32) => Untracked;
    fn cuD3D9ResourceGetMappedSize_v2 | cuD3D9ResourceGetMappedSize(
        size: Out(&U64), object: Opaque, face: U32, level: U32) => Untracked;
    fn cuD3D9ResourceGetMappedPitch_v2 | cuD3D9ResourceGetMappedPitch(
        pitch: Out(&U64), slice_pitch: Out(&U64), object: Opaque, face: U32, level: U32) => Untracked;
    fn cuD3D9ResourceGetSurfaceDimensions_v2 | cuD3D9ResourceGetSurfaceDimensions(
        width: Out(&U64), height: Out(&U64), depth: Out(&U64), object: Opaque, face: U32, level: U32) => Untracked;
    fn cuD3D10ResourceGetMappedArray(array: Out(&ARRAY), object: Opaque, part: U32) => Untracked;
    fn cuD3D10ResourceGetMappedPointer_v2 | cuD3D10ResourceGetMappedPointer(
        ptr: Out(&PTR), object: Opaque, part: U32) => Untracked;
    fn cuD3D10ResourceGetMappedSize_v2 | cuD3D10ResourceGetMappedSize(
        size: Out(&U64), object: Opaque, part: U32) => Untracked;
    fn cuD3D10ResourceGetMappedPitch_v2 | cuD3D10ResourceGetMappedPitch(
        pitch: Out(&U64), slice_pitch: Out(&U64), object: Opaque, part: U32) => Untracked;
    fn cuD3D10ResourceGetSurfaceDimensions_v2 | cuD3D10ResourceGetSurfaceDimensions(
        width: Out(&U64), height: Out(&U64), depth: Out(&U64), object: Opaque, part: U32) => Untracked;
    fn cuD3D9Begin(direct3d: Opaque) => UnknownEffects;
    fn cuD3D9End() => UnknownEffects;
    fn cuD3D9RegisterVertexBuffer(object: Opaque) => UnknownEffects;
    fn cuD3D9MapVertexBuffer_v2 | cuD3D9MapVertexBuffer(ptr: Out(&PTR), size: Out(&U64), object: Opaque)
        => UnknownEffects;
    fn cuD3D9UnmapVertexBuffer(object: Opaque) => UnknownEffects;
    fn cuD3D9UnregisterVertexBuffer(object: Opaque) => UnknownEffects;
}
