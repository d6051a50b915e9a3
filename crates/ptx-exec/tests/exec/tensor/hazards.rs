//! Tests that tensor-core instructions report races and unwritten values, and tolerate unused padding.

use cutape_ptx_exec::Hazard;

use super::run_variants;

fn check_variants(bodies: &[&str], is_expected: fn(&Hazard) -> bool) {
    for body in bodies {
        let (result, report) = run_variants(body);
        assert!(
            result.fault.is_none() && report.hazards.iter().any(is_expected),
            "{body}: {:?}",
            result.fault
        );
    }
}

#[test]
fn unwritten_elements_taint_only_dependent_results() {
    let bodies = [
        // Rows 8 to 15 of A are unwritten. They are in `d2` and `d3`.
        "wmma.load.a.sync.aligned.row.m16n16k16.bf16 A, [in], 16; MMA_F16; st.u32 [address], (d2|d1);",
        // The odd rows of the matrix are unwritten. They are the high halves of its transpose.
        "and.b32 x, lane, 1; setp.eq.u32 p, x, 0; @p FILL; LDMATRIX.x1.trans.shared.b16 {a0}, [own_row];
            and.b32 a0, a0, (0xffff0000|0xffff); setp.eq.u32 p, a0, 7; @p ret;",
        // The odd columns of B are unwritten. They are in `d1` and `d3`.
        "and.b32 x, lane, 4; setp.ne.u32 p, x, 0; @p ld.u32 b0, [in+256]; MMA_F16; st.u32 [address], (d3|d2);",
        // A zero absorbs an unwritten integer, but not an unwritten float, which may be a NaN.
        "ld.u32 a2, [in+256]; (MMA_F16|MMA_S8); st.u32 [address], d0;",
        "ld.u32 d1, [in+256]; MMA_F16; st.u32 [address], (d1|d0);",
        // The last 8 rows of A are unwritten.
        "setp.lt.u32 p, thread, 112; @p FILL; bar.sync 0; WGMMA; COMMIT; WAIT 0; st.u32 [address], (d2|d0);",
        "FILL; bar.sync 0; ld.u32 d0, [in+256];
            wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 D, A, descriptor, (1|0), 1, 1, 0;
            COMMIT; WAIT 0; st.u32 [address], d0;",
    ];
    check_variants(&bodies, |hazard| matches!(hazard, Hazard::UnwrittenRead(_)));
}

#[test]
fn races_with_tensor_accesses_are_detected() {
    let bodies = [
        "FILL; xor.b32 x, own_row, (512|16); LDMATRIX.x4.shared.b16 A, [x]; st.u32 [address], a3;",
        "mov.b32 d0, lane; stmatrix.sync.aligned.m8n8.x4.shared.b16 [own_row], D; xor.b32 x, own_row, (512|16);
            ld.shared.u32 x, [x]; st.u32 [address], x;",
        "FILL; (|bar.sync 0;) WGMMA; COMMIT; WAIT 0; st.u32 [address], d0;",
    ];
    check_variants(&bodies, |hazard| matches!(hazard, Hazard::SharedRace { .. }));
}
