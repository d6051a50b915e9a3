//! The interface between the owner of global memory and the kernel executor.

mod address_space;
mod bitmap;
mod ranges;
mod shadow;

pub use address_space::{AddressSpace, Mapping, MappingCache, SharedAddressSpace};
pub use bitmap::{split_into_parts, split_into_words};
pub use ranges::{ByteRanges, Run};
pub use shadow::Shadow;

/// The value of every uninitialized byte of shared memory, local memory and registers.
pub const POISON: u8 = 0xcd;

/// The high word of every pointer to a function.
const FUNCTION_WINDOW: u32 = 0x0f40_0000;

/// Returns the emulated address of the module's function `index`.
pub fn get_function_address(index: usize) -> u64 {
    u64::from(FUNCTION_WINDOW) << 32 | (index as u64 + 1) << 4
}

/// The contents of an allocation. They need no alignment on the host.
#[derive(Debug)]
pub enum Bytes<'a> {
    ReadOnly(&'a [u8]),
    Writable(&'a mut [u8]),
}

impl Bytes<'_> {
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        match self {
            Self::ReadOnly(bytes) => bytes,
            Self::Writable(bytes) => bytes,
        }
    }
}
