//! Inserts the checks that no `wgmma` accumulator is used before its wait.
//!
//! Each register that may hold an accumulator gets a shadow register, with the number of the group that wrote
//! it, or zero. Compilers move accumulators that are in flight, so a copy is not a use, and copies the shadow.

use foldhash::HashMap;

use crate::ir::tensor::{GroupOp, Scope, TensorInstruction};
use crate::ir::{Instruction, ScalarOp, Statement, VReg};
use crate::lower::Lowering;

fn is_warpgroup_product(instruction: &Instruction) -> bool {
    matches!(instruction, Instruction::Tensor(TensorInstruction::Product(product)) if product.d.scope == Scope::Warpgroup)
}

impl Lowering<'_> {
    /// Returns the shadow of each register that a `wgmma` writes, and of each copy of such a register.
    fn allocate_shadows(&mut self, blocks: &[Vec<Statement>]) -> HashMap<VReg, VReg> {
        let mut pending: Vec<_> = (blocks.iter().flatten())
            .filter(|statement| is_warpgroup_product(&statement.instruction))
            .flat_map(|statement| statement.writes.iter().copied())
            .collect();
        let (mut shadows, mut copies) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for statement in blocks.iter().flatten().filter(|_| !pending.is_empty()) {
            if matches!(statement.instruction, Instruction::Copy) {
                copies.entry(statement.reads[0]).or_default().push(statement.writes[0]);
            }
        }
        while let Some(vreg) = pending.pop() {
            shadows.entry(vreg).or_insert_with(|| self.new_temporary());
            pending.extend(copies.remove(&vreg).into_iter().flatten());
        }
        shadows
    }

    pub(in crate::lower) fn insert_accumulator_checks(&mut self) {
        let mut blocks = std::mem::take(&mut self.scope.body.blocks);
        let shadows = self.allocate_shadows(&blocks);
        for block in blocks.iter_mut().filter(|_| !shadows.is_empty()) {
            for statement in std::mem::take(block) {
                append_shadow_statements(block, &statement, &shadows);
                block.push(statement);
            }
        }
        self.scope.body.blocks = blocks;
    }
}

/// Appends the statements that check the operands of `statement`, and update the shadows of its results.
fn append_shadow_statements(
    block: &mut Vec<Statement>,
    statement: &Statement,
    shadows: &HashMap<VReg, VReg>,
) {
    let mut emit = |instruction, reads: &[VReg], writes: &[VReg]| {
        block.push(Statement::new(instruction, reads, writes, statement.location));
    };
    let make_instruction = |operation| Instruction::Tensor(TensorInstruction::Group(operation));
    let is_product = is_warpgroup_product(&statement.instruction);
    let written: Vec<_> = statement.writes.iter().filter_map(|vreg| shadows.get(vreg).copied()).collect();
    let read: Vec<_> = (statement.reads.iter())
        .filter_map(|vreg| shadows.get(vreg).copied())
        .filter(|shadow| !(is_product && written.contains(shadow)))
        .collect();
    let mut source = VReg::ZERO;
    match statement.instruction {
        Instruction::Copy => source = read.first().copied().unwrap_or(source),
        // These also move values: they pack and unpack `.f16x2`, or merge the arms of a branch.
        Instruction::Scalar(ScalarOp::Bits(..) | ScalarOp::Select) => {}
        _ if read.is_empty() => {}
        _ => emit(make_instruction(GroupOp::RequireComplete), &read, &[]),
    }
    if is_product {
        emit(make_instruction(GroupOp::GetOpenGroup), &[], &written);
    } else {
        written.iter().for_each(|shadow| emit(Instruction::Copy, &[source], &[*shadow]));
    }
}
