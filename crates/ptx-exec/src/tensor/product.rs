//! Executes a matrix product: gathers the operands from registers, accumulates, and scatters the result.

use std::sync::Arc;

use super::convergence::require_uniform_operands;
use super::layout::{Matrix, PositionTable, allocate_matrix};
use super::{float, fused_sum, integer, sequential};
use crate::FaultKind;
use crate::code::{Flow, Op, OpResult};
use crate::interpreter::{BlockState, Interpreter, RegisterView, ThreadMask};
use crate::ir::VReg;
use crate::ir::tensor::{Arithmetic, ElementType, Layout, Product, Scope, Summation};
use crate::simd::{Isa, VectorizedHandler, WARP_SIZE};

/// The matrices of the current product. The columns of `a` and `b` are indexed by K.
pub struct Workspace {
    pub a: Box<Matrix>,
    pub b: Box<Matrix>,
    /// Holds C, and then D.
    pub accumulators: Box<Matrix>,
    pub metadata: Box<Matrix>,
    /// For each stored element of a sparse A, the column of `b` that it multiplies.
    pub b_columns: Box<Matrix>,
    pub factors: [fused_sum::Factors; 2],
}

impl Default for Workspace {
    fn default() -> Self {
        let [a, b, accumulators, metadata, b_columns] = std::array::from_fn(|_| allocate_matrix());
        Self { a, b, accumulators, metadata, b_columns, factors: Default::default() }
    }
}

impl Product {
    /// Returns the position in `b` of the factor of A's stored element (`row`, `depth`), in the sum for D's
    /// element (`row`, `column`).
    #[inline(always)]
    pub(super) fn locate_b(&self, b_columns: &Matrix, row: usize, column: usize, depth: usize) -> usize {
        let b_column =
            if self.metadata.is_some() { b_columns[depth * self.a.row_count + row] as usize } else { depth };
        let first_row = if self.d.layout == Layout::QuadPairAccumulator { row / 8 * 8 } else { 0 };
        b_column * self.b.row_count + first_row + column
    }

    /// Returns the factors from `b` for `N` rows from `first_row`.
    #[inline(always)]
    pub(super) fn gather_b<T: Copy, const N: usize>(
        &self,
        b: &[T],
        b_columns: &Matrix,
        first_row: usize,
        column: usize,
        depth: usize,
    ) -> [T; N] {
        let mut factors = [b[self.locate_b(b_columns, first_row, column, depth)]; N];
        if self.metadata.is_some() {
            for (row, factor) in (first_row..).zip(&mut factors) {
                *factor = b[self.locate_b(b_columns, row, column, depth)];
            }
        }
        factors
    }

    /// Other metadata would make the GPU combine the halves of two elements of B.
    fn check_tf32_metadata(&self, workspace: &Workspace) -> Result<(), FaultKind> {
        let mut groups = workspace.metadata[..self.a.count_elements()].iter();
        groups.find(|group| ![0b0100, 0b1110].contains(*group)).map_or(Ok(()), |group| {
            let reason =
                format!("sparsity metadata {group:#06b} is invalid: `.tf32` allows 0b0100 and 0b1110");
            Err(FaultKind::IllegalInstruction { reason })
        })
    }

    /// Converts the 4-bit groups in `metadata` to the column of B for each stored element of A.
    fn decode_metadata(&self, metadata: &Matrix, b_columns: &mut Matrix) {
        let row_count = self.a.row_count;
        for (depth, columns) in b_columns.chunks_mut(row_count).take(self.a.column_count).enumerate() {
            for (row, column) in columns.iter_mut().enumerate() {
                // Each 2-bit index selects one unit out of a group of four.
                let locate_unit = |unit: usize| {
                    unit as u32 / 2 * 4 + (metadata[unit / 2 * row_count + row] >> (unit % 2 * 2) & 3)
                };
                *column = match self.a.element_type {
                    ElementType::TF32 => locate_unit(2 * depth) / 2,
                    ElementType::S4 | ElementType::U4 => locate_unit(depth / 2) * 2 + depth as u32 % 2,
                    _ => locate_unit(depth),
                };
            }
        }
    }
}

/// The registers that a product reads.
pub struct ProductOperands<'a> {
    pub a: &'a [VReg],
    pub b: &'a [VReg],
    pub c: &'a [VReg],
    pub metadata: &'a [VReg],
    pub uses_c: VReg,
}

pub struct ProductHandler {
    product: Arc<Product>,
    pub a: PositionTable,
    pub b: PositionTable,
    pub c: PositionTable,
    pub d: PositionTable,
    pub metadata: Option<PositionTable>,
}

impl ProductHandler {
    pub fn new(product: &Arc<Product>) -> Self {
        let [a, b, c, d] = [product.a, product.b, product.c, product.d].map(PositionTable::get);
        Self { product: product.clone(), a, b, c, d, metadata: product.metadata.map(PositionTable::get) }
    }

    pub fn split_operands<'a>(&self, op: &'a Op) -> ProductOperands<'a> {
        let (a, rest) = op.reads.split_at(self.a.word_count);
        let (b, rest) = rest.split_at(self.b.word_count);
        let (c, rest) = rest.split_at(self.c.word_count);
        let (metadata, rest) = rest.split_at(self.metadata.is_some().into());
        ProductOperands { a, b, c, metadata, uses_c: rest[0] }
    }

    pub fn read_operands(
        &self,
        registers: &RegisterView<'_>,
        operands: &ProductOperands<'_>,
        first_warp: usize,
        workspace: &mut Workspace,
    ) {
        if let Some(table) = &self.metadata {
            table.read_matrix(registers, operands.metadata, first_warp, &mut workspace.metadata);
            self.product.decode_metadata(&workspace.metadata, &mut workspace.b_columns);
        }
        self.a.read_matrix(registers, operands.a, first_warp, &mut workspace.a);
        self.b.read_matrix(registers, operands.b, first_warp, &mut workspace.b);
        if registers.get(operands.uses_c, first_warp * WARP_SIZE) == 0 {
            workspace.accumulators[..self.product.c.count_elements()].fill(0);
        } else {
            self.c.read_matrix(registers, operands.c, first_warp, &mut workspace.accumulators);
        }
    }
}

impl VectorizedHandler for ProductHandler {
    #[inline(always)]
    fn run(&self, _: impl Isa, interpreter: &mut Interpreter<'_>, op: &Op, active: &ThreadMask) -> OpResult {
        let BlockState { registers, tensor, .. } = &mut *interpreter.block;
        let (mut registers, workspace) = (registers.as_view(), tensor.workspace.get_or_insert_default());
        let (product, operands) = (&*self.product, self.split_operands(op));
        for first_warp in product.d.scope.iter_first_warps(active) {
            if product.d.scope == Scope::Warpgroup {
                let name = "`scale-d` of a `wgmma`";
                require_uniform_operands(&registers, &[operands.uses_c], Scope::Warpgroup, first_warp, name)?;
            }
            self.read_operands(&registers, &operands, first_warp, workspace);
            if product.a.element_type == ElementType::TF32 && product.metadata.is_some() {
                product
                    .check_tf32_metadata(workspace)
                    .map_err(|kind| kind.with_thread(first_warp * WARP_SIZE))?;
            }
            match product.arithmetic {
                Arithmetic::Float { summation: Summation::Sequential, .. } => {
                    sequential::accumulate_halves(product, workspace)
                }
                Arithmetic::Float { summation, is_negated } => {
                    float::accumulate(product, summation, is_negated, workspace)
                }
                Arithmetic::Double(rounding) => sequential::accumulate_doubles(product, rounding, workspace),
                Arithmetic::Integer { is_saturating } => {
                    integer::accumulate(product, is_saturating, workspace)
                }
                Arithmetic::CountBits { is_xor } => {
                    integer::accumulate_bit_counts(product, is_xor, workspace)
                }
            }
            self.d.write_matrix(&mut registers, &op.writes, first_warp, &workspace.accumulators);
        }
        Ok(Flow::Next)
    }
}
