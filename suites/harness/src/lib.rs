//! A user's crate, which `suites/harness.sh` copies out of the checkout.

use std::{fs::OpenOptions, io::Write, sync::Arc};

use cudarc::driver::{CudaContext, CudaStream};

/// Returns the default stream of the first GPU.
///
/// ```
/// # #[cutape::main(memory = 1 << 20)]
/// # fn main() -> Result<(), cudarc::driver::DriverError> {
/// user::log_run("merged doctest");
/// assert_eq!(user::create_stream().context().mem_get_info()?.1, 1 << 20);
/// # Ok(())
/// # }
/// ```
///
/// ```standalone_crate
/// #[cutape::main]
/// #[tokio::main]
/// async fn main() {
///     user::log_run("standalone doctest");
///     user::create_stream().synchronize().unwrap();
/// }
/// ```
///
/// ```should_panic
/// #[cutape::main]
/// fn main() {
///     user::create_stream().alloc_zeros::<u8>(1).unwrap().leak();
/// }
/// ```
pub fn create_stream() -> Arc<CudaStream> {
    CudaContext::new(0).unwrap().default_stream()
}

/// Appends `name` to the file `RUN_LOG`, and returns the number of times that the file now has it.
pub fn log_run(name: &str) -> usize {
    let path = std::env::var_os("RUN_LOG").unwrap();
    let mut file = OpenOptions::new().create(true).append(true).open(&path).unwrap();
    file.write_all(format!("{name}\n").as_bytes()).unwrap();
    std::fs::read_to_string(path).unwrap().lines().filter(|line| *line == name).count()
}
