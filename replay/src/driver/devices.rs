//! Initialization, error text and devices.

use cutape_api::{
    Blob, Call, CallSite, Status, ThreadNumber, Value,
    constants::{DEVICE_ATTRIBUTE, DRIVER_STATUS, P2P_ATTRIBUTE},
    proc_address,
};
use cutape_args::{CuDeviceCanAccessPeer, DriverProcAddressQuery, FunctionId};
use cutape_control::{DeviceConfig, DriverVersion, environment::VISIBLE_DEVICES};
use cutape_diagnostics::{Severity, report};
use cutape_trace::{ContextDefaults, Device, Profile};
use cutape_tracker::{Contexts, Rejection, ensure, ensure_valid, invalid_value, reject, rejection};

use super::{contexts::get_current_ordinal, launches::LaunchLimits, state::DriverState};
use crate::{
    error::{ModelError, ModelResult, fail_as_unsupported},
    handler::{accept_call, as_view, get_enum_name, handlers, set_output, validate_flag_bits},
    profile::{BuiltInProfile, DeviceSelection, apply_config, built_in},
};

const PER_THREAD_DEFAULT_STREAM: u64 = 2;

/// The properties of the modeled devices, which do not change after `cuInit`.
pub struct Devices {
    /// All devices. `None` when replaying a trace in which the driver was never initialized.
    machine_profile: Option<Profile>,
    /// The visible devices, by ordinal.
    profile: Option<Profile>,
    /// The position in `machine_profile` of each visible device.
    visible_positions: Vec<usize>,
    /// Indexed by device ordinal.
    launch_limits: Vec<LaunchLimits>,
    /// `None` for a recorded profile.
    pub built_in: Option<BuiltInProfile>,
    /// The driver that the user has selected, if any.
    selected_driver: Option<DriverVersion>,
    reads_visible_devices: bool,
    /// Whether every emulated device can access every other. Otherwise none can.
    has_peer_access: bool,
}

impl Devices {
    /// `profile` is the trace's or the default one. `config` may select another built-in profile instead.
    pub fn new(profile: Option<Profile>, config: &DeviceConfig, has_trace: bool) -> Self {
        let (model, driver) =
            (config.model.unwrap_or_default(), config.driver_version.unwrap_or(DriverVersion::MEASURED));
        let profile = if config.selects_built_in_profile() {
            Some(built_in::create_profile(model, driver))
        } else {
            profile
        };
        let mut devices = Self {
            machine_profile: profile.map(|profile| apply_config(profile, config)),
            profile: None,
            visible_positions: Vec::new(),
            launch_limits: Vec::new(),
            built_in: (!has_trace).then_some(BuiltInProfile { model, driver }),
            selected_driver: config.driver_version,
            reads_visible_devices: config.reads_visible_devices,
            has_peer_access: !config.no_peer_access && built_in::has_peer_access(model),
        };
        // `cuInit` selects again, and reports a failure. It is not called again after a reset.
        _ = devices.select_visible(&devices.read_selection());
        devices
    }

    fn read_selection(&self) -> DeviceSelection {
        if self.reads_visible_devices { DeviceSelection::from_environment() } else { DeviceSelection::All }
    }

    /// Applies `selection`. Fails as `cuInit` does if no device is visible.
    fn select_visible(&mut self, selection: &DeviceSelection) -> Result<(), Rejection> {
        let machine = self.machine_profile.as_ref().ok_or_else(reject_empty_machine)?;
        let positions = selection.select_devices(&machine.devices);
        self.visible_positions = positions.clone().unwrap_or_default();
        let devices =
            Vec::from_iter(self.visible_positions.iter().map(|position| machine.devices[*position].clone()));
        self.launch_limits = devices.iter().map(LaunchLimits::new).collect();
        self.profile = Some(Profile { driver_version: machine.driver_version, devices });
        let status = match positions {
            Ok(positions) if !positions.is_empty() => return Ok(()),
            _ if machine.devices.is_empty() && positions.is_ok() => return Err(reject_empty_machine()),
            Ok(_) => Status::NO_DEVICE,
            Err(status) => status,
        };
        Err(rejection!(
            status,
            "{VISIBLE_DEVICES} selects no valid set of the {} devices",
            machine.devices.len()
        ))
    }

    pub fn get_machine_profile(&self) -> Option<&Profile> {
        self.machine_profile.as_ref()
    }

    /// Returns the ordinal of the device at `position` in the machine's profile, if it is visible.
    pub fn find_ordinal(&self, position: usize) -> Option<i32> {
        self.visible_positions.iter().position(|other| *other == position).map(|ordinal| ordinal as i32)
    }

    /// Returns the first visible device, or else the first hidden one.
    pub fn get_first(&self) -> Option<&Device> {
        self.profile.iter().chain(&self.machine_profile).find_map(|profile| profile.devices.first())
    }

    /// Returns the newest PTX version that the driver compiles. Unless the user has selected the driver, that is
    /// any version with the driver's major number, so that a newer toolkit works with the default device.
    pub fn get_max_ptx_version(&self) -> ModelResult<(u32, u32)> {
        // CUDA 13.0 introduced PTX 9.0, and each earlier major release introduced one major PTX version.
        let major = (self.get_profile()?.driver_version as u32 / 1000).saturating_sub(4);
        Ok(self.selected_driver.map_or((major, u32::MAX), |driver| driver.max_ptx_version))
    }

    pub fn get_profile(&self) -> ModelResult<&Profile> {
        self.profile.as_ref().map_or_else(|| fail_as_unsupported("the recorded program never used a GPU"), Ok)
    }

    pub fn get(&self, ordinal: i32) -> ModelResult<&Device> {
        Ok(self.get_profile()?.devices.get(ordinal as usize).ok_or_else(|| self.reject_ordinal(ordinal))?)
    }

    #[cold]
    fn reject_ordinal(&self, ordinal: i32) -> Rejection {
        let device_count = self.visible_positions.len();
        rejection!(
            Status::INVALID_DEVICE,
            "the device ordinal is {ordinal}, but the device count is {device_count}"
        )
    }

    /// Returns the device of the current context of `thread`.
    pub fn get_current(&self, contexts: &Contexts, thread: ThreadNumber) -> ModelResult<&Device> {
        self.get(get_current_ordinal(contexts, thread)?)
    }

    pub fn get_context_defaults(
        &self,
        contexts: &Contexts,
        thread: ThreadNumber,
    ) -> ModelResult<&ContextDefaults> {
        let defaults = self.get_current(contexts, thread)?.context.as_ref();
        defaults.map_or_else(
            || fail_as_unsupported("the recorded program never had a context on this device"),
            Ok,
        )
    }

    #[inline]
    pub fn get_launch_limits(&self, ordinal: i32) -> ModelResult<&LaunchLimits> {
        Ok(self.launch_limits.get(ordinal as usize).ok_or_else(|| self.reject_ordinal(ordinal))?)
    }

    /// Fails with `NOT_SUPPORTED` if the device's `attribute` is 0.
    pub fn ensure_supported(&self, ordinal: i32, attribute: &str) -> ModelResult {
        let is_supported = self.get(ordinal)?.attributes.get(attribute) != Some(&0);
        ensure!(is_supported, Status::NOT_SUPPORTED, "the attribute {attribute} of device {ordinal} is 0");
        Ok(())
    }

    fn get_attribute(&self, ordinal: i32, attribute: i32) -> ModelResult<i32> {
        let attributes = &self.get(ordinal)?.attributes;
        if let Some(DriverVersion { max_device_attribute, .. }) = self.selected_driver {
            ensure_valid!(
                attribute <= max_device_attribute,
                "`attribute` is {attribute}; the last one of this driver is {max_device_attribute}"
            );
        }
        let value = match DEVICE_ATTRIBUTE.find_short_name(attribute) {
            Some(name) => attributes.get(name),
            None => attributes.get(&attribute.to_string()),
        };
        Ok(*value.ok_or_else(|| {
            invalid_value!("`attribute` is {attribute}, which device {ordinal} does not have")
        })?)
    }

    fn find_by_bus_id(&self, bus_id: &str) -> ModelResult<usize> {
        let address = parse_bus_id(bus_id).ok_or_else(|| {
            invalid_value!("`id` is {bus_id:?}; the format is [domain:]bus:device[.function]")
        })?;
        let is_match = |device: &Device| parse_bus_id(&device.pci_bus_id) == Some(address);
        let ordinal = self.get_profile()?.devices.iter().position(is_match);
        Ok(ordinal
            .ok_or_else(|| rejection!(Status::INVALID_DEVICE, "no device has the bus ID {bus_id:?}"))?)
    }
}

handlers! {
    CuInit, Nothing => |state, call, _| {
        validate_flag_bits(call.flags(), 0)?;
        if !state.is_initialized {
            initialize_driver(state)?;
        }
        ensure!(!state.devices.get_profile()?.devices.is_empty(), Status::NO_DEVICE, "no device is visible");
        Ok(())
    };
    CuDriverGetVersion, Nothing => |state, call, _| {
        set_output!(call.set_version(state.devices.get_profile()?.driver_version))
    };
    CuGetErrorName, Nothing => |_, call, _| {
        let name = DRIVER_STATUS.find_name(call.error());
        set_output!(call.set_text(name))?;
        ensure_valid!(name.is_some(), "`error` is {}, which is not a CUresult", call.error());
        Ok(())
    };
    CuGetErrorString, Nothing => |_, call, _| {
        let message = Status(call.error()).message();
        set_output!(call.set_text(message))?;
        ensure_valid!(message.is_some(), "`error` is {}, which is not a CUresult", call.error());
        Ok(())
    };
    DriverProcAddressQuery, Nothing => |state, call, _| get_proc_address(&state.devices, call);
    CuGetExportTable, Nothing => |_, _, _| Err(ModelError::PrivateInterface.into());
    CuProfilerStart, Context => accept_call;

    CuDeviceGetCount, Driver => |state, call, _| {
        set_output!(call.set_count(state.devices.get_profile()?.devices.len()))
    };
    CuDeviceGet, Driver => |state, call, _| {
        state.devices.get(call.ordinal())?;
        set_output!(call.set_device(call.ordinal()))
    };
    CuDeviceGetName, Driver => |state, call, _| {
        set_output!(call.set_name(&*state.devices.get(call.device())?.name))
    };
    CuDeviceGetUuidV2, Driver => |state, call, _| {
        set_output!(call.set_uuid(Blob::from_plain_bytes(state.devices.get(call.device())?.uuid)))
    };
    CuDeviceTotalMemV2, Driver => |state, call, _| {
        set_output!(call.set_size(state.devices.get(call.device())?.total_memory))
    };
    CuDeviceGetAttribute, Driver => |state, call, _| {
        set_output!(call.set_value(state.devices.get_attribute(call.device(), call.attribute())?))
    };
    CuDeviceComputeCapability, Driver => |state, call, _| {
        let capability = state.devices.get(call.device())?.capability();
        set_output!(call.set_major(capability / 10)).and(set_output!(call.set_minor(capability % 10)))
    };
    CuDeviceGetPciBusId, Driver => |state, call, _| {
        let bus_id = &*state.devices.get(call.device())?.pci_bus_id;
        set_output!(call.set_id(bus_id))?;
        let (len, required_len) = (i64::from(call.len()), bus_id.len() as i64 + 1);
        ensure_valid!(len >= required_len, "`len` is {len}; the bus ID needs {required_len} bytes");
        Ok(())
    };
    CuDeviceGetByPciBusId, Driver => |state, call, _| {
        let bus_id = call.raw_id().text().ok_or_else(|| Rejection::from_null("id"))?;
        let ordinal = state.devices.find_by_bus_id(bus_id)?;
        set_output!(call.set_device(ordinal))
    };
    CuDeviceGetLuid, Driver => |state, call, _| {
        state.devices.get(call.device())?;
        reject!(Status::NOT_SUPPORTED, "a device has a LUID only on Windows")
    };
    // A null `list` is invalid, and cutape has no NvSci library that could create a valid one.
    CuDeviceGetNvSciSyncAttributes, Driver => |_, call, _| {
        ensure!(!call.list().is_null(), Status::INVALID_HANDLE, "`list` is null");
        Err(ModelError::UnsupportedCall.into())
    };
    CuDeviceGetP2pAttribute, Driver => |state, call, site| {
        let (device, peer) = (call.device(), call.peer());
        ensure!(device != peer, Status::INVALID_DEVICE, "`device` and `peer` are both {device}");
        let can_access = query_peer_access(state, device, peer)?;
        state.query_hardware(call, site, |_, call| {
            let name = get_enum_name(&P2P_ATTRIBUTE, "attribute", call.attribute())?;
            let is_always_zero = matches!(name, "PERFORMANCE_RANK" | "ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED");
            set_output!(call.set_value(can_access && !is_always_zero))
        })
    };
    CuDeviceCanAccessPeer, Driver => |state, call, _| {
        set_output!(call.set_can_access(query_peer_access(state, call.device(), call.peer())?))
    };
}

fn reject_empty_machine() -> Rejection {
    rejection!(Status::NO_DEVICE, "the device count is 0")
}

/// Selects the visible devices. A program may set `CUDA_VISIBLE_DEVICES` itself until it calls `cuInit`.
fn initialize_driver(state: &mut DriverState) -> ModelResult {
    let devices = &mut state.devices;
    devices.get_profile()?;
    let selection = devices.read_selection();
    if let Err(rejection) = devices.select_visible(&selection) {
        let message =
            devices.get_machine_profile().and_then(|machine| selection.explain_failure(&machine.devices));
        message.inspect(|message| report(Severity::Warning, message));
        return Err(rejection.into());
    }
    state.tracker.modules.capability = devices.get(0)?.capability();
    state.is_initialized = true;
    Ok(())
}

/// Returns whether `device` can access the memory of `peer`. Under `replay`, the result comes from the trace.
pub fn query_peer_access(state: &mut DriverState, device: i32, peer: i32) -> ModelResult<bool> {
    state.devices.get(device).and(state.devices.get(peer))?;
    if device == peer {
        return Ok(false);
    }
    let function = FunctionId::cuDeviceCanAccessPeer.function();
    let mut call = Call::new(function, ThreadNumber(0), vec![Value::Unset, device.into(), peer.into()]);
    let query: &mut CuDeviceCanAccessPeer = as_view(&mut call);
    state.query_hardware(query, CallSite { number: state.call_count, function }, |state, query| {
        set_output!(query.set_can_access(state.devices.has_peer_access))
    })?;
    Ok(query.can_access() != 0)
}

fn get_proc_address(devices: &Devices, call: &mut DriverProcAddressQuery) -> ModelResult {
    let (version, flags) = (call.version(), call.flags());
    ensure_valid!(
        flags <= PER_THREAD_DEFAULT_STREAM,
        "`flags` is {flags}; the maximum is {PER_THREAD_DEFAULT_STREAM}"
    );
    let driver_version = devices.get_profile()?.driver_version;
    ensure_valid!(
        version <= driver_version,
        "`version` is {version}, which is newer than the driver's, {driver_version}"
    );
    let symbol = call.symbol().ok_or_else(|| Rejection::from_null("symbol"))?.clone();
    let export = proc_address::resolve_symbol(&symbol, version, flags == PER_THREAD_DEFAULT_STREAM);
    set_output!(call.set_function(export.ok().map(|function| function.name)))?;
    // The first version has no `found` parameter, and reports a missing symbol in its status.
    call.set_found(export.err().map_or(0, |reason| reason as u32));
    ensure!(
        export.is_ok() || call.raw_found().is_some(),
        Status::NOT_FOUND,
        "CUDA version {version} has no function {symbol:?}"
    );
    Ok(())
}

/// Returns the domain, bus and device numbers of `[domain:]bus:device[.function]`.
pub fn parse_bus_id(bus_id: &str) -> Option<[u32; 3]> {
    let parts = bus_id.split('.').next()?.split(':').map(|part| u32::from_str_radix(part, 16).ok());
    match parts.collect::<Option<Vec<_>>>()?[..] {
        [domain, bus, device] => Some([domain, bus, device]),
        [bus, device] => Some([0, bus, device]),
        _ => None,
    }
}
