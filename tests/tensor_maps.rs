//! Records and replays kernels that use tensor maps, with a mock driver whose maps hide their addresses.

use std::{fs, path::Path, process::Command};

use crate::support::{CommandOutput, Fixture, get_cutape_path, run_command};

const KERNELS: &str = include_str!("tensor_maps/kernels.ptx");
const JOBS: [&str; 4] =
    ["param 10 6 8 0 0 1", "struct 20 6 8 0 0 1", "global 30 6 8 0 0 1", "constant 40 6 8 0 0 1"];
const EXPECTED_LINES: [&str; 4] = [
    "10 11 12 13 14 15 0 0 99\n",
    "20 21 22 23 24 25 0 0 99\n",
    "30 31 32 33 34 35 0 0 99\n",
    "40 41 42 43 44 45 0 0 99\n",
];

/// Builds the client and the mock driver, and records `JOBS`.
fn record_jobs() -> Fixture {
    let (fixture, sources) =
        (Fixture::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/tensor_maps"));
    fs::create_dir(fixture.get_path("mock")).unwrap();
    let script = r#"cc -o client "$0/client.c" -ldl
        cc -w -shared -fPIC -Wl,-Bsymbolic -o mock/libcuda.so.1 "$0/driver.c" -ldl -lpthread"#;
    run_command(fixture.create_command("sh").args(["-ec", script]).arg(sources)).expect_success();
    let mut command = fixture.create_command(get_cutape_path());
    command.env("LD_LIBRARY_PATH", fixture.get_path("mock")).args(["record", "-o", "trace"]);
    assert_eq!(run_client(command, &JOBS).expect_success(), EXPECTED_LINES.concat());
    fixture
}

fn run_client(mut cutape: Command, jobs: &[&str]) -> CommandOutput {
    run_command(cutape.args(["--", "./client", KERNELS]).args(jobs))
}

#[test]
fn emulated_maps_give_the_same_results_and_their_trace_replays() {
    let fixture = record_jobs();
    for arguments in ["emulate -o emulated", "replay emulated"] {
        let output = run_client(fixture.create_cutape_command(arguments), &JOBS);
        assert_eq!(output.expect_success(), EXPECTED_LINES.concat());
    }
}

#[test]
fn maps_replay_in_any_order_and_any_changed_input_is_a_miss() {
    let fixture = record_jobs();
    let replay_jobs = |jobs: &[&str]| run_client(fixture.create_cutape_command("replay trace"), jobs);
    for indices in [&[0, 1, 2, 3][..], &[3, 2, 1, 0], &[2], &[1, 1]] {
        let jobs = Vec::from_iter(indices.iter().map(|index| JOBS[*index]));
        let expected: String = indices.iter().map(|index| EXPECTED_LINES[*index]).collect();
        assert_eq!(replay_jobs(&jobs).expect_success(), expected);
    }
    // The changes are to the tensor's contents, size, box, address and L2 promotion, and to the launch count.
    for job in JOBS {
        for (field_index, value) in [(1, "7"), (2, "5"), (3, "4"), (4, "16"), (5, "1"), (6, "2")] {
            let mut fields = Vec::from_iter(job.split(' '));
            fields[field_index] = value;
            let output = replay_jobs(&[&fields.join(" ")]);
            assert!(
                output.stdout.is_empty() && output.stderr.contains("help: record again"),
                "{fields:?}: {output:?}"
            );
        }
    }
    insta::assert_snapshot!(fixture.format_transcript(&replay_jobs(&["param 10 6 4 16 0 1"])));
}
