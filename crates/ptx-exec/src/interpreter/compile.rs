//! Converts statements of the IR to ops.

use super::{access, atomic, control, lanewise, scalar, stack, syscalls};
use crate::code::{CheckRole, Op, OpHandler};
use crate::instrumentation::checks::{build_footprint_handler, check_flags};
use crate::ir::{AccessInfo, BitOp, Control, Instruction, LogicOp, ScalarOp, StackOp, Statement, SystemCall};
use crate::scheduler::barrier::build_barrier_handler;
use crate::{FaultKind, asynchronous, device_runtime, tensor, tensor_map, texture};

impl From<Statement> for Op {
    fn from(
        Statement { instruction, reads, writes, instruction_count, targets, location }: Statement,
    ) -> Self {
        Self {
            handler: build_handler(&instruction),
            check_mask: check_flags::TAINT
                | instruction.get_access_info().map_or(0, AccessInfo::get_check_mask),
            reads: reads[..].into(),
            writes: writes[..].into(),
            instruction_count,
            targets,
            check_role: get_check_role(&instruction),
            instruction,
            location,
        }
    }
}

fn build_handler(instruction: &Instruction) -> OpHandler {
    match instruction {
        Instruction::Copy => lanewise!(|value| u64::from(value as u32)),
        Instruction::Scalar(operation) => scalar::build_handler(operation),
        Instruction::Load(info) => access::build_access_handler::<false>(info.access),
        Instruction::Store(info) => access::build_access_handler::<true>(info.access),
        Instruction::Atomic(operation) => atomic::build_handler(*operation),
        Instruction::WideExchange { access_info, compares } => {
            atomic::build_wide_handler(access_info.access, *compares)
        }
        Instruction::Barrier { is_block_sync, .. } => build_barrier_handler(*is_block_sync),
        Instruction::Collective(collective) => collective.build_handler(),
        Instruction::Control(operation) => build_control_handler(*operation),
        Instruction::Call { callee, .. } => stack::build_call_handler(*callee),
        Instruction::Stack(StackOp::Allocate { align }) => stack::build_alloca_handler(*align),
        Instruction::Stack(StackOp::SaveOrRestore) => stack::build_save_restore_handler(),
        Instruction::SystemCall(SystemCall::Printf) => syscalls::build_printf_handler(),
        Instruction::SystemCall(SystemCall::AssertFail) => syscalls::build_assert_handler(),
        Instruction::SystemCall(SystemCall::Runtime(function)) => device_runtime::build_handler(*function),
        Instruction::Tensor(instruction) => tensor::build_handler(instruction),
        Instruction::Async(instruction) => asynchronous::build_handler(instruction),
        Instruction::TensorMap(instruction) => tensor_map::build_handler(instruction),
        Instruction::Texture(instruction) => texture::build_handler(instruction),
        Instruction::Unsupported(unsupported) => {
            control::build_fault_handler(FaultKind::Unsupported((**unsupported).clone()))
        }
    }
}

fn build_control_handler(operation: Control) -> OpHandler {
    match operation {
        Control::Jump => control::build_jump_handler(),
        Control::Branch => control::build_branch_handler(),
        Control::IndexedBranch => control::build_indexed_branch_handler(),
        Control::Return(function) => stack::build_return_handler(function),
        Control::Exit => control::build_exit_handler(),
        Control::Trap => control::build_fault_handler(FaultKind::Trap),
        Control::Poll => control::build_poll_handler(),
        Control::Sleep => control::build_sleep_handler(),
        Control::ReadClock => control::build_clock_handler(),
    }
}

fn get_check_role(instruction: &Instruction) -> CheckRole {
    use BitOp::*;
    if let Some(access_info) = instruction.get_access_info() {
        return CheckRole::Access(*access_info, build_footprint_handler(*access_info));
    }
    let Instruction::Scalar(operation) = instruction else { return CheckRole::Default };
    match operation {
        ScalarOp::Select => CheckRole::Select,
        ScalarOp::Logic { operator: LogicOp::And, .. } => CheckRole::AbsorbingValue(0),
        ScalarOp::Logic { operator: LogicOp::Or, is_predicate } => {
            CheckRole::AbsorbingValue(if *is_predicate { 1 } else { u32::MAX })
        }
        ScalarOp::Logic { operator: LogicOp::Not, is_predicate: false }
        | ScalarOp::Bits(ShiftLeft | ShortShiftLeft | ShiftRight | ExtractField, _) => {
            CheckRole::MovesBits { data_operand_count: 1 }
        }
        ScalarOp::Bits(FunnelShift { .. } | Permute(_) | InsertField, _) => {
            CheckRole::MovesBits { data_operand_count: 2 }
        }
        _ => CheckRole::Default,
    }
}
