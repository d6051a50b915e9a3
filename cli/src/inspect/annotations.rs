//! Re-executes a trace, and converts its findings and notes to annotations for `show` and `export`.

use std::{
    panic,
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::{Error, Result};
use clap::Args;
use cutape_control::DeviceConfig;
use cutape_diagnostics::Suppression;
use cutape_inspect::{Address, Annotation, Filter, Severity};
use cutape_replay::check::{Diagnoser, Element, Note, NoteKind, ProcessDiagnosis, StatedType};
use cutape_trace::Trace;

use super::filter::split_kernel_list;

#[derive(Args, Clone)]
#[command(next_help_heading = "Re-executing the trace")]
pub struct ReexecutionOptions {
    /// The element type for the NaN search: mem#3=f16 for one allocation, or f16 wherever no type is evident
    #[arg(long = "type", value_name = "[MEM=]TYPE", value_delimiter = ',', value_parser = parse_stated_type)]
    stated_types: Vec<StatedType>,
    /// Stop a kernel after this many warp instructions [default: 20 billion]
    #[arg(long, value_name = "N")]
    budget: Option<u64>,
    /// Do not mark findings of this kind; with a kernel, only those that involve it, as in race:my_kernel
    #[arg(long, value_name = "KIND[:KERNEL]")]
    allow: Vec<String>,
}

fn parse_stated_type(text: &str) -> Result<StatedType, &'static str> {
    let (allocation, name) =
        text.split_once('=').map_or((None, text), |(allocation, name)| (Some(allocation), name));
    let parse_allocation = |text: &str| text.parse().ok().filter(|address: &Address| address.offset == 0);
    let address = allocation
        .map(|text| parse_allocation(text).ok_or("expected an allocation such as mem#3 before ="))
        .transpose()?;
    let element = match name {
        "f16" => Element::F16,
        "bf16" => Element::Bf16,
        "f32" => Element::F32,
        "f64" => Element::F64,
        "e4m3" => Element::E4m3,
        "e5m2" => Element::E5m2,
        "i8" | "i16" | "i32" | "i64" | "u8" | "u16" | "u32" | "u64" => Element::I32,
        _ => return Err("expected f16, bf16, f32, f64, e4m3, e5m2, or an integer type such as i32"),
    };
    Ok(StatedType { allocation: address.map(|address| address.allocation), element })
}

/// How much to say about a search that found nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// Only findings, and notes that refer to a call.
    Quiet,
    Full,
}

fn convert_diagnosis(
    file: &Path,
    ProcessDiagnosis { findings, notes }: ProcessDiagnosis,
    verbosity: Verbosity,
) -> impl Iterator<Item = Annotation> {
    let findings = findings.into_iter().map(|finding| Annotation {
        file: file.into(),
        calls: finding.calls.iter().map(|call| call.call).collect(),
        severity: if finding.is_error() { Severity::Error } else { Severity::Warning },
        kind: finding.kind.map_or("", |kind| kind.name()).into(),
        message: finding.format_details(),
    });
    let notes = notes
        .into_iter()
        .filter(move |note| verbosity == Verbosity::Full || note.kind != NoteKind::AllFinite);
    findings.chain(notes.map(|Note { kind, calls, message }| {
        let (severity, kind) = match kind {
            NoteKind::Mismatch => (Severity::Warning, "emulator differs"),
            NoteKind::Infinity => (Severity::Note, "infinity"),
            NoteKind::Nan => (Severity::Note, "NaN"),
            NoteKind::AllFinite => (Severity::Note, ""),
            NoteKind::Incomplete => (Severity::Note, "not checked"),
        };
        Annotation { file: file.into(), calls, severity, kind: kind.into(), message }
    }))
}

impl ReexecutionOptions {
    /// Whether an option is set that only the search for findings uses.
    pub fn has_search_option(&self) -> bool {
        !self.stated_types.is_empty() || !self.allow.is_empty()
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    pub fn get_device_config(&self) -> DeviceConfig {
        DeviceConfig { instruction_budget: self.budget, ..DeviceConfig::default() }
    }

    /// Re-executes the processes that `filter` selects.
    pub fn collect_annotations(
        &self,
        trace: &Trace,
        filter: &Filter,
        verbosity: Verbosity,
    ) -> Result<Vec<Annotation>> {
        let mut suppressions = Suppression::from_environment().map_err(Error::msg)?;
        for rule in self.allow.iter().flat_map(|list| split_kernel_list(list)) {
            suppressions.push(rule.parse().map_err(Error::msg)?);
        }
        cutape_diagnostics::set_suppressions(suppressions);
        let diagnoser = Diagnoser::new(trace, self.get_device_config(), &self.stated_types)?;
        let mut annotations = Vec::new();
        for (_, file) in filter.select_files(trace)? {
            annotations.extend(convert_diagnosis(file, diagnoser.diagnose_process(file)?, verbosity));
        }
        Ok(annotations)
    }

    /// Returns `None` after `timeout`. The re-execution then continues on its thread until the process exits.
    pub fn collect_annotations_within(
        &self,
        trace: &Trace,
        filter: &Filter,
        timeout: Duration,
    ) -> Option<Result<Vec<Annotation>>> {
        let ((sender, receiver), options, trace, filter) =
            (mpsc::channel(), self.clone(), trace.clone(), filter.clone());
        let worker = thread::spawn(move || {
            _ = sender.send(options.collect_annotations(&trace, &filter, Verbosity::Quiet))
        });
        match receiver.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => {
                worker.join().map_or_else(|payload| panic::resume_unwind(payload), |()| None)
            }
            result => result.ok(),
        }
    }
}
