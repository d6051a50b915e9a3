//! Parses `forms.txt`, and matches an instruction's modifiers against its forms. That file describes the notation.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::isa::Requirement;
use super::operand_rule::is_type_name;
use crate::syntax::{Opcode, Space};

static FORMS: LazyLock<HashMap<Opcode, Vec<Form>>> = LazyLock::new(|| parse_table(include_str!("forms.txt")));

/// The modifiers that ptxas ignores on any instruction that has no use for them.
const IGNORED_MODIFIERS: [&str; 10] = [
    ".pred",
    ".finite",
    ".infinite",
    ".number",
    ".notanumber",
    ".normal",
    ".subnormal",
    ".texref",
    ".samplerref",
    ".surfref",
];

pub(super) fn get_forms(opcode: Opcode) -> &'static [Form] {
    FORMS.get(&opcode).map_or(&[], Vec::as_slice)
}

/// One line of the table.
#[derive(Clone, Default)]
pub(super) struct Form {
    slots: Vec<Slot>,
    /// The number of leading slots that the leading modifiers must fill, in order.
    fixed_count: usize,
    ignored_modifiers: Option<Slot>,
    allows_other_modifiers: bool,
    requirement: Requirement,
    /// The operand patterns, separated by spaces.
    pub operands: String,
}

/// The result of matching modifiers against a form.
pub(super) struct FormMatch {
    pub requirement: Requirement,
    /// Whether there is a modifier that ptxas ignores.
    pub has_ignored_modifier: bool,
}

/// A position for one modifier.
#[derive(Clone)]
struct Slot {
    choices: Vec<Choice>,
    is_optional: bool,
}

#[derive(Clone)]
struct Choice {
    /// The modifier without its dot.
    name: Box<str>,
    requirement: Requirement,
}

/// A set of modifiers whose relative order is significant.
#[derive(Clone, Copy)]
enum OrderedClass {
    Type,
    Space,
    Layout,
}

impl OrderedClass {
    fn from_modifier(modifier: &str) -> Option<Self> {
        match modifier {
            ".row" | ".col" => Some(Self::Layout),
            _ if is_type_name(&modifier[1..]) => Some(Self::Type),
            _ => Space::parse(modifier).map(|_| Self::Space),
        }
    }
}

impl Slot {
    fn parse(text: &str) -> Self {
        let optional_text = text.strip_circumfix('[', ']');
        let mut choices = Vec::new();
        for choice in optional_text.unwrap_or(text).split('|') {
            let (name, requirement) =
                choice.split_once('@').map_or((choice, Requirement::default()), |(name, requirement)| {
                    (name, Requirement::parse(requirement))
                });
            choices.extend(expand_range(name).into_iter().map(|name| Choice { name, requirement }));
        }
        Self { choices, is_optional: optional_text.is_some() }
    }

    fn find_choice(&self, modifier: &str) -> Option<&Choice> {
        self.choices.iter().find(|choice| *choice.name == modifier[1..])
    }
}

impl Form {
    pub fn match_modifiers(&self, modifiers: &[Box<str>]) -> Option<FormMatch> {
        let mut fixed_slots = self.slots[..self.fixed_count].iter().zip(modifiers);
        if !fixed_slots.all(|(slot, modifier)| slot.find_choice(modifier).is_some()) {
            return None;
        }
        let (mut filled_mask, mut has_ignored_modifier) = (0_u32, false);
        let mut requirement = self.requirement;
        // For each `OrderedClass`, the index of the first slot that its next modifier may fill.
        let mut first_indices = [0; 3];
        for (position, modifier) in modifiers.iter().enumerate() {
            let class = OrderedClass::from_modifier(modifier);
            let first_index = class.map_or(0, |class| first_indices[class as usize]);
            let found = (first_index..self.slots.len())
                .filter(|index| filled_mask & 1 << index == 0)
                .find_map(|index| Some((index, self.slots[index].find_choice(modifier)?)));
            match found {
                Some((index, choice)) => {
                    filled_mask |= 1 << index;
                    requirement = requirement.combine(choice.requirement);
                    class.inspect(|class| first_indices[*class as usize] = index);
                }
                None if self.allows_other_modifiers => {}
                // ptxas accepts a repetition of most flags.
                None if class.is_none() && modifiers[..position].contains(modifier) => {}
                None if self.ignores_modifier(modifier) => has_ignored_modifier = true,
                None => return None,
            }
        }
        let mut slots = self.slots.iter().enumerate();
        slots
            .all(|(index, slot)| slot.is_optional || filled_mask & 1 << index != 0)
            .then_some(FormMatch { requirement, has_ignored_modifier })
    }

    fn ignores_modifier(&self, modifier: &str) -> bool {
        IGNORED_MODIFIERS.contains(&modifier)
            || self.ignored_modifiers.as_ref().is_some_and(|slot| slot.find_choice(modifier).is_some())
    }

    pub fn has_modifier(&self, modifier: &str) -> bool {
        self.slots.iter().any(|slot| slot.find_choice(modifier).is_some())
    }
}

/// Expands `a<8,24,8>b` to `a8b`, `a16b` and `a24b`.
fn expand_range(name: &str) -> Vec<Box<str>> {
    let parts: Vec<_> = name.split(['<', ',', '>']).collect();
    let [prefix, first, last, step, suffix] = parts[..] else { return vec![name.into()] };
    let [first, last, step] =
        [first, last, step].map(|number| number.parse::<usize>().expect("a range in forms.txt has numbers"));
    (first..=last).step_by(step).map(|number| format!("{prefix}{number}{suffix}").into()).collect()
}

fn expand_macros(line: &str, macros: &HashMap<&str, String>) -> String {
    let mut parts = line.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let name_len = part.find(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        let (name, rest) = part.split_at(name_len.unwrap_or(part.len()));
        expanded.extend([&macros[name], rest]);
    }
    expanded
}

fn parse_table(text: &str) -> HashMap<Opcode, Vec<Form>> {
    let mut macros = HashMap::default();
    let mut forms = HashMap::<_, Vec<_>>::default();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some((name, value)) = line.strip_prefix('$').and_then(|line| line.split_once(" = ")) {
            macros.insert(name, expand_macros(value, &macros));
            continue;
        }
        let line = expand_macros(line, &macros);
        let (pattern, operands) = line.split_once(" :").expect("a form in forms.txt has a colon");
        let mut words = pattern.split(' ');
        let mut fixed_words = words.next().unwrap_or_default().split('.');
        let opcodes = fixed_words.next().unwrap_or_default();
        let slots: Vec<_> = fixed_words.map(Slot::parse).collect();
        let mut form = Form { fixed_count: slots.len(), slots, operands: operands.into(), ..Form::default() };
        for word in words {
            match word.strip_prefix('@') {
                Some(requirement) => form.requirement = Requirement::parse(requirement),
                None if word == "..." => form.allows_other_modifiers = true,
                None if let Some(names) = word.strip_prefix('~') => {
                    form.ignored_modifiers = Some(Slot::parse(names))
                }
                None => form.slots.push(Slot::parse(word)),
            }
        }
        for name in opcodes.split('|') {
            let opcode = Opcode::parse(name).expect("a form in forms.txt starts with opcodes");
            forms.entry(opcode).or_default().push(form.clone());
        }
    }
    forms
}
