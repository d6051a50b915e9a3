//! Tests that invalid input gives a clear error and never destroys an existing trace.

mod fuzz;
mod modules;
mod untrusted_traces;

use std::{fs, path::PathBuf};

use insta::assert_snapshot;

use crate::support::{BUILD_DIRECTORY, Fixture, parse_steps, run_command};

const PROGRAM: &str = "load 3; alloc 0; upload 0 1; mix 0 0 1 16; download 0";

/// The arguments of each command that reads a whole trace.
const READER_COMMANDS: [&str; 6] = [
    "show --as hex trace",
    "stats trace",
    "diff trace trace",
    "check trace",
    "export -o page.html trace",
    "export --no-check -o events.json trace",
];

/// Records [`PROGRAM`]. Returns the fixture, the path of the trace's only process file, and that file's text.
fn record_program() -> (Fixture, PathBuf, String) {
    let fixture = Fixture::new();
    fixture.record_steps(&parse_steps(PROGRAM)).expect_success();
    let file = fixture.get_path("trace/process-1.jsonl");
    let text = fs::read_to_string(&file).unwrap();
    (fixture, file, text)
}

/// Returns the path of the trace's only payload, which holds the module's PTX.
fn get_module_payload_path(fixture: &Fixture) -> PathBuf {
    fs::read_dir(fixture.get_path("trace/payloads")).unwrap().next().unwrap().unwrap().path()
}

fn list_files(fixture: &Fixture) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(fixture.get_path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_failed_recording_leaves_the_old_trace() {
    let (fixture, file, text) = record_program();
    let client = BUILD_DIRECTORY.join("client");
    let mut outputs = vec![
        run_command(fixture.create_record_command().arg("true")),
        run_command(fixture.create_record_command().arg("no-such-command")),
        run_command(fixture.create_record_command().arg(&client).env("MOCK_NO_DEVICE", "1")),
        // The file size limit simulates a full disk.
        run_command(
            fixture
                .create_record_command()
                .args([
                    "sh",
                    "-c",
                    "trap '' XFSZ; ulimit -f 8; \"$0\" '0 alloc 0' '0 fill 0 1' '0 download 0'",
                ])
                .arg(&client),
        ),
    ];
    assert_eq!(list_files(&fixture), ["trace"]);
    outputs.push(fixture.record_steps(&parse_steps("exit 7")));
    assert_eq!(list_files(&fixture), ["trace", "trace.failed"]);
    assert_eq!(fs::read_to_string(file).unwrap(), text);
    let transcripts: Vec<_> = outputs.iter().map(|output| fixture.format_transcript(output)).collect();
    insta::with_settings!({ filters => vec![(r"\.cutape-\w+", ".cutape-X")] }, { assert_snapshot!(transcripts.join("\n")) });
}

#[test]
fn a_successful_recording_replaces_the_whole_old_trace() {
    let (fixture, ..) = record_program();
    fixture.record_steps(&parse_steps("sync")).expect_success();
    assert_eq!(list_files(&fixture), ["trace"]);
    assert!(!fixture.get_path("trace/payloads").exists() && !fixture.show_trace().contains("mix"));
}

#[test]
fn recording_needs_a_driver() {
    let fixture = Fixture::new();
    if run_command(&mut fixture.create_command(BUILD_DIRECTORY.join("client"))).status == 0 {
        return eprintln!("skipped: this machine has a driver");
    }
    assert_snapshot!(
        fixture
            .format_transcript(&run_command(&mut fixture.create_cutape_command("record -o trace -- true")))
    );
    assert!(list_files(&fixture).is_empty());
}

#[test]
fn unrelated_files_are_never_overwritten() {
    let (fixture, ..) = record_program();
    fs::write(fixture.get_path("trace/notes.txt"), "mine").unwrap();
    let outputs = ["trace", "trace/notes.txt"]
        .map(|output| fixture.run_with_cutape(&format!("emulate -o {output}"), &parse_steps("sync")));
    assert_snapshot!(outputs.map(|output| fixture.format_transcript(&output)).join("\n"));
    assert_eq!(fs::read_to_string(fixture.get_path("trace/notes.txt")).unwrap(), "mine");
}

#[test]
fn the_error_names_an_unreadable_trace() {
    let (fixture, file, text) = record_program();
    let launch_offset = text.find("{\"call\":\"cuLaunchKernel").unwrap();
    let damaged = [
        ("newer", text.replacen("\"cutape\":2", "\"cutape\":99", 1)),
        ("cut off in the header", text[..40].into()),
        ("cut off in a call", text[..launch_offset + 30].into()),
        ("empty", String::new()),
        ("something else", "{\"name\": \"x\"}\n".into()),
        ("in LFS", "version https://git-lfs.github.com/spec/v1\n".into()),
        ("in conflict", format!("{}<<<<<<< HEAD\n{}", &text[..launch_offset], &text[launch_offset..])),
        ("with a wrong type", text.replace("\"size\":64", "\"size\":\"\\u001b[31m\"")),
    ];
    let mut transcripts = vec![format!(
        "missing: {}",
        fixture.format_transcript(&fixture.run_with_cutape("replay nothing", &parse_steps(PROGRAM)))
    )];
    for (description, text) in damaged {
        fs::write(&file, text).unwrap();
        transcripts.push(format!(
            "{description}: {}",
            fixture.format_transcript(&fixture.replay_steps(&parse_steps(PROGRAM)))
        ));
    }
    assert_snapshot!(transcripts.join("\n"));
}

#[test]
fn a_bad_payload_is_never_replayed() {
    let (fixture, program) = (Fixture::new(), parse_steps("load 3; round_trip 10000"));
    fixture.record_steps(&program).expect_success();
    let mut payloads: Vec<_> = fs::read_dir(fixture.get_path("trace/payloads"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    payloads.sort();
    let mut transcripts = Vec::new();
    for payload in &payloads {
        let original = fs::read(payload).unwrap();
        for contents in [Some("nonsense"), Some("version https://git-lfs.github.com/spec/v1\n"), None] {
            contents
                .map_or_else(|| fs::remove_file(payload), |contents| fs::write(payload, contents))
                .unwrap();
            transcripts.push(fixture.format_transcript(&fixture.replay_steps(&program)));
        }
        fs::write(payload, original).unwrap();
    }
    assert_snapshot!(transcripts.join("\n"));
}

#[test]
fn a_reformatted_trace_is_equivalent() {
    let (fixture, file, text) = record_program();
    let read_trace = || {
        let [stats, check] = ["stats --json trace", "check trace"]
            .map(|args| run_command(&mut fixture.create_cutape_command(args)));
        // Blank lines change the line numbers, so those are removed before the comparison.
        let shown_lines: Vec<_> = fixture.show_trace().lines().map(|line| line[5..].to_owned()).collect();
        let stats: Vec<_> = stats
            .expect_success()
            .lines()
            .filter(|line| !line.contains("\"line\""))
            .map(String::from)
            .collect();
        (
            fixture.run_with_cutape("replay --strict trace", &parse_steps(PROGRAM)).expect_success(),
            shown_lines,
            stats,
            check.status,
        )
    };
    let expected = read_trace();
    let sort_keys = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap().to_string() + "\n";
    let variants = [
        ("CRLF", text.replace('\n', "\r\n")),
        ("a byte-order mark", format!("\u{feff}{text}")),
        ("blank lines", format!("\n{}", text.replace('\n', "\n \t\n\n"))),
        ("no final newline", text.trim_end().into()),
        ("sorted keys", text.lines().map(sort_keys).collect()),
        ("spaces", text.replace("\":", "\" : ").replace(",\"", " ,\t\"").replace('\n', " \n ")),
        ("escapes", text.replace("mem#", "\\u006dem#").replace("\"call", "\"\\u0063all")),
        ("several", format!("\u{feff}\r\n{}", text.trim_end().replace('\n', "\r\n\r\n"))),
    ];
    fs::write(fixture.get_path("original.jsonl"), &text).unwrap();
    for (description, variant) in variants {
        fs::write(&file, variant).unwrap();
        assert_eq!(read_trace(), expected, "with {description}");
        assert_eq!(
            run_command(&mut fixture.create_cutape_command("diff original.jsonl trace")).expect_success(),
            "",
            "with {description}"
        );
    }
    assert_eq!(
        fixture.run_with_cutape("replay trace/process-1.jsonl", &parse_steps(PROGRAM)).expect_success(),
        expected.0
    );
}

#[test]
fn every_command_names_the_file_and_the_line() {
    let (fixture, file, text) = record_program();
    let launch_offset = text.find("{\"call\":\"cuLaunchKernel").unwrap();
    for marker in ["<<<<<<< HEAD", "=======\r", "||||||| base", ">>>>>>> theirs"] {
        fs::write(&file, format!("{}{marker}\n{}", &text[..launch_offset], &text[launch_offset..])).unwrap();
        for command in READER_COMMANDS {
            let output = run_command(&mut fixture.create_cutape_command(command));
            let expected = "cutape: error: trace/process-1.jsonl:9: this line is a merge-conflict marker";
            assert!(output.status == 2 && output.stderr.starts_with(expected), "{command}: {output:?}");
        }
    }
    assert_eq!(list_files(&fixture), ["trace"]);

    fs::write(&file, text).unwrap();
    let payload = get_module_payload_path(&fixture);
    let original = fs::read(&payload).unwrap();
    let mut flipped = original.clone();
    flipped[original.len() / 2] ^= 1;
    let damaged = [
        (Some(&flipped[..]), "is damaged"),
        (Some(&original[..original.len() - 1]), "is damaged"),
        (Some(&[]), "is damaged"),
        (Some(b"version https://git-lfs.github.com/spec/v1\n"), "is a Git LFS pointer"),
        (Some(b"<<<<<<< HEAD\n"), "is a merge-conflict marker"),
        (None, "is missing"),
    ];
    for (contents, expected_error) in damaged {
        contents.map_or_else(|| fs::remove_file(&payload), |bytes| fs::write(&payload, bytes)).unwrap();
        for command in ["show --as hex trace", "check trace", "export -o page.html trace"] {
            let output = run_command(&mut fixture.create_cutape_command(command));
            let name = payload.file_name().unwrap().display();
            let expected =
                format!("trace/process-1.jsonl:5: the payload trace/payloads/{name} {expected_error}");
            assert!(output.status == 2 && output.stderr.contains(&expected), "{command}: {output:?}");
        }
    }
}

#[test]
fn null_arguments_return_a_status() {
    let fixture = Fixture::new();
    let exported =
        cutape_api::FUNCTIONS.iter().filter(|function| function.library != cutape_api::Library::Cutape);
    let names: Vec<_> = exported.map(|function| function.name).collect();
    let output = run_command(
        fixture.create_cutape_command("emulate -o trace --").arg(BUILD_DIRECTORY.join("zeros")).args(&names),
    );
    assert_eq!((output.status, output.stdout.trim()), (86, &*names.len().to_string()));
    assert!(!output.stderr.contains("bug in cutape"), "{}", output.stderr);
    assert!(fixture.show_trace().lines().count() > names.len());
    let output = run_command(
        fixture.create_cutape_command("replay trace --").arg(BUILD_DIRECTORY.join("zeros")).args(&names),
    );
    assert!(
        !output.stderr.contains("bug in cutape") && !output.stderr.contains("cannot be read"),
        "{}",
        output.stderr
    );
}

#[test]
fn an_error_fails_a_run_that_ignored_it() {
    let fixture = Fixture::new();
    assert_snapshot!(
        fixture.format_transcript(&fixture.run_with_cutape("emulate", &parse_steps("undeclared")))
    );
    assert_eq!(fixture.run_with_cutape("emulate", &parse_steps("undeclared; exit 5")).status, 5);
}
