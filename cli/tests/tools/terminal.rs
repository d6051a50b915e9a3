use std::{fs, io, process::Command};

use crate::support::{Fixture, PIPELINE};

#[test]
fn colour_adds_only_escape_sequences_and_only_on_request() {
    let fixture = Fixture::with_trace(PIPELINE);
    fixture.write_trace("b", &[&PIPELINE.replace("size:4096", "size:8")]);
    for args in ["show a --as f32", "stats a", "diff a b"] {
        let (plain, coloured) =
            (fixture.run(args).stdout, fixture.run(&format!("{args} --color always")).stdout);
        assert!(!plain.contains('\x1b') && coloured.contains('\x1b'));
        assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
        let run_with = |variables: &[&str]| {
            fixture
                .build_command(args)
                .envs(variables.iter().map(|name| (name, "1")))
                .output()
                .unwrap()
                .stdout
        };
        assert_eq!(run_with(&["CLICOLOR_FORCE"]), coloured.as_bytes());
        assert_eq!(run_with(&["CLICOLOR_FORCE", "NO_COLOR"]), plain.as_bytes());
    }
}

#[test]
fn a_broken_pipe_is_not_an_error() {
    let fixture = Fixture::with_trace(PIPELINE);
    fixture.write_trace("b", &["1 cuInit flags:0"]);
    let commands =
        ["show a", "stats a", "stats --json a", "check b", "export b --format html", "completions zsh"];
    for (args, status) in commands.map(|args| (args, 0)).into_iter().chain([("diff a b", 1)]) {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let output = fixture.build_command(args).stdout(writer).output().unwrap();
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(status), ""),
            "{args}"
        );
    }
    let full =
        fixture.build_command("show a").stdout(fs::File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(full.status.code(), Some(2));
}

#[test]
fn control_characters_in_a_trace_are_escaped() {
    let escape = "\\u001b[2J\\u009b\\u202e\\r\\n";
    let calls = format!(
        "{}1 cuModuleGetFunction module:'module#1' name:'{escape}'",
        PIPELINE.replace("scale", escape)
    );
    let fixture = Fixture::with_trace(&format!("{calls}\n1 cuModuleLoadData image:{{'text':'{escape}'}}"));
    fs::rename(fixture.get_path("a/process-1.jsonl"), fixture.get_path("a/\x1b[2J.jsonl")).unwrap();
    fixture.write_trace("b", &[PIPELINE]);
    fixture.write_trace("c", &[&format!("1 {escape}")]);
    fs::rename(fixture.get_path("c/process-1.jsonl"), fixture.get_path("c/\x1b[2J.jsonl")).unwrap();
    for args in ["show a --as text", "stats a", "diff a b", "show c"] {
        let printed = fixture.get_transcript(args);
        assert!(
            printed.contains("\\u{1b}[2J") && !printed.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']),
            "{printed}"
        );
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let script = Fixture::with_trace("").run_ok("completions bash")
        + r#"try() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _cutape cutape "${!#}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"; }
        try cutape st; try cutape show --obj; try cutape show --as f"#;
    let output = Command::new("bash").args(["-c", &script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "stats\n--object\nf16 f32 f64\n");
}
