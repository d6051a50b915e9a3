//! Unrolls loops as `ptxas` does, if unrolling may change which products and sums are fused.
//!
//! `ptxas` unrolls a short loop of one basic block whose counter has a constant step. The result runs four
//! iterations at a time while at least four remain, then two, then one.

use std::ops::Range;

use super::flow::{get_register_index, has_slow_path, is_arithmetic, list_register_accesses};
use cutape_ptx::syntax::{Function, Guard, Instruction, InstructionForm, Opcode, Operand, Symbol, Target};

/// The maximum number of machine instructions in a loop that is unrolled.
const MAX_COST: usize = 20;

struct Loop {
    /// The instruction indices of the body, excluding the backward branch that follows it.
    body: Range<usize>,
    /// The indices of the instructions that increment and compare the loop counter.
    counter_instructions: [usize; 2],
}

/// Estimates the machine instruction count of `form`. Returns `None` if `form` prevents unrolling.
fn estimate_cost(form: &InstructionForm) -> Option<usize> {
    let is_allowed =
        is_arithmetic(form.opcode) || matches!(form.opcode, Opcode::Ld | Opcode::St | Opcode::Tanh);
    (is_allowed && !has_slow_path(form)).then_some(match form.opcode {
        Opcode::Mov | Opcode::Neg | Opcode::Abs | Opcode::Ld => 0,
        Opcode::Tanh => 1,
        _ if form.has_modifier(".full") || form.has_modifier(".approx") && !form.has_modifier(".ftz") => 6,
        Opcode::Div | Opcode::Sin | Opcode::Cos | Opcode::St => 2,
        _ => 1,
    })
}

/// Returns the loop whose backward branch is at index `end`, if `ptxas` would unroll it.
fn find_unrollable_loop(function: &Function, end: usize, is_target: &[bool]) -> Option<Loop> {
    let (instructions, get_form) =
        (&function.instructions, |index: usize| &function.forms[function.instructions[index].form]);
    let (Opcode::Bra, Some(guard), [Operand::Label(label)]) =
        (get_form(end).opcode, instructions[end].guard, &instructions[end].operands[..])
    else {
        return None;
    };
    let Target::Instruction(start) = function.targets[*label] else { return None };
    let body = start..end;
    let is_one_block = start < end
        && (start + 1..=end)
            .rev()
            .all(|index| !is_target[index] && estimate_cost(get_form(index - 1)).is_some());
    if !is_one_block
        || body.len() > 4 * MAX_COST
        || body.clone().filter_map(|index| estimate_cost(get_form(index))).sum::<usize>() > MAX_COST
        || function.nounroll_indices.iter().any(|index| *index == usize::MAX || body.contains(index))
    {
        return None;
    }
    let iter_writers = |register_index: usize| {
        body.clone().filter(move |index| {
            list_register_accesses(function, &instructions[*index]).writes.contains(&register_index)
        })
    };
    let find_only_writer = |register_index| {
        iter_writers(register_index)
            .next()
            .filter(|index| iter_writers(register_index).count() == 1 && instructions[*index].guard.is_none())
    };

    let is_float = |index: usize| {
        get_form(index).modifiers.last().is_some_and(|ty| ty.starts_with(".f") || ty.starts_with(".bf"))
    };
    let has_fusible = |opcodes: &[Opcode]| {
        body.clone().any(|index| {
            opcodes.contains(&get_form(index).opcode)
                && is_float(index)
                && !get_form(index).has_modifier(".rn")
        })
    };
    if !has_fusible(&[Opcode::Add, Opcode::Sub]) || !has_fusible(&[Opcode::Mul, Opcode::Div, Opcode::Rcp]) {
        return None;
    }
    let compare = find_only_writer(guard.register)
        .filter(|index| get_form(*index).opcode == Opcode::Setp && !is_float(*index))?;
    let [Operand::Symbol(_), a, b] = &instructions[compare].operands[..] else { return None };
    let step = [(a, b), (b, a)].into_iter().find_map(|(counter, bound)| {
        let step = find_only_writer(get_register_index(counter)?)
            .filter(|index| *index < compare && get_form(*index).opcode == Opcode::Add)?;
        let operands = &instructions[step].operands[..];
        let is_increment = matches!(operands, [_, source, Operand::Constant(_)] if source == counter);
        let is_bound_invariant =
            get_register_index(bound).is_none_or(|register| iter_writers(register).count() == 0);
        (is_increment && is_bound_invariant).then_some(step)
    })?;
    Some(Loop { body, counter_instructions: [step, compare] })
}

/// Appends the unrolled loop to `code`. The labels that this adds to `function` hold indices into `code`.
fn emit_unrolled_loop(
    function: &mut Function,
    Loop { body, counter_instructions }: Loop,
    code: &mut Vec<Instruction>,
) {
    let (iteration, branch) =
        (function.instructions[body.clone()].to_vec(), function.instructions[body.end].clone());
    let [step, compare] = counter_instructions.map(|index| function.instructions[index].clone());
    // Copies of the counter and the predicate test whether enough iterations remain.
    let [counter, continue_predicate] = [&step, &compare].map(|instruction| {
        function.registers.extend(
            get_register_index(&instruction.operands[0])
                .map(|register_index| function.registers[register_index]),
        );
        function.registers.len() - 1
    });
    let to_operand = |register_index| Operand::Symbol(Symbol::Register(register_index));
    let Some(loop_guard) = branch.guard else { return };
    let mut make_branch = |guard, to: usize| {
        function.targets.push(Target::Instruction(to));
        Instruction { guard, operands: vec![Operand::Label(function.targets.len() - 1)], ..branch.clone() }
    };
    // Each unrolled section has three lookahead instructions per extra iteration, and ends in two branches.
    let get_section_len =
        |unroll_factor: usize| 3 * (unroll_factor - 1) + unroll_factor * iteration.len() + 2;
    let end = code.len() + get_section_len(4) + get_section_len(2) + get_section_len(1);
    for unroll_factor in [4, 2, 1] {
        let (start, next) = (code.len(), code.len() + get_section_len(unroll_factor));
        for lookahead in 1..unroll_factor {
            let (mut lookahead_step, mut lookahead_compare) = (step.clone(), compare.clone());
            lookahead_step.operands[..lookahead.min(2)].fill(to_operand(counter));
            lookahead_compare.operands[0] = to_operand(continue_predicate);
            lookahead_compare
                .operands
                .iter_mut()
                .filter(|operand| **operand == step.operands[0])
                .for_each(|operand| *operand = to_operand(counter));
            code.extend([
                lookahead_step,
                lookahead_compare,
                make_branch(
                    Some(Guard { register: continue_predicate, is_negated: !loop_guard.is_negated }),
                    next,
                ),
            ]);
        }
        (0..unroll_factor).for_each(|_| code.extend_from_slice(&iteration));
        code.extend([make_branch(Some(loop_guard), start), make_branch(None, end)]);
    }
}

/// Returns a copy of `function` with its loops unrolled, or `None` if no loop qualifies.
pub fn unroll_loops(function: &Function) -> Option<Box<Function>> {
    let (len, mut is_target) = (function.instructions.len(), vec![false; function.instructions.len() + 1]);
    for target in &function.targets {
        if let Target::Instruction(index) = target {
            is_target[*index] = true;
        }
    }
    let mut loops = (0..len).filter_map(|end| find_unrollable_loop(function, end, &is_target)).peekable();
    loops.peek()?;
    let (mut unrolled, mut code, mut new_indices) = (function.clone(), Vec::new(), Vec::new());
    while new_indices.len() < len {
        let (index, new_index) = (new_indices.len(), code.len());
        if let Some(next_loop) = loops.next_if(|next_loop| next_loop.body.start == index) {
            new_indices.resize(next_loop.body.end + 1, new_index);
            emit_unrolled_loop(&mut unrolled, next_loop, &mut code);
        } else {
            new_indices.push(new_index);
            code.push(function.instructions[index].clone());
        }
    }
    new_indices.push(code.len());
    for target in &mut unrolled.targets[..function.targets.len()] {
        if let Target::Instruction(index) = target {
            *index = new_indices[*index];
        }
    }
    Some(Box::new(Function { instructions: code, ..unrolled }))
}
