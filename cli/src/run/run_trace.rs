//! Reads the trace of the current run: `--live` prints it, and `--strict` compares it.

use std::{io, path::Path, time::Duration};

use anyhow::Result;
use cutape_inspect::{
    Filter, FunctionPattern,
    diff::{ComparisonScope, compare_traces},
    show::LivePrinter,
};
use cutape_trace::Trace;

use crate::terminal::{self, Ticker};

/// Prints the calls as they are written to `directory`. Dropping the result prints the remaining calls.
pub fn start_live_printer(directory: &Path, functions: Vec<FunctionPattern>) -> Ticker {
    let filter = Filter { functions, ..Filter::default() };
    let mut printer = LivePrinter::new(directory, filter, terminal::detect_color_mode(&io::stderr()));
    // Write errors are ignored, because a closed stderr must not affect the run.
    Ticker::start(Duration::from_millis(10), move |is_last| _ = printer.poll(is_last, &mut io::stderr()))
}

/// Compares the calls in `run_directory` with `recorded`. Prints the first difference, and returns true if
/// there is one.
pub fn report_difference(recorded: &Path, run_directory: &Path) -> Result<bool> {
    const CONTEXT_LEN: usize = 3;
    let (recorded, run) = (Trace::open(recorded)?, Trace::open(run_directory).ok());
    let progress =
        terminal::start_progress_bar("comparing", &Vec::from_iter([&recorded].into_iter().chain(&run)));
    let Some(mut difference) =
        compare_traces([Some(&recorded), run.as_ref()], ComparisonScope::Calls, CONTEXT_LEN)?
    else {
        return Ok(false);
    };
    drop(progress);
    difference.titles[1] = "this run".into();
    terminal::print_message("error: the run's calls differ from the trace's");
    _ = difference.print(terminal::detect_color_mode(&io::stderr()), &mut io::stderr());
    Ok(true)
}
