//! Device selection, and the primary contexts that the runtime retains on first use.

use std::cell::Cell;

use cutape_api::HandleKind;
use cutape_tracker::{Context, ensure, ensure_valid};
use rustc_hash::FxHashMap;

use super::{
    Result, RuntimeCall,
    arguments::{Out, Ptr},
    errors::INSUFFICIENT_DRIVER,
    with_tracker,
};
use crate::{dispatch::get_current_thread, loader::versions::get_selected_driver_version, session::Session};

/// `cudaDeviceMapHost`. Every context maps host memory, whether or not this flag is set.
const DEVICE_MAP_HOST: u32 = 0x08;

#[derive(Default)]
pub struct ContextState {
    is_driver_initialized: bool,
    /// The primary context of each device. The runtime retains it once, and never releases that reference.
    primary_contexts: FxHashMap<i32, Ptr>,
}

thread_local! {
    /// The thread's device while it has no current context.
    static SELECTED_DEVICE: Cell<i32> = const { Cell::new(0) };
}

/// Returns the raw handle and the state of the calling thread's current context.
fn get_current_context() -> Result<Option<(Ptr, Context)>> {
    with_tracker(|tracker| {
        let id = tracker.contexts.get_current(get_current_thread())?;
        Some((Ptr(tracker.symbols.get_raw_handle(id)?), *tracker.contexts.get(id)?))
    })
}

pub fn get_current_device() -> Result<i32> {
    Ok(get_current_context()?.map_or(SELECTED_DEVICE.get(), |(_, context)| context.device))
}

impl RuntimeCall {
    /// Calls `cuInit`, unless the runtime has already done so.
    pub fn ensure_driver(&self) -> Result {
        // A runtime needs a driver of its own major version or a later one.
        if let Some(version) = get_selected_driver_version() {
            let (driver, runtime) = (version / 1000, self.get_version() as i32);
            ensure!(
                driver >= runtime,
                INSUFFICIENT_DRIVER,
                "the driver is for CUDA {driver}, but the runtime is of CUDA {runtime}"
            );
        }
        let state = &mut Session::get().runtime.lock().contexts;
        if !state.is_driver_initialized {
            self.cuInit(0)?;
            state.is_driver_initialized = true;
        }
        Ok(())
    }

    /// Returns the current context, which may be one that the program created with the driver API. If there is
    /// none, the primary context of the selected device becomes current.
    pub fn ensure_context(&self) -> Result<Ptr> {
        self.ensure_driver()?;
        match get_current_context()? {
            Some((_, Context { is_primary: true, device, .. })) => self.ensure_primary_context(device),
            Some((handle, _)) => Ok(handle),
            None => self.select_device(SELECTED_DEVICE.get()),
        }
    }

    /// Returns the primary context of `device`, which is activated on first use and again after a reset.
    pub fn ensure_primary_context(&self, device: i32) -> Result<Ptr> {
        let primary_contexts = &mut Session::get().runtime.lock().contexts.primary_contexts;
        let mut handle = primary_contexts.get(&device).copied().unwrap_or_default();
        // The handle is stale if a test has rebuilt the model since it was stored.
        let context = with_tracker(|tracker| {
            tracker.contexts.get(tracker.symbols.find_handle_id(HandleKind::Context, handle.0)?).copied()
        })?;
        if !context.is_some_and(|context| context.is_alive) {
            self.cuDevicePrimaryCtxRetain(&mut handle, device)?;
            primary_contexts.insert(device, handle);
            if context.is_some_and(|context| context.reference_count > 0) {
                self.cuDevicePrimaryCtxRelease_v2(device)?;
            }
        }
        Ok(handle)
    }

    /// Makes the primary context of `device` current, and returns it.
    fn select_device(&self, device: i32) -> Result<Ptr> {
        let context = self.ensure_primary_context(device)?;
        self.cuCtxSetCurrent(context)?;
        SELECTED_DEVICE.set(device);
        Ok(context)
    }

    fn set_primary_context_flags(&self, device: i32, flags: u32) -> Result {
        self.cuDevicePrimaryCtxSetFlags_v2(device, flags & !DEVICE_MAP_HOST)
    }
}

pub fn get_device_count(call: &RuntimeCall, count: Out<i32>) -> Result {
    count.write(0)?;
    call.ensure_driver()?;
    call.cuDeviceGetCount(count)
}

pub fn get_device(_: &RuntimeCall, device: Out<i32>) -> Result {
    device.write(get_current_device()?)
}

pub fn set_device(call: &RuntimeCall, device: i32) -> Result {
    call.select_device(device).map(drop)
}

pub fn init_device(call: &RuntimeCall, device: i32, device_flags: u32, flags: u32) -> Result {
    /// `cudaInitDeviceFlagsAreValid`.
    const DEVICE_FLAGS_ARE_VALID: u32 = 1;
    ensure_valid!(flags <= DEVICE_FLAGS_ARE_VALID, "`flags` is {flags:#x}; it must be 0 or 1");
    call.ensure_primary_context(device)?;
    if flags == DEVICE_FLAGS_ARE_VALID {
        call.set_primary_context_flags(device, device_flags)
    } else {
        Ok(())
    }
}

pub fn get_device_flags(call: &RuntimeCall, output: Out<u32>) -> Result {
    let mut flags = 0;
    match get_current_context()? {
        Some((_, Context { is_primary: false, .. })) => call.cuCtxGetFlags(&mut flags),
        _ => call.cuDevicePrimaryCtxGetState(get_current_device()?, &mut flags, &mut 0),
    }?;
    output.write(flags | DEVICE_MAP_HOST)
}

pub fn set_device_flags(call: &RuntimeCall, flags: u32) -> Result {
    call.set_primary_context_flags(get_current_device()?, flags)
}

pub fn reset_device(call: &RuntimeCall) -> Result {
    match get_current_context()? {
        Some((_, Context { is_primary: false, .. })) => {
            call.reject_unsupported("the current context is not a primary context")
        }
        Some((_, context)) => call.cuDevicePrimaryCtxReset_v2(context.device),
        None => call.cuDevicePrimaryCtxReset_v2(SELECTED_DEVICE.get()),
    }
}

pub fn enable_peer_access(call: &RuntimeCall, peer_device: i32, flags: u32) -> Result {
    call.cuCtxEnablePeerAccess(call.ensure_primary_context(peer_device)?, flags)
}

pub fn disable_peer_access(call: &RuntimeCall, peer_device: i32) -> Result {
    call.cuCtxDisablePeerAccess(call.ensure_primary_context(peer_device)?)
}

/// The handle of a device's execution context is that of its primary context.
pub fn get_execution_context(call: &RuntimeCall, context: Out<Ptr>, device: i32) -> Result {
    ensure_valid!(!context.is_null(), "`context` is null");
    context.write(call.ensure_primary_context(device)?)
}

/// Unlike the driver, the runtime does not take a null `context` for the current one.
fn ensure_execution_context(context: Ptr) -> Result<Ptr> {
    ensure_valid!(context != Ptr::NULL, "`context` is null");
    Ok(context)
}

pub fn get_execution_context_device(call: &RuntimeCall, device: Out<i32>, context: Ptr) -> Result {
    call.cuCtxGetDevice_v2(device, ensure_execution_context(context)?)
}

pub fn get_execution_context_id(call: &RuntimeCall, context: Ptr, id: Out<u64>) -> Result {
    call.cuCtxGetId(ensure_execution_context(context)?, id)
}

pub fn synchronize_execution_context(call: &RuntimeCall, context: Ptr) -> Result {
    call.cuCtxSynchronize_v2(ensure_execution_context(context)?)
}

pub fn create_execution_context_stream(
    call: &RuntimeCall,
    stream: Out<Ptr>,
    context: Ptr,
    flags: u32,
    priority: i32,
) -> Result {
    call.cuCtxPushCurrent_v2(ensure_execution_context(context)?)?;
    let result = call.cuStreamCreateWithPriority(stream, flags, priority);
    result.and(call.cuCtxPopCurrent_v2(&mut Ptr::default()))
}
