//! Tests of module validation and register limits, against the output of an H100.

use std::{fs, os::unix::fs::PermissionsExt};

use insta::assert_snapshot;

use crate::support::{CommandOutput, Fixture, run_command};

const H100_OUTPUT: &str = include_str!("../c/modules.h100");

/// Builds `./modules`, and a mock `bin/ptxas` that runs the shell commands `ptxas_script`.
fn create_fixture(ptxas_script: &str) -> Fixture {
    let fixture = Fixture::new();
    fs::write(fixture.get_path("modules.c"), include_str!("../c/modules.c")).unwrap();
    run_command(fixture.create_command("cc").args(["-o", "modules", "modules.c", "-ldl"])).expect_success();
    fs::create_dir(fixture.get_path("bin")).unwrap();
    fs::write(
        fixture.get_path("bin/ptxas"),
        format!("#!/bin/sh\necho \"$*\" >> ptxas-calls\n{ptxas_script}\n"),
    )
    .unwrap();
    fs::set_permissions(fixture.get_path("bin/ptxas"), fs::Permissions::from_mode(0o755)).unwrap();
    fixture
}

fn run_cutape(fixture: &Fixture, args: &str) -> CommandOutput {
    run_command(fixture.create_cutape_command(args).env("PATH", fixture.get_path("bin")))
}

fn read_ptxas_calls(fixture: &Fixture) -> String {
    fs::read_to_string(fixture.get_path("ptxas-calls")).unwrap_or_default()
}

#[test]
fn statuses_and_register_limits_match_an_h100() {
    // ptxas 13.0 prints this for the kernel.
    let fixture = create_fixture("echo 'ptxas info    : Used 80 registers, used 0 barriers' >&2");
    for args in [
        "emulate --device h100 -- ./modules invalid registers",
        "emulate --device h100 -o trace -- ./modules invalid registers",
        "replay trace -- ./modules invalid registers",
    ] {
        let output = run_cutape(&fixture, args);
        assert_eq!((output.status, &*output.stdout), (0, H100_OUTPUT), "{args}: {}", output.stderr);
    }
    // The later runs use the cache.
    assert_eq!(
        read_ptxas_calls(&fixture),
        "--gpu-name=sm_90 --entry=run --verbose --output-file=/dev/null -\n"
    );
}

#[test]
fn an_unknown_register_count_is_reported_once() {
    let fixture = create_fixture("echo 'ptxas fatal   : Unsupported .version' >&2; exit 255");
    let output = run_cutape(&fixture, "emulate -- ./modules registers");
    assert_snapshot!(
        fixture.format_transcript(&output).replace(fixture.get_path("bin").to_str().unwrap(), "bin")
    );
    assert_eq!(read_ptxas_calls(&fixture).lines().count(), 1);
}
