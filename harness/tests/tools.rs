//! Tests the functions that a test body can call.

mod support;

use std::{sync::Arc, time::Duration};

use cudarc::driver::{CudaContext, CudaStream, DriverError, LaunchConfig, sys};
use cutape::{
    Ptr, Sweep,
    proptest::{
        prelude::*,
        test_runner::{RngSeed, TestError, TestRunner},
    },
    strategy,
};
use insta::assert_snapshot;
use support::launch_double;

fn create_seeded_config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() }
}

fn create_stream() -> Arc<CudaStream> {
    CudaContext::new(0).unwrap().default_stream()
}

#[cutape::test(gpus = 2)]
fn state_and_calls_can_be_filtered() -> Result<(), DriverError> {
    let (first, second) = (CudaContext::new(0)?, CudaContext::new(1)?);
    // SAFETY: both contexts are alive.
    unsafe { sys::cuCtxEnablePeerAccess(first.cu_ctx(), 0) }.result()?;
    let (first_stream, second_stream) = (first.new_stream()?, second.default_stream());
    let data = first_stream.clone_htod(&[1_u16; 5])?;
    let copy = second_stream.clone_dtod(&data)?;
    assert_eq!(second_stream.clone_dtoh(&copy)?, [1; 5]);
    let state = cutape::state();
    assert_eq!((state.allocated_bytes(), state.clone().only("event").objects().count()), (20, 4));
    assert_eq!(cutape::calls().only("cuMemcpy").without("Peer").len(), 2);
    assert_snapshot!(format!("{state}\n\n{}", cutape::calls().with_events()));
    Ok(())
}

#[cutape::test(budget = 1_000_000)]
fn a_fault_in_one_case_shrinks_and_does_not_affect_the_next() {
    let outcome = TestRunner::new(create_seeded_config()).run(&strategy::len(1..=5000), |n| {
        cutape::case(|| {
            let mut data = create_stream().clone_htod(&vec![1; n.min(777)])?;
            launch_double(&mut data, n as u32, LaunchConfig::for_num_elems(n as u32))?;
            Ok(())
        })
    });
    let Err(TestError::Fail(reason, 778)) = outcome else { panic!("{outcome:?}") };
    assert!(reason.message().contains("byte 3108 of mem#"), "{reason}");
}

proptest! {
    #![proptest_config(create_seeded_config())]

    #[cutape::test]
    fn generated_launches_are_valid_and_cover_all_elements(
        (n, covering) in strategy::len(1..=2000).prop_flat_map(|n| (Just(n), strategy::launch_covering(n))),
        any in strategy::launch_shape(20),
    ) {
        let config = |shape: strategy::LaunchShape| LaunchConfig { grid_dim: shape.grid, block_dim: shape.block, shared_mem_bytes: 0 };
        let mut data = create_stream().clone_htod(&vec![3; n])?;
        prop_assert_eq!(launch_double(&mut data, n as u32, config(covering))?, vec![6; n]);
        prop_assert_eq!(launch_double(&mut data, 0, config(any))?, vec![6; n]);
    }
}

#[cutape::test(gpus = 1)]
fn a_machine_shrinks_to_the_minimal_failing_configuration() {
    let outcome = TestRunner::new(create_seeded_config()).run(&strategy::machine(), |machine| {
        cutape::case_on(&machine, || {
            // SAFETY: the memory is never read.
            Ok(unsafe { CudaContext::new(0)?.alloc_unified::<u8>(8, true) }.map(drop)?)
        })
    });
    let Err(TestError::Fail(_, machine)) = outcome else { panic!("{outcome:?}") };
    assert_snapshot!(format!("{machine:?}"), @r#"Machine::default().gpus(1).attribute("MANAGED_MEMORY", 0)"#);
    assert_eq!(CudaContext::device_count(), Ok(1));
}

#[cutape::test(gpus = 1)]
fn a_kernel_mock_is_checked_for_bounds_and_parameter_sizes() {
    let run_launch = || {
        cutape::check(|| {
            launch_double(&mut create_stream().clone_htod(&[1; 4])?, 5, LaunchConfig::for_num_elems(5))
        })
    };
    cutape::stand_in("double", |launch, (data, n): (Ptr<u32>, u32)| drop(launch.read(data, n as usize)));
    let out_of_bounds = run_launch().unwrap_err();
    cutape::stand_in("double", |_, (_, _): (Ptr<u32>, u64)| {});
    let wrong_types = run_launch().unwrap_err();
    cutape::stand_in("double", |launch, (data, _): (Ptr<u32>, u32)| {
        launch.write(data.offset(3), &[launch.remaining_len(data) as u32])
    });
    assert_eq!(run_launch().unwrap(), Ok(vec![1, 1, 1, 4]));
    assert_snapshot!(format!("{out_of_bounds}\n{wrong_types}"));
}

#[cutape::test]
fn only_the_nth_call_fails() {
    let stream = create_stream();
    cutape::fail_with("cuMemAllocAsync", 2, "INVALID_VALUE");
    let errors = [1, 2, 3].map(|len| stream.alloc_zeros::<u8>(len).err().map(|error| error.0));
    assert_eq!(errors, [None, Some(sys::CUresult::CUDA_ERROR_INVALID_VALUE), None]);
}

#[cutape::test(gpus = 1)]
fn a_sweep_reports_a_hang_and_continues() {
    let report = Sweep::default().skip("cuEventCreate").timeout(Duration::from_secs(2)).run(|| {
        let stream = CudaContext::new(0)?.default_stream();
        let synchronized = stream.synchronize();
        // This loop never ends after an injected failure, because it does not call `synchronize` again.
        while synchronized.is_err() {
            stream.context().bind_to_thread()?;
            std::thread::sleep(Duration::from_millis(10));
        }
        stream.alloc_zeros::<u8>(4).map(drop)
    });
    assert_snapshot!(report);
}
