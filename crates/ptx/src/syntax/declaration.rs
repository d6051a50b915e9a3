//! The grammar that registers, parameters and variables share: attributes, a name, and array dimensions.

use super::lexer::{Lexer, Token, TokenKind};
use super::{Declaration, Space, Type, parse_lane_count};
use crate::error::Result;

const MAX_DIMENSIONS: usize = 16;
/// The maximum size of a variable. It exceeds the memory of any device, and sums of sizes do not overflow.
const MAX_SIZE: u64 = 1 << 44;

/// Everything that comes before the names in a declaration.
#[derive(Clone, Copy)]
pub(super) struct Attributes {
    pub space: Space,
    pub ty: Type,
    pub lane_count: u8,
    pub is_packed: bool,
    align: u64,
    is_external: bool,
    is_managed: bool,
}

/// The dimensions of an array.
pub(super) struct ArrayDimensions {
    /// The lengths, outermost first, followed by the lane count of a vector type.
    pub lengths: Vec<u64>,
    /// Whether the outermost length is omitted. No other length may be.
    pub is_unsized: bool,
}

impl Attributes {
    pub fn declare(&self, name: Token<'_>, dimensions: &ArrayDimensions) -> Result<Declaration> {
        let element_size = u64::from(self.ty.size);
        // Every stride is checked, as an outer length of zero would hide an overflow within it.
        let multiply_size =
            |size: u64, length: &u64| size.checked_mul(*length).filter(|size| *size <= MAX_SIZE);
        Ok(Declaration {
            name: name.text.into(),
            space: self.space,
            ty: self.ty,
            size: dimensions
                .lengths
                .iter()
                .rev()
                .try_fold(element_size, multiply_size)
                .ok_or_else(|| name.reject("too large"))?,
            align: self.align.max(element_size * u64::from(self.lane_count)),
            is_external: self.is_external,
            is_managed: self.is_managed,
            line: name.position.line,
        })
    }
}

pub(super) fn is_linkage(token: &str) -> bool {
    matches!(token, ".visible" | ".extern" | ".weak" | ".common")
}

impl Lexer<'_> {
    /// Consumes any linkage directives, and returns whether one was `.extern`.
    pub(super) fn parse_linkage(&mut self) -> bool {
        let mut is_external = false;
        while is_linkage(self.next.text) {
            is_external |= self.take().text == ".extern";
        }
        is_external
    }

    pub(super) fn parse_attributes(&mut self, is_external: bool) -> Result<Attributes> {
        let (mut space, mut ty, mut lane_count, mut align, mut is_managed) = (None, None, 1, 1, false);
        // After `.ptr`, a space and an alignment describe what the parameter points to.
        let mut is_pointee = false;
        let mut is_packed = false;
        while self.next.kind == TokenKind::DottedName {
            let token = self.take();
            if token.text == ".ptr" {
                is_pointee = true;
            } else if token.text == ".align" {
                let alignment = self.parse_u32()?;
                if !alignment.is_power_of_two() {
                    return Err(token.error(format!("the alignment {alignment} is not a power of two")));
                }
                align = if is_pointee { align } else { alignment.into() };
            } else if token.text == ".attribute" {
                self.expect("(")?;
                is_managed |= self.parse_attribute_list()?;
            } else if let Some(parsed) = Space::parse(token.text).filter(|_| is_pointee || space.is_none()) {
                space = space.or(Some(parsed));
            } else if let Some(parsed) = Type::parse(token.text).filter(|_| ty.is_none()) {
                (ty, is_packed) = (Some(parsed), token.text.ends_with("x2"));
            } else {
                lane_count = parse_lane_count(token.text)
                    .ok_or_else(|| token.reject("not valid in this declaration"))?;
            }
        }
        let space = space.ok_or_else(|| self.create_expected_error("a state space"))?;
        let ty = ty.ok_or_else(|| self.create_expected_error("a type"))?;
        Ok(Attributes { space, ty, lane_count, is_packed, align, is_external, is_managed })
    }

    /// Parses the list after `.attribute(`, and returns whether it contains `.managed`.
    pub(super) fn parse_attribute_list(&mut self) -> Result<bool> {
        let mut is_managed = false;
        self.parse_list(")", |lexer| {
            is_managed |= lexer.take_kind(TokenKind::DottedName, "an attribute")?.text == ".managed";
            if lexer.eat("(") { lexer.take_through(")") } else { Ok(()) }
        })?;
        Ok(is_managed)
    }

    pub(super) fn parse_dimensions(&mut self, attributes: &Attributes) -> Result<ArrayDimensions> {
        let mut dimensions = ArrayDimensions { lengths: Vec::new(), is_unsized: false };
        while self.eat("[") {
            if dimensions.lengths.len() == MAX_DIMENSIONS {
                return Err(self.next.error(format!("an array has more than {MAX_DIMENSIONS} dimensions")));
            }
            let is_unsized = dimensions.lengths.is_empty() && self.is_at("]");
            dimensions.is_unsized |= is_unsized;
            dimensions.lengths.push(if is_unsized { 0 } else { self.parse_integer()? });
            self.expect("]")?;
        }
        if attributes.lane_count > 1 {
            dimensions.lengths.push(attributes.lane_count.into());
        }
        Ok(dimensions)
    }
}
