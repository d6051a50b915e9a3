//! Describes the result of the search.

use std::fmt::Write;

use cutape_api::{AllocationId, KernelName};

use super::{
    ComputationId, Element, FirstWrite, InputSearch, OutputSearch,
    scan::{Class, Hit},
};
use crate::{
    check::{Note, NoteKind, gaps::Gaps, id_map::IdMap},
    error::DisplaySite,
};

fn describe_computation(ComputationId { site, kernel, .. }: &ComputationId) -> String {
    match kernel {
        Some(kernel) => format!("kernel {} (call {})", KernelName::new(&kernel.name), site.number),
        None => DisplaySite(*site).to_string(),
    }
}

fn format_type(element: Element) -> String {
    format!("{element:?}").to_lowercase()
}

fn describe_class(class: Class) -> &'static str {
    if class == Class::Nan { "a NaN" } else { "an infinity" }
}

struct Describer<'a> {
    search: &'a OutputSearch,
    ids: &'a IdMap,
}

impl Describer<'_> {
    fn describe_allocation(&self, allocation: AllocationId) -> String {
        match (self.ids.find_recorded_allocation(allocation), self.search.variable_names.get(&allocation)) {
            (Some(recorded), _) => recorded.to_string(),
            (_, Some(name)) => KernelName::new(name).to_string(),
            _ => "a variable".into(),
        }
    }

    /// Returns text such as "mem#3[37] (f32) is NaN".
    fn describe_hit(&self, hit: Hit, verb: &str) -> String {
        let location = hit.address.map_or("its result".into(), |address| {
            format!(
                "{}[{}]",
                self.describe_allocation(address.allocation),
                address.offset / hit.element.size()
            )
        });
        format!("{location} ({}) {verb} {}", format_type(hit.element), hit.value)
    }

    fn describe_inputs(&self, first: &FirstWrite) -> String {
        let Some(inputs) = first.inputs else { return "its inputs could not be examined".into() };
        let find_input = |class| {
            let scalar = first.scalars.iter().find(|(_, value)| Class::from_value(*value) == Some(class));
            let scalar = scalar.map(|(name, value)| format!("{name} was {value}"));
            inputs.get(class).map(|hit| self.describe_hit(hit, "was")).or(scalar)
        };
        match (find_input(Class::Nan), find_input(Class::Infinity), first.class) {
            (Some(input), ..) | (_, Some(input), Class::Infinity) => format!(
                "its inputs already held one: {input}\n  no earlier kernel is known to have computed it, so look for an upload, a copy, a memset or an argument"
            ),
            (_, Some(input), _) => format!("its inputs held no NaN, but an infinity: {input}"),
            _ => "its floating-point inputs held no NaN and no infinity".into(),
        }
    }

    fn describe_write(&self, first: &FirstWrite) -> Note {
        let input = first.inputs.and_then(|inputs| inputs.get(first.class));
        let is_input = |hit: &Hit| {
            input.is_some_and(|input| {
                (input.address, input.value.to_bits()) == (hit.address, hit.value.to_bits())
            })
        };
        let untyped_write = first.untyped_writes.iter().rfind(|(_, hit)| is_input(hit));
        let (writer, hit) = untyped_write.map_or((&first.writer, first.hit), |(writer, hit)| (writer, *hit));
        let mut message = format!(
            "{} is the first to write {}: {}",
            describe_computation(writer),
            describe_class(first.class),
            self.describe_hit(hit, "is")
        );
        if hit.count > 1 {
            _ = write!(message, ", and {} more", hit.count - 1);
        }
        let detail = match untyped_write {
            Some(_) => format!(
                "it stores untyped bytes, which {} reads as floats",
                describe_computation(&first.writer)
            ),
            None => self.describe_inputs(first),
        };
        _ = write!(message, "\n  {detail}");
        if let Some(address) = hit.address.filter(|_| hit.element.size() > 1)
            && let Some(allocation) = self.ids.find_recorded_allocation(address.allocation)
        {
            let (number, start) = (writer.site.number, address.offset / hit.element.size() / 16 * 16);
            let (element, end) = (format_type(hit.element), start + 15);
            _ = write!(
                message,
                "\n  help: `cutape show` prints it with --calls {number} --buffer '{allocation}' --as {element} --values {start}-{end}"
            );
        }
        let kind = if first.class == Class::Nan { NoteKind::Nan } else { NoteKind::Infinity };
        Note { kind, calls: vec![writer.site.number], message }
    }
}

impl OutputSearch {
    /// `ids` and `gaps` are those of the first execution.
    pub(in crate::check) fn list_notes(
        &self,
        inputs: Option<&InputSearch>,
        ids: &IdMap,
        gaps: &Gaps,
    ) -> Vec<Note> {
        let (describer, first_writes) =
            (Describer { search: self, ids }, inputs.map_or(&[][..], |inputs| &inputs.first_writes));
        let mut notes = Vec::from_iter(first_writes.iter().map(|first| describer.describe_write(first)));
        // Only what precedes the first NaN could change the answer.
        let nan = notes.iter().find(|note| note.kind == NoteKind::Nan);
        let end = nan.map_or(u64::MAX, |note| note.calls[0]);
        let mut add_note = |kind, message| notes.push(Note { kind, calls: Vec::new(), message });
        let ambiguous_write =
            self.first_ambiguous_write.as_ref().filter(|(writer, _)| writer.site.number < end);
        if let Some((writer, allocation)) = ambiguous_write {
            let (writer, allocation) =
                (describe_computation(writer), describer.describe_allocation(*allocation));
            add_note(
                NoteKind::Incomplete,
                format!(
                    "{writer} stores values of no evident type in {allocation}, which as floats would include a NaN or an infinity\n  \
                help: state the type, as in --type '{allocation}=f32' or --type '{allocation}=i32'"
                ),
            );
        }
        let gap = gaps.describe_skipped_computations(end);
        if first_writes.is_empty() && gap.is_none() && ambiguous_write.is_none() && self.finished_count > 0 {
            add_note(NoteKind::AllFinite, "no kernel or library call computed a NaN or an infinity".into());
        }
        gap.into_iter().for_each(|message| add_note(NoteKind::Incomplete, message));
        notes
    }
}
