//! The JIT compiler's outputs are the recorded ones or the emulator's, or else the call fails.

mod images;

use crate::support::{CommandOutput, Fixture, run_checked, run_command};

const RECORD: &str = "LD_LIBRARY_PATH=gpu LD_PRELOAD=$SHIM CUTAPE_RECORD=trace";
const REPLAY: &str = "LD_PRELOAD=$SHIM CUTAPE_REPLAY=trace";
const EMULATE: &str = "LD_PRELOAD=$SHIM CUTAPE_EMULATE=1";
const EMPTY_LOGS: &str = "load: 0 info=0:\"\\0\" error=0:\"\\0\" threads=0 time=set\n";

fn build_probe() -> Fixture {
    let fixture = Fixture::new("jit");
    run_checked(&mut fixture.create_command(
        "mkdir gpu
         cc -shared -fPIC $SOURCES/logging_driver.c -o gpu/libcuda.so.1 -Wl,-Bsymbolic,-soname,libcuda.so.1 -lpthread
         cc $SOURCES/probe.c -o probe -ldl",
    ));
    fixture
}

fn run_probe(fixture: &Fixture, environment: &str, cases: &str) -> String {
    run_checked(&mut fixture.create_command(&format!("{environment} ./probe {cases}")))
}

#[track_caller]
fn assert_replay_fails(fixture: &Fixture, case: &str, expected_error: &str) {
    let CommandOutput { exit_code, stdout, stderr } =
        run_command(&mut fixture.create_command(&format!("{REPLAY} ./probe {case}")));
    assert!(exit_code == Some(86) && stdout.starts_with("load: 999 "), "{case}: {exit_code:?} {stdout}");
    assert!(stderr.contains(expected_error) && stderr.contains("help: record again"), "{case}: {stderr}");
}

#[test]
fn replay_writes_the_bytes_that_the_driver_wrote() {
    let fixture = build_probe();
    let expected = run_probe(&fixture, "LD_LIBRARY_PATH=gpu", "");
    assert!(expected.contains(r#"complete: 0 info=18:"4 registers\12linked\0" error=0:"" "#), "{expected}");
    assert!(expected.contains(r#"error=7:"unknown\0""#) && expected.contains("threads=128"), "{expected}");
    assert_eq!(run_probe(&fixture, RECORD, ""), expected);
    assert_eq!(run_probe(&fixture, REPLAY, ""), expected);
    for case in ["load_truncated", "link_undefined", "library_verbose"] {
        assert_eq!(run_probe(&fixture, REPLAY, case), run_probe(&fixture, "LD_LIBRARY_PATH=gpu", case));
    }
}

#[test]
fn the_wall_time_and_stale_bytes_are_not_stored() {
    let fixture = build_probe();
    let record = || {
        run_checked(
            &mut fixture.create_command(&format!("rm -rf trace; {RECORD} ./probe >&2; cat trace/*.jsonl")),
        )
    };
    let trace = record();
    assert!(trace.contains("jit_outputs") && !trace.contains("??"), "{trace}");
    assert_eq!(record(), trace);
}

#[test]
fn a_recording_of_a_replay_has_the_outputs_and_the_result_source_of_the_original() {
    let fixture = build_probe();
    for (environment, result_source) in
        [(RECORD, "gpu"), (&format!("{EMULATE} CUTAPE_RECORD=trace"), "emulator")]
    {
        let expected = run_probe(&fixture, &format!("rm -rf trace copy; {environment}"), "");
        run_probe(&fixture, &format!("{REPLAY} CUTAPE_RECORD=copy"), "");
        assert_eq!(run_probe(&fixture, "LD_PRELOAD=$SHIM CUTAPE_REPLAY=copy", ""), expected);
        let header = run_checked(&mut fixture.create_command("head -n 1 copy/*.jsonl"));
        assert!(header.contains(&format!("\"results\":\"{result_source}\"")), "{header}");
    }
}

#[test]
fn other_options_or_code_are_a_miss() {
    let fixture = build_probe();
    run_probe(&fixture, RECORD, "load");
    for case in ["load_verbose", "load_threads", "load_invalid"] {
        assert_replay_fails(&fixture, case, "was never recorded with these inputs");
    }
}

#[test]
fn a_format_1_trace_gives_only_the_empty_log_of_a_successful_load() {
    let fixture = build_probe();
    run_probe(&fixture, RECORD, "");
    run_checked(
        &mut fixture
            .create_command(r#"sed -i '/jit_outputs/d; 1s/"cutape":[0-9]*/"cutape":1/' trace/*.jsonl"#),
    );
    assert_eq!(run_probe(&fixture, REPLAY, "load"), EMPTY_LOGS);
    for case in ["load_verbose", "load_threads", "load_invalid"] {
        assert_replay_fails(&fixture, case, "a trace in format 1 does not have");
    }
}

#[test]
fn the_emulator_fills_the_logs() {
    let fixture = build_probe();
    assert_eq!(run_probe(&fixture, EMULATE, "load"), EMPTY_LOGS);
    assert!(run_probe(&fixture, EMULATE, "load_verbose").contains("info: validated PTX"));
    assert!(run_probe(&fixture, EMULATE, "load_truncated").contains(r#"error=8:"error: \0""#));
    for (case, expected) in [
        ("load_invalid", "nonsense"),
        ("link_invalid", "nonsense"),
        ("link_undefined", "error: no input defines"),
    ] {
        let stdout = run_probe(&fixture, EMULATE, case);
        assert!(stdout.contains(expected), "{case}: {stdout}");
    }
}
