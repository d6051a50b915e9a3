//! Estimates pi on a GPU. It does not depend on cutape.
//!
//! cuRAND generates random points in one context, a peer copy moves them to another, and a kernel counts those
//! that fall inside the unit circle. Pass a seed other than 42 to see a replay fail on unrecorded input.

use std::error::Error;

use cudarc::{
    curand::CudaRng,
    driver::{CudaContext, LaunchConfig, PushKernelArg, sys::CUfunc_cache},
    nvrtc::compile_ptx,
};

const POINT_COUNT: u32 = 1 << 20;

const KERNEL_SOURCE: &str = r#"
extern "C" __global__ void count_inside(const float *xy, unsigned n, unsigned *inside) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && xy[2 * i] * xy[2 * i] + xy[2 * i + 1] * xy[2 * i + 1] <= 1.0f) atomicAdd(inside, 1);
}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let seed = std::env::args().nth(1).map_or(Ok(42), |seed| seed.parse())?;

    let producer = CudaContext::new(0)?;
    println!("device: {}", producer.name()?);
    let producer_stream = producer.default_stream();
    let mut coordinates = producer_stream.alloc_zeros::<f32>(2 * POINT_COUNT as usize)?;
    CudaRng::new(seed, producer_stream.clone())?.fill_with_uniform(&mut coordinates)?;
    let first_point = producer_stream.clone_dtoh(&coordinates.slice(..2))?;
    println!("first point: ({}, {})", first_point[0], first_point[1]);

    let consumer = CudaContext::new_non_primary(0, 0)?;
    consumer.set_cache_config(CUfunc_cache::CU_FUNC_CACHE_PREFER_L1)?;
    println!("cache config: {:?}", consumer.get_cache_config()?);
    let stream = consumer.default_stream();
    let points = stream.clone_dtod(&coordinates)?;

    let kernel = consumer.load_module(compile_ptx(KERNEL_SOURCE)?)?.load_function("count_inside")?;
    let mut inside_count = stream.alloc_zeros::<u32>(1)?;
    let mut launch = stream.launch_builder(&kernel);
    launch.arg(&points).arg(&POINT_COUNT).arg(&mut inside_count);
    // SAFETY: the arguments match the kernel's, and `points` holds two floats for each thread that reads.
    unsafe { launch.launch(LaunchConfig::for_num_elems(POINT_COUNT)) }?;

    let inside_count = stream.clone_dtoh(&inside_count)?[0];
    println!(
        "{inside_count} of {POINT_COUNT} points are inside, so pi is about {:.4}",
        4.0 * f64::from(inside_count) / f64::from(POINT_COUNT)
    );
    Ok(())
}
