//! The errors of compilation, and the faults that stop a launch.

use std::fmt;

use cutape_ptx::ImageError;
use cutape_ptx::syntax::Space;

/// The reason why a kernel cannot be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    #[error("the kernel is machine code, with no PTX")]
    MachineCode,
    #[error(transparent)]
    Image(#[from] ImageError),
}

/// An instruction that cannot be emulated. It is valid on a GPU, unless the module is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{instruction}` is not supported: {reason}")]
pub struct UnsupportedInstruction {
    pub instruction: String,
    pub reason: String,
}

/// The first fault of a launch, with its location.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub ptx_line: u32,
    /// The source file and line, if the PTX has line information.
    pub source: Option<(String, u32)>,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

/// An address in shared, local or parameter memory is an offset into that space.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultKind {
    #[error("{} is out of bounds", format_access(*.space, *.address, *.size, *.write))]
    IllegalAddress { space: Space, address: u64, size: u32, write: bool },
    #[error("{} is to read-only memory", format_access(*.space, *.address, *.size, true))]
    ReadOnlyWrite { space: Space, address: u64, size: u32 },
    #[error("{} is misaligned", format_access(*.space, *.address, *.size, *.write))]
    Misaligned { space: Space, address: u64, size: u32, write: bool },
    #[error("{} is to the block of rank {rank}, which has exited; synchronize the cluster before its blocks exit", format_access(Space::Shared, *.address, *.size, *.write))]
    ExitedBlockAccess { rank: u32, address: u64, size: u32, write: bool },
    #[error("{} is to the block of rank {rank}, which the cluster does not have", format_access(Space::Shared, *.address, *.size, *.write))]
    MissingBlockAccess { rank: u32, address: u64, size: u32, write: bool },
    #[error(
        "the tensor map is in shared or local memory; if it is a kernel parameter, declare it `const __grid_constant__`"
    )]
    MisplacedTensorMap,
    #[error("{file}:{line}: {function}: assertion `{message}` failed")]
    Assert { message: String, file: String, line: u32, function: String },
    #[error("the kernel trapped")]
    Trap,
    #[error("threads wait at a barrier that the others never reach")]
    Deadlock,
    /// `pending_size` is the transaction count, which is negative if more bytes arrived than were expected.
    #[error(
        "threads wait forever on the mbarrier at shared address {address:#x}: its phase of parity {parity} has a pending count of {pending_count} and expects {pending_size} more bytes"
    )]
    MbarrierDeadlock { address: u32, parity: u32, pending_count: u32, pending_size: i32 },
    /// An operation would take a counter of an mbarrier out of its range, or the mbarrier is not initialized.
    #[error("{reason}")]
    InvalidMbarrier { reason: String },
    #[error("the kernel ran past its budget of instructions")]
    BudgetExceeded,
    #[error("the kernel is in an infinite loop: its threads keep returning to the same state")]
    InfiniteLoop,
    #[error("`free` is given {address:#x}, which is not a live block from `malloc`")]
    InvalidFree { address: u64 },
    #[error("a thread's stack overflowed")]
    StackOverflow,
    #[error("an indirect call or branch to {target:#x} matches no branch target or function signature")]
    IllegalTarget { target: u64 },
    #[error(
        "the launch has an invalid block size, cluster size, dynamic shared size, parameter size or variable count"
    )]
    InvalidLaunch,
    /// An instruction has operands that the hardware rejects, or for which its behavior is undefined.
    #[error("{reason}")]
    IllegalInstruction { reason: String },
    #[error("{handle:#x} is not a live {} object of the current context", if *.is_surface { "surface" } else { "texture" })]
    InvalidTexture { handle: u64, is_surface: bool },
    #[error("the texture or surface object {handle:#x} refers to {memory}")]
    FreedTexture { handle: u64, memory: String },
    /// The first coordinate and the first extent count bytes, except in a formatted access.
    #[error("the {size}-byte surface access at {coordinates:?} is outside the extent {extent:?}")]
    SurfaceOutOfBounds { coordinates: Vec<i32>, extent: Vec<u32>, size: u32 },
    #[error(
        "the {size}-byte surface access at byte {x} of its row is misaligned; x counts bytes, not elements"
    )]
    SurfaceMisaligned { x: i32, size: u32 },
    /// This is a limit of the emulator, and not a bug in the kernel.
    #[error(transparent)]
    Unsupported(UnsupportedInstruction),
}

pub(super) fn format_access(space: Space, address: u64, size: u32, write: bool) -> String {
    let (verb, space) = (if write { "write" } else { "read" }, format!("{space:?}").to_lowercase());
    format!("the {size}-byte {verb} at {space} address {address:#x}")
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", self.kind)?;
        write_location(f, self.ptx_line, &self.source, self.block, self.thread)
    }
}

pub(super) fn write_location(
    f: &mut fmt::Formatter<'_>,
    ptx_line: u32,
    source: &Option<(String, u32)>,
    block: [u32; 3],
    thread: [u32; 3],
) -> fmt::Result {
    write!(f, "at PTX line {ptx_line}")?;
    if let Some((file, line)) = source {
        write!(f, " ({file}:{line})")?;
    }
    write!(f, " in block {block:?}, thread {thread:?}")
}

impl std::error::Error for Fault {}

/// A fault as an op handler reports it. `thread` is the linear index of the thread in its block.
pub(super) struct ThreadFault {
    pub kind: FaultKind,
    pub thread: usize,
}

impl FaultKind {
    #[cold]
    pub(super) fn with_thread(self, thread: usize) -> Box<ThreadFault> {
        Box::new(ThreadFault { kind: self, thread })
    }
}
