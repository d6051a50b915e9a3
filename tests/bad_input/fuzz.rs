//! Tests on seeded mutations of a real trace. `CUTAPE_FUZZ=N` tries N times as many.

use std::{env, fs, io, sync::LazyLock};

use cutape_api::FUNCTIONS;
use cutape_inspect::{
    ColorMode, Filter,
    diff::{ComparisonScope, compare_traces},
    export::{Format, export_trace},
    show::{ElementType, Options, ValueFormat, show_trace},
    stats::Stats,
};
use cutape_trace::{Trace, parse_call, write_call};
use fastrand::Rng;

use super::READER_COMMANDS;
use crate::support::{BUILD_DIRECTORY, Fixture, get_cutape_path, parse_steps, run_command};

const PROGRAM: &str = "stream; load 3; alloc 0; alloc 4; alloc 5; alloc 6; upload 0 1; upload_pointer 6 0; poke 6 1; fill 5 2; \
    variable 0 5; mix 4 0 5 16; copy 5 0 8; host_read 4; download 0; poll 3; seed 42; random 0; matmul 0 5 5; \
    host_function 3; download 0; free 0; free 4";

static SCALE: LazyLock<u64> =
    LazyLock::new(|| env::var("CUTAPE_FUZZ").map_or(1, |scale| scale.parse().unwrap()));

const REPLACEMENT_VALUES: [&str; 26] = [
    "01",
    "\x0c1",
    "0",
    "1",
    "2",
    "7",
    "-1",
    "255",
    "65536",
    "2147483648",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "1e999",
    "null",
    "[]",
    "{}",
    "\"host\"",
    "\"unknown\"",
    "\"unset\"",
    "\"legacy\"",
    "\"0xffffffffffffffff\"",
    "\"mem#1+18446744073709551615\"",
    "\"mem#4294967295\"",
    "{\"hex\":\"\"}",
    "\"\\u001b[2J\\u202e</script>\"",
];

/// Returns the preceding key and the byte range of each number and string in `line`.
fn find_values(line: &[u8]) -> Vec<(&[u8], std::ops::Range<usize>)> {
    let (mut values, mut key, mut start) = (Vec::new(), &line[..0], 0);
    for (offset, byte) in line.iter().enumerate().filter(|(_, byte)| b":,[]{}".contains(byte)) {
        match byte {
            b':' => key = &line[start..offset],
            // Grid dimensions are not mutated, because a larger grid only takes longer to run.
            _ if start < offset && !key.starts_with(b"\"grid_") => values.push((key, start..offset)),
            _ => {}
        }
        start = offset + 1;
    }
    values
}

/// Applies one random mutation to `lines`. Most mutants still parse, so they also test the code after the parser.
fn mutate(lines: &mut Vec<Vec<u8>>, rng: &mut Rng) {
    let (line_index, other) = (rng.usize(..lines.len()), lines[rng.usize(1..lines.len())].clone());
    let line = lines[line_index].clone();
    let offset = rng.usize(..=line.len());
    let Some((key, value)) = rng.choice(find_values(&line)) else { return };
    let mut replace =
        |range, replacement: &[u8]| _ = lines[line_index].splice(range, replacement.iter().copied());
    match rng.u8(..16) {
        0 => replace(offset..line.len().min(offset + rng.usize(..3)), &[rng.u8(..)]),
        1 => replace(offset..line.len(), &other[rng.usize(..=other.len())..]),
        2 => replace(
            1..1,
            rng.choice([&b"\"nested\":true,"[..], b"\"overlaps\":9,", b"\"count\":4294967295,"]).unwrap(),
        ),
        3 => drop(lines.remove(line_index.max(1))),
        4 | 5 => lines.insert(line_index.max(1), other),
        6 | 7 if key == b"\"call\"" => {
            replace(value, format!("{:?}", FUNCTIONS[rng.usize(..FUNCTIONS.len())].name).as_bytes())
        }
        6..=9 => {
            let same_type_values =
                find_values(&other).into_iter().filter(|(_, range)| other[range.start] == line[value.start]);
            rng.choice(same_type_values.collect::<Vec<_>>())
                .into_iter()
                .for_each(|(_, range)| replace(value.clone(), &other[range]));
        }
        _ => replace(value, rng.choice(REPLACEMENT_VALUES).unwrap().as_bytes()),
    }
}

/// Calls `test_mutant` `count * SCALE` times, with a fixture whose trace is a mutant and with that mutant's seed.
/// The fixture holds the unmodified process file as `original.jsonl`.
fn for_each_mutant(count: u64, mut test_mutant: impl FnMut(&Fixture, u64)) {
    let fixture = Fixture::new();
    run_command(
        fixture
            .create_driver_command(get_cutape_path())
            .args(["record", "--inputs", "-o", "trace", "--"])
            .arg(BUILD_DIRECTORY.join("client"))
            .args(parse_steps(PROGRAM)),
    )
    .expect_success();
    let file = fixture.get_path("trace/process-1.jsonl");
    fs::copy(&file, fixture.get_path("original.jsonl")).unwrap();
    let original: Vec<_> = fs::read_to_string(&file).unwrap().lines().map(Vec::from).collect();
    for seed in 0..count * *SCALE {
        let (mut lines, rng) = (original.clone(), &mut Rng::with_seed(seed));
        for _ in 0..rng.u8(1..8) {
            let before = lines.clone();
            mutate(&mut lines, rng);
            let mut changed = lines.iter().zip(&before).skip(1).filter(|(new, old)| new != old);
            if !seed.is_multiple_of(4) && changed.any(|(line, _)| parse_call(line).is_err()) {
                lines = before;
            }
        }
        fs::write(&file, lines.join(&b'\n')).unwrap();
        test_mutant(&fixture, seed);
    }
}

/// Returns whether `text` has no control character, other than newline, and no right-to-left override.
fn is_terminal_safe(text: &str) -> bool {
    !text.contains(|character: char| (character.is_control() && character != '\n') || character == '\u{202e}')
}

#[test]
fn the_parser_accepts_only_json_and_round_trips_it() {
    let example = include_str!("../../traces/example/process-1.jsonl");
    let mut corpus: Vec<_> = example.lines().skip(1).map(Vec::from).collect();
    corpus.dedup_by_key(|line| line[..line.len().min(24)].to_vec());
    let (rng, mut accepted_count) = (&mut Rng::with_seed(1), 0);
    for _ in 0..10_000 * *SCALE {
        let mut lines = [(); 3].map(|()| rng.choice(&corpus).unwrap().clone()).to_vec();
        mutate(&mut lines, rng);
        for line in lines.iter().filter(|line| !line.is_empty()) {
            let (line_text, mut serialized) = (String::from_utf8_lossy(line), Vec::new());
            match parse_call(line) {
                Ok(Some(call)) => {
                    assert!(serde_json::from_slice::<serde_json::Value>(line).is_ok(), "{line_text}");
                    write_call(&mut serialized, &call, &mut |_| false);
                    assert_eq!(
                        parse_call(&serialized).unwrap().unwrap().to_string(),
                        call.to_string(),
                        "{line_text}"
                    );
                    accepted_count += 1;
                }
                Ok(None) => {}
                Err(message) => assert!(is_terminal_safe(&message), "{line_text}"),
            }
        }
    }
    assert!(accepted_count > 10_000);
}

#[test]
fn trace_tools_never_panic_or_print_control_characters() {
    let mut success_count = 0;
    for_each_mutant(100, |fixture, seed| {
        let [trace, original] =
            ["trace", "original.jsonl"].map(|name| Trace::open(&fixture.get_path(name)).unwrap());
        let element = ElementType::NAMES[seed as usize % (ElementType::NAMES.len() - 1)].parse().unwrap();
        let values = Some(ValueFormat { element, span: None });
        let (filter, out) = (Filter::default(), &mut Vec::new());
        let results = [
            show_trace(
                &trace,
                &Options { filter: filter.clone(), context: 0, values, color_mode: ColorMode::Off },
                out,
            )
            .map(drop),
            Stats::from_trace(&trace).map(|stats| stats.print(99, ColorMode::Off, out).unwrap()),
            compare_traces([Some(&original), Some(&trace)], ComparisonScope::CallsAndResults, 3)
                .map(|differences| {
                    differences
                        .into_iter()
                        .for_each(|difference| difference.print(ColorMode::Off, out).unwrap())
                })
                .map_err(Into::into),
            export_trace(&trace, &filter, &[], Format::Html, &mut io::sink()),
        ];
        let errors: String =
            results.iter().filter_map(|result| result.as_ref().err()).map(ToString::to_string).collect();
        assert!(is_terminal_safe(str::from_utf8(out).unwrap()) && is_terminal_safe(&errors), "seed {seed}");
        out.clear();
        if export_trace(&trace, &filter, &[], Format::Perfetto, out).is_ok() {
            serde_json::from_slice::<serde_json::Value>(out).unwrap();
            success_count += 1;
        }
    });
    assert!(success_count > 50);
}

#[test]
fn no_command_crashes() {
    let mut failures = Vec::new();
    for_each_mutant(12, |fixture, seed| {
        let readers = READER_COMMANDS.iter().filter(|args| seed < 4 || args.starts_with("check"));
        let reader_outputs =
            readers.map(|command| (*command, run_command(&mut fixture.create_cutape_command(command))));
        let client_outputs = ["replay --strict trace", "emulate --trace trace"]
            .map(|args| (args, fixture.run_with_cutape(args, &parse_steps(PROGRAM))));
        for (command, output) in reader_outputs.chain(client_outputs) {
            let has_crashed = ![0, 1, 2, 86].contains(&output.status) || output.stderr.contains("panicked");
            if has_crashed || !is_terminal_safe(&output.stdout) || !is_terminal_safe(&output.stderr) {
                failures.push(format!(
                    "seed {seed}, {command}: status {}, {:.400}",
                    output.status,
                    output.stderr.escape_debug().to_string()
                ));
            }
        }
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
