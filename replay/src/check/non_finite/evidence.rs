//! What is known about the type of a value, or of the elements behind a pointer.

use std::ops::{BitOr, BitOrAssign};

use cutape_blas::Element;

/// A set of facts. The low bits stand for `FLOAT_TYPES`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence(u16);

const FLOAT_TYPES: [Element; 6] =
    [Element::F16, Element::Bf16, Element::F32, Element::F64, Element::E4m3, Element::E5m2];

/// The conclusion from [`Evidence`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InferredType {
    Float(Element),
    /// An integer, or a constant that is finite under any type.
    NotFloat,
    /// Bytes that are only copied from global memory, so that the kernel cannot have made a NaN of them.
    Copied,
    Unknown,
}

impl Evidence {
    pub const NONE: Self = Self(0);
    const FLOATS: Self = Self((1 << FLOAT_TYPES.len()) - 1);
    pub const INTEGER: Self = Self(1 << 6);
    /// The value was loaded from global memory.
    pub const LOADED: Self = Self(1 << 7);
    /// The value is an untyped argument, or a constant that is common both as an integer and as a NaN.
    pub const UNTYPED: Self = Self(1 << 8);
    /// A bit operation may have made a value of another type.
    pub const REARRANGED: Self = Self(1 << 9);
    /// The access itself has a floating-point type.
    pub const EXPLICIT: Self = Self(1 << 10);
    /// Some stored value is not a plain copy.
    pub const COMPUTED: Self = Self(1 << 11);

    pub fn from_element(element: Element) -> Self {
        FLOAT_TYPES.iter().position(|float| *float == element).map_or(Self::INTEGER, |index| Self(1 << index))
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has_float(self) -> bool {
        self.intersects(Self::FLOATS)
    }

    /// Returns the floating-point type, if there is exactly one.
    pub fn get_float(self) -> Option<Element> {
        let floats = self.0 & Self::FLOATS.0;
        floats.is_power_of_two().then(|| FLOAT_TYPES[floats.trailing_zeros() as usize])
    }

    pub fn infer_type(self) -> InferredType {
        match self.get_float() {
            Some(element) if !self.intersects(Self::INTEGER | Self::REARRANGED | Self::LOADED) => {
                InferredType::Float(element)
            }
            _ if self.has_float() => InferredType::Unknown,
            _ if self.intersects(Self::INTEGER) => InferredType::NotFloat,
            _ if self.intersects(Self::UNTYPED | Self::REARRANGED) => InferredType::Unknown,
            _ if self.intersects(Self::LOADED) => InferredType::Copied,
            _ => InferredType::NotFloat,
        }
    }
}

impl BitOr for Evidence {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Evidence {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// The types of the loads and of the stores through one pointer. A field is `None` if there is no such access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PointerTypes {
    pub loads: Option<Evidence>,
    pub stores: Option<Evidence>,
}
