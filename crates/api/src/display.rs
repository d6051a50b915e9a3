//! Formats calls and values as one line of text.

use std::fmt::{self, Display, Formatter, Write};

use crate::{Address, Blob, Call, Enum, Fields, HandleKind, KernelName, ParamType, Returns, Scope, Value};

/// Displays text from a trace or a program with its control characters escaped, so that a terminal does not
/// interpret them.
pub struct EscapedText<'a>(pub &'a str);

impl Display for EscapedText<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write_escaped(formatter, self.0)
    }
}

fn write_escaped(writer: &mut impl Write, text: &str) -> fmt::Result {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return writer.write_str(text);
    }
    text.chars().try_for_each(|character| match character {
        '"' | '\'' | '\\' => writer.write_char(character),
        _ => write!(writer, "{}", character.escape_debug()),
    })
}

/// The syntactic category of a token in a printed call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// Punctuation, and the names of parameters.
    Label,
    Function,
    Kernel,
    /// A number, a member of an enum, or a word such as `null`.
    Scalar,
    /// A handle or an address.
    Object,
    Text,
    Data,
    Failure,
}

/// A writer that may apply a different style to each [`TokenKind`].
pub trait StyledWrite: Write {
    /// Sets the kind of the text that is written next.
    fn set_token_kind(&mut self, _: TokenKind) -> fmt::Result {
        Ok(())
    }

    #[inline]
    fn write_token(&mut self, kind: TokenKind, text: &str) -> fmt::Result {
        self.set_token_kind(kind)?;
        self.write_str(text)
    }
}

impl StyledWrite for Formatter<'_> {}

impl StyledWrite for String {}

fn write_number(writer: &mut impl StyledWrite, kind: TokenKind, number: impl itoa::Integer) -> fmt::Result {
    writer.write_token(kind, itoa::Buffer::new().format(number))
}

fn write_formatted(writer: &mut impl StyledWrite, kind: TokenKind, text: fmt::Arguments) -> fmt::Result {
    writer.set_token_kind(kind)?;
    writer.write_fmt(text)
}

fn write_enum_value(
    writer: &mut impl StyledWrite,
    kind: TokenKind,
    enum_type: &Enum,
    value: i32,
) -> fmt::Result {
    match enum_type.find_name_in_any_release(value) {
        Some(name) => writer.write_token(kind, name),
        None => write_number(writer, kind, value),
    }
}

fn write_address(writer: &mut impl StyledWrite, address: Address) -> fmt::Result {
    writer.write_token(TokenKind::Object, "mem#")?;
    write_number(writer, TokenKind::Object, address.allocation.0)?;
    let offset = address.signed_offset();
    if offset != 0 {
        writer.write_char(if offset < 0 { '-' } else { '+' })?;
        write_number(writer, TokenKind::Object, offset.unsigned_abs())?;
    }
    Ok(())
}

/// A value with the type and the scope that determine how it is printed.
pub struct DisplayValue<'a> {
    pub ty: &'static ParamType,
    pub value: &'a Value,
    pub scope: Scope<'a>,
}

impl DisplayValue<'_> {
    fn print(&self, writer: &mut impl StyledWrite) -> fmt::Result {
        use TokenKind::{Label, Object, Scalar};
        match (self.value, self.ty.get_value_type(&self.scope)) {
            (Value::Unset, _) => writer.write_token(Scalar, "_"),
            (Value::Null, _) => writer.write_token(Scalar, "null"),
            (&Value::Int(bits), ParamType::Enum(enum_type)) => {
                write_enum_value(writer, Scalar, enum_type, bits as i32)
            }
            (&Value::Int(bits), ParamType::Signed(_)) => write_number(writer, Scalar, bits as i64),
            (&Value::Int(bits), ParamType::Float(4)) => {
                write_formatted(writer, Scalar, format_args!("{:?}", f32::from_bits(bits as u32)))
            }
            (&Value::Int(bits), ParamType::Float(_)) => {
                write_formatted(writer, Scalar, format_args!("{:?}", f64::from_bits(bits)))
            }
            (&Value::Int(bits @ 1..=2), ParamType::Handle(HandleKind::Stream)) => {
                writer.write_token(Object, Value::BUILT_IN_STREAMS[bits as usize - 1].1)
            }
            (&Value::Int(bits), _) => write_number(writer, Scalar, bits),
            (&Value::Bits { size, bits }, _) => write_formatted(
                writer,
                Scalar,
                format_args!("0x{bits:0width$x}", width = usize::from(size) * 2),
            ),
            (Value::Handle(id), _) => {
                writer.write_token(Object, id.kind.label())?;
                writer.write_char('#')?;
                write_number(writer, Object, id.number)
            }
            (&Value::Address(address), _) => write_address(writer, address),
            (Value::Unknown(_), _) => writer.write_token(Scalar, "unknown"),
            (Value::Host(_), _) => writer.write_token(Scalar, "host"),
            (Value::Text(text), _) => write_formatted(writer, TokenKind::Text, format_args!("{text:?}")),
            (Value::Blob(blob), _) => blob.print(writer),
            (Value::List(values), ParamType::Struct(params)) => {
                writer.write_token(Label, "{")?;
                Fields { params, values }.print(writer)?;
                writer.write_token(Label, "}")
            }
            (Value::List(values), value_type) => {
                let element_type =
                    if let ParamType::List(element, _) = value_type { element } else { &ParamType::Opaque };
                writer.write_token(Label, "[")?;
                for (index, value) in values.iter().enumerate() {
                    if index > 0 {
                        writer.write_token(Label, ", ")?;
                    }
                    DisplayValue { ty: element_type, value, scope: Scope { index, ..self.scope } }
                        .print(writer)?;
                }
                writer.write_token(Label, "]")
            }
        }
    }
}

impl Fields<'_> {
    /// If the three fields from `index` are the extents of a grid or a block, returns their common name (without
    /// `_x`) and their values.
    fn get_extents(&self, index: usize) -> Option<(&'static str, [u64; 3])> {
        let name = self.params[index].name.strip_suffix("_x")?;
        let &[Value::Int(x), Value::Int(y), Value::Int(z)] = self.values[index..].first_chunk()? else {
            return None;
        };
        (self.params.get(index + 2)?.name.strip_suffix("_z")? == name).then_some((name, [x, y, z]))
    }

    fn print(&self, writer: &mut impl StyledWrite) -> fmt::Result {
        let mut set_fields = self.iter().enumerate().filter(|(_, (_, value))| !matches!(value, Value::Unset));
        let mut is_first = true;
        while let Some((index, (param, value))) = set_fields.next() {
            if !std::mem::take(&mut is_first) {
                writer.write_token(TokenKind::Label, ", ")?;
            }
            let extents = self.get_extents(index);
            writer.write_token(TokenKind::Label, extents.map_or(param.name, |(name, _)| name))?;
            writer.write_char('=')?;
            let Some((_, [x, rest @ ..])) = extents else {
                DisplayValue { ty: &param.ty, value, scope: Scope::of(*self) }.print(writer)?;
                continue;
            };
            write_number(writer, TokenKind::Scalar, x)?;
            for extent in rest {
                writer.write_char('x')?;
                write_number(writer, TokenKind::Scalar, extent)?;
                set_fields.next();
            }
        }
        Ok(())
    }
}

impl Blob {
    fn print(&self, writer: &mut impl StyledWrite) -> fmt::Result {
        const MAX_PRINTED_RELOCATIONS: usize = 8;
        write_formatted(
            writer,
            TokenKind::Data,
            format_args!("<{} bytes {}", self.len, self.hash.to_short_string()),
        )?;
        for relocation in self.relocations.iter().take(MAX_PRINTED_RELOCATIONS) {
            writer.write_str(", ")?;
            write_address(writer, relocation.target)?;
            write_formatted(writer, TokenKind::Data, format_args!(" at {}", relocation.offset))?;
        }
        writer.write_str(if self.relocations.len() > MAX_PRINTED_RELOCATIONS { ", ...>" } else { ">" })
    }
}

impl Call {
    /// Writes the same text as `Display`, with styles.
    pub fn print(&self, writer: &mut impl StyledWrite) -> fmt::Result {
        writer.write_token(
            if self.succeeded() { TokenKind::Function } else { TokenKind::Failure },
            self.function.name,
        )?;
        if let Some(kernel) = &self.kernel_name {
            writer.write_token(TokenKind::Kernel, " ")?;
            write_escaped(writer, KernelName::new(kernel).name())?;
        }
        writer.write_token(TokenKind::Label, "(")?;
        match self.function.declared_params {
            Some(_) => self.fields().print(writer)?,
            None => writer.write_str("...")?,
        }
        writer.write_token(TokenKind::Label, ")")?;
        for (verb, snapshots) in [(" reads ", &self.reads), (" writes ", &self.writes)] {
            for snapshot in snapshots {
                writer.write_token(TokenKind::Label, verb)?;
                snapshot.data.print(writer)?;
                if let Some(address) = snapshot.address {
                    writer.write_token(TokenKind::Label, " at ")?;
                    write_address(writer, address)?;
                }
            }
        }
        match self.function.returns {
            Returns::Status if !self.succeeded() => {
                writer.write_token(TokenKind::Label, " -> ")?;
                write_enum_value(
                    writer,
                    TokenKind::Failure,
                    self.function.library.statuses(),
                    self.status.0,
                )?;
            }
            Returns::Number => {
                writer.write_token(TokenKind::Label, " -> ")?;
                write_number(writer, TokenKind::Scalar, self.status.0)?;
            }
            _ => {}
        }
        if self.repeat_count > 1 {
            writer.write_token(TokenKind::Scalar, " x")?;
            write_number(writer, TokenKind::Scalar, self.repeat_count)?;
        }
        Ok(())
    }
}

macro_rules! impl_display {
    ($($target:ty),*) => {$(
        impl Display for $target {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                self.print(formatter)
            }
        }
    )*};
}

impl_display!(DisplayValue<'_>, Fields<'_>, Blob, Call);
