//! Prints the calls of a trace that is still being written.
//!
//! The trace writer copies each line into zero-filled space, and writes the newline last. It later makes
//! three kinds of change: it replaces the file when the header grows, increments the repeat count in a last
//! line of run-length encoded queries, and overwrites the end marker if a destructor makes another call.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use cutape_trace::{CallNumbering, Trace, parse_call};

use super::{print_call, print_location};
use crate::{
    ColorMode, Filter,
    activity::parse_source_location,
    styled_writer::{StyledBuffer, style},
};

pub struct LivePrinter {
    directory: PathBuf,
    filter: Filter,
    writer: StyledBuffer,
    cursors: BTreeMap<PathBuf, FileCursor>,
}

/// The part of a file that has been printed, excluding its header.
#[derive(Default)]
struct FileCursor {
    bytes: u64,
    lines: u64,
    numbering: CallNumbering,
    location: Option<Arc<str>>,
    /// The file's length when its last line was last found to be the end marker.
    final_len: Option<u64>,
}

impl LivePrinter {
    pub fn new(directory: &Path, filter: Filter, color_mode: ColorMode) -> Self {
        Self {
            directory: directory.into(),
            filter,
            writer: StyledBuffer::new(color_mode),
            cursors: BTreeMap::new(),
        }
    }

    /// Prints the lines written since the last poll. A last line whose repeat count may still change is
    /// printed only if `is_final` is set.
    pub fn poll(&mut self, is_final: bool, out: &mut dyn Write) -> io::Result<()> {
        let files = Trace::open(&self.directory).map(|trace| trace.files).unwrap_or_default();
        for (number, path) in (1..).zip(&files) {
            self.poll_file(path, (files.len() > 1).then_some(number), is_final, out)?;
        }
        self.writer.flush(out)
    }

    fn poll_file(
        &mut self,
        path: &Path,
        process: Option<usize>,
        is_final: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let cursor = self.cursors.entry(path.into()).or_default();
        let len = path.metadata()?.len();
        if cursor.final_len == Some(len) {
            return Ok(());
        }
        let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
        let (mut line, mut next_line) = (Vec::new(), Vec::new());
        if !read_complete_line(&mut file, &mut line)? {
            return Ok(());
        }
        file.seek_relative(cursor.bytes as i64)?;
        let mut is_complete = read_complete_line(&mut file, &mut line)?;
        while is_complete {
            is_complete = read_complete_line(&mut file, &mut next_line)?;
            let mut call = match parse_call(&line) {
                Ok(Some(call)) => call,
                Ok(None) if !is_complete => {
                    cursor.final_len = Some(len);
                    break;
                }
                // The trace writer was modifying the line.
                _ => break,
            };
            let has_mutable_count = str::from_utf8(&line).is_ok_and(|line| line.ends_with(" }\n"));
            if has_mutable_count && !is_complete && !is_final {
                break;
            }
            (cursor.bytes, cursor.lines) = (cursor.bytes + line.len() as u64, cursor.lines + 1);
            cursor.numbering.assign_number(&mut call);
            if let Some(location) = parse_source_location(&call) {
                cursor.location = location.cloned();
            } else if self.filter.matches(cursor.lines + 1, &call, None, false) {
                print_location(&mut self.writer, &mut cursor.location, &call);
                process.inspect(|number| {
                    _ = self.writer.push_styled(style::DIMMED, format_args!("[p{number}] "))
                });
                print_call(&mut self.writer, &call, None);
                self.writer.flush_if_full(out)?;
            }
            std::mem::swap(&mut line, &mut next_line);
        }
        Ok(())
    }
}

/// Reads one line into `line`. Returns false if the trace writer has not finished it.
fn read_complete_line(file: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    if file.fill_buf()?.first() != Some(&0) {
        file.read_until(b'\n', line)?;
    }
    Ok(line.ends_with(b"\n") && !line.contains(&0))
}
