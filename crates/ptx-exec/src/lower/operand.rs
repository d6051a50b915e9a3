//! Resolves operands to the virtual registers that they read or write.

use super::modifiers::{CACHE_HINT, Ty};
use super::{LowerResult, Lowering};
use crate::ir::{BitOp, Instruction, LogicOp, ScalarOp, VReg, VRegPair};
use crate::numeric::{FloatFormat, IntType};
use cutape_ptx::syntax::{self, Constant, Operand, Symbol};

const INVALID_OPERAND: &str = "an operand has the wrong kind or width";
const INVALID_OPERAND_COUNT: &str = "this number of operands is not implemented";

pub fn count_words(ty: syntax::Type) -> usize {
    usize::from(ty.size).div_ceil(4)
}

/// Zero-extends a 32-bit register to a register pair.
pub fn widen_to_pair(vreg: VReg) -> VRegPair {
    [vreg, VReg::ZERO]
}

fn encode_literal(constant: Constant, ty: Ty) -> LowerResult<u64> {
    Ok(match (constant, ty, constant.as_integer()) {
        (_, Ty::Predicate, Some(value)) => (value != 0).into(),
        (_, Ty::Int(_) | Ty::IntPair(_), Some(value)) => value,
        (Constant::F32(bits), ..) if ty.bits() == 32 => bits.into(),
        (Constant::F64(bits), ..) if ty.bits() == 64 => bits,
        (_, Ty::Float(FloatFormat::F32), _) | (_, Ty::U32, None) => {
            (constant.to_f64() as f32).to_bits().into()
        }
        (_, Ty::Float(FloatFormat::F64), _) => constant.to_f64().to_bits(),
        _ => return Err(INVALID_OPERAND.into()),
    })
}

impl<'m> Lowering<'m> {
    pub(super) fn get_operand(&self, index: usize) -> LowerResult<&'m Operand> {
        self.operands.get(index).ok_or_else(|| INVALID_OPERAND_COUNT.into())
    }

    pub(super) fn get_integer_operand(&self, index: usize) -> Option<u64> {
        if let Operand::Constant(constant) = self.operands.get(index)? { constant.as_integer() } else { None }
    }

    pub(super) fn expect_operands(&mut self, count: usize) -> LowerResult {
        let count = count + usize::from(self.modifiers.take(CACHE_HINT));
        if self.operands.len() == count { Ok(()) } else { Err(INVALID_OPERAND_COUNT.into()) }
    }

    /// Returns the virtual registers of each element of a PTX register, or only of the element that its
    /// selector names.
    fn get_element_vregs(&self, operand: &Operand) -> Option<Vec<Vec<VReg>>> {
        let (index, selected_lane) = match operand {
            Operand::Symbol(Symbol::Register(index)) => (*index, None),
            Operand::Part { register, selector } => {
                let names = [".x", ".y", ".z", ".w", ".r", ".g", ".b", ".a"];
                (*register, Some(names.iter().position(|name| *name == &**selector)? % 4))
            }
            _ => return None,
        };
        let (register, first) = (self.function.registers[index], self.scope.registers[index]);
        let width = count_words(register.ty);
        let lanes = (0..register.lane_count.into())
            .filter(|lane| selected_lane.is_none_or(|selected_lane| selected_lane == *lane));
        Some(
            lanes
                .map(|lane| (0..width).map(|word| VReg::new(first + lane * width + word, true)).collect())
                .collect(),
        )
    }

    /// Returns the virtual registers of a scalar PTX register.
    pub(super) fn get_register_vregs(&self, operand: &Operand) -> Option<Vec<VReg>> {
        self.get_element_vregs(operand).filter(|elements| elements.len() == 1)?.pop()
    }

    /// Splits a vector operand into `count` element operands. A scalar operand is its own only element.
    pub(super) fn split_elements(&self, operand: &Operand, count: usize) -> LowerResult<Vec<Operand>> {
        let elements = match operand {
            Operand::Vector(elements) => elements.clone(),
            Operand::Symbol(Symbol::Register(register)) if count > 1 => {
                let select_element =
                    |selector: &&str| Operand::Part { register: *register, selector: (*selector).into() };
                [".x", ".y", ".z", ".w"].iter().take(count).map(select_element).collect()
            }
            _ => vec![operand.clone()],
        };
        if elements.len() == count { Ok(elements) } else { Err(INVALID_OPERAND.into()) }
    }

    /// Returns the `ty.count_words()` registers that hold the value of `operand`.
    pub(super) fn resolve_source_words(&mut self, operand: &Operand, ty: Ty) -> LowerResult<Vec<VReg>> {
        let mut vregs = match operand {
            Operand::Constant(constant) => self.intern_constant_pair(encode_literal(*constant, ty)?).into(),
            Operand::Special(name) => self.resolve_special_register(name)?.into(),
            Operand::Not(inner) if ty == Ty::Predicate => {
                let operands = [self.resolve_source(inner, ty)?, self.intern_constant_pair(1)];
                self.emit_compute(LogicOp::Not.on_predicates(), ty, &operands).into()
            }
            Operand::Symbol(Symbol::Register(_)) | Operand::Part { .. } => {
                self.get_register_vregs(operand).ok_or(INVALID_OPERAND)?
            }
            Operand::Symbol(symbol) => self.resolve_symbol_address(*symbol, 0, ty)?.into(),
            Operand::Offset(symbol, offset) => self.resolve_symbol_address(*symbol, *offset, ty)?.into(),
            _ => Vec::new(),
        };
        vregs.truncate(ty.count_words());
        if vregs.len() == ty.count_words() { Ok(vregs) } else { Err(INVALID_OPERAND.into()) }
    }

    pub(super) fn resolve_source(&mut self, operand: &Operand, ty: Ty) -> LowerResult<VRegPair> {
        let vregs = self.resolve_source_words(operand, ty)?;
        Ok([vregs[0], vregs.get(1).copied().unwrap_or_default()])
    }

    /// Resolves every operand except the first, with the given `types`.
    pub(super) fn resolve_sources(&mut self, types: &[Ty]) -> LowerResult<Vec<VRegPair>> {
        self.expect_operands(types.len() + 1)?;
        self.operands[1..].iter().zip(types).map(|(operand, ty)| self.resolve_source(operand, *ty)).collect()
    }

    /// Returns the `ty.count_words()` registers that a write to `operand` modifies.
    pub(super) fn resolve_destination(&mut self, operand: &Operand, ty: Ty) -> LowerResult<Vec<VReg>> {
        if *operand == Operand::Sink {
            return Ok((0..ty.count_words()).map(|_| self.new_temporary()).collect());
        }
        Ok(self
            .get_register_vregs(operand)
            .and_then(|vregs| Some(vregs.get(..ty.count_words())?.to_vec()))
            .ok_or(INVALID_OPERAND)?)
    }

    /// Returns the destination operand, and the second destination of the form `d|p` if there is one.
    pub(super) fn split_destinations(&self) -> LowerResult<(&'m Operand, Option<&'m Operand>)> {
        Ok(match self.get_operand(0)? {
            Operand::Pair(pair) => (&pair[0], Some(&pair[1])),
            single => (single, None),
        })
    }

    pub(super) fn emit_write(&mut self, operand: &Operand, ty: Ty, value: &[VReg]) -> LowerResult {
        let vregs = self.resolve_destination(operand, ty)?;
        self.emit_copy(&vregs, value);
        Ok(())
    }

    /// Extends a 32-bit value of type `ty` to the high word of `operand`, if `operand` is a 64-bit register.
    pub(super) fn emit_high_word(&mut self, operand: &Operand, ty: Ty) {
        let Some(&[low, high]) =
            self.get_register_vregs(operand).filter(|_| ty.count_words() == 1).as_deref()
        else {
            return;
        };
        if matches!(ty, Ty::Int(IntType { signed: true, .. })) {
            let reads = [low, self.intern_constant(31)].map(widen_to_pair);
            let shift = Instruction::Scalar(ScalarOp::Bits(BitOp::ShiftRight, IntType::S32));
            self.emit(shift, reads.as_flattened(), &[high]);
        } else {
            self.emit_copy(&[high], &[VReg::ZERO]);
        }
    }

    /// Extracts element `index` from the elements of width `bits` that are packed in `words`. The upper bits
    /// of the result are unspecified.
    pub(super) fn emit_unpack(&mut self, words: &[VReg], bits: u32, index: usize) -> VReg {
        let start = index as u32 * bits;
        let word = words[start as usize / 32];
        if start.is_multiple_of(32) {
            return word;
        }
        let shift = self.intern_constant(start % 32);
        self.emit_compute(
            ScalarOp::Bits(BitOp::ShiftRight, IntType::U32),
            Ty::U32,
            &[widen_to_pair(word), widen_to_pair(shift)],
        )[0]
    }

    /// Packs `items` of width `bits` into words, with the first item in the lowest bits.
    pub(super) fn emit_pack(&mut self, items: &[VReg], bits: u32) -> Vec<VReg> {
        let mut words = Vec::new();
        for group in items.chunks((32 / bits).max(1) as usize) {
            let mut word = group[0];
            for (item, index) in group[1..].iter().zip(1..) {
                let operands = [word, *item, self.intern_constant(index * bits)].map(widen_to_pair);
                word = self.emit_compute(ScalarOp::Bits(BitOp::Append, IntType::U32), Ty::U32, &operands)[0];
            }
            words.push(word);
        }
        words
    }

    /// Emits a pure op on the low 16 bits of `operands` and another on their high 16 bits, and returns both
    /// results.
    pub(super) fn emit_on_halves(&mut self, operation: ScalarOp, operands: &[VRegPair]) -> [VReg; 2] {
        [0, 1].map(|half| {
            let halves: Vec<_> =
                operands.iter().map(|operand| widen_to_pair(self.emit_unpack(operand, 16, half))).collect();
            self.emit_compute(operation.clone(), Ty::U32, &halves)[0]
        })
    }

    /// Emits an assignment like `emit_assign`, once per element if `ty` is a packed pair.
    pub(super) fn emit_elementwise(
        &mut self,
        operation: ScalarOp,
        ty: Ty,
        operands: &[VRegPair],
    ) -> LowerResult {
        if !ty.is_pair() {
            return self.emit_assign(operation, ty, operands);
        }
        let halves = self.emit_on_halves(operation, operands);
        let word = self.emit_pack(&halves, 16);
        self.emit_write(self.get_operand(0)?, ty, &word)
    }
}
