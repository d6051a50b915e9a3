//! The `diff` command.

use std::{io::ErrorKind, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;
use cutape_inspect::diff::{ComparisonScope, compare_traces};
use cutape_trace::Trace;

use crate::terminal;

#[derive(Args)]
pub struct Diff {
    /// The old trace: a directory, or one of its files
    old: PathBuf,
    /// The new trace
    new: PathBuf,
    /// Compare only functions, inputs and statuses, not outputs and downloaded bytes
    #[arg(long)]
    no_results: bool,
    /// The number of calls to print before and after the difference
    #[arg(short = 'C', long, value_name = "N", default_value_t = 3)]
    context: u16,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        let (old, new) = (Trace::open(&self.old)?, Trace::open(&self.new)?);
        let scope = if self.no_results { ComparisonScope::Calls } else { ComparisonScope::CallsAndResults };
        let progress = terminal::start_progress_bar("comparing", &[&old, &new]);
        let Some(difference) = compare_traces([Some(&old), Some(&new)], scope, self.context.into())? else {
            return Ok(ExitCode::SUCCESS);
        };
        drop(progress);
        let mut out = terminal::lock_stdout();
        match difference.print(terminal::detect_color_mode(&out), &mut out) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::FAILURE),
        }
    }
}
