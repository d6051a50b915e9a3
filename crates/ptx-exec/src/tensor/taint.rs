//! Propagates taint through the instructions that combine the registers of several threads, element by
//! element. A padding row that was never written therefore taints only the results that depend on it.

use super::layout::{Matrix, PositionTable};
use super::product::{ProductHandler, Workspace};
use crate::code::Op;
use crate::instrumentation::checks::taint::{MERGED, TaintState};
use crate::interpreter::{BlockState, ThreadMask};
use crate::ir::VReg;
use crate::ir::tensor::{Arithmetic, ElementType, Product, TensorInstruction};
use crate::simd::{WARP_SIZE, map_lanes};

/// Updates the labels of the results of `op` and returns true, or returns false if the rule for ordinary
/// instructions applies: each operand is used, and no result is tainted.
pub fn propagate_taint(
    block: &mut BlockState,
    instruction: &TensorInstruction,
    op: &Op,
    active: &ThreadMask,
) -> bool {
    let taint = &mut block.checks.taint;
    let labels = taint.labels.as_view();
    let is_tainted = |warp| op.reads.iter().any(|vreg| *labels.get_lanes(*vreg, warp) != [0; WARP_SIZE]);
    if !active.iter_warps().any(is_tainted) {
        return false;
    }
    match instruction {
        TensorInstruction::Rearrange { from, to } => {
            let [from, to] = [*from, *to].map(PositionTable::get);
            let matrix = &mut block.tensor.workspace.get_or_insert_default().a;
            for warp in active.iter_warps() {
                read_labels(&from, taint, &op.reads, warp, matrix);
                write_labels(&to, taint, &op.writes, warp, matrix);
            }
        }
        TensorInstruction::Product(product) => {
            let (handler, registers) = (ProductHandler::new(product), block.registers.as_view());
            let operands = handler.split_operands(op);
            let values = block.tensor.workspace.get_or_insert_default();
            let labels = block.tensor.label_workspace.get_or_insert_default();
            for warp in product.d.scope.iter_first_warps(active) {
                handler.read_operands(&registers, &operands, warp, values);
                read_labels(&handler.a, taint, operands.a, warp, &mut labels.a);
                read_labels(&handler.b, taint, operands.b, warp, &mut labels.b);
                if registers.get(operands.uses_c, warp * WARP_SIZE) == 0 {
                    labels.accumulators[..product.c.count_elements()].fill(0);
                } else {
                    read_labels(&handler.c, taint, operands.c, warp, &mut labels.accumulators);
                }
                if let Some(table) = &handler.metadata {
                    read_labels(table, taint, operands.metadata, warp, &mut labels.metadata);
                }
                accumulate_labels(product, values, labels);
                write_labels(&handler.d, taint, &op.writes, warp, &labels.accumulators);
            }
        }
        _ => return false,
    }
    true
}

/// Sets each element of `matrix` to the label of its register if any of its bits is tainted, and otherwise to 0.
fn read_labels(
    table: &PositionTable,
    taint: &mut TaintState,
    vregs: &[VReg],
    first_warp: usize,
    matrix: &mut Matrix,
) {
    let (labels, defined_bits) = (taint.labels.as_view(), taint.defined_bits.as_view());
    for (vreg, warp, fields) in table.iter_registers(vregs, first_warp) {
        let (labels, defined_bits) = (labels.get_lanes(vreg, warp), defined_bits.get_lanes(vreg, warp));
        for field in fields {
            for lane in 0..WARP_SIZE {
                let is_defined = !defined_bits[lane] >> field.shift & field.mask == 0;
                matrix[field.get_position(lane)] = if is_defined { 0 } else { labels[lane] & !MERGED };
            }
        }
    }
}

fn write_labels(
    table: &PositionTable,
    taint: &mut TaintState,
    vregs: &[VReg],
    first_warp: usize,
    matrix: &Matrix,
) {
    for (vreg, warp, fields) in table.iter_registers(vregs, first_warp) {
        let (mut labels, mut defined_bits) = ([0; WARP_SIZE], [0; WARP_SIZE]);
        for field in fields {
            for lane in 0..WARP_SIZE {
                let label = matrix[field.get_position(lane)];
                labels[lane] = labels[lane].max(label);
                defined_bits[lane] |= if label == 0 { field.mask << field.shift } else { 0 };
            }
        }
        // A register that also holds a defined element may be stored for the sake of that element.
        *taint.labels.as_view().get_lanes_mut(vreg, warp) = map_lanes(|lane| {
            labels[lane] | if labels[lane] != 0 && defined_bits[lane] != 0 { MERGED } else { 0 }
        });
        *taint.defined_bits.as_view().get_lanes_mut(vreg, warp) = defined_bits;
    }
}

/// Adds the labels of the factors of each element of D to `labels.accumulators`. A defined integer zero
/// absorbs the other factor. A floating-point zero does not, as the other factor may be a NaN.
fn accumulate_labels(product: &Product, values: &Workspace, labels: &mut Workspace) {
    let (row_count, depth_count) = (product.a.row_count, product.a.column_count);
    let part_count = if product.d.element_type == ElementType::F64 { 2 } else { 1 };
    let is_zero_absorbing =
        matches!(product.arithmetic, Arithmetic::Integer { .. } | Arithmetic::CountBits { is_xor: false });
    let get_label = |matrix: &Matrix, position: usize| matrix[position * part_count];
    let has_tainted_factor =
        [(&labels.a, product.a), (&labels.b, product.b)].iter().any(|(matrix, fragment)| {
            matrix[..fragment.count_elements() * part_count].iter().any(|label| *label != 0)
        });
    if !has_tainted_factor && product.metadata.is_none() {
        return;
    }
    for position in 0..product.d.count_elements() {
        let (row, column) = (position % row_count, position / row_count);
        let mut label = get_label(&labels.accumulators, position);
        for depth in 0..depth_count {
            let (a, b) = (depth * row_count + row, product.locate_b(&values.b_columns, row, column, depth));
            let (a_label, b_label) = (get_label(&labels.a, a), get_label(&labels.b, b));
            if !(is_zero_absorbing && (values.a[a] | a_label == 0 || values.b[b] | b_label == 0)) {
                let metadata_label = product.metadata.map_or(0, |metadata| {
                    labels.metadata[depth * metadata.column_count / depth_count * row_count + row]
                });
                label = label.max(a_label).max(b_label).max(metadata_label);
            }
        }
        labels.accumulators[position * part_count..][..part_count].fill(label);
    }
}
