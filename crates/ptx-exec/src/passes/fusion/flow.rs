//! The register accesses of instructions, and the basic block boundaries that `ptxas` uses.

use cutape_ptx::syntax::{Function, Instruction, InstructionForm, Opcode, Operand, Symbol, Target};

pub fn get_register_index(operand: &Operand) -> Option<usize> {
    if let Some(Symbol::Register(index)) = operand.symbol() { Some(index) } else { None }
}

/// The indices of the registers that an instruction reads and writes.
#[derive(Default)]
pub struct RegisterAccesses {
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
}

pub fn list_register_accesses(function: &Function, instruction: &Instruction) -> RegisterAccesses {
    let opcode = function.forms[instruction.form].opcode;
    let mut accesses = RegisterAccesses::default();
    let has_no_destination = matches!(
        opcode,
        Opcode::Bar | Opcode::Barrier | Opcode::Brx | Opcode::Nanosleep | Opcode::Stackrestore
    );
    for (operand_index, operand) in instruction.operands.iter().enumerate() {
        let is_pointer = opcode == Opcode::Call && !matches!(operand, Operand::List(_));
        let is_written = operand_index == 0
            && !has_no_destination
            && !is_pointer
            && !matches!(operand, Operand::Address { .. });
        let list = if is_written { &mut accesses.writes } else { &mut accesses.reads };
        operand.for_each_leaf(&mut |leaf| list.extend(get_register_index(leaf)));
    }
    if opcode == Opcode::Wgmma {
        accesses.reads.extend_from_slice(&accesses.writes);
    }
    // A guarded write may keep the old value, so it also counts as a read.
    if let Some(guard) = instruction.guard {
        accesses.reads.extend_from_slice(&accesses.writes);
        accesses.reads.push(guard.register);
    }
    accesses
}

/// Returns true if `opcode` only computes a value, with no side effect.
pub fn is_arithmetic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Mov | Neg | Abs | Add | Sub | Mul | Fma | Mad | Div | Rcp | Min | Max | Cvt | Selp | Setp
    ) || matches!(opcode, Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2 | And | Or | Xor | Not | Shl | Shr)
}

/// Returns true if `ptxas` evaluates `form` at compile time when its operands are literals.
pub fn is_constant_foldable(form: &InstructionForm) -> bool {
    let is_directed = [".rz", ".rm", ".rp"].iter().any(|rounding| form.has_modifier(rounding));
    let is_fused = form.opcode == Opcode::Fma || form.opcode == Opcode::Mad && form.has_modifier(".rn");
    is_arithmetic(form.opcode) && !is_directed && !is_fused && !has_slow_path(form)
}

/// Returns true if `ptxas` expands `form` to code that contains a branch.
pub fn has_slow_path(form: &InstructionForm) -> bool {
    if form.opcode == Opcode::Rsqrt {
        return form.has_modifier(".f64") && !form.has_modifier(".ftz");
    }
    let is_float = form.has_modifier(".f32") || form.has_modifier(".f64");
    let is_exact = if is_float {
        !form.has_modifier(".approx") && !form.has_modifier(".full")
    } else {
        form.has_modifier(".u64") || form.has_modifier(".s64")
    };
    is_exact && matches!(form.opcode, Opcode::Div | Opcode::Rem | Opcode::Rcp | Opcode::Sqrt)
}

#[derive(Clone, Copy, PartialEq)]
pub enum BlockBoundary {
    /// The previous instruction is the only predecessor.
    Fallthrough,
    Join,
}

/// Returns, for each instruction index and for the end of `function`, the boundary at which `ptxas` starts a
/// basic block.
pub fn find_block_boundaries(function: &Function) -> Vec<Option<BlockBoundary>> {
    let mut label_counts = vec![0; function.instructions.len() + 1];
    for target in &function.targets {
        if let Target::Instruction(instruction_index) = target {
            label_counts[*instruction_index] += 1;
        }
    }
    let get_boundary_after = |(instruction_index, instruction): (usize, &Instruction)| {
        let (form, label_count) = (&function.forms[instruction.form], label_counts[instruction_index + 1]);
        match (form.opcode, instruction.guard, &instruction.operands[..]) {
            (Opcode::Bra, None, [Operand::Label(target)]) => (label_count > 1
                || function.targets[*target] != Target::Instruction(instruction_index + 1))
            .then_some(BlockBoundary::Join),
            _ if label_count > 0 => Some(BlockBoundary::Join),
            (
                Opcode::Bra
                | Opcode::Brx
                | Opcode::Call
                | Opcode::Ret
                | Opcode::Exit
                | Opcode::Membar
                | Opcode::Fence,
                ..,
            ) => Some(BlockBoundary::Fallthrough),
            (Opcode::Ld | Opcode::St | Opcode::Atom | Opcode::Red, Some(_), _) => {
                Some(BlockBoundary::Fallthrough)
            }
            _ => has_slow_path(form).then_some(BlockBoundary::Fallthrough),
        }
    };
    std::iter::once(None).chain(function.instructions.iter().enumerate().map(get_boundary_after)).collect()
}
