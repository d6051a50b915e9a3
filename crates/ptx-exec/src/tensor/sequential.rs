//! Floating-point products that consist of IEEE 754 operations.

use super::float::get_format;
use super::layout::Matrix;
use super::product::Workspace;
use crate::interpreter::join_words;
use crate::ir::tensor::Product;
use crate::numeric::{ArithmeticOp, FloatFormat, FloatMode, Rounding};

/// Returns the positions in A and in B of each product for the element of D at `position`.
fn iter_factor_positions(
    product: &Product,
    b_columns: &Matrix,
    position: usize,
) -> impl Iterator<Item = [usize; 2]> {
    let row_count = product.d.row_count;
    let (row, column) = (position % row_count, position / row_count);
    (0..product.a.column_count)
        .map(move |depth| [depth * row_count + row, product.locate_b(b_columns, row, column, depth)])
}

/// Applies one fused multiply-add to C for each product, in order of K.
pub fn accumulate_doubles(product: &Product, rounding: Rounding, workspace: &mut Workspace) {
    let Workspace { a, b, accumulators, b_columns, .. } = workspace;
    let mode = FloatMode { rounding, ..FloatMode::F64 };
    let read = |matrix: &Matrix, position: usize| join_words(matrix[2 * position], matrix[2 * position + 1]);
    for position in 0..product.d.count_elements() {
        let sum = iter_factor_positions(product, b_columns, position).fold(
            read(accumulators, position),
            |sum, factors| {
                mode.compute(ArithmeticOp::MultiplyAdd, read(a, factors[0]), read(b, factors[1]), sum)
            },
        );
        accumulators[2 * position..][..2].copy_from_slice(&[sum as u32, (sum >> 32) as u32]);
    }
}

/// Adds C and four products of `.f16` factors, which are exact in `f32`.
pub fn accumulate_halves(product: &Product, workspace: &mut Workspace) {
    let Workspace { a, b, accumulators, b_columns, .. } = workspace;
    let [c_format, d_format] = [product.c, product.d].map(get_format);
    let read = |matrix: &Matrix, position: usize| FloatFormat::F16.to_f32(matrix[position].into());
    for (position, element) in accumulators[..product.d.count_elements()].iter_mut().enumerate() {
        let mut terms = [0.0; 4];
        for (term, factors) in terms.iter_mut().zip(iter_factor_positions(product, b_columns, position)) {
            *term = read(a, factors[0]) * read(b, factors[1]);
        }
        let addend = c_format.to_f32((*element).into());
        *element = d_format.round_from_f32(match d_format {
            FloatFormat::F16 => terms[0] + terms[1] + addend + (terms[2] + terms[3]),
            // The leading zero makes a zero result positive.
            _ => 0.0 + terms[0] + terms[1] + terms[2] + terms[3] + addend,
        }) as u32;
    }
}
