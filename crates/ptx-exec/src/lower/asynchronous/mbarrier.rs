//! Lowers `mbarrier`.

use cutape_ptx::syntax::{Operand, Space};

use crate::asynchronous::{COUNT_MASK, MBARRIER_SIZE, PARITY_BIT, PENDING_SHIFT};
use crate::ir::asynchronous::{Arrival, AsyncInstruction};
use crate::ir::{Access, BitOp, IntegerOp, LogicOp, ScalarOp, VReg, VRegPair};
use crate::lower::modifiers::Ty;
use crate::lower::{LowerResult, Lowering};
use crate::numeric::IntType;

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Initialize,
    Invalidate,
    Arrive,
    Drop,
    Expect,
    Complete,
    Test,
    Try,
    PendingCount,
}

const OPERATIONS: [(&str, Operation); 9] = [
    (".init", Operation::Initialize),
    (".inval", Operation::Invalidate),
    (".arrive", Operation::Arrive),
    (".arrive_drop", Operation::Drop),
    (".expect_tx", Operation::Expect),
    (".complete_tx", Operation::Complete),
    (".test_wait", Operation::Test),
    (".try_wait", Operation::Try),
    (".pending_count", Operation::PendingCount),
];

impl Lowering<'_> {
    pub(super) fn resolve_mbarrier(
        &mut self,
        index: usize,
        space: Option<Space>,
    ) -> LowerResult<(VRegPair, Access)> {
        self.resolve_shared_operand(index, space, MBARRIER_SIZE)
    }

    fn resolve_word(&mut self, index: usize) -> LowerResult<VReg> {
        Ok(self.resolve_source(self.get_operand(index)?, Ty::U32)?[0])
    }

    fn emit_negation(&mut self, value: VReg) -> VRegPair {
        let operands = [[VReg::ZERO; 2], [value, VReg::ZERO]];
        self.emit_compute(ScalarOp::Integer(IntegerOp::Subtract, IntType::U32), Ty::U32, &operands)
    }

    pub(super) fn lower_mbarrier(&mut self) -> LowerResult {
        let operation = self.modifiers.require_choice(&OPERATIONS)?;
        self.modifiers.ignore(&[".b64", ".relaxed", ".acquire", ".release", ".cta", ".cluster"]);
        let space = self.modifiers.take_space();
        match operation {
            Operation::Invalidate => {
                self.expect_operands(1)?;
                let (base, mbarrier) = self.resolve_mbarrier(0, space)?;
                self.emit_async(AsyncInstruction::InvalidateMbarrier(mbarrier), &base, &[]);
            }
            Operation::Initialize | Operation::Expect | Operation::Complete => {
                self.expect_operands(2)?;
                let (([low, high], mbarrier), value) =
                    (self.resolve_mbarrier(0, space)?, self.resolve_word(1)?);
                let update = AsyncInstruction::UpdateMbarrier { mbarrier, arrival: None };
                let (instruction, count, size_change) = match operation {
                    Operation::Initialize => {
                        (AsyncInstruction::InitializeMbarrier(mbarrier), value, VReg::ZERO)
                    }
                    Operation::Expect => (update, VReg::ZERO, value),
                    _ => (update, VReg::ZERO, self.emit_negation(value)[0]),
                };
                self.emit_async(instruction, &[low, high, count, size_change], &[]);
            }
            Operation::Arrive | Operation::Drop => self.lower_arrival(space, operation == Operation::Drop)?,
            Operation::Test | Operation::Try => {
                // The emulator chooses when a wait times out, so it ignores the hint of `try_wait`.
                self.expect_operands(if operation == Operation::Try {
                    self.operands.len().clamp(3, 4)
                } else {
                    3
                })?;
                let ([low, high], mbarrier) = self.resolve_mbarrier(1, space)?;
                let (phase, parity_bit) = match self.modifiers.take(".parity") {
                    true => (self.resolve_word(2)?, 0),
                    false => (self.resolve_source(self.get_operand(2)?, Ty::U64)?[1], PARITY_BIT - 32),
                };
                let result = self.resolve_destination(self.get_operand(0)?, Ty::Predicate)?;
                self.emit_async(
                    AsyncInstruction::TestPhase { mbarrier, parity_bit },
                    &[low, high, phase],
                    &result,
                );
            }
            Operation::PendingCount => {
                let operands = [
                    [self.resolve_sources(&[Ty::U64])?[0][1], VReg::ZERO],
                    self.intern_constant_pair((PENDING_SHIFT - 32).into()),
                ];
                let field =
                    self.emit_compute(ScalarOp::Bits(BitOp::ShiftRight, IntType::U32), Ty::U32, &operands);
                let operands = [self.emit_negation(field[0]), self.intern_constant_pair(COUNT_MASK.into())];
                self.emit_assign(
                    ScalarOp::Logic { operator: LogicOp::And, is_predicate: false },
                    Ty::U32,
                    &operands,
                )?;
            }
        }
        Ok(())
    }

    fn lower_arrival(&mut self, space: Option<Space>, is_drop: bool) -> LowerResult {
        let (has_size, must_not_complete) =
            (self.modifiers.take(".expect_tx"), self.modifiers.take(".noComplete"));
        let (([low, high], mbarrier), one) = (self.resolve_mbarrier(1, space)?, self.intern_constant(1));
        let has_value = has_size || must_not_complete || self.operands.len() > 2;
        self.expect_operands(2 + usize::from(has_value))?;
        let (count, size_change) = match (has_value, has_size) {
            (false, _) => (one, VReg::ZERO),
            (true, false) => (self.resolve_word(2)?, VReg::ZERO),
            (true, true) => (one, self.resolve_word(2)?),
        };
        let state = match self.get_operand(0)? {
            Operand::Sink => Vec::new(),
            state => self.resolve_destination(state, Ty::U64)?,
        };
        let arrival = Some(Arrival { is_drop, must_not_complete });
        self.emit_async(
            AsyncInstruction::UpdateMbarrier { mbarrier, arrival },
            &[low, high, count, size_change],
            &state,
        );
        Ok(())
    }
}
