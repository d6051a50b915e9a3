//! Splits text into tokens with one token of lookahead, and accumulates the consumed tokens for fingerprints.

use memchr::{memchr, memchr_iter, memmem};

use crate::error::{ImageError, Result};

const MAX_QUOTED_LEN: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    Name,
    /// A directive or a modifier, with its dot.
    DottedName,
    Number,
    String,
    Punctuation,
    /// A comment or a string that is never closed.
    Unterminated,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub position: Position,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub offset: usize,
    pub line: u32,
}

/// A range of the module's text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: Position,
    pub end_offset: usize,
}

impl Token<'_> {
    pub fn error(&self, message: impl Into<String>) -> ImageError {
        ImageError::syntax(self.position.line, message)
    }

    /// Returns the syntax error "`token` is `reason`".
    pub fn reject(&self, reason: &str) -> ImageError {
        self.error(format!("{} is {reason}", self.describe()))
    }

    fn describe(&self) -> String {
        match self.kind {
            TokenKind::End => "the end of the text".into(),
            TokenKind::Unterminated => "a comment or string that is never closed".into(),
            _ => format!("`{}`", self.text.chars().take(MAX_QUOTED_LEN).collect::<String>()),
        }
    }
}

pub(super) struct Lexer<'a> {
    pub text: &'a str,
    /// The lookahead token.
    pub next: Token<'a>,
    /// The consumed tokens, each followed by a NUL. The parsers remove those that must not affect a
    /// fingerprint.
    pub hash_input: Vec<u8>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, start: Position) -> Self {
        Self { text, next: scan_token(text, start), hash_input: Vec::new() }
    }

    pub fn take(&mut self) -> Token<'a> {
        let token = self.next;
        self.hash_input.extend_from_slice(token.text.as_bytes());
        self.hash_input.push(0);
        self.seek(token.position.offset + token.text.len(), token.position.line);
        token
    }

    pub fn seek(&mut self, offset: usize, line: u32) {
        self.next = scan_token(self.text, Position { offset, line });
    }

    pub fn is_at(&self, text: &str) -> bool {
        self.next.text == text
    }

    /// Consumes the next token if it is `text`, and returns whether it did.
    pub fn eat(&mut self, text: &str) -> bool {
        let is_match = self.is_at(text);
        if is_match {
            self.take();
        }
        is_match
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.create_expected_error(&format!("`{text}`"))) }
    }

    pub fn take_kind(&mut self, kind: TokenKind, description: &str) -> Result<Token<'a>> {
        if self.next.kind == kind { Ok(self.take()) } else { Err(self.create_expected_error(description)) }
    }

    pub fn take_name(&mut self) -> Result<Token<'a>> {
        self.take_kind(TokenKind::Name, "a name")
    }

    /// Consumes every token up to and including `terminator`.
    pub fn take_through(&mut self, terminator: &str) -> Result<()> {
        while !self.eat(terminator) {
            if matches!(self.next.kind, TokenKind::End | TokenKind::Unterminated) {
                return self.expect(terminator);
            }
            self.take();
        }
        Ok(())
    }

    /// Parses a comma-separated list, which may be empty, and consumes `terminator`.
    pub fn parse_list(
        &mut self,
        terminator: &str,
        mut parse_item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.eat(terminator) {
            return Ok(());
        }
        parse_item(self)?;
        while self.eat(",") {
            parse_item(self)?;
        }
        self.expect(terminator)
    }

    /// Returns the syntax error "expected `description`, found" the next token.
    pub fn create_expected_error(&self, description: &str) -> ImageError {
        self.next.error(format!("expected {description}, found {}", self.next.describe()))
    }
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

pub(super) fn count_lines(bytes: &[u8]) -> u32 {
    memchr_iter(b'\n', bytes).count() as u32
}

/// Returns the length of the comment at the start of `rest`: zero if there is none, `None` if it is
/// unterminated.
pub(super) fn get_comment_len(rest: &[u8]) -> Option<usize> {
    match rest {
        [b'/', b'/', ..] => Some(memchr(b'\n', rest).unwrap_or(rest.len())),
        [b'/', b'*', inside @ ..] => memmem::find(inside, b"*/").map(|len| len + 4),
        _ => Some(0),
    }
}

/// Returns the length of the string at the start of `rest`, or `None` if it does not end on the same line.
pub(super) fn get_string_len(rest: &[u8]) -> Option<usize> {
    let len = memchr::memchr2(b'"', b'\n', &rest[1..])? + 2;
    (rest[len - 1] == b'"').then_some(len)
}

fn scan_token(text: &str, mut position: Position) -> Token<'_> {
    let (kind, len) = loop {
        let rest = &text.as_bytes()[position.offset..];
        match rest {
            [] => break (TokenKind::End, 0),
            [b'\n', ..] => position = Position { offset: position.offset + 1, line: position.line + 1 },
            [b' ' | b'\t' | b'\r' | 0x0b | 0x0c, ..] => position.offset += 1,
            [b'/', b'/' | b'*', ..] => {
                let Some(len) = get_comment_len(rest) else { break (TokenKind::Unterminated, rest.len()) };
                position = Position {
                    offset: position.offset + len,
                    line: position.line + count_lines(&rest[..len]),
                };
            }
            [b'"', ..] => {
                break get_string_len(rest)
                    .map_or((TokenKind::Unterminated, rest.len()), |len| (TokenKind::String, len));
            }
            [b'0'..=b'9', ..] => break (TokenKind::Number, get_number_len(rest)),
            [b'.', second, ..] if is_name_byte(*second) => {
                break (TokenKind::DottedName, get_dotted_name_len(rest));
            }
            [b'%', second, ..] if is_name_byte(*second) => break (TokenKind::Name, find_name_end(rest, 1)),
            [first, ..] if is_name_byte(*first) => break (TokenKind::Name, find_name_end(rest, 1)),
            [b'<', b'<', ..] | [b'>', b'>', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => {
                break (TokenKind::Punctuation, 2);
            }
            [b'<' | b'>' | b'=' | b'!', b'=', ..] => break (TokenKind::Punctuation, 2),
            // The number of leading one bits in the first byte of a UTF-8 sequence is its length.
            [first, ..] => break (TokenKind::Punctuation, first.leading_ones().max(1) as usize),
        }
    };
    Token { kind, text: &text[position.offset..position.offset + len], position }
}

fn find_name_end(rest: &[u8], start: usize) -> usize {
    start + rest[start..].iter().take_while(|byte| is_name_byte(**byte)).count()
}

fn get_dotted_name_len(rest: &[u8]) -> usize {
    let mut end = find_name_end(rest, 1);
    while rest[end..].starts_with(b"::") {
        end = find_name_end(rest, end + 2);
    }
    end
}

fn get_number_len(rest: &[u8]) -> usize {
    let mut end = find_name_end(rest, 1);
    if rest.get(end) == Some(&b'.') {
        end = find_name_end(rest, end + 1);
    }
    let (last_byte, mantissa) = (rest[end - 1], &rest[..end - 1]);
    let has_signed_exponent = matches!(last_byte, b'e' | b'E')
        && matches!(rest.get(end), Some(b'+' | b'-'))
        && mantissa.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
    if has_signed_exponent { find_name_end(rest, end + 1) } else { end }
}
