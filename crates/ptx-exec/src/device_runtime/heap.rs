//! The memory that device code allocates with `malloc`. It outlives a launch, and the host cannot access it.
//!
//! Each block is a mapping of its own, with unmapped gaps around it, and no address is used twice.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use foldhash::HashMap;

use crate::POISON;
use crate::memory::{Mapping, Shadow};

/// Neither device allocations nor a program's own memory use these addresses.
const ADDRESS_RANGE: Range<u64> = 0x4d00_0000_0000..0x5400_0000_0000;
/// The minimum distance between two blocks, and their alignment. Footprints need at least 64 bytes of that.
const GAP_SIZE: u64 = 1024;
const HEADER_SIZE: u64 = 32;
/// The share of an arena beyond which a GPU may return null. An H100 filled 45% with blocks of 1,000 bytes, and up to
/// 89% with larger ones.
const CERTAIN_PERCENTAGE: u64 = 40;
/// The number of freed blocks that are remembered, to explain a later use.
const QUARANTINE_LENGTH: usize = 1 << 16;

/// The heap of one context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arena {
    pub id: u32,
    /// The value of `CU_LIMIT_MALLOC_HEAP_SIZE`.
    pub size: u64,
}

struct Block {
    size: u64,
    /// The ID of the arena that the block is charged to, or `None` for the parameters of a launch.
    arena_id: Option<u32>,
    /// `None` once the block is freed.
    contents: Option<(Vec<u8>, Shadow)>,
}

/// The position of an address relative to the nearest block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapLocation {
    pub offset: i64,
    pub block_size: u64,
    pub is_freed: bool,
}

#[derive(Default)]
pub struct DeviceHeap {
    /// The live and the recently freed blocks, by address.
    blocks: BTreeMap<u64, Block>,
    quarantine: VecDeque<u64>,
    used_sizes: HashMap<u32, u64>,
    /// The offset in `ADDRESS_RANGE` of the end of the last block.
    end_offset: u64,
    /// Set when an allocation succeeds that may fail on a GPU, with the size of its arena.
    pub crowded_arena_size: Option<u64>,
}

/// Returns the bytes of an arena that a block of `size` bytes takes at least.
fn get_charged_size(size: u64) -> u64 {
    size.saturating_add(HEADER_SIZE)
}

impl DeviceHeap {
    /// The value of [`Mapping::allocation`] for each block.
    pub(crate) const ALLOCATION: u32 = u32::MAX;

    /// Returns the address of a new block, or `None` if it does not fit in `arena`.
    pub(crate) fn allocate(&mut self, size: u64, arena: Option<Arena>) -> Option<u64> {
        let start = (self.end_offset + GAP_SIZE).next_multiple_of(GAP_SIZE);
        let end = start.checked_add(size).filter(|end| *end < ADDRESS_RANGE.end - ADDRESS_RANGE.start)?;
        let used_size = arena.map(|arena| (self.used_sizes.entry(arena.id).or_default(), arena.size));
        let mut bytes = Vec::new();
        if let Some((used_size, arena_size)) = used_size {
            let new_size =
                used_size.checked_add(get_charged_size(size)).filter(|size| *size <= arena_size)?;
            bytes.try_reserve_exact(size as usize).ok()?;
            *used_size = new_size;
            if new_size > arena_size / 100 * CERTAIN_PERCENTAGE {
                self.crowded_arena_size = Some(arena_size);
            }
        }
        bytes.resize(size as usize, POISON);
        let mut shadow = Shadow::default();
        shadow.mark_unwritten(0..size);
        self.end_offset = end;
        let block = Block { size, arena_id: arena.map(|arena| arena.id), contents: Some((bytes, shadow)) };
        self.blocks.insert(ADDRESS_RANGE.start + start, block);
        Some(ADDRESS_RANGE.start + start)
    }

    /// Frees the live block at `address`, and returns its bytes.
    pub(crate) fn free(&mut self, address: u64) -> Option<Vec<u8>> {
        let block = self.blocks.get_mut(&address)?;
        let (bytes, _) = block.contents.take()?;
        if let Some(used_size) = block.arena_id.and_then(|id| self.used_sizes.get_mut(&id)) {
            *used_size -= get_charged_size(block.size);
        }
        self.quarantine.push_back(address);
        if self.quarantine.len() > QUARANTINE_LENGTH {
            self.quarantine.pop_front().and_then(|oldest| self.blocks.remove(&oldest));
        }
        Some(bytes)
    }

    /// Returns whether device code has tried to allocate from the arena `id`.
    pub fn has_arena(&self, id: u32) -> bool {
        self.used_sizes.contains_key(&id)
    }

    /// Frees the blocks of each arena whose ID fails `is_live`.
    pub fn retain_arenas(&mut self, is_live: impl Fn(u32) -> bool) {
        if self.used_sizes.extract_if(|id, _| !is_live(*id)).count() > 0 {
            let dead_blocks =
                self.blocks.iter().filter(|(_, block)| block.arena_id.is_some_and(|id| !is_live(id)));
            for address in Vec::from_iter(dead_blocks.map(|(address, _)| *address)) {
                self.free(address);
            }
        }
    }

    /// Returns `None` if `address` is not in the heap, or if no block is near it.
    pub fn locate_address(&self, address: u64) -> Option<HeapLocation> {
        let neighbors =
            self.blocks.range(..=address).next_back().into_iter().chain(self.blocks.range(address..).next());
        let get_distance = |(base, block): &(&u64, &Block)| {
            base.saturating_sub(address) + address.saturating_sub(*base + block.size)
        };
        let (base, block) =
            neighbors.min_by_key(get_distance).filter(|_| ADDRESS_RANGE.contains(&address))?;
        Some(HeapLocation {
            offset: address.wrapping_sub(*base) as i64,
            block_size: block.size,
            is_freed: block.contents.is_none(),
        })
    }

    pub(crate) fn find_mapping(&self, address: u64) -> Option<Mapping> {
        let (base, block) = self.blocks.range(..=address).next_back()?;
        let mapping = Mapping {
            base: *base,
            len: block.size,
            is_writable: true,
            may_have_unwritten: !block.contents.as_ref()?.1.is_all_written(),
            allocation: Self::ALLOCATION,
            ..Mapping::default()
        };
        mapping.contains(address).then_some(mapping)
    }

    /// Returns `None` if the block of `mapping` has been freed.
    pub(crate) fn get_contents_mut(&mut self, mapping: &Mapping) -> Option<&mut (Vec<u8>, Shadow)> {
        self.blocks.get_mut(&mapping.base)?.contents.as_mut()
    }
}
