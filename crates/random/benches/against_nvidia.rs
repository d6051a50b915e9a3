//! Times each generator against NVIDIA's host generator, from creation to destruction, on one core.
//!
//!     LD_LIBRARY_PATH=/usr/local/cuda/lib64 cargo bench -p cutape-random
//!
//! It also prints the maximum difference between their normal values. Each run has a new seed, so that nothing is reused.

use std::{
    ffi::c_void,
    time::{Duration, Instant},
};

use cutape_random::{Algorithm, Distribution, Generator, GeneratorLocation, Precision, Width};
use libloading::Library;

const GENERATORS: [(&str, i32, Algorithm); 7] = [
    ("XORWOW", 101, Algorithm::Xorwow),
    ("MRG32k3a", 121, Algorithm::Mrg32k3a),
    ("Philox", 161, Algorithm::Philox),
    ("MTGP32", 141, Algorithm::Mtgp32),
    ("MT19937", 142, Algorithm::Mt19937),
    ("Sobol32", 201, Algorithm::Sobol { width: Width::Bits32, scrambled: false }),
    ("Sobol64", 203, Algorithm::Sobol { width: Width::Bits64, scrambled: false }),
];

/// A measurement is the best of as many runs as fit in this time, and of at least one.
const MEASUREMENT_TIME: Duration = Duration::from_millis(300);

fn create_normal(precision: Precision, log: bool) -> Distribution {
    Distribution::Normal { precision, mean: 0.0, deviation: 1.0, log }
}

fn run_cutape(algorithm: Algorithm, seed: u64, distribution: Distribution, out: &mut [u8]) {
    let mut generator = Generator::new(algorithm, GeneratorLocation::Host);
    _ = generator.set_seed(seed);
    generator.fill(distribution, out).expect("the algorithm supports the distribution and the output length");
}

fn run_curand(
    library: &Library,
    generator_type: i32,
    seed: u64,
    name: &str,
    distribution: Distribution,
    out: &mut [u8],
) {
    macro_rules! call {
        ($name:expr, $($argument:expr => $type:ty),*) => {
            // SAFETY: these are the signatures in cuRAND's manual, and `out` is aligned and has capacity for `count` values.
            unsafe { library.get::<unsafe extern "C" fn($($type),*) -> i32>($name).expect("libcurand exports the function")($($argument),*) }
        };
    }
    type Pointer = *mut c_void;
    let (mut generator, count): (Pointer, _) = (std::ptr::null_mut(), out.len() / distribution.value_size());
    let (name, out) = (format!("curandGenerate{name}"), out.as_mut_ptr());
    call!("curandCreateGeneratorHost", &mut generator => *mut Pointer, generator_type => i32);
    call!("curandSetPseudoRandomGeneratorSeed", generator => Pointer, seed => u64);
    let status = match distribution {
        Distribution::Normal { precision: Precision::Single, .. } => {
            call!(&*name, generator => Pointer, out => *mut u8, count => usize, 0.0 => f32, 1.0 => f32)
        }
        Distribution::Normal { .. } => {
            call!(&*name, generator => Pointer, out => *mut u8, count => usize, 0.0 => f64, 1.0 => f64)
        }
        Distribution::Poisson(mean) => {
            call!(&*name, generator => Pointer, out => *mut u8, count => usize, mean => f64)
        }
        _ => call!(&*name, generator => Pointer, out => *mut u8, count => usize),
    };
    assert_eq!((status, call!("curandDestroyGenerator", generator => Pointer)), (0, 0));
}

/// Returns the shortest time of `run` in seconds. `run` receives a new seed each time, and `last_seed` in the
/// last run.
fn measure_min_time(last_seed: u64, mut run: impl FnMut(u64)) -> f64 {
    let (start, mut min_time) = (Instant::now(), Duration::MAX);
    for seed in last_seed << 20.. {
        let (run_start, is_last) = (Instant::now(), start.elapsed() > MEASUREMENT_TIME);
        run(if is_last { last_seed } else { seed });
        min_time = min_time.min(run_start.elapsed());
        if is_last {
            break;
        }
    }
    min_time.as_secs_f64()
}

/// Returns the maximum difference, which is relative where the expected magnitude exceeds 1 and absolute
/// elsewhere.
fn get_max_difference(size: usize, actual: &[u8], expected: &[u8]) -> f64 {
    let decode_value = |bytes: &[u8]| match bytes.try_into() {
        Ok(bytes) => f64::from_le_bytes(bytes),
        Err(_) => f32::from_le_bytes(bytes.try_into().expect("size is 4 or 8")).into(),
    };
    let pairs = actual.chunks(size).map(decode_value).zip(expected.chunks(size).map(decode_value));
    pairs.map(|(a, b)| (a - b).abs() / b.abs().max(1.0)).max_by(f64::total_cmp).unwrap_or(0.0)
}

fn main() {
    // SAFETY: loading NVIDIA's library runs only its own start-up code.
    let library = unsafe { Library::new("libcurand.so.10") }.expect("put libcurand.so.10 on LD_LIBRARY_PATH");
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let mut seed = 0;
    for (generator_name, generator_type, algorithm) in GENERATORS {
        if !filters.is_empty() && !filters.iter().any(|argument| argument == generator_name) {
            continue;
        }
        let distributions = [
            if generator_type == 203 {
                ("LongLong", Distribution::Bits(Width::Bits64))
            } else {
                ("", Distribution::Bits(Width::Bits32))
            },
            ("Uniform", Distribution::Uniform(Precision::Single)),
            ("UniformDouble", Distribution::Uniform(Precision::Double)),
            ("Normal", create_normal(Precision::Single, false)),
            ("NormalDouble", create_normal(Precision::Double, false)),
            ("LogNormal", create_normal(Precision::Single, true)),
            ("LogNormalDouble", create_normal(Precision::Double, true)),
            ("Poisson", Distribution::Poisson(10.0)),
        ];
        for (name, distribution) in distributions {
            print!("{generator_name:9} Generate{name:16}");
            let mut outputs = [Vec::new(), Vec::new()];
            for count in [1000, 6_000_000] {
                seed += 1;
                outputs = [(); 2].map(|()| vec![1_u8; count * distribution.value_size()]);
                let curand_time = measure_min_time(seed, |seed| {
                    run_curand(&library, generator_type, seed, name, distribution, &mut outputs[1])
                });
                let cutape_time =
                    measure_min_time(seed, |seed| run_cutape(algorithm, seed, distribution, &mut outputs[0]));
                print!(
                    " {count:>9} values: {:>8.3} ms, {:>6.1} times as fast;",
                    cutape_time * 1e3,
                    curand_time / cutape_time
                );
            }
            match distribution {
                Distribution::Normal { .. } => {
                    println!(
                        " within {:.1e}",
                        get_max_difference(distribution.value_size(), &outputs[0], &outputs[1])
                    );
                }
                _ => {
                    println!(" {}", if outputs[0] == outputs[1] { "the same values" } else { "other values" })
                }
            }
        }
    }
}
