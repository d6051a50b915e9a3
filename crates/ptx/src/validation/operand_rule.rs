//! The rule for one operand of an instruction, which is an operand pattern of `forms.txt` applied to its modifiers.

use std::fmt;

use crate::syntax::{InstructionForm, Type, TypeKind};

/// The type of an instruction's operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct ValueType {
    pub kind: TypeKind,
    pub bit_count: u32,
    /// Whether no register can be declared with this type, so that any register of its size holds it.
    pub is_untyped: bool,
    /// Whether this is `.f16x2`.
    pub is_packed: bool,
}

impl ValueType {
    /// Parses a type without its dot.
    fn parse(name: &str) -> Option<Self> {
        let untyped =
            |bit_count| Some(Self { kind: TypeKind::Bits, bit_count, is_untyped: true, is_packed: false });
        match name {
            "b1" => untyped(1),
            "u2" | "s2" => untyped(2),
            "u4" | "s4" => untyped(4),
            "e4m3" | "e5m2" => untyped(8),
            "bf16" | "e4m3x2" | "e5m2x2" => untyped(16),
            "bf16x2" | "tf32" | "u16x2" | "s16x2" => untyped(32),
            "f32x2" => untyped(64),
            _ => {
                let Type { kind, size } =
                    Type::parse(&format!(".{name}")).filter(|ty| ty.kind != TypeKind::Opaque)?;
                Some(Self {
                    kind,
                    bit_count: 8 * u32::from(size),
                    is_untyped: false,
                    is_packed: name == "f16x2",
                })
            }
        }
    }
}

pub(super) fn is_type_name(name: &str) -> bool {
    name.contains(|character: char| character.is_ascii_digit()) && ValueType::parse(name).is_some()
        || name == "pred"
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Length {
    Scalar,
    /// A scalar, which may be in braces.
    Single,
    Vector(usize),
    /// A vector whose elements together have the size of the type.
    Parts,
}

/// What an operand that is read may be, besides a register and an immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Destination,
    DestinationOrSink,
    Source,
    SourceOrSpecial,
    SourceOrSpecialOrVariable,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ValueRule {
    pub ty: ValueType,
    pub role: Role,
    pub length: Length,
    pub allows_wider: bool,
    /// Whether `|p` may follow.
    pub allows_predicate: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum OperandRule {
    Any,
    Immediate,
    Address,
    AddressWithCoordinates,
    Value(ValueRule),
}

impl OperandRule {
    /// `pattern` has no `?` suffix.
    pub fn new(pattern: &str, form: &InstructionForm) -> Self {
        match pattern {
            "#" => Self::Immediate,
            "[]" => Self::Address,
            "[,]" => Self::AddressWithCoordinates,
            "*" => Self::Any,
            _ => Self::Value(
                ValueRule::parse(pattern, form)
                    .unwrap_or_else(|| panic!("the pattern {pattern} in forms.txt does not apply to {form}")),
            ),
        }
    }
}

impl ValueRule {
    fn parse(pattern: &str, form: &InstructionForm) -> Option<Self> {
        let (prefix, pattern) = pattern.split_at(pattern.find(char::is_alphabetic)?);
        let role = match prefix {
            "=" => Role::Destination,
            "_=" => Role::DestinationOrSink,
            "%" => Role::SourceOrSpecial,
            "&" => Role::SourceOrSpecialOrVariable,
            _ => Role::Source,
        };
        let allows_predicate = pattern.ends_with("|p");
        let pattern = pattern.trim_end_matches("|p");
        let (type_name, length) = pattern.split_once('*').unwrap_or((pattern, ""));
        let allows_wider = type_name.ends_with('+');
        let type_name = type_name.trim_end_matches('+');
        let modifiers = || form.modifiers.iter().map(|modifier| &modifier[1..]);
        let mut ty = match type_name.strip_prefix('T') {
            Some(number) => {
                modifiers().filter_map(ValueType::parse).nth(number.parse::<usize>().ok()? - 1)?
            }
            None => ValueType::parse(type_name)?,
        };
        let mut length = match length {
            "" => Length::Scalar,
            "parts" => Length::Parts,
            "v" => {
                let count = modifiers().find_map(|modifier| modifier.strip_prefix(['v', 'x'])?.parse().ok());
                count.map_or(Length::Single, Length::Vector)
            }
            _ => Length::Vector(match length.split_once('/') {
                Some((axes, lane_count)) => {
                    let shape = modifiers().find_map(parse_shape)?;
                    let area: usize = axes.chars().map(|axis| shape["mnk".find(axis).unwrap_or(0)]).product();
                    let elements_per_register = 32_usize.div_ceil(ty.bit_count as usize);
                    area / lane_count.parse::<usize>().ok()? / elements_per_register
                }
                None => length.parse().ok()?,
            }),
        };
        if form.opcode.name().ends_with("mma") && length != Length::Scalar && ty.bit_count < 32 {
            ty = ValueType::parse("b32")?;
        }
        if length == Length::Vector(1) {
            length = Length::Single;
        }
        Some(Self { ty, role, length, allows_wider, allows_predicate })
    }
}

/// Parses a matrix shape such as `m16n8k16`.
fn parse_shape(modifier: &str) -> Option<[usize; 3]> {
    let (m, rest) = modifier.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
}

impl fmt::Display for OperandRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ValueRule { ty, role, length, allows_wider, .. } = match *self {
            Self::Any => return formatter.write_str("an operand"),
            Self::Immediate => return formatter.write_str("an integer immediate"),
            Self::Address => return formatter.write_str("an address"),
            Self::AddressWithCoordinates => return formatter.write_str("an address with coordinates"),
            Self::Value(rule) => rule,
        };
        let noun = if role < Role::Source { "register" } else { "value" };
        let bit_count = ty.bit_count;
        let element = match ty.kind {
            TypeKind::Predicate => format!("predicate {noun}"),
            TypeKind::Signed | TypeKind::Unsigned => format!("{bit_count}-bit integer {noun}"),
            TypeKind::Float if ty.is_packed => format!("`.f16x2` {noun}"),
            TypeKind::Float => format!("{bit_count}-bit float {noun}"),
            TypeKind::Bits | TypeKind::Opaque => format!("{bit_count}-bit {noun}"),
        };
        let wider = if allows_wider { " or wider" } else { "" };
        match length {
            Length::Scalar | Length::Single => write!(formatter, "one {element}{wider}"),
            Length::Vector(count) => write!(formatter, "a vector of {count} {element}s{wider}"),
            Length::Parts => write!(formatter, "a vector of {bit_count} bits in total"),
        }
    }
}
