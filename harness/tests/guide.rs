//! The code of `docs/testing.md`. The last test checks that the two agree.

use std::error::Error;

use cudarc::{
    curand::CudaRng,
    driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg},
    nvrtc::Ptx,
};
use cutape::{Ptr, proptest::prelude::*};

/// The code under test: ordinary cudarc, which knows nothing of cutape.
fn double(values: &[u32]) -> Result<Vec<u32>, DriverError> {
    let context = CudaContext::new(0)?;
    let kernel = context.load_module(Ptx::from_src(include_str!("double.ptx")))?.load_function("double")?;
    let (stream, n) = (context.default_stream(), values.len() as u32);
    let mut data = stream.clone_htod(values)?;
    // SAFETY: the kernel takes these arguments, and stays within `n` elements.
    unsafe { stream.launch_builder(&kernel).arg(&mut data).arg(&n).launch(LaunchConfig::for_num_elems(n)) }?;
    stream.clone_dtoh(&data)
}

fn negate(values: &[f32]) -> Result<Vec<f32>, DriverError> {
    let context = CudaContext::new(0)?;
    let module = context.load_module(Ptx::from_binary(include_bytes!("negate.cubin").to_vec()))?;
    let (kernel, stream, n) =
        (module.load_function("negate")?, context.default_stream(), values.len() as u32);
    let mut data = stream.clone_htod(values)?;
    // SAFETY: as in `double`.
    unsafe { stream.launch_builder(&kernel).arg(&n).arg(&mut data).launch(LaunchConfig::for_num_elems(n)) }?;
    stream.clone_dtoh(&data)
}

fn random(seed: u64, n: usize) -> Result<Vec<f32>, Box<dyn Error>> {
    let stream = CudaContext::new(0)?.default_stream();
    let mut data = stream.alloc_zeros(n)?;
    CudaRng::new(seed, stream.clone())?.fill_with_uniform(&mut data)?;
    Ok(stream.clone_dtoh(&data)?)
}

#[cutape::test]
fn doubles() -> Result<(), DriverError> {
    assert_eq!(double(&[1, 2, 3])?, [2, 4, 6]);
    Ok(())
}

proptest! {
    #[cutape::test]
    fn doubles_any_length(n in cutape::strategy::len(1..=3000)) {
        prop_assert_eq!(double(&vec![7; n])?, vec![14; n]);
    }
}

#[cutape::test]
fn uploads_once() {
    insta::assert_snapshot!(cutape::calls_in(|| double(&[1, 2, 3])), @r"
    cuMemAllocAsync(ptr=mem#1, size=12, stream=null)
    cuMemcpyHtoDAsync(dst=mem#1, src=host, size=12, stream=null)
    cuLaunchKernel(double, grid=[1, 1, 1], block=[1024, 1, 1], stream=null, params=[mem#1, 0x00000003])
    cuMemcpyDtoHAsync(dst=host, src=mem#1, size=12, stream=null)
    cuMemFreeAsync(ptr=mem#1, stream=null)
    ");
}

#[cutape::test]
fn survives_failures() {
    cutape::fail("cuLaunchKernel", 1);
    assert!(double(&[1]).is_err());
    // cudarc itself leaks a buffer if it cannot make the buffer's events.
    cutape::Sweep::default().skip("cuEventCreate").run(|| double(&[1])).assert_clean();
}

#[cutape::test]
fn negates() {
    cutape::stand_in("negate", |launch, (n, data): (u32, Ptr<f32>)| {
        let negated: Vec<f32> = launch.read(data, n as usize).iter().map(|x| -x).collect();
        launch.write(data, &negated);
    });
    assert_eq!(negate(&[1.5, -2.0]).unwrap(), [-1.5, 2.0]);
}

#[cutape::test(replay)]
fn negates_random_numbers() {
    let values = cutape::compare_with_recording(1e-6, || random(42, 3).unwrap());
    assert_eq!(negate(&values).unwrap(), values.iter().map(|x| -x).collect::<Vec<_>>());
    insta::assert_snapshot!(cutape::calls());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(8))]

    #[cutape::test(replay)]
    fn random_numbers_are_in_range(seed: u64, n in cutape::strategy::len(1..=64)) {
        prop_assert!(random(seed, n).unwrap().iter().all(|x| (0.0..=1.0).contains(x)));
    }
}

proptest! {
    #[cutape::test]
    fn an_explicit_case_can_be_nested(n in cutape::strategy::len(1..=30)) {
        cutape::case(|| {
            prop_assert_eq!(double(&vec![7; n])?, vec![14; n]);
            Ok(())
        })?;
    }
}

#[test]
fn the_guide_shows_only_this_code() {
    let guide = include_str!("../../docs/testing.md");
    let blocks: Vec<_> =
        guide.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(blocks.len() > 4);
    for block in blocks {
        assert!(include_str!("guide.rs").contains(block), "this is not compiled:\n{block}");
    }
    let reference = include_str!("../../docs/harness.md");
    let suite = [
        include_str!("../../suites/harness/src/lib.rs"),
        include_str!("../../suites/harness/tests/composition.rs"),
    ];
    for block in reference.split("````rust\n").skip(1).map(|rest| rest.split("````").next().unwrap()) {
        assert!(suite.iter().any(|source| source.contains(block)), "this is not compiled:\n{block}");
    }
}
