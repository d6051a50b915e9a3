//! Visitors over the arguments of a call.

use std::{fmt, str::FromStr};

use cutape_api::{AllocationId, Blob, Call, DisplayValue, Fields, HandleId, ParamType, Scope, Value};

/// The symbolic ID of an allocation or a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectId {
    Memory(AllocationId),
    Handle(HandleId),
}

impl ObjectId {
    pub(crate) fn from_value(value: &Value) -> Option<Self> {
        value.handle().map(Self::Handle).or(value.address().map(|address| Self::Memory(address.allocation)))
    }
}

impl FromStr for ObjectId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let memory = text.parse().map(|address: cutape_api::Address| Self::Memory(address.allocation));
        memory
            .or(text.parse().map(Self::Handle))
            .map_err(|()| "expected an object ID such as mem#7 or event#2")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory(id) => id.fmt(f),
            Self::Handle(id) => id.fmt(f),
        }
    }
}

/// Calls `visit` for each object that `call` refers to, in its arguments or through a pointer in its data.
pub fn visit_objects(call: &Call, visit: &mut impl FnMut(ObjectId)) {
    fn visit_blob(blob: &Blob, visit: &mut impl FnMut(ObjectId)) {
        blob.relocations.iter().for_each(|pointer| visit(ObjectId::Memory(pointer.target.allocation)));
    }
    fn visit_values(values: &[Value], visit: &mut impl FnMut(ObjectId)) {
        for value in values {
            match value {
                Value::Blob(blob) => visit_blob(blob, visit),
                Value::List(items) => visit_values(items, visit),
                _ => ObjectId::from_value(value).into_iter().for_each(&mut *visit),
            }
        }
    }
    visit_values(&call.args, visit);
    for snapshot in call.reads.iter().chain(&call.writes) {
        snapshot.address.into_iter().for_each(|address| visit(ObjectId::Memory(address.allocation)));
        visit_blob(&snapshot.data, visit);
    }
}

/// The path of a value within a call's arguments, such as `copy.src.pitch` or `params[2]`.
pub enum ArgumentPath<'a> {
    Param(&'static str),
    Field(&'a ArgumentPath<'a>, &'static str),
    Item(&'a ArgumentPath<'a>, usize),
}

impl ArgumentPath<'_> {
    /// Returns the name of the innermost parameter or field.
    pub fn get_param_name(&self) -> &'static str {
        match self {
            Self::Param(name) | Self::Field(_, name) => name,
            Self::Item(list, _) => list.get_param_name(),
        }
    }
}

impl fmt::Display for ArgumentPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(name) => name.fmt(f),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Item(list, index) => write!(f, "{list}[{index}]"),
        }
    }
}

/// A value that is neither a struct nor a list.
pub struct Leaf<'a> {
    pub path: &'a ArgumentPath<'a>,
    pub typed: DisplayValue<'a>,
    pub is_output: bool,
}

/// Calls `visit` for each leaf of the arguments of `call`, in declaration order.
pub fn visit_leaves(call: &Call, visit: &mut impl FnMut(Leaf)) {
    fn visit_value(leaf: Leaf, visit: &mut impl FnMut(Leaf)) {
        let Leaf {
            path,
            typed: DisplayValue { ty: param_type, value: Value::List(values), scope },
            is_output,
        } = leaf
        else {
            return visit(leaf);
        };
        let content = param_type.get_value_type(&scope);
        for (index, value) in values.iter().enumerate() {
            let (path, param_type, scope) = match *content {
                ParamType::Struct(params) => {
                    let Some(param) = params.get(index) else { break };
                    (ArgumentPath::Field(path, param.name), &param.ty, Scope::of(Fields { params, values }))
                }
                ParamType::List(item, _) => (ArgumentPath::Item(path, index), item, Scope { index, ..scope }),
                _ => (ArgumentPath::Item(path, index), &ParamType::Opaque, scope),
            };
            visit_value(
                Leaf { path: &path, typed: DisplayValue { ty: param_type, value, scope }, is_output },
                visit,
            );
        }
    }
    for (param, value) in call.fields().iter() {
        let typed = DisplayValue { ty: &param.ty, value, scope: Scope::of(call.fields()) };
        visit_value(
            Leaf { path: &ArgumentPath::Param(param.name), typed, is_output: param.ty.is_output() },
            visit,
        );
    }
}
