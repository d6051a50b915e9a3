//! Re-executes a process to find the program's bugs and its first NaN.

use std::{path::Path, sync::Arc};

use cutape_control::DeviceConfig;
use cutape_diagnostics::{self as diagnostics, Diagnostic};
use cutape_trace::{Trace, TraceError};
use cutape_tracker::Computation;
use parking_lot::Mutex;

use super::{
    CheckResult,
    checker::Purpose,
    non_finite::{InputSearch, OutputSearch, StatedType},
    process_run::{ExecutedLine, ProcessRun, create_model},
};
use crate::{computed::Phase, model::Model};

/// The maximum number of mismatches per process. Later ones are usually consequences of the earlier ones.
const MAX_MISMATCH_COUNT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoteKind {
    /// The emulator's result differs from the recorded one.
    Mismatch,
    Infinity,
    Nan,
    /// All work was searched, and none computed a NaN or an infinity.
    AllFinite,
    /// Some work could not be searched.
    Incomplete,
}

/// A result of a re-execution that is not a finding.
pub struct Note {
    pub kind: NoteKind,
    /// The numbers of the calls that it refers to.
    pub calls: Vec<u64>,
    pub message: String,
}

pub struct ProcessDiagnosis {
    pub findings: Vec<Diagnostic>,
    pub notes: Vec<Note>,
}

/// Re-executes the processes of one trace, with their library calls.
///
/// It captures all diagnostics of the current process, so the process must not use the model for anything else.
pub struct Diagnoser<'a> {
    model: &'static Model,
    trace: &'a Trace,
    stated_types: &'a [StatedType],
}

impl<'a> Diagnoser<'a> {
    pub fn new(
        trace: &'a Trace,
        device_config: DeviceConfig,
        stated_types: &'a [StatedType],
    ) -> Result<Self, TraceError> {
        Ok(Self { model: create_model(&trace.path, device_config)?, trace, stated_types })
    }

    /// Starts a run in which the model passes each computation to `observe`.
    fn start_run<T: Send + 'static>(
        &self,
        file: &Path,
        search: T,
        observe: fn(&mut T, &mut Computation, Phase),
    ) -> Result<(ProcessRun, Arc<Mutex<T>>), TraceError> {
        let run = ProcessRun::start(self.model, &self.trace.payloads, file, Purpose::Diagnose)?;
        let search = Arc::new(Mutex::new(search));
        let observed = search.clone();
        self.model.state.lock().backend.executor.observer =
            Some(Box::new(move |computation, phase| observe(&mut observed.lock(), computation, phase)));
        Ok((run, search))
    }

    pub fn diagnose_process(&self, file: &Path) -> Result<ProcessDiagnosis, TraceError> {
        let (mut run, outputs) = self.start_run(file, OutputSearch::default(), OutputSearch::observe)?;
        let mut notes = Vec::new();
        while let Some(ExecutedLine { site, result, .. }) = run.execute_line()? {
            if let Some(CheckResult::Mismatch(message)) = result.filter(|_| notes.len() < MAX_MISMATCH_COUNT)
            {
                notes.push(Note { kind: NoteKind::Mismatch, calls: vec![site.number], message });
            }
            for &StatedType { allocation, element } in self.stated_types {
                let translated =
                    allocation.map(|allocation| run.checker.ids.translate_address(allocation.with_offset(0)));
                if translated != Some(None) {
                    outputs
                        .lock()
                        .stated_types
                        .insert(translated.flatten().map(|address| address.allocation), element);
                }
            }
        }
        let findings = run.take_findings()?;
        let mut outputs = std::mem::take(&mut *outputs.lock());
        let inputs =
            outputs.start_input_search().map(|search| self.search_inputs(file, search)).transpose()?;
        for allocation in self.stated_types.iter().filter_map(|stated| stated.allocation) {
            if run.checker.ids.translate_address(allocation.with_offset(0)).is_none() {
                let message =
                    format!("--type has no effect on {allocation}, which this process does not allocate");
                notes.push(Note { kind: NoteKind::Incomplete, calls: Vec::new(), message });
            }
        }
        notes.extend(outputs.list_notes(inputs.as_ref(), &run.checker.ids, &run.checker.gaps));
        Ok(ProcessDiagnosis { findings, notes })
    }

    fn search_inputs(&self, file: &Path, search: InputSearch) -> Result<InputSearch, TraceError> {
        let (mut run, search) = self.start_run(file, search, InputSearch::observe)?;
        while !{ search.lock().is_complete() } && run.execute_line()?.is_some() {}
        // The first execution has found these too.
        diagnostics::take_first_occurrences();
        Ok(std::mem::take(&mut *search.lock()))
    }
}
