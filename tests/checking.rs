//! Tests of `cutape check`, which compares a recording with the emulator.

use std::{collections::HashSet, fs};

use insta::assert_snapshot;

use crate::support::{Fixture, parse_steps, run_command};

/// The mock driver implements the kernel in C, while `check` executes its PTX.
#[test]
fn a_changed_argument_or_status_is_listed() {
    let fixture = Fixture::new();
    fixture
        .record_steps(&parse_steps(
            "load 3; alloc 0; alloc 1; upload 0 7; upload 1 8; mix 1 0 5 16; download 1; free 0",
        ))
        .expect_success();
    let file = fixture.get_path("trace/process-1.jsonl");
    let recorded = fs::read_to_string(&file).unwrap();
    let check_trace = |text: String| {
        fs::write(&file, text).unwrap();
        fixture.format_transcript(&run_command(&mut fixture.create_cutape_command("check trace")))
    };
    let last_status_offset = recorded.rfind("CUDA_SUCCESS").unwrap();
    let (head, tail) = recorded.split_at(last_status_offset);
    let variants = [
        recorded.clone(),
        recorded.replace("\"0x00000005\"", "\"0x00000004\""),
        head.to_owned() + &tail.replace("CUDA_SUCCESS", "CUDA_ERROR_INVALID_VALUE"),
    ];
    assert_snapshot!(variants.map(check_trace).join("\n"));
}

#[test]
fn a_large_argument_replays_by_its_hash_and_is_checked_only_with_its_bytes() {
    let fixture = Fixture::new();
    let build_program =
        |value| parse_steps(&format!("alloc 0; fill 0 1; wide 0 {value}; download 0; free 0"));
    let mut transcript = String::new();
    for (options, payload_count) in [("", 0), (" --inputs", 1)] {
        let computed = fixture
            .run_with_cutape(&format!("emulate -o trace{options}"), &build_program(7))
            .expect_success();
        assert!(computed.starts_with("0: 7 0 1 "), "{computed}");
        assert_eq!(
            fs::read_dir(fixture.get_path("trace/payloads")).map_or(0, Iterator::count),
            payload_count
        );
        assert_eq!(fixture.replay_steps(&build_program(7)).expect_success(), computed);
        transcript += &fixture.format_transcript(&fixture.replay_steps(&build_program(8)));
        transcript +=
            &fixture.format_transcript(&run_command(&mut fixture.create_cutape_command("check trace")));
    }
    assert_snapshot!(transcript);
}

/// NVIDIA's runtime makes these two calls in this order.
#[test]
fn a_context_may_be_made_current_before_it_is_retained() {
    let fixture = Fixture::new();
    fixture.record_steps(&parse_steps("alloc 0; free 0")).expect_success();
    let file = fixture.get_path("trace/process-1.jsonl");
    let recorded = fs::read_to_string(&file).unwrap();
    let mut lines = Vec::from_iter(recorded.lines());
    let index = lines.iter().position(|line| line.contains("cuCtxSetCurrent")).unwrap();
    assert!(lines[index - 1].contains("cuDevicePrimaryCtxRetain"));
    lines.swap(index - 1, index);
    fs::write(&file, lines.join("\n")).unwrap();
    let output = run_command(&mut fixture.create_cutape_command("check trace")).expect_success();
    assert!(output.contains("4 agree, 0 differ, 1 not checked"), "{output}");
}

#[test]
fn a_call_has_the_same_number_in_findings_and_in_every_tool() {
    // The second free follows 2 calls, 4 threads with 231 calls each, an allocation and the first free.
    const NUMBER: u64 = 929;
    let fixture = Fixture::new();
    fs::write(fixture.get_path("numbering.c"), include_str!("c/numbering.c")).unwrap();
    run_command(fixture.create_command("cc").args([
        "-std=gnu11",
        "-g",
        "-o",
        "numbering",
        "numbering.c",
        "-ldl",
        "-lpthread",
    ]))
    .expect_success();
    let run = |args: &str| run_command(&mut fixture.create_cutape_command(args));
    let (site, line_start) =
        (format!("cuMemFree_v2 (call {NUMBER})"), format!("  {NUMBER} t1  cuMemFree_v2"));
    for options in ["", " --backtrace"] {
        let live = run(&format!("emulate --live -o trace{options} -- ./numbering")).stderr;
        assert!(live.contains(&site) && live.contains(&line_start), "{live}");
        let checked = run("check trace").stdout;
        assert!(checked.contains(&site), "{checked}");

        let shown = run("show trace --check").expect_success();
        let mark = shown.lines().skip_while(|line| !line.starts_with(&line_start)).nth(1).unwrap();
        assert!(mark.contains("^ warning: ") && mark.contains(&site), "{shown}");
        let numbers =
            Vec::from_iter(shown.lines().filter_map(|line| line.get(..5)?.trim().parse::<u64>().ok()));
        assert_eq!(HashSet::<_>::from_iter(&numbers).len(), numbers.len(), "{shown}");
        assert!(run("stats trace").stdout.contains(&format!("with its peak at call {}", NUMBER - 2)));
    }
}

#[test]
fn a_strict_replay_ignores_the_order_of_frees() {
    let fixture = Fixture::new();
    let build_program = |frees| parse_steps(&format!("alloc 0; alloc 1; fill 0 1; download 0; {frees}"));
    fixture.record_steps(&build_program("free 0; free 1")).expect_success();
    fixture.run_with_cutape("replay --strict trace", &build_program("free 1; free 0")).expect_success();
    let output = fixture.run_with_cutape("replay --strict trace", &build_program("free 1"));
    assert!(output.status == 86 && output.stderr.contains("cuMemFree_v2 is gone"), "{}", output.stderr);
}
