//! Resolves names and labels in the nested blocks of a function. A label may be used before its definition.

use foldhash::HashMap;

use super::lexer::Token;
use super::{Register, Symbol, Target};
use crate::error::Result;

/// This limit bounds the time to look a name up in the enclosing blocks.
const MAX_BLOCK_DEPTH: usize = 256;

#[derive(Clone, Copy)]
enum Binding {
    Single(Symbol),
    /// A register range `%r<count>`. `id` is the text offset of its declaration.
    Range {
        id: usize,
        count: u32,
        register: Register,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct BindingKey<'a> {
    name: &'a str,
    /// Whether `name` is the prefix of a register range.
    is_range: bool,
}

struct OpenBlock<'a> {
    /// An index into [`Scopes::parents`].
    id: usize,
    declared_keys: Vec<BindingKey<'a>>,
}

#[derive(Default)]
pub(super) struct Scopes<'a> {
    /// The bindings of each name, innermost last, each with the depth of its block.
    bindings: HashMap<BindingKey<'a>, Vec<(usize, Binding)>>,
    /// The blocks that enclose the current token, innermost last.
    open_blocks: Vec<OpenBlock<'a>>,
    /// The ID of the enclosing block of each block, indexed by block ID.
    parents: Vec<Option<usize>>,
    /// The label definitions, by block ID and name.
    labels: HashMap<(usize, &'a str), Target>,
    /// The block ID and token of each use of a label.
    label_uses: Vec<(usize, Token<'a>)>,
    /// The index in `registers` of each range member, by range ID and number. A range may be huge, so its
    /// members are added on first use.
    range_members: HashMap<(usize, u32), usize>,
    pub registers: Vec<Register>,
}

impl<'a> Scopes<'a> {
    pub fn depth(&self) -> usize {
        self.open_blocks.len()
    }

    pub fn enter_block(&mut self, brace: Token<'_>) -> Result<()> {
        if self.depth() == MAX_BLOCK_DEPTH {
            return Err(brace.error(format!("blocks nest more than {MAX_BLOCK_DEPTH} deep")));
        }
        self.parents.push(self.open_blocks.last().map(|block| block.id));
        self.open_blocks.push(OpenBlock { id: self.parents.len() - 1, declared_keys: Vec::new() });
        Ok(())
    }

    pub fn leave_block(&mut self) {
        for key in self.open_blocks.pop().into_iter().flat_map(|block| block.declared_keys) {
            self.bindings.get_mut(&key).and_then(Vec::pop);
        }
    }

    pub fn add_register(&mut self, register: Register) -> Symbol {
        self.registers.push(register);
        Symbol::Register(self.registers.len() - 1)
    }

    pub fn declare(&mut self, name: Token<'a>, symbol: Symbol) -> Result<()> {
        self.bind(name, false, Binding::Single(symbol))
    }

    pub fn declare_range(&mut self, prefix: Token<'a>, count: u32, register: Register) -> Result<()> {
        self.bind(prefix, true, Binding::Range { id: prefix.position.offset, count, register })
    }

    fn bind(&mut self, name: Token<'a>, is_range: bool, binding: Binding) -> Result<()> {
        let (key, depth) = (BindingKey { name: name.text, is_range }, self.depth());
        let bindings = self.bindings.entry(key).or_default();
        if bindings.last().is_some_and(|(binding_depth, _)| *binding_depth == depth) {
            return Err(name.reject("declared twice"));
        }
        bindings.push((depth, binding));
        if let Some(block) = self.open_blocks.last_mut() {
            block.declared_keys.push(key);
        }
        Ok(())
    }

    pub fn resolve_name(&mut self, name: &'a str) -> Option<Symbol> {
        let exact_binding =
            self.bindings.get(&BindingKey { name, is_range: false }).and_then(|bindings| bindings.last());
        let prefix = name.trim_end_matches(|character: char| character.is_ascii_digit());
        let number = name[prefix.len()..].parse::<u32>().ok();
        let range_binding = number.and_then(|number| {
            let contains_number =
                |binding: &Binding| matches!(binding, Binding::Range { count, .. } if number < *count);
            self.bindings
                .get(&BindingKey { name: prefix, is_range: true })?
                .iter()
                .rfind(|(_, binding)| contains_number(binding))
        });
        match range_binding.into_iter().chain(exact_binding).max_by_key(|(depth, _)| *depth)?.1 {
            Binding::Single(symbol) => Some(symbol),
            Binding::Range { id, register, .. } => {
                let index = self.range_members.entry((id, number?)).or_insert_with(|| {
                    self.registers.push(register);
                    self.registers.len() - 1
                });
                Some(Symbol::Register(*index))
            }
        }
    }

    fn get_current_block(&self) -> usize {
        self.open_blocks.last().map_or(0, |block| block.id)
    }

    pub fn define_label(&mut self, name: Token<'a>, target: Target) -> Result<()> {
        match self.labels.insert((self.get_current_block(), name.text), target) {
            None => Ok(()),
            Some(_) => Err(name.reject("defined twice")),
        }
    }

    /// Records a use of the label `name`, and returns its index in the result of [`Self::resolve_targets`].
    pub fn use_label(&mut self, name: Token<'a>) -> usize {
        self.label_uses.push((self.get_current_block(), name));
        self.label_uses.len() - 1
    }

    pub fn resolve_targets(&self) -> Result<Vec<Target>> {
        let resolve = |(block, name): &(usize, Token<'a>)| {
            let mut blocks = std::iter::successors(Some(*block), |block| self.parents[*block]);
            let target = blocks.find_map(|block| self.labels.get(&(block, name.text)));
            target.cloned().ok_or_else(|| name.reject("not declared"))
        };
        self.label_uses.iter().map(resolve).collect()
    }
}
