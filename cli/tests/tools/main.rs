//! Tests of `show`, `diff`, `stats` and `export` on synthetic traces.

mod diff;
mod export;
mod failures;
mod kernel_names;
mod negative_offsets;
mod reexecution;
mod show;
mod stats;
mod support;
mod teardown;
mod terminal;
