//! Converts a failed lookup to a user-facing error.

use cutape_control::environment;
use cutape_tracker::{KeyDescription, Origin};

use super::{
    Recordings,
    differences::compare_with_nearest,
    index::Index,
    indexer::{CallFilter, index_trace},
};
use crate::error::{Failure, Miss, MissingData, ModelError};

impl Recordings {
    pub fn create_miss_failure(&self, miss: Miss) -> Failure {
        self.describe_miss(miss).into()
    }

    /// Adds to `miss` the command that records the trace again, unless a new recording would have the same miss.
    pub fn describe_miss(&self, miss: Miss) -> ModelError {
        if matches!(
            miss,
            Miss::AmbiguousWord(..)
                | Miss::DerivedFromAddresses(_)
                | Miss::Incomplete(MissingData::Completion)
        ) {
            return ModelError::NotReplayable(miss);
        }
        let has_own_process =
            [environment::RERECORD, "NEXTEST"].iter().any(|name| std::env::var_os(name).is_some());
        if matches!(miss, Miss::DifferentInputs { is_stale_data: true, .. }) && !has_own_process {
            return ModelError::SharedPool { miss, trace: self.trace.path.clone() };
        }
        let file_index = self.index.as_ref().and_then(|index| index.summary.first_incomplete_file);
        let incomplete_file = file_index.and_then(|file_index| self.trace.files.get(file_index).cloned());
        let command = std::env::var(environment::RERECORD)
            .unwrap_or_else(|_| format!("cutape record -o {} -- COMMAND", self.trace.path.display()));
        ModelError::NotRecorded { miss, command, incomplete_file }
    }

    /// Compares the `live` call with the recorded calls that match `filter`. This reads the trace again, so that a
    /// run with no miss does not have to store descriptions.
    pub(super) fn explain_unrecorded_call(&mut self, filter: CallFilter, live: &KeyDescription) -> Failure {
        let mut sources =
            live.buffers.iter().flat_map(|buffer| &buffer.segments).map(|segment| &segment.source);
        if let Some(cause) = sources
            .find_map(|source| source.created_by.filter(|_| matches!(source.origin, Origin::Clobbered)))
        {
            return ModelError::UnknownContents(cause).into();
        }
        if !self.calls_by_filter.contains_key(&filter) {
            match index_trace(&self.trace, &mut Index::default(), &self.false_pointers, Some(&filter)) {
                Ok(calls) => self.calls_by_filter.insert(filter.clone(), calls),
                Err(error) => return error.into(),
            };
        }
        self.create_miss_failure(compare_with_nearest(
            filter.get_name(),
            live,
            &self.calls_by_filter[&filter],
        ))
    }
}
