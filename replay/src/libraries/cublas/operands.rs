//! Interprets pointer and scalar arguments according to the settings of a cuBLAS handle.

use cutape_api::{AttributeLookup, HandleId, Value};
use cutape_args::FunctionId;
use cutape_blas::{Element, Scalar};
use cutape_tracker::{Tracker, ensure, rejection};

use super::{INVALID_VALUE, get_handle};
use crate::{driver::state::DriverState, error::ModelResult, libraries::get_raw_address};

const POINTER_MODE_DEVICE: u64 = 1;

#[derive(Clone, Copy)]
pub struct OperandReader<'a> {
    pub tracker: &'a Tracker,
    handle: HandleId,
    /// Whether scalar arguments are device pointers.
    pub are_scalars_on_device: bool,
    /// In a grouped call, the index of the group to read from each per-group array. Otherwise 0.
    pub group: usize,
}

impl<'a> OperandReader<'a> {
    pub fn new(state: &'a DriverState, handle: Option<HandleId>) -> ModelResult<Self> {
        let reader = Self {
            tracker: &state.tracker,
            handle: get_handle(handle)?,
            are_scalars_on_device: false,
            group: 0,
        };
        let pointer_mode = reader.get_setting(FunctionId::cublasSetPointerMode_v2);
        Ok(Self { are_scalars_on_device: pointer_mode == POINTER_MODE_DEVICE, ..reader })
    }

    /// The value that `setter` last stored in the handle, or 0. The tracker labels it with the parameter's name.
    pub fn get_setting(&self, setter: FunctionId) -> u64 {
        let param = setter.function().params().last();
        param
            .and_then(|param| self.tracker.descriptors.get_attribute(self.handle, param.name))
            .map_or(0, Value::int)
    }

    /// An integer argument, or the current group's element if `argument` is a per-group array.
    pub fn get_integer(&self, argument: &Value) -> i64 {
        argument.list().get(self.group).unwrap_or(argument).int() as i64
    }

    pub fn get_address(&self, pointer: &Value) -> u64 {
        get_raw_address(&self.tracker.symbols, pointer)
    }

    /// Reads a scalar argument of type `element`. `name` labels it in diagnostics.
    pub fn get_scalar(&self, name: &'static str, argument: &Value, element: Element) -> ModelResult<Scalar> {
        ensure!(!argument.is_null(), INVALID_VALUE, "`{name}` is null");
        if self.are_scalars_on_device {
            return Ok(Scalar::InMemory { name, address: self.get_address(argument), element });
        }
        // The bits of a double may have been decoded as an address.
        let bits = if argument.address().is_some() { self.get_address(argument) } else { argument.int() }
            .to_le_bytes();
        let bytes = argument.blob().and_then(|blob| blob.bytes.as_deref()).unwrap_or(&bits);
        let element_bytes = bytes
            .chunks(element.size() as usize)
            .nth(self.group)
            .ok_or_else(|| rejection!(INVALID_VALUE, "`{name}` has no element for group {}", self.group))?;
        Ok(Scalar::Immediate(element.decode_to_f64(element_bytes)[0]))
    }
}
