//! The `stats` command.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;
use cutape_inspect::stats;
use cutape_trace::Trace;

use crate::terminal;

#[derive(Args)]
pub struct Stats {
    /// A trace directory, or one of its files
    trace: PathBuf,
    /// The number of most frequently called functions and kernels to list
    #[arg(long, value_name = "N", default_value_t = 12)]
    top: usize,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

impl Stats {
    pub fn run(self) -> Result<ExitCode> {
        let trace = Trace::open(&self.trace)?;
        let progress = terminal::start_progress_bar("counting", &[&trace]);
        let stats = stats::Stats::from_trace(&trace)?;
        drop(progress);
        let mut out = terminal::lock_stdout();
        match self.json {
            true => writeln!(out, "{}", serde_json::to_string_pretty(&stats)?),
            false => stats.print(self.top, terminal::detect_color_mode(&out), &mut out),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
