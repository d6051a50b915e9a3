//! Converts a `LoweredModule` to `Code`: removes redundant ops, allocates registers, and lays out the ops in
//! the order that the scheduler relies on for reconvergence.

pub mod fusion;
mod layout;
mod liveness;
mod register_allocation;
mod simplify;

use super::code::Code;
use super::ir::{Instruction, LoweredModule, OpLocation, Statement, VReg};

pub fn run_passes(mut lowered: LoweredModule) -> Code {
    lowered.bodies.iter_mut().for_each(|body| layout::order_blocks(&mut body.blocks));
    simplify::propagate_copies(&mut lowered);
    poison_uninitialized(&mut lowered);
    let mut hoisted = simplify::hoist_uniform_ops(&mut lowered);
    let is_used = simplify::eliminate_dead_code(&mut lowered, &mut hoisted.ops);

    let mut code = Code { vreg_count: VReg::RESERVED_COUNT, ..Code::default() };
    let mut assignments = vec![None; lowered.vreg_count];
    (assignments[VReg::ZERO.index()], assignments[VReg::FRAME.index()]) =
        (Some(VReg::ZERO), Some(VReg::FRAME));
    for (index, uniformity) in hoisted.uniformities.iter().enumerate().skip(VReg::RESERVED_COUNT) {
        if let Some(uniformity) = uniformity.filter(|_| is_used[index]) {
            assignments[index] = Some(VReg::new(code.vreg_count, uniformity.varies_by_thread));
            code.vreg_count += 1;
        }
    }
    for (vreg, input) in lowered.inputs {
        let prologue =
            if input.varies_by_block() { &mut code.block_prologue } else { &mut code.launch_prologue };
        prologue.inputs.extend(assignments[vreg.index()].map(|vreg| (vreg, input)));
    }
    for mut statement in hoisted.ops {
        let varies_by_block = hoisted.uniformities[statement.writes[0].index()]
            .is_some_and(|uniformity| uniformity.varies_by_block);
        rewrite_registers(&mut statement, &assignments);
        (if varies_by_block { &mut code.block_prologue } else { &mut code.launch_prologue })
            .ops
            .push(statement.into());
    }

    let (order, is_recursive) = layout::order_functions(&lowered.bodies);
    for index in order {
        let body = &mut lowered.bodies[index];
        let first_vreg = code.vreg_count;
        code.vreg_count = register_allocation::allocate_registers(&body.blocks, &mut assignments, first_vreg);
        body.function.saved_vregs =
            first_vreg..if is_recursive[index] { code.vreg_count } else { first_vreg };
        body.function.entry = code.ops.len() as u32;
        let mut block_starts = vec![body.function.entry];
        body.blocks
            .iter()
            .for_each(|block| block_starts.push(block_starts[block_starts.len() - 1] + block.len() as u32));
        for mut statement in body.blocks.drain(..).flatten() {
            rewrite_registers(&mut statement, &assignments);
            statement.targets.iter_mut().for_each(|target| *target = block_starts[*target as usize]);
            code.ops.push(statement.into());
        }
    }
    Code {
        functions: lowered.bodies.into_iter().map(|body| body.function).collect(),
        requirements: lowered.requirements,
        ..code
    }
}

/// Initializes each register that may be read before it is written with poison, on entry to its function.
fn poison_uninitialized(lowered: &mut LoweredModule) {
    let mut is_initialized = vec![false; lowered.vreg_count];
    is_initialized[VReg::FRAME.index()] = true;
    lowered.inputs.iter().for_each(|(vreg, _)| is_initialized[vreg.index()] = true);
    for body in &mut lowered.bodies {
        let uninitialized =
            liveness::compute_liveness(&body.blocks, |vreg| !is_initialized[vreg.index()]).uninitialized;
        let make_poison_copy = |vreg| {
            Statement::new(
                Instruction::Copy,
                &[lowered.poison],
                &[VReg::new(vreg, true)],
                OpLocation::default(),
            )
        };
        body.blocks[0].splice(..0, uninitialized.into_iter().map(make_poison_copy));
    }
}

fn rewrite_registers(statement: &mut Statement, assignments: &[Option<VReg>]) {
    for vreg in statement.reads.iter_mut().chain(statement.writes.iter_mut()) {
        *vreg = assignments[vreg.index()].expect("every register that an statement uses is in assignments");
    }
}

fn iter_successors(block: &[Statement]) -> impl Iterator<Item = usize> {
    block.last().into_iter().flat_map(|statement| &statement.targets).map(|target| *target as usize)
}

fn list_predecessors(blocks: &[Vec<Statement>]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (from, block) in blocks.iter().enumerate() {
        iter_successors(block).for_each(|to| predecessors[to].push(from));
    }
    predecessors
}
