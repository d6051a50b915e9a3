//! Compares each instruction form with a GPU's results. `../gpu/record_tensor.py` describes the recording.

use cutape_ptx::Image;
use cutape_ptx_exec::{FaultKind, Program};

use super::inputs::{generate_input, get_scenario};
use crate::recorded::iter_records;
use crate::{make_launch, run_instrumented, run_kernel};

/// The environment variable `TENSOR_ANSWERS` may name a recording to use instead of the checked-in one.
fn load_recording() -> Vec<u8> {
    let override_recording = std::env::var_os("TENSOR_ANSWERS").map(|path| std::fs::read(path).unwrap());
    zstd::decode_all(override_recording.as_deref().unwrap_or(include_bytes!("../gpu/tensor.zst"))).unwrap()
}

/// Runs `module` on the inputs that `parameters` describes, and returns how it differs from the GPU.
fn find_difference(module: &[u8], parameters: &str, checksums: &[[u8; 4]]) -> Option<String> {
    let fields: Vec<_> = parameters.split(' ').collect();
    let [seed, thread_count, output_size] = [0, 1, 2].map(|index| fields[index].parse::<usize>().unwrap());
    let input = generate_input(&fields[3..], checksums.len(), seed as u64);
    let (image, mut output) =
        (Image::parse(module.into(), 90).unwrap(), vec![0; checksums.len() * output_size]);
    let launch = make_launch(checksums.len() as u32, thread_count as u32);
    let (result, report) = run_instrumented(&image, "form", launch, (&input, &mut output), &[]);
    if let Some(finding) =
        result.fault.map(|fault| fault.to_string()).or(report.hazards.first().map(ToString::to_string))
    {
        return Some(finding);
    }
    let blocks: Vec<_> = (output.chunks(output_size).zip(checksums).enumerate())
        .filter(|(_, (bytes, checksum))| crc32fast::hash(bytes).to_le_bytes() != **checksum)
        .map(|(block, _)| block)
        .collect();
    Some(format!("blocks {blocks:?} differ, the first with inputs {:?}", get_scenario(*blocks.first()?)))
}

fn assert_forms_match(opcode_suffix: &str, min_count: usize) {
    let (recording, mut case_count, mut failures) = (load_recording(), 0, Vec::new());
    let records: Vec<_> = iter_records(&recording).filter(|record| record.kind != "invalid").collect();
    for [module, checksums] in records.as_chunks().0 {
        let opcode = module.name.split('.').next().unwrap();
        if opcode == opcode_suffix || opcode_suffix == "matrix" && opcode.ends_with(opcode_suffix) {
            let difference = find_difference(module.data, checksums.name, checksums.data.as_chunks().0);
            failures.extend(difference.map(|difference| format!("{}: {difference}", module.name)));
            case_count += 1;
        }
    }
    assert!(failures.is_empty(), "{} of {case_count} differ:\n{}", failures.len(), failures.join("\n"));
    assert!(case_count >= min_count, "the recording has only {case_count} cases");
    println!("{case_count} cases match");
}

#[test]
fn matrix_moves_match_gpu() {
    assert_forms_match("matrix", 37);
}

#[test]
fn mma_matches_gpu() {
    assert_forms_match("mma", 200);
}

#[test]
fn wmma_matches_gpu() {
    assert_forms_match("wmma", 300);
}

#[test]
fn wgmma_matches_gpu() {
    assert_forms_match("wgmma", 200);
}

#[test]
fn forms_that_the_driver_rejects_do_not_run() {
    let (recording, input, mut output) = (load_recording(), vec![0; 1 << 17], vec![0; 1 << 17]);
    let mut accepted = Vec::new();
    for record in iter_records(&recording).filter(|record| record.kind == "invalid") {
        let image = Image::parse(record.data.into(), 90).ok();
        let Some(image) = image.filter(|image| Program::compile(image, "form").is_ok()) else { continue };
        let fault = run_kernel(&image, "form", make_launch(1, 128), &input, &mut output).fault;
        accepted.extend(
            (!matches!(fault.map(|fault| fault.kind), Some(FaultKind::Unsupported(_))))
                .then_some(record.name),
        );
    }
    assert!(accepted.is_empty(), "{accepted:#?}");
}
