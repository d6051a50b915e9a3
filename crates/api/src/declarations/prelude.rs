//! The imports and the common parameter types for declarations.

pub use crate::{
    Access::*,
    HandleKind, Len,
    Len::{Computed, Fixed, Of, Queried},
    Library, MemoryKind, Param, ParamType,
    ParamType::*,
    Returns, Scope,
    Semantics::*,
    constants::*,
};

#[derive(Clone, Copy)]
pub struct FunctionDecl {
    pub library: Library,
    pub names: &'static [&'static str],
    /// `None` for untyped functions.
    pub params: Option<&'static [Param]>,
    pub returns: Returns,
    pub semantics: crate::Semantics,
}

pub const U8: ParamType = Unsigned(1);
pub const U16: ParamType = Unsigned(2);
pub const U32: ParamType = Unsigned(4);
pub const U64: ParamType = Unsigned(8);
pub const I32: ParamType = Signed(4);
pub const I64: ParamType = Signed(8);
pub const F32: ParamType = Float(4);
pub const F64: ParamType = Float(8);

pub const CONTEXT: ParamType = Handle(HandleKind::Context);
pub const STREAM: ParamType = Handle(HandleKind::Stream);
pub const EVENT: ParamType = Handle(HandleKind::Event);
pub const MODULE: ParamType = Handle(HandleKind::Module);
/// A `CUfunction` or a `CUkernel`. Launches accept either.
pub const FUNCTION: ParamType = Handle(HandleKind::Function);
pub const POOL: ParamType = Handle(HandleKind::Pool);
pub const ARRAY: ParamType = Handle(HandleKind::Array);
pub const MIPMAP: ParamType = Handle(HandleKind::Mipmap);
pub const GRAPH: ParamType = Handle(HandleKind::Graph);
pub const NODE: ParamType = Handle(HandleKind::Node);

/// An address whose target is not decoded. The function's `Semantics` determine how it is accessed.
pub const PTR: ParamType = Pointer(Read);
pub const NEW_MEMORY: ParamType = Out(&NewMemory(Of("size")));
/// A pointer-sized field that the call does not read.
pub const IGNORED: ParamType = Padding { size: 8, align: 8 };
pub const LOCATION: ParamType = Struct(params![kind: Enum(&LOCATION_TYPE), id: I32]);

pub const fn reserved(size: u16) -> ParamType {
    Padding { size, align: 1 }
}

/// Returns the saturating product of the parameters named `first` and `second`.
pub fn multiply_params(scope: &Scope, first: &str, second: &str) -> u64 {
    scope.get_int(first).saturating_mul(scope.get_int(second))
}
