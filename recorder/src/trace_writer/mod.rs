//! Writes the lines and payloads of one process. After an I/O error it reports the error once and stops writing.

mod call_numbers;
mod log_file;

use std::{path::Path, sync::Arc};

use cutape_api::{Call, Semantics, ThreadNumber};
use cutape_diagnostics::{Severity, report};
use cutape_trace::{
    Header, Payloads, TraceError, append_call_number, check_replaceable, claim_process_file, write_call,
};
use cutape_tracker::SymbolTable;

use call_numbers::CallNumbers;
use log_file::LogFile;
pub(crate) use log_file::Patch;

use crate::{
    RawQuery,
    query_cache::QueryLineCache,
    run_length::{COUNT_SUFFIX, LineAction, RunLengthEncoder},
};

pub struct TraceWriter {
    /// `None` if no trace is being written, or after an error.
    file: Option<LogFile>,
    payloads: Payloads,
    /// The line being written. The buffer is reused between calls.
    line: Vec<u8>,
    query_cache: QueryLineCache,
    call_numbers: CallNumbers,
    pub encoder: Arc<RunLengthEncoder>,
    pub line_count: u64,
}

fn report_write_error(error: TraceError) {
    report(
        Severity::LostRecording,
        format_args!("cannot write the trace, so the program continues without recording: {error}"),
    );
}

/// Calls `action` on the open file. On an error, reports it and closes the file.
fn try_write(open_file: &mut Option<LogFile>, action: impl FnOnce(&mut LogFile) -> std::io::Result<()>) {
    if let Some(file) = open_file
        && let Err(error) = action(file)
    {
        report_write_error(TraceError::Io(file.path().into(), error));
        *open_file = None;
    }
}

impl TraceWriter {
    /// With no `trace_directory`, lines are only counted.
    pub fn create(trace_directory: Option<&Path>, header: &Header) -> Self {
        let create = |trace_directory| {
            let path =
                check_replaceable(trace_directory).and_then(|()| claim_process_file(trace_directory))?;
            LogFile::create(path.clone(), &header.to_line()).map_err(TraceError::io(&path))
        };
        let file = trace_directory
            .and_then(|trace_directory| create(trace_directory).map_err(report_write_error).ok());
        Self {
            file,
            payloads: Payloads::in_trace_directory(trace_directory.unwrap_or(Path::new(""))),
            line: Vec::new(),
            query_cache: QueryLineCache::default(),
            call_numbers: CallNumbers::default(),
            encoder: Arc::default(),
            line_count: 0,
        }
    }

    /// `raw_query` is the key in `query_cache`, if `ForwardCall::is_simple_query` holds for `call`.
    pub fn write_call(&mut self, call: &Call, raw_query: Option<RawQuery>) {
        if self.file.is_none() {
            self.line_count += 1;
            return;
        }
        self.line.clear();
        let mut payload_error = None;
        // Nested calls store no payloads: their data is internal to NVIDIA's libraries, and replay does not need it.
        write_call(&mut self.line, call, &mut |blob| {
            !call.is_nested
                && self.payloads.store(blob).unwrap_or_else(|error| payload_error.replace(error).is_some())
        });
        if let Some(error) = payload_error {
            report_write_error(error);
            self.file = None;
        }
        raw_query.inspect(|raw_query| self.query_cache.insert(call, *raw_query, &self.line));
        let is_query = call.function.semantics == Semantics::Untracked
            || (call.function.semantics == Semantics::Query && !call.succeeded());
        self.encode_and_append(is_query, raw_query, call.has_own_number().then_some(call.number));
    }

    /// Writes the cached line for `raw_query`. Returns false if there is none.
    pub fn try_write_cached_query(
        &mut self,
        thread: ThreadNumber,
        raw_query: RawQuery,
        model_number: u64,
        symbols: &SymbolTable,
    ) -> bool {
        let Some(line) = self.query_cache.get_line(thread, raw_query, symbols) else { return false };
        line.clone_into(&mut self.line);
        self.encode_and_append(true, Some(raw_query), (!raw_query.is_nested).then_some(model_number));
        true
    }

    /// `model_number` is `None` unless the line is a call of the program. It is 0 if no device model has numbered it.
    fn encode_and_append(&mut self, is_query: bool, raw_query: Option<RawQuery>, model_number: Option<u64>) {
        let (action, ended_run) = self.encoder.encode_line(is_query.then_some(&self.line), raw_query);
        if matches!(action, LineAction::Skip) {
            return;
        }
        self.call_numbers.begin_line(ended_run);
        if let Some(number) = model_number.and_then(|number| self.call_numbers.add_call(number)) {
            append_call_number(&mut self.line, number);
        }
        if matches!(action, LineAction::Append) {
            return self.append_line();
        }
        let line_index = model_number.map(|_| self.line_count);
        line_index.inspect(|line_index| self.call_numbers.open_run(*line_index));
        self.line.pop();
        self.line.extend_from_slice(COUNT_SUFFIX);
        self.append_line();
        self.encoder
            .set_counter(self.file.as_ref().and_then(|file| file.get_patch(b"}\n".len())), line_index);
    }

    fn append_line(&mut self) {
        try_write(&mut self.file, |file| file.append(&self.line));
        self.line_count += 1;
    }

    pub fn replace_header(&mut self, header: &Header) {
        self.encoder.end_all_runs();
        try_write(&mut self.file, |file| file.replace_header(&header.to_line()));
    }

    pub fn write_end_marker(&mut self) {
        self.call_numbers.begin_line(self.encoder.encode_line(None, None).1);
        self.encoder.end_all_runs();
        try_write(&mut self.file, LogFile::write_end_marker);
    }
}
