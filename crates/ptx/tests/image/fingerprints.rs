//! Which edits to a module change a kernel's fingerprint.

use proptest::prelude::*;

use crate::containers::{CUBIN, ZSTD};
use crate::{SAMPLE, create_seeded_config, parse_image};

const MODULE: &str = ".version 8.0 .target sm_80 .address_size 64
    .global .u32 far = 1; .global .u64 near = generic(far); .global .u32 spare = 2;
    .func helper() { .reg .b64 x; ld.global.u64 x, [near]; }
    .entry other() { trap; }
    .entry k(.param .u32 n) { .reg .pred p; .reg .u32 v; .local .u32 depot0, depot1;
        top: ld.param.u32 v, [n]; middle: st.local.u32 [depot0], v; @p bra top; call helper; ret; }";

fn get_fingerprint(text: &str, kernel: &str) -> u128 {
    parse_image(text).unwrap().get_kernel(kernel).unwrap().fingerprint
}

fn preserves_fingerprint((from, to): (&str, &str)) -> bool {
    assert!(MODULE.contains(from), "{from}");
    get_fingerprint(&MODULE.replace(from, to), "k") == get_fingerprint(MODULE, "k")
}

#[test]
fn unrelated_edits_preserve_the_fingerprint() {
    for edit in [
        ("trap;", "exit;"),
        ("spare = 2", "spare = 3"),
        (".func helper", ".global .u8 extra; .func unused() {} .func helper"),
        ("top", "$L__BB7_1"),
        ("depot", "__local_depot7"),
        ("ret;", ".loc 1 2 3, function_name $L__info_string0, inlined_at 1 4 5\n $L__tmp0: ret;"),
        (".entry other", ".file 1 \"{//.cu\" .section .debug_str { name: .b8 0 } .entry other"),
    ] {
        assert!(preserves_fingerprint(edit), "{edit:?}");
    }
}

#[test]
fn edits_to_dependencies_change_the_fingerprint() {
    for edit in [
        ("8.0", "8.1"),
        ("sm_80", "sm_86"),
        ("far = 1", "far = 2"),
        ("[near]", "[near+8]"),
        ("@p", "@!p"),
        ("bra top", "bra middle"),
        ("[depot0]", "[depot1]"),
        (".u32 n)", ".u32 n) .maxntid 32"),
        ("call helper;", ""),
    ] {
        assert!(!preserves_fingerprint(edit), "{edit:?}");
    }
}

/// Cache keys in recorded traces depend on these values.
#[test]
fn fingerprints_are_stable() {
    let fingerprints = [SAMPLE.as_bytes(), CUBIN, ZSTD]
        .map(|bytes| parse_image(bytes).unwrap().get_kernel("gather").unwrap().fingerprint);
    let expected = [
        0x0533_5bee_4a74_92c3_34ac_bc63_7774_4017,
        0x014d_192e_4e6c_dfa4_8014_88f2_a31a_b0f0,
        0x1142_65d6_cccd_ae52_6da7_2531_23be_66b7,
    ];
    assert_eq!(fingerprints, expected);
}

proptest! {
    #![proptest_config(create_seeded_config(64))]

    #[test]
    fn comments_never_change_the_fingerprint(
        comments in prop::collection::vec((any::<usize>(), "[ -)+-~é]{0,12}", any::<bool>()), 1..20),
    ) {
        let mut lines: Vec<String> = SAMPLE.lines().map(Into::into).collect();
        for (index, text, is_block_comment) in comments {
            let line = &mut lines[index % SAMPLE.lines().count()];
            *line = if is_block_comment { format!("/*{text}\n*/\t{line}") } else { format!("{line} //{text}") };
        }
        prop_assert_eq!(get_fingerprint(&lines.join("\r\n"), "gather"), get_fingerprint(SAMPLE, "gather"));
    }
}
