//! The abstract effect of loads, stores and copies.

use std::slice;

use super::interpreter::Interpreter;
use super::memory::get_targets;
use super::operations::{extend_integer, get_types, get_width, is_integer};
use super::value::{AllocationSet, Value, ValueKind};
use crate::syntax::{InstructionForm, Opcode, Operand, Space, Symbol, Type};

/// An access to a `.param` variable of a call by its name.
struct CallParamAccess {
    symbol: Symbol,
    /// The access is one scalar at offset zero.
    is_at_start: bool,
}

impl Interpreter<'_> {
    pub(super) fn execute_load(&mut self, form: &InstructionForm, result: &Operand, address: &Operand) {
        let ty = get_types(form).next();
        if let Some(access) = self.find_call_param(form, address, result) {
            let contents = self.get_frame().get_variable(access.symbol);
            let value = if access.is_at_start { contents } else { Value::from_memory(contents.allocations) };
            return self.write_loaded(result, value, ty);
        }
        let base = self.read_address(address);
        let targets = get_targets(get_space(form), base);
        for (index, lane) in get_lanes(result).iter().enumerate() {
            let value = match (base.kind, ty) {
                (ValueKind::Undefined, _) => Value::UNDEFINED,
                (ValueKind::ParamAddress(offset), Some(ty))
                    if form.opcode != Opcode::Wmma && !self.is_vector_register(lane) =>
                {
                    self.load_argument(offset.saturating_add(index as i64 * i64::from(ty.size)), ty.size)
                }
                (_, Some(ty)) if let Some(pointer) = self.load_table_pointer(base, ty) => pointer,
                _ => self.memory.load(targets),
            };
            self.write_loaded(lane, value, ty);
        }
    }

    /// Returns the pointer that a load of type `ty` from `base` may read, if `base` points into a table.
    fn load_table_pointer(&self, base: Value, ty: Type) -> Option<Value> {
        let tables = self.launch.tables.iter().filter(|(table, _)| {
            base.allocations.intersects(AllocationSet::from_bound_index(table.allocation))
                && (table.has_only_pointers || (ty.size == 8 && is_integer(ty)))
        });
        tables.map(|(_, targets)| Value::address_into(*targets)).reduce(Value::join)
    }

    pub(super) fn execute_store(&mut self, form: &InstructionForm, address: &Operand, values: &[Operand]) {
        let Some(stored) = values.first() else { return self.store_untracked(form, address, values) };
        let width = get_types(form).next().map(get_width);
        if let Some(access) = self.find_call_param(form, address, stored) {
            let Symbol::Local(index) = access.symbol else { return };
            let size = self.get_frame().function.locals[index].size;
            let value = match width {
                Some(width) if access.is_at_start && u64::from(width / 8) == size => {
                    self.read_operand(stored).truncate(width)
                }
                _ => self.read_untracked(values),
            };
            return self.get_frame_mut().join_variable(access.symbol, value);
        }
        let replaces_contents = form.opcode == Opcode::St
            || [".exch", ".cas", ".min", ".max"].iter().any(|modifier| form.has_modifier(modifier));
        let Some(width) = width.filter(|_| replaces_contents) else {
            return self.store_untracked(form, address, values);
        };
        let base = self.read_address(address);
        if base == Value::UNDEFINED {
            return;
        }
        for lane in get_lanes(stored) {
            let value = self.read_operand(lane);
            self.memory.store(get_targets(get_space(form), base), value, width);
        }
    }

    pub(super) fn execute_copy(&mut self, form: &InstructionForm, destination: &Operand, source: &Operand) {
        let [destination, source] = [destination, source].map(|address| self.read_address(address));
        if destination != Value::UNDEFINED && source != Value::UNDEFINED {
            let mut spaces = form.spaces();
            let targets = get_targets(spaces.next(), destination);
            self.memory.store(targets, self.memory.load(get_targets(spaces.next(), source)), 64);
        }
    }

    /// Executes a store that combines `values` with the contents of memory, or rearranges them.
    fn store_untracked(&mut self, form: &InstructionForm, address: &Operand, values: &[Operand]) {
        let base = self.read_address(address);
        if base == Value::UNDEFINED {
            return;
        }
        let operands: Vec<_> =
            values.iter().flat_map(get_lanes).map(|lane| self.read_operand(lane)).collect();
        let width = get_types(form).next().map_or(64, get_width);
        let targets = get_targets(get_space(form), base);
        self.memory.store(targets, Value::DATA, width);
        operands.into_iter().for_each(|value| self.memory.store(targets, value, width));
    }

    /// Returns the generic address that the operand `address` denotes.
    fn read_address(&mut self, address: &Operand) -> Value {
        let space = match address.symbol() {
            Some(Symbol::Local(index)) => Some(self.get_frame().function.locals[index].space),
            Some(Symbol::Variable(index)) => Some(self.module.variables[index].declaration.space),
            _ => None,
        };
        match space {
            Some(Space::Local) => Value::address_into(AllocationSet::LOCAL),
            Some(Space::Shared) => Value::address_into(AllocationSet::SHARED),
            _ => self.read_operand(address),
        }
    }

    fn find_call_param(
        &self,
        form: &InstructionForm,
        address: &Operand,
        value: &Operand,
    ) -> Option<CallParamAccess> {
        let Operand::Address { base: Some(symbol), offset, .. } = *address else { return None };
        let is_at_start = offset == 0 && !matches!(value, Operand::Vector(_));
        (get_space(form) == Some(Space::Param) && self.is_call_param(symbol))
            .then_some(CallParamAccess { symbol, is_at_start })
    }

    fn is_vector_register(&self, operand: &Operand) -> bool {
        let registers = &self.get_frame().function.registers;
        matches!(operand, Operand::Symbol(Symbol::Register(index)) if registers[*index].lane_count > 1)
    }

    /// Assigns a value of type `ty` to `destination`, which may be wider.
    fn write_loaded(&mut self, destination: &Operand, value: Value, ty: Option<Type>) {
        let Some(ty) = ty else { return self.write_operand(destination, value) };
        let registers = &self.get_frame().function.registers;
        let is_wider = matches!(destination, Operand::Symbol(Symbol::Register(index)) if registers[*index].ty.size > ty.size);
        let value = value.truncate(get_width(ty));
        self.write_operand(destination, if is_wider { extend_integer(value) } else { value });
    }
}

fn get_space(form: &InstructionForm) -> Option<Space> {
    if matches!(form.opcode, Opcode::Ldmatrix | Opcode::Stmatrix) {
        Some(Space::Shared)
    } else {
        form.spaces().next()
    }
}

fn get_lanes(operand: &Operand) -> &[Operand] {
    match operand {
        Operand::Vector(lanes) => lanes,
        _ => slice::from_ref(operand),
    }
}
