//! Instructions that use a tensor map. Ordinary loads and stores move the map between memory and registers.

use cutape_ptx::tensor_map::TensorMap;

use super::asynchronous::ReductionOperation;

pub const MAP_WORD_COUNT: usize = TensorMap::SIZE / 4;

#[derive(Clone, Debug)]
pub enum TensorMapInstruction {
    /// Reads the words of the map, its generic address as a pair, and one word each for the shared address, the
    /// mbarrier's address, the multicast mask, the coordinates and the im2col offsets.
    Copy(TensorCopy),
    /// Reads the words of the map, the new value as a pair and the dimension index. Writes the words of the new map.
    Replace(MapField),
}

#[derive(Clone, Copy, Debug)]
pub struct TensorCopy {
    pub direction: CopyDirection,
    pub rank: usize,
    pub is_im2col: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyDirection {
    Load { is_multicast: bool },
    Prefetch,
    Store,
    Reduce(ReductionOperation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapField {
    Address,
    Rank,
    BoxDimension,
    Dimension,
    Stride,
    ElementStride,
    ElementType,
    Interleave,
    Swizzle,
    Fill,
}
