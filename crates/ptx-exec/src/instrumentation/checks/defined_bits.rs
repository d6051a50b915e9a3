//! Tracks which bits of a tainted result are defined, through masks, shifts and bit fields.

use super::taint::MERGED;
use crate::code::{CheckRole, Op};
use crate::interpreter::{Interpreter, ThreadMask};
use crate::ir::{Instruction, VReg};
use crate::simd::{Lanes, WARP_SIZE, map_lanes};

impl Interpreter<'_> {
    /// For the tainted `lanes` of a pure `op` that has not executed yet, returns the flags to add to their
    /// taint labels, and the defined bits of each result word.
    pub(super) fn compute_defined_bits(&mut self, op: &Op, warp: usize, lanes: u32) -> (Lanes, [Lanes; 2]) {
        let [first, second] = [0, 2].map(|index| self.get_tainted_bits(op.reads.padded[index], warp));
        let [first_value, second_value, third_value] =
            [0, 2, 4].map(|index| *self.block.registers.as_view().get_lanes(op.reads.padded[index], warp));
        let merged = map_lanes(|lane| if first[lane] == 0 || second[lane] == 0 { MERGED } else { 0 });
        let (flags, tainted_bits) = match (&op.instruction, &op.check_role) {
            (Instruction::Copy, _) => ([0; WARP_SIZE], [first, [u32::MAX; WARP_SIZE]]),
            (_, CheckRole::AbsorbingValue(value)) => {
                // A defined bit that has the absorbing value masks the other operand's bit.
                let absorbing_bits = if *value == 0 { 0 } else { u32::MAX };
                let bits = map_lanes(|lane| {
                    first[lane] & (second[lane] | second_value[lane] ^ absorbing_bits)
                        | second[lane] & (first_value[lane] ^ absorbing_bits)
                });
                (if *value == 0 { [0; WARP_SIZE] } else { merged }, [bits, [u32::MAX; WARP_SIZE]])
            }
            (_, CheckRole::Select) => {
                let condition = self.get_tainted_bits(op.reads.padded[4], warp);
                let bits = map_lanes(|lane| match (condition[lane], third_value[lane]) {
                    (1.., _) => u32::MAX,
                    (0, 0) => second[lane],
                    (0, 1..) => first[lane],
                });
                ([0; WARP_SIZE], [bits, [u32::MAX; WARP_SIZE]])
            }
            (_, CheckRole::MovesBits { data_operand_count }) => {
                let flags = if *data_operand_count == 2 { merged } else { [0; WARP_SIZE] };
                (flags, self.trace_moved_bits(op, 2 * data_operand_count, warp, lanes))
            }
            _ => return Default::default(),
        };
        (flags, tainted_bits.map(|bits| bits.map(|bits| !bits)))
    }

    fn get_tainted_bits(&mut self, vreg: VReg, warp: usize) -> Lanes {
        let taint = &mut self.block.checks.taint;
        let (labels, defined) = (taint.labels.as_view(), taint.defined_bits.as_view());
        map_lanes(|lane| {
            if labels.get_lanes(vreg, warp)[lane] == 0 { 0 } else { !defined.get_lanes(vreg, warp)[lane] }
        })
    }

    /// Returns the result bits that change when the tainted bits of the first `data_vreg_count` registers are
    /// inverted.
    fn trace_moved_bits(&mut self, op: &Op, data_vreg_count: usize, warp: usize, lanes: u32) -> [Lanes; 2] {
        let (data, controls) = op.reads.split_at(data_vreg_count);
        let original = self.evaluate_op(op, warp, lanes, &[]);
        let inverted = self.evaluate_op(op, warp, lanes, data);
        let control_labels = self.block.combine_labels(controls, warp);
        [0, 1].map(|word| {
            map_lanes(|lane| {
                if control_labels[lane] != 0 { u32::MAX } else { original[word][lane] ^ inverted[word][lane] }
            })
        })
    }

    /// Returns the result of a pure `op` with the tainted bits of `inverted_vregs` inverted. All registers
    /// are restored.
    fn evaluate_op(&mut self, op: &Op, warp: usize, lanes: u32, inverted_vregs: &[VReg]) -> [Lanes; 2] {
        let registers = self.block.registers.as_view();
        let saved = Vec::from_iter(
            inverted_vregs.iter().chain(&*op.writes).map(|vreg| (*vreg, *registers.get_lanes(*vreg, warp))),
        );
        for (vreg, values) in &saved[..inverted_vregs.len()] {
            let bits = self.get_tainted_bits(*vreg, warp);
            *self.block.registers.as_view().get_lanes_mut(*vreg, warp) =
                map_lanes(|lane| values[lane] ^ bits[lane]);
        }
        let mut active = ThreadMask::default();
        active.add(warp, lanes);
        let status = (op.handler)(self, op, &active);
        debug_assert!(status.is_ok(), "a pure op cannot fault");
        let mut registers = self.block.registers.as_view();
        let result = [0, 1].map(|word| *registers.get_lanes(op.writes.padded[word], warp));
        saved.into_iter().for_each(|(vreg, values)| *registers.get_lanes_mut(vreg, warp) = values);
        result
    }
}
