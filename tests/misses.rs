//! Tests of the error for a replay miss, and of edge cases that must replay or must miss.

use std::fs;

use insta::assert_snapshot;

use crate::support::{BUILD_DIRECTORY, Fixture, parse_steps, run_command};

const SETUP_STEPS: &str =
    "stream; load 3; alloc 0; alloc 1; alloc 2; alloc 4; alloc 6; upload 0 1; upload 1 2; upload 2 3";

/// Records `SETUP_STEPS; program`, checks that it replays, and returns the transcript of a replay with `from` changed to `to`.
fn replay_changed(program: &str, from: &str, to: &str) -> String {
    let (fixture, program) = (Fixture::new(), format!("{SETUP_STEPS}; {program}"));
    let recorded = fixture.record_steps(&parse_steps(&program)).expect_success();
    assert_eq!(fixture.replay_steps(&parse_steps(&program)).expect_success(), recorded);
    assert!(program.contains(from));
    fixture.format_transcript(&fixture.replay_steps(&parse_steps(&program.replacen(from, to, 1))))
}

macro_rules! misses {
    ($($name:ident: $program:literal, $from:literal => $to:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_snapshot!(replay_changed($program, $from, $to));
        }
    )*};
}

misses! {
    changed_uploaded_byte: "mix 0 1 5 16; download 0", "upload 1 2" => "upload 1 3";
    changed_argument: "mix 0 1 5 16; download 0", "1 5 16" => "1 6 16";
    changed_argument_aliasing: "mix 0 1 5 16; download 0", "mix 0 1" => "mix 0 0";
    changed_launch_config: "mix 0 1 5 16; download 0", "5 16" => "5 8";
    changed_ptx: "mix 0 1 5 16; download 0", "load 3" => "load 4";
    changed_kernel: "mix 0 1 5 16; download 0", "mix 0 1 5 16" => "globals 0";
    changed_seed: "seed 42; random 0; download 0", "seed 42" => "seed 43";
    changed_generator_history: "seed 42; random 1; random 0; download 0", "random 0" => "random 1; random 0";
    changed_pointee_of_uploaded_pointer: "upload_pointer 6 1; peek 0 6; download 0", "upload 1 2" => "upload 1 3";
    changed_pointee_of_stored_pointer: "keep 6 1; fill 1 8; peek 0 6; download 0", "fill 1 8" => "fill 1 9";
    changed_pinned_memory: "host_write 4 1; mix 0 4 0 16; download 0", "host_write 4 1" => "host_write 4 2";
    changed_host_function_output: "host_function 1; mix 0 4 0 16; download 0", "host_function 1" => "host_function 2";
    changed_global_variable: "variable 0 1; globals 0; download 0", "variable 0 1" => "variable 0 2";
    changed_constant_variable: "variable 1 1; globals 0; download 0", "variable 1 1" => "variable 1 2";
    changed_bias: "matmul 0 1 2; download 0", "upload 2 3" => "upload 2 4";
    omitted_write_at_a_large_offset: "alloc 9 512; fill 9 0; write_boundary 9 7 0; mix 0 2 0 16; download 0", "write_boundary 9 7 0; " => "";
    unrecorded_download: "mix 0 1 5 16; sync", "sync" => "download 0";
    changed_polled_input: "fill 1 0; sync; receive 0 1; send 1 1 7; send 1 0 1; download 0", "1 1 7" => "1 1 8";
    unrecorded_synchronization: "mix 0 1 5 16", "5 16" => "5 16; sync";
}

#[test]
fn replays_a_result_that_the_recorded_program_overwrote_unread() {
    let (fixture, program) =
        (Fixture::new(), format!("{SETUP_STEPS}; seed 42; random 4; upload 4 6; host_read 4"));
    fixture.record_steps(&parse_steps(&program)).expect_success();
    let changed = parse_steps(&program.replace("upload 4 6", "sync"));
    assert_eq!(
        fixture.replay_steps(&changed).expect_success(),
        fixture.run_native(&changed).expect_success()
    );
}

#[test]
fn changed_nvrtc_header() {
    let (fixture, program) = (Fixture::new(), parse_steps("compile"));
    let header = fixture.get_path("include/value.h");
    fs::create_dir(fixture.get_path("include")).unwrap();
    fs::write(&header, "#define VALUE 1\n").unwrap();
    // A compiler's cache must not hide the header from a second recording.
    fixture.record_steps(&program).expect_success();
    let recorded = fixture.record_steps(&program).expect_success();
    assert_eq!(fixture.run_with_cutape("replay -o again trace", &program).expect_success(), recorded);

    fs::write(&header, "#define VALUE 2\n").unwrap();
    assert_snapshot!(fixture.format_transcript(&fixture.replay_steps(&program)));
    assert_eq!(fixture.run_with_cutape("replay again", &program).status, 1);

    // On another machine, the same header may be in another directory, or be absent.
    fs::rename(fixture.get_path("include"), fixture.get_path("moved")).unwrap();
    let replay_with_moved_header = || {
        let mut command = fixture.create_cutape_command("replay trace --");
        run_command(
            command
                .arg(BUILD_DIRECTORY.join("client"))
                .args(&program)
                .env("HEADERS", fixture.get_path("moved")),
        )
    };
    assert_eq!(replay_with_moved_header().status, 1);
    fs::write(fixture.get_path("moved/value.h"), "#define VALUE 1\n").unwrap();
    assert_eq!(replay_with_moved_header().expect_success(), recorded);
    assert_eq!(fixture.replay_steps(&program).expect_success(), recorded);
}

#[test]
fn a_call_with_unknown_effects_is_named() {
    let (fixture, program) = (Fixture::new(), format!("{SETUP_STEPS}; swap 0 1; mix 0 1 5 16; download 0"));
    fixture.record_steps(&parse_steps(&program)).expect_success();
    let transcripts = [&program, &program.replace("swap 0 1;", "")]
        .map(|variant| fixture.format_transcript(&fixture.replay_steps(&parse_steps(variant))));
    assert_snapshot!(transcripts.join("\nwithout that call:\n"));
}

#[test]
fn rejects_pinned_memory_that_an_omitted_call_may_have_written() {
    let (fixture, program) =
        (Fixture::new(), format!("{SETUP_STEPS}; host_write 4 1; swap 4 1; mix 4 4 5 16; host_read 4"));
    fixture.record_steps(&parse_steps(&program)).expect_success();
    let replayed = fixture.replay_steps(&parse_steps(&program.replace("swap 4 1;", "")));
    assert!(replayed.stderr.contains("unknown data from cublasSswap_v2_64"), "{replayed:?}");
}

#[test]
fn data_that_only_looks_like_an_address_replays() {
    // The uploaded word equals an address in the mock's first allocation after the module's variables.
    // The program also uploads a real pointer.
    let program = format!(
        "{SETUP_STEPS}; upload_word 1 {}; upload_pointer 6 1; peek 0 6; mix 2 1 0 16; download 0; download 1; download 2",
        0x3_0200_0608_u64
    );
    let fixture = Fixture::new();
    let recorded = fixture.record_steps(&parse_steps(&program)).expect_success();
    assert!(fixture.show_trace().contains("mem#1+8 at 0"), "{}", fixture.show_trace());
    assert_eq!(fixture.replay_steps(&parse_steps(&program)).expect_success(), recorded);
}

#[test]
fn a_fault_replays_only_after_all_its_possible_causes() {
    let (fixture, program) = (Fixture::new(), format!("{SETUP_STEPS}; mix 0 1 5 16; fault; sync"));
    assert_eq!(fixture.record_steps(&parse_steps(&program)).stdout, "cuStreamSynchronize failed with 719\n");
    let replays = [program.clone(), program.replace("fault;", "")]
        .map(|variant| fixture.format_transcript(&fixture.replay_steps(&parse_steps(&variant))));
    assert_snapshot!(
        replays.join("\n")
            + &fixture.format_transcript(&run_command(&mut fixture.create_cutape_command("check trace")))
    );
}

#[test]
fn a_wait_covers_only_the_work_that_was_logged_before_it_began() {
    let (fixture, program) = (Fixture::new(), parse_steps(&format!("{SETUP_STEPS}; mix 0 1 5 16; sync")));
    fixture.record_steps(&program).expect_success();
    let file = fixture.get_path("trace/process-1.jsonl");
    let recorded = fs::read_to_string(&file).unwrap();
    let (before, after) = recorded.rsplit_once(r#"{"call":"cuStreamSynchronize","#).unwrap();
    let query =
        r#"{"call":"cuDriverGetVersion","thread":2,"args":{"version":13000},"status":"CUDA_SUCCESS"}"#;
    let forms = [
        (1, "", r#"{"call":"cuStreamSynchronize","overlaps":N,"#),
        (5000, "", r#"{"call":"cuStreamSynchronize","overlaps":N,"#),
        (3, "\r\n", r#"{ "overlaps": N, "call": "cuStreamSynchronize","#),
        (3, "{\"end\":true}\n", r#"{"call":"cuStreamSynchronize","\u006fverlaps":N,"#),
    ];
    for (query_count, non_call_line, wait) in forms {
        for (overlaps, status) in [(query_count, 0), (query_count + 1, 1)] {
            let overlapping_lines = format!("{query}\n{non_call_line}").repeat(query_count);
            let wait = wait.replace('N', &overlaps.to_string());
            fs::write(&file, [before, &overlapping_lines, &wait, after].concat()).unwrap();
            assert_eq!(fixture.replay_steps(&program).status, status, "{overlaps} of {query_count}");
        }
    }
}

/// Records `program` after [`SETUP_STEPS`], and returns the transcript of its unchanged replay.
fn replay_unchanged(program: &str) -> String {
    let (fixture, program) = (Fixture::new(), parse_steps(&format!("{SETUP_STEPS}; {program}")));
    fixture.record_steps(&program).expect_success();
    fixture.format_transcript(&fixture.replay_steps(&program))
}

#[test]
fn explains_results_that_a_recording_cannot_determine() {
    let programs = [
        "subtract 0 1 2; download_difference 0 1 2",
        "describe 0 1 24; download_offset 0 1",
        "locate 3 0; copy 1 3 1",
        "sync; receive 0 4; host_store 4 1 7; host_store 4 0 1; download 0",
    ];
    assert_snapshot!(programs.map(|program| format!("== {program}\n{}", replay_unchanged(program))).concat());
}

#[test]
fn explains_a_miss_that_comes_from_reusing_an_allocation() {
    let (first, second) = ("upload 1 4; keep 6 1; print_pointee 6", "upload 1 5; keep 6 1; print_pointee 6");
    assert_snapshot!(replay_changed(&format!("{first}; {second}"), &format!("{first};"), ""));
}

/// These traces were written by cutape 0.1.0, which writes format 1, on the mock driver.
#[test]
fn replays_format_1_or_says_to_record_again() {
    let cases = [
        ("pinned", "alloc 4 512; publish 4 1 3; mix 4 1 5 16; host_read 4"),
        ("pinned", "alloc 4 512; publish 4 1 3; mix 4 1 5 16; host_poll 4 1; host_read 4"),
        ("printing", "print 1 3; sync"),
    ];
    let transcripts = cases.map(|(name, program)| {
        let fixture = Fixture::new();
        let trace = format!("{}/../tests/traces/format-1/{name}", env!("CARGO_MANIFEST_DIR"));
        assert_eq!(run_command(fixture.create_command("cp").args(["-r", &trace, "trace"])).status, 0);
        format!(
            "== {program}\n{}",
            fixture
                .format_transcript(&fixture.replay_steps(&parse_steps(&format!("{SETUP_STEPS}; {program}"))))
        )
    });
    assert_snapshot!(transcripts.concat());
}

#[test]
fn a_download_is_visible_after_a_poll_or_a_free() {
    let start =
        format!("{SETUP_STEPS}; alloc 4 512; alloc 5 512; host_store 5 32 0; mix 0 1 5 16; copy 4 0 16 0");
    for final_steps in
        ["signal_host 5 1; host_poll 5 1; host_peek 4; host_store 5 32 0; sync", "free 2; host_peek 4"]
    {
        let (fixture, program) = (Fixture::new(), parse_steps(&format!("{start}; {final_steps}")));
        let expected = fixture.record_steps(&program).expect_success();
        assert_eq!(fixture.replay_steps(&program).expect_success(), expected, "{final_steps}");
        assert_eq!(fixture.run_with_cutape("emulate", &program).expect_success(), expected, "{final_steps}");
    }
}

/// A client that ignores statuses makes more calls that need the missing result.
#[test]
fn folds_misses_under_the_miss_that_they_follow_from() {
    let program =
        "ignore_failures; mix 0 1 5 16; mix 2 0 5 16; download 2; download 0; mix 6 1 7 16; download 6";
    assert_snapshot!(replay_changed(program, "upload 1 2", "upload 1 3"));
}
