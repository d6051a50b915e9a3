//! Contexts, primary contexts and peer access.

use crate::declarations::prelude::*;

pub const NEW_CONTEXT: ParamType = Out(&New(HandleKind::Context));
const AFFINITY: ParamType = Struct(params![kind: U32, sm_count: U32]);
const AFFINITIES: ParamType = In(&List(&AFFINITY, Of("count")));
const CREATE_PARAMS: ParamType = Struct(params![affinities: AFFINITIES, count: I32, graphics: Opaque]);

api! {
    Driver;
    fn cuDevicePrimaryCtxRetain(context: Out(&CONTEXT), device: I32) => RetainPrimary;
    fn cuDevicePrimaryCtxRelease_v2 | cuDevicePrimaryCtxRelease(device: I32) => ReleasePrimary;
    fn cuDevicePrimaryCtxReset_v2 | cuDevicePrimaryCtxReset(device: I32) => ResetPrimary;
    fn cuDevicePrimaryCtxSetFlags_v2 | cuDevicePrimaryCtxSetFlags(device: I32, flags: U32) => Untracked;
    fn cuDevicePrimaryCtxGetState(device: I32, flags: Out(&U32), active: Out(&I32)) => Untracked;

    fn cuCtxCreate_v2 | cuCtxCreate(context: NEW_CONTEXT, flags: U32, device: I32) => CreateContext;
    fn cuCtxCreate_v3(context: NEW_CONTEXT, affinities: AFFINITIES, count: I32, flags: U32, device: I32)
        => CreateContext;
    fn cuCtxCreate_v4(context: NEW_CONTEXT, params: In(&CREATE_PARAMS), flags: U32, device: I32)
        => CreateContext;
    fn cuCtxFromGreenCtx(context: Out(&CONTEXT), green: Opaque) => UnknownEffects;
    fn cuCtxDestroy_v2 | cuCtxDestroy(context: CONTEXT) => DestroyContext;
    fn cuCtxAttach(context: Out(&CONTEXT), flags: U32) => AttachContext;
    fn cuCtxDetach(context: CONTEXT) => DetachContext;
    fn cuCtxPushCurrent_v2 | cuCtxPushCurrent(context: CONTEXT) => PushContext;
    fn cuCtxPopCurrent_v2 | cuCtxPopCurrent(context: Out(&CONTEXT)) => PopContext;
    fn cuCtxSetCurrent(context: CONTEXT) => SetContext;
    fn cuCtxGetCurrent(context: Out(&CONTEXT)) => Untracked;
    fn cuCtxSynchronize() => Synchronize;
    fn cuCtxSynchronize_v2(context: CONTEXT) => Synchronize;
    fn cuCtxRecordEvent | cuCtxWaitEvent(context: CONTEXT, event: EVENT) => UnknownEffects;

    fn cuCtxGetDevice(device: Out(&I32)) => Untracked;
    fn cuCtxGetDevice_v2(device: Out(&I32), context: CONTEXT) => Untracked;
    fn cuCtxGetApiVersion(context: CONTEXT, version: Out(&U32)) => Untracked;
    fn cuCtxGetId(context: CONTEXT, id: Out(&U64)) => Untracked;
    fn cuCtxGetFlags(flags: Out(&U32)) => Untracked;
    fn cuCtxSetFlags(flags: U32) => Untracked;
    fn cuCtxGetLimit(value: Out(&U64), limit: Enum(&LIMIT)) => Untracked;
    fn cuCtxSetLimit(limit: Enum(&LIMIT), value: U64) => SetLimit;
    fn cuCtxGetCacheConfig(config: Out(&Enum(&CACHE_CONFIG))) => Untracked;
    fn cuCtxSetCacheConfig(config: Enum(&CACHE_CONFIG)) => Untracked;
    fn cuCtxGetSharedMemConfig(config: Out(&Enum(&BANK_CONFIG))) => Untracked;
    fn cuCtxSetSharedMemConfig(config: Enum(&BANK_CONFIG)) => Untracked;
    fn cuCtxGetStreamPriorityRange(least: Out(&I32), greatest: Out(&I32)) => Untracked;
    fn cuCtxGetExecAffinity(affinity: Out(&AFFINITY), kind: U32) => Untracked;
    fn cuCtxGetDevResource(context: CONTEXT, resource: Opaque, kind: U32) => Untracked;
    fn cuCtxResetPersistingL2Cache() => Untracked;

    fn cuCtxEnablePeerAccess(peer: CONTEXT, flags: U32) => EnablePeer;
    fn cuCtxDisablePeerAccess(peer: CONTEXT) => DisablePeer;
}
