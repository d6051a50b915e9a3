//! Literals and constant expressions, which have C's operators over 64-bit integers and doubles.

use super::Constant::{self, F32, F64, Signed, Unsigned};
use super::lexer::{Lexer, TokenKind};
use crate::error::Result;

/// The maximum nesting depth of expressions and operands, which bounds the parser's recursion.
pub(super) const MAX_NESTING_DEPTH: u32 = 64;

/// The binary operators, from the lowest precedence to the highest.
const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl Constant {
    /// The two's complement bits of an integer.
    pub fn as_integer(self) -> Option<u64> {
        match self {
            Signed(value) => Some(value as u64),
            Unsigned(value) => Some(value),
            F32(_) | F64(_) => None,
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Signed(value) => value as f64,
            Unsigned(value) => value as f64,
            F32(bits) => f32::from_bits(bits).into(),
            F64(bits) => f64::from_bits(bits),
        }
    }

    fn with_bits(self, bits: u64) -> Self {
        if matches!(self, Unsigned(_)) { Unsigned(bits) } else { Signed(bits as i64) }
    }
}

impl Lexer<'_> {
    pub(super) fn parse_constant(&mut self) -> Result<Constant> {
        self.parse_conditional(0)
    }

    pub(super) fn parse_integer(&mut self) -> Result<u64> {
        let first = self.next;
        self.parse_constant()?.as_integer().ok_or_else(|| first.reject("not an integer"))
    }

    /// Parses a literal and no expression, for contexts in which `>` or another number may follow.
    pub(super) fn parse_u32(&mut self) -> Result<u32> {
        let token = self.take_kind(TokenKind::Number, "a number")?;
        let count =
            parse_literal(token.text).and_then(Constant::as_integer).and_then(|count| count.try_into().ok());
        count.ok_or_else(|| token.reject("not a 32-bit count"))
    }

    /// Parses the `+4` or `-4` after a name. Returns zero if there is none.
    pub(super) fn parse_displacement(&mut self) -> Result<i64> {
        Ok(if self.is_at("+") || self.is_at("-") { self.parse_integer()? as i64 } else { 0 })
    }

    fn parse_conditional(&mut self, depth: u32) -> Result<Constant> {
        let condition = self.parse_binary(0, depth)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let if_true = self.parse_conditional(depth + 1)?;
        self.expect(":")?;
        let if_false = self.parse_conditional(depth + 1)?;
        Ok(if condition.to_f64() == 0.0 { if_false } else { if_true })
    }

    fn parse_binary(&mut self, min_level: usize, depth: u32) -> Result<Constant> {
        let mut left = self.parse_unary(depth)?;
        while !matches!(self.next.text, "," | ";" | "]")
            && let Some(level) =
                (min_level..PRECEDENCE.len()).find(|level| PRECEDENCE[*level].contains(&self.next.text))
        {
            let operator = self.take();
            let right = self.parse_binary(level + 1, depth + 1)?;
            left = apply_operator(operator.text, left, right)
                .ok_or_else(|| operator.reject("undefined for these values"))?;
        }
        Ok(left)
    }

    fn parse_unary(&mut self, depth: u32) -> Result<Constant> {
        if depth > MAX_NESTING_DEPTH {
            return Err(self.next.error(format!("expressions nest more than {MAX_NESTING_DEPTH} deep")));
        }
        // The lexer takes a literal such as `.5` for a dotted name.
        let is_fraction = matches!(self.next.text.as_bytes(), [b'.', b'0'..=b'9', ..]);
        if self.next.kind == TokenKind::Number || is_fraction {
            let token = self.take();
            return parse_literal(token.text).ok_or_else(|| token.reject("not a valid number"));
        }
        if self.eat("WARP_SZ") {
            return Ok(Signed(32));
        }
        if !matches!(self.next.text, "(" | "+" | "-" | "!" | "~") {
            return Err(self.create_expected_error("a value"));
        }
        let mut operator = self.take();
        if operator.text == "(" {
            if !matches!(self.next.text, ".s64" | ".u64") {
                let inner = self.parse_conditional(depth + 1)?;
                return self.expect(")").map(|()| inner);
            }
            operator = self.take();
            self.expect(")")?;
        }
        let value = self.parse_unary(depth + 1)?;
        Ok(match (operator.text, value, value.as_integer()) {
            ("+", ..) => value,
            ("-", F32(bits), _) => F32(bits ^ (1 << 31)),
            ("-", F64(bits), _) => F64(bits ^ (1 << 63)),
            ("-", _, Some(bits)) => value.with_bits(bits.wrapping_neg()),
            ("!", _, Some(bits)) => Signed((bits == 0).into()),
            ("~", _, Some(bits)) => Unsigned(!bits),
            (".s64", _, Some(bits)) => Signed(bits as i64),
            (".u64", _, Some(bits)) => Unsigned(bits),
            _ => return Err(operator.reject("undefined for floats")),
        })
    }
}

fn parse_literal(text: &str) -> Option<Constant> {
    let (digits, is_unsigned) = text.strip_suffix('U').map_or((text, false), |digits| (digits, true));
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'f' | b'F', ..] if text.len() == 10 => {
            return u32::from_str_radix(&text[2..], 16).ok().map(F32);
        }
        [b'0', b'd' | b'D', ..] if text.len() == 18 => {
            return u64::from_str_radix(&text[2..], 16).ok().map(F64);
        }
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        _ if text.contains(['.', 'e', 'E']) => return text.parse().ok().map(f64::to_bits).map(F64),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    Some(i64::try_from(value).ok().filter(|_| !is_unsigned).map_or(Unsigned(value), Signed))
}

fn apply_operator(operator: &str, left: Constant, right: Constant) -> Option<Constant> {
    let (Some(a), Some(b)) = (left.as_integer(), right.as_integer()) else {
        let (a, b) = (left.to_f64(), right.to_f64());
        let value = match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => return apply_comparison(operator, a, b),
        };
        return Some(F64(value.to_bits()));
    };
    let is_signed = matches!((left, right), (Signed(_), Signed(_)));
    let bits = match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" if is_signed => (a as i64).checked_div(b as i64)? as u64,
        "/" => a.checked_div(b)?,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "%" => return Some(Signed(a.checked_rem(b)? as i64)),
        "<<" => return Some(left.with_bits(a.unbounded_shl(b as u32))),
        ">>" if matches!(left, Signed(_)) => return Some(Signed((a as i64).unbounded_shr(b as u32))),
        ">>" => return Some(Unsigned(a.unbounded_shr(b as u32))),
        "&&" => return Some(Signed((a != 0 && b != 0).into())),
        "||" => return Some(Signed((a != 0 || b != 0).into())),
        _ if is_signed => return apply_comparison(operator, a as i64, b as i64),
        _ => return apply_comparison(operator, a, b),
    };
    Some(if is_signed { Signed(bits as i64) } else { Unsigned(bits) })
}

fn apply_comparison<T: PartialOrd>(operator: &str, a: T, b: T) -> Option<Constant> {
    let is_true = match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        ">" => a > b,
        "<=" => a <= b,
        ">=" => a >= b,
        _ => return None,
    };
    Some(Signed(is_true.into()))
}
