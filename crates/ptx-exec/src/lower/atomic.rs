//! Lowers `atom` and `red`.

use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::instrumentation::AccessKind;
use crate::ir::{
    Access, AccessInfo, Atomic, AtomicOp, AtomicUpdate, BlockInteraction, Control, FloatAtomicOp, Instruction,
};
use crate::memory::Reduction;
use crate::numeric::{CommutativeOp, IntType};
use cutape_ptx::syntax::{Opcode, Operand, Symbol};

pub fn list_commutative_modifiers(ty: IntType) -> [(&'static str, CommutativeOp); 6] {
    use CommutativeOp::*;
    [(".add", Add), (".and", And), (".or", Or), (".xor", Xor), (".min", Min(ty)), (".max", Max(ty))]
}

pub fn select_atomic_update(operation: AtomicOp, ty: Ty) -> LowerResult<AtomicUpdate> {
    let operation = match (operation, ty) {
        (_, Ty::Int(int @ IntType { bits: 16..=64, .. })) => {
            return Ok(AtomicUpdate::Integer(operation, int));
        }
        (AtomicOp::Combine(CommutativeOp::Add), _) => FloatAtomicOp::Add,
        (AtomicOp::Combine(CommutativeOp::Min(_)), _) => FloatAtomicOp::Min,
        (AtomicOp::Combine(CommutativeOp::Max(_)), _) => FloatAtomicOp::Max,
        _ => return Err(UNSUPPORTED_FORM.into()),
    };
    Ok(AtomicUpdate::Float { operation, format: ty.get_format()?, is_pair: ty.is_pair() })
}

impl Lowering<'_> {
    pub(super) fn lower_atomic(&mut self, opcode: Opcode) -> LowerResult {
        use AtomicOp::*;
        self.modifiers.take_memory_semantics();
        self.modifiers.ignore(&[".noftz"]);
        let (space, (ty, count, size)) = (self.modifiers.take_space(), self.take_access_type()?);
        let operation = match self
            .modifiers
            .take_choice(&list_commutative_modifiers(if let Ty::Int(int) = ty { int } else { IntType::U32 }))
        {
            Some(operator) => Combine(operator),
            None => self.modifiers.require_choice(&[
                (".exch", Exchange),
                (".cas", CompareAndSwap),
                (".inc", Increment),
                (".dec", Decrement),
            ])?,
        };
        let address_index = usize::from(opcode == Opcode::Atom);
        self.expect_operands(address_index + 2 + usize::from(operation == CompareAndSwap))?;
        let result = self.operands[..address_index].first().filter(|result| match result {
            Operand::Symbol(Symbol::Register(index)) => self.scope.is_read[*index],
            other => **other != Operand::Sink,
        });
        let element_size = size / count as u32;
        let (base, access) = self.resolve_address(self.get_operand(address_index)?, space, element_size)?;
        let reduction = match (operation, ty, result) {
            (Combine(operator), Ty::Int(_), None) => {
                Some(Reduction { operator, size: element_size as usize })
            }
            _ => None,
        };
        if access.may_be_global() {
            let block_interaction = &mut self.lowered.requirements.block_interaction;
            let required = reduction.map_or(BlockInteraction::Ordered, BlockInteraction::Reduction);
            *block_interaction = if [BlockInteraction::None, required].contains(block_interaction) {
                required
            } else {
                BlockInteraction::Ordered
            };
        }
        let access_kind = if operation == Exchange { AccessKind::AtomicWrite } else { AccessKind::Update };
        if ty.bits() == 128
            && address_index == 1
            && count == 1
            && matches!(operation, Exchange | CompareAndSwap)
        {
            let mut reads = base.to_vec();
            for operand in &self.operands[2..][..1 + usize::from(operation == CompareAndSwap)] {
                reads.extend(self.resolve_source_words(operand, ty)?);
            }
            let (old, access_info) =
                (self.resolve_destination(&Operand::Sink, ty)?, AccessInfo::new(access, access_kind, 1));
            self.emit(
                Instruction::WideExchange { access_info, compares: operation == CompareAndSwap },
                &reads,
                &old,
            );
            self.emit(Instruction::Control(Control::Poll), &[], &[]);
            return self.emit_write(self.get_operand(0)?, ty, &old);
        }
        let update = select_atomic_update(operation, ty)?;
        let swap_value = if operation == CompareAndSwap {
            self.resolve_source(self.get_operand(address_index + 2)?, ty)?
        } else {
            base
        };
        let mut old_values = Vec::new();
        for (index, value) in
            self.split_elements(self.get_operand(address_index + 1)?, count)?.iter().enumerate()
        {
            let access = Access {
                offset: access.offset.wrapping_add(index as i64 * i64::from(element_size)),
                ..access
            };
            let reads = [base, self.resolve_source(value, ty)?, swap_value];
            let old =
                if result.is_some() { self.resolve_destination(&Operand::Sink, ty)? } else { Vec::new() };
            let access_info = AccessInfo::new(access, access_kind, 1);
            let atomic = Atomic { access_info, update, is_reduction: reduction.is_some() };
            self.emit(Instruction::Atomic(atomic), reads.as_flattened(), &old);
            old_values.push(old);
        }
        let Some(result) = result else { return Ok(()) };
        self.emit(Instruction::Control(Control::Poll), &[], &[]);
        self.split_elements(result, count)?
            .iter()
            .zip(old_values)
            .try_for_each(|(element, old)| self.emit_write(element, ty, &old))
    }
}
