//! Tests of nested `cutape` commands, and of the note that a trace's results came from the emulator.

use std::fs;

use insta::assert_snapshot;

use crate::support::{BUILD_DIRECTORY, Fixture, get_cutape_path, parse_steps, run_command};

const PROGRAM: &str = "load 3; alloc 0; alloc 1; upload 0 1; upload 1 2; mix 0 1 5 16; download 0";

#[test]
fn each_nesting_runs_or_is_rejected_with_a_reason() {
    let fixture = Fixture::new();
    let expected = fixture.record_steps(&parse_steps(PROGRAM)).expect_success();
    let mut transcript = String::new();
    for outer in ["record -o outer", "replay trace", "emulate", "emulate -o outer"] {
        for inner in ["record -o inner", "replay trace", "emulate"] {
            let mut command = fixture.create_driver_command(get_cutape_path());
            command.args(outer.split(' ')).arg("--").arg(get_cutape_path()).args(inner.split(' ')).arg("--");
            let output = run_command(command.arg(BUILD_DIRECTORY.join("client")).args(parse_steps(PROGRAM)));
            assert_eq!(output.stdout, if output.status == 0 { &expected } else { "" });
            transcript += &format!("{outer} -- {inner}: status {}\n{}", output.status, output.stderr);
        }
    }
    assert_snapshot!(transcript);
}

#[test]
fn a_process_that_unsets_the_mode_never_calls_a_link_stub() {
    let fixture = Fixture::new();
    let output = run_command(
        fixture.create_cutape_command("emulate -- env -u CUTAPE_EMULATE").arg(BUILD_DIRECTORY.join("linked")),
    );
    assert_eq!((output.status, &*output.stdout), (0, "init 801\nnext 1\n"));
    assert_eq!(output.stderr, "cutape: warning: no libcuda.so that is loaded has cuInit\n");
}

#[test]
fn replay_and_check_print_one_note_for_emulated_results() {
    let fixture = Fixture::new();
    fixture.record_steps(&parse_steps("alloc 0; free 0")).expect_success();
    let run_twice = ["sh", "-c", "\"$0\" \"$@\" && \"$0\" \"$@\""];
    let get_stderr = |arguments: &str| {
        let mut command = fixture.create_cutape_command(arguments);
        if arguments.ends_with("--") {
            command.args(run_twice).arg(BUILD_DIRECTORY.join("linked"));
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(get_stderr("emulate -o emulated --"), "");
    let note = "cutape: note: the results in emulated came from the emulator, not from a GPU\n";
    assert_eq!(get_stderr("replay --deny warnings emulated --"), note);
    assert_eq!(get_stderr("check --deny warnings emulated"), note);
    assert_eq!(get_stderr("replay trace --") + &get_stderr("check trace"), "");
}

#[test]
fn the_tools_read_a_function_that_a_later_release_declares() {
    let fixture = Fixture::new();
    let program = parse_steps(PROGRAM);
    fixture.record_steps(&program).expect_success();
    let file = fixture.get_path("trace/process-1.jsonl");
    let line = r#"{"args":{"to":{"deep":[1]}},"call":"cuMemFuture","thread":1,"status":"CUDA_SUCCESS"}"#;
    let launch = r#"{"call":"cuLaunchKernel""#;
    fs::write(&file, fs::read_to_string(&file).unwrap().replace(launch, &format!("{line}\n{launch}")))
        .unwrap();

    for arguments in ["show trace", "show trace --function cuMem*", "stats trace --json"] {
        assert!(
            run_command(&mut fixture.create_cutape_command(arguments))
                .expect_success()
                .contains("cuMemFuture"),
            "{arguments}"
        );
    }
    assert_snapshot!(fixture.format_transcript(&fixture.replay_steps(&program)));
}
