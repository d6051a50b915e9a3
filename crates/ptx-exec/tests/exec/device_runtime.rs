//! Tests of launches from device code. `suites/kernels/device_runtime.cu` compares the same rules with a GPU.

use cutape_ptx_exec::{FaultKind, Launch, RuntimeLimits};

use super::{build_module, make_launch, run_with_output_words};

/// `append(out, digit)` appends a decimal digit to `out[0]`. `nested` appends 3, and launches an `append` of 4.
const DECLARATIONS: &str = "
    .extern .func (.param .b64 r) __cudaCDP2GetParameterBufferV2(.param .b64 f, .param .align 4 .b8 g[12],
        .param .align 4 .b8 b[12], .param .b32 s);
    .extern .func (.param .b32 r) __cudaCDP2LaunchDeviceV2(.param .b64 buffer, .param .b64 stream);
    .func launch(.reg .b64 kernel, .reg .b64 to, .reg .b32 digit, .reg .b64 stream) {
        .reg .b64 buffer; .reg .b32 status; .param .align 4 .b8 one[12];
        st.param.b32 [one], 1; st.param.b32 [one+4], 1; st.param.b32 [one+8], 1;
        call (buffer), __cudaCDP2GetParameterBufferV2, (kernel, one, one, 0);
        st.u64 [buffer], to; st.u32 [buffer+8], digit;
        call (status), __cudaCDP2LaunchDeviceV2, (buffer, stream);
    }
    .entry append(.param .u64 to, .param .u32 digit) {
        .reg .b64 a; .reg .b32 v, w; ld.param.u64 a, [to]; ld.param.u32 w, [digit];
        ld.u32 v, [a]; mad.lo.u32 v, v, 10, w; st.u32 [a], v;
    }
    .entry nested(.param .u64 to, .param .u32 digit) {
        .reg .b64 a, f; .reg .b32 v, w; ld.param.u64 a, [to]; ld.param.u32 w, [digit];
        ld.u32 v, [a]; mad.lo.u32 v, v, 10, w; st.u32 [a], v;
        mov.u64 f, append; mov.u32 w, 4; call launch, (f, a, w, 3);
    }";

/// Launches 6 into the tail stream, and then 2, `nested` and 5 into the block's stream.
const BODY: &str = "st.u32 [out], 1; mov.u64 d, append; mov.u64 in, nested;
    mov.u32 a, 6; call launch, (d, out, a, 3); mov.u32 a, 2; call launch, (d, out, a, 0);
    mov.u32 a, 3; call launch, (in, out, a, 0); mov.u32 a, 5; call launch, (d, out, a, 0);";

#[test]
fn child_grids_run_in_stream_order_and_tail_launches_last() {
    let (result, words) = run_with_output_words(&build_module(DECLARATIONS, BODY), make_launch(1, 1));
    assert_eq!((result.fault, words[0]), (None, 123456));
}

#[test]
fn too_many_pending_launches_are_refused() {
    let runtime_limits = RuntimeLimits { pending_launch_count: 3, ..RuntimeLimits::default() };
    let (result, _) = run_with_output_words(
        &build_module(DECLARATIONS, BODY),
        Launch { runtime_limits, ..make_launch(1, 1) },
    );
    assert!(
        matches!(result.fault.unwrap().kind, FaultKind::Unsupported(refusal) if refusal.reason.contains("3 launches are pending"))
    );
}
