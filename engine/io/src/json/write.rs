//! Writes JSON Lines.

use base64::Engine;
use tributary_plan::{Batch, DataType, Field, Flat, Result, Schema, Settings, Values};

use crate::encode::RowWriter;
use crate::options::OptionReader;
use crate::text;
use crate::values::ValueFormat;

pub(crate) struct JsonWriter {
    schema: Schema,
    /// For each column, its name in quotes followed by a colon.
    keys: Vec<Vec<u8>>,
    leaves_out_nulls: bool,
    line_end: &'static [u8],
    values: ValueFormat,
}

impl JsonWriter {
    pub fn new(schema: &Schema, options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        options.only("pretty", "false")?;
        options.accept(&["multiLine", "header"]);
        let key = |field: &Field| {
            let mut key = Vec::new();
            write_key(&mut key, field);
            key
        };
        Ok(Self {
            schema: schema.clone(),
            keys: schema.iter().map(key).collect(),
            leaves_out_nulls: options
                .flag("ignoreNullFields")?
                .unwrap_or(settings.json_omits_nulls),
            line_end: text::read_line_end(options)?,
            values: ValueFormat::for_writing(options, settings)?,
        })
    }

    fn write_value(&self, out: &mut Vec<u8>, flat: &Flat, row: usize, data_type: &DataType) {
        match (&flat.values, data_type) {
            _ if flat.is_null(row) => out.extend_from_slice(b"null"),
            (Values::Bytes(strings), DataType::String) => write_string(out, strings.get(row)),
            (Values::Bytes(bytes), _) => {
                write_string(
                    out,
                    base64::prelude::BASE64_STANDARD
                        .encode(bytes.get(row))
                        .as_bytes(),
                );
            }
            (Values::List(list), DataType::Array(item_type)) => {
                out.push(b'[');
                for item in list.range(row) {
                    self.write_value(out, &list.items, item, item_type);
                    out.push(b',');
                }
                close(out, b']');
            }
            (Values::List(list), DataType::Map(key_type, value_type)) => {
                out.push(b'{');
                if let Values::Struct { fields, .. } = &list.items.values {
                    for entry in list.range(row) {
                        let start = out.len();
                        self.write_value(out, &fields[0], entry, key_type);
                        if out[start] != b'"' {
                            let key = out.split_off(start);
                            write_string(out, &key);
                        }
                        out.push(b':');
                        self.write_value(out, &fields[1], entry, value_type);
                        out.push(b',');
                    }
                }
                close(out, b'}');
            }
            (Values::Struct { fields, .. }, DataType::Struct(types)) => {
                out.push(b'{');
                for (values, field) in fields.iter().zip(types.iter()) {
                    if !(self.leaves_out_nulls && values.is_null(row)) {
                        write_key(out, field);
                        self.write_value(out, values, row, &field.data_type);
                        out.push(b',');
                    }
                }
                close(out, b'}');
            }
            (values, _) => {
                let is_bare = match values {
                    Values::F32(floats) => floats[row].is_finite(),
                    Values::F64(doubles) => doubles[row].is_finite(),
                    _ => data_type.is_numeric() || *data_type == DataType::Boolean,
                };
                let start = out.len();
                self.values.write(out, flat, row, data_type);
                if !is_bare {
                    quote_in_place(out, start);
                }
            }
        }
    }
}

impl RowWriter for JsonWriter {
    fn write(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let columns: Vec<_> = batch.columns.iter().map(|column| column.flat()).collect();
        for row in 0..batch.rows {
            out.push(b'{');
            for ((flat, key), field) in columns.iter().zip(&self.keys).zip(self.schema.iter()) {
                if !(self.leaves_out_nulls && flat.is_null(row)) {
                    out.extend_from_slice(key);
                    self.write_value(out, flat, row, &field.data_type);
                    out.push(b',');
                }
            }
            close(out, b'}');
            out.extend_from_slice(self.line_end);
        }
        Ok(())
    }
}

/// Puts a bracket in place of the comma after the last item.
fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn write_key(out: &mut Vec<u8>, field: &Field) {
    write_string(out, field.name.as_bytes());
    out.push(b':');
}

fn is_plain(text: &[u8]) -> bool {
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\') | !byte.is_ascii();
    !text
        .iter()
        .fold(false, |found, &byte| found | is_special(byte))
}

fn quote_in_place(out: &mut Vec<u8>, start: usize) {
    if is_plain(&out[start..]) {
        out.insert(start, b'"');
        out.push(b'"');
    } else {
        let text = out.split_off(start);
        write_string(out, &text);
    }
}

fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    if is_plain(text) {
        out.extend_from_slice(text);
    } else {
        // A string cast from binary may hold any bytes, but JSON may not.
        for byte in String::from_utf8_lossy(text).bytes() {
            match byte {
                b'"' | b'\\' => out.extend([b'\\', byte]),
                b'\n' => out.extend(b"\\n"),
                b'\r' => out.extend(b"\\r"),
                b'\t' => out.extend(b"\\t"),
                0x08 => out.extend(b"\\b"),
                0x0c => out.extend(b"\\f"),
                ..b' ' => out.extend(format!("\\u{byte:04X}").bytes()),
                _ => out.push(byte),
            }
        }
    }
    out.push(b'"');
}
