//! The requests that the harness sends to the shim, and their replies.

use serde::{Deserialize, Serialize};

use crate::{DeviceConfig, Injection, graphics};

/// The documentation of each variant ends with the type of its reply.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Reply: [`Checkpoint`].
    GetCheckpoint,
    /// Gets the trace lines of the calls after `since`. Reply: `Result<String, String>`.
    GetCalls { since: Checkpoint },
    /// Reply: [`DeviceState`].
    GetState,
    /// Starts tracking the program's heap blocks and threads, so that a resource that a static or a thread-local
    /// refers to is not a leak. Reply: `()`.
    EnableReachability,
    /// Removes the diagnostics, the leaks and the injections after `since`, and clears any sticky error. An injection
    /// that has not fired is an error. Reply: `Vec<Finding>`.
    TakeFindings { since: Checkpoint },
    /// Reply: [`ProcessSummary`].
    GetSummary,
    /// Recreates the emulated driver with this configuration, or with the initial one for `None`.
    /// Reply: `bool`, which is false if the driver is not emulated.
    ResetDriver(Option<DeviceConfig>),
    /// Reply: `()`.
    AddInjection(Injection),
    /// Removes the last injection that has no function name. Reply: [`InjectionResult`](crate::InjectionResult).
    RemoveInjection,
    /// Blocks all further calls of the thread that took this checkpoint, which has timed out. Reply: `()`.
    AbandonThread(Checkpoint),
    /// Reply: `Result<Vec<u8>, String>`, with the name of a new object or the bytes that were read.
    Graphics(graphics::Request),
    /// Replaces `kernel` with a mock. `function` is the address of its entry point, whose first argument is `data`.
    /// `params` has the offset and the size of each kernel parameter. Reply: `()`.
    RegisterKernelMock { kernel: String, params: Vec<(u64, u64)>, function: usize, data: usize },
}

/// A point in the execution of the process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The sequence number of the last call.
    pub call_number: u64,
    /// The position in the call journal.
    pub journal_index: usize,
    /// The number of retained diagnostics.
    pub diagnostic_count: usize,
    /// The number of injections that the test has added.
    pub injection_count: u64,
    /// The number of the thread that requested the checkpoint.
    pub thread: u32,
}

/// The facts about a test's process that are not findings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProcessSummary {
    pub has_made_calls: bool,
    pub has_live_context: bool,
    /// Whether the last leak check found a live resource that a static or a thread-local refers to.
    pub has_reachable_resources: bool,
    /// The text of each suppression that has matched no finding.
    pub unmatched_suppressions: Vec<String>,
    /// The latest calls that returned an error status, with their reasons, oldest first.
    pub rejected_calls: Vec<String>,
}

/// The program's live resources.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceState {
    /// The allocations and handles, in order of creation.
    pub objects: Vec<Object>,
    /// Each pair is a context and a peer context whose memory it can access.
    pub peer_links: Vec<(String, String)>,
}

/// A live allocation or handle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    /// The ID, such as `mem#2` or `stream#1`.
    pub name: String,
    pub details: String,
    /// The size in bytes of an allocation, or `None` for a handle.
    pub size: Option<u64>,
}
