//! Reduces a declared parameter list to what the accessors depend on.

use cutape_api::{Access, Fields, HandleKind, Len, Param, ParamType, Scope, Value};

/// A union's selector is tried with each value below this, which covers all of CUDA's attribute enums.
const SELECTOR_LIMIT: u64 = 128;

pub type Layout = Vec<Field>;

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: &'static str,
    pub value_type: ValueType,
    /// The layouts that the value, or each of its elements, may have.
    pub structs: Vec<Layout>,
    /// Whether the model or the recorder may store a value in it.
    pub is_writable: bool,
}

/// What a getter returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueType {
    U64,
    I32,
    I64,
    F32,
    F64,
    Handle,
    Address,
    Text,
    Struct,
    StructList,
    List,
    Dynamic,
    Padding,
}

impl ValueType {
    /// The type that can hold the values of both.
    pub fn unify(self, other: Self) -> Self {
        use ValueType::*;
        match (self, other) {
            _ if self == other => self,
            (Padding, declared) | (declared, Padding) => declared,
            (I32 | I64, I32 | I64) => I64,
            (U64 | I32 | I64, U64 | I32 | I64) => U64,
            _ => Dynamic,
        }
    }
}

pub fn push_unique<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|existing| *existing == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

pub fn build_layout(params: &'static [Param]) -> Layout {
    let build_field = |param: &'static Param| {
        let mut structs = Vec::new();
        let value_type = classify_type(&param.ty, params, &mut structs);
        Field { name: param.name, value_type, structs, is_writable: is_writable(&param.ty) }
    };
    params.iter().map(build_field).collect()
}

fn is_writable(ty: &ParamType) -> bool {
    use ParamType::*;
    match ty {
        In(target) => is_writable(target),
        Out(_)
        | InOut(_)
        | Choice { .. }
        | HostOrDevice { .. }
        | KernelArgs
        | Handle(HandleKind::Callback) => true,
        _ => false,
    }
}

/// Adds the struct layouts inside `ty` to `structs`. Evaluates each length and selector in `ty`, so that
/// one that names a parameter missing from `siblings` fails the build.
fn classify_type(ty: &'static ParamType, siblings: &'static [Param], structs: &mut Vec<Layout>) -> ValueType {
    use ParamType::*;
    if let NewMemory(len)
    | Buffer(len)
    | Unified(len)
    | HostOutput(len)
    | Chars(len)
    | Bytes(len)
    | PlainBytes(len)
    | List(_, len)
    | Pointer(Access::Overwrite(len)) = ty
    {
        for_each_scope(siblings, |scope| _ = len.evaluate(scope));
        if let Len::Queried(name) = len {
            assert!(cutape_api::find_function(name).is_some(), "`{name}` is not a declared function");
        }
    }
    match *ty {
        Unsigned(_) => ValueType::U64,
        Signed(8) => ValueType::I64,
        Signed(_) | Enum(_) => ValueType::I32,
        Float(4) => ValueType::F32,
        Float(8) => ValueType::F64,
        Handle(_) | New(_) => ValueType::Handle,
        Pointer(_) | NewMemory(_) => ValueType::Address,
        Text | Chars(_) => ValueType::Text,
        Padding { .. } => ValueType::Padding,
        In(target) | Out(target) | InOut(target) | LibraryOwned(target) => {
            classify_type(target, siblings, structs)
        }
        ImageFile | KernelArgs | SharedMemoryFunction => classify_type(
            ty.get_value_type(&Scope::of(Fields { params: &[], values: &[] })),
            siblings,
            structs,
        ),
        Struct(fields) => {
            push_unique(structs, build_layout(fields));
            ValueType::Struct
        }
        List(element, _) => match classify_type(element, siblings, structs) {
            ValueType::Struct => ValueType::StructList,
            _ => ValueType::List,
        },
        Choice { select: pick, .. } => {
            let mut alternatives: Vec<&'static ParamType> = Vec::new();
            for_each_scope(siblings, |scope| alternatives.push(pick(scope)));
            alternatives.dedup_by(|next, previous| std::ptr::eq(*next, *previous));
            alternatives
                .into_iter()
                .for_each(|alternative| _ = classify_type(alternative, siblings, structs));
            ValueType::Dynamic
        }
        HostOrDevice { is_on_host: on_host, host, .. } => {
            for_each_scope(siblings, |scope| _ = on_host(scope));
            classify_type(host, siblings, structs);
            ValueType::Dynamic
        }
        _ => ValueType::Dynamic,
    }
}

/// Calls `visit` once for each selector value, with every parameter set to that value.
fn for_each_scope(params: &'static [Param], mut visit: impl FnMut(&Scope)) {
    for selector in 0..SELECTOR_LIMIT {
        visit(&Scope::of(Fields { params, values: &vec![Value::Int(selector); params.len()] }));
    }
}
