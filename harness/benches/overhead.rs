//! Measures the time that `#[cutape::test]` adds to a test. Run it with `cargo bench -p cutape`.

use std::time::{Duration, Instant};

use cudarc::driver::CudaContext;
use cutape::__private::Test;

const ITERATION_COUNT: usize = 200;

fn measure_median(mut action: impl FnMut()) -> Duration {
    let durations = (0..ITERATION_COUNT).map(|_| {
        let start = Instant::now();
        action();
        start.elapsed()
    });
    let mut times: Vec<_> = durations.collect();
    times.sort();
    times[ITERATION_COUNT / 2]
}

fn main() {
    let bodies: [(&str, fn()); 2] = [
        ("empty", || {}),
        ("round_trip", || {
            let stream = CudaContext::new(0).unwrap().default_stream();
            assert_eq!(stream.clone_dtoh(&stream.clone_htod(&[1_u32; 256]).unwrap()).unwrap(), [1; 256]);
        }),
    ];
    // Each test starts this program again as a child process, which must run only that test's body.
    let child_test = std::env::args().nth(1).filter(|name| bodies.iter().any(|body| body.0 == name));
    for (name, body) in
        bodies.into_iter().filter(|body| child_test.as_deref().is_none_or(|name| name == body.0))
    {
        let time = measure_median(|| Test::new("overhead", name, ".").run(body));
        println!("{name}\t{:.2} ms a test", time.as_secs_f64() * 1e3);
    }
}
