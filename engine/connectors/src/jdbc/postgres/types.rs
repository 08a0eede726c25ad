//! Maps PostgreSQL's types to Spark's, and parses the text formats that are particular to
//! PostgreSQL.

use jiff::tz::TimeZone;
use tokio_postgres::Column;
use tokio_postgres::types::{Kind, Type};
use tributary_plan::{DataType, Value};

use super::sql::quote;
use crate::jdbc::column::{RemoteColumn, bounded_decimal, parse_plain};
use crate::jdbc::database::Login;

pub(super) fn column(described: &Column, login: &Login, is_utf8: bool) -> RemoteColumn {
    let (name, own) = (quote(described.name()), described.type_());
    let (data_type, is_exact) = spark_type(own, described.type_modifier(), login);
    let column = RemoteColumn::new(described.name(), name.clone(), data_type, parse);
    match *own {
        Type::TIME | Type::TIMETZ => {
            column.with_select_sql(format!("(DATE '1970-01-01' + {name})"))
        }
        Type::BIT if column.data_type == DataType::Boolean => {
            column.with_select_sql(format!("({name} = B'1')"))
        }
        Type::TIMESTAMPTZ => RemoteColumn {
            zone: Some(TimeZone::UTC),
            zone_suffix: "Z",
            ..column
        },
        Type::OID => column.with_select_sql(format!("{name}::int8")),
        // If the database is not in UTF-8, its bytes sort differently from ours and it may be
        // unable to encode a constant, so no filter on text is pushed down.
        Type::TEXT | Type::VARCHAR => column.with_filter_sql(is_utf8.then_some(name)),
        // The type modifier is the length plus 4. The result of an expression has no modifier.
        Type::BPCHAR if described.type_modifier() > 4 => RemoteColumn {
            char_length: Some(described.type_modifier() as u32 - 4),
            ..column
        },
        _ if *own == Type::UUID || matches!(own.kind(), Kind::Enum(_)) => {
            column.with_filter_sql(is_utf8.then(|| format!("{name}::text")))
        }
        _ => column.with_filter_sql(is_exact.then_some(name)),
    }
}

/// Gives Spark's type for a PostgreSQL type, and whether a filter on it may be pushed down. It may
/// if the server compares the values just as we compare what we read.
fn spark_type(own: &Type, modifier: i32, login: &Login) -> (DataType, bool) {
    let exact = match *own {
        Type::BOOL => DataType::Boolean,
        Type::BIT if modifier == 1 => DataType::Boolean,
        Type::INT2 => DataType::SmallInt,
        Type::INT4 => DataType::Int,
        Type::INT8 | Type::OID => DataType::BigInt,
        Type::FLOAT4 => DataType::Float,
        Type::FLOAT8 => DataType::Double,
        Type::BYTEA | Type::BIT => DataType::Binary,
        Type::DATE => DataType::Date,
        Type::TIMESTAMPTZ | Type::TIMETZ => DataType::Timestamp,
        Type::TIMESTAMP | Type::TIME => login.wall_clock_type(),
        Type::NUMERIC => return numeric(modifier),
        Type::TIME_ARRAY | Type::TIMETZ_ARRAY => return (DataType::array(DataType::String), false),
        // The catalog calls these types arrays, but their text has another syntax, so we read them
        // as strings.
        Type::INT2_VECTOR | Type::OID_VECTOR | Type::BOX_ARRAY => return (DataType::String, false),
        _ => {
            return match own.kind() {
                Kind::Array(item) => (DataType::array(spark_type(item, modifier, login).0), false),
                _ => (DataType::String, false),
            };
        }
    };
    (exact, true)
}

/// The Spark type of a `numeric`. Its type modifier, less 4, has the precision in the high 16 bits
/// and a signed scale in the low 11.
fn numeric(modifier: i32) -> (DataType, bool) {
    if modifier < 4 {
        return (DataType::decimal(38, 18), false);
    }
    let (precision, scale) = (
        (modifier - 4) >> 16,
        (((modifier - 4) & 0x7ff) ^ 1024) - 1024,
    );
    bounded_decimal((precision - scale.min(0)) as u32, scale.max(0) as u32)
}

pub(super) fn column_type(data_type: &DataType) -> Option<String> {
    let name = match data_type {
        DataType::Boolean => "boolean",
        DataType::TinyInt | DataType::SmallInt => "smallint",
        DataType::Int => "integer",
        DataType::BigInt => "bigint",
        DataType::Float => "real",
        DataType::Double => "double precision",
        DataType::Decimal { precision, scale } => {
            return Some(format!("numeric({precision},{scale})"));
        }
        DataType::String => "text",
        DataType::Binary => "bytea",
        DataType::Date => "date",
        DataType::Timestamp => "timestamp with time zone",
        DataType::TimestampNtz => "timestamp",
        DataType::Array(item) => return Some(format!("{}[]", column_type(item)?)),
        _ => return None,
    };
    Some(name.to_owned())
}

fn parse(text: &[u8], data_type: &DataType, zone: &TimeZone) -> Option<Value> {
    match data_type {
        DataType::Binary if text.starts_with(b"\\x") => {
            let bytes = data_encoding::HEXLOWER.decode(&text[2..]).ok()?;
            Some(Value::Binary(bytes.into()))
        }
        DataType::Date | DataType::Timestamp | DataType::TimestampNtz => match text {
            // Spark reads the infinite dates and times as these.
            b"infinity" => parse_plain(b"9999-12-31 23:59:59.999Z", data_type, zone),
            b"-infinity" => parse_plain(b"0001-01-01 00:00:00Z", data_type, zone),
            _ if text.ends_with(b" BC") => {
                let (year, rest) = str::from_utf8(&text[..text.len() - 3])
                    .ok()?
                    .split_once('-')?;
                let signed = format!("{:+05}-{rest}", 1 - year.parse::<i32>().ok()?);
                parse_plain(signed.as_bytes(), data_type, zone)
            }
            _ => parse_plain(text, data_type, zone),
        },
        DataType::Array(item) => {
            // The opening brace may follow the array's bounds, such as `[0:1]=`, which we skip.
            let mut rest = &text[text.iter().position(|&byte| byte == b'{')?..];
            take_array(&mut rest, item, zone).filter(|_| rest.is_empty())
        }
        _ => parse_plain(text, data_type, zone),
    }
}

fn take_array(text: &mut &[u8], item_type: &DataType, zone: &TimeZone) -> Option<Value> {
    *text = text.strip_prefix(b"{")?;
    let mut items = Vec::new();
    while *text.first()? != b'}' {
        items.push(match item_type {
            DataType::Array(inner) => take_array(text, inner, zone)?,
            _ => take_item(text, item_type, zone)?,
        });
        *text = text.strip_prefix(b",").unwrap_or(text);
    }
    *text = &text[1..];
    Some(Value::List(items.into()))
}

fn take_item(text: &mut &[u8], data_type: &DataType, zone: &TimeZone) -> Option<Value> {
    let Some(quoted) = text.strip_prefix(b"\"") else {
        let (bare, rest) = text.split_at(text.iter().position(|byte| b"{,}".contains(byte))?);
        *text = rest;
        return match bare {
            b"" => None,
            b"NULL" => Some(Value::Null),
            _ => parse(bare, data_type, zone),
        };
    };
    let (mut bytes, mut item) = (quoted.iter(), Vec::new());
    loop {
        match *bytes.next()? {
            b'"' => break,
            b'\\' => item.push(*bytes.next()?),
            byte => item.push(byte),
        }
    }
    *text = bytes.as_slice();
    parse(&item, data_type, zone)
}
