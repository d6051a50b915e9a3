//! Checks the shared accesses of bulk copies and mbarriers, which cover a range of positions and not a lane each.
//!
//! An asynchronous access is recorded as pending when it is issued, and is ordered only from its completion.

use std::ops::Range;

use cutape_ptx::syntax::Space;

use super::happens_before::Accessor;
use super::shared::{AccessRecord, ShadowCell};
use super::{AccessEvent, CheckState, Conflict, TaintSource, check_flags};
use crate::instrumentation::{AccessKind, Run};
use crate::interpreter::Interpreter;
use crate::memory::read_le;

/// A bulk access of this many bytes counts as one checked event.
const BYTES_PER_EVENT: u32 = 16;

fn get_cell_indices(positions: &Range<u32>, granularity: u32) -> Range<usize> {
    let shift = granularity.trailing_zeros();
    (positions.start >> shift) as usize..((positions.end + granularity - 1) >> shift) as usize
}

impl Interpreter<'_> {
    pub fn is_checking_shared(&self) -> bool {
        self.block.checks.enabled & check_flags::SHARED != 0
    }

    fn get_granularity(&self) -> u32 {
        self.code.requirements.shared_granularity.unwrap_or(1)
    }

    /// Returns no cells if shared memory is not being checked.
    fn get_cells(&mut self, positions: &Range<u32>) -> &mut [ShadowCell] {
        let indices = get_cell_indices(positions, self.get_granularity());
        if self.is_checking_shared() { &mut self.block.checks.cells[indices] } else { &mut [] }
    }

    /// Checks and records an access of the current op. `data` has the bytes of a write, and is otherwise unused.
    pub fn record_shared_range(
        &mut self,
        accessor: Accessor,
        access_kind: AccessKind,
        positions: Range<u32>,
        data: &[u8],
    ) {
        let event_count = (positions.len() as u32).div_ceil(BYTES_PER_EVENT);
        if !self.is_checking_shared() || !self.block.checks.try_consume_events(event_count) {
            return;
        }
        let (granularity, mut first_conflict) = (self.get_granularity(), None);
        let CheckState { happens_before, cells, .. } = &mut self.block.checks;
        let current = AccessRecord { time: happens_before.now, pc: self.pc, accessor };
        let (indices, mut units) =
            (get_cell_indices(&positions, granularity), data.chunks(granularity as usize));
        for (cell, index) in cells[indices.clone()].iter_mut().zip(indices) {
            let value = (read_le(units.next().unwrap_or_default()) as u32) << (32 - 8 * granularity);
            if access_kind == AccessKind::Write {
                cell.taint_label = 0;
            }
            let conflict = cell.record_access(current, access_kind, value, happens_before);
            first_conflict =
                first_conflict.or(conflict.map(|conflict| (index as u32 * granularity, conflict)));
        }
        if let Some((position, conflict)) = first_conflict {
            self.report_range_hazard(
                accessor.get_thread(),
                position..position + granularity,
                Some(conflict),
                access_kind.is_write(),
            );
        }
    }

    /// Reports a copy by `thread` from `ranges` if none of their bytes has been written. A copy of a partly written
    /// buffer is valid.
    pub fn check_copy_source(&mut self, thread: usize, mut ranges: impl Iterator<Item = Range<u32>> + Clone) {
        let start_time = self.block.checks.happens_before.block_start_time;
        if self.is_checking_shared()
            && let Some(first) = ranges.clone().next()
            && ranges.all(|range| self.get_cells(&range).iter().all(|cell| cell.write_time < start_time))
        {
            self.report_range_hazard(thread, first, None, false);
        }
    }

    /// Reports a race between an mbarrier operation of `thread` and the initialization of that mbarrier.
    pub fn check_mbarrier_use(&mut self, thread: usize, positions: Range<u32>) {
        let Some(last_write) = self.get_cells(&positions).first().map(|cell| cell.last_write) else { return };
        if !self.block.checks.happens_before.is_ordered_before(last_write.accessor, last_write.time, thread) {
            self.report_range_hazard(thread, positions, Some(last_write.into_conflict(true)), false);
        }
    }

    #[cold]
    fn report_range_hazard(
        &mut self,
        thread: usize,
        positions: Range<u32>,
        conflict: Option<Conflict>,
        write: bool,
    ) {
        let address = self.block.memory.shared.layout.get_address(positions.start).into();
        let event =
            AccessEvent { pc: self.pc, thread, space: Space::Shared, address, size: positions.len() as u32 };
        self.report_access_hazard(TaintSource { event, conflict }, write);
    }

    /// Replaces the accessor `pending` by `completed` in the records of `positions`, at the current time.
    pub fn complete_shared_range(&mut self, positions: Range<u32>, pending: Accessor, completed: Accessor) {
        let happens_before = &self.block.checks.happens_before;
        let (now, start_time) = (happens_before.now, happens_before.block_start_time);
        for cell in self.get_cells(&positions) {
            for record in std::iter::once(&mut cell.last_write).chain(&mut cell.other_accesses) {
                if record.accessor == pending && record.time >= start_time {
                    (record.accessor, record.time) = (completed, now);
                }
            }
        }
    }

    /// Marks the cells of `positions` as unwritten if their source bytes, from the global `address`, are unwritten.
    pub fn copy_unwritten_state(&mut self, address: u64, positions: Range<u32>) {
        let run = Run::contiguous(address..address + positions.len() as u64);
        if !self.is_checking_shared() || !self.observer.may_have_unwritten(self.global, &[run]) {
            return;
        }
        let granularity = self.get_granularity();
        for index in get_cell_indices(&positions, granularity) {
            let position = index as u32 * granularity;
            if position >= positions.start && position + granularity <= positions.end {
                let source = address + u64::from(position - positions.start);
                if self.observer.is_all_unwritten(self.global, &(source..source + u64::from(granularity))) {
                    self.block.checks.cells[index].write_time = 0;
                }
            }
        }
    }
}
