//! The checks that the driver's compiler makes on a PTX module, beyond its syntax.
//!
//! The checks must never reject what ptxas accepts, so they omit some of its rules. In a module whose `.version` is
//! later than [`Opcode::ISA_VERSION`](crate::syntax::Opcode::ISA_VERSION), unknown instruction forms are accepted.

mod directives;
mod instructions;
mod isa;
mod operand_rule;
mod operands;
mod resources;
mod table;

use crate::error::{ImageError, Result};
use crate::syntax::Module;
use instructions::InstructionValidator;
use isa::Isa;
pub use isa::is_version_defined;
use operands::Scope;
use resources::ResourceUses;

/// The way in which the driver compiles a module.
#[derive(Clone, Copy, Debug)]
pub struct Compilation {
    /// The compute capability of the device, such as 90 for `sm_90`.
    pub capability: u32,
    /// Whether the module is an input of a link, so that another input may define its `.extern` symbols.
    pub is_relocatable: bool,
}

/// Fails with the first error of [`list_errors`].
pub fn validate_module(module: &Module, compilation: Compilation) -> Result<()> {
    list_errors(module, compilation).into_iter().next().map_or(Ok(()), Err)
}

/// Returns the reasons for which the driver would not compile `module`, with at most one for each function.
pub fn list_errors(module: &Module, compilation: Compilation) -> Vec<ImageError> {
    let isa = Isa::from_module(module);
    if let Err(error) = validate_characters(module.get_text())
        .and_then(|()| isa.validate_target(compilation.capability, module.target_line))
    {
        return vec![error];
    }
    let mut validator = InstructionValidator::new(isa, compilation.capability);
    let mut uses = ResourceUses::new(module);
    let mut errors = Vec::new();
    for (index, function) in module.parse_definitions() {
        let result = function.and_then(|function| {
            uses.record_function(index, &function);
            directives::validate_directives(isa, &module.functions[index], &function)?;
            validator.validate_function(Scope { module, function: &function })
        });
        errors.extend(result.err());
    }
    errors.extend(uses.validate(compilation).err());
    errors
}

fn validate_characters(text: &str) -> Result<()> {
    if text.is_ascii() {
        return Ok(());
    }
    let line_index = text.lines().position(|line| !line.is_ascii()).unwrap_or_default();
    Err(ImageError::syntax(
        line_index as u32 + 1,
        "a character is not ASCII, which is an error even in a comment",
    ))
}
