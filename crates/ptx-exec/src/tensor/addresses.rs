//! Computes the addresses of `wmma` tiles, and of the matrices that `wgmma` descriptors name.

use cutape_ptx::syntax::Space;

use super::convergence::require_uniform_operands;
use super::groups::CHUNK_SIZE;
use crate::FaultKind;
use crate::code::{Flow, OpHandler};
use crate::interpreter::BlockState;
use crate::ir::tensor::{Fragment, Layout, Scope, Tile};
use crate::memory::{Addressing, RANK_SHIFT, resolve_space};
use crate::simd::{WARP_SIZE, map_lanes};

impl Tile {
    /// Returns the number of bits in one access: a whole register if its elements are contiguous in memory.
    pub fn count_access_bits(self) -> usize {
        let (bits, (row, _)) = (self.fragment.element_type.bits(), self.fragment.locate_element(0, 1));
        if (row == 0) == self.is_row_major { bits.max(32) } else { bits }
    }

    /// Returns the alignment in bytes that the GPU requires of each row or column. PTX asks for more.
    fn get_alignment(self) -> u32 {
        let element_type = self.fragment.element_type;
        let size = (element_type.bits() / element_type.count_values() / 8) as u32;
        let is_operand = self.fragment.layout != Layout::Accumulator;
        match (size, self.is_row_major) {
            // These are loaded as `ldmatrix` loads.
            (2, _) | (0 | 1, true) if is_operand && self.addressing == Addressing::Shared => 16,
            (2, _) => 4,
            (_, true) if !is_operand => 2 * size,
            _ => self.count_access_bits() as u32 / 8,
        }
    }

    fn check_alignment(self, address: u64, size: u32) -> Result<(), FaultKind> {
        if address.is_multiple_of(size.into()) {
            return Ok(());
        }
        let space = resolve_space(self.addressing, address);
        let address = if space == Space::Global { address } else { address & u64::from(u32::MAX) };
        Err(FaultKind::Misaligned { space, address, size, write: self.is_write })
    }
}

pub fn build_tile_handler(tile: Tile) -> OpHandler {
    let Tile { fragment, is_row_major, .. } = tile;
    let (bits, alignment) = (fragment.element_type.bits(), tile.get_alignment());
    let stride_unit_bits = (bits / fragment.element_type.count_values()) as u64;
    // The offset of an element is the sum of a part for its lane and a part for its slot.
    let split_offset = move |lane, slot| {
        let (row, column) = fragment.locate_element(lane, slot);
        let (line, index) = if is_row_major { (row, column) } else { (column, row) };
        (line as u64, (index * bits / 8) as u64)
    };
    let lane_offsets: [_; WARP_SIZE] = std::array::from_fn(|lane| split_offset(lane, 0));
    let slots = (0..fragment.count_slots()).step_by(tile.count_access_bits() / bits);
    let slot_offsets: Vec<_> = slots.map(|slot| split_offset(0, slot)).collect();
    Box::new(move |interpreter, op, active| {
        let mut registers = interpreter.block.registers.as_view();
        let [low, high, stride, ..] = op.reads.padded;
        for warp in active.iter_warps() {
            require_uniform_operands(
                &registers,
                &op.reads,
                Scope::Warp,
                warp,
                "address and stride of a `wmma`",
            )?;
            let base = registers.get_pair([low, high], warp * WARP_SIZE);
            let pitch = u64::from(registers.get(stride, warp * WARP_SIZE)) * stride_unit_bits / 8;
            for address in [base, base.wrapping_add(pitch)] {
                tile.check_alignment(address, alignment)
                    .map_err(|kind| kind.with_thread(warp * WARP_SIZE))?;
            }
            let lane_addresses = lane_offsets.map(|(line, offset)| base.wrapping_add(line * pitch + offset));
            for ((line, offset), [low, high]) in slot_offsets.iter().zip(op.writes.as_chunks().0) {
                let get_address = |lane: usize| lane_addresses[lane].wrapping_add(line * pitch + offset);
                *registers.get_lanes_mut(*low, warp) = map_lanes(|lane| get_address(lane) as u32);
                *registers.get_lanes_mut(*high, warp) = map_lanes(|lane| (get_address(lane) >> 32) as u32);
            }
        }
        Ok(Flow::Next)
    })
}

/// A `wgmma` matrix descriptor. Memory consists of atoms of 8 lines, which are `line_size` bytes each.
struct Descriptor {
    start: u32,
    leading_offset: u32,
    stride_offset: u32,
    base_offset: u32,
    /// The swizzle width, or 16 for no swizzle.
    line_size: u32,
}

impl Descriptor {
    fn decode(bits: u64) -> Self {
        let get_bytes = |shift: u32| ((bits >> shift) as u32 & 0x3fff) << 4;
        Self {
            start: get_bytes(0),
            leading_offset: get_bytes(16),
            stride_offset: get_bytes(32),
            base_offset: (bits >> 49) as u32 & 7,
            line_size: [16, 128, 64, 32][(bits >> 62) as usize],
        }
    }

    /// Returns the shared address of the chunk at byte `offset` of a row or, if `is_transposed`, of a column.
    fn locate_chunk(&self, line: u32, offset: u32, is_transposed: bool) -> u32 {
        let (line_step, offset_step) = match (is_transposed, self.line_size) {
            (true, 16) => (self.leading_offset, self.stride_offset),
            _ => (self.stride_offset, self.leading_offset),
        };
        let shift = self.line_size.trailing_zeros();
        let address = self.start
            + line / 8 * line_step
            + ((line % 8) << shift)
            + (offset >> shift) * offset_step
            + (offset & (self.line_size - 1));
        (address ^ ((address >> 7).wrapping_sub(self.base_offset) << 4 & (self.line_size - 1))) & 0x3ffff
    }
}

pub fn build_descriptor_handler(fragment: Fragment) -> OpHandler {
    let is_transposed = fragment.layout == Layout::Chunks { is_transposed: true };
    let (bits, thread_count) = (fragment.element_type.bits(), 4 * WARP_SIZE);
    let slots = (0..fragment.count_slots()).step_by(CHUNK_SIZE * 8 / bits);
    let locate_chunk = |thread, slot| {
        let (row, column) = fragment.locate_element(thread, slot);
        let (line, index) = if is_transposed { (column, row) } else { (row, column) };
        (line as u16, (index * bits / 8) as u16)
    };
    let chunks: Vec<_> =
        slots.flat_map(|slot| (0..thread_count).map(move |thread| locate_chunk(thread, slot))).collect();
    Box::new(move |interpreter, op, active| {
        let BlockState { registers, memory, tensor, .. } = &mut *interpreter.block;
        let (mut registers, [low, high, ..]) = (registers.as_view(), op.reads.padded);
        for first_warp in Scope::Warpgroup.iter_first_warps(active) {
            require_uniform_operands(
                &registers,
                &op.reads,
                Scope::Warpgroup,
                first_warp,
                "descriptor of a `wgmma`",
            )?;
            let descriptor = Descriptor::decode(registers.get_pair([low, high], first_warp * WARP_SIZE));
            let addresses: Vec<_> = (chunks.iter())
                .map(|(line, offset)| {
                    descriptor.locate_chunk((*line).into(), (*offset).into(), is_transposed)
                })
                .collect();
            let rank_bits = memory.shared.layout.rank << RANK_SHIFT;
            for (index, lanes) in addresses.as_chunks::<WARP_SIZE>().0.iter().enumerate() {
                *registers.get_lanes_mut(op.writes[index / 4], first_warp + index % 4) =
                    lanes.map(|address| address | rank_bits);
            }
            tensor.group_queues[first_warp / 4].add_operand(memory, &addresses, op.location.line);
        }
        Ok(Flow::Next)
    })
}
