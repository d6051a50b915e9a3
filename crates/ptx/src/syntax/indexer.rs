//! The first pass over a module, which finds every function and variable without parsing any instruction.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::block_scan::may_declare_variables;
use super::declaration::is_linkage;
use super::initializer::{Initializer, MAX_INITIAL_BYTES, ResolvedValue};
use super::lexer::{Lexer, Position, Span, Token, TokenKind};
use super::{FunctionItem, Module, Space, Symbol, VariableItem};
use crate::error::{ImageError, Result};
use crate::hash::{create_hasher, hash_bytes};
use crate::missing_ptx::Target;

/// This limit keeps line numbers within 32 bits.
const MAX_TEXT_LEN: usize = 2 << 30;

/// Indexes `text`. The `text` field of the result is empty, and the caller must set it.
pub(super) fn index_module(text: &str) -> Result<Module> {
    if text.len() > MAX_TEXT_LEN {
        return Err(ImageError::damaged(format!(
            "the PTX text of {} bytes exceeds the limit of 2 GiB",
            text.len()
        )));
    }
    let mut lexer = Lexer::new(text, Position { offset: 0, line: 1 });
    let mut indexer = Indexer {
        module: parse_header(&mut lexer)?,
        directives_hash_input: std::mem::take(&mut lexer.hash_input),
        lexer,
        initializers: Vec::new(),
        aliases: Vec::new(),
        bodies_with_variables: Vec::new(),
        owner: None,
        function_variables: HashMap::default(),
        remaining_initial_bytes: MAX_INITIAL_BYTES,
    };
    while indexer.lexer.next.kind != TokenKind::End {
        indexer.parse_item()?;
    }
    indexer.finish()
}

/// Parses the `.version` directive at the start of a module.
pub(super) fn parse_version(lexer: &mut Lexer<'_>) -> Result<(u32, u32)> {
    if !lexer.eat(".version") {
        let is_ptx = lexer.is_at(".target") || lexer.is_at(".entry") || is_linkage(lexer.next.text);
        return Err(if is_ptx {
            ImageError::damaged("its PTX does not start with `.version`")
        } else {
            ImageError::NotAnImage
        });
    }
    let number = lexer.take_kind(TokenKind::Number, "a version")?;
    let version =
        number.text.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    version.ok_or_else(|| number.reject("not a version"))
}

fn parse_header(lexer: &mut Lexer<'_>) -> Result<Module> {
    let version = parse_version(lexer)?;
    let target_line = lexer.next.position.line;
    lexer.expect(".target")?;
    let (mut target, mut debug) = (None, false);
    loop {
        let name = lexer.take_name()?.text;
        debug |= name == "debug";
        let arch = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_"));
        target = target.or_else(|| Target::parse(arch?));
        if !lexer.eat(",") {
            break;
        }
    }
    let target = target.ok_or_else(|| ImageError::syntax(target_line, "`.target` names no architecture"))?;
    Ok(Module {
        version,
        target: target.arch,
        target_scope: target.scope,
        target_line,
        is_debug: debug,
        fingerprint: 0,
        functions: Vec::new(),
        variables: Vec::new(),
        text: String::new(),
        names: HashMap::default(),
        files: HashMap::default(),
        body_variable_ranges: HashMap::default(),
    })
}

/// Skips a parenthesized list of parameters, if there is one, and returns the numbers of arguments that it accepts.
fn count_parameters(lexer: &mut Lexer<'_>) -> Result<RangeInclusive<usize>> {
    if !lexer.eat("(") || lexer.eat(")") {
        return Ok(0..=0);
    }
    let start_len = lexer.hash_input.len();
    lexer.take_through(")")?;
    let tokens = &lexer.hash_input[start_len..];
    let count = 1 + memchr::memchr_iter(b',', tokens).count();
    Ok(count - usize::from(tokens.ends_with(b"[\0]\0)\0"))..=count)
}

type FunctionNameHash = u128;

/// The operands of an `.alias` directive.
struct Alias<'a> {
    alias: Token<'a>,
    original: Token<'a>,
}

/// The body of a function that may declare `.global` or `.const` variables.
struct FunctionBody<'a> {
    function_name: &'a str,
    /// The position of the opening brace.
    start: Position,
    /// The module's text up to the end of the body.
    text: &'a str,
}

struct Indexer<'a> {
    lexer: Lexer<'a>,
    module: Module,
    /// The tokens of the directives that apply to all functions.
    directives_hash_input: Vec<u8>,
    /// The initializer of each of `module.variables`, and the function that declares the variable, if any.
    initializers: Vec<(Initializer<'a>, Option<FunctionNameHash>)>,
    aliases: Vec<Alias<'a>>,
    bodies_with_variables: Vec<FunctionBody<'a>>,
    /// The function whose body is being searched for variables.
    owner: Option<FunctionNameHash>,
    /// The index in `module.variables` of each variable that a function declares, by function and variable
    /// name.
    function_variables: HashMap<(FunctionNameHash, &'a str), usize>,
    remaining_initial_bytes: u64,
}

impl<'a> Indexer<'a> {
    fn parse_item(&mut self) -> Result<()> {
        let lexer = &mut self.lexer;
        lexer.hash_input.clear();
        let start = lexer.next.position;
        if lexer.eat(".file") {
            let number = lexer.parse_u32()?;
            let path = lexer.take_kind(TokenKind::String, "a path")?.text;
            self.module.files.insert(number, path.trim_matches('"').into());
            while lexer.eat(",") {
                lexer.parse_integer()?;
            }
        } else if lexer.eat(".section") {
            lexer.take_kind(TokenKind::DottedName, "a section name")?;
            lexer.skip_block()?;
        } else if lexer.eat(".address_size") {
            lexer.expect("64")?;
        } else if lexer.eat(".pragma") {
            lexer.take_through(";")?;
            self.directives_hash_input.append(&mut lexer.hash_input);
        } else if lexer.eat(".alias") {
            let alias = lexer.take_name()?;
            lexer.expect(",")?;
            self.aliases.push(Alias { alias, original: lexer.take_name()? });
            lexer.expect(";")?;
            self.directives_hash_input.append(&mut lexer.hash_input);
        } else if lexer.next.kind != TokenKind::DottedName {
            return Err(lexer.create_expected_error("a directive"));
        } else {
            let is_external = lexer.parse_linkage();
            let is_function = lexer.is_at(".entry") || lexer.is_at(".func");
            return if is_function {
                self.parse_function(start, is_external)
            } else {
                self.parse_variables(is_external)
            };
        }
        Ok(())
    }

    fn parse_function(&mut self, start: Position, is_external: bool) -> Result<()> {
        let lexer = &mut self.lexer;
        let is_kernel = lexer.take().text == ".entry";
        if lexer.eat(".attribute") {
            lexer.expect("(")?;
            lexer.parse_attribute_list()?;
        }
        let result_count = *count_parameters(lexer)?.end();
        let name = lexer.take_name()?;
        let argument_counts = count_parameters(lexer)?;
        while !lexer.is_at("{") && !lexer.is_at(";") {
            if matches!(lexer.next.kind, TokenKind::End | TokenKind::Unterminated)
                || lexer.is_at(".entry")
                || lexer.is_at(".func")
            {
                return Err(lexer.create_expected_error("a function body or `;`"));
            }
            if lexer.take().text == ".pragma" {
                lexer.take_through(";")?;
            }
        }
        let (mut definition, body_start) = (None, lexer.next.position);
        if !lexer.eat(";") {
            let body = lexer.skip_block()?;
            let end_offset = body_start.offset + body.len();
            definition = Some(Span { start, end_offset });
            if may_declare_variables(body) {
                self.bodies_with_variables.push(FunctionBody {
                    function_name: name.text,
                    start: body_start,
                    text: &lexer.text[..end_offset],
                });
            }
        }

        let functions = &mut self.module.functions;
        let item = FunctionItem {
            name: name.text.into(),
            is_kernel,
            is_external,
            line: name.position.line,
            result_count,
            argument_counts,
            definition,
            body_offset: body_start.offset,
            parsed: OnceLock::new(),
        };
        match *self.module.names.entry(name.text.into()).or_insert(Symbol::Function(functions.len())) {
            Symbol::Function(index) if index == functions.len() => functions.push(item),
            Symbol::Function(_) if definition.is_none() => {}
            Symbol::Function(index) if !functions[index].is_defined() => {
                functions[index] = FunctionItem { line: functions[index].line, ..item }
            }
            _ => return Err(name.reject("defined twice")),
        }
        Ok(())
    }

    /// Parses one declaration, which may name several variables.
    fn parse_variables(&mut self, is_external: bool) -> Result<()> {
        let first = self.lexer.next;
        let attributes = self.lexer.parse_attributes(is_external)?;
        if matches!(attributes.space, Space::Reg | Space::Param) {
            return Err(first.error("registers and parameters must be declared inside a function"));
        }
        self.lexer.hash_input.extend_from_slice(&self.owner.unwrap_or_default().to_le_bytes());
        let attributes_hash = hash_bytes(&self.lexer.hash_input).to_le_bytes();
        loop {
            let lexer = &mut self.lexer;
            lexer.hash_input.clear();
            let name = lexer.take_name()?;
            let mut dimensions = lexer.parse_dimensions(&attributes)?;
            let mut initializer = Initializer::default();
            if matches!(attributes.space, Space::Global | Space::Const) && lexer.eat("=") {
                initializer =
                    Initializer::parse(lexer, attributes.ty, &mut dimensions, self.remaining_initial_bytes)?;
                self.remaining_initial_bytes -= initializer.bytes.len() as u64;
            }
            let mut fingerprint = create_hasher();
            fingerprint.write(&attributes_hash);
            fingerprint.write(&lexer.hash_input);
            let item = VariableItem {
                declaration: attributes.declare(name, &dimensions)?,
                fingerprint: fingerprint.finish_128(),
                initial_value: None,
                emulated_initial_value: None,
                points_to: Vec::new(),
            };
            self.add_variable(name, item, initializer)?;
            if !self.lexer.eat(",") {
                return self.lexer.expect(";");
            }
        }
    }

    fn add_variable(
        &mut self,
        name: Token<'a>,
        item: VariableItem,
        initializer: Initializer<'a>,
    ) -> Result<()> {
        let variables = &mut self.module.variables;
        let mut symbol = Symbol::Variable(variables.len());
        match self.owner {
            Some(owner) => drop(self.function_variables.insert((owner, name.text), variables.len())),
            None => symbol = *self.module.names.entry(name.text.into()).or_insert(symbol),
        }
        match symbol {
            Symbol::Variable(index) if index == variables.len() => {
                variables.push(item);
                self.initializers.push((initializer, self.owner));
            }
            Symbol::Variable(_) if item.declaration.is_external => {}
            Symbol::Variable(index) if variables[index].declaration.is_external => {
                variables[index] = item;
                self.initializers[index].0 = initializer;
            }
            _ => return Err(name.reject("defined twice")),
        }
        Ok(())
    }

    /// Finds the `.global` and `.const` variables of a function, which exist from when the module is loaded.
    fn parse_function_variables(&mut self) -> Result<()> {
        let mut previous = self.lexer.take();
        while self.lexer.next.kind != TokenKind::End {
            let next = self.lexer.next;
            let is_modifier = matches!(previous.kind, TokenKind::Name | TokenKind::DottedName)
                && !is_linkage(previous.text);
            if is_modifier || !matches!(next.text, ".global" | ".const") {
                previous = self.lexer.take();
                continue;
            }
            let first = self.module.variables.len();
            self.lexer.hash_input.clear();
            self.parse_variables(previous.text == ".extern")?;
            self.module.body_variable_ranges.insert(next.position.offset, first..self.module.variables.len());
            previous = Token { kind: TokenKind::Punctuation, text: ";", ..next };
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Module> {
        for FunctionBody { function_name, start, text } in std::mem::take(&mut self.bodies_with_variables) {
            self.owner = Some(hash_bytes(function_name.as_bytes()));
            self.lexer = Lexer::new(text, start);
            self.parse_function_variables()?;
        }
        let mut module = self.module;
        for Alias { alias, original } in self.aliases {
            let Some(function @ Symbol::Function(_)) = module.find_symbol(original.text) else {
                return Err(original.reject("not a function"));
            };
            module.names.insert(alias.text.into(), function);
        }
        for (index, (initializer, owner)) in self.initializers.into_iter().enumerate() {
            let resolve = |name: Token<'_>| {
                let function_variable =
                    owner.and_then(|owner| self.function_variables.get(&(owner, name.text)));
                let symbol = function_variable
                    .map(|index| Symbol::Variable(*index))
                    .or_else(|| module.find_symbol(name.text));
                Ok(match symbol.ok_or_else(|| name.reject("not declared"))? {
                    symbol @ Symbol::Variable(index) => {
                        (symbol, Some(module.variables[index].declaration.space))
                    }
                    symbol => (symbol, None),
                })
            };
            let targets: Vec<_> =
                initializer.addresses.iter().map(|address| resolve(address.name)).collect::<Result<_>>()?;
            let item = &mut module.variables[index];
            match initializer.resolve(&targets).filter(|_| !item.declaration.is_external) {
                Some(ResolvedValue::Exact(value)) => item.initial_value = Some(value),
                Some(ResolvedValue::Emulated(value)) => item.emulated_initial_value = Some(value),
                None => {}
            }
            item.points_to = targets.into_iter().map(|(symbol, _)| symbol).collect();
        }
        module.fingerprint = hash_bytes(&self.directives_hash_input);
        Ok(module)
    }
}
