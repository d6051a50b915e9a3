//! Treats the fuzzer's input as the call lines of a trace. Lines that do not parse are dropped, so that the
//! rest reach the tools.
#![no_main]

use std::{env, fs, io, path::PathBuf, process};

use cutape_control::DeviceConfig;
use cutape_inspect::{
    ColorMode, Filter,
    export::{Format, export_trace},
    show::{Options, show_trace},
    stats::Stats,
};
use cutape_replay::check::check_trace;
use cutape_trace::{Trace, parse_call};

const EXAMPLE_TRACE: &str = include_str!("../../traces/example/process-1.jsonl");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let calls = bytes.split(|byte| *byte == b'\n').filter(|line| parse_call(line).is_ok());
    let lines = Vec::from_iter(EXAMPLE_TRACE.lines().take(1).map(str::as_bytes).chain(calls));
    // The directory contains the payloads that the seed inputs refer to.
    let directory =
        PathBuf::from(env::var_os("CUTAPE_FUZZ_DIRECTORY").expect("run.sh sets CUTAPE_FUZZ_DIRECTORY"));
    let path = directory.join(format!("{}.jsonl", process::id()));
    fs::write(&path, lines.join(&b'\n')).unwrap();

    let (trace, filter, out) = (Trace::open(&path).unwrap(), Filter::default(), &mut io::sink());
    _ = show_trace(
        &trace,
        &Options { filter: filter.clone(), context: 0, values: None, color_mode: ColorMode::Off },
        out,
    );
    _ = Stats::from_trace(&trace).map(|stats| stats.print(99, ColorMode::Off, out));
    _ = export_trace(&trace, &filter, &[], Format::Perfetto, out);
    _ = check_trace(
        &path,
        DeviceConfig { instruction_budget: Some(2000), ..DeviceConfig::default() },
        |_| {},
    );
    fs::remove_file(&path).unwrap();
});
