//! Lowers reads of special registers, such as `%tid` and `%clock`.

use super::modifiers::Ty;
use super::operand::widen_to_pair;
use super::{LowerResult, Lowering};
use crate::ir::{
    BitOp, ClusterRegister, Control, Instruction, LogicOp, PrologueInput, ScalarOp, VReg, VRegPair,
};
use crate::numeric::IntType;
use crate::numeric::ordering::{EQUAL, GREATER, LESS};

impl Lowering<'_> {
    pub(super) fn resolve_special_register(&mut self, name: &str) -> LowerResult<VRegPair> {
        let (base_name, component) = name.split_once('.').unwrap_or((name, ""));
        let axis = ["x", "y", "z"].iter().position(|axis| *axis == component);

        let input = match (base_name, axis) {
            ("%tid", Some(axis)) => PrologueInput::ThreadId(axis),
            ("%ntid", Some(axis)) => PrologueInput::BlockDim(axis),
            ("%ctaid", Some(axis)) => PrologueInput::BlockId(axis),
            ("%nctaid", Some(axis)) => PrologueInput::GridDim(axis),
            ("%clusterid", Some(axis)) => PrologueInput::Cluster(ClusterRegister::ClusterId(axis)),
            ("%nclusterid", Some(axis)) => PrologueInput::Cluster(ClusterRegister::ClusterCount(axis)),
            ("%cluster_ctaid", Some(axis)) => PrologueInput::Cluster(ClusterRegister::BlockId(axis)),
            ("%cluster_nctaid", Some(axis)) => PrologueInput::Cluster(ClusterRegister::Dimension(axis)),
            ("%cluster_ctarank", _) => PrologueInput::Cluster(ClusterRegister::Rank),
            ("%cluster_nctarank", _) => PrologueInput::Cluster(ClusterRegister::BlockCount),
            ("%is_explicit_cluster", _) => PrologueInput::Cluster(ClusterRegister::IsExplicit),
            ("%smid", _) => PrologueInput::MultiprocessorId,
            ("%nsmid", _) => PrologueInput::MultiprocessorCount,
            ("%nwarpid", _) => PrologueInput::Constant(64),
            ("%dynamic_smem_size", _) => PrologueInput::DynamicSharedSize,
            ("%total_smem_size", _) => PrologueInput::TotalSharedSize,
            ("%envreg1", _) => PrologueInput::Workspace { is_high: true },
            ("%envreg2", _) => PrologueInput::Workspace { is_high: false },
            ("%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo", _) => {
                return Ok(self.emit_clock_read());
            }
            ("%clock_hi" | "%globaltimer_hi", _) => return Ok(widen_to_pair(self.emit_clock_read()[1])),
            _ => return self.resolve_lane_register(name),
        };
        Ok(widen_to_pair(self.intern_input(input)))
    }

    fn emit_clock_read(&mut self) -> [VReg; 2] {
        let time = [self.new_temporary(), self.new_temporary()];
        self.emit(Instruction::Control(Control::ReadClock), &[], &time);
        time
    }

    fn resolve_lane_register(&mut self, name: &str) -> LowerResult<VRegPair> {
        let thread_id = widen_to_pair(self.intern_input(PrologueInput::LinearThreadId));
        let mut apply = |operation, constant| {
            let operands = [thread_id, self.intern_constant_pair(constant)];
            self.emit_compute(operation, Ty::U32, &operands)
        };
        let lane = apply(ScalarOp::Logic { operator: LogicOp::And, is_predicate: false }, 31);
        let condition = match name {
            "%laneid" => return Ok(lane),
            "%warpid" => return Ok(apply(ScalarOp::Bits(BitOp::ShiftRight, IntType::U32), 5)),
            "%lanemask_eq" => EQUAL,
            "%lanemask_lt" => LESS,
            "%lanemask_le" => LESS | EQUAL,
            "%lanemask_ge" => GREATER | EQUAL,
            "%lanemask_gt" => GREATER,
            _ => return Err(format!("`{name}` is not implemented")),
        };
        Ok(self.emit_compute(ScalarOp::Bits(BitOp::LaneMask(condition), IntType::U32), Ty::U32, &[lane]))
    }
}
