//! The options that select calls.

use std::num::ParseIntError;

use clap::{Args, ValueEnum};
use cutape_inspect::{FailureScope, Filter, FunctionPattern, IndexRange, ObjectId, StreamSelector};

#[derive(Args, Clone)]
#[command(next_help_heading = "Selecting calls (each option takes a list, of which any item may match)")]
pub struct FilterOptions {
    /// Calls of this function, as in cuMemAlloc or 'cuMemcpy*'
    #[arg(short, long, value_name = "PATTERN", value_delimiter = ',')]
    function: Vec<FunctionPattern>,
    /// Launches of kernels whose mangled or demangled name contains this text
    #[arg(short, long, value_name = "TEXT")]
    kernel: Vec<String>,
    /// Calls that refer to this object, as in mem#7 or event#2
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    object: Vec<ObjectId>,
    /// Calls on this stream, including library calls: stream#N, legacy or per_thread
    #[arg(short, long, value_name = "STREAM", value_delimiter = ',')]
    stream: Vec<StreamSelector>,
    /// Calls from this thread
    #[arg(short, long, value_name = "N", value_delimiter = ',', value_parser = parse_thread)]
    thread: Vec<u32>,
    /// Calls of the trace's Nth process
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    process: Vec<usize>,
    /// These calls, as in 7, 7-12 or 7-
    #[arg(short, long, alias = "call", value_name = "SPAN", value_delimiter = ',')]
    calls: Vec<IndexRange>,
    /// These lines of the process file, as in 7, 7-12 or 7-
    #[arg(short, long, alias = "line", value_name = "SPAN", value_delimiter = ',')]
    lines: Vec<IndexRange>,
    /// Calls that failed or have a finding; with =all, also those with an expected error status
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "unexpected")]
    failed: Option<Failures>,
    /// Omit the driver calls that NVIDIA's libraries make internally
    #[arg(long)]
    no_nested: bool,
    /// Omit queries, unless they failed
    #[arg(long)]
    no_queries: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Failures {
    Unexpected,
    All,
}

/// Splits `list` at each comma that is outside template arguments and parameter lists.
pub fn split_kernel_list(list: &str) -> impl Iterator<Item = String> {
    let mut depth = 0_isize;
    let is_separator = move |character| {
        depth += isize::from("<(".contains(character)) - isize::from(">)".contains(character));
        character == ',' && depth <= 0
    };
    list.split(is_separator).map(String::from)
}

fn parse_thread(text: &str) -> Result<u32, ParseIntError> {
    text.strip_prefix('t').unwrap_or(text).parse()
}

impl From<FilterOptions> for Filter {
    fn from(options: FilterOptions) -> Self {
        Self {
            functions: options.function,
            kernels: options.kernel.iter().flat_map(|list| split_kernel_list(list)).collect(),
            processes: options.process,
            threads: options.thread,
            streams: options.stream,
            objects: options.object,
            lines: options.lines,
            calls: options.calls,
            failed: options.failed.map(|failures| match failures {
                Failures::Unexpected => FailureScope::Unexpected,
                Failures::All => FailureScope::All,
            }),
            no_nested: options.no_nested,
            no_queries: options.no_queries,
        }
    }
}
