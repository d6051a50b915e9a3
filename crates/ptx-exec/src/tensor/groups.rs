//! Tracks the `wgmma` groups that are in flight.
//!
//! A product is computed when it is issued. That is equivalent to computing it at its wait, because the two
//! ways to observe a difference are faults: using an accumulator, and changing an operand in shared memory.

use std::collections::VecDeque;

use crate::FaultKind;
use crate::code::{Flow, Op, OpHandler, OpResult};
use crate::interpreter::{BlockState, Interpreter, MAX_THREADS, ThreadMask};
use crate::ir::tensor::{GroupOp, Scope};
use crate::memory::{BlockMemory, SHARED_START};
use crate::simd::WARP_SIZE;

pub const CHUNK_SIZE: usize = 16;
pub const WARPGROUP_COUNT: usize = MAX_THREADS / WARP_SIZE / 4;
/// Only this many of the latest operands are compared at the wait, which bounds the memory in use.
const MAX_PENDING_OPERANDS: usize = 256;

/// The shared memory that one descriptor of a `wgmma` names, as it was at the issue.
struct PendingOperand {
    group: u32,
    ptx_line: u32,
    /// The shared address and the bytes of each chunk.
    chunks: Vec<(u32, [u8; CHUNK_SIZE])>,
}

/// The groups of one warpgroup.
#[derive(Default)]
pub struct GroupQueue {
    committed_count: u32,
    completed_count: u32,
    operands: VecDeque<PendingOperand>,
}

fn read_chunk(shared: &[u8], address: u32) -> Option<[u8; CHUNK_SIZE]> {
    shared.get(address.wrapping_sub(SHARED_START) as usize..)?.first_chunk().copied()
}

impl GroupQueue {
    fn get_open_group(&self) -> u32 {
        self.committed_count.wrapping_add(1)
    }

    fn is_pending(&self, group: u32) -> bool {
        group > self.completed_count && group <= self.get_open_group()
    }

    /// Saves the chunks at `addresses`. The loads that follow report an address that is out of bounds.
    pub fn add_operand(&mut self, memory: &mut BlockMemory, addresses: &[u32], ptx_line: u32) {
        let shared = memory.shared.get_own_bytes();
        let mut chunks = Vec::with_capacity(addresses.len());
        chunks.extend(addresses.iter().filter_map(|address| Some((*address, read_chunk(shared, *address)?))));
        if self.operands.len() == MAX_PENDING_OPERANDS {
            self.operands.pop_front();
        }
        self.operands.push_back(PendingOperand { group: self.get_open_group(), ptx_line, chunks });
    }

    /// Completes all but `pending_count` groups. The error describes an operand that has changed.
    fn complete_groups(&mut self, memory: &mut BlockMemory, pending_count: u32) -> Result<(), String> {
        self.completed_count = self.completed_count.max(self.committed_count.saturating_sub(pending_count));
        let shared = memory.shared.get_own_bytes();
        while let Some(operand) = self.operands.pop_front_if(|operand| operand.group <= self.completed_count)
        {
            let mut chunks = operand.chunks.iter();
            if let Some((address, _)) = chunks.find(|chunk| read_chunk(shared, chunk.0) != Some(chunk.1)) {
                return Err(format!(
                    "shared address {address:#x} is an operand of the `wgmma` at PTX line {}, and was \
                     overwritten before this `wgmma.wait_group` completed it",
                    operand.ptx_line
                ));
            }
        }
        Ok(())
    }
}

pub fn build_group_handler(operation: GroupOp) -> OpHandler {
    Box::new(move |interpreter, op, active| run_group_op(operation, interpreter, op, active))
}

fn run_group_op(
    operation: GroupOp,
    interpreter: &mut Interpreter<'_>,
    op: &Op,
    active: &ThreadMask,
) -> OpResult {
    let BlockState { registers, memory, tensor, .. } = &mut *interpreter.block;
    let mut registers = registers.as_view();
    for first_warp in Scope::Warpgroup.iter_first_warps(active) {
        let (queue, warps) = (&mut tensor.group_queues[first_warp / 4], first_warp..first_warp + 4);
        match operation {
            GroupOp::Commit => queue.committed_count = queue.get_open_group(),
            GroupOp::Wait { pending_count } => {
                queue.complete_groups(memory, pending_count).map_err(|reason| {
                    FaultKind::IllegalInstruction { reason }.with_thread(first_warp * WARP_SIZE)
                })?
            }
            GroupOp::GetOpenGroup => {
                for (warp, vreg) in warps.flat_map(|warp| op.writes.iter().map(move |vreg| (warp, *vreg))) {
                    *registers.get_lanes_mut(vreg, warp) = [queue.get_open_group(); WARP_SIZE];
                }
            }
            // The lanes of a warp can have different groups only after a divergent copy, so one is checked.
            GroupOp::RequireComplete => {
                for warp in warps.filter(|warp| active.get_lanes(*warp) != 0) {
                    let thread = warp * WARP_SIZE + active.get_lanes(warp).trailing_zeros() as usize;
                    if op.reads.iter().any(|vreg| queue.is_pending(registers.get(*vreg, thread))) {
                        let reason = "an accumulator of a `wgmma` is used before `wgmma.commit_group` and \
                                      `wgmma.wait_group` have completed it";
                        return Err(
                            FaultKind::IllegalInstruction { reason: reason.into() }.with_thread(thread)
                        );
                    }
                }
            }
        }
    }
    Ok(Flow::Next)
}
