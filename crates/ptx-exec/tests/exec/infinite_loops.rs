//! Tests that a loop whose state repeats is reported long before the budget, and that no finite loop is.

use cutape_ptx_exec::{FaultKind, Launch};

use super::{build_module, make_launch, run_with_output_words};

const DECLARATIONS: &str = ".shared .u32 cell; .func idle() { again: bra again; }";

fn find_fault(body: &str, block_count: u32) -> Option<FaultKind> {
    let launch = Launch { budget: 60_000_000, host_thread_count: 2, ..make_launch(block_count, 2) };
    run_with_output_words(&build_module(DECLARATIONS, body), launch).0.fault.map(|fault| fault.kind)
}

#[test]
fn repeated_states_are_infinite_loops() {
    let bodies = [
        "again: bra again;",
        // The step count changes, and does not affect the loop.
        "mov.u32 a, 0; mov.u32 b, 0; again: shr.u32 a, a, 1; add.u32 b, b, 1; setp.ne.u32 p, a, 1; @p bra again;
         st.u32 [address], b;",
        "mov.u32 a, 0; again: xor.b32 a, a, 1; st.u32 [address], a; st.shared.u32 [cell], 1; bar.sync 0; bra again;",
        "call idle;",
    ];
    for body in bodies {
        assert_eq!(find_fault(body, 1), Some(FaultKind::InfiniteLoop), "{body}");
    }
}

#[test]
fn an_infinite_loop_in_a_late_block_is_found() {
    let body = "mov.u32 a, 0; work: add.u32 a, a, 1; setp.lt.u32 p, a, 20000; @p bra work;
        setp.eq.u32 p, block, 30; again: @p bra again;";
    assert_eq!(find_fault(body, 40), Some(FaultKind::InfiniteLoop));
}

#[test]
fn loops_whose_progress_is_outside_the_registers_finish() {
    let count_in = |space: &str, address: &str| {
        format!(
            ".local .u32 spill; setp.ne.u32 p, thread, 0; @p exit; st{space}.u32 [{address}], 0;
             again: ld{space}.u32 a, [{address}]; add.u32 a, a, 1; st{space}.u32 [{address}], a;
             setp.lt.u32 p, a, 2000000; @p bra again;"
        )
    };
    let deadline = "again: mov.u64 d, %clock64; setp.lt.u64 p, d, 4000000000; @p bra again;".to_owned();
    for body in
        [count_in(".global", "out"), count_in(".shared", "cell"), count_in(".local", "spill"), deadline]
    {
        assert_eq!(find_fault(&body, 1), None, "{body}");
    }
}
