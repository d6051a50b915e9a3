//! Parses the operands of an instruction and resolves their names.

use super::constant::MAX_NESTING_DEPTH;
use super::function::Parser;
use super::lexer::{Lexer, Position, Token, TokenKind};
use super::{Opcode, Operand, Symbol};
use crate::error::Result;

/// The names of the special registers, without a trailing number or a `_64`, `_hi` or `_lo` suffix.
const SPECIAL_REGISTERS: &str = "tid ntid laneid warpid nwarpid ctaid nctaid smid nsmid gridid is_explicit_cluster \
    clusterid nclusterid cluster_ctaid cluster_nctaid cluster_ctarank cluster_nctarank lanemask_eq \
    lanemask_le lanemask_lt lanemask_ge lanemask_gt clock pm envreg globaltimer reserved_smem_offset_ \
    reserved_smem_offset_begin reserved_smem_offset_end reserved_smem_offset_cap total_smem_size \
    aggr_smem_size dynamic_smem_size current_graph_exec";

fn is_special_register(name: &str) -> bool {
    let name = ["_64", "_hi", "_lo"].iter().find_map(|variant| name.strip_suffix(variant)).unwrap_or(name);
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit()).strip_prefix('%');
    stem.is_some_and(|stem| SPECIAL_REGISTERS.split(' ').any(|special| special == stem))
}

impl<'a> Parser<'a> {
    /// Parses up to and including the semicolon.
    pub(super) fn parse_operands(&mut self, opcode: Opcode) -> Result<Vec<Operand>> {
        self.parse_list(";", |parser| match opcode {
            // A label may share its name with a variable or a function.
            Opcode::Bra => parser.lexer.take_name().map(|name| Operand::Label(parser.record_label_use(name))),
            Opcode::Call if parser.lexer.eat("(") => parser.parse_operand_list(")", 0).map(Operand::List),
            _ => {
                let is_array_element = accesses_memory(opcode) && parser.is_at_array_element();
                let first = match parser.parse_operand(0)? {
                    Operand::Symbol(base) if is_array_element => create_address(base, 0),
                    Operand::Offset(base, offset) if is_array_element => create_address(base, offset),
                    operand => operand,
                };
                Ok(if parser.lexer.eat("|") {
                    Operand::Pair(Box::new([first, parser.parse_operand(0)?]))
                } else {
                    first
                })
            }
        })
    }

    fn parse_operand_list(&mut self, terminator: &str, depth: u32) -> Result<Vec<Operand>> {
        self.parse_list(terminator, |parser| parser.parse_operand(depth + 1))
    }

    fn parse_operand(&mut self, depth: u32) -> Result<Operand> {
        if depth > MAX_NESTING_DEPTH {
            return Err(self.lexer.next.error(format!("operands nest more than {MAX_NESTING_DEPTH} deep")));
        }
        if is_identifier(self.lexer.next) {
            self.parse_named_operand()
        } else if self.lexer.eat("[") {
            self.parse_address(depth)
        } else if self.lexer.eat("{") {
            self.parse_operand_list("}", depth).map(Operand::Vector)
        } else if (self.lexer.is_at("!") || self.lexer.is_at("-")) && is_identifier(self.peek_after_sign()) {
            let wrap = if self.lexer.take().text == "!" { Operand::Not } else { Operand::Negated };
            Ok(wrap(Box::new(self.parse_named_operand()?)))
        } else {
            self.lexer.parse_constant().map(Operand::Constant)
        }
    }

    /// Whether the next tokens start `name[index]`.
    fn is_at_array_element(&self) -> bool {
        let Token { kind, text, position } = self.lexer.next;
        kind == TokenKind::Name
            && self.lexer.text[position.offset + text.len()..].trim_ascii_start().starts_with('[')
    }

    fn peek_after_sign(&self) -> Token<'a> {
        let sign = self.lexer.next.position;
        Lexer::new(self.lexer.text, Position { offset: sign.offset + 1, ..sign }).next
    }

    fn resolve_name(&mut self, last_token: Token<'a>) -> Option<Symbol> {
        let symbol =
            self.scopes.resolve_name(last_token.text).or_else(|| self.module.find_symbol(last_token.text))?;
        match symbol {
            Symbol::Register(_) => {}
            Symbol::Local(index) => self.replace_name_in_hash_input(last_token, index),
            _ => self.function.module_references.push((symbol, last_token.position.line)),
        }
        Some(symbol)
    }

    fn parse_named_operand(&mut self) -> Result<Operand> {
        let name = self.lexer.take();
        let Some(symbol) = self.resolve_name(name) else {
            return Ok(if name.text == "_" {
                Operand::Sink
            } else if is_special_register(name.text) {
                Operand::Special([name.text, self.parse_selector().unwrap_or_default()].concat().into())
            } else {
                Operand::Label(self.record_label_use(name))
            });
        };
        if let Symbol::Register(register) = symbol
            && let Some(selector) = self.parse_selector()
        {
            return Ok(Operand::Part { register, selector: selector.into() });
        }
        Ok(match self.parse_offset(symbol)? {
            0 => Operand::Symbol(symbol),
            offset => Operand::Offset(symbol, offset),
        })
    }

    fn parse_selector(&mut self) -> Option<&'a str> {
        (self.lexer.next.kind == TokenKind::DottedName).then(|| self.lexer.take().text)
    }

    /// Parses `+4` or `[1]` into the byte offset from the address of `symbol`.
    fn parse_offset(&mut self, symbol: Symbol) -> Result<i64> {
        let element_type = match symbol {
            Symbol::Local(index) if self.lexer.eat("[") => self.function.locals[index].ty,
            Symbol::Variable(index) if self.lexer.eat("[") => self.module.variables[index].declaration.ty,
            _ => return self.lexer.parse_displacement(),
        };
        let index = self.lexer.parse_integer()?;
        self.lexer.expect("]")?;
        Ok(index.wrapping_mul(element_type.size.into()) as i64)
    }

    fn parse_address(&mut self, depth: u32) -> Result<Operand> {
        let (base, offset) = if is_identifier(self.lexer.next) {
            let name = self.lexer.take();
            let base = self.resolve_name(name).ok_or_else(|| name.reject("not declared"))?;
            if self.lexer.is_at("-") {
                self.function.subtraction_line.get_or_insert(name.position.line);
            }
            (Some(base), self.parse_offset(base)?)
        } else {
            (None, self.lexer.parse_integer()? as i64)
        };
        if !self.lexer.eat(",") && !self.lexer.is_at("]") {
            return Err(self.lexer.create_expected_error("`]`"));
        }
        let coordinates = self.parse_operand_list("]", depth)?;
        self.lexer.eat(".unified");
        Ok(Operand::Address { base, offset, coordinates })
    }
}

/// Whether `name[index]` is a memory operand of `opcode`, and not the address as a value.
fn accesses_memory(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Ld | Ldu
            | St
            | Atom
            | Red
            | Prefetch
            | Prefetchu
            | Cp
            | Mbarrier
            | Ldmatrix
            | Stmatrix
            | Wmma
            | Multimem
            | Applypriority
            | Discard
            | Createpolicy
            | Tensormap
            | Fence
    )
}

fn create_address(base: Symbol, offset: i64) -> Operand {
    Operand::Address { base: Some(base), offset, coordinates: Vec::new() }
}

fn is_identifier(token: Token<'_>) -> bool {
    token.kind == TokenKind::Name && token.text != "WARP_SZ"
}
