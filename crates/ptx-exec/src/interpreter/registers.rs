//! The register file of a block. It is indexed by register and then by thread, so that an op takes a few
//! vector instructions per warp.

use super::mask::MAX_WARPS;
use crate::ir::{VReg, VRegPair};
use crate::simd::{Isa, Lanes, WARP_SIZE};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct AlignedLanes(Lanes);

#[derive(Default)]
pub struct RegisterFile {
    /// Padded with `MAX_WARPS` entries, so that every register can be indexed for the largest block without a
    /// bounds check.
    storage: Vec<AlignedLanes>,
    /// The number of `storage` entries per register.
    stride: usize,
}

impl RegisterFile {
    /// Keeps the old contents, as compiled code writes every register before it reads it.
    pub fn resize(&mut self, vreg_count: usize, thread_count: usize) {
        // An odd stride distributes the registers across the CPU cache sets.
        self.stride = thread_count.div_ceil(WARP_SIZE) | 1;
        let len = vreg_count * self.stride + MAX_WARPS;
        self.storage.resize(len.max(self.storage.len()), AlignedLanes([0; WARP_SIZE]));
    }

    /// Discards the contents, so that the next `resize` fills the file with zeros.
    pub fn clear(&mut self) {
        self.storage.clear();
    }

    #[inline(always)]
    pub fn as_view(&mut self) -> RegisterView<'_> {
        assert!(self.storage.len() >= MAX_WARPS);
        RegisterView { storage: &mut self.storage, stride: self.stride }
    }
}

/// A borrow of a `RegisterFile` that is small enough for a loop to keep in CPU registers.
pub struct RegisterView<'a> {
    storage: &'a mut [AlignedLanes],
    stride: usize,
}

#[inline(always)]
pub fn join_words(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl RegisterView<'_> {
    #[inline(always)]
    fn locate_lanes(&self, vreg: VReg, warp: usize) -> (usize, usize) {
        let warp_index_mask = if vreg.is_varying() { MAX_WARPS - 1 } else { 0 };
        ((vreg.index() * self.stride).min(self.storage.len() - MAX_WARPS), warp & warp_index_mask)
    }

    #[inline(always)]
    pub fn get_lanes(&self, vreg: VReg, warp: usize) -> &Lanes {
        let (start, warp_index) = self.locate_lanes(vreg, warp);
        &self.storage[start..][..MAX_WARPS][warp_index].0
    }

    #[inline(always)]
    pub fn get_lanes_mut(&mut self, vreg: VReg, warp: usize) -> &mut Lanes {
        let (start, warp_index) = self.locate_lanes(vreg, warp);
        &mut self.storage[start..][..MAX_WARPS][warp_index].0
    }

    #[inline(always)]
    pub fn write(&mut self, isa: impl Isa, vreg: VReg, warp: usize, mask: u32, values: &Lanes) {
        let lanes = self.get_lanes_mut(vreg, warp);
        *lanes = isa.select(mask, values, lanes);
    }

    #[inline(always)]
    pub fn get(&self, vreg: VReg, thread: usize) -> u32 {
        self.get_lanes(vreg, thread / WARP_SIZE)[thread % WARP_SIZE]
    }

    #[inline(always)]
    pub fn get_pair(&self, [low, high]: VRegPair, thread: usize) -> u64 {
        join_words(self.get(low, thread), self.get(high, thread))
    }

    #[inline(always)]
    pub fn set(&mut self, vreg: VReg, thread: usize, value: u32) {
        self.get_lanes_mut(vreg, thread / WARP_SIZE)[thread % WARP_SIZE] = value;
    }

    /// Writes the low word of `value` to `vregs[0]`, and the high word to `vregs[1]` if it exists.
    #[inline(always)]
    pub fn set_words(&mut self, vregs: &[VReg], thread: usize, value: u64) {
        for (vreg, word) in vregs.iter().zip([value as u32, (value >> 32) as u32]) {
            self.set(*vreg, thread, word);
        }
    }
}
