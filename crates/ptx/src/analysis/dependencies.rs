//! The functions and variables that one kernel transitively depends on.

use foldhash::HashSet;

use crate::container::digest::CubinDigest;
use crate::error::Result;
use crate::hash::create_hasher;
use crate::syntax::{Declaration, Function, Module, Opcode, Operand, Symbol};

/// The lists are in order of discovery, which depends only on the text of their elements.
#[derive(Default)]
pub(super) struct Dependencies<'m> {
    /// The module index and syntax tree of each function, starting with the kernel. An external function has
    /// no tree.
    pub functions: Vec<(usize, Option<&'m Function>)>,
    pub variables: Vec<usize>,
    /// The local variables that some instruction references.
    pub locals: Vec<&'m Declaration>,
    pub calls_indirectly: bool,
    queue: Vec<Symbol>,
    visited: HashSet<Symbol>,
}

impl<'m> Dependencies<'m> {
    pub fn collect(module: &'m Module, kernel_index: usize) -> Result<Self> {
        let mut dependencies = Self::default();
        dependencies.add_symbol(Symbol::Function(kernel_index));
        let mut queue_index = 0;
        while let Some(&symbol) = dependencies.queue.get(queue_index) {
            queue_index += 1;
            if let Symbol::Function(index) = symbol {
                let function = module.get_function(index)?;
                dependencies.functions.push((index, function));
                function.inspect(|function| dependencies.scan_function(module, function));
            } else if let Symbol::Variable(index) = symbol {
                dependencies.variables.push(index);
                module.variables[index].points_to.iter().for_each(|target| dependencies.add_symbol(*target));
            }
        }
        Ok(dependencies)
    }

    pub fn compute_fingerprint(&self, module: &Module, cubin: Option<&CubinDigest>) -> u128 {
        let mut hasher = create_hasher();
        hasher.write(&module.fingerprint.to_le_bytes());
        for (index, function) in &self.functions {
            hasher.write(module.functions[*index].name.as_bytes());
            hasher.write(&[0]);
            hasher.write(&function.map_or(0, |function| function.fingerprint).to_le_bytes());
        }
        for index in &self.variables {
            hasher.write(&module.variables[*index].fingerprint.to_le_bytes());
        }
        if let Some(cubin) = cubin {
            let functions = self.functions.iter().map(|(index, _)| module.functions[*index].name.as_str());
            let variables =
                self.variables.iter().map(|index| module.variables[*index].declaration.name.as_str());
            hasher.write(&cubin.hash_kernel(functions.chain(variables)).to_le_bytes());
        }
        hasher.finish_128()
    }

    fn add_symbol(&mut self, symbol: Symbol) {
        if self.visited.insert(symbol) {
            self.queue.push(symbol);
        }
    }

    fn scan_function(&mut self, module: &Module, function: &'m Function) {
        let mut is_referenced = vec![false; function.locals.len()];
        for instruction in &function.instructions {
            for operand in &instruction.operands {
                operand.for_each_leaf(&mut |leaf| match leaf.symbol() {
                    Some(Symbol::Local(index)) => is_referenced[index] = true,
                    Some(Symbol::Register(_)) | None => {}
                    Some(symbol) => self.add_symbol(symbol),
                });
            }
            let is_call = function.forms[instruction.form].opcode == Opcode::Call;
            if is_call && CallOperands::new(&instruction.operands).callee.is_none() {
                self.add_all_device_functions(module);
            }
        }
        self.locals.extend(
            function
                .locals
                .iter()
                .zip(is_referenced)
                .filter_map(|(local, is_referenced)| is_referenced.then_some(local)),
        );
    }

    /// Adds the possible targets of an indirect call. Another kernel may have stored any function's address
    /// in memory.
    fn add_all_device_functions(&mut self, module: &Module) {
        if std::mem::replace(&mut self.calls_indirectly, true) {
            return;
        }
        let mut functions: Vec<_> =
            module.functions.iter().enumerate().filter(|(_, item)| !item.is_kernel).collect();
        functions.sort_by_key(|(_, item)| &item.name);
        functions.into_iter().for_each(|(index, _)| self.add_symbol(Symbol::Function(index)));
    }
}

/// The operands of `call (results), callee, (arguments)`, where either list may be omitted.
pub(super) struct CallOperands<'a> {
    pub results: &'a [Operand],
    /// `None` for a call through a pointer.
    pub callee: Option<usize>,
    pub arguments: &'a [Operand],
}

impl<'a> CallOperands<'a> {
    pub fn new(operands: &'a [Operand]) -> Self {
        let (results, rest) = match operands {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            _ => (&[][..], operands),
        };
        let callee = match rest.first() {
            Some(Operand::Symbol(Symbol::Function(index))) => Some(*index),
            _ => None,
        };
        let arguments = match rest.get(1) {
            Some(Operand::List(arguments)) => &arguments[..],
            _ => &[],
        };
        Self { results, callee, arguments }
    }
}
