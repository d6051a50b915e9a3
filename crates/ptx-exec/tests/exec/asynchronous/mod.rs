//! Tests of mbarriers, asynchronous copies and clusters.

mod hazards;
mod malformed;
mod recorded;
mod scheduling;

use cutape_ptx::Image;
use cutape_ptx_exec::{AccessReport, Launch, LaunchResult};

use super::{INPUT_ADDRESS, build_module, make_launch, run_instrumented};

const DECLARATIONS: &str =
    ".shared .align 128 .b8 tile[1024]; .shared .align 8 .b64 barriers[2]; .shared .u32 flag;";
/// `own` points to the thread's 16 bytes of the tile, and `other` to those of the same lane in the other warp.
/// `source` points to 16 bytes of the input. `leader` is true in thread 0.
const SETUP: &str = ".reg .b32 own, other, rank, remote, remote_barrier, attempt; .reg .b64 source; .reg .pred leader, q; \
    mov.u32 a, tile; mad.lo.u32 own, thread, 16, a; xor.b32 b, thread, 32; mad.lo.u32 other, b, 16, a; \
    mad.wide.u32 source, thread, 16, in; setp.eq.u32 leader, thread, 0;";
/// The words that a test body can use as abbreviations.
const MACROS: [(&str, &str); 8] = [
    ("INITIALIZE", "@leader mbarrier.init.shared.b64 [barriers],"),
    ("EXPECT", "@leader mbarrier.arrive.expect_tx.shared.b64 _, [barriers],"),
    ("WAIT", "{ retry: mbarrier.try_wait.parity.shared.b64 q, [barriers], 0; @!q bra retry; }"),
    ("BULK_LOAD", "cp.async.bulk.shared::cluster.global.COMPLETE"),
    ("BULK_STORE", "cp.async.bulk.global.shared::cta.bulk_group"),
    ("COMPLETE", "mbarrier::complete_tx::bytes"),
    (
        "MAP_PEER",
        "mov.u32 rank, %cluster_ctarank; xor.b32 a, rank, 1; mapa.shared::cluster.u32 remote, own, a; \
         mov.u32 b, barriers; mapa.shared::cluster.u32 remote_barrier, b, a;",
    ),
    ("CLUSTER_SYNC", "barrier.cluster.arrive; barrier.cluster.wait;"),
];
const THREAD_COUNT: u32 = 64;
/// The input has the byte `i % 251 + 1` at offset `i`, and its bytes from this offset are unwritten.
const WRITTEN_INPUT_SIZE: u64 = 1024;

fn build_image(body: &str) -> Image {
    let body = MACROS.iter().fold(body.to_owned(), |body, (name, text)| body.replace(name, text));
    build_module(DECLARATIONS, &format!("{SETUP} {body}"))
}

/// Two clusters of two blocks of two warps.
fn make_cluster_launch() -> Launch<'static> {
    Launch { cluster: Some([2, 1, 1]), ..make_launch(4, THREAD_COUNT) }
}

/// Returns the result, the report and one output word per thread.
fn run_body(body: &str, launch: Launch<'_>) -> (LaunchResult, AccessReport, Vec<u32>) {
    let input: Vec<_> = (0..2 * WRITTEN_INPUT_SIZE).map(|offset| (offset % 251 + 1) as u8).collect();
    let mut output = vec![0; (4 * launch.grid[0] * THREAD_COUNT) as usize];
    let unwritten = INPUT_ADDRESS + WRITTEN_INPUT_SIZE..INPUT_ADDRESS + 2 * WRITTEN_INPUT_SIZE;
    let (result, report) =
        run_instrumented(&build_image(body), "k", launch, (&input, &mut output), &[unwritten]);
    (result, report, output.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect())
}
