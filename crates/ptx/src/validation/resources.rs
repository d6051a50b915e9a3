//! The checks that need the whole module: that each referenced function is defined, and the sizes of its memory.

use foldhash::HashSet;

use super::Compilation;
use crate::error::{ImageError, Result};
use crate::syntax::{Function, Module, SYSTEM_CALLS, Space, Symbol};

const MAX_CONSTANT_SIZE: u64 = 64 << 10;

/// The module-scope symbols and the shared memory that one function uses.
#[derive(Clone, Default)]
struct FunctionUses {
    /// The functions and the shared variables that the function references, each with the line of the first use.
    references: Vec<(Symbol, u32)>,
    /// The size in bytes of the shared variables that the function declares.
    shared_size: u64,
}

pub(super) struct ResourceUses<'a> {
    module: &'a Module,
    /// Indexed like `module.functions`.
    functions: Vec<FunctionUses>,
}

impl<'a> ResourceUses<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, functions: vec![FunctionUses::default(); module.functions.len()] }
    }

    pub fn record_function(&mut self, index: usize, function: &Function) {
        let shared_variables = function.locals.iter().filter(|local| local.space == Space::Shared);
        let shared_size = shared_variables.fold(0_u64, |size, local| size.saturating_add(local.size));
        let mut seen = HashSet::default();
        let references =
            function.module_references.iter().filter(|(symbol, _)| seen.insert(*symbol)).copied().collect();
        self.functions[index] = FunctionUses { references, shared_size };
    }

    pub fn validate(&self, compilation: Compilation) -> Result<()> {
        self.validate_declarations()?;
        self.validate_constant_size()?;
        if !compilation.is_relocatable {
            self.validate_definitions()?;
            self.validate_shared_sizes(compilation.capability)?;
        }
        Ok(())
    }

    fn validate_declarations(&self) -> Result<()> {
        for (index, item) in self.module.functions.iter().enumerate() {
            let is_alias = self.module.find_symbol(&item.name) != Some(Symbol::Function(index));
            if !(item.is_defined()
                || item.is_external
                || item.is_kernel
                || is_alias
                || SYSTEM_CALLS.contains(&item.name.as_str()))
            {
                return Err(ImageError::syntax(
                    item.line,
                    format!("the function `{}` has neither a definition nor `.extern`", item.name),
                ));
            }
        }
        Ok(())
    }

    fn validate_definitions(&self) -> Result<()> {
        for (symbol, line) in self.functions.iter().flat_map(|uses| &uses.references) {
            let Symbol::Function(index) = symbol else { continue };
            let item = &self.module.functions[*index];
            if !item.is_defined() && !SYSTEM_CALLS.contains(&item.name.as_str()) {
                return Err(ImageError::syntax(
                    *line,
                    format!(
                        "the function `{}` is declared but not defined; link the module with its definition",
                        item.name
                    ),
                ));
            }
        }
        Ok(())
    }

    fn validate_constant_size(&self) -> Result<()> {
        let mut size = 0_u64;
        for variable in self.module.variables.iter().map(|item| &item.declaration) {
            size += if variable.space == Space::Const && !variable.is_external { variable.size } else { 0 };
            if size > MAX_CONSTANT_SIZE {
                return Err(ImageError::syntax(
                    variable.line,
                    format!(
                        "the `.const` variables up to `{}` have {size} bytes; the limit is {MAX_CONSTANT_SIZE}",
                        variable.name
                    ),
                ));
            }
        }
        Ok(())
    }

    fn validate_shared_sizes(&self, capability: u32) -> Result<()> {
        let max_size = get_max_shared_size(capability);
        let variables = (0..self.module.variables.len()).map(Symbol::Variable);
        let all_symbols = (0..self.functions.len()).map(Symbol::Function).chain(variables);
        if self.sum_shared_sizes(all_symbols) <= max_size {
            return Ok(());
        }
        for (index, item) in self.module.functions.iter().enumerate().filter(|(_, item)| item.is_kernel) {
            let size = self.sum_shared_sizes(self.collect_reachable_symbols(index).into_iter());
            if size > max_size {
                return Err(ImageError::syntax(
                    item.line,
                    format!(
                        "`{}` has {size} bytes of static shared memory; the limit is {max_size}",
                        item.name
                    ),
                ));
            }
        }
        Ok(())
    }

    /// Alignment is ignored, so the result is a lower bound.
    fn sum_shared_sizes(&self, symbols: impl Iterator<Item = Symbol>) -> u64 {
        let sizes = symbols.map(|symbol| match symbol {
            Symbol::Function(index) => self.functions[index].shared_size,
            Symbol::Variable(index) => {
                let variable = &self.module.variables[index].declaration;
                if variable.space == Space::Shared && !variable.is_external { variable.size } else { 0 }
            }
            Symbol::Register(_) | Symbol::Local(_) => 0,
        });
        sizes.fold(0, u64::saturating_add)
    }

    /// Returns the kernel, its transitive callees and their variables. A kernel that it launches is not a callee.
    fn collect_reachable_symbols(&self, kernel_index: usize) -> HashSet<Symbol> {
        let (mut symbols, mut worklist) =
            (HashSet::from_iter([Symbol::Function(kernel_index)]), vec![kernel_index]);
        while let Some(index) = worklist.pop() {
            for (symbol, _) in &self.functions[index].references {
                match *symbol {
                    Symbol::Function(callee) if self.module.functions[callee].is_kernel => {}
                    Symbol::Function(callee) => worklist.extend(symbols.insert(*symbol).then_some(callee)),
                    _ => _ = symbols.insert(*symbol),
                }
            }
        }
        symbols
    }
}

/// The driver's compiler accepts all the shared memory that a block can opt in to, whereas ptxas stops at 48 KiB.
fn get_max_shared_size(capability: u32) -> u64 {
    let kibibytes = match capability {
        75 => 64,
        80 | 87 => 163,
        86 | 89 | 120 | 121 => 99,
        _ => 227,
    };
    kibibytes << 10
}
