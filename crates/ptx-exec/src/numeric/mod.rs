//! The bit-exact semantics of scalar instructions. NaN results match recordings from an H200.

mod approximate;
pub mod bits;
mod exact;
mod float;
mod format;
mod integer;
mod tables;
pub mod video;

pub use approximate::{Approximation, Division};
pub use float::{ArithmeticOp, Clamp, FloatMode, MinMaxOptions};
pub use format::{FloatFormat, Rounding};
pub use integer::{CommutativeOp, IntType};

/// The results of a comparison, one bit each. A condition is the set of results that satisfy it.
pub mod ordering {
    pub const LESS: u32 = 1;
    pub const EQUAL: u32 = 2;
    pub const GREATER: u32 = 4;
    pub const UNORDERED: u32 = 8;
}
