//! Checks one operand against its rule. An operand that ptxas treats irregularly is accepted.

use super::operand_rule::{Length, OperandRule, Role, ValueRule, ValueType};
use crate::syntax::{Constant, Declaration, Function, Module, Operand, Register, Symbol, TypeKind};

/// The declarations that the operands of one function refer to.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
}

impl<'a> Scope<'a> {
    pub fn find_variable(self, symbol: Symbol) -> Option<&'a Declaration> {
        match symbol {
            Symbol::Local(index) => Some(&self.function.locals[index]),
            Symbol::Variable(index) => Some(&self.module.variables[index].declaration),
            Symbol::Register(_) | Symbol::Function(_) => None,
        }
    }

    fn find_register(self, operand: &Operand) -> Option<Register> {
        match operand {
            Operand::Symbol(Symbol::Register(index)) => Some(self.function.registers[*index]),
            _ => None,
        }
    }

    pub fn matches_rule(self, operand: &Operand, rule: &OperandRule) -> bool {
        match (rule, operand) {
            (OperandRule::Any, _) => true,
            (OperandRule::Value(rule), Operand::Pair(pair)) => {
                let is_predicate = self
                    .find_register(&pair[1])
                    .is_some_and(|register| register.ty.kind == TypeKind::Predicate);
                rule.allows_predicate
                    && self.matches_value(&pair[0], rule)
                    && (is_predicate || pair[1] == Operand::Sink)
            }
            (OperandRule::Value(rule), _) => self.matches_value(operand, rule),
            (OperandRule::Immediate, Operand::Constant(constant)) => constant.as_integer().is_some(),
            (OperandRule::Immediate, Operand::Offset(..) | Operand::Symbol(Symbol::Function(_))) => true,
            (OperandRule::Address, Operand::Address { base, coordinates, .. }) => {
                coordinates.is_empty() && self.is_address_base(*base)
            }
            (OperandRule::AddressWithCoordinates, Operand::Address { coordinates, .. }) => {
                !coordinates.is_empty()
            }
            _ => false,
        }
    }

    fn is_address_base(self, base: Option<Symbol>) -> bool {
        let register = base.and_then(|base| self.find_register(&Operand::Symbol(base)));
        register.is_none_or(|register| {
            register.is_packed || !matches!(register.ty.kind, TypeKind::Float | TypeKind::Predicate)
        })
    }

    fn matches_value(self, operand: &Operand, rule: &ValueRule) -> bool {
        let bit_count = rule.ty.bit_count;
        let vector_register = self.find_register(operand).filter(|register| register.lane_count > 1);
        let (count, elements) = match (operand, vector_register) {
            (Operand::Vector(elements), _) => (elements.len(), &elements[..]),
            (Operand::Sink, _) => return rule.role == Role::DestinationOrSink,
            (Operand::Not(_) | Operand::Offset(..), _) if rule.length != Length::Scalar => return true,
            (_, Some(register)) => (register.lane_count.into(), std::slice::from_ref(operand)),
            _ => {
                return matches!(rule.length, Length::Scalar | Length::Single)
                    && self.matches_scalar(operand, rule);
            }
        };
        let element_bit_count = match rule.length {
            Length::Scalar => return rule.ty.is_untyped,
            Length::Single if count == 1 => bit_count,
            Length::Vector(expected) if count == expected => bit_count,
            Length::Parts if count.is_power_of_two() => bit_count / count as u32,
            _ => return false,
        };
        elements.iter().all(|element| match self.find_register(element) {
            Some(register) => {
                register.ty.kind == TypeKind::Predicate
                    || has_size(register, element_bit_count, rule.allows_wider)
            }
            None => !matches!(element, Operand::Vector(_) | Operand::Address { .. } | Operand::Label(_)),
        })
    }

    fn matches_scalar(self, operand: &Operand, rule: &ValueRule) -> bool {
        let is_source = rule.role >= Role::Source;
        match operand {
            Operand::Symbol(Symbol::Register(index)) => {
                is_register_compatible(self.function.registers[*index], rule)
            }
            Operand::Constant(constant) => is_source && is_constant_compatible(*constant, rule.ty),
            Operand::Symbol(Symbol::Function(_)) | Operand::Offset(..) => is_source,
            Operand::Symbol(_) | Operand::Label(_) => rule.role == Role::SourceOrSpecialOrVariable,
            Operand::Special(_) => rule.role >= Role::SourceOrSpecial,
            Operand::Part { register, .. } => self.function.registers[*register].lane_count > 1,
            Operand::Not(inner) => {
                is_source
                    && (rule.ty.kind == TypeKind::Predicate || rule.ty.is_untyped)
                    && self.matches_scalar(inner, rule)
            }
            _ => false,
        }
    }

    /// Describes `operand` for an error message.
    pub fn describe_operand(self, operand: &Operand) -> String {
        match operand {
            Operand::Symbol(Symbol::Register(index)) => {
                format!("a `{}` register", format_register_type(self.function.registers[*index]))
            }
            Operand::Symbol(Symbol::Function(_)) => "a function".into(),
            Operand::Symbol(symbol) => format!(
                "the variable `{}`",
                self.find_variable(*symbol).map_or("", |variable| &variable.name)
            ),
            Operand::Offset(..) => "an address expression".into(),
            Operand::Part { selector, .. } => format!("a register with the selector `{selector}`"),
            Operand::Special(name) => format!("`{name}`"),
            Operand::Constant(Constant::F32(_)) => "a 32-bit float immediate".into(),
            Operand::Constant(Constant::F64(_)) => "a 64-bit float immediate".into(),
            Operand::Constant(_) => "an integer immediate".into(),
            Operand::Label(_) => "a label".into(),
            Operand::Sink => "`_`".into(),
            Operand::Not(inner) | Operand::Negated(inner) => {
                format!("the negation of {}", self.describe_operand(inner))
            }
            Operand::Pair(pair) => {
                format!("{}, `|` and {}", self.describe_operand(&pair[0]), self.describe_operand(&pair[1]))
            }
            Operand::Vector(elements) | Operand::List(elements) => {
                let mut types: Vec<_> = elements
                    .iter()
                    .filter_map(|element| self.find_register(element))
                    .map(format_register_type)
                    .collect();
                types.sort();
                types.dedup();
                let registers = if types.is_empty() {
                    String::new()
                } else {
                    format!(" with `{}` registers", types.join("` and `"))
                };
                format!("a vector of length {}{registers}", elements.len())
            }
            Operand::Address { coordinates, .. } if !coordinates.is_empty() => {
                "an address with coordinates".into()
            }
            Operand::Address { base: Some(base), .. } => {
                format!("an address in {}", self.describe_operand(&Operand::Symbol(*base)))
            }
            Operand::Address { .. } => "an absolute address".into(),
        }
    }
}

fn has_size(register: Register, bit_count: u32, allows_wider: bool) -> bool {
    let register_bit_count = 8 * u32::from(register.ty.size);
    register_bit_count == bit_count || allows_wider && register_bit_count > bit_count
}

fn is_register_compatible(register: Register, rule: &ValueRule) -> bool {
    use TypeKind::*;
    match (rule.ty.kind, register.ty.kind) {
        (Predicate, kind) => kind == Predicate || register.is_packed,
        (_, Predicate) => rule.ty.is_untyped,
        (Float, Float) => {
            has_size(register, rule.ty.bit_count, false) && register.is_packed == rule.ty.is_packed
        }
        (Float, Signed | Unsigned) => false,
        (Signed | Unsigned, Float) if !register.is_packed => false,
        _ => has_size(register, rule.ty.bit_count, rule.allows_wider),
    }
}

fn is_constant_compatible(constant: Constant, ty: ValueType) -> bool {
    match (constant, ty.kind) {
        _ if ty.is_untyped => true,
        (Constant::Signed(_) | Constant::Unsigned(_), kind) => kind != TypeKind::Float,
        (_, TypeKind::Float) => ty.bit_count >= 32 && !ty.is_packed,
        (Constant::F32(_), TypeKind::Bits) => ty.bit_count == 32,
        (Constant::F64(_), TypeKind::Bits) => ty.bit_count == 64,
        _ => false,
    }
}

fn format_register_type(Register { ty, lane_count, is_packed }: Register) -> String {
    let vector = if lane_count > 1 { format!(".v{lane_count} ") } else { String::new() };
    let letter = match ty.kind {
        TypeKind::Predicate => return vector + ".pred",
        TypeKind::Float if is_packed => return vector + ".f16x2",
        TypeKind::Float => 'f',
        TypeKind::Signed => 's',
        TypeKind::Unsigned => 'u',
        TypeKind::Bits | TypeKind::Opaque => 'b',
    };
    format!("{vector}.{letter}{}", 8 * u32::from(ty.size))
}
