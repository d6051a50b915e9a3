//! Tensor-core instructions.
//!
//! They access memory through ordinary loads and stores, whose addresses the instructions here compute.

use std::sync::Arc;

use crate::memory::Addressing;
use crate::numeric::{FloatFormat, Rounding};

#[derive(Clone, Debug)]
pub enum TensorInstruction {
    /// Waits until all threads of the scope have arrived. It precedes each instruction that needs them all.
    Converge(Scope),
    /// Orders the earlier memory accesses of the scope's threads before their later ones.
    OrderMemory(Scope),
    Product(Arc<Product>),
    /// Reads a matrix as one fragment, and writes it as another.
    Rearrange {
        from: Fragment,
        to: Fragment,
    },
    /// Reads the address of a `wmma` tile as a pair, and its stride in elements. Writes an address pair for
    /// each access.
    TileAddresses(Tile),
    /// Reads a `wgmma` descriptor as a pair. Writes the shared address of each 16 bytes of the fragment.
    DescriptorAddresses(Fragment),
    Group(GroupOp),
}

/// The threads that execute an instruction together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Warp,
    /// Four warps, of which the first has an index that is a multiple of four.
    Warpgroup,
}

impl Scope {
    pub fn count_warps(self) -> usize {
        if self == Self::Warp { 1 } else { 4 }
    }
}

/// An operation on the `wgmma` groups of a warpgroup, which are numbered from 1.
#[derive(Clone, Copy, Debug)]
pub enum GroupOp {
    Commit,
    /// Completes all committed groups except the latest `pending_count`.
    Wait {
        pending_count: u32,
    },
    /// Writes the number of the uncommitted group to each destination.
    GetOpenGroup,
    /// Faults if an operand is the number of a group that has not completed.
    RequireComplete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ElementType {
    E4M3,
    E5M2,
    F16,
    BF16,
    TF32,
    F32,
    F64,
    S4,
    U4,
    S8,
    U8,
    S32,
    /// 32 consecutive `.b1` values.
    BitWord,
}

impl ElementType {
    pub fn bits(self) -> usize {
        match self {
            Self::S4 | Self::U4 => 4,
            Self::E4M3 | Self::E5M2 | Self::S8 | Self::U8 => 8,
            Self::F16 | Self::BF16 => 16,
            Self::TF32 | Self::F32 | Self::S32 | Self::BitWord => 32,
            Self::F64 => 64,
        }
    }

    /// Returns the number of PTX values in one element.
    pub fn count_values(self) -> usize {
        if self == Self::BitWord { 32 } else { 1 }
    }

    pub fn get_float_format(self) -> Option<FloatFormat> {
        Some(match self {
            Self::E4M3 => FloatFormat::E4M3,
            Self::E5M2 => FloatFormat::E5M2,
            Self::F16 => FloatFormat::F16,
            Self::BF16 => FloatFormat::BF16,
            Self::TF32 => FloatFormat::TF32,
            Self::F32 => FloatFormat::F32,
            Self::F64 => FloatFormat::F64,
            _ => return None,
        })
    }
}

/// A matrix that is distributed over the registers of a scope's threads. B is described by its transpose, so
/// the columns of both A and B are indexed by K.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    pub element_type: ElementType,
    pub row_count: usize,
    pub column_count: usize,
    pub layout: Layout,
    pub scope: Scope,
}

/// Which thread and register hold each element of a fragment. `tensor::layout` defines the variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// A or B, as a sequence of tiles that span all columns.
    Operand { tile_height: usize },
    /// C or D.
    Accumulator,
    /// A or B of the four independent products of `mma.m8n8k4` on `.f16`, stacked vertically.
    QuadPairOperand { is_transposed: bool },
    /// C or D of those products.
    QuadPairAccumulator,
    /// The 4-bit groups of sparsity metadata, in the threads that `selector` names.
    Metadata { selector: usize, is_row_per_thread: bool },
    /// Each thread holds 16-byte chunks of rows or, if `is_transposed`, of columns.
    Chunks { is_transposed: bool },
    /// Each register holds the transpose of an 8x8 matrix.
    TransposedBlocks,
}

/// D = A * B + C. Reads the registers of A, B and C, then the metadata if A is sparse, and then a predicate
/// that is false if C is ignored.
#[derive(Debug)]
pub struct Product {
    /// If A is sparse, this has only its stored elements, which are half of the columns.
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
    pub d: Fragment,
    pub metadata: Option<Fragment>,
    pub arithmetic: Arithmetic,
}

#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Float {
        summation: Summation,
        is_negated: bool,
    },
    Double(Rounding),
    Integer {
        is_saturating: bool,
    },
    /// Counts the set bits of `a ^ b`, or else of `a & b`.
    CountBits {
        is_xor: bool,
    },
}

/// How the products of a narrow floating-point type are added. `tensor::fused_sum` defines a fused sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Summation {
    /// One fused sum of C and all products.
    Fused,
    /// One fused sum with 13 fraction bits instead of 25.
    NarrowFused,
    /// A fused sum for the first half of K, and then another for the second half.
    FusedHalves,
    /// The factors are converted to `.f16`. Two fused sums take alternate pairs of them, and C is added last.
    Widened,
    /// Ordinary `.f32` arithmetic.
    Sequential,
}

/// The memory that `wmma.load` or `wmma.store` transfers to or from `fragment`.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub fragment: Fragment,
    /// Whether the elements of each row of `fragment` are contiguous, or else those of each column.
    pub is_row_major: bool,
    pub addressing: Addressing,
    pub is_write: bool,
}
