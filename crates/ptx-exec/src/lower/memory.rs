//! Lowers loads and stores.

use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::instrumentation::AccessKind;
use crate::ir::{Access, AccessInfo, BlockInteraction, Control, Instruction, PrologueInput, VReg, VRegPair};
use crate::memory::Addressing;
use crate::numeric::IntType;
use cutape_ptx::syntax::Operand;

const MAX_ACCESS_BYTES: u32 = 32;

impl Access {
    pub(super) fn may_be_global(self) -> bool {
        matches!(self.addressing, Addressing::Generic | Addressing::Global)
    }
}

impl Lowering<'_> {
    /// Takes the type and vector modifiers. Returns the element type, the element count and the total size in
    /// bytes.
    pub(super) fn take_access_type(&mut self) -> LowerResult<(Ty, usize, u32)> {
        let (count, ty) = (self.modifiers.take_vector_len(), self.modifiers.take_any_type()?);
        let size = count as u32 * ty.bits() / 8;
        if size > MAX_ACCESS_BYTES || ty == Ty::Predicate {
            Err(UNSUPPORTED_FORM.into())
        } else {
            Ok((ty, count, size))
        }
    }

    pub(super) fn new_temporaries(&mut self, size: u32) -> Vec<VReg> {
        (0..size.div_ceil(4)).map(|_| self.new_temporary()).collect()
    }

    pub(super) fn emit_load(&mut self, from: (VRegPair, Access), words: &[VReg]) {
        self.emit_load_as(AccessKind::Read, 1, from, words);
    }

    fn emit_load_as(
        &mut self,
        access_kind: AccessKind,
        count: usize,
        (base, access): (VRegPair, Access),
        words: &[VReg],
    ) {
        self.emit(Instruction::Load(AccessInfo::new(access, access_kind, count)), &base, words);
    }

    pub(super) fn emit_store(&mut self, to: (VRegPair, Access), words: &[VReg]) {
        self.emit_store_as(AccessKind::Write, to, words);
    }

    fn emit_store_as(&mut self, access_kind: AccessKind, (base, access): (VRegPair, Access), words: &[VReg]) {
        self.emit(Instruction::Store(AccessInfo::new(access, access_kind, 1)), &[&base, words].concat(), &[]);
    }

    /// If `address` is in the kernel's parameters, returns prologue inputs for its words. They are constant
    /// for the launch, so no load is needed.
    fn resolve_param_words(&mut self, address: &Operand, size: u32) -> Option<Vec<VReg>> {
        let Operand::Address { base: Some(symbol), offset, .. } = address else { return None };
        let start = u32::try_from(offset.checked_add(self.get_kernel_param_offset(*symbol)?.into())?).ok()?;
        let is_inside = start as usize + size as usize <= self.lowered.requirements.param_size;
        let intern_word = |word_offset| {
            self.intern_input(PrologueInput::Param { offset: start + word_offset, size: size.min(4) })
        };
        is_inside.then(|| (0..size).step_by(4).map(intern_word).collect())
    }

    pub(super) fn lower_load(&mut self) -> LowerResult {
        let access_kind =
            if self.modifiers.has_strong_semantics() { AccessKind::AtomicRead } else { AccessKind::Read };
        let (may_poll, space, (ty, count, size)) =
            (self.modifiers.take_memory_semantics(), self.modifiers.take_space(), self.take_access_type()?);
        self.expect_operands(2)?;
        let (result, address) = (self.get_operand(0)?, self.get_operand(1)?);
        if let Some(words) = self.resolve_param_words(address, size) {
            return self.scatter_elements(&words, result, ty, count);
        }
        let from @ (_, access) = self.resolve_address(address, space, size)?;
        if may_poll {
            self.emit(Instruction::Control(Control::Poll), &[], &[]);
            if access.may_be_global() {
                self.lowered.requirements.block_interaction = BlockInteraction::Ordered;
            }
        }
        let needs_sign_extension = matches!(ty, Ty::Int(IntType { bits: ..32, signed: true }));
        if count > 1 || needs_sign_extension {
            let words = self.new_temporaries(size);
            self.emit_load_as(access_kind, count, from, &words);
            return self.scatter_elements(&words, result, ty, count);
        }
        let result = &self.split_elements(result, 1)?[0];
        let words = self.resolve_destination(result, ty)?;
        self.emit_load_as(access_kind, 1, from, &words);
        self.emit_high_word(result, ty);
        Ok(())
    }

    pub(super) fn lower_store(&mut self) -> LowerResult {
        let access_kind =
            if self.modifiers.has_strong_semantics() { AccessKind::AtomicWrite } else { AccessKind::Write };
        self.modifiers.take_memory_semantics();
        let (space, (ty, count, size)) = (self.modifiers.take_space(), self.take_access_type()?);
        self.expect_operands(2)?;
        let (to, words) = (
            self.resolve_address(self.get_operand(0)?, space, size)?,
            self.gather_elements(self.get_operand(1)?, ty, count)?,
        );
        self.emit_store_as(access_kind, to, &words);
        Ok(())
    }
}
