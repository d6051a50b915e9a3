//! Tests of the note on a large trace, and of the cleanup after a killed run.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use insta::assert_snapshot;

use super::build_program;
use crate::support::{BUILD_DIRECTORY, Fixture, run_command};

#[test]
fn record_names_the_results_that_make_a_trace_large() {
    let fixture = build_program("large_result");
    let mut command = fixture.create_record_command();
    let output = run_command(command.args(["./large_result", include_str!("../c/kernels.ptx")]));
    assert_snapshot!(fixture.format_transcript(&output));
}

/// Creates a command that records the shell `script`, in which `$0` is the client, with `tmp` as its `TMPDIR`.
fn create_recording(fixture: &Fixture, script: &str) -> Command {
    fs::create_dir_all(fixture.get_path("tmp")).unwrap();
    let mut command = fixture.create_record_command();
    command
        .env("TMPDIR", fixture.get_path("tmp"))
        .args(["sh", "-c", script])
        .arg(BUILD_DIRECTORY.join("client"));
    command
}

/// Starts a recording that makes some calls, and whose command then runs until its stdin is closed.
fn start_recording(fixture: &Fixture) -> Child {
    let mut command = create_recording(fixture, "$0 '0 alloc 0' && echo started && read line");
    let mut wrapper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(wrapper.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "started\n");
    wrapper
}

#[test]
fn the_next_run_cleans_up_after_a_killed_run_but_not_a_live_one() {
    let fixture = Fixture::new();
    // Returns the stderr of a new run, and the numbers of staging and temporary directories that remain.
    let record_again = || {
        let stderr = run_command(&mut create_recording(&fixture, "$0 '0 sync'")).stderr;
        let [staging_count, temporary_count] =
            [(".", ".cutape-"), ("tmp", "cutape-run-")].map(|(parent, prefix)| {
                let entries = fs::read_dir(fixture.get_path(parent)).unwrap();
                entries
                    .filter(|entry| entry.as_ref().unwrap().file_name().to_string_lossy().starts_with(prefix))
                    .count()
            });
        (stderr.replace(fixture.get_path("").to_str().unwrap(), ""), staging_count, temporary_count)
    };
    let mut wrapper = start_recording(&fixture);
    assert_eq!(record_again(), (String::new(), 1, 1));

    let command_stdin = wrapper.stdin.take();
    wrapper.kill().unwrap();
    wrapper.wait().unwrap();
    assert_eq!(record_again(), (String::new(), 1, 1), "the killed wrapper's command is still running");

    drop(command_stdin);
    // The pipe is closed when the command has exited.
    std::io::read_to_string(wrapper.stdout.take().unwrap()).unwrap();
    let expected_note = "cutape: note: a killed run left a trace, which is now trace.interrupted\n";
    assert_eq!(record_again(), (expected_note.into(), 0, 0));
    let saved_calls = run_command(&mut fixture.create_cutape_command("show trace.interrupted")).stdout;
    assert!(saved_calls.contains("cuMemAlloc_v2"), "{saved_calls}");
}
