use std::collections::HashMap;

use cutape_inspect::diff::{ComparisonScope, compare_traces};
use cutape_trace::Trace;
use fastrand::Rng;
use insta::assert_snapshot;

use crate::support::{Fixture, PIPELINE};

#[test]
fn differences_are_explained() {
    let fixture = Fixture::with_trace(PIPELINE);
    let changes = [
        ("0x40490fdb", "0x40490fdc"),
        ("grid_x:2 grid_y:1", "grid_x:1 grid_y:2"),
        ("params:['mem#1'", "params:['mem#10'"),
        ("0000803f000000c0", "0000803f000000c1"),
        ("2 cuStreamWaitEvent stream:'stream#2' event:'event#1' flags:0", ""),
        ("2 cuStreamSynchronize stream:'stream#2'", "2 cuCtxSynchronize"),
        ("| status:1", ""),
        ("| status:1", "| status:1\n3 cuInit flags:0"),
        ("0e0f", "0e0e"),
    ];
    let mut transcripts = Vec::from(changes.map(|(old, new)| {
        fixture.write_trace("b", &[&PIPELINE.replace(old, new)]);
        fixture.get_transcript("diff -C 1 a b")
    }));
    transcripts.push(fixture.get_transcript("diff --no-results a b"));
    fixture.write_trace("b", &["1 cuInit flags:0", PIPELINE]);
    transcripts.extend(["diff a b", "diff b a", "diff a nothing"].map(|args| fixture.get_transcript(args)));
    assert_snapshot!(transcripts.join("\n"));
}

#[test]
fn pinned_writes_are_compared_whichever_call_logs_them() {
    let host_write = "| writes:[{'at':'mem#1','hex':'01'}]";
    let format_calls = |poll: &str, wait: &str| {
        format!("1 cuStreamQuery stream:null {poll}\n1 cuStreamSynchronize stream:null {wait}")
    };
    let fixture = Fixture::with_trace(&format_calls(host_write, ""));
    fixture.write_trace("b", &[&format_calls("| status:600", host_write)]);
    fixture.run_ok("diff a b");
    fixture.write_trace("b", &[&format_calls(&host_write.replace("01", "02"), "")]);
    assert_eq!(fixture.run("diff a b").status, 1);
}

#[test]
fn calls_after_the_driver_has_shut_down_are_ignored() {
    let format_calls = |library: u32| {
        format!(
            "1 cuInit flags:0\n1 cuLibraryUnload module:'library#{library}' | status:'CUDA_ERROR_DEINITIALIZED'\n"
        )
    };
    let fixture = Fixture::with_trace(&format_calls(1));
    fixture.write_trace("b", &[&(format_calls(2) + &format_calls(3).replace("1 cuInit flags:0\n", ""))]);
    fixture.run_ok("diff a b");
}

#[test]
fn library_cleanup_at_exit_is_ignored() {
    let retain = "1 cuDevicePrimaryCtxRetain context:'context#1' device:0";
    let load = "1 cuModuleLoadData module:'module#1' image:{'text':'x'}";
    let release = "cuDevicePrimaryCtxRelease_v2 device:0";
    let fixture = Fixture::with_trace(&format!(
        "{retain}\n{retain} | nested:true\n{load} | nested:true\n1 {release}
        2 cuModuleUnload module:'module#1'\n2 {release} | status:4"
    ));
    fixture.write_trace("b", &[&format!("{retain}\n1 {release}")]);
    fixture.run_ok("diff a b");
    fixture.write_trace("b", &[retain]);
    assert_eq!(fixture.run("diff a b").status, 1);
}

/// Generates the calls of each thread. `<KIND OWNER>` is a placeholder for an object. Thread 0 creates its
/// objects before any thread uses them.
fn generate_program(random: &mut Rng) -> Vec<Vec<String>> {
    let generate_thread = |(id, seed): (usize, u64)| {
        // Threads with equal seeds make identical calls.
        let random = &mut Rng::with_seed(seed);
        let mut calls = vec![
            "cuDevicePrimaryCtxRetain context:'<context all>' device:0".into(),
            format!("cuStreamCreate stream:'<stream {id}>' flags:1"),
            format!("cuMemAlloc_v2 ptr:'<mem {id}a>' size:64"),
            format!("cuMemAlloc_v2 ptr:'<mem {id}b>' size:64"),
        ];
        for _ in 0..random.usize(2..8) {
            let [dst, src] =
                [(); 2].map(|()| format!("<mem {}{}>", [0, id][random.usize(..2)], random.char('a'..='b')));
            calls.push(match random.u8(..4) {
                0 => format!("cuMemcpyDtoDAsync_v2 dst:'{dst}' src:'{src}+8' size:8 stream:'<stream {id}>'"),
                1 => format!("cuMemcpyHtoD_v2 dst:'{dst}' src:'host' size:8 | reads:[{{'hex':'{:016}','pointers':[[0,'{src}']],'raw_hash':'RAW'}}]", 0),
                2 => format!("cuMemsetD8Async dst:'{dst}' value:1 width:8 stream:'<stream {id}>'"),
                _ => format!("cuMemGetInfo_v2 free:FREE total:9\nTHREAD cuStreamSynchronize stream:'<stream {id}>'"),
            });
        }
        calls
    };
    (0..random.usize(1..5)).map(|id| (id, random.u64(..6))).map(generate_thread).collect()
}

/// Generates one run of `program`, with random interleaving, object numbers and irrelevant calls.
fn generate_run(program: &[Vec<String>], random: &mut Rng) -> String {
    let mut remaining: Vec<_> = program.iter().map(|calls| calls.iter()).collect();
    let (mut text, mut numbers, mut last_number) = (String::new(), HashMap::new(), random.u32(..9));
    let mut get_number = |name: &str, random: &mut Rng| {
        last_number += random.u32(1..3);
        numbers.entry(name.to_owned()).or_insert(last_number).to_string()
    };
    while let Some(id) =
        random.choice((0..remaining.len()).filter(|id| remaining[*id].len() > 0).collect::<Vec<_>>())
    {
        let is_set_up = program[0].len() - remaining[0].len() >= 4;
        let id = if is_set_up || remaining[id].len() + 4 > program[id].len() { id } else { 0 };
        let mut lines = format!("THREAD {}\n", remaining[id].next().unwrap());
        for _ in 0..random.usize(1..4) {
            lines += &format!("THREAD cuCtxGetCurrent context:'<context all>' | count:{}\n", random.u8(1..));
            let noise = [
                "cuStreamQuery stream:null | status:600",
                "cuMemAlloc_v2 ptr:'mem#999' size:1 | nested:true",
            ];
            lines += &noise.get(random.usize(..4)).map_or(String::new(), |noise| format!("THREAD {noise}\n"));
        }
        for fragment in lines.split('<') {
            let (name, rest) =
                fragment.split_once('>').map_or((None, fragment), |(name, rest)| (Some(name), rest));
            text.extend(
                name.map(|name| format!("{}#{}", name.split(' ').next().unwrap(), get_number(name, random))),
            );
            text += &rest.replace("THREAD", &get_number(&id.to_string(), random));
        }
        text = text
            .replace("RAW", &format!("{:032x}", random.u128(..)))
            .replace("FREE", &random.u32(..).to_string());
    }
    text
}

#[test]
fn only_a_change_to_the_program_is_a_difference() {
    let fixture = Fixture::with_trace("");
    let has_difference = |programs: [&[Vec<Vec<String>>]; 2], random: &mut Rng| {
        let [a, b] = [0, 1].map(|trace_index| {
            let mut runs: Vec<_> =
                programs[trace_index].iter().map(|program| generate_run(program, random)).collect();
            random.shuffle(&mut runs);
            fixture
                .write_trace(["a", "b"][trace_index], &runs.iter().map(String::as_str).collect::<Vec<_>>());
            Trace::open(&fixture.get_path(["a", "b"][trace_index])).unwrap()
        });
        compare_traces([Some(&a), Some(&b)], ComparisonScope::CallsAndResults, 3).unwrap().is_some()
    };
    for seed in 0..80 {
        let random = &mut Rng::with_seed(seed);
        let processes: Vec<_> = (0..random.usize(1..3)).map(|_| generate_program(random)).collect();
        assert!(!has_difference([&processes, &processes], random), "seed {seed}");

        let mut changed = processes.clone();
        let thread = random.usize(..changed[0].len());
        let calls = &mut changed[0][thread];
        let index = random.usize(4..calls.len());
        match (random.u8(..3), calls[index].clone()) {
            (0, call) if call.contains("a>") => calls[index] = call.replacen("a>", "b>", 1),
            (1, call) => calls.insert(index, call),
            _ => drop(calls.remove(index)),
        }
        assert!(has_difference([&processes, &changed], random), "seed {seed}");
    }
}
