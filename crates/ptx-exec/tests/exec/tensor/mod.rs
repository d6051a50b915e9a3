//! Tests of the tensor-core instructions.

mod faults;
mod hazards;
mod inputs;
mod recorded;

use cutape_ptx::Image;
use cutape_ptx_exec::{AccessReport, LaunchResult};

use crate::{INPUT_ADDRESS, make_launch, run_instrumented};

const THREAD_COUNT: u32 = 128;
/// Abbreviations that a test's PTX may use.
const MACROS: [(&str, &str); 9] = [
    ("LDMATRIX", "ldmatrix.sync.aligned.m8n8"),
    ("WGMMA", "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 D, descriptor, descriptor, 1, 1, 1, 0, 0"),
    ("MMA_F16", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 D, A, {b0, b1}, D"),
    ("MMA_S8", "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 D, A, {b0, b1}, D"),
    ("COMMIT", "wgmma.commit_group.sync.aligned"),
    ("WAIT", "wgmma.wait_group.sync.aligned"),
    ("FILL", "st.shared.v4.b32 [own_row], {thread, thread, thread, thread}"),
    (" A,", " {a0, a1, a2, a3},"),
    (" D", " {d0, d1, d2, d3}"),
];

/// Builds a kernel with `body` on line 2. `tile` has 16 bytes per thread, of which `own_row` is the thread's,
/// and `descriptor` names all of it. `address` points to the thread's 16 bytes of output.
fn build_text(body: &str) -> String {
    let body = MACROS.iter().fold(body.replace('\n', " "), |body, (name, text)| body.replace(name, text));
    format!(
        ".version 9.0 .target sm_90a .address_size 64 .entry k(.param .u64 input, .param .u64 output) {{ \
        .shared .align 1024 .b8 tile[2048]; .reg .b32 thread, lane, own_row, x, a<4>, b<2>, d<4>; \
        .reg .b64 in, out, address, descriptor; .reg .pred p; ld.param.u64 in, [input]; \
        ld.param.u64 out, [output]; mov.u32 thread, %tid.x; mov.u32 lane, %laneid; mov.u32 x, tile; \
        mad.lo.u32 own_row, thread, 16, x; mad.wide.u32 address, thread, 16, out; bfe.u32 x, x, 4, 14; \
        mov.b64 descriptor, {{x, 16}}; or.b64 descriptor, descriptor, 0x80000; mov.b32 a0, 0; mov.b32 a1, 0; \
        mov.b32 a2, 0; mov.b32 a3, 0; mov.b32 b0, 0; mov.b32 b1, 0; mov.b32 d0, 0; mov.b32 d1, 0; \
        mov.b32 d2, 0; mov.b32 d3, 0;
        {body} }}"
    )
}

/// Runs one warpgroup, and returns its output too. Only the first half of the 512 input bytes is written.
fn run_body(body: &str) -> (LaunchResult, AccessReport, Vec<u8>) {
    let image = Image::parse(build_text(body).as_bytes().into(), 90).unwrap();
    let (mut output, unwritten) =
        (vec![0; 16 * THREAD_COUNT as usize], INPUT_ADDRESS + 256..INPUT_ADDRESS + 512);
    let launch = make_launch(1, THREAD_COUNT);
    let (result, report) = run_instrumented(&image, "k", launch, (&[0; 512], &mut output), &[unwritten]);
    (result, report, output)
}

/// `body` contains `(incorrect|correct)`. Asserts that the second variant has no finding, and returns the
/// result of the first.
fn run_variants(body: &str) -> (LaunchResult, AccessReport) {
    let (before, rest) = body.split_once('(').unwrap();
    let (variants, after) = rest.split_once(')').unwrap();
    let (incorrect, correct) = variants.split_once('|').unwrap();
    let (result, report, _) = run_body(&[before, correct, after].concat());
    assert_eq!((result.fault, report.hazards), (None, Vec::new()), "{body}");
    let (result, report, _) = run_body(&[before, incorrect, after].concat());
    (result, report)
}
