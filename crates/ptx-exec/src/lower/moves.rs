//! Lowers `mov`, `cvta` and `isspacep`.

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{Conversion, IntegerOp, LogicOp, ScalarOp, VReg};
use crate::memory::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use crate::numeric::IntType;
use crate::numeric::ordering::{EQUAL, GREATER, LESS};
use cutape_ptx::syntax::{Operand, Space, Symbol};

impl Lowering<'_> {
    /// Packs the `count` elements of `operand` into consecutive words.
    pub(super) fn gather_elements(
        &mut self,
        operand: &Operand,
        ty: Ty,
        count: usize,
    ) -> LowerResult<Vec<VReg>> {
        let mut items = Vec::new();
        for element in self.split_elements(operand, count)? {
            items.extend(self.resolve_source_words(&element, ty)?);
        }
        Ok(self.emit_pack(&items, ty.bits()))
    }

    /// Unpacks `words` into the `count` elements of `operand`. An element narrower than a word is extended.
    pub(super) fn scatter_elements(
        &mut self,
        words: &[VReg],
        operand: &Operand,
        ty: Ty,
        count: usize,
    ) -> LowerResult {
        for (index, element) in self.split_elements(operand, count)?.iter().enumerate() {
            if ty.bits() >= 32 {
                self.emit_write(element, ty, &words[index * ty.count_words()..])?;
            } else {
                let item = self.emit_unpack(words, ty.bits(), index);
                let int = if let Ty::Int(int) = ty { int } else { IntType::U16 };
                let item = self.emit_compute(Conversion::Extend(int).into(), Ty::U32, &[[item, VReg::ZERO]]);
                self.emit_write(element, ty, &item)?;
            }
            self.emit_high_word(element, ty);
        }
        Ok(())
    }

    fn count_elements(&self, operand: &Operand) -> usize {
        match operand {
            Operand::Vector(elements) => elements.len(),
            Operand::Symbol(Symbol::Register(index)) => self.function.registers[*index].lane_count.into(),
            _ => 1,
        }
    }

    pub(super) fn lower_move(&mut self) -> LowerResult {
        let (count, ty) = (self.modifiers.take_vector_len(), self.modifiers.take_any_type()?);
        self.expect_operands(2)?;
        let (to, from) = (self.get_operand(0)?, self.get_operand(1)?);
        // Without `.v2` or `.v4`, the bits of the type are divided among the elements of a vector operand.
        let get_layout = |length: usize| match (count, length) {
            (1, 2 | 4) if ty.bits() >= 8 * length as u32 => {
                (Ty::Int(IntType { bits: ty.bits() / length as u32, signed: false }), length)
            }
            _ => (ty, count),
        };
        let ((target, target_count), (source, source_count)) =
            (get_layout(self.count_elements(to)), get_layout(self.count_elements(from)));
        let mut words = self.gather_elements(from, source, source_count)?;
        if target_count == 1 {
            return self.emit_write(&self.split_elements(to, 1)?[0], ty, &words);
        }
        // The source and the destination may overlap, so the source is copied to temporaries first.
        for word in &mut words {
            let copy = self.new_temporary();
            self.emit_copy(&[copy], &[*word]);
            *word = copy;
        }
        self.scatter_elements(&words, to, target, target_count)
    }

    /// Takes the address space modifier. Returns the space and the high word of its generic addresses, which
    /// is `None` for global memory.
    fn take_address_window(&mut self) -> LowerResult<(Space, Option<u32>)> {
        let space = self.modifiers.take_space().ok_or(UNSUPPORTED_FORM)?;
        let windows =
            [(Space::Shared, SHARED_WINDOW), (Space::Local, LOCAL_WINDOW), (Space::Param, PARAM_WINDOW)];
        Ok((
            space,
            windows.into_iter().find(|(window_space, _)| *window_space == space).map(|(_, window)| window),
        ))
    }

    pub(super) fn lower_cvta(&mut self) -> LowerResult {
        let (is_from_generic, (space, window)) = (self.modifiers.take(".to"), self.take_address_window()?);
        if self.modifiers.take_type()?.bits() != 64 {
            return Err("only 64-bit addresses are implemented".into());
        }
        let [low, high] = self.resolve_sources(&[Ty::U64])?[0];
        let high = match window.filter(|_| space != Space::Param) {
            None => high,
            Some(_) if is_from_generic => VReg::ZERO,
            Some(window) => self.intern_constant(window),
        };
        self.emit_write(self.get_operand(0)?, Ty::U64, &[low, high])
    }

    pub(super) fn lower_isspacep(&mut self) -> LowerResult {
        let (space, window) = self.take_address_window()?;
        if space == Space::Const {
            return Err("constant addresses cannot be distinguished from global addresses".into());
        }
        let [low, high] = self.resolve_sources(&[Ty::U64])?[0];
        let mut compare_window = |condition, window| {
            let operands = [high, self.intern_constant(window)].map(widen_to_pair);
            self.emit_compute(
                ScalarOp::Integer(IntegerOp::Compare(condition), IntType::U32),
                Ty::Predicate,
                &operands,
            )
        };
        let mut result = match window {
            Some(window) => compare_window(EQUAL, window),
            None => {
                let is_outside =
                    [SHARED_WINDOW, LOCAL_WINDOW].map(|window| compare_window(LESS | GREATER, window));
                self.emit_compute(LogicOp::And.on_predicates(), Ty::Predicate, &is_outside)
            }
        };
        if space == Space::Shared && !self.modifiers.has_cluster_space {
            let conditions = [result, self.emit_own_rank_test(low)];
            result = self.emit_compute(LogicOp::And.on_predicates(), Ty::Predicate, &conditions);
        }
        self.emit_write(self.get_operand(0)?, Ty::Predicate, &result)
    }
}
