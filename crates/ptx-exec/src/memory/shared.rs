//! The shared memory of the blocks of one cluster.
//!
//! As on the GPU, a shared address has the rank of its block above `RANK_SHIFT`. A *position* is an index into the
//! bytes of the whole cluster.

use std::ops::Range;

use super::{Addressing, SHARED_START};
use crate::{FaultKind, POISON};
use cutape_ptx::syntax::Space;

pub const RANK_SHIFT: u32 = 24;
/// The bits of a shared address that select a byte within a block.
pub const BLOCK_ADDRESS_MASK: u32 = (1 << RANK_SHIFT) - 1;
const CACHE_LINE_SIZE: usize = 64;

/// The mapping between shared addresses and positions, as the running block sees it.
#[derive(Clone, Copy, Default)]
pub struct SharedLayout {
    /// The bytes of shared memory that each block has.
    pub block_size: u32,
    pub block_count: u32,
    /// The rank of the running block.
    pub rank: u32,
    /// Bit `i` is set if the block of rank `i` has exited.
    pub exited_ranks: u32,
}

impl SharedLayout {
    /// Returns the address of the first byte of the running block.
    #[inline(always)]
    pub fn get_start_address(&self) -> u32 {
        self.rank << RANK_SHIFT | SHARED_START
    }

    #[inline(always)]
    pub fn get_block_start(&self, rank: u32) -> u32 {
        rank * self.block_size.next_multiple_of(CACHE_LINE_SIZE as u32)
    }

    pub fn get_rank(&self, position: u32) -> u32 {
        position / self.get_block_start(1)
    }

    pub fn get_address(&self, position: u32) -> u32 {
        let rank = self.get_rank(position);
        (rank << RANK_SHIFT) + SHARED_START + position - self.get_block_start(rank)
    }

    /// Validates an access of `size` bytes. Returns the rank of its block, and its offset in that block.
    #[inline(always)]
    pub fn locate(
        &self,
        addressing: Addressing,
        address: u32,
        size: u32,
        write: bool,
    ) -> Result<(u32, u32), FaultKind> {
        let offset = address.wrapping_sub(self.get_start_address());
        if u64::from(offset) + u64::from(size) <= self.block_size.into() {
            return Ok((self.rank, offset));
        }
        self.locate_in_cluster(addressing, address, size, write)
    }

    #[inline(never)]
    fn locate_in_cluster(
        &self,
        addressing: Addressing,
        address: u32,
        size: u32,
        write: bool,
    ) -> Result<(u32, u32), FaultKind> {
        let (rank, offset) =
            (address >> RANK_SHIFT, (address & BLOCK_ADDRESS_MASK).wrapping_sub(SHARED_START));
        let (space, address) = (Space::Shared, address.into());
        // A wild address in a block that runs alone is out of bounds, whatever its rank bits.
        if u64::from(offset) + u64::from(size) > self.block_size.into()
            || self.block_count == 1 && addressing == Addressing::Shared
        {
            Err(FaultKind::IllegalAddress { space, address, size, write })
        } else if addressing == Addressing::Shared {
            let reason = format!(
                "the shared address {address:#x} is in the block of rank {rank}, but without `.shared::cluster` it must be in the thread's own block, of rank {}",
                self.rank
            );
            Err(FaultKind::IllegalInstruction { reason })
        } else if rank >= self.block_count {
            Err(FaultKind::MissingBlockAccess { rank, address, size, write })
        } else if self.exited_ranks >> rank & 1 == 1 {
            Err(FaultKind::ExitedBlockAccess { rank, address, size, write })
        } else {
            Ok((rank, offset))
        }
    }

    /// Validates an access of `size` bytes whose address must be a multiple of `align`, and returns its position.
    #[inline(always)]
    pub fn resolve_position(
        &self,
        addressing: Addressing,
        address: u32,
        size: u32,
        align: u32,
        write: bool,
    ) -> Result<u32, FaultKind> {
        if address & (align - 1) != 0 {
            return Err(FaultKind::Misaligned { space: Space::Shared, address: address.into(), size, write });
        }
        let (rank, offset) = self.locate(addressing, address, size, write)?;
        Ok(self.get_block_start(rank) + offset)
    }
}

#[derive(Default)]
pub struct SharedMemory {
    pub layout: SharedLayout,
    /// Starts with `padding` bytes for alignment, as vector accesses are faster if they do not straddle cache
    /// lines.
    bytes: Vec<u8>,
    padding: usize,
    /// The range of `bytes` that belongs to the running block.
    own_range: Range<usize>,
}

impl SharedMemory {
    pub fn reset(&mut self, block_size: u32, block_count: u32) {
        self.layout = SharedLayout { block_size, block_count, rank: 0, exited_ranks: 0 };
        let size = self.layout.get_block_start(block_count) as usize;
        self.bytes.clear();
        self.bytes.reserve(size + CACHE_LINE_SIZE);
        self.padding = self.bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE_SIZE;
        self.bytes.resize(self.padding + size, POISON);
        self.select_rank(0);
    }

    pub fn select_rank(&mut self, rank: u32) {
        self.layout.rank = rank;
        self.own_range = self.get_block_range(rank);
    }

    #[inline(always)]
    fn get_block_range(&self, rank: u32) -> Range<usize> {
        let start = self.padding + self.layout.get_block_start(rank) as usize;
        start..start + self.layout.block_size as usize
    }

    #[inline(always)]
    pub fn get_own_bytes(&mut self) -> &mut [u8] {
        &mut self.bytes[self.own_range.clone()]
    }

    #[inline(always)]
    pub fn get_block_bytes(&mut self, rank: u32) -> &mut [u8] {
        let range = self.get_block_range(rank);
        &mut self.bytes[range]
    }

    /// Returns the `size` bytes at `position`, which must come from `SharedLayout::resolve_position`.
    #[inline(always)]
    pub fn get_bytes(&mut self, position: u32, size: u32) -> &mut [u8] {
        &mut self.bytes[self.padding + position as usize..][..size as usize]
    }
}
