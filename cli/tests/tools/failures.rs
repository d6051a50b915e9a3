use serde_json::json;

use crate::{export::parse_embedded_json, support::Fixture};

/// Only the calls 5 and 6, and the nested call before 6, have a status that indicates a problem.
const CALLS: &str = "
    1 cuCtxGetDevice | status:'CUDA_ERROR_INVALID_CONTEXT'
    1 cuStreamQuery stream:null | status:'CUDA_ERROR_NOT_READY'
    1 cuMemAlloc_v2 size:99 | nested:true status:'CUDA_ERROR_OUT_OF_MEMORY'
    1 cublasCreate_v2 handle:'blas#1'
    1 cuCtxEnablePeerAccess peer:'context#2' flags:0 | status:'CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED'
    1 cuMemAlloc_v2 size:99 | status:'CUDA_ERROR_OUT_OF_MEMORY'
    1 cuCtxSynchronize | nested:true status:'CUDA_ERROR_ILLEGAL_ADDRESS'
    1 cublasDestroy_v2 handle:'blas#1' | status:13
    1 cuLibraryUnload module:'library#1' | status:'CUDA_ERROR_DEINITIALIZED'
";

#[test]
fn expected_failures_are_shown_only_on_request() {
    let fixture = Fixture::with_trace(CALLS);
    assert_eq!(fixture.list_shown_calls("a --failed"), [5, 0, 6]);
    assert_eq!(fixture.list_shown_calls("a --failed=all"), [1, 2, 0, 4, 5, 0, 6, 7]);
    assert!(fixture.run_ok("show a -c 7").ends_with("DEINITIALIZED (expected: the process was exiting)\n"));
    let stats = fixture.run_json("stats a --json");
    assert_eq!([&stats["failed_calls"], &stats["expected_failures"]], [2, 3]);
}

#[test]
fn expected_failures_are_not_marked_in_an_export() {
    let fixture = Fixture::with_trace(CALLS);
    let process = &parse_embedded_json(&fixture.run_ok("export a --no-check --format html"))["processes"][0];
    let failed_calls =
        process["calls"].as_array().unwrap().iter().filter(|call| call[5].as_u64().unwrap() & 2 != 0);
    assert_eq!(Vec::from_iter(failed_calls.map(|call| call[1].clone())), [5, 6, 6]);
    assert_eq!(process["expected_failures"][3], json!([10, "the process was exiting"]));
    assert_eq!(fixture.run_ok("export a --no-check --format perfetto").matches("failed: ").count(), 2);
}
