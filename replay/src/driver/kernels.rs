//! The attributes and parameters of kernels.

use cutape_api::{AttributeLookup, HandleId, Status, ThreadNumber, Value, constants::FUNCTION_ATTRIBUTE};
use cutape_args::FunctionId;
use cutape_ptx::{Image, Kernel};
use cutape_trace::Device;
use cutape_tracker::{LaunchConfig, Modules, Rejection, Tracker, ensure_valid, invalid_value, reject};

use super::{
    contexts::{get_current_ordinal, validate_bank_config, validate_cache_config},
    devices::Devices,
    launches::clusters::{derive_cluster_attribute, validate_cluster_setting},
    modules::{
        get_kernel_handle,
        registers::{find_register_count, get_max_register_count, get_max_thread_count},
    },
    state::DriverState,
};
use crate::{
    error::{ModelError, ModelResult},
    handler::{get_enum_name, handlers, set_output},
    recorded::look_up_recorded,
};

const MAX_DYNAMIC_SHARED_SIZE: &str = "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES";
const NUM_REGS: &str = "CU_FUNC_ATTRIBUTE_NUM_REGS";
const MAX_THREADS_PER_BLOCK: &str = "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK";
pub const PREFERRED_CARVEOUT: &str = "CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT";

handlers! {
    DriverKernelAttributeGetter, Device => |state, call, site| {
        get_metadata(&state.tracker.modules, call.function())?;
        let name = FUNCTION_ATTRIBUTE
            .find_name(call.attribute())
            .ok_or_else(|| invalid_value!("`attribute` is {}, which is not a function attribute", call.attribute()))?;
        if state.find_recorded_results(call)?.is_empty() {
            let harmless_count = match name {
                NUM_REGS => 0,
                MAX_THREADS_PER_BLOCK => get_max_register_count(state.get_current_device(call)?.get_attribute("MAX_THREADS_PER_BLOCK")),
                _ => u32::MAX,
            };
            let register_count = match harmless_count {
                u32::MAX => None,
                _ => find_register_count(state, call.function(), harmless_count, call.thread, site)?,
            };
            let kernel = KernelView::new(&state.tracker, &state.devices, call.function(), call.thread)?;
            if let Some(value) = kernel.with_register_count(register_count).derive_attribute(name, state.backend.executes_kernels)? {
                return set_output!(call.set_value(value));
            }
            require_ptx(state, call.function())?;
        }
        look_up_recorded(state, call, site)
    };
    DriverKernelAttributeSetter, Context => |state, call, site| {
        let kernel = KernelView::new(&state.tracker, &state.devices, call.function(), call.thread)?;
        let value = call.value();
        match get_enum_name(&FUNCTION_ATTRIBUTE, "attribute", call.attribute())? {
            "MAX_DYNAMIC_SHARED_SIZE_BYTES" => {
                let static_size = kernel.get_static_shared_size();
                let max_size = kernel.get_device()?.get_attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN");
                ensure_valid!(
                    (value as u64).saturating_add(static_size) <= max_size,
                    "`value` is {value} and the kernel has {static_size} static bytes; the limit of their sum is {max_size}"
                );
                Ok(())
            }
            "PREFERRED_SHARED_MEMORY_CARVEOUT" => {
                ensure_valid!((-1..=100).contains(&value), "`value` is {value}; a carveout's range is -1..=100");
                Ok(())
            }
            name if name.contains("CLUSTER") && kernel.has_ptx() => validate_cluster_setting(&kernel, name, value),
            name if name.contains("CLUSTER") => look_up_recorded(state, call, site),
            name => reject!(Status::INVALID_VALUE, "the attribute {name} is read-only"),
        }
    };
    CuFuncSetCacheConfig | CuKernelSetCacheConfig, Device => |state, call, _| {
        get_kernel_handle(&state.tracker.modules, call.function())?;
        validate_cache_config(call.cache())
    };
    CuFuncSetSharedMemConfig, Device => |state, call, _| {
        get_kernel_handle(&state.tracker.modules, call.function())?;
        validate_bank_config(call.banks())
    };
    CuFuncGetParamInfo, Device => |state, call, site| {
        let function = call.function();
        let has_params = get_metadata(&state.tracker.modules, function)?.params.is_some();
        if !has_params && state.find_recorded_results(call)?.is_empty() {
            load_params(state, function, call.thread)?;
        }
        let Some(params) = &get_metadata(&state.tracker.modules, function)?.params else {
            return look_up_recorded(state, call, site);
        };
        let param = params.get(call.index() as usize).ok_or_else(|| {
            invalid_value!("`index` is {}, but the kernel's parameter count is {}", call.index(), params.len())
        })?;
        call.set_size(param.size);
        set_output!(call.set_offset(param.offset))
    };
    CuFuncGetParamCount, Device => |state, call, site| {
        let function = call.function();
        if state.find_recorded_results(call)?.is_empty() {
            load_params(state, function, call.thread)?;
        }
        match &get_metadata(&state.tracker.modules, function)?.params {
            Some(params) => set_output!(call.set_count(params.len())),
            None => look_up_recorded(state, call, site),
        }
    };
}

#[inline]
fn get_metadata(modules: &Modules, function: Option<HandleId>) -> ModelResult<&Kernel> {
    Ok(function
        .and_then(|function| modules.get_kernel(function))
        .ok_or_else(|| Rejection::from_handle("kernel", function))?)
}

/// Fails under `emulate` if `function` has only machine code, with the build option that adds its PTX. A call that
/// has no other source for its result uses this, so that its error names the cause.
pub fn require_ptx(state: &DriverState, function: Option<HandleId>) -> ModelResult {
    let modules = &state.tracker.modules;
    let kernel = get_kernel_handle(modules, function)?;
    let image = kernel.module.and_then(|module| modules.get_module(module)?.image.as_deref());
    match image.and_then(Image::get_missing_ptx).filter(|_| state.backend.executes_kernels) {
        Some(reason) => {
            Err(ModelError::NotComputable(format!("kernel {:?}", kernel.name), reason.to_string()).into())
        }
        None => Ok(()),
    }
}

/// Commits the parameter layout of a kernel with no PTX. Only a recording or a kernel mock has that layout.
pub fn load_params(state: &mut DriverState, function: Option<HandleId>, thread: ThreadNumber) -> ModelResult {
    let kernel = get_metadata(&state.tracker.modules, function)?;
    if kernel.params.is_some() {
        return Ok(());
    }
    let params = state.backend.provider.get_kernel_params(&mut state.backend, kernel);
    let params = params.map_err(|failure| require_ptx(state, function).err().unwrap_or(failure))?;
    let args = vec![function.into(), kernel.name.as_str().into(), params];
    state.commit_internal_call(FunctionId::kernel_described, thread, args)
}

/// A kernel, with its attributes on the device of one thread's current context.
pub struct KernelView<'a> {
    pub metadata: &'a Kernel,
    /// The registers per thread, if they are known and were asked for.
    register_count: Option<u32>,
    function: HandleId,
    thread: ThreadNumber,
    tracker: &'a Tracker,
    devices: &'a Devices,
}

impl<'a> KernelView<'a> {
    /// Fails with `INVALID_HANDLE` unless `function` is a live kernel.
    #[inline]
    pub fn new(
        tracker: &'a Tracker,
        devices: &'a Devices,
        function: Option<HandleId>,
        thread: ThreadNumber,
    ) -> ModelResult<Self> {
        let function = function.ok_or_else(|| Rejection::from_handle("kernel", None))?;
        Ok(Self {
            metadata: get_metadata(&tracker.modules, Some(function))?,
            register_count: None,
            function,
            thread,
            tracker,
            devices,
        })
    }

    pub fn with_register_count(self, register_count: Option<u32>) -> Self {
        Self { register_count, ..self }
    }

    /// Returns the number of this kernel's threads for which one multiprocessor has registers.
    pub fn get_register_thread_limit(&self) -> u64 {
        self.register_count.map_or(u64::MAX, get_max_thread_count)
    }

    /// Tests `static_shared_size`, which is known only for a kernel that has PTX.
    #[inline]
    pub fn has_ptx(&self) -> bool {
        self.metadata.static_shared_size.is_some()
    }

    pub fn get_context(&self) -> ModelResult<HandleId> {
        Ok(self.tracker.contexts.get_usable(self.thread)?)
    }

    pub fn get_device(&self) -> ModelResult<&'a Device> {
        self.devices.get_current(&self.tracker.contexts, self.thread)
    }

    /// Returns the value that the program has set for `label`, which is the name of an attribute or of a parameter.
    pub fn get_setting(&self, label: &str) -> Option<u64> {
        let value =
            self.tracker.descriptors.get_attribute(self.tracker.modules.canonicalize(self.function), label);
        value.filter(|value| **value != Value::Unset).map(Value::int)
    }

    #[inline]
    pub fn get_required_cluster(&self) -> Option<[u32; 3]> {
        LaunchConfig::get_required_cluster(
            self.metadata,
            &self.tracker.descriptors,
            self.tracker.modules.canonicalize(self.function),
        )
    }

    pub fn get_static_shared_size(&self) -> u64 {
        self.metadata.static_shared_size.unwrap_or(0)
    }

    pub fn get_max_dynamic_shared_size(&self) -> ModelResult<u64> {
        let (device, static_size) = (self.get_device()?, self.get_static_shared_size());
        // A kernel whose static size exceeds the default limit has opted in to the higher one.
        let default =
            device.get_attribute("MAX_SHARED_MEMORY_PER_BLOCK").checked_sub(static_size).unwrap_or_else(
                || device.get_attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN").saturating_sub(static_size),
            );
        Ok(self.get_setting(MAX_DYNAMIC_SHARED_SIZE).unwrap_or(default))
    }

    pub fn get_max_block_size(&self) -> ModelResult<u64> {
        let ordinal = get_current_ordinal(&self.tracker.contexts, self.thread)?;
        Ok(self
            .devices
            .get_launch_limits(ordinal)?
            .get_max_block_size(self.metadata)
            .min(self.get_register_thread_limit()))
    }

    fn get_image(&self) -> Option<&'a Image> {
        let modules = &self.tracker.modules;
        modules.get_module(modules.get_kernel_handle(self.function)?.module?)?.image.as_deref()
    }

    /// Returns the attribute `name` if it follows from the PTX or from a setting. Most attributes come from NVIDIA's
    /// assembler, and need a recording.
    fn derive_attribute(&self, name: &str, executes_kernels: bool) -> ModelResult<Option<u64>> {
        let is_emulated = executes_kernels && self.has_ptx();
        Ok(match name {
            MAX_DYNAMIC_SHARED_SIZE if self.has_ptx() => Some(self.get_max_dynamic_shared_size()?),
            "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES" => self.metadata.static_shared_size,
            "CU_FUNC_ATTRIBUTE_PTX_VERSION" => self.get_image().and_then(Image::ptx_target).map(Into::into),
            _ if name.contains("CLUSTER") && self.has_ptx() => Some(derive_cluster_attribute(self, name)),
            NUM_REGS if self.register_count.is_some() => self.register_count.map(Into::into),
            _ if !is_emulated => self.get_setting(name),
            // The emulated device has no cache, and never spills.
            MAX_THREADS_PER_BLOCK => Some(self.get_max_block_size()?),
            "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES" => self.metadata.local_size,
            NUM_REGS | "CU_FUNC_ATTRIBUTE_CACHE_MODE_CA" => Some(0),
            "CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES" => self.get_image().map(|image| {
                image
                    .variables()
                    .iter()
                    .filter(|variable| variable.is_constant)
                    .map(|variable| variable.size)
                    .sum()
            }),
            "CU_FUNC_ATTRIBUTE_BINARY_VERSION" => Some(self.tracker.modules.capability.into()),
            PREFERRED_CARVEOUT => self.get_setting(name).or(Some(-1_i64 as u64)),
            _ => self.get_setting(name),
        })
    }
}
