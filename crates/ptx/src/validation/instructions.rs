//! Checks the instructions of a function against the table of forms.

use std::rc::Rc;

use foldhash::HashMap;

use super::isa::{Isa, Requirement};
use super::operand_rule::{Length, OperandRule, ValueRule};
use super::operands::Scope;
use super::table::{Form, FormMatch, get_forms};
use crate::error::{ImageError, Result};
use crate::syntax::{Instruction, InstructionForm, Module, Opcode, Operand, Space, Symbol};

/// The special registers that PTX 4.0 or sm_50 lacks, by prefix.
const SPECIAL_REGISTER_REQUIREMENTS: [(&str, &str); 8] = [
    ("%cluster", "7.8/90"),
    ("%nclusterid", "7.8/90"),
    ("%is_explicit_cluster", "7.8/90"),
    ("%aggr_smem_size", "8.1/90"),
    ("%reserved_smem_offset", "7.6/80"),
    ("%current_graph_exec", "8.0"),
    ("%total_smem_size", "4.1"),
    ("%dynamic_smem_size", "4.1"),
];

/// The requirement of a load or a store of 256 bits. No other vector may exceed 128 bits.
const WIDE_ACCESS_REQUIREMENT: &str = "8.8/100";

/// The first architecture for which ptxas does not compile 32-bit global addresses.
const FIRST_64_BIT_ONLY_ARCH: u32 = 90;

fn is_plain_access(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::Ld | Opcode::Ldu | Opcode::St | Opcode::Atom | Opcode::Red)
}

/// A form of the table, applied to the modifiers of an instruction.
struct Signature {
    requirement: Requirement,
    operands: Vec<SignatureOperand>,
    required_count: usize,
    allows_more_operands: bool,
}

struct SignatureOperand {
    rule: OperandRule,
    is_optional: bool,
}

/// The first way in which an instruction's operands differ from a signature.
enum Mismatch {
    Count,
    Operand { index: usize, rule: OperandRule },
}

impl Signature {
    fn new(table_form: &Form, form: &InstructionForm) -> Option<Self> {
        let FormMatch { mut requirement, has_ignored_modifier } =
            table_form.match_modifiers(&form.modifiers)?;
        if has_ignored_modifier {
            return Some(Self {
                requirement,
                operands: Vec::new(),
                required_count: 0,
                allows_more_operands: true,
            });
        }
        let mut operands = Vec::new();
        for pattern in table_form.operands.split_whitespace().filter(|pattern| *pattern != "...") {
            let (pattern, condition) = pattern
                .split_once('?')
                .map_or((pattern, None), |(pattern, condition)| (pattern, Some(condition)));
            let is_optional = condition == Some("");
            let has_modifier = |name: &str| form.modifiers.iter().any(|modifier| modifier[1..] == *name);
            if is_optional || condition.is_none_or(|names| names.split('|').any(has_modifier)) {
                operands.push(SignatureOperand { rule: OperandRule::new(pattern, form), is_optional });
            }
        }
        for operand in operands.iter().filter(|_| is_plain_access(form.opcode) || form.opcode == Opcode::Mov)
        {
            if let OperandRule::Value(ValueRule { ty, length: Length::Vector(count), .. }) = operand.rule {
                match ty.bit_count as usize * count {
                    ..=128 => {}
                    256 if matches!(form.opcode, Opcode::Ld | Opcode::St) => {
                        requirement = requirement.combine(Requirement::parse(WIDE_ACCESS_REQUIREMENT))
                    }
                    _ => return None,
                }
            }
        }
        let required_count = operands.iter().filter(|operand| !operand.is_optional).count();
        Some(Self {
            requirement,
            operands,
            required_count,
            allows_more_operands: table_form.operands.ends_with("..."),
        })
    }

    fn find_mismatch(&self, scope: Scope<'_>, operands: &[Operand]) -> Option<Mismatch> {
        let has_too_many = operands.len() > self.operands.len() && !self.allows_more_operands;
        let Some(mut optional_count) =
            operands.len().checked_sub(self.required_count).filter(|_| !has_too_many)
        else {
            return Some(Mismatch::Count);
        };
        let present = self.operands.iter().filter(|expected| {
            let is_present = !expected.is_optional || optional_count > 0;
            optional_count -= usize::from(expected.is_optional && is_present);
            is_present
        });
        let (index, (expected, _)) = present
            .zip(operands)
            .enumerate()
            .find(|(_, (expected, operand))| !scope.matches_rule(operand, &expected.rule))?;
        Some(Mismatch::Operand { index, rule: expected.rule })
    }

    fn describe_mismatch(
        &self,
        mismatch: &Mismatch,
        scope: Scope<'_>,
        form: &InstructionForm,
        operands: &[Operand],
    ) -> String {
        match *mismatch {
            Mismatch::Count => {
                let (min, max) = (self.required_count, self.operands.len());
                let expected = match self.allows_more_operands {
                    true => format!("at least {min}"),
                    false if min == max => min.to_string(),
                    false => format!("{min} to {max}"),
                };
                format!("the operand count of `{form}` is {}, expected {expected}", operands.len())
            }
            Mismatch::Operand { index, rule } => {
                format!(
                    "operand {} of `{form}` is {}, expected {rule}",
                    index + 1,
                    scope.describe_operand(&operands[index])
                )
            }
        }
    }
}

/// What is known about all instructions with one spelling.
struct ResolvedForm {
    /// The signatures whose modifiers match, including those that the module's version or target lacks.
    signatures: Vec<Signature>,
    /// The state space that a variable in the address operand must have.
    address_space: Option<Space>,
    /// Whether the address operand is a global or a generic address.
    needs_wide_address: bool,
}

impl ResolvedForm {
    fn new(form: &InstructionForm) -> Self {
        Self {
            signatures: get_forms(form.opcode)
                .iter()
                .filter_map(|table_form| Signature::new(table_form, form))
                .collect(),
            needs_wide_address: is_plain_access(form.opcode)
                && !form.has_modifier(".async")
                && !form.has_modifier(".bulk")
                && form.spaces().all(|space| space == Space::Global),
            address_space: form.spaces().next().filter(|_| is_plain_access(form.opcode)),
        }
    }
}

/// Checks the functions of one module. Each distinct spelling is looked up in the table once.
pub(super) struct InstructionValidator {
    isa: Isa,
    capability: u32,
    resolved_forms: HashMap<InstructionForm, Rc<ResolvedForm>>,
}

impl InstructionValidator {
    pub fn new(isa: Isa, capability: u32) -> Self {
        Self { isa, capability, resolved_forms: HashMap::default() }
    }

    pub fn validate_function(&mut self, scope: Scope<'_>) -> Result<()> {
        let resolved_forms: Vec<_> =
            scope.function.forms.iter().map(|form| self.resolve_form(form)).collect();
        scope.function.instructions.iter().try_for_each(|instruction| {
            self.validate_instruction(scope, instruction, &resolved_forms[instruction.form])
                .map_err(|message| ImageError::syntax(instruction.line, message))
        })
    }

    fn resolve_form(&mut self, form: &InstructionForm) -> Rc<ResolvedForm> {
        if let Some(resolved) = self.resolved_forms.get(form) {
            return resolved.clone();
        }
        self.resolved_forms.entry(form.clone()).or_insert(Rc::new(ResolvedForm::new(form))).clone()
    }

    fn validate_instruction(
        &self,
        scope: Scope<'_>,
        instruction: &Instruction,
        resolved: &ResolvedForm,
    ) -> Result<(), String> {
        let (form, operands) = (&scope.function.forms[instruction.form], &instruction.operands[..]);
        let iter_matching = || {
            resolved.signatures.iter().filter(|signature| signature.find_mismatch(scope, operands).is_none())
        };
        if !iter_matching().any(|signature| signature.requirement.is_met_by(self.isa)) {
            // Of several alternatives, the one for this target needs only another version.
            return match iter_matching()
                .min_by_key(|signature| !signature.requirement.accepts_target(self.isa))
            {
                Some(signature) => Err(signature.requirement.describe_unmet(self.isa, &format!("`{form}`"))),
                None if self.isa.is_newer_than_table() => Ok(()),
                None => Err(describe_invalid_instruction(scope, form, operands, &resolved.signatures)),
            };
        }
        let is_unsynchronized =
            matches!(form.opcode, Opcode::Shfl | Opcode::Vote) && !form.has_modifier(".sync");
        if is_unsynchronized && self.isa.version >= (6, 4) && self.isa.target.arch >= 70 {
            return Err(format!("`{form}` requires `.sync` from `.version 6.4` and `.target sm_70`"));
        }
        if form.opcode == Opcode::Wmma && self.isa.version >= (6, 3) && !form.has_modifier(".aligned") {
            return Err(format!("`{form}` requires `.aligned` from `.version 6.3`"));
        }
        if form.opcode == Opcode::Call {
            return validate_call(scope.module, instruction);
        }
        operands.iter().try_for_each(|operand| match operand {
            Operand::Special(name) => self.validate_special_register(name),
            Operand::Address { base: Some(Symbol::Register(index)), .. } => {
                let is_truncated =
                    resolved.needs_wide_address && scope.function.registers[*index].ty.size == 4;
                if is_truncated && self.capability >= FIRST_64_BIT_ONLY_ARCH {
                    return Err(format!("the address of `{form}` is in a 32-bit register, expected 64 bits"));
                }
                Ok(())
            }
            Operand::Address { base: Some(base), .. } => {
                match (scope.find_variable(*base), resolved.address_space) {
                    (Some(variable), Some(space)) if variable.space != space => {
                        let space = format!("{:?}", variable.space).to_lowercase();
                        Err(format!(
                            "`{form}` cannot access `{}`, which is in the `.{space}` state space",
                            variable.name
                        ))
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        })
    }

    fn validate_special_register(&self, name: &str) -> Result<(), String> {
        let entry = SPECIAL_REGISTER_REQUIREMENTS.iter().find(|(prefix, _)| name.starts_with(prefix));
        match entry.map(|(_, requirement)| Requirement::parse(requirement)) {
            Some(requirement) if !requirement.is_met_by(self.isa) => {
                Err(requirement.describe_unmet(self.isa, &format!("`{name}`")))
            }
            _ => Ok(()),
        }
    }
}

/// Checks a direct call against the declaration of its callee.
fn validate_call(module: &Module, instruction: &Instruction) -> Result<(), String> {
    let count_elements =
        |operand: Option<&Operand>| if let Some(Operand::List(list)) = operand { list.len() } else { 0 };
    let operands = &instruction.operands;
    let callee_index = usize::from(matches!(operands.first(), Some(Operand::List(_))));
    let Some(Operand::Symbol(Symbol::Function(index))) = operands.get(callee_index) else { return Ok(()) };
    let callee = &module.functions[*index];
    let (result_count, argument_count) =
        (count_elements(operands.first()), count_elements(operands.get(callee_index + 1)));
    let name = &callee.name;
    if callee.line > instruction.line {
        Err(format!("`{name}` is called before its declaration on line {}", callee.line))
    } else if result_count != callee.result_count {
        Err(format!(
            "the call's result count is {result_count}, but that of `{name}` is {}",
            callee.result_count
        ))
    } else if !callee.argument_counts.contains(&argument_count) {
        Err(format!(
            "the call's argument count is {argument_count}, but the parameter count of `{name}` is {}",
            callee.argument_counts.end()
        ))
    } else {
        Ok(())
    }
}

/// Returns the message for an instruction that matches none of `signatures`.
fn describe_invalid_instruction(
    scope: Scope<'_>,
    form: &InstructionForm,
    operands: &[Operand],
    signatures: &[Signature],
) -> String {
    let mismatches = signatures
        .iter()
        .filter_map(|signature| Some((signature, signature.find_mismatch(scope, operands)?)));
    // The closest signature matches the most operands.
    let closest = mismatches.min_by_key(|(_, mismatch)| match mismatch {
        Mismatch::Count => usize::MAX,
        Mismatch::Operand { index, .. } => operands.len() - index,
    });
    if let Some((signature, mismatch)) = closest {
        return signature.describe_mismatch(&mismatch, scope, form, operands);
    }
    let is_known =
        |modifier: &str| get_forms(form.opcode).iter().any(|table_form| table_form.has_modifier(modifier));
    match form.modifiers.iter().find(|modifier| !is_known(modifier)) {
        Some(modifier) => format!("`{modifier}` is not a modifier or type of `{}`", form.opcode.name()),
        None => format!("`{form}` lacks a required modifier or type, or has some that cannot be combined"),
    }
}
