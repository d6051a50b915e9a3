//! Lowers branches, calls, returns and stack instructions.

use std::ops::Range;
use std::sync::Arc;

use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{Access, Control, Instruction, Signature, StackOp, VReg, VRegPair};
use crate::memory::Addressing;
use cutape_ptx::syntax::{Constant, Opcode, Operand, Space, Symbol, Target};

const INVALID_TARGET: &str = "the target operand is not a label, a branch table or a function";

/// An argument or a result of a call.
#[derive(Clone)]
pub struct CallOperand {
    /// The frame offsets through which the value is passed.
    bytes: Range<usize>,
    /// The registers that hold the value. The list is empty for a `.param` variable, which is already in
    /// the frame.
    vregs: Vec<VReg>,
}

impl Lowering<'_> {
    fn get_label_block(&self, target: usize) -> LowerResult<u32> {
        match &self.function.targets[target] {
            Target::Instruction(index) => Ok(self.scope.labels[index]),
            _ => Err(INVALID_TARGET.into()),
        }
    }

    pub(super) fn resolve_branch_target(&mut self) -> LowerResult<u32> {
        self.modifiers.ignore(&[".uni"]);
        if let [Operand::Label(target)] = self.operands {
            self.get_label_block(*target)
        } else {
            Err(INVALID_TARGET.into())
        }
    }

    pub(super) fn lower_control(&mut self, opcode: Opcode) -> LowerResult {
        self.modifiers.ignore(&[".uni"]);
        match (opcode, self.operands) {
            (Opcode::Bra, _) => {
                let target = self.resolve_branch_target()?;
                self.end_block(Control::Jump, &[], vec![target]);
            }
            (Opcode::Brx, [index, Operand::Label(list)]) if self.modifiers.take(".idx") => {
                let Target::Branches(labels) = &self.function.targets[*list] else {
                    return Err(INVALID_TARGET.into());
                };
                let targets =
                    labels.iter().map(|label| self.get_label_block(*label)).collect::<LowerResult<_>>()?;
                let index = self.resolve_source(index, Ty::U32)?;
                self.end_block(Control::IndexedBranch, &index, targets);
            }
            (Opcode::Ret, []) => self.emit_return(),
            (Opcode::Exit, []) => self.end_block(Control::Exit, &[], Vec::new()),
            (Opcode::Trap | Opcode::Brkpt, []) => self.end_block(Control::Trap, &[], Vec::new()),
            (Opcode::Nanosleep, [duration]) if self.modifiers.take(".u32") => {
                let duration = self.resolve_source(duration, Ty::U32)?;
                self.emit(Instruction::Control(Control::Sleep), &duration, &[]);
            }
            _ => return Err(UNSUPPORTED_FORM.into()),
        }
        Ok(())
    }

    pub(super) fn make_frame_access(&self, bytes: &Range<usize>) -> (VRegPair, Access) {
        (
            self.get_frame_base(),
            Access { addressing: Addressing::Local, offset: bytes.start as i64, size: bytes.len() as u32 },
        )
    }

    fn resolve_call_operand(&mut self, operand: &Operand) -> LowerResult<CallOperand> {
        let vregs = match operand {
            Operand::Symbol(symbol @ Symbol::Local(index))
                if self.function.locals[*index].space == Space::Param
                    && self.get_kernel_param_offset(*symbol).is_none() =>
            {
                return Ok(CallOperand { bytes: self.get_frame_range(*index)?, vregs: Vec::new() });
            }
            Operand::Constant(Constant::F32(_)) => self.resolve_source_words(operand, Ty::U32)?,
            Operand::Constant(_) => self.resolve_source_words(operand, Ty::U64)?,
            _ => self.get_register_vregs(operand).ok_or(
                "a call argument or result must be a scalar register, a constant or a `.param` variable",
            )?,
        };
        let size = 4 * vregs.len() as u64;
        Ok(CallOperand { bytes: self.allocate_in_frame(size, size)?, vregs })
    }

    /// Stores the register values of `call_operands` to the frame, from which the call or return copies them.
    fn spill_to_frame(&mut self, call_operands: &[CallOperand]) {
        for CallOperand { bytes, vregs } in call_operands.iter().filter(|operand| !operand.vregs.is_empty()) {
            self.emit_store(self.make_frame_access(bytes), vregs);
        }
    }

    fn load_from_frame(&mut self, call_operands: &[CallOperand]) {
        for CallOperand { bytes, vregs } in call_operands.iter().filter(|operand| !operand.vregs.is_empty()) {
            self.emit_load(self.make_frame_access(bytes), vregs);
        }
    }

    fn resolve_call_operands(
        &mut self,
        operands: impl Iterator<Item = Operand>,
    ) -> LowerResult<Vec<CallOperand>> {
        operands.map(|operand| self.resolve_call_operand(&operand)).collect()
    }

    pub(super) fn emit_function_entry(&mut self) -> LowerResult {
        if !self.is_in_kernel() {
            let function = self.function;
            let arguments =
                self.resolve_call_operands(function.params.iter().copied().map(Operand::Symbol))?;
            self.scope.results =
                self.resolve_call_operands(function.results.iter().copied().map(Operand::Symbol))?;
            self.scope.body.function.signature = build_signature(&arguments, &self.scope.results);
            self.load_from_frame(&arguments);
        }
        Ok(())
    }

    pub(super) fn emit_return(&mut self) {
        self.spill_to_frame(&self.scope.results.clone());
        let control =
            if self.is_in_kernel() { Control::Exit } else { Control::Return(self.lowered.bodies.len()) };
        self.end_block(control, &[], Vec::new());
    }

    /// Records that the current function may call `module.functions[index]`, queues the callee for lowering,
    /// and returns its index in `Code::functions`.
    fn add_callee(&mut self, index: usize) -> usize {
        let callee_index = self.functions.iter().position(|queued| *queued == index).unwrap_or_else(|| {
            self.functions.push(index);
            self.functions.len() - 1
        });
        self.scope.body.callees.push(callee_index);
        callee_index
    }

    pub(super) fn lower_call(&mut self) -> LowerResult {
        self.modifiers.ignore(&[".uni"]);
        let (results, rest) = match self.operands {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            operands => (&[][..], operands),
        };
        let arguments = if let Some(Operand::List(arguments)) = rest.get(1) { &arguments[..] } else { &[] };
        if results.iter().any(|result| matches!(result, Operand::Constant(_))) {
            return Err(UNSUPPORTED_FORM.into());
        }
        let (arguments, results) = (
            self.resolve_call_operands(arguments.iter().cloned())?,
            self.resolve_call_operands(results.iter().cloned())?,
        );
        self.spill_to_frame(&arguments);
        let (module_functions, signature) = (&self.module.functions, build_signature(&arguments, &results));
        let is_callable =
            |index: &usize| module_functions[*index].is_defined() && !module_functions[*index].is_kernel;
        match rest.first().ok_or(INVALID_TARGET)? {
            Operand::Symbol(Symbol::Function(index)) if !is_callable(index) => {
                self.lower_syscall(&module_functions[*index].name, &signature)?
            }
            Operand::Symbol(Symbol::Function(index)) => {
                let callee = self.add_callee(*index);
                self.emit(
                    Instruction::Call { callee: Some(callee), signature: Arc::new(signature) },
                    &[],
                    &[],
                );
            }
            pointer => {
                // An indirect call may target any function, as another kernel may have stored its address in
                // memory.
                for index in (0..module_functions.len()).filter(is_callable) {
                    self.add_callee(index);
                }
                let pointer = self.resolve_source(pointer, Ty::U64)?;
                self.emit(Instruction::Call { callee: None, signature: Arc::new(signature) }, &pointer, &[]);
            }
        }
        self.load_from_frame(&results);
        Ok(())
    }

    pub(super) fn lower_stack(&mut self, opcode: Opcode) -> LowerResult {
        let ty = Ty::Int(self.modifiers.take_int_type()?);
        let (operation, result, operand) = match (opcode, self.operands) {
            (Opcode::Alloca, [result, size]) => (StackOp::Allocate { align: 8 }, Some(result), Some(size)),
            (Opcode::Alloca, [result, size, Operand::Constant(align)]) => {
                let align = align.as_integer().filter(|align| align.is_power_of_two() && *align <= 1 << 23);
                (
                    StackOp::Allocate { align: align.ok_or(UNSUPPORTED_FORM)? as usize },
                    Some(result),
                    Some(size),
                )
            }
            (Opcode::Stacksave, [result]) => (StackOp::SaveOrRestore, Some(result), None),
            (Opcode::Stackrestore, [stack_size]) => (StackOp::SaveOrRestore, None, Some(stack_size)),
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        let reads = operand.map(|operand| self.resolve_source(operand, ty)).transpose()?;
        let writes = self.resolve_destination(result.unwrap_or(&Operand::Sink), ty)?;
        self.emit(Instruction::Stack(operation), reads.as_slice().as_flattened(), &writes);
        Ok(())
    }
}

fn build_signature(arguments: &[CallOperand], results: &[CallOperand]) -> Signature {
    let list_ranges =
        |call_operands: &[CallOperand]| call_operands.iter().map(|operand| operand.bytes.clone()).collect();
    Signature { arguments: list_ranges(arguments), results: list_ranges(results) }
}
