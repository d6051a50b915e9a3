//! Global memory that one host thread accesses exclusively, without page copies.

use super::MappingCache;
use super::{
    AddressSpace, GlobalMemory, MAX_WINDOW_SIZE, Mapping, OpenMode, Shadow, WORKSPACE_ADDRESS, Window,
};
use crate::Bytes;
use crate::device_runtime::{DeviceHeap, DeviceRuntime};
use crate::instrumentation::Run;
use cutape_ptx::syntax::Space;

pub struct DirectMemory<'a> {
    pub space: &'a mut dyn AddressSpace,
    /// The recently used mappings, each with a flag that is set once it has been opened for writing.
    cache: MappingCache<bool>,
    /// The bytes at [`WORKSPACE_ADDRESS`].
    workspace: &'a mut [u8; 8],
    runtime: DeviceRuntime<'a>,
}

fn find_in_space_or_heap(
    space: &mut dyn AddressSpace,
    heap: &DeviceHeap,
    address: u64,
) -> Option<(Mapping, bool)> {
    Some((space.find_mapping(address).or_else(|| heap.find_mapping(address))?, false))
}

impl<'a> DirectMemory<'a> {
    pub fn new(
        space: &'a mut dyn AddressSpace,
        workspace: &'a mut [u8; 8],
        runtime: DeviceRuntime<'a>,
    ) -> Self {
        Self { space, cache: MappingCache::default(), workspace, runtime }
    }

    #[inline(always)]
    pub fn find_mapping(&mut self, address: u64) -> Option<Mapping> {
        Some(
            self.cache
                .get_or_find(address, || find_in_space_or_heap(self.space, self.runtime.heap, address))?
                .0,
        )
    }

    /// Lists the base addresses of the mappings that were written recently.
    pub fn list_written_bases(&self) -> impl Iterator<Item = u64> {
        self.cache.iter().filter(|(_, is_written)| *is_written).map(|(mapping, _)| mapping.base)
    }

    /// Calls `visit` with each mapped part of `run`, as offsets into its mapping.
    #[inline(always)]
    pub fn split_by_mapping(&mut self, mut run: Run, mut visit: impl FnMut(&mut Self, &Mapping, Run)) {
        // Only the accesses of a faulting instruction start outside a mapping.
        while run.start < run.end
            && let Some(mapping) = self.find_mapping(run.start).or_else(|| self.find_mapping(run.end - 1))
        {
            let end = mapping.base + mapping.len;
            visit(
                self,
                &mapping,
                run.intersect(&Run::contiguous(mapping.base..end)).relative_to(mapping.base),
            );
            run.start = end;
        }
    }

    fn get_shadow_mut(&mut self, mapping: &Mapping) -> Option<&mut Shadow> {
        match mapping.allocation {
            DeviceHeap::ALLOCATION => Some(&mut self.runtime.heap.get_contents_mut(mapping)?.1),
            _ => self.space.get_shadow_mut(mapping),
        }
    }

    pub fn mark_written(&mut self, run: Run) {
        self.split_by_mapping(run, |direct, mapping, part| {
            if mapping.may_have_unwritten
                && let Some(shadow) = direct.get_shadow_mut(mapping)
            {
                shadow.mark_run_written(part);
            }
        });
    }
}

impl GlobalMemory for DirectMemory<'_> {
    fn open_window(&mut self, address: u64, open_mode: OpenMode) -> Option<(Window<'_>, usize)> {
        let found =
            self.cache.get_or_find(address, || find_in_space_or_heap(self.space, self.runtime.heap, address));
        let Some((mapping, is_written)) = found else {
            let offset = address.checked_sub(WORKSPACE_ADDRESS)? as usize;
            return Some((Window::new(Space::Global, Bytes::Writable(self.workspace)), offset));
        };
        *is_written |= open_mode != OpenMode::Read;
        let offset = (address - mapping.base) as usize;
        let (start, bytes) = match mapping.allocation {
            DeviceHeap::ALLOCATION => {
                (0, Bytes::Writable(&mut self.runtime.heap.get_contents_mut(mapping)?.0))
            }
            _ => self.space.open_bytes(mapping, offset..offset + 1)?,
        };
        let part = mapping.get_aligned_part(offset, MAX_WINDOW_SIZE);
        let part = part.start.saturating_sub(start)..bytes.as_slice().len().min(part.end - start);
        let window_offset = offset - start - part.start;
        let bytes = match bytes {
            Bytes::Writable(bytes) if mapping.is_writable => Bytes::Writable(&mut bytes[part]),
            Bytes::Writable(bytes) => Bytes::ReadOnly(&bytes[part]),
            Bytes::ReadOnly(bytes) => Bytes::ReadOnly(&bytes[part]),
        };
        let window = Window { is_host_visible: mapping.is_host_visible, ..Window::new(Space::Global, bytes) };
        Some((window, window_offset))
    }

    fn get_runtime(&mut self) -> Option<DeviceRuntime<'_>> {
        let DeviceRuntime { heap, launches, kernels } = &mut self.runtime;
        Some(DeviceRuntime { heap, launches, kernels })
    }

    fn find_shadow(&mut self, address: u64) -> Option<(Mapping, Option<&Shadow>)> {
        let mapping = self.find_mapping(address)?;
        let shadow = if mapping.may_have_unwritten { self.get_shadow_mut(&mapping) } else { None };
        Some((mapping, shadow.map(|shadow| &*shadow)))
    }
}
