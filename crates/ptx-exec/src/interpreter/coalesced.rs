//! The fast path for coalesced loads and stores: a warp whose accesses lie in one 128-byte segment transfers
//! them together.
//!
//! The fast path reports no faults. The first warp that is not coalesced, and all later warps, go to the
//! `fallback` handler.

use super::registers::RegisterView;
use super::{BlockState, Interpreter, SetBits, ThreadMask};
use crate::Bytes;
use crate::code::{Flow, Op, OpHandler, OpResult};
use crate::ir::Access;
use crate::memory::{Addressing, OpenMode, Window, read_le};
use crate::simd::{self, Isa, Lanes, VectorizedHandler, WARP_SIZE, map_lanes};

/// The number of bytes that a warp covers with one word per lane.
const SEGMENT_SIZE: usize = 4 * WARP_SIZE;

struct CoalescedAccess<const UNIT_SIZE: usize, const IS_STORE: bool, const IS_SHARED: bool> {
    access: Access,
    fallback: OpHandler,
}

pub fn with_coalesced_fast_path<const UNIT_SIZE: usize, const IS_STORE: bool>(
    access: Access,
    fallback: OpHandler,
) -> OpHandler {
    match access.addressing {
        _ if access.size != UNIT_SIZE as u32 => fallback,
        Addressing::Local | Addressing::Param => fallback,
        Addressing::Shared | Addressing::SharedCluster => {
            simd::build_handler(CoalescedAccess::<UNIT_SIZE, IS_STORE, true> { access, fallback })
        }
        Addressing::Global | Addressing::Generic => {
            simd::build_handler(CoalescedAccess::<UNIT_SIZE, IS_STORE, false> { access, fallback })
        }
    }
}

#[inline(always)]
fn read_units<const UNIT_SIZE: usize>(bytes: &[u8], start: usize) -> Lanes {
    let units = bytes[start..start + UNIT_SIZE * WARP_SIZE].as_chunks::<UNIT_SIZE>().0;
    map_lanes(|lane| read_le(&units[lane]) as u32)
}

impl<const UNIT_SIZE: usize, const IS_STORE: bool, const IS_SHARED: bool>
    CoalescedAccess<UNIT_SIZE, IS_STORE, IS_SHARED>
{
    /// Executes `warps` in order while each is coalesced, and returns the remaining warps. `origin` is the
    /// value that the address registers hold for the first byte of `window`.
    #[inline(always)]
    fn run_coalesced_warps(
        &self,
        isa: impl Isa,
        (mut window, origin): (Window<'_>, [u32; 2]),
        registers: &mut RegisterView<'_>,
        op: &Op,
        active: &ThreadMask,
        mut warps: SetBits,
    ) -> SetBits {
        let Some(max_start) = window.bytes.as_slice().len().checked_sub(SEGMENT_SIZE) else { return warps };
        let [low, high, source_vreg, ..] = op.reads.padded;
        let (destination_vreg, unit_size) = (op.writes.padded[0], UNIT_SIZE as u32);
        // The range that has not been added to `window.byte_mask` yet. Consecutive warps are usually
        // adjacent, so their ranges are merged.
        let mut pending_range = 0..0;
        while let Some(warp) = { warps }.next() {
            let (lanes, low_words, high_words) =
                (active.get_lanes(warp), registers.get_lanes(low, warp), registers.get_lanes(high, warp));
            let (first, last) = (lanes.trailing_zeros() as usize % WARP_SIZE, (lanes | 1).ilog2() as usize);
            let lowest = if IS_STORE {
                low_words[first].wrapping_sub(first as u32 * unit_size)
            } else {
                low_words[first].min(low_words[last])
            };
            let start = (lowest.wrapping_sub(origin[0]) as usize).min(max_start) / UNIT_SIZE * UNIT_SIZE;
            let offsets = isa.subtract_scalar(low_words, origin[0].wrapping_add(start as u32));
            let stride_mismatches = map_lanes(|lane| offsets[lane] ^ (lane as u32 * unit_size));
            let mismatches = map_lanes(|lane| {
                let mismatch = if IS_STORE {
                    stride_mismatches[lane]
                } else {
                    offsets[lane] & !(SEGMENT_SIZE as u32 - unit_size)
                };
                if IS_SHARED { mismatch } else { mismatch | high_words[lane] ^ origin[1] }
            });
            // A store by a partial warp rewrites the rest of its segment, which could overwrite a concurrent
            // host write.
            if isa.compare_nonzero(&mismatches) & lanes != 0
                || (IS_STORE && !IS_SHARED && window.is_host_visible && lanes != u32::MAX)
            {
                break;
            }
            match &mut window.byte_mask {
                Some(byte_mask)
                    if lanes == u32::MAX && (IS_STORE || isa.compare_nonzero(&stride_mismatches) == 0) =>
                {
                    if pending_range.end != start {
                        byte_mask.set_range(pending_range.start, pending_range.len());
                        pending_range.start = start;
                    }
                    pending_range.end = start + UNIT_SIZE * WARP_SIZE;
                }
                Some(byte_mask) => byte_mask.set_lane_ranges(
                    &isa.subtract_scalar(&offsets, (start as u32).wrapping_neg()),
                    lanes,
                    UNIT_SIZE,
                ),
                None => {}
            }
            if IS_STORE {
                let Bytes::Writable(bytes) = &mut window.bytes else { break };
                let mut values = *registers.get_lanes(source_vreg, warp);
                if lanes != u32::MAX {
                    values = isa.select(lanes, &values, &read_units::<UNIT_SIZE>(bytes, start));
                }
                let units = bytes[start..start + UNIT_SIZE * WARP_SIZE].as_chunks_mut::<UNIT_SIZE>().0;
                for lane in 0..WARP_SIZE {
                    units[lane].copy_from_slice(&values[lane].to_le_bytes()[..UNIT_SIZE]);
                }
            } else {
                let segment = read_units::<4>(window.bytes.as_slice(), start);
                let words = isa.permute(&segment, &map_lanes(|lane| offsets[lane] / 4));
                let extract_unit =
                    |lane: usize| words[lane] >> (offsets[lane] % 4 * 8) & u32::MAX >> (32 - 8 * UNIT_SIZE);
                registers.write(
                    isa,
                    destination_vreg,
                    warp,
                    lanes,
                    &if UNIT_SIZE == 4 { words } else { map_lanes(extract_unit) },
                );
            }
            warps.next();
        }
        if let Some(byte_mask) = window.byte_mask {
            byte_mask.set_range(pending_range.start, pending_range.len());
        }
        warps
    }
}

impl<const UNIT_SIZE: usize, const IS_STORE: bool, const IS_SHARED: bool> VectorizedHandler
    for CoalescedAccess<UNIT_SIZE, IS_STORE, IS_SHARED>
{
    #[inline(always)]
    fn run(
        &self,
        isa: impl Isa,
        interpreter: &mut Interpreter<'_>,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        let BlockState { registers, memory, .. } = &mut *interpreter.block;
        let (mut registers, mut warps) = (registers.as_view(), active.iter_warps());
        while let Some(warp) = { warps }.next() {
            let opened = if IS_SHARED {
                let origin = memory.shared.layout.get_start_address().wrapping_sub(self.access.offset as u32);
                (memory.get_shared_window(), [origin, 0])
            } else {
                let open_mode = if IS_STORE { OpenMode::Write } else { OpenMode::Read };
                let thread = warp * WARP_SIZE + active.get_lanes(warp).trailing_zeros() as usize;
                let (request, [low, high]) = self.access.build_request(open_mode, &registers, op, thread);
                let Ok((window, byte_offset)) =
                    memory.open_window(interpreter.global, interpreter.launch.params, request)
                else {
                    break;
                };
                // The window's start must be aligned, and all of its addresses must have the same high word.
                let origin = low
                    .checked_sub(byte_offset as u32)
                    .filter(|origin| origin.checked_add(window.len as u32).is_some());
                let Some(origin) =
                    origin.filter(|_| window.stride == 0 && byte_offset.is_multiple_of(UNIT_SIZE))
                else {
                    break;
                };
                (window, [origin, high])
            };
            let previous_warps = warps;
            warps = self.run_coalesced_warps(isa, opened, &mut registers, op, active, warps);
            if IS_SHARED || warps.0 == previous_warps.0 {
                break;
            }
        }
        match warps.0 {
            0 => Ok(Flow::Next),
            remaining if remaining == active.iter_warps().0 => (self.fallback)(interpreter, op, active),
            _ => (self.fallback)(interpreter, op, &active.restrict_to_warps(warps)),
        }
    }
}
