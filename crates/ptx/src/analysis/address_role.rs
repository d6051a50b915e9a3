//! Distinguishes the base address of an access from the indices that are added to it.

use crate::syntax::{InstructionForm, Opcode, Operand, Type};

/// The effect of a graph node on an address that flows through it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum AddressRole {
    /// The output is an address if an input is one.
    #[default]
    Preserving,
    /// The output is scaled or narrower than 64 bits, so it is not an address by itself.
    Index,
    /// The output may be an address that is reassembled from narrow or shifted inputs.
    Assembling,
}

impl AddressRole {
    /// The role of a computation with respect to `sources[source_index]`.
    pub fn from_source(form: &InstructionForm, sources: &[Operand], source_index: usize) -> Self {
        let get_literal = |operand: &Operand| match operand {
            Operand::Constant(constant) => constant.as_integer(),
            _ => None,
        };
        // Element sizes and strides are below 4 GiB; a larger factor moves a value into the high half.
        let has_factor =
            |minimum| sources.iter().take(2).filter_map(get_literal).any(|literal| literal >= minimum);
        match (form.opcode, source_index) {
            (Opcode::Shl, _) if has_factor(32) => Self::Assembling,
            (Opcode::Mul | Opcode::Mad, 0 | 1) if has_factor(1 << 32) => Self::Assembling,
            (Opcode::Shl | Opcode::Mul | Opcode::Mad, 0 | 1) | (Opcode::Rem, _) => Self::Index,
            (Opcode::Bfi, _) => Self::Assembling,
            (Opcode::Mov, _) if matches!(sources[source_index], Operand::Vector(_)) => Self::Assembling,
            _ => Self::Preserving,
        }
    }

    /// The role of a load instruction with `form`.
    pub fn from_load(form: &InstructionForm) -> Self {
        form.modifiers.iter().find_map(|modifier| Type::parse(modifier)).map_or_default(Self::from_type)
    }

    pub fn from_type(ty: Type) -> Self {
        if ty.size < 8 { Self::Index } else { Self::Preserving }
    }
}
