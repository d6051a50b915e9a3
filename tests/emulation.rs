//! Tests of `cutape emulate`: its findings, and its options for fault injection.

use insta::assert_snapshot;

use crate::support::{Fixture, parse_steps};

/// Emulates each pair of options and program in `runs`, and returns the joined transcripts.
fn collect_transcripts(runs: &[(&str, &str)]) -> String {
    let fixture = Fixture::new();
    let run_program = |(options, program): &(&str, &str)| {
        let output = fixture.run_with_cutape(format!("emulate {options}").trim(), &parse_steps(program));
        format!("$ emulate {options} -- {program}\n{}{}", fixture.format_transcript(&output), output.leaks)
    };
    runs.iter().map(run_program).collect::<Vec<_>>().join("\n")
}

#[test]
fn bytes_that_were_never_written_are_poison() {
    let stdout = Fixture::new()
        .run_with_cutape("emulate --allow uninitialised", &parse_steps("alloc 0; download 0"))
        .expect_success();
    assert_eq!(stdout, format!("0:{}\n", " cdcdcdcd".repeat(16)));
}

#[test]
fn computed_bytes_survive_an_adjacent_copy_of_uninitialised_bytes() {
    for compute_steps in ["load 3; upload 0 7; mix 0 0 5 16", "seed 42; random 0"] {
        let program =
            parse_steps(&format!("alloc 0; alloc 1; {compute_steps}; download 0; copy 0 1 2; download 0"));
        let stdout =
            Fixture::new().run_with_cutape("emulate --allow uninitialised", &program).expect_success();
        let [before, after] =
            [0, 1].map(|index| Vec::from_iter(stdout.lines().nth(index).unwrap().split(' ')));
        assert_eq!(after, [&["0:", "cdcdcdcd", "cdcdcdcd"], &before[3..]].concat());
    }
}

#[test]
fn a_library_writes_into_the_middle_of_unwritten_memory() {
    let get_stdout = |steps_before: &str| {
        let program = parse_steps(&format!("alloc 0; {steps_before}; random 0 4; download 0"));
        Fixture::new().run_with_cutape("emulate --allow uninitialised", &program).expect_success()
    };
    assert_eq!(get_stdout("seed 42"), get_stdout("seed 42; fill 0 3452816845"));
}

#[test]
fn a_library_write_to_managed_memory_after_a_kernel_is_not_a_host_race() {
    let program = "load 3; seed 42; alloc 0; alloc 5; upload 0 1; mix 0 5 1 16; random 5; sync";
    Fixture::new().run_with_cutape("emulate", &parse_steps(program)).expect_success();
}

#[test]
fn faults_are_sticky_and_explained() {
    assert_snapshot!(collect_transcripts(&[
        ("", "load 3; alloc 0; mix 0 0 1 17; sync"),
        ("", "load 3; alloc 0; alloc 1; free 1; mix 0 1 1 16; sync"),
        ("", "load 3; alloc 0; mix 0 1 1 16; sync"),
        ("", "load 3; fault; sync"),
        ("--budget 5", "load 3; alloc 0; mix 0 0 1 16; sync"),
    ]));
}

#[test]
fn leaks_and_bad_frees_are_warnings() {
    assert_snapshot!(collect_transcripts(&[
        ("", "alloc 0; alloc 1; stream; free 0"),
        ("--deny warnings", "alloc 0"),
        ("--deny warnings", "alloc 0; free 0"),
        ("", "alloc 0; free 0; free 0"),
    ]));
}

#[test]
fn calls_can_be_made_to_fail() {
    assert_snapshot!(collect_transcripts(&[
        ("--fail cuMemAlloc:2", "alloc 0; free 0; alloc 1"),
        ("--fail cuStreamSynchronize=ECC_UNCORRECTABLE", "sync"),
        ("--memory 1KiB", "alloc 0; alloc 1; free 0; alloc 2; poll 1; alloc 3"),
        ("--without managed_memory", "alloc 5"),
        ("--fail cuMemAloc", "sync"),
        ("--fail cuMemAlloc=12345", "sync"),
    ]));
}
