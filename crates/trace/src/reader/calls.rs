//! Iterates over the calls of one process. In a long file, a background thread parses ahead of the consumer.

use std::{
    collections::BTreeSet,
    mem, panic,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
    vec,
};

use cutape_api::Call;
use memchr::{memchr, memmem::Finder};

use super::LineReader;
use crate::{
    CallNumbering,
    error::{TraceError, describe_vcs_artifact},
    limits, parse_call,
};

/// The number of input bytes per batch. A few batches exist at a time, and should fit in a core's cache.
const BATCH_SIZE: usize = 256 << 10;
const MAX_QUEUED_BATCHES: usize = 4;

/// The number of bytes parsed before the background thread starts. For fewer, a thread costs more than it saves.
const READ_AHEAD_THRESHOLD: usize = 2 << 20;

/// How a process file ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndStatus {
    Clean,
    /// The process was killed, crashed or called `_exit` or `exec`, or the file was truncated.
    Incomplete,
}

type Item = Result<(u64, Call), TraceError>;

/// An iterator over the calls of a process file, each with its line number.
pub struct Calls {
    pub path: PathBuf,
    /// This value is final only after the iterator is exhausted.
    pub ending: EndStatus,
    source: Source,
}

enum Source {
    Inline(Parser),
    Background {
        batch: vec::IntoIter<Item>,
        batches: Receiver<(Vec<Item>, EndStatus)>,
        thread: Option<JoinHandle<()>>,
    },
}

struct Parser {
    lines: LineReader,
    ending: EndStatus,
    parsed_size: usize,
    numbering: CallNumbering,
}

fn parse_line(line: &[u8]) -> Result<Option<Call>, String> {
    // A process that died leaves preallocated zeros after its last line.
    parse_call(&line[..line.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)])
}

/// Returns the names of the functions in `lines` that are not in `FUNCTIONS`. A prefix check avoids parsing most other
/// lines, and malformed lines are skipped.
pub(super) fn find_undeclared_functions(mut lines: LineReader) -> BTreeSet<&'static str> {
    let find_declared = |line: &[u8]| {
        let suffix = line.strip_prefix(b"{\"call\":\"")?;
        cutape_api::find_function(str::from_utf8(&suffix[..memchr(b'"', suffix)?]).ok()?)
    };
    let mut names = BTreeSet::new();
    while let Ok(true) = lines.advance(limits::MAX_LINE_SIZE) {
        if find_declared(lines.current()).is_none()
            && let Ok(Some(call)) = parse_line(lines.current())
            && !call.function.is_in_table()
        {
            names.insert(call.function.name);
        }
    }
    names
}

/// Returns the synchronizations that overlapped other calls, each with its index among the calls. A substring check
/// avoids parsing most other lines. The scan stops at a malformed line, which [`Calls`] reports later.
pub(super) fn find_overlapped_waits(mut lines: LineReader) -> Vec<(usize, Call)> {
    let (key, mut waits, mut call_index) = (Finder::new("overlaps"), Vec::new(), 0);
    while let Ok(true) = lines.advance(limits::MAX_LINE_SIZE) {
        let line = lines.current();
        // A line with a backslash may have the key in escaped form.
        if !line.starts_with(b"{\"call\"") || key.find(line).or_else(|| memchr(b'\\', line)).is_some() {
            match parse_line(line) {
                Ok(Some(call)) if call.overlap_count > 0 => {
                    waits.push((call_index, Call { writes: Vec::new(), ..call }))
                }
                Ok(Some(_)) => {}
                Ok(None) => continue,
                Err(_) => break,
            }
        }
        call_index += 1;
    }
    waits
}

impl Parser {
    fn next(&mut self) -> Option<Item> {
        loop {
            match self.lines.advance(limits::MAX_LINE_SIZE) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(error)),
            }
            let line = self.lines.current();
            self.parsed_size += line.len();
            match parse_line(line) {
                Ok(Some(mut call)) => {
                    self.numbering.assign_number(&mut call);
                    self.ending = EndStatus::Incomplete;
                    return Some(Ok((self.lines.line_number, call)));
                }
                Ok(None) => self.ending = EndStatus::Clean,
                Err(_) if !line.ends_with(b"\n") && describe_vcs_artifact(line).is_none() => {}
                Err(reason) => return Some(Err(self.lines.to_parse_error(reason))),
            }
        }
    }

    /// Sends batches until the end of the file, an error, or the receiver's disconnection.
    fn send_batches(mut self, batches: SyncSender<(Vec<Item>, EndStatus)>) {
        let (mut has_more, mut capacity) = (true, 0);
        while has_more {
            let (mut batch, end) = (Vec::with_capacity(capacity), self.parsed_size + BATCH_SIZE);
            while has_more && self.parsed_size < end {
                let item = self.next();
                has_more = matches!(item, Some(Ok(_)));
                batch.extend(item);
            }
            capacity = capacity.max(batch.len());
            has_more &= batches.send((batch, self.ending)).is_ok();
        }
    }
}

impl Calls {
    pub(super) fn new(path: &Path, lines: LineReader) -> Self {
        let ending = EndStatus::Incomplete;
        Self {
            path: path.into(),
            ending,
            source: Source::Inline(Parser {
                lines,
                ending,
                parsed_size: 0,
                numbering: CallNumbering::default(),
            }),
        }
    }

    /// Moves the parser to a background thread. If no thread can be spawned, parsing stays on this one.
    #[cold]
    fn start_read_ahead(&mut self) {
        let ((parser_sender, parser_receiver), (sender, batches)) =
            (mpsc::channel(), mpsc::sync_channel(MAX_QUEUED_BATCHES));
        let parse_in_background =
            move || _ = parser_receiver.recv().map(|parser: Parser| parser.send_batches(sender));
        let Ok(thread) = thread::Builder::new().name("cutape-reader".into()).spawn(parse_in_background)
        else {
            return;
        };
        let background = Source::Background { batch: Default::default(), batches, thread: Some(thread) };
        if let Source::Inline(parser) = mem::replace(&mut self.source, background) {
            _ = parser_sender.send(parser);
        }
    }
}

impl Iterator for Calls {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        match &mut self.source {
            Source::Inline(parser) => {
                let (was_below_threshold, item) = (parser.parsed_size < READ_AHEAD_THRESHOLD, parser.next());
                self.ending = parser.ending;
                if was_below_threshold && parser.parsed_size >= READ_AHEAD_THRESHOLD {
                    self.start_read_ahead();
                }
                item
            }
            Source::Background { batch, batches, thread } => {
                while batch.len() == 0 {
                    let Ok((next, ending)) = batches.recv() else {
                        // A panic in the background thread must not be mistaken for the end of the file.
                        return thread
                            .take()?
                            .join()
                            .map_or_else(|payload| panic::resume_unwind(payload), |()| None);
                    };
                    (*batch, self.ending) = (next.into_iter(), ending);
                }
                batch.next()
            }
        }
    }
}
