//! Copy propagation, dead code elimination, and hoisting of values that are known before a block starts.

use crate::ir::{Instruction, LoweredModule, Statement, VReg};

fn iter_blocks_mut(lowered: &mut LoweredModule) -> impl Iterator<Item = &mut Vec<Statement>> {
    lowered.bodies.iter_mut().flat_map(|body| &mut body.blocks)
}

/// Replaces each read of a copy with a read of its source, within a basic block and until either register is
/// overwritten.
pub fn propagate_copies(lowered: &mut LoweredModule) {
    let mut write_positions = vec![0; lowered.vreg_count];
    let mut sources: Vec<Option<VReg>> = vec![None; lowered.vreg_count];
    let mut position = 0_usize;
    for block in iter_blocks_mut(lowered) {
        let start = position;
        for statement in block {
            position += 1;
            for vreg in statement.reads.iter_mut() {
                let copy_position = write_positions[vreg.index()];
                let source =
                    sources[vreg.index()].filter(|source| write_positions[source.index()] < copy_position);
                *vreg = source.filter(|_| copy_position > start).unwrap_or(*vreg);
            }
            for vreg in statement.writes.iter() {
                write_positions[vreg.index()] = position;
                sources[vreg.index()] =
                    matches!(statement.instruction, Instruction::Copy).then(|| statement.reads[0]);
            }
        }
    }
}

/// The indices on which a hoisted value depends.
#[derive(Clone, Copy, Default)]
pub struct Uniformity {
    pub varies_by_thread: bool,
    pub varies_by_block: bool,
}

pub struct HoistedOps {
    pub ops: Vec<Statement>,
    /// Indexed by register. An entry is `Some` for a prologue input or the result of a hoisted statement.
    pub uniformities: Vec<Option<Uniformity>>,
}

/// Removes and returns the pure ops that are the only writers of their registers, and that read only prologue
/// inputs or hoisted results.
///
/// An statement that varies by both thread and block is not hoisted: it would run at least as often, and without its
/// guard.
pub fn hoist_uniform_ops(lowered: &mut LoweredModule) -> HoistedOps {
    let mut hoisted = HoistedOps { ops: Vec::new(), uniformities: vec![None; lowered.vreg_count] };
    for (vreg, input) in &lowered.inputs {
        let uniformity = Uniformity {
            varies_by_thread: input.varies_by_thread(),
            varies_by_block: input.varies_by_block(),
        };
        hoisted.uniformities[vreg.index()] = Some(uniformity);
    }
    let (mut write_counts, mut aliases) = (vec![0_usize; lowered.vreg_count], vec![None; lowered.vreg_count]);
    for statement in iter_blocks_mut(lowered).flatten() {
        statement.writes.iter().for_each(|vreg| write_counts[vreg.index()] += 1);
    }
    let resolve_aliases = |statement: &mut Statement, aliases: &[Option<VReg>]| {
        statement.reads.iter_mut().for_each(|vreg| *vreg = aliases[vreg.index()].unwrap_or(*vreg));
    };
    for block in iter_blocks_mut(lowered) {
        for mut statement in std::mem::take(block) {
            resolve_aliases(&mut statement, &aliases);
            let uniformity = statement.reads.iter().try_fold(Uniformity::default(), |combined, vreg| {
                let operand = hoisted.uniformities[vreg.index()]?;
                Some(Uniformity {
                    varies_by_thread: combined.varies_by_thread | operand.varies_by_thread,
                    varies_by_block: combined.varies_by_block | operand.varies_by_block,
                })
            });
            let is_movable = statement.instruction.is_pure()
                && statement.writes.iter().all(|vreg| write_counts[vreg.index()] == 1);
            match uniformity.filter(|uniformity| {
                is_movable && !(uniformity.varies_by_thread && uniformity.varies_by_block)
            }) {
                None => block.push(statement),
                Some(_) if matches!(statement.instruction, Instruction::Copy) => {
                    aliases[statement.writes[0].index()] = Some(statement.reads[0])
                }
                Some(uniformity) => {
                    statement
                        .writes
                        .iter()
                        .for_each(|vreg| hoisted.uniformities[vreg.index()] = Some(uniformity));
                    hoisted.ops.push(statement);
                }
            }
        }
    }
    iter_blocks_mut(lowered).flatten().for_each(|statement| resolve_aliases(statement, &aliases));
    hoisted
}

/// Removes results that are never read, and pure ops that have no result left. Returns whether each register
/// is still used.
pub fn eliminate_dead_code(lowered: &mut LoweredModule, hoisted: &mut Vec<Statement>) -> Vec<bool> {
    let mut read_counts = vec![0_usize; lowered.vreg_count];

    let mut lists: Vec<_> = std::iter::once(hoisted).chain(iter_blocks_mut(lowered)).collect();
    for statement in lists.iter().flat_map(|list| list.iter()) {
        statement.reads.iter().for_each(|vreg| read_counts[vreg.index()] += 1);
    }
    for list in lists.iter_mut().rev() {
        list.reverse();
        list.retain_mut(|statement| {
            let has_removable_results = statement.instruction.is_pure()
                || matches!(statement.instruction, Instruction::Collective(_));
            while has_removable_results
                && statement.writes.last().is_some_and(|vreg| read_counts[vreg.index()] == 0)
            {
                statement.writes.pop();
            }
            let is_dead = statement.instruction.is_pure() && statement.writes.is_empty();
            statement.reads.iter().for_each(|vreg| read_counts[vreg.index()] -= usize::from(is_dead));
            !is_dead
        });
        list.reverse();
    }
    lists[0]
        .iter()
        .flat_map(|statement| statement.writes.iter())
        .for_each(|vreg| read_counts[vreg.index()] += 1);
    read_counts.into_iter().map(|count| count > 0).collect()
}
