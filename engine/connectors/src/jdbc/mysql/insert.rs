//! Encodes rows as the `VALUES` of long `INSERT` statements. We do not use `LOAD DATA LOCAL`,
//! because most servers disable it, and because it turns errors into warnings.

use data_encoding::HEXUPPER;
use jiff::tz::TimeZone;
use tributary_plan::text::{write_timestamp, write_value};
use tributary_plan::{Batch, DataType, Error, Result, Value, Values};

use super::sql::write_string;
use crate::jdbc::column::{RemoteColumn, whole_number};

/// The size at which a statement is ended. It is well below any usual `max_allowed_packet`.
const STATEMENT_BYTES: usize = 512 << 10;
/// The byte that separates one statement's rows from the next one's. No literal contains it.
const END: u8 = 0;

pub(super) fn statements(encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    encoded
        .split(|&byte| byte == END)
        .filter(|it| !it.is_empty())
}

pub(super) fn encode(
    batches: &[Batch],
    columns: &[(DataType, RemoteColumn)],
    zone: &TimeZone,
) -> Result<Vec<u8>> {
    let (mut out, mut statement_start) = (Vec::new(), 0);
    for batch in batches {
        for row in 0..batch.rows {
            out.extend((out.len() > statement_start).then_some(b','));
            out.push(b'(');
            for (vector, (data_type, target)) in batch.columns.iter().zip(columns) {
                let (values, at) = (vector.base(), vector.base_row(row));
                match (&values.values, data_type) {
                    (Values::Bytes(strings), DataType::String) if !values.is_null(at) => {
                        write_string(&mut out, strings.get(at));
                    }
                    _ => write_literal(
                        &mut out,
                        values.value(at, data_type),
                        data_type,
                        target,
                        zone,
                    )?,
                }
                out.push(b',');
            }
            out.pop();
            out.push(b')');
            if out.len() - statement_start >= STATEMENT_BYTES {
                out.push(END);
                statement_start = out.len();
            }
        }
    }
    Ok(out)
}

fn write_literal(
    out: &mut Vec<u8>,
    value: Value,
    data_type: &DataType,
    target: &RemoteColumn,
    zone: &TimeZone,
) -> Result<()> {
    match (&value, data_type) {
        (Value::Null, _) => out.extend_from_slice(b"NULL"),
        (Value::Binary(bytes), _) => out.extend(format!("X'{}'", HEXUPPER.encode(bytes)).bytes()),
        (Value::Double(number), _) if !number.is_finite() => {
            let problem = format!(
                "`{}` holds NaN or infinity, which MySQL cannot",
                target.name
            );
            return Err(Error::plain(problem));
        }
        (Value::Double(_) | Value::Decimal(_), _) if target.data_type.is_integer() => {
            let number = whole_number(&value, data_type, &target.name)?;
            out.extend(number.to_string().bytes());
        }
        // The shortest decimal text of the largest float is slightly above that float, and the
        // server would refuse it. Written as a double, it is exact.
        (Value::Double(_), _) if target.data_type == DataType::Float => {
            write_value(out, &value, &DataType::Double, zone);
        }
        (
            &Value::Integer(micros),
            DataType::Date | DataType::Timestamp | DataType::TimestampNtz,
        ) => {
            out.push(b'\'');
            match (data_type, &target.zone) {
                (DataType::Timestamp, Some(own)) => write_timestamp(out, micros, own),
                _ => write_value(out, &value, data_type, zone),
            }
            out.push(b'\'');
        }
        _ => write_value(out, &value, data_type, zone),
    }
    Ok(())
}
