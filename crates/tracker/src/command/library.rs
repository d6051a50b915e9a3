//! Library calls, which are read generically by parameter type.

use cutape_api::{
    Access, Call, Function, HandleId, HandleKind, Hash, Hasher, Len, ParamType, Scope, Semantics, Value,
    split_include_paths,
};
use cutape_args::{CallView, TrackedAttributeChange, TrackedLinkerInput, WithStream};

use super::find_first_handle;
use crate::{
    lineage::key::KeyComponent,
    objects::descriptors::{Attribute, KeyScope},
};

/// A call whose inputs are all part of a cache key: a library kernel, a query, or a change to a descriptor.
#[derive(Clone, Copy)]
pub(crate) struct LibraryCall<'a>(&'a Call);

/// The effect of a call on its subject (see [`LibraryCall::find_subject`]).
pub(crate) enum DescriptorChange<'a> {
    /// The inputs of the call become the creation attributes.
    Create,
    /// The inputs of the call become attributes.
    SetInputs,
    /// `label` is the name of the enum member that selects the attribute. It is `None` for an unknown member.
    SetAttribute {
        label: Option<&'static str>,
        attribute: Attribute,
    },
    /// The inputs of the call become attributes, and the call extends the history.
    Append,
    SetStream(&'a Value),
    /// `includes` is a hash of the names and the contents of the included files.
    Compile {
        options: Value,
        includes: Hash,
    },
    /// The call extends the history of a stateful handle, and leaves any other unchanged.
    Use,
}

impl<'a> LibraryCall<'a> {
    pub fn new(call: &'a Call) -> Self {
        Self(call)
    }

    pub fn function(self) -> &'static Function {
        self.0.function
    }

    /// Returns the object that the call operates on: its first handle, whether an input or an output.
    pub fn find_subject(self) -> Option<HandleId> {
        find_first_handle(self.0)
    }

    /// Returns `None` if the function has no `stream` parameter.
    pub fn get_stream(self) -> Option<&'a Value> {
        WithStream::of(self.0).map(WithStream::raw_stream)
    }

    /// Evaluates a length from the declaration of the function.
    pub fn evaluate_len(self, len: &Len) -> u64 {
        len.evaluate(&Scope::of(self.0.fields()))
    }

    /// Iterates over the names and the values of the input parameters.
    pub fn iter_inputs(self) -> impl Iterator<Item = (&'static str, Attribute)> {
        let inputs = self.0.fields().iter().filter(|(param, _)| !param.ty.is_output());
        inputs.map(move |(param, value)| (param.name, self.convert_input(&param.ty, value)))
    }

    /// Iterates over the inputs that become attributes: all but the subject itself and streams.
    pub fn iter_attributes(self) -> impl Iterator<Item = (&'static str, Attribute)> {
        let subject = self.find_subject();
        self.iter_inputs().filter(move |(_, input)| match &input.component {
            KeyComponent::Value(ParamType::Handle(kind), value) => {
                *kind != HandleKind::Stream && value.handle() != subject
            }
            _ => true,
        })
    }

    /// Iterates over the names of the output parameters for which the caller passed null.
    pub fn iter_null_outputs(self) -> impl Iterator<Item = &'static str> {
        let outputs = self.0.fields().iter().filter(|(param, value)| param.ty.is_output() && value.is_null());
        outputs.map(|(param, _)| param.name)
    }

    fn convert_input(self, ty: &'static ParamType, value: &Value) -> Attribute {
        let content = ty.get_value_type(&Scope::of(self.0.fields()));
        let access = match (ty, content) {
            (ParamType::HostOrDevice { device: access, .. }, _) | (_, ParamType::Pointer(access)) => *access,
            _ => Access::Read,
        };
        let component = match (value, access, content) {
            (Value::Address(address), Access::Overwrite(len), _) => {
                KeyComponent::Output(*address, self.evaluate_len(&len))
            }
            (_, _, ParamType::List(ParamType::Choice { .. }, _)) => KeyComponent::untyped(value.clone()),
            _ => KeyComponent::Value(content, value.clone()),
        };
        Attribute { component, access }
    }

    /// Returns the compiler options without the include paths, or `None` if the call does not compile.
    pub fn get_compile_options(self) -> Option<Value> {
        let is_compile = self.function().semantics == Semantics::Compile;
        is_compile.then(|| split_include_paths(self.0).1.into_iter().map(Value::Text).collect())
    }

    /// Returns how much of each descriptor argument determines the status and the outputs of the call.
    pub fn get_query_scope(self) -> KeyScope {
        match self.function().semantics {
            // A linker may reject an input because of an earlier one.
            Semantics::Append if TrackedLinkerInput::of(self.0).is_some_and(|call| call.link().is_some()) => {
                KeyScope::History
            }
            Semantics::Set | Semantics::Append => KeyScope::Creation,
            Semantics::LibraryKernel => KeyScope::Attributes,
            _ => KeyScope::History,
        }
    }

    pub fn get_descriptor_change(self) -> DescriptorChange<'a> {
        match self.function().semantics {
            Semantics::Create => DescriptorChange::Create,
            Semantics::Append => DescriptorChange::Append,
            Semantics::SetStream if let Some(stream) = self.get_stream() => {
                DescriptorChange::SetStream(stream)
            }
            Semantics::Set => match TrackedAttributeChange::of(self.0) {
                Some(call) if let ParamType::Enum(members) = call.attribute_type() => {
                    DescriptorChange::SetAttribute {
                        label: members.find_name(call.attribute()),
                        attribute: self.convert_input(call.value_type(), call.value()),
                    }
                }
                _ => DescriptorChange::SetInputs,
            },
            _ if let Some(options) = self.get_compile_options() => {
                DescriptorChange::Compile { options, includes: self.hash_includes() }
            }
            _ => DescriptorChange::Use,
        }
    }

    fn hash_includes(self) -> Hash {
        let mut hasher = Hasher::new("includes");
        for (name, hash) in self.0.includes.iter().filter_map(|include| Some((&include.name, include.hash?)))
        {
            hasher.write_bytes(name.as_bytes()).write_hash(hash);
        }
        hasher.finish()
    }
}
