//! Parses the definition of one function: its signature, declarations and statements.

use foldhash::HashMap;

use super::declaration::Attributes;
use super::lexer::{Lexer, Position, Span, Token, TokenKind};
use super::scope::Scopes;
use super::{
    Function, Guard, Instruction, InstructionForm, Module, Opcode, Register, SourcePosition, Space, Symbol,
    Target, TypeKind,
};
use crate::error::Result;
use crate::hash::hash_bytes;

/// Directives between the signature and the body that only tune how the function is compiled.
const TUNING_DIRECTIVES: [&str; 6] = [
    ".minnctapersm",
    ".maxnctapersm",
    ".noreturn",
    ".abi_preserve",
    ".abi_preserve_control",
    ".local_maxnreg",
];

pub(super) fn parse(module: &Module, Span { start, end_offset }: Span) -> Result<Function> {
    let mut parser = Parser {
        module,
        lexer: Lexer::new(&module.text[..end_offset], start),
        scopes: Scopes::default(),
        function: Function::default(),
        forms: HashMap::default(),
        source: None,
    };
    parser.parse_signature()?;
    parser.parse_body()?;
    parser.finish()
}

pub(super) struct Parser<'a> {
    pub module: &'a Module,
    pub lexer: Lexer<'a>,
    pub scopes: Scopes<'a>,
    pub function: Function,
    /// The index of each form by its spelling.
    forms: HashMap<&'a str, usize>,
    source: Option<SourcePosition>,
}

impl<'a> Parser<'a> {
    fn parse_signature(&mut self) -> Result<()> {
        self.scopes.enter_block(self.lexer.next)?;
        self.lexer.parse_linkage();
        let is_kernel = self.lexer.take().text == ".entry";
        if self.lexer.eat(".attribute") {
            self.lexer.expect("(")?;
            self.lexer.parse_attribute_list()?;
        }
        if !is_kernel {
            self.function.results = self.parse_parameters(is_kernel)?;
        }
        self.lexer.take_name()?;
        self.function.params = self.parse_parameters(is_kernel)?;
        while self.lexer.next.kind == TokenKind::DottedName {
            let directive = self.lexer.take();
            match directive.text {
                ".maxntid" => self.function.max_threads = Some(self.parse_dimensions()?),
                ".reqntid" => self.function.required_threads = Some(self.parse_dimensions()?),
                ".maxnreg" => self.function.max_register_count = Some(self.lexer.parse_u32()?),
                ".reqnctapercluster" => {
                    self.function.cluster.required_dimensions = Some(self.parse_dimensions()?)
                }
                ".explicitcluster" => self.function.cluster.is_explicit = true,
                ".maxclusterrank" => self.function.cluster.max_block_count = Some(self.lexer.parse_u32()?),
                ".blocksareclusters" => self.function.cluster.blocks_are_clusters = true,
                ".pragma" => self.parse_pragma(usize::MAX)?,
                known if TUNING_DIRECTIVES.contains(&known) => drop(self.parse_dimensions()?),
                _ => return Err(directive.reject("not a directive for a function")),
            }
        }
        Ok(())
    }

    /// Parses up to three numbers. An omitted dimension is 1.
    fn parse_dimensions(&mut self) -> Result<[u32; 3]> {
        let mut dimensions = [1; 3];
        for (axis, dimension) in dimensions.iter_mut().enumerate() {
            let is_specified =
                if axis == 0 { self.lexer.next.kind == TokenKind::Number } else { self.lexer.eat(",") };
            if is_specified {
                *dimension = self.lexer.parse_u32()?;
            }
        }
        Ok(dimensions)
    }

    fn parse_parameters(&mut self, is_kernel: bool) -> Result<Vec<Symbol>> {
        if !self.lexer.eat("(") {
            return Ok(Vec::new());
        }
        self.parse_list(")", |parser| {
            let first = parser.lexer.next;
            let attributes = parser.lexer.parse_attributes(false)?;
            if attributes.space != Space::Param && (is_kernel || attributes.space != Space::Reg) {
                return Err(first.reject("not a space for this parameter"));
            }
            parser.parse_declarator(&attributes)?.ok_or_else(|| first.error("a parameter cannot be a range"))
        })
    }

    /// Parses a comma-separated list, which may be empty, and consumes `terminator`.
    pub fn parse_list<T>(
        &mut self,
        terminator: &str,
        mut parse_item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut has_more = !self.lexer.is_at(terminator);
        while has_more {
            items.push(parse_item(self)?);
            has_more = self.lexer.eat(",");
        }
        self.lexer.expect(terminator).map(|()| items)
    }

    fn parse_pragma(&mut self, instruction_index: usize) -> Result<()> {
        self.function
            .nounroll_indices
            .extend(self.lexer.next.text.contains("nounroll").then_some(instruction_index));
        self.lexer.take_through(";")
    }

    fn parse_body(&mut self) -> Result<()> {
        if !self.lexer.is_at("{") {
            return Err(self.lexer.create_expected_error("`{`"));
        }
        loop {
            match (self.lexer.next.kind, self.lexer.next.text) {
                (_, "{") => self.scopes.enter_block(self.lexer.take())?,
                (_, "}") => {
                    self.lexer.take();
                    self.scopes.leave_block();
                    if self.scopes.depth() == 1 {
                        return Ok(());
                    }
                }
                (_, ";") => drop(self.lexer.take()),
                (_, ".loc") => self.parse_source_position()?,
                (_, ".pragma") => {
                    self.lexer.take();
                    self.parse_pragma(self.function.instructions.len())?;
                }
                (TokenKind::DottedName, _) => self.parse_declaration()?,
                _ => self.parse_statement()?,
            }
        }
    }

    fn parse_source_position(&mut self) -> Result<()> {
        let lexer = &mut self.lexer;
        let hash_input_len = lexer.hash_input.len();
        lexer.take();
        self.source = Some(SourcePosition {
            file: lexer.parse_u32()?,
            line: lexer.parse_u32()?,
            column: lexer.parse_u32()?,
        });
        while lexer.eat(",") {
            if lexer.eat("inlined_at") {
                (0..3).try_for_each(|_| lexer.parse_u32().map(drop))?;
            } else {
                lexer.expect("function_name")?;
                if !lexer.eat(".debug_str") {
                    lexer.take_name()?;
                }
                lexer.parse_displacement()?;
            }
        }
        lexer.hash_input.truncate(hash_input_len);
        Ok(())
    }

    fn parse_declaration(&mut self) -> Result<()> {
        let is_external = self.lexer.parse_linkage();
        let first = self.lexer.next;
        let attributes = self.lexer.parse_attributes(is_external)?;
        if !matches!(attributes.space, Space::Global | Space::Const) {
            return self.parse_list(";", |parser| parser.parse_declarator(&attributes)).map(drop);
        }
        // The indexer has already parsed this declaration.
        let variable_indices = self.module.body_variable_ranges.get(&first.position.offset);
        for index in
            variable_indices.ok_or_else(|| first.error("a variable's space must start its line"))?.clone()
        {
            let text = &self.module.variables[index].declaration.name;
            self.scopes.declare(Token { text, ..first }, Symbol::Variable(index))?;
        }
        self.lexer.take_through(";")
    }

    /// Declares one name and returns its symbol, or declares a range of registers and returns `None`.
    fn parse_declarator(&mut self, attributes: &Attributes) -> Result<Option<Symbol>> {
        let name = self.lexer.take_name()?;
        let symbol = if attributes.space == Space::Reg {
            let Attributes { ty, lane_count, is_packed, .. } = *attributes;
            let register = Register { ty, lane_count, is_packed };
            if self.lexer.eat("<") {
                self.scopes.declare_range(name, self.lexer.parse_u32()?, register)?;
                return self.lexer.expect(">").map(|()| None);
            }
            self.scopes.add_register(register)
        } else {
            let index = self.function.locals.len();
            self.replace_name_in_hash_input(name, index);
            self.function.locals.push(attributes.declare(name, &self.lexer.parse_dimensions(attributes)?)?);
            Symbol::Local(index)
        };
        if name.text != "_" {
            self.scopes.declare(name, symbol)?;
        }
        Ok(Some(symbol))
    }

    fn remove_from_hash_input(&mut self, last_token: Token<'_>) {
        let hash_input = &mut self.lexer.hash_input;
        hash_input.truncate(hash_input.len() - last_token.text.len() - 1);
    }

    /// Replaces `last_token` in the lexer's `hash_input` with `number`.
    pub fn replace_name_in_hash_input(&mut self, last_token: Token<'_>, number: usize) {
        self.remove_from_hash_input(last_token);
        // No token starts with this byte, which UTF-8 does not use.
        self.lexer.hash_input.push(0xff);
        self.lexer.hash_input.extend_from_slice(&(number as u64).to_le_bytes());
    }

    /// Records a use of the label `last_token`, and returns its index in `Function::targets`.
    pub fn record_label_use(&mut self, last_token: Token<'a>) -> usize {
        self.replace_name_in_hash_input(last_token, usize::MAX);
        self.scopes.use_label(last_token)
    }

    fn parse_statement(&mut self) -> Result<()> {
        let line = self.lexer.next.position.line;
        let guard = if self.lexer.eat("@") { Some(self.parse_guard()?) } else { None };
        let name = self.lexer.take_kind(TokenKind::Name, "an instruction")?;
        if guard.is_none() && self.lexer.is_at(":") {
            return self.parse_label(name);
        }
        let form = self.parse_form(name)?;
        let operands = self.parse_operands(self.function.forms[form].opcode)?;
        self.function.instructions.push(Instruction { guard, form, operands, line, source: self.source });
        Ok(())
    }

    fn parse_guard(&mut self) -> Result<Guard> {
        let is_negated = self.lexer.eat("!");
        let name = self.lexer.take_name()?;
        match self.scopes.resolve_name(name.text) {
            Some(Symbol::Register(register))
                if self.scopes.registers[register].ty.kind == TypeKind::Predicate =>
            {
                Ok(Guard { register, is_negated })
            }
            _ => Err(name.reject("not a predicate register")),
        }
    }

    fn parse_label(&mut self, name: Token<'a>) -> Result<()> {
        let colon = self.lexer.take();
        self.remove_from_hash_input(colon);
        self.remove_from_hash_input(name);
        let target = if self.lexer.eat(".branchtargets") {
            let labels = self.parse_list(";", |parser| {
                parser.lexer.take_name().map(|name| parser.record_label_use(name))
            })?;
            Target::Branches(labels.into())
        } else if self.lexer.eat(".callprototype") || self.lexer.eat(".calltargets") {
            self.lexer.take_through(";")?;
            Target::Signature
        } else {
            Target::Instruction(self.function.instructions.len())
        };
        self.scopes.define_label(name, target)
    }

    fn parse_form(&mut self, name: Token<'a>) -> Result<usize> {
        let mut last = name;
        while self.lexer.next.kind == TokenKind::DottedName {
            last = self.lexer.take();
        }
        let spelling = &self.lexer.text[name.position.offset..last.position.offset + last.text.len()];
        if let Some(index) = self.forms.get(spelling) {
            return Ok(*index);
        }
        let fallback = (self.module.version > Opcode::ISA_VERSION).then_some(Opcode::Newer);
        let opcode =
            Opcode::parse(name.text).or(fallback).ok_or_else(|| name.reject("not a PTX instruction"))?;
        let mut modifier_lexer =
            Lexer::new(spelling, Position { offset: name.text.len(), line: name.position.line });
        let modifiers = std::iter::from_fn(|| {
            (modifier_lexer.next.kind != TokenKind::End).then(|| modifier_lexer.take().text.into())
        });
        self.function.forms.push(InstructionForm { opcode, modifiers: modifiers.collect() });
        self.forms.insert(spelling, self.function.forms.len() - 1);
        Ok(self.function.forms.len() - 1)
    }

    fn finish(mut self) -> Result<Function> {
        let targets = self.scopes.resolve_targets()?;
        for target in &targets {
            let (kind, index) = match target {
                Target::Instruction(index) => (0, *index),
                Target::Branches(labels) => (1, labels.first().copied().unwrap_or(usize::MAX)),
                Target::Signature => (2, 0),
            };
            self.lexer.hash_input.push(kind);
            self.lexer.hash_input.extend_from_slice(&(index as u64).to_le_bytes());
        }
        let fingerprint = hash_bytes(&self.lexer.hash_input);
        Ok(Function { registers: self.scopes.registers, targets, fingerprint, ..self.function })
    }
}
