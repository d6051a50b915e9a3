//! A kernel's pointer may lie before the base of its allocation.

use crate::support::{Fixture, PIPELINE};

fn write_traces() -> Fixture {
    let with_offset = |offset: &str| {
        let calls = PIPELINE.replace("params:['mem#1'", &format!("params:['mem#1{offset}'"));
        calls.replace("mem#1+8", "mem#1-8")
    };
    let fixture = Fixture::with_trace(&with_offset("-4"));
    fixture.write_trace("b", &[&with_offset("-12")]);
    fixture
}

#[test]
fn each_command_prints_a_negative_offset() {
    let fixture = write_traces();
    for command in ["show a", "export a --format html", "export a --format perfetto"] {
        let stdout = fixture.run_ok(command);
        assert!(stdout.contains("mem#1-4") && !stdout.contains("+1844"), "{command}: {stdout}");
    }
    let difference = fixture.run("diff a b");
    assert_eq!((difference.status, &*difference.stderr), (1, ""));
    assert!(difference.stdout.contains("mem#1-4") && difference.stdout.contains("mem#1-12"));
}

#[test]
fn a_negative_offset_does_not_change_the_statistics() {
    assert_eq!(write_traces().run_ok("stats a"), Fixture::with_trace(PIPELINE).run_ok("stats a"));
}
