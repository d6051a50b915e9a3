//! Maps the registers of a warp or a warpgroup to the elements of a matrix, and back.
//!
//! A slot is the index of an element among those of one thread. In PTX's terms, `lane / 4` is the group ID
//! and `lane % 4` is the thread ID in the group.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use foldhash::HashMap;

use crate::interpreter::RegisterView;
use crate::ir::VReg;
use crate::ir::tensor::{Fragment, Layout};
use crate::simd::{Lanes, WARP_SIZE, map_lanes};

/// The size of the largest matrix, which is the 64x256 accumulator of `wgmma`. It is a power of two.
pub const MATRIX_CAPACITY: usize = 64 * 256;

/// The elements of a matrix in column-major order. Each is a zero-extended word, or two words for `.f64`.
pub type Matrix = [u32; MATRIX_CAPACITY];

pub fn allocate_matrix<T: Copy + Default + std::fmt::Debug, const N: usize>() -> Box<[T; N]> {
    vec![T::default(); N].try_into().expect("the vector has N elements")
}

impl Fragment {
    fn count_threads(self) -> usize {
        self.scope.count_warps() * WARP_SIZE
    }

    pub fn count_elements(self) -> usize {
        self.row_count * self.column_count
    }

    /// Returns the number of elements that each thread holds.
    pub fn count_slots(self) -> usize {
        let min_count = self.count_elements().div_ceil(self.count_threads());
        match self.layout {
            Layout::Chunks { .. } => min_count.next_multiple_of(128 / self.element_type.bits()),
            Layout::Metadata { .. } => 8,
            _ => min_count,
        }
    }

    /// Returns the number of 32-bit registers that each thread holds.
    pub fn count_words(self) -> usize {
        self.count_slots() * self.element_type.bits() / 32
    }

    /// Returns the row and the column of an element. The column is out of range if the element is unused.
    pub fn locate_element(self, thread: usize, slot: usize) -> (usize, usize) {
        let (warp, lane) = (thread / WARP_SIZE, thread % WARP_SIZE);
        let (group_row, quad_lane) = (16 * warp + lane / 4, lane % 4);
        let word_len = (32 / self.element_type.bits()).max(1);
        let quad_pair_row = lane / 4 % 4 * 8 + lane / 16 * 4;
        match self.layout {
            Layout::Operand { tile_height } => {
                // Each register holds a block of 8 rows. The blocks of a tile are in column-major order.
                let (block, block_width, blocks_per_column) =
                    (slot / word_len, 4 * word_len, tile_height / 8);
                let blocks_per_tile = blocks_per_column * self.column_count / block_width;
                let (tile, block) = (block / blocks_per_tile, block % blocks_per_tile);
                (
                    tile * tile_height + block % blocks_per_column * 8 + group_row,
                    block / blocks_per_column * block_width + quad_lane * word_len + slot % word_len,
                )
            }
            Layout::Accumulator => {
                let blocks_per_column = self.row_count / self.scope.count_warps() / 8;
                let block = slot / 2;
                (
                    block % blocks_per_column * 8 + group_row,
                    block / blocks_per_column * 8 + quad_lane * 2 + slot % 2,
                )
            }
            Layout::QuadPairOperand { is_transposed: false } => (quad_pair_row + quad_lane, slot),
            Layout::QuadPairOperand { is_transposed: true } => (quad_pair_row + slot, quad_lane),
            Layout::QuadPairAccumulator if word_len == 2 => (quad_pair_row + quad_lane, slot),
            Layout::QuadPairAccumulator => (quad_pair_row + (lane & 1) + (slot & 2), (slot & 5) + (lane & 2)),
            Layout::Metadata { selector, is_row_per_thread } => {
                let index = (quad_lane + 4 - selector * self.column_count / 4) % 4;
                match is_row_per_thread {
                    true => (group_row + index % 2 * 8, index / 2 * 8 + slot),
                    false => (group_row + slot / 4 * 8, index * 4 + slot % 4),
                }
            }
            // If there are more threads than chunks, some chunks are repeated.
            Layout::Chunks { is_transposed } => {
                let chunk_len = 128 / self.element_type.bits();
                let chunk =
                    (slot / chunk_len * self.count_threads() + thread) % (self.count_elements() / chunk_len);
                match is_transposed {
                    true => {
                        (chunk / self.column_count * chunk_len + slot % chunk_len, chunk % self.column_count)
                    }
                    false => {
                        let index = chunk * chunk_len + slot % chunk_len;
                        (index / self.column_count, index % self.column_count)
                    }
                }
            }
            Layout::TransposedBlocks => (slot / 2 * 8 + quad_lane * 2 + slot % 2, lane / 4),
        }
    }
}

/// The position in a [`Matrix`] of each element of a fragment.
#[derive(Clone)]
pub struct PositionTable {
    /// Indexed by warp, register, element in the register, and lane.
    positions: Arc<[[u16; WARP_SIZE]]>,
    warp_count: usize,
    pub word_count: usize,
    /// The width of an element, or 32 for a half of an `.f64`.
    bits: usize,
}

/// One element of one register, in all lanes of a warp.
pub struct Field<'a> {
    pub shift: u32,
    /// The bits of the element after the shift.
    pub mask: u32,
    positions: &'a [u16; WARP_SIZE],
}

impl Field<'_> {
    #[inline(always)]
    pub fn get_position(&self, lane: usize) -> usize {
        usize::from(self.positions[lane]) % MATRIX_CAPACITY
    }
}

impl PositionTable {
    /// Equal fragments share one table, so that the tables of an unrolled kernel stay in the CPU cache.
    pub fn get(fragment: Fragment) -> Self {
        static TABLES: LazyLock<Mutex<HashMap<Fragment, PositionTable>>> = LazyLock::new(Mutex::default);
        let mut tables = TABLES.lock().unwrap_or_else(PoisonError::into_inner);
        tables.entry(fragment).or_insert_with(|| Self::build(fragment)).clone()
    }

    fn build(fragment: Fragment) -> Self {
        let (warp_count, part_count) =
            (fragment.scope.count_warps(), fragment.element_type.bits().div_ceil(32));
        let mut positions = Vec::new();
        for warp in 0..warp_count {
            positions.extend((0..fragment.count_slots() * part_count).map(|part| {
                std::array::from_fn(|lane| {
                    let (row, column) = fragment.locate_element(warp * WARP_SIZE + lane, part / part_count);
                    ((column * fragment.row_count + row) * part_count + part % part_count) as u16
                })
            }));
        }
        let (word_count, bits) = (fragment.count_words(), fragment.element_type.bits().min(32));
        Self { positions: positions.into(), warp_count, word_count, bits }
    }

    /// Iterates over each register in `vregs` of each warp, with the warp's index and the register's fields.
    #[inline(always)]
    pub fn iter_registers(
        &self,
        vregs: &[VReg],
        first_warp: usize,
    ) -> impl Iterator<Item = (VReg, usize, impl Iterator<Item = Field<'_>> + Clone)> {
        let (bits, mask) = (self.bits as u32, u32::MAX >> (32 - self.bits));
        let (field_count, mut word, mut warp) = (32 >> bits.trailing_zeros(), 0, first_warp);
        let mut rest = &self.positions[..];
        (0..self.warp_count * self.word_count).map(move |_| {
            if word == self.word_count {
                (word, warp) = (0, warp + 1);
            }
            let fields;
            (fields, rest) = rest.split_at(field_count);
            word += 1;
            let make_field = move |(positions, index)| Field { shift: index * bits, mask, positions };
            (vregs[word - 1], warp, fields.iter().zip(0_u32..).map(make_field))
        })
    }

    /// Copies the fragment in `vregs` to `matrix`.
    pub fn read_matrix(
        &self,
        registers: &RegisterView<'_>,
        vregs: &[VReg],
        first_warp: usize,
        matrix: &mut Matrix,
    ) {
        for (vreg, warp, fields) in self.iter_registers(vregs, first_warp) {
            let words = registers.get_lanes(vreg, warp);
            for field in fields {
                for lane in 0..WARP_SIZE {
                    matrix[field.get_position(lane)] = words[lane] >> field.shift & field.mask;
                }
            }
        }
    }

    /// Copies `matrix` to the fragment in `vregs`.
    pub fn write_matrix(
        &self,
        registers: &mut RegisterView<'_>,
        vregs: &[VReg],
        first_warp: usize,
        matrix: &Matrix,
    ) {
        for (vreg, warp, fields) in self.iter_registers(vregs, first_warp) {
            let mut words: Lanes = [0; WARP_SIZE];
            for field in fields {
                words = map_lanes(|lane| words[lane] | matrix[field.get_position(lane)] << field.shift);
            }
            *registers.get_lanes_mut(vreg, warp) = words;
        }
    }
}
