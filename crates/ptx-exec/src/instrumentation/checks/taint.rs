//! Propagates taint through a block's registers, and reports a hazard when a tainted value is used.
//!
//! A use is a branch condition, an address, an operand of an atomic, or a global store whose words are all
//! tainted. Bits that are masked off do not count as used, and neither do bits that are stored next to a
//! defined bit field. Taint is not tracked through votes or local memory.

use std::ops::Range;

use foldhash::HashMap;

use super::{AccessInfo, TaintSource, check_flags};
use crate::code::{CheckRole, Op};
use crate::instrumentation::AccessKind;
use crate::interpreter::{BlockState, Interpreter, RegisterFile, SetBits, ThreadMask};
use crate::ir::{Collective, Instruction, VReg};
use crate::simd::{Isa, Lanes, Portable, WARP_SIZE, map_lanes};
use cutape_ptx::syntax::Space;

/// The flag in the label of a value that has been combined bitwise with an untainted value.
pub const MERGED: u32 = 1 << 31;

#[derive(Default)]
pub struct TaintState {
    /// For each register and thread, a label: zero if untainted, and otherwise an index into `sources` plus
    /// one.
    pub labels: RegisterFile,
    /// For each tainted register and thread, the bits that do not depend on the taint source.
    pub defined_bits: RegisterFile,
    sources: Vec<TaintSource>,
    /// The label of each `(pc, thread, is_race)`, so that a loop does not add a source in every iteration.
    labels_by_access: HashMap<(u32, usize, bool), u32>,
}

impl TaintState {
    /// Returns the label that a store of `vreg` propagates, or zero.
    pub fn get_stored_label(&mut self, vreg: VReg, thread: usize) -> u32 {
        let label = self.labels.as_view().get(vreg, thread);
        let has_bit_field = label & MERGED != 0 && self.defined_bits.as_view().get(vreg, thread) != 0;
        if has_bit_field { 0 } else { label & !MERGED }
    }

    /// Assigns `label` to the destination registers of the load `op` that hold `bytes`.
    pub fn set_label(&mut self, op: &Op, thread: usize, bytes: Range<u32>, label: u32) {
        for vreg in op.writes.iter().take(bytes.end.div_ceil(4) as usize).skip(bytes.start as usize / 4) {
            self.labels.as_view().set(*vreg, thread, label);
            self.defined_bits.as_view().set(*vreg, thread, 0);
        }
    }
}

impl Interpreter<'_> {
    #[cold]
    pub(super) fn add_taint_source(&mut self, source: TaintSource, op: &Op, bytes: Range<u32>) {
        // A return from a recursive function restores register values, but not their labels.
        let is_saved = |vreg: &VReg| {
            self.code.functions.iter().any(|function| function.saved_vregs.contains(&vreg.index()))
        };
        if op.writes.iter().any(is_saved) {
            return source.conflict.map_or((), |_| self.report_hazard(source));
        }
        if !self.observer.should_report(self.get_hazard_key(&source)) {
            return;
        }
        let checks = &mut self.block.checks;
        let TaintState { labels, defined_bits, sources, labels_by_access } = &mut checks.taint;
        if checks.enabled & check_flags::TAINT == 0 {
            checks.enabled |= check_flags::TAINT;
            labels.clear();
            labels.resize(self.code.vreg_count, self.launch.count_block_threads());
            defined_bits.resize(self.code.vreg_count, self.launch.count_block_threads());
            sources.clear();
            labels_by_access.clear();
        }
        let key = (source.event.pc, source.event.thread, source.conflict.is_some());
        let label = *labels_by_access.entry(key).or_insert_with(|| {
            sources.push(source);
            sources.len() as u32
        });
        checks.taint.set_label(op, source.event.thread, bytes, label);
    }

    pub(super) fn propagate_taint(&mut self, op: &Op, active: &ThreadMask) {
        if let Instruction::Tensor(instruction) = &op.instruction
            && crate::tensor::propagate_taint(self.block, instruction, op, active)
        {
            return;
        }
        for warp in active.iter_warps() {
            let lanes = active.get_lanes(warp);
            let result = if op.instruction.is_pure() {
                self.block.compute_result_labels(op, warp)
            } else {
                self.check_uses(op, warp, lanes)
            };
            let tainted_lanes = lanes & Portable.compare_nonzero(&result);
            let (flags, defined) = if tainted_lanes != 0 && op.instruction.is_pure() {
                self.compute_defined_bits(op, warp, tainted_lanes)
            } else {
                Default::default()
            };
            let taint = &mut self.block.checks.taint;
            for (index, vreg) in op.writes.iter().enumerate() {
                let defined = &defined[index.min(1)];
                let is_tainted = |lane: usize| {
                    (index == 0 || op.instruction.is_pure()) && result[lane] != 0 && defined[lane] != u32::MAX
                };
                let labels = map_lanes(|lane| if is_tainted(lane) { result[lane] | flags[lane] } else { 0 });
                taint.labels.as_view().write(Portable, *vreg, warp, lanes, &labels);
                if tainted_lanes != 0 {
                    taint.defined_bits.as_view().write(Portable, *vreg, warp, lanes, defined);
                }
            }
        }
    }

    /// Reports the tainted operands that an impure `op` uses, and returns the labels of its first result.
    fn check_uses(&mut self, op: &Op, warp: usize, lanes: u32) -> Lanes {
        let (used, propagated) = match (&op.instruction, &op.check_role) {
            (Instruction::Collective(Collective::Shuffle(mode)), _) => {
                let BlockState { registers, checks, .. } = &mut *self.block;
                let lane_labels = Portable.select(
                    lanes,
                    checks.taint.labels.as_view().get_lanes(op.reads[0], warp),
                    &[0; WARP_SIZE],
                );
                return Portable
                    .permute(&lane_labels, &mode.get_source_lanes(&registers.as_view(), op, warp));
            }
            (Instruction::Collective(_) | Instruction::Barrier { .. }, _) => op.reads.split_at(0),
            (_, CheckRole::Access(access_info, _)) if access_info.access_kind != AccessKind::Update => {
                op.reads.split_at(2)
            }
            _ => op.reads.split_at(op.reads.len()),
        };
        for (vregs, is_used) in [(used, true), (propagated, false)] {
            let labels = self.block.combine_labels(vregs, warp);
            for lane in SetBits(lanes & Portable.compare_nonzero(&labels)) {
                let source = self.block.checks.taint.sources[(labels[lane] & !MERGED) as usize - 1];
                let is_tainted_store = |access_info| {
                    self.block.is_fully_tainted_store(access_info, op, warp * WARP_SIZE + lane, &source)
                };
                if is_used
                    || source.conflict.is_some()
                    || op.instruction.get_access_info().is_some_and(is_tainted_store)
                {
                    self.report_hazard(source);
                }
            }
        }
        [0; WARP_SIZE]
    }
}

impl BlockState {
    pub(super) fn combine_labels(&mut self, vregs: &[VReg], warp: usize) -> Lanes {
        let labels = self.checks.taint.labels.as_view();
        vregs
            .iter()
            .map(|vreg| labels.get_lanes(*vreg, warp))
            .fold([0; WARP_SIZE], |combined, operand_labels| {
                map_lanes(|index| combined[index].max(operand_labels[index]))
            })
    }

    fn compute_result_labels(&mut self, op: &Op, warp: usize) -> Lanes {
        let combined = self.combine_labels(&op.reads, warp);
        let (values, labels) = (self.registers.as_view(), self.checks.taint.labels.as_view());
        let [(a, a_labels), (b, b_labels), (c, c_labels)] = [0, 2, 4].map(|index| {
            (values.get_lanes(op.reads.padded[index], warp), labels.get_lanes(op.reads.padded[index], warp))
        });
        match op.check_role {
            CheckRole::Select => map_lanes(|lane| {
                c_labels[lane].max(if c[lane] != 0 { a_labels[lane] } else { b_labels[lane] })
            }),
            CheckRole::AbsorbingValue(value) => map_lanes(|lane| {
                let is_absorbed =
                    [(a[lane], a_labels[lane]), (b[lane], b_labels[lane])].contains(&(value, 0));
                if is_absorbed { 0 } else { combined[lane] }
            }),
            _ => combined,
        }
    }

    /// Returns true if `op` is a global store whose words are all tainted. A store with an untainted word may
    /// be copying a struct with its padding. A store of a partly defined value to the address of `source` is
    /// clearing a bit field.
    fn is_fully_tainted_store(
        &mut self,
        access_info: &AccessInfo,
        op: &Op,
        thread: usize,
        source: &TaintSource,
    ) -> bool {
        let (space, address) = access_info.resolve_address(&self.registers.as_view(), op, thread);
        let (taint, is_in_place) =
            (&mut self.checks.taint, (space, address) == (source.event.space, source.event.address));
        space == Space::Global
            && op.reads[2..].iter().all(|vreg| {
                taint.get_stored_label(*vreg, thread) != 0
                    && !(is_in_place && taint.defined_bits.as_view().get(*vreg, thread) != 0)
            })
    }
}
