//! Tests of findings, and of the options that control them. The buggy programs are the cases of `c/mistakes.c`.

mod reasons;
mod recording;

use std::fs;

use insta::assert_snapshot;

use crate::support::{BUILD_DIRECTORY, CommandOutput, Fixture, run_command};

/// Returns a fixture that holds a build of `findings/NAME.c`.
fn build_program(name: &str) -> Fixture {
    let (fixture, source) =
        (Fixture::new(), format!("{}/../tests/findings/{name}.c", env!("CARGO_MANIFEST_DIR")));
    run_command(fixture.create_command("cc").args(["-o", name, &source, "-ldl", "-lpthread"]))
        .expect_success();
    fixture
}

fn list_cases() -> Vec<String> {
    run_command(&mut Fixture::new().create_command(BUILD_DIRECTORY.join("mistakes")))
        .expect_success()
        .lines()
        .map(Into::into)
        .collect()
}

fn run_case(fixture: &Fixture, options: &str, case: &str) -> CommandOutput {
    run_command(
        fixture
            .create_cutape_command(options)
            .arg("--")
            .arg(BUILD_DIRECTORY.join("mistakes"))
            .args(case.split(' ')),
    )
}

fn format_findings(output: &CommandOutput) -> String {
    let lines = output.stderr.split_inclusive('\n').filter(|line| !line.contains("the command succeeded"));
    format!("status {}\n{}{}", output.status, output.stdout, String::from_iter(lines))
}

#[test]
fn each_bug_is_reported_and_its_fix_is_not() {
    let fixture = Fixture::new();
    let transcripts = list_cases().into_iter().map(|case| {
        run_case(&fixture, "emulate --deny warnings", &format!("{case} fixed")).expect_success();
        format!("$ {case}\n{}", format_findings(&run_case(&fixture, "emulate --deny warnings", &case)))
    });
    assert_snapshot!(Vec::from_iter(transcripts).join("\n"));
}

/// A trace does not hold a kernel's accesses, so `replay` finds only some of the bugs. `check` executes the kernels.
#[test]
fn replay_and_check_report_only_certain_findings() {
    let fixture = Fixture::new();
    let list_finding_kinds = |text: &str| {
        let messages =
            text.lines().filter_map(|line| line.split_once("error: ").or(line.split_once("warning: ")));
        Vec::from_iter(messages.filter_map(|(_, rest)| Some(rest.split_once(": ")?.0.to_owned()))).join(", ")
    };
    let transcripts =
        list_cases().into_iter().filter(|case| case != "polled" && case != "free_as_wait").map(|case| {
            let replay_and_check = |case: &str| {
                let all_kinds =
                    Vec::from_iter(cutape_diagnostics::DiagnosticKind::ALL.iter().map(|kind| kind.name()))
                        .join(",");
                run_case(&fixture, &format!("emulate -o trace --allow {all_kinds}"), case).expect_success();
                (
                    run_case(&fixture, "replay trace", case).stderr,
                    run_command(&mut fixture.create_cutape_command("check trace")).stdout,
                )
            };
            let (replayed, checked) = replay_and_check(&format!("{case} fixed"));
            assert_eq!((&*replayed, list_finding_kinds(&checked)), ("", String::new()), "{case}");
            let (replayed, checked) = replay_and_check(&case);
            format!(
                "{case}: replay finds [{}], check finds [{}]",
                list_finding_kinds(&replayed),
                list_finding_kinds(&checked)
            )
        });
    assert_snapshot!(Vec::from_iter(transcripts).join("\n"));
}

#[test]
fn a_known_finding_is_allowed_by_kind_and_kernel() {
    let fixture = Fixture::new();
    let get_status = |allowed| run_case(&fixture, &format!("emulate --allow {allowed}"), "atomics").status;
    assert_eq!(["race", "race:count", "leak,race:copy"].map(get_status), [0; 3]);
    assert_eq!(["race:reverse", "host-race", "races"].map(get_status), [86, 86, 2]);
}

#[test]
fn findings_have_source_lines_and_a_json_form() {
    let fixture = Fixture::new();
    let output = run_case(&fixture, "emulate --backtrace --findings found.jsonl -o trace", "legacy_stream");
    let (json, checked) = (
        fs::read_to_string(fixture.get_path("found.jsonl")).unwrap(),
        run_command(&mut fixture.create_cutape_command("check trace")),
    );
    let transcript =
        format!("{}\n{json}\n{}", fixture.format_transcript(&output), fixture.format_transcript(&checked));
    assert_snapshot!(transcript);
}
