//! Formats a divergence as a unified diff with an explanation.

use std::{
    cell::Cell,
    io::{self, Write},
};

use cutape_api::{Blob, Call};
use cutape_trace::{Payloads, Process, TraceError};

use super::{
    ComparisonScope, Divergence,
    steps::{Component, Step, StepNormalizer},
};
use crate::{
    ColorMode, escape_os_str, format_count,
    show::load_bytes,
    styled_writer::{StyledBuffer, style},
};

/// The number of steps after a divergence that are searched for a resynchronization point.
const LOOKAHEAD: usize = 200;
/// The number of consecutive steps that must match at a resynchronization point.
const RESYNC_MATCH_LEN: usize = 3;
/// The maximum number of differing steps per trace, and of changed values, that a report prints.
const MAX_PRINTED: usize = 10;

struct TracedStep {
    call: Call,
    step: Step,
}

pub struct Difference {
    /// The header text for the old and the new trace.
    pub titles: [String; 2],
    threads: [Option<u32>; 2],
    before: [Vec<TracedStep>; 2],
    differing: [Vec<TracedStep>; 2],
    after: [Vec<TracedStep>; 2],
    explanation: Vec<String>,
}

/// Reads the steps around `divergence` from one trace. `trace_index` is 0 for the old trace and 1 for the
/// new.
fn read_steps(
    divergence: &Divergence,
    trace_index: usize,
    scope: ComparisonScope,
    context_len: usize,
) -> Result<Vec<TracedStep>, TraceError> {
    let (Some(process), Some(chain)) = (divergence.processes[trace_index], divergence.chains[trace_index])
    else {
        return Ok(Vec::new());
    };
    let end =
        (divergence.common_prefix_len + LOOKAHEAD).saturating_add(context_len).min(chain.prefix_hashes.len());
    let range = divergence.common_prefix_len.saturating_sub(context_len)..end;
    let first_line =
        chain.lines.iter().take(end).skip(range.start).min().map_or(u64::MAX, |line| (*line).into());
    let (mut normalizer, step_index, mut steps) = (StepNormalizer::new(scope), Cell::new(0), Vec::new());
    let mut add_step = |mut step: Step| {
        if step.thread == chain.thread && range.contains(&step_index.replace(step_index.get() + 1)) {
            steps.extend(step.call.take().map(|call| TracedStep { call: *call, step }));
        }
    };
    let mut calls = Process::open(&process.file)?.calls;
    while step_index.get() < end
        && let Some((line, call)) = calls.next().transpose()?
    {
        normalizer.apply_call(line, &call, call.thread == chain.thread && line >= first_line, &mut add_step);
    }
    normalizer.finish(&mut add_step);
    Ok(steps)
}

/// Returns the number of steps in each trace before their `structure_hash` values match again, if they do.
fn find_resync_point([left, right]: [&[TracedStep]; 2]) -> Option<[usize; 2]> {
    let matches_at = |i: usize, j: usize| {
        let get_hash =
            |steps: &[TracedStep], index: usize| steps.get(index).map(|entry| entry.step.structure_hash);
        i <= left.len()
            && j <= right.len()
            && (0..RESYNC_MATCH_LEN).all(|k| get_hash(left, i + k) == get_hash(right, j + k))
    };
    // Frees all have the same structure, so only their full hashes show which one a teardown lacks.
    let find_skip_len = |steps: &[TracedStep], other: &[TracedStep]| {
        let teardown_len = steps.iter().take_while(|entry| entry.step.is_unordered).count();
        let hash = other.first().map(|entry| entry.step.hash);
        (1..=teardown_len).find(|index| steps.get(*index).map(|entry| entry.step.hash) == hash)
    };
    if let Some(lengths) =
        find_skip_len(left, right).map(|len| [len, 0]).or(find_skip_len(right, left).map(|len| [0, len]))
    {
        return Some(lengths);
    }
    let is_same_function =
        left.first().zip(right.first()).is_some_and(|(a, b)| a.call.function == b.call.function);
    let lengths = (1..LOOKAHEAD).flat_map(|sum| (0..=sum).map(move |i| [i, sum - i]));
    // A changed argument often changes the following calls too, and must not be reported as an insertion.
    let differs_only_in_objects =
        is_same_function && left[0].step.structure_hash == right[0].step.structure_hash;
    let first = differs_only_in_objects.then_some([1, 1]).filter(|_| matches_at(1, 1));
    first.or(lengths.into_iter().find(|[i, j]| matches_at(*i, *j))).or(is_same_function.then_some([1, 1]))
}

fn describe_byte_difference(
    blobs: [&Blob; 2],
    payloads: [&Payloads; 2],
) -> Result<Option<String>, TraceError> {
    if blobs[0].len != blobs[1].len {
        return Ok(None);
    }
    let (Some(left), Some(right)) = (load_bytes(blobs[0], payloads[0])?, load_bytes(blobs[1], payloads[1])?)
    else {
        return Ok(None);
    };
    let mut differing = (0..left.len()).filter(|index| left[*index] != right[*index]);
    Ok(differing.next().map(|first| {
        let format_word = |bytes: &[u8]| {
            bytes[first & !3..].iter().take(4).map(|byte| format!("{byte:02x}")).collect::<String>()
        };
        let count = differing.count() + 1;
        format!(
            " ({count} of {} bytes differ; from byte {}, {} became {})",
            left.len(),
            first & !3,
            format_word(&left),
            format_word(&right)
        )
    }))
}

fn describe_changes(steps: [&Step; 2], payloads: [&Payloads; 2]) -> Result<Vec<String>, TraceError> {
    let [left, right] = steps.map(|step| &step.components);
    let find_label = |components: &'_ [Component], index: usize, label: &str| {
        let has_label = |component: &Component| component.label == label;
        let same_index = components.get(index).is_some_and(has_label).then_some(index);
        same_index.or_else(|| components.iter().take(4096).position(has_label))
    };
    let mut changes = Vec::new();
    for (index, old) in left.iter().enumerate() {
        let Component { label, text, .. } = old;
        match find_label(right, index, label).map(|index| &right[index]) {
            _ if changes.len() == MAX_PRINTED => break,
            None => changes.push(format!("{label} was {text}, and is gone")),
            Some(new) if new.structure_hash != old.structure_hash => {
                let blobs = old.blob.as_deref().zip(new.blob.as_deref());
                let bytes =
                    blobs.map(|(a, b)| describe_byte_difference([a, b], payloads)).transpose()?.flatten();
                changes.push(format!("{label}: {text} became {}{}", new.text, bytes.unwrap_or_default()));
            }
            // A new object's identity derives from its call, so it is reported only if nothing else has
            // changed.
            Some(new) if new.full_hash != old.full_hash && changes.is_empty() => {
                let [old, new] = [old, new].map(|component| match component.origin_number {
                    Some(number) => format!("{} (from call {number})", component.text),
                    None => component.text.clone(),
                });
                changes.push(format!("{label} names another object: {old} became {new}"));
            }
            Some(_) => {}
        }
    }
    let added =
        right.iter().enumerate().filter(|(index, new)| find_label(left, *index, &new.label).is_none());
    changes.extend(added.take(MAX_PRINTED).map(|(_, new)| format!("{} is new: {}", new.label, new.text)));
    Ok(changes)
}

impl Difference {
    pub(super) fn new(
        divergence: &Divergence,
        other_thread_count: usize,
        scope: ComparisonScope,
        context_len: usize,
    ) -> Result<Self, TraceError> {
        let mut before =
            [read_steps(divergence, 0, scope, context_len)?, read_steps(divergence, 1, scope, context_len)?];
        let mut differing = before
            .each_mut()
            .map(|steps| steps.split_off(divergence.common_prefix_len.min(context_len).min(steps.len())));
        let lengths = find_resync_point([&differing[0], &differing[1]]);
        let mut after: [Vec<TracedStep>; 2] = Default::default();
        for (trace_index, length) in lengths.into_iter().flatten().enumerate() {
            after[trace_index] = differing[trace_index].split_off(length);
        }
        let matching = after[0]
            .iter()
            .zip(&after[1])
            .take_while(|(a, b)| a.step.structure_hash == b.step.structure_hash);
        let printed_count = matching.take(context_len).count();
        after.iter_mut().for_each(|steps| steps.truncate(printed_count));

        let kind = if divergence.processes.iter().any(Option::is_none) { "process" } else { "thread" };
        let mut explanation =
            match (divergence.chains, divergence.processes, &differing[0][..], &differing[1][..]) {
                ([_, None], ..) => vec![format!("this {kind} is gone")],
                ([None, _], ..) => vec![format!("this {kind} is new")],
                (_, [Some(a), Some(b)], [old, ..], [new, ..]) if old.call.function == new.call.function => {
                    let mut changes = describe_changes([&old.step, &new.step], [&a.payloads, &b.payloads])?;
                    if changes.is_empty() && old.step.is_unordered {
                        changes.push("it follows other waits of its stream".into());
                    }
                    let changes = changes.into_iter().map(|change| format!("  {change}"));
                    [format!("{} differs", old.call.function.name)].into_iter().chain(changes).collect()
                }
                (.., [old, ..], [new, ..]) => {
                    vec![format!("{} became {}", old.call.function.name, new.call.function.name)]
                }
                (.., [old, ..], []) => vec![format!("{} is gone", old.call.function.name)],
                (.., new) => {
                    new.iter().take(1).map(|step| format!("{} is new", step.call.function.name)).collect()
                }
            };
        explanation.first_mut().into_iter().for_each(|summary| summary.insert_str(0, "first difference: "));
        if other_thread_count > 0 {
            explanation.push(format!(
                "there are also differences in {}",
                format_count(other_thread_count as u64, "other thread")
            ));
        }
        let titles = divergence
            .processes
            .map(|process| process.map_or("no such process".into(), |process| escape_os_str(&process.file)));
        let threads = divergence.chains.map(|chain| chain.map(|chain| chain.thread.0));
        Ok(Self { titles, threads, before, differing, after, explanation })
    }

    /// Prints a unified diff with the call numbers of both traces.
    pub fn print(&self, color_mode: ColorMode, out: &mut dyn Write) -> io::Result<()> {
        let writer = &mut StyledBuffer::new(color_mode);
        let markers = [("-", style::RED), ("+", style::GREEN)];
        for (trace_index, (sign, text_style)) in markers.into_iter().enumerate() {
            let thread =
                self.threads[trace_index].map(|thread| format!(", thread {thread}")).unwrap_or_default();
            writer
                .push_styled(
                    text_style,
                    format_args!("{} {}{thread}", sign.repeat(3), self.titles[trace_index]),
                )
                .end_line();
        }
        let print_context = |writer: &mut StyledBuffer, [left, right]: &[Vec<TracedStep>; 2]| {
            for (old, new) in left.iter().zip(right) {
                writer.push_styled(
                    style::DIMMED,
                    format_args!(" {:>5} {:>5}  ", old.call.number, new.call.number),
                );
                writer.push_call(&old.call, Some(style::DIMMED)).end_line();
            }
        };
        print_context(writer, &self.before);
        for (trace_index, (sign, text_style)) in markers.into_iter().enumerate() {
            for entry in self.differing[trace_index].iter().take(MAX_PRINTED) {
                let [left, right] = [0, 1].map(|column| {
                    if column == trace_index { entry.call.number.to_string() } else { String::new() }
                });
                writer
                    .push_styled(text_style, format_args!("{sign}{left:>5} {right:>5}  "))
                    .push_call(&entry.call, Some(text_style))
                    .end_line();
            }
            if self.differing[trace_index].len() > MAX_PRINTED {
                writer.push_styled(text_style, format_args!("{sign}{:13}...", "")).end_line();
            }
        }
        print_context(writer, &self.after);
        self.explanation.iter().for_each(|line| _ = writer.push_styled(style::BOLD, line).end_line());
        writer.flush(out)
    }
}
