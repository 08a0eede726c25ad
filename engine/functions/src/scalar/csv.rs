//! One CSV record in a string.

use std::borrow::Cow;

use tributary_plan::text::csv::{Fields, Source, Syntax};
use tributary_plan::{
    DataType as T, Error, Expr, Field, FlatBuilder, NullRule, Result, Value, text,
};

use super::binary_style::BinaryStyle;
use super::text_options::{
    TextOptions, WITHOUT_EFFECT, fitting_integer, schema_argument, schema_text,
};
use crate::bind::{Builtins, Call, Text, string};
use crate::errors::invalid_parameter;
use crate::kernels::{self, Cell};

const OPTIONS: [&str; 8] = [
    "sep",
    "delimiter",
    "quote",
    "escape",
    "nullvalue",
    "quoteall",
    "ignoreleadingwhitespace",
    "ignoretrailingwhitespace",
];

pub(super) fn register(functions: &mut Builtins) {
    functions.binder("from_csv", from_csv);
    functions.binder("to_csv", to_csv);
    functions.binder("schema_of_csv", |call| {
        call.arity(1..=2)?;
        let dialect = Dialect::of(&call, 1, &[], None)?;
        let timestamp = call.settings.timestamp_type();
        let fields = dialect
            .split(&call.constant_string(0)?)
            .into_iter()
            .enumerate();
        let fields = fields.map(|(index, field)| {
            Field::new(format!("_c{index}"), dialect.infer(&field, &timestamp))
        });
        Ok(string(&schema_text(&T::Struct(fields.collect()))))
    });
}

#[derive(Clone)]
struct Dialect {
    options: TextOptions,
    separator: String,
    quote: char,
    escape: char,
    null: String,
}

impl Dialect {
    fn of(call: &Call, index: usize, ignored: &[&str], data_type: Option<&T>) -> Result<Self> {
        let options = TextOptions::of(call, index, &[&OPTIONS, ignored].concat(), data_type)?;
        let character = |key, default| match options.get(key) {
            None => Ok(default),
            Some("") => Ok('\0'),
            Some(given) => given.parse().map_err(|_| {
                invalid_parameter(call.name, format!("`{key}` must be one character"))
            }),
        };
        let separator = options
            .get("sep")
            .or(options.get("delimiter"))
            .unwrap_or(",")
            .replace("\\t", "\t");
        if separator.is_empty() {
            return Err(invalid_parameter(call.name, "the separator is empty"));
        }
        Ok(Self {
            separator,
            quote: character("quote", '"')?,
            escape: character("escape", '\\')?,
            null: options.get("nullvalue").unwrap_or_default().to_owned(),
            options,
        })
    }

    fn trimmed<'a>(&self, mut field: &'a str) -> &'a str {
        if self.options.flag("ignoreleadingwhitespace", true) {
            field = field.trim_start_matches(|c| c <= ' ');
        }
        if self.options.flag("ignoretrailingwhitespace", true) {
            field = field.trim_end_matches(|c| c <= ' ');
        }
        field
    }

    /// The splitter takes one byte each for the quote and the escape. Where they are longer, a byte
    /// that UTF-8 never uses stands for them meanwhile.
    fn split(&self, record: &str) -> Vec<String> {
        let quote = if self.quote.is_ascii() {
            self.quote as u8
        } else {
            0xff
        };
        let escape = match self.escape {
            escape if escape.is_ascii() => escape as u8,
            escape if escape == self.quote => quote,
            _ => 0xfe,
        };
        let stand_ins = [(self.quote, quote), (self.escape, escape)];
        let stand_ins = stand_ins.iter().filter(|(_, byte)| !byte.is_ascii());
        let mut text = Cow::from(record.as_bytes());
        for (character, byte) in stand_ins.clone() {
            text = replaced(&text, character.to_string().as_bytes(), &[*byte]).into();
        }
        let syntax = Syntax {
            source: Source::String,
            separator: self.separator.as_bytes(),
            quote: Some(quote),
            escape: Some(escape),
            trims_start: self.options.flag("ignoreleadingwhitespace", false),
            trims_end: self.options.flag("ignoretrailingwhitespace", false),
        };
        let mut fields = Fields::default();
        fields.split(&text, 0, &syntax);
        let restore = |field: &[u8]| {
            let mut field = Cow::from(field);
            for (character, byte) in stand_ins.clone() {
                field = replaced(&field, &[*byte], character.to_string().as_bytes()).into();
            }
            String::from_utf8_lossy(&field).into_owned()
        };
        fields.values(Some(quote)).map(restore).collect()
    }

    fn read(&self, field: &str, data_type: &T) -> Option<Value> {
        let bytes = field.as_bytes();
        match *data_type {
            _ if field.is_empty() || field == self.null => Some(Value::Null),
            T::String | T::Collated(_) => Some(field.into()),
            T::Binary => Some(Value::Binary(bytes.into())),
            T::Boolean => field.to_lowercase().parse().ok().map(Value::Boolean),
            T::Float => text::parse_float(bytes).map(|number| Value::Double(number.into())),
            T::Double => text::parse_double(bytes).map(Value::Double),
            T::Decimal { precision, scale } => {
                text::parse_decimal(field.replace(',', "").as_bytes(), precision, scale)
                    .map(Value::Decimal)
            }
            _ if data_type.is_integer() => fitting_integer(bytes, data_type),
            _ => self.options.read_time(bytes, data_type),
        }
    }

    fn infer(&self, field: &str, timestamp: &T) -> T {
        let has_time = field.len() > "2024-01-01".len();
        let time = if has_time { timestamp.clone() } else { T::Date };
        let mut candidates =
            [T::Int, T::BigInt, T::Double, time, T::Timestamp, T::Boolean].into_iter();
        candidates
            .find(|candidate| {
                self.read(field, candidate)
                    .is_some_and(|value| !value.is_null())
            })
            .unwrap_or(T::String)
    }

    fn write(&self, out: &mut Vec<u8>, value: &Value, data_type: &T) {
        if value.is_null() {
            return out.extend(self.null.as_bytes());
        }
        let mut written = Vec::new();
        self.options.write(&mut written, value, data_type);
        let written = String::from_utf8_lossy(&written);
        let field = self.trimmed(&written);
        let is_special = field.is_empty()
            || field.contains([self.quote, '\n', '\r'])
            || field.contains(&self.separator);
        if !is_special && !self.options.flag("quoteall", false) {
            return out.extend(field.as_bytes());
        }
        let escaped = field.chars().flat_map(|c| {
            (c == self.quote || c == self.escape)
                .then_some(self.escape)
                .into_iter()
                .chain([c])
        });
        out.extend(format!("{0}{1}{0}", self.quote, escaped.collect::<String>()).as_bytes());
    }
}

fn replaced(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let (mut out, mut copied) = (Vec::with_capacity(text.len()), 0);
    for found in memchr::memmem::find_iter(text, from) {
        out.extend_from_slice(&text[copied..found]);
        out.extend_from_slice(to);
        copied = found + from.len();
    }
    out.extend_from_slice(&text[copied..]);
    out
}

fn from_csv(mut call: Call) -> Result<Expr> {
    call.arity(2..=3)?;
    call.coerce(0, &T::String)?;
    let data_type = schema_argument(&call)?;
    let dialect = Dialect::of(&call, 2, &WITHOUT_EFFECT, Some(&data_type))?;
    dialect.options.check_readable()?;
    let T::Struct(columns) = data_type.clone() else {
        return Err(Error::new(
            "INVALID_SCHEMA",
            "the schema of `from_csv` must be a struct",
        ));
    };
    if let Some(nested) = columns
        .iter()
        .find(|it| it.data_type.is_nested() || it.data_type == T::Variant)
    {
        return Err(Error::new(
            "UNSUPPORTED_DATATYPE",
            format!("CSV cannot hold a {}", nested.data_type.sql()),
        ));
    }
    call.can_fail(dialect.options.fails_fast)
        .nullable(NullRule::IF_FIRST)
        .kernel(data_type.clone(), move |args, rows| {
            let mut records = FlatBuilder::new(&data_type);
            for row in 0..rows {
                let Some(record) = Cell::at(&args[0], row)
                    .non_null()
                    .map(|cell| Text(cell.bytes()).as_str())
                else {
                    records.push_nulls(1);
                    continue;
                };
                let mut fields = dialect.split(record);
                if let Some(index) = dialect.options.corrupt_field(&columns) {
                    fields.insert(index.min(fields.len()), String::new());
                }
                let read = |(index, column): (usize, &Field)| {
                    dialect.read(fields.get(index)?, &column.data_type)
                };
                let values: Vec<_> = columns.iter().enumerate().map(read).collect();
                let is_malformed = fields.len() != columns.len() || values.contains(&None);
                let value = Value::Struct(
                    values
                        .into_iter()
                        .map(|value| value.unwrap_or(Value::Null))
                        .collect(),
                );
                records.push(&match is_malformed {
                    true => dialect.options.on_malformed(value, &data_type, record)?,
                    false => value,
                });
            }
            Ok(records.finish().into())
        })
}

/// Spells the binary values at any depth in this style.
fn with_binary_as_text(value: Value, data_type: &T, style: BinaryStyle) -> Value {
    let part = |value: &Value, data_type: &T| with_binary_as_text(value.clone(), data_type, style);
    match (&value, data_type) {
        (Value::Binary(bytes), T::Binary) => style.text(bytes).as_str().into(),
        (Value::List(items), _) if let Some(item_type) = data_type.item_type() => {
            Value::List(items.iter().map(|item| part(item, &item_type)).collect())
        }
        (Value::Struct(values), T::Struct(fields)) => {
            let pairs = values.iter().zip(fields.iter());
            Value::Struct(
                pairs
                    .map(|(value, field)| part(value, &field.data_type))
                    .collect(),
            )
        }
        _ => value,
    }
}

fn to_csv(call: Call) -> Result<Expr> {
    call.arity(1..=2)?;
    let T::Struct(columns) = call.type_of(0).clone() else {
        return Err(call.wrong_type(0, "a struct"));
    };
    if call.type_of(0).has_variant() {
        return Err(call.wrong_type(0, "a struct without variants"));
    }
    let dialect = Dialect::of(&call, 1, &[], Some(call.type_of(0)))?;
    call.kernel(T::String, move |args, rows| {
        let written = kernels::write_rows(rows, args[0].nulls(), |out, row| {
            for (index, Field { data_type, .. }) in columns.iter().enumerate() {
                if index > 0 {
                    out.extend(dialect.separator.as_bytes());
                }
                let value = Cell::at(&args[0], row).field(index).value(data_type);
                dialect.write(
                    out,
                    &with_binary_as_text(value, data_type, dialect.options.binary_style),
                    data_type,
                );
            }
            Ok(())
        });
        Ok(written?.into())
    })
}
