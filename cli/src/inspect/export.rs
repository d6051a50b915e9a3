//! The `export` command.

use std::{
    fs::Permissions,
    io::{BufWriter, IsTerminal, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use cutape_inspect::export::{self, export_trace};
use cutape_trace::Trace;

use super::{
    annotations::{ReexecutionOptions, Verbosity},
    filter::FilterOptions,
};
use crate::terminal;

#[derive(Args)]
pub struct Export {
    /// A trace directory, or one of its files
    trace: PathBuf,
    /// The file to write: NAME.html for a page, or NAME.json for ui.perfetto.dev [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The output format [default: from the file's extension]
    #[arg(long)]
    format: Option<Format>,
    /// Do not re-execute the trace to mark findings and the first NaN or infinity
    #[arg(long, conflicts_with_all = ["stated_types", "budget", "allow"])]
    no_check: bool,
    #[command(flatten)]
    filter: FilterOptions,
    #[command(flatten)]
    reexecution: ReexecutionOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Html,
    Perfetto,
}

/// Replaces `path` atomically, unless it is a special file such as a pipe.
fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let describe_failure = || format!("cannot write {}", path.display());
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return write(&mut std::fs::File::create(path).with_context(describe_failure)?);
    }
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    ensure!(directory.is_dir(), "{}: directory {} does not exist", describe_failure(), directory.display());
    // The umask restricts this mode, as it does for any new file.
    let permissions = Permissions::from_mode(0o666);
    let temp_file =
        tempfile::Builder::new().prefix(".cutape-").permissions(permissions).tempfile_in(directory);
    let mut temp_file = temp_file.with_context(describe_failure)?;
    write(temp_file.as_file_mut())?;
    temp_file.persist(path).map(drop).with_context(describe_failure)
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        let format = match (self.format, extension) {
            (Some(Format::Html), _) | (None, Some("html" | "htm")) => export::Format::Html,
            (Some(Format::Perfetto), _) | (None, Some("json")) => export::Format::Perfetto,
            _ => bail!(
                "unknown export format: pass -o NAME.html for a page, -o NAME.json for Perfetto, or --format"
            ),
        };
        ensure!(
            self.output.is_some() || !terminal::lock_stdout().is_terminal(),
            "stdout is a terminal: pass -o FILE, or redirect the output"
        );
        let (trace, filter) = (Trace::open(&self.trace)?, self.filter.into());
        let output_path = self.output.as_ref().and_then(|path| path.canonicalize().ok());
        let is_input =
            output_path.is_some() && trace.files.iter().any(|file| file.canonicalize().ok() == output_path);
        ensure!(!is_input, "the --output file is part of the input trace");
        let write = |out: &mut dyn Write| {
            let mut annotations = Vec::new();
            if !self.no_check {
                let _progress = terminal::start_progress_bar("checking (--no-check skips this)", &[&trace]);
                annotations = self.reexecution.collect_annotations(&trace, &filter, Verbosity::Quiet)?;
            }
            let _progress = terminal::start_progress_bar("exporting", &[&trace]);
            let mut out = BufWriter::with_capacity(1 << 16, out);
            export_trace(&trace, &filter, &annotations, format, &mut out)?;
            Ok(out.flush()?)
        };
        match &self.output {
            Some(path) => write_file(path, write),
            None => write(&mut terminal::lock_stdout()),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
