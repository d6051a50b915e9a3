//! Checked loads and stores.
//!
//! The address of one thread, the leader, selects a memory window. Whole warps are then bounds-checked
//! against that window with vector comparisons, and only threads outside it open another window.

use super::mask::for_each_lane;
use super::registers::RegisterView;
use super::{BlockState, Interpreter, ThreadMask, coalesced, join_words};
use crate::Bytes;
use crate::code::{Flow, Op, OpHandler, OpResult};
use crate::ir::Access;
use crate::memory::{AccessRequest, OpenMode, Window, read_le};
use crate::simd::{self, Isa, Lanes, VectorizedHandler, WARP_SIZE, map_lanes};

/// The lanes of one warp whose accesses have been checked to lie in one window.
pub struct LaneBatch<'a> {
    pub warp: usize,
    pub lanes: u32,
    pub offsets: &'a Lanes,
}

pub trait AccessVisitor: Send + Sync + 'static {
    fn visit(
        &self,
        isa: impl Isa,
        window: &mut Window<'_>,
        registers: &mut RegisterView<'_>,
        op: &Op,
        batch: LaneBatch<'_>,
    );
}

struct CheckedAccess<V> {
    access: Access,
    open_mode: OpenMode,
    visitor: V,
}

pub fn build_checked_handler(access: Access, open_mode: OpenMode, visitor: impl AccessVisitor) -> OpHandler {
    simd::build_handler(CheckedAccess { access, open_mode, visitor })
}

impl Access {
    /// Returns the request of `thread`, and the low and high words of its address registers.
    #[inline(always)]
    pub fn build_request(
        self,
        open_mode: OpenMode,
        registers: &RegisterView<'_>,
        op: &Op,
        thread: usize,
    ) -> (AccessRequest, [u32; 2]) {
        let words = [registers.get(op.reads.padded[0], thread), registers.get(op.reads.padded[1], thread)];
        let address = join_words(words[0], words[1]).wrapping_add_signed(self.offset);
        (AccessRequest { addressing: self.addressing, address, size: self.size, open_mode }, words)
    }
}

impl<V: AccessVisitor> VectorizedHandler for CheckedAccess<V> {
    #[inline(always)]
    fn run(
        &self,
        isa: impl Isa,
        interpreter: &mut Interpreter<'_>,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        let BlockState { registers, memory, .. } = &mut *interpreter.block;
        let mut registers = registers.as_view();
        let (size, [low, high, ..]) = (self.access.size, op.reads.padded);
        let mut warps = active.iter_warps();
        let Some(mut warp) = warps.next() else { return Ok(Flow::Next) };
        let mut pending_lanes = active.get_lanes(warp);
        loop {
            let thread = warp * WARP_SIZE + pending_lanes.trailing_zeros() as usize;
            let (request, leader) = self.access.build_request(self.open_mode, &registers, op, thread);
            let opened = memory.open_window(interpreter.global, interpreter.launch.params, request);
            let (mut window, byte_offset) = opened.map_err(|kind| kind.with_thread(thread))?;
            // Given the leader's high word, the window contains the low words `min_low..=min_low +
            // max_delta`.
            let origin = i64::from(leader[0]) - byte_offset as i64;
            let min_low = origin.max(0) as u32;
            let max_delta =
                (origin + (window.len - size as usize) as i64).min(u32::MAX.into()) as u32 - min_low;
            loop {
                let (low_words, high_words) =
                    (registers.get_lanes(low, warp), registers.get_lanes(high, warp));
                let mismatches = map_lanes(|lane| {
                    (low_words[lane] ^ leader[0]) & (size - 1) | high_words[lane] ^ leader[1]
                });
                let lanes = pending_lanes
                    & !(isa.compare_nonzero(&mismatches)
                        | isa.compare_greater(
                            &isa.subtract_scalar(low_words, min_low),
                            &[max_delta; WARP_SIZE],
                        ));
                let mut offsets = isa.subtract_scalar(low_words, origin as u32);
                if window.stride != 0 {
                    let get_thread_offset = |lane| (warp * WARP_SIZE + lane) as u32 * window.stride;
                    offsets = map_lanes(|lane| offsets[lane].wrapping_add(get_thread_offset(lane)));
                }
                if let Some(byte_mask) = &mut window.byte_mask {
                    byte_mask.set_lane_ranges(&offsets, lanes, size as usize);
                }
                self.visitor.visit(
                    isa,
                    &mut window,
                    &mut registers,
                    op,
                    LaneBatch { warp, lanes, offsets: &offsets },
                );
                pending_lanes &= !lanes;
                if pending_lanes != 0 {
                    break;
                }
                let Some(next) = warps.next() else { return Ok(Flow::Next) };
                (warp, pending_lanes) = (next, active.get_lanes(next));
            }
        }
    }
}

/// Loads `UNIT_SIZE` bytes (at most 4) into each destination register.
struct Load<const UNIT_SIZE: usize>;

impl<const UNIT_SIZE: usize> AccessVisitor for Load<UNIT_SIZE> {
    #[inline(always)]
    fn visit(
        &self,
        _: impl Isa,
        window: &mut Window<'_>,
        registers: &mut RegisterView<'_>,
        op: &Op,
        batch: LaneBatch<'_>,
    ) {
        for (word, vreg) in op.writes.iter().enumerate() {
            let (values, bytes) =
                (registers.get_lanes_mut(*vreg, batch.warp), &window.bytes.as_slice()[4 * word..]);
            for_each_lane(batch.lanes, |lane| {
                let byte_offset = batch.offsets[lane] as usize;
                values[lane] = read_le(&bytes[byte_offset..byte_offset + UNIT_SIZE]) as u32;
            });
        }
    }
}

struct Store<const UNIT_SIZE: usize>;

impl<const UNIT_SIZE: usize> AccessVisitor for Store<UNIT_SIZE> {
    #[inline(always)]
    fn visit(
        &self,
        _: impl Isa,
        window: &mut Window<'_>,
        registers: &mut RegisterView<'_>,
        op: &Op,
        batch: LaneBatch<'_>,
    ) {
        let Bytes::Writable(bytes) = &mut window.bytes else { return };
        for (word, vreg) in op.reads[2..].iter().enumerate() {
            let (values, bytes) = (registers.get_lanes(*vreg, batch.warp), &mut bytes[4 * word..]);
            for_each_lane(batch.lanes, |lane| {
                let byte_offset = batch.offsets[lane] as usize;
                bytes[byte_offset..byte_offset + UNIT_SIZE]
                    .copy_from_slice(&values[lane].to_le_bytes()[..UNIT_SIZE]);
            });
        }
    }
}

fn build_sized_handler<const UNIT_SIZE: usize, const IS_STORE: bool>(access: Access) -> OpHandler {
    let fallback = if IS_STORE {
        build_checked_handler(access, OpenMode::Write, Store::<UNIT_SIZE>)
    } else {
        build_checked_handler(access, OpenMode::Read, Load::<UNIT_SIZE>)
    };
    coalesced::with_coalesced_fast_path::<UNIT_SIZE, IS_STORE>(access, fallback)
}

/// Builds a store of the registers that follow the address, or a load into the op's destination registers. A
/// load of less than a word is zero-extended.
pub fn build_access_handler<const IS_STORE: bool>(access: Access) -> OpHandler {
    match access.size {
        1 => build_sized_handler::<1, IS_STORE>(access),
        2 => build_sized_handler::<2, IS_STORE>(access),
        _ => build_sized_handler::<4, IS_STORE>(access),
    }
}
