//! Arrays, mipmapped arrays, and the texture and surface objects through which kernels access memory.

mod addresses;

use std::collections::BTreeMap;

use cutape_api::{
    Address, AllocationId, Call, HandleId, MemoryKind, ThreadNumber, Value, constants::ARRAY_FORMAT,
};
use cutape_args::FunctionId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    Allocations, PlanError,
    command::{SamplerCommand, SamplerId},
    invalid_value,
    memory::MAX_ALLOCATION_SIZE,
};
use addresses::ArrayAddresses;

/// The fields of `CUDA_ARRAY3D_DESCRIPTOR`. An extent of zero means that the array lacks that dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    pub extent: [u64; 3],
    pub format: u64,
    pub channels: u64,
    pub flags: u64,
}

impl ArrayShape {
    // The bits of `flags`.
    pub const LAYERED: u64 = 1;
    pub const SURFACE: u64 = 2;
    pub const CUBEMAP: u64 = 4;
    pub const GATHER: u64 = 8;

    pub fn get_element_size(&self) -> Result<u64, PlanError> {
        let name = ARRAY_FORMAT.find_short_name(self.format as i32).ok_or_else(|| {
            invalid_value!("the format is {:#x}, which is not a CUarray_format", self.format)
        })?;
        let channel_size = match name {
            "UNSIGNED_INT8" | "SIGNED_INT8" | "UNORM_INT_101010_2" => 1,
            "UNSIGNED_INT16" | "SIGNED_INT16" | "HALF" => 2,
            "UNSIGNED_INT32" | "SIGNED_INT32" | "FLOAT" => 4,
            _ if name.contains("NORM_INT8X") => 1,
            _ if name.contains("NORM_INT16X") => 2,
            _ => return Err(PlanError::Unsupported("an array in a planar or compressed format")),
        };
        Ok(self.channels.saturating_mul(channel_size))
    }

    /// Returns the number of leading extents that shrink from level to level. The depth of a layered array or a
    /// cubemap counts its layers or faces.
    fn count_scaled_extents(&self) -> usize {
        if self.flags & (Self::LAYERED | Self::CUBEMAP) == 0 { 3 } else { 2 }
    }

    /// Returns the number of levels in a complete mipmap of this shape.
    pub fn count_max_levels(&self) -> u32 {
        self.extent[..self.count_scaled_extents()].iter().copied().fold(1, u64::max).ilog2() + 1
    }

    /// Returns the shape of mipmap level `level`.
    pub fn to_level(mut self, level: u32) -> Self {
        let scaled_count = self.count_scaled_extents();
        for extent in self.extent[..scaled_count].iter_mut().filter(|extent| **extent > 0) {
            *extent = extent.unbounded_shr(level).max(1);
        }
        self
    }

    /// Returns the bytes per row, the rows per slice and the number of slices.
    pub fn get_byte_extent(&self) -> Result<[u64; 3], PlanError> {
        let [width, height, depth] = self.extent;
        Ok([width.saturating_mul(self.get_element_size()?), height.max(1), depth.max(1)])
    }

    /// Returns the size of the array in bytes.
    pub fn get_size(&self) -> Result<u64, PlanError> {
        Ok(self.get_byte_extent()?.into_iter().fold(1, u64::saturating_mul).min(MAX_ALLOCATION_SIZE))
    }

    /// Returns the fields of the `CUDA_ARRAY3D_DESCRIPTOR`, in order.
    pub fn to_fields(&self) -> [u64; 6] {
        let [width, height, depth] = self.extent;
        [width, height, depth, self.format, self.channels, self.flags]
    }
}

/// An array, whose elements are stored in row-major order in an allocation that has no device address.
#[derive(Clone, Copy, Debug)]
pub struct Array {
    pub shape: ArrayShape,
    pub allocation: AllocationId,
    /// Whether the array is a level of a mipmapped array that owns `allocation`.
    pub is_borrowed: bool,
}

#[derive(Clone, Debug)]
pub struct MipmapLevel {
    pub array: Array,
    /// `None` until the program requests the level.
    pub handle: Option<HandleId>,
}

#[derive(Clone, Debug)]
pub struct Mipmap {
    /// At least one level, starting with the largest.
    pub levels: Vec<MipmapLevel>,
    /// Whether the levels are the arrays of a mapped graphics resource, which own their allocations.
    pub is_mapped: bool,
}

/// A change to a mipmapped array.
pub enum MipmapChange {
    Create {
        mipmap: HandleId,
        shape: ArrayShape,
        level_count: u64,
    },
    BindLevel {
        mipmap: HandleId,
        level: u64,
        array: HandleId,
    },
    /// `levels` are arrays of a mapped graphics resource.
    Map {
        mipmap: HandleId,
        levels: Vec<HandleId>,
    },
}

/// The objects that cease to exist together with an array or a mipmapped array.
#[derive(Default)]
pub struct ReleasedObjects {
    pub allocations: SmallVec<AllocationId, 1>,
    pub handles: Vec<HandleId>,
}

/// A texture object or a surface object.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// The descriptors that the object was created with, in the order of the parameters.
    pub descriptors: Vec<Value>,
    /// The linear memory, the array, or each level of the mipmapped array.
    allocations: SmallVec<AllocationId, 1>,
    /// The shape of the first level. `None` if the object is backed by linear memory.
    pub array_shape: Option<ArrayShape>,
}

impl Sampler {
    /// Iterates over the allocation of each level. An allocation may have been freed.
    pub fn iter_allocations(&self) -> impl Iterator<Item = AllocationId> {
        self.allocations.iter().copied()
    }

    /// Returns a call with the descriptors that the object was created with.
    pub fn to_creation_call(&self) -> Call {
        let is_surface = self.descriptors.len() == 1;
        let id = if is_surface { FunctionId::cuSurfObjectCreate } else { FunctionId::cuTexObjectCreate };
        let args = std::iter::once(Value::Unset).chain(self.descriptors.iter().cloned()).collect();
        Call::new(id.function(), ThreadNumber(0), args)
    }
}

/// The context of a sampler, whether it is a surface, and its number.
pub type SamplerKey = (Option<HandleId>, bool, u64);

impl SamplerId {
    pub fn to_key(self, context: Option<HandleId>) -> SamplerKey {
        (context, self.is_surface, self.number)
    }
}

#[derive(Default)]
pub struct Arrays {
    by_handle: FxHashMap<HandleId, Array>,
    mipmaps: FxHashMap<HandleId, Mipmap>,
    addresses: ArrayAddresses,
    pub samplers: BTreeMap<SamplerKey, Sampler>,
}

impl Arrays {
    pub fn get(&self, handle: Option<HandleId>) -> Option<&Array> {
        self.by_handle.get(&handle?)
    }

    pub fn get_mipmap(&self, handle: Option<HandleId>) -> Option<&Mipmap> {
        self.mipmaps.get(&handle?)
    }

    /// Returns the address at which an emulated texture or surface instruction accesses the live array `allocation`.
    pub fn get_emulated_address(&self, allocation: AllocationId) -> Option<u64> {
        self.addresses.get_address(allocation)
    }

    /// The inverse of [`get_emulated_address`](Self::get_emulated_address), for any byte of an array.
    pub fn resolve_emulated_address(&self, address: u64) -> Option<Address> {
        self.addresses.resolve_address(address)
    }

    /// Returns `None` if the format of `shape` is unsupported.
    fn allocate_array(
        &mut self,
        shape: ArrayShape,
        context: Option<HandleId>,
        memory: &mut Allocations,
    ) -> Option<Array> {
        let allocation = memory.insert(None, shape.get_size().ok()?, MemoryKind::Device, context);
        self.addresses.insert_allocation(allocation);
        Some(Array { shape, allocation, is_borrowed: false })
    }

    /// Adds an array, and its allocation to `memory`. Returns `None` if the format of `shape` is unsupported.
    pub(crate) fn insert(
        &mut self,
        handle: HandleId,
        shape: ArrayShape,
        context: Option<HandleId>,
        memory: &mut Allocations,
    ) -> Option<AllocationId> {
        let array = self.allocate_array(shape, context, memory)?;
        self.by_handle.insert(handle, array);
        Some(array.allocation)
    }

    /// Returns `None` if `change` refers to an unknown object or an unsupported format.
    pub fn apply_mipmap_change(
        &mut self,
        change: MipmapChange,
        context: Option<HandleId>,
        memory: &mut Allocations,
    ) -> Option<()> {
        match change {
            MipmapChange::Create { mipmap, shape, level_count } => {
                let level_count = level_count.clamp(1, shape.count_max_levels().into()) as u32;
                let levels = (0..level_count).map(|level| {
                    let array = self.allocate_array(shape.to_level(level), context, memory)?;
                    Some(MipmapLevel { array: Array { is_borrowed: true, ..array }, handle: None })
                });
                let levels = levels.collect::<Option<_>>()?;
                self.mipmaps.insert(mipmap, Mipmap { levels, is_mapped: false });
            }
            MipmapChange::BindLevel { mipmap, level, array } => {
                let level = self.mipmaps.get_mut(&mipmap)?.levels.get_mut(level as usize)?;
                level.handle = Some(array);
                self.by_handle.insert(array, level.array);
            }
            MipmapChange::Map { mipmap, levels } => {
                let levels = levels.into_iter().map(|handle| {
                    Some(MipmapLevel { array: *self.get(Some(handle))?, handle: Some(handle) })
                });
                let levels = levels.collect::<Option<Vec<_>>>().filter(|levels| !levels.is_empty())?;
                self.mipmaps.insert(mipmap, Mipmap { levels, is_mapped: true });
            }
        }
        Some(())
    }

    /// Removes `handle`, if it is an array or a mipmapped array.
    pub fn remove_handle(&mut self, handle: HandleId) -> ReleasedObjects {
        let mut released = ReleasedObjects::default();
        if let Some(array) = self.by_handle.remove(&handle) {
            for (mipmap_handle, mipmap) in &mut self.mipmaps {
                if let Some(level) = mipmap.levels.iter_mut().find(|level| level.handle == Some(handle)) {
                    level.handle = None;
                    released.handles.extend(mipmap.is_mapped.then_some(*mipmap_handle));
                }
            }
            if !array.is_borrowed {
                released.allocations.push(array.allocation);
            }
        } else if let Some(mipmap) = self.mipmaps.remove(&handle).filter(|mipmap| !mipmap.is_mapped) {
            released.allocations.extend(mipmap.levels.iter().map(|level| level.array.allocation));
            released.handles.extend(mipmap.levels.iter().filter_map(|level| level.handle));
        }
        released.allocations.iter().for_each(|allocation| self.addresses.remove_allocation(*allocation));
        released
    }

    /// Lists the arrays and the mipmapped arrays of `context`.
    pub(crate) fn list_in_context(&self, context: HandleId, memory: &Allocations) -> Vec<HandleId> {
        let is_in_context = |array: &Array| {
            memory.get(array.allocation).is_some_and(|allocation| allocation.context == Some(context))
        };
        let first_levels = self.mipmaps.iter().map(|(handle, mipmap)| (handle, &mipmap.levels[0].array));
        let arrays = self.by_handle.iter().chain(first_levels);
        arrays.filter(|(_, array)| is_in_context(array)).map(|(handle, _)| *handle).collect()
    }

    pub(crate) fn remove_samplers(&mut self, context: HandleId) {
        self.samplers.retain(|(owner, ..), _| *owner != Some(context));
    }

    pub(crate) fn build_sampler(&self, command: &SamplerCommand) -> Result<Sampler, PlanError> {
        let levels = self.get_mipmap(command.array).map_or(&[][..], |mipmap| &mipmap.levels);
        let array = self.get(command.array).or(levels.first().map(|level| &level.array));
        let backing =
            array.map(|array| array.allocation).or(command.allocation).ok_or_else(|| {
                match command.array {
                    Some(_) => PlanError::Unsupported("a texture over an array that another API has created"),
                    None => invalid_value!("the resource is neither a live array nor device memory").into(),
                }
            })?;
        let smaller_levels = levels.iter().skip(1).map(|level| level.array.allocation);
        Ok(Sampler {
            descriptors: command.descriptors.into_iter().flatten().cloned().collect(),
            allocations: std::iter::once(backing).chain(smaller_levels).collect(),
            array_shape: array.map(|array| array.shape),
        })
    }
}
