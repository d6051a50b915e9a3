//! The byte ranges that a transfer accesses.

use std::ops::Range;

/// `depth` slices of `height` rows of `width` bytes, beginning at the offset `start`.
#[derive(Clone, Copy, Debug)]
pub struct PitchedLayout {
    pub(crate) start: u64,
    pub(crate) width: u64,
    pub(crate) height: u64,
    pub(crate) pitch: u64,
    pub(crate) depth: u64,
    pub(crate) slice_pitch: u64,
}

impl PitchedLayout {
    /// Returns the layout of `len` contiguous bytes.
    pub fn linear(start: u64, len: u64) -> Self {
        Self { start, width: len, height: 1, pitch: 0, depth: 1, slice_pitch: 0 }
    }

    /// Returns the layout of the box at `origin`, in memory with `slice_height` rows of `pitch` bytes per slice.
    pub(crate) fn from_box(
        [x, y, z]: [u64; 3],
        [width, height, depth]: [u64; 3],
        pitch: u64,
        slice_height: u64,
    ) -> Self {
        let slice_pitch = pitch.saturating_mul(slice_height);
        let start = x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice_pitch));
        Self { start, width, height, pitch, depth, slice_pitch }
    }

    /// Returns the total size of the rows.
    pub fn size(&self) -> u64 {
        self.width * self.height * self.depth
    }

    /// Returns `None` if there is more than one row.
    pub(crate) fn as_contiguous(&self) -> Option<Range<u64>> {
        (self.height == 1 && self.depth == 1).then(|| self.start..self.start + self.width)
    }

    /// Iterates over the non-empty rows.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let Self { start, width, height, pitch, depth, slice_pitch } = *self;
        let starts =
            (0..depth).flat_map(move |z| (0..height).map(move |y| start + z * slice_pitch + y * pitch));
        starts.filter(move |_| width > 0).map(move |start| start..start + width)
    }

    /// Returns the offset after the last byte, or `None` if that overflows.
    pub(crate) fn get_end(&self) -> Option<u64> {
        let last_slice = (self.depth - 1).checked_mul(self.slice_pitch)?;
        let last_row = (self.height - 1).checked_mul(self.pitch)?;
        self.start.checked_add(last_slice)?.checked_add(last_row)?.checked_add(self.width)
    }

    /// The caller must have checked that `get_end` does not overflow.
    pub(crate) fn merge_adjacent_rows(mut self) -> Self {
        if self.pitch == self.width {
            (self.width, self.height) = (self.width * self.height, 1);
        }
        if self.height == 1 && self.slice_pitch == self.width {
            (self.width, self.depth) = (self.width * self.depth, 1);
        }
        self
    }
}
