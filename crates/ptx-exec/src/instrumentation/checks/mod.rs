//! Checks each op of an instrumented launch before the op executes.
//!
//! A read of unwritten bytes, or one that races, only taints its result. A hazard is reported when the
//! tainted value is used, because both compilers and programs load values that they then discard.

mod defined_bits;
mod global;
mod happens_before;
mod shared;
pub mod taint;
mod transfers;

pub use global::build_footprint_handler;
pub use happens_before::{Accessor, VectorClock};

use crate::code::{CheckRole, Op, OpResult};
use crate::instrumentation::{AccessKind, HazardKey, Run};
use crate::interpreter::{BlockState, Interpreter, RegisterView, ThreadMask};
use crate::ir::{AccessInfo, Collective, Instruction};
use crate::launch::delinearize_index;
use crate::memory::{Addressing, OpenMode, resolve_space};
use crate::scheduler::cluster::find_block_of_rank;
use crate::{Hazard, ThreadAccess};
use cutape_ptx::syntax::Space;

/// Shared memory is checked only in this many blocks or clusters at the start and at the end of a grid.
const CHECKED_BLOCKS_PER_END: u64 = 8;
/// The number of shared accesses and synchronizations that are checked per launch, divided equally among the
/// checked blocks.
const MAX_CHECKED_EVENTS: u64 = 1 << 21;

/// The bits of `CheckState::enabled` and `Op::check_mask`.
pub mod check_flags {
    pub const GLOBAL: u8 = 1;
    pub const SHARED: u8 = 2;
    pub const TAINT: u8 = 4;
}

impl AccessInfo {
    pub fn get_check_mask(&self) -> u8 {
        match self.access.addressing {
            Addressing::Local | Addressing::Param => 0,
            Addressing::Shared | Addressing::SharedCluster => check_flags::SHARED,
            Addressing::Global if matches!(self.access_kind, AccessKind::Read | AccessKind::Write) => {
                check_flags::GLOBAL
            }
            Addressing::Global | Addressing::Generic => check_flags::GLOBAL | check_flags::SHARED,
        }
    }

    fn resolve_address(&self, registers: &RegisterView<'_>, op: &Op, thread: usize) -> (Space, u64) {
        let address = self.access.build_request(OpenMode::Read, registers, op, thread).0.address;
        let space = resolve_space(self.access.addressing, address);
        (space, if space == Space::Global { address } else { address & u64::from(u32::MAX) })
    }
}

#[derive(Default)]
pub struct CheckState {
    /// The `check_flags` of the checks that are enabled in the current block.
    pub enabled: u8,
    remaining_events: u32,
    pub happens_before: happens_before::HappensBefore,
    /// The access history of the cluster's shared memory, with one cell per `shared_granularity` bytes.
    cells: Vec<shared::ShadowCell>,
    pub taint: taint::TaintState,
    /// A reusable buffer for the global footprint of the current op.
    runs: Vec<Run>,
}

impl CheckState {
    /// Returns whether shared memory is being checked and, if so, deducts one from `remaining_events`.
    #[inline(always)]
    pub fn try_consume_event(&mut self) -> bool {
        self.enabled & check_flags::SHARED != 0 && self.try_consume_events(1)
    }

    /// Takes the state that belongs to the whole cluster from the block that ran before.
    pub fn take_cluster_state(&mut self, previous: &mut Self) {
        std::mem::swap(&mut self.cells, &mut previous.cells);
        self.enabled = self.enabled & !check_flags::SHARED | previous.enabled & check_flags::SHARED;
        self.remaining_events = previous.remaining_events;
        self.happens_before.take_time(&previous.happens_before);
    }

    fn try_consume_events(&mut self, count: u32) -> bool {
        self.remaining_events = self.remaining_events.saturating_sub(count);
        self.enabled &= if self.remaining_events == 0 { !check_flags::SHARED } else { u8::MAX };
        self.remaining_events != 0
    }
}

/// One thread's memory access in the current block.
#[derive(Clone, Copy)]
struct AccessEvent {
    /// The index of the op in `Code::ops`.
    pc: u32,
    thread: usize,
    space: Space,
    address: u64,
    size: u32,
}

/// The origin of a tainted value: a race with `conflict`, or a read of unwritten bytes if `conflict` is
/// `None`.
#[derive(Clone, Copy)]
struct TaintSource {
    event: AccessEvent,
    conflict: Option<Conflict>,
}

/// The earlier access of a race. It may be that of another block in the cluster.
#[derive(Clone, Copy)]
struct Conflict {
    pc: u32,
    accessor: Accessor,
    write: bool,
}

impl Interpreter<'_> {
    /// Starts the checks of the block of rank 0 in cluster `index` of `cluster_count`.
    pub fn start_checks(&mut self, index: u64, cluster_count: u64) {
        let BlockState { checks, memory, .. } = &mut *self.block;
        checks.enabled = if self.observer.is_enabled { check_flags::GLOBAL } else { 0 };
        let (layout, requirements) = (memory.shared.layout, &self.code.requirements);
        if let Some(granularity) = requirements.shared_granularity
            && self.observer.is_enabled
            && layout.block_size > 0
            && index.min(cluster_count - 1 - index) < CHECKED_BLOCKS_PER_END
        {
            if checks.happens_before.start(self.launch.count_block_threads(), requirements.is_asynchronous) {
                checks.cells.clear();
            }
            let cell_count = (layout.get_block_start(layout.block_count) / granularity) as usize;
            checks.cells.resize(cell_count.max(checks.cells.len()), shared::ShadowCell::default());
            checks.remaining_events =
                (MAX_CHECKED_EVENTS / cluster_count.min(2 * CHECKED_BLOCKS_PER_END)) as u32;
            checks.enabled |= check_flags::SHARED;
        }
    }

    /// Starts the checks of a block whose rank is not 0, after `take_cluster_state`.
    pub fn start_peer_checks(&mut self) {
        let BlockState { checks, memory, .. } = &mut *self.block;
        checks.enabled = checks.enabled & check_flags::SHARED
            | if self.observer.is_enabled { check_flags::GLOBAL } else { 0 };
        if checks.enabled & check_flags::SHARED != 0 {
            checks.happens_before.start_peer(self.launch.count_block_threads(), memory.shared.layout.rank);
        }
    }

    #[inline(never)]
    pub fn run_checks(&mut self, op: &Op, active: &ThreadMask) {
        if self.block.checks.enabled & check_flags::TAINT != 0 {
            self.propagate_taint(op, active);
        }
        let CheckRole::Access(access_info, footprint_handler) = &op.check_role else { return };
        let enabled = self.block.checks.enabled & op.check_mask;
        if enabled & check_flags::GLOBAL != 0 {
            let _: OpResult = footprint_handler(self, op, active);
        }
        if enabled & check_flags::SHARED != 0 {
            self.check_shared_access(access_info, op, active);
        }
    }

    fn get_hazard_key(&self, TaintSource { event, conflict }: &TaintSource) -> HazardKey {
        let get_location = |pc: u32| self.code.ops[pc as usize].location;
        HazardKey::new(get_location(event.pc), conflict.map(|conflict| get_location(conflict.pc)))
    }

    #[cold]
    fn report_hazard(&mut self, source: TaintSource) {
        let instruction = &self.code.ops[source.event.pc as usize].instruction;
        self.report_access_hazard(
            source,
            instruction.get_access_info().is_some_and(|info| info.access_kind.is_write()),
        );
    }

    /// `write` is the direction of `source.event`.
    #[cold]
    fn report_access_hazard(&mut self, source: TaintSource, write: bool) {
        let key = self.get_hazard_key(&source);
        if !self.observer.should_report(key) {
            return;
        }
        let later = self.describe_access(source.event, write && source.conflict.is_some());
        let hazard = match source.conflict {
            Some(conflict) => {
                let earlier = self.describe_conflict(conflict, source.event);
                match conflict.accessor.is_asynchronous() {
                    true => Hazard::MissingWait { copy: earlier, later },
                    false => Hazard::SharedRace { earlier, later },
                }
            }
            None => Hazard::UnwrittenRead(later),
        };
        self.observer.report_hazard(key, hazard);
    }

    /// Reconstructs the element of the earlier access that overlaps `later`.
    fn describe_conflict(
        &self,
        Conflict { pc, accessor, write }: Conflict,
        later: AccessEvent,
    ) -> ThreadAccess {
        let access_info = self.code.ops[pc as usize].instruction.get_access_info();
        let size = access_info.map_or(later.size, |info| info.element_size);
        let write = access_info.map_or(write, |info| info.access_kind.is_write());
        let event = AccessEvent {
            pc,
            thread: accessor.get_thread(),
            address: later.address & !u64::from(size - 1),
            size,
            ..later
        };
        let block = find_block_of_rank(self.code, self.launch, self.block.index, accessor.get_rank());
        ThreadAccess { block, ..self.describe_access(event, write) }
    }

    fn describe_access(
        &self,
        AccessEvent { pc, thread, space, address, size }: AccessEvent,
        write: bool,
    ) -> ThreadAccess {
        let op = &self.code.ops[pc as usize];
        ThreadAccess {
            space,
            address,
            size,
            write,
            ptx_line: op.location.line,
            source: self.resolve_source(op.location),
            block: delinearize_index(self.block.index, self.launch.grid),
            thread: delinearize_index(thread as u64, self.launch.block),
        }
    }
}

impl BlockState {
    /// Records that the active threads of each warp have synchronized with the lanes in their member masks.
    #[inline(always)]
    pub fn record_collective(&mut self, op: &Op, active: &ThreadMask) {
        if !matches!(op.instruction, Instruction::Collective(Collective::ActiveMask))
            && self.checks.try_consume_event()
        {
            let registers = self.registers.as_view();
            for warp in active.iter_warps() {
                self.checks.happens_before.sync_lanes(
                    warp,
                    active.get_lanes(warp),
                    // This register holds the member mask.
                    registers.get_lanes(op.reads.padded[3], warp),
                );
            }
        }
    }
}
