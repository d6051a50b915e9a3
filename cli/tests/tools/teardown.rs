//! `diff` ignores the order of independent frees and destroys.

use cutape_inspect::diff::{ComparisonScope, compare_traces};
use cutape_trace::Trace;
use fastrand::Rng;
use insta::assert_snapshot;

use crate::support::Fixture;

const SETUP_CALLS: &str = "
    1 cuDevicePrimaryCtxRetain context:'context#1' device:0
    1 cuCtxSetCurrent context:'context#1'
    1 cuStreamCreate stream:'stream#1' flags:1
    1 cuStreamCreate stream:'stream#2' flags:1
";

/// The calls that create an object and those that drop it.
struct Entry {
    creation: String,
    drop: Vec<String>,
}

/// Generates an entry of a hash map. `has_pools` selects how a wrapper library such as cudarc frees a buffer.
fn generate_entry(number: usize, has_pools: bool, random: &mut Rng) -> Entry {
    let (creation, drop) = match random.u8(..if has_pools { 6 } else { 1 }) {
        0 => (
            "cuMemAlloc_v2 ptr:'mem#N' size:8",
            "cuStreamSynchronize stream:'stream#1'; cuMemFree_v2 ptr:'mem#N'",
        ),
        1 => ("cuModuleLoadData module:'module#N' image:{'text':'x'}", "cuModuleUnload module:'module#N'"),
        2 => ("cuStreamCreate stream:'stream#N' flags:0", "cuStreamDestroy_v2 stream:'stream#N'"),
        3 => ("cublasCreate_v2 handle:'blas#N'", "cublasDestroy_v2 handle:'blas#N'"),
        _ => (
            "cuMemAllocAsync ptr:'mem#N' size:8 stream:'stream#1'; cuEventCreate event:'event#N' flags:2; \
            cuMemsetD8Async dst:'mem#N' value:0 width:8 stream:'stream#S'; cuEventRecord event:'event#N' stream:'stream#S'",
            "cuStreamWaitEvent stream:'stream#1' event:'event#N' flags:0; cuMemFreeAsync ptr:'mem#N' stream:'stream#1'; \
            cuEventDestroy_v2 event:'event#N'",
        ),
    };
    let drop =
        if has_pools { drop.trim_start_matches("cuStreamSynchronize stream:'stream#1'; ") } else { drop };
    let stream = format!("#{}", random.u8(1..=2));
    let [creation, drop] =
        [creation, drop].map(|calls| calls.replace("#N", &format!("#{number}")).replace("#S", &stream));
    Entry {
        creation: format!("1 {}\n", creation.replace("; ", "\n1 ")),
        drop: drop.split("; ").map(String::from).collect(),
    }
}

/// Formats a run in which `thread` makes the calls `drops`, each after the call `prefix`.
fn format_run(entries: &[Entry], drops: &[String], thread: u8, prefix: &str) -> String {
    let creations: String = entries.iter().map(|entry| &*entry.creation).collect();
    let drops: String = drops.iter().map(|call| format!("{thread} {prefix}\n{thread} {call}\n")).collect();
    format!(
        "{SETUP_CALLS}{creations}{thread} cuCtxSetCurrent context:'context#1'\n{thread} cuCtxSynchronize\n{drops}
        {thread} cuMemAlloc_v2 ptr:'mem#99' size:1\n{thread} cuMemFree_v2 ptr:'mem#99'"
    )
}

#[test]
fn only_the_order_of_independent_frees_is_ignored() {
    let fixture = Fixture::with_trace("");
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let (has_pools, thread) = (random.u8(..4) > 0, random.u8(1..=2));
        let prefix =
            ["cuCtxGetCurrent context:'context#1'", "cuCtxSetCurrent context:'context#1'"][random.usize(..2)];
        let entries =
            Vec::from_iter((3..random.usize(5..12)).map(|number| generate_entry(number, has_pools, random)));
        let [old, new] = [(); 2].map(|()| {
            let mut drops = Vec::from_iter(entries.iter().map(|entry| entry.drop.clone()));
            random.shuffle(&mut drops);
            drops.concat()
        });
        let differs = |old: &[String], new: &[String], scope| {
            let [a, b] = [("a", old), ("b", new)].map(|(name, drops)| {
                fixture.write_trace(name, &[&format_run(&entries, drops, thread, prefix)]);
                Trace::open(&fixture.get_path(name)).unwrap()
            });
            compare_traces([Some(&a), Some(&b)], scope, 3).unwrap().is_some()
        };
        let scope = [ComparisonScope::Calls, ComparisonScope::CallsAndResults][random.usize(..2)];
        assert!(!differs(&old, &new, scope), "seed {seed}");

        let (mut changed, index) = (new.clone(), random.usize(..new.len()));
        match random.u8(..3) {
            0 => drop(changed.remove(index)),
            1 => changed[index] += " | status:1",
            _ => {
                changed.insert(index, "cuMemsetD8Async dst:'mem#3' value:1 width:1 stream:'stream#1'".into())
            }
        }
        assert!(differs(&old, &changed, scope), "seed {seed}");

        // A free must not move before the wait for its buffer's work in the other stream.
        let is_needed_wait = |call: &String| {
            entries
                .iter()
                .any(|entry| entry.drop[0] == *call && entry.creation.contains("8 stream:'stream#2'"))
        };
        if let Some(index) = new.iter().position(is_needed_wait) {
            let mut changed = new.clone();
            changed.swap(index, index + 1);
            assert!(differs(&old, &changed, scope), "seed {seed}");
        }
    }
}

#[test]
fn differences_in_a_teardown_are_explained() {
    let format_calls = |steps: &str| {
        let format_step = |step| match step {
            's' => "1 cuCtxSynchronize\n".into(),
            'w' => "1 cuStreamWaitEvent stream:'stream#1' event:'event#1' flags:0\n".into(),
            number => format!("1 cuMemFreeAsync ptr:'mem#{number}' stream:'stream#1'\n"),
        };
        let allocations =
            [1, 2, 3].map(|number| format!("1 cuMemAlloc_v2 ptr:'mem#{number}' size:8\n")).concat();
        let event =
            "1 cuEventCreate event:'event#1' flags:2\n1 cuEventRecord event:'event#1' stream:'stream#2'\n";
        [SETUP_CALLS, &allocations, event, &steps.chars().map(format_step).collect::<String>()].concat()
    };
    let fixture = Fixture::with_trace(&format_calls("sw123"));
    let transcripts = ["sw312", "sw31", "s2w13", "w2s13"].map(|steps| {
        fixture.write_trace("b", &[&format_calls(steps)]);
        fixture.get_transcript("diff -C 1 a b")
    });
    assert_snapshot!(transcripts.join("\n"));
}
