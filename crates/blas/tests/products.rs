//! A product accesses exactly the elements of its operands, and its result matches the mathematical
//! definition.

use std::collections::BTreeSet;

use cutape_blas::{
    ArithmeticPrecision, BatchLayout, Element, Epilogue, Extent, Fault, Matrix, Memory, Product, Scalar,
};
use proptest::{prelude::*, test_runner::RngSeed};

/// A memory of floats that records the indices of the elements that are read and written.
#[derive(Default)]
struct MockMemory {
    values: Vec<f32>,
    read: BTreeSet<usize>,
    written: BTreeSet<usize>,
}

fn list_element_indices(
    Extent { address, run_size, run_count, pitch, .. }: Extent,
) -> impl Iterator<Item = usize> {
    (0..run_count).flat_map(move |index| {
        (0..run_size / 4).map(move |element| ((address + index * pitch) / 4 + element) as usize)
    })
}

impl Memory for MockMemory {
    fn read(&mut self, extent: Extent) -> Result<Vec<u8>, Fault> {
        self.read.extend(list_element_indices(extent));
        Ok(list_element_indices(extent).flat_map(|index| self.values[index].to_le_bytes()).collect())
    }

    fn write(&mut self, extent: Extent, bytes: Vec<u8>) -> Result<(), Fault> {
        self.written.extend(list_element_indices(extent));
        list_element_indices(extent)
            .zip(bytes.as_chunks().0)
            .for_each(|(index, bytes)| self.values[index] = f32::from_le_bytes(*bytes));
        Ok(())
    }

    fn check(&mut self, _: Extent) -> Result<(), Fault> {
        Ok(())
    }
}

fn get_element_index(matrix: &Matrix, batch: u64, row: u64, column: u64) -> usize {
    let (row, column) = if matrix.is_transposed { (column, row) } else { (row, column) };
    (matrix.address / 4 + batch * 500 + column * matrix.leading_dimension as u64 + row) as usize
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_product_matches_its_definition(
        [m, n, k] in [1..20_u64, 1..20, 0..20],
        layouts in [(any::<bool>(), 0..3_u64), (any::<bool>(), 0..3), (any::<bool>(), 0..3), (any::<bool>(), 0..3)],
        [alpha, beta] in [-2..3_i8, -2..3],
        batch_count in 0..3_u64,
    ) {
        let [a, b, c, d] = [(0, m, k), (1, k, n), (2, m, n), (3, m, n)].map(|(operand_index, rows, columns)| {
            let (is_transposed, padding) = layouts[operand_index];
            let (rows, columns) = if is_transposed { (columns, rows) } else { (rows, columns) };
            let (address, leading_dimension, batch_layout) = (4000 * operand_index as u64, (rows + padding) as i64, BatchLayout::Strided(500));
            Matrix { name: "", address, element: Element::F32, row_count: rows, column_count: columns, leading_dimension, batch_layout, is_transposed }
        });
        let mut memory = MockMemory { values: (0..4000).map(|index| (index * 37 % 11 - 5) as f32).collect(), ..MockMemory::default() };
        let mut expected = MockMemory { values: memory.values.clone(), ..MockMemory::default() };
        for (batch, row, column) in (0..batch_count * m * n).map(|index| (index / (m * n), index % m, index / m % n)) {
            let mut read = |matrix, row, column| {
                expected.read.insert(get_element_index(matrix, batch, row, column));
                expected.values[get_element_index(matrix, batch, row, column)]
            };
            let sum: f32 = (0..k).filter(|_| alpha != 0).map(|index| read(&a, row, index) * read(&b, index, column)).sum();
            let c_value = if beta == 0 { 0.0 } else { read(&c, row, column) };
            expected.values[get_element_index(&d, batch, row, column)] = f32::from(alpha) * sum + f32::from(beta) * c_value;
            expected.written.insert(get_element_index(&d, batch, row, column));
        }

        let (scales, beta) = (vec![Scalar::Immediate(alpha.into())], Scalar::Immediate(beta.into()));
        let (arithmetic, epilogue) = (ArithmeticPrecision::Single, Epilogue::default());
        Product { a, b, c, d, scales, beta, batch_count, arithmetic, epilogue }.run(&mut memory).unwrap();
        prop_assert_eq!((memory.read, memory.written), (expected.read, expected.written));
        prop_assert_eq!(memory.values, expected.values);
    }
}
