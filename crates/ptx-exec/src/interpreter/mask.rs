//! A set of the threads of one block.

use crate::simd::WARP_SIZE;

pub const MAX_THREADS: usize = 1024;
pub const MAX_WARPS: usize = MAX_THREADS / WARP_SIZE;

/// An iterator over the indices of the set bits, lowest first.
#[derive(Clone, Copy)]
pub struct SetBits(pub u32);

impl Iterator for SetBits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let position = (self.0 != 0).then_some(self.0.trailing_zeros() as usize % 32);
        self.0 &= self.0.wrapping_sub(1);
        position
    }
}

/// Calls `visit` with the index of each set bit of `lanes`. The loop is unrolled for a full warp.
#[inline(always)]
pub fn for_each_lane(lanes: u32, mut visit: impl FnMut(usize)) {
    if lanes == u32::MAX {
        for lane in 0..WARP_SIZE {
            visit(lane);
        }
    } else {
        for lane in SetBits(lanes) {
            visit(lane);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct ThreadMask {
    lanes: [u32; MAX_WARPS],
    /// Bit `i` is set if `lanes[i]` is not zero.
    warps: u32,
}

impl ThreadMask {
    pub fn with_first_threads(count: usize) -> Self {
        let mut mask = Self::default();
        for warp in 0..count.div_ceil(WARP_SIZE) {
            mask.add(warp, u32::MAX >> (WARP_SIZE - (count - warp * WARP_SIZE).min(WARP_SIZE)));
        }
        mask
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.warps == 0
    }

    #[inline(always)]
    pub fn iter_warps(&self) -> SetBits {
        SetBits(self.warps)
    }

    #[inline(always)]
    pub fn get_lanes(&self, warp: usize) -> u32 {
        self.lanes[warp % MAX_WARPS]
    }

    pub fn iter_threads(&self) -> impl Iterator<Item = usize> {
        self.iter_warps()
            .flat_map(|warp| SetBits(self.get_lanes(warp)).map(move |lane| warp * WARP_SIZE + lane))
    }

    /// Returns the threads of this mask that are in `warps`.
    pub fn restrict_to_warps(&self, warps: SetBits) -> Self {
        let mut subset = Self::default();
        warps.for_each(|warp| subset.add(warp, self.lanes[warp]));
        subset
    }

    pub fn get_first_thread(&self) -> usize {
        self.iter_threads().next().unwrap_or(0)
    }

    #[inline(always)]
    pub fn add(&mut self, warp: usize, lanes: u32) {
        self.lanes[warp % MAX_WARPS] |= lanes;
        self.warps |= u32::from(lanes != 0) << warp;
    }

    #[inline(always)]
    pub fn remove(&mut self, warp: usize, lanes: u32) {
        self.lanes[warp % MAX_WARPS] &= !lanes;
        self.warps &= !(u32::from(self.get_lanes(warp) == 0) << warp);
    }

    /// Adds each thread to `taken` if its bit in `get_predicate(warp)` is set, and otherwise to
    /// `not_taken`. Both masks must be empty.
    #[inline(always)]
    pub fn split(&self, [not_taken, taken]: [&mut Self; 2], get_predicate: impl Fn(usize) -> u32) {
        let mut warps = [0; 2];
        for warp in self.iter_warps() {
            let lanes = self.lanes[warp] & get_predicate(warp);
            (not_taken.lanes[warp], taken.lanes[warp]) = (self.lanes[warp] ^ lanes, lanes);
            warps[0] |= u32::from(lanes != self.lanes[warp]) << warp;
            warps[1] |= u32::from(lanes != 0) << warp;
        }
        [not_taken.warps, taken.warps] = warps;
    }

    #[inline(always)]
    pub fn merge(&mut self, other: &Self) {
        other.iter_warps().for_each(|warp| self.lanes[warp] |= other.lanes[warp]);
        self.warps |= other.warps;
    }
}
