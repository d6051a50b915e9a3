//! Products of integers and of single bits.

use super::fused_sum::keep_as_vector;
use super::product::Workspace;
use crate::ir::tensor::{ElementType, Fragment, Product};

/// The height of every matrix is a multiple of this.
const ROW_COUNT: usize = 8;

#[inline(always)]
fn extend_signs(fragment: Fragment, matrix: &mut [u32]) {
    if matches!(fragment.element_type, ElementType::S4 | ElementType::S8) {
        let shift = 32 - fragment.element_type.bits();
        for element in &mut matrix[..fragment.count_elements()] {
            *element = ((*element << shift) as i32 >> shift) as u32;
        }
    }
}

/// Adds the sum of `combine(a, b)` over K to each accumulator.
#[inline(always)]
fn accumulate_terms(
    product: &Product,
    is_saturating: bool,
    workspace: &mut Workspace,
    combine: impl Fn(u32, u32) -> u32,
) {
    let Workspace { a, b, accumulators, b_columns, .. } = workspace;
    let (row_count, b_row_count, depth_count) =
        (product.d.row_count, product.b.row_count, product.a.column_count);
    for column in 0..product.d.column_count {
        for first_row in (0..row_count).step_by(ROW_COUNT) {
            let mut sums = [0_u32; ROW_COUNT];
            let mut add_terms = |depth: usize, b: [u32; ROW_COUNT]| {
                let a = &a[depth * row_count + first_row..][..ROW_COUNT];
                for row in 0..ROW_COUNT {
                    sums[row] = sums[row].wrapping_add(combine(a[row], b[row]));
                }
            };
            if product.metadata.is_some() {
                for depth in 0..depth_count {
                    add_terms(depth, product.gather_b(&b[..], b_columns, first_row, column, depth));
                }
            } else {
                for depth in 0..depth_count {
                    add_terms(depth, [b[depth * b_row_count + column]; ROW_COUNT]);
                }
            }
            keep_as_vector(&mut sums);
            for (total, sum) in
                accumulators[column * row_count + first_row..][..ROW_COUNT].iter_mut().zip(sums)
            {
                let saturated = (*total as i32).saturating_add(sum as i32) as u32;
                *total = if is_saturating { saturated } else { total.wrapping_add(sum) };
            }
        }
    }
}

#[inline(always)]
pub fn accumulate(product: &Product, is_saturating: bool, workspace: &mut Workspace) {
    extend_signs(product.a, &mut workspace.a[..]);
    extend_signs(product.b, &mut workspace.b[..]);
    accumulate_terms(product, is_saturating, workspace, u32::wrapping_mul);
}

pub fn accumulate_bit_counts(product: &Product, is_xor: bool, workspace: &mut Workspace) {
    accumulate_terms(product, false, workspace, |a, b| if is_xor { a ^ b } else { a & b }.count_ones());
}
