//! Prints annotations under their calls, and lists them after the last call.

use std::path::Path;

use anstyle::Style;
use cutape_api::{Call, EscapedText};
use rustc_hash::FxHashMap;

use crate::{
    Annotation, Severity,
    styled_writer::{StyledBuffer, style},
};

const INDENT: &str = "          ";

/// The annotations of one process.
pub struct Marks<'a> {
    annotations: Vec<&'a Annotation>,
    indices_by_call: FxHashMap<u64, Vec<usize>>,
    /// Whether the whole message of each annotation has been printed.
    is_printed: Vec<bool>,
}

fn get_style(annotation: &Annotation) -> Style {
    match annotation.severity {
        Severity::Error => style::ERROR,
        Severity::Warning => style::YELLOW,
        Severity::Note => style::CYAN,
    }
}

fn format_title(Annotation { severity, kind, .. }: &Annotation) -> String {
    if kind.is_empty() { severity.to_string() } else { format!("{severity}: {kind}") }
}

/// Prints at most `max_line_count` lines of the message. `prefixes` has that of the first line, and that of the others.
fn print_message(
    writer: &mut StyledBuffer,
    annotation: &Annotation,
    prefixes: [&str; 2],
    max_line_count: usize,
) {
    for (index, line) in annotation.message.lines().take(max_line_count).enumerate() {
        match index {
            0 => writer.push_styled(
                get_style(annotation),
                format_args!("{}{}: ", prefixes[0], format_title(annotation)),
            ),
            _ => writer.push_str(prefixes[1]),
        }
        .push_styled(style::PLAIN, EscapedText(line))
        .end_line();
    }
}

impl<'a> Marks<'a> {
    pub fn new(annotations: &'a [Annotation], file: &Path) -> Self {
        let annotations = Vec::from_iter(annotations.iter().filter(|annotation| annotation.file == file));
        let mut indices_by_call = FxHashMap::<u64, Vec<usize>>::default();
        for (index, annotation) in annotations.iter().enumerate() {
            for number in &annotation.calls {
                let indices = indices_by_call.entry(*number).or_default();
                indices.extend((indices.last() != Some(&index)).then_some(index));
            }
        }
        Self { is_printed: vec![false; annotations.len()], annotations, indices_by_call }
    }

    pub fn is_empty(&self) -> bool {
        self.annotations.is_empty()
    }

    #[inline]
    pub fn is_marked(&self, call: &Call) -> bool {
        !self.is_empty() && call.has_own_number() && self.indices_by_call.contains_key(&call.number)
    }

    #[inline]
    pub fn print_marks(&mut self, call: &Call, writer: &mut StyledBuffer) {
        if !self.is_marked(call) {
            return;
        }
        for &index in &self.indices_by_call[&call.number] {
            let annotation = self.annotations[index];
            if annotation.calls[0] == call.number {
                print_message(
                    writer,
                    annotation,
                    [&format!("{INDENT}^ "), &format!("{INDENT}  ")],
                    usize::MAX,
                );
                self.is_printed[index] = true;
            } else {
                let (title, number) = (format_title(annotation), annotation.calls[0]);
                writer
                    .push_styled(get_style(annotation), format_args!("{INDENT}^ {title}: see call {number}"))
                    .end_line();
            }
        }
    }

    /// Prints the first line of each message that has been printed, and the whole of each other one.
    pub fn print_summary(&self, writer: &mut StyledBuffer) {
        for (annotation, is_printed) in self.annotations.iter().zip(&self.is_printed) {
            print_message(writer, annotation, ["# ", "# "], if *is_printed { 1 } else { usize::MAX });
        }
    }
}
