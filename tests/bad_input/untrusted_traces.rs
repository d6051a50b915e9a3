//! Tests that an untrusted trace cannot make a command open a file outside it, or exhaust the command's memory.

use std::{fs, os::unix::fs::symlink};

use insta::assert_snapshot;

use super::{PROGRAM, READER_COMMANDS, get_module_payload_path, record_program};
use crate::support::{CommandOutput, Fixture, get_cutape_path, parse_steps, run_command};

/// Runs `cutape ARGS` with a data limit of 256 MiB and a timeout of 60 s.
fn run_with_limits(fixture: &Fixture, args: &str) -> CommandOutput {
    run_command(
        fixture
            .create_command("sh")
            .args(["-c", &format!("ulimit -d 262144; exec timeout 60 \"$0\" {args}")])
            .arg(get_cutape_path()),
    )
}

/// Creates a FIFO and returns its path. Opening a FIFO blocks, so a command that exits has not opened it.
fn create_fifo(fixture: &Fixture) -> String {
    run_command(fixture.create_command("mkfifo").arg("trap")).expect_success();
    fixture.get_path("trap").display().to_string()
}

#[test]
fn links_are_not_followed() {
    let (fixture, file, _) = record_program();
    let mut transcripts = Vec::new();
    for path in [file, fixture.get_path("trace/payloads"), get_module_payload_path(&fixture)] {
        fs::rename(&path, fixture.get_path("outside")).unwrap();
        symlink(fixture.get_path("outside"), &path).unwrap();
        let [show, check] = ["show -f cuModuleLoadData --as hex trace", "check trace"]
            .map(|args| run_with_limits(&fixture, args));
        assert_eq!((check.status, &check.stderr), (2, &show.stderr));
        transcripts.push(fixture.format_transcript(&check));
        fs::remove_file(&path).unwrap();
        fs::rename(fixture.get_path("outside"), &path).unwrap();
    }
    assert_snapshot!(transcripts.join("\n"));

    // A link that is named on the command line is trusted, and is followed.
    symlink("trace", fixture.get_path("latest")).unwrap();
    assert_eq!(run_with_limits(&fixture, "show latest").expect_success(), fixture.show_trace());
}

#[test]
fn recording_does_not_write_through_a_link() {
    let fixture = Fixture::new();
    ["trace", "outside"].iter().for_each(|name| fs::create_dir(fixture.get_path(name)).unwrap());
    symlink("../outside", fixture.get_path("trace/payloads")).unwrap();
    assert_eq!(fixture.record_steps(&parse_steps(PROGRAM)).status, 2);
    assert_eq!(fs::read_dir(fixture.get_path("outside")).unwrap().count(), 0);
}

#[test]
fn a_pipe_in_a_trace_is_not_opened() {
    let (fixture, ..) = record_program();
    for path in [get_module_payload_path(&fixture), fixture.get_path("trace/process-2.jsonl")] {
        fs::rename(create_fifo(&fixture), path).unwrap();
        let output = run_with_limits(&fixture, "check trace");
        assert!(output.status == 2 && output.stderr.contains("is not a regular file"), "{output:?}");
    }
}

#[test]
fn paths_in_calls_are_never_opened() {
    let (fixture, file, text) = record_program();
    let (fifo_path, output_path) = (create_fifo(&fixture), fixture.get_path("written").display().to_string());
    let calls = [
        format!(r#""cuModuleLoad","args":{{"module":"module#9","file":{{"path":"{fifo_path}"}}}}"#),
        format!(
            r#""cuModuleLoad","args":{{"module":"module#8","file":{{"path":"{fifo_path}","image":{{"text":"x"}}}}}}"#
        ),
        r#""cuGraphCreate","args":{"graph":"graph#1","flags":0}"#.into(),
        format!(r#""cuGraphDebugDotPrint","args":{{"graph":"graph#1","path":"{output_path}","flags":0}}"#),
        format!(r#""cublasLtLoggerOpenFile","args":{{"path":"{output_path}"}}"#),
        r#""nvrtcCreateProgram","args":{"program":"program#1","source":{"text":"x"},"header_count":0}"#
            .into(),
        format!(
            r#""nvrtcCompileProgram","args":{{"program":"program#1","option_count":0}},"includes":[{{"name":"{fifo_path}"}}]"#
        ),
    ];
    let calls: String = calls.map(|call| format!("{{\"call\":{call},\"thread\":1,\"status\":0}}\n")).concat();
    fs::write(&file, text.clone() + &calls).unwrap();
    for command in READER_COMMANDS {
        let output = run_with_limits(&fixture, command);
        assert!(output.status <= 1 && output.stderr.is_empty(), "{command}: {output:?}");
    }
    assert!(!fixture.get_path("written").exists());

    let hash = get_module_payload_path(&fixture).file_stem().unwrap().to_str().unwrap().to_owned();
    fs::write(&file, text.replace(&hash, "../../trap")).unwrap();
    assert!(run_with_limits(&fixture, "check trace").stderr.contains("`../../trap` is not a hash"));
}

/// Returns a decompression bomb: a zstd frame of `len` zeros that takes four bytes for each 128 KiB.
fn create_zstd_bomb(len: u64, has_content_size: bool) -> Vec<u8> {
    const BLOCK: u32 = 128 << 10;
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, if has_content_size { 0xc0 } else { 0 }, 0x38];
    frame.extend(len.to_le_bytes().iter().filter(|_| has_content_size));
    let block_count = len / u64::from(BLOCK);
    (1..=block_count).for_each(|block| {
        frame.extend((BLOCK << 3 | 1 << 1 | u32::from(block == block_count)).to_le_bytes())
    });
    frame
}

#[test]
fn input_over_a_limit_is_rejected_in_bounded_memory() {
    let (fixture, file, text) = record_program();
    let (header, payload) = (text.lines().next().unwrap(), get_module_payload_path(&fixture));
    let mut transcripts = Vec::new();
    let mut assert_same_error = |description: &str, commands: &[&str]| {
        let mut errors: Vec<_> = commands
            .iter()
            .map(|args| run_with_limits(&fixture, args))
            .map(|output| (output.status, output.stderr))
            .collect();
        errors.dedup();
        assert_eq!(errors.len(), 1, "{description}: {errors:?}");
        transcripts.push(format!("{description}: status {}\n{}", errors[0].0, errors[0].1));
    };

    for (description, start) in
        [("an endless header", String::new()), ("an endless line", format!("{header}\n"))]
    {
        fs::write(&file, start + "{").unwrap();
        fs::File::options().write(true).open(&file).unwrap().set_len(100 << 30).unwrap();
        assert_same_error(description, &["stats trace", "check trace"]);
    }
    let launch = text.lines().find(|line| line.contains("cuLaunchKernel")).unwrap();
    let (nesting, devices) = ("[".repeat(1 << 20), header.split_once("\"devices\":[").unwrap().0);
    let device =
        format!(r#"{{"name":"","total_memory":0,"uuid":"{:032}","pci_bus_id":"","attributes":{{}}}}"#, 0);
    let lines = [
        ("nesting", format!("{header}\n{}", launch.replace("\"params\":", &format!("\"params\":{nesting}")))),
        ("nesting that is passed over", format!("{header}\n{{\"args\":{nesting}")),
        ("nesting in the header", format!("{{\"cutape\":1,\"x\":{nesting}")),
        (
            "many items",
            format!(
                "{header}\n{}",
                launch.replace("\"params\":[", &format!("\"params\":[{}", "null,".repeat(1 << 20)))
            ),
        ),
        ("many devices", format!("{devices}\"devices\":[{}]}}}}", vec![device; 1025].join(","))),
        (
            "a large count",
            format!("{header}\n{}", launch.replace("\"thread\"", "\"count\":4294967296,\"thread\"")),
        ),
    ];
    for (description, lines) in lines {
        fs::write(&file, lines + "\n").unwrap();
        assert_same_error(description, &["stats trace"]);
    }

    let len = text.split_once("\"len\":").unwrap().1.split_once(',').unwrap().0;
    let bombs = [
        ("a bomb that hides its size", len.parse().unwrap(), false),
        ("a bomb that its line belies", len.parse().unwrap(), true),
        ("a bomb that its line declares", 32_u64 << 30, true),
        ("a bomb past the limit", 65 << 30, false),
    ];
    for (description, declared_len, has_content_size) in bombs {
        fs::write(&file, text.replace(&format!("\"len\":{len}"), &format!("\"len\":{declared_len}")))
            .unwrap();
        fs::write(&payload, create_zstd_bomb(32 << 30, has_content_size)).unwrap();
        assert_same_error(description, &["show --as hex trace", "check trace"]);
    }
    assert_snapshot!(transcripts.join("\n"));
}
