//! Lowers `mma` and `mma.sp`.

use super::{Shape, require_form};
use crate::ir::tensor::{ElementType, Fragment, Layout, Product, Scope, Summation};
use crate::lower::{LowerResult, Lowering};

fn is_supported_shape(shape: Shape, [d_type, a_type]: [ElementType; 2], is_sparse: bool) -> bool {
    use ElementType::*;
    let size = (shape.m, shape.n, shape.count_depth_bits(a_type));
    match (a_type, is_sparse) {
        (F64 | BitWord, true) => false,
        (E4M3 | E5M2, true) => size == (16, 8, 512) && d_type == F32,
        (_, true) => matches!(size, (16, 8, 256 | 512)),
        (F64, false) => matches!(size, (8, 8, 256) | (16, 8, 256 | 512 | 1024)),
        (S4 | U4 | S8 | U8 | BitWord, false) => matches!(size, (8, 8, 128) | (16, 8, 128 | 256)),
        (_, false) => matches!(size, (16, 8, 128 | 256)),
    }
}

impl Lowering<'_> {
    pub(super) fn lower_mma(&mut self) -> LowerResult {
        let is_sparse = self.modifiers.take(".sp") || self.modifiers.take(".sp::ordered_metadata");
        let (shape, are_row_major) =
            (self.take_shape()?, [self.take_is_row_major()?, self.take_is_row_major()?]);
        let [d_type, a_type, b_type] = self.take_element_types()?;
        let c_type = self.take_element_type()?;
        // `.m8n8k4` of `.f16`, and 8-bit floats, have the results of a sequence of other instructions.
        let summation = match (a_type, shape.m, shape.n, shape.k, is_sparse) {
            (ElementType::F16, 8, 8, 4, false) => Summation::Sequential,
            (ElementType::E4M3 | ElementType::E5M2, ..) => Summation::Widened,
            _ => Summation::Fused,
        };
        let arithmetic = self.take_arithmetic([d_type, a_type, b_type], summation)?;
        let stored_shape = Shape { k: shape.k >> u32::from(is_sparse), ..shape };
        let mut product = Product {
            a: stored_shape.describe_operand(a_type, shape.m, Scope::Warp),
            b: shape.describe_operand(b_type, shape.n, Scope::Warp),
            c: shape.describe_accumulator(c_type, Scope::Warp),
            d: shape.describe_accumulator(d_type, Scope::Warp),
            metadata: None,
            arithmetic,
        };
        if summation == Summation::Sequential {
            require_form(c_type == d_type || c_type == ElementType::F16)?;
            stack_quad_pairs(&mut product, are_row_major);
        } else {
            require_form(c_type == d_type && are_row_major == [true, false])?;
            require_form(is_supported_shape(shape, [d_type, a_type], is_sparse))?;
        }
        self.expect_operands(if is_sparse { 6 } else { 4 })?;
        let mut reads = Vec::new();
        for (index, fragment) in (1..).zip([product.a, product.b, product.c]) {
            reads.extend(self.resolve_fragment_source(index, fragment)?);
        }
        if is_sparse {
            let (fragment, metadata) = self.resolve_metadata(4, shape, product.a)?;
            product.metadata = Some(fragment);
            reads.push(metadata);
        }
        reads.push(self.intern_constant(1));
        self.emit_product(product, &reads)
    }
}

/// Converts an 8x8x4 `product` to the four that the pairs of quads of a warp compute.
fn stack_quad_pairs(product: &mut Product, [is_a_row_major, is_b_row_major]: [bool; 2]) {
    let stack = |fragment: &mut Fragment, layout| *fragment = Fragment { row_count: 32, layout, ..*fragment };
    stack(&mut product.a, Layout::QuadPairOperand { is_transposed: !is_a_row_major });
    stack(&mut product.b, Layout::QuadPairOperand { is_transposed: is_b_row_major });
    stack(&mut product.c, Layout::QuadPairAccumulator);
    stack(&mut product.d, Layout::QuadPairAccumulator);
}
