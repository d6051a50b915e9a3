//! Observations: pseudo-calls with which the recorder logs events between calls. They are not exported.

use super::{driver::images::ARRAY_3D, prelude::*};

/// For a buffer, `ptr` is set. For a texture subresource, `array` and `descriptor` are set.
const GRAPHICS: &[Param] = params![
    resource: Handle(HandleKind::Resource), ptr: PTR, array: ARRAY, descriptor: In(&ARRAY_3D), bytes: Buffer(Of("size")),
    size: U64, stream: STREAM,
];

/// `text` has no terminator, and is null if the driver has not written the buffer. `size` is the size option's value.
const JIT_LOG: ParamType =
    Out(&Struct(params![text: LibraryOwned(&PlainBytes(Of("len"))), len: U64, size: U32]));

api! {
    Cutape;
    fn kernel_described(function: FUNCTION, name: Text,
        params: List(&Struct(params![offset: U32, size: U32]), Fixed(0))) -> Nothing => DescribeKernel;
    fn host_function_started(callback: Handle(HandleKind::Callback)) -> Nothing => HostFunctionStarted;
    fn host_function_returned(callback: Handle(HandleKind::Callback)) -> Nothing => HostFunctionReturned;
    fn stream_completed(stream: STREAM, printed: PlainBytes(Fixed(0))) -> Nothing => StreamCompleted;
    fn memory_saved() -> Nothing => StreamCompleted;
    fn stream_stalled(stream: STREAM) -> Nothing => StreamStalled;
    fn threads_overlapped() -> Nothing => Untracked;
    fn called_from(place: Text) -> Nothing => Untracked;
    fn jit_outputs(after: Text, result: I32, inputs: Text, info_log: JIT_LOG, error_log: JIT_LOG,
        threads_per_block: Out(&U32)) -> Nothing => RecordedQuery;
    fn graphics_lent [GRAPHICS] -> Nothing => GraphicsImported;
    fn graphics_returned [GRAPHICS] -> Nothing => GraphicsExported;
    fn mipmap_mapped(mipmap: MIPMAP, levels: List(&ARRAY, Fixed(0))) -> Nothing => BindMipmapLevels;
}
