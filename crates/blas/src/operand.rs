//! The memory layout of operands, and functions that load and store them.

use crate::{Element, element::Real};

/// A strided range of memory: `run_count` runs of `run_size` bytes each, which start `pitch` bytes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The name of the argument.
    pub operand: &'static str,
    pub address: u64,
    pub alignment: u64,
    pub run_size: u64,
    pub run_count: u64,
    pub pitch: u64,
}

/// The error of a failed access. The [`Memory`] implementation records the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

/// The memory that contains the operands. The bytes of an access are the concatenated runs of `extent`.
pub trait Memory {
    fn read(&mut self, extent: Extent) -> Result<Vec<u8>, Fault>;
    fn write(&mut self, extent: Extent, bytes: Vec<u8>) -> Result<(), Fault>;
    /// Returns the error that `write` would return, without accessing memory.
    fn check(&mut self, extent: Extent) -> Result<(), Fault>;
}

/// How the address of each matrix in a batch is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchLayout {
    /// Consecutive matrices are this many elements apart.
    Strided(i64),
    /// [`Matrix::address`] points to an array of the addresses of the matrices.
    PointerArray,
}

/// A column-major matrix, or a batch of such matrices.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub name: &'static str,
    pub address: u64,
    pub element: Element,
    pub row_count: u64,
    pub column_count: u64,
    /// The distance between columns, in elements. If it is negative, the last column is at `address`.
    pub leading_dimension: i64,
    pub batch_layout: BatchLayout,
    /// Whether the operation uses the transpose of what is stored.
    pub is_transposed: bool,
}

impl Extent {
    pub fn contiguous(operand: &'static str, address: u64, alignment: u64, len: u64) -> Self {
        Self { operand, address, alignment, run_size: len, run_count: 1, pitch: len }
    }
}

impl Matrix {
    /// Returns a column vector of `len` elements that are `increment` elements apart.
    pub fn vector(name: &'static str, address: u64, element: Element, len: u64, increment: i64) -> Self {
        let batches = BatchLayout::Strided(0);
        Self {
            name,
            address,
            element,
            row_count: 1,
            column_count: len,
            leading_dimension: increment,
            batch_layout: batches,
            is_transposed: true,
        }
    }

    /// The row count and column count, after any transposition.
    pub fn shape(&self) -> (u64, u64) {
        if self.is_transposed {
            (self.column_count, self.row_count)
        } else {
            (self.row_count, self.column_count)
        }
    }

    pub(crate) fn get_extent(&self, batch: u64, memory: &mut dyn Memory) -> Result<Extent, Fault> {
        let size = self.element.size();
        let address = match self.batch_layout {
            BatchLayout::Strided(stride) => {
                self.address.wrapping_add((stride as u64).wrapping_mul(batch * size))
            }
            BatchLayout::PointerArray => {
                let entry =
                    memory.read(Extent::contiguous(self.name, self.address.wrapping_add(8 * batch), 8, 8))?;
                u64::from_le_bytes(entry.try_into().expect("Memory::read returns the 8 bytes of the extent"))
            }
        };
        let (run, pitch) =
            (self.row_count.saturating_mul(size), self.leading_dimension.unsigned_abs().saturating_mul(size));
        Ok(match run == pitch {
            true => Extent::contiguous(self.name, address, size, run.saturating_mul(self.column_count)),
            false => Extent {
                operand: self.name,
                address,
                alignment: size,
                run_size: run,
                run_count: self.column_count,
                pitch,
            },
        })
    }

    /// Loads matrix `batch` in column-major order, ignoring `is_transposed`.
    pub(crate) fn load_untransposed<T: Real>(
        &self,
        batch: u64,
        memory: &mut dyn Memory,
    ) -> Result<Vec<T>, Fault> {
        let extent = self.get_extent(batch, memory)?;
        Ok(self.reorder_columns(self.element.decode(&memory.read(extent)?)))
    }

    /// Loads matrix `batch` in column-major order, after any transposition.
    pub(crate) fn load<T: Real>(&self, batch: u64, memory: &mut dyn Memory) -> Result<Vec<T>, Fault> {
        let stored = self.load_untransposed(batch, memory)?;
        Ok(if self.is_transposed { transpose(stored, self.row_count) } else { stored })
    }

    pub(crate) fn store<T: Real>(
        &self,
        batch: u64,
        values: Vec<T>,
        memory: &mut dyn Memory,
    ) -> Result<(), Fault> {
        let stored = if self.is_transposed { transpose(values, self.column_count) } else { values };
        let extent = self.get_extent(batch, memory)?;
        memory.write(extent, self.element.encode(&self.reorder_columns(stored)))
    }

    /// Reverses the order of the columns if `leading_dimension` is negative.
    fn reorder_columns<T: Real>(&self, values: Vec<T>) -> Vec<T> {
        match self.leading_dimension < 0 && !values.is_empty() {
            true => values.chunks(self.row_count as usize).rev().flatten().copied().collect(),
            false => values,
        }
    }
}

fn transpose<T: Real>(values: Vec<T>, rows: u64) -> Vec<T> {
    let rows = rows as usize;
    if rows == 1 || rows >= values.len() {
        return values;
    }
    (0..rows).flat_map(|row| values[row..].iter().step_by(rows).copied()).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Immediate(f64),
    /// A value in device memory, which is read when the operation runs.
    InMemory {
        name: &'static str,
        address: u64,
        element: Element,
    },
}

impl Scalar {
    pub(crate) fn load<T: Real>(self, memory: &mut dyn Memory) -> Result<T, Fault> {
        match self {
            Self::Immediate(value) => Ok(T::from_f64(value)),
            Self::InMemory { name, address, element } => {
                Ok(Matrix::vector(name, address, element, 1, 1).load(0, memory)?[0])
            }
        }
    }
}
