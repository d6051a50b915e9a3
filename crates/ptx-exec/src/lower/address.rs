//! Assigns addresses to variables, and resolves address operands.

use std::collections::hash_map::Entry;
use std::ops::Range;

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering};
use crate::ir::{Access, IntegerOp, PrologueInput, ScalarOp, VReg, VRegPair};
use crate::memory::{Addressing, PARAM_WINDOW};
use crate::numeric::IntType;
use cutape_ptx::memory::get_function_address;
use cutape_ptx::syntax::{Declaration, Operand, Space, Symbol};

/// This exceeds the static shared memory of a block, and the local memory of a thread, on every GPU.
const MAX_STATIC_SIZE: u64 = 1 << 20;

struct SymbolAddress {
    base: VRegPair,
    offset: i64,
    /// `None` if a register holds the address.
    addressing: Option<Addressing>,
}

fn allocate_range(end: u64, size: u64, align: u64) -> LowerResult<Range<usize>> {
    let start = end.next_multiple_of(align);
    let is_in_limit = start + size <= MAX_STATIC_SIZE && align <= MAX_STATIC_SIZE;
    is_in_limit.then_some(start as usize..(start + size) as usize).ok_or_else(|| {
        format!(
            "a variable of {size} bytes with alignment {align} at offset {start} exceeds the limit of \
             {MAX_STATIC_SIZE} bytes"
        )
    })
}

impl Lowering<'_> {
    pub(super) fn get_frame_base(&self) -> VRegPair {
        widen_to_pair(if self.is_in_kernel() { VReg::ZERO } else { VReg::FRAME })
    }

    pub(super) fn allocate_in_frame(&mut self, size: u64, align: u64) -> LowerResult<Range<usize>> {
        let function = &mut self.scope.body.function;
        let bytes = allocate_range(function.frame_size as u64, size, align)?;
        (function.frame_size, function.frame_align) = (bytes.end, function.frame_align.max(align as usize));
        Ok(bytes)
    }

    /// Returns the frame offsets of the `.local` or `.param` variable `function.locals[index]`, allocating
    /// them on first use.
    pub(super) fn get_frame_range(&mut self, index: usize) -> LowerResult<Range<usize>> {
        let Declaration { size, align, .. } = self.function.locals[index];
        if !self.scope.locals.contains_key(&index) {
            let start = self.allocate_in_frame(size, align)?.start;
            self.scope.locals.insert(index, start as u32);
        }
        let start = self.scope.locals[&index] as usize;
        Ok(start..start + size as usize)
    }

    fn get_shared_address(&mut self, symbol: Symbol, declaration: &Declaration) -> LowerResult<VReg> {
        if declaration.is_external {
            allocate_range(0, 0, declaration.align)?;
            self.dynamic_shared_align = self.dynamic_shared_align.max(declaration.align as u32);
            return Ok(self.intern_input(PrologueInput::DynamicSharedStart));
        }
        let (addresses, index) = match symbol {
            Symbol::Local(index) => (&mut self.scope.locals, index),
            Symbol::Variable(index) | Symbol::Register(index) | Symbol::Function(index) => {
                (&mut self.shared, index)
            }
        };
        if let Entry::Vacant(entry) = addresses.entry(index) {
            let end = &mut self.lowered.requirements.dynamic_shared_start;
            let bytes = allocate_range((*end).into(), declaration.size, declaration.align)?;
            *end = bytes.end as u32;
            entry.insert(bytes.start as u32);
        }
        let address = addresses[&index];
        Ok(self.intern_input(PrologueInput::SharedAddress(address)))
    }

    /// Returns the offset of `symbol` in the parameter buffer, if it is a parameter of the kernel.
    pub(super) fn get_kernel_param_offset(&self, symbol: Symbol) -> Option<u32> {
        let Symbol::Local(index) = symbol else { return None };
        Some(self.kernel.params.as_ref().filter(|_| self.is_in_kernel())?.get(index)?.offset)
    }

    fn resolve_symbol(&mut self, symbol: Symbol) -> LowerResult<SymbolAddress> {
        let make_address = |base, addressing| SymbolAddress { base, offset: 0, addressing: Some(addressing) };
        if let Some(offset) = self.get_kernel_param_offset(symbol) {
            return Ok(make_address(
                [self.intern_constant(offset), self.intern_constant(PARAM_WINDOW)],
                Addressing::Param,
            ));
        }
        let declaration = match symbol {
            Symbol::Register(_) => {
                let vregs = self
                    .get_register_vregs(&Operand::Symbol(symbol))
                    .ok_or("a vector register cannot be used as an address")?;
                let base = [vregs[0], vregs.get(1).copied().unwrap_or_default()];
                return Ok(SymbolAddress { base, offset: 0, addressing: None });
            }
            Symbol::Function(index) => {
                return Ok(make_address(
                    self.intern_constant_pair(get_function_address(index)),
                    Addressing::Global,
                ));
            }
            Symbol::Local(index) => &self.function.locals[index],
            Symbol::Variable(index) => &self.module.variables[index].declaration,
        };
        Ok(match (symbol, declaration.space) {
            (_, Space::Shared) => {
                make_address(widen_to_pair(self.get_shared_address(symbol, declaration)?), Addressing::Shared)
            }
            (Symbol::Local(index), _) => SymbolAddress {
                offset: self.get_frame_range(index)?.start as i64,
                ..make_address(self.get_frame_base(), Addressing::Local)
            },
            _ => {
                let index = self.variables.iter().position(|index| Symbol::Variable(*index) == symbol);
                let index =
                    index.ok_or_else(|| format!("`{}` has no address in device memory", declaration.name))?;
                make_address(
                    [false, true]
                        .map(|is_high| self.intern_input(PrologueInput::Variable { index, is_high })),
                    Addressing::Global,
                )
            }
        })
    }

    /// Returns the address of `symbol` plus `offset`, in the symbol's own address space.
    pub(super) fn resolve_symbol_address(
        &mut self,
        symbol: Symbol,
        offset: i64,
        ty: Ty,
    ) -> LowerResult<VRegPair> {
        let resolved = self.resolve_symbol(symbol)?;
        if ty.bits() < 64 && matches!(resolved.addressing, Some(Addressing::Global | Addressing::Param)) {
            return Err(format!(
                "a global or parameter address needs 64 bits, but the type has {}",
                ty.bits()
            ));
        }
        Ok(self.emit_add_offset(resolved.base, resolved.offset.wrapping_add(offset)))
    }

    pub(super) fn emit_add_offset(&mut self, base: VRegPair, offset: i64) -> VRegPair {
        if offset == 0 {
            return base;
        }
        let offset = self.intern_constant_pair(offset as u64);
        self.emit_compute(ScalarOp::Integer(IntegerOp::Add, IntType::U64), Ty::U64, &[base, offset])
    }

    /// Returns the base registers and the description of an access through the operand `[base+offset]`.
    pub(super) fn resolve_address(
        &mut self,
        operand: &Operand,
        space: Option<Space>,
        size: u32,
    ) -> LowerResult<(VRegPair, Access)> {
        let (base, offset) = match operand {
            Operand::Address { base, offset, coordinates } if coordinates.is_empty() => (*base, *offset),
            _ => return Err("expected an address operand of the form `[base+offset]`".into()),
        };
        let absolute = SymbolAddress { base: [VReg::ZERO; 2], offset: 0, addressing: None };
        let resolved = base.map_or(Ok(absolute), |symbol| self.resolve_symbol(symbol))?;
        let addressing = resolved.addressing.unwrap_or(match space {
            None | Some(Space::Reg) => Addressing::Generic,
            Some(Space::Global | Space::Const) => Addressing::Global,
            Some(Space::Shared) if self.modifiers.has_cluster_space => Addressing::SharedCluster,
            Some(Space::Shared) => Addressing::Shared,
            Some(Space::Local) => Addressing::Local,
            Some(Space::Param) => Addressing::Param,
        });
        if addressing == Addressing::SharedCluster {
            self.require_bulk_transfers(true);
        }
        let is_32_bit =
            matches!(addressing, Addressing::Shared | Addressing::SharedCluster | Addressing::Local);
        let base = if is_32_bit { widen_to_pair(resolved.base[0]) } else { resolved.base };
        Ok((base, Access { addressing, offset: resolved.offset.wrapping_add(offset), size }))
    }
}
