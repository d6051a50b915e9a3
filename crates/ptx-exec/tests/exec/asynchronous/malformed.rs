//! Tests that no operand, and no order of operations, causes a panic.

use cutape_ptx_exec::{Bytes, InstrumentationOptions, Launch, Program, Region};
use proptest::prelude::*;
use proptest::sample::select;

use super::{build_image, make_cluster_launch};
use crate::{INPUT_ADDRESS, OUTPUT_ADDRESS, create_seeded_config};

/// In a template, `S` is a shared address, `M` an mbarrier, `G` a global address and `N` a number.
const TEMPLATES: &str = "\
    mbarrier.init.shared.b64 M,N|mbarrier.inval.b64 M|mbarrier.arrive.shared.b64 d,M,N|\
    mbarrier.arrive_drop.expect_tx.shared::cluster.b64 _,M,N|mbarrier.arrive.noComplete.b64 d,M,N|\
    mbarrier.expect_tx.shared.b64 M,N|mbarrier.complete_tx.shared::cluster.b64 M,N|mbarrier.test_wait.b64 p,M,d|\
    mbarrier.try_wait.parity.shared.b64 p,M,N,N|mbarrier.pending_count.b64 a,N|cp.async.ca.shared.global S,G,16,N|\
    cp.async.ca.shared.global S,G,N|cp.async.wait_all|cp.async.wait_group N|cp.async.mbarrier.arrive.shared.b64 M|\
    cp.async.mbarrier.arrive.noinc.b64 M|BULK_LOAD S,G,N,M|BULK_LOAD.multicast::cluster S,G,N,M,N|BULK_STORE G,S,N|\
    cp.async.bulk.shared::cluster.shared::cta.COMPLETE S,S,N,M|cp.async.bulk.commit_group|cp.async.bulk.wait_group.read N|\
    cp.reduce.async.bulk.global.shared::cta.bulk_group.inc.f64 G,S,N|cp.async.bulk.prefetch.L2.global G,N|\
    cp.reduce.async.bulk.shared::cluster.shared::cta.COMPLETE.max.f16 S,S,N,M|st.async.shared::cluster.COMPLETE.v2.u64 S,{d,d},M|\
    red.async.shared::cluster.COMPLETE.dec.u32 S,N,M|mapa.shared::cluster.u32 remote,remote,N|getctarank.u64 a,N|\
    barrier.cluster.arrive|barrier.cluster.wait|st.shared::cluster.u8 S,N|atom.shared::cluster.add.u32 a,S,N|@leader exit";
const OPERANDS: [(char, &str); 4] = [
    ('S', "[own] [own] [remote] [remote] [tile] [tile+1040] [remote+4] [thread] [address] a"),
    (
        'M',
        "[barriers] [barriers] [barriers] [remote_barrier] [remote_barrier] [own] [barriers+4] [d] [k] {a,b}",
    ),
    ('G', "[source] [source] [in] [out] [out] [address] [in-16] [d] [tile] 4"),
    ('N', "0 0 1 1 3 16 16 1024 thread thread -1 -16 1048575 2147483648 d p [a]"),
];

fn generate_instruction() -> impl Strategy<Value = String> {
    (select(TEMPLATES.split('|').collect::<Vec<_>>()), any::<[u8; 20]>(), any::<bool>()).prop_map(
        |(template, choices, is_guarded)| {
            let (form, operands) = template.split_once(' ').unwrap_or((template, ""));
            let choose_operand = |(character, choice): (char, u8)| match OPERANDS
                .iter()
                .find(|(kind, _)| *kind == character)
            {
                Some((_, list)) => list.split(' ').cycle().nth(choice.into()).unwrap().to_owned(),
                None => character.into(),
            };
            let operands: String = operands.chars().zip(choices).map(choose_operand).collect();
            format!("{} {form} {operands};", if is_guarded && form != "@leader" { "@leader" } else { "" })
        },
    )
}

proptest! {
    #![proptest_config(create_seeded_config(3000))]

    #[test]
    fn malformed_operands_never_panic(instructions in prop::collection::vec(generate_instruction(), 1..4)) {
        let image = build_image(&format!("MAP_PEER INITIALIZE 100; CLUSTER_SYNC {} CLUSTER_SYNC", instructions.concat()));
        let Ok(program) = Program::compile(&image, "k") else { return Ok(()) };
        let (params, mut output) = ([INPUT_ADDRESS, OUTPUT_ADDRESS, 0].map(u64::to_le_bytes).concat(), [0; 1024]);
        let mut memory = [
            Region { base: INPUT_ADDRESS, bytes: Bytes::ReadOnly(&[1; 1024]) },
            Region { base: OUTPUT_ADDRESS, bytes: Bytes::Writable(&mut output) },
        ];
        let launch = Launch { params: &params, grid: [2, 1, 1], ..make_cluster_launch() };
        program.run_instrumented(&launch, &mut memory, &InstrumentationOptions::default());
    }
}
