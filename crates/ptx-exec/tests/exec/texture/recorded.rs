//! Compares the results of generated cases with those that `record.sh` has recorded on a GPU.

use std::collections::BTreeMap;
use std::fmt::Write;

use cutape_ptx_exec::FaultKind;
use cutape_ptx_exec::texture::{Sampler, Storage};

use super::cases::generate_cases;
use super::{Case, encode_rows};

/// The seed and the number of the cases whose answers are in `answers.zst`.
const CHECKED_IN: (u64, usize) = (1, 1000);
/// The generator includes combinations that the interpreter refuses. It must compute at least this share of the rows.
const MIN_COMPUTED_SHARE: f64 = 0.85;

/// Returns the cases that `TEXTURE_CASES=SEED,COUNT` selects, or else the checked-in ones.
fn list_selected_cases() -> impl Iterator<Item = Case> {
    let (seed, count) = std::env::var("TEXTURE_CASES").map_or(CHECKED_IN, |selection| {
        let (seed, count) = selection.split_once(',').expect("TEXTURE_CASES is SEED,COUNT");
        (seed.parse().unwrap(), count.parse().unwrap())
    });
    generate_cases(seed).take(count)
}

/// Returns the JSON form of `Case` in `record.py`.
fn encode_case(case: &Case) -> String {
    let to_hex = |bytes: &[u8]| {
        bytes.iter().fold(String::new(), |mut text, byte| {
            write!(text, "{byte:02x}").unwrap();
            text
        })
    };
    let Case { code, format, channel_count, image, .. } = case;
    let (kind, pitch) = match image.storage {
        Storage::Array => ("array", 0),
        Storage::MipmappedArray => ("mipmap", 0),
        Storage::Linear => ("linear", 0),
        Storage::Pitched(pitch) => ("pitched", pitch),
    };
    let (mut extent, is_surface) = (image.extent, case.sampler.is_none());
    if image.layer_count > 0 || image.is_cubemap {
        extent[2] = image.count_slices();
    }
    let array_flags =
        u8::from(image.layer_count > 0) | u8::from(is_surface) << 1 | u8::from(image.is_cubemap) << 2;
    let sampler @ Sampler { flags, max_anisotropy, border, .. } = case.sampler.unwrap_or_default();
    let [x_mode, y_mode, z_mode] = sampler.address_modes.map(|mode| mode as u32);
    let [bias, min_level, max_level] =
        [sampler.level_bias, sampler.min_level, sampler.max_level].map(f32::to_bits);
    let (filter, level_filter) = (sampler.filter as u32, sampler.level_filter as u32);
    let sampling =
        [x_mode, y_mode, z_mode, filter, flags, max_anisotropy, level_filter, bias, min_level, max_level];
    format!(
        r#"{{"code": {code:?}, "rows": "{}", "texels": "{}", "extent": {extent:?}, "format": {format}, "channel_count": {channel_count}, "element_size": {}, "kind": "{kind}", "array_flags": {array_flags}, "level_count": {}, "pitch": {pitch}, "is_surface": {is_surface}, "sampling": {:?}}}"#,
        to_hex(&encode_rows(&case.rows)),
        to_hex(&case.texels),
        image.format.get_size(),
        image.level_addresses.len(),
        [&sampling[..], &border].concat(),
    )
}

#[test]
#[ignore = "record.sh runs this to write its input"]
fn write_cases() {
    let path = std::env::var_os("TEXTURE_CASES_PATH").expect("TEXTURE_CASES_PATH names the output file");
    std::fs::write(path, list_selected_cases().map(|case| encode_case(&case) + "\n").collect::<String>())
        .unwrap();
}

#[derive(Default)]
struct Comparison {
    computed_count: usize,
    /// The number of refused rows for each reason.
    refusals: BTreeMap<String, usize>,
    differences: Vec<String>,
}

impl Comparison {
    /// `expected` has the results of all rows, followed by the final texels if the object is a surface.
    fn compare_case(&mut self, index: usize, case: &Case, expected: &[u8]) {
        let program = case.compile_kernel();
        let (expected_results, expected_texels) = expected.split_at(16 * case.rows.len());
        let mut report_difference = |detail: String| {
            let Case { code, image, sampler, .. } = case;
            self.differences.push(format!("case {index}: {code} {image:?} {sampler:x?}\n  {detail}"));
        };
        // Two layer indices may select one layer, in which case their stores race.
        let matches_either_order = |texels: &[u8]| {
            let rows = Vec::from_iter(case.rows.iter().rev().copied());
            let reversed = case.run_rows(&program, case.build_object(), &rows, &[]).texels;
            (0..texels.len()).all(|index| [texels[index], reversed[index]].contains(&expected_texels[index]))
        };
        let outcome = case.run_rows(&program, case.build_object(), &case.rows, &[]);
        if outcome.fault.is_none() && outcome.results == expected_results {
            self.computed_count += case.rows.len();
            if case.sampler.is_none() && !matches_either_order(&outcome.texels) {
                report_difference(format!("texels {:x?}, expected {expected_texels:x?}", outcome.texels));
            }
            return;
        }
        for (row, expected) in case.rows.iter().zip(expected_results.chunks(16)) {
            let outcome = case.run_rows(&program, case.build_object(), &[*row], &[]);
            match outcome.fault.map(|fault| fault.kind) {
                Some(FaultKind::Unsupported(refusal)) => {
                    *self.refusals.entry(refusal.reason).or_default() += 1
                }
                None if outcome.results == expected => self.computed_count += 1,
                fault => {
                    let [actual, expected] = [&outcome.results[..], expected].map(|bytes| {
                        Vec::from_iter(bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)))
                    });
                    return report_difference(format!(
                        "row {row:x?}: {actual:x?} {fault:?}, expected {expected:x?}"
                    ));
                }
            }
        }
    }
}

/// `TEXTURE_ANSWERS` may name the answers to the cases that `TEXTURE_CASES` selects.
#[test]
fn results_match_the_gpu() {
    let compressed = std::env::var_os("TEXTURE_ANSWERS").map(|path| std::fs::read(path).unwrap());
    let answers = zstd::decode_all(compressed.as_deref().unwrap_or(include_bytes!("answers.zst"))).unwrap();
    let (mut remaining, mut comparison) = (&answers[..], Comparison::default());
    for (index, case) in list_selected_cases().enumerate() {
        let size = u32::from_le_bytes(remaining.split_off(..4).unwrap().try_into().unwrap());
        let expected = remaining.split_off(..size as usize).unwrap();
        // The driver rejects the seamless flag on any other resource.
        let is_seamless = case.sampler.is_some_and(|sampler| sampler.flags & Sampler::SEAMLESS_CUBEMAP != 0);
        assert_eq!(
            size == 0,
            is_seamless && !case.image.is_cubemap,
            "the status of case {index}: {}",
            case.code
        );
        if size > 0 {
            comparison.compare_case(index, &case, expected);
        }
    }
    let Comparison { computed_count, refusals, differences } = comparison;
    println!("{computed_count} rows match; refused rows: {refusals:#?}");
    assert!(differences.is_empty(), "{} cases differ:\n{}", differences.len(), differences.join("\n"));
    assert!(remaining.is_empty(), "there are more answers than cases");
    let row_count = computed_count + refusals.values().sum::<usize>();
    assert!(computed_count as f64 >= MIN_COMPUTED_SHARE * row_count as f64);
}
