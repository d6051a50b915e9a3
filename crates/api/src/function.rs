//! The entry for one function name in the function table.

use crate::{HandleKind, Library, Param, ParamType, Semantics};

/// The return type of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Status,
    Number,
    /// A pointer to a constant string, which traces omit.
    Text,
    Nothing,
}

#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub name: &'static str,
    /// The first name in the function's declaration. For an untyped function it equals `name`.
    pub canonical_name: &'static str,
    /// The index in [`FUNCTIONS`](crate::FUNCTIONS). All functions that are newer than the table share one index.
    pub index: usize,
    pub library: Library,
    /// `None` for an untyped function, whose calls are logged with only their name and status.
    pub declared_params: Option<&'static [Param]>,
    pub returns: Returns,
    pub semantics: Semantics,
}

impl Function {
    pub fn params(&self) -> &'static [Param] {
        self.declared_params.unwrap_or(&[])
    }

    /// Whether the function has a `callback` parameter: a host function that a stream or a graph will call.
    pub fn takes_host_function(&self) -> bool {
        use ParamType::{Handle, In};
        let is_callback = |param: &Param| {
            matches!(param.ty, Handle(HandleKind::Callback) | In(Handle(HandleKind::Callback)))
        };
        matches!(self.semantics, Semantics::HostFunction | Semantics::ExtendGraph | Semantics::ChangeNode)
            && self.params().iter().any(is_callback)
    }

    /// Whether a null stream argument denotes the per-thread default stream.
    pub fn uses_per_thread_stream(&self) -> bool {
        self.name.ends_with("_ptsz") || self.name.ends_with("_ptds")
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && self.name == other.name
    }
}
