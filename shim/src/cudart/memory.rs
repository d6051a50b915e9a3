//! Allocation and pointer queries.

use cutape_api::{Status, constants::POINTER_ATTRIBUTE};
use cutape_args::FunctionId;

use super::{
    Result, RuntimeCall,
    arguments::{Out, Ptr},
    driver::get_enum_value,
};
use crate::abi::words;

/// `cudaExtent` or `cudaPos`: a size or a position in bytes, rows and slices.
pub type Extent = [u64; 3];

/// `cudaPitchedPtr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PitchedPtr {
    pub ptr: Ptr,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

#[cfg(test)]
super::signatures::describe_struct!(PitchedPtr { ptr, pitch, width, height });

/// `cudaPointerAttributes` of runtimes 11 and 12.
#[repr(C)]
pub struct PointerAttributes {
    memory_type: i32,
    device: i32,
    device_pointer: Ptr,
    host_pointer: Ptr,
}

#[cfg(test)]
super::signatures::describe_struct!(PointerAttributes { memory_type, device, device_pointer, host_pointer });

/// `cudaPointerAttributes` of runtime 13, without its reserved fields. Its first releases reserve `locality_domain`.
#[repr(C, packed(4))]
pub struct PointerAttributesV13 {
    common: PointerAttributes,
    locality_domain: i32,
}

#[cfg(test)]
super::signatures::describe_struct!(PointerAttributesV13 { common, locality_domain });

/// Unlike the driver, the runtime accepts a `size` of 0, and returns a null pointer.
pub fn allocate_device(call: &RuntimeCall, ptr: Out<Ptr>, size: u64) -> Result {
    ptr.write(Ptr::NULL)?;
    if size == 0 { Ok(()) } else { call.cuMemAlloc_v2(ptr, size) }
}

pub fn allocate_managed(call: &RuntimeCall, ptr: Out<Ptr>, size: u64, flags: u32) -> Result {
    ptr.write(Ptr::NULL)?;
    if size == 0 { Ok(()) } else { call.cuMemAllocManaged(ptr, size, flags) }
}

fn allocate_pitched(call: &RuntimeCall, [width, height, depth]: Extent) -> Result<PitchedPtr> {
    const ELEMENT_SIZE: u32 = 4;
    let (mut memory, row_count) =
        (PitchedPtr { width, height, ..PitchedPtr::default() }, height.saturating_mul(depth));
    if width > 0 && row_count > 0 {
        call.cuMemAllocPitch_v2(&mut memory.ptr, &mut memory.pitch, width, row_count, ELEMENT_SIZE)?;
    }
    Ok(memory)
}

pub fn allocate_2d(call: &RuntimeCall, ptr: Out<Ptr>, pitch: Out<u64>, width: u64, height: u64) -> Result {
    ptr.write(Ptr::NULL).and(pitch.write(0))?;
    let memory = allocate_pitched(call, [width, height, 1])?;
    ptr.write(memory.ptr).and(pitch.write(memory.pitch))
}

pub fn allocate_3d(call: &RuntimeCall, output: Out<PitchedPtr>, extent: Extent) -> Result {
    output.write(PitchedPtr::default())?;
    output.write(allocate_pitched(call, extent)?)
}

pub fn get_pointer_attributes(call: &RuntimeCall, output: Out<PointerAttributes>, ptr: Ptr) -> Result {
    output.write(query_pointer_attributes(call, ptr)?)
}

pub fn get_pointer_attributes_v13(call: &RuntimeCall, output: Out<PointerAttributesV13>, ptr: Ptr) -> Result {
    /// The model localizes no allocation.
    const NOT_LOCALIZED: i32 = -1;
    output.write(PointerAttributesV13 {
        common: query_pointer_attributes(call, ptr)?,
        locality_domain: NOT_LOCALIZED,
    })
}

fn query_pointer_attributes(call: &RuntimeCall, ptr: Ptr) -> Result<PointerAttributes> {
    // These are members of `cudaMemoryType`, and `cudaInvalidDeviceId`.
    const UNREGISTERED: i32 = 0;
    const DEVICE: i32 = 2;
    const MANAGED: i32 = 3;
    const INVALID_DEVICE_ID: i32 = -2;
    let query_attribute = |name: &str| {
        let (mut value, attribute) = (0_i32, get_enum_value(&POINTER_ATTRIBUTE, name));
        // SAFETY: the function accepts any address, and each attribute that is queried below has 4 bytes.
        unsafe { call.call_driver(FunctionId::cuPointerGetAttribute, words![&mut value, attribute, ptr]) }?;
        Result::<_>::Ok(value)
    };
    let memory_type = match query_attribute("MEMORY_TYPE") {
        Err(error) if error.status() == Status::INVALID_VALUE => {
            return Ok(PointerAttributes {
                memory_type: UNREGISTERED,
                device: INVALID_DEVICE_ID,
                device_pointer: Ptr::NULL,
                host_pointer: ptr,
            });
        }
        _ if query_attribute("IS_MANAGED")? != 0 => MANAGED,
        result => result?,
    };
    let (device, host_pointer) =
        (query_attribute("DEVICE_ORDINAL")?, if memory_type == DEVICE { Ptr::NULL } else { ptr });
    Ok(PointerAttributes { memory_type, device, device_pointer: ptr, host_pointer })
}
