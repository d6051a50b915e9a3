use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Fixture, PIPELINE};

const SETUP_CALLS: &str = "
    1 cuDevicePrimaryCtxRetain context:'context#1' device:0
    1 cuCtxSetCurrent context:'context#1'
    2 cuCtxSetCurrent context:'context#1'
    1 cuStreamCreate stream:'stream#1' flags:0
    1 cuStreamCreate stream:'stream#2' flags:0
    1 cuEventCreate event:'event#1' flags:0
";

#[test]
fn report_matches_the_snapshot() {
    assert_snapshot!(Fixture::with_trace(PIPELINE).run_ok("stats a --top 4"));
}

#[test]
fn bytes_and_peaks_are_exact() {
    let format_operand =
        |kind: u8, pointer: &str| format!("{{'x':0,'y':0,'kind':{kind},{pointer},'pitch':64}}");
    let (host, device) = (format_operand(1, "'host':'host'"), format_operand(2, "'device':'mem#1'"));
    let calls = format!(
        "{SETUP_CALLS}
        1 cuMemAlloc_v2 ptr:'mem#1' size:1000
        1 cuMemAllocHost_v2 ptr:'mem#2' size:300
        1 cuMemAllocAsync ptr:'mem#3' size:50 stream:null
        1 cuMemAllocPitch_v2 ptr:'mem#4' pitch:512 width:10 height:4 element_size:4
        1 cuMemAlloc_v2 size:99999 | status:2
        1 cuMemcpy dst:'mem#1' src:'mem#2' size:100
        1 cuMemcpy dst:'mem#1' src:'host' size:10
        1 cuMemcpy dst:'mem#1' src:'host' size:7777 | status:1
        1 cuMemcpy2D_v2 copy:{{'src':{device},'dst':{host},'width':8,'height':3}}
        1 cuMemcpyDtoD_v2 dst:'mem#4' src:'mem#1' size:5
        1 cuMemsetD2D16_v2 dst:'mem#4' pitch:512 value:1 width:3 height:2
        1 cuMemFree_v2 ptr:'mem#4'
        1 cuMemAlloc_v2 ptr:'mem#5' size:1
        1 cuDevicePrimaryCtxRelease_v2 device:0"
    );
    let fixture = Fixture::with_trace("");
    fixture.write_trace("a", &["1 cuMemAlloc_v2 ptr:'mem#1' size:2000", &calls]);
    let stats = fixture.run_json("stats a --json");
    let transfer_stats = |transfers, bytes, pageable| json!({ "transfers": transfers, "bytes": bytes, "pageable_bytes": pageable });
    let expected = json!({
        "upload": transfer_stats(2, 110, 10), "download": transfer_stats(1, 24, 24), "on_device": transfer_stats(1, 5, 0), "fill": transfer_stats(1, 12, 0),
    });
    assert_eq!(stats["moved"], expected);
    // Destroying the context leaves only the stream-ordered allocation and that of the other process.
    let device = json!({
        "allocations": 5, "bytes": 5099, "peak_bytes": 3098, "peak_at": { "process": 2, "call": 10, "line": 11 },
        "bytes_left_at_end": 2050,
    });
    assert_eq!(stats["memory"]["device"], device);
    assert_eq!(stats["memory"]["pinned"]["peak_bytes"], 300);
    assert_eq!([&stats["calls"], &stats["failed_calls"], &stats["threads"]], [21, 2, 3]);
}

#[test]
fn only_provably_redundant_waits_are_reported() {
    let format_call = |step: &str| {
        let (thread, step) = step.strip_prefix("other:").map_or((1, step), |step| (2, step));
        let call = match step {
            "work1" | "work2" => {
                format!("cuMemsetD8Async dst:'mem#1' value:0 width:1 stream:'stream#{}'", &step[4..])
            }
            "sync1" | "sync2" => format!("cuStreamSynchronize stream:'stream#{}'", &step[4..]),
            "overlapped1" => "cuStreamSynchronize stream:'stream#1' | overlaps:2".into(),
            "legacy" => "cuStreamSynchronize stream:null".into(),
            "context" => "cuCtxSynchronize".into(),
            "record1" => "cuEventRecord event:'event#1' stream:'stream#1'".into(),
            "wait_event2" => "cuStreamWaitEvent stream:'stream#2' event:'event#1' flags:0".into(),
            "event" => "cuEventSynchronize event:'event#1'".into(),
            "ready1" => "cuStreamQuery stream:'stream#1'".into(),
            "not_ready1" => "cuStreamQuery stream:'stream#1' | status:600".into(),
            "download" => "cuMemcpyDtoH_v2 dst:'host' src:'mem#1' size:1".into(),
            "download1" => "cuMemcpyDtoHAsync_v2 dst:'host' src:'mem#1' size:1 stream:'stream#1'".into(),
            "graph2" => "cuGraphLaunch executable:'executable#1' stream:'stream#2'".into(),
            "unknown_effects" => "cuLaunch function:'function#1'".into(),
            _ => unreachable!("{step}"),
        };
        format!("{thread} {call}\n")
    };
    let cases = [
        ("sync1", 1),
        ("work1 sync1", 0),
        ("work1 sync1 sync1 context legacy", 3),
        ("work1 work2 sync1 context", 0),
        ("work1 context sync1", 1),
        ("work1 legacy", 0),
        ("work1 other:sync1 sync1", 0),
        ("work1 other:context context", 0),
        ("work1 sync1 other:work2 other:sync2 context", 0),
        ("work1 other:work1 overlapped1 sync1", 0),
        ("record1 event event sync1", 2),
        ("record1 work1 event sync1", 0),
        ("record1 sync1 event", 1),
        ("record1 wait_event2 sync2", 0),
        ("record1 event graph2 event", 0),
        ("work1 ready1 sync1", 1),
        ("work1 not_ready1 sync1", 0),
        ("download legacy", 1),
        ("download1 sync1", 0),
        ("work1 sync1 unknown_effects sync1 context", 0),
    ];
    let fixture = Fixture::with_trace("");
    for (steps, expected_count) in cases {
        fixture.write_trace(
            "a",
            &[&(SETUP_CALLS.to_owned() + &steps.split(' ').map(format_call).collect::<String>())],
        );
        let actual_count = fixture.run_json("stats a --json")["waste"]["needless_wait"]["count"].as_u64();
        assert_eq!(actual_count.unwrap_or(0), expected_count, "{steps}");
    }
}

#[test]
fn redundant_work_is_reported_with_its_lines() {
    let format_compilation = |program: u8, option: &str| {
        format!(
            "1 nvrtcCreateProgram program:'program#{program}' source:{{'text':'x'}} header_count:0
            1 nvrtcCompileProgram program:'program#{program}' option_count:1 options:['{option}']\n"
        )
    };
    let calls = "
        1 cuMemAlloc_v2 ptr:'mem#1' size:8
        1 cuMemcpyHtoD_v2 dst:'mem#1' src:'host' size:2 | reads:[{'hex':'0102'}]
        1 cuMemcpyHtoD_v2 dst:'mem#1' src:'host' size:2 | reads:[{'hex':'0103'}]
        1 cuMemcpyHtoD_v2 dst:'mem#1+4' src:'host' size:2 | reads:[{'hex':'0102'}]
        1 cuMemFree_v2 ptr:'mem#1'
        1 cuMemAlloc_v2 ptr:'mem#2' size:8
        1 cuMemFree_v2 ptr:'mem#2'
        1 cuModuleLoadData module:'module#1' image:{'text':'abc'}
        1 cuModuleLoadData module:'module#2' image:{'text':'abd'}
        1 cuModuleLoadData module:'module#3' image:{'text':'abc'}
    ";
    let calls = [
        calls.into(),
        format_compilation(1, "-O1"),
        format_compilation(2, "-O2"),
        format_compilation(3, "-O1"),
    ]
    .concat();
    let single_occurrence = |bytes, line: u64, earlier_line: u64| {
        let example = json!({
            "process": 1, "call": line - 1, "line": line, "earlier_call": earlier_line - 1, "earlier_line": earlier_line,
        });
        json!({ "count": 1, "bytes": bytes, "examples": [example] })
    };
    let expected = json!({
        "repeated_upload": single_occurrence(2, 5, 3), "reallocation": single_occurrence(8, 7, 6), "unused_allocation": single_occurrence(8, 8, 7),
        "repeated_module": single_occurrence(3, 11, 9), "repeated_compilation": single_occurrence(0, 17, 13),
    });
    assert_eq!(Fixture::with_trace(&calls).run_json("stats a --json")["waste"], expected);
}
