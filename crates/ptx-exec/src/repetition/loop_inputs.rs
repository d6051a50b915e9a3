//! Finds the registers on which the behavior of a kernel's loops depends.
//!
//! A thread that returns to an op has stayed in that op's outermost loop. A register that reaches no branch, address
//! or other effect of that loop, such as an iteration count, cannot make the loop end.

use std::ops::Range;

use crate::code::Code;
use crate::ir::{Control, Instruction, VReg};

#[derive(Clone, Default, PartialEq)]
struct RegisterSet(Vec<u64>);

impl RegisterSet {
    fn contains(&self, vreg: VReg) -> bool {
        self.0.get(vreg.index() / 64).is_some_and(|word| word >> (vreg.index() % 64) & 1 == 1)
    }

    fn set(&mut self, vreg: VReg, is_member: bool) {
        let (word, bit) = (&mut self.0[vreg.index() / 64], vreg.index() % 64);
        *word = *word & !(1 << bit) | u64::from(is_member) << bit;
    }
}

pub struct LoopInputs {
    /// The registers that matter before each op. `None` if the kernel makes calls, so that all of them do.
    registers: Option<Vec<RegisterSet>>,
    pub depends_on_clock: bool,
}

/// Returns the op ranges of the outermost loops, which the layout makes contiguous.
fn find_outermost_loops(code: &Code) -> Vec<Range<usize>> {
    let mut loops = Vec::<Range<usize>>::new();
    for (index, op) in code.ops.iter().enumerate() {
        if let Some(mut start) =
            op.targets.iter().map(|target| *target as usize).min().filter(|start| *start <= index)
        {
            while let Some(inner) = loops.pop_if(|inner| inner.end > start) {
                start = start.min(inner.start);
            }
            loops.push(start..index + 1);
        }
    }
    loops
}

impl LoopInputs {
    pub fn analyze(code: &Code) -> Self {
        let is_clock_read =
            |instruction: &Instruction| matches!(instruction, Instruction::Control(Control::ReadClock));
        if code.functions.len() > 1 {
            return Self {
                registers: None,
                depends_on_clock: code.ops.iter().any(|op| is_clock_read(&op.instruction)),
            };
        }
        let (mut registers, mut depends_on_clock) = (vec![RegisterSet::default(); code.ops.len()], false);
        for range in find_outermost_loops(code) {
            let mut has_changed = true;
            while std::mem::take(&mut has_changed) {
                for index in range.clone().rev() {
                    let (op, mut live) =
                        (&code.ops[index], RegisterSet(vec![0; code.vreg_count.div_ceil(64)]));
                    let successors = op
                        .targets
                        .iter()
                        .map(|target| *target as usize)
                        .chain(op.targets.is_empty().then_some(index + 1));
                    for successor in successors.filter(|successor| range.contains(successor)) {
                        live.0
                            .iter_mut()
                            .zip(&registers[successor].0)
                            .for_each(|(word, other)| *word |= other);
                    }
                    let has_live_result = op.writes.iter().any(|vreg| live.contains(*vreg));
                    depends_on_clock |= has_live_result && is_clock_read(&op.instruction);
                    op.writes.iter().for_each(|vreg| live.set(*vreg, false));
                    if has_live_result || !op.instruction.is_pure() {
                        op.reads.iter().for_each(|vreg| live.set(*vreg, true));
                    }
                    has_changed |= std::mem::replace(&mut registers[index], live) != registers[index];
                }
            }
        }
        Self { registers: Some(registers), depends_on_clock }
    }

    pub fn contains(&self, pc: u32, vreg: VReg) -> bool {
        self.registers.as_ref().is_none_or(|registers| registers[pc as usize].contains(vreg))
    }
}
