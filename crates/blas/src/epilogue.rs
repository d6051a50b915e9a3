//! The cuBLASLt epilogue: the bias and activation that are applied to a product before it is stored.

use std::f64::consts::FRAC_2_PI;

use crate::{Fault, Matrix, Memory, element::Real};

/// The role of the bias vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bias {
    /// The vector is added to each column of the result.
    Added,
    /// The vector receives the sum of the result's columns.
    Gradient,
    /// The vector receives the sum of A's columns.
    GradientOfA,
    /// The vector receives the sum of B's rows.
    GradientOfB,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Relu,
    Gelu,
    /// `ReluGradient` and `GeluGradient` multiply by the derivative at the values of [`Epilogue::auxiliary`].
    ReluGradient,
    GeluGradient,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue {
    pub bias: Option<(Bias, Matrix)>,
    pub activation: Option<Activation>,
    /// The activation's input. For ReLU it is a mask with one bit per element, and each column is padded to
    /// whole bytes.
    pub auxiliary: Option<Matrix>,
}

/// Returns the sum of each row of the column-major matrix `values`.
pub fn sum_rows<T: Real>(values: &[T], row_count: usize) -> Vec<T> {
    let mut sums = vec![0.0; row_count];
    for column in values.chunks(row_count) {
        sums.iter_mut().zip(column).for_each(|(sum, value)| *sum += (*value).into());
    }
    sums.into_iter().map(T::from_f64).collect()
}

/// Returns the tanh approximation of GELU at `x`, and its derivative.
fn compute_gelu(x: f64) -> (f64, f64) {
    const CUBIC_COEFFICIENT: f64 = 0.044_715;
    let tanh = (FRAC_2_PI.sqrt() * (x + CUBIC_COEFFICIENT * x * x * x)).tanh();
    let slope = FRAC_2_PI.sqrt() * (1.0 + 3.0 * CUBIC_COEFFICIENT * x * x);
    (0.5 * x * (1.0 + tanh), 0.5 * (1.0 + tanh) + 0.5 * x * (1.0 - tanh * tanh) * slope)
}

impl Epilogue {
    pub(crate) fn apply<T: Real>(
        &self,
        values: &mut [T],
        row_count: usize,
        batch: u64,
        memory: &mut dyn Memory,
    ) -> Result<(), Fault> {
        let zero = T::default();
        if let Some((Bias::Added, bias)) = self.bias {
            let bias: Vec<T> = bias.load(batch, memory)?;
            values.iter_mut().zip(bias.iter().cycle()).for_each(|(value, bias)| *value = *value + *bias);
        }
        match (self.activation, self.auxiliary) {
            (Some(Activation::Relu), Some(mask)) => {
                let pack_mask_byte = |values: &[T]| {
                    values.iter().rev().fold(0, |bits, value| bits << 1 | u8::from(*value >= zero))
                };
                let bytes = values
                    .chunks(row_count)
                    .flat_map(|column| column.chunks(8).map(pack_mask_byte))
                    .collect();
                let extent = mask.get_extent(batch, memory)?;
                memory.write(extent, bytes)?;
            }
            (Some(Activation::Gelu), Some(inputs)) => inputs.store(batch, values.to_vec(), memory)?,
            (Some(Activation::ReluGradient), Some(mask)) => {
                let extent = mask.get_extent(batch, memory)?;
                for (column, bytes) in
                    values.chunks_mut(row_count).zip(memory.read(extent)?.chunks(row_count.div_ceil(8)))
                {
                    let masked_out =
                        column.iter_mut().enumerate().filter(|(row, _)| bytes[row / 8] >> (row % 8) & 1 == 0);
                    masked_out.for_each(|(_, value)| *value = zero);
                }
            }
            (Some(Activation::GeluGradient), Some(inputs)) => {
                for (value, input) in values.iter_mut().zip(inputs.load::<T>(batch, memory)?) {
                    *value = *value * T::from_f64(compute_gelu(input.into()).1);
                }
            }
            _ => {}
        }
        match self.activation {
            Some(Activation::Relu) => {
                values.iter_mut().filter(|value| **value < zero).for_each(|value| *value = zero)
            }
            Some(Activation::Gelu) => {
                values.iter_mut().for_each(|value| *value = T::from_f64(compute_gelu((*value).into()).0))
            }
            _ => {}
        }
        match self.bias {
            Some((Bias::Gradient, bias)) => bias.store(batch, sum_rows(values, row_count), memory),
            _ => Ok(()),
        }
    }
}
