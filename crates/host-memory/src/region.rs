//! Bounds-checked and borrow-checked ranges of host memory.

use std::{
    io,
    ops::{Deref, DerefMut, Range},
    slice,
    sync::Arc,
};

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::{
    PAGE_SIZE,
    borrow_flag::{BorrowFlag, BorrowKind},
    buffers::HUGE_PAGE_SIZE,
};

/// A range of host memory that the program passed to CUDA, or that cutape allocated. No byte is accessed before
/// [`read`](Self::read) or [`write`](Self::write), so a call can first be rejected for its size, as in the driver.
///
/// All clones and slices of one allocation share one borrow flag. As with `RefCell`, an access panics if it
/// conflicts with an access in progress to any part of that allocation. The flag does not cover the program's own
/// accesses through raw pointers, which the program must order by CUDA's rules.
#[derive(Clone, Debug, Default)]
pub struct HostMemory {
    pub(crate) address: usize,
    pub(crate) len: usize,
    /// `None` for memory that the program owns.
    owner: Option<Arc<OwnedMapping>>,
}

/// A mapping that cutape owns, which may be larger than the allocation in it.
#[derive(Debug)]
struct OwnedMapping {
    _mapping: MmapRaw,
    allocation_size: usize,
    borrow_flag: BorrowFlag,
}

/// A borrow of an [`OwnedMapping`], which is released on drop.
struct BorrowGuard<M: Deref<Target = OwnedMapping>> {
    mapping: M,
    kind: BorrowKind,
}

impl<M: Deref<Target = OwnedMapping>> BorrowGuard<M> {
    #[inline]
    fn acquire(mapping: M, kind: BorrowKind) -> Self {
        assert!(
            mapping.borrow_flag.try_acquire(kind),
            "{kind:?} borrow of a host allocation of {} bytes conflicts with an access in progress",
            mapping.allocation_size
        );
        Self { mapping, kind }
    }
}

impl<M: Deref<Target = OwnedMapping>> Drop for BorrowGuard<M> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `acquire` took a borrow of this kind, which ends with the guard.
        unsafe { self.mapping.borrow_flag.release(self.kind) }
    }
}

impl HostMemory {
    /// Refers to memory that the program owns. Borrows of such memory are not tracked.
    ///
    /// # Safety
    /// During each access through this handle, a clone or a slice, the accessed bytes must be valid, nothing else
    /// may write them, and nothing else may read them if the access is a write. CUDA requires the same of each
    /// buffer of a call that it accepts.
    pub unsafe fn from_raw_parts(address: usize, len: usize) -> Self {
        Self { address, len, owner: None }
    }

    /// Maps `len` zeroed bytes, which occupy no RAM until they are accessed.
    pub fn allocate(len: usize) -> io::Result<Self> {
        Self::allocate_with_margin(len, 0)
    }

    /// As `allocate`, with at least `margin` unused bytes on each side. The margins are part of the same
    /// mapping, because Linux limits a process to about 65,000 mappings and merges only adjacent ones.
    pub fn allocate_with_margin(len: usize, margin: usize) -> io::Result<Self> {
        let margin = margin.checked_next_multiple_of(PAGE_SIZE).ok_or(io::ErrorKind::OutOfMemory)?;
        let mapping_size = margin
            .checked_mul(2)
            .and_then(|margins| margins.checked_add(len))
            .ok_or(io::ErrorKind::OutOfMemory)?;
        let mapping = MmapRaw::from(MmapOptions::new().len(mapping_size).no_reserve_swap().map_anon()?);
        if margin > 0 && len < HUGE_PAGE_SIZE {
            // A huge page would make the margins resident. The advice fails only where there are no huge pages.
            _ = mapping.advise(Advice::NoHugePage);
        }
        let address = mapping.as_mut_ptr() as usize + margin;
        let owner =
            OwnedMapping { _mapping: mapping, allocation_size: len, borrow_flag: BorrowFlag::default() };
        Ok(Self { address, len, owner: Some(Arc::new(owner)) })
    }

    pub fn address(&self) -> u64 {
        self.address as u64
    }

    pub fn size(&self) -> u64 {
        self.len as u64
    }

    /// Returns `None` if the byte offsets in `range` are out of bounds.
    pub fn slice(&self, range: Range<u64>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.size()).then(|| Self {
            address: self.address + range.start as usize,
            len: (range.end - range.start) as usize,
            owner: self.owner.clone(),
        })
    }

    /// Whether `self` covers exactly one allocation that cutape owns.
    pub(crate) fn is_whole_allocation(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.allocation_size == self.len)
    }

    /// Calls `reader` with the bytes. Panics if the allocation is being written.
    pub fn read<T>(&self, reader: impl FnOnce(&[u8]) -> T) -> T {
        if self.len == 0 {
            return reader(&[]);
        }
        let _borrow = self.owner.as_deref().map(|owner| BorrowGuard::acquire(owner, BorrowKind::Shared));
        self.disarm_guards();
        // SAFETY: `owner` keeps the bytes mapped and `_borrow` excludes writers, or else the contract of
        // `from_raw_parts` guarantees both. The slice cannot outlive this call.
        reader(unsafe { slice::from_raw_parts(self.address as *const u8, self.len) })
    }

    /// Calls `writer` with the bytes. Panics if the allocation is being read or written.
    pub fn write<T>(&self, writer: impl FnOnce(&mut [u8]) -> T) -> T {
        if self.len == 0 {
            return writer(&mut []);
        }
        let _borrow = self.owner.as_deref().map(|owner| BorrowGuard::acquire(owner, BorrowKind::Exclusive));
        self.disarm_guards();
        // SAFETY: as in `read`, with an exclusive borrow.
        writer(unsafe { slice::from_raw_parts_mut(self.address as *mut u8, self.len) })
    }

    /// Borrows the allocation exclusively until the result is dropped, for an operation that accesses it many
    /// times. Panics if the allocation is being read or written. No page guard may be armed on it meanwhile.
    pub fn borrow_mut(&self) -> HostBytes {
        let borrow = self.owner.clone().map(|owner| BorrowGuard::acquire(owner, BorrowKind::Exclusive));
        self.disarm_guards();
        HostBytes { memory: self.clone(), _borrow: borrow }
    }
}

/// Mutable access to the bytes of a [`HostMemory`] whose page guards are disarmed.
pub struct HostBytes {
    memory: HostMemory,
    _borrow: Option<BorrowGuard<Arc<OwnedMapping>>>,
}

impl Deref for HostBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        if self.memory.len == 0 {
            return &[];
        }
        // SAFETY: as in `HostMemory::read`; the slice cannot outlive `_borrow`.
        unsafe { slice::from_raw_parts(self.memory.address as *const u8, self.memory.len) }
    }
}

impl DerefMut for HostBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        if self.memory.len == 0 {
            return &mut [];
        }
        // SAFETY: as in `HostMemory::write`; the slice cannot outlive `_borrow`.
        unsafe { slice::from_raw_parts_mut(self.memory.address as *mut u8, self.memory.len) }
    }
}

/// All values are equal, because a host address is not part of a call's identity.
impl PartialEq for HostMemory {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use std::{
        panic::{AssertUnwindSafe, catch_unwind},
        thread,
    };

    use super::*;

    fn panics<T>(action: impl FnOnce() -> T) -> bool {
        catch_unwind(AssertUnwindSafe(action)).is_err()
    }

    #[test]
    fn reads_can_nest_and_run_on_several_threads() {
        let memory = HostMemory::allocate(8).unwrap();
        memory.write(|bytes| bytes.fill(7));
        let slice = memory.slice(2..4).unwrap();
        memory.read(|_| {
            assert_eq!(slice.read(<[u8]>::to_vec), [7, 7]);
            thread::scope(|scope| _ = scope.spawn(|| slice.read(|_| ())));
        });
        slice.write(|bytes| bytes.fill(1));
        assert_eq!(memory.read(<[u8]>::to_vec), [7, 7, 1, 1, 7, 7, 7, 7]);
    }

    #[test]
    fn conflicting_access_through_a_clone_or_a_slice_panics() {
        let memory = HostMemory::allocate(8).unwrap();
        for alias in [memory.clone(), memory.slice(2..4).unwrap()] {
            memory.write(|_| {
                assert!(panics(|| alias.read(|_| ())) && panics(|| alias.write(|_| ())));
                assert!(thread::scope(|scope| scope.spawn(|| alias.write(|_| ())).join().is_err()));
            });
            memory.read(|_| assert!(panics(|| alias.write(|_| ())) && panics(|| alias.borrow_mut())));
        }
    }

    #[test]
    fn borrow_mut_is_exclusive_until_it_is_dropped() {
        let memory = HostMemory::allocate(2).unwrap();
        let mut bytes = memory.borrow_mut();
        bytes[1] = 5;
        assert!(panics(|| memory.read(|_| ())) && panics(|| memory.borrow_mut()));
        drop(bytes);
        assert_eq!(memory.read(<[u8]>::to_vec), [0, 5]);
    }

    #[test]
    fn a_panic_in_the_callback_releases_the_borrow() {
        let memory = HostMemory::allocate(1).unwrap();
        assert!(panics(|| memory.write(|bytes| bytes[1])) && panics(|| memory.read(|bytes| bytes[1])));
        memory.write(|bytes| bytes[0] = 1);
    }

    #[test]
    fn separate_allocations_and_empty_slices_do_not_conflict() {
        let [source, destination] = [4, 4].map(|len| HostMemory::allocate(len).unwrap());
        source.read(|input| destination.write(|output| output.copy_from_slice(input)));
        source.write(|_| source.slice(1..1).unwrap().write(|_| ()));
    }
}
