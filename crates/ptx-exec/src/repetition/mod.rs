//! Proves that a launch is in an infinite loop, by finding that its state repeats.
//!
//! The state of the resident blocks is hashed between time slices, and Brent's algorithm finds a cycle in those
//! hashes. Global memory repeats too if two consecutive cycles write the same bytes.

mod loop_inputs;

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;
pub use loop_inputs::LoopInputs;

use crate::Program;
use crate::interpreter::BlockState;
use crate::ir::{Instruction, VReg};
use crate::simd::{Isa, Portable, WARP_SIZE};

/// The number of consecutive samples with no finished block before any state is hashed.
const WARM_UP_SAMPLE_COUNT: u64 = 16;
/// A cycle is not searched for across a slice that writes more global memory than this.
pub const MAX_HASHED_WRITE_SIZE: u64 = 1 << 16;

/// What could still end a loop whose state repeats. Each variant is less likely to be a bug than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repetition {
    /// Nothing: the loop reads no global memory.
    #[default]
    Closed,
    /// A write to device memory that the loop reads with ordinary loads.
    ReadsMemory,
    /// A write to memory that the loop reads atomically, or that the host can write.
    PollsMemory,
}

/// The global accesses of consecutive slices.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct MemoryEffects {
    pub write_hash: u64,
    pub reads: Repetition,
}

#[derive(Default)]
pub struct CycleDetector {
    sample_count: u64,
    /// The hash of the state that is expected to recur.
    anchor: Option<u64>,
    /// The number of samples since `anchor` was taken or recurred, and the number at which it is replaced.
    distance: u64,
    max_distance: u64,
    /// The effects since `anchor` was taken or recurred, and those of the cycle before.
    effects: MemoryEffects,
    previous_effects: Option<MemoryEffects>,
    /// Set from a verified cycle until the next one fails to arrive.
    pub is_repeating: bool,
}

pub fn compute_hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

impl CycleDetector {
    pub fn is_warm(&self) -> bool {
        self.sample_count >= WARM_UP_SAMPLE_COUNT
    }

    /// Adds the state after a slice that had `effects`. Returns `Some` if it completes a verified cycle.
    pub fn add_sample(
        &mut self,
        effects: MemoryEffects,
        hash_state: impl FnOnce() -> u64,
    ) -> Option<Repetition> {
        if !self.is_warm() {
            self.sample_count += 1;
            return None;
        }
        self.distance += 1;
        self.effects = MemoryEffects {
            write_hash: compute_hash((self.effects.write_hash, effects.write_hash)),
            reads: self.effects.reads.max(effects.reads),
        };
        let state = Some(hash_state());
        if state == self.anchor {
            let effects = std::mem::take(&mut self.effects);
            (self.distance, self.is_repeating) = (0, self.previous_effects.replace(effects) == Some(effects));
            return self.is_repeating.then_some(effects.reads);
        }
        if self.distance > self.max_distance {
            *self = Self {
                sample_count: self.sample_count,
                anchor: state,
                max_distance: 2 * self.distance,
                ..Self::default()
            };
        }
        None
    }
}

impl Program {
    /// Returns false if a block has state that `hash_block_state` omits.
    pub(crate) fn can_detect_cycles(&self) -> bool {
        !self.code.requirements.is_asynchronous
            && !self.code.ops.iter().any(|op| matches!(op.instruction, Instruction::Tensor(_)))
    }

    /// Hashes the state on which the future of the preempted `block` depends.
    pub(crate) fn hash_block_state(&self, block: &mut BlockState) -> u64 {
        let inputs = self.loop_inputs.get_or_init(|| LoopInputs::analyze(&self.code));
        let mut hasher = FixedState::default().build_hasher();
        (block.index, inputs.depends_on_clock.then_some(block.clock), &block.barriers, &block.stacks)
            .hash(&mut hasher);
        block.memory.hash_contents(&mut hasher);
        let registers = block.registers.as_view();
        for group in block.scheduler.iter_groups() {
            let vregs = (0..self.code.vreg_count).map(|index| VReg::new(index, true));
            let vregs = Vec::from_iter(vregs.filter(|vreg| inputs.contains(group.pc, *vreg)));
            for warp in group.threads.iter_warps() {
                let lanes = group.threads.get_lanes(warp);
                (group.pc, warp, lanes).hash(&mut hasher);
                for vreg in &vregs {
                    Portable
                        .select(lanes, registers.get_lanes(*vreg, warp), &[0; WARP_SIZE])
                        .hash(&mut hasher);
                }
            }
        }
        hasher.finish()
    }
}
