//! Computes the global footprint of an op as a list of runs, and checks it for unwritten bytes.

use super::{AccessEvent, AccessInfo, TaintSource};
use crate::code::{Flow, Op, OpHandler, OpResult};
use crate::instrumentation::{AccessKind, Run};
use crate::interpreter::{BlockState, Interpreter, SetBits, ThreadMask, join_words};
use crate::memory::resolve_space;
use crate::simd::{self, Isa, Lanes, VectorizedHandler, WARP_SIZE, map_lanes};
use cutape_ptx::syntax::Space;

pub fn build_footprint_handler(access_info: AccessInfo) -> OpHandler {
    simd::build_handler(access_info)
}

impl AccessInfo {
    /// Appends to `runs` the accesses that are `step` bytes apart in the `len` bytes from the address
    /// `[low, high]`. The low word may wrap around.
    #[inline(always)]
    fn append_strided(&self, runs: &mut Vec<Run>, [low, high]: [u32; 2], len: u32, step: u32) {
        // No region has an address at or above this limit, and arithmetic on such an address could overflow.
        const ADDRESS_LIMIT: u64 = 1 << 56;
        let start = join_words(low, high).wrapping_add_signed(self.access.offset);
        let mut pattern = u64::MAX;
        if step > self.access.size {
            let starts = u64::MAX / (u64::MAX >> (64 - step));
            pattern = (starts * ((1 << self.access.size) - 1)).rotate_left(start as u32 % 64);
        }
        let mut append_run = |start: u64, len: u32| {
            if start < ADDRESS_LIMIT && resolve_space(self.access.addressing, start) == Space::Global {
                Run { start, end: start + u64::from(len), pattern }.append_to(runs);
            }
        };
        match low.overflowing_add(len) {
            (wrapped @ 1.., true) => {
                append_run(start, len - wrapped);
                append_run(start.wrapping_sub(low.into()), wrapped);
            }
            _ => append_run(start, len),
        }
    }

    /// Appends to `runs` the accesses of `lanes`, which share the word `high` and have arbitrary `low_words`.
    #[inline(always)]
    fn append_scattered(&self, isa: impl Isa, runs: &mut Vec<Run>, high: u32, low_words: &Lanes, lanes: u32) {
        let previous = isa.permute(low_words, &map_lanes(|lane| (lane as u32).wrapping_sub(1)));
        let discontinuities = isa.compare_nonzero(&map_lanes(|lane| {
            low_words[lane].wrapping_sub(previous[lane]) & !self.access.size
        }));
        let contiguous = lanes & lanes << 1 & !discontinuities;
        for (first, last) in SetBits(lanes & !contiguous).zip(SetBits(lanes & !(contiguous >> 1))) {
            let len = low_words[last].wrapping_sub(low_words[first]) + self.access.size;
            self.append_strided(runs, [low_words[first], high], len, 0);
        }
    }
}

impl VectorizedHandler for AccessInfo {
    #[inline(always)]
    fn run(
        &self,
        isa: impl Isa,
        interpreter: &mut Interpreter<'_>,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        let BlockState { registers, checks, .. } = &mut *interpreter.block;
        let (registers, [low, high, ..], size) = (registers.as_view(), op.reads.padded, self.access.size);
        let (mut runs, covered) =
            (std::mem::take(&mut checks.runs), interpreter.observer.get_covered_range(self.access_kind));
        runs.clear();
        let mut warps = active.iter_warps();

        // Fast path: full warps usually have one constant stride, which may be negative or zero.
        let first_warp = { warps }.next().unwrap_or(0);
        let ([start, second, ..], high_word) =
            (*registers.get_lanes(low, first_warp), registers.get_lanes(high, first_warp)[0]);
        let step = second.wrapping_sub(start);
        let stride = step.cast_signed().unsigned_abs();
        if stride == 0 || stride.is_power_of_two() && (size..=64).contains(&stride) {
            let (lane_offsets, mut next) = (map_lanes(|lane| step.wrapping_mul(lane as u32)), start);
            while let Some(warp) = { warps }.next().filter(|warp| active.get_lanes(*warp) == u32::MAX) {
                let (low_words, high_words) =
                    (registers.get_lanes(low, warp), registers.get_lanes(high, warp));
                let mismatches = map_lanes(|lane| {
                    low_words[lane] ^ next.wrapping_add(lane_offsets[lane]) | high_words[lane] ^ high_word
                });
                if isa.compare_nonzero(&mismatches) != 0 {
                    break;
                }
                next = next.wrapping_add(step.wrapping_mul(WARP_SIZE as u32));
                warps.next();
            }
            if warps.0 != active.iter_warps().0 {
                let (min_low, len) = if step == stride {
                    (start, next.wrapping_sub(start))
                } else {
                    (next.wrapping_add(stride), start.wrapping_sub(next))
                };
                self.append_strided(&mut runs, [min_low, high_word], len.max(size), stride);
            }
        }

        for warp in warps {
            let (low_words, high_words, mut pending_lanes) =
                (registers.get_lanes(low, warp), registers.get_lanes(high, warp), active.get_lanes(warp));
            while let Some(lane) = SetBits(pending_lanes).next() {
                let high_word = high_words[lane];
                let mut lanes =
                    pending_lanes & !isa.compare_nonzero(&map_lanes(|lane| high_words[lane] ^ high_word));
                pending_lanes &= !lanes;
                // Skip the lanes whose accesses lie in `covered`, which is already recorded.
                let origin = join_words(0, high_word).wrapping_add_signed(self.access.offset);
                let [min_low, end] = [covered.start, covered.end].map(|bound| bound.wrapping_sub(origin));
                if min_low <= end && end <= u32::MAX.into() && end - min_low >= size.into() {
                    let max_delta = (end - min_low) as u32 - size;
                    lanes &= isa.compare_greater(
                        &isa.subtract_scalar(low_words, min_low as u32),
                        &[max_delta; WARP_SIZE],
                    );
                }
                if lanes != 0 {
                    self.append_scattered(isa, &mut runs, high_word, low_words, lanes);
                }
            }
        }

        if self.access_kind.requires_initialized()
            && interpreter.observer.may_have_unwritten(interpreter.global, &runs)
        {
            interpreter.taint_unwritten_reads(self, op, active);
        }
        interpreter.observer.record_runs(interpreter.global, self.access_kind, &runs);
        interpreter.block.checks.runs = runs;
        Ok(Flow::Next)
    }
}

impl Interpreter<'_> {
    /// Taints every result of the current op for `thread`, if the `size` bytes at the global `address` are unwritten.
    #[cold]
    pub fn taint_results_if_unwritten(&mut self, thread: usize, address: u64, size: u32) {
        if self.observer.is_all_unwritten(self.global, &(address..address + u64::from(size))) {
            let (op, space) = (&self.code.ops[self.pc as usize], Space::Global);
            let source = TaintSource {
                event: AccessEvent { pc: self.pc, thread, space, address, size },
                conflict: None,
            };
            if op.writes.is_empty() {
                self.report_hazard(source)
            } else {
                self.add_taint_source(source, op, 0..4 * op.writes.len() as u32)
            }
        }
    }

    #[cold]
    fn taint_unwritten_reads(&mut self, access_info: &AccessInfo, op: &Op, active: &ThreadMask) {
        if !self.observer.should_report(super::HazardKey::new(op.location, None)) {
            return;
        }
        for thread in active.iter_threads() {
            let ((space, start), size) = (
                access_info.resolve_address(&self.block.registers.as_view(), op, thread),
                access_info.element_size,
            );
            for offset in
                (0..access_info.access.size).step_by(size as usize).filter(|_| space == Space::Global)
            {
                let address = start.wrapping_add(offset.into());
                if self
                    .observer
                    .is_all_unwritten(self.global, &(address..address.saturating_add(size.into())))
                {
                    let source = TaintSource {
                        event: AccessEvent { pc: self.pc, thread, space, address, size },
                        conflict: None,
                    };
                    match access_info.access_kind {
                        AccessKind::Read => self.add_taint_source(source, op, offset..offset + size),
                        _ => self.report_hazard(source),
                    }
                }
            }
        }
    }
}
