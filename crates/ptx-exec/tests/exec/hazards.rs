//! Tests that each hazard is reported, and that its corrected version is not.

use cutape_ptx_exec::Hazard;

use super::{INPUT_ADDRESS, build_module, make_launch, run_instrumented};

const DECLARATIONS: &str = r#".file 1 "k.cu" .shared .align 16 .b8 tile[1024]; .shared .u32 lock;"#;
/// `tile_word` points to the thread's word of the tile, `next_lane` to that of the adjacent lane, and
/// `next_warp` to that of the same lane in the other warp.
const SETUP: &str = ".reg .b32 tile_word, next_lane, next_warp, c, e; .reg .pred q; mov.u32 tile_word, tile; \
    mad.lo.u32 tile_word, thread, 4, tile_word; xor.b32 next_lane, tile_word, 4; \
    xor.b32 next_warp, tile_word, 128;";

/// Runs two blocks of two warps. Only the first 20 bytes of `in` have been written.
fn find_hazards(body: &str) -> Vec<Hazard> {
    let (image, unwritten) =
        (build_module(DECLARATIONS, &format!("{SETUP} {body}")), INPUT_ADDRESS + 20..INPUT_ADDRESS + 64);
    let (result, report) =
        run_instrumented(&image, "k", make_launch(2, 64), (&[0; 64], &mut [0; 512]), &[unwritten]);
    assert_eq!(result.fault, None, "{body}");
    report.hazards
}

/// Each body contains `(incorrect|correct)`. Asserts that the first variant has a hazard that satisfies
/// `is_expected`, and that the second has none.
pub fn check_variants_with(
    find_hazards: fn(&str) -> Vec<Hazard>,
    bodies: &[&str],
    is_expected: fn(&Hazard) -> bool,
) {
    for body in bodies {
        let [before, incorrect, correct, after] = body.split(['(', '|', ')']).collect::<Vec<_>>()[..] else {
            panic!("{body}")
        };
        let hazards = find_hazards(&[before, incorrect, after].concat());
        assert!(hazards.iter().any(is_expected), "{body}: {hazards:?}");
        assert_eq!(find_hazards(&[before, correct, after].concat()), [], "{body}");
    }
}

fn check_variants(bodies: &[&str], is_expected: fn(&Hazard) -> bool) {
    check_variants_with(find_hazards, bodies, is_expected);
}

#[test]
fn shared_memory_races_are_detected() {
    let bodies = [
        "st.shared.u32 [tile_word], index; (|bar.sync 0;) ld.shared.u32 a, [next_warp]; st.u32 [address], a;",
        "st.shared.u32 [tile_word], 0; bar.sync 0; ld.shared.u32 a, [next_warp]; \
            (|bar.sync 0;) st.shared.u32 [tile_word], 1;",
        "st.shared.u32 [tile], (thread|block);",
        "(|st.shared.u32 [tile], 7;) setp.eq.u32 p, thread, 9; @p st.shared.u32 [tile], 7;
            ld.shared.u32 a, [tile]; st.u32 [address], a;",
        "mov.u32 a, tile; add.u32 a, a, thread; (and.b32 a, a, -2;|) st.shared.u8 [a], thread;",
        "cvta.shared.u64 d, tile; st.shared.u32 [tile_word], 1; \
            (|bar.red.or.pred q, 0, p;) ld.v2.u32 {a, b}, [d];
            st.u32 [address], b;",
        // Warps.
        "st.shared.u32 [tile_word], index; (activemask.b32 a|bar.warp.sync -1); \
            ld.shared.u32 a, [next_lane]; st.u32 [address], a;",
        "st.shared.u32 [tile_word], index; bar.warp.sync -1; ld.shared.u32 a, [(next_warp|next_lane)]; \
            st.u32 [address], a;",
        "st.shared.u32 [tile_word], index; \
            (|shfl.sync.bfly.b32 a, thread, 1, 31, -1;) ld.shared.u32 a, [next_lane]; st.u32 [address], a;",
        "st.shared.u32 [tile_word], index; and.b32 a, thread, (1; shl.b32 a, 0x55555555, a|30; \
            shl.b32 a, 3, a);
            bar.warp.sync a; ld.shared.u32 a, [next_lane]; st.u32 [address], a;",
        "st.shared.u32 [tile_word], index; and.b32 a, thread, 1; setp.eq.u32 p, a, 0;
            (|@p bar.warp.sync -1; @!p bar.warp.sync -1;) ld.shared.u32 a, [next_lane]; st.u32 [address], a;",
        // Happens-before is transitive across groups of lanes.
        "st.shared.u32 [tile_word], index; setp.lt.u32 p, thread, 2; \
            (|@p bar.warp.sync 3;) sub.u32 a, thread, 1;
            setp.lt.u32 p, a, 2; @p bar.warp.sync 6; setp.ne.u32 p, thread, 2; @p ret;
            ld.shared.u32 a, [tile]; st.u32 [address], a;",
        // A barrier orders only the threads that wait at it.
        "st.shared.u32 [tile_word], index; setp.lt.u32 p, thread, 32; @p bar.arrive 1, 64; @!p bar.sync 1, 64;
            (|@p ret;) ld.shared.u32 a, [next_warp]; st.u32 [address], a;",
        // Atomics.
        "st.shared.u32 [tile_word], 0; (|bar.sync 0;) red.shared.add.u32 [next_warp], 1; \
            red.shared.add.u32 [next_lane], 1;",
        "setp.eq.u32 p, thread, 0; @p st.shared.u32 [lock], 0; @p st.shared.u32 [tile], 0; bar.sync 0;
            (|spin: atom.shared.cas.b32 a, [lock], 0, 1; setp.ne.u32 p, a, 0; @p bra spin;)
            ld.shared.u32 a, [tile]; add.u32 a, a, 1; st.shared.u32 [tile], a; \
            atom.shared.exch.b32 a, [lock], 0;",
        "st.shared.u32 [tile_word], 0; bar.sync 0; st(|.volatile).shared.u32 [tile_word], thread;
            ld.volatile.shared.u32 a, [next_lane]; st.u32 [address], a;",
    ];
    check_variants(&bodies, |hazard| matches!(hazard, Hazard::SharedRace { .. }));
}

#[test]
fn unwritten_reads_are_detected() {
    let bodies = [
        "ld.u32 a, [in+(20|16)]; add.u32 a, a, 1; st.u32 [address], a;",
        "ld.u32 a, [in+20]; (st.u32 [address], a;|)",
        "ld.u32 a, [in+20]; setp.eq.u32 p, a, 0; (|setp.eq.u32 q, thread, 99; and.pred p, p, q;) @p ret;",
        "ld.u32 a, [in+20]; setp.lt.u32 p, index, (127|128); selp.b32 a, 0, a, p; st.u32 [address], a;",
        // Padding.
        "ld.u64 d, [in+(24|16)]; st.u64 [out], d;",
        "ld.v4.u32 {a, b, c, e}, [in+(32|16)]; st.v4.u32 [out], {a, b, c, e};",
        "ld.v4.u32 {a, b, c, e}, [in+16]; st.u32 [address], (b|a);",
        // Bit fields.
        "ld.u32 a, [in+20]; and.b32 a, a, 0xffff0000; (|or.b32 a, a, thread;) st.u32 [address], a;",
        "ld.u32 a, [in+20]; and.b32 a, a, -256; or.b32 a, a, 7; and.b32 a, a, (511|255); add.u32 a, a, 1; \
            st.u32 [address], a;",
        "ld.u32 a, [in+20]; bfi.b32 a, thread, a, 8, 8; bfe.u32 a, a, (9|8), 8; setp.eq.u32 p, a, 0; @p ret;",
        "ld.u32 a, [in+20]; or.b32 a, a, 0xff000000; shr.u32 a, a, (23|24); setp.eq.u32 p, a, 0; @p ret;",
        "ld.u64 d, [in+24]; shl.b64 d, d, 32; mov.b64 {a, b}, d; st.u32 [address], (b|a);",
        "ld.u32 a, [in+20]; shl.b32 a, 1, a; (|mov.u32 a, 0;) and.b32 a, a, 1; st.u32 [address], a;",
        "ld.shared.u32 a, [tile_word]; and.b32 a, a, -256; \
            (|or.b32 a, a, thread;) st.shared.u32 [tile_word], a;
            ld.shared.u32 b, [tile_word]; st.u32 [address], b;",
        // Shared memory and shuffles propagate taint.
        "(|st.shared.u32 [tile_word], 0; bar.sync 0;) ld.shared.u32 a, [next_warp]; st.u32 [address], a;",
        "setp.eq.u32 p, block, 0; (@p|) st.shared.u32 [tile_word], 0; ld.shared.u32 a, [tile_word]; \
            st.u32 [address], a;",
        "(|st.shared.u32 [tile_word], 0; bar.sync 0;) red.shared.add.u32 [next_warp], 1;",
        "ld.u32 a, [in+20]; st.shared.u32 [tile_word], a; bar.sync 0; ld.shared.u32 b, [next_warp]; \
            (st.u32 [address], b;|)",
        "setp.eq.u32 p, thread, 3; ld.u32 a, [in+20]; @p mov.u32 a, 0; shfl.sync.idx.b32 a, a, (4|3), 31, -1;
            @p st.u32 [address], a;",
    ];
    check_variants(&bodies, |hazard| matches!(hazard, Hazard::UnwrittenRead(_)));
}

#[test]
fn launch_may_read_its_own_writes() {
    let output_range = super::OUTPUT_ADDRESS..super::OUTPUT_ADDRESS + 512;
    let count_hazards = |body: &str| {
        let unwritten = std::slice::from_ref(&output_range);
        run_instrumented(&build_module("", body), "k", make_launch(2, 64), (&[], &mut [0; 512]), unwritten)
            .1
            .hazards
            .len()
    };
    assert_eq!(count_hazards("st.u32 [address], 1; ld.u32 a, [address]; red.add.u32 [out], a;"), 0);
    assert_eq!(count_hazards("ld.u32 a, [address]; st.u32 [address], a;"), 1);
    assert_eq!(count_hazards("ld.u32 a, [address]; and.b32 a, a, -256; st.u32 [address], a;"), 0);
    assert_eq!(count_hazards("red.add.u32 [out], 1;"), 1);
}

#[test]
fn hazard_messages() {
    let body = ".loc 1 7 0 st.shared.u32 [tile_word], index;
        .loc 1 8 0 ld.shared.u32 a, [next_warp]; st.u32 [address], a;
        ld.shared.u32 a, [next_lane]; st.u32 [address], a;
        .loc 1 9 0 ld.global.u16 h, [in+30]; st.u16 [address], h;";
    insta::assert_snapshot!(
        find_hazards(body).iter().map(|hazard| format!("{hazard}\n")).collect::<String>()
    );
}
