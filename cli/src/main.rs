//! The `cutape` command.

mod check;
mod findings;
mod inspect;
mod run;
mod terminal;

use std::{io::Write, process::ExitCode};

use anyhow::Result;
use clap::{ColorChoice, CommandFactory, Parser, Subcommand};
use cutape_bundle::Bundle;

/// The trace reader allocates calls on one thread and frees them on another, which causes lock contention in
/// glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Records a program's CUDA calls on a GPU, and runs the same program with no GPU.
#[derive(Parser)]
#[command(name = "cutape", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// When to use colour; `auto` means on a terminal, unless NO_COLOR is set
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 100)]
    color: ColorChoice,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command on the real GPU, and write a trace of its CUDA calls
    Record(run::Record),
    /// Run a command with no GPU, using the results recorded in a trace
    Replay(run::Replay),
    /// Run a command with no GPU, on an emulated device
    Emulate(run::Emulate),
    /// Print a trace's calls, one per line
    Show(inspect::Show),
    /// Print the first semantic difference between two traces; exit with 1 if there is one, and 0 otherwise
    Diff(inspect::Diff),
    /// Find a trace's races, leaks and faults, and each call for which the emulator returns a different
    /// result
    Check(check::Check),
    /// Print a trace's call counts, transferred bytes, peak memory and redundant work
    Stats(inspect::Stats),
    /// Export a trace as a timeline: one HTML page, or a file for Perfetto
    Export(inspect::Export),
    /// Print the path of the library to put in LD_PRELOAD
    ShimPath,
    /// Print a shell's completion script, as in `source <(cutape completions bash)`
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Record(command) => command.run(),
            Self::Replay(command) => command.run(),
            Self::Emulate(command) => command.run(),
            Self::Show(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Stats(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::ShimPath => {
                writeln!(terminal::lock_stdout(), "{}", Bundle::unpack()?.get_shim_path().display())?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Completions { shell } => {
                // `clap_complete::generate` panics on a write error, so it writes to a buffer.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "cutape", &mut script);
                terminal::lock_stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// The exit code for invalid input. clap uses the same code for a usage error.
const INVALID_INPUT_EXIT_CODE: u8 = 2;

fn main() -> ExitCode {
    let cli = Cli::parse();
    terminal::set_colour_choice(cli.color);
    cli.command.run().unwrap_or_else(|error| {
        if terminal::is_broken_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        terminal::print_message(format_args!("error: {error:#}"));
        INVALID_INPUT_EXIT_CODE.into()
    })
}
