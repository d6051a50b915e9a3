//! Passes abstract values through the launch's parameters and through calls.

use super::interpreter::Interpreter;
use super::value::{AllocationSet, Value, ValueKind};
use crate::analysis::dependencies::CallOperands;
use crate::analysis::is_output_only_function;
use crate::syntax::{Operand, Symbol};

impl Interpreter<'_> {
    /// Returns the value of the `byte_count` bytes at `offset` in the parameter block.
    pub(super) fn load_argument(&self, offset: i64, byte_count: u8) -> Value {
        let get_pointer = |start: i64| self.launch.arguments.get(&start).copied();
        let starts = offset.saturating_sub(7)..offset.saturating_add(byte_count.into());
        let overlapping = starts
            .filter_map(get_pointer)
            .fold(AllocationSet::EMPTY, |union, allocations| union | allocations);
        let pointer = Value::address_into(overlapping);
        match byte_count {
            _ if overlapping.is_empty() => Value::DATA,
            4 | 8 if get_pointer(offset).is_some() => pointer.truncate(u32::from(byte_count) * 8),
            4 if get_pointer(offset.saturating_sub(4)).is_some() => pointer.shift_right(32, 64),
            _ => Value::new(ValueKind::Untracked, overlapping),
        }
    }

    /// Returns `None` if the call may run code that is not in the module.
    pub(super) fn execute_call(&mut self, call: &CallOperands<'_>) -> Option<()> {
        let arguments: Vec<_> = call.arguments.iter().map(|argument| self.read_argument(argument)).collect();
        let mut results = vec![Value::UNDEFINED; call.results.len()];
        let callees = call.callee.map_or_else(
            || self.dependencies.functions[1..].iter().map(|(index, _)| *index).collect(),
            |callee| vec![callee],
        );
        if callees.is_empty() {
            return None;
        }
        for callee in callees {
            self.step_count += 1 + arguments.len() + results.len();
            let Some(&frame) = self.frame_indices.get(&callee) else {
                results.fill(self.execute_external_call(callee)?);
                continue;
            };
            let frame = &mut self.frames[frame];
            for (param, argument) in frame.function.params.iter().zip(&arguments) {
                frame.join_variable(*param, *argument);
            }
            for (result, symbol) in results.iter_mut().zip(&frame.function.results) {
                *result = result.join(frame.get_variable(*symbol));
            }
        }
        for (operand, result) in call.results.iter().zip(results) {
            match operand {
                Operand::Symbol(symbol @ Symbol::Local(_)) => {
                    self.get_frame_mut().join_variable(*symbol, result)
                }
                _ => self.write_operand(operand, result),
            }
        }
        Some(())
    }

    fn execute_external_call(&self, callee: usize) -> Option<Value> {
        match self.module.functions[callee].name.as_str() {
            "malloc" | "free" => Some(Value::address_into(AllocationSet::UNBOUND)),
            name => is_output_only_function(name).then_some(Value::DATA),
        }
    }

    fn read_argument(&mut self, argument: &Operand) -> Value {
        match argument {
            Operand::Symbol(symbol) if self.is_call_param(*symbol) => self.get_frame().get_variable(*symbol),
            Operand::Symbol(Symbol::Local(_)) => self.memory.load(AllocationSet::PARAM),
            _ => self.read_operand(argument),
        }
    }
}
