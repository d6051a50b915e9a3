//! A PTX module: its top-level items, and the functions that have been parsed so far.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::lexer::{Lexer, Position, Span};
use super::{Declaration, Function, Symbol, function, indexer};
use crate::error::Result;
use crate::metadata::InitialValue;
use crate::missing_ptx::TargetScope;

pub struct Module {
    pub version: (u32, u32),
    /// The number in `.target sm_90`.
    pub target: u32,
    /// The meaning of the target's suffix, such as the `a` of `sm_90a`.
    pub target_scope: TargetScope,
    pub(crate) target_line: u32,
    /// Whether `.target` has `debug`, which turns off the assembler's optimizations.
    pub is_debug: bool,
    /// The hash of the directives that apply to all functions.
    pub fingerprint: u128,
    pub functions: Vec<FunctionItem>,
    /// The variables at module scope, then the `.global` and `.const` variables that functions declare.
    pub variables: Vec<VariableItem>,
    pub(super) text: String,
    pub(super) names: HashMap<String, Symbol>,
    pub(super) files: HashMap<u32, String>,
    /// The range of `variables` for each `.global` or `.const` declaration inside a function, keyed by the
    /// text offset of its state space token.
    pub(super) body_variable_ranges: HashMap<usize, std::ops::Range<usize>>,
}

#[derive(Debug)]
pub struct FunctionItem {
    pub name: String,
    pub is_kernel: bool,
    /// Whether the declaration has `.extern`.
    pub(crate) is_external: bool,
    /// The line of the first declaration or of the definition.
    pub(crate) line: u32,
    pub(crate) result_count: usize,
    /// The numbers of arguments that a call may have. A final array of unspecified length may be omitted.
    pub(crate) argument_counts: RangeInclusive<usize>,
    /// The text of the definition, or `None` if the module only declares the function.
    pub(super) definition: Option<Span>,
    /// The offset in the text of the opening brace of the definition.
    pub(super) body_offset: usize,
    pub(super) parsed: OnceLock<Result<Function>>,
}

#[derive(Debug)]
pub struct VariableItem {
    pub declaration: Declaration,
    pub fingerprint: u128,
    /// The pointers in this value index [`Module::variables`]. `None` if only the driver or a linker can
    /// compute the bytes.
    pub initial_value: Option<InitialValue>,
    /// The initial value with the executor's addresses. It is set only if `initial_value` is `None` because
    /// it depends on addresses that the driver assigns.
    pub(crate) emulated_initial_value: Option<InitialValue>,
    /// The variables and functions whose addresses are in the initializer.
    pub points_to: Vec<Symbol>,
}

impl FunctionItem {
    pub fn is_defined(&self) -> bool {
        self.definition.is_some()
    }
}

impl Module {
    /// Parses `bytes` up to the first NUL. Function bodies are parsed on first use.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
        // Comments may be in any encoding. The lossy conversion is much slower, so it is only the fallback.
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        let module = indexer::index_module(&text)?;
        Ok(Self { text: text.into_owned(), ..module })
    }

    /// Parses only the `.version` directive of `bytes`.
    pub(crate) fn parse_version(bytes: &[u8]) -> Result<(u32, u32)> {
        indexer::parse_version(&mut Lexer::new(
            &String::from_utf8_lossy(bytes),
            Position { offset: 0, line: 1 },
        ))
    }

    /// Resolves `name` at module scope.
    pub fn find_symbol(&self, name: &str) -> Option<Symbol> {
        self.names.get(name).copied()
    }

    /// Returns the path that a `.file` directive assigned to `number`.
    pub fn get_file_path(&self, number: u32) -> Option<&str> {
        self.files.get(&number).map(String::as_str)
    }

    /// Returns the syntax tree of `functions[index]`, parsed on first use, or `None` if the function is only
    /// declared.
    pub fn get_function(&self, index: usize) -> Result<Option<&Function>> {
        let item = &self.functions[index];
        let Some(span) = item.definition else { return Ok(None) };
        item.parsed.get_or_init(|| function::parse(self, span)).as_ref().map(Some).map_err(Clone::clone)
    }

    /// Parses each defined function, and yields it with its index in `functions`. The trees are not cached: they
    /// are several times the size of the text.
    pub(crate) fn parse_definitions(&self) -> impl Iterator<Item = (usize, Result<Function>)> {
        let items = self.functions.iter().enumerate();
        items.filter_map(|(index, item)| Some((index, function::parse(self, item.definition?))))
    }

    /// Checks the syntax of every function. [`crate::validation`] has the rest of the driver's checks.
    pub fn validate(&self) -> Result<()> {
        self.parse_definitions().try_for_each(|(_, function)| function.map(drop))
    }

    pub(crate) fn get_text(&self) -> &str {
        &self.text
    }

    /// Returns the module's text, in which each kernel other than `functions[kernel_index]` has an empty body.
    pub fn extract_kernel(&self, kernel_index: usize) -> String {
        let others = self
            .functions
            .iter()
            .enumerate()
            .filter(|(index, item)| item.is_kernel && *index != kernel_index);
        let mut bodies: Vec<_> =
            others.filter_map(|(_, item)| Some(item.body_offset..item.definition?.end_offset)).collect();
        bodies.sort_by_key(|body| body.start);
        let (mut text, mut copied_len) = (String::new(), 0);
        for body in bodies {
            text.extend([&self.text[copied_len..body.start], "{}"]);
            copied_len = body.end;
        }
        text + &self.text[copied_len..]
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("version", &self.version)
            .field("target", &self.target)
            .field("functions", &self.functions.len())
            .field("variables", &self.variables.len())
            .finish_non_exhaustive()
    }
}
