//! Tests that a kernel's faults are reported with their locations.

use cutape_ptx_exec::{FaultKind, Launch, POISON};

use super::{build_module, make_launch, run_with_output_words};

const DECLARATIONS: &str = r#".file 1 "k.cu" .shared .align 4 .b8 tile[64]; .func recurse() { call recurse; }
    .global .b8 text[3] = {111, 107}; .const .u32 fixed;
    .extern .func __assertfail(.param .b64 m, .param .b64 f, .param .b32 l, .param .b64 n, .param .b64 s);"#;

#[test]
fn fault_messages() {
    let bodies = [
        "st.global.u32 [address+4], 1;",
        "ld.global.u32 a, [address-4];",
        "ld.global.v2.u32 {a, b}, [address];",
        "ld.u32 a, [0];",
        "setp.eq.u32 p, index, 77; selp.b64 d, 0x100000000, 0, p; add.s64 d, d, address; ld.u32 a, [d];",
        "st.global.u8 [in], 1;",
        "mov.u32 a, tile; add.u32 a, a, thread; st.shared.u8 [a+20], 1;",
        "cvta.shared.u64 d, tile; atom.add.u32 a, [d+64], 1;",
        ".local .u32 spill[2]; st.local.u32 [spill+8], 1;",
        "ld.const.u32 a, [fixed+4];",
        "ld.param.u32 a, [count+8];",
        ".loc 1 12 0 setp.eq.u32 p, index, 70; @p trap;",
        "mov.u64 d, text; call __assertfail, (d, d, 9, d, d);",
        "setp.lt.u32 p, thread, 32; @p bar.sync 0; @!p bar.sync 1;",
        "setp.lt.u32 p, thread, 7; @p bar.warp.sync -1; bar.sync 0;",
        "again: bra again;",
        "call recurse;",
        "shape: .callprototype _ (); call address, (), shape;",
        "targets: .branchtargets end; brx.idx thread, targets; end:",
    ];
    let format_fault = |body| {
        let (result, _) = run_with_output_words(
            &build_module(&DECLARATIONS.replace('\n', " "), body),
            Launch { budget: 100_000, ..make_launch(2, 50) },
        );
        format!("{body}\n  {}\n", result.fault.unwrap())
    };
    insta::assert_snapshot!(bodies.map(format_fault).concat());
}

#[test]
fn oversized_block_is_rejected() {
    let (result, _) = run_with_output_words(&build_module("", ""), make_launch(1, 1025));
    assert_eq!(result.fault.unwrap().kind, FaultKind::InvalidLaunch);
}

#[test]
fn uninitialized_values_are_poison_in_every_block() {
    let reads = [
        "setp.eq.u32 p, block, 0; @p mov.u32 b, 5;",
        ".shared .u32 cell; ld.shared.u32 b, [cell]; bar.sync 0; st.shared.u32 [cell], 5;",
        ".local .u32 cell; ld.local.u32 b, [cell]; st.local.u32 [cell], 5;",
    ];
    for read in reads {
        let (_, words) = run_with_output_words(
            &build_module("", &format!("{read} st.u32 [address], b;")),
            make_launch(2, 40),
        );
        assert_eq!(words[40..], [u32::from_ne_bytes([POISON; 4]); 40], "{read}");
    }
}
