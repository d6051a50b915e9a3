//! Tests of the emulator's address space and of kernels that poll. The cases are in `c/address_space.c`.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command, sync::LazyLock};

use cutape_api::Hash;
use tempfile::TempDir;

use crate::support::{CommandOutput, Fixture, run_command};

/// A polling kernel would exhaust this budget in a fraction of the time that the cases make it wait.
const EMULATE_WITH_SMALL_BUDGET: &str = "emulate --budget 100000";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let (source, root) = (include_str!("c/address_space.c"), PathBuf::from(env!("CARGO_TARGET_TMPDIR")));
    let program = root.join(format!("address_space-{}", Hash::of(source.as_bytes()).to_short_string()));
    if !program.exists() {
        fs::create_dir_all(&root).unwrap();
        let directory = TempDir::new_in(&root).unwrap();
        fs::write(directory.path().join("main.c"), source).unwrap();
        let arguments = ["-std=gnu17", "-o", "main", "main.c", "-ldl", "-lpthread"];
        run_command(Command::new("cc").args(arguments).current_dir(&directory)).expect_success();
        fs::rename(directory.path().join("main"), &program).unwrap();
    }
    program
});

fn run_case_in(fixture: &Fixture, command: &str, case: &str) -> CommandOutput {
    run_command(fixture.create_cutape_command(command).arg("--").arg(&*PROGRAM).args(case.split(' ')))
}

fn run_case(command: &str, case: &str) -> CommandOutput {
    run_case_in(&Fixture::new(), command, case)
}

#[test]
fn allocations_are_spaced_differently_in_each_mode() {
    let fixture = Fixture::new();
    let [emulated, replayed] = ["emulate -o trace", "replay trace"].map(|command| {
        let output = run_case_in(&fixture, command, "print_addresses").stdout;
        let rows = output
            .lines()
            .map(|line| Vec::from_iter(line.split(' ').map(|field| field.parse::<u64>().unwrap())));
        let rows = Vec::from_iter(rows);
        assert_eq!(rows.len(), 8);
        assert!(rows.iter().all(|row| row[1] >= 512 + (64 << 10) && row[2] >= 2 * 4096), "{output}");
        assert!(BTreeSet::from_iter(rows.iter().map(|row| row[1])).len() > 4, "{output}");
        BTreeSet::from_iter(rows.iter().flat_map(|row| [row[0], row[1]]))
    });
    assert!(emulated.is_disjoint(&replayed), "{emulated:?} {replayed:?}");
}

#[test]
fn a_kernel_addresses_memory_that_no_argument_points_to() {
    for memory_kind in 0..3 {
        assert_eq!(run_case("emulate", &format!("encoded_pointer {memory_kind}")).expect_success(), "7\n");
    }
}

#[test]
fn unaccessed_memory_uses_no_ram() {
    assert_eq!(run_case("emulate", "reserved_range 0").expect_success(), "5\n6\nsmall=1\n");
    assert_eq!(run_case("emulate", "sparse_buffer").expect_success(), "9\n9\nsmall=1\n");
}

#[test]
fn an_allocation_fails_when_the_host_has_no_memory() {
    assert_eq!(run_case("emulate", "out_of_memory").expect_success(), "2\n3\n");
}

#[test]
fn a_parallel_grid_follows_a_pointer_table() {
    let expected_total: u32 = (0..600).map(|index| index + 100).sum();
    assert_eq!(run_case("emulate", "parallel_table").expect_success(), format!("{expected_total} 699\n"));
}

#[test]
fn a_polling_kernel_waits_for_the_host() {
    for writer in 0..3 {
        assert_eq!(
            run_case(EMULATE_WITH_SMALL_BUDGET, &format!("poll_host {writer}")).expect_success(),
            "query=600\n7\n"
        );
    }
    for load in 0..2 {
        assert_eq!(run_case("emulate", &format!("poll_without_acquire {load}")).expect_success(), "7\n");
    }
    assert_eq!(run_case(EMULATE_WITH_SMALL_BUDGET, "ping_pong").expect_success(), "200\n");
}

#[test]
fn a_polling_kernel_waits_for_a_later_stream() {
    for writer in 0..2 {
        assert_eq!(
            run_case(EMULATE_WITH_SMALL_BUDGET, &format!("poll_device {writer}")).expect_success(),
            "7\n"
        );
    }
}

#[test]
fn a_trace_of_a_polling_kernel_passes_the_check() {
    for case in ["poll_host 0", "poll_device 1"] {
        let fixture = Fixture::new();
        run_case_in(&fixture, "emulate -o trace", case).expect_success();
        let check_output = run_command(&mut fixture.create_cutape_command("check trace"));
        assert_eq!(check_output.status, 0, "{}", fixture.format_transcript(&check_output));
    }
}

#[test]
fn other_threads_make_calls_during_a_long_kernel() {
    assert_eq!(run_case("emulate", "beside_long_kernel").expect_success(), "1 2\n");
}

#[test]
fn a_stream_chain_races_only_where_a_wait_is_missing() {
    assert_eq!(run_case("emulate", "stream_chain").expect_success(), "32\n");
    for index in [5_i32, 30, -45] {
        let output = run_case("emulate", &format!("stream_chain {index}"));
        assert!(
            output.stderr.contains(&format!("on stream#{} writes bytes 0..4 of mem#1", index.abs())),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn faults_hangs_and_uninitialised_reads_are_reported() {
    let cases = [
        "overrun",
        "write_constant",
        "reserved_range 1",
        "reserved_range 2",
        "poll_host 3",
        "poll_device 2",
        "poll_device 3",
    ];
    let cases = cases
        .map(|case| (EMULATE_WITH_SMALL_BUDGET, case))
        .into_iter()
        .chain([("emulate", "unwritten_after_copy")]);
    let transcripts = cases.map(|(command, case)| {
        let fixture = Fixture::new();
        format!("--- {case}\n{}", fixture.format_transcript(&run_case_in(&fixture, command, case)))
    });
    insta::assert_snapshot!(transcripts.collect::<String>());
}
