//! Records the bytes that a launch accesses, and detects hazards, which do not stop the launch.

mod byte_set;
pub(crate) mod checks;
mod observer;

use std::fmt;
use std::ops::Range;

pub use cutape_ptx::memory::ByteRanges;
pub(super) use cutape_ptx::memory::Run;
pub(super) use observer::{AccessKind, AccessLog, HazardKey, Observer};

use super::fault::{format_access, write_location};
use cutape_ptx::syntax::Space;

/// The options of an instrumented launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct InstrumentationOptions<'a> {
    /// The address ranges that are uninitialized when the launch starts, sorted and disjoint.
    pub unwritten: &'a [Range<u64>],
    /// Whether to fill [`AccessReport::footprints`].
    pub footprints: bool,
}

/// The footprints and hazards of a launch. The report does not depend on the number of host threads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccessReport {
    /// One footprint per region, in the order of the regions.
    pub footprints: Vec<Footprint>,
    /// The hazards in order of detection: one per line or pair of lines, and at most 32.
    pub hazards: Vec<Hazard>,
}

/// The exact set of bytes that a launch accessed in one region.
///
/// An instruction that faults counts as if all its threads had run it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub read: ByteRanges,
    pub written: ByteRanges,
    /// The bytes read by volatile, relaxed and acquire loads.
    pub atomic_read: ByteRanges,
    /// The bytes written by volatile, relaxed and release stores, and by `atom` and `red`, which also read
    /// them.
    pub atomic_written: ByteRanges,
}

impl Footprint {
    pub(super) fn get_ranges_mut(&mut self, access_kind: AccessKind) -> &mut ByteRanges {
        match access_kind {
            AccessKind::Read => &mut self.read,
            AccessKind::Write => &mut self.written,
            AccessKind::AtomicRead => &mut self.atomic_read,
            AccessKind::AtomicWrite | AccessKind::Update => &mut self.atomic_written,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// A thread used a value that it loaded from uninitialized bytes.
    UnwrittenRead(ThreadAccess),
    /// Two threads of a cluster accessed the same shared bytes, and nothing orders them.
    SharedRace { earlier: ThreadAccess, later: ThreadAccess },
    /// A thread accessed the shared bytes of an asynchronous `copy`, and no wait for that copy precedes the access.
    MissingWait { copy: ThreadAccess, later: ThreadAccess },
}

/// One thread's access. A shared address is an offset into that space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadAccess {
    pub space: Space,
    pub address: u64,
    pub size: u32,
    pub write: bool,
    pub ptx_line: u32,
    /// The source file and line, if the PTX has line information.
    pub source: Option<(String, u32)>,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

impl fmt::Display for ThreadAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", format_access(self.space, self.address, self.size, self.write))?;
        write_location(f, self.ptx_line, &self.source, self.block, self.thread)
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnwrittenRead(read) => write!(f, "{read}, uses bytes that were never written"),
            Self::SharedRace { earlier, later } => write!(f, "no barrier orders {earlier}, and {later}"),
            Self::MissingWait { copy, later } => {
                write!(f, "no wait for an asynchronous copy orders {copy}, and {later}")
            }
        }
    }
}
