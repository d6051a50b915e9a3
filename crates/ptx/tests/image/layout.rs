//! Parameter offsets, bytes read, and launch limits.

use cutape_ptx::Image;

use crate::{HEADER, analyze_kernel, format_uses};

#[test]
fn offsets_match_the_assembler() {
    let entry = ".entry k(.param .u8 a, .param .align 64 .b8 b[128], .param .u8 c, .param .align 2 .u64 d,
        .param .u8 e, .param .align 32 .b8 f[3], .param .u8 g, .param .align 16 .b8 h[3],
        .param .u64 .ptr .global .align 128 i) { ret; }";
    // From `cuobjdump -elf` on the output of ptxas 13.0.
    for (capability, expected) in [
        (80, [0, 0x20, 0xa0, 0xa8, 0xb0, 0xc0, 0xc3, 0xd0, 0xd8]),
        (90, [0, 0x30, 0xb0, 0xb8, 0xc0, 0xd0, 0xd3, 0xe0, 0xe8]),
        (100, [0, 0x40, 0xc0, 0xc8, 0xd0, 0xe0, 0xe3, 0xf0, 0xf8]),
    ] {
        let image = Image::parse([HEADER, entry].concat().as_bytes().into(), capability).unwrap();
        let offsets: Vec<_> =
            image.get_kernel("k").unwrap().params.iter().flatten().map(|param| param.offset).collect();
        assert_eq!(offsets, expected, "sm_{capability}");
    }
}

#[test]
fn only_loaded_bytes_are_read() {
    for (body, expected_ranges, expected_uses) in [
        ("", &[][..], "- - - | -"),
        (
            "ld.param.u8 x, [s]; ld.param.u32 x, [s+8]; ld.param.u32 x, [s+4];",
            &[(0, 1), (4, 12)],
            "- - - | -",
        ),
        ("ld.param.v2.u64 {x, y}, [s]; st.u8 [y], 0;", &[(0, 16)], "- w - | -"),
        ("ld.param::entry.u64 x, [s+4]; st.u8 [x], 0;", &[(4, 12)], "w w - | -"),
        ("ld.param.u64 x, [s+16]; ld.param.u64 x, [s+-4];", &[(0, 4), (16, 20)], "- - - | -"),
        ("mov.b64 x, s;", &[(0, 20)], "- - - | -"),
    ] {
        let kernel =
            analyze_kernel(&format!(".entry k(.param .align 16 .b8 s[20]) {{ .reg .b64 x, y; {body} }}"));
        let actual: Vec<_> = kernel.params.as_ref().unwrap()[0]
            .read_ranges
            .iter()
            .map(|range| (range.start, range.end))
            .collect();
        assert_eq!((&actual[..], &format_uses(&kernel)[..]), (expected_ranges, expected_uses), "{body}");
    }
}

#[test]
fn thread_limits_and_static_shared_size_are_reported() {
    let kernel = analyze_kernel(
        ".extern .shared .align 16 .b8 dynamic[]; .shared .b8 odd[3]; .shared .b8 unused[99];
         .func f() { .shared .u32 tile[4][2]; st.shared.u32 [tile], 0; }
         .entry k() .maxntid 64 .pragma \"nounroll\"; .reqntid 32, 2 .minnctapersm 2 {
             st.shared.u8 [dynamic], 0; st.shared.u8 [odd], 0; call f; }",
    );
    assert_eq!((kernel.max_threads, kernel.required_threads), (Some([64, 1, 1]), Some([32, 2, 1])));
    assert_eq!(kernel.static_shared_size, Some(36));
    assert_eq!(kernel.variables, []);
}
