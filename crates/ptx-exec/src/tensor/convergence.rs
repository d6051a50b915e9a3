//! Makes the threads of a warp or a warpgroup wait for each other at an `.aligned` instruction.

use crate::FaultKind;
use crate::code::{Flow, OpHandler, OpResult};
use crate::fault::ThreadFault;
use crate::interpreter::{Interpreter, RegisterView, SetBits, ThreadMask};
use crate::ir::VReg;
use crate::ir::tensor::Scope;
use crate::scheduler::divergence::ThreadGroup;
use crate::simd::WARP_SIZE;

impl Scope {
    /// Returns the first warp of each warp or warpgroup that has a thread in `threads`.
    #[inline(always)]
    pub(super) fn iter_first_warps(self, threads: &ThreadMask) -> SetBits {
        let warps = threads.iter_warps().0;
        match self {
            Self::Warp => SetBits(warps),
            Self::Warpgroup => SetBits((warps | warps >> 1 | warps >> 2 | warps >> 3) & 0x1111_1111),
        }
    }

    fn get_warp_mask(self, first_warp: usize) -> u32 {
        ((1 << self.count_warps()) - 1) << first_warp
    }

    fn is_complete(self, threads: &ThreadMask, first_warp: usize) -> bool {
        (first_warp..first_warp + self.count_warps()).all(|warp| threads.get_lanes(warp) == u32::MAX)
    }
}

pub fn build_converge_handler(scope: Scope) -> OpHandler {
    Box::new(move |interpreter, _, active| {
        if scope.iter_first_warps(active).all(|first_warp| scope.is_complete(active, first_warp)) {
            return Ok(Flow::Next);
        }
        wait_for_scope(interpreter, scope, active)
    })
}

/// Blocks `active`, and releases each warp or warpgroup whose threads have all arrived.
#[cold]
fn wait_for_scope(interpreter: &mut Interpreter<'_>, scope: Scope, active: &ThreadMask) -> OpResult {
    let (scheduler, pc) = (&mut interpreter.block.scheduler, interpreter.pc);
    let mut first_warps = scope.iter_first_warps(active);
    if let Some(first_warp) = first_warps.find(|warp| !scope.is_complete(&scheduler.live_threads, *warp)) {
        let live_threads = scheduler.live_threads.restrict_to_warps(SetBits(scope.get_warp_mask(first_warp)));
        let reason = format!(
            "all {} threads of a {} must execute this instruction, but only {} exist and have not exited",
            scope.count_warps() * WARP_SIZE,
            if scope == Scope::Warp { "warp" } else { "warpgroup" },
            live_threads.iter_threads().count()
        );
        return Err(FaultKind::IllegalInstruction { reason }.with_thread(live_threads.get_first_thread()));
    }
    scheduler.waiting.push(ThreadGroup { pc, threads: Box::new(*active) });
    let mut arrived = ThreadMask::default();
    scheduler.waiting.iter().filter(|group| group.pc == pc).for_each(|group| arrived.merge(&group.threads));
    let complete_warps = (scope.iter_first_warps(active))
        .filter(|first_warp| scope.is_complete(&arrived, *first_warp))
        .fold(0, |warps, first_warp| warps | scope.get_warp_mask(first_warp));
    scheduler.release(&arrived.restrict_to_warps(SetBits(complete_warps)));
    Ok(Flow::Rescheduled)
}

pub fn build_order_memory_handler(scope: Scope) -> OpHandler {
    Box::new(move |interpreter, _, active| {
        let checks = &mut interpreter.block.checks;
        if checks.try_consume_event() {
            for first_warp in scope.iter_first_warps(active) {
                checks.happens_before.sync_warps(scope.get_warp_mask(first_warp));
            }
        }
        Ok(Flow::Next)
    })
}

/// Faults unless each of `vregs` has one value in the `scope` that starts at `first_warp`.
pub fn require_uniform_operands(
    registers: &RegisterView<'_>,
    vregs: &[VReg],
    scope: Scope,
    first_warp: usize,
    operand_names: &str,
) -> Result<(), Box<ThreadFault>> {
    let first_thread = first_warp * WARP_SIZE;
    for vreg in vregs {
        let expected = [registers.get(*vreg, first_thread); WARP_SIZE];
        for warp in first_warp..first_warp + scope.count_warps() {
            let values = registers.get_lanes(*vreg, warp);
            if *values != expected {
                let lane = values.iter().take_while(|value| **value == expected[0]).count();
                let reason = format!("the {operand_names} must be the same as in thread {first_thread}");
                return Err(FaultKind::IllegalInstruction { reason }.with_thread(warp * WARP_SIZE + lane));
            }
        }
    }
    Ok(())
}
