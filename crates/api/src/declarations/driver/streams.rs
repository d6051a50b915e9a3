//! Streams, events, host functions and stream memory operations.

use super::launches::ATTRIBUTE_VALUE;
use crate::declarations::prelude::*;

const NEW_STREAM: ParamType = Out(&New(HandleKind::Stream));
const CALLBACK: ParamType = Handle(HandleKind::Callback);

const OPERANDS_32: ParamType = Struct(params![ptr: PTR, value: U32, high: reserved(4), flags: U32]);
const OPERANDS_64: ParamType = Struct(params![ptr: PTR, value: U64, flags: U32]);

fn select_operands_type(scope: &Scope) -> &'static ParamType {
    match STREAM_OPERATION.find_short_name(scope.get_int("operation") as i32) {
        Some("WAIT_VALUE_32" | "WRITE_VALUE_32") => &OPERANDS_32,
        Some("WAIT_VALUE_64" | "WRITE_VALUE_64") => &OPERANDS_64,
        _ => &IGNORED,
    }
}

const OPERATIONS: ParamType = In(&List(
    &Struct(
        params![operation: Enum(&STREAM_OPERATION), operands: Choice { size: 40, select: select_operands_type }],
    ),
    Of("count"),
));

api! {
    Driver;
    fn cuStreamCreate(stream: NEW_STREAM, flags: U32) => CreateStream;
    fn cuStreamCreateWithPriority(stream: NEW_STREAM, flags: U32, priority: I32) => CreateStream;
    fn cuStreamDestroy_v2 | cuStreamDestroy(stream: STREAM) => DestroyStream;
    fn cuStreamSynchronize | cuStreamSynchronize_ptsz(stream: STREAM) => Synchronize;
    fn cuStreamQuery | cuStreamQuery_ptsz(stream: STREAM) => Query;
    fn cuStreamWaitEvent | cuStreamWaitEvent_ptsz(stream: STREAM, event: EVENT, flags: U32) => WaitEvent;

    fn cuStreamGetFlags | cuStreamGetFlags_ptsz(stream: STREAM, flags: Out(&U32)) => Untracked;
    fn cuStreamGetPriority | cuStreamGetPriority_ptsz(stream: STREAM, priority: Out(&I32)) => Untracked;
    fn cuStreamGetId | cuStreamGetId_ptsz(stream: STREAM, id: Out(&U64)) => Untracked;
    fn cuStreamGetDevice | cuStreamGetDevice_ptsz(stream: STREAM, device: Out(&I32)) => Untracked;
    fn cuStreamGetCtx | cuStreamGetCtx_ptsz(stream: STREAM, context: Out(&CONTEXT)) => Untracked;
    fn cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz(stream: STREAM, context: Out(&CONTEXT), green: Out(&Opaque))
        => Untracked;
    fn cuStreamGetGreenCtx(stream: STREAM, green: Out(&Opaque)) => Untracked;
    fn cuStreamGetAttribute | cuStreamGetAttribute_ptsz(stream: STREAM, attribute: Enum(&LAUNCH_ATTRIBUTE),
        value: Out(&ATTRIBUTE_VALUE)) => Untracked;
    fn cuStreamSetAttribute | cuStreamSetAttribute_ptsz(stream: STREAM, attribute: Enum(&LAUNCH_ATTRIBUTE),
        value: In(&ATTRIBUTE_VALUE)) => Untracked;
    fn cuStreamCopyAttributes | cuStreamCopyAttributes_ptsz(dst: STREAM, src: STREAM) => Untracked;
    fn cuStreamAttachMemAsync | cuStreamAttachMemAsync_ptsz(stream: STREAM, ptr: PTR, size: U64, flags: U32)
        => Untracked;

    fn cuLaunchHostFunc | cuLaunchHostFunc_ptsz(stream: STREAM, callback: CALLBACK, data: Opaque)
        => HostFunction;
    fn cuLaunchHostFunc_v2 | cuLaunchHostFunc_v2_ptsz(stream: STREAM, callback: CALLBACK, data: Opaque,
        sync_mode: U32) => HostFunction;
    fn cuStreamAddCallback | cuStreamAddCallback_ptsz(stream: STREAM, callback: CALLBACK, data: Opaque,
        flags: U32) => HostFunction;

    fn cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz | cuStreamWriteValue32
        | cuStreamWriteValue32_ptsz(stream: STREAM, dst: PTR, value: U32, flags: U32) => Fill;
    fn cuStreamWriteValue64_v2 | cuStreamWriteValue64_v2_ptsz | cuStreamWriteValue64
        | cuStreamWriteValue64_ptsz(stream: STREAM, dst: PTR, value: U64, flags: U32) => Fill;
    fn cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz | cuStreamWaitValue32
        | cuStreamWaitValue32_ptsz(stream: STREAM, ptr: PTR, value: U32, flags: U32) => WaitValue;
    fn cuStreamWaitValue64_v2 | cuStreamWaitValue64_v2_ptsz | cuStreamWaitValue64
        | cuStreamWaitValue64_ptsz(stream: STREAM, ptr: PTR, value: U64, flags: U32) => WaitValue;
    fn cuStreamBatchMemOp_v2 | cuStreamBatchMemOp_v2_ptsz | cuStreamBatchMemOp
        | cuStreamBatchMemOp_ptsz(stream: STREAM, count: U32, operations: OPERATIONS, flags: U32) => Batch;

    fn cuEventCreate(event: Out(&New(HandleKind::Event)), flags: U32) => CreateEvent;
    fn cuEventDestroy_v2 | cuEventDestroy(event: EVENT) => DestroyEvent;
    fn cuEventRecord | cuEventRecord_ptsz(event: EVENT, stream: STREAM) => RecordEvent;
    fn cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz(event: EVENT, stream: STREAM, flags: U32)
        => RecordEvent;
    fn cuEventSynchronize(event: EVENT) => Synchronize;
    fn cuEventQuery(event: EVENT) => Query;
    fn cuEventElapsedTime_v2 | cuEventElapsedTime(milliseconds: Out(&F32), start: EVENT, end: EVENT) => Untracked;
}
