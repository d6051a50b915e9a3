//! Resolves an address to its bytes, or to a fault.

mod direct;
mod regions;
mod shared;
mod speculative;

pub use cutape_ptx::memory::{AddressSpace, Mapping, MappingCache, Shadow, SharedAddressSpace};
pub use direct::DirectMemory;
pub use regions::RegionList;
pub use shared::{BLOCK_ADDRESS_MASK, RANK_SHIFT, SharedMemory};
pub use speculative::{ByteMask, PageCopies, Reduction, SpeculativeMemory, WriteHint, commit_pages};

use super::device_runtime::DeviceRuntime;
use super::{Bytes, FaultKind, POISON};
use cutape_ptx::syntax::Space;

// The high words of generic addresses outside global memory. No host or device pointer has these values.
pub const SHARED_WINDOW: u32 = 0x0f10_0000;
pub const LOCAL_WINDOW: u32 = 0x0f20_0000;
pub const PARAM_WINDOW: u32 = 0x0f30_0000;
/// The global address of a cooperative grid's barrier.
pub const WORKSPACE_ADDRESS: u64 = 0x0f50_0000 << 32;

/// The first shared address. Recent GPUs reserve the bytes below it.
pub const SHARED_START: u32 = 1024;
/// Offsets into a window must fit in a word, so a large region is opened in parts.
const MAX_WINDOW_SIZE: usize = 1 << 30;

#[inline(always)]
pub fn read_le(bytes: &[u8]) -> u64 {
    let mut padded = [0; 8];
    padded[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(padded)
}

/// The address space in which an instruction interprets its address. Constant memory is part of global
/// memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    Generic,
    Global,
    /// The shared memory of the running block.
    Shared,
    /// The shared memory of any block in the cluster.
    SharedCluster,
    Local,
    /// A kernel parameter has a generic address, and a device function parameter has a local address.
    Param,
}

#[inline(always)]
pub fn resolve_space(addressing: Addressing, address: u64) -> Space {
    match (addressing, (address >> 32) as u32) {
        (Addressing::Shared | Addressing::SharedCluster, _) | (Addressing::Generic, SHARED_WINDOW) => {
            Space::Shared
        }
        (Addressing::Generic | Addressing::Param, PARAM_WINDOW) => Space::Param,
        (Addressing::Local | Addressing::Param, _) | (Addressing::Generic, LOCAL_WINDOW) => Space::Local,
        _ => Space::Global,
    }
}

/// The kind of access for which a window is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OpenMode {
    Read,
    Write,
    /// An atomic read-modify-write.
    Update,
    /// The kernel's only [`Reduction`].
    Reduce,
}

#[derive(Clone, Copy)]
pub struct AccessRequest {
    pub addressing: Addressing,
    pub address: u64,
    pub size: u32,
    pub open_mode: OpenMode,
}

/// A contiguous range of accessible bytes.
pub struct Window<'a> {
    pub space: Space,
    pub bytes: Bytes<'a>,
    /// The number of bytes that one thread may access.
    pub len: usize,
    /// The distance between the private bytes of consecutive threads, or zero if the threads share the bytes.
    pub stride: u32,
    /// Whether the host may write the bytes concurrently, in which case a store must not rewrite adjacent
    /// bytes.
    pub is_host_visible: bool,
    /// The mask in which the caller must record the bytes that it accesses.
    pub byte_mask: Option<&'a mut ByteMask>,
}

impl<'a> Window<'a> {
    #[inline(always)]
    fn new(space: Space, bytes: Bytes<'a>) -> Self {
        Self { space, len: bytes.as_slice().len(), bytes, stride: 0, is_host_visible: false, byte_mask: None }
    }
}

pub trait GlobalMemory {
    /// Returns the window that contains `address`, and the offset of `address` in it.
    fn open_window(&mut self, address: u64, open_mode: OpenMode) -> Option<(Window<'_>, usize)>;

    /// Returns the mapping that contains `address`, with its shadow if the mapping may have unwritten bytes.
    fn find_shadow(&mut self, address: u64) -> Option<(Mapping, Option<&Shadow>)>;

    /// Returns `None` while blocks run in parallel.
    fn get_runtime(&mut self) -> Option<DeviceRuntime<'_>> {
        None
    }
}

/// The shared memory of a block, and the local memory of its threads.
#[derive(Default)]
pub struct BlockMemory {
    /// The running block of a cluster holds the shared memory of all its blocks.
    pub shared: SharedMemory,
    local: Vec<u8>,
    thread_count: usize,
    /// The bytes of `local` that each thread has.
    stride: usize,
}

impl BlockMemory {
    pub fn reset_local(&mut self, thread_count: usize, local_size: usize) {
        (self.thread_count, self.stride) = (thread_count, local_size);
        self.local.clear();
        self.local.resize(thread_count * local_size, POISON);
    }

    #[inline(always)]
    pub fn get_shared_window(&mut self) -> Window<'_> {
        Window::new(Space::Shared, Bytes::Writable(self.shared.get_own_bytes()))
    }

    pub fn hash_contents(&mut self, hasher: &mut impl std::hash::Hasher) {
        hasher.write(self.get_shared_window().bytes.as_slice());
        hasher.write(&self.local);
    }

    pub fn grow_local(&mut self, min_size: usize) {
        if min_size > self.stride {
            let stride = min_size.next_power_of_two();
            let mut local = vec![POISON; self.thread_count * stride];
            for (thread, bytes) in local.chunks_mut(stride).enumerate() {
                bytes[..self.stride].copy_from_slice(self.get_local_mut(thread));
            }
            (self.local, self.stride) = (local, stride);
        }
    }

    pub fn get_local_mut(&mut self, thread: usize) -> &mut [u8] {
        &mut self.local[thread * self.stride..][..self.stride]
    }

    /// Validates one access, and returns the window that contains it and its offset in that window.
    #[inline(always)]
    pub fn open_window<'a>(
        &'a mut self,
        global: &'a mut dyn GlobalMemory,
        params: &'a [u8],
        AccessRequest { addressing, address, size, open_mode }: AccessRequest,
    ) -> Result<(Window<'a>, usize), FaultKind> {
        let low = address as u32;
        let space = resolve_space(addressing, address);
        let opened = match space {
            Space::Shared if low & (size - 1) != 0 => None,
            Space::Shared => {
                let (rank, offset) =
                    self.shared.layout.locate(addressing, low, size, open_mode != OpenMode::Read)?;
                Some((
                    Window::new(space, Bytes::Writable(self.shared.get_block_bytes(rank))),
                    offset as usize,
                ))
            }
            Space::Param => Some((Window::new(space, Bytes::ReadOnly(params)), low as usize)),
            Space::Local => {
                let whole = Window::new(space, Bytes::Writable(&mut self.local));
                Some((Window { len: self.stride, stride: self.stride as u32, ..whole }, low as usize))
            }
            _ => global.open_window(address, open_mode),
        };
        let (address, write) =
            (if space == Space::Global { address } else { low.into() }, open_mode != OpenMode::Read);
        if low & (size - 1) != 0 {
            return Err(FaultKind::Misaligned { space, address, size, write });
        }
        match opened.filter(|(window, offset)| offset.saturating_add(size as usize) <= window.len) {
            None => Err(FaultKind::IllegalAddress { space, address, size, write }),
            Some((Window { bytes: Bytes::ReadOnly(_), .. }, _)) if write => {
                Err(FaultKind::ReadOnlyWrite { space, address, size })
            }
            Some(opened) => Ok(opened),
        }
    }
}
