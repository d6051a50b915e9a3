//! Invalid input returns an error and never panics.

use cutape_ptx::ImageError;
use proptest::prelude::*;

use crate::containers::{CUBIN, LZ4, PLAIN, ZSTD};
use crate::{HEADER, SAMPLE, create_seeded_config, parse_image, parse_module};

fn load_image(bytes: impl AsRef<[u8]>) -> Result<(), ImageError> {
    let image = parse_image(bytes)?;
    image.kernel_names().try_for_each(|name| image.get_kernel(name).map(drop))?;
    image.validate()
}

#[test]
fn error_messages_match_the_snapshot() {
    let ptx = [
        ".entry k() {\n frobnicate; }",
        ".entry k() { mov.u32 %r1, 0; }",
        ".entry k() { .reg .u32 %r<2>; ld.u32 %r1, [%r2]; }",
        ".entry k() { .reg .u32 a; @a ret; }",
        ".entry k() { .reg .u32 a, a; }",
        ".entry k() { { inner: ret; } bra inner; }",
        ".entry k() { ret }",
        ".entry k() {\n\n ret;",
        ".entry k() {} /*\n*/ .entry k() {}",
        ".entry k(.param .b8 huge[70000]) {}",
        ".global .u32 x[1] = {1, 2};",
        ".global .u32 x = 1 / 0;",
        ".global .u32 x = 09;",
        ".global .u64 x = absent;",
        ".global .align 3 .u32 x;",
        ".global .u64 x[1 << 40][1 << 40];",
        "/* forever",
        "é",
        &format!(".entry k() {}{}", "{".repeat(100_000), "}".repeat(100_000)),
        &format!(".global .u32 x = {}", "(".repeat(100_000)),
        &format!(".entry k() {{ mov.b32 {}; }}", "[0, ".repeat(100_000)),
    ];
    let mut corrupt = ZSTD.to_vec();
    for offset in (0..ZSTD.len())
        .filter(|offset| ZSTD[*offset..].starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes()))
    {
        corrupt[offset] = 0;
    }
    let other_inputs =
        [&b"plain prose"[..], &[0; 16], b".entry k() {}", &PLAIN[..200], &CUBIN[..200], &corrupt];
    let ptx = ptx.map(|items| [HEADER, items].concat().into_bytes());
    let inputs = ptx.iter().map(Vec::as_slice).chain(other_inputs);
    let messages: Vec<_> = inputs.map(|bytes| load_image(bytes).unwrap_err().to_string()).collect();
    insta::assert_snapshot!("messages", messages.join("\n"));
}

#[test]
fn a_syntax_error_affects_only_kernels_that_depend_on_the_function() {
    let image =
        parse_module(".entry good() { ret; } .func bad() { frobnicate; } .entry caller() { call bad; }");
    assert!(image.get_kernel("good").is_ok());
    assert_eq!(image.get_kernel("caller").map(drop), image.validate());
    assert!(image.validate().is_err());
}

#[test]
fn a_long_call_chain_does_not_overflow_the_stack() {
    let calls =
        (0..5_000).map(|index| format!(".func f{index}(.reg .b64 p) {{ call f{}, (p); }}", index + 1));
    let last_function_and_kernel = ".func f5000(.reg .b64 p) { st.u8 [p], 0; }
        .entry k(.param .b64 p) { .reg .b64 a; ld.param.b64 a, [p]; call f0, (a); }";
    assert_eq!(
        crate::format_uses(&crate::analyze_kernel(&(calls.collect::<String>() + last_function_and_kernel))),
        "w | -"
    );
}

proptest! {
    #![proptest_config(create_seeded_config(400))]

    #[test]
    fn mutated_bytes_never_panic(
        fixture_index in 0..5_usize,
        edits in prop::collection::vec(any::<(usize, u8)>(), 1..6),
    ) {
        let mut bytes = [SAMPLE.as_bytes(), CUBIN, PLAIN, LZ4, ZSTD][fixture_index].to_vec();
        for (offset, byte) in edits {
            // Half of the edits go to the headers.
            let range_len = if offset % 2 == 0 { 96 } else { bytes.len() };
            bytes[offset / 2 % range_len] = byte;
        }
        let _ = load_image(&bytes);
        let _ = load_image(&bytes[..bytes.len() / 2]);
    }

    #[test]
    fn rearranged_tokens_never_panic(edits in prop::collection::vec(any::<(usize, usize)>(), 1..4)) {
        let mut tokens: Vec<_> = SAMPLE.split_inclusive(|character| " \t\n,;[(".contains(character)).collect();
        let len = tokens.len();
        for (to, from) in edits {
            tokens[to % len] = tokens[from % len];
        }
        let _ = load_image(tokens.concat());
    }
}
