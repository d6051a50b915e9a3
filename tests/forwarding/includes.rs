//! Tests that a recorded compilation is used only if the current include paths give the same headers.

use std::fs;

use crate::support::{CommandOutput, Fixture, run_command};

#[derive(Clone, Copy)]
enum Expected {
    RecordedOutput,
    /// The miss names this path.
    Miss(&'static str),
}

use Expected::{Miss, RecordedOutput};

/// A shell command that changes the recorded files, the compiler options for the replay, and the expected outcome.
type Case = (&'static str, &'static str, Expected);

fn run_shell(fixture: &Fixture, script: &str) {
    run_command(fixture.create_command("sh").args(["-ec", script])).expect_success();
}

/// Records the compilation of `source` with the files that the script `setup` writes, and then replays each of `cases`.
#[track_caller]
fn check_cases(setup: &str, source: &str, recorded_options: &str, cases: &[Case]) {
    let fixture = Fixture::new();
    fs::write(fixture.get_path("compiler.c"), include_str!("compiler.c")).unwrap();
    run_shell(
        &fixture,
        "mkdir lib; cc -DLIBRARY -shared -fPIC compiler.c -o lib/libnvrtc.so.13; cc compiler.c -o compile -ldl",
    );
    let write_files = |change: &str| {
        run_shell(&fixture, &format!("rm -rf a b c moved *.h; mkdir a b c; {setup}; {change}"))
    };
    let compile = |cutape_args: &str, library_path: &str, options: &str| -> CommandOutput {
        let mut command = fixture.create_cutape_command(cutape_args);
        // A real NVRTC must not handle a compilation that the trace lacks.
        command.env("LD_LIBRARY_PATH", library_path).env_remove("CUDA_HOME").env_remove("CUDA_PATH");
        run_command(command.args(["--", "./compile", source]).args(options.split_whitespace()))
    };
    write_files("");
    let recorded = compile("record -o trace", "lib", recorded_options).expect_success();
    assert_ne!(recorded, "");
    for &(change, options, expected) in cases {
        write_files(change);
        let replayed = compile("replay -o again trace", "", options);
        let emulated = compile("emulate --trace trace", "", options);
        let context = format!("{change}; {options}: {replayed:?}");
        match expected {
            RecordedOutput => {
                assert_eq!([&replayed.stdout, &emulated.stdout], [&recorded; 2], "{context}");
                assert_eq!(compile("replay again", "", options).expect_success(), recorded, "{context}");
            }
            Miss(path) => {
                assert!(replayed.status == 1 && replayed.stderr.contains(&format!("{path:?}")), "{context}");
                assert_ne!(emulated.stdout, recorded, "{context}");
            }
        }
    }
}

#[test]
fn a_header_is_searched_in_the_current_include_paths() {
    let cases = [
        ("", "-Ia", RecordedOutput),
        ("", "-Ib -Ia", RecordedOutput),
        ("mv a moved", "-Ib -Imoved", RecordedOutput),
        ("echo 8 > b/value.h", "-Ia -Ib", RecordedOutput),
        ("echo 8 > a/value.h", "-Ib -Ia", Miss("a/value.h")),
        ("echo 8 > b/value.h", "-Ib -Ia", Miss("b/value.h")),
        ("", "-Ib", Miss("a/value.h")),
        ("", "", Miss("a/value.h")),
        ("rm a/value.h", "-Ia", Miss("a/value.h")),
    ];
    check_cases("echo 7 > a/value.h", "#include <value.h>", "-Ia", &cases);
}

#[test]
fn a_missing_header_is_accepted_only_if_its_directory_is_absent() {
    let setup = "mkdir a/sub; echo '#include \"inner.h\"' > a/sub/outer.h; echo 7 > a/sub/inner.h";
    let cases = [
        ("rm -r a", "-Ib -Ia", RecordedOutput),
        ("rm -r a", "-Ia", RecordedOutput),
        ("rm -r a", "-Ib -Ielsewhere", RecordedOutput),
        ("", "-Ib -Ielsewhere", Miss("a/sub/outer.h")),
        ("rm -r a", "-Ib", Miss("a/sub/outer.h")),
        ("rm -r a", "-Ib -Ic", Miss("a/sub/outer.h")),
        ("rm -r a/sub", "-Ib -Ia", Miss("a/sub/outer.h")),
        ("rm -r a; mkdir c/sub; echo 8 > c/sub/outer.h", "-Ia -Ic", Miss("c/sub/outer.h")),
    ];
    check_cases(setup, "#include <sub/outer.h>", "-Ib -Ia", &cases);
}

#[test]
fn a_quoted_name_is_searched_in_the_includers_directory_first() {
    let setup = "echo '#include \"value.h\"' > a/outer.h; echo 7 > b/value.h";
    let cases = [
        ("mv a/outer.h c", "-Ib -Ic", RecordedOutput),
        ("mv a/outer.h c; echo 8 > c/value.h", "-Ib -Ic", Miss("c/value.h")),
        ("echo 8 > a/value.h", "-Ib -Ia", Miss("a/value.h")),
        ("echo 8 > outer.h", "-Ia -Ib", Miss("outer.h")),
    ];
    check_cases(setup, "#include \"outer.h\"", "-Ia -Ib", &cases);
}

#[test]
fn a_name_keeps_its_directory_when_include_paths_are_nested() {
    let cases = [
        ("mv a moved", "-Imoved -Imoved/sub", RecordedOutput),
        ("mkdir b/sub; echo 8 > b/sub/value.h", "-Ib -Ia -Ia/sub", Miss("b/sub/value.h")),
    ];
    check_cases("mkdir a/sub; echo 7 > a/sub/value.h", "#include <sub/value.h>", "-Ia -Ia/sub", &cases);
}

#[test]
fn include_next_and_absent_optional_headers_are_followed() {
    let setup = "echo '#include_next <value.h>' > a/value.h; echo 7 > b/value.h";
    let cases = [
        ("", "-Ia -Ic -Ib", RecordedOutput),
        ("echo 8 > c/value.h", "-Ia -Ic -Ib", Miss("c/value.h")),
        ("echo 8 > c/extra.h", "-Ia -Ib -Ic", Miss("c/extra.h")),
    ];
    check_cases(setup, "#include <value.h>\n#optional <extra.h>", "-Ia -Ib", &cases);
}
