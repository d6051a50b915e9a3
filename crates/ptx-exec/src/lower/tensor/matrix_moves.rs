//! Lowers `ldmatrix`, `stmatrix` and `movmatrix`.
//!
//! The lane that supplies the address of a row transfers all 16 bytes of it. The lanes whose addresses are
//! unused repeat the transfer of a lower lane.

use cutape_ptx::syntax::{Opcode, Space};

use crate::ir::tensor::{ElementType, Fragment, Layout, Scope, TensorInstruction};
use crate::ir::{Collective, Instruction, LogicOp, PrologueInput, ScalarOp, Shuffle, VReg};
use crate::lower::modifiers::Ty;
use crate::lower::operand::widen_to_pair;
use crate::lower::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::simd::WARP_SIZE;

/// Describes `matrix_count` 8x8 matrices of 16-bit elements, stacked vertically. Elements that are not
/// transposed move in pairs.
fn describe_matrices(matrix_count: usize, is_transposed: bool, layout: Layout) -> Fragment {
    let (element_type, column_count) =
        if is_transposed { (ElementType::F16, 8) } else { (ElementType::S32, 4) };
    Fragment { element_type, row_count: 8 * matrix_count, column_count, layout, scope: Scope::Warp }
}

impl Lowering<'_> {
    pub(super) fn lower_movmatrix(&mut self) -> LowerResult {
        self.require_modifiers(&[".m8n8", ".trans", ".b16"])?;
        let source = self.resolve_sources(&[Ty::U32])?[0][0];
        let result = self.resolve_destination(self.get_operand(0)?, Ty::U32)?;
        let [from, to] = [Layout::Operand { tile_height: 8 }, Layout::TransposedBlocks]
            .map(|layout| describe_matrices(1, true, layout));
        self.emit_tensor(TensorInstruction::Rearrange { from, to }, &[source], &result);
        Ok(())
    }

    pub(super) fn lower_matrix_transfer(&mut self, opcode: Opcode) -> LowerResult {
        self.require_modifiers(&[".m8n8", ".b16"])?;
        let matrix_count = self.modifiers.require_choice(&[(".x1", 1), (".x2", 2), (".x4", 4)])?;
        let is_transposed = self.modifiers.take(".trans");
        if self.modifiers.take_space().is_some_and(|space| space != Space::Shared) {
            return Err(UNSUPPORTED_FORM.into());
        }
        self.expect_operands(2)?;
        let layout =
            if is_transposed { Layout::TransposedBlocks } else { Layout::Operand { tile_height: 8 } };
        let [rows, matrices] = [Layout::Chunks { is_transposed: false }, layout]
            .map(|layout| describe_matrices(matrix_count, is_transposed, layout));
        let is_load = opcode == Opcode::Ldmatrix;
        // The low word of a generic address in shared memory is its shared address.
        let ([address, _], access) =
            self.resolve_address(self.get_operand(is_load.into())?, Some(Space::Shared), 16)?;
        let address = widen_to_pair(self.emit_repeat_lanes(address, rows.row_count));
        let row_words = self.new_temporaries(16);
        self.emit_tensor(TensorInstruction::OrderMemory(Scope::Warp), &[], &[]);
        if is_load {
            let results = self.resolve_fragment_destination(0, matrices)?;
            self.emit_word_loads((address, access), &row_words);
            self.emit_tensor(TensorInstruction::Rearrange { from: rows, to: matrices }, &row_words, &results);
        } else {
            let sources = self.resolve_fragment_source(1, matrices)?;
            self.emit_tensor(TensorInstruction::Rearrange { from: matrices, to: rows }, &sources, &row_words);
            self.emit_store((address, access), &row_words);
        }
        self.emit_tensor(TensorInstruction::OrderMemory(Scope::Warp), &[], &[]);
        Ok(())
    }

    /// Returns, in each lane `i`, the `value` of lane `i % lane_count`.
    fn emit_repeat_lanes(&mut self, value: VReg, lane_count: usize) -> VReg {
        if lane_count == WARP_SIZE {
            return value;
        }
        let operands =
            [self.intern_input(PrologueInput::LinearThreadId), self.intern_constant(lane_count as u32 - 1)];
        let and = ScalarOp::Logic { operator: LogicOp::And, is_predicate: false };
        let [source_lane, _] = self.emit_compute(and, Ty::U32, &operands.map(widen_to_pair));
        let (reads, result) =
            ([value, source_lane, self.intern_constant(31), VReg::ZERO], self.new_temporary());
        self.emit(Instruction::Collective(Collective::Shuffle(Shuffle::Index)), &reads, &[result]);
        result
    }
}
