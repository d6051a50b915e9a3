//! Tests that a grid's result does not depend on the number of host threads, and that blocks can wait for
//! each other.

use cutape_ptx_exec::Launch;

use super::{OUTPUT_ADDRESS, build_module, make_launch, run_instrumented, run_with_output_words};

/// A loop that is long enough for the grid to run on several host threads.
const BUSY_LOOP: &str = "mov.u32 a, 0; busy: add.u32 a, a, 1; setp.lt.u32 p, a, 500; @p bra busy;";
const PRINTF_DECLARATIONS: &str = ".global .b8 format[4] = {37, 100, 32};
    .extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);";

#[test]
fn results_do_not_depend_on_host_thread_count() {
    let bodies = [
        "ld.u32 b, [address]; add.u32 b, b, index; st.u32 [address], b;",
        "mul.wide.u32 d, index, 7; rem.u64 d, d, 51200; add.u64 d, d, out; st.u8 [d], index;",
        "st.u8 [address+1], index; ld.u32 b, [address]; add.u32 b, b, 3; st.u32 [address], b;",
        // A buffer that only late blocks write.
        "ld.u32 b, [out+8]; setp.eq.u32 p, block, 200; @p st.u32 [out+8], 5; setp.eq.u32 p, b, 5; \
            @p st.u32 [address], b;",
        // Write-write and read-write races between blocks.
        "st.u32 [out], index;",
        "setp.eq.u32 p, block, 0; @p ret; ld.u32 b, [address-200]; add.u32 b, b, 1; st.u32 [address], b;",
        "ld.u32 b, [out+30000]; add.u32 b, b, index; st.u32 [address], b;",
        // Atomics whose order is not observable, and atomics whose order is.
        "red.add.u32 [out], index; atom.add.u32 b, [out+8192], 1;",
        "not.b32 b, index; red.min.s32 [out+4], b;",
        "red.add.u32 [out], 1; red.xor.b32 [out], index;",
        "red.add.u32 [out], 1; ld.u32 b, [out]; st.u32 [address], b;",
        "atom.add.u32 b, [out], 1; st.u32 [address], b;",
        "cvt.rn.f32.u32 b, index; sqrt.rn.f32 b, b; red.add.f32 [out], b;",
        // `printf` output, a fault, and an exceeded budget.
        "st.u32 [address], index; mov.u64 d, format; call (b), vprintf, (d, address);",
        "st.u32 [address], 1; rem.u32 b, index, 4001; setp.eq.u32 p, b, 4000; @p trap;",
        "st.u32 [address], 1; setp.eq.u32 p, block, 150; spin: @p bra spin;",
    ];
    for body in bodies {
        let run_on_threads = |threads| {
            let image = build_module(PRINTF_DECLARATIONS, &format!("{BUSY_LOOP} {body}"));
            let (launch, mut output) = (
                Launch { host_thread_count: threads, budget: 1_500_000, ..make_launch(256, 50) },
                [0; 51200],
            );
            let unwritten =
                [OUTPUT_ADDRESS + 4..OUTPUT_ADDRESS + 8, OUTPUT_ADDRESS + 40_000..OUTPUT_ADDRESS + 50_000];
            (run_instrumented(&image, "k", launch, (&[], &mut output), &unwritten), output)
        };
        let serial = run_on_threads(1);
        assert!(run_on_threads(2) == serial && run_on_threads(5) == serial, "{body}");
    }
}

#[test]
fn later_wave_reads_writes_of_earlier_wave() {
    let body = "setp.eq.u32 p, block, 799; mov.u32 b, index; @p ld.u32 b, [out+40000]; add.u32 b, b, 1; \
        st.u32 [address], b;";
    let (image, mut output) = (build_module("", &format!("{BUSY_LOOP} {body}")), vec![0; 800 * 4096]);
    let (launch, output_range) = (
        Launch { host_thread_count: 2, ..make_launch(800, 1024) },
        OUTPUT_ADDRESS..OUTPUT_ADDRESS + output.len() as u64,
    );
    let (result, report) =
        run_instrumented(&image, "k", launch, (&[], &mut output), std::slice::from_ref(&output_range));
    assert_eq!((result.fault, report.hazards), (None, vec![]));
    assert_eq!(report.footprints[1].written, (0..output.len() as u64).into());
    let expected = (0..800 * 1024).map(|index| if index < 799 * 1024 { index + 1 } else { 10_002 });
    assert!(output.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).eq(expected));
}

#[test]
fn block_can_wait_for_later_block() {
    let body = "setp.eq.u32 p, block, 2; @p st.u32 [out], 1;
        wait: ld.acquire.gpu.u32 a, [out]; setp.eq.u32 p, a, 0; @p bra wait; st.u32 [address], a;";
    let (result, words) = run_with_output_words(&build_module("", body), make_launch(3, 33));
    assert_eq!((result.fault, words), (None, vec![1; 99]));
}

#[test]
fn cooperative_grid_barrier_uses_driver_workspace() {
    let body = "mov.u32 a, %envreg2; mov.u32 b, %envreg1; mov.b64 d, {a, b}; red.add.u32 [d+4], 1;
        wait: ld.acquire.gpu.u32 a, [d+4]; setp.lt.u32 p, a, 400; @p bra wait; st.u32 [address], a;";
    let (result, words) =
        run_with_output_words(&build_module("", body), Launch { cooperative: true, ..make_launch(100, 4) });
    assert_eq!((result.fault, words), (None, vec![400; 400]));
}

#[test]
fn threads_and_blocks_are_numbered_in_three_dimensions() {
    let append_digit = |name: &str| format!("mov.u32 a, %{name}; mad.lo.u32 b, b, 4, a;");
    let digits = ["ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"].map(append_digit).concat();
    let image = build_module(
        "",
        &format!("mov.u32 b, 0; {digits} cvt.u64.u32 d, b; add.u64 d, d, out; st.u8 [d], 1;"),
    );
    let mut output = [0; 4096];
    super::run_kernel(
        &image,
        "k",
        Launch { grid: [2, 3, 4], block: [4, 3, 3], ..Launch::default() },
        &[],
        &mut output,
    );
    let is_in_grid = |index: usize| {
        [4, 3, 3, 2, 3, 4].iter().enumerate().all(|(axis, end)| (index >> (2 * axis)) % 4 < *end)
    };
    assert_eq!(output, std::array::from_fn(|index| u8::from(is_in_grid(index))));
}

#[test]
fn threads_reconverge_regardless_of_code_order() {
    let body = "and.b32 a, thread, 3; setp.ne.u32 p, a, 0; @p bra divergent;
        join: activemask.b32 b; st.u32 [address], b; ret;
        divergent: sub.u32 a, a, 1; setp.eq.u32 p, a, 0; @p bra join; bra divergent;";
    assert_eq!(run_with_output_words(&build_module("", body), make_launch(1, 32)).1, [u32::MAX; 32]);
}
