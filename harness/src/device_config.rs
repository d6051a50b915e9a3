//! The configuration of the emulated devices.

use std::env;

use cutape_control::{
    DeviceConfig,
    environment::{self, MAX_GPUS},
};

use crate::runner::wrapper;

pub(crate) const PROFILE_CONFLICT: &str =
    "`profile` uses the recorded device, and cannot be combined with device or driver_version";

/// Overrides for the test's device profile, which is an H200 unless the test sets `device` or `profile`.
#[derive(Clone, Default, PartialEq)]
#[must_use]
pub struct Machine(pub(crate) DeviceConfig);

impl Machine {
    /// Selects the GPU. The properties of `h200` and `h100` are measured; those of `t4`, `a100`, `l4` and `rtx4090`
    /// are published, not measured.
    #[track_caller]
    pub fn device(mut self, name: &str) -> Self {
        self.0.model = Some(expect_valid(name.parse()));
        self
    }

    /// Selects the driver by its CUDA version, such as `12.4`, or by its branch, such as `550`.
    #[track_caller]
    pub fn driver_version(mut self, version: &str) -> Self {
        self.0.driver_version = Some(expect_valid(version.parse()));
        self
    }

    #[track_caller]
    pub fn gpus(mut self, count: usize) -> Self {
        assert!(count <= MAX_GPUS, "Machine::gpus: `count` must be at most {MAX_GPUS}, not {count}");
        self.0.gpu_count = Some(count);
        self
    }

    /// Sets the number of bytes that each GPU can allocate. Each allocation is rounded up to a multiple of
    /// 512 bytes.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.0.memory_size = Some(bytes);
        self
    }

    /// Removes a capability, named by its device attribute: `MEMORY_POOLS_SUPPORTED`, `MANAGED_MEMORY`,
    /// `HOST_REGISTER_SUPPORTED` and `COOPERATIVE_LAUNCH` also make their calls fail.
    #[track_caller]
    pub fn without(self, capability: &str) -> Self {
        self.attribute(capability, 0)
    }

    /// Sets a device attribute, such as `MULTIPROCESSOR_COUNT`.
    #[track_caller]
    pub fn attribute(mut self, name: &str, value: i32) -> Self {
        self.0.attributes.insert(expect_valid(DeviceConfig::normalize_attribute_name(name)), value);
        self
    }

    /// Sets the number of warp instructions after which a kernel is reported as hung.
    pub fn budget(mut self, instructions: u64) -> Self {
        self.0.instruction_budget = Some(instructions);
        self
    }
}

impl Machine {
    /// Returns the configuration for a case of the running test. The defaults are the test's device and driver, and the
    /// options of a wrapper.
    #[track_caller]
    pub(crate) fn get_case_config(&self) -> DeviceConfig {
        let has_profile = env::var_os(environment::TRACE).is_some();
        assert!(!(has_profile && self.0.selects_built_in_profile()), "{PROFILE_CONFLICT}");
        let [test_config, wrapper_config] = [environment::DEVICE_CONFIG, wrapper::CONFIG_VARIABLE]
            .map(|name| wrapper::read_device_config(name).unwrap_or_default());
        let DeviceConfig { model, driver_version, .. } = test_config;
        self.0.with_defaults(&DeviceConfig { model, driver_version, ..wrapper_config })
    }
}

#[track_caller]
fn expect_valid<T>(parsed: Result<T, String>) -> T {
    match parsed {
        Ok(value) => value,
        Err(message) => panic!("{message}"),
    }
}

/// Prints the expression that builds this value, so that a shrunk proptest failure can be pasted into a test.
impl std::fmt::Debug for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Machine::default()")?;
        self.0.model.iter().try_for_each(|model| write!(f, ".device(\"{model}\")"))?;
        self.0.driver_version.iter().try_for_each(|version| write!(f, ".driver_version(\"{version}\")"))?;
        let settings = [
            ("gpus", self.0.gpu_count.map(|gpus| gpus as u64)),
            ("memory", self.0.memory_size),
            ("budget", self.0.instruction_budget),
        ];
        settings
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .try_for_each(|(name, value)| write!(f, ".{name}({value})"))?;
        self.0.attributes.iter().try_for_each(|(name, value)| write!(f, ".attribute({name:?}, {value})"))
    }
}
