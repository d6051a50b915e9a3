//! Tests that `suites/harness.sh` runs one at a time, to check their output. Many fail on purpose.

mod support;

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use cudarc::{
    curand::CudaRng,
    driver::{CudaContext, CudaStream, DriverError, LaunchConfig, PushKernelArg, result},
    nvrtc::Ptx,
};
use cutape::{Ptr, proptest::prelude::*};
use test_case::test_case;
use user::create_stream;

/// Each kernel applies one instruction to every element.
const STAGES: [(&str, &str); 5] = [
    ("scale", "mul.f32 x, x, 2.0"),
    ("shift", "sub.f32 x, x, 3.0"),
    ("root", "sqrt.rn.f32 x, x"),
    ("square", "mul.f32 x, x, x"),
    ("offset", "add.f32 x, x, 1.0"),
];

fn run_pipeline(values: &[f32]) -> Result<Vec<f32>, DriverError> {
    let stream = create_stream();
    let mut data = stream.clone_htod(values)?;
    for (name, instruction) in STAGES {
        let ptx = format!(
            ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry {name}(.param .u64 data) {{
            .reg .u32 i; .reg .u64 at; .reg .f32 x;
            mov.u32 i, %ctaid.x; ld.param.u64 at, [data]; cvta.to.global.u64 at, at; mad.wide.u32 at, i, 4, at;
            ld.global.f32 x, [at]; {instruction}; st.global.f32 [at], x; ret; }}"
        );
        let kernel = stream.context().load_module(Ptx::from_src(ptx))?.load_function(name)?;
        let config =
            LaunchConfig { grid_dim: (values.len() as u32, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the grid has one thread for each element.
        unsafe { stream.launch_builder(&kernel).arg(&mut data).launch(config) }?;
    }
    stream.clone_dtoh(&data)
}

/// The upload is too large for a trace that does not store its inputs.
#[cutape::test]
fn makes_a_nan() {
    let mut values = vec![2.0; 2000];
    values[1234] = if std::env::var_os("IS_FIXED").is_some() { 2.0 } else { 1.0 };
    assert!(run_pipeline(&values).unwrap().iter().all(|value| value.is_finite()));
}

#[cutape::test]
fn fails_only_once() {
    create_stream().synchronize().unwrap();
    assert!(user::log_run("fails_only_once") > 1);
}

#[cutape::test]
fn aborts() {
    assert!(CudaContext::new(7).is_err());
    let _buffer = create_stream().alloc_zeros::<u8>(77).unwrap();
    std::process::abort();
}

static STREAM: LazyLock<Arc<CudaStream>> =
    LazyLock::new(|| CudaContext::new(0).unwrap().new_stream().unwrap());

proptest! {
    #[cutape::test]
    fn overruns_with_a_static_context(n in 1..=3000_u32) {
        let mut data = STREAM.clone_htod(&vec![1; n.min(1000) as usize])?;
        support::launch_double(&mut data, n, LaunchConfig::for_num_elems(n))?;
    }

    #[cutape::test]
    fn depends_on_earlier_cases(n in 1..=100_usize) {
        static CASE_COUNT: AtomicUsize = AtomicUsize::new(0);
        create_stream().alloc_zeros::<u8>(n)?;
        prop_assert!(CASE_COUNT.fetch_add(1, Ordering::Relaxed) < 3);
    }
}

#[cutape::test]
fn launches_an_oversized_block() -> Result<(), DriverError> {
    let config = LaunchConfig { block_dim: (2048, 1, 1), ..LaunchConfig::for_num_elems(1) };
    support::launch_double(&mut create_stream().clone_htod(&[1])?, 1, config).map(drop)
}

#[cutape::test]
fn injects_into_the_wrong_function() {
    cutape::fail("cuMemAlloc", 1);
    _ = create_stream().alloc_zeros::<u8>(1);
}

#[cutape::test(allow = "race:misspelled")]
fn allows_too_much() {
    create_stream().synchronize().unwrap();
}

#[cutape::test]
#[test_case(true => panics "expected")]
fn leaks_behind_a_panic(must_panic: bool) {
    create_stream().alloc_zeros::<u8>(9).unwrap().leak();
    assert!(!must_panic, "expected");
}

/// The recording is a copy of the guide's, from an H200. The mock differs from the real kernel in one element.
#[cutape::test(replay)]
fn differs_from_its_recording() {
    cutape::stand_in("negate", |launch, (n, data): (u32, Ptr<f32>)| {
        let mut negated = Vec::from_iter(launch.read(data, n as usize).iter().map(|x| -x));
        negated[1] += 1e-3;
        launch.write(data, &negated);
    });
    let values = cutape::compare_with_recording(0.0, || {
        let stream = create_stream();
        let mut data = stream.alloc_zeros::<f32>(3).unwrap();
        CudaRng::new(42, stream.clone()).unwrap().fill_with_uniform(&mut data).unwrap();
        stream.clone_dtoh(&data).unwrap()
    });
    let negate_values = || {
        let stream = create_stream();
        let module =
            stream.context().load_module(Ptx::from_binary(include_bytes!("negate.cubin").to_vec()))?;
        let (kernel, mut data) = (module.load_function("negate")?, stream.clone_htod(&values)?);
        // SAFETY: the kernel takes these arguments, and stays within 3 elements.
        unsafe {
            stream.launch_builder(&kernel).arg(&3_u32).arg(&mut data).launch(LaunchConfig::for_num_elems(3))
        }?;
        stream.clone_dtoh(&data)
    };
    cutape::compare_with_recording(1e-2, negate_values).unwrap();
    println!("the first two comparisons passed");
    cutape::compare_with_recording(1e-6, negate_values).unwrap();
}

/// These pass with no wrapper.
mod wrapped {
    use super::*;

    fn describe_machine() -> Result<String, DriverError> {
        let context = CudaContext::new(0)?;
        Ok(format!(
            "{} x {} with {} bytes",
            CudaContext::device_count()?,
            context.name()?,
            context.mem_get_info()?.1
        ))
    }

    #[cutape::test]
    fn prints_its_machine() -> Result<(), DriverError> {
        println!("the test has {}", describe_machine()?);
        let machine = cutape::Machine::default().gpus(4);
        cutape::case_on(&machine, || Ok(println!("the case has {}", describe_machine()?))).unwrap();
        Ok(())
    }

    #[cutape::test(memory = 4096)]
    fn sets_its_memory() -> Result<(), DriverError> {
        assert_eq!(CudaContext::new(0)?.mem_get_info()?.1, 4096);
        Ok(())
    }

    #[cutape::test]
    fn doubles() -> Result<(), DriverError> {
        let mut data = create_stream().clone_htod(&[21])?;
        assert_eq!(support::launch_double(&mut data, 1, LaunchConfig::for_num_elems(1))?, [42]);
        assert_eq!(cutape::calls().only("cuLaunchKernel").len(), 1);
        Ok(())
    }

    #[cutape::test]
    fn frees_twice() {
        let _stream = create_stream();
        // SAFETY: the memory is never accessed, and the driver rejects the second free.
        unsafe {
            let memory = result::malloc_sync(8).unwrap();
            _ = [result::free_sync(memory), result::free_sync(memory)];
        }
    }
}

#[cutape::test]
fn leaks_memory() {
    create_stream().alloc_zeros::<u8>(5).unwrap().leak();
}
