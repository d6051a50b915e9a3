//! Reproduces the sequences of cuRAND's host API for any seed, without depending on the driver model.
//!
//! An *engine* generates 32-bit words in cuRAND's order, a *distribution* converts them to values, and a
//! [`Generator`] holds the settings and decides when the engine is reinitialized. Bits and uniform values equal
//! cuRAND's. Normal values follow the same sequence, but are rounded by this crate's arithmetic, which gives the
//! same result on every CPU.
#![forbid(unsafe_code)]

/// Compiles a function for each vector instruction set, and selects one at run time.
macro_rules! vectorized {
    ($function:item) => {
        #[multiversion::multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
        $function
    };
}

mod distribution;
mod engine;
mod generator;

pub use distribution::{Distribution, Precision, is_poisson_mean};
pub use engine::sobol::{MAX_DIMENSIONS, ScramblingTables, Width, compute_direction_vectors};
pub use generator::{Algorithm, Error, Generator, GeneratorLocation, Ordering};
