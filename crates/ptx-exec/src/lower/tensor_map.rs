//! Lowers instructions that use a tensor map.

use cutape_ptx::syntax::{Opcode, Operand, Space};
use cutape_ptx::tensor_map::{MAX_RANK, TensorMap};

use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::tensor_map::{CopyDirection, MapField, TensorCopy, TensorMapInstruction};
use crate::ir::{Access, Collective, Control, Instruction, VReg, VRegPair};
use crate::memory::Addressing;

/// The size in bytes of each load and store of a part of a map.
const CHUNK_SIZE: u32 = 16;

type MapLocation = (VRegPair, Access);

fn list_chunks((base, access): MapLocation) -> impl Iterator<Item = MapLocation> {
    let offsets = (0..TensorMap::SIZE as i64).step_by(CHUNK_SIZE as usize);
    offsets.map(move |offset| (base, Access { offset: access.offset.wrapping_add(offset), ..access }))
}

impl Lowering<'_> {
    pub(super) fn lower_tensor_map(&mut self, opcode: Opcode) -> LowerResult {
        match opcode {
            Opcode::Cp => self.lower_tensor_copy(),
            _ if self.modifiers.take(".replace") => self.lower_map_replacement(),
            _ if self.modifiers.take(".cp_fenceproxy") => self.lower_map_copy(),
            _ => Err(UNSUPPORTED_FORM.into()),
        }
    }

    fn emit_map_load(&mut self, location: MapLocation) -> Vec<VReg> {
        let words = self.new_temporaries(TensorMap::SIZE as u32);
        for (chunk, chunk_words) in list_chunks(location).zip(words.chunks(CHUNK_SIZE as usize / 4)) {
            self.emit_load(chunk, chunk_words);
        }
        words
    }

    fn emit_map_store(&mut self, location: MapLocation, words: &[VReg]) {
        for (chunk, chunk_words) in list_chunks(location).zip(words.chunks(CHUNK_SIZE as usize / 4)) {
            self.emit_store(chunk, chunk_words);
        }
    }

    fn resolve_shared_address_word(&mut self, index: usize) -> LowerResult<VReg> {
        let (base, access) = self.resolve_address(self.get_operand(index)?, Some(Space::Shared), 1)?;
        if !matches!(access.addressing, Addressing::Shared | Addressing::SharedCluster) {
            return Err(format!("operand {index} is not in shared memory"));
        }
        Ok(self.emit_add_offset(base, access.offset)[0])
    }

    /// Resolves a vector of `count` operands of at most 32 bits.
    fn resolve_word_vector(&mut self, operand: &Operand, count: usize) -> LowerResult<Vec<VReg>> {
        let elements = self.split_elements(operand, count)?;
        elements.iter().map(|element| Ok(self.resolve_source(element, Ty::U32)?[0])).collect()
    }

    fn take_copy_direction(&mut self) -> LowerResult<CopyDirection> {
        let spaces = [self.modifiers.take_space(), self.modifiers.take_space()];
        Ok(match spaces {
            [Some(Space::Global), None] if self.modifiers.take(".prefetch") => CopyDirection::Prefetch,
            [Some(Space::Shared), Some(Space::Global)] => {
                CopyDirection::Load { is_multicast: self.modifiers.take(".multicast::cluster") }
            }
            [Some(Space::Global), Some(Space::Shared)] if self.modifiers.take(".reduce") => {
                CopyDirection::Reduce(self.take_reduction_operation()?)
            }
            [Some(Space::Global), Some(Space::Shared)] => CopyDirection::Store,
            _ => return Err(UNSUPPORTED_FORM.into()),
        })
    }

    fn lower_tensor_copy(&mut self) -> LowerResult {
        let direction = self.take_copy_direction()?;
        let rank = self.modifiers.require_choice(&[
            (".1d", 1),
            (".2d", 2),
            (".3d", 3),
            (".4d", 4),
            (".5d", MAX_RANK),
        ])?;
        let is_store = matches!(direction, CopyDirection::Store | CopyDirection::Reduce(_));
        let is_im2col = self.modifiers.take(if is_store { ".im2col_no_offs" } else { ".im2col" });
        self.modifiers.ignore(&[
            ".async",
            ".bulk",
            ".tensor",
            ".tile",
            ".L2",
            ".bulk_group",
            ".mbarrier::complete_tx::bytes",
            ".cta_group::1",
        ]);
        if is_im2col && rank < 3 {
            return Err(format!("an im2col copy has {rank} dimensions; the minimum is 3"));
        }

        let (map_index, mut operand_count, [shared, mbarrier]) = match direction {
            CopyDirection::Load { .. } => {
                (1, 3, [self.resolve_shared_address_word(0)?, self.resolve_shared_address_word(2)?])
            }
            CopyDirection::Prefetch => (0, 1, [VReg::ZERO; 2]),
            _ => (0, 2, [self.resolve_shared_address_word(1)?, VReg::ZERO]),
        };
        let mut resolve_optional = |lowering: &mut Self, is_present: bool, count: usize| {
            if !is_present {
                return Ok(vec![VReg::ZERO; count]);
            }
            operand_count += 1;
            lowering.resolve_word_vector(lowering.get_operand(operand_count - 1)?, count)
        };
        let offsets = resolve_optional(self, is_im2col && !is_store, rank.saturating_sub(2))?;
        let mask = resolve_optional(self, direction == CopyDirection::Load { is_multicast: true }, 1)?;
        self.expect_operands(operand_count)?;

        let &Operand::Address { base, offset, ref coordinates } = self.get_operand(map_index)? else {
            return Err(UNSUPPORTED_FORM.into());
        };
        let [coordinates] = &coordinates[..] else { return Err(UNSUPPORTED_FORM.into()) };
        let coordinates = self.resolve_word_vector(coordinates, rank)?;
        let map_operand = Operand::Address { base, offset, coordinates: Vec::new() };
        let location @ (map_base, access) = self.resolve_address(&map_operand, None, CHUNK_SIZE)?;
        if matches!(access.addressing, Addressing::Shared | Addressing::Local) {
            return Err("the tensor map is not in parameter, constant or global memory".into());
        }
        let (words, map_address) =
            (self.emit_map_load(location), self.emit_add_offset(map_base, access.offset));
        let reads = [&words[..], &map_address, &[shared, mbarrier], &mask, &coordinates, &offsets].concat();
        self.require_bulk_transfers(self.modifiers.has_cluster_space);
        let copy = TensorCopy { direction, rank, is_im2col };
        self.emit(Instruction::TensorMap(TensorMapInstruction::Copy(copy)), &reads, &[]);
        Ok(())
    }

    fn lower_map_replacement(&mut self) -> LowerResult {
        use MapField::*;
        let field = self.modifiers.require_choice(&[
            (".global_address", Address),
            (".rank", Rank),
            (".box_dim", BoxDimension),
            (".global_dim", Dimension),
            (".global_stride", Stride),
            (".element_stride", ElementStride),
            (".elemtype", ElementType),
            (".interleave_layout", Interleave),
            (".swizzle_mode", Swizzle),
            (".fill_mode", Fill),
        ])?;
        self.modifiers.ignore(&[".tile", ".b1024"]);
        let (space, ty) = (self.modifiers.take_space(), self.modifiers.take_type()?);
        let has_index = matches!(field, BoxDimension | Dimension | Stride | ElementStride);
        self.expect_operands(2 + usize::from(has_index))?;
        let index =
            if has_index { self.resolve_source(self.get_operand(1)?, Ty::U32)?[0] } else { VReg::ZERO };
        let value = self.resolve_source(self.get_operand(1 + usize::from(has_index))?, ty)?;
        let location = self.resolve_address(self.get_operand(0)?, space, CHUNK_SIZE)?;
        let reads = [&self.emit_map_load(location)[..], &value, &[index]].concat();
        let words = self.new_temporaries(TensorMap::SIZE as u32);
        self.emit(Instruction::TensorMap(TensorMapInstruction::Replace(field)), &reads, &words);
        self.emit_map_store(location, &words);
        Ok(())
    }

    /// Lowers `tensormap.cp_fenceproxy`, which a warp executes together, as a copy by one elected thread.
    fn lower_map_copy(&mut self) -> LowerResult {
        self.modifiers.take_memory_semantics();
        self.modifiers.ignore(&[".global", ".shared::cta", ".tensormap::generic", ".sync", ".aligned"]);
        self.expect_operands(3)?;
        if self.get_integer_operand(2) != Some(TensorMap::SIZE as u64) {
            return Err(format!("the size operand is not {}", TensorMap::SIZE));
        }
        let destination = self.resolve_address(self.get_operand(0)?, Some(Space::Global), CHUNK_SIZE)?;
        let source = self.resolve_address(self.get_operand(1)?, Some(Space::Shared), CHUNK_SIZE)?;
        let whole_warp = [VReg::ZERO, VReg::ZERO, VReg::ZERO, self.intern_constant(u32::MAX)];
        let election @ [_, is_elected] = [self.new_temporary(), self.new_temporary()];
        self.emit(Instruction::Collective(Collective::Sync), &whole_warp, &[]);
        self.emit(Instruction::Collective(Collective::Elect), &whole_warp, &election);
        let [copy_block, next_block] = [self.new_block(), self.new_block()];
        self.end_block(Control::Branch, &[is_elected], vec![next_block, copy_block]);
        self.scope.block = copy_block;
        let words = self.emit_map_load(source);
        self.emit_map_store(destination, &words);
        self.fall_through_to(next_block);
        self.emit(Instruction::Collective(Collective::Sync), &whole_warp, &[]);
        Ok(())
    }
}
