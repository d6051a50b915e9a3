//! Tests of when copies complete, of faults, deadlocks and timeouts, and of clusters as the unit of parallel work.

use cutape_ptx_exec::{FaultKind, Launch};

use super::{make_cluster_launch, run_body};

const TEST: &str = "mbarrier.test_wait.parity.shared.b64 q, [barriers], 0;";

#[test]
fn copies_complete_at_their_wait() {
    let copy = "st.shared.u32 [own], 7; cp.async.ca.shared.global [own], [in], 4; cp.async.commit_group;";
    for (pending_count, expected) in [(1, 7), (0, 0x0403_0201)] {
        let body = format!(
            "{copy} cp.async.wait_group {pending_count}; ld.shared.u32 a, [own]; st.u32 [address], a;"
        );
        assert_eq!(run_body(&body, make_cluster_launch()).2, [expected; 256]);
    }
    let store =
        "@!leader exit; st.shared.u32 [own], 7; BULK_STORE [address], [own], 16; cp.async.bulk.commit_group;";
    for (wait, expected) in [("wait_group.read", 0), ("wait_group", 7)] {
        let body = format!("{store} cp.async.bulk.{wait} 0; ld.u32 a, [address]; st.u32 [address+16], a;");
        let words = run_body(&body, make_cluster_launch()).2;
        assert_eq!([words[0], words[4]], [7, expected]);
    }
}

#[test]
fn bulk_copies_have_exact_footprints() {
    let body = "@!leader exit; INITIALIZE 1; EXPECT 48; BULK_LOAD [tile], [in+16], 48, [barriers]; WAIT \
        BULK_STORE [out+32], [tile], 32; cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [out+128], [tile], 16;";
    let footprints = run_body(body, make_cluster_launch()).1.footprints;
    let ranges = [&footprints[0].read, &footprints[1].written, &footprints[1].atomic_written];
    assert_eq!(ranges.map(|ranges| ranges.iter().collect::<Vec<_>>()).concat(), [16..64, 32..64, 128..144]);
}

#[test]
fn deadlocks_are_prompt() {
    let bodies = [
        "INITIALIZE 65; bar.sync 0; mbarrier.arrive.shared.b64 _, [barriers]; WAIT".into(),
        "INITIALIZE 1; bar.sync 0; EXPECT 64; @leader BULK_LOAD [tile], [in], 48, [barriers]; WAIT".into(),
        "INITIALIZE 1; bar.sync 0; EXPECT 32; @leader BULK_LOAD [tile], [in], 48, [barriers]; @!leader bra next; WAIT next: bar.sync 0;".into(),
        // A loop with a backoff, in a kernel whose blocks may poll.
        format!("atom.exch.b32 a, [out], 0; INITIALIZE 1; bar.sync 0; retry: {TEST} mov.u64 d, %globaltimer; nanosleep.u32 99; @!q bra retry; st.u64 [out], d;"),
        "MAP_PEER INITIALIZE 1; CLUSTER_SYNC setp.eq.u32 p, rank, 0; @p bra next; WAIT next: CLUSTER_SYNC".into(),
        "barrier.cluster.wait;".into(),
    ];
    let format_fault = |body: String| {
        let launch = Launch { budget: 100_000, ..make_cluster_launch() };
        format!("{}\n", run_body(&body, launch).0.fault.unwrap())
    };
    insta::assert_snapshot!(bodies.map(format_fault).concat());
}

#[test]
fn waits_that_can_end_are_not_deadlocks() {
    let bodies = [
        // A retry limit, and a deadline of one minute.
        format!(
            "mov.u32 attempt, 0; retry: {TEST} nanosleep.u32 9; add.u32 attempt, attempt, 1; setp.lt.u32 p, attempt, 2000; @p bra retry;"
        ),
        format!("retry: {TEST} mov.u64 d, %globaltimer; setp.lt.u64 p, d, 60000000000; @p bra retry;"),
        // The other threads poll for the thread that waits.
        format!(
            "@!leader bra retry; {TEST} st.volatile.shared.u32 [flag], 1; retry: ld.volatile.shared.u32 a, [flag]; setp.eq.u32 p, a, 0; @p bra retry;"
        ),
        // The last block ends the loop of the others.
        format!(
            "setp.eq.u32 p, block, 3; @p st.volatile.u32 [out], 5; retry: {TEST} ld.volatile.u32 a, [out]; setp.eq.u32 p, a, 0; @p bra retry;"
        ),
    ];
    for body in bodies {
        let body = format!(
            "INITIALIZE 1; @leader st.shared.u32 [flag], 0; bar.sync 0; {body} st.volatile.u32 [address], 5;"
        );
        let (result, _, words) = run_body(&body, make_cluster_launch());
        assert_eq!((result.fault, words), (None, vec![5; 256]), "{body}");
    }
}

#[test]
fn access_to_an_exited_block_faults() {
    let body = "MAP_PEER st.shared.u32 [own], index; CLUSTER_SYNC ld.shared::cluster.u32 a, [remote]; st.u32 [address], a;";
    let fault = run_body(body, make_cluster_launch()).0.fault.unwrap();
    assert!(matches!(fault.kind, FaultKind::ExitedBlockAccess { rank: 0, .. }), "{fault}");
    assert_eq!(fault.block, [1, 0, 0]);
}

/// A GPU does not detect the first five of these mistakes, whose behavior is undefined.
#[test]
fn fault_messages() {
    let bodies = [
        "@leader mbarrier.arrive.noComplete.shared.b64 d, [barriers], 2;",
        "mbarrier.expect_tx.shared.b64 [barriers], 1048575;",
        "cp.async.ca.shared.global [own], [source], 8, thread;",
        "BULK_LOAD [tile], [in], 24, [barriers];",
        "st.async.shared::cluster.COMPLETE.u32 [remote], index, [barriers];",
        "mbarrier.arrive.shared.b64 _, [barriers];",
        "mbarrier.arrive.shared.b64 _, [barriers+8];",
        "BULK_LOAD.multicast::cluster [tile], [in], 16, [barriers], 4;",
        "ld.shared.u32 a, [remote];",
        "ld.shared::cluster.u32 a, [own+0x2000000];",
        "barrier.cluster.arrive; barrier.cluster.arrive;",
        "red.shared::cluster.add.noftz.f16x2 [remote], index;",
    ];
    let format_fault = |body| {
        let result =
            run_body(&format!("MAP_PEER INITIALIZE 2; CLUSTER_SYNC {body}"), make_cluster_launch()).0;
        format!("{}\n", result.fault.unwrap().kind)
    };
    insta::assert_snapshot!(bodies.map(format_fault).concat());
}

#[test]
fn clusters_run_on_several_host_threads() {
    let body = "MAP_PEER mov.u32 attempt, 0; mov.u32 b, index; again: st.shared.u32 [own], b; CLUSTER_SYNC \
        ld.shared::cluster.u32 a, [remote]; mad.lo.u32 b, b, 3, a; CLUSTER_SYNC \
        add.u32 attempt, attempt, 1; setp.lt.u32 p, attempt, 100; @p bra again; st.u32 [address], b;";
    let [serial, parallel] = [1, 3].map(|host_thread_count| {
        run_body(body, Launch { grid: [240, 1, 1], host_thread_count, ..make_cluster_launch() })
    });
    assert!(serial == parallel);
    let step = |[own, peer]: [u32; 2], _| {
        [own.wrapping_mul(3).wrapping_add(peer), peer.wrapping_mul(3).wrapping_add(own)]
    };
    let expected: Vec<_> = (0..240 * 64).map(|index| (0..100).fold([index, index ^ 64], step)[0]).collect();
    assert_eq!((serial.0.fault, serial.1.hazards, serial.2), (None, vec![], expected));
}

#[test]
fn invalid_cluster_dimensions_are_rejected() {
    for cluster in [[0, 1, 1], [3, 1, 1], [1, 2, 1], [32, 1, 1]] {
        let launch = Launch { grid: [32, 1, 1], cluster: Some(cluster), ..make_cluster_launch() };
        assert_eq!(run_body("", launch).0.fault.unwrap().kind, FaultKind::InvalidLaunch);
    }
}
