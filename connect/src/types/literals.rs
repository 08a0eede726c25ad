//! Single values, with their types.

use tributary::ast::Constant;
use tributary::plan::text::{format_value, parse_decimal};
use tributary::plan::{CalendarInterval, IntervalUnit, Settings};
use tributary::{DataType, Error, Result, Value};
use tributary_connect_proto::types::{
    self as proto, ArrayLiteral, CalendarIntervalLiteral, DecimalLiteral, Literal, LiteralKind,
    MapLiteral, SpecializedArrayLiteral, StructLiteral, TimeLiteral,
};

use super::data_types::{decimal, time, type_of, type_to_proto};

pub(crate) fn constant_of(literal: &Literal) -> Result<Constant> {
    let declared = literal.data_type.as_ref().map(type_of).transpose()?;
    typed(
        literal,
        declared.map(|it| it.without_declarations()).as_ref(),
    )
}

/// `expected` is the type that the literal, or the one around it, declares for it.
fn typed(literal: &Literal, expected: Option<&DataType>) -> Result<Constant> {
    let integer = |value: i64, data_type| (Value::Integer(value), data_type);
    let plain = |theirs: &Option<proto::DataType>| {
        Ok::<_, Error>(type_of(theirs.as_ref().ok_or_else(malformed)?)?.without_declarations())
    };
    let declared = |older: &dyn Fn() -> Result<DataType>| expected.cloned().map_or_else(older, Ok);
    let (value, own_type) = match literal.kind.as_ref().ok_or_else(malformed)? {
        LiteralKind::Null(theirs) => {
            return Ok((Value::Null, declared(&|| plain(&Some(theirs.clone())))?));
        }
        LiteralKind::Binary(bytes) => (Value::Binary(bytes[..].into()), DataType::Binary),
        LiteralKind::Boolean(it) => (Value::Boolean(*it), DataType::Boolean),
        LiteralKind::Byte(it) => integer((*it as i8).into(), DataType::TinyInt),
        LiteralKind::Short(it) => integer((*it as i16).into(), DataType::SmallInt),
        LiteralKind::Integer(it) => integer((*it).into(), DataType::Int),
        LiteralKind::Long(it) => integer(*it, DataType::BigInt),
        LiteralKind::Float(it) => (Value::Double((*it).into()), DataType::Float),
        LiteralKind::Double(it) => (Value::Double(*it), DataType::Double),
        LiteralKind::Decimal(it) => decimal_of(it, expected)?,
        LiteralKind::String(it) => (it.as_str().into(), DataType::String),
        LiteralKind::Date(it) => integer((*it).into(), DataType::Date),
        LiteralKind::Timestamp(it) => integer(*it, DataType::Timestamp),
        LiteralKind::TimestampNtz(it) => integer(*it, DataType::TimestampNtz),
        LiteralKind::Time(it) => integer(it.nano / 1000, time(it.precision)?),
        LiteralKind::CalendarInterval(it) => {
            let (months, days, micros) = (it.months, it.days, it.microseconds);
            (
                CalendarInterval {
                    months,
                    days,
                    micros,
                }
                .into(),
                DataType::CalendarInterval,
            )
        }
        LiteralKind::YearMonthInterval(it) => integer(
            (*it).into(),
            DataType::YearMonthInterval(IntervalUnit::Year, IntervalUnit::Month),
        ),
        LiteralKind::DayTimeInterval(it) => integer(
            *it,
            DataType::DayTimeInterval(IntervalUnit::Day, IntervalUnit::Second),
        ),
        LiteralKind::Array(it) => {
            let data_type = declared(&|| plain(&it.element_type).map(DataType::array))?;
            let DataType::Array(element) = &data_type else {
                return Err(malformed());
            };
            let items = it.elements.iter().map(|it| member(it, element));
            (Value::List(items.collect::<Result<_>>()?), data_type)
        }
        LiteralKind::Map(it) => {
            let data_type =
                declared(&|| Ok(DataType::map(plain(&it.key_type)?, plain(&it.value_type)?)))?;
            let DataType::Map(key_type, value_type) = &data_type else {
                return Err(malformed());
            };
            let entries = it.keys.iter().zip(&it.values).map(|(key, value)| {
                Ok(Value::Struct(
                    [member(key, key_type)?, member(value, value_type)?].into(),
                ))
            });
            (Value::List(entries.collect::<Result<_>>()?), data_type)
        }
        LiteralKind::Struct(it) => match declared(&|| plain(&it.struct_type))? {
            DataType::Struct(fields) if fields.len() == it.elements.len() => {
                let values = it.elements.iter().zip(&*fields);
                let values = values.map(|(it, field)| member(it, &field.data_type));
                (
                    Value::Struct(values.collect::<Result<_>>()?),
                    DataType::Struct(fields),
                )
            }
            _ => return Err(malformed()),
        },
        LiteralKind::SpecializedArray(it) => specialized(it)?,
        LiteralKind::TimestampNtzNanos(()) | LiteralKind::TimestampLtzNanos(()) => {
            return Err(Error::unsupported("a timestamp in nanoseconds"));
        }
    };
    match expected {
        None => Ok((value, own_type)),
        // A declared type may add what the literal cannot say, such as a collation or units.
        Some(expected) if has_same_values(expected, &own_type) => Ok((value, expected.clone())),
        Some(_) => Err(malformed()),
    }
}

fn member(literal: &Literal, data_type: &DataType) -> Result<Value> {
    typed(literal, Some(data_type)).map(|(value, _)| value)
}

fn has_same_values(a: &DataType, b: &DataType) -> bool {
    let is_same_kind = std::mem::discriminant(a) == std::mem::discriminant(b);
    a == b || a.is_string() && b.is_string() || is_same_kind && !a.is_nested()
}

/// As in Spark, the type is widened to hold all of the value's digits.
fn decimal_of(literal: &DecimalLiteral, expected: Option<&DataType>) -> Result<Constant> {
    let text = literal.value.trim_start_matches(['+', '-']);
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i16 = exponent.parse().map_err(|_| malformed())?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let significant = format!("{whole}{fraction}").trim_start_matches('0').len() as i32;
    let own_scale = fraction.len() as i32 - i32::from(exponent);
    let scale = own_scale.max(0).max(literal.scale.unwrap_or(0));
    let own_precision = (significant - own_scale)
        .max(0)
        .saturating_add(scale)
        .max(1);
    let data_type = match expected {
        Some(data_type @ DataType::Decimal { .. }) => data_type.clone(),
        _ => decimal(own_precision.max(literal.precision.unwrap_or(0)), scale)?,
    };
    let DataType::Decimal { precision, scale } = data_type else {
        return Err(malformed());
    };
    let digits = parse_decimal(literal.value.as_bytes(), precision, scale).ok_or_else(malformed)?;
    Ok((Value::Decimal(digits), data_type))
}

fn specialized(array: &SpecializedArrayLiteral) -> Result<Constant> {
    fn list<T>(items: &[T], value: impl Fn(&T) -> Value, element: DataType) -> Constant {
        (
            Value::List(items.iter().map(value).collect()),
            DataType::array(element),
        )
    }
    Ok(if let Some(it) = &array.bools {
        list(&it.values, |it| Value::Boolean(*it), DataType::Boolean)
    } else if let Some(it) = &array.ints {
        list(&it.values, |it| Value::Integer((*it).into()), DataType::Int)
    } else if let Some(it) = &array.longs {
        list(&it.values, |it| Value::Integer(*it), DataType::BigInt)
    } else if let Some(it) = &array.floats {
        list(
            &it.values,
            |it| Value::Double((*it).into()),
            DataType::Float,
        )
    } else if let Some(it) = &array.doubles {
        list(&it.values, |it| Value::Double(*it), DataType::Double)
    } else {
        let strings = array.strings.as_ref().ok_or_else(malformed)?;
        list(&strings.values, |it| it.as_str().into(), DataType::String)
    })
}

fn malformed() -> Error {
    Error::plain("a literal's value does not fit its type")
}

pub(crate) fn literal_of(value: &Value, data_type: &DataType) -> Result<Literal> {
    use DataType as T;
    let theirs = |data_type: &DataType| Some(type_to_proto(data_type, 0));
    let kind = match (value, data_type) {
        (Value::Null, _) => LiteralKind::Null(type_to_proto(data_type, 0)),
        (Value::Boolean(it), _) => LiteralKind::Boolean(*it),
        (Value::Integer(it), T::TinyInt) => LiteralKind::Byte(*it as i32),
        (Value::Integer(it), T::SmallInt) => LiteralKind::Short(*it as i32),
        (Value::Integer(it), T::Int) => LiteralKind::Integer(*it as i32),
        (Value::Integer(it), T::Date) => LiteralKind::Date(*it as i32),
        (Value::Integer(it), T::Timestamp) => LiteralKind::Timestamp(*it),
        (Value::Integer(it), T::TimestampNtz) => LiteralKind::TimestampNtz(*it),
        (Value::Integer(it), T::YearMonthInterval(..)) => {
            LiteralKind::YearMonthInterval(*it as i32)
        }
        (Value::Integer(it), T::DayTimeInterval(..)) => LiteralKind::DayTimeInterval(*it),
        (Value::Integer(it), T::Time(places)) => LiteralKind::Time(TimeLiteral {
            nano: it * 1000,
            precision: Some((*places).into()),
        }),
        (Value::Integer(it), _) => LiteralKind::Long(*it),
        (Value::Double(it), T::Float) => LiteralKind::Float(*it as f32),
        (Value::Double(it), _) => LiteralKind::Double(*it),
        (Value::Decimal(_), T::Decimal { precision, scale }) => {
            LiteralKind::Decimal(DecimalLiteral {
                value: format_value(value, data_type, &Settings::default().time_zone),
                precision: Some((*precision).into()),
                scale: Some((*scale).into()),
            })
        }
        (Value::String(it), _) => LiteralKind::String(it.to_string()),
        (Value::Binary(it), T::Binary) => LiteralKind::Binary(it.to_vec().into()),
        (Value::Binary(it), T::CalendarInterval) => {
            let CalendarInterval {
                months,
                days,
                micros,
            } = CalendarInterval::from_bytes(it);
            LiteralKind::CalendarInterval(CalendarIntervalLiteral {
                months,
                days,
                microseconds: micros,
            })
        }
        (Value::List(items), T::Array(element)) => LiteralKind::Array(ArrayLiteral {
            element_type: theirs(element),
            elements: items
                .iter()
                .map(|it| literal_of(it, element))
                .collect::<Result<_>>()?,
        }),
        (Value::List(entries), T::Map(key, value)) => {
            let parts = |at: usize, data_type: &DataType| {
                let part = |entry: &Value| match entry {
                    Value::Struct(pair) => literal_of(&pair[at], data_type),
                    _ => Err(malformed()),
                };
                entries.iter().map(part).collect::<Result<_>>()
            };
            LiteralKind::Map(MapLiteral {
                key_type: theirs(key),
                value_type: theirs(value),
                keys: parts(0, key)?,
                values: parts(1, value)?,
            })
        }
        (Value::Struct(values), T::Struct(fields)) => {
            let elements = values.iter().zip(&**fields);
            let elements = elements.map(|(it, field)| literal_of(it, &field.data_type));
            LiteralKind::Struct(StructLiteral {
                struct_type: theirs(data_type),
                elements: elements.collect::<Result<_>>()?,
            })
        }
        _ => {
            return Err(Error::unsupported(format!(
                "a literal of {}",
                data_type.sql()
            )));
        }
    };
    Ok(Literal {
        data_type: theirs(data_type),
        kind: Some(kind),
    })
}
