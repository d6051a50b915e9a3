//! Describes the parameters that each handler reads, as JSON for `suites/headers/` to compare with NVIDIA's headers.

use cutape_api::{FUNCTIONS, Function};
use cutape_args::FunctionId;
use serde_json::{Value, json};

use super::{
    arguments::{In, Out, Ptr},
    attribute_structs::AttributeStruct,
    copies::MemcpyKind,
    handlers::find_handlers,
    kernels::KERNEL_ATTRIBUTES,
    properties::{DEVICE_PROPERTIES, get_layout_release},
    registration::Fatbin,
    version::RuntimeVersion,
};

pub enum Signature {
    Params(Vec<Value>),
    /// The first `argument_count` parameters of a driver function.
    Forwarded {
        driver_function: &'static Function,
        argument_count: usize,
    },
}

/// A type that corresponds to a C type.
pub trait DescribeType: Sized {
    fn describe_type() -> Value {
        describe_integer(size_of::<Self>())
    }
}

impl DescribeType for i32 {}
impl DescribeType for u32 {}
impl DescribeType for u64 {}
impl DescribeType for Ptr {}
impl DescribeType for MemcpyKind {}
impl DescribeType for Option<&Fatbin> {}

impl DescribeType for f32 {
    fn describe_type() -> Value {
        json!({ "kind": "float", "size": size_of::<Self>() })
    }
}

impl<T: DescribeType, const COUNT: usize> DescribeType for [T; COUNT] {
    fn describe_type() -> Value {
        json!({ "kind": "array", "size": size_of::<Self>(), "count": COUNT, "element": T::describe_type() })
    }
}

impl<T: DescribeType> DescribeType for In<'_, T> {
    fn describe_type() -> Value {
        describe_pointer(T::describe_type())
    }
}

impl<T: DescribeType> DescribeType for Out<'_, T> {
    fn describe_type() -> Value {
        describe_pointer(T::describe_type())
    }
}

fn describe_integer(size: usize) -> Value {
    json!({ "kind": "integer", "size": size })
}

fn describe_pointer(target: Value) -> Value {
    json!({ "kind": "pointer", "size": size_of::<Ptr>(), "target": target })
}

fn describe_field(name: &str, offset: usize, field_type: Value) -> Value {
    json!({ "name": name, "offset": offset, "type": field_type })
}

/// Appends a field or a parameter to `fields`. The caller's use of the result determines its type.
pub fn push_field<T: DescribeType>(fields: &mut Vec<Value>, name: &str, offset: usize) -> Option<T> {
    fields.push(describe_field(name, offset, T::describe_type()));
    None
}

/// Implements [`DescribeType`] for a struct. It does not compile unless it lists every field.
macro_rules! describe_struct {
    ($name:ident { $($field:ident),+ }) => {
        impl super::signatures::DescribeType for $name {
            fn describe_type() -> serde_json::Value {
                let mut fields = Vec::new();
                $(let $field = super::signatures::push_field(&mut fields, stringify!($field), std::mem::offset_of!(Self, $field));)+
                _ = || Some(Self { $($field: $field?),+ });
                serde_json::json!({ "kind": "struct", "size": size_of::<Self>(), "fields": fields })
            }
        }
    };
}
pub(super) use describe_struct;

/// Returns the [`Signature`] of an action of `handlers!`.
macro_rules! describe_action {
    (call($handler:path $(, $param:ident)*)) => {{
        #[allow(unused_mut)]
        let mut params = Vec::new();
        $(let $param = super::signatures::push_field(&mut params, stringify!($param), 0);)*
        // SAFETY: the closure only determines the types of the parameters, and is never called.
        #[allow(unused_unsafe)]
        let _ = |call: &RuntimeCall| Some(unsafe { $handler(call, $($param?),*) }.into_register(call));
        super::signatures::Signature::Params(params)
    }};
    (forward($driver_function:ident $(, argument_count: $count:literal)?)) => {
        super::signatures::Signature::Forwarded {
            driver_function: FunctionId::$driver_function.function(),
            argument_count: [$($count,)? usize::MAX][0],
        }
    };
}
pub(super) use describe_action;

fn describe_attribute_struct(layout: &AttributeStruct, release: i32) -> Value {
    let mut fields =
        vec![describe_field("header", 0, json!({ "kind": "bytes", "size": layout.header_size }))];
    let mut size = 0;
    for field in layout.iter_fields(release) {
        fields.push(describe_field(field.name, field.offset, describe_integer(field.size)));
        size = field.offset + field.size;
    }
    json!({ "kind": "struct", "size": size, "fields": fields })
}

/// Returns the struct that the function `id` writes to its first parameter, if the layout depends on `version`.
fn describe_versioned_output(id: FunctionId, version: RuntimeVersion) -> Option<Value> {
    match id {
        FunctionId::cudaGetDeviceProperties | FunctionId::cudaGetDeviceProperties_v2 => {
            Some(describe_attribute_struct(&DEVICE_PROPERTIES, get_layout_release(id, version)))
        }
        FunctionId::cudaFuncGetAttributes => {
            Some(describe_attribute_struct(&KERNEL_ATTRIBUTES, version.clamp_release(i32::MAX)))
        }
        _ => None,
    }
}

fn describe_handler(function: &Function, version: RuntimeVersion) -> Option<Value> {
    let handlers = find_handlers(function)?;
    let mut description = match (handlers.select(|| version)?.describe_signature)() {
        Signature::Params(mut params) => {
            if let Some(output) = describe_versioned_output(handlers.id, version) {
                params[0]["type"] = describe_pointer(output);
            }
            json!({ "params": params })
        }
        Signature::Forwarded { driver_function, argument_count } => {
            json!({ "driver_function": driver_function.name, "argument_count": argument_count })
        }
    };
    description["name"] = function.name.into();
    description["major_version"] = (version as u32).into();
    Some(description)
}

#[test]
#[ignore = "suites/headers/run.sh runs this to write its input"]
fn write_handler_signatures() {
    let path =
        std::env::var_os("CUTAPE_SIGNATURES_PATH").expect("CUTAPE_SIGNATURES_PATH names the output file");
    let descriptions = [RuntimeVersion::V11, RuntimeVersion::V12, RuntimeVersion::V13]
        .into_iter()
        .flat_map(|version| FUNCTIONS.iter().filter_map(move |function| describe_handler(function, version)));
    std::fs::write(path, Value::from_iter(descriptions).to_string()).unwrap();
}
