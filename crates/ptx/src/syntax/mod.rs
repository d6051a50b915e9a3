//! The PTX parser and its syntax tree.
//!
//! [`Module`] indexes the top-level items and skips function bodies, each of which is parsed into a
//! [`Function`] on first use. Names are resolved during parsing, so the tree has indices and no scopes. The
//! parser does not check that an instruction's modifiers and operand types are valid for its opcode.

mod ast;
mod block_scan;
mod constant;
mod declaration;
mod function;
mod indexer;
mod initializer;
mod lexer;
mod link;
mod module;
mod opcode;
mod operand;
mod scope;

pub use ast::*;
pub(crate) use link::SYSTEM_CALLS;
pub use link::{LinkError, LinkedPtx, Linker};
pub use module::{FunctionItem, Module, VariableItem};
pub use opcode::Opcode;
