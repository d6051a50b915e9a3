//! Decoded arguments.

use std::sync::Arc;

use cutape_host_memory::HostMemory;

use crate::{Address, Blob, HandleId, Relocation};

/// An argument, a struct field or a list element. Its [`ParamType`](crate::ParamType) determines how to interpret
/// an `Int`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// An output that was not written, or a field that the call ignores.
    #[default]
    Unset,
    Null,
    /// An integer, sign-extended if signed, or the bits of a float.
    Int(u64),
    /// Up to eight bytes of unknown type.
    Bits {
        size: u8,
        bits: u64,
    },
    Handle(HandleId),
    Address(Address),
    /// A raw pointer or handle that has no ID. Traces do not store the raw value.
    Unknown(u64),
    /// A range of pageable memory. The range is empty in a call that was read from a trace.
    Host(HostMemory),
    Text(Arc<str>),
    Blob(Arc<Blob>),
    /// An array, or the fields of a struct.
    List(Vec<Value>),
}

impl Value {
    /// The values of `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`, with their names in traces.
    pub const BUILT_IN_STREAMS: [(u64, &str); 2] = [(1, "legacy"), (2, "per_thread")];

    pub const PER_THREAD_STREAM: Self = Self::Int(2);

    /// Converts untyped `bytes`, which contain `relocations`, to the most compact variant.
    pub fn from_bytes(bytes: &[u8], relocations: Vec<Relocation>) -> Self {
        match (bytes.len(), &relocations[..]) {
            (8, [relocation]) => Self::Address(relocation.target),
            (size @ 1..=8, _) => {
                let mut word = [0; 8];
                word[..size].copy_from_slice(bytes);
                Self::Bits { size: size as u8, bits: u64::from_le_bytes(word) }
            }
            _ => Blob::from_untyped_bytes(bytes, relocations).into(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Stores `value` in this output parameter. Returns false, and stores nothing, if the caller passed null.
    #[inline]
    pub fn set_output(&mut self, value: impl Into<Value>) -> bool {
        let is_writable = !self.is_null();
        if is_writable {
            *self = value.into();
        }
        is_writable
    }

    /// Returns the value of an `Int` or `Bits`, or 0 for any other variant.
    pub fn int(&self) -> u64 {
        match *self {
            Self::Int(bits) | Self::Bits { bits, .. } => bits,
            _ => 0,
        }
    }

    pub fn handle(&self) -> Option<HandleId> {
        if let Self::Handle(id) = *self { Some(id) } else { None }
    }

    pub fn address(&self) -> Option<Address> {
        if let Self::Address(address) = *self { Some(address) } else { None }
    }

    pub fn text(&self) -> Option<&Arc<str>> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn blob(&self) -> Option<&Arc<Blob>> {
        if let Self::Blob(blob) = self { Some(blob) } else { None }
    }

    /// Returns the elements of a `List`, or an empty slice for any other variant.
    pub fn list(&self) -> &[Value] {
        if let Self::List(items) = self { items } else { &[] }
    }
}

macro_rules! value_from {
    ($($from:ty => |$source:ident| $value:expr;)*) => {$(
        impl From<$from> for Value {
            fn from($source: $from) -> Self { $value }
        }
    )*};
}

value_from! {
    u64 => |source| Self::Int(source);
    u32 => |source| Self::Int(source.into());
    i32 => |source| Self::Int(i64::from(source) as u64);
    usize => |source| Self::Int(source as u64);
    bool => |source| Self::Int(source.into());
    f32 => |source| Self::Int(source.to_bits().into());
    HandleId => |source| Self::Handle(source);
    Address => |source| Self::Address(source);
    &str => |source| Self::Text(source.into());
    Blob => |source| Self::Blob(Arc::new(source));
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
