//! The configuration of the emulated devices.

use std::collections::BTreeMap;

use cutape_api::{EscapedText, constants::DEVICE_ATTRIBUTE};
use serde::{Deserialize, Serialize};

use crate::{DeviceModel, DriverVersion, Injection};

/// Overrides of the device profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceConfig {
    /// Selects a built-in profile. It cannot be combined with a trace.
    #[serde(rename = "device")]
    pub model: Option<DeviceModel>,
    /// The driver of a built-in profile. It cannot be combined with a trace.
    pub driver_version: Option<DriverVersion>,
    #[serde(rename = "gpus")]
    pub gpu_count: Option<usize>,
    pub no_peer_access: bool,
    /// The number of bytes that can be allocated on each device.
    #[serde(rename = "memory")]
    pub memory_size: Option<u64>,
    pub attributes: BTreeMap<String, i32>,
    /// The maximum number of warp instructions that one launch may execute.
    #[serde(rename = "budget")]
    pub instruction_budget: Option<u64>,
    pub faults: Vec<Injection>,
    /// Whether `CUDA_VISIBLE_DEVICES` selects among the devices. The shim sets this for the initial configuration.
    #[serde(skip)]
    pub reads_visible_devices: bool,
}

impl DeviceConfig {
    /// Whether a built-in device or driver is selected explicitly.
    pub fn selects_built_in_profile(&self) -> bool {
        self.model.is_some() || self.driver_version.is_some()
    }

    /// Returns this configuration, with each setting that it lacks taken from `defaults`.
    pub fn with_defaults(&self, defaults: &Self) -> Self {
        Self {
            model: self.model.or(defaults.model),
            driver_version: self.driver_version.or(defaults.driver_version),
            gpu_count: self.gpu_count.or(defaults.gpu_count),
            no_peer_access: self.no_peer_access || defaults.no_peer_access,
            memory_size: self.memory_size.or(defaults.memory_size),
            attributes: defaults.attributes.clone().into_iter().chain(self.attributes.clone()).collect(),
            instruction_budget: self.instruction_budget.or(defaults.instruction_budget),
            faults: [&defaults.faults[..], &self.faults].concat(),
            reads_visible_devices: self.reads_visible_devices,
        }
    }

    /// Converts the `name` of a device attribute, with or without its prefix, to its key in a profile.
    pub fn normalize_attribute_name(name: &str) -> Result<String, String> {
        let short_name = name.strip_prefix(DEVICE_ATTRIBUTE.prefix).unwrap_or(name).to_uppercase();
        match DEVICE_ATTRIBUTE.find_value(&format!("{}{short_name}", DEVICE_ATTRIBUTE.prefix)) {
            Some(_) => Ok(short_name),
            None => Err(format!("`{}` is not a device attribute such as MANAGED_MEMORY", EscapedText(name))),
        }
    }
}
