//! A zero-copy pull parser for one line of JSON, for a caller that knows the type of the next value.
//!
//! It scans only the tokens that every line has: punctuation, unescaped strings and integers. It delegates escapes,
//! floats and values of unknown type to `serde_json`.

use std::borrow::Cow;

use cutape_api::EscapedText;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::limits;

pub type ParseResult<T> = Result<T, String>;

pub struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    /// The number of array elements that count towards `MAX_ELEMENT_COUNT`.
    element_count: usize,
}

#[cold]
pub fn format_mismatch(expected: &str, found: &str) -> String {
    format!("`{}` is not a {expected}", EscapedText(&found.chars().take(80).collect::<String>()))
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, offset: 0, element_count: 0 }
    }

    /// Skips whitespace, and returns the first byte of the next token, or 0 at the end of the line.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes().get(self.offset) {
                Some(&byte) if byte > b' ' => return byte,
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.offset += 1,
                Some(&byte) => return byte,
                None => return 0,
            }
        }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    #[cold]
    fn format_syntax_error(&self, expected: &str) -> String {
        match self.offset < self.text.len() {
            true => format!("expected {expected} at column {}", self.offset + 1),
            false => format!("expected {expected}, but the line ends"),
        }
    }

    #[inline(always)]
    fn consume(&mut self, byte: u8) -> bool {
        if self.peek() != byte {
            return false;
        }
        self.offset += 1;
        true
    }

    #[inline(always)]
    pub fn expect_byte(&mut self, byte: u8) -> ParseResult<()> {
        if self.consume(byte) {
            Ok(())
        } else {
            Err(self.format_syntax_error(&format!("`{}`", byte as char)))
        }
    }

    pub fn expect_end(&mut self) -> ParseResult<()> {
        self.peek();
        if self.offset == self.text.len() {
            Ok(())
        } else {
            Err(self.format_syntax_error("the end of the line"))
        }
    }

    /// Consumes `keyword` (`true`, `false` or `null`) if it is the next token.
    #[inline(always)]
    pub fn consume_keyword(&mut self, keyword: &str) -> bool {
        self.peek();
        let is_match = self.text.as_bytes()[self.offset..].starts_with(keyword.as_bytes());
        self.offset += if is_match { keyword.len() } else { 0 };
        is_match
    }

    pub fn parse_bool(&mut self) -> ParseResult<bool> {
        if self.consume_keyword("true") { Ok(true) } else { self.deserialize("`true` or `false`") }
    }

    #[inline(always)]
    pub fn parse_string(&mut self) -> ParseResult<Cow<'a, str>> {
        if self.peek() == b'"' {
            let start = self.offset + 1;
            let end = start + get_unescaped_len(&self.text.as_bytes()[start..]);
            if self.text.as_bytes().get(end) == Some(&b'"') {
                self.offset = end + 1;
                return Ok(Cow::Borrowed(&self.text[start..end]));
            }
        }
        self.deserialize("a string").map(Cow::Owned)
    }

    /// Returns `None`, and consumes no token, unless the next token is an integer that fits in `T`.
    #[inline(always)]
    pub fn parse_integer<T: TryFrom<i128>>(&mut self) -> Option<T> {
        let is_negative = self.peek() == b'-';
        let (bytes, start) = (self.text.as_bytes(), self.offset + usize::from(is_negative));
        let (mut end, mut magnitude) = (start, 0_u64);
        while let Some(digit @ b'0'..=b'9') = bytes.get(end) {
            magnitude = magnitude.checked_mul(10)?.checked_add((digit - b'0').into())?;
            end += 1;
        }
        let is_padded = end > start + 1 && bytes[start] == b'0';
        if end == start || is_padded || matches!(bytes.get(end), Some(b'.' | b'e' | b'E')) {
            return None;
        }
        let number = T::try_from(if is_negative { -i128::from(magnitude) } else { magnitude.into() }).ok()?;
        self.offset = end;
        Some(number)
    }

    #[inline(never)]
    pub fn deserialize<T: DeserializeOwned>(&mut self, expected: &str) -> ParseResult<T> {
        let mut values = serde_json::Deserializer::from_str(&self.text[self.offset..]).into_iter();
        let value = values.next().and_then(Result::ok).ok_or_else(|| self.format_syntax_error(expected))?;
        self.offset += values.byte_offset();
        Ok(value)
    }

    /// Skips a value, and returns its offset for [`parse_at`](Self::parse_at).
    pub fn skip_value(&mut self) -> ParseResult<usize> {
        self.peek();
        let start = self.offset;
        self.deserialize::<IgnoredAny>("a complete value").map(|_| start)
    }

    /// Calls `parse` at `offset`, and then restores the current offset.
    pub fn parse_at<T>(
        &mut self,
        offset: usize,
        parse: impl FnOnce(&mut Self) -> ParseResult<T>,
    ) -> ParseResult<T> {
        let saved_offset = std::mem::replace(&mut self.offset, offset);
        parse(self).inspect(|_| self.offset = saved_offset)
    }

    /// Formats the error for a value at `start` that is not what `expected` describes.
    #[cold]
    pub fn format_invalid_value(&mut self, start: usize, expected: &str) -> String {
        self.offset = start;
        self.skip_value()
            .map_or_else(|error| error, |start| format_mismatch(expected, &self.text[start..self.offset]))
    }

    /// Calls `parse_member` with each key. It must consume the key's value.
    #[inline(always)]
    pub fn parse_object(
        &mut self,
        mut parse_member: impl FnMut(&mut Self, &str) -> ParseResult<()>,
    ) -> ParseResult<()> {
        self.expect_byte(b'{')?;
        if self.consume(b'}') {
            return Ok(());
        }
        loop {
            let key = self.parse_string()?;
            self.expect_byte(b':')?;
            parse_member(self, &key)?;
            if !self.consume(b',') {
                return self.expect_byte(b'}');
            }
        }
    }

    /// Calls `parse_element` with each index. It must consume one element.
    pub fn parse_array<T>(
        &mut self,
        mut parse_element: impl FnMut(&mut Self, usize) -> ParseResult<T>,
    ) -> ParseResult<Vec<T>> {
        self.parse_unlimited_array(|json, index| {
            json.element_count += 1;
            if json.element_count > limits::MAX_ELEMENT_COUNT {
                return Err(format!("the line is over the limit of {} items", limits::MAX_ELEMENT_COUNT));
            }
            parse_element(json, index)
        })
    }

    /// Parses an array whose elements take little more memory than their text, so that they need no limit.
    pub fn parse_unlimited_array<T>(
        &mut self,
        mut parse_element: impl FnMut(&mut Self, usize) -> ParseResult<T>,
    ) -> ParseResult<Vec<T>> {
        self.expect_byte(b'[')?;
        let mut elements = Vec::new();
        if self.consume(b']') {
            return Ok(elements);
        }
        loop {
            elements.try_reserve(1).map_err(|_| "there is not enough memory for this line")?;
            elements.push(parse_element(self, elements.len())?);
            if !self.consume(b',') {
                return self.expect_byte(b']').map(|()| elements);
            }
        }
    }
}

/// Returns the number of bytes before the first quote, backslash or control character.
/// The strings are too short for a vectorized search to be faster, so this tests eight bytes per `u64`.
#[inline(always)]
pub fn get_unescaped_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let find_less_than =
        |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let find_equal = |word: u64, byte: u8| find_less_than(word ^ (ONES * u64::from(byte)), 1);
    let (words, remainder) = bytes.as_chunks();
    for (index, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let matches = find_less_than(word, b' ') | find_equal(word, b'"') | find_equal(word, b'\\');
        if matches != 0 {
            return index * 8 + matches.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + remainder.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}
