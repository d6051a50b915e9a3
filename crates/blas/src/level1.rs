//! BLAS level 1: operations on vectors.

use crate::{Element, Fault, Matrix, Memory, Scalar, element::Real};

/// An operation that modifies vectors in place.
#[derive(Clone, Copy, Debug)]
pub enum VectorUpdate {
    Scale { alpha: Scalar, x: Matrix },
    AddScaled { alpha: Scalar, x: Matrix, y: Matrix },
    Copy { x: Matrix, y: Matrix },
    Swap { x: Matrix, y: Matrix },
    Rotate { x: Matrix, y: Matrix, cos: Scalar, sin: Scalar },
}

impl VectorUpdate {
    pub fn run(self, memory: &mut dyn Memory) -> Result<(), Fault> {
        let (Self::Scale { x, .. }
        | Self::AddScaled { x, .. }
        | Self::Copy { x, .. }
        | Self::Swap { x, .. }
        | Self::Rotate { x, .. }) = self;
        if x.element == Element::F64 {
            self.run_with_precision::<f64>(memory)
        } else {
            self.run_with_precision::<f32>(memory)
        }
    }

    fn run_with_precision<T: Real>(self, memory: &mut dyn Memory) -> Result<(), Fault> {
        match self {
            Self::Scale { alpha, x } => {
                let alpha: T = alpha.load(memory)?;
                x.store(0, x.load::<T>(0, memory)?.into_iter().map(|x| alpha * x).collect(), memory)
            }
            Self::AddScaled { alpha, x, y } => {
                let alpha: T = alpha.load(memory)?;
                if alpha == T::default() {
                    return Ok(());
                }
                let pairs = y.load::<T>(0, memory)?.into_iter().zip(x.load(0, memory)?);
                y.store(0, pairs.map(|(y, x)| alpha.mul_add(x, y)).collect(), memory)
            }
            Self::Copy { x, y } => as_bits(y).store(0, load_bits(x, memory)?, memory),
            Self::Swap { x, y } => {
                let (old_x, old_y) = (load_bits(x, memory)?, load_bits(y, memory)?);
                as_bits(x).store(0, old_y, memory)?;
                as_bits(y).store(0, old_x, memory)
            }
            Self::Rotate { x, y, cos, sin } => {
                let (cos, sin): (T, T) = (cos.load(memory)?, sin.load(memory)?);
                let pairs = x.load::<T>(0, memory)?.into_iter().zip(y.load::<T>(0, memory)?);
                let (new_x, new_y) = pairs.map(|(x, y)| (cos * x + sin * y, cos * y - sin * x)).unzip();
                x.store::<T>(0, new_x, memory)?;
                y.store::<T>(0, new_y, memory)
            }
        }
    }
}

/// Reinterprets `F32` elements as `I32`. Programs use copy and swap to move arbitrary data, and widening a
/// float may change the bits of a NaN.
fn as_bits(vector: Matrix) -> Matrix {
    Matrix { element: if vector.element == Element::F32 { Element::I32 } else { vector.element }, ..vector }
}

fn load_bits(vector: Matrix, memory: &mut dyn Memory) -> Result<Vec<f64>, Fault> {
    as_bits(vector).load(0, memory)
}

/// An operation that reduces vectors to one number. Sums are accumulated in order, in double precision.
#[derive(Clone, Copy, Debug)]
pub enum Reduction {
    AbsoluteSum(Matrix),
    Norm(Matrix),
    Dot(Matrix, Matrix),
    /// The 1-based index of the first element with the greatest magnitude, or 0 for an empty vector.
    MaxIndex(Matrix),
    /// The 1-based index of the first element with the least magnitude, or 0 for an empty vector.
    MinIndex(Matrix),
}

impl Reduction {
    /// Returns the encoded result.
    pub fn run(self, memory: &mut dyn Memory) -> Result<Vec<u8>, Fault> {
        let (Self::AbsoluteSum(x) | Self::Norm(x) | Self::Dot(x, _) | Self::MaxIndex(x) | Self::MinIndex(x)) =
            self;
        let values: Vec<f64> = x.load(0, memory)?;
        let magnitudes = values.iter().map(|value| value.abs());
        let find_index = |select: fn(f64, f64) -> f64| {
            let extremum = magnitudes.clone().fold(f64::NAN, select);
            let index = magnitudes.clone().position(|magnitude| magnitude == extremum || extremum.is_nan());
            index.map_or(0, |index| index as i32 + 1).to_le_bytes().to_vec()
        };
        let result = match self {
            Self::MaxIndex(_) => return Ok(find_index(f64::max)),
            Self::MinIndex(_) => return Ok(find_index(f64::min)),
            Self::AbsoluteSum(_) => sum_terms(magnitudes),
            Self::Dot(_, y) => sum_terms(values.iter().zip(y.load::<f64>(0, memory)?).map(|(x, y)| x * y)),
            Self::Norm(_) => {
                // Scaling by a power of two keeps the squares in range and adds no rounding error.
                let max_magnitude = magnitudes.clone().fold(0.0, f64::max).clamp(f64::MIN_POSITIVE, f64::MAX);
                let scale = f64::from_bits(max_magnitude.to_bits() & f64::INFINITY.to_bits());
                sum_terms(magnitudes.map(|magnitude| (magnitude / scale) * (magnitude / scale))).sqrt()
                    * scale
            }
        };
        Ok(x.element.encode(&[result]))
    }
}

/// Unlike `Iterator::sum`, this starts from positive zero.
fn sum_terms(terms: impl Iterator<Item = f64>) -> f64 {
    terms.fold(0.0, |sum, term| sum + term)
}
