//! D = epilogue(alpha · A · B + beta · C), the general form of gemv and of every gemm variant.

use crate::{
    Bias, Epilogue, Fault, Matrix, Memory, Scalar,
    element::Real,
    epilogue::sum_rows,
    gemm::{DenseMatrix, multiply_matrices},
};

/// The precision in which a product is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticPrecision {
    Single,
    /// Single precision, with the factors first rounded to a 10-bit mantissa (TF32), as in tensor cores.
    TensorFloat,
    /// Double precision, which is also exact for 8-bit integers.
    Double,
}

#[derive(Clone, Debug)]
pub struct Product {
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub d: Matrix,
    /// Alpha is the product of these scalars.
    pub scales: Vec<Scalar>,
    pub beta: Scalar,
    pub batch_count: u64,
    pub arithmetic: ArithmeticPrecision,
    pub epilogue: Epilogue,
}

impl Product {
    /// As in the BLAS, A and B are not read if alpha is zero, nor C if beta is.
    pub fn run(&self, memory: &mut dyn Memory) -> Result<(), Fault> {
        match self.arithmetic {
            _ if self.d.row_count == 0 || self.d.column_count == 0 || self.batch_count == 0 => Ok(()),
            ArithmeticPrecision::Single | ArithmeticPrecision::TensorFloat => {
                self.run_with_precision::<f32>(memory)
            }
            ArithmeticPrecision::Double => self.run_with_precision::<f64>(memory),
        }
    }

    fn run_with_precision<T: Real>(&self, memory: &mut dyn Memory) -> Result<(), Fault> {
        let ((m, n), k, zero) = (self.d.shape(), self.a.shape().1, T::default());
        let alpha = self
            .scales
            .iter()
            .try_fold(T::from_f64(1.0), |product, scale| Ok(product * scale.load(memory)?))?;
        let beta: T = self.beta.load(memory)?;
        for batch in 0..self.batch_count {
            let destination = self.d.get_extent(batch, memory)?;
            memory.check(destination)?;
            let mut values = vec![zero; (m * n) as usize];
            if alpha != zero && k != 0 {
                let (a, b) =
                    (self.load_factor(&self.a, batch, memory)?, self.load_factor(&self.b, batch, memory)?);
                let a = DenseMatrix { values: &a[..], is_row_major: self.a.is_transposed };
                let b = DenseMatrix { values: &b[..], is_row_major: self.b.is_transposed };
                multiply_matrices([m, k, n].map(|dimension| dimension as usize), a, b, &mut values);
                values.iter_mut().for_each(|value| *value = alpha * *value);
            }
            if beta != zero {
                let c_values = self.c.load(batch, memory)?;
                values
                    .iter_mut()
                    .zip(c_values)
                    .for_each(|(value, c_value)| *value = beta.mul_add(c_value, *value));
            }
            if let Some((role @ (Bias::GradientOfA | Bias::GradientOfB), bias)) = self.epilogue.bias {
                let source = if role == Bias::GradientOfA {
                    self.a
                } else {
                    Matrix { is_transposed: !self.b.is_transposed, ..self.b }
                };
                let sums = sum_rows(&source.load::<T>(batch, memory)?, source.shape().0 as usize);
                bias.store(batch, sums, memory)?;
            }
            self.epilogue.apply(&mut values, m as usize, batch, memory)?;
            self.d.store(batch, values, memory)?;
        }
        Ok(())
    }

    fn load_factor<T: Real>(
        &self,
        matrix: &Matrix,
        batch: u64,
        memory: &mut dyn Memory,
    ) -> Result<Vec<T>, Fault> {
        let mut values: Vec<T> = matrix.load_untransposed(batch, memory)?;
        if self.arithmetic == ArithmeticPrecision::TensorFloat {
            values
                .iter_mut()
                .for_each(|value| *value = T::from_f64(to_tensor_float((*value).into() as f32).into()));
        }
        Ok(values)
    }
}

fn to_tensor_float(value: f32) -> f32 {
    let bits = value.to_bits();
    if value.is_nan() { value } else { f32::from_bits((bits + 0xfff + (bits >> 13 & 1)) & !0x1fff) }
}
