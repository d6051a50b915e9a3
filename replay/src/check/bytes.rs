//! Compares the bytes that the model writes to host memory with those that the GPU wrote.

use std::sync::Arc;

use cutape_api::{Address, Blob, Call, Hash};
use cutape_ptx::memory::POISON;
use cutape_trace::TraceError;

use super::{
    CheckResult,
    checker::{Checker, load_blob},
    skip_reasons::INEXACT_RESULTS,
};

/// Replaces the pageable buffer of a recorded call, which no longer exists.
#[derive(Default)]
pub struct PageableBuffer {
    /// The bytes that the call uploads. `None` if the trace has only their hash.
    pub upload: Option<Arc<Blob>>,
    /// The size of the recorded download in bytes.
    pub download_size: u64,
    /// The bytes that the model has downloaded.
    pub download: Option<Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Comparison {
    Same,
    /// The trace has only a hash, and the model's bytes include some that were never written.
    Unknown,
    Different(String),
}

impl Checker {
    /// Compares the host bytes that `recorded` wrote with the model's bytes. `download` holds the
    /// bytes that the model wrote to the pageable buffer of the call.
    pub fn compare_writes(
        &self,
        recorded: &Call,
        mut download: Option<Vec<u8>>,
    ) -> Result<CheckResult, TraceError> {
        for write in &recorded.writes {
            let actual = match write.address {
                None => download.take(),
                Some(address) => self.read_pinned_memory(address, write.data.len),
            };
            let Some(actual) = actual.filter(|_| self.divergence_reason.is_none()) else {
                return Ok(CheckResult::Skipped(
                    self.divergence_reason.unwrap_or("the model does not have the bytes").into(),
                ));
            };
            match compare_bytes(&load_blob(&write.data, &self.payloads)?, actual) {
                Comparison::Same => {}
                Comparison::Unknown => {
                    return Ok(CheckResult::Skipped("it reads bytes that were never written".into()));
                }
                Comparison::Different(_) if self.has_inexact_results => {
                    return Ok(CheckResult::Skipped(INEXACT_RESULTS.into()));
                }
                Comparison::Different(message) => return Ok(CheckResult::Mismatch(message)),
            }
        }
        Ok(CheckResult::Match)
    }

    /// Returns `None` if the operation that writes to the recorded `address` has not run, or has faulted.
    fn read_pinned_memory(&self, address: Address, len: u64) -> Option<Vec<u8>> {
        let memory = {
            let state = self.model.state.lock();
            let streams = &state.tracker.streams;
            let is_complete = !streams.is_blocked() && streams.iter_unawaited().next().is_none();
            self.find_pinned_memory(&state.tracker.symbols, address, len).filter(|_| is_complete)?
        };
        self.model.read_completed_writes(&memory)
    }
}

/// Ignores addresses, and 4-byte words that the model never wrote, in which a GPU has stale data.
fn compare_bytes(recorded: &Blob, mut actual: Vec<u8>) -> Comparison {
    for relocation in &recorded.relocations {
        actual.iter_mut().skip(relocation.offset as usize).take(8).for_each(|byte| *byte = 0);
    }
    let is_unwritten = |word: &[u8]| word.iter().all(|byte| *byte == POISON);
    let Some(expected) = recorded.get_portable_bytes() else {
        return match Hash::of(&actual) == recorded.hash {
            true => Comparison::Same,
            false if actual.contains(&POISON) => Comparison::Unknown,
            false => Comparison::Different("its bytes have another hash".into()),
        };
    };
    let words = expected.chunks(4).zip(actual.chunks(4)).enumerate();
    let mut differences = words.filter(|(_, (expected, actual))| expected != actual && !is_unwritten(actual));
    let Some((word_index, (expected, actual))) = differences.next() else { return Comparison::Same };
    Comparison::Different(format!(
        "at byte {} the GPU left {expected:02x?} and the model {actual:02x?}; words that differ: {}",
        word_index * 4,
        differences.count() + 1
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_bit_is_a_difference_but_an_unwritten_word_is_not() {
        let recorded = Blob::from_plain_bytes([1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(
            compare_bytes(&recorded, vec![1, 2, 3, 4, POISON, POISON, POISON, POISON]),
            Comparison::Same
        );
        let message =
            "at byte 4 the GPU left [05, 06, 07, 08] and the model [05, 06, 07, 09]; words that differ: 1";
        assert_eq!(
            compare_bytes(&recorded, vec![1, 2, 3, 4, 5, 6, 7, 9]),
            Comparison::Different(message.into())
        );
    }
}
