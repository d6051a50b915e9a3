//! Contexts, primary contexts and peer access.

use cutape_api::{HandleId, HandleKind, Status, ThreadNumber, Value, constants::LIMIT};
use cutape_args::DriverContextCreation;
use cutape_trace::ContextDefaults;
use cutape_tracker::{
    Context, Contexts, Rejection, SymbolTable, Tracker, ensure, ensure_valid, invalid_value, rejection,
};
use rustc_hash::FxHashMap;

use super::{
    devices::{Devices, query_peer_access},
    handles::{allocate_handle, create_handle},
};
use crate::{
    error::{ModelResult, fail_as_unsupported},
    handler::{accept_call, get_enum_name, handlers, set_output, validate_flag_bits},
};

const SCHEDULER_FLAGS: u64 = 0x07;
const MAP_HOST: u64 = 0x08;
const ALL_FLAGS: u64 = 0xff;
const API_VERSION: u32 = 3020;
const FOUR_BYTE_BANK_SIZE: u32 = 1;

/// The attributes of contexts that the tracker does not have. A context with no entry has the defaults.
#[derive(Default)]
pub struct ContextSettings {
    by_context: FxHashMap<HandleId, ContextAttributes>,
    /// By device ordinal. The flags of a primary context belong to its device, and outlive the context.
    primary_flags: FxHashMap<i32, u64>,
}

#[derive(Default)]
struct ContextAttributes {
    flags: u64,
    /// A `CUfunc_cache`.
    cache_config: i32,
    has_direct3d: bool,
    /// The limits that the program has set, by the short name of their `CUlimit`.
    limits: FxHashMap<&'static str, u64>,
}

impl ContextSettings {
    /// Stores the handle of a new context in `output`. The arguments must have passed [`validate_creation`].
    pub fn create_context(
        &mut self,
        symbols: &mut SymbolTable,
        output: &mut Value,
        flags: u64,
    ) -> ModelResult<HandleId> {
        let context = create_handle(symbols, output, HandleKind::Context)?;
        self.get_attributes_mut(context).flags = flags;
        Ok(context)
    }

    pub fn remove_destroyed(&mut self, contexts: &Contexts) {
        self.by_context.retain(|context, _| is_alive(contexts, *context));
    }

    pub fn get_cache_config(&self, context: HandleId) -> i32 {
        self.by_context.get(&context).map_or(0, |attributes| attributes.cache_config)
    }

    pub fn has_direct3d(&self, context: HandleId) -> bool {
        self.by_context.get(&context).is_some_and(|attributes| attributes.has_direct3d)
    }

    pub fn enable_direct3d(&mut self, context: HandleId) {
        self.get_attributes_mut(context).has_direct3d = true;
    }

    fn get_attributes_mut(&mut self, context: HandleId) -> &mut ContextAttributes {
        self.by_context.entry(context).or_default()
    }

    fn get_primary_flags(&self, ordinal: i32) -> u64 {
        self.primary_flags.get(&ordinal).copied().unwrap_or(0)
    }

    fn get_flags(&self, contexts: &Contexts, context: HandleId) -> u64 {
        match contexts.get(context) {
            Some(tracked) if tracked.is_primary => self.get_primary_flags(tracked.device) | MAP_HOST,
            _ => self.by_context.get(&context).map_or(0, |attributes| attributes.flags),
        }
    }

    fn set_flags(&mut self, contexts: &Contexts, context: HandleId, flags: u64) -> ModelResult {
        validate_flags(flags, ALL_FLAGS)?;
        match contexts.get(context) {
            Some(tracked) if tracked.is_primary => {
                _ = self.primary_flags.insert(tracked.device, flags & !MAP_HOST)
            }
            _ => self.get_attributes_mut(context).flags = flags & !MAP_HOST,
        }
        Ok(())
    }

    fn get_limit(&self, defaults: &ContextDefaults, context: HandleId, name: &str) -> ModelResult<u64> {
        let default = get_default_limit(defaults, name)?;
        Ok(*self
            .by_context
            .get(&context)
            .and_then(|attributes| attributes.limits.get(name))
            .unwrap_or(&default))
    }

    fn set_limit(
        &mut self,
        defaults: &ContextDefaults,
        context: HandleId,
        name: &'static str,
        value: u64,
    ) -> ModelResult {
        get_default_limit(defaults, name)?;
        let rounded = match name {
            "STACK_SIZE" => value.checked_next_multiple_of(16),
            "PRINTF_FIFO_SIZE" => Some(value.max(512 << 10)),
            "MALLOC_HEAP_SIZE" => value.max(4 << 20).checked_next_multiple_of(64 << 10),
            "DEV_RUNTIME_PENDING_LAUNCH_COUNT" => Some(value),
            _ => return fail_as_unsupported(&format!("setting the limit CU_LIMIT_{name}")),
        };
        let rounded = rounded
            .ok_or_else(|| invalid_value!("`value` is {value}, which overflows when it is rounded up"))?;
        self.get_attributes_mut(context).limits.insert(name, rounded);
        Ok(())
    }
}

handlers! {
    CuDevicePrimaryCtxRetain, Driver => |state, call, _| {
        state.devices.get(call.device())?;
        set_output!(call.set_context(get_primary_handle(&mut state.tracker, call.device())))
    };
    CuDevicePrimaryCtxReleaseV2, Driver => |state, call, _| {
        let primary = find_primary(&state.devices, &state.tracker.contexts, call.device())?;
        ensure!(
            primary.is_some_and(|context| context.reference_count > 0),
            Status::INVALID_CONTEXT,
            "the reference count of the primary context of device {} is 0",
            call.device()
        );
        Ok(())
    };
    CuDevicePrimaryCtxResetV2, Driver => |state, call, _| state.devices.get(call.device()).map(drop);
    CuDevicePrimaryCtxSetFlagsV2, Driver => |state, call, _| {
        state.devices.get(call.device())?;
        validate_flags(call.flags(), ALL_FLAGS & !MAP_HOST)?;
        state.context_settings.primary_flags.insert(call.device(), call.flags());
        Ok(())
    };
    CuDevicePrimaryCtxGetState, Driver => |state, call, _| {
        let primary = find_primary(&state.devices, &state.tracker.contexts, call.device())?;
        let flags = state.context_settings.get_primary_flags(call.device());
        let is_active = primary.is_some_and(|context| context.is_alive);
        set_output!(call.set_flags(flags)).and(set_output!(call.set_active(is_active)))
    };

    DriverContextCreation, Device => |state, call, _| {
        let flags = call.flags();
        validate_creation(&state.devices, call.device(), flags)?;
        ensure_no_extensions(call)?;
        state.context_settings.create_context(&mut state.tracker.symbols, call.context_mut(), flags).map(drop)
    };
    CuCtxDestroyV2 | CuCtxDetach, Driver => |state, call, _| {
        ensure_valid!(!call.raw_context().is_null(), "`context` is null");
        let handle = require_context(call.context())?;
        let context = get_context(&state.tracker.contexts, handle)?;
        ensure!(!context.is_primary, Status::INVALID_CONTEXT, "{handle} is a primary context; release it instead");
        ensure!(context.is_alive, Status::CONTEXT_IS_DESTROYED, "{handle} is already destroyed");
        Ok(())
    };
    CuCtxAttach, Context => |state, call, _| {
        validate_flag_bits(call.flags(), 0)?;
        set_output!(call.set_context(state.tracker.contexts.get_usable(call.thread)?))
    };
    CuCtxPushCurrentV2, Driver => |_, call, _| {
        ensure_valid!(!call.raw_context().is_null(), "`context` is null");
        require_context(call.context()).map(drop)
    };
    CuCtxPopCurrentV2, Driver => |state, call, _| {
        call.set_context(resolve_context(&state.tracker.contexts, &Value::Null, call.thread)?);
        Ok(())
    };
    CuCtxSetCurrent, Driver => |_, call, _| {
        let is_unknown = matches!(call.raw_context(), Value::Unknown(_));
        ensure!(!is_unknown, Status::INVALID_CONTEXT, "`context` is not the handle of a context");
        Ok(())
    };
    CuCtxGetCurrent, Driver => |state, call, _| {
        set_output!(call.set_context(state.tracker.contexts.get_current(call.thread)))
    };

    CuCtxGetDevice, Driver => |state, call, _| {
        let context = resolve_context(&state.tracker.contexts, &Value::Null, call.thread)?;
        set_output!(call.set_device(get_ordinal(&state.tracker.contexts, context)?))
    };
    CuCtxGetDeviceV2, Driver => |state, call, _| {
        let context = resolve_context(&state.tracker.contexts, call.raw_context(), call.thread)?;
        set_output!(call.set_device(get_ordinal(&state.tracker.contexts, context)?))
    };
    CuCtxGetApiVersion, Driver => |state, call, _| {
        let output_result = set_output!(call.set_version(API_VERSION));
        resolve_context(&state.tracker.contexts, call.raw_context(), call.thread)?;
        output_result
    };
    CuCtxGetId, Driver => |state, call, _| {
        let context = resolve_context(&state.tracker.contexts, call.raw_context(), call.thread)?;
        set_output!(call.set_id(context.number))
    };
    CuCtxGetFlags, Context => |state, call, _| {
        let contexts = &state.tracker.contexts;
        set_output!(
            call.set_flags(state.context_settings.get_flags(contexts, contexts.get_usable(call.thread)?)),
        )
    };
    CuCtxSetFlags, Context => |state, call, _| {
        let contexts = &state.tracker.contexts;
        state.context_settings.set_flags(contexts, contexts.get_usable(call.thread)?, call.flags())
    };
    CuCtxGetLimit, Context => |state, call, _| {
        let name = get_enum_name(&LIMIT, "limit", call.limit())?;
        let defaults = state.devices.get_context_defaults(&state.tracker.contexts, call.thread)?;
        let context = state.tracker.contexts.get_usable(call.thread)?;
        set_output!(call.set_value(state.context_settings.get_limit(defaults, context, name)?))
    };
    CuCtxSetLimit, Context => |state, call, _| {
        let name = get_enum_name(&LIMIT, "limit", call.limit())?;
        let defaults = state.devices.get_context_defaults(&state.tracker.contexts, call.thread)?;
        let context = state.tracker.contexts.get_usable(call.thread)?;
        let heap = state.tracker.modules.get_heap(Some(context)).filter(|heap| state.tracker.memory.get(*heap).is_some());
        ensure_valid!(
            name != "MALLOC_HEAP_SIZE" || !heap.is_some_and(|heap| state.backend.executor.heap.has_arena(heap.0)),
            "the heap size cannot change after a kernel has called `malloc`"
        );
        state.context_settings.set_limit(defaults, context, name, call.value())
    };
    CuCtxGetCacheConfig, Context => |state, call, _| {
        let context = state.tracker.contexts.get_usable(call.thread)?;
        set_output!(call.set_config(state.context_settings.get_cache_config(context)))
    };
    CuCtxSetCacheConfig, Context => |state, call, _| {
        validate_cache_config(call.config())?;
        let context = state.tracker.contexts.get_usable(call.thread)?;
        state.context_settings.get_attributes_mut(context).cache_config = call.config();
        Ok(())
    };
    // Since Maxwell, a bank is four bytes wide whichever size the program sets.
    CuCtxGetSharedMemConfig, Context => |_, call, _| set_output!(call.set_config(FOUR_BYTE_BANK_SIZE));
    CuCtxSetSharedMemConfig, Context => |_, call, _| validate_bank_config(call.config());
    CuCtxGetStreamPriorityRange, Context => |state, call, _| {
        let defaults = state.devices.get_context_defaults(&state.tracker.contexts, call.thread)?;
        call.set_least(defaults.least_priority);
        call.set_greatest(defaults.greatest_priority);
        Ok(())
    };
    CuCtxResetPersistingL2Cache, Context => accept_call;

    CuCtxEnablePeerAccess, Context => |state, call, _| {
        validate_flag_bits(call.flags(), 0)?;
        let (contexts, peer) = (&state.tracker.contexts, require_context(call.peer())?);
        let is_enabled = is_peer_enabled(contexts, contexts.get_usable(call.thread)?, peer);
        let (ordinal, peer_ordinal) =
            (get_current_ordinal(contexts, call.thread)?, get_ordinal(contexts, peer)?);
        ensure!(
            query_peer_access(state, ordinal, peer_ordinal)?,
            Status::PEER_ACCESS_UNSUPPORTED,
            "device {ordinal} cannot have peer access to device {peer_ordinal}"
        );
        ensure!(!is_enabled, Status::PEER_ACCESS_ALREADY_ENABLED, "the current context already has access to {peer}");
        Ok(())
    };
    CuCtxDisablePeerAccess, Context => |state, call, _| {
        let (contexts, peer) = (&state.tracker.contexts, require_context(call.peer())?);
        let is_enabled = is_peer_enabled(contexts, contexts.get_usable(call.thread)?, peer);
        ensure!(is_enabled, Status::PEER_ACCESS_NOT_ENABLED, "the current context has no access to {peer}");
        Ok(())
    };
}

pub fn is_alive(contexts: &Contexts, context: HandleId) -> bool {
    contexts.get(context).is_some_and(|context| context.is_alive)
}

/// Returns the ordinal of the device of `context`.
#[inline]
pub fn get_ordinal(contexts: &Contexts, context: HandleId) -> ModelResult<i32> {
    Ok(get_context(contexts, context)?.device)
}

#[inline]
fn get_context(contexts: &Contexts, context: HandleId) -> ModelResult<&Context> {
    Ok(contexts.get(context).ok_or_else(|| reject_context(Some(context)))?)
}

/// Fails with `INVALID_CONTEXT` if the argument `context` has no ID.
pub fn require_context(context: Option<HandleId>) -> ModelResult<HandleId> {
    Ok(context.ok_or_else(|| reject_context(None))?)
}

fn reject_context(context: Option<HandleId>) -> Rejection {
    Rejection::from_handle("context", context).with_status(Status::INVALID_CONTEXT)
}

fn get_default_limit(defaults: &ContextDefaults, name: &str) -> ModelResult<u64> {
    let reject = || rejection!(Status::UNSUPPORTED_LIMIT, "the device does not have CU_LIMIT_{name}");
    Ok(*defaults.limits.get(name).ok_or_else(reject)?)
}

/// Returns the ordinal of the device of the current context of `thread`.
pub fn get_current_ordinal(contexts: &Contexts, thread: ThreadNumber) -> ModelResult<i32> {
    get_ordinal(contexts, contexts.get_usable(thread)?)
}

/// Returns the handle of the primary context of a device. The handle stays the same after a release or a reset.
pub fn get_primary_handle(tracker: &mut Tracker, ordinal: i32) -> HandleId {
    let existing = tracker.contexts.get_primary(ordinal).map(|(handle, _)| handle);
    existing.unwrap_or_else(|| allocate_handle(&mut tracker.symbols, HandleKind::Context))
}

pub fn validate_creation(devices: &Devices, ordinal: i32, flags: u64) -> ModelResult {
    devices.get(ordinal)?;
    validate_flags(flags, ALL_FLAGS)
}

/// Fails unless `config` is a `CUfunc_cache`.
pub fn validate_cache_config(config: i32) -> ModelResult {
    ensure_valid!((0..=3).contains(&config), "the cache configuration is {config}; the range is 0..=3");
    Ok(())
}

/// Fails unless `config` is a `CUsharedconfig`.
pub fn validate_bank_config(config: i32) -> ModelResult {
    ensure_valid!((0..=2).contains(&config), "the bank configuration is {config}; the range is 0..=2");
    Ok(())
}

fn validate_flags(flags: u64, allowed_flags: u64) -> ModelResult {
    validate_flag_bits(flags, allowed_flags)?;
    ensure_valid!(
        (flags & SCHEDULER_FLAGS).count_ones() <= 1,
        "`flags` is {flags:#x}, which has more than one CU_CTX_SCHED_* bit"
    );
    Ok(())
}

fn ensure_no_extensions(call: &DriverContextCreation) -> ModelResult {
    let has_extension = match call.params() {
        Some(params) => params.count() != 0 || !params.graphics().is_null(),
        None => call.count().is_some_and(|affinity_count| affinity_count != 0),
    };
    if has_extension {
        fail_as_unsupported("a context with execution affinity or shared graphics")
    } else {
        Ok(())
    }
}

fn find_primary<'a>(
    devices: &Devices,
    contexts: &'a Contexts,
    ordinal: i32,
) -> ModelResult<Option<&'a Context>> {
    devices.get(ordinal)?;
    Ok(contexts.get_primary(ordinal).map(|(_, context)| context))
}

/// Returns the context in `argument`, or the current context of `thread` if `argument` is null.
fn resolve_context(contexts: &Contexts, argument: &Value, thread: ThreadNumber) -> ModelResult<HandleId> {
    if argument.is_null() {
        Ok(contexts.require_current(thread)?)
    } else {
        require_context(argument.handle())
    }
}

fn is_peer_enabled(contexts: &Contexts, context: HandleId, peer: HandleId) -> bool {
    contexts.peer_links().any(|link| link == (context, peer))
}
