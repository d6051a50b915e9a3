//! Pointer attributes.

use cutape_api::{Address, MemoryKind, Status, Value, constants::POINTER_ATTRIBUTE};
use cutape_tracker::{Tracker, ensure_valid, invalid_value, reject};

use super::{
    contexts::get_ordinal,
    devices::Devices,
    managed::INVALID_ORDINAL,
    memory::{Heap, resolve_pointer},
    pools::ACCESS_READ_WRITE,
};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{get_enum_name, handlers, set_output, validate_flag_bits},
};

/// `CU_MEMHOSTALLOC_DEVICEMAP`.
const DEVICE_MAP: u64 = 2;
// The values of `CUmemorytype`.
const MEMORY_TYPE_HOST: u32 = 1;
const MEMORY_TYPE_DEVICE: u32 = 2;

handlers! {
    CuMemGetAddressRangeV2, Context => |state, call, _| {
        let (address, allocation) = resolve_pointer(&state.tracker.memory, call.ptr())
            .map_err(|rejection| rejection.with_status(Status::NOT_FOUND))?;
        call.set_base(address.allocation.with_offset(0));
        call.set_size(allocation.size);
        Ok(())
    };
    CuMemHostGetDevicePointerV2, Context => |state, call, _| {
        let (address, allocation) = resolve_pointer(&state.tracker.memory, call.ptr())?;
        validate_flag_bits(call.flags(), 0)?;
        ensure_valid!(allocation.kind.is_host_visible(), "`ptr` is {address}, which is not host memory");
        set_output!(call.set_device_ptr(address))
    };
    CuMemHostGetFlags, Context => |state, call, _| {
        let (address, _) = resolve_pointer(&state.tracker.memory, call.ptr())?;
        let flags = state.heap.get(address.allocation).and_then(|info| info.host_flags.as_deref());
        let flags = flags.ok_or_else(|| invalid_value!("`ptr` is {address}, which is not pinned memory"))?;
        set_output!(call.set_flags(flags | DEVICE_MAP))
    };
    CuPointerGetAttribute, Driver => |state, call, _| {
        let name = get_attribute_name(call.attribute())?;
        let value = get_attribute(&state.tracker, &state.heap, &state.devices, call.ptr(), name)?;
        ensure_valid!(name != "HOST_POINTER" || !value.is_null(), "`ptr` is device memory, with no host pointer");
        set_output!(call.set_value(value))
    };
    // Unlike `cuPointerGetAttribute`, this function accepts a pointer that is in no allocation.
    CuPointerGetAttributes, Driver => |state, call, _| {
        ensure_valid!(!call.attributes().is_empty(), "`attributes` is null or empty");
        let is_allocated = resolve_pointer(&state.tracker.memory, call.ptr()).is_ok();
        let values =
            call.attributes().iter().map(|attribute| match get_attribute_name(attribute.int() as i32)? {
                name if is_allocated => {
                    get_attribute(&state.tracker, &state.heap, &state.devices, call.ptr(), name)
                }
                "HOST_POINTER" => Ok(call.raw_ptr().clone()),
                "DEVICE_ORDINAL" => Ok(INVALID_ORDINAL.into()),
                _ => Ok(Value::Null),
            });
        let values = values.collect::<ModelResult<Value>>()?;
        set_output!(call.set_values(values))
    };
    CuPointerSetAttribute, Driver => |state, call, _| {
        let name = get_attribute_name(call.attribute())?;
        ensure_valid!(name == "SYNC_MEMOPS", "the attribute {name} is read-only");
        ensure_valid!(!call.raw_value().is_null(), "`value` is null");
        let (address, _) = resolve_pointer(&state.tracker.memory, call.ptr())?;
        let reject = || invalid_value!("`ptr` is {address}, which the program did not allocate");
        state.heap.get_mut(address.allocation).ok_or_else(reject)?.has_sync_memops = call.value() != 0;
        Ok(())
    };
}

fn get_attribute_name(attribute: i32) -> ModelResult<&'static str> {
    get_enum_name(&POINTER_ATTRIBUTE, "attribute", attribute)
}

fn get_attribute(
    tracker: &Tracker,
    heap: &Heap,
    devices: &Devices,
    pointer: Option<Address>,
    name: &str,
) -> ModelResult<Value> {
    let (address, allocation) = resolve_pointer(&tracker.memory, pointer)?;
    let (info, kind) = (heap.get(address.allocation), allocation.kind);
    let find_ordinal = || match (info, allocation.context) {
        (Some(info), _) => Ok(info.ordinal),
        (None, None) if kind == MemoryKind::Managed => Ok(0),
        (None, Some(context)) => get_ordinal(&tracker.contexts, context),
        (None, None) => reject!(Status::INVALID_VALUE, "`ptr` is {address}, which belongs to no device"),
    };
    Ok(match name {
        "CONTEXT" => allocation.context.into(),
        "MEMORY_TYPE" if matches!(kind, MemoryKind::Pinned | MemoryKind::Registered) => {
            MEMORY_TYPE_HOST.into()
        }
        "MEMORY_TYPE" => MEMORY_TYPE_DEVICE.into(),
        "DEVICE_POINTER" => address.into(),
        "HOST_POINTER" => kind.is_host_visible().then_some(address).into(),
        "IS_MANAGED" => (kind == MemoryKind::Managed).into(),
        "DEVICE_ORDINAL" => find_ordinal()?.into(),
        "RANGE_START_ADDR" => address.allocation.with_offset(0).into(),
        "RANGE_SIZE" => allocation.size.into(),
        "BUFFER_ID" => address.allocation.0.into(),
        "MEMPOOL_HANDLE" => info.and_then(|info| info.pool).into(),
        "MAPPED" => true.into(),
        _ if info.is_none() => {
            return fail_as_unsupported(&format!(
                "CU_POINTER_ATTRIBUTE_{name} of a variable, a mapping or a graph's memory"
            ));
        }
        "SYNC_MEMOPS" => {
            (kind == MemoryKind::Managed || info.is_some_and(|info| info.has_sync_memops)).into()
        }
        "IS_LEGACY_CUDA_IPC_CAPABLE" => (kind == MemoryKind::Device).into(),
        "IS_GPU_DIRECT_RDMA_CAPABLE" if kind != MemoryKind::Device => false.into(),
        "IS_GPU_DIRECT_RDMA_CAPABLE" => {
            devices.get(find_ordinal()?)?.get_attribute("GPU_DIRECT_RDMA_SUPPORTED").into()
        }
        "ALLOWED_HANDLE_TYPES" => 0.into(),
        "ACCESS_FLAGS" => ACCESS_READ_WRITE.into(),
        _ => return fail_as_unsupported(&format!("the attribute CU_POINTER_ATTRIBUTE_{name}")),
    })
}
