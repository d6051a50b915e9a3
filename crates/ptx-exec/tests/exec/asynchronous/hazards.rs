//! Tests that a kernel that omits a wait or a barrier is reported, and that its corrected version is not.

use cutape_ptx_exec::Hazard;

use super::{make_cluster_launch, run_body};

const USE_OWN: &str = "ld.shared.u32 a, [own]; st.u32 [address], a;";
const USE_OTHER: &str = "ld.shared.u32 a, [other]; st.u32 [address], a;";

fn find_hazards(body: &str) -> Vec<Hazard> {
    let body = body.replace("USE_OWN", USE_OWN).replace("USE_OTHER", USE_OTHER);
    let (result, report, _) = run_body(&body, make_cluster_launch());
    assert_eq!(result.fault, None, "{body}");
    report.hazards
}

fn check_variants(bodies: &[&str], is_expected: fn(&Hazard) -> bool) {
    crate::hazards::check_variants_with(find_hazards, bodies, is_expected);
}

#[test]
fn missing_waits_are_detected() {
    let bodies = [
        "cp.async.cg.shared.global [own], [source], 16; (|cp.async.wait_all;) USE_OWN",
        "cp.async.cg.shared.global [own], [source], 16; (|cp.async.commit_group;) cp.async.wait_group 0; USE_OWN",
        "cp.async.ca.shared.global [own], [source], 4; cp.async.commit_group; cp.async.commit_group; cp.async.wait_group (2|1); USE_OWN",
        "cp.async.ca.shared.global [own], [source], 4; cp.async.commit_group; (|cp.async.wait_group 0;) bar.sync 0; USE_OTHER",
        "cp.async.ca.shared.global [own], [source], 4; (|cp.async.wait_all;) st.shared.u32 [own], 0;",
        "INITIALIZE 64; bar.sync 0; cp.async.ca.shared.global [own], [source], 8; (mbarrier.arrive.shared.b64 _,|cp.async.mbarrier.arrive.noinc.shared.b64) [barriers]; WAIT USE_OTHER",
        "INITIALIZE 1; bar.sync 0; EXPECT 1024; @leader BULK_LOAD [tile], [in], 1024, [barriers]; (bar.sync 0;|WAIT) USE_OWN",
        "INITIALIZE 1; bar.sync 0; EXPECT (0|1024); @leader BULK_LOAD [tile], [in], 1024, [barriers]; WAIT USE_OWN",
        "INITIALIZE 1; bar.sync 0; EXPECT 1024; @leader BULK_LOAD [tile], [in], 1024, [barriers]; @!leader bra next; WAIT next: (|bar.sync 0;) USE_OWN",
        "st.shared.v4.u32 [own], {index, 1, 2, 3}; mad.wide.u32 d, block, 16, out; @leader BULK_STORE [d], [own], 16; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read (1|0); st.shared.u32 [own], -1;",
        "MAP_PEER INITIALIZE 1; EXPECT 256; CLUSTER_SYNC st.async.shared::cluster.COMPLETE.u32 [remote], index, [remote_barrier]; (CLUSTER_SYNC|WAIT) USE_OWN CLUSTER_SYNC",
    ];
    check_variants(&bodies, |hazard| matches!(hazard, Hazard::MissingWait { .. }));
}

#[test]
fn races_are_detected() {
    let bodies = [
        "cp.async.ca.shared.global [own], [source], 4; bar.sync 0; cp.async.wait_all; (|bar.sync 0;) USE_OTHER",
        "INITIALIZE 64; (|bar.sync 0;) mbarrier.arrive.shared.b64 _, [barriers];",
        "INITIALIZE 64; bar.sync 0; (|st.shared.u32 [own], index;) mbarrier.arrive.shared.b64 _, [barriers]; st.shared.u32 [own], index; WAIT USE_OTHER",
        "INITIALIZE 1; st.shared.u32 [own], 0; bar.sync 0; USE_OTHER (|bar.sync 0;) EXPECT 1024; @leader BULK_LOAD [tile], [in], 1024, [barriers]; WAIT",
        "st.shared.u32 [own], index; (|bar.sync 0;) mad.wide.u32 d, block, 32, out; @leader BULK_STORE [d], [tile], 32;",
        "MAP_PEER st.shared.u32 [own], index; (bar.sync 0;|CLUSTER_SYNC) ld.shared::cluster.u32 a, [remote]; st.u32 [address], a; CLUSTER_SYNC",
        "MAP_PEER CLUSTER_SYNC st.shared::cluster.u32 [remote], index; barrier.cluster.arrive; (USE_OWN|) barrier.cluster.wait; USE_OWN",
        "MAP_PEER INITIALIZE 64; CLUSTER_SYNC st.shared::cluster.u32 [remote], index; mbarrier.arrive.shared::cluster.b64 _, [(barriers|remote_barrier)]; WAIT USE_OTHER CLUSTER_SYNC",
    ];
    check_variants(&bodies, |hazard| matches!(hazard, Hazard::SharedRace { .. }));
}

#[test]
fn copies_of_unwritten_bytes_are_detected() {
    let bodies = [
        "cp.async.ca.shared.global [own], [source+(1024|0)], 4; cp.async.wait_all; USE_OWN",
        "INITIALIZE 1; bar.sync 0; EXPECT 1024; @leader BULK_LOAD [tile], [in+512], 1024, [barriers]; WAIT ld.shared.u32 a, [tile+(512|508)]; st.u32 [address], a;",
        "(|st.shared.u32 [own], index;) mad.wide.u32 d, block, 16, out; @leader BULK_STORE [d], [own], 16;",
    ];
    check_variants(&bodies, |hazard| matches!(hazard, Hazard::UnwrittenRead(_)));
}

#[test]
fn hazard_messages() {
    let bodies = [
        "INITIALIZE 1; bar.sync 0; EXPECT 1024; @leader BULK_LOAD [tile], [in], 1024, [barriers];\nUSE_OWN",
        "MAP_PEER CLUSTER_SYNC st.shared::cluster.u32 [remote], index;\nst.shared.u32 [own], -1; CLUSTER_SYNC",
    ];
    insta::assert_snapshot!(bodies.map(|body| format!("{}\n", find_hazards(body)[0])).concat());
}
