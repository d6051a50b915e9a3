//! Lowers texture and surface instructions.

use cutape_ptx::syntax::{Opcode, Operand, Symbol};

use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::texture::{
    BoundaryMode, Dimensions, Geometry, LevelMode, Sample, SurfaceAccess, SurfaceOperation,
    TextureInstruction,
};
use crate::ir::{BlockInteraction, Instruction, VReg, VRegPair};
use crate::numeric::{CommutativeOp, FloatFormat, IntType};

const F32: Ty = Ty::Float(FloatFormat::F32);

impl<'m> Lowering<'m> {
    pub(super) fn lower_texture(&mut self, opcode: Opcode) -> LowerResult {
        self.lowered.requirements.uses_textures = true;
        match opcode {
            Opcode::Tex | Opcode::Tld4 => self.lower_sample(opcode),
            Opcode::Txq | Opcode::Suq => self.lower_texture_query(opcode),
            Opcode::Suld | Opcode::Sust | Opcode::Sured => self.lower_surface_access(opcode),
            _ => Err("texture and surface references are not implemented".into()),
        }
    }

    fn take_geometry(&mut self) -> LowerResult<Geometry> {
        use Dimensions::*;
        let (dimensions, is_layered) = self.modifiers.require_choice(&[
            (".1d", (One, false)),
            (".2d", (Two, false)),
            (".3d", (Three, false)),
            (".cube", (Cube, false)),
            (".a1d", (One, true)),
            (".a2d", (Two, true)),
            (".acube", (Cube, true)),
        ])?;
        Ok(Geometry { dimensions, is_layered })
    }

    /// Returns the handle in the address operand with `index`, and the operands that follow it in the brackets.
    fn resolve_object(&mut self, index: usize) -> LowerResult<(VRegPair, &'m [Operand])> {
        match self.get_operand(index)? {
            Operand::Address { base: Some(register @ Symbol::Register(_)), offset: 0, coordinates } => {
                Ok((self.resolve_source(&Operand::Symbol(*register), Ty::U64)?, coordinates))
            }
            _ => Err("texture and surface references are not implemented; use an object".into()),
        }
    }

    /// Resolves a vector that has an element for each of `types`. One of three elements is padded to four.
    fn resolve_padded_vector(&mut self, operand: &Operand, types: &[Ty]) -> LowerResult<Vec<VReg>> {
        let count = match operand {
            Operand::Vector(elements) => elements.len().max(types.len()),
            _ => types.len(),
        };
        let elements = self.split_elements(operand, count)?;
        elements.iter().zip(types).map(|(element, ty)| Ok(self.resolve_source(element, *ty)?[0])).collect()
    }

    /// Returns the handle, x, y, z and the layer of the address operand with `index`.
    fn resolve_coordinates(&mut self, index: usize, geometry: Geometry, ty: Ty) -> LowerResult<Vec<VReg>> {
        let (handle, [coordinates]) = self.resolve_object(index)? else {
            return Err("a separate sampler is not implemented".into());
        };
        let mut types = Vec::from_iter(geometry.is_layered.then_some(Ty::U32));
        types.extend(std::iter::repeat_n(ty, geometry.dimensions.count_coordinates()));
        let mut vregs = self.resolve_padded_vector(coordinates, &types)?;
        let layer = if geometry.is_layered { vregs.remove(0) } else { VReg::ZERO };
        vregs.resize(3, VReg::ZERO);
        Ok([&handle[..], &vregs, &[layer]].concat())
    }

    fn lower_sample(&mut self, opcode: Opcode) -> LowerResult {
        let gathered_channel = match opcode {
            Opcode::Tld4 => {
                Some(self.modifiers.require_choice(&[(".r", 0), (".g", 1), (".b", 2), (".a", 3)])?)
            }
            _ => None,
        };
        let level_modes =
            [(".base", LevelMode::Base), (".level", LevelMode::Explicit), (".grad", LevelMode::Gradient)];
        let level_mode = self.modifiers.take_choice(&level_modes).unwrap_or(LevelMode::Base);
        let (geometry, result_count) = (self.take_geometry()?, self.modifiers.take_vector_len());
        let (result_type, coordinate_type) = (self.modifiers.take_type()?, self.modifiers.take_type()?);
        let has_half_results = result_type.get_format() == Ok(FloatFormat::F16);
        if result_count != if result_type.is_pair() { 2 } else { 4 } {
            return Err(UNSUPPORTED_FORM.into());
        }

        let mut reads = self.resolve_coordinates(1, geometry, coordinate_type)?;
        let coordinate_count = geometry.dimensions.count_coordinates();
        let resolve_vector = |lowering: &mut Self, index: Option<usize>, ty: Ty| -> LowerResult<Vec<VReg>> {
            let Some(index) = index else { return Ok(vec![VReg::ZERO; 3]) };
            let mut vregs =
                lowering.resolve_padded_vector(lowering.get_operand(index)?, &vec![ty; coordinate_count])?;
            vregs.resize(3, VReg::ZERO);
            Ok(vregs)
        };
        let (level, offset_index) = match level_mode {
            LevelMode::Base => (VReg::ZERO, 2),
            LevelMode::Explicit => (self.resolve_source(self.get_operand(2)?, coordinate_type)?[0], 3),
            LevelMode::Gradient => (VReg::ZERO, 4),
        };
        let has_offsets = matches!(self.operands.get(offset_index), Some(Operand::Vector(_)));
        if self.operands.len() > offset_index + usize::from(has_offsets) {
            return Err("a depth comparison is not implemented".into());
        }
        reads.push(level);
        reads.extend(resolve_vector(self, has_offsets.then_some(offset_index), Ty::U32)?);
        for index in [2, 3] {
            reads.extend(resolve_vector(self, (level_mode == LevelMode::Gradient).then_some(index), F32)?);
        }

        let (destination, residency) = self.split_destinations()?;
        let channels = [(); 4].map(|()| self.new_temporary());
        let has_integer_coordinates = coordinate_type != F32;
        let sample =
            Sample { geometry, has_integer_coordinates, level_mode, has_half_results, gathered_channel };
        self.emit(Instruction::Texture(TextureInstruction::Sample(sample)), &reads, &channels);
        let words = self.emit_pack(&channels, if result_type.is_pair() { 16 } else { 32 });
        for (element, word) in self.split_elements(destination, result_count)?.iter().zip(words) {
            self.emit_write(element, result_type, &[word])?;
        }
        // No array is sparse, so every texel is resident.
        let is_resident = self.intern_constant(1);
        residency.map_or(Ok(()), |predicate| self.emit_write(predicate, Ty::Predicate, &[is_resident]))
    }

    fn lower_texture_query(&mut self, opcode: Opcode) -> LowerResult {
        let has_level = self.modifiers.take(".level");
        let axis = self.modifiers.require_choice(&[(".width", 0), (".height", 1), (".depth", 2)])?;
        self.modifiers.take_int_type()?;
        self.expect_operands(2 + usize::from(has_level))?;
        let ([low, high], _) = self.resolve_object(1)?;
        let level =
            if has_level { self.resolve_source(self.get_operand(2)?, Ty::U32)?[0] } else { VReg::ZERO };
        let instruction = match opcode {
            Opcode::Txq => TextureInstruction::QueryTexture { axis },
            _ => TextureInstruction::QuerySurface { axis },
        };
        let result = self.resolve_destination(self.get_operand(0)?, Ty::U32)?;
        self.emit(Instruction::Texture(instruction), &[low, high, level], &result);
        Ok(())
    }

    fn take_surface_reduction(&mut self, ty: IntType) -> LowerResult<CommutativeOp> {
        use CommutativeOp::*;
        let operations = [(".add", Add), (".min", Min(ty)), (".max", Max(ty)), (".and", And), (".or", Or)];
        self.lowered.requirements.block_interaction = BlockInteraction::Ordered;
        self.modifiers.require_choice(&operations)
    }

    fn lower_surface_access(&mut self, opcode: Opcode) -> LowerResult {
        let is_formatted = self.modifiers.require_choice(&[(".b", false), (".p", true)])?;
        let geometry = self.take_geometry()?;
        let boundary_modes =
            [(".trap", BoundaryMode::Trap), (".clamp", BoundaryMode::Clamp), (".zero", BoundaryMode::Zero)];
        let boundary_mode = self.modifiers.take_choice(&boundary_modes).unwrap_or(BoundaryMode::Trap);
        self.modifiers.ignore(&[".ca", ".cg", ".cs", ".cv", ".wb", ".wt"]);
        let (element_count, int_type) = (self.modifiers.take_vector_len(), self.modifiers.take_int_type()?);
        let (ty, size) = (Ty::Int(int_type), int_type.bits / 8 * element_count as u32);
        let operation = match opcode {
            Opcode::Suld if !is_formatted => SurfaceOperation::Load,
            Opcode::Sust => SurfaceOperation::Store,
            Opcode::Sured => SurfaceOperation::Reduce(self.take_surface_reduction(int_type)?),
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        if size > 16 {
            return Err(UNSUPPORTED_FORM.into());
        }
        self.expect_operands(2)?;
        let address_index = usize::from(operation == SurfaceOperation::Load);
        let mut reads = self.resolve_coordinates(address_index, geometry, Ty::U32)?;
        let elements = self.split_elements(self.get_operand(1 - address_index)?, element_count)?;
        let access = SurfaceAccess { geometry, boundary_mode, operation, size, is_formatted };
        let instruction = Instruction::Texture(TextureInstruction::Surface(access));
        if operation != SurfaceOperation::Load {
            let values = elements.iter().map(|element| self.resolve_source_words(element, ty));
            let values = values.collect::<LowerResult<Vec<_>>>()?.concat();
            reads.extend(self.emit_pack(&values, int_type.bits));
            self.emit(instruction, &reads, &[]);
            return Ok(());
        }
        let words: Vec<_> = (0..size.div_ceil(4)).map(|_| self.new_temporary()).collect();
        self.emit(instruction, &reads, &words);
        for (index, element) in elements.iter().enumerate() {
            let value = match int_type.bits {
                64 => words[2 * index..][..2].to_vec(),
                32 => vec![words[index]],
                bits => vec![self.emit_narrow_element(&words, bits, index)],
            };
            self.emit_write(element, ty, &value)?;
        }
        Ok(())
    }

    /// Extracts element `index` of width `bits` from `words`, and zero-extends it.
    fn emit_narrow_element(&mut self, words: &[VReg], bits: u32, index: usize) -> VReg {
        let element = self.emit_unpack(words, bits, index);
        self.emit_pack(&[element, VReg::ZERO], bits)[0]
    }
}
