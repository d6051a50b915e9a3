//! Buffered terminal output with optional ANSI styles.

use std::{
    fmt::{self, Write as _},
    io,
};

use anstyle::{Color, Effects, Style};
use cutape_api::{Call, StyledWrite, TokenKind};

/// Whether the output contains ANSI escape sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColorMode {
    On,
    Off,
}

/// The styles that the tools use.
pub mod style {
    use anstyle::{AnsiColor, Style};

    pub const PLAIN: Style = Style::new();
    pub const BOLD: Style = PLAIN.bold();
    pub const DIMMED: Style = PLAIN.dimmed();
    pub const ERROR: Style = RED.bold();
    pub const RED: Style = AnsiColor::Red.on_default();
    pub const GREEN: Style = AnsiColor::Green.on_default();
    pub const YELLOW: Style = AnsiColor::Yellow.on_default();
    pub const BOLD_MAGENTA: Style = AnsiColor::Magenta.on_default().bold();
    pub const CYAN: Style = AnsiColor::Cyan.on_default();
}

/// The buffer size in bytes at which [`StyledBuffer::flush_if_full`] writes.
const FLUSH_THRESHOLD: usize = 60 << 10;

#[inline]
fn get_part_style(part: TokenKind) -> Style {
    match part {
        TokenKind::Label => style::DIMMED,
        TokenKind::Function => style::BOLD,
        TokenKind::Kernel => style::BOLD_MAGENTA,
        TokenKind::Scalar => style::PLAIN,
        TokenKind::Object => style::CYAN,
        TokenKind::Text => style::GREEN,
        TokenKind::Data => style::YELLOW,
        TokenKind::Failure => style::ERROR,
    }
}

/// Appends one SGR sequence that resets the previous style and selects `style`. It encodes bold, dimmed and the
/// eight basic foreground colours. `Style::render` would emit a sequence per attribute, and no reset.
#[inline]
fn push_escape_sequence(text: &mut String, style: Style) {
    if style.is_plain() {
        return text.push_str("\x1b[m");
    }
    text.push_str("\x1b[0");
    if style.get_effects().contains(Effects::BOLD) {
        text.push_str(";1");
    }
    if style.get_effects().contains(Effects::DIMMED) {
        text.push_str(";2");
    }
    if let Some(Color::Ansi(color_mode)) = style.get_fg_color() {
        text.push_str(";3");
        text.push(char::from(b'0' + color_mode.bright(false) as u8));
    }
    text.push('m');
}

/// Buffers complete lines, so that each write is large and no line is split between two writes.
pub struct StyledBuffer {
    text: String,
    color_mode: ColorMode,
    current_style: Style,
    /// Replaces the style of every [`Part`] of the call that is being printed.
    style_override: Option<Style>,
}

impl StyledBuffer {
    pub fn new(color_mode: ColorMode) -> Self {
        Self { text: String::new(), color_mode, current_style: style::PLAIN, style_override: None }
    }

    #[inline]
    pub fn set_style(&mut self, style: Style) -> &mut Self {
        if self.color_mode == ColorMode::On && self.current_style != style {
            self.current_style = style;
            push_escape_sequence(&mut self.text, style);
        }
        self
    }

    pub fn push_styled(&mut self, style: Style, text: impl fmt::Display) -> &mut Self {
        _ = write!(self.set_style(style).text, "{text}");
        self
    }

    #[inline]
    pub fn push_str(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    /// Appends the spaces that extend `text_len` characters to a column of `width`.
    #[inline]
    pub fn push_padding(&mut self, width: usize, text_len: usize) -> &mut Self {
        (text_len..width).for_each(|_| self.text.push(' '));
        self
    }

    pub fn push_call(&mut self, call: &Call, style_override: Option<Style>) -> &mut Self {
        self.style_override = style_override;
        _ = call.print(self);
        self
    }

    pub fn end_line(&mut self) -> &mut Self {
        self.set_style(style::PLAIN).push_str("\n")
    }

    pub fn flush(&mut self, out: &mut dyn io::Write) -> io::Result<()> {
        let result = out.write_all(self.text.as_bytes());
        self.text.clear();
        result
    }

    pub fn flush_if_full(&mut self, out: &mut dyn io::Write) -> io::Result<()> {
        if self.text.len() >= FLUSH_THRESHOLD { self.flush(out) } else { Ok(()) }
    }
}

impl fmt::Write for StyledBuffer {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(text)
    }

    #[inline]
    fn write_char(&mut self, character: char) -> fmt::Result {
        self.text.write_char(character)
    }
}

impl StyledWrite for StyledBuffer {
    #[inline]
    fn set_token_kind(&mut self, part: TokenKind) -> fmt::Result {
        self.set_style(self.style_override.unwrap_or(get_part_style(part)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{style::*, *};

    #[test]
    fn each_style_change_is_one_escape_sequence() {
        let mut buffer = StyledBuffer::new(ColorMode::On);
        for style in [BOLD, BOLD, DIMMED, ERROR, RED, GREEN, YELLOW, BOLD_MAGENTA, CYAN, PLAIN] {
            buffer.set_style(style);
        }
        let parameters = ["0;1", "0;2", "0;1;31", "0;31", "0;32", "0;33", "0;1;35", "0;36", ""];
        assert_eq!(buffer.text, parameters.map(|parameters| format!("\x1b[{parameters}m")).concat());
    }
}
