//! `#[cutape::test]` before and after other test attributes. Each body logs its test's name, and must run once.

use cudarc::driver::{CudaContext, CudaSlice, DriverError};
use rstest::{fixture, rstest};
use test_case::{test_case, test_matrix};

/// Fails unless the test has the machine that `gpus = 2` selects.
fn check_machine() {
    user::log_run(&std::env::var("CUTAPE_RUNNING_TEST").unwrap());
    assert_eq!(CudaContext::device_count(), Ok(2));
}

#[cutape::test(gpus = 2)]
#[tokio::test]
async fn before_tokio() -> Result<(), DriverError> {
    tokio::task::yield_now().await;
    check_machine();
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cutape::test(gpus = 2)]
#[should_panic(expected = "on purpose")]
async fn after_tokio() {
    tokio::spawn(async { check_machine() }).await.unwrap();
    panic!("on purpose");
}

/// test-case generates the same `allow`.
#[allow(clippy::bool_assert_comparison)]
#[cutape::test(gpus = 2)]
fn with_a_lint_attribute() {
    check_machine();
}

/// The fixture must run on the emulated machine, and be dropped before leaks are counted.
#[fixture]
fn buffer() -> CudaSlice<u8> {
    user::create_stream().alloc_zeros(4).unwrap()
}

#[cutape::test(gpus = 2)]
#[rstest]
#[case(4)]
#[should_panic(expected = "assertion")]
#[case::wrong_length(5)]
fn before_rstest(buffer: CudaSlice<u8>, #[case] len: usize) {
    check_machine();
    assert_eq!(buffer.len(), len);
}

#[rstest]
#[cutape::test(gpus = 2)]
fn after_rstest(buffer: CudaSlice<u8>, #[values(5, 6)] limit: usize) {
    check_machine();
    assert!(buffer.len() < limit);
}

#[cutape::test(gpus = 2)]
#[rstest]
fn before_rstest_with_no_parameter() {
    check_machine();
}

#[rstest]
#[case(4)]
#[cutape::test(gpus = 2)]
#[tokio::test]
async fn between_rstest_and_tokio(buffer: CudaSlice<u8>, #[case] len: usize) {
    check_machine();
    assert_eq!(buffer.len(), len);
}

#[cutape::test(gpus = 2)]
#[test_case(1 => 2)]
#[test_case(0 => panics "zero")]
fn before_test_case(value: u32) -> u32 {
    check_machine();
    assert_ne!(value, 0, "zero");
    2 * value
}

#[test_matrix([1, 2])]
#[cutape::test(gpus = 2)]
fn after_test_case(len: usize) -> Result<(), DriverError> {
    check_machine();
    user::create_stream().alloc_zeros::<u8>(len).map(drop)
}

#[cutape::test(gpus = 2)]
#[test_case(1)]
#[tokio::test]
async fn before_test_case_and_tokio(value: u32) {
    check_machine();
    assert_eq!(value, 1);
}

#[test_case(1)]
#[tokio::test]
#[cutape::test(gpus = 2)]
async fn after_test_case_and_tokio(value: u32) {
    check_machine();
    assert_eq!(value, 1);
}
