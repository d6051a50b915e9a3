//! Computes the live interval of each virtual register of a function.

use foldhash::HashMap;

use super::list_predecessors;
use crate::ir::{Statement, VReg};

/// The liveness of one register. Each statement has two positions: it reads at the first, and writes at the second.
#[derive(Default)]
struct LiveRange {
    bounds: Option<(usize, usize)>,
    defining_blocks: Vec<usize>,
    /// The worklist of basic blocks in which the register is live on entry.
    live_in_blocks: Vec<usize>,
}

impl LiveRange {
    fn extend_to(&mut self, position: usize) {
        let (first, last) = self.bounds.unwrap_or((position, position));
        self.bounds = Some((first.min(position), last.max(position)));
    }
}

/// The first and last positions at which the register with index `vreg` is live.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LiveInterval {
    pub start: usize,
    pub end: usize,
    pub vreg: usize,
}

pub struct Liveness {
    pub intervals: Vec<LiveInterval>,
    /// The indices of the registers that may be read before they are written.
    pub uninitialized: Vec<usize>,
}

pub fn compute_liveness(blocks: &[Vec<Statement>], is_tracked: impl Fn(VReg) -> bool) -> Liveness {
    let mut ranges = HashMap::<usize, LiveRange>::default();
    let mut block_starts = vec![0];
    for (index, block) in blocks.iter().enumerate() {
        for (statement, position) in block.iter().zip((block_starts[index]..).step_by(2)) {
            let uses = statement
                .reads
                .iter()
                .map(|vreg| (vreg, false))
                .chain(statement.writes.iter().map(|vreg| (vreg, true)));
            for (vreg, is_write) in uses.filter(|(vreg, _)| is_tracked(**vreg)) {
                let range = ranges.entry(vreg.index()).or_default();
                range.extend_to(position + usize::from(is_write));
                if range.defining_blocks.last() != Some(&index) {
                    (if is_write { &mut range.defining_blocks } else { &mut range.live_in_blocks })
                        .push(index);
                }
            }
        }
        block_starts.push(block_starts[index] + 2 * block.len());
    }

    let predecessors = list_predecessors(blocks);
    let (mut last_visitors, mut intervals, mut uninitialized) =
        (vec![usize::MAX; blocks.len()], Vec::new(), Vec::new());
    for (vreg, mut range) in ranges {
        while let Some(block) = range.live_in_blocks.pop() {
            if std::mem::replace(&mut last_visitors[block], vreg) == vreg {
                continue;
            }
            range.extend_to(block_starts[block]);
            uninitialized.extend((block == 0).then_some(vreg));
            for &predecessor in &predecessors[block] {
                range.extend_to(block_starts[predecessor + 1] - 1);
                range.live_in_blocks.extend(
                    range.defining_blocks.binary_search(&predecessor).is_err().then_some(predecessor),
                );
            }
        }
        intervals.extend(range.bounds.map(|(start, end)| LiveInterval { start, end, vreg }));
    }
    Liveness { intervals, uninitialized }
}
