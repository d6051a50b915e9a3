//! cuBLASLt's descriptors. Setting an attribute checks only its size; the tracker stores the value.

use cutape_api::{
    AttributeLookup, Enum, HandleId, HandleKind, Value,
    constants::{LAYOUT_ATTRIBUTE, MATMUL_ATTRIBUTE, PREFERENCE_ATTRIBUTE},
};
use cutape_args::{CublasLtAttributeGetter, CublasLtAttributeSetter};
use cutape_tracker::{Rejection, Tracker, ensure, rejection};

use crate::{
    driver::state::DriverState,
    error::ModelResult,
    libraries::{cublas::INVALID_VALUE, get_raw_address},
};

/// The value of an attribute that has not been set.
enum DefaultValue {
    Constant(i64),
    /// The tracker's label for an argument of the call that created the descriptor.
    CreationArgument(&'static str),
}

struct AttributeInfo {
    /// In bytes.
    size: u8,
    default: DefaultValue,
}

/// `name` is the attribute's constant without its prefix.
fn get_attribute_info(name: &str) -> AttributeInfo {
    use DefaultValue::{Constant, CreationArgument};
    let (size, default) = match name {
        "COMPUTE_TYPE" => (4, CreationArgument("compute")),
        "SCALE_TYPE" => (4, CreationArgument("scale_type")),
        "TYPE" => (4, CreationArgument("element")),
        "ROWS" => (8, CreationArgument("rows")),
        "COLS" => (8, CreationArgument("columns")),
        "LD" => (8, CreationArgument("ld")),
        "EPILOGUE" | "BATCH_COUNT" => (4, Constant(1)),
        "FILL_MODE" => (4, Constant(2)),
        "REDUCTION_SCHEME_MASK" => (4, Constant(7)),
        "IMPL_MASK" => (8, Constant(-1)),
        "FAST_ACCUM" => (1, Constant(0)),
        "EPILOGUE_AUX_LD" | "MAX_WORKSPACE_BYTES" | "EMULATION_DESCRIPTOR" => (8, Constant(0)),
        _ if name.starts_with("MIN_ALIGNMENT") => (4, Constant(256)),
        _ if name.ends_with("_DATA_TYPE") => (4, Constant(-1)),
        _ if ["_POINTER", "_STRIDE", "_OFFSET"].iter().any(|suffix| name.ends_with(suffix)) => {
            (8, Constant(0))
        }
        _ => (4, Constant(0)),
    };
    AttributeInfo { size, default }
}

#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    tracker: &'a Tracker,
    handle: HandleId,
}

impl<'a> Descriptor<'a> {
    pub fn new(tracker: &'a Tracker, handle: Option<HandleId>) -> ModelResult<Self> {
        Ok(Self {
            tracker,
            handle: handle
                .ok_or_else(|| Rejection::from_handle("descriptor", None).with_status(INVALID_VALUE))?,
        })
    }

    fn get_attribute_enum(&self) -> &'static Enum {
        match self.handle.kind {
            HandleKind::Matmul => &MATMUL_ATTRIBUTE,
            HandleKind::Layout => &LAYOUT_ATTRIBUTE,
            _ => &PREFERENCE_ATTRIBUTE,
        }
    }

    /// The signed integer or address in the attribute whose constant, without its prefix, is `name`.
    pub fn get_attribute(&self, name: &str) -> i64 {
        let find_stored = |label: &str| {
            self.tracker.descriptors.get_attribute(self.handle, label).filter(|value| **value != Value::Unset)
        };
        let AttributeInfo { size, default } = get_attribute_info(name);
        let bits = match (find_stored(&format!("{}{name}", self.get_attribute_enum().prefix)), default) {
            (Some(value), _) => get_raw_address(&self.tracker.symbols, value) | value.int(),
            (None, DefaultValue::CreationArgument(label)) => find_stored(label).map_or(0, Value::int),
            (None, DefaultValue::Constant(value)) => value as u64,
        };
        if size == 4 { (bits as i32).into() } else { bits as i64 }
    }

    fn get_attribute_name(&self, attribute: i32) -> ModelResult<&'static str> {
        let attributes = self.get_attribute_enum();
        Ok(attributes.find_short_name(attribute).ok_or_else(|| {
            rejection!(INVALID_VALUE, "`attribute` is {attribute}, which is not one of {attributes:?}")
        })?)
    }
}

pub fn create_descriptor(state: &mut DriverState, output: &mut Value, kind: HandleKind) -> ModelResult {
    ensure!(!output.is_null(), INVALID_VALUE, "the output pointer for the {} handle is null", kind.label());
    state.create_handle(output, kind).map(drop)
}

fn validate_size(attribute_name: &str, size: u64) -> ModelResult {
    let expected_size = get_attribute_info(attribute_name).size;
    ensure!(
        size == u64::from(expected_size),
        INVALID_VALUE,
        "`size` is {size}, but {attribute_name} has {expected_size} bytes"
    );
    Ok(())
}

pub fn validate_attribute(tracker: &Tracker, call: &CublasLtAttributeSetter) -> ModelResult {
    let descriptor = Descriptor::new(tracker, call.matmul().or(call.layout()).or(call.preference()))?;
    let name = descriptor.get_attribute_name(call.attribute())?;
    let size = get_attribute_info(name).size;
    validate_size(name, call.size())?;
    // For an 8-byte attribute, a null `value` decodes like a pointer to a null pointer.
    ensure!(size == 8 || !call.value().is_null(), INVALID_VALUE, "`value` is null");
    Ok(())
}

pub fn query_attribute(tracker: &Tracker, call: &mut CublasLtAttributeGetter) -> ModelResult {
    let descriptor = Descriptor::new(tracker, call.matmul().or(call.layout()).or(call.preference()))?;
    let name = descriptor.get_attribute_name(call.attribute())?;
    let size = get_attribute_info(name).size;
    if call.size() == 0 {
        ensure!(!call.raw_written().is_null(), INVALID_VALUE, "`size` is 0 and `written` is null");
    } else {
        validate_size(name, call.size())?;
        ensure!(!call.value().is_null(), INVALID_VALUE, "`value` is null");
        call.set_value(Value::from_bytes(
            &descriptor.get_attribute(name).to_le_bytes()[..size.into()],
            Vec::new(),
        ));
    }
    call.set_written(u64::from(size));
    Ok(())
}
