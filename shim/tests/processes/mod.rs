//! Processes fork, exec, exit and load libraries under the shim as they do without it.

use cutape_args::{FunctionId, Identify};
use cutape_trace::{EndStatus, Trace};

use crate::support::{Fixture, run_checked, run_command};

const MOCK_GPU: &str = "LD_LIBRARY_PATH=gpu";

fn build_mock_driver() -> Fixture {
    let fixture = Fixture::new("processes");
    let mock_options =
        "$SOURCES/../../../tests/c/mock_driver.c -Wl,-Bsymbolic,-soname,libcuda.so.1 -lpthread";
    run_checked(
        &mut fixture
            .create_command(&format!("mkdir gpu; cc -shared -fPIC -o gpu/libcuda.so.1 {mock_options}")),
    );
    fixture
}

/// Runs `case` natively, recorded, replayed and emulated. `expected_processes` has, for each process in a trace, the
/// number of `cuMemFree_v2` calls and whether the process's file is complete.
fn assert_same_in_all_modes(case: &str, expected_stdout: &str, expected_processes: &[(usize, bool)]) {
    let fixture = build_mock_driver();
    run_checked(&mut fixture.create_command("cc $SOURCES/lifecycle.c -o lifecycle -ldl -lpthread"));
    let run_program = |environment: &str| {
        run_command(&mut fixture.create_command(&format!("{environment} exec ./lifecycle {case}")))
    };
    let native_output = run_program(MOCK_GPU);
    assert_eq!(native_output.stdout, expected_stdout);
    let modes = [
        &format!("{MOCK_GPU} CUTAPE_RECORD=a"),
        "CUTAPE_REPLAY=a CUTAPE_RECORD=b",
        "CUTAPE_EMULATE=1 CUTAPE_RECORD=c",
    ];
    for (environment, trace) in modes.into_iter().zip(["a", "b", "c"]) {
        assert_eq!(run_program(&format!("LD_PRELOAD=$SHIM {environment}")), native_output, "{environment}");
        let trace = Trace::open(
            run_checked(&mut fixture.create_command(&format!("realpath {trace}"))).trim().as_ref(),
        )
        .unwrap();
        let summary = trace.open_processes().map(|process| {
            let mut calls = process.unwrap().calls;
            let free_count = calls
                .by_ref()
                .filter(|line| line.as_ref().unwrap().1.id() == FunctionId::cuMemFree_v2)
                .count();
            (free_count, calls.ending != EndStatus::Incomplete)
        });
        assert_eq!(summary.collect::<Vec<_>>(), expected_processes, "{environment}");
    }
}

#[test]
fn forked_children_record_concurrently() {
    assert_same_in_all_modes("many", &format!("parent\n{}", "child\n".repeat(16)), &[(1, true); 17]);
}

#[test]
fn a_child_that_was_forked_during_a_call_exits_and_leaves_no_file() {
    assert_same_in_all_modes("busy", "parent\n", &[(1, true)]);
}

#[test]
fn exec_starts_a_new_trace_file() {
    assert_same_in_all_modes("exec", "before\nonce\n", &[(1, false), (1, true)]);
}

#[test]
fn exit_handlers_and_destructors_can_call_cuda() {
    assert_same_in_all_modes("late", "thread\nthread_local\nkey\nhandler\ndestructor\n", &[(5, true)]);
}

#[test]
fn the_driver_can_be_closed_and_opened_again() {
    assert_same_in_all_modes("reopen", "first\nsecond\n", &[(2, true)]);
}

#[test]
fn an_interrupt_ends_the_process_and_keeps_its_calls() {
    assert_same_in_all_modes("interrupt", "before\n", &[(1, false)]);
}

#[test]
fn other_preloads_and_search_paths_are_unaffected() {
    let fixture = build_mock_driver();
    run_checked(&mut fixture.create_command(". $SOURCES/other_libraries.sh"));
    let run_main = |environment: &str| {
        run_checked(&mut fixture.create_command(&format!("{MOCK_GPU} {environment} ./main")))
    };
    let native_output = run_main("LD_PRELOAD=./other.so");
    assert_eq!(native_output, "saw cuInit\ninit 0\nsaw main.c\nfile 1\nplugin 7\nhidden 1\n");
    assert_eq!(run_main("CUTAPE_RECORD=trace LD_PRELOAD=$SHIM:./other.so"), native_output);
    assert_eq!(run_main("CUTAPE_RECORD=trace LD_PRELOAD=./other.so:$SHIM"), native_output);
    assert_eq!(
        run_checked(&mut fixture.create_command("grep -c cuInit trace/*.jsonl")).matches(":1\n").count(),
        2
    );
}
