//! The `show` command.

use std::{
    fs::File,
    io::IsTerminal,
    os::fd::AsFd,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use cutape_inspect::{
    Address, Annotation, EscapedText, Filter, IndexRange, ObjectId,
    show::{
        BufferBytes, BufferPrinter, BufferReader, ElementType, Options, ValueFormat, show_reexecuted_trace,
    },
};
use cutape_replay::check::{MemoryContents, MemoryCursor};
use cutape_trace::{Trace, TraceError};

use super::{
    annotations::{ReexecutionOptions, Verbosity},
    filter::FilterOptions,
};
use crate::terminal;

/// Without `--check`, an emulator's trace is re-executed only if its process files have at most this many bytes.
const MAX_DEFAULT_CHECK_SIZE: u64 = 4 << 20;
const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Show {
    /// A trace directory, or one of its files
    trace: PathBuf,
    /// Also print this many calls before and after each selected call
    #[arg(short = 'C', long, value_name = "N", default_value_t = 0)]
    context: usize,
    /// Print each call's data, or the --buffer, as values of this type; `raw` writes only the bytes
    #[arg(long = "as", value_name = "TYPE")]
    #[arg(value_parser = PossibleValuesParser::new(ElementType::NAMES).try_map(|name| name.parse::<ElementType>()))]
    element: Option<ElementType>,
    /// The zero-based indices of the values to print, as in 100-163, or 0- for all [default: 0-63; all text]
    #[arg(long, value_name = "SPAN", requires = "element")]
    values: Option<IndexRange>,
    /// Re-execute the trace, and print this buffer after each selected call, as in mem#7 or mem#7+128
    #[arg(short, long, value_name = "ADDRESS", requires = "element", conflicts_with_all = ["check", "stated_types", "allow"], value_parser = parse_address)]
    buffer: Option<Address>,
    /// Re-execute the trace, and mark findings and the first NaN or infinity [default: for a short emulated trace]
    #[arg(long)]
    check: bool,
    /// Do not re-execute the trace
    #[arg(long, conflicts_with_all = ["check", "buffer", "stated_types", "budget", "allow"])]
    no_check: bool,
    #[command(flatten)]
    filter: FilterOptions,
    #[command(flatten)]
    reexecution: ReexecutionOptions,
}

fn parse_address(text: &str) -> Result<Address, &'static str> {
    text.parse()
        .ok()
        .filter(|address: &Address| address.signed_offset() >= 0)
        .ok_or("expected an address such as mem#7 or mem#7+128")
}

struct ReexecutedMemory<'a>(MemoryCursor<'a>);

impl BufferReader for ReexecutedMemory<'_> {
    fn advance_to(&mut self, file: &Path, line: u64) -> Result<(), TraceError> {
        self.0.advance_to(file, line)
    }

    fn get_size(&self, address: Address) -> Option<u64> {
        self.0.get_size(address)
    }

    fn read_bytes(&self, address: Address, len: u64) -> Result<BufferBytes, String> {
        self.0
            .read_memory(address, len)
            .map(|MemoryContents { bytes, unwritten }| BufferBytes { bytes, unwritten })
    }
}

impl Show {
    fn collect_annotations(&self, trace: &Trace, filter: &Filter) -> Result<Vec<Annotation>> {
        let is_raw = self.element == Some(ElementType::Raw);
        if self.buffer.is_none()
            && (self.check || self.reexecution.has_search_option() || self.reexecution.has_budget())
        {
            ensure!(!is_raw, "--as raw cannot be combined with --check, --type, --allow or --budget");
            let _progress = terminal::start_progress_bar("checking", &[trace]);
            return self.reexecution.collect_annotations(trace, filter, Verbosity::Full);
        }
        // Errors in the trace are left for `show_reexecuted_trace`, which first prints the calls before them.
        if self.no_check || is_raw || self.buffer.is_some() || !trace.has_emulator_results().unwrap_or(false)
        {
            return Ok(Vec::new());
        }
        let files = filter.select_files(trace)?;
        let size: u64 =
            files.iter().filter_map(|(_, file)| file.metadata().ok()).map(|metadata| metadata.len()).sum();
        let result = (size <= MAX_DEFAULT_CHECK_SIZE)
            .then(|| self.reexecution.collect_annotations_within(trace, filter, DEFAULT_CHECK_TIMEOUT));
        match result.flatten() {
            Some(Ok(annotations)) => return Ok(annotations),
            Some(Err(_)) => terminal::print_message(
                "note: findings are not marked, as the trace cannot be re-executed; --check says why",
            ),
            None => terminal::print_message(
                "note: findings are not marked, as this trace takes long to re-execute; --check marks them",
            ),
        }
        Ok(Vec::new())
    }

    pub fn run(self) -> Result<ExitCode> {
        let trace = Trace::open(&self.trace)?;
        let stdout = std::io::stdout();
        if self.element == Some(ElementType::Raw) {
            ensure!(
                !stdout.is_terminal(),
                "--as raw cannot write to a terminal; redirect stdout to a file or a pipe"
            );
            ensure!(self.context == 0, "--as raw cannot be combined with --context");
        }
        let mut filter = Filter::from(self.filter.clone());
        if let Some(address) = self.buffer.filter(|_| !filter.selects_calls()) {
            filter.objects.push(ObjectId::Memory(address.allocation));
        }
        let annotations = self.collect_annotations(&trace, &filter)?;
        let options = Options {
            filter,
            context: self.context,
            values: self.element.map(|element| ValueFormat { element, span: self.values }),
            color_mode: terminal::detect_color_mode(&stdout),
        };
        let create_memory =
            |_| MemoryCursor::new(&trace, self.reexecution.get_device_config()).map(ReexecutedMemory);
        let mut memory = self.buffer.map(create_memory).transpose()?;
        let mut printer =
            self.buffer.zip(memory.as_mut()).map(|(address, memory)| BufferPrinter::new(address, memory));
        let mut out = File::from(stdout.as_fd().try_clone_to_owned()?);
        // A pipe may lead to a pager, whose display a progress bar would corrupt.
        let progress = out.metadata()?.is_file().then(|| terminal::start_progress_bar("showing", &[&trace]));
        let has_match = show_reexecuted_trace(&trace, &options, &annotations, printer.as_mut(), &mut out)?;
        drop(progress);
        if !has_match {
            terminal::print_message("no call matches");
        }
        let has_refused = printer.is_some_and(|printer| printer.has_refused);
        if let Some((site, message)) = memory.and_then(|memory| memory.0.first_mismatch) {
            terminal::print_message(format_args!(
                "warning: the values are the emulator's, which differs from the trace at call {}: {}",
                site.number,
                EscapedText(&message)
            ));
        }
        Ok(if has_refused { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
