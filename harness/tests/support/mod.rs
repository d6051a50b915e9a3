//! Code under test, which several test files share.

use cudarc::{
    driver::{CudaSlice, DriverError, LaunchConfig, PushKernelArg},
    nvrtc::Ptx,
};

/// Doubles the first `n` elements of `data`, and downloads all of them.
pub fn launch_double(
    data: &mut CudaSlice<u32>,
    n: u32,
    config: LaunchConfig,
) -> Result<Vec<u32>, DriverError> {
    let stream = data.stream().clone();
    let kernel = stream
        .context()
        .load_module(Ptx::from_src(include_str!("../double.ptx")))?
        .load_function("double")?;
    // SAFETY: some tests pass an `n` that is out of bounds, which the emulator reports as a fault.
    unsafe { stream.launch_builder(&kernel).arg(&mut *data).arg(&n).launch(config) }?;
    stream.clone_dtoh(data)
}
