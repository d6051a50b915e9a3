//! Tests whether an address that the program has passed is mapped, without reading it.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering},
};

/// The cache has one entry for each region of `1 << REGION_SHIFT` bytes.
const REGION_SHIFT: u32 = 20;
const CACHE_LEN: usize = 1024;

/// A direct-mapped cache of the regions in which an address was mapped. An entry is the region's index plus 1.
static MAPPED_REGIONS: [AtomicUsize; CACHE_LEN] = [const { AtomicUsize::new(0) }; CACHE_LEN];

/// Returns true only if reading `address` would certainly fault. It may return false for an unmapped address near a
/// mapped one, so that a typical call costs one load and no system call.
#[inline]
pub fn is_unmapped(address: usize) -> bool {
    let region = address >> REGION_SHIFT;
    let entry = &MAPPED_REGIONS[region % CACHE_LEN];
    if entry.load(Ordering::Relaxed) == region + 1 {
        return false;
    }
    let is_unmapped = is_page_unmapped(address);
    if !is_unmapped {
        entry.store(region + 1, Ordering::Relaxed);
    }
    is_unmapped
}

#[cold]
fn is_page_unmapped(address: usize) -> bool {
    // SAFETY: `mincore` does not access the page, and writes one byte for it.
    let result = unsafe {
        let page = address & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1);
        libc::mincore(page as *mut libc::c_void, 1, &mut 0)
    };
    result != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_outside_all_mappings_is_unmapped() {
        let (on_stack, on_heap) = (0_u8, Box::new(0_u8));
        for _cached in [false, true] {
            assert!(!is_unmapped((&raw const on_stack).addr()) && !is_unmapped((&raw const *on_heap).addr()));
            assert!([0, 64, 0xdead_beef_dead_beef, usize::MAX].into_iter().all(is_unmapped));
        }
    }
}
