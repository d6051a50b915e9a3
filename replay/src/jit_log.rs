//! The messages of the emulated compiler, which the shim copies to the log buffers of a call's JIT options.

use std::{cell::Cell, mem::ManuallyDrop};

use crate::Model;

/// The compiler's messages for one call. Each field is empty or has lines of text.
#[derive(Clone, Debug, Default)]
pub struct JitLog {
    pub errors: String,
    pub warnings: String,
    /// What the info log also has under `CU_JIT_LOG_VERBOSE`.
    pub summary: String,
}

thread_local! {
    // This has no destructor, so it still works while the thread's other destructors call CUDA.
    static LOG: ManuallyDrop<Cell<Option<JitLog>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

impl JitLog {
    pub(crate) fn from_error(reason: &str) -> Self {
        Self { errors: format!("error: {reason}"), ..Self::default() }
    }

    /// Makes this the log of the calling thread's current call.
    pub(crate) fn publish(self) {
        LOG.with(|log| log.set(Some(self)));
    }
}

impl Model {
    /// Removes and returns the messages of the calling thread's last load or link call that has any.
    pub fn take_jit_log() -> Option<JitLog> {
        LOG.with(|log| log.take())
    }
}
