//! Tests reconvergence, and the faults of tensor-core instructions.

use cutape_ptx::Image;
use cutape_ptx_exec::{Launch, Program};
use proptest::prelude::*;

use super::{THREAD_COUNT, build_text, run_body, run_variants};
use crate::{create_seeded_config, make_launch, run_kernel};

#[test]
fn tensor_fault_messages() {
    let bodies = [
        "setp.eq.u32 p, thread, 40; (@p ret;|) MMA_F16;",
        "setp.lt.u32 p, (lane, 16|thread, 64); @p MMA_F16; bar.sync 0;",
        "setp.ge.u32 p, thread, 96; (@p ret;|) WGMMA;",
        "FILL; LDMATRIX.x4.b16 A, [own_row+(8|0)];",
        // The addresses of lanes 16 to 31 are unused with `.x2`.
        "FILL; setp.lt.u32 p, lane, 16; selp.u32 x, own_row, 99999, p; LDMATRIX.(x4.shared.b16 A,|x2.shared.b16 {a0, a1},) [x];",
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [own_row+(16|0)], D;",
        "wmma.load.a.sync.aligned.row.m16n16k16.bf16 A, [(address|out)], 16;",
        "wmma.load.a.sync.aligned.row.m16n16k16.shared.bf16 A, [tile], (20|24);",
        "wmma.load.b.sync.aligned.row.m16n16k16.global.bf16 A, [out+(2|4)], 16;",
        "wmma.store.d.sync.aligned.row.m16n16k16.f16 [out], D, (80|64);",
        "FILL; bar.sync 0; add.u64 descriptor, descriptor, (1|0); WGMMA;",
        "FILL; bar.sync 0; (setp.eq.u32 p, thread, 70; @p xor.b64 descriptor, descriptor, 1;|) WGMMA;",
        "mov.b32 x, 0x444444e(5|4); mma.sp.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 D, {a0, a1}, {b0, b1}, D, x, 0;",
        "FILL; bar.sync 0; WGMMA; COMMIT; mov.b32 x, d2; (|WAIT 0;) st.u32 [address], x;",
        "FILL; bar.sync 0; WGMMA; (|COMMIT;) WAIT 0; st.u32 [address], d0;",
        "FILL; bar.sync 0; WGMMA; COMMIT; (WGMMA;|) COMMIT; WAIT 1; add.f32 x, d0, d1;",
        "FILL; bar.sync 0; WGMMA; COMMIT; (|WAIT 0;) bar.sync 0; st.shared.u32 [own_row], 999; WAIT 0;",
    ];
    let format_fault = |body: &str| {
        let fault = run_variants(body).0.fault;
        format!("{body}\n  {}\n", fault.unwrap_or_else(|| panic!("no fault in {body}")))
    };
    insta::assert_snapshot!(bodies.map(format_fault).concat());
}

#[test]
fn aligned_instructions_wait_for_preempted_threads() {
    let prologue = "FILL; bar.sync 0; mov.b32 a0, thread; mov.b32 b0, 0x3c00;";
    for instruction in ["MMA_F16", "WGMMA; COMMIT; WAIT 0", "LDMATRIX.x4.shared.b16 D, [own_row]"] {
        let get_output = |delay: &str| {
            let (result, _, output) =
                run_body(&format!("{prologue} {delay} {instruction}; st.v4.b32 [address], D;"));
            assert_eq!(result.fault, None, "{instruction}");
            output
        };
        let delay = "setp.eq.u32 p, thread, 37; selp.u32 x, 200000, 1, p;
            again: sub.u32 x, x, 1; setp.ne.u32 p, x, 0; @p bra again;";
        let expected = get_output("");
        assert!(expected.iter().any(|byte| *byte != 0) && get_output(delay) == expected, "{instruction}");
    }
}

/// Valid instructions, as tokens that `mutated_instructions_do_not_panic` recombines.
const INSTRUCTIONS: [&str; 9] = [
    "mma .sync .aligned .m16n8k16 .row .col .f32 .f16 .f16 .f32 ~{d0,d1,d2,d3} ,{a0,a1,a2,a3} ,{b0,b1} ,{d0,d1,d2,d3}",
    "mma .sp .sync .m16n8k64 .row .col .s32 .s4 .u4 .s32 ~{d0,d1,d2,d3} ,{a0,a1} ,{b0,b1} ,{d0,d1,d2,d3} ,x ,1",
    "mma .sync .m8n8k4 .col .row .f16 .f16 .f16 .f16 ~{d0,d1,d2,d3} ,{a0,a1} ,{b0,b1} ,{d0,d1,d2,d3}",
    "wmma .mma .xor .popc .sync .row .col .m8n8k128 .s32 .b1 .b1 .s32 ~{d0,d1} ,{a0} ,{b0} ,{d0,d1}",
    "wmma .load .a .sync .col .m32n8k16 .shared .s8 ~{a0,a1,a2,a3} ,[tile] ,-16",
    "wmma .store .d .sync .row .m8n8k4 .f64 ~[out] ,{in,in} ,0",
    "wgmma .mma_async .sp .sync .m64n8k16 .f32 .tf32 .tf32 ~{d0,d1,d2,d3} ,{a0,a1,a2,a3} ,descriptor ,x ,0 ,1 ,1 ,-1",
    "wgmma .mma_async .sync .m64n8k16 .f32 .bf16 .bf16 ~{d0,d1,d2,d3} ,0xffffffffffffffff ,descriptor ,p ,1 ,1 ,1 ,1",
    "ldmatrix .sync .m8n8 .x2 .trans .b16 ~{a0,_} ,[own_row]",
];
const EXTRA_TOKENS: &str =
    ".m0n0k0 .m65535n65535k65535 .m64n264k16 .m16n8k3 .e4m3 .satfinite .rna ,{} ,4294967296";

proptest! {
    #![proptest_config(create_seeded_config(3000))]

    #[test]
    fn mutated_instructions_do_not_panic(
        instruction in prop::sample::select(&INSTRUCTIONS[..]),
        mutations in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 0..3),
    ) {
        let mut tokens: Vec<_> = instruction.split(' ').collect();
        for [position, replacement] in mutations {
            let token = position.get_mut(&mut tokens[1..]);
            let candidates: Vec<_> = (INSTRUCTIONS.iter().chain([&EXTRA_TOKENS]).flat_map(|text| text.split(' ')))
                .filter(|candidate| candidate.get(..1) == token.get(..1))
                .chain([""])
                .collect();
            *token = replacement.get(&candidates);
        }
        let text = build_text(&format!("{};", tokens.concat().replace('~', " ")));
        if let Ok(image) = Image::parse(text.as_bytes().into(), 90)
            && Program::compile(&image, "k").is_ok()
        {
            let launch = Launch { budget: 10_000, ..make_launch(1, THREAD_COUNT) };
            let fault = run_kernel(&image, "k", launch, &[0; 512], &mut [0; 2048]).fault;
            prop_assert!(fault.is_none_or(|fault| fault.ptx_line == 2));
        }
    }
}
