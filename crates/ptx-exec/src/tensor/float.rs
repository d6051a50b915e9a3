//! Floating-point products that consist of fused sums.

use super::fused_sum::{FactorMatrix, Factors, Products, ROW_COUNT, Rows, compute_fused_sum};
use super::layout::{MATRIX_CAPACITY, Matrix};
use super::product::Workspace;
use crate::ir::tensor::{Fragment, Product, Summation};
use crate::numeric::{FloatFormat, Rounding};

/// The products for the 16 elements of D from `first_row` in `column`.
struct ColumnProducts<'a, const IS_SPARSE: bool> {
    product: &'a Product,
    factors: &'a [Factors; 2],
    b_columns: &'a Matrix,
    first_row: usize,
    column: usize,
}

impl<const IS_SPARSE: bool> ColumnProducts<'_, IS_SPARSE> {
    #[inline(always)]
    fn gather(&self, a: &FactorMatrix, b: &FactorMatrix, depth: usize) -> [Rows<i32>; 2] {
        let Self { product, b_columns, first_row, column, .. } = *self;
        let a = &a[(depth * product.a.row_count + first_row) % MATRIX_CAPACITY..][..ROW_COUNT];
        [
            a.try_into().expect("the slice has ROW_COUNT elements"),
            match IS_SPARSE {
                true => product.gather_b(b, b_columns, first_row, column, depth),
                false => [b[(depth * product.b.row_count + column) % MATRIX_CAPACITY]; ROW_COUNT],
            },
        ]
    }
}

impl<const IS_SPARSE: bool> Products for ColumnProducts<'_, IS_SPARSE> {
    #[inline(always)]
    fn get_significands(&self, depth: usize) -> [Rows<i32>; 2] {
        self.gather(&self.factors[0].significands, &self.factors[1].significands, depth)
    }

    #[inline(always)]
    fn get_exponents(&self, depth: usize) -> [Rows<i32>; 2] {
        self.gather(&self.factors[0].exponents, &self.factors[1].exponents, depth)
    }
}

pub fn get_format(fragment: Fragment) -> FloatFormat {
    fragment.element_type.get_float_format().expect("lowering pairs float arithmetic with float types")
}

#[inline(always)]
fn has_nonfinite(format: FloatFormat, elements: &[u32]) -> bool {
    let max_magnitude =
        elements.iter().fold(0, |max, bits| (format.magnitude((*bits).into()) as u32).max(max));
    u64::from(max_magnitude) >= format.infinity()
}

/// Rounds toward zero to `f32`. Returns the bits, and whether they are inexact.
#[inline(always)]
fn truncate_to_f32(value: f64) -> (u32, bool) {
    let nearest = value as f32;
    let is_too_large = f64::from(nearest).abs() > value.abs();
    (nearest.to_bits() - u32::from(is_too_large), f64::from(nearest) != value)
}

/// Converts fused sums to `format`: toward zero for `f32`, and to nearest for `f16`. A zero is positive.
#[inline(always)]
fn round_sums(format: FloatFormat, sums: &Rows<f64>, fraction_bits: u32, results: &mut Rows<u32>) {
    if format == FloatFormat::F32 {
        let mask = u32::MAX << 23_u32.saturating_sub(fraction_bits);
        for row in 0..ROW_COUNT {
            // A sum beyond the range of `f32` becomes infinite.
            let overflows = sums[row].abs() >= 2.0_f64.powi(128);
            results[row] = (truncate_to_f32(sums[row]).0 + u32::from(overflows)) & mask;
        }
    } else {
        for row in 0..ROW_COUNT {
            // Rounding to odd makes the second rounding exact.
            let (bits, is_inexact) = truncate_to_f32(sums[row]);
            results[row] =
                FloatFormat::F16.round_from_f32(f32::from_bits(bits | u32::from(is_inexact))) as u32;
        }
    }
    for result in results {
        *result = if *result == format.sign_bit() as u32 { 0 } else { *result };
    }
}

/// One fused sum for each element of D.
struct Step {
    /// The indices in K of the products.
    depths: &'static [u8],
    /// The formats of A, B and the accumulators.
    formats: [FloatFormat; 3],
    fraction_bits: u32,
}

impl Step {
    #[inline(always)]
    fn run(&self, product: &Product, workspace: &mut Workspace) {
        let Workspace { a, b, accumulators, b_columns, factors, .. } = workspace;
        let [a_format, b_format, sum_format] = self.formats;
        let has_nonfinite_factor = has_nonfinite(a_format, &a[..product.a.count_elements()])
            || has_nonfinite(b_format, &b[..product.b.count_elements()]);
        let mut tiles = accumulators.as_chunks_mut::<ROW_COUNT>().0.iter_mut();
        for column in 0..product.d.column_count {
            for (first_row, tile) in (0..product.d.row_count).step_by(ROW_COUNT).zip(&mut tiles) {
                let (depths, previous) = (self.depths, *tile);
                let sums = if product.metadata.is_some() {
                    let products = ColumnProducts::<true> { product, factors, b_columns, first_row, column };
                    compute_fused_sum(sum_format, tile, &products, depths, self.fraction_bits)
                } else {
                    let products = ColumnProducts::<false> { product, factors, b_columns, first_row, column };
                    compute_fused_sum(sum_format, tile, &products, depths, self.fraction_bits)
                };
                round_sums(sum_format, &sums, self.fraction_bits, tile);
                if has_nonfinite_factor || has_nonfinite(sum_format, &previous) {
                    self.apply_nonfinite(product, [a, b, b_columns], (first_row, column), &previous, tile);
                }
            }
        }
    }

    /// Replaces each of `results` whose sum has an infinite or NaN operand.
    #[inline(never)]
    fn apply_nonfinite(
        &self,
        product: &Product,
        [a, b, b_columns]: [&Matrix; 3],
        (first_row, column): (usize, usize),
        previous: &Rows<u32>,
        results: &mut Rows<u32>,
    ) {
        let [a_format, b_format, sum_format] = self.formats;
        for (row, (result, previous)) in (first_row..).zip(results.iter_mut().zip(previous)) {
            // Finite values cannot overflow in `f64`.
            let sum = self.depths.iter().copied().map(usize::from).fold(
                sum_format.to_f64((*previous).into()),
                |sum, depth| {
                    let a = a[depth * product.a.row_count + row];
                    let b = b[product.locate_b(b_columns, row, column, depth)];
                    sum + a_format.to_f64(a.into()) * b_format.to_f64(b.into())
                },
            );
            if !sum.is_finite() {
                *result = sum_format.round(sum, Rounding::Nearest) as u32;
            }
        }
    }
}

const ALL_DEPTHS: [u8; 32] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
    29, 30, 31,
];
const ALTERNATE_PAIRS: [[u8; 16]; 2] = [
    [0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29],
    [2, 3, 6, 7, 10, 11, 14, 15, 18, 19, 22, 23, 26, 27, 30, 31],
];

/// Rounds to nearest.
#[inline(never)]
fn convert_elements(elements: &mut [u32], from: FloatFormat, to: FloatFormat) {
    for element in elements {
        *element = to.round_from_f32(from.to_f32((*element).into())) as u32;
    }
}

#[inline(always)]
pub fn accumulate(product: &Product, summation: Summation, is_negated: bool, workspace: &mut Workspace) {
    let [a_format, b_format, c_format, d_format] =
        [product.a, product.b, product.c, product.d].map(get_format);
    let sum_format = if c_format == d_format { d_format } else { FloatFormat::F32 };
    let mut formats = [a_format, b_format, sum_format];
    let Workspace { a, b, factors, accumulators, .. } = workspace;
    for (index, (matrix, fragment)) in [(a, product.a), (b, product.b)].into_iter().enumerate() {
        let (format, elements) = (&mut formats[index], &mut matrix[..fragment.count_elements()]);
        // The low 13 bits of a `.tf32` are ignored.
        let shift = fragment.element_type.bits() as u32 - format.bits();
        let sign = if is_negated && index == 0 { format.sign_bit() as u32 } else { 0 };
        for element in elements.iter_mut() {
            *element = *element >> shift ^ sign;
        }
        if summation == Summation::Widened {
            convert_elements(elements, std::mem::replace(format, FloatFormat::F16), FloatFormat::F16);
        }
        factors[index].decode(*format, elements, index);
    }
    let (element_count, depth_count) = (product.d.count_elements(), product.a.column_count);
    if c_format != sum_format {
        convert_elements(&mut accumulators[..element_count], c_format, sum_format);
    }
    let mut addends = Vec::new();
    let steps = match summation {
        Summation::FusedHalves => ALL_DEPTHS[..depth_count].split_at(depth_count / 2).into(),
        Summation::Widened => {
            addends.extend(accumulators[..element_count].iter_mut().map(std::mem::take));
            ALTERNATE_PAIRS.each_ref().map(|depths| &depths[..depth_count / 2])
        }
        _ => [&ALL_DEPTHS[..depth_count], &[]],
    };
    let fraction_bits = if summation == Summation::NarrowFused { 13 } else { 25 };
    for depths in steps.into_iter().filter(|depths| !depths.is_empty()) {
        Step { depths, formats, fraction_bits }.run(product, workspace);
    }
    for (sum, addend) in workspace.accumulators.iter_mut().zip(addends) {
        *sum =
            d_format.round_from_f32(d_format.to_f32((*sum).into()) + d_format.to_f32(addend.into())) as u32;
    }
    if d_format != sum_format {
        convert_elements(&mut workspace.accumulators[..element_count], sum_format, d_format);
    }
}
