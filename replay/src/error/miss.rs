//! The reasons why a trace cannot supply a result.

use std::{ops::Range, path::PathBuf};

use cutape_api::{Address, CallSite, EscapedText};
use serde::{Deserialize, Serialize};

use super::DisplaySite;

/// A failed lookup. Each message continues a sentence whose subject is the call that needs the result.
#[derive(Debug, thiserror::Error)]
pub enum Miss {
    #[error("was never recorded: the trace has no call of {}", EscapedText(.0))]
    NoSuchCall(String),
    #[error("was never recorded with these inputs\n  the nearest recorded call of {} is at {location}, and differs:{}",
        EscapedText(name), differences.iter().map(|difference| format!("\n    {difference}")).collect::<String>())]
    DifferentInputs { name: String, location: String, differences: Vec<String>, is_stale_data: bool },
    #[error("was never recorded: the trace has no launch of {0:?} with this machine code")]
    DifferentMachineCode(String),
    #[error("includes {0:?}, which has changed since it was recorded, or is missing")]
    ChangedInclude(PathBuf),
    #[error("reads bytes {}..{} of a result of {}, and the recorded program never read them", .1.start, .1.end, DisplaySite(*.0))]
    NeverRead(CallSite, Range<u64>),
    #[error("reads an address that {} stored, and the memory there has been freed", DisplaySite(*.0))]
    FreedAddress(CallSite),
    #[error("reads a result of {}, whose word at byte {} matched a device address when it was recorded; the kernel \
        stores both addresses and other data, so cutape cannot tell which this is", DisplaySite(*.0), .1)]
    AmbiguousWord(CallSite, u64),
    #[error("reads a result of {}, whose word at byte {} the recorder misclassified as an address and did not store",
        DisplaySite(*.0), .1)]
    ErasedWord(CallSite, u64),
    #[error("reads a result of {}, which computes it from the addresses of allocations; those differ from run to run",
        DisplaySite(*.0))]
    DerivedFromAddresses(CallSite),
    #[error("reads a result of {}, which can differ from run to run; no recorded run has both these bytes and those \
        that the program has already read", DisplaySite(*.0))]
    NoConsistentExecution(CallSite),
    #[error(
        "writes {0}, and the host accessed it without synchronizing; the trace does not have the bytes that the host \
        would read"
    )]
    AccessedEarly(Address),
    #[error("reads memory that the operation at {}:{line} may have written, through an offset or a pointer that cutape \
        cannot follow; this run has not made that call with the same inputs", EscapedText(&file.to_string_lossy()))]
    OmittedWriter { file: PathBuf, line: u64 },
    #[error("{0}")]
    Incomplete(MissingData),
    #[error(
        "launches kernels that call printf, and their text was recorded only together with that of other kernels"
    )]
    CombinedPrintfOutput,
    #[error("waits for {}, which may poll memory that another stream wrote after its launch; it was never recorded \
        with those writes", DisplaySite(*.0))]
    UnrecordedLateInputs(CallSite),
    #[error("waits for {}, and the recording does not show whether that work succeeds", DisplaySite(*.0))]
    Unverified(CallSite),
}

/// The data that a trace lacks to replay the effects of a recorded operation on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum MissingData {
    #[error(
        "uses pinned or managed memory or calls printf, and was still running when its recorded call returned; the \
        trace cannot distinguish its accesses from concurrent host writes"
    )]
    Completion,
    #[error(
        "may write pinned or managed memory, and another thread or a host function of the recorded program ran at the \
        same time; the trace cannot distinguish its result from concurrent host writes\n  note: the other threads must be \
        blocked while that kernel is recorded; for tests, pass --test-threads=1"
    )]
    OverlappingThread,
    #[error("may call printf, and a trace in format 1 does not have the text")]
    PrintfOutput,
    #[error(
        "may poll pinned or managed memory, and a trace in format 1 does not have what the host wrote there after \
        the launch"
    )]
    PolledInput,
}
