//! Parses a trace line into a [`Call`] in one pass, using the function's declaration as the schema.
//!
//! Keys may come in any order. A value whose type depends on a later key is skipped, and parsed afterwards.

mod cursor;

use std::{borrow::Cow, sync::Arc};

use cutape_api::{
    Address, Blob, Call, Enum, Fields, Function, HandleId, HandleKind, Hash, Include, Param, ParamType,
    Relocation, Returns, Scope, Snapshot, Status, ThreadNumber, Value,
};
use cutape_host_memory::HostMemory;

pub(crate) use cursor::get_unescaped_len;
use cursor::{Cursor, ParseResult, format_mismatch};

/// A bit set of the keys of one object that have been parsed, by their index among the allowed keys.
#[derive(Default)]
struct KeySet(u64);

impl KeySet {
    #[inline(always)]
    fn insert(&mut self, index: usize, key: &str) -> ParseResult<()> {
        if self.0 >> index & 1 == 1 {
            return Err(format!("duplicate key `{key}`"));
        }
        self.0 |= 1 << index;
        Ok(())
    }
}

/// Parses an object that may have each listed key at most once, and no other key.
macro_rules! parse_members {
    ($json:ident; $($key:ident => $parse:expr,)*) => {{
        #[allow(non_camel_case_types)]
        enum Key { $($key),* }
        let mut seen_keys = KeySet::default();
        $json.parse_object(|$json, key| {
            match key {
                $(stringify!($key) => {
                    seen_keys.insert(Key::$key as usize, key)?;
                    $parse;
                })*
                _ => return Err(format_mismatch("known key", key)),
            }
            Ok(())
        })?
    }};
}

/// Parses any line except the header. Returns `None` for the end marker.
pub fn parse_call(line: &[u8]) -> ParseResult<Option<Call>> {
    let text = str::from_utf8(line)
        .map_err(|error| format!("the text is not UTF-8 at column {}", error.valid_up_to() + 1))?;
    let json = &mut Cursor::new(text);
    let mut call = Call::new(&cutape_api::FUNCTIONS[0], ThreadNumber(0), Vec::new());
    let (mut function, mut thread, mut args, mut status, mut is_end) = (None, None, None, None, false);
    let (mut args_offset, mut status_offset) = (None, None);
    parse_members! { json;
        call => function = Some(resolve_function(&json.parse_string()?)?),
        thread => thread = Some(parse_integer(json, "thread number")?),
        args => match function {
            Some(function) => args = Some(parse_arguments(json, function)?),
            None => args_offset = Some(json.skip_value()?),
        },
        status => match function {
            Some(function) => status = Some(parse_enum_value(json, function.library.statuses())?),
            None => status_offset = Some(json.skip_value()?),
        },
        nested => call.is_nested = json.parse_bool()?,
        kernel => call.kernel_name = Some(json.parse_string()?.into()),
        reads => call.reads = json.parse_array(|json, _| parse_snapshot(json))?,
        writes => call.writes = json.parse_array(|json, _| parse_snapshot(json))?,
        includes => call.includes = json.parse_array(|json, _| parse_include(json))?,
        overlaps => call.overlap_count = parse_integer(json, "number of lines")?,
        number => call.number = parse_integer::<u64>(json, "call number")?.min(crate::limits::MAX_CALL_NUMBER),
        count => call.repeat_count = parse_integer::<u32>(json, "count below 2^32")?.into(),
        end => is_end = json.parse_bool()?,
    }
    json.expect_end()?;
    let function = match (function, is_end) {
        (Some(function), false) => function,
        (None, true) => return Ok(None),
        _ => return Err("the line is neither a call nor the end mark".into()),
    };
    call.function = function;
    call.thread = ThreadNumber(thread.ok_or("the call has no thread")?);
    call.status = Status(match (status, status_offset, function.returns) {
        (Some(status), ..) => status,
        (_, Some(offset), _) => {
            json.parse_at(offset, |json| parse_enum_value(json, function.library.statuses()))?
        }
        (.., Returns::Text | Returns::Nothing) => 0,
        _ if !function.is_in_table() => 0,
        _ => return Err("the call has no status".into()),
    });
    call.args = match (args, args_offset) {
        (Some(args), _) => args,
        (_, Some(offset)) => json.parse_at(offset, |json| parse_arguments(json, function))?,
        // The release that wrote the line did not declare the function's parameters.
        _ if function.params().iter().any(|param| !param.ty.is_output()) => {
            call.function = function.intern_as_undeclared().ok_or("too many undeclared functions")?;
            Vec::new()
        }
        _ => parse_fields(&mut Cursor::new("{}"), function.params())?,
    };
    Ok(Some(call))
}

fn resolve_function(name: &str) -> ParseResult<&'static Function> {
    cutape_api::find_or_intern_function(name).ok_or_else(|| format_mismatch("known function", name))
}

/// A later release may write the arguments of a function that this one does not declare. They are skipped.
#[inline(always)]
fn parse_arguments(json: &mut Cursor, function: &Function) -> ParseResult<Vec<Value>> {
    if function.is_in_table() {
        parse_fields(json, function.params())
    } else {
        json.skip_value().map(|_| Vec::new())
    }
}

#[inline(always)]
fn parse_integer<T: TryFrom<i128>>(json: &mut Cursor, expected: &str) -> ParseResult<T> {
    json.parse_integer().ok_or_else(|| json.format_invalid_value(json.offset(), expected))
}

fn depends_on_siblings(ty: &ParamType) -> bool {
    match *ty {
        ParamType::In(inner)
        | ParamType::Out(inner)
        | ParamType::InOut(inner)
        | ParamType::LibraryOwned(inner)
        | ParamType::List(inner, _) => depends_on_siblings(inner),
        ParamType::HostOrDevice { host, .. } => depends_on_siblings(host),
        ParamType::Choice { .. } => true,
        _ => false,
    }
}

fn parse_fields(json: &mut Cursor, params: &'static [Param]) -> ParseResult<Vec<Value>> {
    let mut values: Vec<_> = params.iter().map(|_| Value::Unset).collect();
    let parse_field = |json: &mut Cursor, index: usize, values: &mut [Value]| {
        let parsed = parse_value(json, &params[index].ty, &Scope::of(Fields { params, values }));
        values[index] = parsed.map_err(|error| format!("{}: {error}", params[index].name))?;
        Ok(())
    };
    let (mut seen_keys, mut next_index, mut deferred_fields) = (KeySet::default(), 0, Vec::new());
    json.parse_object(|json, key| {
        // `write_call` keeps the declared order, so the search starts after the previous key.
        let index = (next_index..params.len()).chain(0..next_index).find(|index| params[*index].name == key);
        let index = index.ok_or_else(|| format_mismatch("declared parameter or field", key))?;
        seen_keys.insert(index, key)?;
        next_index = index + 1;
        match depends_on_siblings(&params[index].ty) {
            true => json.skip_value().map(|offset| deferred_fields.push((index, offset))),
            false => parse_field(json, index, &mut values),
        }
    })?;
    let is_missing = |(param, value): &(&Param, &Value)| {
        matches!(value, Value::Unset) && param.ty.is_self_contained() && !param.ty.is_output()
    };
    if let Some((param, _)) = params.iter().zip(&values).find(is_missing) {
        return Err(format!("{} is missing", param.name));
    }
    deferred_fields.sort_unstable();
    for (index, offset) in deferred_fields {
        json.parse_at(offset, |json| parse_field(json, index, &mut values))?;
    }
    Ok(values)
}

fn parse_value(json: &mut Cursor, ty: &'static ParamType, scope: &Scope) -> ParseResult<Value> {
    let (value_type, start) = (ty.get_value_type(scope), json.offset());
    let parsed = match (json.peek(), value_type) {
        (b'n', _) => json.consume_keyword("null").then_some(Value::Null),
        (b'"', ParamType::Text | ParamType::Chars(_)) => Some(Value::Text(json.parse_string()?.into())),
        (_, ParamType::Enum(enum_type)) => Some(parse_enum_value(json, enum_type)?.into()),
        (b'"', _) => parse_symbol(&json.parse_string()?, value_type),
        (_, ParamType::Unsigned(_)) => json.parse_integer().map(Value::Int),
        (_, ParamType::Signed(_)) => json.parse_integer().map(|number: i64| Value::Int(number as u64)),
        (_, ParamType::Float(4)) => {
            json.deserialize("a number").ok().map(|number: f64| (number as f32).into())
        }
        (_, ParamType::Float(_)) => {
            json.deserialize("a number").ok().map(|number: f64| number.to_bits().into())
        }
        (b'{', ParamType::Struct(params)) => Some(Value::List(parse_fields(json, params)?)),
        (b'{', ParamType::Source | ParamType::Image | ParamType::Bytes(_) | ParamType::PlainBytes(_)) => {
            Some(Value::Blob(parse_snapshot(json)?.data))
        }
        (b'[', ParamType::List(element, _)) => Some(Value::List(
            json.parse_array(|json, index| parse_value(json, element, &Scope { index, ..*scope }))?,
        )),
        _ => None,
    };
    parsed.ok_or_else(|| json.format_invalid_value(start, "value of the declared type"))
}

/// Parses a string that encodes raw bits, a keyword, a handle or an address.
fn parse_symbol(text: &str, ty: &ParamType) -> Option<Value> {
    if let Some(digits) = text.strip_prefix("0x").filter(|digits| digits.len() % 2 == 0 && digits.len() <= 16)
    {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        let size = digits.len() as u8 / 2;
        return Some(if matches!(ty, ParamType::Float(_)) {
            Value::Int(bits)
        } else {
            Value::Bits { size, bits }
        });
    }
    match (text, ty) {
        ("unset", _) => Some(Value::Unset),
        ("unknown", _) => Some(Value::Unknown(0)),
        ("host", _) => Some(Value::Host(HostMemory::default())),
        (_, &ParamType::Handle(kind) | &ParamType::New(kind)) => {
            match HandleId::parse_with_kind(kind, text) {
                None if matches!(ty, ParamType::Handle(HandleKind::Stream)) => Value::BUILT_IN_STREAMS
                    .iter()
                    .find(|(_, name)| *name == text)
                    .map(|(handle, _)| Value::Int(*handle)),
                id => id.or_else(|| HandleId::parse_with_kind(kind.cast_from()?, text)).map(Value::Handle),
            }
        }
        _ => text.parse().ok().map(Value::Address),
    }
}

fn parse_enum_value(json: &mut Cursor, enum_type: &Enum) -> ParseResult<i32> {
    let start = json.offset();
    let value = if json.peek() == b'"' {
        enum_type.find_value_in_any_release(&json.parse_string()?)
    } else {
        json.parse_integer()
    };
    value.ok_or_else(|| json.format_invalid_value(start, &format!("{enum_type:?} value")))
}

fn parse_hash(json: &mut Cursor) -> ParseResult<Hash> {
    let (text, mut bytes) = (json.parse_string()?, [0; 16]);
    const_hex::decode_to_slice(&*text, &mut bytes).map_err(|_| format_mismatch("hash", &text))?;
    Ok(Hash(u128::from_be_bytes(bytes)))
}

fn parse_address(json: &mut Cursor) -> ParseResult<Address> {
    let text = json.parse_string()?;
    text.parse().map_err(|()| format_mismatch("symbolic address", &text))
}

fn parse_include(json: &mut Cursor) -> ParseResult<Include> {
    let (mut name, mut directory_index, mut content_hash) = (None, None, None);
    parse_members! { json;
        name => name = Some(json.parse_string()?.into_owned()),
        folder => directory_index = Some(parse_integer(json, "directory index")?),
        hash => content_hash = Some(parse_hash(json)?),
    }
    Ok(Include { directory_index, name: name.ok_or("an included file has no name")?, hash: content_hash })
}

fn parse_relocation(json: &mut Cursor) -> ParseResult<Relocation> {
    json.expect_byte(b'[')?;
    let offset = parse_integer(json, "pointer offset")?;
    json.expect_byte(b',')?;
    let target = parse_address(json)?;
    json.expect_byte(b']').map(|()| Relocation { offset, target })
}

fn parse_snapshot(json: &mut Cursor) -> ParseResult<Snapshot> {
    let (mut text, mut digits): (Option<Cow<str>>, Option<Cow<str>>) = (None, None);
    let (mut address, mut len, mut content_hash, mut raw_hash) = (None, None, None, None);
    let (mut is_stored, mut relocations) = (false, Vec::new());
    parse_members! { json;
        at => address = Some(parse_address(json)?),
        text => text = Some(json.parse_string()?),
        hex => digits = Some(json.parse_string()?),
        len => len = Some(parse_integer(json, "length")?),
        hash => content_hash = Some(parse_hash(json)?),
        stored => is_stored = json.parse_bool()?,
        pointers => relocations = json.parse_unlimited_array(|json, _| parse_relocation(json))?,
        raw_hash => raw_hash = Some(parse_hash(json)?),
    }
    let data = match (text, digits, len, content_hash) {
        (Some(text), None, None, None) => Blob::from_plain_bytes(text.as_bytes()),
        (None, Some(digits), None, None) => {
            let mut bytes = cutape_host_memory::buffers::allocate_zeroed(digits.len() / 2);
            const_hex::decode_to_slice(&*digits, Arc::make_mut(&mut bytes))
                .map_err(|_| format_mismatch("hex string", &digits))?;
            Blob::from_plain_bytes(bytes)
        }
        (None, None, Some(len), Some(hash)) => {
            Blob { len, hash, raw_hash: None, relocations: Vec::new(), bytes: None, is_stored }
        }
        _ => return Err("data needs `text`, `hex`, or `len` and `hash`".into()),
    };
    let mut min_offset = 0;
    for relocation in &relocations {
        let end = relocation
            .offset
            .checked_add(8)
            .filter(|end| relocation.offset >= min_offset && *end <= data.len);
        min_offset = end.ok_or("an offset in `pointers` is out of bounds or out of order")?;
    }
    Ok(Snapshot { address, data: Arc::new(Blob { raw_hash, relocations, ..data }) })
}
