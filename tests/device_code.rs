//! Tests of the findings for the device heap and for infinite loops.

use insta::assert_snapshot;

use crate::support::{BUILD_DIRECTORY, Fixture, run_command};

const POLLING_LOOP: &str = "again: ld.volatile.u32 v, [a]; setp.eq.u32 p, v, 0; @p bra again;";

/// Runs `c/device_code.c` with `args`, and returns its output without the notes on progress, which depend on timing.
fn emulate_kernel(args: &[&str]) -> String {
    let output = run_command(
        Fixture::new()
            .create_cutape_command("emulate --allow leak --")
            .arg(BUILD_DIRECTORY.join("device_code"))
            .args(args),
    );
    let lines = output
        .stderr
        .split_inclusive('\n')
        .filter(|line| !line.contains("has run for") && !line.contains("the command succeeded"));
    format!("$ {}\nstatus {}\n{}{}", args[0], output.status, output.stdout, String::from_iter(lines))
}

#[test]
fn heap_findings() {
    let bodies = [
        "st.u32 [block+60], 1; call free, (block);",
        "st.u32 [block+64], 1;",
        "call free, (block); st.u32 [block+8], 1;",
        "call free, (block); call free, (block);",
        "call free, (a);",
        "ld.u32 v, [block]; st.u32 [a], v;",
        "mov.u64 d, 7000000; call (block), malloc, (d);",
    ];
    assert_snapshot!(bodies.map(|body| emulate_kernel(&[body])).join("\n"));
}

/// Each of these would use the default budget for minutes.
#[test]
fn infinite_loops() {
    let bodies = [
        "again: bra again;",
        "st.u64 [a], a; again: ld.u64 a, [a]; setp.ne.u64 p, a, 0; @p bra again;",
        POLLING_LOOP,
    ];
    assert_snapshot!(bodies.map(|body| emulate_kernel(&[body])).join("\n"));
}

#[test]
fn a_kernel_may_poll_for_a_thread_that_sleeps() {
    assert!(emulate_kernel(&[POLLING_LOOP, "3"]).contains("status 0\nsynchronize: 0\n"));
}
