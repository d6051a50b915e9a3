//! Virtual registers, and the values that they hold when a block starts.

/// A virtual register, which holds 32 bits per thread. A wider value uses several registers, and the upper
/// bits of a narrower value are unspecified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct VReg(u32);

impl VReg {
    pub const ZERO: Self = Self::new(0, false);
    /// Holds the local address of the current function's stack frame.
    pub const FRAME: Self = Self::new(1, true);
    pub const RESERVED_COUNT: usize = 2;

    /// If `is_varying` is false, the register has the same value in all threads, and only its first warp is
    /// stored.
    pub const fn new(index: usize, is_varying: bool) -> Self {
        Self((index as u32) << 1 | is_varying as u32)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 >> 1) as usize
    }

    #[inline(always)]
    pub fn is_varying(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The registers that hold the low and high words of a value.
pub type VRegPair = [VReg; 2];

/// A 32-bit value that is known before a block starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PrologueInput {
    Constant(u32),
    Param {
        offset: u32,
        size: u32,
    },
    /// The low or high word of `Launch::variables[index]`.
    Variable {
        index: usize,
        is_high: bool,
    },
    /// The low or high word of the address of a cooperative grid's barrier.
    Workspace {
        is_high: bool,
    },
    DynamicSharedStart,
    DynamicSharedSize,
    TotalSharedSize,
    MultiprocessorCount,
    BlockDim(usize),
    GridDim(usize),
    ThreadId(usize),
    /// The linear index of the thread in its block.
    LinearThreadId,
    BlockId(usize),
    MultiprocessorId,
    /// This shared address, with the rank of the block added.
    SharedAddress(u32),
    Cluster(ClusterRegister),
}

/// A special register that describes the cluster of a block. An argument is an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClusterRegister {
    IsExplicit,
    ClusterId(usize),
    ClusterCount(usize),
    BlockId(usize),
    Dimension(usize),
    Rank,
    BlockCount,
}

impl PrologueInput {
    pub fn varies_by_thread(self) -> bool {
        matches!(self, Self::ThreadId(_) | Self::LinearThreadId)
    }

    pub fn varies_by_block(self) -> bool {
        matches!(self, Self::BlockId(_) | Self::MultiprocessorId | Self::SharedAddress(_) | Self::Cluster(_))
    }
}
