//! Compares results with those recorded on an H200, and for some faults on an H100. `gpu/record.py` describes the recording format.

use cutape_ptx::Image;
use cutape_ptx_exec::{Fault, FaultKind, Launch};

use crate::recorded::{Record, iter_records};
use crate::{make_launch, run_instrumented};

/// A GPU runs these invalid kernels, and the emulator must reject them.
const UNDEFINED_CASES: [&str; 2] = ["mbarrier init 2^20", "mbarrier init 2^20 + 3"];

#[derive(Clone, Copy, Default)]
struct Case<'a> {
    module: &'a [u8],
    input: &'a [u8],
    kernel_name: &'a str,
    launch: &'a [u8],
}

/// Runs `case`, and describes how its result differs from the `expected` output or fault status.
fn compare_case(case: Case<'_>, expected: Result<&[u8], &str>, is_undefined: bool) -> Option<String> {
    let sizes: Vec<u32> =
        str::from_utf8(case.launch).unwrap().split(' ').map(|size| size.parse().unwrap()).collect();
    let launch = Launch {
        grid: sizes[1..4].try_into().unwrap(),
        cluster: sizes[4..].try_into().ok(),
        ..make_launch(1, sizes[0])
    };
    let image = Image::parse(case.module.into(), 90).unwrap();
    let mut output = vec![0; expected.map_or(1 << 16, <[u8]>::len)];
    let (result, report) = run_instrumented(&image, case.kernel_name, launch, (case.input, &mut output), &[]);
    match (expected, result.fault) {
        (Ok(_), Some(Fault { kind: FaultKind::InvalidMbarrier { .. }, .. })) if is_undefined => None,
        (Ok(expected), None) if !is_undefined => {
            let words = output.as_chunks::<4>().0.iter().zip(expected.as_chunks().0).enumerate();
            let mismatches: Vec<_> = words
                .filter(|(_, (actual, expected))| actual != expected)
                .map(|(index, (actual, expected))| {
                    format!(
                        "word {index} is {:#x}, not {:#x}",
                        u32::from_le_bytes(*actual),
                        u32::from_le_bytes(*expected)
                    )
                })
                .collect();
            (!mismatches.is_empty() || !report.hazards.is_empty()).then(|| {
                format!(
                    "{} words differ: {:?}, hazards: {:?}",
                    mismatches.len(),
                    &mismatches[..mismatches.len().min(4)],
                    report.hazards
                )
            })
        }
        (Err(status), Some(fault)) if get_status(&fault.kind) == status => None,
        (expected, fault) => {
            Some(format!("the GPU's status is {}, and the fault is {fault:?}", expected.err().unwrap_or("0")))
        }
    }
}

fn get_status(fault: &FaultKind) -> &'static str {
    match fault {
        FaultKind::IllegalAddress { .. } => "700",
        FaultKind::IllegalInstruction { .. } => "715",
        FaultKind::Misaligned { .. } => "716",
        _ => "719",
    }
}

/// The environment variable `ASYNC_ANSWERS` may name a recording to use instead of the checked-in one.
#[test]
fn kernels_match_gpu() {
    let compressed = std::env::var_os("ASYNC_ANSWERS")
        .map_or_else(|| include_bytes!("gpu/answers.zst").into(), |path| std::fs::read(path).unwrap());
    let recording = zstd::decode_all(&compressed[..]).unwrap();
    let (mut case, mut results) = (Case::default(), Vec::new());
    for Record { kind, name, data } in iter_records(&recording) {
        match kind {
            "module" => case.module = data,
            "input" => case.input = data,
            "launch" => (case.kernel_name, case.launch) = (name, data),
            "output" => results.push((name, compare_case(case, Ok(data), UNDEFINED_CASES.contains(&name)))),
            _ => results.push((name, compare_case(case, Err(str::from_utf8(data).unwrap()), false))),
        }
    }
    let failures: Vec<_> = results
        .iter()
        .filter_map(|(name, difference)| Some(format!("{name}: {}", difference.as_ref()?)))
        .collect();
    assert!(failures.is_empty(), "{} of {} differ:\n{}", failures.len(), results.len(), failures.join("\n"));
    assert!(results.len() > 100);
}
