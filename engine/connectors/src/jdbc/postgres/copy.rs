//! The text format of `COPY`. Each row is a line with tabs between its cells, `\N` stands for null,
//! and a backslash escapes special characters.

use std::borrow::Cow;
use std::io::Write;

use jiff::tz::TimeZone;
use tributary_plan::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, civil_from_days, offset_at};
use tributary_plan::text::{write_timestamp_ntz, write_value};
use tributary_plan::{Batch, DataType, Error, Flow, Result, Value, Values};

use super::types::column_type;
use crate::jdbc::column::{RemoteColumn, whole_number};
use crate::jdbc::database::{Destination, RowConsumer};

const NULL: &[u8] = b"\\N";
/// An `INSERT` ends after the row that takes it past this size, since the server parses it whole.
const INSERT_BYTES: usize = 256 << 10;

/// Splits one line into its cells, and passes them to `take`.
pub(super) fn split(line: &[u8], take: RowConsumer) -> Result<Flow> {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let cells = line.split(|&byte| byte == b'\t');
    let cells: Vec<_> = cells
        .map(|cell| (cell != NULL).then(|| unescaped(cell)))
        .collect();
    take(&cells.iter().map(Option::as_deref).collect::<Vec<_>>())
}

fn unescaped(cell: &[u8]) -> Cow<'_, [u8]> {
    if !cell.contains(&b'\\') {
        return Cow::Borrowed(cell);
    }
    let mut bytes = cell.iter().copied();
    let next = || match bytes.next()? {
        b'\\' => Some(match bytes.next()? {
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            other => other,
        }),
        plain => Some(plain),
    };
    Cow::Owned(std::iter::from_fn(next).collect())
}

pub(super) fn encode(
    batches: &[Batch],
    columns: &[(DataType, RemoteColumn)],
    zone: &TimeZone,
) -> Result<Vec<u8>> {
    let (mut out, mut cell) = (Vec::new(), Vec::new());
    for batch in batches {
        for row in 0..batch.rows {
            for (vector, (data_type, target)) in batch.columns.iter().zip(columns) {
                let (values, at) = (vector.base(), vector.base_row(row));
                let text = match (&values.values, data_type) {
                    _ if values.is_null(at) => None,
                    (Values::Bytes(strings), DataType::String) => Some(strings.get(at)),
                    _ => {
                        cell.clear();
                        let value = values.value(at, data_type);
                        let stored = &target.data_type;
                        write_text(&mut cell, &value, [data_type, stored], &target.name, zone)?;
                        Some(&cell[..])
                    }
                };
                match text {
                    Some(text) => escape(&mut out, text, &target.name)?,
                    None => out.extend_from_slice(NULL),
                }
                out.push(b'\t');
            }
            out.pop();
            out.push(b'\n');
        }
    }
    Ok(out)
}

/// Whether the server's cast from `given` to `stored` has another result than the text of the value,
/// read as `stored`. The double 1.0 is cast to the text `1`, for example.
pub(super) fn needs_cast(given: &DataType, stored: &DataType) -> bool {
    match (given, stored) {
        (DataType::Float, DataType::Double)
        | (DataType::Float | DataType::Double, DataType::String) => true,
        (DataType::Array(given), DataType::Array(stored)) => needs_cast(given, stored),
        _ => false,
    }
}

/// The rows that [`encode`] gave, as `INSERT` statements. A string constant that starts with `E`
/// has the same backslash escapes as a cell of `COPY`.
pub(super) fn as_inserts<'a>(
    rows: &'a [u8],
    destination: &'a Destination,
) -> Result<impl Iterator<Item = String> + 'a> {
    let rows = str::from_utf8(rows).map_err(|_| Error::plain("a string is not UTF-8"))?;
    let cast = |(given, stored): &(DataType, RemoteColumn)| {
        let sql_type = column_type(given).filter(|_| needs_cast(given, &stored.data_type));
        sql_type.map_or(String::new(), |it| format!("::{it}"))
    };
    let casts: Vec<_> = destination.columns.iter().map(cast).collect();
    let mut lines = rows.split_terminator('\n');
    Ok(std::iter::from_fn(move || {
        let (mut tuples, mut bytes) = (Vec::new(), 0);
        while bytes < INSERT_BYTES
            && let Some(line) = lines.next()
        {
            let constant = |(cell, cast): (&str, &String)| match cell.as_bytes() {
                NULL => "NULL".to_owned(),
                _ => format!("E'{}'{cast}", cell.replace('\'', "''")),
            };
            let constants: Vec<_> = line.split('\t').zip(&casts).map(constant).collect();
            tuples.push(format!("({})", constants.join(",")));
            bytes += line.len() + 1;
        }
        let target = &destination.target;
        (!tuples.is_empty()).then(|| format!("INSERT INTO {target} VALUES {}", tuples.join(",")))
    }))
}

fn escape(out: &mut Vec<u8>, text: &[u8], column: &str) -> Result<()> {
    for &byte in text {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            0 => {
                let problem =
                    format!("a string of `{column}` holds a NUL, which PostgreSQL cannot");
                return Err(Error::plain(problem));
            }
            _ => out.push(byte),
        }
    }
    Ok(())
}

/// Writes a value of the type `data_type` as the text that a column of the type `stored` reads.
fn write_text(
    out: &mut Vec<u8>,
    value: &Value,
    [data_type, stored]: [&DataType; 2],
    column: &str,
    zone: &TimeZone,
) -> Result<()> {
    match (value, data_type) {
        (Value::Double(_) | Value::Decimal(_), _) if stored.is_integer() => {
            let number = whole_number(value, data_type, column)?;
            write!(out, "{number}").expect("memory takes any bytes");
        }
        (Value::Boolean(_), _) if *stored == DataType::String => {
            write_value(out, value, data_type, zone);
        }
        (Value::Binary(bytes), _) => {
            out.extend_from_slice(b"\\x");
            out.extend_from_slice(data_encoding::HEXLOWER.encode(bytes).as_bytes());
        }
        // A `boolean`, a `bit` and an integer column all accept the digits 0 and 1.
        (&Value::Boolean(truth), _) => out.push(b'0' + u8::from(truth)),
        (&Value::Integer(days), DataType::Date) => write_time(out, days, None, None),
        (&Value::Integer(micros), DataType::Timestamp | DataType::TimestampNtz) => {
            // We write the session's local time with its offset. A `timestamptz` column applies the
            // offset, and a `timestamp` column ignores it and keeps the local time.
            let offset = (*data_type == DataType::Timestamp).then(|| offset_at(micros, zone));
            let local = micros.saturating_add(i64::from(offset.unwrap_or(0)) * MICROS_PER_SECOND);
            let time = local.rem_euclid(MICROS_PER_DAY);
            write_time(out, local.div_euclid(MICROS_PER_DAY), Some(time), offset);
        }
        (Value::List(items), DataType::Array(item_type)) => {
            let stored_item = match stored {
                DataType::Array(item) => item,
                _ => item_type,
            };
            write_array(out, items, [item_type, stored_item], column, zone)?;
        }
        _ => write_value(out, value, data_type, zone),
    }
    Ok(())
}

fn write_time(out: &mut Vec<u8>, days: i64, time: Option<i64>, offset: Option<i32>) {
    let (year, month, day) = civil_from_days(days as i32);
    let of_era = if year > 0 { year } else { 1 - year };
    write!(out, "{of_era:04}-{month:02}-{day:02}").expect("memory takes any bytes");
    if let Some(time) = time {
        let start = out.len();
        write_timestamp_ntz(out, time);
        out.drain(start..start + "1970-01-01".len());
    }
    if let Some(offset) = offset {
        let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
        let (hours, minutes, seconds) = (size / 3600, size / 60 % 60, size % 60);
        // The Java driver leaves out an offset's minutes and seconds if they are zero. We do the
        // same, since a text column stores the spelling.
        let written = match (minutes, seconds) {
            (0, 0) => write!(out, "{sign}{hours:02}"),
            (_, 0) => write!(out, "{sign}{hours:02}:{minutes:02}"),
            _ => write!(out, "{sign}{hours:02}:{minutes:02}:{seconds:02}"),
        };
        written.expect("memory takes any bytes");
    }
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

/// `types` are the type of the items, and the type that the column stores them as.
fn write_array(
    out: &mut Vec<u8>,
    items: &[Value],
    types: [&DataType; 2],
    column: &str,
    zone: &TimeZone,
) -> Result<()> {
    out.push(b'{');
    for (at, item) in items.iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        match item {
            Value::Null => out.extend_from_slice(b"NULL"),
            Value::List(_) => write_text(out, item, types, column, zone)?,
            _ => {
                let mut text = Vec::new();
                write_text(&mut text, item, types, column, zone)?;
                out.push(b'"');
                for byte in text {
                    out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                    out.push(byte);
                }
                out.push(b'"');
            }
        }
    }
    out.push(b'}');
    Ok(())
}
