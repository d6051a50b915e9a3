//! Executes instructions that use a tensor map.

mod copy;
mod geometry;
mod replace;

use cutape_ptx::tensor_map::TensorMap;

use crate::FaultKind;
use crate::code::OpHandler;
use crate::ir::tensor_map::{MAP_WORD_COUNT, TensorMapInstruction};

/// Returns `FaultKind::IllegalInstruction` from the enclosing function unless the condition holds.
macro_rules! ensure_legal {
    ($condition:expr, $($reason:tt)+) => {
        let true = $condition else { return Err($crate::tensor_map::create_fault(format!($($reason)+))) };
    };
}
use ensure_legal;

fn create_fault(reason: String) -> FaultKind {
    FaultKind::IllegalInstruction { reason }
}

fn decode_map(words: &[u32]) -> Result<TensorMap, FaultKind> {
    let bytes = std::array::from_fn(|index| words[index / 4].to_le_bytes()[index % 4]);
    TensorMap::from_bytes(&bytes).ok_or_else(|| {
        create_fault(
            "the tensor map is invalid: its 128 bytes are not from a cuTensorMapEncode function or `tensormap.replace`".into(),
        )
    })
}

pub(crate) fn build_handler(instruction: &TensorMapInstruction) -> OpHandler {
    let instruction = instruction.clone();
    Box::new(move |interpreter, op, active| {
        interpreter.run_per_thread(active, |interpreter, thread| {
            let mut registers = interpreter.block.registers.as_view();
            let words = Vec::from_iter(op.reads.iter().map(|vreg| registers.get(*vreg, thread)));
            match instruction {
                TensorMapInstruction::Copy(copy) => match copy::plan_transfer(copy, &words)? {
                    Some(transfer) => interpreter.issue_bulk_transfer(thread, transfer),
                    None => Ok(()),
                },
                TensorMapInstruction::Replace(field) => {
                    let bytes = replace::replace_field(decode_map(&words)?, field, &words[MAP_WORD_COUNT..])?
                        .to_bytes();
                    for (vreg, word) in op.writes.iter().zip(bytes.as_chunks().0) {
                        registers.set(*vreg, thread, u32::from_le_bytes(*word));
                    }
                    Ok(())
                }
            }
        })
    })
}
