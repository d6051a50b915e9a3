//! `cp.async`, whose copies each thread commits in groups.

use super::reject;
use crate::FaultKind;
use crate::code::{Flow, Op, OpResult};
use crate::interpreter::{BlockState, Interpreter, SetBits, ThreadMask};
use crate::ir::Access;
use crate::simd::{Isa, Lanes, Portable, WARP_SIZE, map_lanes};
use cutape_ptx::syntax::Space;

const MAX_COPY_SIZE: usize = 16;
/// A warp that issues more batches without a wait completes the older half, as a GPU would have done.
const MAX_PENDING_BATCHES: usize = 4096;

/// The copies that one warp issued with one instruction.
struct CopyBatch {
    /// The lanes whose copies are incomplete.
    lanes: u32,
    size: u32,
    /// The number of batches that the warp issued before this one.
    sequence_number: u64,
    group_indices: Lanes,
    positions: Lanes,
    words: [Lanes; MAX_COPY_SIZE / 4],
}

#[derive(Default)]
struct WarpQueue {
    batches: Vec<CopyBatch>,
    issued_count: u64,
    committed_counts: Lanes,
}

#[derive(Default)]
pub struct CopyQueues(Vec<WarpQueue>);

impl CopyQueues {
    pub fn reset(&mut self, thread_count: usize) {
        self.0.resize_with(thread_count.div_ceil(WARP_SIZE), WarpQueue::default);
        for queue in &mut self.0 {
            queue.batches.clear();
            queue.committed_counts = [0; WARP_SIZE];
        }
    }

    pub fn commit(&mut self, active: &ThreadMask) {
        for warp in active.iter_warps() {
            let (counts, lanes) = (&mut self.0[warp].committed_counts, active.get_lanes(warp));
            *counts = map_lanes(|lane| counts[lane].wrapping_add(lanes >> lane & 1));
        }
    }

    pub fn get_issued_count(&self, warp: usize) -> u64 {
        self.0[warp].issued_count
    }
}

impl Interpreter<'_> {
    pub(super) fn load_partially(&mut self, access: Access, thread: usize) -> Result<(), FaultKind> {
        let (address, source_size) = (self.read_address(access, 0, thread), self.read_word(2, thread));
        let mut bytes = [0; MAX_COPY_SIZE];
        if source_size > access.size {
            return reject(format!("the source size {source_size} exceeds the copy size {}", access.size));
        } else if source_size > 0 {
            if !address.is_multiple_of(access.size.into()) {
                return Err(FaultKind::Misaligned {
                    space: Space::Global,
                    address,
                    size: access.size,
                    write: false,
                });
            }
            self.read_global(address, &mut bytes[..source_size as usize])?;
        }
        for (vreg, word) in self.code.ops[self.pc as usize].writes.iter().zip(bytes.as_chunks().0) {
            self.block.registers.as_view().set(*vreg, thread, u32::from_le_bytes(*word));
        }
        Ok(())
    }

    pub(super) fn issue_copies(
        &mut self,
        Access { addressing, offset, size }: Access,
        op: &Op,
        active: &ThreadMask,
    ) -> OpResult {
        for warp in active.iter_warps() {
            let BlockState { registers, memory, asynchronous, .. } = &mut *self.block;
            let (registers, layout, lanes) =
                (registers.as_view(), memory.shared.layout, active.get_lanes(warp));
            let mut positions = Portable.subtract_scalar(
                registers.get_lanes(op.reads.padded[0], warp),
                (offset as u32).wrapping_neg(),
            );
            for lane in SetBits(lanes) {
                let position = layout.resolve_position(addressing, positions[lane], size, size, true);
                positions[lane] = position.map_err(|kind| kind.with_thread(warp * WARP_SIZE + lane))?;
            }
            let words = std::array::from_fn(|index| *registers.get_lanes(op.reads.padded[2 + index], warp));
            let WarpQueue { batches, issued_count, committed_counts } = &mut asynchronous.copies.0[warp];
            batches.push(CopyBatch {
                lanes,
                size,
                sequence_number: *issued_count,
                group_indices: *committed_counts,
                positions,
                words,
            });
            *issued_count += 1;
            if batches.len() > MAX_PENDING_BATCHES {
                let end = batches[MAX_PENDING_BATCHES / 2].sequence_number;
                self.complete_copies_before(warp, u32::MAX, end);
            }
        }
        Ok(Flow::Next)
    }

    pub(super) fn wait_for_copies(&mut self, active: &ThreadMask, pending_count: u32) {
        for warp in active.iter_warps() {
            let committed_counts = self.block.asynchronous.copies.0[warp].committed_counts;
            self.complete_copies(warp, |batch| {
                let ages = map_lanes(|lane| committed_counts[lane].wrapping_sub(batch.group_indices[lane]));
                active.get_lanes(warp) & Portable.compare_greater(&ages, &[pending_count; WARP_SIZE])
            });
        }
    }

    /// Completes the copies of `lanes` in the first `issued_count` batches of `warp`.
    pub(super) fn complete_copies_before(&mut self, warp: usize, lanes: u32, issued_count: u64) {
        self.complete_copies(warp, |batch| if batch.sequence_number < issued_count { lanes } else { 0 });
    }

    fn complete_copies(&mut self, warp: usize, select_lanes: impl Fn(&CopyBatch) -> u32) {
        let mut batches = std::mem::take(&mut self.block.asynchronous.copies.0[warp].batches);
        batches.retain_mut(|batch| {
            let lanes = batch.lanes & select_lanes(batch);
            for lane in SetBits(lanes) {
                let position = batch.positions[lane];
                let destination = self.block.memory.shared.get_bytes(position, batch.size).as_chunks_mut().0;
                destination
                    .iter_mut()
                    .zip(&batch.words)
                    .for_each(|(bytes, words)| *bytes = words[lane].to_le_bytes());
                if self.is_checking_shared() {
                    let accessor =
                        self.block.checks.happens_before.get_accessor(warp * WARP_SIZE + lane, true);
                    self.complete_shared_range(
                        position..position + batch.size,
                        accessor,
                        accessor.into_completed(),
                    );
                }
            }
            batch.lanes &= !lanes;
            batch.lanes != 0
        });
        self.block.asynchronous.copies.0[warp].batches = batches;
    }
}
