//! Decides which threads run next: the divergent groups and barriers of a block, the blocks of a cluster, and the
//! clusters of a grid.

pub mod barrier;
pub mod cluster;
mod deadlock;
pub mod divergence;
pub mod grid;
