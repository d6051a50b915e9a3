//! Reads and writes raw handles, with the width and the null value of their [`HandleRepr`].

use cutape_api::HandleRepr;

use super::ArgPtr;

/// Reads a raw handle. Returns `None` if it has the null value of `repr`.
///
/// # Safety
/// `repr.width` bytes must be readable at `source`.
#[inline]
pub unsafe fn read_handle(source: ArgPtr, repr: HandleRepr) -> Option<u64> {
    // SAFETY: by this function's contract.
    Some(unsafe { source.read_uint(repr.width) }).filter(|raw| Some(*raw) != repr.null)
}

/// Writes a raw handle, or the null value for `None`.
///
/// # Safety
/// `repr.width` bytes must be writable at `destination`.
#[inline]
pub unsafe fn write_handle(destination: ArgPtr, repr: HandleRepr, raw: Option<u64>) {
    // SAFETY: by this function's contract.
    unsafe { destination.write_uint(repr.width, get_bits(repr, raw)) }
}

/// Returns the bytes of one element of a C array of handles.
pub fn encode_handle(repr: HandleRepr, raw: Option<u64>) -> impl Iterator<Item = u8> {
    get_bits(repr, raw).to_le_bytes().into_iter().take(repr.width)
}

/// If `repr` has no null value, `None` becomes all ones, because 0 may be the handle of a live object.
#[inline]
fn get_bits(repr: HandleRepr, raw: Option<u64>) -> u64 {
    raw.or(repr.null).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The representation of `cufftHandle`, which is an `int`.
    const INT: HandleRepr = HandleRepr { width: 4, null: None };

    fn read_from(bytes: [u8; 8], repr: HandleRepr) -> Option<u64> {
        // SAFETY: `bytes` outlives the read, and no handle is wider.
        unsafe { read_handle(ArgPtr::from_address(bytes.as_ptr() as usize), repr) }
    }

    /// Returns a buffer of `0xaa` bytes after the handle is written to its start.
    fn write_to_buffer(repr: HandleRepr, raw: Option<u64>) -> [u8; 8] {
        let mut bytes = [0xaa; 8];
        // SAFETY: `bytes` outlives the write, and no handle is wider.
        unsafe { write_handle(ArgPtr::from_address(bytes.as_mut_ptr() as usize), repr, raw) };
        bytes
    }

    #[test]
    fn int_handle_ignores_the_upper_half_of_a_register_and_can_be_zero() {
        assert_eq!(read_from([7, 0, 0, 0, 9, 9, 9, 9], INT), Some(7));
        assert_eq!(read_from([0, 0, 0, 0, 9, 9, 9, 9], INT), Some(0));
    }

    #[test]
    fn int_handle_is_written_as_four_bytes() {
        assert_eq!(write_to_buffer(INT, Some(0)), [0, 0, 0, 0, 0xaa, 0xaa, 0xaa, 0xaa]);
        assert_eq!(write_to_buffer(INT, None), [0xff, 0xff, 0xff, 0xff, 0xaa, 0xaa, 0xaa, 0xaa]);
        assert!(encode_handle(INT, Some(0x0102)).eq([2, 1, 0, 0]));
    }

    #[test]
    fn null_value_round_trips() {
        for repr in [HandleRepr::POINTER, HandleRepr { width: 4, null: Some(u32::MAX.into()) }] {
            for raw in [None, Some(5)] {
                assert_eq!(read_from(write_to_buffer(repr, raw), repr), raw);
            }
        }
        assert_eq!(write_to_buffer(HandleRepr::POINTER, None), [0; 8]);
    }
}
