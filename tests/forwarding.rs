//! Tests that recording does not change what a program observes, and logs all its calls.

mod includes;
mod wrappers;

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use insta::assert_snapshot;

use crate::support::{BUILD_DIRECTORY, Fixture, get_cutape_path, parse_steps, run_command};

const PROGRAM: &str = "stream; load 3; alloc 0; alloc 4; alloc 6; upload 0 1; host_write 4 2; upload_pointer 6 0; poke 6 1; \
    mix 4 0 5 16; host_function 3; seed 42; random 0; download 0; poll 5; sync_by_proc_address 0; sync_by_proc_address 2; copy_oversized; undeclared";

#[test]
fn recording_preserves_output_and_logs_each_call() {
    let fixture = Fixture::new();
    assert_eq!(
        fixture.record_steps(&parse_steps(PROGRAM)).expect_success(),
        fixture.run_native(&parse_steps(PROGRAM)).expect_success()
    );
    assert_snapshot!(fixture.show_trace());
}

#[test]
fn ld_preload_records_the_same_trace_as_the_command() {
    let fixture = Fixture::new();
    fixture.record_steps(&parse_steps(PROGRAM)).expect_success();
    let shim = run_command(&mut fixture.create_cutape_command("shim-path")).expect_success();
    let run_preloaded = |mut command: std::process::Command, variable: &str, program: &str| {
        run_command(
            command.args(parse_steps(program)).env("LD_PRELOAD", shim.trim()).env(variable, "preloaded"),
        )
    };
    run_preloaded(fixture.create_driver_command(BUILD_DIRECTORY.join("client")), "CUTAPE_RECORD", PROGRAM)
        .expect_success();
    let [command_trace, preload_trace] = ["trace", "preloaded"]
        .map(|name| fs::read_to_string(fixture.get_path(name).join("process-1.jsonl")).unwrap());
    assert_eq!(command_trace, preload_trace);
    assert_snapshot!(preload_trace.lines().skip(1).collect::<Vec<_>>().join("\n"));

    // The client ignores this failure and there is no `cutape` command, so the shim must set the exit status.
    assert_eq!(
        run_preloaded(fixture.create_command(BUILD_DIRECTORY.join("client")), "CUTAPE_REPLAY", "undeclared")
            .status,
        86
    );
}

#[test]
fn recording_preserves_symbol_resolution() {
    let fixture = Fixture::new();
    let absolute_path = BUILD_DIRECTORY.join("mock/libcurand.so.10");
    // The paths are another major version that RUNPATH finds, an absolute path, and a path that does not exist.
    let paths = ["libcurand.so.9", absolute_path.to_str().unwrap(), "/nowhere/libcurand.so.10"];
    let expected = "init 0\nlinked 10\nopened 9, lacks 1\nopened 10, lacks 1\nabsent\nnext 1\n";
    assert_eq!(
        run_command(fixture.create_driver_command(BUILD_DIRECTORY.join("linked")).args(paths))
            .expect_success(),
        expected
    );
    assert_eq!(
        run_command(fixture.create_record_command().arg(BUILD_DIRECTORY.join("linked")).args(paths))
            .expect_success(),
        expected
    );
    let listing = fixture.show_trace();
    let versions: Vec<_> = listing
        .lines()
        .filter_map(|line| line.split_once("curandGetVersion"))
        .map(|(_, arguments)| arguments)
        .collect();
    assert_eq!(versions, ["(version=10)", "(version=9)", "(version=10)"]);
}

#[test]
fn a_linked_program_builds_and_runs_with_no_cuda() {
    let fixture = Fixture::new();
    assert_eq!(
        run_command(fixture.create_cutape_command("emulate --").arg(BUILD_DIRECTORY.join("linked")))
            .expect_success(),
        "init 0\nnext 1\n"
    );
    let script = "cc -o linked \"$0\" -lcuda -lcurand -ldl && ./linked";
    assert_eq!(
        run_command(
            fixture
                .create_cutape_command("emulate -- sh -c")
                .arg(script)
                .arg(BUILD_DIRECTORY.join("linked.c"))
        )
        .expect_success(),
        "init 0\nnext 1\n"
    );
}

#[test]
fn a_killed_process_loses_no_call() {
    for signal in [9, 11, 6] {
        let (fixture, work) = (Fixture::new(), "load 3; alloc 0; upload 0 1; mix 0 0 1 16; download 0");
        let recorded =
            fixture.record_steps(&parse_steps(&format!("{work}; threads 500; poll 1000; signal {signal}")));
        assert_eq!(recorded.status, -signal);
        let listing = fixture.show_trace();
        assert_eq!(listing.matches("cuCtxSetCurrent").count(), 2001);
        assert!(
            listing
                .ends_with("x999\n# incomplete: the file is cut off, or its process did not exit normally\n")
        );
        assert!(!fs::read(fixture.get_path("trace/process-1.jsonl")).unwrap().contains(&0));
        assert_eq!(fixture.replay_steps(&parse_steps(work)).expect_success(), recorded.stdout);
    }
}

#[test]
fn a_forked_child_writes_its_own_file() {
    let fixture = Fixture::new();
    fixture.record_steps(&parse_steps("fork; sync")).expect_success();
    assert_snapshot!(fixture.show_trace());
}

#[test]
fn large_data_is_stored_once_and_uploads_only_on_request() {
    let (fixture, program) = (Fixture::new(), parse_steps("load 3; round_trip 100000; round_trip 100000"));
    let count_payloads =
        |trace: &str| fs::read_dir(fixture.get_path(trace).join("payloads")).unwrap().count();
    let recorded = fixture.record_steps(&program).expect_success();
    assert_eq!(
        fixture.run_with_cutape("replay --inputs -o again trace", &program).expect_success(),
        recorded
    );
    // Both traces store the module and the result. `--inputs` adds the upload.
    assert_eq!((count_payloads("trace"), count_payloads("again")), (2, 3));
}

#[test]
fn live_output_matches_the_trace() {
    let fixture = Fixture::new();
    let program = parse_steps(&format!("{PROGRAM}; threads 300; poll 2000"));
    let mut recorder = fixture.create_driver_command(get_cutape_path());
    let output = run_command(
        recorder
            .args(["record", "--live", "-o", "trace", "--"])
            .arg(BUILD_DIRECTORY.join("client"))
            .args(&program),
    );
    assert_eq!(output.stdout, fixture.run_native(&program).expect_success());
    assert_eq!(output.stderr, fixture.show_trace().split_once('\n').unwrap().1);

    // The calls are printed while the program runs, even without `-o`.
    let script = "\"$0\" '0 alloc 0' '0 free 0'; read -r _";
    let mut command = fixture.create_cutape_command("emulate --live=cuMemAlloc,cuMemFr* -- sh -c");
    command.arg(script).arg(BUILD_DIRECTORY.join("client")).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let lines: Vec<_> =
        BufReader::new(child.stderr.take().unwrap()).lines().take(2).map(Result::unwrap).collect();
    assert_eq!(lines, ["    4 t1  cuMemAlloc_v2(ptr=mem#1, size=64)", "    5 t1  cuMemFree_v2(ptr=mem#1)"]);
    assert!(child.try_wait().unwrap().is_none());
    child.wait().unwrap();
}

#[test]
fn a_strict_replay_must_make_the_same_calls() {
    let fixture = Fixture::new();
    let program = PROGRAM.replace("; copy_oversized; undeclared", "; threads 20; matmul 0 0 0; download 0");
    let recorded = fixture.record_steps(&parse_steps(&program)).expect_success();
    let replay_strictly =
        |program: &str| fixture.run_with_cutape("replay --strict trace", &parse_steps(program));
    assert_eq!(replay_strictly(&program.replace("poll 5", "poll 50")).expect_success(), recorded);

    let changes = [
        ("alloc 6", "alloc_unused 9; alloc 6"),
        ("; matmul 0 0 0; download 0", ""),
        ("threads 20", "threads 0"),
    ];
    let transcripts = changes.map(|(old, new)| {
        let changed = program.replace(old, new);
        fixture.replay_steps(&parse_steps(&changed)).expect_success();
        let output = replay_strictly(&changed);
        assert_eq!(output.status, 86);
        output.stderr.lines().filter(|line| !line.starts_with([' ', '-', '+'])).collect::<Vec<_>>().join("\n")
    });
    assert_snapshot!(transcripts.join("\n\n"));
    assert_eq!(run_command(&mut fixture.create_cutape_command("replay --strict trace -- true")).status, 86);
}
