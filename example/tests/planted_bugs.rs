//! Three bugs that a GPU does not report, each with the kind of test that finds it. `Bug::Fixed` removes the bug.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DriverError, result};
use cutape::proptest::{
    prelude::*,
    test_runner::{RngSeed, TestError, TestRunner},
};

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    Planted,
    Fixed,
}

const CHUNK_LEN: usize = 256;

fn create_stream() -> Result<Arc<CudaStream>, DriverError> {
    Ok(CudaContext::new(0)?.default_stream())
}

/// Uploads in chunks, and reads the result back. The bug drops the last element of a partial chunk after the first.
fn round_trip(values: &[u32], bug: Bug) -> Result<Vec<u32>, DriverError> {
    let stream = create_stream()?;
    let mut data = stream.alloc_zeros(values.len())?;
    for start in (0..values.len()).step_by(CHUNK_LEN) {
        let mut end = values.len().min(start + CHUNK_LEN);
        if bug == Bug::Planted && start > 0 && end == values.len() {
            end -= 1;
        }
        stream.memcpy_htod(&values[start..end], &mut data.slice_mut(start..end))?;
    }
    stream.clone_dtoh(&data)
}

fn check_round_trip_property(bug: Bug) -> Result<(), TestError<usize>> {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    TestRunner::new(config).run(&cutape::strategy::len(0..=4096), |n| {
        cutape::case(|| {
            let values: Vec<u32> = (1..=n as u32).collect();
            prop_assert!(round_trip(&values, bug)? == values);
            Ok(())
        })
    })
}

#[cutape::test]
fn proptest_shrinks_an_off_by_one_copy_to_the_smallest_case() {
    assert!(
        matches!(check_round_trip_property(Bug::Planted), Err(TestError::Fail(_, n)) if n == CHUNK_LEN + 1)
    );
    assert_eq!(check_round_trip_property(Bug::Fixed), Ok(()));
}

/// Clears a scratch buffer. With the bug, `?` skips the free.
fn clear_scratch(bug: Bug) -> Result<(), DriverError> {
    let _context = CudaContext::new(0)?;
    // SAFETY: the buffer is used only between its allocation and its free, and within its size.
    unsafe {
        let scratch = result::malloc_sync(1024)?;
        let memset_result = result::memset_d8_sync(scratch, 0, 1024);
        if bug == Bug::Planted {
            memset_result?;
        }
        result::free_sync(scratch).and(memset_result)
    }
}

#[cutape::test]
fn a_sweep_finds_a_leak_on_an_error_path() {
    let report = cutape::sweep(|| clear_scratch(Bug::Planted));
    assert_eq!((report.runs, report.failures.len()), (3, 1));
    assert!(
        report.to_string().contains("cuMemsetD8_v2, returns CUDA_ERROR_UNKNOWN:\n  leak: mem#2 (1024 bytes)"),
        "{report}"
    );
    cutape::sweep(|| clear_scratch(Bug::Fixed)).assert_clean();
}

/// Copies the weights for each of two batches. The bug uploads them again for each batch.
fn share_weights(bug: Bug) -> Result<(), DriverError> {
    let (stream, weights) = (create_stream()?, [0.5_f32; 64]);
    let mut device_weights = stream.clone_htod(&weights)?;
    for _batch in 0..2 {
        if bug == Bug::Planted {
            stream.memcpy_htod(&weights, &mut device_weights)?;
        }
        stream.clone_dtod(&device_weights)?;
    }
    Ok(())
}

#[cutape::test]
fn a_snapshot_shows_a_redundant_upload() {
    insta::assert_snapshot!(cutape::calls_in(|| share_weights(Bug::Planted)).only("cuMemcpy"), @r"
    cuMemcpyHtoDAsync(dst=mem#1, src=host, size=256, stream=null)
    cuMemcpyHtoDAsync(dst=mem#1, src=host, size=256, stream=null)
    cuMemcpyDtoDAsync(dst=mem#2, src=mem#1, size=256, stream=null)
    cuMemcpyHtoDAsync(dst=mem#1, src=host, size=256, stream=null)
    cuMemcpyDtoDAsync(dst=mem#3, src=mem#1, size=256, stream=null)
    ");
    insta::assert_snapshot!(cutape::calls_in(|| share_weights(Bug::Fixed)).only("cuMemcpy"), @r"
    cuMemcpyHtoDAsync(dst=mem#4, src=host, size=256, stream=null)
    cuMemcpyDtoDAsync(dst=mem#5, src=mem#4, size=256, stream=null)
    cuMemcpyDtoDAsync(dst=mem#6, src=mem#4, size=256, stream=null)
    ");
}
