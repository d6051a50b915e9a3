//! Detects races in shared memory, and reads of unwritten shared memory.
//!
//! Each shadow cell stores its last non-atomic write and two other accesses. A race can therefore be missed,
//! but every reported race is between two real accesses.

use super::happens_before::{Accessor, HappensBefore};
use super::{AccessEvent, AccessInfo, CheckState, Conflict, TaintSource, check_flags};
use crate::code::Op;
use crate::instrumentation::AccessKind;
use crate::interpreter::access::LaneBatch;
use crate::interpreter::{BlockState, Interpreter, SetBits, ThreadMask, join_words};
use crate::ir::{Access, Instruction};
use crate::memory::resolve_space;
use crate::simd::{Isa, Lanes, Portable, WARP_SIZE, map_lanes};
use cutape_ptx::syntax::Space;

#[derive(Clone, Copy, Default)]
pub(super) struct AccessRecord {
    pub time: u32,
    pub pc: u32,
    pub accessor: Accessor,
}

/// The shadow state of `shared_granularity` bytes of shared memory.
#[derive(Clone, Copy, Default)]
pub struct ShadowCell {
    /// The last non-atomic write.
    pub(super) last_write: AccessRecord,
    /// Of the other accesses, the oldest that may still race, and the latest.
    pub(super) other_accesses: [AccessRecord; 2],
    /// The time of the last write of any kind.
    pub(super) write_time: u32,
    /// The value of `last_write`, or `None` if an atomic has written the cell since.
    value: Option<u32>,
    /// The taint label of the stored value.
    pub(super) taint_label: u32,
}

impl AccessRecord {
    #[inline(always)]
    pub fn races_with(&self, later: AccessRecord, happens_before: &HappensBefore) -> bool {
        !happens_before.is_ordered_before(self.accessor, self.time, later.accessor.get_thread())
    }

    pub fn into_conflict(self, write: bool) -> Conflict {
        Conflict { pc: self.pc, accessor: self.accessor, write }
    }
}

impl ShadowCell {
    /// Records the access `current`, and returns an earlier access that races with it.
    #[inline(always)]
    pub(super) fn record_access(
        &mut self,
        current: AccessRecord,
        access_kind: AccessKind,
        value: u32,
        happens_before: &HappensBefore,
    ) -> Option<Conflict> {
        let racing_write = Some(self.last_write)
            .filter(|last_write| last_write.races_with(current, happens_before))
            .map(|last_write| last_write.into_conflict(true));
        if access_kind != AccessKind::Write {
            self.other_accesses[usize::from(self.other_accesses[0].races_with(current, happens_before))] =
                current;
            if access_kind.is_write() {
                (self.write_time, self.value) = (current.time, None);
            }
            return racing_write;
        }
        if self.write_time >= happens_before.block_start_time && self.value == Some(value) {
            // The write stores the same value, so a later access needs to be ordered after only one of the
            // two writes.
            self.last_write.time = if racing_write.is_some() { 0 } else { self.last_write.time };
            return None;
        }
        (self.last_write, self.write_time, self.value) = (current, current.time, Some(value));
        racing_write.or_else(|| {
            self.other_accesses
                .into_iter()
                .find(|other| other.races_with(current, happens_before))
                .map(|other| other.into_conflict(false))
        })
    }
}

/// The hazard of one element of a thread's access, or the taint label of the element's value.
enum ElementStatus {
    Race(Conflict),
    Unwritten,
    Tainted(u32),
}

struct ElementReport {
    thread: usize,
    /// The byte offset of the element in the access.
    offset: u32,
    status: ElementStatus,
}

impl Interpreter<'_> {
    pub(super) fn check_shared_access(&mut self, access_info: &AccessInfo, op: &Op, active: &ThreadMask) {
        for warp in active.iter_warps() {
            let (positions, lanes) =
                self.compute_own_positions(access_info, op, warp, active.get_lanes(warp));
            self.check_batch(access_info, op, LaneBatch { warp, lanes, offsets: &positions }, true);
            if self.code.requirements.uses_clusters && lanes != active.get_lanes(warp) {
                let (positions, lanes) =
                    self.compute_cluster_positions(access_info, op, warp, active.get_lanes(warp) & !lanes);
                self.check_batch(access_info, op, LaneBatch { warp, lanes, offsets: &positions }, false);
            }
        }
        // A lock or a flag in global memory can order shared accesses too.
        if !matches!(access_info.access_kind, AccessKind::Read | AccessKind::Write)
            && self.block.checks.try_consume_event()
        {
            let happens_before = &mut self.block.checks.happens_before;
            if access_info.access_kind.is_write() {
                happens_before.release();
            }
            active
                .iter_warps()
                .filter(|_| !op.writes.is_empty())
                .for_each(|warp| happens_before.acquire(warp));
        }
    }

    /// The offsets of `batch` are positions. A taint label has a meaning only in its own block, so labels pass
    /// through memory only if `is_own_block`.
    fn check_batch(&mut self, access_info: &AccessInfo, op: &Op, batch: LaneBatch<'_>, is_own_block: bool) {
        if batch.lanes == 0 || !self.block.checks.try_consume_events(batch.lanes.count_ones()) {
            return;
        }
        let (block, granularity) = (&mut *self.block, self.code.requirements.shared_granularity.unwrap_or(1));
        let (positions, mut reports, site) = (batch.offsets, Vec::new(), (op, self.pc, is_own_block));
        // The most common accesses get specialized copies of the loop.
        match (access_info.access_kind, [access_info.access.size, access_info.element_size, granularity]) {
            (AccessKind::Read, [4, 4, 4]) => {
                block.record_accesses(AccessKind::Read, [4; 3], site, batch, &mut reports)
            }
            (AccessKind::Write, [4, 4, 4]) => {
                block.record_accesses(AccessKind::Write, [4; 3], site, batch, &mut reports)
            }
            (access_kind, sizes) => block.record_accesses(access_kind, sizes, site, batch, &mut reports),
        }
        for ElementReport { thread, offset, status } in reports {
            let address =
                self.block.memory.shared.layout.get_address(positions[thread % WARP_SIZE] + offset).into();
            let size = access_info.element_size;
            let event = AccessEvent { pc: self.pc, thread, space: Space::Shared, address, size };
            let conflict = match status {
                ElementStatus::Race(conflict) => Some(conflict),
                ElementStatus::Unwritten => None,
                ElementStatus::Tainted(label) => {
                    self.block.checks.taint.set_label(op, thread, offset..offset + size, label);
                    continue;
                }
            };
            match access_info.access_kind.is_write() {
                true => self.report_hazard(TaintSource { event, conflict }),
                false => self.add_taint_source(TaintSource { event, conflict }, op, offset..offset + size),
            }
        }
    }

    /// Like `compute_own_positions`, for the shared memory of the whole cluster.
    fn compute_cluster_positions(
        &mut self,
        access_info: &AccessInfo,
        op: &Op,
        warp: usize,
        lanes: u32,
    ) -> (Lanes, u32) {
        let (Access { addressing, size, .. }, layout) = (access_info.access, self.block.memory.shared.layout);
        let (registers, mut positions, mut valid_lanes) = (self.block.registers.as_view(), [0; WARP_SIZE], 0);
        for lane in SetBits(lanes) {
            if let (Space::Shared, address) =
                access_info.resolve_address(&registers, op, warp * WARP_SIZE + lane)
                && let Ok(position) = layout.resolve_position(addressing, address as u32, size, size, false)
            {
                positions[lane] = position;
                valid_lanes |= 1 << lane;
            }
        }
        (positions, valid_lanes)
    }

    /// Returns each lane's position in shared memory, and the subset of `lanes` that make a valid access to the
    /// running block's shared memory.
    fn compute_own_positions(
        &mut self,
        access_info: &AccessInfo,
        op: &Op,
        warp: usize,
        lanes: u32,
    ) -> (Lanes, u32) {
        let (Access { addressing, offset, size }, layout) =
            (access_info.access, self.block.memory.shared.layout);
        let (registers, len) = (self.block.registers.as_view(), layout.block_size);
        let [low_words, high_words] = [0, 1].map(|index| registers.get_lanes(op.reads[index], warp));
        let offsets =
            Portable.subtract_scalar(low_words, layout.get_start_address().wrapping_sub(offset as u32));
        let invalid = map_lanes(|lane| {
            let space = resolve_space(
                addressing,
                join_words(low_words[lane], high_words[lane]).wrapping_add_signed(offset),
            );
            let start = offsets[lane];
            u32::from(
                (space != Space::Shared)
                    | (start & (size - 1) != 0)
                    | (start >= len)
                    | (len.wrapping_sub(start) < size),
            )
        });
        let positions =
            Portable.subtract_scalar(&offsets, layout.get_block_start(layout.rank).wrapping_neg());
        (
            positions,
            if invalid == [0; WARP_SIZE] { lanes } else { lanes & !Portable.compare_nonzero(&invalid) },
        )
    }
}

impl BlockState {
    /// Records the accesses of `batch` in the shadow cells, and appends their hazards and taint to `reports`.
    /// `pc` is the index of `op`.
    #[inline(always)]
    fn record_accesses(
        &mut self,
        access_kind: AccessKind,
        [size, element_size, granularity]: [u32; 3],
        (op, pc, is_own_block): (&Op, u32, bool),
        batch: LaneBatch<'_>,
        reports: &mut Vec<ElementReport>,
    ) {
        let CheckState { happens_before, cells, taint, enabled, .. } = &mut self.checks;
        let (registers, shift) = (self.registers.as_view(), granularity.trailing_zeros());
        let is_deferred = matches!(op.instruction, Instruction::Async(_));
        for lane in SetBits(batch.lanes) {
            let (thread, mut byte) = (batch.warp * WARP_SIZE + lane, 0);
            let current = AccessRecord {
                time: happens_before.now,
                pc,
                accessor: happens_before.get_accessor(thread, is_deferred),
            };
            while byte < size {
                let (offset, mut conflict, mut is_unwritten, mut label) =
                    (byte, None, access_kind.requires_initialized(), u32::MAX);
                while byte < offset + element_size {
                    let (cell, mut value) = (&mut cells[((batch.offsets[lane] + byte) >> shift) as usize], 0);
                    is_unwritten &= cell.write_time < happens_before.block_start_time;
                    if matches!(access_kind, AccessKind::Write | AccessKind::AtomicWrite) {
                        let vreg = op.reads.padded[2 + byte as usize / 4];
                        value = registers.get(vreg, thread) >> (byte % 4 * 8) << (32 - 8 * granularity);
                        cell.taint_label = if *enabled & check_flags::TAINT != 0 && is_own_block {
                            taint.get_stored_label(vreg, thread)
                        } else {
                            0
                        };
                    } else if cell.write_time < happens_before.block_start_time {
                        cell.taint_label = 0;
                    }
                    (label, byte) = (label.min(cell.taint_label), byte + granularity);
                    conflict = conflict.or(cell.record_access(current, access_kind, value, happens_before));
                }
                match conflict {
                    Some(conflict) => {
                        reports.push(ElementReport { thread, offset, status: ElementStatus::Race(conflict) })
                    }
                    None if is_unwritten => {
                        reports.push(ElementReport { thread, offset, status: ElementStatus::Unwritten })
                    }
                    None if label != 0 && !access_kind.is_write() && is_own_block => {
                        reports.push(ElementReport { thread, offset, status: ElementStatus::Tainted(label) })
                    }
                    None => {}
                }
            }
        }
    }
}
