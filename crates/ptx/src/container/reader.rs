//! Bounds-checked reads from the bytes of an image.

use object::pod::{self, Pod};

use crate::error::{ImageError, Result};

/// A byte slice whose accessors return [`ImageError::Damaged`] for a range that is out of bounds.
#[derive(Clone, Copy)]
pub(super) struct ByteReader<'a>(pub &'a [u8]);

impl<'a> ByteReader<'a> {
    pub fn get_slice(self, offset: usize, len: usize) -> Result<Self> {
        let bytes = self.0.get(offset..).and_then(|rest| rest.get(..len));
        bytes.map(Self).ok_or_else(|| {
            let size = self.0.len();
            ImageError::damaged(format!("{len} bytes at offset {offset} exceed the {size} bytes available"))
        })
    }

    /// Returns the bytes as an array of `T`, without a trailing partial entry. `T` must have alignment 1.
    pub fn as_entries<T: Pod>(self) -> &'a [T] {
        let result = pod::slice_from_bytes(self.0, self.0.len() / size_of::<T>());
        result.expect("the entry count fits the slice, and T has alignment 1").0
    }

    /// Reads a little-endian integer of `len` bytes.
    pub fn read_integer(self, offset: usize, len: usize) -> Result<u64> {
        let bytes = self.get_slice(offset, len)?.0;
        Ok(bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    /// Reads an integer and checks it with [`validate_size`].
    pub fn read_size(self, offset: usize, len: usize) -> Result<usize> {
        validate_size(self.read_integer(offset, len)?)
    }
}

/// Rejects a length or offset of 4 GiB or more, so that sums of accepted values cannot overflow.
pub(super) fn validate_size(size: u64) -> Result<usize> {
    match u32::try_from(size) {
        Ok(size) => Ok(size as usize),
        Err(_) => Err(ImageError::damaged(format!(
            "a header has the size or offset {size}, which is 4 GiB or more"
        ))),
    }
}
