//! Executes tensor-core instructions, with the results of compute capability 9.0.

mod addresses;
mod convergence;
mod float;
mod fused_sum;
mod groups;
mod integer;
mod layout;
mod product;
mod sequential;
mod taint;

pub(crate) use taint::propagate_taint;

use crate::code::{Flow, OpHandler};
use crate::interpreter::BlockState;
use crate::ir::tensor::{Fragment, TensorInstruction};
use crate::simd;
use layout::PositionTable;
use product::Workspace;

/// The tensor-core state of a block.
#[derive(Default)]
pub struct TensorState {
    group_queues: [groups::GroupQueue; groups::WARPGROUP_COUNT],
    /// Allocated on first use. Its contents do not outlive an op.
    workspace: Option<Workspace>,
    /// Holds the taint labels of the elements of `workspace`.
    label_workspace: Option<Workspace>,
}

impl TensorState {
    /// Runs at the start of each block.
    pub fn reset(&mut self) {
        // Each `wgmma` product uses the workspace. Without one, the counts of empty groups have no effect.
        if self.workspace.is_some() {
            self.group_queues = Default::default();
        }
    }
}

pub(crate) fn build_handler(instruction: &TensorInstruction) -> OpHandler {
    match instruction {
        TensorInstruction::Converge(scope) => convergence::build_converge_handler(*scope),
        TensorInstruction::OrderMemory(scope) => convergence::build_order_memory_handler(*scope),
        TensorInstruction::Product(product) => simd::build_handler(product::ProductHandler::new(product)),
        TensorInstruction::Rearrange { from, to } => build_rearrange_handler(*from, *to),
        TensorInstruction::TileAddresses(tile) => addresses::build_tile_handler(*tile),
        TensorInstruction::DescriptorAddresses(fragment) => addresses::build_descriptor_handler(*fragment),
        TensorInstruction::Group(operation) => groups::build_group_handler(*operation),
    }
}

fn build_rearrange_handler(from: Fragment, to: Fragment) -> OpHandler {
    let [from, to] = [from, to].map(PositionTable::get);
    Box::new(move |interpreter, op, active| {
        let BlockState { registers, tensor, .. } = &mut *interpreter.block;
        let (mut registers, matrix) = (registers.as_view(), &mut tensor.workspace.get_or_insert_default().a);
        for warp in active.iter_warps() {
            from.read_matrix(&registers, &op.reads, warp, matrix);
            to.write_matrix(&mut registers, &op.writes, warp, matrix);
        }
        Ok(Flow::Next)
    })
}
