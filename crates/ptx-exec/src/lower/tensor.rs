//! Lowers tensor-core instructions. Only the forms whose results were compared with a GPU's are accepted.

mod accumulators;
mod matrix_moves;
mod mma;
mod wgmma;
mod wmma;

use cutape_ptx::syntax::Opcode;

use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::instrumentation::AccessKind;
use crate::ir::tensor::{
    Arithmetic, ElementType, Fragment, Layout, Product, Scope, Summation, TensorInstruction,
};
use crate::ir::{Access, AccessInfo, Instruction, VReg, VRegPair};
use crate::numeric::{FloatFormat, Rounding};

const ELEMENT_TYPES: [(&str, ElementType); 13] = {
    use ElementType::*;
    [
        (".e4m3", E4M3),
        (".e5m2", E5M2),
        (".f16", F16),
        (".bf16", BF16),
        (".tf32", TF32),
        (".f32", F32),
        (".f64", F64),
        (".s4", S4),
        (".u4", U4),
        (".s8", S8),
        (".u8", U8),
        (".s32", S32),
        (".b1", BitWord),
    ]
};

/// The dimensions in a modifier such as `.m16n8k16`.
#[derive(Clone, Copy)]
struct Shape {
    m: usize,
    n: usize,
    k: usize,
}

impl Shape {
    fn parse(modifier: &str) -> Option<Self> {
        let (m, rest) = modifier.strip_prefix(".m")?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let [m, n, k] = [m, n, k].map(|text| text.parse::<u16>().ok().map(usize::from));
        Some(Self { m: m?, n: n?, k: k? })
    }

    /// Returns the number of bits in `k` values of `element_type`.
    fn count_depth_bits(self, element_type: ElementType) -> usize {
        self.k * element_type.bits() / element_type.count_values()
    }

    /// Describes a matrix of `row_count` rows and `k` columns, in the layout of `mma`.
    fn describe_operand(self, element_type: ElementType, row_count: usize, scope: Scope) -> Fragment {
        let (column_count, tile_height) = (self.k / element_type.count_values(), row_count.min(16));
        Fragment { element_type, row_count, column_count, layout: Layout::Operand { tile_height }, scope }
    }

    fn describe_accumulator(self, element_type: ElementType, scope: Scope) -> Fragment {
        Fragment { element_type, row_count: self.m, column_count: self.n, layout: Layout::Accumulator, scope }
    }
}

fn require_form(is_supported: bool) -> LowerResult {
    if is_supported { Ok(()) } else { Err(UNSUPPORTED_FORM.into()) }
}

fn get_register_type(fragment: Fragment) -> Ty {
    match fragment.element_type {
        ElementType::F64 => Ty::Float(FloatFormat::F64),
        ElementType::F32 => Ty::Float(FloatFormat::F32),
        _ => Ty::U32,
    }
}

impl Lowering<'_> {
    pub(super) fn lower_tensor(&mut self, opcode: Opcode) -> LowerResult {
        self.require_modifiers(&[".sync"])?;
        // Before PTX 6.3, `wmma` is aligned without the modifier.
        self.modifiers.take(".aligned");
        let scope = if opcode == Opcode::Wgmma { Scope::Warpgroup } else { Scope::Warp };
        self.emit_tensor(TensorInstruction::Converge(scope), &[], &[]);
        match opcode {
            Opcode::Mma => self.lower_mma(),
            Opcode::Wmma => self.lower_wmma(),
            Opcode::Wgmma => self.lower_wgmma(),
            Opcode::Movmatrix => self.lower_movmatrix(),
            _ => self.lower_matrix_transfer(opcode),
        }
    }

    fn emit_tensor(&mut self, instruction: TensorInstruction, reads: &[VReg], writes: &[VReg]) {
        self.emit(Instruction::Tensor(instruction), reads, writes);
    }

    /// Emits a load in which each word is an element, for the check of unwritten bytes.
    fn emit_word_loads(&mut self, (base, access): (VRegPair, Access), words: &[VReg]) {
        self.emit(Instruction::Load(AccessInfo::new(access, AccessKind::Read, words.len())), &base, words);
    }

    fn require_modifiers(&mut self, names: &[&str]) -> LowerResult {
        require_form(names.iter().all(|name| self.modifiers.take(name)))
    }

    fn take_shape(&mut self) -> LowerResult<Shape> {
        self.modifiers.take_with(Shape::parse).ok_or_else(|| UNSUPPORTED_FORM.into())
    }

    fn take_element_type(&mut self) -> LowerResult<ElementType> {
        self.modifiers.require_choice(&ELEMENT_TYPES)
    }

    fn take_element_types(&mut self) -> LowerResult<[ElementType; 3]> {
        Ok([self.take_element_type()?, self.take_element_type()?, self.take_element_type()?])
    }

    /// Takes `.row` or `.col`, and returns true for `.row`.
    fn take_is_row_major(&mut self) -> LowerResult<bool> {
        self.modifiers.require_choice(&[(".row", true), (".col", false)])
    }

    /// Checks that the types of D, A and B can be combined, and takes the modifiers of their arithmetic.
    /// `summation` applies if they are floating-point types.
    fn take_arithmetic(
        &mut self,
        [d, a, b]: [ElementType; 3],
        summation: Summation,
    ) -> LowerResult<Arithmetic> {
        use ElementType::*;
        Ok(match (d, a, b) {
            (F16 | F32, F16, F16)
            | (F32, BF16, BF16)
            | (F32, TF32, TF32)
            | (F16 | F32, E4M3 | E5M2, E4M3 | E5M2) => Arithmetic::Float { summation, is_negated: false },
            (F64, F64, F64) => {
                let rounding = self.modifiers.take_rounding().unwrap_or(Rounding::Nearest);
                require_form(rounding != Rounding::NearestAway)?;
                Arithmetic::Double(rounding)
            }
            (S32, S8 | U8, S8 | U8) | (S32, S4 | U4, S4 | U4) => {
                Arithmetic::Integer { is_saturating: self.modifiers.take(".satfinite") }
            }
            (S32, BitWord, BitWord) if self.modifiers.take(".popc") => Arithmetic::CountBits {
                is_xor: self.modifiers.require_choice(&[(".xor", true), (".and", false)])?,
            },
            _ => return Err(UNSUPPORTED_FORM.into()),
        })
    }

    /// Returns the registers of the vector operand `index`, which holds `fragment`.
    fn resolve_fragment_source(&mut self, index: usize, fragment: Fragment) -> LowerResult<Vec<VReg>> {
        let (ty, mut vregs) = (get_register_type(fragment), Vec::new());
        for element in
            self.split_elements(self.get_operand(index)?, fragment.count_words() / ty.count_words())?
        {
            vregs.extend(self.resolve_source_words(&element, ty)?);
        }
        Ok(vregs)
    }

    fn resolve_fragment_destination(&mut self, index: usize, fragment: Fragment) -> LowerResult<Vec<VReg>> {
        let (ty, mut vregs) = (get_register_type(fragment), Vec::new());
        for element in
            self.split_elements(self.get_operand(index)?, fragment.count_words() / ty.count_words())?
        {
            vregs.extend(self.resolve_destination(&element, ty)?);
        }
        Ok(vregs)
    }

    /// Resolves the metadata operand `index` and the selector after it, for a sparse A of `shape`.
    fn resolve_metadata(&mut self, index: usize, shape: Shape, a: Fragment) -> LowerResult<(Fragment, VReg)> {
        // Four bits select 32 bits out of 64 or, for narrower types, 16 bits out of 32.
        let is_row_per_thread = a.element_type.bits() < 16;
        let column_count = shape.count_depth_bits(a.element_type) / if is_row_per_thread { 32 } else { 64 };
        let selector_count = 16 / column_count as u64;
        let selector = (self.get_integer_operand(index + 1).filter(|selector| *selector < selector_count))
            .ok_or_else(|| format!("the sparsity selector must be a constant below {selector_count}"))?;
        let layout = Layout::Metadata { selector: selector as usize, is_row_per_thread };
        let [metadata, _] = self.resolve_source(self.get_operand(index)?, Ty::U32)?;
        Ok((Fragment { element_type: ElementType::U4, column_count, layout, ..a }, metadata))
    }

    /// Emits `product`, whose D is the first operand.
    fn emit_product(&mut self, product: Product, reads: &[VReg]) -> LowerResult {
        let writes = self.resolve_fragment_destination(0, product.d)?;
        self.emit_tensor(TensorInstruction::Product(product.into()), reads, &writes);
        Ok(())
    }
}
