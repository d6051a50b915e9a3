//! Reads a file line by line, in memory that does not grow with the file. It accepts CRLF, blank lines and a BOM.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use crate::error::{TraceError, describe_vcs_artifact};

const BUFFER_SIZE: usize = 128 << 10;

/// A longer line is measured, and checked against the limit, before more memory is allocated for it.
const MAX_UNCHECKED_LINE_SIZE: u64 = 1 << 20;

/// The number of bytes that this process has read from all trace files.
pub static BYTES_READ: AtomicU64 = AtomicU64::new(0);

pub struct LineReader {
    path: PathBuf,
    reader: BufReader<File>,
    /// The length of the current line if it is at the start of the buffer of `reader`, or else 0.
    buffered_line_len: usize,
    /// The current line, if it straddles two buffers.
    spill_buffer: Vec<u8>,
    /// The number of bytes read that have not been added to `BYTES_READ`.
    unreported_size: usize,
    pub line_number: u64,
}

impl LineReader {
    pub fn open(path: &Path) -> Result<Self, TraceError> {
        let not_a_trace = |reason: &str| Err(TraceError::NotATrace(path.into(), reason.into()));
        // Opening a pipe would block.
        if !path.metadata().map_err(TraceError::io(path))?.is_file() {
            return not_a_trace("it is not a regular file");
        }
        let mut reader =
            BufReader::with_capacity(BUFFER_SIZE, File::open(path).map_err(TraceError::io(path))?);
        match reader.fill_buf().map_err(TraceError::io(path))? {
            [0xef, 0xbb, 0xbf, ..] => reader.consume(3),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, b'"', 0, ..] => {
                return not_a_trace("it has been saved as UTF-16; save it as UTF-8");
            }
            _ => {}
        }
        Ok(Self {
            path: path.into(),
            reader,
            buffered_line_len: 0,
            spill_buffer: Vec::new(),
            unreported_size: 0,
            line_number: 0,
        })
    }

    /// The current line, including its newline if it has one.
    pub fn current(&self) -> &[u8] {
        if self.buffered_line_len > 0 {
            &self.reader.buffer()[..self.buffered_line_len]
        } else {
            &self.spill_buffer
        }
    }

    /// Moves to the next non-blank line. Returns false at the end of the file, and fails if the line exceeds
    /// `max_size`.
    pub fn advance(&mut self, max_size: u64) -> Result<bool, TraceError> {
        loop {
            self.reader.consume(self.buffered_line_len);
            self.line_number += 1;
            self.buffered_line_len = memchr::memchr(b'\n', self.reader.buffer()).map_or(0, |index| index + 1);
            self.unreported_size += self.buffered_line_len;
            if self.buffered_line_len == 0 {
                match self.copy_line(max_size) {
                    Ok(true) if self.spill_buffer.is_empty() => return Ok(false),
                    Ok(true) => {}
                    Ok(false) => {
                        return Err(self.to_parse_error(format!(
                            "the line is over the limit of {} MiB",
                            max_size >> 20
                        )));
                    }
                    Err(error) => return Err(self.to_parse_error(error.to_string())),
                }
            }
            if !self.current().trim_ascii_start().is_empty() {
                return Ok(true);
            }
        }
    }

    /// Reads the next line into `spill_buffer`. Returns false if it exceeds `max_size`.
    fn copy_line(&mut self, max_size: u64) -> io::Result<bool> {
        self.spill_buffer.clear();
        let prefix_size =
            self.reader.by_ref().take(MAX_UNCHECKED_LINE_SIZE).read_until(b'\n', &mut self.spill_buffer)?
                as u64;
        if prefix_size == MAX_UNCHECKED_LINE_SIZE && !self.spill_buffer.ends_with(b"\n") {
            let remaining_size = self.reader.by_ref().take(max_size).skip_until(b'\n')?;
            if prefix_size + remaining_size as u64 > max_size {
                return Ok(false);
            }
            self.reader.seek_relative(-(remaining_size as i64))?;
            self.spill_buffer.try_reserve_exact(remaining_size)?;
            self.reader.by_ref().take(remaining_size as u64).read_until(b'\n', &mut self.spill_buffer)?;
        }
        BYTES_READ.fetch_add(
            (std::mem::take(&mut self.unreported_size) + self.spill_buffer.len()) as u64,
            Ordering::Relaxed,
        );
        Ok(true)
    }

    /// Creates an error that refers to the current line.
    pub fn to_parse_error(&self, reason: String) -> TraceError {
        let reason =
            describe_vcs_artifact(self.current()).map_or(reason, |artifact| format!("this line {artifact}"));
        TraceError::Damaged { path: self.path.clone(), line: self.line_number, reason }
    }
}
