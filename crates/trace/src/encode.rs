//! Serializes a [`Call`] as a trace line. This runs for every recorded call, so it writes the JSON directly.

use cutape_api::{Address, Blob, Call, Fields, HandleKind, Hash, ParamType, Returns, Scope, Snapshot, Value};
use serde::Serialize;

use crate::decode::get_unescaped_len;

/// The last line of a process that exited normally.
pub const END_LINE: &[u8] = b"{\"end\":true}\n";

/// Appends `call` to `line`, without a newline. Calls `store_payload` for each [`Blob`] that has its bytes and is too
/// large to inline. That callback returns whether the trace now has the payload.
pub fn write_call(line: &mut Vec<u8>, call: &Call, store_payload: &mut dyn FnMut(&Blob) -> bool) {
    let mut json = JsonWriter { line, store_payload };
    json.write_raw("{\"call\":")
        .write_unescaped(call.function.name)
        .write_key("thread")
        .write_int(call.thread.0);
    if call.is_nested {
        json.write_key("nested").write_raw("true");
    }
    if let Some(kernel) = &call.kernel_name {
        json.write_key("kernel").write_string(kernel);
    }
    if !call.args.is_empty() {
        json.write_key("args").write_fields(call.fields());
    }
    for (key, snapshots, max_inline_size) in [
        ("reads", &call.reads, Blob::MAX_INLINE_SIZE),
        ("writes", &call.writes, Blob::MAX_INLINE_RESULT_SIZE),
    ] {
        if !snapshots.is_empty() {
            json.write_key(key)
                .write_array(snapshots, |json, _, snapshot| json.write_snapshot(snapshot, max_inline_size));
        }
    }
    if !call.includes.is_empty() {
        json.write_key("includes").write_array(&call.includes, |json, _, include| {
            json.write_raw("{\"name\":").serialize(&include.name);
            include.directory_index.map(|index| json.write_key("folder").write_int(index));
            include.hash.map(|hash| json.write_key("hash").write_hash(hash));
            json.write_raw("}");
        });
    }
    match call.function.returns {
        Returns::Status => {
            _ = json.write_key("status").write_enum_value(call.function.library.statuses(), call.status.0)
        }
        Returns::Number => _ = json.write_key("status").write_int(call.status.0),
        Returns::Text | Returns::Nothing => {}
    }
    if call.overlap_count > 0 {
        json.write_key("overlaps").write_int(call.overlap_count);
    }
    if call.repeat_count > 1 {
        json.write_key("count").write_int(call.repeat_count);
    }
    json.write_raw("}");
}

/// Adds the key `number` to the `line` that [`write_call`] has written.
pub fn append_call_number(line: &mut Vec<u8>, number: u64) {
    line.pop();
    JsonWriter { line, store_payload: &mut |_| false }.write_key("number").write_int(number).write_raw("}");
}

struct JsonWriter<'a> {
    line: &'a mut Vec<u8>,
    store_payload: &'a mut dyn FnMut(&Blob) -> bool,
}

impl JsonWriter<'_> {
    #[inline(always)]
    fn write_raw(&mut self, text: &str) -> &mut Self {
        self.line.extend_from_slice(text.as_bytes());
        self
    }

    /// Writes `text` as a string. It must need no escaping.
    #[inline(always)]
    fn write_unescaped(&mut self, text: &str) -> &mut Self {
        self.write_raw("\"").write_raw(text).write_raw("\"")
    }

    #[inline(always)]
    fn write_key(&mut self, key: &str) -> &mut Self {
        if self.line.last() == Some(&b'{') { self.write_raw("\"") } else { self.write_raw(",\"") }
            .write_raw(key)
            .write_raw("\":")
    }

    /// Writes any string. The fast path is for C++ kernel names, which are hundreds of bytes long and need no escaping.
    fn write_string(&mut self, text: &str) -> &mut Self {
        if get_unescaped_len(text.as_bytes()) == text.len() {
            self.write_unescaped(text)
        } else {
            self.serialize(text)
        }
    }

    #[inline]
    fn write_int(&mut self, number: impl itoa::Integer + TryInto<u8>) -> &mut Self {
        match number.try_into() {
            Ok(digit @ ..10) => self.line.push(b'0' + digit),
            _ => _ = self.write_raw(itoa::Buffer::new().format(number)),
        }
        self
    }

    fn serialize(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut *self.line, value)
            .expect("serializing a string or a float to a Vec cannot fail");
        self
    }

    fn write_enum_value(&mut self, enum_type: &cutape_api::Enum, value: i32) -> &mut Self {
        match enum_type.find_name_in_any_release(value) {
            Some(name) => self.write_unescaped(name),
            None => self.write_int(value),
        }
    }

    fn write_bits(&mut self, size: u8, bits: u64) -> &mut Self {
        self.write_raw("\"0x").write_hex(&bits.to_be_bytes()[8 - usize::from(size)..]).write_raw("\"")
    }

    fn write_hex(&mut self, bytes: &[u8]) -> &mut Self {
        let start = self.line.len();
        self.line.resize(start + 2 * bytes.len(), 0);
        const_hex::encode_to_slice(bytes, &mut self.line[start..])
            .expect("`line` was resized to two digits per byte");
        self
    }

    fn write_hash(&mut self, hash: Hash) -> &mut Self {
        self.write_raw("\"").write_hex(&hash.0.to_be_bytes()).write_raw("\"")
    }

    fn write_address(&mut self, address: Address) -> &mut Self {
        self.write_raw("\"mem#").write_int(address.allocation.0);
        let offset = address.signed_offset();
        if offset != 0 {
            self.write_raw(if offset < 0 { "-" } else { "+" }).write_int(offset.unsigned_abs());
        }
        self.write_raw("\"")
    }

    fn write_array<T>(
        &mut self,
        elements: &[T],
        mut write_element: impl FnMut(&mut Self, usize, &T),
    ) -> &mut Self {
        self.write_raw("[");
        for (index, element) in elements.iter().enumerate() {
            write_element(self.write_raw(if index == 0 { "" } else { "," }), index, element);
        }
        self.write_raw("]")
    }

    fn write_fields(&mut self, fields: Fields) -> &mut Self {
        let scope = Scope::of(fields);
        self.write_raw("{");
        for (param, value) in fields.iter().filter(|(_, value)| !matches!(value, Value::Unset)) {
            match (self.write_key(param.name), value, &param.ty) {
                (json, &Value::Int(bits), ParamType::Unsigned(_)) => json.write_int(bits),
                (json, _, ty) => json.write_value(ty, value, &scope),
            };
        }
        self.write_raw("}")
    }

    fn write_value(&mut self, ty: &'static ParamType, value: &Value, scope: &Scope) -> &mut Self {
        match (value, ty.get_value_type(scope)) {
            (Value::Unset, _) => self.write_unescaped("unset"),
            (Value::Null, _) => self.write_raw("null"),
            (&Value::Int(bits), ParamType::Enum(enum_type)) => self.write_enum_value(enum_type, bits as i32),
            (&Value::Int(bits), ParamType::Signed(_)) => self.write_int(bits as i64),
            (&Value::Int(bits), &ParamType::Float(size)) => {
                let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
                // Readers parse an `f64` first, and double rounding changes a few `f32` values.
                let round_trips =
                    || single.to_string().parse::<f64>().is_ok_and(|parsed| parsed as f32 == single);
                match size {
                    4 if single.is_finite() && round_trips() => self.serialize(&single),
                    8 if double.is_finite() => self.serialize(&double),
                    _ => self.write_bits(size, bits),
                }
            }
            (&Value::Int(bits @ 1..=2), ParamType::Handle(HandleKind::Stream)) => {
                self.write_unescaped(Value::BUILT_IN_STREAMS[bits as usize - 1].1)
            }
            (&Value::Int(bits), _) => self.write_int(bits),
            (&Value::Bits { size, bits }, _) => self.write_bits(size, bits),
            (Value::Handle(id), _) => self
                .write_raw("\"")
                .write_raw(id.kind.label())
                .write_raw("#")
                .write_int(id.number)
                .write_raw("\""),
            (&Value::Address(address), _) => self.write_address(address),
            (Value::Unknown(_), _) => self.write_unescaped("unknown"),
            (Value::Host(_), _) => self.write_unescaped("host"),
            (Value::Text(text), _) => self.write_string(text),
            (Value::Blob(blob), ParamType::Bytes(_)) => {
                self.write_raw("{").write_blob_members(blob, Blob::MAX_INLINE_RESULT_SIZE).write_raw("}")
            }
            (Value::Blob(blob), _) => {
                self.write_raw("{").write_blob_members(blob, Blob::MAX_INLINE_SIZE).write_raw("}")
            }
            (Value::List(values), ParamType::Struct(params)) => self.write_fields(Fields { params, values }),
            (Value::List(values), list_type) => {
                let element =
                    if let ParamType::List(element, _) = list_type { element } else { &ParamType::Opaque };
                self.write_array(values, |json, index, value| {
                    _ = json.write_value(element, value, &Scope { index, ..*scope })
                })
            }
        }
    }

    fn write_snapshot(&mut self, snapshot: &Snapshot, max_inline_size: usize) {
        self.write_raw("{");
        snapshot.address.map(|address| self.write_key("at").write_address(address));
        self.write_blob_members(&snapshot.data, max_inline_size).write_raw("}");
    }

    fn write_blob_members(&mut self, blob: &Blob, max_inline_size: usize) -> &mut Self {
        match (blob.len <= max_inline_size as u64).then(|| blob.get_portable_bytes()).flatten() {
            Some(bytes) => {
                let is_printable =
                    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
                match is_printable.then(|| str::from_utf8(&bytes).ok()).flatten() {
                    Some(text) => self.write_key("text").serialize(text),
                    None => self.write_key("hex").write_raw("\"").write_hex(&bytes).write_raw("\""),
                };
            }
            None => {
                self.write_key("len").write_int(blob.len).write_key("hash").write_hash(blob.hash);
                if blob.is_stored || (blob.bytes.is_some() && (self.store_payload)(blob)) {
                    self.write_key("stored").write_raw("true");
                }
            }
        }
        if !blob.relocations.is_empty() {
            self.write_key("pointers").write_array(&blob.relocations, |json, _, relocation| {
                json.write_raw("[")
                    .write_int(relocation.offset)
                    .write_raw(",")
                    .write_address(relocation.target)
                    .write_raw("]");
            });
        }
        blob.raw_hash.map(|hash| self.write_key("raw_hash").write_hash(hash));
        self
    }
}
