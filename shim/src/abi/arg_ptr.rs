//! Raw pointers to the C arguments of a call, and to the memory that they refer to.

use std::{
    ffi::{CStr, c_char},
    marker::PhantomData,
    slice,
};

/// The address of a C value that is valid for the lifetime `'call`.
///
/// The pointer does not carry the value's type, so each access is `unsafe`: the caller must know from the
/// function's declaration what is at the address. CUDA requires the program to pass such a value.
#[derive(Clone, Copy, Debug)]
pub struct ArgPtr<'call> {
    address: usize,
    lifetime: PhantomData<&'call [u8]>,
}

impl<'call> ArgPtr<'call> {
    /// # Safety
    /// The value at `address`, and each value that is reached through it, must stay valid for `'call`.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Self {
        Self { address, lifetime: PhantomData }
    }

    pub fn address(self) -> usize {
        self.address
    }

    /// Returns a pointer to the field or element at `offset`.
    #[inline]
    pub fn byte_add(self, offset: usize) -> Self {
        Self { address: self.address.wrapping_add(offset), ..self }
    }

    /// Reads a pointer. Returns `None` if it is null.
    ///
    /// # Safety
    /// 8 bytes must be readable at the address.
    #[inline]
    pub unsafe fn read_pointer(self) -> Option<Self> {
        // SAFETY: by this function's contract.
        let address = unsafe { self.read_uint(size_of::<usize>()) } as usize;
        (address != 0).then_some(Self { address, ..self })
    }

    /// # Safety
    /// `len` bytes must be readable at the address, and must not be written while the result is in use.
    #[inline]
    pub unsafe fn as_bytes(self, len: usize) -> &'call [u8] {
        // SAFETY: by this function's contract. If `len` is 0, the address may be invalid and is not used.
        if len == 0 { &[] } else { unsafe { slice::from_raw_parts(self.address as *const u8, len) } }
    }

    /// Returns the bytes of a C string, without the NUL terminator.
    ///
    /// # Safety
    /// A C string must be at the address, and must not be written while the result is in use.
    pub unsafe fn as_c_string(self) -> &'call [u8] {
        // SAFETY: by this function's contract.
        unsafe { CStr::from_ptr(self.address as *const c_char) }.to_bytes()
    }

    /// Reads an integer of `size` bytes, and zero-extends it.
    ///
    /// # Safety
    /// `size` bytes must be readable at the address.
    #[inline]
    pub unsafe fn read_uint(self, size: usize) -> u64 {
        // SAFETY: by this function's contract.
        match *unsafe { self.as_bytes(size) } {
            [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref bytes => bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte)),
        }
    }

    /// Reads an integer of 1 to 8 bytes, and sign-extends it.
    ///
    /// # Safety
    /// `size` bytes must be readable at the address.
    #[inline]
    pub unsafe fn read_int(self, size: usize) -> i64 {
        let unused_bit_count = 64 - 8 * size;
        // SAFETY: by this function's contract.
        unsafe { self.read_uint(size) }.cast_signed() << unused_bit_count >> unused_bit_count
    }

    /// # Safety
    /// `bytes.len()` bytes must be writable at the address, and no reference to them may be in use.
    #[inline]
    pub unsafe fn write_bytes(self, bytes: &[u8]) {
        // SAFETY: by this function's contract, which also means that `bytes` does not overlap the destination.
        unsafe { (self.address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// Writes the low `size` bytes of `bits`.
    ///
    /// # Safety
    /// As for [`Self::write_bytes`], with `size` bytes.
    #[inline]
    pub unsafe fn write_uint(self, size: usize, bits: u64) {
        // SAFETY: by this function's contract.
        unsafe {
            match size {
                // A constant length compiles to one store.
                8 => self.write_bytes(&bits.to_le_bytes()),
                _ => self.write_bytes(&bits.to_le_bytes()[..size]),
            }
        }
    }
}
