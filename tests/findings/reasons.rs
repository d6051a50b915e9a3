//! Tests of the reasons for error statuses, and of what the wrapper prints when its command ends.

use insta::assert_snapshot;

use super::build_program;
use crate::support::{CommandOutput, Fixture, run_command};

/// Runs the shell `script`, in which `./rejections` is the program, under `cutape emulate OPTIONS`.
fn run_script(fixture: &Fixture, options: &[&str], script: &str) -> CommandOutput {
    let mut command = fixture.create_cutape_command("emulate");
    run_command(command.args(options).args(["--", "sh", "-c", script]).env_remove("NEXTEST_TEST_NAME"))
}

/// Returns the transcript of each run, which is a list of options and a script.
fn format_runs(runs: &[(&[&str], &str)]) -> String {
    let fixture = build_program("rejections");
    let transcripts = runs.iter().map(|(options, script)| {
        let CommandOutput { status, stdout, stderr, summary, .. } = run_script(&fixture, options, script);
        format!(
            "$ {}\nstatus {status}\n{stdout}{stderr}{summary}",
            [options, &[*script][..]].concat().join(" ")
        )
    });
    Vec::from_iter(transcripts).join("\n")
}

#[test]
fn each_error_status_has_its_reason() {
    let options = &["--reasons", "--memory", "64MiB"][..];
    let scripts = ["launches", "captures", "objects", "runtime", "libraries"]
        .map(|case| format!("./rejections {case}"));
    assert_snapshot!(format_runs(&scripts.each_ref().map(|script| (options, script.as_str()))));
}

#[test]
fn the_latest_reasons_are_shown_only_if_the_command_fails() {
    assert_snapshot!(format_runs(&[
        (&[], "./rejections empty_grid"),
        (&[], "./rejections exit_with_1"),
        (&[], "ulimit -c 0; exec ./rejections aborted"),
        (&[], "exec ./rejections killed"),
        (&[], "./rejections failing_loop"),
        (&[], "./rejections successful_child"),
        (&[], "./rejections launches; exit 3"),
    ]));
}

#[test]
fn a_missing_kernel_argument_is_a_finding() {
    assert_snapshot!(format_runs(&[
        (&[], "./rejections unmapped_argument"),
        (&[], "./rejections null_argument"),
        (&[], "./rejections device_pointer_as_argument"),
    ]));
}

#[test]
fn captured_findings_are_repeated_once_with_their_test_or_thread() {
    assert_snapshot!(format_runs(&[
        (&[], "./rejections race_in_thread"),
        (&[], "./rejections race_in_pytest 2>log"),
        (&[], "NEXTEST_TEST_NAME=ops::scales ./rejections race 2>&1"),
        (&[], "./rejections race 2>log; ./rejections race 2>log"),
        (&[], "./rejections race 2>log; ./rejections race"),
    ]));
}

#[test]
fn allow_takes_a_mangled_or_a_demangled_name() {
    let fixture = build_program("rejections");
    let run_race = |rules| run_script(&fixture, &["--allow", rules], "./rejections race");
    for rule in ["race:_ZN3ops5scaleIfLi4EEEvPT_i", "race:ops::scale<float, 4>", "race:scale"] {
        let output = run_race(rule);
        assert_eq!((output.status, &*output.stderr, &*output.summary), (0, "", ""), "{rule}");
    }
    let output = run_race("race:scale<double, 4>,leak");
    assert_eq!(output.status, 86);
    assert_eq!(output.summary, "cutape: note: --allow matched no finding for race:scale<double, 4>, leak\n");
}

#[test]
fn an_injection_must_fire_in_one_of_the_processes() {
    assert_snapshot!(format_runs(&[
        (&["--fail", "cuMemAllocAsync"], "./rejections none"),
        (&["--fail", "cuMemAlloc:2"], "./rejections none; ./rejections none"),
        (&["--fail", "cuModuleGetFunction"], "./rejections none; ./rejections empty_grid"),
    ]));
}
