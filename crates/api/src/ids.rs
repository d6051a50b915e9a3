//! Symbolic IDs for handles and addresses.

use std::{fmt, str::FromStr};

/// Declares `HandleKind` from entries of the form `Variant "label" { property: value }`. The label is part of the
/// trace format. Omitted properties come from `KindProperties::DEFAULT`.
macro_rules! kinds {
    ($($kind:ident $label:literal $({ $($property:ident: $value:expr),* })?,)*) => {
        /// The type of object that a handle refers to.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum HandleKind { $($kind),* }

        impl HandleKind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub const fn label(self) -> &'static str {
                match self { $(Self::$kind => $label),* }
            }

            #[inline]
            const fn properties(self) -> KindProperties {
                match self {
                    $(Self::$kind => KindProperties { $($($property: $value,)*)? ..KindProperties::DEFAULT }),*
                }
            }
        }
    };
}

kinds! {
    Context "context",
    Stream "stream",
    Event "event",
    Function "function",
    Module "module",
    Library "library",
    Callback "callback",
    Pool "pool",
    Physical "physical",
    Array "array",
    Mipmap "mipmap",
    Graph "graph",
    Executable "executable",
    Node "node",
    Link "link",
    Resource "resource",
    External "external",
    Generator "generator" { is_stateful: true },
    Distribution "distribution",
    Blas "blas",
    Lt "lt" { cast_from: Some(Self::Blas) },
    Matmul "matmul",
    Layout "layout",
    Preference "preference",
    Program "program",
}

/// The properties of a [`HandleKind`], each documented at the method of the same name.
struct KindProperties {
    repr: HandleRepr,
    cast_from: Option<HandleKind>,
    is_stateful: bool,
}

impl KindProperties {
    const DEFAULT: Self = Self { repr: HandleRepr::POINTER, cast_from: None, is_stateful: false };
}

/// The C representation of one kind of handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HandleRepr {
    /// The size in bytes, which is also the alignment.
    pub width: usize,
    /// The value that refers to no object, if there is one.
    pub null: Option<u64>,
}

impl HandleRepr {
    pub const POINTER: Self = Self { width: 8, null: Some(0) };
}

impl HandleKind {
    /// The C representation of a handle of this kind.
    #[inline]
    pub const fn repr(self) -> HandleRepr {
        self.properties().repr
    }

    /// Another kind whose handles a program may cast to this kind.
    #[inline]
    pub const fn cast_from(self) -> Option<Self> {
        self.properties().cast_from
    }

    /// Whether each call on the handle changes its state, as for a cuRAND generator, so that later results depend on
    /// that call.
    #[inline]
    pub const fn is_stateful(self) -> bool {
        self.properties().is_stateful
    }
}

/// The ID of a handle, such as `stream#2`. Numbers start at 1 for each kind and are never reused in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HandleId {
    pub kind: HandleKind,
    pub number: u32,
}

/// The ID of an allocation, such as `mem#7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocationId(pub u32);

/// An offset from the base of an allocation, such as `mem#7+128`. `offset` wraps around for an address below the
/// base, such as `mem#7-4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub allocation: AllocationId,
    pub offset: u64,
}

impl HandleId {
    /// Parses `text` as an ID of the given `kind`.
    #[inline]
    pub fn parse_with_kind(kind: HandleKind, text: &str) -> Option<Self> {
        Some(Self { kind, number: text.strip_prefix(kind.label())?.strip_prefix('#')?.parse().ok()? })
    }
}

impl AllocationId {
    pub fn with_offset(self, offset: u64) -> Address {
        Address { allocation: self, offset }
    }
}

impl Address {
    #[inline]
    pub fn signed_offset(self) -> i64 {
        self.offset.cast_signed()
    }
}

impl fmt::Display for HandleId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}#{}", self.kind.label(), self.number)
    }
}

impl fmt::Display for AllocationId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "mem#{}", self.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.signed_offset() {
            0 => self.allocation.fmt(formatter),
            offset => write!(formatter, "{}{offset:+}", self.allocation),
        }
    }
}

impl FromStr for HandleId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        HandleKind::ALL.iter().find_map(|kind| Self::parse_with_kind(*kind, text)).ok_or(())
    }
}

impl FromStr for Address {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let suffix = text.strip_prefix("mem#").ok_or(())?;
        let sign_index = suffix.bytes().position(|byte| matches!(byte, b'+' | b'-'));
        let (number, offset) = sign_index.map_or((suffix, "0"), |index| suffix.split_at(index));
        let offset = match offset.starts_with('-') {
            true => offset.parse().map(i64::cast_unsigned),
            false => offset.parse(),
        };
        Ok(AllocationId(number.parse().map_err(drop)?).with_offset(offset.map_err(drop)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_round_trips_with_an_offset_of_either_sign() {
        for (text, offset) in [("mem#7", 0_i64), ("mem#7+128", 128), ("mem#7-4", -4)] {
            let address = AllocationId(7).with_offset(offset.cast_unsigned());
            assert_eq!((text.parse(), &*address.to_string()), (Ok(address), text));
        }
        for text in ["mem#7-", "mem#7+-4", "mem#7--4", "mem#-4"] {
            assert_eq!(text.parse::<Address>(), Err(()), "{text}");
        }
    }
}
