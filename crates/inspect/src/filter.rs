//! Selects calls by function, kernel, thread, stream, object, number or line.

use std::{path::Path, str::FromStr};

use cutape_api::{Call, FUNCTIONS, Function, HandleId, HandleKind, KernelName};
use cutape_trace::Trace;
use wildmatch::WildMatch;

use crate::{
    Error, ObjectId,
    activity::{Stream, has_failed, is_query},
    arguments::visit_objects,
};

/// A call matches if it satisfies every field. It satisfies a list if the list is empty or any item matches.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub functions: Vec<FunctionPattern>,
    /// Substrings of mangled or demangled kernel names.
    pub kernels: Vec<String>,
    /// One-based indices into the trace's files.
    pub processes: Vec<usize>,
    pub threads: Vec<u32>,
    pub streams: Vec<StreamSelector>,
    pub objects: Vec<ObjectId>,
    pub calls: Vec<IndexRange>,
    pub lines: Vec<IndexRange>,
    pub failed: Option<FailureScope>,
    pub no_nested: bool,
    pub no_queries: bool,
}

/// The error statuses that [`Filter::failed`] selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureScope {
    /// Those that indicate a problem. `show` also selects each call that has a finding.
    Unexpected,
    All,
}

fn is_empty_or_any<T>(list: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}

impl Filter {
    /// Returns the one-based number and the path of each selected process.
    pub fn select_files<'a>(&self, trace: &'a Trace) -> Result<Vec<(usize, &'a Path)>, Error> {
        let process_count = trace.files.len();
        if let Some(&requested) = self.processes.iter().find(|number| !(1..=process_count).contains(number)) {
            return Err(Error::NoSuchProcess { trace: trace.path.clone(), requested, process_count });
        }
        let files = (1..).zip(trace.files.iter().map(|path| &**path));
        Ok(files
            .filter(|(number, _)| is_empty_or_any(&self.processes, |selected| selected == number))
            .collect())
    }

    /// Returns true if a field selects particular calls, and not only a process or a class of calls.
    pub fn selects_calls(&self) -> bool {
        let Self { functions, kernels, objects, calls, lines, failed, .. } = self;
        functions.len() + kernels.len() + objects.len() + calls.len() + lines.len() > 0 || failed.is_some()
    }

    pub(crate) fn needs_streams(&self) -> bool {
        !self.streams.is_empty() || !self.objects.is_empty()
    }

    /// Returns true if neither `line` nor any later line can match.
    pub(crate) fn is_past_last_line(&self, line: u64) -> bool {
        !is_empty_or_any(&self.lines, |range| line <= range.last)
    }

    /// Returns true if `call` is omitted even from the context lines of a matching call.
    pub(crate) fn is_excluded(&self, call: &Call) -> bool {
        (self.no_nested && call.is_nested) || (self.no_queries && is_query(call) && !has_failed(call))
    }

    pub(crate) fn matches(&self, line: u64, call: &Call, stream: Option<Stream>, has_finding: bool) -> bool {
        let last_number =
            call.number.saturating_add(if call.is_nested { 0 } else { call.repeat_count.saturating_sub(1) });
        let refers_to = |expected: &ObjectId| {
            let mut is_found =
                matches!(stream, Some(Stream::Explicit(id)) if ObjectId::Handle(id) == *expected);
            visit_objects(call, &mut |object| is_found |= object == *expected);
            is_found
        };
        (has_finding || !self.is_excluded(call))
            && self.failed.is_none_or(|scope| {
                has_finding || if scope == FailureScope::All { !call.succeeded() } else { has_failed(call) }
            })
            && is_empty_or_any(&self.calls, |range| range.first <= last_number && call.number <= range.last)
            && is_empty_or_any(&self.functions, |pattern| pattern.contains(call.function))
            && is_empty_or_any(&self.kernels, |substring| {
                call.kernel_name.as_ref().is_some_and(|name| KernelName::new(name).contains(substring))
            })
            && is_empty_or_any(&self.threads, |thread| *thread == call.thread.0)
            && is_empty_or_any(&self.lines, |range| (range.first..=range.last).contains(&line))
            && is_empty_or_any(&self.streams, |selector| {
                stream.map(StreamSelector::from_stream) == Some(*selector)
            })
            && is_empty_or_any(&self.objects, refers_to)
    }
}

/// The functions that a pattern such as `cuMemcpy*` matches. The match ignores case, and suffixes such as
/// `_v2`.
#[derive(Clone, Debug)]
pub struct FunctionPattern {
    pattern: WildMatch,
    /// Whether `pattern` matches each entry of `FUNCTIONS`.
    table_matches: Box<[bool]>,
}

impl FunctionPattern {
    fn contains(&self, function: &Function) -> bool {
        if function.is_in_table() {
            self.table_matches[function.index]
        } else {
            matches_name(&self.pattern, function)
        }
    }
}

fn matches_name(pattern: &WildMatch, function: &Function) -> bool {
    let prefixes = function.name.match_indices('_').map(|(index, _)| &function.name[..index]);
    prefixes.chain([function.name]).any(|name| pattern.matches(name))
}

impl FromStr for FunctionPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pattern = WildMatch::new_case_insensitive(text);
        let table_matches: Box<[bool]> =
            FUNCTIONS.iter().map(|function| matches_name(&pattern, function)).collect();
        let message = "the pattern matches no CUDA function; * matches any substring, as in 'cuMemcpy*'";
        table_matches.contains(&true).then_some(Self { pattern, table_matches }).ok_or(message)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamSelector {
    Explicit(HandleId),
    Legacy,
    PerThread,
}

impl StreamSelector {
    fn from_stream(stream: Stream) -> Self {
        match stream {
            Stream::Explicit(id) => Self::Explicit(id),
            Stream::Legacy(_) => Self::Legacy,
            Stream::PerThread(..) => Self::PerThread,
        }
    }
}

impl FromStr for StreamSelector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "legacy" | "null" | "default" | "0" => Ok(Self::Legacy),
            "per_thread" => Ok(Self::PerThread),
            _ => match text.strip_prefix("stream#").unwrap_or(text).parse() {
                Ok(number) => Ok(Self::Explicit(HandleId { kind: HandleKind::Stream, number })),
                Err(_) => Err("expected stream#N, N, legacy or per_thread"),
            },
        }
    }
}

/// An inclusive range, parsed from `7` or `7-12`. Either bound may be omitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexRange {
    pub first: u64,
    pub last: u64,
}

impl FromStr for IndexRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let parse_bound =
            |text: &str, default| if text.is_empty() { Some(default) } else { text.parse().ok() };
        match (parse_bound(first, 0), parse_bound(last, u64::MAX)) {
            (Some(first), Some(last)) if first <= last => Ok(Self { first, last }),
            _ => Err("expected N, FIRST-LAST or FIRST-"),
        }
    }
}
