//! Linear scan register allocation. Values that are never live together share a register, so that a block's
//! register file stays in the CPU cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::liveness::{self, LiveInterval};
use crate::ir::{Statement, VReg};

/// Assigns an index, starting at `first_index`, to each register that has none in `assignments`. Returns the
/// first unused index.
pub fn allocate_registers(
    blocks: &[Vec<Statement>],
    assignments: &mut [Option<VReg>],
    first_index: usize,
) -> usize {
    let mut intervals =
        liveness::compute_liveness(blocks, |vreg| assignments[vreg.index()].is_none()).intervals;
    intervals.sort_unstable();
    let (mut active, mut free, mut next_index) = (BinaryHeap::new(), Vec::new(), first_index);
    for LiveInterval { start, end, vreg } in intervals {
        while let Some(&Reverse((_, index))) = active.peek().filter(|Reverse((end, _))| *end < start) {
            free.push(index);
            active.pop();
        }
        let index = free.pop().unwrap_or(next_index);
        next_index = next_index.max(index + 1);
        active.push(Reverse((end, index)));
        assignments[vreg] = Some(VReg::new(index, true));
    }
    next_index
}
