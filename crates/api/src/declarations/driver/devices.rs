//! Initialization, error strings and devices.

use crate::declarations::prelude::*;

const UUID: ParamType = PlainBytes(Fixed(16));
const PROPERTIES: ParamType = Struct(params![
    max_threads_per_block: I32, max_threads_dim: List(&I32, Fixed(3)), max_grid_size: List(&I32, Fixed(3)),
    shared_memory_per_block: I32, total_constant_memory: I32, simd_width: I32, memory_pitch: I32,
    registers_per_block: I32, clock_rate: I32, texture_alignment: I32,
]);
const CAPABILITIES: ParamType = Out(&List(&U32, Of("count")));
const OPERATIONS: ParamType = In(&List(&U32, Of("count")));

api! {
    Driver;
    fn cuInit(flags: U32) => Untracked;
    fn cuDriverGetVersion(version: Out(&I32)) => Untracked;
    fn cuGetErrorName(error: Enum(&DRIVER_STATUS), text: Out(&Text)) => Untracked;
    fn cuGetErrorString(error: Enum(&DRIVER_STATUS), text: Out(&Text)) => Untracked;
    fn cuGetProcAddress(symbol: Text, function: Out(&Opaque), version: I32, flags: U64) => Untracked;
    fn cuGetProcAddress_v2(symbol: Text, function: Out(&Opaque), version: I32, flags: U64, found: Out(&U32))
        => Untracked;
    fn cuGetExportTable(table: Out(&Opaque), id: In(&UUID)) => Untracked;
    fn cuProfilerStart | cuProfilerStop() => Untracked;

    fn cuDeviceGet(device: Out(&I32), ordinal: I32) => Untracked;
    fn cuDeviceGetCount(count: Out(&I32)) => Untracked;
    fn cuDeviceGetName(name: Out(&Chars(Of("len"))), len: I32, device: I32) => Untracked;
    fn cuDeviceGetUuid_v2 | cuDeviceGetUuid(uuid: Out(&UUID), device: I32) => Untracked;
    fn cuDeviceGetLuid(luid: Out(&PlainBytes(Fixed(8))), node_mask: Out(&U32), device: I32) => Untracked;
    fn cuDeviceTotalMem_v2(size: Out(&U64), device: I32) => Untracked;
    fn cuDeviceGetAttribute(value: Out(&I32), attribute: Enum(&DEVICE_ATTRIBUTE), device: I32) => Untracked;
    fn cuDeviceComputeCapability(major: Out(&I32), minor: Out(&I32), device: I32) => Untracked;
    fn cuDeviceGetProperties(properties: Out(&PROPERTIES), device: I32) => RecordedQuery;
    fn cuDeviceGetPCIBusId(id: Out(&Chars(Of("len"))), len: I32, device: I32) => Untracked;
    fn cuDeviceGetByPCIBusId(device: Out(&I32), id: Text) => Untracked;
    fn cuDeviceGetNvSciSyncAttributes(list: Opaque, device: I32, flags: I32) => Untracked;
    fn cuDeviceGetExecAffinitySupport(supported: Out(&I32), kind: U32, device: I32) => RecordedQuery;
    fn cuDeviceGetTexture1DLinearMaxWidth(width: Out(&U64), format: Enum(&ARRAY_FORMAT), channels: U32,
        device: I32) => RecordedQuery;
    fn cuDeviceGetHostAtomicCapabilities(capabilities: CAPABILITIES, operations: OPERATIONS, count: U32,
        device: I32) => RecordedQuery;
    fn cuDeviceGetDevResource(device: I32, resource: Opaque, kind: U32) => Untracked;
    fn cuDeviceRegisterAsyncNotification(device: I32, function: Opaque, data: Opaque, handle: Out(&Opaque))
        => Untracked;
    fn cuDeviceUnregisterAsyncNotification(device: I32, handle: Opaque) => Untracked;
    fn cuDeviceGetGraphMemAttribute(device: I32, attribute: U32, value: Out(&U64)) => Untracked;
    fn cuDeviceSetGraphMemAttribute(device: I32, attribute: U32, value: In(&U64)) => Untracked;
    fn cuDeviceGraphMemTrim(device: I32) => Untracked;
    fn cuFlushGPUDirectRDMAWrites(target: U32, scope: U32) => UnknownEffects;

    fn cuDeviceCanAccessPeer(can_access: Out(&I32), device: I32, peer: I32) => RecordedQuery;
    fn cuDeviceGetP2PAttribute(value: Out(&I32), attribute: Enum(&P2P_ATTRIBUTE), device: I32, peer: I32)
        => RecordedQuery;
    fn cuDeviceGetP2PAtomicCapabilities(capabilities: CAPABILITIES, operations: OPERATIONS, count: U32,
        device: I32, peer: I32) => RecordedQuery;
}
