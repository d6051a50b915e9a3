//! What a cubin adds to the metadata of a kernel. The fixtures are builds of `variants.cu`.

use proptest::prelude::*;

use crate::{create_seeded_config, parse_image};

const BASELINE: &[u8] = include_bytes!("../fixtures/variants.fatbin");
/// The same PTX, assembled with `--fmad=false`.
const UNFUSED: &[u8] = include_bytes!("../fixtures/variants_unfused.fatbin");
/// A build with one more kernel, one more variable and line information.
const EXTENDED: &[u8] = include_bytes!("../fixtures/variants_extended.fatbin");
const WITHOUT_PTX: &[u8] = include_bytes!("../fixtures/variants_cubin.fatbin");

fn get_fingerprint(image: &[u8], kernel: &str) -> u128 {
    parse_image(image).unwrap().get_kernel(kernel).unwrap().fingerprint
}

#[test]
fn a_fingerprint_covers_the_machine_code_of_its_own_kernel() {
    assert!(parse_image(BASELINE).unwrap().has_ptx());
    assert_ne!(get_fingerprint(BASELINE, "multiply_add"), get_fingerprint(UNFUSED, "multiply_add"));
    assert_eq!(get_fingerprint(BASELINE, "accumulate"), get_fingerprint(UNFUSED, "accumulate"));
}

#[test]
fn a_fingerprint_excludes_other_kernels_and_line_information() {
    assert_eq!(get_fingerprint(BASELINE, "multiply_add"), get_fingerprint(EXTENDED, "multiply_add"));
    let [baseline, extended] =
        [BASELINE, EXTENDED].map(|image| parse_image(image).unwrap().variables()[0].clone());
    assert_eq!(baseline, extended);
}

#[test]
fn a_fingerprint_excludes_a_cubin_that_the_device_cannot_run() {
    let [baseline, unfused] = [BASELINE, UNFUSED].map(|image| {
        cutape_ptx::Image::parse(image.into(), 100).unwrap().get_kernel("multiply_add").unwrap()
    });
    assert_eq!(baseline.fingerprint, unfused.fingerprint);
}

#[test]
fn the_call_graph_identifies_kernels_that_print() {
    let image = parse_image(WITHOUT_PTX).unwrap();
    assert!(!image.has_ptx());
    let printing = image.kernel_names().filter(|name| image.get_kernel(name).unwrap().behavior.may_print);
    assert_eq!(printing.collect::<Vec<_>>(), ["report"]);
}

/// An uncompressed fatbin for `sm_90` with `cubin` and the PTX of `sample.cu`.
fn build_fatbin(cubin: &[u8]) -> Vec<u8> {
    let mut entries = Vec::new();
    for (kind, payload) in [(2, cubin), (1, crate::SAMPLE.as_bytes())] {
        let mut header = [0; 64];
        (header[0], header[4], header[28]) = (kind, 64, 90);
        header[8..16].copy_from_slice(&payload.len().to_le_bytes());
        entries.extend(header.iter().chain(payload));
    }
    [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0], &entries.len().to_le_bytes(), &entries[..]].concat()
}

#[test]
fn a_variable_fingerprint_covers_its_bytes_in_the_cubin() {
    let original = crate::containers::CUBIN;
    let initial_scale = [1_f32, 2.].map(f32::to_le_bytes).concat();
    let mut patched = original.to_vec();
    patched[original.windows(8).position(|bytes| bytes == initial_scale).unwrap()] = 1;
    let [original, patched] = [original, &patched].map(|cubin| parse_image(build_fatbin(cubin)).unwrap());
    let changed = original.variables().iter().zip(patched.variables()).filter(|(old, new)| old != new);
    assert_eq!(changed.map(|(old, _)| &old.name).collect::<Vec<_>>(), ["scale"]);
    assert_ne!(original.get_kernel("gather"), patched.get_kernel("gather"));
}

proptest! {
    #![proptest_config(create_seeded_config(256))]

    #[test]
    fn a_fatbin_with_ptx_and_a_damaged_cubin_loads(edits in prop::collection::vec(any::<(usize, u8)>(), 1..40)) {
        let mut cubin = crate::containers::CUBIN.to_vec();
        let len = cubin.len();
        edits.into_iter().for_each(|(offset, byte)| cubin[offset % len] = byte);
        prop_assert!(parse_image(build_fatbin(&cubin)).unwrap().get_kernel("gather").is_ok());
    }
}
