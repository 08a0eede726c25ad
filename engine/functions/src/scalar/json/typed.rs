//! Between JSON and typed values.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::slice;

use tributary_plan::{DataType as T, Expr, Field, FlatBuilder, Result, Value, calendar, text};

use super::document::{Json, Kind, Parser, write_string};
use crate::bind::{Call, Text, string};
use crate::kernels::{self, Cell};
use crate::scalar::encoding::unbase64;
use crate::scalar::text_options::{
    TextOptions, WITHOUT_EFFECT, fitting_integer, malformed_record, schema_argument, schema_text,
};

const LEADING_ZEROS: &str = "allownumericleadingzeros";

pub(super) fn from_json(mut call: Call) -> Result<Expr> {
    call.arity(2..=3)?;
    call.coerce(0, &T::String)?;
    let (data_type, options) = (
        schema_argument(&call)?,
        TextOptions::of(&call, 2, &[&[LEADING_ZEROS][..], &WITHOUT_EFFECT].concat())?,
    );
    if !data_type.is_nested() || !has_string_keys(&data_type) {
        return Err(
            call.mismatch("needs the schema of a struct, an array or a map, and strings for keys")
        );
    }
    let mut parser = Parser::typed(options.flag(LEADING_ZEROS, false));
    call.can_fail(options.fails_fast)
        .kernel(data_type.clone(), move |args, rows| {
            let mut values = FlatBuilder::new(&data_type);
            for row in 0..rows {
                let text = Cell::at(&args[0], row)
                    .non_null()
                    .map_or(&b""[..], Cell::bytes);
                if text.trim_ascii().is_empty() {
                    values.push_nulls(1);
                    continue;
                }
                let mut reader = Reader {
                    options: &options,
                    is_partial: false,
                };
                let value = parser
                    .parse(text)
                    .and_then(|root| reader.root(root, &data_type));
                let is_malformed = value.is_none() || reader.is_partial;
                let value = value.unwrap_or_else(|| match &data_type {
                    T::Struct(fields) => Value::Struct(vec![Value::Null; fields.len()].into()),
                    _ => Value::Null,
                });
                values.push(&match is_malformed {
                    true => options.on_malformed(value, &data_type, Text(text).as_str())?,
                    false => value,
                });
            }
            Ok(values.finish().into())
        })
}

fn has_string_keys(data_type: &T) -> bool {
    match data_type {
        T::Array(element) => has_string_keys(element),
        T::Map(key, value) => **key == T::String && has_string_keys(value),
        T::Struct(fields) => fields.iter().all(|field| has_string_keys(&field.data_type)),
        _ => true,
    }
}

struct Reader<'a> {
    options: &'a TextOptions,
    /// Whether a field did not fit its type, and was left null.
    is_partial: bool,
}

impl Reader<'_> {
    fn root(&mut self, root: Json, data_type: &T) -> Option<Value> {
        match (root.kind(), data_type) {
            (Kind::Null, _) => None,
            (Kind::Object, T::Array(element)) if matches!(**element, T::Struct(_)) => {
                Some(Value::List([self.read(root, element)?].into()))
            }
            _ => self.read(root, data_type),
        }
    }

    /// `None` if the value does not fit the type.
    fn read(&mut self, json: Json, data_type: &T) -> Option<Value> {
        let source = json.source();
        let number = |text: &[u8]| match *data_type {
            T::Float => text::parse_float(text).map(|number| Value::Double(number.into())),
            T::Double => text::parse_double(text).map(Value::Double),
            T::Decimal { precision, scale } => {
                text::parse_decimal(text, precision, scale).map(Value::Decimal)
            }
            _ => None,
        };
        match (json.kind(), data_type) {
            (Kind::Null, _) => Some(Value::Null),
            (Kind::String, T::String) => Some(Text(&json.string()).as_str().into()),
            (_, T::String) => {
                let mut text = Vec::new();
                json.write(&mut text);
                Some(Text(&text).as_str().into())
            }
            (Kind::Boolean, T::Boolean) => Some(Value::Boolean(source == b"true")),
            (Kind::Integer, _) if data_type.is_integer() => fitting_integer(source, data_type),
            (Kind::Integer, T::Timestamp) => text::parse_integer(source)?
                .checked_mul(calendar::MICROS_PER_SECOND)
                .map(Value::Integer),
            (Kind::Integer | Kind::Fraction, _) => number(source),
            (Kind::String, T::Float | T::Double) => number(&json.string())
                .filter(|odd| matches!(odd, Value::Double(odd) if !odd.is_finite())),
            (Kind::String, T::Decimal { .. }) => {
                number(Text(&json.string()).as_str().replace(',', "").as_bytes())
            }
            (Kind::String, T::Binary) => {
                unbase64(&json.string()).map(|bytes| Value::Binary(bytes.into()))
            }
            (Kind::String, _) => self.options.read_time(&json.string(), data_type),
            (Kind::Array, T::Array(element)) => json
                .children()
                .map(|child| self.read(child, element))
                .collect::<Option<_>>()
                .map(Value::List),
            (Kind::Object, T::Map(_, value_type)) => {
                let entries = json.members().map(|(key, value)| {
                    Some(Value::Struct(
                        [Text(&key).as_str().into(), self.read(value, value_type)?].into(),
                    ))
                });
                entries.collect::<Option<_>>().map(Value::List)
            }
            (Kind::Object, T::Struct(fields)) => {
                let mut values = vec![Value::Null; fields.len()];
                for (key, value) in json.members() {
                    if let Some(index) = fields
                        .iter()
                        .position(|field| *field.name.as_bytes() == *key)
                    {
                        match self.read(value, &fields[index].data_type) {
                            Some(value) => values[index] = value,
                            None => self.is_partial = true,
                        }
                    }
                }
                Some(Value::Struct(values.into()))
            }
            _ => None,
        }
    }
}

pub(super) fn to_json(call: Call) -> Result<Expr> {
    call.arity(1..=2)?;
    let data_type = call.type_of(0).clone();
    if !data_type.is_nested() {
        return Err(call.wrong_type(0, "a struct, an array or a map"));
    }
    let options = TextOptions::of(&call, 1, &["ignorenullfields", "sortkeys"])?;
    let writer = Writer {
        sorts_keys: options.flag("sortkeys", false),
        skips_nulls: options.flag("ignorenullfields", call.settings.json_omits_nulls),
        options,
    };
    call.kernel(T::String, move |args, rows| {
        let written = kernels::write_rows(rows, args[0].nulls(), |out, row| {
            writer.write(out, Cell::at(&args[0], row), &data_type);
            Ok(())
        });
        Ok(written?.into())
    })
}

#[derive(Clone)]
struct Writer {
    options: TextOptions,
    skips_nulls: bool,
    sorts_keys: bool,
}

impl Writer {
    fn write<'a>(&self, out: &mut Vec<u8>, cell: Cell<'a>, data_type: &T) {
        match data_type {
            _ if cell.is_null() => out.extend(b"null"),
            T::Array(element) => write_list(out, b"[]", cell.items(), |out, item| {
                self.write(out, item, element)
            }),
            T::Map(key, value) => {
                let member = |entry: Cell<'a>| {
                    (
                        key_text(&entry.field(0).value(key), key).into(),
                        entry.field(1),
                        &**value,
                    )
                };
                self.write_object(out, cell.items().map(member).collect());
            }
            T::Struct(fields) => {
                let members = fields.iter().enumerate();
                let members = members.map(|(index, field)| {
                    (Cow::from(&*field.name), cell.field(index), &field.data_type)
                });
                self.write_object(
                    out,
                    members
                        .filter(|(_, value, _)| !(self.skips_nulls && value.is_null()))
                        .collect(),
                );
            }
            T::String => write_string(out, cell.bytes()),
            T::Binary => write_string(out, data_encoding::BASE64.encode(cell.bytes()).as_bytes()),
            T::Float | T::Double if !cell.double().is_finite() => {
                self.write_quoted(out, &cell.value(data_type), data_type)
            }
            _ if data_type.is_numeric() || *data_type == T::Boolean => {
                self.options.write(out, &cell.value(data_type), data_type)
            }
            _ => self.write_quoted(out, &cell.value(data_type), data_type),
        }
    }

    fn write_object(&self, out: &mut Vec<u8>, mut members: Vec<(Cow<str>, Cell, &T)>) {
        if self.sorts_keys {
            members.sort_by(|a, b| a.0.cmp(&b.0));
        }
        write_list(
            out,
            b"{}",
            members.into_iter(),
            |out, (key, value, data_type)| {
                write_string(out, key.as_bytes());
                out.push(b':');
                self.write(out, value, data_type);
            },
        );
    }

    fn write_quoted(&self, out: &mut Vec<u8>, value: &Value, data_type: &T) {
        let mut text = Vec::new();
        self.options.write(&mut text, value, data_type);
        write_string(out, String::from_utf8_lossy(&text).as_bytes());
    }
}

/// Spark writes a map's key as it holds it, so a date as its number of days.
fn key_text(key: &Value, data_type: &T) -> String {
    let parts: Vec<_> = match (key, data_type) {
        (Value::Integer(integer), _) => return integer.to_string(),
        (Value::List(items), T::Array(element)) => {
            items.iter().map(|item| key_text(item, element)).collect()
        }
        (Value::Struct(values), T::Struct(fields)) => values
            .iter()
            .zip(fields.iter())
            .map(|(value, field)| key_text(value, &field.data_type))
            .collect(),
        _ => return text::format_value(key, data_type, &jiff::tz::TimeZone::UTC),
    };
    format!("[{}]", parts.join(","))
}

fn write_list<I>(
    out: &mut Vec<u8>,
    [open, close]: &[u8; 2],
    items: impl Iterator<Item = I>,
    write: impl Fn(&mut Vec<u8>, I),
) {
    out.push(*open);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        write(out, item);
    }
    out.push(*close);
}

pub(super) fn schema_of_json(call: Call) -> Result<Expr> {
    call.arity(1..=2)?;
    let options = TextOptions::of(&call, 1, &[LEADING_ZEROS])?;
    let (text, mut parser) = (
        call.constant_string(0)?,
        Parser::typed(options.flag(LEADING_ZEROS, false)),
    );
    let root = parser
        .parse(text.as_bytes())
        .ok_or_else(|| malformed_record(&text))?;
    Ok(string(&schema_text(&infer(slice::from_ref(&root)))))
}

/// The one type of all these values.
fn infer(values: &[Json]) -> T {
    let values: Vec<_> = values
        .iter()
        .filter(|value| value.kind() != Kind::Null)
        .collect();
    let all = |kinds: &[Kind]| {
        !values.is_empty() && values.iter().all(|value| kinds.contains(&value.kind()))
    };
    if all(&[Kind::Integer]) {
        let too_long = values
            .iter()
            .filter(|value| text::parse_integer(value.source()).is_none());
        match too_long
            .map(|value| {
                value
                    .source()
                    .iter()
                    .filter(|byte| byte.is_ascii_digit())
                    .count()
            })
            .max()
        {
            None => T::BigInt,
            Some(digits @ ..=38) => T::decimal(digits as u8, 0),
            Some(_) => T::Double,
        }
    } else if all(&[Kind::Integer, Kind::Fraction]) {
        T::Double
    } else if all(&[Kind::Boolean]) {
        T::Boolean
    } else if all(&[Kind::Array]) {
        T::array(infer(
            &values
                .iter()
                .flat_map(|array| array.children())
                .collect::<Vec<_>>(),
        ))
    } else if all(&[Kind::Object]) {
        let mut by_key: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (key, value) in values.iter().flat_map(|object| object.members()) {
            by_key.entry(key).or_default().push(value);
        }
        let fields = by_key
            .iter()
            .map(|(key, values)| Field::new(Text(key).as_str(), infer(values)));
        T::Struct(
            fields
                .filter(|field| field.data_type != T::Struct([].into()))
                .collect(),
        )
    } else {
        T::String
    }
}
