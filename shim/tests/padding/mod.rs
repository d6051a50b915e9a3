//! The recorder separates a real driver's allocations, and neither the program nor the trace shows the padding.

use crate::support::{Fixture, run_checked};

const RECORD: &str = "LD_PRELOAD=$SHIM CUTAPE_RECORD=trace";

fn build_probe() -> Fixture {
    let fixture = Fixture::new("padding");
    run_checked(&mut fixture.create_command(
        "cc -shared -fPIC $SOURCES/packing_driver.c -o libcuda.so.1 -Wl,-Bsymbolic,-soname,libcuda.so.1
         cc $SOURCES/probe.c -o probe -ldl",
    ));
    fixture
}

fn run_probe(fixture: &Fixture, environment: &str, argument: &str) -> String {
    run_checked(&mut fixture.create_command(&format!("LD_LIBRARY_PATH=. {environment} ./probe {argument}")))
}

#[test]
fn at_least_256_bytes_follow_each_allocation() {
    let fixture = build_probe();
    let format_gaps = |linear: &str, pitched: &str| {
        let kinds = ["device", "managed", "pinned", "host_alloc", "async", "from_pool"];
        kinds.map(|kind| format!("{kind}: {linear}\n")).concat() + &format!("pitched: {pitched}\n")
    };
    assert_eq!(run_probe(&fixture, "", "gaps"), format_gaps("256 255 0", "0 0 0"));
    assert_eq!(run_probe(&fixture, RECORD, "gaps"), format_gaps("256 767 512", "512 512 512"));
}

#[test]
fn queries_and_range_checks_use_the_requested_size() {
    let fixture = build_probe();
    let expected = run_probe(&fixture, "", "");
    assert!(
        expected.contains("device 512: last=0:512,0:512,0:512,1 end=500:0,1:0,0:0,1 copy=0,1 memset=0,1\n")
    );
    assert!(expected.contains("three=1536/1700 enqueued_free=1024/1700 reset=1024/1024 freed=0/1536\n"));
    assert_eq!(run_probe(&fixture, RECORD, ""), expected);

    let trace = run_checked(&mut fixture.create_command("cat trace/*.jsonl"));
    let count_values = |value: u64| trace.matches(&format!(":{value}")).count();
    assert!(count_values(4096) > 0 && count_values(300) > 0);
    assert_eq!((count_values(4096 + 256), count_values(300 + 256)), (0, 0));
}

#[test]
fn the_exact_size_is_used_when_memory_is_full_and_during_capture() {
    let fixture = build_probe();
    let expected = run_probe(&fixture, "", "exact");
    assert!(expected.starts_with("device 1048576: last=0:1048576,"), "{expected}");
    assert!(expected.ends_with("allocation node of 512 bytes\n"), "{expected}");
    assert_eq!(run_probe(&fixture, RECORD, "exact"), expected);
}

#[test]
fn a_captured_memset_that_ends_in_the_padding_is_an_overrun_for_the_driver() {
    let fixture = build_probe();
    let expected = run_probe(&fixture, "", "capture");
    assert_eq!(expected, [0, 0, 1, 1].map(|overruns| format!("memset node: {overruns}\n")).concat());
    assert_eq!(run_probe(&fixture, RECORD, "capture"), expected);
}
