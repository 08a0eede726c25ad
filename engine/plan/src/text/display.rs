//! Whole values of any type, as text and as SQL.

use jiff::tz::TimeZone;

use super::datetime::write_fraction;
use super::*;
use crate::calendar::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::{DataType, IntervalUnit, Value};

/// As `CAST(value AS STRING)` gives it, but `NULL` for null.
pub fn format_value(value: &Value, data_type: &DataType, zone: &TimeZone) -> String {
    if value.is_null() {
        return "NULL".to_owned();
    }
    let mut out = Vec::new();
    write_value(&mut out, value, data_type, zone);
    String::from_utf8_lossy(&out).into_owned()
}

/// As `CAST(value AS STRING)` gives it, and `null` for null, as inside an array.
pub fn write_value(out: &mut Vec<u8>, value: &Value, data_type: &DataType, zone: &TimeZone) {
    use DataType as T;
    match (value, data_type) {
        (Value::Boolean(true), _) => out.extend(b"true"),
        (Value::Boolean(false), _) => out.extend(b"false"),
        (Value::Integer(days), T::Date) => write_date(out, *days as i32),
        (Value::Integer(micros), T::Timestamp) => write_timestamp(out, *micros, zone),
        (Value::Integer(micros), T::TimestampNtz) => write_timestamp_ntz(out, *micros),
        (
            Value::Integer(amount),
            T::YearMonthInterval(first, last) | T::DayTimeInterval(first, last),
        ) => write_interval(out, *amount, *first, *last),
        (Value::Integer(integer), _) => write_integer(out, *integer),
        (Value::Double(double), T::Float) => write_float(out, *double as f32),
        (Value::Double(double), _) => write_double(out, *double),
        (Value::Decimal(digits), T::Decimal { scale, .. }) => write_decimal(out, *digits, *scale),
        (Value::String(text), _) => out.extend(text.as_bytes()),
        (Value::Binary(bytes), _) => out.extend(bytes.iter()),
        (Value::List(items), T::Array(element)) => write_list(out, b"[]", items, |out, _, item| {
            write_value(out, item, element, zone)
        }),
        (Value::List(entries), T::Map(key, value)) => {
            write_list(out, b"{}", entries, |out, _, entry| {
                if let Value::Struct(entry) = entry {
                    write_value(out, &entry[0], key, zone);
                    out.extend(b" -> ");
                    write_value(out, &entry[1], value, zone);
                }
            })
        }
        (Value::Struct(values), T::Struct(fields)) => {
            write_list(out, b"{}", values, |out, index, value| {
                write_value(out, value, &fields[index].data_type, zone)
            })
        }
        _ => out.extend(b"null"),
    }
}

fn write_list(
    out: &mut Vec<u8>,
    [open, close]: &[u8; 2],
    items: &[Value],
    write_item: impl Fn(&mut Vec<u8>, usize, &Value),
) {
    out.push(*open);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.extend(b", ");
        }
        write_item(out, index, item);
    }
    out.push(*close);
}

/// How many months or microseconds make one of the unit.
pub fn interval_unit_size(unit: IntervalUnit) -> i64 {
    match unit {
        IntervalUnit::Year => 12,
        IntervalUnit::Month => 1,
        IntervalUnit::Day => MICROS_PER_DAY,
        IntervalUnit::Hour => MICROS_PER_HOUR,
        IntervalUnit::Minute => MICROS_PER_MINUTE,
        IntervalUnit::Second => MICROS_PER_SECOND,
    }
}

/// The units from `first` to `last`, each with the character that stands before it.
fn interval_units(
    first: IntervalUnit,
    last: IntervalUnit,
) -> impl Iterator<Item = (IntervalUnit, u8)> {
    use IntervalUnit::*;
    let units = [Year, Month, Day, Hour, Minute, Second].into_iter();
    let units = units.zip(*b" -  ::");
    units.filter(move |(unit, _)| (first..=last).contains(unit))
}

fn interval_qualifier(first: IntervalUnit, last: IntervalUnit) -> String {
    let name = DataType::DayTimeInterval(first, last).sql();
    name.trim_start_matches("INTERVAL ").to_owned()
}

/// Such as `INTERVAL '1 02:03' DAY TO MINUTE`.
fn write_interval(out: &mut Vec<u8>, amount: i64, first: IntervalUnit, last: IntervalUnit) {
    out.extend(b"INTERVAL '");
    if amount < 0 {
        out.push(b'-');
    }
    let mut rest = amount.unsigned_abs();
    for (unit, separator) in interval_units(first, last) {
        if unit != first {
            out.push(separator);
        }
        let size = interval_unit_size(unit) as u64;
        write_padded(out, rest / size, 1 + usize::from(unit > IntervalUnit::Day));
        rest %= size;
    }
    if last == IntervalUnit::Second {
        write_fraction(out, rest);
    }
    out.extend(b"' ");
    out.extend(interval_qualifier(first, last).as_bytes());
}

/// The months or microseconds of `1 02:03`, or of `INTERVAL '1 02:03' DAY TO MINUTE`.
pub fn parse_interval(text: &[u8], first: IntervalUnit, last: IntervalUnit) -> Option<i64> {
    let text = str::from_utf8(trim_blanks(text)).ok()?.to_uppercase();
    if let Some(literal) = text.strip_prefix("INTERVAL") {
        let (sign, rest) = literal.split_once('\'')?;
        let (body, qualifier) = rest.split_once('\'')?;
        let words: Vec<_> = qualifier.split_whitespace().collect();
        (words.join(" ") == interval_qualifier(first, last)).then_some(())?;
        let amount = parse_interval(body.as_bytes(), first, last)?;
        return match sign.trim() {
            "" | "+" => Some(amount),
            "-" => amount.checked_neg(),
            _ => None,
        };
    }
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let (mut amount, mut limit) = (0i128, i128::MAX);
    for (unit, separator) in interval_units(first, last) {
        if unit != first {
            rest = rest.strip_prefix(char::from(separator))?;
        }
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let count: i64 = rest[..rest.len() - after.len()].parse().ok()?;
        let size = i128::from(interval_unit_size(unit));
        amount += Some(i128::from(count) * size).filter(|part| *part < limit)?;
        (rest, limit) = (after, size);
    }
    if let (Some(fraction), IntervalUnit::Second) = (rest.strip_prefix('.'), last) {
        fraction.bytes().all(|b| b.is_ascii_digit()).then_some(())?;
        amount += format!("{fraction:0<6.6}").parse::<i128>().ok()?;
    } else if !rest.is_empty() {
        return None;
    }
    let amount = if text.starts_with('-') {
        -amount
    } else {
        amount
    };
    match first {
        IntervalUnit::Year | IntervalUnit::Month => i32::try_from(amount).ok().map(i64::from),
        _ => i64::try_from(amount).ok(),
    }
}

/// As Spark writes a literal in SQL, such as `1.50BD` or `DATE '2024-01-01'`.
pub fn sql_literal(value: &Value, data_type: &DataType, zone: &TimeZone) -> String {
    use DataType as T;
    let text = || format_value(value, data_type, zone);
    let call = |name: &str, args: Vec<String>| format!("{name}({})", args.join(", "));
    match (value, data_type) {
        (Value::Null, T::Void) => "NULL".to_owned(),
        (Value::Null, _) => format!("CAST(NULL AS {})", data_type.sql()),
        (Value::String(text), _) => quote(text),
        (Value::Binary(bytes), _) => {
            let hex: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
            format!("X'{hex}'")
        }
        (Value::Double(double), _) if !double.is_finite() => {
            format!("CAST('{}' AS {})", text(), data_type.sql())
        }
        (Value::List(items), T::Array(element)) => {
            let items = items.iter().map(|item| sql_literal(item, element, zone));
            call("ARRAY", items.collect())
        }
        (Value::List(entries), T::Map(key, value)) => {
            let parts = entries.iter().flat_map(|entry| match entry {
                Value::Struct(entry) => &entry[..],
                _ => &[],
            });
            let parts = parts.zip([key, value].into_iter().cycle());
            let parts = parts.map(|(part, data_type)| sql_literal(part, data_type, zone));
            call("MAP", parts.collect())
        }
        (Value::Struct(values), T::Struct(fields)) => {
            let parts = values.iter().zip(fields.iter()).flat_map(|(value, field)| {
                [
                    quote(&field.name),
                    sql_literal(value, &field.data_type, zone),
                ]
            });
            call("NAMED_STRUCT", parts.collect())
        }
        (_, T::TinyInt) => text() + "Y",
        (_, T::SmallInt) => text() + "S",
        (_, T::BigInt) => text() + "L",
        (_, T::Float) => format!("CAST('{}' AS FLOAT)", text()),
        (_, T::Double) => text() + "D",
        (_, T::Decimal { .. }) => text() + "BD",
        (_, T::Date | T::Timestamp | T::TimestampNtz) => {
            format!("{} '{}'", data_type.sql(), text())
        }
        _ => text(),
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use IntervalUnit::*;

    #[test]
    fn intervals_read_back() {
        for (text, first, last) in [
            ("INTERVAL '-2-11' YEAR TO MONTH", Year, Month),
            ("INTERVAL '3 04:05:06.07' DAY TO SECOND", Day, Second),
            ("INTERVAL '100:09' HOUR TO MINUTE", Hour, Minute),
        ] {
            let amount = parse_interval(text.as_bytes(), first, last).unwrap();
            let mut out = Vec::new();
            write_interval(&mut out, amount, first, last);
            assert_eq!(out, text.as_bytes());
        }
        assert_eq!(parse_interval(b"1-12", Year, Month), None);
    }

    #[test]
    fn nested_values_as_text_and_as_sql() {
        let value = Value::List([Value::from("it's"), Value::Null].into());
        let data_type = DataType::array(DataType::String);
        let zone = &TimeZone::UTC;
        assert_eq!(format_value(&value, &data_type, zone), "[it's, null]");
        assert_eq!(
            sql_literal(&value, &data_type, zone),
            r"ARRAY('it\'s', CAST(NULL AS STRING))"
        );
    }
}
