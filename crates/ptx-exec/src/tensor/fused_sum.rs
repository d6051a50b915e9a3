//! The tensor core's fused sum of floating-point products, for 16 rows at a time.
//!
//! The products are exact and are not normalized. They and the accumulator are aligned to their largest
//! exponent, truncated toward zero, and added exactly. Fasi et al. (2021), Khattak and Mikaitis (2025) and Xie
//! et al. (MMA-Sim, 2025) published this structure; the recorded answers confirm it and its parameters.

use super::layout::{MATRIX_CAPACITY, allocate_matrix};
use crate::numeric::FloatFormat;

pub const ROW_COUNT: usize = 16;
/// One value for each row.
pub type Rows<T> = [T; ROW_COUNT];

/// The fraction bits in the significand of a product, and in those of its factors from A and from B.
const PRODUCT_FRACTION_BITS: u32 = 25;
const FACTOR_FRACTION_BITS: [u32; 2] = [13, 12];
/// Terms are never aligned to a smaller exponent than these, in a sum of `f16` and of `f32`.
const MIN_EXPONENTS: [i32; 2] = [-21, -133];
/// The exponent of zero, which keeps a product below `MIN_EXPONENTS`.
const ZERO_EXPONENT: i32 = -1000;

/// A matrix of values `significand * 2^exponent`, with signed fixed-point significands.
pub struct Factors {
    pub significands: Box<FactorMatrix>,
    pub exponents: Box<FactorMatrix>,
}

/// The padding lets the compiler omit the bounds check of 16 rows from a position modulo `MATRIX_CAPACITY`.
pub type FactorMatrix = [i32; MATRIX_CAPACITY + ROW_COUNT];

impl Default for Factors {
    fn default() -> Self {
        Self { significands: allocate_matrix(), exponents: allocate_matrix() }
    }
}

/// Returns the significand with `fraction_bits`, and the exponent. They are meaningless unless `bits` is finite.
#[inline(always)]
fn decode_float(format: FloatFormat, bits: u32, fraction_bits: u32) -> (i32, i32) {
    let (magnitude, hidden_bit) = (format.magnitude(bits.into()) as u32, 1 << format.fraction_bits);
    let exponent = (magnitude >> format.fraction_bits).max(1);
    let significand = (magnitude + hidden_bit - (exponent << format.fraction_bits))
        << (fraction_bits - format.fraction_bits);
    (
        if magnitude == bits { significand as i32 } else { (significand as i32).wrapping_neg() },
        if magnitude == 0 { ZERO_EXPONENT } else { exponent as i32 - format.bias() },
    )
}

impl Factors {
    /// Decodes `elements`. `operand_index` is 0 for A and 1 for B.
    #[inline(always)]
    pub fn decode(&mut self, format: FloatFormat, elements: &[u32], operand_index: usize) {
        for ((significand, exponent), bits) in
            self.significands.iter_mut().zip(self.exponents.iter_mut()).zip(elements)
        {
            (*significand, *exponent) = decode_float(format, *bits, FACTOR_FRACTION_BITS[operand_index]);
        }
    }
}

/// The factors of the products for 16 rows, by their index in K.
pub trait Products {
    fn get_significands(&self, depth: usize) -> [Rows<i32>; 2];
    fn get_exponents(&self, depth: usize) -> [Rows<i32>; 2];
}

/// Makes the compiler store `values` contiguously. Otherwise it splits them into vectors of several widths.
#[inline(always)]
pub fn keep_as_vector<T: Copy, const N: usize>(values: &mut [T; N]) {
    *values = std::hint::black_box(*values);
}

/// Returns `significand >> shift`, rounded toward zero.
#[inline(always)]
fn truncate_term(significand: i32, shift: i32) -> i32 {
    let magnitude = (significand.unsigned_abs() >> (shift as u32).min(31)) as i32;
    if significand < 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// Adds the `products` at `depths` to `accumulators`, which are in `format`. Each term keeps `fraction_bits`
/// below the largest exponent. The sum is not rounded, and is meaningless unless all values are finite.
#[inline(always)]
pub fn compute_fused_sum(
    format: FloatFormat,
    accumulators: &Rows<u32>,
    products: &impl Products,
    depths: &[u8],
    fraction_bits: u32,
) -> Rows<f64> {
    let (mut significands, mut exponents) = ([0; ROW_COUNT], [0; ROW_COUNT]);
    let mut max_exponents = [0; ROW_COUNT];
    let min_exponent = MIN_EXPONENTS[usize::from(format == FloatFormat::F32)];
    for row in 0..ROW_COUNT {
        (significands[row], exponents[row]) = decode_float(format, accumulators[row], PRODUCT_FRACTION_BITS);
        max_exponents[row] = exponents[row].max(min_exponent);
    }
    keep_as_vector(&mut max_exponents);
    for depth in depths {
        // This stops the compiler from vectorizing across K, which needs gathers, instead of across rows.
        std::hint::black_box(());
        let [a, b] = products.get_exponents((*depth).into());
        for row in 0..ROW_COUNT {
            max_exponents[row] = max_exponents[row].max(a[row] + b[row]);
        }
    }
    keep_as_vector(&mut max_exponents);
    let mut sums = [0.0; ROW_COUNT];
    for row in 0..ROW_COUNT {
        max_exponents[row] += (PRODUCT_FRACTION_BITS - fraction_bits) as i32;
        sums[row] = truncate_term(significands[row], max_exponents[row] - exponents[row]).into();
    }
    keep_as_vector(&mut sums);
    // A product is below 4, so 16 of them fit in 32 bits with a sign.
    for depths in depths.chunks(16) {
        let mut partial_sums = [0_i32; ROW_COUNT];
        for depth in depths.iter().copied().map(usize::from) {
            std::hint::black_box(());
            let ([a, b], [a_exponents, b_exponents]) =
                (products.get_significands(depth), products.get_exponents(depth));
            for row in 0..ROW_COUNT {
                let shift = max_exponents[row] - a_exponents[row] - b_exponents[row];
                partial_sums[row] += truncate_term(a[row] * b[row], shift);
            }
        }
        keep_as_vector(&mut partial_sums);
        for row in 0..ROW_COUNT {
            sums[row] += f64::from(partial_sums[row]);
        }
        keep_as_vector(&mut sums);
    }
    for row in 0..ROW_COUNT {
        let biased_exponent = max_exponents[row] - PRODUCT_FRACTION_BITS as i32 + FloatFormat::F64.bias();
        sums[row] *= f64::from_bits((biased_exponent as u64) << 52);
    }
    keep_as_vector(&mut sums);
    sums
}
