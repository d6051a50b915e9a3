//! Lowers `wmma`.

use cutape_ptx::syntax::Space;

use super::{Shape, require_form};
use crate::ir::tensor::{ElementType, Fragment, Layout, Product, Scope, Summation, TensorInstruction, Tile};
use crate::ir::{Access, BitOp, ScalarOp, VReg, VRegPair};
use crate::lower::modifiers::Ty;
use crate::lower::operand::widen_to_pair;
use crate::lower::{LowerResult, Lowering};
use crate::numeric::IntType;

#[derive(Clone, Copy, PartialEq)]
enum MatrixName {
    A,
    B,
    Accumulator,
}

/// The number of registers in the PTX operand for an A or a B of `.f16`. They repeat the fragment.
const F16_REGISTER_COUNT: usize = 8;

impl Shape {
    /// The GPU computes an 8x32 product as its transpose.
    fn is_transposed(self) -> bool {
        self.m < self.n
    }
}

fn describe_fragment(shape: Shape, name: MatrixName, element_type: ElementType) -> LowerResult<Fragment> {
    use ElementType::*;
    let (operand_types, accumulator_types): (&[_], &[_]) = match (shape.m, shape.n, shape.k) {
        (16, 16, 16) | (8, 32, 16) | (32, 8, 16) => (&[F16, BF16, S8, U8], &[F16, F32, S32]),
        (16, 16, 8) => (&[TF32], &[F32]),
        (8, 8, 4) => (&[F64], &[F64]),
        (8, 8, 32) => (&[S4, U4], &[S32]),
        (8, 8, 128) => (&[BitWord], &[S32]),
        _ => (&[], &[]),
    };
    let types = if name == MatrixName::Accumulator { accumulator_types } else { operand_types };
    require_form(types.contains(&element_type))?;
    Ok(match name {
        MatrixName::A => shape.describe_operand(element_type, shape.m, Scope::Warp),
        MatrixName::B => Fragment {
            layout: Layout::Operand { tile_height: if shape.is_transposed() { 16 } else { 8 } },
            ..shape.describe_operand(element_type, shape.n, Scope::Warp)
        },
        MatrixName::Accumulator => Shape { m: shape.m.max(shape.n), n: shape.m.min(shape.n), ..shape }
            .describe_accumulator(element_type, Scope::Warp),
    })
}

/// Returns the fragment that has as many registers as the PTX operand for `fragment`.
fn describe_ptx_operand(name: MatrixName, fragment: Fragment) -> Fragment {
    let is_repeated = name != MatrixName::Accumulator && fragment.element_type == ElementType::F16;
    Fragment { row_count: if is_repeated { 4 * F16_REGISTER_COUNT } else { fragment.row_count }, ..fragment }
}

impl Lowering<'_> {
    pub(super) fn lower_wmma(&mut self) -> LowerResult {
        let shape = self.take_shape()?;
        if self.modifiers.take(".mma") {
            return self.lower_wmma_product(shape);
        }
        let is_load = self.modifiers.require_choice(&[(".load", true), (".store", false)])?;
        let name = self.modifiers.require_choice(match is_load {
            true => &[(".a", MatrixName::A), (".b", MatrixName::B), (".c", MatrixName::Accumulator)],
            false => &[(".d", MatrixName::Accumulator)],
        })?;
        let fragment = describe_fragment(shape, name, self.take_element_type()?)?;
        let is_transposed = name == MatrixName::B || name == MatrixName::Accumulator && shape.is_transposed();
        let (is_row_major, space) = (self.take_is_row_major()? != is_transposed, self.modifiers.take_space());
        require_form(is_row_major || !is_subbyte(fragment.element_type))?;
        require_form(matches!(space, None | Some(Space::Global | Space::Shared)))?;
        let (base, Access { addressing, offset, .. }) =
            self.resolve_address(self.get_operand(is_load.into())?, space, 0)?;
        let tile = Tile { fragment, is_row_major, addressing, is_write: !is_load };
        let address = self.emit_add_offset(base, offset);
        let accesses = self.emit_tile_addresses(tile, address)?;
        self.emit_tensor(TensorInstruction::OrderMemory(Scope::Warp), &[], &[]);
        if is_load {
            let results = self.resolve_fragment_destination(0, describe_ptx_operand(name, fragment))?;
            let words = self.emit_tile_loads(&accesses);
            results.chunks(words.len()).for_each(|results| self.emit_copy(results, &words));
        } else {
            let words = self.resolve_fragment_source(1, fragment)?;
            let bits = tile.count_access_bits();
            for (index, to) in accesses.into_iter().enumerate() {
                match bits {
                    64 => self.emit_store(to, &words[2 * index..][..2]),
                    _ => {
                        let word = self.emit_unpack(&words, bits as u32, index);
                        self.emit_store(to, &[word]);
                    }
                }
            }
        }
        self.emit_tensor(TensorInstruction::OrderMemory(Scope::Warp), &[], &[]);
        Ok(())
    }

    /// Returns the accesses of `tile`, which starts at the address in `low` and `high`.
    fn emit_tile_addresses(
        &mut self,
        tile: Tile,
        [low, high]: VRegPair,
    ) -> LowerResult<Vec<(VRegPair, Access)>> {
        let Fragment { element_type, row_count, column_count, .. } = tile.fragment;
        let access =
            Access { addressing: tile.addressing, offset: 0, size: tile.count_access_bits() as u32 / 8 };
        let stride = if self.operands.len() == 2 {
            let line_len = if tile.is_row_major { column_count } else { row_count };
            self.intern_constant((line_len * element_type.count_values()) as u32)
        } else {
            self.expect_operands(3)?;
            self.resolve_source(self.get_operand(2)?, Ty::U32)?[0]
        };
        let access_count = 4 * tile.fragment.count_words() as u32 / access.size;
        let addresses = self.new_temporaries(8 * access_count);
        self.emit_tensor(TensorInstruction::TileAddresses(tile), &[low, high, stride], &addresses);
        Ok(addresses.as_chunks().0.iter().map(|address| (*address, access)).collect())
    }

    /// Loads `accesses`, and returns the words that they fill.
    fn emit_tile_loads(&mut self, accesses: &[(VRegPair, Access)]) -> Vec<VReg> {
        let mut words = Vec::new();
        for (index, from @ (_, Access { size, .. })) in (0..).zip(accesses.iter().copied()) {
            let loaded = self.new_temporaries(size);
            self.emit_load(from, &loaded);
            let shift = index * size % 4 * 8;
            let Some(word) = words.last_mut().filter(|_| shift != 0) else {
                words.extend(loaded);
                continue;
            };
            let operands = [loaded[0], *word, self.intern_constant(shift), self.intern_constant(8 * size)];
            let insert = ScalarOp::Bits(BitOp::InsertField, IntType::U32);
            *word = self.emit_compute(insert, Ty::U32, &operands.map(widen_to_pair))[0];
        }
        words
    }

    fn lower_wmma_product(&mut self, shape: Shape) -> LowerResult {
        let are_row_major = [self.take_is_row_major()?, self.take_is_row_major()?];
        let [d_type, second_type] = [self.take_element_type()?, self.take_element_type()?];
        // The types of A and B are omitted if they are `.f16`.
        let [a_type, b_type, c_type] = match second_type {
            ElementType::F16 | ElementType::F32 => [ElementType::F16, ElementType::F16, second_type],
            _ => [second_type, self.take_element_type()?, self.take_element_type()?],
        };
        let summation = if a_type == ElementType::TF32 { Summation::FusedHalves } else { Summation::Fused };
        let arithmetic = self.take_arithmetic([d_type, a_type, b_type], summation)?;
        require_form(a_type == b_type && (c_type == d_type || a_type == ElementType::F16))?;
        require_form(are_row_major == [true, false] || !is_subbyte(a_type))?;
        self.expect_operands(4)?;
        let mut operands = Vec::new();
        let names = [(MatrixName::A, a_type), (MatrixName::B, b_type), (MatrixName::Accumulator, c_type)];
        for (index, (name, element_type)) in (1..).zip(names) {
            let fragment = describe_fragment(shape, name, element_type)?;
            let mut vregs = self.resolve_fragment_source(index, describe_ptx_operand(name, fragment))?;
            vregs.truncate(fragment.count_words());
            operands.push((fragment, vregs));
        }
        operands.swap(0, shape.is_transposed().into());
        let [a, b, c] = [0, 1, 2].map(|index| operands[index].0);
        let d = describe_fragment(shape, MatrixName::Accumulator, d_type)?;
        let mut reads: Vec<_> = operands.into_iter().flat_map(|(_, vregs)| vregs).collect();
        reads.push(self.intern_constant(1));
        self.emit_product(Product { a, b, c, d, metadata: None, arithmetic }, &reads)
    }
}

fn is_subbyte(element_type: ElementType) -> bool {
    element_type.bits() / element_type.count_values() < 8
}
