//! The product of two dense matrices.

use std::{num::NonZero, sync::LazyLock, thread};

use crate::element::Real;

/// The minimum number of multiplications that justifies starting a thread.
const MIN_MULTIPLICATIONS_PER_THREAD: usize = 1 << 24;

/// The signature of `matrixmultiply::sgemm`: `m, k, n, alpha, a, b, beta, c`, with each matrix followed by
/// its row stride and column stride.
pub type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

/// A matrix without padding, in column-major order unless `is_row_major` is set.
#[derive(Clone, Copy)]
pub struct DenseMatrix<'a, T> {
    pub values: &'a [T],
    pub is_row_major: bool,
}

/// Writes the product of the `m` by `k` matrix `a` and the `k` by `n` matrix `b` to `out`, in column-major
/// order.
pub fn multiply_matrices<T: Real>(
    [m, k, n]: [usize; 3],
    a: DenseMatrix<T>,
    b: DenseMatrix<T>,
    out: &mut [T],
) {
    static CORE_COUNT: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    let max_thread_count = out.len().saturating_mul(k) / MIN_MULTIPLICATIONS_PER_THREAD;
    let thread_count = if max_thread_count > 1 { max_thread_count.min(*CORE_COUNT) } else { 1 };
    multiply_with_threads(thread_count, [m, k, n], a, b, out);
}

/// Each thread computes whole columns. The summation order of an element does not depend on its position, so
/// the result does not depend on `thread_count`.
fn multiply_with_threads<T: Real>(
    thread_count: usize,
    [m, k, n]: [usize; 3],
    a: DenseMatrix<T>,
    b: DenseMatrix<T>,
    out: &mut [T],
) {
    let has_shape = |len, rows: usize, columns| rows.checked_mul(columns) == Some(len) && len > 0;
    assert!(has_shape(a.values.len(), m, k) && has_shape(b.values.len(), k, n) && has_shape(out.len(), m, n));
    let get_strides = |matrix: DenseMatrix<T>, rows, columns| {
        if matrix.is_row_major { [columns, 1] } else { [1, rows] }.map(|stride| stride as isize)
    };
    // As in `matrixmultiply`, `rs` and `cs` are the row stride and the column stride.
    let ([rsa, csa], [rsb, csb]) = (get_strides(a, m, k), get_strides(b, k, n));
    let columns_per_thread = n.div_ceil(thread_count);
    let compute_part = |(part_index, out): (usize, &mut [T])| {
        let (a, b) = (a.values.as_ptr(), b.values[part_index * columns_per_thread * csb as usize..].as_ptr());
        let (one, zero, columns, c) = (T::from_f64(1.0), T::from_f64(0.0), out.len() / m, out.as_mut_ptr());
        // SAFETY: the slices hold dense matrices of the asserted sizes, `b` starts at the first of this part's columns,
        // and `out` is exactly those columns.
        unsafe { T::GEMM(m, k, columns, one, a, rsa, csa, b, rsb, csb, zero, c, 1, m as isize) }
    };
    let mut parts = out.chunks_mut(columns_per_thread * m).enumerate();
    let first_part = parts.next().expect("out is not empty: checked by has_shape");
    thread::scope(|scope| {
        parts.for_each(|part| drop(scope.spawn(|| compute_part(part))));
        compute_part(first_part);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_threads_gives_the_same_bits() {
        let (m, k, n) = (37, 700, 53);
        let values: Vec<f32> = (0..k * n).map(|index| (index as f32).sin()).collect();
        for is_row_major in [false, true] {
            let compute_product = |thread_count| {
                let (a, b) = (
                    DenseMatrix { values: &values[..m * k], is_row_major },
                    DenseMatrix { values: &values[..], is_row_major },
                );
                let mut out = vec![0.0; m * n];
                multiply_with_threads(thread_count, [m, k, n], a, b, &mut out);
                out
            };
            [2, 3, 16, 64]
                .into_iter()
                .for_each(|thread_count| assert_eq!(compute_product(thread_count), compute_product(1)));
        }
    }
}
