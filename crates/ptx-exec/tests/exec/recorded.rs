//! Compares the interpreter's results with those recorded on a GPU. `gpu/record.py` describes the recording
//! format.

use cutape_ptx::Image;
use cutape_ptx_exec::Launch;

use super::{make_launch, run_instrumented, run_kernel};

#[derive(Clone, Copy, Default)]
struct Case<'a> {
    name: &'a str,
    file: &'a str,
    module: &'a str,
    input: &'a [u8],
    printed: &'a [u8],
    expected_output: &'a [u8],
}

pub struct Record<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub data: &'a [u8],
}

pub fn iter_records(mut recording: &[u8]) -> impl Iterator<Item = Record<'_>> {
    std::iter::from_fn(move || {
        let end = recording.iter().position(|byte| *byte == b'\n')?;
        let header: Vec<_> = str::from_utf8(&recording[..end]).unwrap().split('\t').collect();
        let data;
        (data, recording) = recording[end + 1..].split_at(header[2].parse().unwrap());
        Some(Record { kind: header[0], name: header[1], data })
    })
}

/// Calls `check` on each record of `record_kind`, and asserts that there are at least `min_count` and that
/// none differs. The environment variable `ANSWERS` may name a recording to use instead of the checked-in
/// ones.
fn check_records(record_kind: &str, min_count: usize, check: impl Fn(Case<'_>) -> Option<String>) {
    let override_recording = std::env::var_os("ANSWERS").map(|path| std::fs::read(path).unwrap());
    // The last two files are parts of an H100's and an H200's results for `suites/kernels/record.sh OUT SEED
    // FILES local`.
    let checked_in = [
        &include_bytes!("gpu/answers.zst")[..],
        include_bytes!("gpu/local_arrays.zst"),
        include_bytes!("gpu/dead_stores.zst"),
    ]
    .concat();
    let recording = zstd::decode_all(&override_recording.unwrap_or(checked_in)[..]).unwrap();
    let (mut case, mut results) = (Case::default(), Vec::new());
    for Record { kind, name, data } in iter_records(&recording) {
        match kind {
            "module" => (case.file, case.module) = (name, str::from_utf8(data).unwrap()),
            "input" => case.input = data,
            "printed" => case.printed = data,
            kind if kind == record_kind => results.push(check(Case { name, expected_output: data, ..case })),
            _ => {}
        }
    }
    let failures: Vec<_> = results.iter().flatten().map(String::as_str).collect();
    assert!(failures.is_empty(), "{} of {} differ:\n{}", failures.len(), results.len(), failures.join("\n"));
    assert!(results.len() >= min_count);
}

fn iter_words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// The NaN that an `f64` sum of two NaNs propagates depends on how `ptxas` orders its operands.
fn is_nan_payload_difference(form: &str, actual: u64, expected: u64) -> bool {
    form.starts_with("mul")
        && form.contains(';')
        && [actual, expected].iter().all(|bits| f64::from_bits(*bits).is_nan())
}

#[test]
fn instruction_forms_match_gpu() {
    check_records("form", 1500, |Case { name, module, input, expected_output, .. }| {
        let image = Image::parse(module.replace("FORM", name).as_bytes().into(), 90).unwrap();
        if let Err(reason) = cutape_ptx_exec::Program::compile(&image, "form") {
            return Some(format!("{name}: {reason}"));
        }
        let mut output = vec![0; expected_output.len()];
        let result = run_kernel(
            &image,
            "form",
            make_launch(expected_output.len() as u32 / 256, 32),
            input,
            &mut output,
        );
        let rows = input.chunks(32).map(|row| iter_words(row).collect::<Vec<_>>());
        let mismatches: Vec<_> = (rows.zip(iter_words(&output).zip(iter_words(expected_output))))
            .filter(|(_, (actual, expected))| {
                actual != expected && !is_nan_payload_difference(name, *actual, *expected)
            })
            .map(|(row, (actual, expected))| format!("{row:x?} gives {actual:x}, not {expected:x}"))
            .collect();
        let summary = mismatches[..mismatches.len().min(4)].join("; ");
        (!mismatches.is_empty() || result.fault.is_some())
            .then(|| format!("{name}: {} rows: {summary} {:?}", mismatches.len(), result.fault))
    });
}

#[test]
fn whole_kernels() {
    check_records("kernel", 30, |Case { name, file, module, input, printed, expected_output }| {
        let image = Image::parse(module.as_bytes().into(), 90).unwrap();
        if let Err(reason) = cutape_ptx_exec::Program::compile(&image, name) {
            return Some(format!("{name}: {reason}"));
        }
        let mut output = vec![0; expected_output.len()];
        let launch = Launch { dynamic_shared_size: 1024, cooperative: true, ..make_launch(4, 96) };
        let (result, report) = run_instrumented(&image, name, launch, (input, &mut output), &[]);
        let mismatches = output
            .chunks(4)
            .zip(expected_output.chunks(4))
            .filter(|(actual, expected)| actual != expected)
            .count();
        let [actual, expected] = [&result.printf_output, printed].map(String::from_utf8_lossy);
        (mismatches > 0 || actual != expected || result.fault.is_some() || !report.hazards.is_empty()).then(
            || {
                format!(
                    "{file} {name}: {mismatches} words, {:?}, printed {actual:?} for {expected:?}",
                    (result.fault, report.hazards)
                )
            },
        )
    });
}
