//! Calls and returns. Arguments and results are copied between stack frames in local memory.

use std::ops::Range;

use super::Interpreter;
use crate::FaultKind;
use crate::code::OpHandler;
use crate::ir::{Function, Instruction, VReg};

/// The maximum size of a thread's stack, excluding the kernel's frame.
const MAX_STACK_BYTES: usize = 64 << 10;
/// The stack space that a call uses in addition to its frame, so that infinite recursion always overflows.
const LINKAGE_BYTES: usize = 16;

#[derive(Default, Hash)]
pub struct Stack {
    /// The bytes in use above the kernel's frame.
    used_size: usize,
    call_records: Vec<CallRecord>,
    saved_values: Vec<u32>,
}

#[derive(Hash)]
struct CallRecord {
    call_pc: u32,
    frame: usize,
    used_size: usize,
}

/// Byte ranges relative to the stack frame at the local address `address`.
struct FrameRanges<'a> {
    address: usize,
    ranges: &'a [Range<usize>],
}

impl Stack {
    pub fn clear(&mut self) {
        self.used_size = 0;
        self.call_records.clear();
        self.saved_values.clear();
    }
}

impl Interpreter<'_> {
    fn get_stack_mut(&mut self, thread: usize) -> &mut Stack {
        let stacks = &mut self.block.stacks;
        if stacks.len() <= thread {
            stacks.resize_with(thread + 1, Stack::default);
        }
        &mut stacks[thread]
    }

    /// Allocates `size` bytes on the stack of `thread`, and returns their local address.
    fn allocate_stack(&mut self, thread: usize, size: usize, align: usize) -> Result<usize, FaultKind> {
        let bottom = self.code.functions[0].frame_size;
        let start = (bottom + self.get_stack_mut(thread).used_size).next_multiple_of(align);
        let end = start.checked_add(size).filter(|end| end - bottom <= MAX_STACK_BYTES);
        let end = end.ok_or(FaultKind::StackOverflow)?;
        self.get_stack_mut(thread).used_size = end - bottom;
        self.block.memory.grow_local(end);
        Ok(start)
    }

    fn copy_between_frames(&mut self, thread: usize, from: FrameRanges<'_>, to: FrameRanges<'_>) {
        let local = self.block.memory.get_local_mut(thread);
        for (source, target) in from.ranges.iter().zip(to.ranges) {
            let start = from.address + source.start;
            local.copy_within(start..start + source.len().min(target.len()), to.address + target.start);
        }
    }

    fn swap_frame(&mut self, thread: usize, frame: usize) -> usize {
        let mut registers = self.block.registers.as_view();
        let old_frame = if self.block.stacks[thread].call_records.is_empty() {
            0
        } else {
            registers.get(VReg::FRAME, thread)
        };
        registers.set(VReg::FRAME, thread, frame as u32);
        old_frame as usize
    }

    fn enter_function(&mut self, thread: usize, call_pc: u32, callee: &Function) -> Result<u32, FaultKind> {
        let call_site = match &self.code.ops[call_pc as usize].instruction {
            Instruction::Call { signature: call_site, .. }
                if call_site.arguments.len() == callee.signature.arguments.len() =>
            {
                call_site
            }
            _ => return Err(FaultKind::IllegalTarget { target: callee.address }),
        };
        let used_size = self.get_stack_mut(thread).used_size;
        let frame = self.allocate_stack(thread, callee.frame_size + LINKAGE_BYTES, callee.frame_align)?;
        let caller_frame = self.swap_frame(thread, frame);
        self.copy_between_frames(
            thread,
            FrameRanges { address: caller_frame, ranges: &call_site.arguments },
            FrameRanges { address: frame, ranges: &callee.signature.arguments },
        );
        let (registers, stack) = (self.block.registers.as_view(), &mut self.block.stacks[thread]);
        stack.call_records.push(CallRecord { call_pc, frame: caller_frame, used_size });
        stack
            .saved_values
            .extend(callee.saved_vregs.clone().map(|index| registers.get(VReg::new(index, true), thread)));
        Ok(callee.entry)
    }

    fn leave_function(&mut self, thread: usize, callee: &Function) -> Result<u32, FaultKind> {
        let frame = self.swap_frame(thread, 0);
        let (mut registers, stack) = (self.block.registers.as_view(), &mut self.block.stacks[thread]);
        let caller = stack.call_records.pop().ok_or(FaultKind::IllegalTarget { target: 0 })?;
        stack.used_size = caller.used_size;
        registers.set(VReg::FRAME, thread, caller.frame as u32);
        for (index, value) in callee
            .saved_vregs
            .clone()
            .zip(stack.saved_values.drain(stack.saved_values.len() - callee.saved_vregs.len()..))
        {
            registers.set(VReg::new(index, true), thread, value);
        }
        if let Instruction::Call { signature: call_site, .. } =
            &self.code.ops[caller.call_pc as usize].instruction
        {
            self.copy_between_frames(
                thread,
                FrameRanges { address: frame, ranges: &callee.signature.results },
                FrameRanges { address: caller.frame, ranges: &call_site.results },
            );
        }
        Ok(caller.call_pc + 1)
    }
}

/// The handler calls `code.functions[direct_callee]` or, for `None`, the function whose address the op reads.
pub fn build_call_handler(direct_callee: Option<usize>) -> OpHandler {
    Box::new(move |interpreter, op, active| {
        let functions = &interpreter.code.functions;
        let call_pc = interpreter.pc;
        interpreter.route_threads(active, |interpreter, thread| {
            let target = interpreter
                .block
                .registers
                .as_view()
                .get_pair([op.reads.padded[0], op.reads.padded[1]], thread);
            let find_by_address = || functions[1..].iter().find(|function| function.address == target);
            let callee = direct_callee.map(|index| &functions[index]).or_else(find_by_address);
            interpreter.enter_function(thread, call_pc, callee.ok_or(FaultKind::IllegalTarget { target })?)
        })
    })
}

pub fn build_return_handler(function: usize) -> OpHandler {
    Box::new(move |interpreter, _, active| {
        let callee = &interpreter.code.functions[function];
        interpreter.route_threads(active, |interpreter, thread| interpreter.leave_function(thread, callee))
    })
}

pub fn build_alloca_handler(align: usize) -> OpHandler {
    Box::new(move |interpreter, op, active| {
        interpreter.run_per_thread(active, |interpreter, thread| {
            let size = interpreter.block.registers.as_view().get_pair([op.reads[0], op.reads[1]], thread);
            let address = interpreter.allocate_stack(thread, size as usize, align)?;
            interpreter.block.registers.as_view().set_words(&op.writes, thread, address as u64);
            Ok(())
        })
    })
}

/// The handler writes the stack's size in use. If the op has an operand, it first shrinks the stack to that
/// size.
pub fn build_save_restore_handler() -> OpHandler {
    Box::new(|interpreter, op, active| {
        interpreter.run_per_thread(active, |interpreter, thread| {
            let requested_size =
                op.reads.first().map(|vreg| interpreter.block.registers.as_view().get(*vreg, thread));
            let stack = interpreter.get_stack_mut(thread);
            let used_size = requested_size
                .map_or(stack.used_size, |requested_size| stack.used_size.min(requested_size as usize));
            stack.used_size = used_size;
            interpreter.block.registers.as_view().set_words(&op.writes, thread, used_size as u64);
            Ok(())
        })
    })
}
