//! The commands that inspect traces. Each module parses options and selects the output; `cutape-inspect` does
//! the work.

mod annotations;
mod diff;
mod export;
mod filter;
mod show;
mod stats;

pub use diff::Diff;
pub use export::Export;
pub use show::Show;
pub use stats::Stats;
