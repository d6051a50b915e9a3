//! Parses a variable's initializer, which is the values after its `=`.

use super::declaration::ArrayDimensions;
use super::lexer::{Lexer, Position, Token, TokenKind};
use super::{Constant, Space, Symbol, Type, TypeKind};
use crate::error::Result;
use crate::memory::get_function_address;
use crate::metadata::{InitialPointer, InitialValue};

/// The maximum total size of the initializers of one module.
pub(super) const MAX_INITIAL_BYTES: u64 = 256 << 20;

/// An initializer whose names are not resolved yet, as they may be declared later.
#[derive(Default)]
pub(super) struct Initializer<'a> {
    pub bytes: Vec<u8>,
    pub addresses: Vec<AddressExpression<'a>>,
    /// Whether the initializer has a value whose bytes only the driver can compute.
    is_opaque: bool,
}

pub(super) struct AddressExpression<'a> {
    pub name: Token<'a>,
    position: u64,
    offset: i64,
    is_generic: bool,
    /// The bits of the address that are stored at `position`. A packed pointer has one entry for each byte.
    mask: u64,
}

pub(super) enum ResolvedValue {
    /// The value is the same as on a GPU.
    Exact(InitialValue),
    /// The value contains addresses that the executor assigns, which would differ on a GPU.
    Emulated(InitialValue),
}

impl<'a> Initializer<'a> {
    /// Parses an initializer of at most `max_size` bytes. If `dimensions.is_unsized`, also sets the outermost
    /// length.
    pub fn parse(
        lexer: &mut Lexer<'a>,
        ty: Type,
        dimensions: &mut ArrayDimensions,
        max_size: u64,
    ) -> Result<Self> {
        let mut parser = InitializerParser { initializer: Self::default(), ty, max_size };
        if ty.kind == TypeKind::Opaque {
            parser.initializer.is_opaque = true;
            lexer.take_through("}")?;
        } else if dimensions.is_unsized {
            dimensions.lengths[0] = parser.parse_array(lexer, u64::MAX, &dimensions.lengths[1..])?;
        } else {
            parser.parse_value(lexer, &dimensions.lengths)?;
        }
        Ok(parser.initializer)
    }

    /// `targets` has the symbol of each of `self.addresses`, with its space if it is a variable. Returns
    /// `None` if only the driver can compute the bytes.
    pub fn resolve(mut self, targets: &[(Symbol, Option<Space>)]) -> Option<ResolvedValue> {
        let (mut pointers, mut is_emulated) = (Vec::new(), false);
        let mut index = 0;
        while let Some(first) = self.addresses.get(index) {
            let target = targets[index];
            let is_next_byte = |(byte, part): (u64, &AddressExpression<'_>)| {
                (part.name.text, part.offset, part.is_generic)
                    == (first.name.text, first.offset, first.is_generic)
                    && (part.position, part.mask) == (first.position + byte, 0xff << (8 * byte))
            };
            if first.mask == u64::MAX {
                index += 1;
            } else if (0..).zip(self.addresses.get(index..index + 8)?).all(is_next_byte) {
                index += 8;
            } else {
                return None;
            }
            match target {
                (Symbol::Variable(variable), Some(space @ (Space::Global | Space::Const))) => {
                    is_emulated |= space == Space::Const && !first.is_generic;
                    pointers.push(InitialPointer {
                        position: first.position,
                        variable,
                        offset: first.offset as u64,
                    });
                }
                (Symbol::Function(index), _) => {
                    is_emulated = true;
                    let address = get_function_address(index).wrapping_add_signed(first.offset);
                    self.bytes[first.position as usize..][..8].copy_from_slice(&address.to_le_bytes());
                }
                _ => return None,
            }
        }
        let value = InitialValue { bytes: self.bytes, pointers };
        (!self.is_opaque).then_some(if is_emulated {
            ResolvedValue::Emulated(value)
        } else {
            ResolvedValue::Exact(value)
        })
    }
}

struct InitializerParser<'a> {
    initializer: Initializer<'a>,
    ty: Type,
    max_size: u64,
}

impl<'a> InitializerParser<'a> {
    fn parse_value(&mut self, lexer: &mut Lexer<'a>, lengths: &[u64]) -> Result<()> {
        match lengths {
            [] => self.parse_element(lexer),
            [length, inner @ ..] => self.parse_array(lexer, *length, inner).map(drop),
        }
    }

    /// Parses a list of at most `length` items, and returns the item count. The ISA pads a short inner list
    /// with zeros, but NVIDIA's assembler places the next list directly after it, and this parser does the
    /// same.
    fn parse_array(&mut self, lexer: &mut Lexer<'a>, length: u64, inner: &[u64]) -> Result<u64> {
        let mut count = 0;
        lexer.expect("{")?;
        lexer.parse_list("}", |lexer| {
            if count == length {
                return Err(lexer.next.error(format!("an array of {length} has too many initial values")));
            }
            count += 1;
            self.parse_value(lexer, inner)
        })?;
        Ok(count)
    }

    fn parse_element(&mut self, lexer: &mut Lexer<'a>) -> Result<()> {
        let (position, width) = (self.initializer.bytes.len() as u64, usize::from(self.ty.size));
        if position + width as u64 > self.max_size {
            return Err(lexer.next.error("the module's initial values exceed the limit of 256 MiB"));
        }
        let bits = if is_at_address(lexer) {
            self.parse_address(
                lexer,
                position,
                u64::MAX.unbounded_shr(64_u32.saturating_sub(8 * width as u32)),
            )?
        } else if lexer.next.kind == TokenKind::Number && is_at_mask(lexer) {
            self.parse_masked_value(lexer, position)?
        } else {
            let constant = lexer.parse_constant()?;
            self.encode_constant(constant)
        };
        self.initializer.bytes.extend_from_slice(&u128::from(bits).to_le_bytes()[..width]);
        Ok(())
    }

    /// Parses `0xFF00(value)`, which selects one byte of the value.
    fn parse_masked_value(&mut self, lexer: &mut Lexer<'a>, position: u64) -> Result<u64> {
        let mask = lexer.parse_integer()?;
        self.initializer.is_opaque |= self.ty.size != 1;
        lexer.expect("(")?;
        let bits = if is_at_address(lexer) {
            self.parse_address(lexer, position, mask)?
        } else {
            lexer.parse_integer()?
        };
        lexer.expect(")")?;
        Ok((bits & mask).unbounded_shr(mask.trailing_zeros()))
    }

    /// Records an address expression in `addresses`, and returns zero as its placeholder.
    fn parse_address(&mut self, lexer: &mut Lexer<'a>, position: u64, mask: u64) -> Result<u64> {
        let mut name = lexer.take_name()?;
        let is_generic = name.text == "generic" && lexer.eat("(");
        if is_generic {
            name = lexer.take_name()?;
            lexer.expect(")")?;
        }
        self.initializer.addresses.push(AddressExpression {
            name,
            position,
            offset: lexer.parse_displacement()?,
            is_generic,
            mask,
        });
        Ok(0)
    }

    fn encode_constant(&mut self, constant: Constant) -> u64 {
        match (self.ty.kind, self.ty.size, constant) {
            (_, 4, Constant::F32(bits)) => bits.into(),
            (_, 8, Constant::F64(bits)) => bits,
            (TypeKind::Float, 4, Constant::F64(_)) => (constant.to_f64() as f32).to_bits().into(),
            (kind, ..=8, Constant::Signed(value)) if kind != TypeKind::Float => value as u64,
            (kind, ..=8, Constant::Unsigned(value)) if kind != TypeKind::Float => value,
            // The ISA does not say how to convert the other combinations of type and literal.
            _ => {
                self.initializer.is_opaque |= constant.as_integer() != Some(0);
                0
            }
        }
    }
}

fn is_at_address(lexer: &Lexer<'_>) -> bool {
    lexer.next.kind == TokenKind::Name && !lexer.is_at("WARP_SZ")
}

fn is_at_mask(lexer: &Lexer<'_>) -> bool {
    let after =
        Position { offset: lexer.next.position.offset + lexer.next.text.len(), ..lexer.next.position };
    Lexer::new(lexer.text, after).is_at("(")
}
