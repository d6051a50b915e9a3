//! Scans a block without tokenizing it. Indexing a large module spends nearly all its time here.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use memchr::{memchr, memchr3};

use super::lexer::{Lexer, count_lines, get_comment_len, get_string_len, is_name_byte};
use crate::error::Result;

impl<'a> Lexer<'a> {
    /// Skips the block that starts at the next token, and returns its text.
    pub(super) fn skip_block(&mut self) -> Result<&'a str> {
        if !self.is_at("{") {
            return Err(self.create_expected_error("`{`"));
        }
        let start = self.next.position;
        let rest = &self.text[start.offset..];
        let block =
            &rest[..get_block_len(rest.as_bytes()).ok_or_else(|| self.next.reject("never closed"))?];
        self.seek(start.offset + block.len(), start.line + count_lines(block.as_bytes()));
        Ok(block)
    }
}

fn get_block_len(bytes: &[u8]) -> Option<usize> {
    let (mut offset, mut depth) = (0, 0_usize);
    loop {
        let mut delimiter = offset + memchr3(b'{', b'}', b'/', &bytes[offset..])?;
        while let Some(quote) = memchr(b'"', &bytes[offset..delimiter]) {
            offset += quote + get_string_len(&bytes[offset + quote..])?;
            if offset > delimiter {
                delimiter = offset + memchr3(b'{', b'}', b'/', &bytes[offset..])?;
            }
        }
        offset = delimiter + 1;
        match bytes[delimiter] {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(offset),
            b'}' => depth -= 1,
            _ => offset = offset.max(delimiter + get_comment_len(&bytes[delimiter..])?),
        }
    }
}

/// Whether `.global` or `.const` appears other than as a modifier. A comment can cause a false positive.
pub(super) fn may_declare_variables(body: &str) -> bool {
    static SPACE_FINDERS: LazyLock<[Finder<'static>; 2]> =
        LazyLock::new(|| [".global", ".const"].map(Finder::new));
    let body = body.as_bytes();
    let is_standalone = |offset: usize| !body[..offset].last().is_some_and(|byte| is_name_byte(*byte));
    SPACE_FINDERS.iter().any(|finder| finder.find_iter(body).any(is_standalone))
}
