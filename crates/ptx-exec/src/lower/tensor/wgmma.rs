//! Lowers `wgmma`. The warpgroup loads each operand that a descriptor names into temporary registers.

use cutape_ptx::syntax::Operand;

use super::{Shape, require_form};
use crate::ir::tensor::{
    Arithmetic, ElementType, Fragment, GroupOp, Layout, Product, Scope, Summation, TensorInstruction,
};
use crate::ir::{Access, VReg};
use crate::lower::modifiers::Ty;
use crate::lower::operand::widen_to_pair;
use crate::lower::{LowerResult, Lowering};
use crate::memory::Addressing;

fn is_supported_shape(shape: Shape, a_type: ElementType, is_sparse: bool) -> bool {
    use ElementType::*;
    let has_supported_type = !matches!((a_type, is_sparse), (F64 | S4 | U4, _) | (BitWord, true));
    let n_step = if a_type.get_float_format().is_none() && shape.n > 32 { 16 } else { 8 };
    has_supported_type
        && (shape.m, shape.count_depth_bits(a_type)) == (64, 256 << u32::from(is_sparse))
        && (8..=256).contains(&shape.n)
        && shape.n.is_multiple_of(n_step)
}

impl Lowering<'_> {
    pub(super) fn lower_wgmma(&mut self) -> LowerResult {
        if self.modifiers.take(".mma_async") {
            return self.lower_warpgroup_product();
        }
        if self.modifiers.take(".wait_group") {
            self.expect_operands(1)?;
            let pending_count = self.get_integer_operand(0).and_then(|count| count.try_into().ok());
            let pending_count = pending_count.ok_or("the number of pending groups must be a constant")?;
            self.emit_tensor(TensorInstruction::Group(GroupOp::Wait { pending_count }), &[], &[]);
            // After the wait, any thread may release the memory that the whole warpgroup has read.
            self.emit_tensor(TensorInstruction::OrderMemory(Scope::Warpgroup), &[], &[]);
            return Ok(());
        }
        if !self.modifiers.take(".fence") {
            self.require_modifiers(&[".commit_group"])?;
            self.emit_tensor(TensorInstruction::Group(GroupOp::Commit), &[], &[]);
        }
        self.expect_operands(0)
    }

    fn lower_warpgroup_product(&mut self) -> LowerResult {
        let (is_sparse, shape) = (self.modifiers.take(".sp"), self.take_shape()?);
        let types @ [d_type, a_type, b_type] = self.take_element_types()?;
        let summation = if a_type.bits() == 8 { Summation::NarrowFused } else { Summation::Fused };
        let mut arithmetic = self.take_arithmetic(types, summation)?;
        require_form(is_supported_shape(shape, a_type, is_sparse))?;
        require_form(!matches!(arithmetic, Arithmetic::CountBits { is_xor: true }))?;
        let is_a_in_registers = matches!(self.get_operand(1)?, Operand::Vector(_));
        let scale_d_index = if is_sparse { 5 } else { 3 };
        let mut next_index = scale_d_index + 1;
        if let Arithmetic::Float { is_negated, .. } = &mut arithmetic {
            *is_negated = self.take_flag_operand(&mut next_index, [1, -1])?
                != self.take_flag_operand(&mut next_index, [1, -1])?;
        }
        let can_transpose = a_type.bits() == 16;
        let is_a_transposed =
            can_transpose && !is_a_in_registers && self.take_flag_operand(&mut next_index, [0, 1])?;
        let is_b_transposed = can_transpose && self.take_flag_operand(&mut next_index, [0, 1])?;
        self.expect_operands(next_index)?;

        let stored_shape = Shape { k: shape.k >> u32::from(is_sparse), ..shape };
        let mut a = stored_shape.describe_operand(a_type, shape.m, Scope::Warpgroup);
        let mut b = shape.describe_operand(b_type, shape.n, Scope::Warpgroup);
        let d = shape.describe_accumulator(d_type, Scope::Warpgroup);
        self.emit_tensor(TensorInstruction::OrderMemory(Scope::Warp), &[], &[]);
        let mut reads = match is_a_in_registers {
            true => self.resolve_fragment_source(1, a)?,
            false => self.emit_descriptor_loads(1, &mut a, is_a_transposed)?,
        };
        reads.extend(self.emit_descriptor_loads(2, &mut b, is_b_transposed)?);
        reads.extend(self.resolve_fragment_source(0, d)?);
        let metadata = is_sparse.then(|| self.resolve_metadata(3, shape, a)).transpose()?;
        reads.extend(metadata.map(|(_, vreg)| vreg));
        reads.push(self.resolve_source(self.get_operand(scale_d_index)?, Ty::Predicate)?[0]);
        let metadata = metadata.map(|(fragment, _)| fragment);
        self.emit_product(Product { a, b, c: d, d, metadata, arithmetic }, &reads)
    }

    /// Returns false if operand `index` is the first of `values`, and true for the second. Increments `index`.
    fn take_flag_operand(&self, index: &mut usize, values: [i32; 2]) -> LowerResult<bool> {
        let value = self.get_integer_operand(*index).map(|value| value as i32);
        *index += 1;
        (value.filter(|value| values.contains(value)).map(|value| value == values[1]))
            .ok_or_else(|| format!("operand {index} must be the constant {} or {}", values[0], values[1]))
    }

    /// Loads the matrix that the descriptor operand `index` names. Sets the layout of `fragment` to that of
    /// the returned registers.
    fn emit_descriptor_loads(
        &mut self,
        index: usize,
        fragment: &mut Fragment,
        is_transposed: bool,
    ) -> LowerResult<Vec<VReg>> {
        fragment.layout = Layout::Chunks { is_transposed };
        let descriptor = self.resolve_source(self.get_operand(index)?, Ty::U64)?;
        let size = 4 * fragment.count_words() as u32;
        let (addresses, words) = (self.new_temporaries(size / 4), self.new_temporaries(size));
        self.emit_tensor(TensorInstruction::DescriptorAddresses(*fragment), &descriptor, &addresses);
        for (address, words) in addresses.into_iter().zip(words.chunks(4)) {
            let access = Access { addressing: Addressing::Shared, offset: 0, size: 16 };
            self.emit_word_loads((widen_to_pair(address), access), words);
        }
        Ok(words)
    }
}
