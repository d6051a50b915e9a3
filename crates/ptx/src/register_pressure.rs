//! Estimates how many hardware registers a kernel's values occupy at once.

use foldhash::HashSet;

use crate::syntax::{Function, Module, Operand, Symbol, Target, TypeKind};

/// Returns the peak number of live 32-bit values in `module.functions[kernel_index]`, plus that of the largest
/// function that it references, directly or not. An assembler may need fewer registers, or somewhat more.
pub fn estimate_register_pressure(module: &Module, kernel_index: usize) -> u32 {
    let (mut worklist, mut visited) = (vec![kernel_index], HashSet::from_iter([kernel_index]));
    let (mut kernel_pressure, mut callee_pressure) = (0, 0);
    while let Some(index) = worklist.pop() {
        let Ok(Some(function)) = module.get_function(index) else { continue };
        let pressure = estimate_function_pressure(function, |callee| {
            worklist.extend(visited.insert(callee).then_some(callee))
        });
        if index == kernel_index {
            kernel_pressure = pressure;
        } else {
            callee_pressure = callee_pressure.max(pressure);
        }
    }
    kernel_pressure.saturating_add(callee_pressure)
}

/// A range of instruction indices, with both ends included.
#[derive(Clone, Copy)]
struct Interval {
    first: usize,
    last: usize,
}

/// A register counts as live from its first to its last use, and to the end of each loop that it enters.
fn estimate_function_pressure(function: &Function, mut visit_callee: impl FnMut(usize)) -> u32 {
    let mut intervals: Vec<Option<Interval>> = vec![None; function.registers.len()];
    let mut loops = Vec::new();
    for (index, instruction) in function.instructions.iter().enumerate() {
        for operand in &instruction.operands {
            operand.for_each_leaf(&mut |leaf| match (leaf, leaf.symbol()) {
                (Operand::Label(label), _) => match function.targets[*label] {
                    Target::Instruction(first) if first <= index => {
                        loops.push(Interval { first, last: index })
                    }
                    _ => {}
                },
                (_, Some(Symbol::Register(register))) => {
                    intervals[register].get_or_insert(Interval { first: index, last: index }).last = index
                }
                (_, Some(Symbol::Function(callee))) => visit_callee(callee),
                _ => {}
            });
        }
    }
    // For each instruction, the innermost loop around it. An inner loop ends first, so it is earlier in `loops`.
    let mut innermost_loops = vec![None; function.instructions.len()];
    for body in loops.iter().take(MAX_LOOP_COUNT).rev() {
        innermost_loops[body.first..body.last].fill(Some(*body));
    }
    let mut changes = vec![0_i64; function.instructions.len()];
    for (register, interval) in function.registers.iter().zip(intervals) {
        let Some(Interval { first, mut last }) = interval.filter(|_| register.ty.kind != TypeKind::Predicate)
        else {
            continue;
        };
        while let Some(body) = innermost_loops[last].filter(|body| first < body.first) {
            last = body.last;
        }
        let word_count = i64::from(register.ty.size.div_ceil(4) * register.lane_count);
        changes[first] += word_count;
        changes[last] -= word_count;
    }
    let live_counts = changes.into_iter().scan(0, |live_count, change| {
        *live_count += change;
        Some(*live_count)
    });
    live_counts.max().map_or(0, |count| count.try_into().unwrap_or(u32::MAX))
}

/// Later loops are ignored, so that the time is linear in the length of a function.
const MAX_LOOP_COUNT: usize = 256;
