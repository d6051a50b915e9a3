use cutape_api::Hash;
use insta::assert_snapshot;

use crate::support::{EXAMPLE, Fixture, PIPELINE};

#[test]
fn filters_select_the_expected_calls() {
    let fixture = Fixture::with_trace(PIPELINE);
    let cases: [(&str, &[u64]); 21] = [
        ("-f cuMemAlloc", &[6, 7]),
        ("-f CUMEMCPYHTOD", &[9]),
        ("-f cuMemcpy*,curandGenerate", &[8, 9, 16, 59]),
        ("-k cal", &[13]),
        ("--object mem#1", &[6, 8, 9, 13, 60, 61]),
        ("--object event#1", &[5, 10, 12]),
        ("--object stream#2", &[4, 12, 13, 15, 16, 17, 58]),
        ("-s stream#2 --no-queries", &[4, 12, 13, 15, 16, 58]),
        ("-s 1", &[3, 8, 10]),
        ("-s legacy", &[9, 59]),
        ("-t 2 -l 16-", &[15, 0, 16, 17, 58]),
        ("-t t2 -l 16- --no-nested", &[15, 16, 17, 58]),
        ("-l 3,5-6", &[2, 4, 5]),
        ("--failed", &[61]),
        ("--failed -C 2", &[59, 60, 61]),
        ("-l 16 -C 1 --no-nested", &[14, 15, 16]),
        ("-p 1 --object mem#1 -t 2", &[13]),
        ("-c 3,5-6", &[3, 5, 6]),
        ("--calls 16", &[0, 16]),
        ("--calls 57", &[17]),
        ("--calls 58-", &[58, 59, 60, 61]),
    ];
    for (options, expected) in cases {
        assert_eq!(fixture.list_shown_calls(&format!("a {options}")), expected, "{options}");
    }
}

#[test]
fn a_stated_number_overrides_the_count() {
    let fixture = Fixture::with_trace(
        "1 cuInit flags:0 | number:7\n1 memory_saved\n2 cuInit flags:0\n1 cuInit flags:0 | number:5 count:2\n1 cuInit flags:1",
    );
    assert_eq!(fixture.list_shown_calls("a"), [7, 0, 8, 5, 7]);
    assert_eq!(fixture.list_shown_calls("a -c 8"), [8]);
}

#[test]
fn values_and_errors_match_the_snapshot() {
    let fixture = Fixture::with_trace(PIPELINE);
    fixture.write_trace("two", &["1 cuInit flags:0", PIPELINE]);
    let commands = [
        "show two -f cuEventRecord,cuStreamQuery -C 1",
        "show a -l 9,14,21 --as f32",
        "show a -l 9 --as i16 --values 5-",
        "show a -l 9 --as bf16",
        "show a -l 9 --as f16 --values 1",
        "show a -l 10 --as u32",
        "show a -l 21 --as raw",
        "show a --object mem#2",
        "show a -f cuMemAloc",
        "show a --object memory",
        "show two -p 3",
    ];
    assert_snapshot!(commands.map(|command| fixture.get_transcript(command)).join("\n"));
}

#[test]
fn an_empty_source_location_is_not_printed() {
    let stdout = Fixture::with_trace("1 called_from place:''\n1 cuInit flags:0").run_ok("show a");
    assert_eq!(stdout.split_once('\n').unwrap().1, "    1 t1  cuInit(flags=0)\n");
}

#[test]
fn source_locations_precede_the_selected_calls() {
    let fixture = Fixture::with_trace(
        "1 called_from place:'a.c:1'\n1 cuInit flags:0\n1 called_from place:'a.c:2'\n1 cuInit flags:1\n1 cuCtxSynchronize",
    );
    let stdout = fixture.run_ok("show a -f cuCtxSynchronize");
    assert_eq!(stdout.split_once('\n').unwrap().1, "          at a.c:2\n    3 t1  cuCtxSynchronize()\n");
    let events = fixture.run_json("export a --no-check --format perfetto");
    let sources =
        events["traceEvents"].as_array().unwrap().iter().filter_map(|event| event["args"]["source"].as_str());
    assert_eq!(Vec::from_iter(sources), ["a.c:1", "a.c:2", "a.c:2"]);
}

#[test]
fn raw_output_matches_the_stored_payload() {
    let (fixture, command) =
        (Fixture::with_trace(""), format!("show {EXAMPLE} -f cuModuleLoadData --no-nested"));
    let raw = fixture.build_command(&format!("{command} --as raw")).output().unwrap().stdout;
    assert!(std::fs::exists(format!("{EXAMPLE}/payloads/{}.zst", Hash::of(&raw))).unwrap());
    assert!(fixture.run_ok(&format!("{command} --as text")).contains("| .visible .entry count_inside("));
}
