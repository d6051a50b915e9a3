//! Lowers barriers and warp-collective instructions.

use super::atomic::list_commutative_modifiers;
use super::modifiers::Ty;
use super::{LowerResult, Lowering, UNSUPPORTED_FORM};
use crate::ir::{Barrier, Collective, Instruction, Shuffle, VReg};
use cutape_ptx::syntax::{Opcode, Operand};

impl Lowering<'_> {
    pub(super) fn lower_barrier(&mut self) -> LowerResult {
        if self.modifiers.take(".cluster") {
            return self.lower_cluster_barrier();
        }
        self.modifiers.ignore(&[".cta", ".aligned"]);
        if self.modifiers.take(".warp") && self.modifiers.take(".sync") {
            self.expect_operands(1)?;
            let reads =
                [VReg::ZERO, VReg::ZERO, VReg::ZERO, self.resolve_source(self.get_operand(0)?, Ty::U32)?[0]];
            self.emit(Instruction::Collective(Collective::Sync), &reads, &[]);
            return Ok(());
        }
        let (kind, writes, vote, operands) = match self.operands {
            [result, operands @ .., vote] if self.modifiers.take(".red") => {
                let kind = self.modifiers.require_choice(&[
                    (".popc", Barrier::Count),
                    (".and", Barrier::All),
                    (".or", Barrier::Any),
                ])?;
                self.modifiers.take_type()?;
                (
                    kind,
                    self.resolve_destination(result, Ty::U32)?,
                    self.resolve_source(vote, Ty::Predicate)?[0],
                    operands,
                )
            }
            operands => {
                let kind = self
                    .modifiers
                    .require_choice(&[(".sync", Barrier::Sync), (".arrive", Barrier::Arrive)])?;
                (kind, Vec::new(), VReg::ZERO, operands)
            }
        };
        let (barrier_id, thread_count) = match operands {
            [barrier_id] => (barrier_id, VReg::ZERO),
            [barrier_id, thread_count] => (barrier_id, self.resolve_source(thread_count, Ty::U32)?[0]),
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        let is_block_sync =
            kind == Barrier::Sync && thread_count == VReg::ZERO && matches!(barrier_id, Operand::Constant(_));
        let reads = [self.resolve_source(barrier_id, Ty::U32)?[0], thread_count, vote];
        self.emit(Instruction::Barrier { kind, is_block_sync }, &reads, &writes);
        Ok(())
    }

    pub(super) fn lower_collective(&mut self, opcode: Opcode) -> LowerResult {
        use Collective::*;
        let has_member_mask = self.modifiers.take(".sync");
        let ty = if opcode == Opcode::Elect { Ty::U32 } else { self.modifiers.take_type()? };
        let (collective, mut types) = match (opcode, ty) {
            (Opcode::Shfl, _) => {
                use self::Shuffle::*;
                let modes = [(".up", Up), (".down", Down), (".bfly", Butterfly), (".idx", Index)];
                (Shuffle(self.modifiers.require_choice(&modes)?), vec![Ty::U32; 3])
            }
            (Opcode::Vote, _) => {
                let modes = [(".ballot", Ballot), (".all", All), (".any", Any), (".uni", Uniform)];
                (self.modifiers.require_choice(&modes)?, vec![Ty::Predicate])
            }
            (Opcode::Match, _) => {
                (self.modifiers.require_choice(&[(".any", MatchAny), (".all", MatchAll)])?, vec![ty])
            }
            (Opcode::Redux, Ty::Int(int)) => {
                (Reduce(self.modifiers.require_choice(&list_commutative_modifiers(int))?), vec![Ty::U32])
            }
            (Opcode::Activemask, _) => (ActiveMask, Vec::new()),
            (Opcode::Elect, _) => (Elect, Vec::new()),
            _ => return Err(UNSUPPORTED_FORM.into()),
        };
        types.extend(has_member_mask.then_some(Ty::U32));
        let mut operands = self.resolve_sources(&types)?;
        let members = operands.pop_if(|_| has_member_mask).unwrap_or_default()[0];
        let reads = match operands[..] {
            [a, b, c] => [a[0], b[0], c[0], members],
            [[low, high]] => [low, high, VReg::ZERO, members],
            _ => [VReg::ZERO, VReg::ZERO, VReg::ZERO, members],
        };
        let (value, predicate) = self.split_destinations()?;
        let mut writes = self.resolve_destination(value, Ty::U32)?;
        writes.extend(self.resolve_destination(predicate.unwrap_or(&Operand::Sink), Ty::Predicate)?);
        self.emit(Instruction::Collective(collective), &reads, &writes);
        Ok(())
    }
}
